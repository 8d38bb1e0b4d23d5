"""What an exported graph tells the CPU back end, in attrs that stock TensorFlow ignores."""

from collections.abc import Mapping
from dataclasses import dataclass

from opkiln.graphs.fusion.fuse import find_fusions
from opkiln.graphs.fusion.hints import HINT, write_hints
from opkiln.graphs.fusion.share import work_left
from opkiln.graphs.ir.messages import serialize
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.ports import DEFAULT_SIGNATURE, SIGNATURE, ports_of
from opkiln.graphs.ir.signature import Signature, State
from opkiln.graphs.ir.tables import Table
from opkiln.graphs.ir.tensors import node_of
from opkiln.graphs.passes.finish import Notes


@dataclass(frozen=True)
class Tuning:
    notes: Notes
    """By node, the attrs to add."""
    work_left: dict[str, float] | None
    """With hints, by op, the share of the work that stays with TensorFlow's kernels."""


def tune(
    net: Net,
    table: Table,
    signature: Signature,
    parts: Mapping[str, Signature] | None = None,
    state: State | None = None,
) -> Tuning:
    """The hints, and the list of the graph's tensors."""
    outputs = signature.output_names
    hints = write_hints(net, table, find_fusions(net, outputs))
    notes = {root: {HINT: hint.data} for root, hint in hints.items()}
    for name, listed in only_ports(net, parts or {DEFAULT_SIGNATURE: signature}, state).notes.items():
        notes.setdefault(name, {}).update(listed)
    return Tuning(notes, work_left(net, hints, outputs))


def only_ports(net: Net, parts: Mapping[str, Signature], state: State | None) -> Tuning:
    """The list of the graph's tensors, with no hints."""
    first = next(iter(parts.values())).output_names[0]
    return Tuning({node_of(first): {SIGNATURE: serialize(ports_of(net, parts, state))}}, None)
