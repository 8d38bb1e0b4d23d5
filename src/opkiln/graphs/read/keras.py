"""What can be said of a Keras model without Keras: its size, and whether it needs code that it lacks."""

import json
import mmap
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from opkiln.errors import InputError
from opkiln.graphs.ir.messages import MAKE_SMALLER, MOST_BYTES
from opkiln.graphs.ir.net import MALFORMED

AS_SAVED_MODEL = (
    'in the program that made it, call model.export("folder") '
    '(before Keras 2.13, model.save("folder"); on TensorFlow 1, '
    'tf.train.Saver().save(keras.backend.get_session(), "folder/model")), and give that folder'
)
#: An archive may unpack to this many bytes, or to `_MOST_PACKING` times its size. Keras does not compress.
_ALWAYS_UNPACKED, _MOST_PACKING = 2**28, 20
_LONGEST_CONFIG = 2**26
#: An optimiser saves up to this many tensors beside each weight, and none of them is exported.
_MOST_SLOTS = 4


def refuse_excess(path: Path) -> None:
    """Refuse a zip bomb, or weights that no GraphDef can hold, before Keras spends memory on them."""
    if _is_hdf5(path):
        size = path.stat().st_size
        has_optimiser = size > MOST_BYTES and _mentions(path, b"optimizer_weights")
    else:
        size = (path / "model.weights.h5").stat().st_size if path.is_dir() else _unpacked_size(path)
        has_optimiser = b'"optimizer"' in _config(path)
    if size > MOST_BYTES * (1 + _MOST_SLOTS if has_optimiser else 1):
        cause = f"its weights take {size:,} bytes, and a frozen graph holds at most 2 GB"
        raise InputError(cause, where=str(path), mend=MAKE_SMALLER)


def foreign_layers(path: Path) -> tuple[list[tuple[str, str]], bool]:
    """The name and class of each custom layer, and whether there is a Lambda layer.

    An .h5 file does not say where its layers come from, so none of them counts as custom.
    """
    if _is_hdf5(path):
        return [], _mentions(path, b'"class_name": "Lambda"')
    try:
        layers = list(_layers(json.loads(_config(path))))
    except (*MALFORMED, RecursionError):
        raise _damaged(path) from None
    custom = [(name, kind) for name, kind, is_stock in layers if not is_stock]
    return custom, any(kind == "Lambda" for _, kind, _ in layers)


def is_stateful(path: Path) -> bool:
    """Whether a recurrent layer keeps its state from one call to the next."""
    mark = b'"stateful": true'
    return _mentions(path, mark) if _is_hdf5(path) else mark in _config(path)


def warnings_in(saved: Path) -> tuple[str, ...]:
    """What the worker had to assume, if it made this SavedModel of a Keras file."""
    path = saved / "opkiln-warnings.txt"
    return tuple(path.read_text(encoding="utf-8", errors="replace").splitlines()) if path.is_file() else ()


def _is_hdf5(path: Path) -> bool:
    return path.is_file() and not zipfile.is_zipfile(path)


def _mentions(path: Path, text: bytes) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(text) >= 0


def _unpacked_size(path: Path) -> int:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    size, packed = sum(member.file_size for member in members), path.stat().st_size
    # zipfile cannot bound what it unpacks by any other method.
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        cause = "it is packed by another method than Deflate"
    elif size > max(_ALWAYS_UNPACKED, _MOST_PACKING * packed):
        cause = f"its {packed:,} bytes would unpack to {size:,}, as a zip bomb's do"
    else:
        return size
    raise InputError(cause, where=str(path), mend="if you trust it, unpack it and give the folder")


def _config(path: Path) -> bytes:
    try:
        with ((path if path.is_dir() else zipfile.Path(path)) / "config.json").open("rb") as file:
            config = file.read(_LONGEST_CONFIG + 1)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        raise _damaged(path) from None
    if len(config) > _LONGEST_CONFIG:
        mend = f"leave large arrays and vocabularies out of its layers' arguments, or {AS_SAVED_MODEL}"
        raise InputError("its config.json is larger than 64 MiB", where=str(path), mend=mend)
    return config


def _damaged(path: Path) -> InputError:
    cause = "its config.json is damaged, or does not describe a Keras model"
    return InputError(cause, where=str(path), mend="save or copy it again")


def _layers(layer: dict[str, Any]) -> Iterator[tuple[str, str, bool]]:
    """Each one's name and class, and whether that is Keras's own."""
    is_stock = str(layer.get("module", "keras")).partition(".")[0] in ("keras", "tf_keras")
    yield str(layer["config"].get("name", "")), str(layer["class_name"]), is_stock
    if is_stock:
        for inner in layer["config"].get("layers", ()):
            yield from _layers(inner)
