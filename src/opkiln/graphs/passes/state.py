"""Variables and lookup tables: replace them with their contents, or say why a graph cannot stand alone."""

import math
import re
from collections.abc import Iterable, Iterator

import numpy as np

from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.edits import become, become_constant
from opkiln.graphs.ir.messages import MOST_BYTES, NodeDef, TensorProto, copied
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import SWITCH, WRITES, Nodes, data_inputs, set_inputs, upstream
from opkiln.graphs.ir.signature import PLACEHOLDERS
from opkiln.graphs.ir.tensors import BOOL, INT32, RESOURCE, node_of, numpy_dtype
from opkiln.graphs.support.limits import FILLS
from opkiln.graphs.support.runtime import Problem

VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
TABLES = ("HashTable", "HashTableV2")
_PASSING = ("Identity", "Enter", "Exit", "Merge", "NextIteration", "Switch")
#: Each write through a reference, and the op that gives the same result without writing.
_ASSIGNS = {"Assign": "Identity", "AssignAdd": "Add", "AssignSub": "Sub"}
#: What TensorFlow's own layers and recipes call a batch normalisation's variables.
_STATISTIC = re.compile(
    r"(^|/)(moving_(mean|variance)|moments(_[0-9]+)?/.*ExponentialMovingAverage)($|/|_[0-9])"
)

#: What a variable holds, or a table's keys and values, as TensorProtos by node name.
Contents = dict[str, tuple[TensorProto, ...]]


def blank_contents(nodes: Nodes) -> Contents:
    """Tensors with the right dtypes and shapes and no values: enough to judge a graph, not to run it."""
    contents: Contents = {}
    for name, node in nodes.items():
        if node.op in VARIABLES and "shape" in node.attr:
            contents[name] = (
                TensorProto(dtype=attrs.get(node, "dtype"), tensor_shape=node.attr["shape"].shape),
            )
        elif node.op in TABLES:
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


def freeze(nodes: Nodes, contents: Contents) -> None:
    """Move `contents` into a graph that has no functions and whose nodes are in order."""
    dtypes: dict[str, int] = {}  # Of the nodes that carried a variable, and now carry its value.
    for name, node in list(nodes.items()):
        inputs = data_inputs(node)
        if name in contents and node.op in TABLES:
            _fill_table(nodes, node, *contents.pop(name))
        elif name in contents:
            (value,) = contents.pop(name)
            dtypes[name] = value.dtype
            become(node, "Const", [], dtype=dtypes[name])
            attrs.put(node, "value", "tensor", value)
        elif inputs and (dtype := dtypes.get(node_of(inputs[0]))):
            if node.op.removeprefix("Ref") in _PASSING:
                if node.op.startswith("Ref") or attrs.get(node, "T") == RESOURCE:
                    dtypes[name] = dtype
                    node.op = node.op.removeprefix("Ref")
                    attrs.put(node, "T", "type", dtype)
                    node.attr.pop(attrs.SHAPES, None)
            else:
                _read_value(nodes, node, inputs, dtype)


def mend_references(nodes: Nodes) -> list[NodeDef]:
    """Turn each write to a constant into its plain twin, since no TensorFlow loads such a graph.

    TensorFlow 1's freezer leaves writes in, with no variable left to write to. Returns them as they were.
    """
    writes = []
    for node in nodes.values():
        is_reference = node.op.startswith("Ref") and node.op[3:] in _PASSING
        if not (is_reference or node.op in _ASSIGNS) or _referent(nodes, node).op != "Const":
            continue
        if is_reference:
            node.op = node.op[3:]
        else:
            writes.append(copied(node))
    for write in writes:
        op, inputs = _ASSIGNS[write.op], data_inputs(write)
        become(nodes[write.name], op, inputs[1:] if op == "Identity" else inputs, T=attrs.get(write, "T"))
    return writes


def settle_writes(net: Net, writes: list[NodeDef], outputs: list[str]) -> list[str]:
    """Put back each mended write that changes a later answer, so that it is refused.

    Returns the writes that stay out although the outputs read what they wrote: batch normalisation's.
    """
    nodes = net.nodes | {write.name: write for write in writes if write.name in net.nodes}
    read = upstream(net.nodes, outputs) if writes else set()
    stale = []
    for write in writes:
        if write.name not in net.nodes or (variable := _referent(nodes, write).name) not in read:
            continue
        if _STATISTIC.search(variable) and _is_behind_a_flag(nodes, write):
            stale.append(write.name)
        else:
            node = net.nodes[write.name]
            become(node, write.op, [variable, data_inputs(node)[-1]], T=attrs.get(write, "T"))
    return stale


def _is_behind_a_flag(nodes: Nodes, write: NodeDef) -> bool:
    """Whether a Switch before it goes by a fed flag, as a training switch does, and not by the data."""
    before = [nodes[name] for name in upstream(nodes, [write.name]) if name in nodes]
    for switch in (node for node in before if node.op in SWITCH):
        deciding = upstream(nodes, data_inputs(switch)[1:]) & nodes.keys()
        fed = [nodes[name] for name in deciding if nodes[name].op in PLACEHOLDERS]
        if fed and all(attrs.get(node, "dtype") == BOOL or attrs.get(node, "shape") == () for node in fed):
            return True
    return False


