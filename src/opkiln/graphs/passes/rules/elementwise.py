"""Element-wise ops, from older or more basic ones. A choice is a Select: masks would turn inf into NaN."""

import functools
import math
import operator

from opkiln.graphs.ir.tensors import BOOL, FLOAT, FLOATS, INT32
from opkiln.graphs.passes.builder import Site, Tensor
from opkiln.graphs.passes.rules.arrays import same_shapes
from opkiln.graphs.passes.rules.registry import Results, rule

TWINS = {"AddV2": "Add", "BiasAddV1": "BiasAdd", "CheckNumericsV2": "CheckNumerics", "Inv": "Reciprocal"}
TWINS |= {"ParallelDynamicStitch": "DynamicStitch"}
_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
#: erfc(x) * exp(x * x) in powers of 1 / (1 + x / 2): a least-squares fit to 2e-7 of its value, up to 10.1.
_ERFC_TERMS = [-0.0624810232, 0.299886768, -0.51615665, 0.308092079, -0.0452185639, 0.209698601]
_ERFC_TERMS += [0.241537354, 0.282564226, 0.282077018]
#: From here on, x * x + 1 is x * x even in float64.
_HUGE = 2.0**28


@rule(*TWINS, does="renamed to its older twin")
def rename(site: Site) -> Results:
    return site.like(op=TWINS[site.node.op])


@rule("IdentityN", "DeepCopy", "EnsureShape", "GuaranteeConst", "Snapshot", does="replaced by Identity")
def identity(site: Site) -> Results:
    return [site.op("Identity", tensor) for tensor in site.inputs]


@rule("AddN", "AccumulateNV2", does="summed two at a time")
def add_pairs(site: Site) -> Results:
    is_long = len(site.inputs) > 2 or site.node.op != "AddN"
    return functools.reduce(operator.add, site.inputs) if is_long else None


@rule("SelectV2", does="operands broadcast, then Select")
def select(site: Site) -> Results:
    return site.op("Select", *same_shapes(site, *site.inputs))


@rule("_SwitchN", does="replaced by one Switch for each branch")
def switch_many(site: Site) -> Results:
    """Give each branch its own Switch. An index out of range takes the last."""
    data, index = site.inputs
    last = site.attr("num_outs") - 1
    taken = [*(site.op("Equal", index, branch) for branch in range(last)), (index < 0) | (index >= last)]
    return [site.ops("Switch", data, predicate)[1] for predicate in taken]


@rule("LessEqual", does="replaced by GreaterEqual")
def less_equal(site: Site) -> Results:
    return site.inputs[1] >= site.inputs[0]


@rule("NotEqual", does="replaced by Equal and LogicalNot")
def not_equal(site: Site) -> Results:
    return ~site.like(op="Equal")[0]


@rule("LogicalOr", does="replaced by LogicalAnd and LogicalNot")
def logical_or(site: Site) -> Results:
    return ~(~site.inputs[0] & ~site.inputs[1])


@rule("IsNan", "IsInf", does="replaced by comparisons")
def classify(site: Site) -> Results:
    (x,) = site.inputs
    return (
        ~site.op("Equal", x, x) if site.node.op == "IsNan" else site.op("Equal", site.op("Abs", x), math.inf)
    )


@rule("Where", does="condition cast to bool")
def where(site: Site) -> Results:
    (x,) = site.inputs
    return None if x.dtype == BOOL else site.op("Where", x.cast(BOOL))


@rule("ClipByValue", does="replaced by Minimum and Maximum", finite_only=True)
def clip(site: Site) -> Results:
    x, low, high = site.inputs
    return site.op("Maximum", site.op("Minimum", x, high), low)


@rule("Abs", does="replaced by Select")
def absolute(site: Site) -> Results:
    (x,) = site.inputs
    return site.where(x > 0, x, 0 - x)


@rule("Floor", does="replaced by a Cast to int32 and back")
def floor(site: Site) -> Results:
    """Truncate, and step down from above. From 2**23 on, every float32 is a whole number."""
    (x,) = site.inputs
    if x.dtype != FLOAT:
        return None
    cut = x.cast(INT32).cast(FLOAT)
    return site.where(site.op("Abs", x) < 2**23, cut - (cut > x).cast(FLOAT), x)


@rule("Ceil", does="replaced by Floor")
def ceil(site: Site) -> Results:
    return -site.op("Floor", -site.inputs[0])


@rule("Round", "Rint", does="replaced by Floor, with halves to even")
def round_to_even(site: Site) -> Results:
    (x,) = site.inputs
    if x.dtype not in FLOATS:
        return x
    whole = site.op("Floor", x)
    is_odd = whole > site.op("Floor", whole * 0.5) * 2
    # An exact sum decides, since `x - whole` rounds for the smallest negative x.
    middle = whole + 0.5
    is_fraction = x > whole
    return site.where(is_fraction & ((x > middle) | (site.op("Equal", x, middle) & is_odd)), whole + 1, whole)


