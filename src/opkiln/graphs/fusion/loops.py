"""Translate a recurrent loop, such as an LSTM's or a GRU's, for bazel/cpu/engine/recurrence.h.

A loop qualifies by what it does: it counts from 0 to a limit, reads sequences at the count, and makes its new
state from products with weights, element-wise ops, and splits and joins of the last axis.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import IntEnum

from opkiln.graphs.fusion.flow import Flow, FlowStep, Fusion, Made, port_of
from opkiln.graphs.fusion.layers import narrow_weights
from opkiln.graphs.fusion.programs import Limits, Operation, is_elementwise, translate
from opkiln.graphs.ir import values
from opkiln.graphs.ir.order import control_inputs, needed, reachable
from opkiln.graphs.ir.tensors import FLOAT, INT32, node_of

_Kind = IntEnum("_Kind", "NUMBER GIVEN SEQUENCE STATE AHEAD EACH", start=0)
_BATCHED = (_Kind.SEQUENCE, _Kind.STATE)
_PRODUCT = 100
_MOST_STEPS = 200


class _UnsuitedError(Exception):
    """The loop does something that the back end's cannot."""


def _require(condition: object) -> None:
    if not condition:
        raise _UnsuitedError


@dataclass(frozen=True)
class _Part:
    """Some columns of a value. A number has a width of 0, and fits any."""

    value: int
    width: int
    offset: int = 0


@dataclass(frozen=True)
class _Variable:
    start: str
    """Outside the loop."""
    next: str


def fuse_loop(flow: Flow, condition: FlowStep) -> Iterator[Fusion]:
    """A fusion for each result of a loop. Each also gives the last states, so the loop runs only once."""
    if condition.op != "LoopCond" or flow.net.depth(condition.name) != 1:
        return
    for name in sorted(set(flow.readers(condition.tensor)) & flow.steps.keys()):
        for end in filter(None, map(flow.steps.get, flow.readers(f"{name}:0"))):
            stack = flow.sole_reader(end.tensor)
            with suppress(_UnsuitedError):
                root = stack if stack and stack.op == "TensorListStack" else end
                yield _Loop(flow, condition).fusion(root, flow.steps[name])


