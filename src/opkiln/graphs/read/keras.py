"""What can be said of a Keras model without Keras: whether it needs code that its file lacks."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from opkiln.errors import InputError
from opkiln.graphs.findings import Finding
from opkiln.graphs.ir.net import MALFORMED

AS_SAVED_MODEL = (
    'in the program that made it, save a SavedModel with model.export("folder") '
    '(before Keras 2.13, model.save("folder")), and give that folder'
)


def judge_layers(path: Path) -> tuple[list[Finding], list[str]]:
    """Findings and notes. An .h5 file does not say where its layers come from, so none of them is refused."""
    if path.is_file() and not zipfile.is_zipfile(path):
        custom, has_lambda = [], b'"class_name": "Lambda"' in path.read_bytes()
    else:
        layers = _read_layers(path)
        custom = [(name, kind) for name, kind, is_stock in layers if not is_stock]
        has_lambda = any(kind == "Lambda" for _, kind, _ in layers)
    findings = [
        Finding(name, kind, "not-in-graph", f"the file lacks the code of {kind}; {AS_SAVED_MODEL}", False)
        for name, kind in custom
    ]
    notes = ["its ops are not judged yet: `export` has Keras build the graph, and then judges them"]
    if has_lambda:
        notes.append(f"a Lambda layer may not load elsewhere. If export refuses it: {AS_SAVED_MODEL}")
    return findings, notes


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
