"""Write fusions into a graph as hints, which stock TensorFlow ignores and bazel/cpu/session/hints.cc follows.

A hint is a GraphDef in the attr `_opkiln_hint` of the node that it replaces, its root. It names no node, so
it survives an import under a prefix. Its first node is a header, and the rest are the replacement:

    walk      For each data input of each node met, starting at the root: 0 for a node met for the first time,
              n for the nth met before, or -n for the nth tensor of the boundary, where the walk stops.
    checksum  The CRC-32 of what the walk meets. It differs if a tensor is fed there, or the graph was edited.
    waits     The nodes met whose control inputs the replacement gets.
    exits     For a loop, pairs of a Switch met and the output that takes the place of its Exit.
    input     A tensor for each output of the root: `$n` of the boundary, or `n:port` of the replacement.
"""

import struct
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from opkiln.graphs.fusion.flow import Fusion, Made
from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.messages import GraphDef, NodeDef, serialize
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import control_inputs, data_inputs
from opkiln.graphs.ir.references import sharing_memory
from opkiln.graphs.ir.tables import Table
from opkiln.graphs.ir.tensors import FLOAT, fill_in_zeros, full_name, node_of, split

HINT = "_opkiln_hint"
_MOST_COVERED = 2000
_KINDS = {bool: "bool", int: "int", float: "float", str: "string"}


@dataclass
class Hint:
    fusion: Fusion
    covered: list[str]
    """The nodes that the walk meets."""
    boundary: list[str] = field(default_factory=list)
    data: bytes = b""


def write_hints(net: Net, table: Table, fusions: Iterable[Fusion]) -> dict[str, Hint]:
    """By root. A fusion that cannot be checked where it runs is left out."""
    hints = {fusion.root: hint for fusion in fusions if (hint := _hint(net, table, fusion))}
    # A fused op reads its inputs later than the nodes that it stands for, and so perhaps after a write.
    changing = sharing_memory(net.nodes)
    return {
        root: hint
        for root, hint in hints.items()
        if changing.isdisjoint([*hint.covered, *map(node_of, hint.boundary)])
    }


def _hint(net: Net, table: Table, fusion: Fusion) -> Hint | None:
    stops, hint = {*fusion.reads, *fusion.ignored}, Hint(fusion, [fusion.root])
    places, ports = {fusion.root: 0}, {fusion.root: -1}
    walk, checksum = [], 0
    for name in hint.covered:
        node = net.nodes[name]
        if len(places) > _MOST_COVERED or node.op == "Placeholder":
            return None
        checksum = zlib.crc32(_described(node, table), checksum)
        for index, tensor in enumerate(map(full_name, data_inputs(node))):
            source, port = split(tensor)
            passed_by = node.op == "IdentityN" and ports[name] not in (-1, index)
            if tensor in stops or passed_by:
                if tensor not in hint.boundary:
                    hint.boundary.append(tensor)
                walk.append(-1 - hint.boundary.index(tensor))
            elif source in places:
                walk.append(1 + places[source])
            else:
                places[source], ports[source] = len(places), port
                hint.covered.append(source)
                walk.append(0)
            checksum = zlib.crc32(struct.pack("<i", net.dtype(tensor) if walk[-1] < 0 else port), checksum)
    waits = [] if fusion.exits is not None else _waits(net, hint)
    if waits is None or not {*fusion.reads} <= {*hint.boundary} or not {*(fusion.exits or ())} <= {*places}:
        return None
    names = {tensor: f"${place}" for place, tensor in enumerate(hint.boundary)}
    header = NodeDef(input=[names.get(tensor, tensor[1:]) for tensor in fusion.outputs])
    exits = [number for name, port in (fusion.exits or {}).items() for number in (places[name], port)]
    for name, value in {"walk": walk, "checksum": checksum, "waits": waits, "exits": exits}.items():
        _put(header, name, value)
    hint.data = serialize(GraphDef(node=[header, *(_node(net, made, names) for made in fusion.nodes)]))
    return hint


def _waits(net: Net, hint: Hint) -> list[int] | None:
    """None if a node waits for something that the replacement could not wait for."""
    waits = []
    entered = _beyond_enters(net, hint)
    for place, name in enumerate(hint.covered):
        controls = [control[1:] for control in control_inputs(net.nodes[name])]
        if not controls:
            continue
        if name in entered or not hint.fusion.nodes or any(made.op == "Const" for made in hint.fusion.nodes):
            return None
        # Of the nodes met, only a pivot is sure to come before the replacement.
        if any(net.op_of(control) != "Identity" for control in set(controls) & set(hint.covered)):
            return None
        waits.append(place)
    return waits


def _beyond_enters(net: Net, hint: Hint) -> set[str]:
    beyond = set()
    for name in hint.covered:
        if net.op_of(name) == "Enter" or name in beyond:
            beyond |= {name, *(split(tensor)[0] for tensor in data_inputs(net.nodes[name]))}
    return beyond


def _described(node: NodeDef, table: Table) -> bytes:
    """A node's op, the values of its attrs with their defaults, and how many control inputs it has."""
    if node.op == "Const":
        fill_in_zeros(node.attr["value"].tensor)
    op = table.op(node.op)
    given = [op.attr(node, name) for name in op.attrs if name != "frame_name"] if op else []
    texts = [node.op.encode(), *(serialize(value) for value in given if value is not None)]
    return b"\0".join([*texts, struct.pack("<i", len(set(control_inputs(node))))])


def _node(net: Net, made: Made, names: Mapping[str, str]) -> NodeDef:
    node = NodeDef(op=made.op, input=[names.get(tensor, tensor[1:]) for tensor in made.inputs])
    if made.like is not None:
        for name in (name for name in made.like.attr if not name.startswith("_")):
            node.attr[name].CopyFrom(made.like.attr[name])
    elif made.op == "Const":
        attrs.put(node, "dtype", "type", FLOAT)
        attrs.put(node, "value", "tensor", made.attributes["value"])
    else:
        attrs.put(node, "T", "list(type)", [net.dtype(t) if t in names else FLOAT for t in made.inputs])
        attrs.put(node, "N", "int", made.outputs)
        for name, value in made.attributes.items():
            _put(node, f"_{name}", value)
    return node


def _put(node: NodeDef, name: str, value: object) -> None:
    if not isinstance(value, list):
        attrs.put(node, name, _KINDS[type(value)], value)
    elif value:
        kind = "float" if isinstance(value[0], float | np.floating) else "int"
        attrs.put(node, name, f"list({kind})", value)
