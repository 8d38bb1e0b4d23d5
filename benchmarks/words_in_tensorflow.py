"""Runs inside tf-2.14.1. `make` writes text20k and text20k.npz; `time REPEATS` prints a run's ms of CPU."""

import sys
import time

import numpy as np
import tensorflow as tf

WORDS = [f"w{number}" for number in range(20_000)]


def make() -> None:
    """A classifier of texts over 20,000 words, and a batch of 8 texts of 200 words."""
    layers = tf.keras.layers
    tf.keras.utils.set_random_seed(0)
    text = layers.Input((1,), dtype="string", name="text")
    ids = layers.TextVectorization(vocabulary=WORDS, output_sequence_length=200)(text)
    pooled = layers.GlobalAveragePooling1D()(layers.Embedding(len(WORDS) + 2, 2)(ids))
    tf.keras.Model(text, layers.Dense(2, name="scores")(pooled)).save("text20k")
    texts = [[" ".join(row)] for row in np.random.RandomState(0).choice(WORDS, (8, 200))]
    np.savez("text20k.npz", **{"in|text": np.array(texts, "S")})


def measure(repeats: int) -> None:
    """The SavedModel as it is, with its table filled by TensorFlow's own loader."""
    v1 = tf.compat.v1
    config = v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    with v1.Session(graph=tf.Graph(), config=config) as session:
        signature = v1.saved_model.load(session, ["serve"], "text20k").signature_def["serving_default"]
        run = session.make_callable(signature.outputs["scores"].name, [signature.inputs["text"].name])
        texts = np.load("text20k.npz")["in|text"].astype(object)
        run(texts)
        start = time.process_time()
        for _ in range(repeats):
            run(texts)
        print(f"{(time.process_time() - start) * 1000 / repeats:.3f} ms of CPU")


if __name__ == "__main__":
    if sys.argv[1] == "make":
        make()
    else:
        measure(int(sys.argv[2]))
