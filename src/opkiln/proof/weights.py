"""Hand a large graph's weights to TensorFlow as files that it maps.

A session holds six copies or more of each Const, and one of an ImmutableConst, which gives the same tensor.
"""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.messages import FunctionDef, GraphDef, NodeDef, VersionDef, serialize
from opkiln.graphs.ir.tensors import STRING, element_count, numpy_dtype, to_array
from opkiln.graphs.ir.wire import large_tensor
from opkiln.store.files import writing
from opkiln.workshop import Workshop

#: Where a job sees the files.
MOUNTED_AT = "/weights"
#: A graph whose large constants take less than this is run as it is.
MAPPED_FROM = 2**25


def weights_folder(shop: Workshop) -> Path:
    """Holds each mapped tensor once, under its digest, until the command ends."""
    folder = shop.store.scratch / "weights"
    folder.mkdir(exist_ok=True)
    return folder


def trial_bytes(
    shop: Workshop, nodes: Iterable[NodeDef], versions: VersionDef, functions: Iterable[FunctionDef] = ()
) -> bytes:
    """Serialise a graph for a trial, leaving its nodes as they are."""
    nodes, functions = list(nodes), list(functions)
    every = [*nodes, *(node for function in functions for node in function.node_def)]
    folder = weights_folder(shop) if sum(map(_mappable_bytes, every)) >= MAPPED_FROM else None
    graph = GraphDef(versions=versions)
    for node in nodes:
        graph.node.add().CopyFrom(_mapped(node, folder) or node)
    for function in functions:
        fields = {field.name: value for field, value in function.ListFields() if field.name != "node_def"}
        body = graph.library.function.add(**fields).node_def
        for node in function.node_def:
            if mapped := _mapped(node, folder):
                # A function names an output by its argument, which in Identity is the same as in Const.
                mapped.name = f"{node.name}/opkiln_mapped"
                alias = body.add(name=node.name, op="Identity", input=[f"{mapped.name}:tensor:0"])
                alias.attr["T"].CopyFrom(mapped.attr["dtype"])
            body.add().CopyFrom(mapped or node)
    return serialize(graph)


def _mappable_bytes(node: NodeDef) -> int:
    tensor = large_tensor(node)
    if tensor is None or tensor.dtype == STRING or (dtype := numpy_dtype(tensor.dtype)) is None:
        return 0
    return element_count(tensor) * dtype.itemsize


def _mapped(node: NodeDef, folder: Path | None) -> NodeDef | None:
    """The ImmutableConst for a large constant. One that only repeats a value is small as it is."""
    if folder is None or not _mappable_bytes(node):
        return None
    array = to_array(node.attr["value"].tensor, most_repeats=0)
    if array is None:
        return None
    name = hashlib.sha256(array.data).hexdigest()
    if not (folder / name).exists():
        with writing(folder / name) as file:
            file.write(array.data)
    mapped = NodeDef(name=node.name, op="ImmutableConst", input=node.input)
    attrs.put(mapped, "dtype", "type", node.attr["value"].tensor.dtype)
    attrs.put(mapped, "shape", "shape", array.shape)
    attrs.put(mapped, "memory_region_name", "string", f"{MOUNTED_AT}/{name}")
    return mapped
