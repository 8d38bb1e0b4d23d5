"""Writes that TensorFlow 1's freezer left with no variable to write to, and those that nothing waits for."""

import re
from collections.abc import Collection

from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.edits import become
from opkiln.graphs.ir.flow import DataFlow
from opkiln.graphs.ir.messages import NodeDef, copied
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import SWITCH, WRITES, Nodes, data_inputs, upstream
from opkiln.graphs.ir.signature import PLACEHOLDERS, Signature
from opkiln.graphs.ir.tensors import BOOL, node_of, read_shape
from opkiln.graphs.passes.access import add_fill
from opkiln.graphs.passes.handles import CARRIERS
from opkiln.graphs.passes.startup import undo_startup

#: Each write through a reference, and the op that gives the same result without writing.
_ASSIGNS = {"Assign": "Identity", "AssignAdd": "Add", "AssignSub": "Sub"}
#: The writes that take one reference and no other.
_SIMPLE = re.compile("Assign(Add|Sub)?$|Scatter|StridedSliceAssign|CountUpTo")
#: What TensorFlow's own layers and recipes call a batch normalisation's variables.
_STATISTIC = re.compile(
    r"(^|/)(moving_(mean|variance)|moments(_[0-9]+)?/.*ExponentialMovingAverage)($|/|_[0-9])"
)
_TRAINING = re.compile("(^|/)gradients(_[0-9]+)?/")


def referent(nodes: Nodes, node: NodeDef) -> NodeDef:
    """The variable that a node's first input refers to, or the constant that it was frozen to."""
    return [node, *_path(nodes, node)][-1]


def can_be_state_again(write: NodeDef, constant: NodeDef) -> bool:
    """Whether `mend_references` is sure to make a variable of the constant that is written to."""
    return bool(_SIMPLE.match(write.op)) and not _STATISTIC.search(constant.name)


def mend_references(nodes: Nodes, outputs: Collection[str]) -> list[NodeDef]:
    """Make a variable again of each constant that is written to, since no TensorFlow loads such a graph.

    A batch normalisation's updates become their plain twins instead. Returns those as they were.
    """
    undo_startup(nodes)
    writes = [node for node in nodes.values() if WRITES.match(node.op) and _SIMPLE.match(node.op)]
    writes = [node for node in writes if referent(nodes, node).op == "Const"]
    used = upstream(nodes, outputs, controls=True) if writes else set()
    read = upstream(nodes, outputs) if writes else set()
    writes = [write for write in writes if write.name in used]
    for write in writes:
        variable = referent(nodes, write)
        if variable.op == "Const" and not _is_stale(nodes, write, variable.name in read):
            _revive(nodes, variable, [other for other in writes if referent(nodes, other) is variable])
    stale = [copied(write) for write in writes if referent(nodes, write).op == "Const"]
    for node in nodes.values():
        if node.op.startswith("Ref") and node.op[3:] in CARRIERS and referent(nodes, node).op == "Const":
            node.op = node.op[3:]
    for write in stale:
        op, inputs = _ASSIGNS[write.op], data_inputs(write)
        become(nodes[write.name], op, inputs[1:] if op == "Identity" else inputs, T=attrs.get(write, "T"))
    return stale


def settle_writes(net: Net, writes: list[NodeDef], outputs: list[str]) -> list[str]:
    """The updates of a batch normalisation that could still have run, and are dropped.

    One that turns out to change every later answer is put back, so that it is refused.
    """
    nodes = net.nodes | {write.name: write for write in writes if write.name in net.nodes}
    read = upstream(net.nodes, outputs) if writes else set()
    stale = []
    for write in (write for write in writes if write.name in net.nodes):
        variable = referent(nodes, write).name
        if _is_stale(nodes, write, variable in read):
            stale.append(write.name)
        else:
            node = net.nodes[write.name]
            become(node, write.op, [variable, data_inputs(node)[-1]], T=attrs.get(write, "T"))
    return stale


def unawaited_writes(nodes: Nodes, used: Collection[str], signature: Signature) -> list[str]:
    """A warning for each update that an app would run beside the outputs, as in a TensorFlow 1 RNN."""
    writes = [node for name, node in nodes.items() if name not in used and WRITES.match(node.op)]
    writes = [node for node in writes if "Apply" not in node.op and referent(nodes, node).name in used]
    writes = [node for node in writes if not _STATISTIC.search(referent(nodes, node).name)]
    if not writes:
        return []
    flow = DataFlow(nodes)
    fed = set(map(node_of, signature.input_names))
    others = [n for n, node in nodes.items() if node.op in PLACEHOLDERS or _TRAINING.search(n)]
    driven = flow.downstream(fed) - flow.downstream(set(others) - fed)
    warnings = []
    for write in (write for write in writes if write.name in driven):
        cause = f'no output waits for "{write.name}", so "{referent(nodes, write).name}" is not changed by it'
        after = (name for name, node in nodes.items() if node.op != "NoOp" and f"^{write.name}" in node.input)
        fetched = write.name if _SIMPLE.match(write.op) else next(after, None)
        mend = f"add {fetched}:0 to the outputs" if fetched else "have one wait, by tf.control_dependencies"
        warnings.append(f"{cause}. To keep that as state, {mend}")
    return warnings


def _is_stale(nodes: Nodes, write: NodeDef, is_read: bool) -> bool:
    """Whether it updates a batch normalisation's statistics, unread or behind a training flag."""
    if write.op not in _ASSIGNS or not _STATISTIC.search(referent(nodes, write).name):
        return False
    return not is_read or _is_behind_a_flag(nodes, write)


def _is_behind_a_flag(nodes: Nodes, write: NodeDef) -> bool:
    """Whether a Switch before it goes by a fed flag, as a training switch does, and not by the data."""
    before = [nodes[name] for name in upstream(nodes, [write.name]) if name in nodes]
    for switch in (node for node in before if node.op in SWITCH):
        deciding = upstream(nodes, data_inputs(switch)[1:]) & nodes.keys()
        fed = [nodes[name] for name in deciding if nodes[name].op in PLACEHOLDERS]
        if fed and all(attrs.get(node, "dtype") == BOOL or attrs.get(node, "shape") == () for node in fed):
            return True
    return False


def _revive(nodes: Nodes, variable: NodeDef, writes: list[NodeDef]) -> None:
    value = copied(variable.attr["value"].tensor)
    become(variable, "VariableV2", [], dtype=value.dtype)
    is_fixed = all(attrs.get(write, "validate_shape", True) for write in writes)
    attrs.put(variable, "shape", "shape", read_shape(value.tensor_shape) if is_fixed else None)
    add_fill(nodes, variable, [value])
    for node in (node for write in writes for node in _path(nodes, write)):
        if node.op in CARRIERS:
            node.op = f"Ref{node.op}"


def _path(nodes: Nodes, node: NodeDef) -> list[NodeDef]:
    """The nodes that a reference passes on its way to a node's first input, from the last to its source."""
    path: dict[str, NodeDef] = {}
    while node.input and (name := node_of(node.input[0])) in nodes and name not in path:
        node = path[name] = nodes[name]
        if node.op.removeprefix("Ref") not in CARRIERS and not WRITES.match(node.op):
            break
    return list(path.values())
