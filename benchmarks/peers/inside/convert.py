"""`convert.py NAME PRECISION` writes model.tflite and, for fp32, model.onnx.

The batch is fixed at one, which lets both converters fold shapes and fuse the most.
"""

import sys
from pathlib import Path

import tensorflow as tf
import tf2onnx
from networks import network
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2


def main(name: str, precision: str) -> None:
    made = network(name)
    function = made.function(1)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function.get_concrete_function()])
    if precision == "int8":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]  # With no data set, this is dynamic range.
    Path("model.tflite").write_bytes(converter.convert())
    if precision == "fp32":
        tf2onnx.convert.from_function(_closed(function), made.specs(1), opset=17, output_path="model.onnx")


def _closed(function: tf.types.experimental.GenericFunction) -> tf.types.experimental.GenericFunction:
    """The function with the tensors that it captures as constants. tf2onnx would make inputs of them."""
    concrete = function.get_concrete_function()
    if all(tensor.dtype == tf.resource for tensor in concrete.captured_inputs):
        return function
    frozen = convert_variables_to_constants_v2(concrete, lower_control_flow=False)
    return tf.function(lambda *inputs: {"y": frozen(*inputs)[0]}, autograph=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
