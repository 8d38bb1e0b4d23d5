"""Follow a graph's data forwards."""

from collections.abc import Callable, Collection, Iterable

from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.order import Nodes, data_inputs, reachable
from opkiln.graphs.ir.tensors import full_name, node_of

#: By a tensor's full name, each node that reads it, with its place among that node's data inputs.
Readers = dict[str, list[tuple[NodeDef, int]]]


def readers_by_tensor(nodes: Nodes) -> Readers:
    readers: Readers = {}
    for node in nodes.values():
        for at, tensor in enumerate(data_inputs(node)):
            readers.setdefault(full_name(tensor), []).append((node, at))
    return readers


class DataFlow:
    """Who reads what. The nodes in `fed` read nothing, since the graph is cut there."""

    def __init__(self, nodes: Nodes, fed: Collection[str] = ()) -> None:
        self.nodes = nodes
        self._readers: dict[str, list[str]] = {}
        for name, node in nodes.items():
            if name in fed:
                continue
            for tensor in data_inputs(node):
                self._readers.setdefault(node_of(tensor), []).append(name)

    def readers(self, name: str) -> list[str]:
        """The nodes that read any output of a node."""
        return self._readers.get(name, [])

    def readers_of(self, tensor: str) -> list[str]:
        """The nodes that read one tensor."""
        wanted = full_name(tensor)
        found = dict.fromkeys(self.readers(node_of(tensor)))
        return [name for name in found if wanted in map(full_name, data_inputs(self.nodes[name]))]

    def downstream(self, names: Iterable[str], passes: Callable[[NodeDef], object] | None = None) -> set[str]:
        """The named nodes and those computed from them, by way of nodes that `passes` accepts."""
        if passes is None:
            return reachable(names, self.readers)
        return reachable(names, lambda name: [n for n in self.readers(name) if passes(self.nodes[n])])

    def after(self, tensors: Iterable[str], passes: Callable[[NodeDef], object] | None = None) -> set[str]:
        """The nodes computed from these tensors, and not from their nodes' other outputs."""
        first = [name for tensor in tensors for name in self.readers_of(tensor)]
        return self.downstream((n for n in first if passes is None or passes(self.nodes[n])), passes)
