"""Take the functions out of a graph: inline calls, and lower loops and branches to Switch and Merge."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from opkiln.errors import InputError
from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.messages import MOST_BYTES, FunctionDef, GraphDef, NodeDef, copied
from opkiln.graphs.ir.order import (
    ENTER,
    SWITCH,
    WRITES,
    Names,
    Nodes,
    control_inputs,
    data_inputs,
    set_inputs,
)
from opkiln.graphs.ir.tables import Op, Tables
from opkiln.graphs.ir.tensors import BOOL, INT32, full_name, node_of

CALLS = ("PartitionedCall", "StatefulPartitionedCall")
LOOPS = ("While", "StatelessWhile")
BRANCHES = ("If", "StatelessIf", "Case", "StatelessCase")
#: Inlining may give this many nodes, and `_GROWTH` more for each node of the file, up to `_MOST_NODES`.
_ALWAYS_INLINED, _GROWTH, _MOST_NODES = 20_000, 200, 1_000_000


@dataclass
class Inlined:
    nodes: Nodes
    calls: list[NodeDef] = field(default_factory=list)
    """The nodes that were replaced."""
    scaffolding: dict[str, str] = field(default_factory=dict)
    """Nodes that stand for no node of the original, and the call that each was made for."""


def inline(nodes: Nodes, graph: GraphDef, tables: Tables) -> Inlined:
    """Replace the calls among `nodes`, which are of `graph`. Their inputs are changed in place."""
    if not graph.library.function:
        return Inlined(dict(nodes))
    _refuse_growth(nodes, {function.signature.name: function for function in graph.library.function})
    return _Inliner(nodes, graph, tables).run()


def _refuse_growth(nodes: Nodes, functions: dict[str, FunctionDef]) -> None:
    """Count what inlining would make before making it: thirty nested calls may be a billion nodes."""
    callees: dict[str, list[str]] = {}
    waiting = [name for node in nodes.values() for name in _called(node, functions)]
    outermost = list(waiting)
    while waiting:
        if (name := waiting.pop()) not in callees:
            callees[name] = [inner for node in functions[name].node_def for inner in _called(node, functions)]
            waiting += callees[name]
    try:
        order = list(TopologicalSorter(callees).static_order())
    except CycleError as error:
        raise InputError(f'the function "{error.args[1][0]}" is recursive', mend="use a loop") from None
    counts: dict[str, int] = {}
    sizes: dict[str, int] = {}
    for name in order:
        function = functions[name]
        own = len(function.node_def) + len(function.signature.output_arg)
        counts[name] = min(own + sum(counts[inner] for inner in callees[name]), _MOST_NODES + 1)
        sizes[name] = min(function.ByteSize() + sum(sizes[inner] for inner in callees[name]), MOST_BYTES + 1)
    stored = len(nodes) + sum(len(functions[name].node_def) for name in order)
    most = min(_ALWAYS_INLINED + _GROWTH * stored, _MOST_NODES)
    for totals, limit, what in ((counts, most, f"{most:,} nodes"), (sizes, MOST_BYTES, "2 GB")):
        if sum(totals[name] for name in outermost) > limit:
            largest = max(outermost, key=totals.__getitem__)
            cause = f'inlining its calls, above all of the function "{largest}", would give more than {what}'
            raise InputError(cause, mend="use a loop in place of the repeated calls")


def _called(node: NodeDef, functions: dict[str, FunctionDef]) -> list[str]:
    """The functions that inlining copies for this node."""
    if node.op not in (*CALLS, *LOOPS, *BRANCHES):
        return [node.op] if node.op in functions else []
    named = [attr for key, attr in node.attr.items() if not key.startswith("_")]
    return [f.name for attr in named for f in (attr.func, *attr.list.func) if f.name in functions]


class _Inliner:
    def __init__(self, nodes: Nodes, graph: GraphDef, tables: Tables) -> None:
        self._functions = {function.signature.name: function for function in graph.library.function}
        self._tables = tables
        self._names = Names(nodes)
        self._result = Inlined({})
        self._aliases: dict[str, str] = {}
        # Each node waits with the control inputs that hold a new node in its loop or branch.
        self._waiting: deque[tuple[NodeDef, list[str], int]] = deque((node, [], 0) for node in nodes.values())
        self._has_frames = any(node.op in ENTER or node.op in SWITCH for node in nodes.values())
        self._call = NodeDef()
        self._level = 0

    def run(self) -> Inlined:
        while self._waiting:
            node, anchors, self._level = self._waiting.popleft()
            if node.op not in (*CALLS, *LOOPS, *BRANCHES) and node.op not in self._functions:
                self._result.nodes[node.name] = node
                continue
            self._call = node
            self._result.calls.append(node)
            try:
                self._replace(node, [*anchors, *control_inputs(node)])
            except (LookupError, ValueError):
                cause = f'"{node.name}" does not fit the function that it calls, or that is missing'
                raise InputError(cause, mend="export the graph again, with its function library") from None
        for node in self._result.nodes.values():
            if any(":" in tensor and tensor in self._aliases for tensor in node.input):
                node.input[:] = [self._aliases.get(tensor, tensor) for tensor in node.input]
        return self._result

    def _replace(self, call: NodeDef, anchors: list[str]) -> None:
        inputs = data_inputs(call)
        if self._has_frames and not self._level and inputs:  # The call may sit in a loop of Switch and Merge.
            op = self._definition(call)
            assert op
            anchors = [*anchors, "^" + self._make("Identity", inputs[:1], T=op.input_types(call)[0])]
        effects: list[str] = []
        if call.op in LOOPS:
            types = attrs.get(call, "T", [])
            outputs, effects = self._loop(inputs, types, anchors)
        elif call.op in BRANCHES:
            types = attrs.get(call, "Tout", [])
            outputs, effects = self._branch(inputs, types, anchors)
        else:
            function = self._function("f") if call.op in CALLS else self._functions[call.op]
            signature = Op(function.signature)
            types = attrs.get(call, "Tout", []) if call.op in CALLS else signature.output_types(call)
            outputs, effects = self._body(function, inputs, anchors)
        for port, (tensor, dtype) in enumerate(zip(outputs, types, strict=True)):
            name = self._make("Identity", [tensor, *anchors, *effects], None if port else call.name, T=dtype)
            if port:
                self._aliases[f"{call.name}:{port}"] = name
        if not outputs:
            self._make("NoOp", [*anchors, *effects], call.name)

    def _function(self, attr: str) -> FunctionDef:
        return self._functions[self._call.attr[attr].func.name if attr in self._call.attr else attr]

    def _make(self, op: str, inputs: Sequence[str], name: str | None = None, **values: Any) -> str:
        node = NodeDef(name=name or self._names.new(f"{self._call.name}/{op}"), op=op)
        set_inputs(node, inputs)
        definition = self._tables.op(op)
        assert definition
        for key, value in values.items():
            attrs.put(node, key, definition.attrs[key].type, value)
        self._result.nodes[node.name] = node
        self._result.scaffolding[node.name] = self._call.name
        return node.name

    def _body(
        self, function: FunctionDef, arguments: list[str], anchors: list[str]
    ) -> tuple[list[str], list[str]]:
        """Copy a function's nodes. Returns its results, and control inputs on what it must also run."""
        given = dict(
            zip((argument.name for argument in function.signature.input_arg), arguments, strict=True)
        )
        body = {node.name: self._bound(node) for node in function.node_def}
        names = {name: self._names.new(name) for name in body}

        def outside(reference: str) -> str:
            name, *rest = reference.removeprefix("^").split(":")
            if reference.startswith("^"):
                return "^" + (names[name] if name in body else node_of(given[name]))
            if not rest or name not in body:
                return given[name]
            port = self._first_port(body[name], rest[0]) + int(rest[1] if len(rest) > 1 else 0)
            return f"{names[name]}:{port}" if port else names[name]

        for name, node in body.items():
            is_root = not any(":" in reference for reference in node.input)
            set_inputs(node, [*map(outside, node.input), *(anchors if is_root else ())])
            node.name = names[name]
            self._waiting.append((node, anchors, self._level + 1))
        results = [outside(function.ret[argument.name]) for argument in function.signature.output_arg]
        # Before 1.14 a function did not list its effects, and TensorFlow ran every write in it.
        effects = {*function.control_ret.values(), *(n for n, node in body.items() if WRITES.match(node.op))}
        return results, [f"^{names[name]}" for name in sorted(effects)]

    def _bound(self, template: NodeDef) -> NodeDef:
        """A copy of a function's node, with the call's values for attributes such as $T."""
        node = copied(template)
        for attr in node.attr.values():
            if attr.placeholder:
                call = self._call.attr["f"].func if self._call.op in CALLS else self._call
                attr.CopyFrom(dict(call.attr)[attr.placeholder])
        return node

    def _definition(self, node: NodeDef) -> Op | None:
        function = self._functions.get(node.op)
        return Op(function.signature) if function else self._tables.op(node.op)

    def _first_port(self, node: NodeDef, output: str) -> int:
        op = self._definition(node)
        if op is None:
            return 0
        port = 0
        for argument in op.outputs:
            if argument.name == output:
                return port
            port += len(op.argument_types(node, argument))
        return 0

    def _branch(self, inputs: list[str], types: list[int], anchors: list[str]) -> tuple[list[str], list[str]]:
        given = list(zip(inputs[1:], attrs.get(self._call, "Tin", []), strict=True))
        sides = []
        for function, condition, port in self._choices(inputs[0], anchors):
            pivot, *arguments = (
                f"{self._make('Switch', [tensor, condition, *anchors], T=dtype)}:{port}"
                for tensor, dtype in [(condition, BOOL), *given]
            )
            taken = self._make("Identity", [pivot], T=BOOL)
            results, effects = self._body(function, arguments, [f"^{taken}"])
            ends = zip([*results, taken], [*types, BOOL], strict=True)
            sides.append([self._make("Identity", [tensor, *effects], T=dtype) for tensor, dtype in ends])
        merges = [
            self._make("Merge", tensors, T=dtype, N=len(sides))
            for *tensors, dtype in zip(*sides, [*types, BOOL], strict=True)
        ]
        return merges[:-1], [] if types else [f"^{merges[-1]}"]

    def _choices(self, chooser: str, anchors: list[str]) -> list[tuple[FunctionDef, str, int]]:
        """Each branch's function, with a predicate and the side of a Switch on it that means "taken"."""
        if self._call.op.endswith("If"):
            if (kind := attrs.get(self._call, "Tcond")) != BOOL:
                chooser = self._make("Cast", [chooser], SrcT=kind, DstT=BOOL)
            return [(self._function("else_branch"), chooser, 0), (self._function("then_branch"), chooser, 1)]
        *numbered, default = (self._functions[branch.name] for branch in attrs.get(self._call, "branches"))
        choices = []
        any_taken = self._make("Const", anchors, dtype=BOOL, value=np.array(False))
        for index, function in enumerate(numbered):
            number = self._make("Const", anchors, dtype=INT32, value=np.array(index, np.int32))
            choices.append((function, self._make("Equal", [chooser, number], T=INT32), 1))
            any_taken = self._make("LogicalOr", [any_taken, choices[-1][1]])
        return [*choices, (default, any_taken, 0)]

    def _loop(self, inputs: list[str], types: list[int], anchors: list[str]) -> tuple[list[str], list[str]]:
        body = self._function("body")
        varying = _varying(body) or list(range(len(inputs)))
        frame = {
            "frame_name": self._call.name,
            "parallel_iterations": attrs.get(self._call, "parallel_iterations", 10),
        }
        inside = [
            self._make("Enter", [tensor, *anchors], T=dtype, is_constant=at not in varying, **frame)
            for at, (tensor, dtype) in enumerate(zip(inputs, types, strict=True))
        ]
        invariants = attrs.get(self._call, "output_shapes", [])
        following = {at: self._names.new(f"{self._call.name}/NextIteration") for at in varying}
        for at in varying:
            inside[at] = self._make("Merge", [inside[at], following[at]], T=types[at], N=2)
            if invariants:
                attrs.put(self._result.nodes[inside[at]], attrs.SHAPES, "list(shape)", [invariants[at], ()])
        (condition,), tested = self._body(self._function("cond"), inside, [f"^{inside[varying[0]]}"])
        go_on = self._make("LoopCond", [condition, *tested])
        outputs = list(inputs)
        for at in varying:
            switch = self._make("Switch", [inside[at], go_on], T=types[at])
            outputs[at] = self._make("Exit", [switch], T=types[at])
            inside[at] = self._make("Identity", [f"{switch}:1"], T=types[at])
        pivot = f"^{inside[varying[0]]}"
        results, effects = self._body(body, inside, [pivot])
        for at in varying:
            self._make("NextIteration", [results[at], pivot, *effects], following[at], T=types[at])
        ended = [f"^{outputs[varying[0]]}"] if tested or effects else []
        return [full_name(tensor) for tensor in outputs], ended


def _varying(body: FunctionDef) -> list[int]:
    """The loop variables that the body changes. The rest, such as weights, enter the loop as constants."""
    copies = {node.name: node.input[0] for node in body.node_def if node.op == "Identity" and node.input}
    found = []
    for at, (given, result) in enumerate(
        zip(body.signature.input_arg, body.signature.output_arg, strict=True)
    ):
        source = body.ret[result.name]
        for _ in range(len(copies)):
            if ":" not in source or source.split(":")[0] not in copies:
                break
            source = copies[source.split(":")[0]]
        if source != given.name:
            found.append(at)
    return found
