"""TensorFlow 1's reference variables, which hand out the very tensor that they will write to."""

from opkiln.graphs.ir.order import WRITES, Nodes, data_inputs, op_set
from opkiln.graphs.ir.ranges import PASSING
from opkiln.graphs.ir.tensors import node_of

REFERENCES = ("Variable", "VariableV2")
#: Ops whose kernels may give an input's own memory.
_VIEWING = PASSING | op_set("IdentityN Pack Slice Split SplitV StridedSlice Switch Transpose Unpack")


def sharing_memory(nodes: Nodes) -> set[str]:
    """The nodes whose outputs may be a reference variable's memory, and so change when it is written to."""
    found = {name for name, node in nodes.items() if node.op in REFERENCES}
    if not found:
        return found
    for name, node in nodes.items():
        is_view = node.op.removeprefix("Ref") in _VIEWING or WRITES.match(node.op)
        if is_view and not found.isdisjoint(map(node_of, data_inputs(node))):
            found.add(name)
    return found