class _Loop:
    def __init__(self, flow: Flow, condition: FlowStep) -> None:
        self._flow, self._condition = flow, condition
        self._inputs: dict[str, str] = {}
        """Each with its letter in the kernel's `kinds`."""
        self._values: list[tuple[_Kind, int, int]] = []
        self._orders: list[int] = []
        self._reads: dict[int, set[int]] = {}
        self._numbers: list[float] = []
        self._parts: dict[str, _Part] = {}
        self._states: dict[str, _Part] = {}
        self._ignored: list[str] = []
        self._visits = 0

    def fusion(self, root: FlowStep, switch: FlowStep) -> Fusion:
        results, lists = [], []
        if root.op == "TensorListStack":
            item, each_step, size = self._listed(root, switch)
            results.append((item, each_step))
            lists.append(self._input(size, "i"))
        else:
            self._state(switch)
        updates: dict[str, _Part] = {}
        while waiting := [name for name in self._states if name not in updates]:
            updates[waiting[0]] = self._fresh(self._read(self._variable(self._flow.steps[waiting[0]]).next))
        for name, update in updates.items():
            _require(update.width == self._states[name].width)
            self._order(Operation.COPY, self._states[name], update, update)
        # Every result gets the batch of all the inputs, which a state that reads fewer may not have.
        whole = {value for value, (kind, _, _) in enumerate(self._values) if kind in _BATCHED}
        exits = {
            name: len(results) + place
            for place, (name, state) in enumerate(self._states.items())
            if self._batched_sources(state) == whole
        }
        results += [(state, False) for state in self._states.values()]
        limits = [self._input(limit, "i") for limit in self._limits(self._condition.inputs[0])]
        self._require_no_other_effect(root)
        attributes = {
            "kinds": "".join(self._inputs.values()),
            "values": [int(number) for value in self._values for number in value],
            "orders": self._orders,
            "results": [
                n for part, each in results for n in (part.value, part.offset, part.width, int(each))
            ],
            "numbers": self._numbers,
            "step_limits": limits,
            "lists": lists + [-1] * len(self._states),
        }
        made = Made("_KilnLoop", list(self._inputs), attributes, len(results))
        return Fusion(root.name, [made], ["#0:0"], self._ignored, exits)

    def number(self, value: float) -> _Part:
        self._numbers.append(float(value))
        return replace(self._new(_Kind.NUMBER, 1, len(self._numbers) - 1), width=0)

    def apply(self, operation: Operation, a: _Part, b: _Part) -> _Part:
        widths = {a.width, b.width} - {0}
        _require(len(widths) == 1)
        return self._order(operation, self._result_of([a, b], widths.pop()), a, b)

    def clamp(self, a: _Part, limits: Limits) -> _Part:
        for operation, limit in zip((Operation.MAXIMUM, Operation.MINIMUM), limits, strict=True):
            if math.isfinite(limit):
                a = self.apply(operation, a, self.number(limit))
        return a

    def _input(self, tensor: str, kind: str) -> int:
        _require(kind != "i" or self._flow.net.dtype(tensor) == INT32)
        self._inputs.setdefault(tensor, kind)
        return list(self._inputs).index(tensor)

    def _new(self, kind: _Kind, width: int, source: int = 0) -> _Part:
        self._values.append((kind, width, source))
        return _Part(len(self._values) - 1, width)

    def _kind(self, part: _Part) -> _Kind:
        return self._values[part.value][0]

    def _result_of(self, parts: list[_Part], width: int) -> _Part:
        of_a_step = any(self._kind(part) in (_Kind.STATE, _Kind.EACH) for part in parts)
        return self._new(_Kind.EACH if of_a_step else _Kind.AHEAD, width)

    def _order(self, operation: int, to: _Part, a: _Part, b: _Part) -> _Part:
        self._orders += [
            int(operation),
            to.width,
            *(n for part in (to, a, b) for n in (part.value, part.offset)),
        ]
        self._reads.setdefault(to.value, set()).update(
            [a.value] if operation == _PRODUCT else [a.value, b.value]
        )
        return to

    def _batched_sources(self, part: _Part) -> set[int]:
        """The states and sequences that a part is made from."""
        met = reachable([part.value], lambda value: self._reads.get(value, set()))
        return {value for value in met if self._values[value][0] in _BATCHED}

    def _fresh(self, part: _Part) -> _Part:
        """The part, or a copy that no state's update will change."""
        _require(self._batched_sources(part))
        return part if self._kind(part) >= _Kind.AHEAD else self.apply(Operation.COPY, part, part)

    def _from_outside(self, tensor: str, kind: _Kind, rank: int) -> _Part:
        shape = self._flow.net.shape(tensor) or ()
        if kind == _Kind.GIVEN and shape[:-1] == ():
            shape = (1, *shape)
        _require(self._flow.net.dtype(tensor) == FLOAT and len(shape) == rank and shape[-1])
        _require(kind != _Kind.GIVEN or shape[0] == 1)
        return self._new(kind, shape[-1] or 0, self._input(tensor, "f"))

    def _invariant(self, tensor: str) -> str:
        if tensor in self._flow.carried:
            return self._flow.source(self._flow.carried[tensor])
        enter = self._flow.maker(tensor)
        _require(enter.op == "Enter" and self._flow.attr(enter, "is_constant"))
        return enter.inputs[0]

    def _variable(self, step: FlowStep) -> _Variable:
        """Of a Switch or a Merge."""
        if step.op == "Switch" and step.inputs[1] == self._condition.tensor:
            step = self._flow.maker(step.inputs[0])
        ends = {maker.op: maker.inputs[0] for maker in map(self._flow.maker, step.inputs) if maker.inputs}
        _require(step.op == "Merge" and ends.keys() == {"Enter", "NextIteration"})
        return _Variable(ends["Enter"], ends["NextIteration"])

    def _require_count(self, tensor: str) -> None:
        flow, step = self._flow, self._flow.maker(tensor)
        variable = self._variable(step)
        add = flow.maker(variable.next)
        _require(port_of(tensor) == (step.op == "Switch") and add.op in ("Add", "AddV2"))
        _require(flow.number(variable.start) == 0 and flow.number(add.inputs[1]) == 1)
        _require(port_of(add.inputs[0]) == 1 and self._variable(flow.maker(add.inputs[0])) == variable)

    def _limits(self, tensor: str) -> list[str]:
        step = self._flow.maker(tensor)
        if step.op == "LogicalAnd":
            self._visit()
            return [limit for side in step.inputs for limit in self._limits(side)]
        _require(step.op == "Less")
        self._require_count(step.inputs[0])
        return [self._invariant(step.inputs[1])]

    def _state(self, switch: FlowStep) -> _Part:
        if switch.name not in self._states:
            self._states[switch.name] = self._from_outside(self._variable(switch).start, _Kind.STATE, 2)
        return self._states[switch.name]

    def _listed(self, stack: FlowStep, switch: FlowStep) -> tuple[_Part, bool, str]:
        """What is put in a list, whether at every step or always in its first place, and the list's size."""
        variable = self._variable(switch)
        reserve, put = self._flow.maker(variable.start), self._flow.maker(variable.next)
        _require(reserve.op == "TensorListReserve" and put.op == "TensorListSetItem")
        _require(
            put.inputs[0] == f"{switch.name}:1" and not self._flow.attr(put, "resize_if_index_out_of_bounds")
        )
        self._ignored += [reserve.inputs[0], stack.inputs[1]]
        each_step = self._flow.number(put.inputs[1]) != 0
        if each_step:
            self._require_count(put.inputs[1])
        return self._fresh(self._read(put.inputs[2])), each_step, reserve.inputs[1]

    def _visit(self) -> None:
        self._visits += 1
        _require(self._visits <= _MOST_STEPS)

    def _read(self, tensor: str) -> _Part:
        if tensor not in self._parts:
            self._visit()
            self._parts[tensor] = self._translated(tensor, self._flow.maker(tensor))
        return self._parts[tensor]

    def _translated(self, tensor: str, step: FlowStep) -> _Part:
        flow = self._flow
        _require(flow.net.dtype(tensor) == FLOAT)
        if (number := flow.number(tensor)) is not None:
            return self.number(number)
        if step.op == "Enter" or tensor in flow.carried:
            return self._from_outside(self._invariant(tensor), _Kind.GIVEN, 2)
        if step.op == "Switch":
            _require(port_of(tensor) == 1)
            return self._state(step)
        if step.op == "TensorListGetItem":
            return self._item(step)
        if step.op == "Product":
            return self._product(step)
        if step.op == "ConcatV2":
            return self._joined(step)
        if is_elementwise(flow, step):
            return translate(flow, step, self._read, self)
        return self._columns(tensor, step)

    def _item(self, step: FlowStep) -> _Part:
        source = self._flow.maker(self._invariant(step.inputs[0]))
        _require(source.op == "TensorListFromTensor")
        self._require_count(step.inputs[1])
        self._ignored += [source.inputs[1]]
        if self._flow.baked(step.inputs[2]) is None:
            self._ignored.append(self._invariant(step.inputs[2]))
        return self._from_outside(source.inputs[0], _Kind.SEQUENCE, 3)

    def _product(self, step: FlowStep) -> _Part:
        a, wide = self._read(step.inputs[0]), self._invariant(step.inputs[1])
        shape = self._flow.net.shape(wide) or ()
        _require(not step.settings["transposed"] and self._kind(a) >= _Kind.SEQUENCE)
        _require(len(shape) == 2 and shape[0] == a.width and shape[1])
        weights, scales = narrow_weights(self._flow, wide)
        if scales and self._flow.net.shape(scales) != shape[1:]:
            weights, scales = wide, None
        result = self._result_of([a], shape[1] or 0)
        self._order(_PRODUCT, result, a, _Part(self._input(weights, "w"), 0, a.width))
        if not scales:
            return result
        return self.apply(Operation.MULTIPLY, result, self._from_outside(scales, _Kind.GIVEN, 2))

    def _joined(self, step: FlowStep) -> _Part:
        _require(self._flow.number(step.inputs[-1]) in (1, -1))
        parts = [self._read(tensor) for tensor in step.inputs[:-1]]
        _require(all(self._kind(part) >= _Kind.SEQUENCE for part in parts))
        whole, offset = self._result_of(parts, sum(part.width for part in parts)), 0
        for part in parts:
            self._order(Operation.COPY, _Part(whole.value, part.width, offset), part, part)
            offset += part.width
        return whole

    def _columns(self, tensor: str, step: FlowStep) -> _Part:
        """An output of a Split, a SplitV or a StridedSlice along the last axis."""
        flow = self._flow
        _require(step.op in ("Split", "SplitV", "StridedSlice"))
        whole = self._read(step.inputs[1 if step.op == "Split" else 0])
        _require(self._kind(whole) >= _Kind.SEQUENCE)
        if step.op == "StridedSlice":
            given = [value.tolist() for value in map(flow.baked, step.inputs[1:]) if value is not None]
            _require(len(given) == 3 and given[2] == [1, 1])
            rows, columns = values.slice_flags(flow.net, step.node, 2)
            _require(all(rows[:2]) and not any(rows[2:]) and not any(columns[2:]))
            start, end = (
                None if masked else side[1] for masked, side in zip(columns, given[:2], strict=False)
            )
            span = range(whole.width)[start:end]
        else:
            _require(flow.number(step.inputs[0 if step.op == "Split" else 2]) in (1, -1))
            count = flow.attr(step, "num_split")
            listed = flow.baked(step.inputs[1]) if step.op == "SplitV" else None
            _require(step.op == "Split" or listed is not None)
            sizes = [whole.width // count] * count if listed is None else listed.tolist()
            sizes = [whole.width - sum(sizes) - 1 if size == -1 else size for size in sizes]
            _require(sum(sizes) == whole.width)
            span = range(sum(sizes[: port_of(tensor)]), sum(sizes[: port_of(tensor) + 1]))
        _require(span)
        return _Part(whole.value, len(span), whole.offset + span.start)

    def _require_no_other_effect(self, root: FlowStep) -> None:
        """Control edges may only tie constants to the loop's own variables."""
        flow, nodes = self._flow, self._flow.net.nodes
        outside = {node_of(tensor) for tensor in (*self._inputs, *self._ignored)}
        for name, node in needed(nodes, [root.name], outside, controls=False).items():
            _require(name in outside or all(control[1:] in flow.idle for control in control_inputs(node)))
