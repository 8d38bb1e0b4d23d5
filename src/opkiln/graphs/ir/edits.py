"""Make a node, or turn one into another in place, so that its readers need no change."""

from collections.abc import Iterable

from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.messages import NodeDef, TensorProto
from opkiln.graphs.ir.order import control_inputs, set_inputs
from opkiln.graphs.ir.tensors import Array, dtype_of


def become(node: NodeDef, op: str, inputs: Iterable[str], **types: int) -> None:
    """The node keeps only its name and its control inputs."""
    set_inputs(node, [*inputs, *control_inputs(node)])
    node.op = op
    node.attr.clear()
    for name, dtype in types.items():
        attrs.put(node, name, "type", dtype)


def become_constant(node: NodeDef, value: Array | TensorProto) -> None:
    become(node, "Const", [], dtype=value.dtype if isinstance(value, TensorProto) else dtype_of(value))
    attrs.put(node, "value", "tensor", value)


def new_node(name: str, op: str, inputs: Iterable[str] = (), **types: int) -> NodeDef:
    node = NodeDef(name=name)
    become(node, op, inputs, **types)
    return node


def new_constant(name: str, value: Array | TensorProto, controls: Iterable[str] = ()) -> NodeDef:
    node = NodeDef(name=name, input=controls)
    become_constant(node, value)
    return node
