"""Give state and tables the forms that an older runtime has kernels for."""

import numpy as np

from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.edits import become, new_constant
from opkiln.graphs.ir.messages import NodeDef, copied
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import Names, data_inputs, needed
from opkiln.graphs.ir.tensors import FLOAT, INT32, node_of, numpy_dtype
from opkiln.graphs.passes.access import KEPT
from opkiln.graphs.passes.handles import CARRIERS, MUTABLE_TABLES, TABLES, Use, uses_of
from opkiln.graphs.passes.prepare import Rewrites
from opkiln.graphs.support.runtime import Runtime

#: Attrs that only name or check something.
_DISPENSABLE = ("allowed_devices", "debug_name", "validate_shape")
_THROUGH_A_REFERENCE = {"ResourceGather": "Gather", "ResourceGatherNd": "GatherNd", "VariableShape": "Shape"}
_THROUGH_A_REFERENCE |= {f"Assign{how}VariableOp": f"Assign{how}" for how in ("", "Add", "Sub")}
_THROUGH_A_REFERENCE |= {op: f"Ref{op}" for op in CARRIERS} | {"ReadVariableOp": "Mul"}


def fit_state(net: Net, runtime: Runtime, rewrites: Rewrites) -> None:
    for node in net.nodes.values():
        if node.op in ("VarHandleOp", "AssignVariableOp") and (op := runtime.table.op(node.op)):
            for name in set(_DISPENSABLE) - op.attrs.keys():
                node.attr.pop(name, None)
    _fit_tables(net, runtime, rewrites)
    # Where a phone's kernels are not listed, only those of the oldest one can be counted on.
    if not runtime.kernels("VarHandleOp") or runtime.caveats:
        _use_references(net, rewrites)


def _fit_tables(net: Net, runtime: Runtime, rewrites: Rewrites) -> None:
    """Use the ops of TensorFlow 1.1, whose tables are references to their names."""
    for name, table in net.nodes.items():
        if table.op not in (*TABLES, *MUTABLE_TABLES) or table.op in runtime.table:
            continue
        nodes = [table, *(use.node for use in uses_of(net.nodes, net.tables, [name]))]
        older = list(map(copied, nodes))
        for node in older:
            node.op = node.op.removesuffix("V2")
        if all(node.op.endswith("V2") for node in nodes) and not any(
            problem.certain for node in older for problem in runtime.problems(net, node)
        ):
            for node in nodes:
                rewrites.note(f"{node.op}: renamed to {node.op.removesuffix('V2')}", [node.name])
                node.op = node.op.removesuffix("V2")


def _use_references(net: Net, rewrites: Rewrites) -> None:
    """Make reference variables of the resource variables, if every op on them has such a form."""
    variables = [name for name, node in net.nodes.items() if node.op == "VarHandleOp" and KEPT in node.attr]
    uses = {use.node.name: use for use in uses_of(net.nodes, net.tables, variables)}
    dtypes = {name: attrs.get(net.nodes[name], "dtype") for name in variables}
    if not variables or not {*dtypes.values()} <= {FLOAT, INT32}:
        return
    if not all(net.tables.op(_older_op(use)) for use in uses.values()):
        return
    names = Names(net.nodes)
    for name in variables:
        node = net.nodes[name]
        node.op = "VariableV2"
        for attr in (*_DISPENSABLE, attrs.SHAPES):
            node.attr.pop(attr, None)
        net.set_shape(name, None)
    for use in uses.values():
        node, op, dtype = use.node, _older_op(use), dtypes[use.handle]
        if op == "Mul":  # A reference gives the tensor that it will write to, so a read must copy it.
            controls = [f"^{node_of(node.input[0])}"]
            one = new_constant(
                names.new(f"{node.name}/opkiln_one"), np.ones((), numpy_dtype(dtype)), controls
            )
            net.add(one)
            become(node, op, [*data_inputs(node), one.name], T=dtype)
        else:
            _rename(net, node, op, dtype)
    net.nodes = needed(net.nodes, net.nodes)
    rewrites.note("VarHandleOp: replaced by a reference variable", variables)


def _older_op(use: Use) -> str:
    op = use.node.op
    if op == "ResourceGather" and attrs.get(use.node, "batch_dims"):
        return ""
    return _THROUGH_A_REFERENCE.get(op, op.removeprefix("Resource") if op.startswith("Resource") else "")


def _rename(net: Net, node: NodeDef, op: str, dtype: int) -> None:
    definition = net.tables.op(op)
    assert definition
    node.op = op
    for name in set(node.attr) - definition.attrs.keys():
        del node.attr[name]
    attrs.put(node, "Tparams" if op.startswith("Gather") else "T", "type", dtype)
    for name, value in (("use_locking", True), ("validate_shape", False)):
        if name in definition.attrs:
            attrs.put(node, name, "bool", value)
    net.set_shape(node.name, net.shape(node.name) if op.startswith(("Gather", "Shape")) else None)
