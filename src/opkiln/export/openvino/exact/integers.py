"""Rewrite the integer ops that OpenVINO rounds or saturates into those that it gets right.

It adds, subtracts, multiplies, compares, selects, shifts and accumulates int32 exactly, and wraps round as
TensorFlow does. It divides and reduces in float32, and its 8-bit arithmetic saturates. Wider dtypes it holds
in 32 bits, so their low bits are right; `widths` sees to the rest.
"""

import functools
import operator

from opkiln.graphs.ir.order import op_set
from opkiln.graphs.ir.ranges import COPYING, PASSING, Bounds, limits_of
from opkiln.graphs.ir.tensors import BOOL, INT8, INT16, INT32, INTEGERS, UINT8, UINT16, dtype_name
from opkiln.graphs.passes.builder import RefusalError, Site, Tensor
from opkiln.graphs.passes.rules.registry import Results, rule
from opkiln.graphs.passes.uses import WRAPPING

NARROW = (INT8, UINT8, INT16, UINT16)
DIVISIONS = op_set("Div FloorDiv FloorMod Mod TruncateDiv TruncateMod")
#: Integers that survive float32, and those whose quotients and remainders do too.
_IN_FLOAT, _DIVISIBLE = Bounds(-(2**24), 2**24), Bounds(-(2**22), 2**22)
#: Ops that only move values, and move them through float32.
_ROUNDING_MOVES = op_set("MatrixBandPart PadV2 ResizeNearestNeighbor ReverseSequence ReverseV2")
_SHIFTS = ("LeftShift", "RightShift")
#: The ops that this file rewrites for int32.
REWRITTEN = (
    DIVISIONS
    | _ROUNDING_MOVES
    | {*_SHIFTS, *op_set("MatMul Max Mean Min Pow Relu Round Select SelectV2 Sum")}
)
#: The other ops that may give integers of any size.
_EXACT = (PASSING | COPYING | op_set("""
    Abs Add AddN AddV2 BiasAdd BitwiseAnd BitwiseOr BitwiseXor BroadcastArgs CheckNumerics ClipByValue Cumsum
    IdentityN Invert InvertPermutation ListDiff Maximum Minimum Mul Neg OnesLike PreventGradient Prod Range
    Relu6 ScatterNd SegmentSum Sign Square SquaredDifference Sub TensorScatterAdd TensorScatterUpdate TopK
    TopKV2 Unique UniqueWithCounts UnsortedSegmentSum _SwitchN
""")) - _ROUNDING_MOVES  # fmt: skip
_LONGEST_POWER = 32


def data_of(site: Site) -> list[bool]:
    """For each input, whether it has the dtype of the op's first input, as opposed to being an axis."""
    roles = site.definition.input_roles(site.node)
    role = "T" if "T" in roles else site.definition.outputs[0].type_attr
    return [bool(role) and each == role for each in roles]


def _data(site: Site) -> list[Tensor]:
    return [tensor for tensor, is_data in zip(site.inputs, data_of(site), strict=True) if is_data]


def _is_small(site: Site, limits: Bounds = _IN_FLOAT) -> bool:
    """Whether the node's data and its result lie within `limits`, so that float32 does them no harm."""
    return all(tensor.bounds.within(limits) for tensor in (*_data(site), Tensor(site, site.node.name)))


def _is_int32(site: Site) -> bool:
    return bool(site.attr("T") == INT32)


def _wrapped(x: Tensor, dtype: int) -> Tensor:
    """Cast int32 to a narrow dtype. OpenVINO may leave such a cast out, so the high bits go first."""
    low, high = map(int, limits_of(dtype))
    if not x.bounds.within(limits_of(dtype)):
        x = x.site.op("BitwiseAnd", x - low, high - low) + low
    return x.site.op("Cast", x, DstT=dtype)


@rule(
    *op_set("MatMul Max MaxPool Mean Min Prod ResizeNearestNeighbor Sum"),
    does="kept apart from the arithmetic after it",
)
def unfused(site: Site) -> Results:
    """OpenVINO fuses what follows into these kernels, which run in float32."""
    dtype = site.attr("T")
    if dtype not in INTEGERS or not site.is_original or site.net.is_constant(site.node.name):
        return None
    return site.op("BitwiseAnd", site.like()[0].cast(INT32), -1).cast(dtype)


