"""Runs inside tf-2.14.1. `make` writes mobilenet_v2.pb; `time REPEATS DEMO_ARGUMENT...` writes times.json."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2


def make() -> None:
    """Full size, with random weights. Batch norm is calibrated, or every input would give one answer."""
    tf.keras.utils.set_random_seed(0)
    model = tf.keras.applications.MobileNetV2(weights=None)
    for layer in model.layers:
        if isinstance(layer, tf.keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(np.random.RandomState(0).normal(size=(2, 224, 224, 3)).astype("float32"), training=True)
    function = tf.function(model).get_concrete_function(tf.TensorSpec((1, 224, 224, 3), name="image"))
    frozen = convert_variables_to_constants_v2(function).graph.as_graph_def()
    Path("mobilenet_v2.pb").write_bytes(frozen.SerializeToString(deterministic=True))


def measure(repeats: int, arguments: list[str]) -> None:
    def after(flag: str, skip: int = 1) -> str:
        return arguments[arguments.index(flag) + skip]

    with tf.Graph().as_default() as graph:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(Path(after("--graph")).read_bytes()), name="")
    feed, times = {after("--input"): np.load(after("--input", 2))}, {}
    for state in ("off", "on"):
        config = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
        config.graph_options.rewrite_options.disable_meta_optimizer = state == "off"
        with tf.compat.v1.Session(graph=graph, config=config) as session:
            session.run(after("--output"), feed)
            start = time.process_time()
            for _ in range(repeats):
                session.run(after("--output"), feed)
            times[state] = (time.process_time() - start) * 1000 / repeats
    Path("times.json").write_text(json.dumps(times))


if __name__ == "__main__":
    if sys.argv[1] == "make":
        make()
    else:
        measure(int(sys.argv[2]), sys.argv[3:])
