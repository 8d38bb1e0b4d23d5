"""Translate chains of element-wise ops into the programs of bazel/cpu/engine/program.h."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol, TypeVar

import numpy as np

from opkiln.graphs.fusion.flow import OUTSIDE, Attributes, Flow, FlowStep, Made
from opkiln.graphs.ir.tensors import Array, Shape
from opkiln.graphs.support.limits import BATCH_NORMS

Limits = tuple[float, float]
UNLIMITED = (-math.inf, math.inf)
_MOST_OPERANDS, _TEMPORARIES, _LONGEST = 8, 4, 32

Operation = IntEnum(
    "Operation", "ADD SUBTRACT MULTIPLY DIVIDE MAXIMUM MINIMUM LEAKY COPY ABS SQRT SIGMOID TANH GELU", start=0
)
"""Exported graphs hold these numbers, so new ones go last."""

_DIRECT = {
    "Add": Operation.ADD,
    "AddV2": Operation.ADD,
    "BiasAdd": Operation.ADD,
    "Sub": Operation.SUBTRACT,
    "Mul": Operation.MULTIPLY,
    "Square": Operation.MULTIPLY,
    "Div": Operation.DIVIDE,
    "RealDiv": Operation.DIVIDE,
    "Maximum": Operation.MAXIMUM,
    "Minimum": Operation.MINIMUM,
    "Abs": Operation.ABS,
    "Sqrt": Operation.SQRT,
    "Sigmoid": Operation.SIGMOID,
    "Tanh": Operation.TANH,
    "Gelu": Operation.GELU,
}
_COMPOSED = ("AddN", "LeakyRelu", "Neg", "Reciprocal", "Rsqrt", "SquaredDifference")

_Value = TypeVar("_Value")


class Writer(Protocol[_Value]):
    def number(self, value: float) -> _Value: ...
    def apply(self, operation: Operation, a: _Value, b: _Value) -> _Value: ...
    def clamp(self, a: _Value, limits: Limits) -> _Value: ...


def is_elementwise(flow: Flow, step: FlowStep) -> bool:
    if len(step.inputs) > _MOST_OPERANDS:
        return False
    if not all(map(flow.is_float, (*step.inputs, step.tensor))) or flow.attr(step, "data_format") == "NCHW":
        return False
    if step.op == "Pow":
        return flow.number(step.inputs[1]) in (2, 3)
    return step.op in _DIRECT or step.op in _COMPOSED or _limits_of(flow, step) is not None


def translate(flow: Flow, step: FlowStep, read: Callable[[str], _Value], writer: Writer[_Value]) -> _Value:
    """Write an element-wise step. `read` gives the value of each input that is needed."""
    if (limits := _limits_of(flow, step)) is not None:
        return writer.clamp(read(step.inputs[0]), limits)
    a = read(step.inputs[0])
    if step.op in _DIRECT:
        return writer.apply(_DIRECT[step.op], a, read(step.inputs[-1]))
    if step.op == "AddN":
        for other in step.inputs[1:]:
            a = writer.apply(Operation.ADD, a, read(other))
        return writer.clamp(a, UNLIMITED)
    if step.op == "LeakyRelu":
        return writer.apply(Operation.LEAKY, a, writer.number(flow.attr(step, "alpha")))
    if step.op == "Neg":
        return writer.apply(Operation.MULTIPLY, a, writer.number(-1))
    if step.op in ("Reciprocal", "Rsqrt"):
        divisor = writer.apply(Operation.SQRT, a, a) if step.op == "Rsqrt" else a
        return writer.apply(Operation.DIVIDE, writer.number(1), divisor)
    if step.op == "SquaredDifference":
        a = writer.apply(Operation.SUBTRACT, a, read(step.inputs[1]))
    square = writer.apply(Operation.MULTIPLY, a, a)
    cubed = step.op == "Pow" and flow.number(step.inputs[1]) == 3
    return writer.apply(Operation.MULTIPLY, square, a) if cubed else square


def batch_norm_of(flow: Flow, step: FlowStep) -> tuple[Array, Array] | None:
    """The scale and the shift of a batch normalisation with frozen statistics, if that is all it gives."""
    if step.op not in BATCH_NORMS or flow.attr(step, "is_training") or not flow.is_float(step.inputs[0]):
        return None
    if flow.attr(step, "data_format") not in ("NHWC", "NDHWC"):
        return None
    given = [value.astype(np.float64) for value in map(flow.baked, step.inputs[1:]) if value is not None]
    if len(given) < 4 or len({value.shape for value in given}) > 1:
        return None
    if any(flow.readers(f"{step.name}:{port}") for port in range(1, 6)):
        return None
    gamma, beta, mean, variance = given
    with np.errstate(all="ignore"):
        scale = gamma / np.sqrt(variance + flow.attr(step, "epsilon"))
        shift = beta - mean * scale
    return (scale, shift) if np.isfinite(scale).all() and np.isfinite(shift).all() else None


@dataclass(frozen=True)
class Program:
    steps: Sequence[FlowStep]
    """Those that it stands for. The last gives its result."""
    operands: Sequence[str]
    """The tensors that it reads, besides the result of the op that it finishes."""
    constants: Sequence[Made]
    """The nodes that make those of them that the graph lacks."""
    attributes: Attributes


def program_after(
    flow: Flow, tensor: str, taken: Collection[str], *, clamps: bool, operands: bool = True
) -> Program | None:
    """The longest chain that can finish the op which gives `tensor`. One that `clamps` does that itself."""
    for steps in reversed(_chains(flow, tensor, [], taken)):
        program = _Translation(flow, steps, tensor, clamps).program()
        if program and (operands or not program.operands):
            return program
    return None


def program_from(flow: Flow, first: FlowStep, taken: Collection[str]) -> Program | None:
    """The longest chain that begins with a step."""
    # A hint's own constants would need to be tied into the loop or branch.
    batch_norm = batch_norm_of(flow, first) is not None and not flow.net.depth(first.name)
    if not (batch_norm or is_elementwise(flow, first)):
        return None
    for steps in reversed([[first], *_chains(flow, first.tensor, [first], taken)]):
        if program := _Translation(flow, steps, None, clamps=False).program():
            return program
    return None


def _limits_of(flow: Flow, step: FlowStep) -> Limits | None:
    numbers = [flow.number(tensor) for tensor in step.inputs[1:]]
    bounds = [number for number in numbers if number is not None and math.isfinite(number)]
    if len(bounds) < len(numbers):
        return None
    if step.op in ("Relu", "Relu6"):
        return (0, 6 if step.op == "Relu6" else math.inf)
    if step.op in ("Maximum", "Minimum"):
        return (bounds[0], math.inf) if step.op == "Maximum" else (-math.inf, bounds[0])
    return (bounds[0], bounds[1]) if step.op == "ClipByValue" and bounds[0] <= bounds[1] else None


def _chains(flow: Flow, start: str, first: list[FlowStep], taken: Collection[str]) -> list[list[FlowStep]]:
    """Ever longer runs of element-wise steps after `start`, of which only the last is read elsewhere.

    Steps are added in the graph's order, so none reads a tensor that depends on the run from outside it.
    """
    steps, found, shape = list(first), [], flow.net.shape(start)
    unmet = set(flow.readers(start))
    while unmet and OUTSIDE not in unmet and len(steps) < _LONGEST:
        step = flow.steps[min(unmet, key=flow.place.__getitem__)]
        if step.name in taken or not is_elementwise(flow, step) or _grows(shape, flow.net.shape(step.tensor)):
            break
        steps.append(step)
        unmet.remove(step.name)
        if not unmet:
            found.append(list(steps))
        unmet.update(flow.readers(step.tensor))
    return found


def _grows(before: Shape, after: Shape) -> bool:
    """Whether a step broadcasts the tensor before it, whose work would then be done again and again."""
    if before is None or after is None or len(before) != len(after):
        return True
    return any(old == 1 and new != 1 for old, new in zip(before, after, strict=True))


@dataclass(eq=False)
class _Term:
    """An operand, a number, or the result of an instruction."""

    tensor: str = ""
    number: float | None = None
    operation: Operation | None = None
    inputs: Sequence["_Term"] = ()
    limits: Limits = UNLIMITED


class _Translation:
    def __init__(self, flow: Flow, steps: Sequence[FlowStep], start: str | None, clamps: bool) -> None:
        self._flow, self._steps, self._start, self._clamps = flow, steps, start, clamps
        self._terms = {start: _Term(start)} if start else {}
        self._operands = list(self._terms.values())
        self._instructions: list[_Term] = []
        self._constants: list[Made] = []
        for step in steps:
            if batch_norm := batch_norm_of(flow, step):
                scale, shift = map(self._constant, batch_norm)
                scaled = self.apply(Operation.MULTIPLY, self._read(step.inputs[0]), scale)
                self._terms[step.tensor] = self.apply(Operation.ADD, scaled, shift)
            else:
                self._terms[step.tensor] = translate(flow, step, self._read, self)

    def number(self, value: float) -> _Term:
        return _Term(number=value)

    def apply(self, operation: Operation, a: _Term, b: _Term) -> _Term:
        self._instructions.append(_Term(operation=operation, inputs=[a, b]))
        return self._instructions[-1]

    def clamp(self, a: _Term, limits: Limits) -> _Term:
        term = self.apply(Operation.COPY, a, a)
        term.limits = limits
        return term

    def program(self) -> Program | None:
        """None if it needs more operands or temporaries than there are."""
        self._merge_clamps()
        numbers: list[float] = []
        codes: list[int] = []
        places = {term: place for place, term in enumerate(self._operands)}
        last_read = {term: each for each in self._instructions for term in each.inputs}
        free = set(range(_MOST_OPERANDS, _MOST_OPERANDS + _TEMPORARIES))
        for each in self._instructions:
            for term in each.inputs:
                if term.number is not None and term not in places:
                    places[term] = _MOST_OPERANDS + _TEMPORARIES + len(numbers)
                    numbers.append(term.number)
                elif term.operation is not None and last_read[term] is each:
                    free.add(places[term])
            if not free or len(self._operands) > _MOST_OPERANDS:
                return None
            places[each] = min(free)
            free.remove(places[each])
            codes += [int(each.operation or 0), places[each], *(places[term] for term in each.inputs)]
        bounds = [float(limit) for each in self._instructions for limit in each.limits]
        attributes: Attributes = {"program": codes, "bounds": bounds, "numbers": [*map(float, numbers)]}
        if self._start and self._operands[0].limits != UNLIMITED:
            attributes["limits"] = [*map(float, self._operands[0].limits)]
        operands = [term.tensor for term in self._operands if term.tensor != self._start]
        return Program(self._steps, operands, self._constants, attributes)

    def _read(self, tensor: str) -> _Term:
        if (number := self._flow.number(tensor)) is not None:
            return self.number(number)
        if tensor not in self._terms:
            self._terms[tensor] = _Term(tensor)
            self._operands.append(self._terms[tensor])
        return self._terms[tensor]

    def _constant(self, value: Array) -> _Term:
        self._constants.append(Made("Const", [], {"value": value.astype(np.float32)}))
        self._operands.append(_Term(f"#{len(self._constants) - 1}:0"))
        return self._operands[-1]

    def _merge_clamps(self) -> None:
        """Arithmetic clamps its result for nothing, and so may the op that the program finishes."""
        for each in [each for each in self._instructions if each.operation == Operation.COPY]:
            source = each.inputs[0]
            if source.operation is None:
                able = self._clamps and source.tensor == self._start
            else:
                able = source.operation < Operation.SIGMOID
            if not able or any(source in other.inputs for other in self._instructions if other is not each):
                continue
            low, high = (min(max(limit, each.limits[0]), each.limits[1]) for limit in source.limits)
            source.limits = (low, high)
            self._instructions.remove(each)
            for other in self._instructions:
                other.inputs = [source if term is each else term for term in other.inputs]
