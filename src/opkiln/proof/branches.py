"""Find a graph's branches and loop bodies, and make a graph take a branch whatever its input."""

from collections.abc import Mapping
from dataclasses import dataclass

from opkiln.graphs.ir.messages import GraphDef, serialize
from opkiln.graphs.ir.order import ENTER, EXIT, MERGE, SWITCH, Nodes, needed, op_set
from opkiln.graphs.ir.signature import PLACEHOLDERS
from opkiln.graphs.ir.tensors import full_name, node_of, split

#: A predicate, and the value that it must have.
Gate = tuple[str, bool]

_IDLE = op_set("Const Identity NoOp")
_MEASURING = op_set("Rank Shape ShapeN Size")


@dataclass(frozen=True)
class Branch:
    """Nodes that run under the same conditions."""

    nodes: list[str]
    gates: frozenset[Gate]


class ControlFlow:
    """Where each of `nodes`, which are in order, runs: under which predicates, and whether in a loop."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self.gates: dict[str, frozenset[Gate]] = {}
        self.loop_depth: dict[str, int] = {}
        self._readings: dict[str, str] = {}
        """The predicate that each tensor which a Switch reads is a copy of."""
        for name, node in nodes.items():
            earlier = [tensor for tensor in node.input[:] if node_of(tensor) in self.gates]
            gates = list(map(self._gates_of, earlier)) or [frozenset()]
            joined = gates[0].intersection if node.op in MERGE else gates[0].union
            self.gates[name] = joined(*gates[1:]) if len(gates) > 1 else gates[0]
            depth = max((self.loop_depth[node_of(tensor)] for tensor in earlier), default=0)
            self.loop_depth[name] = depth + (node.op in ENTER) - (node.op in EXIT)

    def branches(self) -> list[Branch]:
        """The branches and loop bodies that compute something and can be reached."""
        groups: dict[frozenset[Gate], list[str]] = {}
        for name, gates in self.gates.items():
            if gates and self._nodes[name].op not in _IDLE:
                groups.setdefault(gates, []).append(name)
        return [Branch(names, gates) for gates, names in groups.items() if len(dict(gates)) == len(gates)]

    def forcing(self, branch: Branch) -> dict[str, bool]:
        """The value that each tensor must have for the branch to run. A loop's condition is left alone."""
        wanted = dict(branch.gates)
        return {
            tensor: wanted[predicate]
            for tensor, predicate in self._readings.items()
            if predicate in wanted and self._nodes[node_of(predicate)].op != "LoopCond"
        }

    def guards_a_size(self, branch: Branch) -> bool:
        """Whether sizes alone decide on the branch, which may then be unfit for those it is forced on."""
        measuring = [name for name, node in self._nodes.items() if node.op in _MEASURING]
        return any(
            all(node.op not in PLACEHOLDERS for node in needed(self._nodes, [tensor], measuring).values())
            for tensor in self.forcing(branch)
        )

    def _gates_of(self, tensor: str) -> frozenset[Gate]:
        name, port = split(tensor)
        node = self._nodes[name]
        if node.op not in SWITCH or port < 0:
            return self.gates[name]
        predicate = node.input[1]
        while self._nodes[node_of(predicate)].op == "Identity":
            predicate = self._nodes[node_of(predicate)].input[0]
        if not port and self._nodes[node_of(predicate)].op == "LoopCond":
            return self.gates[name]
        self._readings[full_name(node.input[1])] = full_name(predicate)
        return self.gates[name] | {(full_name(predicate), bool(port))}


def forced(serialized: bytes, values: Mapping[str, bool]) -> bytes:
    """The graph with its Switches on the tensors of `values` set. "p or not p" stays in the loop of p.

    Switches that shared a predicate still do, since OpenVINO finds a branch by that.
    """
    graph = GraphDef.FromString(serialized)
    settings: dict[str, str] = {}
    for node in graph.node[:]:
        if node.op in SWITCH and (tensor := full_name(node.input[1])) in values:
            if tensor not in settings:
                opposite = graph.node.add(name=f"{node.name}/opkiln/not", op="LogicalNot", input=[tensor])
                op = "LogicalOr" if values[tensor] else "LogicalAnd"
                settings[tensor] = f"{node.name}/opkiln/forced"
                graph.node.add(name=settings[tensor], op=op, input=[tensor, opposite.name])
            node.input[1] = settings[tensor]
    return serialize(graph)
