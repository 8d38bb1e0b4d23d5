"""A frozen feature-column graph, as workers/columns_tensorflow.py writes it, indexed for planning."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from opkiln.graphs.ir.messages import GraphDef, NodeDef
from opkiln.graphs.ir.order import Nodes, by_name, data_inputs, needed
from opkiln.graphs.ir.tensors import (
    Array,
    Shape,
    base_dtype,
    dtype_of,
    from_array,
    full_name,
    node_of,
    read_shape,
    split,
    to_array,
    write_shape,
)

PASS_THROUGH = frozenset({"Identity", "StopGradient", "Snapshot", "PlaceholderWithDefault", "EnsureShape"})

LookupEntries = list[tuple[Any, Any]]
"""The keys and values of a lookup table."""


def typed_node(name: str, op: str, inputs: Iterable[str], dtype: int, shape: Shape) -> NodeDef:
    node = NodeDef(name=name, op=op, input=inputs)
    node.attr["_output_types"].list.type.append(dtype)
    write_shape(node.attr["_output_shapes"].list.shape.add(), shape)
    return node


def constant_node(name: str, value: Array) -> NodeDef:
    node = typed_node(name, "Const", [], dtype_of(value), value.shape)
    node.attr["value"].tensor.CopyFrom(from_array(value))
    node.attr["dtype"].type = dtype_of(value)
    return node


class Frozen:
    """Answers questions about a graph. Tensors are named in full ("node:0"), and Identity is seen through."""

    def __init__(self, graph: GraphDef, lookup_tables: Mapping[str, LookupEntries]) -> None:
        self.graph = graph
        self.lookup_tables = lookup_tables
        self.nodes = by_name(graph)
        self._readers: dict[str, list[NodeDef]] = defaultdict(list)
        for node in graph.node:
            if node.op not in PASS_THROUGH:
                for tensor in dict.fromkeys(self.inputs(node)):
                    self._readers[tensor].append(node)

    def origin(self, tensor: str) -> str:
        while True:
            name, port = split(tensor)
            node = self.nodes[name]
            if node.op not in PASS_THROUGH and node.op != "IdentityN":
                return full_name(tensor)
            tensor = node.input[port]

    def producer(self, tensor: str) -> NodeDef:
        return self.nodes[node_of(self.origin(tensor))]

    def inputs(self, node: NodeDef) -> list[str]:
        return [self.origin(tensor) for tensor in data_inputs(node)]

    def ancestors(self, tensors: Iterable[str], stop: Iterable[str] = ()) -> Nodes:
        """The nodes whose data `tensors` are made from, each after its inputs."""
        return needed(self.nodes, tensors, stop, controls=False)

    def made_by(self, tensor: str, *ops: str) -> list[str]:
        """The inputs of the node that makes `tensor` if it is one of `ops`, else an empty list."""
        node = self.producer(tensor)
        return self.inputs(node) if node.op in ops else []

    def skip(self, tensor: str, *ops: str) -> str:
        """What `tensor` was before a chain of `ops`."""
        while inputs := self.made_by(tensor, *ops):
            tensor = inputs[0]
        return self.origin(tensor)

    def readers(self, tensor: str) -> list[NodeDef]:
        return self._readers[self.origin(tensor)]

    def outputs(self, node: NodeDef) -> list[str]:
        return [f"{node.name}:{port}" for port in range(len(node.attr["_output_types"].list.type))]

    def downstream(self, tensor: str, follow: Callable[[NodeDef, str], Iterable[str]]) -> list[str]:
        """`tensor`, and all that `follow(reader, tensor)` leads to from it."""
        found = dict.fromkeys([self.origin(tensor)])
        pending = list(found)
        while pending:
            current = pending.pop()
            for reader in self.readers(current):
                fresh = [output for output in follow(reader, current) if output not in found]
                found.update(dict.fromkeys(fresh))
                pending += fresh
        return list(found)

    def dtype(self, tensor: str) -> int:
        name, port = split(tensor)
        return base_dtype(self.nodes[name].attr["_output_types"].list.type[port])

    def shape(self, tensor: str) -> Shape:
        name, port = split(tensor)
        shapes = self.nodes[name].attr["_output_shapes"].list.shape
        return read_shape(shapes[port]) if port < len(shapes) else None

    def constant(self, tensor: str) -> Array | None:
        node = self.producer(self.skip(tensor, "Cast"))
        return to_array(node.attr["value"].tensor) if node.op == "Const" else None

    def scalar(self, tensor: str) -> Any:
        """The value of a constant with one element, else None."""
        value = self.constant(tensor)
        return value.item() if value is not None and value.size == 1 else None

    def add(self, node: NodeDef) -> str:
        """Make a new node known. It is not a reader of anything: the original graph stays as it was."""
        self.nodes[node.name] = node
        return f"{node.name}:0"
