"""What an exported graph tells the CPU back end, in attrs that stock TensorFlow ignores."""

from collections.abc import Mapping
from dataclasses import dataclass

from opkiln.graphs.fusion.fuse import find_fusions
from opkiln.graphs.fusion.hints import HINT, write_hints
from opkiln.graphs.fusion.share import work_left
from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.messages import GraphDef, serialize
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.signature import Signature
from opkiln.graphs.ir.tables import Table
from opkiln.graphs.ir.tensors import node_of

SIGNATURE = "_opkiln_signature"
"""On the first output's node: a GraphDef with a node for each input and output, for opkiln.h to list."""


@dataclass(frozen=True)
class Tuning:
    notes: Mapping[str, Mapping[str, bytes]]
    """By node, the attrs to add."""
    work_left: dict[str, float]
    """By op, the share of the work that stays with TensorFlow's kernels."""


def tune(net: Net, table: Table, signature: Signature) -> Tuning:
    outputs = signature.output_names
    hints = write_hints(net, table, find_fusions(net, outputs))
    notes = {root: {HINT: hint.data} for root, hint in hints.items()}
    ports = GraphDef()
    for side, specs in (("input", signature.inputs), ("output", signature.outputs)):
        for spec in specs:
            port = ports.node.add(name=spec.name, op=side, input=[spec.name])
            attrs.put(port, "dtype", "type", spec.dtype or net.dtype(spec.name))
            attrs.put(port, "shape", "shape", spec.shape)
    notes.setdefault(node_of(outputs[0]), {})[SIGNATURE] = serialize(ports)
    return Tuning(notes, work_left(net, hints, outputs))
