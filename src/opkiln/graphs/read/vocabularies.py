"""Find the vocabulary files that a checkpoint or a frozen graph names by their paths at training time."""

import os
from pathlib import Path, PureWindowsPath

from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.tensors import node_of
from opkiln.graphs.read.models import ModelFile

READS_VOCABULARY = ("InitializeTableFromTextFile", "InitializeTableFromTextFileV2")


def vocabulary_paths(model: ModelFile) -> dict[str, Path]:
    """Every existing file that loading the model may read beside its own, by the graph's name for it.

    A SavedModel has none: its vocabularies are its assets.
    """
    if model.graph is None or model.kind == "SavedModel":
        return {}
    readers = (node for node in model.graph.node if node.op in READS_VOCABULARY)
    constants = {node_of(tensor) for node in readers for tensor in node.input[1:2]}
    names = (stored_path(node) for node in model.graph.node if node.name in constants)
    folder = (model.weights or model.path).absolute().parent
    found = {name: _find(name, folder) for name in sorted(filter(None, names))}
    return {name: path for name, path in found.items() if path}


def stored_path(node: NodeDef) -> str | None:
    """The path that a string constant holds, or None for any other node."""
    if node.op != "Const" or "value" not in node.attr:
        return None
    stored = node.attr["value"].tensor.string_val
    return stored[0].decode(errors="replace") if stored else None


def _find(name: str, folder: Path) -> Path | None:
    base = PureWindowsPath(name).name
    places = [Path(name).absolute(), folder / base, folder / "assets" / base, folder.parent / base]
    # Unlike Path.is_file, this never raises: another machine's path may be too long or forbidden here.
    return next(filter(os.path.isfile, places), None)