@rule("LeakyRelu", does="replaced by Select")
def leaky_relu(site: Site) -> Results:
    (x,) = site.inputs
    return site.where(x > 0, x, x * site.attr("alpha"))


@rule("Selu", does="replaced by Elu")
def selu(site: Site) -> Results:
    (x,) = site.inputs
    return site.where(x < 0, site.op("Elu", x) * _SELU_ALPHA, x) * _SELU_SCALE


@rule("DivNoNan", "MulNoNan", "Xdivy", "Xlogy", "Xlog1py", does="replaced by Select", finite_only=True)
def zero_where_zero(site: Site) -> Results:
    x, y = site.inputs
    op = site.node.op
    factor = site.op({"Xlogy": "Log", "Xlog1py": "Log1p"}[op], y) if "log" in op else y
    result = x / factor if op in ("DivNoNan", "Xdivy") else x * factor
    return site.op("SelectV2", site.op("Equal", x if op.startswith("X") else y, 0), 0, result)


@rule("Log1p", does="replaced by Log, with its rounding corrected", finite_only=True)
def log1p(site: Site) -> Results:
    (x,) = site.inputs
    near = x + 1
    log = site.op("Log", near)
    return site.where(site.op("Equal", near, 1), x, site.where(x > 1, log, log * (x / (near - 1))))


@rule("Expm1", does="replaced by Exp, and a series near zero")
def expm1(site: Site) -> Results:
    (x,) = site.inputs
    if x.dtype != FLOAT:
        return None
    series = _polynomial(x, [1 / math.factorial(power) for power in range(6, 0, -1)])
    return site.where(site.op("Abs", x) < 0.2, series, site.op("Exp", x) - 1)


@rule("Sinh", "Cosh", does="replaced by exponentials")
def hyperbolic(site: Site) -> Results:
    """Form exp(x) / 2 from exp(x / 2), so that it overflows no sooner than the result."""
    (x,) = site.inputs
    rising, falling = (root * 0.5 * root for root in (site.op("Exp", x * half) for half in (0.5, -0.5)))
    if site.node.op == "Cosh":
        return rising + falling
    near_zero = (site.op("Expm1", x) - site.op("Expm1", -x)) * 0.5
    return site.where(site.op("Abs", x) < 1, near_zero, rising - falling)


@rule("Asinh", "Acosh", "Atanh", does="replaced by logarithms", finite_only=True)
def inverse_hyperbolic(site: Site) -> Results:
    (x,) = site.inputs
    if site.node.op == "Atanh":
        return (site.op("Log1p", x) - site.op("Log1p", -x)) * 0.5
    if site.node.op == "Acosh":
        size, above_one = x, x - 1 + site.op("Sqrt", x - 1) * site.op("Sqrt", x + 1)
    else:
        size = site.op("Abs", x)
        above_one = size + size * size / (site.op("Sqrt", size * size + 1) + 1)
    result = site.where(size > _HUGE, site.op("Log", size) + math.log(2), site.op("Log1p", above_one))
    return site.where(x < 0, -result, result)


@rule("Atan2", does="replaced by Atan and the quadrant", finite_only=True)
def atan2(site: Site) -> Results:
    """Turn Atan's angle by the quadrant. On the axes the sign of a zero decides, and 1 / x has that."""
    y, x = same_shapes(site, *site.inputs)
    angle = site.where(site.op("Equal", y, 0), y, site.op("Atan", y / x))
    turned = site.where((y < 0) | (1 / y < 0), angle - math.pi, angle + math.pi)
    return site.where((x < 0) | (1 / x < 0), turned, angle)


@rule("Erf", "Erfc", does="replaced by polynomials")
def error_function(site: Site) -> Results:
    (x,) = site.inputs
    if x.dtype != FLOAT:
        return None
    size, square = site.op("Abs", x), site.op("Square", x)
    tail = _polynomial(2 / (size + 2), _ERFC_TERMS) * site.op("Exp", -square)
    if site.node.op == "Erfc":
        return site.where(x < 0, 2 - tail, tail)
    series = _polynomial(square, [(-1) ** n / math.factorial(n) / (2 * n + 1) for n in range(5, 0, -1)])
    near_zero = (series + 1) * (x * (2 / math.sqrt(math.pi)))
    return site.where(size < 0.5, near_zero, site.where(x < 0, tail - 1, 1 - tail))


@rule("Bucketize", does="replaced by a count of the boundaries passed")
def bucketize(site: Site) -> Results:
    (x,) = site.inputs
    if x.dtype != FLOAT:
        return None
    return site.op("Sum", (~(x[..., None] < site.attr("boundaries"))).cast(INT32), -1)


def _polynomial(x: Tensor, terms: list[float]) -> Tensor:
    """The polynomial with these terms, from the highest power down to the first."""
    total = x * terms[0]
    for term in terms[1:]:
        total = (total + term) * x
    return total
