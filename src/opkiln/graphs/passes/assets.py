"""Put into the graph the assets that a SavedModel reads while it runs, since a device has no such folder."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from opkiln.errors import InputError
from opkiln.graphs.ir.edits import become_constant
from opkiln.graphs.ir.messages import MAKE_SMALLER, MOST_BYTES
from opkiln.graphs.ir.order import Nodes, data_inputs, set_inputs
from opkiln.graphs.ir.tensors import full_name, node_of
from opkiln.graphs.read.models import ModelFile
from opkiln.graphs.read.saved import asset_paths

_CARRYING = ("Enter", "Identity", "ReadVariableOp", "Switch")


def asset_files(model: ModelFile) -> dict[str, Path]:
    """Each asset, by the variable in which TensorFlow 2 keeps its path."""
    if model.meta is None or model.graph is None:
        return {}
    # A model must not have just any file of this machine put into an app.
    paths = {tensor: path for tensor, path in asset_paths(model.meta).items() if ".." not in Path(path).parts}
    return {
        node_of(node.input[0]): model.path / paths[full_name(node.input[1])]
        for node in model.graph.node
        if node.op == "AssignVariableOp" and len(node.input) > 1 and full_name(node.input[1]) in paths
    }


def embed_assets(nodes: Nodes, files: Mapping[str, Path]) -> list[str]:
    """Make a constant of each ReadFile of an asset, in a graph with no functions. Returns those nodes."""
    embedded = []
    for name, node in nodes.items():
        if node.op != "ReadFile" or not (file := files.get(_origin(nodes, node.input[0]))):
            continue
        if not file.is_file():
            raise InputError(f"its asset {file.name} is missing", mend="copy the whole folder, with assets/")
        if file.stat().st_size > MOST_BYTES:
            raise InputError(f"its asset {file.name} is larger than a graph can be", mend=MAKE_SMALLER)
        set_inputs(node, [*node.input, f"^{node_of(node.input[0])}"])  # It stays in its loop or branch.
        become_constant(node, np.array(file.read_bytes(), object))
        embedded.append(name)
    return embedded


def _origin(nodes: Nodes, tensor: str) -> str:
    node = nodes[node_of(tensor)]
    while node.op in _CARRYING:
        node = nodes[node_of(data_inputs(node)[0])]
    return node.name
