"""`save.py NAME` writes a network as saved_model/, and one run of it as sample.npz."""

import sys

import numpy as np
import tensorflow as tf
from networks import network


def main(name: str) -> None:
    made = network(name)
    function = made.function(made.batch).get_concrete_function()
    module = tf.Module()
    module.weights = list(function.variables)  # Saving the layers too would trace each of them.
    tf.saved_model.save(module, "saved_model", function)
    answer = function(*map(tf.constant, made.sample.values()))["y"].numpy()
    np.savez(
        "sample.npz", **{f"in|{key}:0": array for key, array in made.sample.items()}, **{"out|y:0": answer}
    )


if __name__ == "__main__":
    main(sys.argv[1])
