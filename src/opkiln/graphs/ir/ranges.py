"""The least and the greatest value that each tensor can hold, from dtypes, constants and shapes.

An op that is not known here may give any value of its dtype, and so may integer arithmetic that can wrap
round. The bounds of a float say nothing of NaN.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from opkiln.graphs.ir.facts import Facts
from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.net import MALFORMED
from opkiln.graphs.ir.order import MERGE, data_inputs, op_set
from opkiln.graphs.ir.tensors import BOOL, INTEGERS, VARIANT, full_name, numpy_dtype, split

#: No tensor has more elements than this: TensorFlow's default dtype for sizes could not count them.
_LARGEST_COUNT = 2**31 - 1
#: Ops that pass a tensor on as it is, or in another shape.
PASSING = op_set("""
    EnsureShape Enter Exit ExpandDims Identity Merge NextIteration Reshape Snapshot Squeeze StopGradient
""")
#: Ops that copy elements of their data inputs, whatever their values are, and perhaps add zeros.
COPYING = op_set("""
    BatchToSpaceND BroadcastTo Concat ConcatV2 DepthToSpace DynamicPartition DynamicStitch Fill Gather
    GatherNd GatherV2 MatrixBandPart MatrixDiag MatrixDiagPart MirrorPad OneHot Pack Pad PadV2
    ResizeNearestNeighbor ReverseSequence ReverseV2 Roll Select SelectV2 Slice SpaceToBatchND SpaceToDepth
    SparseToDense Split SplitV StridedSlice Switch Tile Transpose Unpack ZerosLike
