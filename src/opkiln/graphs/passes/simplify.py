"""Remove what inference does not need: branches that are never taken, and order that has no effect."""

import re
from collections.abc import Iterable

import numpy as np

from opkiln.errors import BuildError
from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.edits import become, new_constant, new_node
from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import (
    MERGE,
    NEXT_ITERATION,
    SWITCH,
    WRITES,
    control_inputs,
    data_inputs,
    reachable,
    set_inputs,
)
from opkiln.graphs.ir.tensors import INT32, full_name, node_of, split

#: Ops that TensorFlow marks as stateful, and that change nothing which an output could show. Variables and
#: mutable tables are not among them, so that a write still waits for the reads before it.
_WITHOUT_EFFECT = re.compile(
    "Assert|CheckNumerics|HashTable|LookupTable(Find|Size)|Print|Random|TensorArray|TruncatedNormal"
)
#: Ops that change a table, and are not always marked.
_FILLS_A_TABLE = re.compile("Initialize|LookupTable(Import|Insert)")

#: The predicates of the branches that a node is in, each with the side of its Switch.
_Guards = frozenset[tuple[str, int]]


def fold_switches(net: Net, outputs: list[str]) -> list[str]:
    """Take only the live side of each Switch whose predicate is constant. Returns the Switches folded.

    Dead nodes are left for pruning. Nested branches fold in the same pass.
    """
    dead: set[str] = set()
    moved: dict[str, str] = {}
    folded: list[str] = []

    def is_dead(tensor: str) -> bool:
        return node_of(tensor) in dead or full_name(tensor) in dead

    for node in list(net.nodes.values()):
        if not folded and node.op not in SWITCH:
            continue
        live = [moved.get(tensor, tensor) for tensor in node.input if not is_dead(tensor)]
        data = [tensor for tensor in live if not tensor.startswith("^")]
        if node.op in MERGE:
            if all(net.op_of(tensor) in NEXT_ITERATION for tensor in data):
                dead.add(node.name)
                continue
            positions = [at for at, tensor in enumerate(data_inputs(node)) if not is_dead(tensor)]
            if len(data) == 1:
                moved[f"{node.name}:1"] = _chosen_index(net, node, positions[0])
                set_inputs(node, live)
                become(node, _copying(node), data, T=net.dtype(node.name))
            else:
                if positions[-1] >= len(positions):
                    moved[f"{node.name}:1"] = _index_among(net, node, positions)
                set_inputs(node, live)
                attrs.put(node, "N", "int", len(data))
        elif len(live) < len(node.input):
            dead.add(node.name)
            continue
        else:
            set_inputs(node, live)
            if node.op in SWITCH and len(data) == 2 and (predicate := net.value(data[1])) is not None:
                taken = int(bool(predicate.all()))
                dead.add(f"{node.name}:{1 - taken}")
                moved[f"{node.name}:{taken}"] = node.name
                become(node, _copying(node), [data[0], "^" + node_of(data[1])], T=net.dtype(node.name))
                folded.append(node.name)
        net.add(node)
    for output in outputs:
        if is_dead(output) or (split(output)[1] and output in moved):
            mend = "fetch a tensor after the branches join, or declare the switch as an input"
            raise BuildError(f"{output} is inside a branch that a constant switch decides", mend=mend)
    return folded


def drop_idle_controls(net: Net) -> bool:
    """Drop each control input that neither waits for an effect nor holds its node in a loop or branch.

    Assertions go with them, and with those the kernels that only they need. Returns whether any went.
    """
    effects = _after_effects(net)
    guards: dict[str, _Guards] = {}
    dropped = False
    for name, node in net.nodes.items():
        data = data_inputs(node)
        if len(data) < len(node.input):
            depth, controls = max(map(net.depth, data), default=0), control_inputs(node)
            kept = [c for c in controls if c[1:] in effects or net.depth(c) > depth]
            held = _guards_of(net, guards, [*data, *kept])
            kept += [c for c in controls if not _guards_of(net, guards, [c]) <= held]
            set_inputs(node, [*data, *kept])
            dropped |= len(node.input) < len(data) + len(controls)
        if node.op in MERGE:
            sides = [_guards_of(net, guards, [t]) for t in data if net.op_of(t) not in NEXT_ITERATION]
            guards[name] = frozenset.intersection(*sides) if sides else frozenset()
        elif net.depth(name):
            guards[name] = _guards_of(net, guards, node.input)
    return dropped


def _copying(node: NodeDef) -> str:
    return "RefIdentity" if node.op.startswith("Ref") else "Identity"


def _guards_of(net: Net, guards: dict[str, _Guards], tensors: Iterable[str]) -> _Guards:
    """What must hold for all of these tensors to be live. A loop's own condition is left to `depth`."""
    found: _Guards = frozenset()
    for name, port in map(split, tensors):
        found |= guards.get(name, frozenset())
        if port >= 0 and net.op_of(name) in SWITCH:
            predicate = net.nodes[name].input[1]
            while net.op_of(predicate) == "Identity":
                predicate = net.nodes[node_of(predicate)].input[0]
            if net.op_of(predicate) != "LoopCond":
                found |= {(full_name(predicate), port)}
    return found


def _after_effects(net: Net) -> set[str]:
    """The nodes that have an effect or wait for one, through a loop's back edge too."""
    effects = [name for name, node in net.nodes.items() if _has_effect(net, node)]
    if not effects:
        return set()
    readers: dict[str, list[str]] = {}
    for name, node in net.nodes.items():
        for tensor in node.input:
            readers.setdefault(node_of(tensor), []).append(name)
    return reachable(effects, lambda name: readers.get(name, []))


def _has_effect(net: Net, node: NodeDef) -> bool:
    op = net.tables.op(node.op)
    if op is None or WRITES.match(node.op) or _FILLS_A_TABLE.match(node.op):
        return True
    return op.stateful and not _WITHOUT_EFFECT.match(node.op)


def _index_among(net: Net, merge: NodeDef, positions: list[int]) -> str:
    """A Merge's second output, counted among all the inputs that it once had."""
    table = new_constant(f"{merge.name}/opkiln_positions", np.array(positions, np.int32), [f"^{merge.name}"])
    inputs = [table.name, f"{merge.name}:1"]
    node = new_node(f"{merge.name}/opkiln_index", "Gather", inputs, Tparams=INT32, Tindices=INT32)
    net.add(table)
    net.add(node)
    return node.name


def _chosen_index(net: Net, merge: NodeDef, index: int) -> str:
    """A constant for a folded Merge's second output."""
    node = new_constant(f"{merge.name}/opkiln_index", np.array(index, np.int32), [f"^{merge.name}"])
    net.add(node)
    return node.name
