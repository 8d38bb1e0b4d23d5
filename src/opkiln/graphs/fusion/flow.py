"""A graph as the matching sees it: copies looked through, and known patterns put in as single steps."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from opkiln.graphs.ir import values
from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.net import MALFORMED, Net
from opkiln.graphs.ir.order import ENTER, EXIT, FORKS, MERGE, NEXT_ITERATION, control_inputs, data_inputs
from opkiln.graphs.ir.references import REFERENCES
from opkiln.graphs.ir.tensors import FLOAT, Array, element_count, full_name, node_of, split
from opkiln.graphs.ir.wire import LARGE

#: The reader of a tensor that the app fetches, or that a control edge waits for.
OUTSIDE = ""
#: The back end takes tensors of up to this rank.
MOST_RANK = 10
_COPIES = ("Identity", "Snapshot", "StopGradient")
_CONTROL_FLOW = (*ENTER, *EXIT, *FORKS, *MERGE, *NEXT_ITERATION, "LoopCond")
_MOST_BAKED = 2**20

Attributes = dict[str, Any]


@dataclass(frozen=True)
class FlowStep:
    node: NodeDef
    op: str
    inputs: Sequence[str]
    """Full tensor names, with copies looked through."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """What a pattern found out."""

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def tensor(self) -> str:
        return f"{self.node.name}:0"


@dataclass(frozen=True)
class Made:
    """A node of a replacement. An input `#0:1` is the second output of the replacement's first node."""

    op: str
    inputs: Sequence[str]
    attributes: Attributes = field(default_factory=dict)
    outputs: int = 1
    like: NodeDef | None = None
    """For a stock op, the node whose attrs it has."""


@dataclass(frozen=True)
class Fusion:
    """Nodes that can take the place of `root`, and of what only it needs."""

    root: str
    nodes: Sequence[Made]
    outputs: Sequence[str]
    """A tensor for each output of the root."""
    ignored: Sequence[str] = ()
    """Tensors that the replaced nodes read, and whose values do not matter."""
    exits: Mapping[str, int] | None = None
    """For a whole loop: the Switch of each variable, with the output that holds its last value."""

    @property
    def reads(self) -> list[str]:
        """The graph's tensors that the replacement reads."""
        named = [*self.outputs, *(tensor for made in self.nodes for tensor in made.inputs)]
        return [tensor for tensor in named if not tensor.startswith("#")]