@rule(*REWRITTEN, *WRAPPING, "Abs", does="run in int32")
def in_int32(site: Site) -> Results:
    dtype, op = site.attr("T"), site.node.op
    if dtype in NARROW:
        if op in _ROUNDING_MOVES or op in ("Max", "Min", "Select", "SelectV2"):
            return None
    elif dtype not in INTEGERS or dtype == INT32 or op not in REWRITTEN or _is_small(site, _DIVISIBLE):
        return None
    if op in _SHIFTS and dtype not in NARROW and not site.inputs[1].bounds.within(Bounds(0, 31)):
        raise RefusalError(f"it may shift {dtype_name(dtype)} by more than 31 bits")
    inputs = [x.cast(INT32) if is_data else x for x, is_data in zip(site.inputs, data_of(site), strict=True)]
    if op in _SHIFTS and dtype in NARROW:
        inputs[1] = site.op("Minimum", inputs[1], 7 if dtype in (INT8, UINT8) else 15)
    (result,) = site.like(*inputs, T=INT32)
    return _wrapped(result, dtype) if dtype in NARROW else result.cast(dtype)


@rule("Cast", does="high bits dropped, or tested, first")
def narrowing_cast(site: Site) -> Results:
    (x,), dtype = site.inputs, site.attr("DstT")
    if x.dtype in INTEGERS and dtype == BOOL and x.bounds.low <= -(2**31):
        return site.op("NotEqual", x, 0)
    if x.dtype in INTEGERS and dtype in NARROW and not x.bounds.within(limits_of(dtype)):
        return _wrapped(x.cast(INT32), dtype)
    return None


@rule(*DIVISIONS, does="the rounded quotient corrected by its exact remainder")
def divide(site: Site) -> Results:
    """The first quotient is off by a few hundred at most. That of the remainder is off by one at most."""
    if not _is_int32(site) or _is_small(site, _DIVISIBLE):
        return None
    x, y = site.inputs
    quotient = site.op("FloorDiv", x, y)
    quotient += site.op("FloorDiv", x - quotient * y, y)
    rest = x - quotient * y
    quotient -= (site.op("Sign", rest) * site.op("Sign", y) < 0).cast(INT32)
    if not site.node.op.startswith("Floor"):
        signs_differ = site.op("Sign", x) * site.op("Sign", y) < 0
        quotient += (signs_differ & site.op("NotEqual", quotient * y, x)).cast(INT32)
    return x - quotient * y if "Mod" in site.node.op else quotient


@rule("Sum", does="replaced by the last of its running sums")
def total(site: Site) -> Results:
    if not _is_int32(site) or _is_small(site):
        return None
    x, rank = site.inputs[0], site.inputs[0].rank
    axes = sorted({int(axis) % rank for axis in site.inputs[1].constant("axis").flat}, reverse=True)
    for axis in axes:
        # The zero in front is the sum of an empty axis.
        padded = site.op("Pad", x, [[int(at == axis), 0] for at in range(rank)])
        x = site.op("Cumsum", padded, axis)[(*[slice(None)] * axis, slice(-1, None))]
    return x if site.attr("keep_dims") or not axes else site.op("Squeeze", x, squeeze_dims=axes)


@rule("Mean", does="replaced by Sum and Div")
def mean(site: Site) -> Results:
    x, axes = site.inputs
    if not _is_int32(site):
        return None
    largest = x.bounds.magnitude * site.lowering.ranges.terms(x.name, axes.name).high
    if largest <= _DIVISIBLE.high:
        return None
    if largest >= 2**31:
        raise RefusalError("its sum may not fit 32 bits")
    count = site.op("Prod", site.op("Gather", x.dims, axes.constant("axis").ravel() % x.rank), 0)
    return site.op("Div", site.like(op="Sum")[0], site.op("Maximum", count, 1))


