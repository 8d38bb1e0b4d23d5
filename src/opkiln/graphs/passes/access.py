"""The nodes by which a model's state is reset, read and restored.

reset                    puts every variable and table back as it was saved
opkiln/state/NAME        gives one's value. A table has NAME/keys and NAME/values
opkiln/restore           sets them all to what is fed to opkiln/restore/NAME
"""

from collections.abc import Collection, Sequence

import numpy as np

from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.edits import new_constant, new_node
from opkiln.graphs.ir.messages import NodeDef, TensorProto
from opkiln.graphs.ir.order import Names, Nodes
from opkiln.graphs.ir.references import REFERENCES
from opkiln.graphs.ir.signature import State, StateTensor, TensorSpec
from opkiln.graphs.ir.tensors import FLOAT, node_of, read_shape
from opkiln.graphs.passes.handles import MUTABLE_TABLES, TABLES, VARIABLES

#: The attr that marks a variable or table as state.
KEPT = "_opkiln_kept"
#: Ends the name of the node that gives a variable or table its contents.
FILL = "/opkiln_fill"

#: What a variable holds, or a table's keys and values, as TensorProtos by node name.
Contents = dict[str, tuple[TensorProto, ...]]


def setter(name: str, handle: NodeDef, values: Sequence[str]) -> NodeDef:
    """A node that gives a variable its value, or a table its keys and values, whatever it held before."""
    inputs, version = [handle.name, *values], "V2" if handle.op.endswith("V2") else ""
    keys, items = (attrs.get(handle, attr) for attr in ("key_dtype", "value_dtype"))
    if handle.op in TABLES:
        return new_node(name, f"InitializeTable{version}", inputs, Tkey=keys, Tval=items)
    if handle.op in MUTABLE_TABLES:
        return new_node(name, f"LookupTableImport{version}", inputs, Tin=keys, Tout=items)
    if handle.op not in REFERENCES:
        return new_node(name, "AssignVariableOp", inputs, dtype=attrs.get(handle, "dtype"))
    node = new_node(name, "Assign", inputs, T=attrs.get(handle, "dtype"))
    attrs.put(node, "validate_shape", "bool", False)
    return node


def setting(name: str, handle: NodeDef, values: Sequence[str], after: Sequence[str] = ()) -> list[NodeDef]:
    """A `setter`, last, with what a table of tensors or a dense table needs before it."""
    if "Dense" not in handle.op and "OfTensors" not in handle.op:
        return [setter(name, handle, values)]
    nodes, given = [], []
    for part, tensor in zip(("key", "value"), values, strict=True):
        dtype = attrs.get(handle, f"{part}_dtype")
        # An import's shape function takes only vectors, whatever the table takes.
        nodes.append(new_node(f"{name}/{part}", "PlaceholderWithDefault", [tensor, *after], dtype=dtype))
        attrs.put(nodes[-1], "shape", "shape", None)
        if "Dense" in handle.op:  # It writes to the very tensors that it is given.
            nodes.append(new_node(f"{name}/{part}_copy", "DeepCopy", [nodes[-1].name], T=dtype))
        given.append(nodes[-1].name)
    return [*nodes, setter(name, handle, given)]


def getter(name: str, handle: NodeDef) -> NodeDef:
    """A node that gives a variable's value, or a table's keys and values."""
    if handle.op in VARIABLES:
        dtype = attrs.get(handle, "dtype")
        if handle.op in REFERENCES:
            return new_node(name, "Identity", [handle.name], T=dtype)
        return new_node(name, "ReadVariableOp", [handle.name], dtype=dtype)
    op = "LookupTableExportV2" if handle.op.endswith("V2") else "LookupTableExport"
    keys, values = (attrs.get(handle, attr) for attr in ("key_dtype", "value_dtype"))
    return new_node(name, op, [handle.name], Tkeys=keys, Tvalues=values)


def add_fill(nodes: Nodes, handle: NodeDef, tensors: Sequence[TensorProto]) -> None:
    """Put a variable's or a table's contents into the graph, with a node that loads them."""
    fill = handle.name + FILL
    values = [
        new_constant(f"{fill}/{part}", tensor) for part, tensor in zip(_parts(handle), tensors, strict=True)
    ]
    nodes |= {node.name: node for node in (*values, setter(fill, handle, [v.name for v in values]))}


def own_contents(nodes: Nodes) -> Contents:
    """The contents that `add_fill` put into a graph for its variables and mutable tables."""
    return {
        name: tuple(nodes[tensor].attr["value"].tensor for tensor in nodes[name + FILL].input[1:])
        for name, node in nodes.items()
        if (node.op in VARIABLES or node.op in MUTABLE_TABLES) and name + FILL in nodes
    }


def state_of(nodes: Nodes, saved: Contents, taken: Collection[str]) -> State | None:
    """The state that `saved` holds, if any. The target `reset` gives way to the names that are `taken`."""
    tensors = []
    for name in sorted(saved):
        handle = nodes[name]
        for part, tensor in zip(_parts(handle), saved[name], strict=True):
            shape = read_shape(tensor.tensor_shape)
            if handle.op in MUTABLE_TABLES:
                spec = TensorSpec(f"{name}/{part}", tensor.dtype, (None, *(shape or ())[1:]))
            else:
                # Up to graph version 21, an empty shape may mean an unknown one.
                declared = attrs.get(handle, "shape")
                spec = TensorSpec(name, tensor.dtype, None if shape and declared == () else declared)
            tensors.append(StateTensor(spec, name))
    return State(tuple(tensors), Names([*nodes, *taken]).new("reset")) if tensors else None


def access_nodes(nodes: Nodes, state: State, saved: Contents) -> Nodes:
    """The nodes to add to a graph that has this state."""
    added: list[NodeDef] = []
    resets, restores = [], []
    for name, values in saved.items():
        handle, tensors = nodes[name], [tensor for tensor in state.tensors if tensor.handle == name]
        added += [new_constant(saved_name(t), value) for t, value in zip(tensors, values, strict=True)]
        added += setting(f"opkiln/resetting/{name}", handle, list(map(saved_name, tensors)))
        resets.append(f"^{added[-1].name}")
        added += setting(f"opkiln/restoring/{name}", handle, [node_of(t.restore) for t in tensors])
        restores.append(f"^{added[-1].name}")
        added.append(read := getter(f"opkiln/reading/{name}", handle))
        for port, tensor in enumerate(tensors):
            op = "DeepCopy" if "Dense" in handle.op else "Identity"
            added.append(new_node(node_of(tensor.read), op, [f"{read.name}:{port}"], T=tensor.spec.dtype))
            added.append(new_node(node_of(tensor.restore), "Placeholder", dtype=tensor.spec.dtype))
            attrs.put(added[-1], "shape", "shape", tensor.spec.shape)
    # The targets can also be fetched, which is all that TensorFlow 1.1's Java interface can do.
    added.append(done := new_constant("opkiln/done", np.zeros((), np.float32)))
    for target, setters in ((state.reset, resets), (state.restore, restores)):
        added.append(new_node(target, "Identity", [done.name, *setters], T=FLOAT))
    return {node.name: node for node in added}


def saved_name(tensor: StateTensor) -> str:
    """The constant that holds its value as it was saved."""
    return f"opkiln/saved/{tensor.spec.name}"


def _parts(handle: NodeDef) -> tuple[str, ...]:
    return ("value",) if handle.op in VARIABLES else ("keys", "values")
