"""What can be said of a Keras model without Keras: whether it needs code that its file lacks."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from opkiln.errors import InputError
from opkiln.graphs.ir.net import MALFORMED

AS_SAVED_MODEL = (
    'in the program that made it, save a SavedModel with model.export("folder") '
    '(before Keras 2.13, model.save("folder")), and give that folder'
)


def foreign_layers(path: Path) -> tuple[list[tuple[str, str]], bool]:
    """The name and class of each custom layer, and whether there is a Lambda layer.

    An .h5 file does not say where its layers come from, so none of them counts as custom.
    """
    if path.is_file() and not zipfile.is_zipfile(path):
        return [], b'"class_name": "Lambda"' in path.read_bytes()
    layers = _read_layers(path)
    custom = [(name, kind) for name, kind, is_stock in layers if not is_stock]
    return custom, any(kind == "Lambda" for _, kind, _ in layers)


def _read_layers(path: Path) -> list[tuple[str, str, bool]]:
    try:
        config = (path if path.is_dir() else zipfile.Path(path)) / "config.json"
        return list(_layers(json.loads(config.read_bytes())))
    except (*MALFORMED, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        cause = "its config.json is damaged, or does not describe a Keras model"
        raise InputError(cause, where=str(path), mend="save or copy it again") from None


def _layers(layer: dict[str, Any]) -> Iterator[tuple[str, str, bool]]:
    """Each one's name and class, and whether that is Keras's own."""
    is_stock = str(layer.get("module", "keras")).partition(".")[0] in ("keras", "tf_keras")
    yield str(layer["config"].get("name", "")), str(layer["class_name"]), is_stock
    for inner in layer["config"].get("layers", ()) if is_stock else ():
        yield from _layers(inner)