@rule("Max", "Min", does="found for the high 16 bits, and then for the low")
def extreme(site: Site) -> Results:
    x, axes = site.inputs
    if not _is_int32(site) or x.bounds.within(_IN_FLOAT):
        return None
    high, low = _halves(x if site.node.op == "Max" else -1 - x)
    is_highest = site.op("Equal", high, site.op("Max", high, axes, keep_dims=True))
    high, low = (site.like(half, axes, op="Max")[0] for half in (high, low * is_highest.cast(INT32)))
    # The maximum of nothing is the least int32.
    most = site.op("Maximum", high, -(2**15)) * 2**16 + site.op("Maximum", low, 0)
    return most if site.node.op == "Max" else -1 - most


@rule(*_ROUNDING_MOVES, does="applied to the high and the low 16 bits apart")
def move_by_halves(site: Site) -> Results:
    if not _is_int32(site) or _is_small(site):
        return None
    pairs = [_halves(x) if is_data else (x, x) for x, is_data in zip(site.inputs, data_of(site), strict=True)]
    high, low = (site.like(*inputs)[0] for inputs in zip(*pairs, strict=True))
    return high * 2**16 + low


def _halves(x: Tensor) -> tuple[Tensor, Tensor]:
    if (value := x.value) is not None:
        return x.site.constant(value >> 16, INT32), x.site.constant(value & 0xFFFF, INT32)
    return x.site.op("RightShift", x, 16), x.site.op("BitwiseAnd", x, 0xFFFF)


@rule("Select", "SelectV2", does="replaced by arithmetic")
def select(site: Site) -> Results:
    """OpenVINO fuses a Select with its condition, and then runs both in float32."""
    if not _is_int32(site) or _is_small(site):
        return None
    condition, x, y = site.inputs
    if (
        site.node.op == "Select"
        and condition.shape != ()
        and (condition.shape is None or condition.rank == 1)
    ):
        ones = site.fill(site.vector(site.op("Rank", x) - site.op("Rank", condition)), 1, INT32)
        condition = condition.reshape(condition.dims, ones)
    return (x - y) * condition.cast(INT32) + y


@rule("Relu", "Round", does="replaced by Maximum, or left out")
def trivial(site: Site) -> Results:
    if not _is_int32(site) or _is_small(site):
        return None
    return site.op("Maximum", site.inputs[0], 0) if site.node.op == "Relu" else site.inputs[0]


@rule("Pow", does="replaced by products")
def power(site: Site) -> Results:
    x, y = site.inputs
    if not _is_int32(site) or max(x.bounds.magnitude, 1) ** min(max(y.bounds.high, 0), 32) <= _IN_FLOAT.high:
        return None
    if y.value is not None and y.shape == () and 0 < y.value <= _LONGEST_POWER:
        return functools.reduce(operator.mul, [x] * int(y.value))
    factors = []
    for bit in range(max(int(y.bounds.high).bit_length(), 1)):  # By repeated squaring.
        factors.append((x - 1) * site.op("BitwiseAnd", site.op("RightShift", y, bit), 1) + 1)
        x *= x
    return functools.reduce(operator.mul, factors)


@rule("MatMul", does="replaced by Mul and Sum")
def product(site: Site) -> Results:
    if not _is_int32(site) or _is_small(site):
        return None
    x, y = (
        tensor.transpose([1, 0]) if site.attr(flag) else tensor
        for tensor, flag in zip(site.inputs, ("transpose_a", "transpose_b"), strict=True)
    )
    return site.op("Sum", x[..., None] * y, 1)


@rule(*_SHIFTS, does="the count clipped, as TensorFlow clips it")
def shift(site: Site) -> Results:
    x, count = site.inputs
    if not _is_int32(site) or count.bounds.within(Bounds(0, 31)):
        return None
    return site.like(x, site.op("Maximum", site.op("Minimum", count, 31), 0))


def require_exact(site: Site) -> None:
    """Refuse an op on large integers that is neither rewritten nor known to be exact."""
    op, dtype = site.node.op, site.net.dtype(site.node.name)
    # T may be a list, as in an Assert.
    if op in _EXACT or op in REWRITTEN or dtype not in INTEGERS or site.attr("T") != dtype:
        return
    if site.definition.outputs[0].type_attr == "T" and not all(
        x.bounds.within(_IN_FLOAT) for x in _data(site)
    ):
        raise RefusalError("OpenVINO computes it in float32, which rounds integers above 2^24")
