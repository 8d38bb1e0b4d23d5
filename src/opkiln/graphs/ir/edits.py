"""Turn a node into another in place, so that its readers need no change."""

from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.order import control_inputs, set_inputs
from opkiln.graphs.ir.tensors import Array, dtype_of


def become(node: NodeDef, op: str, inputs: list[str], **types: int) -> None:
    """The node keeps only its name and its control inputs."""
    set_inputs(node, [*inputs, *control_inputs(node)])
    node.op = op
    node.attr.clear()
    for name, dtype in types.items():
        attrs.put(node, name, "type", dtype)


def become_constant(node: NodeDef, value: Array) -> None:
    become(node, "Const", [], dtype=dtype_of(value))
    attrs.put(node, "value", "tensor", value)