class Flow:
    def __init__(self, net: Net, outputs: Iterable[str]) -> None:
        self.net = net
        self.constants: set[str] = set()
        """The nodes that give the same in every run."""
        self.copies: dict[str, str] = {}
        self.carried = _carried(net)
        """The tensors of loop variables that never change, each with its value outside the loop."""
        self.idle: set[str] = set()
        """The nodes that only say when a turn of a loop begins. Waiting for one has no other effect."""
        self._baked: dict[str, Array] = {}
        after_state: set[str] = set()
        for node in net.nodes.values():
            is_state = node.op in (*REFERENCES, "VarHandleOp") or node.op.startswith("Mutable")
            if is_state or (after_state and not after_state.isdisjoint(map(node_of, node.input))):
                after_state.add(node.name)
            awaited = {control[1:] for control in control_inputs(node)} if after_state else set()
            passes = node.op in ("Identity", "NoOp") and all(node_of(t) in self.idle for t in node.input)
            begins = node.op in ("Const", "Enter", "LoopCond") and awaited & after_state <= self.idle
            if passes or begins or self._is_of_a_variable(node):
                self.idle.add(node.name)
            self._note_constant(node)
            self._note_copies(node)
        self._all = {
            name: FlowStep(node, node.op, [self.source(tensor) for tensor in data_inputs(node)])
            for name, node in net.nodes.items()
        }
        self.place = {name: place for place, name in enumerate(net.nodes)}
        self._outputs = [self.source(tensor) for tensor in outputs]
        self.steps: dict[str, FlowStep] = {}
        self._readers: dict[str, list[str]] = {}
        self.refresh()

    def source(self, tensor: str) -> str:
        name = full_name(tensor)
        return self.copies.get(name, name)

    def maker(self, tensor: str) -> FlowStep:
        return self._all[node_of(tensor)]

    def readers(self, tensor: str) -> list[str]:
        return self._readers.get(tensor, [])

    def sole_reader(self, tensor: str) -> FlowStep | None:
        readers = set(self.readers(tensor))
        return self.steps.get(readers.pop()) if len(readers) == 1 else None

    def baked(self, tensor: str) -> Array | None:
        """The value of a tensor that is made from small constants alone, so that a hint may hold it."""
        return self._baked.get(full_name(tensor))

    def number(self, tensor: str) -> float | None:
        value = self.baked(tensor)
        return float(value) if value is not None and value.ndim == 0 else None

    def is_constant(self, tensor: str) -> bool:
        return node_of(self.carried.get(full_name(tensor), tensor)) in self.constants

    def is_float(self, tensor: str) -> bool:
        rank = self.net.rank(tensor)
        return self.net.dtype(tensor) == FLOAT and rank is not None and rank <= MOST_RANK

    def attr(self, step: FlowStep, name: str) -> Any:
        return step.settings[name] if name in step.settings else self.net.attr(step.node, name)

    def replace(self, step: FlowStep, op: str, inputs: Sequence[str], **settings: Any) -> None:
        """Have a step stand for a pattern that ends in it. `refresh` then drops the pattern's other steps."""
        self._all[step.name] = FlowStep(step.node, op, inputs, settings)

    def refresh(self) -> None:
        readers: dict[str, list[str]] = {tensor: [OUTSIDE] for tensor in self._outputs}
        waiting = [node_of(tensor) for tensor in self._outputs]
        live = set(waiting)
        while waiting:
            step = self._all[waiting.pop()]
            awaited = [self.source(name[1:]) for name in control_inputs(step.node)]
            for tensor, reader in [*((t, step.name) for t in step.inputs), *((t, OUTSIDE) for t in awaited)]:
                readers.setdefault(tensor, []).append(reader)
                if node_of(tensor) not in live:
                    live.add(node_of(tensor))
                    waiting.append(node_of(tensor))
        self.steps = {name: step for name, step in self._all.items() if name in live}
        self._readers = readers

    def _is_of_a_variable(self, node: NodeDef) -> bool:
        return self.net.is_loop_merge(node) or (
            node.op == "Switch" and self.net.op_of(node.input[1]) == "LoopCond"
        )

    def _note_constant(self, node: NodeDef) -> None:
        inputs, definition = data_inputs(node), self.net.tables.op(node.op)
        entering = node.op == "Enter" and self.net.attr(node, "is_constant")
        pure = definition and not definition.stateful and node.op not in _CONTROL_FLOW
        if node.op != "Const" and not (inputs and (pure or entering) and all(map(self.is_constant, inputs))):
            return
        self.constants.add(node.name)
        if node.op == "Const":
            value = self.net.value(node.name) if _may_be_baked(node) else None
        elif any(self.baked(tensor) is None for tensor in inputs):
            return
        elif entering or node.op in _COPIES:
            value = self.baked(inputs[0])
        else:
            try:
                value = values.evaluate(self.net, node, inputs, self.baked, LARGE)
            except MALFORMED:
                return
        if value is not None and value.dtype != object:
            self._baked[f"{node.name}:0"] = value

    def _note_copies(self, node: NodeDef) -> None:
        inputs = data_inputs(node)
        waits = [control[1:] for control in control_inputs(node)]
        if waits and not (
            node.op == "Identity" and self.net.depth(node.name) and self.idle.issuperset(waits)
        ):
            return
        copied = []
        if node.op in _COPIES:
            copied = inputs
        elif self.net.depth(node.name):
            return  # Its other inputs there wait for the loop or branch, and a copy would not.
        elif node.op == "IdentityN":
            copied = inputs
        elif node.op == "Transpose" and (order := self.baked(inputs[1])) is not None:
            copied = inputs[:1] if np.array_equal(order, np.arange(order.size)) else []
        elif node.op == "Mul" and self.net.dtype(node.name) == FLOAT:
            copied = [inputs[1 - side] for side in (0, 1) if self.number(inputs[side]) == 1][:1]
        for port, tensor in enumerate(copied):
            self.copies[f"{node.name}:{port}"] = self.source(tensor)


def _carried(net: Net) -> dict[str, str]:
    def before_copies(tensor: str) -> str:
        while net.op_of(tensor) == "Identity":
            tensor = net.nodes[node_of(tensor)].input[0]
        return full_name(tensor)

    carried = {}
    for merge in filter(net.is_loop_merge, net.nodes.values()):
        ends = {net.op_of(tensor): net.nodes[node_of(tensor)].input[0] for tensor in data_inputs(merge)}
        if ends.keys() != {"Enter", "NextIteration"}:
            continue
        switch, port = split(before_copies(ends["NextIteration"]))
        if (
            net.op_of(switch) == "Switch"
            and port == 1
            and full_name(net.nodes[switch].input[0]) == f"{merge.name}:0"
        ):
            carried[f"{merge.name}:0"] = carried[f"{switch}:1"] = ends["Enter"]
    return carried


def _may_be_baked(constant: NodeDef) -> bool:
    """Whether a hint may hold it. The library moves large matrices out of reach of a hint's checksum."""
    if "value" not in constant.attr:
        return False
    tensor = constant.attr["value"].tensor
    long_axes = sum(dim.size > 1 for dim in tensor.tensor_shape.dim)
    return element_count(tensor) < (LARGE if long_axes > 1 else _MOST_BAKED)


def port_of(tensor: str) -> int:
    return split(tensor)[1]
