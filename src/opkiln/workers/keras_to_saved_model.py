"""Have Keras build a model's inference graph, and save it with its weights and lookup tables.

Reads /model, and writes the folder `saved`.
Only the one traced function is saved: saving the model itself would trace every layer again.
"""

import base64
import builtins
import contextlib
import dis
import functools
import inspect
import marshal
import os
import re
import shutil
import sys
import types
import zipfile
from typing import Any, Dict, List, Tuple

from .protocol import RefusedError, serve

MODEL = "/model"
#: A code object, as Keras writes it into a model's JSON: marshalled, in lines of base64.
BYTECODE = re.compile(r'"((?:4w|Yw)[A-Za-z0-9+/]{2}AAA(?:[A-Za-z0-9+/=]|\\n){40,})"')


def config_text(path: str) -> str:
    if os.path.isdir(path):
        with open(os.path.join(path, "config.json"), encoding="utf-8") as file:
            return file.read()
    with zipfile.ZipFile(path) as archive:
        return archive.read("config.json").decode()


def is_native(code: types.CodeType, marshalled: bytes) -> bool:
    """Whether this Python compiled it. Keras does not record that, and another's may compute something else.

    From 3.11 on, every version differs in its first instruction or in the gaps after its instructions.
    Python blanks the gaps of `co_code`, so one that held an instruction is no longer found in the file.
    """
    names = {instruction.opname for instruction in dis.get_instructions(code)}
    inner = [value for value in code.co_consts if isinstance(value, types.CodeType)]
    return (
        code.co_code in marshalled
        and ("RESUME" in names or "RESUME" not in dis.opmap)
        and names <= dis.opmap.keys() - {"CACHE"}
        and all(is_native(value, marshalled) for value in inner)
    )


def refuse_foreign_bytecode(config: str) -> None:
    for text in BYTECODE.findall(config):
        marshalled = base64.b64decode(text.replace("\\n", ""))
        with contextlib.suppress(EOFError, ValueError, TypeError, IndexError, SystemError):
            if is_native(marshal.loads(marshalled), marshalled):
                continue
        version = "{}.{}".format(*sys.version_info)
        raise ValueError(
            "a Lambda layer holds the bytecode of another Python than {}. "
            "The producers 1.14.0 and 1.15 have Python 3.6, and the later ones 3.11".format(version)
        )


def load(path: str) -> Tuple[Any, List[str]]:
    """The model, and warnings about how it was read."""
    is_hdf5 = os.path.isfile(path) and not zipfile.is_zipfile(path)
    if not is_hdf5:
        refuse_foreign_bytecode(config_text(path))
    import numpy as np
    import tensorflow as tf

    # A Lambda layer is saved without its imports. Keras 2 supplies the customary ones, and Keras 3 does not.
    vars(builtins).update(tf=tf, np=np, keras=tf.keras, K=tf.keras.backend)
    is_keras_3 = hasattr(tf.keras, "ops")
    if not tf.executing_eagerly():  # TensorFlow 1 builds the graph as it loads the model.
        tf.keras.backend.set_learning_phase(0)
    if is_hdf5:  # Keras goes by the file's name, and opkiln by its content.
        from .old_keras import OldFile

        path = shutil.copyfile(path, "/tmp/model.h5")
        file = OldFile(path)
        refuse_foreign_bytecode(file.config)
        if not is_keras_3:
            return file.load(), file.warnings
        file.refuse_if_old()
    elif zipfile.is_zipfile(path) and is_keras_3:
        # Keras 3 reads an archive's weights into memory whole, and a folder's one by one.
        shutil.unpack_archive(path, "unpacked", "zip")
        path = "unpacked"
    elif not os.path.isdir(path):
        path = shutil.copy(path, "/tmp/model.keras")
    # A Lambda layer is code. The container has no network, and can write only to the job's own folder.
    options = {"compile": False}
    if "safe_mode" in inspect.signature(tf.keras.models.load_model).parameters:
        options["safe_mode"] = False
    return tf.keras.models.load_model(path, **options), []


def name_of(tensor: Any) -> str:
    return str(tensor._keras_history[0].name)


def save(model: Any, to: str) -> None:
    import tensorflow as tf

    if not getattr(model, "inputs", None):
        # Keras 3 hides why it could not build a Sequential. Calling its layers again raises that.
        first, *rest = getattr(model, "_layers", None) or [None]
        if isinstance(first, tf.keras.layers.InputLayer):
            functools.reduce(lambda tensor, layer: layer(tensor), rest, first.output)
        raise ValueError("the model does not say the shapes of its inputs; start it with keras.Input")
    specs = [tf.TensorSpec(tensor.shape, tensor.dtype, name_of(tensor)) for tensor in model.inputs]
    structure = getattr(
        model, "_inputs_struct", getattr(model, "_nested_inputs", specs[0] if len(specs) == 1 else specs)
    )
    layers = [name_of(tensor) for tensor in model.outputs]
    names = [name if name not in layers[:at] else "{}_{}".format(name, at) for at, name in enumerate(layers)]

    if not tf.executing_eagerly():
        # A name that ends in a slash is taken as it is, although a scope has it too.
        outputs = {name: tf.identity(tensor, name + "/") for name, tensor in zip(names, model.outputs)}
        inputs = {name_of(tensor): tensor for tensor in model.inputs}
        tf.saved_model.simple_save(tf.keras.backend.get_session(), to, inputs, outputs)
        return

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


def cause(error: BaseException) -> str:
    """The innermost failure: Keras wraps it in others that quote the model's whole configuration."""
    while error.__cause__ or error.__context__:
        error = error.__cause__ or error.__context__ or error
    text = re.sub(r"\x1b\[[0-9;]*m", "", "{}: {}".format(type(error).__name__, error))
    text = re.split(r"Full object config|(?:Call a|A)rguments received", text)[0]
    return "\n".join(line for line in text.splitlines() if line.strip())


def main(_: Any) -> None:
    try:
        model, warnings = load(MODEL)
        save(model, os.path.abspath("saved"))
    except Exception as error:  # Keras raises every kind for a model that it cannot load.
        raise RefusedError(cause(error)) from None
    if warnings:
        with open("saved/opkiln-warnings.txt", "w", encoding="utf-8") as file:
            file.write("\n".join(warnings))


if __name__ == "__main__":
    serve(main)
