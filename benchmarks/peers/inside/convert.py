"""`convert.py NAME PRECISION` writes model.tflite and, for fp32, model.onnx.

The batch is fixed at one, which lets both converters fold shapes and fuse the most.
"""

import sys
from pathlib import Path

import tensorflow as tf
import tf2onnx
from networks import network


def main(name: str, precision: str) -> None:
    made = network(name)
    function = made.function(1)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function.get_concrete_function()])
    if precision == "int8":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]  # With no data set, this is dynamic range.
    Path("model.tflite").write_bytes(converter.convert())
    if precision == "fp32":
        tf2onnx.convert.from_function(function, made.specs(1), opset=17, output_path="model.onnx")


if __name__ == "__main__":
    main(*sys.argv[1:])
