"""Have Keras build a model's inference graph, and save it with its weights and lookup tables.

usage: keras_to_saved_model.py FOLDER

Reads /model/<the name in FOLDER/name>, and writes FOLDER/saved, or else FOLDER/error with Keras's message.
Only the one traced function is saved: saving the model itself would trace every layer again.
"""

import inspect
import os
import shutil
import sys
import zipfile
from typing import Any, Dict

import tensorflow as tf


def load(path: str, folder: str) -> Any:
    # Keras goes by the file's name, and opkiln by its content.
    if not os.path.isdir(path):
        named = os.path.join(folder, "model.keras" if zipfile.is_zipfile(path) else "model.h5")
        path = shutil.copy(path, named)
    # A Lambda layer is code. The container has no network, and can write only to the job's own folder.
    lambdas = (
        {"safe_mode": False}
        if "safe_mode" in inspect.signature(tf.keras.models.load_model).parameters
        else {}
    )
    return tf.keras.models.load_model(path, compile=False, **lambdas)


def name_of(tensor: Any) -> str:
    return str(tensor._keras_history[0].name)


def save(model: Any, to: str) -> None:
    if not getattr(model, "inputs", None):
        raise ValueError("the model does not say the shapes of its inputs; start it with keras.Input")
    specs = [tf.TensorSpec(tensor.shape, tensor.dtype, name_of(tensor)) for tensor in model.inputs]
    structure = getattr(
        model, "_inputs_struct", getattr(model, "_nested_inputs", specs[0] if len(specs) == 1 else specs)
    )
    layers = [name_of(tensor) for tensor in model.outputs]
    names = [name if name not in layers[:at] else "{}_{}".format(name, at) for at, name in enumerate(layers)]

    def serve(*inputs: Any) -> Dict[str, Any]:
        outputs = model(tf.nest.pack_sequence_as(structure, inputs), training=False)
        return outputs if isinstance(outputs, dict) else dict(zip(names, tf.nest.flatten(outputs)))

    function = tf.function(serve, input_signature=specs, autograph=False).get_concrete_function()
    module = tf.Module()
    module.weights = list(function.variables)
    module.tables = [
        layer.lookup_table for layer in model._flatten_layers() if hasattr(layer, "lookup_table")
    ]
    options = tf.saved_model.SaveOptions()
    options.experimental_custom_gradients = False
    tf.saved_model.save(module, to, signatures=function, options=options)


def main(folder: str) -> None:
    with open(os.path.join(folder, "name"), "rb") as name:
        path = os.path.join("/model", os.fsdecode(name.read()))
    try:
        save(load(path, "/tmp"), os.path.join(folder, "saved"))
    except Exception as error:  # Keras raises every kind for a model that it cannot load.
        with open(os.path.join(folder, "error"), "w") as file:
            file.write("{}: {}".format(type(error).__name__, error))


if __name__ == "__main__":
    main(sys.argv[1])