""")
#: A list's bounds are those of its elements. These are the positions of the inputs that hold any.
_LISTS: dict[str, tuple[int, ...]] = {"TensorListPushBack": (0, 1), "TensorListSetItem": (0, 2)}
_LISTS |= {f"TensorList{name}": (0,) for name in ("FromTensor", "Gather", "GetItem", "Stack")}
_ADDING_ZEROS = op_set("DynamicStitch MatrixBandPart MatrixDiag Pad SpaceToBatchND ZerosLike")
_CHOOSING = op_set("BroadcastArgs Max MaxPool Min TopKV2 Unique")
_POSITIONS = {"TopKV2": 1, "Unique": 1, "Where": 0}
_POSITIONS |= {f"NonMaxSuppression{version}": 0 for version in ("", "V2", "V3", "V4", "V5")}
_FIXED = dict.fromkeys(("Cos", "Sign", "Sin", "Softsign", "Tanh"), (-1, 1))
_FIXED |= dict.fromkeys(("EmptyTensorList", "TensorListReserve"), (0, 0))
_FIXED |= {"OnesLike": (1, 1), "Rank": (0, 254), "Sigmoid": (0, 1), "Softmax": (0, 1)}
#: Ops whose extremes lie at the corners of their inputs' ranges.
_MONOTONIC: dict[str, Callable[..., float]] = {
    **dict.fromkeys(("Add", "AddV2", "BiasAdd"), operator.add),
    **dict.fromkeys(("Round", "Rint"), round),
    "Ceil": math.ceil,
    "ClipByValue": lambda x, low, high: max(min(x, high), low),
    "Floor": math.floor,
    "Maximum": max,
    "Minimum": min,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Relu": lambda x: max(x, 0),
    "Relu6": lambda x: min(max(x, 0), 6),
    "Sub": operator.sub,
}
_DIVIDING = op_set("Div FloorDiv RealDiv TruncateDiv")
_REMAINDERS = op_set("FloorMod Mod TruncateMod")
_OTHERS = op_set("Abs AddN Cast Cumsum MatMul Mean Prod Range Square SquaredDifference Sum")
_FOLLOWED = PASSING | COPYING | _CHOOSING | _DIVIDING | _REMAINDERS | _OTHERS | {*_LISTS, *_MONOTONIC}


class Bounds(NamedTuple):
    low: float
    high: float

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)

    def within(self, other: "Bounds") -> bool:
        return other.low <= self.low and self.high <= other.high


_ANYTHING = Bounds(-math.inf, math.inf)


@functools.cache
def limits_of(dtype: int) -> Bounds:
    if dtype in INTEGERS:
        limits = np.iinfo(str(numpy_dtype(dtype)))
        return Bounds(limits.min, limits.max)
    return Bounds(0, 1) if dtype == BOOL else _ANYTHING


class Ranges:
    """Works out a tensor's bounds when first asked, from the nodes as they were before any was replaced.

    With `usual_size`, the bounds are an estimate: they take it that no tensor has more elements than that,
    that no loop runs more often, and that no maximum or minimum is taken of nothing.
    The bounds in `assumed` are taken for granted.
    """

    def __init__(
        self, net: Facts, usual_size: int | None = None, assumed: Mapping[str, Bounds] | None = None
    ) -> None:
        self._net, self._originals = net, dict(net.nodes)
        self._is_estimate, self._most = usual_size is not None, usual_size or _LARGEST_COUNT
        self._known = dict(assumed or {})
        self._axes: dict[str, tuple[str, frozenset[int]]] = {}

    def of(self, tensor: str) -> Bounds:
        tensor = full_name(tensor)
        if tensor not in self._known:
            self._solve(self._unsolved(tensor))
        return self._known.get(tensor, limits_of(self._net.dtype(tensor)))

    def terms(self, tensor: str, axes: str) -> Bounds:
        """How many elements of `tensor` a reduction over `axes` takes for each result."""
        shape, chosen = self._net.shape(tensor), self._net.value(axes)
        if shape is None:
            return Bounds(0, self._most)
        sizes = list(shape) if chosen is None else [shape[axis] for axis in chosen.flat]
        count = math.prod(size for size in sizes if size is not None)
        return Bounds(0, max(count, self._most)) if None in sizes else Bounds(min(count, 1), count)

    def _node(self, name: str) -> NodeDef:
        """The original, unless it is an op that is not known here and its replacement may be."""
        original = self._originals.get(name)
        is_known = original is not None and (original.op in _FOLLOWED or original.op in _FIXED)
        return original if original is not None and is_known else self._net.nodes[name]

    def _sources(self, tensor: str) -> list[str]:
        """The inputs whose values reach the tensor, as opposed to indices, axes and conditions."""
        name, port = split(tensor)
        node = self._node(name)
        op = self._net.tables.op(node.op)
        is_count = _POSITIONS.get(node.op) == port or (node.op in MERGE and port == 1)
        if op is None or node.op not in _FOLLOWED or is_count or self._net.is_constant(tensor):
            return []
        if node.op in _LISTS:
            return [full_name(tensor) for at, tensor in enumerate(data_inputs(node)) if at in _LISTS[node.op]]
        role = "SrcT" if node.op == "Cast" else op.outputs[0].type_attr
        pairs = zip(data_inputs(node), op.input_roles(node), strict=False)
        return [full_name(t) for t, its in pairs if its == role]

    def _unsolved(self, start: str) -> dict[str, list[str]]:
        """The tensors that `start` depends on, each with its sources and, but for back edges, after them."""
        done: dict[str, list[str]] = {}
        entered = {start: self._sources(start)}
        stack = [(start, iter(entered[start]))]
        while stack:
            tensor, waiting = stack[-1]
            source = next(waiting, None)
            if source is None:
                done[tensor] = entered[stack.pop()[0]]
            elif source not in entered and source not in self._known:
                entered[source] = self._sources(source)
                stack.append((source, iter(entered[source])))
        return done

    def _solve(self, tensors: dict[str, list[str]]) -> None:
        """Go round until nothing changes. A loop variable that keeps growing is widened, and then left."""
        history: dict[str, list[Bounds]] = {}
        widened: set[str] = set()
        is_changing = True
        while is_changing:
            is_changing = False
            for tensor, sources in tensors.items():
                node = self._node(split(tensor)[0])
                given = [self._known[source] for source in sources if source in self._known]
                if tensor in widened or (len(given) < len(sources) and not (given and node.op in MERGE)):
                    continue
                found = self._bounds(tensor, node, sources, given)
                if found == self._known.get(tensor):
                    continue
                if self._net.is_loop_merge(node):
                    history.setdefault(tensor, []).append(found)
                    if len(history[tensor]) == 4:
                        found = self._widened(history[tensor], self._net.dtype(tensor))
                        widened.add(tensor)
                self._known[tensor], is_changing = found, True

    def _widened(self, history: list[Bounds], dtype: int) -> Bounds:
        first, second, last = history[-3:]
        down, up = last.low - second.low, last.high - second.high
        is_steady = (down, up) == (second.low - first.low, second.high - first.high)
        if self._is_estimate and is_steady:
            return _held(Bounds(last.low + down * self._most, last.high + up * self._most), dtype)
        return limits_of(dtype)

    def _bounds(self, tensor: str, node: NodeDef, sources: list[str], given: list[Bounds]) -> Bounds:
        dtype = self._net.dtype(tensor)
        try:
            found = self._computed(node, given, dtype) if sources else self._at_source(tensor, node)
            if self._is_product_of_sizes(tensor, node, sources):
                found = Bounds(0, self._most)
            return _held(found, dtype)
        except MALFORMED:
            return limits_of(dtype)

    def _at_source(self, tensor: str, node: NodeDef) -> Bounds:
        """The bounds of a constant, a size, a position, or the result of an op with a fixed range."""
        net, port, inputs = self._net, split(tensor)[1], data_inputs(node)
        if (value := net.value(tensor)) is not None and value.dtype.kind in "biuf":
            return Bounds(value.min().item() + 0, value.max().item() + 0) if value.size else Bounds(0, 0)
        if node.op in _FIXED:
            return Bounds(*_FIXED[node.op])
        if node.op in ("Shape", "ShapeN", "Size", "TensorArraySizeV3", "TensorListLength"):
            return Bounds(0, self._most)
        if node.op in ("ArgMax", "ArgMin"):
            return Bounds(0, max(self.terms(*inputs).high - 1, 0))
        if _POSITIONS.get(node.op) == port:
            sizes = net.shape(inputs[0]) or (None,)
            return Bounds(0, max(self._most if size is None else max(size, 1) for size in sizes) - 1)
        if node.op in MERGE:
            return Bounds(0, len(inputs) - 1)
        if node.op.startswith("StringToHashBucket"):
            return Bounds(0, net.attr(node, "num_buckets") - 1)
        return Bounds(0, len(net.attr(node, "boundaries"))) if node.op == "Bucketize" else _ANYTHING

    def _computed(self, node: NodeDef, given: list[Bounds], dtype: int) -> Bounds:
        op, first, inputs = node.op, given[0], data_inputs(node)
        if op == "Mul" and dtype in INTEGERS and (multiple := self._rounded_down(inputs)):
            return multiple
        if op in _MONOTONIC:
            return _corners(_MONOTONIC[op], *given)
        if op in ("Max", "Min") and not self._is_estimate and not self.terms(*inputs).low:
            return _ANYTHING  # That of nothing is one of the dtype's limits.
        if op in _ADDING_ZEROS or op in _LISTS:
            return _hull([*given, Bounds(0, 0)])
        if op in PASSING or op in COPYING or op in _CHOOSING:
            return _hull(given)
        if op in _REMAINDERS:
            return _remainder(op, first, given[1], dtype in INTEGERS)
        if op in _DIVIDING:
            return _quotient(op, first, given[1], dtype in INTEGERS)
        match op:
            case "Cast":
                return _corners(math.trunc, first) if dtype in INTEGERS else first
            case "Abs":
                return _absolute(first)
            case "Square" | "SquaredDifference":
                size = _absolute(first if op == "Square" else _corners(operator.sub, *given))
                return _corners(operator.mul, size, size)
        if dtype in INTEGERS:
            return self._accumulated(node, given)
        return Bounds(0, math.inf) if op in ("Mean", "Sum") and first.low >= 0 else _ANYTHING

    def _rounded_down(self, factors: list[str]) -> Bounds | None:
        """The bounds of `x // y * y`, as where a flat position is split into row and column: those of x."""
        for quotient, factor in itertools.permutations(map(full_name, factors)):
            node = self._node(split(quotient)[0])
            operands = self._sources(quotient) if node.op in _DIVIDING else []
            if operands[1:] == [factor] and all(tensor in self._known for tensor in operands):
                x, y = (self._known[tensor] for tensor in operands)
                if x.low >= 0 and y.low >= 0:
                    return Bounds(0, x.high)
        return None

    def _accumulated(self, node: NodeDef, given: list[Bounds]) -> Bounds:
        """The bounds of an integer op over many elements. They also hold its partial results."""
        first, inputs = given[0], data_inputs(node)
        match node.op:
            case "AddN":
                return Bounds(sum(min(low, 0) for low, _ in given), sum(max(high, 0) for _, high in given))
            case "Range":
                start, limit, delta = given
                return (
                    Bounds(start.low, max(start.low, limit.high - 1)) if delta.low > 0 else _hull(given[:2])
                )
            case "MatMul":
                depth = (self._net.shape(inputs[0]) or (None, None))[not self._net.attr(node, "transpose_a")]
                return _corners(operator.mul, _corners(operator.mul, *given), Bounds(0, depth or self._most))
            case "Prod":
                largest = max(first.magnitude, 1) ** min(self.terms(*inputs).high, 65)
                return Bounds(-largest if first.low < 0 else 0, largest)
        total = _corners(operator.mul, first, Bounds(0, self.terms(*inputs).high))
        if node.op == "Mean" and total.within(limits_of(self._net.dtype(node.name))):
            return _hull([first, Bounds(0, 0)])
        return total

    def _is_product_of_sizes(self, tensor: str, node: NodeDef, sources: list[str]) -> bool:
        """Whether this multiplies different axes of one tensor, and so is no more than its size.

        It notes which axes of which tensor each piece of a shape holds.
        """
        net, inputs = self._net, data_inputs(node)
        held = [self._axes[source] for source in sources if source in self._axes]
        if node.op == "Shape":
            self._axes[tensor] = (full_name(inputs[0]), frozenset(range(net.rank(inputs[0]) or 254)))
        if not held or len(held) < len(sources) or limits_of(net.dtype(tensor)).high < _LARGEST_COUNT:
            return False
        owner, axes = held[0]
        is_whole = len(axes) == net.rank(owner) and net.rank(inputs[0]) == 1
        if node.op == "Mul" and held[1][0] == owner and not axes & held[1][1]:
            self._axes[tensor] = (owner, axes | held[1][1])
        elif node.op == "Unpack" and is_whole:
            self._axes[tensor] = (owner, frozenset({split(tensor)[1]}))
        elif node.op == "StridedSlice" and is_whole and net.attr(node, "shrink_axis_mask") == 1:
            begin = net.value(inputs[1])
            self._axes[tensor] = (owner, axes if begin is None else frozenset({begin.item() % len(axes)}))
        elif node.op == "Prod" or (node.op in ("Cast", "Identity", "Slice", "StridedSlice")):
            self._axes[tensor] = held[0]
        return node.op in ("Mul", "Prod") and tensor in self._axes and net.dtype(tensor) in INTEGERS


def _held(bounds: Bounds, dtype: int) -> Bounds:
    """The bounds once the values are stored in `dtype`, where integers wrap round and floats are rounded."""
    kind = numpy_dtype(dtype)
    if kind is not None and kind.kind == "f" and bounds.low <= bounds.high:
        with np.errstate(over="ignore"):
            return Bounds(*np.array(bounds, np.float64).astype(kind).tolist())
    is_held = dtype == VARIANT or (dtype in INTEGERS and bounds.within(limits_of(dtype)))
    return bounds if is_held else limits_of(dtype)


def _hull(every: Iterable[Bounds]) -> Bounds:
    lows, highs = zip(*every, strict=True)
    return Bounds(min(lows), max(highs))


def _corners(function: Callable[..., float], *given: Bounds) -> Bounds:
    results = [function(*corner) for corner in itertools.product(*given)]
    return _ANYTHING if any(map(math.isnan, results)) else Bounds(min(results), max(results))


def _absolute(x: Bounds) -> Bounds:
    return Bounds(max(x.low, -x.high, 0), x.magnitude)


def _quotient(op: str, x: Bounds, y: Bounds, is_integer: bool) -> Bounds:
    if not is_integer:
        return _corners(operator.truediv, x, y) if op == "RealDiv" and _absolute(y).low else _ANYTHING
    if y.low < 0:
        return Bounds(-x.magnitude, x.magnitude)
    least = max(y.low, 1)
    return Bounds(min(x.low // least, 0), max(x.high // least, 0))


def _remainder(op: str, x: Bounds, y: Bounds, is_integer: bool) -> Bounds:
    """FloorMod takes the sign of the divisor, and the others that of the dividend."""
    signed, largest = y if op == "FloorMod" else x, max(y.magnitude - is_integer, 0)
    return Bounds(-largest if signed.low < 0 else 0, largest if signed.high > 0 else 0)
