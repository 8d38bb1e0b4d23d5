"""Walking a graph. Nothing here recurses, since a graph may be a chain of 100,000 nodes."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

from opkiln.errors import InputError
from opkiln.graphs.ir.messages import GraphDef, NodeDef
from opkiln.graphs.ir.tensors import node_of

NEXT_ITERATION = ("NextIteration", "RefNextIteration")
ENTER, EXIT = ("Enter", "RefEnter"), ("Exit", "RefExit")
SWITCH, MERGE = ("Switch", "RefSwitch"), ("Merge", "RefMerge")
#: Nodes that leave some of their outputs dead.
FORKS = (*SWITCH, "_SwitchN")
#: Ops that change the variable which is their first input.
WRITES = re.compile(
    "Assign|(Resource)?(CountUpTo|(Sparse)?Apply[A-Z]|StridedSliceAssign|"
    "Scatter(Nd)?(Add|Div|Max|Min|Mul|Sub|Update)$)|RngReadAndSkip|RngSkip"
)

Nodes = dict[str, NodeDef]
_Item = TypeVar("_Item")


def op_set(names: str) -> frozenset[str]:
    return frozenset(names.split())


# Slicing a repeated field first is several times quicker than iterating over it.
def data_inputs(node: NodeDef) -> list[str]:
    return [name for name in node.input[:] if not name.startswith("^")]


def control_inputs(node: NodeDef) -> list[str]:
    return [name for name in node.input[:] if name.startswith("^")]


def set_inputs(node: NodeDef, inputs: Iterable[str]) -> None:
    """Replace a node's inputs. Control inputs go last, once each and sorted: their order means nothing."""
    given = list(inputs)
    controls = sorted({name for name in given if name.startswith("^")})
    node.input[:] = [name for name in given if not name.startswith("^")] + controls


def by_name(graph: GraphDef) -> Nodes:
    nodes = {node.name: node for node in graph.node}
    if len(nodes) < len(graph.node):
        seen: set[str] = set()
        for node in graph.node:
            if node.name in seen:
                raise InputError(f'two nodes are named "{node.name}"', mend="export the graph again")
            seen.add(node.name)
    return nodes


def needed(
    nodes: Mapping[str, NodeDef], roots: Iterable[str], stop: Iterable[str] = (), *, controls: bool = True
) -> Nodes:
    """The nodes that `roots` need, each after its inputs but for a loop's back edge.

    The order depends only on the roots and the edges, not on the order in the file. The inputs of the
    nodes in `stop` are not followed, and control inputs only with `controls`.
    """
    leaves = set(stop)
    done: Nodes = {}
    entered: set[str] = set()
    starts = [node_of(root) for root in roots]

    def sources(name: str) -> Iterator[str]:
        if name in leaves:
            return iter(())
        return map(node_of, nodes[name].input[:] if controls else data_inputs(nodes[name]))

    for start in starts:  # Back edges are appended as they are met.
        if start in entered:
            continue
        entered.add(start)
        stack = [(start, sources(start))]
        while stack:
            name, waiting = stack[-1]
            source = next(waiting, None)
            if source is None:
                done[name] = nodes[stack.pop()[0]]
            elif source in done:
                continue
            elif source not in nodes:
                raise InputError(
                    f'"{name}" reads "{source}", which is not in the graph',
                    mend="export the graph again, whole",
                )
            elif nodes[source].op in NEXT_ITERATION and nodes[name].op in MERGE:
                starts.append(source)
            elif source in entered:
                raise InputError(
                    f'"{source}" depends on itself outside any loop', mend="export the graph again"
                )
            else:
                entered.add(source)
                stack.append((source, sources(source)))
    return done


def reachable(starts: Iterable[_Item], following: Callable[[_Item], Iterable[_Item]]) -> set[_Item]:
    """The `starts`, and all that `following` leads to from them in any number of steps."""
    waiting = list(starts)
    reached = set(waiting)
    while waiting:
        for item in following(waiting.pop()):
            if item not in reached:
                reached.add(item)
                waiting.append(item)
    return reached


def upstream(nodes: Mapping[str, NodeDef], tensors: Iterable[str], *, controls: bool = False) -> set[str]:
    """The nodes that these tensors are computed from, as far as `nodes` goes, in no order."""

    def sources(name: str) -> Iterable[str]:
        if name not in nodes:
            return ()
        return map(node_of, nodes[name].input if controls else data_inputs(nodes[name]))

    return reachable(map(node_of, tensors), sources)


def assemble(nodes: Iterable[NodeDef], like: GraphDef) -> GraphDef:
    """A graph of copies of `nodes`, with the versions of `like`."""
    graph = GraphDef()
    for node in nodes:
        graph.node.add().CopyFrom(node)  # Unlike `extend`, this does not serialise each node first.
    graph.versions.CopyFrom(like.versions)
    return graph


class Names:
    """Hands out node names that are not taken."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)
        self._counts: dict[str, int] = {}

    def new(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._counts[wanted] = self._counts.get(wanted, 0) + 1
            name = f"{wanted}_{self._counts[wanted]}"
        self._taken.add(name)
        return name
