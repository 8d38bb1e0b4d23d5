"""Exact integer arithmetic from a phone's few kernels (on iOS only Mul, AddN and Select), and remainders."""

import math

import numpy as np

from opkiln.graphs.ir.tensors import FLOAT, INT32, INTEGERS, Array
from opkiln.graphs.passes.builder import Site, Tensor
from opkiln.graphs.passes.rules.arrays import same_shapes
from opkiln.graphs.passes.rules.registry import Results, rule

_FLOAT32 = np.finfo(np.float32)
#: The largest float32 that int32 holds.
_LARGEST_INT32 = 2**31 - 128
#: Times this, a quotient of up to about 2^10 is never too small, nor too large by one.
_NEVER_SHORT = 1 + 2**-14
_DIGIT_BITS = 10
#: Below this, the low half of a float32 would be flushed to zero.
_LEAST_SPLIT = 2.0**-100


def _lacks_int32(site: Site) -> bool:
    return site.inputs[0].dtype == INT32 and not site.runtime.accepts(site.node.op, "T", INT32)


@rule("Add", "Sub", does="int32 sums through AddN")
def add(site: Site) -> Results:
    if not _lacks_int32(site):
        return None
    x, y = site.inputs
    return site.op("AddN", same_shapes(site, x, y if site.node.op == "Add" else y * -1))


@rule("Neg", "Square", "SquaredDifference", does="int32 through Mul")
def multiply(site: Site) -> Results:
    if not _lacks_int32(site):
        return None
    x = site.inputs[0] - site.inputs[1] if site.node.op == "SquaredDifference" else site.inputs[0]
    return x * (-1 if site.node.op == "Neg" else x)


@rule("Equal", "Greater", "GreaterEqual", "Less", does="int32 compared through its difference in float32")
def compare(site: Site) -> Results:
    """Compare the floats, and where those are equal the integers' difference, which cannot overflow."""
    if not _lacks_int32(site) or site.attr("incompatible_shape_error") is False:
        return None
    x, y = site.inputs
    rough = x.cast(FLOAT) - y.cast(FLOAT)
    return site.op(site.node.op, site.where(site.op("Equal", rough, 0), (x - y).cast(FLOAT), rough), 0)


@rule("Maximum", "Minimum", does="int32 through Select")
def extreme(site: Site) -> Results:
    if not _lacks_int32(site):
        return None
    x, y = same_shapes(site, *site.inputs)
    return site.where(x > y if site.node.op == "Maximum" else x < y, x, y)


@rule("Div", "TruncateDiv", does="int32 divided in float32, and corrected by its remainder")
def divide(site: Site) -> Results:
    """Estimate the quotient, then that of its remainder, and step back if that has gone past zero."""
    if not _lacks_int32(site):
        return None
    x, y = site.inputs
    divisor = y.cast(FLOAT)
    first = site.op("ClipByValue", x.cast(FLOAT) / divisor, -_LARGEST_INT32, _LARGEST_INT32).cast(INT32)
    rest = x - first * y
    second = (rest.cast(FLOAT) / divisor * _NEVER_SHORT).cast(INT32)
    left = (rest - second * y).cast(FLOAT)
    back = site.op("Sign", left * divisor) * (left * x.cast(FLOAT) < 0).cast(FLOAT)
    return first + second + back.cast(INT32)


@rule("FloorDiv", does="replaced by division that rounds down")
def floor_divide(site: Site) -> Results:
    x, y = site.inputs
    if x.dtype not in INTEGERS:
        return site.op("Floor", x / y)
    quotient = site.op("Div", x, y)
    if x.bounds.low >= 0 and y.bounds.low >= 0:
        return quotient
    signs_differ = (x - quotient * y).cast(FLOAT) * y.cast(FLOAT) < 0
    return quotient - signs_differ.cast(x.dtype)


@rule("FloorMod", does="replaced by a remainder, moved to the divisor's side of zero")
def floor_remainder(site: Site) -> Results:
    x, y = site.inputs
    if x.dtype in INTEGERS:
        return x - x // y * y
    rest = site.op("Mod", x, y)
    return site.where(((rest < 0) & (y > 0)) | ((rest > 0) & (y < 0)), rest + y, rest)


@rule("Mod", "TruncateMod", does="replaced by long division", finite_only=True)
def remainder(site: Site) -> Results:
    x, y = site.inputs
    if x.dtype in INTEGERS:
        return x - site.op("Div", x, y) * y
    if x.dtype != FLOAT:
        return None
    rest, size = site.op("Abs", x), site.op("Abs", y)
    least = max(y.bounds.low, -y.bounds.high, float(_FLOAT32.tiny))
    if (known := size.value) is not None:
        least = max(float(known.min(initial=np.inf)), float(_FLOAT32.tiny))
    bits = int(math.log2(max(min(x.bounds.magnitude, float(_FLOAT32.max)) / least, 1))) + 1
    if known is not None and least > _LEAST_SPLIT:
        rest = _by_digits(site, rest, known, bits)
    else:
        rest = _by_bits(site, rest, size, bits)
    return rest * (1 - (x < 0).cast(FLOAT) * 2)


def _by_digits(site: Site, rest: Tensor, divisor: Array, bits: int) -> Tensor:
    """Long division by a constant. It is split in two, so that each digit's products are exact."""
    high = (divisor.view(np.uint32) & np.uint32(0xFFFFF000)).view(np.float32)
    for shift in reversed(range(0, bits, _DIGIT_BITS)):
        with np.errstate(over="ignore"):
            step, *parts = (np.ldexp(part, shift) for part in (divisor, high, divisor - high))
        digit = (rest / step).cast(INT32).cast(FLOAT)
        for part in parts:
            rest = rest - digit * np.where(np.isfinite(step), part, 0)
    # A digit may be one too large, which the later ones mend, all but the last.
    return site.where(rest < 0, rest + divisor, rest)


def _by_bits(site: Site, rest: Tensor, divisor: Tensor, bits: int) -> Tensor:
    """Long division in base two, in which every subtraction is exact."""
    steps = [divisor]
    while len(steps) < bits:
        steps.append(steps[-1] * 2)
    rest = rest + divisor / divisor * 0  # That gives it the result's shape, and NaN for a divisor of zero.
    for step in reversed(steps):
        rest = site.where(rest >= step, rest - step, rest)
    return rest
