"""Remove what inference does not need: branches that are never taken, and order that has no effect."""

import re

import numpy as np

from opkiln.errors import BuildError
from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.edits import become, become_constant
from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import MERGE, NEXT_ITERATION, SWITCH, control_inputs, data_inputs, set_inputs
from opkiln.graphs.ir.tensors import full_name, node_of, split

#: Ops that TensorFlow marks as stateful, and that change nothing which an output could show.
_WITHOUT_EFFECT = re.compile(
    "Assert|CheckNumerics|HashTable|LookupTable(Find|Size)|Print|Random|ReadVariableOp|ResourceGather|"
    "TensorArray|TruncatedNormal|VarHandleOp|Variable"
)
#: Ops that change state through a reference, and are not marked.
_WITH_EFFECT = re.compile("Assign|Initialize|LookupTable(Import|Insert)|Scatter(Add|Update)")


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
            if len(data) == 1:
                index = next(at for at, tensor in enumerate(node.input) if not is_dead(tensor))
                moved[f"{node.name}:1"] = _chosen_index(net, node, index)
                set_inputs(node, live)
                become(node, "Identity", data, T=net.dtype(node.name))
            else:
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
                become(node, "Identity", [data[0], "^" + node_of(data[1])], T=net.dtype(node.name))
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
    effects: set[str] = set()
    dropped = False
    for name, node in net.nodes.items():
        if node.input and node.input[-1].startswith("^"):
            data = data_inputs(node)
            depth = max(map(net.depth, data), default=0)
            kept = [c for c in control_inputs(node) if c[1:] in effects or net.depth(c) > depth]
            dropped |= len(data) + len(kept) < len(node.input)
            set_inputs(node, [*data, *kept])
        if _has_effect(net, node) or (effects and any(node_of(tensor) in effects for tensor in node.input)):
            effects.add(name)
    return dropped


def _has_effect(net: Net, node: NodeDef) -> bool:
    op = net.tables.op(node.op)
    return (
        op is None
        or bool(_WITH_EFFECT.match(node.op))
        or (op.stateful and not _WITHOUT_EFFECT.match(node.op))
    )


def _chosen_index(net: Net, merge: NodeDef, index: int) -> str:
    """A constant for a folded Merge's second output."""
    node = NodeDef(name=f"{merge.name}/opkiln_index", input=[f"^{merge.name}"])
    become_constant(node, np.array(index, np.int32))
    net.add(node)
    return node.name
