"""Variables and tables: freeze those that never change, or say why a graph cannot stand alone."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.edits import become, become_constant, new_constant
from opkiln.graphs.ir.messages import MOST_BYTES, NodeDef, TensorProto
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import WRITES, Nodes, data_inputs, set_inputs
from opkiln.graphs.ir.references import REFERENCES
from opkiln.graphs.ir.signature import PLACEHOLDERS
from opkiln.graphs.ir.tables import Tables
from opkiln.graphs.ir.tensors import INT32, RESOURCE, element_count, node_of, numpy_dtype, read_shape
from opkiln.graphs.passes.access import KEPT, Contents, add_fill
from opkiln.graphs.passes.frozen_writes import can_be_state_again, referent
from opkiln.graphs.passes.handles import CARRIERS, MUTABLE_TABLES, TABLES, VARIABLES, uses_of
from opkiln.graphs.passes.startup import READY, SCOPE
from opkiln.graphs.support.limits import FILLS
from opkiln.graphs.support.runtime import Problem


def blank_contents(nodes: Nodes) -> Contents:
    """Tensors with the right dtypes and shapes and no values: enough to judge a graph, not to run it."""
    contents: Contents = {}
    for name, node in nodes.items():
        if node.op in VARIABLES and "shape" in node.attr:
            contents[name] = (
                TensorProto(dtype=attrs.get(node, "dtype"), tensor_shape=node.attr["shape"].shape),
            )
        elif node.op in TABLES or node.op in MUTABLE_TABLES:
            contents[name] = tuple(
                TensorProto(dtype=attrs.get(node, key)) for key in ("key_dtype", "value_dtype")
            )
    return contents


def excess(nodes: Nodes) -> str | None:
    """Why the variables cannot be frozen, if their declared shapes add up to more than a GraphDef holds."""
    sizes = {}
    for node in nodes.values():
        if node.op in VARIABLES and (dtype := numpy_dtype(attrs.get(node, "dtype"))) and dtype.kind != "O":
            sizes[node.name] = dtype.itemsize * math.prod(n or 0 for n in attrs.get(node, "shape") or ())
    if sum(sizes.values()) <= MOST_BYTES:
        return None
    return (
        f"its variables take {sum(sizes.values()):,} bytes, and a frozen graph holds at most 2 GB; "
        f'the largest is "{max(sizes, key=sizes.__getitem__)}"'
    )


def join_twins(nodes: Nodes, contents: Contents) -> bool:
    """Have one node stand for each variable: two with one shared name are the same. Returns if any were."""
    first: dict[tuple[str, ...], str] = {}
    found = False
    for name, node in nodes.items():
        if name in contents and node.op in VARIABLES and attrs.get(node, "shared_name"):
            key = (node.op, attrs.get(node, "container", ""), attrs.get(node, "shared_name"))
            if (twin := first.setdefault(key, name)) == name:
                continue
            if node.op in REFERENCES:
                become(node, "RefIdentity", [twin], T=attrs.get(node, "dtype"))
            else:
                become(node, "Identity", [twin], T=RESOURCE)
            del contents[name]
            found = True
    return found


def freeze(nodes: Nodes, tables: Tables, contents: Contents) -> bool:
    """Move into the graph the `contents` that none of its nodes changes. Returns whether there were any.

    The graph has no functions, and its nodes are in order.
    """
    handles = [name for name in contents if name in nodes and nodes[name].op not in TABLES]
    written = {use.handle for use in uses_of(nodes, tables, handles) if use.writes}
    count = len(contents)
    dtypes: dict[str, int] = {}  # Of the nodes that carried a variable, and now carry its value.
    for name, node in list(nodes.items()):
        inputs = data_inputs(node)
        if name in written:
            continue
        if name in contents and node.op in VARIABLES:
            (value,) = contents.pop(name)
            dtypes[name] = value.dtype
            become_constant(node, value)
        elif name in contents and (node.op in TABLES or _could_be_static(node, contents[name][0])):
            node.op = node.op.removeprefix("Mutable")
            add_fill(nodes, node, contents.pop(name))
        elif inputs and (dtype := dtypes.get(node_of(inputs[0]))):
            if node.op.removeprefix("Ref") in CARRIERS:
                if node.op.startswith("Ref") or attrs.get(node, "T") == RESOURCE:
                    dtypes[name] = dtype
                    node.op = node.op.removeprefix("Ref")
                    attrs.put(node, "T", "type", dtype)
                    node.attr.pop(attrs.SHAPES, None)
            else:
                _read_value(nodes, node, inputs, dtype)
    return len(contents) < count


def keep(net: Net, contents: Contents) -> None:
    """Mark the variables and tables that still have `contents` as the model's state, and drop the others'."""
    for name in list(contents):
        if name in net.nodes and net.op_of(name) in (*VARIABLES, *MUTABLE_TABLES):
            attrs.put(net.nodes[name], KEPT, "bool", True)
        else:
            del contents[name]


def note_shapes(nodes: Nodes, tables: Tables, contents: Contents) -> None:
    """Give each read of a variable the shape that the variable declares."""
    variables = [name for name in contents if name in nodes and nodes[name].op in VARIABLES]
    for name in variables:
        if nodes[name].op in REFERENCES and (shape := attrs.get(nodes[name], "shape")):
            attrs.put(nodes[name], attrs.SHAPES, "list(shape)", [shape])
    reads: dict[str, list[str]] = {}
    for use in uses_of(nodes, tables, variables):
        if use.node.op == "ReadVariableOp" and "shape" in nodes[use.handle].attr:
            reads.setdefault(use.node.name, []).append(use.handle)
    for name, (handle, *others) in reads.items():
        if not others and attrs.SHAPES not in nodes[name].attr:
            attrs.put(
                nodes[name], attrs.SHAPES, "list(shape)", [read_shape(nodes[handle].attr["shape"].shape)]
            )


def wait_for_fills(nodes: Nodes) -> None:
    """Tie each reader of a constant table to the node that fills it, so that pruning keeps the vocabulary."""
    fills = {
        table: name
        for name, node in nodes.items()
        if node.op in FILLS and node.input and (table := node_of(node.input[0])) in nodes
        if nodes[table].op not in MUTABLE_TABLES and nodes[table].op not in CARRIERS
    }
    if not fills:
        return
    for node in nodes.values():
        tables = [node_of(tensor) for tensor in data_inputs(node) if node_of(tensor) in fills]
        if tables and node.op not in FILLS:
            set_inputs(node, [*node.input, *(f"^{fills[table]}" for table in tables)])


def state_problems(net: Net, names: Iterable[str]) -> Iterator[tuple[NodeDef, Problem]]:
    """Those of the named nodes that need something which is not in the graph."""
    filled = {
        node_of(node.input[0]) for node in net.nodes.values() if node.op.startswith(FILLS) and node.input
    }
    starts_itself = READY in net.nodes
    for name in names:
        node = net.nodes[name]
        if KEPT in node.attr or (starts_itself and (name.startswith(SCOPE) or f"^{READY}" in node.input)):
            continue
        if node.op in VARIABLES:
            cause = "this graph is not frozen, so it has no weights. Give the checkpoint or SavedModel"
        elif WRITES.match(node.op) and (variable := referent(net.nodes, node)).op == "Const":
            cause = f'the model changes its variable "{variable.name}", which was frozen to a constant'
            if not can_be_state_again(node, variable):
                cause += ". Give the checkpoint or SavedModel instead"
        elif (node.op in PLACEHOLDERS and net.dtype(name) == RESOURCE) or (
            (node.op in TABLES and name not in filled) or node.op in MUTABLE_TABLES
        ):
            cause = (
                "a lookup table's vocabulary, or a variable, was lost when this graph was frozen. "
                "Give the Keras model or SavedModel instead"
            )
        elif node.op != "Const" and any(
            node.attr[key].HasField("func") for key in node.attr if key[:1] != "_"
        ):
            cause = "it runs a function that cannot be inlined, as tf.data's ops do"
        elif node.op.startswith(("IteratorGetNext", "QueueDequeue")):
            cause = "it reads an input pipeline, which no app fills"
        elif "PyFunc" in node.op:
            cause = "it calls Python code, which is not in the graph. Write that step with TensorFlow ops"
        else:
            continue
        yield node, Problem("not-in-graph", cause)


def _could_be_static(table: NodeDef, keys: TensorProto) -> bool:
    """A constant table holds one value for each key, and cannot be empty."""
    return table.op.removeprefix("Mutable") in TABLES and element_count(keys) > 0


def _read_value(nodes: Nodes, node: NodeDef, inputs: list[str], dtype: int) -> None:
    indices = attrs.get(node, "Tindices")
    if node.op == "ReadVariableOp":
        become(node, "Identity", inputs, T=dtype)
    elif node.op == "ResourceGather" and (batch := attrs.get(node, "batch_dims")):
        axis = new_constant(f"{node.name}/opkiln_axis", np.array(batch, np.int32), [f"^{node_of(inputs[0])}"])
        nodes[axis.name] = axis
        become(node, "GatherV2", [*inputs, axis.name], Tparams=dtype, Tindices=indices, Taxis=INT32)
        attrs.put(node, "batch_dims", "int", batch)
    elif node.op == "ResourceGather":
        become(node, "Gather", inputs, Tparams=dtype, Tindices=indices)
    elif node.op == "ResourceGatherNd":
        become(node, "GatherNd", inputs, Tparams=dtype, Tindices=indices)
    elif node.op == "VariableShape":
        node.op = "Shape"
        attrs.put(node, "T", "type", dtype)
    elif node.op in ("VarIsInitializedOp", "IsVariableInitialized"):
        set_inputs(node, [*node.input, f"^{node_of(inputs[0])}"])
        become_constant(node, np.array(True))
