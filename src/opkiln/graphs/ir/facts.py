"""What is known of a graph's tensors without running it: dtypes, shapes and constant values."""

from collections.abc import Iterable
from typing import Any

from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.order import MERGE, NEXT_ITERATION, Nodes
from opkiln.graphs.ir.tables import Tables
from opkiln.graphs.ir.tensors import Array, Shape, node_of, split, to_array

#: A constant that lists one value may claim any shape. It is expanded by at most this many elements.
_MOST_REPEATS = 2**22


class Facts:
    """Answers the questions that inference asks of earlier nodes. `Net` fills it in."""

    def __init__(self, nodes: Nodes, tables: Tables, graph_version: int) -> None:
        self.nodes = nodes
        self.tables = tables
        self.graph_version = graph_version
        self.changing_rank: set[str] = set()
        """The loop variables that come round with another rank, by their Merge nodes."""
        self._shapes: dict[str, list[Shape]] = {}
        self._values: dict[str, Array] = {}
        self._constants: dict[str, NodeDef] = {}
        self._depths: dict[str, int] = {}

    def attr(self, node: NodeDef, name: str, default: Any = None) -> Any:
        """The node's value for an attribute, or else the op's default, or else `default`."""
        op = self.tables.op(node.op)
        if name in node.attr:
            return attrs.decode(node.attr[name])
        if op and name in op.defaults:
            return attrs.decode(op.defaults[name])
        return default

    def is_channels_first(self, node: NodeDef) -> bool:
        return str(self.attr(node, "data_format", "")).startswith("NC")

    def dtypes(self, node: NodeDef) -> list[int]:
        op = self.tables.op(node.op)
        return op.output_types(node) if op else []

    def dtype(self, tensor: str) -> int:
        """0 when it is not known."""
        name, port = split(tensor)
        dtypes = self.dtypes(self.nodes[name]) if name in self.nodes else []
        return dtypes[port] if port < len(dtypes) else 0

    def shape(self, tensor: str) -> Shape:
        name, port = split(tensor)
        found = self._shapes.get(name, ())
        return found[port] if port < len(found) else None

    def rank(self, tensor: str) -> int | None:
        shape = self.shape(tensor)
        return None if shape is None else len(shape)

    def set_shape(self, tensor: str, shape: Shape) -> None:
        name, port = split(tensor)
        found = self._shapes.setdefault(name, [])
        found += [None] * (port + 1 - len(found))
        found[port] = shape

    def value(self, tensor: str) -> Array | None:
        """The tensor's value, if it is the same in every run."""
        name, port = split(tensor)
        if port == 0 and name in self._constants:
            constant = self._constants[name].attr["value"].tensor
            return to_array(constant, _MOST_REPEATS)
        found = self._values.get(name) if port == 0 else None
        return None if found is None or found.dtype == object else found

    def integers(self, tensor: str) -> list[int]:
        """The elements of a constant. Raises LookupError for a tensor that is none."""
        value = self.value(tensor)
        if value is None:
            raise LookupError(tensor)
        return [int(item) for item in value.flat]

    def partial(self, tensor: str) -> Array | None:
        """A small tensor's value, with None for each integer that varies, such as a batch size."""
        name, port = split(tensor)
        return self._values.get(name) if port == 0 else None

    def is_constant(self, tensor: str) -> bool:
        return node_of(tensor) in self._constants or self.value(tensor) is not None

    def depth(self, tensor: str) -> int:
        """Above 0 inside a loop or a branch, where a node runs only when its inputs say so."""
        return self._depths.get(node_of(tensor), 0)

    def is_loop_merge(self, node: NodeDef) -> bool:
        return node.op in MERGE and any(self.op_of(tensor) in NEXT_ITERATION for tensor in node.input)

    def op_of(self, tensor: str) -> str:
        node = self.nodes.get(node_of(tensor))
        return node.op if node else ""

    def deepest(self, tensors: Iterable[str]) -> str | None:
        """The tensor to hang new constants on, so that they run in the same loop or branch; None outside."""
        found = max(
            tensors, key=lambda tensor: (self.depth(tensor), not self.is_constant(tensor)), default=None
        )
        return found if found and self.depth(found) else None