def wait_for_fills(nodes: Nodes) -> None:
    """Tie each reader of a table to the node that fills it, so that pruning keeps the vocabulary."""
    fills = {node_of(node.input[0]): name for name, node in nodes.items() if node.op in FILLS and node.input}
    for node in nodes.values() if fills else ():
        tables = [node_of(tensor) for tensor in data_inputs(node) if node_of(tensor) in fills]
        if tables and node.op not in FILLS:
            set_inputs(node, [*node.input, *(f"^{fills[table]}" for table in tables)])


def state_problems(net: Net, names: Iterable[str]) -> Iterator[tuple[NodeDef, Problem]]:
    """Those of the named nodes that need something which is not in the graph."""
    filled = {
        node_of(node.input[0]) for node in net.nodes.values() if node.op.startswith(FILLS) and node.input
    }
    for name in names:
        node = net.nodes[name]
        if node.op in VARIABLES:
            cause = "this graph is not frozen, so it has no weights. Give the checkpoint or SavedModel"
        elif WRITES.match(node.op) and (variable := _referent(net.nodes, node)).op != "TemporaryVariable":
            cause = (
                f'the model changes its variable "{variable.name}" when it runs, and a frozen graph cannot. '
                "Pass that state in and out as tensors"
            )
        elif (node.op in PLACEHOLDERS and net.dtype(name) == RESOURCE) or (
            node.op in TABLES and name not in filled
        ):
            cause = (
                "a lookup table's vocabulary, or a variable, was lost when this graph was frozen. "
                "Give the Keras model or SavedModel instead"
            )
        elif node.op != "Const" and any(
            node.attr[key].HasField("func") for key in node.attr if key[:1] != "_"
        ):
            cause = "it runs a function that cannot be inlined, as tf.data's ops do. Cut the graph after it"
        elif node.op.startswith(("IteratorGetNext", "QueueDequeue")):
            cause = f"it reads an input pipeline, which no app fills. Cut the graph here: --input {name}:0"
        elif node.op.startswith("Mutable") and "HashTable" in node.op:
            cause = "a mutable table's contents cannot be frozen. Use tf.lookup.StaticHashTable"
        elif "PyFunc" in node.op:
            cause = "it calls Python code, which is not in the graph. Write that step with TensorFlow ops"
        else:
            continue
        yield node, Problem("not-in-graph", cause)


def _referent(nodes: Nodes, node: NodeDef) -> NodeDef:
    """The variable that a node's first input refers to, or the constant that it was frozen to."""
    seen = set()
    while node.name not in seen and node.input and node_of(node.input[0]) in nodes:
        seen.add(node.name)
        node = nodes[node_of(node.input[0])]
        if node.op.removeprefix("Ref") not in _PASSING and not WRITES.match(node.op):
            break
    return node


def _read_value(nodes: Nodes, node: NodeDef, inputs: list[str], dtype: int) -> None:
    indices = attrs.get(node, "Tindices")
    if node.op == "ReadVariableOp":
        become(node, "Identity", inputs, T=dtype)
    elif node.op == "ResourceGather" and (batch := attrs.get(node, "batch_dims")):
        axis = nodes[f"{node.name}/opkiln_axis"] = NodeDef(name=f"{node.name}/opkiln_axis")
        axis.input.append(f"^{node_of(inputs[0])}")
        become_constant(axis, np.array(batch, np.int32))
        become(node, "GatherV2", [*inputs, axis.name], Tparams=dtype, Tindices=indices, Taxis=INT32)
        attrs.put(node, "batch_dims", "int", batch)
    elif node.op == "ResourceGather":
        become(node, "Gather", inputs, Tparams=dtype, Tindices=indices)
    elif node.op == "ResourceGatherNd":
        become(node, "GatherNd", inputs, Tparams=dtype, Tindices=indices)
    elif node.op == "VariableShape":
        node.op = "Shape"
        attrs.put(node, "T", "type", dtype)


def _fill_table(nodes: Nodes, table: NodeDef, keys: TensorProto, values: TensorProto) -> None:
    op = "InitializeTableV2" if table.op.endswith("V2") else "InitializeTable"
    fill = NodeDef(name=f"{table.name}/opkiln_fill", op=op, input=[table.name])
    for part, attr, tensor in (("keys", "Tkey", keys), ("values", "Tval", values)):
        constant = NodeDef(name=f"{fill.name}/{part}", op="Const")
        attrs.put(constant, "dtype", "type", tensor.dtype)
        attrs.put(constant, "value", "tensor", tensor)
        attrs.put(fill, attr, "type", tensor.dtype)
        fill.input.append(constant.name)
        nodes[constant.name] = constant
    nodes[fill.name] = fill
