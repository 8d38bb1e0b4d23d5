"""Variables and lookup tables: replace them with their contents, or say why a graph cannot stand alone."""

from collections.abc import Iterable, Iterator, Mapping

from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.edits import become
from opkiln.graphs.ir.messages import NodeDef, TensorProto
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import Nodes, data_inputs, set_inputs
from opkiln.graphs.ir.signature import PLACEHOLDERS
from opkiln.graphs.ir.tensors import RESOURCE, node_of
from opkiln.graphs.support.limits import FILLS
from opkiln.graphs.support.runtime import Problem

VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
TABLES = ("HashTable", "HashTableV2")
_PASSING = ("Identity", "Enter", "Exit", "Merge", "NextIteration", "Switch")

#: What a variable holds, or a table's keys and values, as TensorProtos by node name.
Contents = Mapping[str, tuple[TensorProto, ...]]


def blank_contents(nodes: Nodes) -> Contents:
    """Tensors with the right dtypes and shapes and no values: enough to judge a graph, not to run it."""
    contents: dict[str, tuple[TensorProto, ...]] = {}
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


def freeze(nodes: Nodes, contents: Contents) -> None:
    """Put `contents` into a graph that has no functions and whose nodes are in order."""
    dtypes: dict[str, int] = {}  # Of the nodes that carried a variable, and now carry its value.
    for name, node in list(nodes.items()):
        inputs = data_inputs(node)
        if name in contents and node.op in TABLES:
            _fill_table(nodes, node, *contents[name])
        elif name in contents:
            dtypes[name] = contents[name][0].dtype
            become(node, "Const", [], dtype=dtypes[name])
            attrs.put(node, "value", "tensor", contents[name][0])
        elif inputs and (dtype := dtypes.get(node_of(inputs[0]))):
            if node.op.removeprefix("Ref") in _PASSING:
                if node.op.startswith("Ref") or attrs.get(node, "T") == RESOURCE:
                    dtypes[name] = dtype
                    node.op = node.op.removeprefix("Ref")
                    attrs.put(node, "T", "type", dtype)
                    node.attr.pop(attrs.SHAPES, None)
            else:
                _read_value(node, inputs, dtype)


def mend_references(nodes: Nodes) -> None:
    """Turn each write to a constant into its plain twin, since no TensorFlow loads such a graph.

    TensorFlow 1's freezer leaves batch normalisation's updates in, with no variable left to write to.
    """
    if any(node.op in (*VARIABLES, "TemporaryVariable") for node in nodes.values()):
        return
    for node in nodes.values():
        if node.op.startswith("Ref") and node.op[3:] in _PASSING:
            node.op = node.op[3:]
        elif node.op in ("AssignAdd", "AssignSub"):
            become(node, node.op.removeprefix("Assign"), data_inputs(node), T=attrs.get(node, "T"))
        elif node.op == "Assign":
            become(node, "Identity", data_inputs(node)[1:], T=attrs.get(node, "T"))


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
        elif node.op.startswith(("Assign", "ResourceScatter", "ResourceApply", "Apply")):
            cause = "the model changes its variables when it runs. Pass that state in and out as tensors"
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
        elif node.op.startswith("Mutable") and "HashTable" in node.op:
            cause = "a mutable table's contents cannot be frozen. Use tf.lookup.StaticHashTable"
        elif "PyFunc" in node.op:
            cause = "it calls Python code, which is not in the graph. Write that step with TensorFlow ops"
        else:
            continue
        yield node, Problem("not-in-graph", cause)


def _read_value(node: NodeDef, inputs: list[str], dtype: int) -> None:
    indices = attrs.get(node, "Tindices")
    if node.op == "ReadVariableOp":
        become(node, "Identity", inputs, T=dtype)
    elif node.op == "ResourceGather" and not attrs.get(node, "batch_dims"):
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
