"""Work round kernels that run, but that on some finite values do not give what the producer's give."""

import math

from opkiln.graphs.ir.ranges import Bounds, limits_of
from opkiln.graphs.ir.tensors import DOUBLE, FLOAT, FLOATS, HALF, INT32, INT64, INTEGERS
from opkiln.graphs.passes.builder import RefusalError, Site, Tensor
from opkiln.graphs.passes.rules import elementwise, integers, nn
from opkiln.graphs.passes.rules.registry import Results, mend

#: Exp overflows too early above this, in the releases where it does.
_LAST_SAFE_EXPONENT = 88


@mend("floor-div", "FloorDiv", says="overflows on large integers", does=integers.floor_divide.does)
def large_quotients(site: Site) -> Results:
    """Rewrite where the kernel may overflow: it adds the magnitudes of operands whose signs differ."""
    x, y = site.inputs
    if x.dtype not in INTEGERS:
        return None
    sums = [
        other.high - own.low for own, other in ((x.bounds, y.bounds), (y.bounds, x.bounds)) if own.low < 0
    ]
    return integers.floor_divide.apply(site) if max(sums, default=0) > limits_of(x.dtype).high else None


@mend("floor-mod", "FloorMod", says="rounds its remainders", does=integers.floor_remainder.does)
def small_remainders(site: Site) -> Results:
    return integers.floor_remainder.apply(site) if site.inputs[0].dtype in FLOATS else None


@mend("round-integers", "Round", says="changes integers", does="left out, for integers")
def whole_numbers(site: Site) -> Results:
    return site.inputs[0] if site.inputs[0].dtype in INTEGERS else None


@mend("integer-mean", "Mean", says="sums integers in their own dtype", does="run in int64")
def wide_mean(site: Site) -> Results:
    x, axes = site.inputs
    if x.dtype not in INTEGERS - {INT64}:
        return None
    terms = site.lowering.ranges.terms(x.name, axes.name).high
    if Bounds(x.bounds.low * terms, max(x.bounds.high, 1) * terms).within(limits_of(x.dtype)):
        return None
    wide = INT64 if site.runtime.accepts("Mean", "T", INT64) else INT32
    if wide == INT32 and x.bounds.magnitude * terms > limits_of(INT32).high:
        raise RefusalError("its sum may not fit int32; take the mean in float32 in the model")
    return site.like(x.cast(wide), axes, T=wide)[0].cast(x.dtype)


@mend("half-sum", "Sum", "Mean", says="sums float16 in float16", does="run in float32")
def wide_sum(site: Site) -> Results:
    x, axes = site.inputs
    return site.like(x.cast(FLOAT), axes, T=FLOAT)[0].cast(HALF) if x.dtype == HALF else None


@mend("float-range", "Range", says="adds up its rounding errors", does="steps multiplied, not added up")
def multiplied_steps(site: Site) -> Results:
    start, _, delta = site.inputs
    if start.dtype not in FLOATS:
        return None
    return start + site.op("Range", 0, site.op("Size", site.like()[0]), 1).cast(start.dtype) * delta


@mend("large-angle:Sin", "Sin", says="is wrong for large angles", does="run in float64")
def wide_sine(site: Site) -> Results:
    (x,) = site.inputs
    if x.dtype != FLOAT or x.bounds.magnitude < 2**13:
        return None
    return site.like(x.cast(DOUBLE), T=DOUBLE)[0].cast(FLOAT)


wide_cosine = mend("large-angle:Cos", "Cos", says=wide_sine.says, does="run in float64")(wide_sine.rule.apply)


@mend("large-exp", "Exp", says="overflows too early", does="the largest results scaled")
def scaled_exp(site: Site) -> Results:
    (x,) = site.inputs
    if x.dtype != FLOAT or x.bounds.high <= _LAST_SAFE_EXPONENT:
        return None
    is_large = (x > _LAST_SAFE_EXPONENT).cast(FLOAT)
    return site.op("Exp", x - is_large) * (is_large * (math.e - 1) + 1)


@mend("large-expm1", "Expm1", says="overflows too early", does=elementwise.expm1.does)
def large_expm1(site: Site) -> Results:
    return elementwise.expm1.apply(site) if site.inputs[0].bounds.high > _LAST_SAFE_EXPONENT else None


@mend("extreme-roots", "Sqrt", "Rsqrt", says="is wrong for the largest and smallest floats", does="scaled")
def scaled_root(site: Site) -> Results:
    (x,) = site.inputs
    if x.dtype != FLOAT or x.bounds.within(Bounds(2.0**-120, 2.0**120)):
        return None
    scale = (x < 1).cast(FLOAT) * 3.75 + 0.25
    root = site.op(site.node.op, x * scale * scale)
    if site.node.op == "Sqrt":
        return root / scale
    return root * scale if x.bounds.low > 0 else site.where(site.op("Equal", x, 0), 1 / x, root * scale)


@mend("small-sigmoid", "Sigmoid", says="gives 0 below -18", does="replaced by Exp")
def small_sigmoid(site: Site) -> Results:
    (x,) = site.inputs
    if x.dtype != FLOAT or x.bounds.low > -9:
        return None
    return 1 / (site.op("Exp", site.op("Minimum", -x, _LAST_SAFE_EXPONENT)) + 1)


@mend(
    "no-levels",
    "FakeQuantWithMinMaxVars",
    says="gives NaN for a range of zero",
    does=nn.fake_quantise.does,
)
def no_levels(site: Site) -> Results:
    _, low, high = site.inputs
    return None if low.bounds.high < high.bounds.low else nn.fake_quantise.apply(site)


@mend("empty-reshape", "Reshape", says="cannot infer a size beside a zero", does="the size -1 computed")
def inferred_size(site: Site) -> Results:
    """Compute the size -1 as newer kernels do: beside a zero, from the sizes that are not zero."""
    x, given = site.inputs
    known = site.net.partial(given.name)
    sizes = [] if known is None else known.ravel().tolist()
    if -1 not in sizes or not {0, None} & set(sizes) or (x.shape is not None and all(x.shape)):
        return None
    at, shape = sizes.index(-1), given.cast(INT32)

    def product(vector: Tensor) -> Tensor:
        return site.op("Prod", site.op("Maximum", vector, 1), 0)

    is_empty = site.op("Equal", site.op("Prod", shape, 0), 0)
    size = site.where(is_empty, site.op("Div", product(x.dims), product(shape)), -1)
    return x.reshape(*(size if axis == at else shape[axis] for axis in range(len(sizes))))
