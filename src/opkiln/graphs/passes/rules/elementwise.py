"""Element-wise ops, from older or more basic ones. A choice is a Select: masks would turn inf into NaN."""

import functools
import math
import operator

from opkiln.graphs.ir.tensors import BOOL, FLOAT, FLOATS, INT32
from opkiln.graphs.passes.builder import Site, Tensor
from opkiln.graphs.passes.rules.integers import same_shapes
from opkiln.graphs.passes.rules.registry import Results, rule

TWINS = {"AddV2": "Add", "BiasAddV1": "BiasAdd", "CheckNumericsV2": "CheckNumerics", "Inv": "Reciprocal"}
_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
#: Abramowitz and Stegun's formula 7.1.26, whose error is under 1.5e-7.
_ERFC_SLOPE, _ERFC_TERMS = 0.3275911, (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)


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
    """An index out of range takes the last branch."""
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


@rule("ClipByValue", does="replaced by Minimum and Maximum")
def clip(site: Site) -> Results:
    x, low, high = site.inputs
    return site.op("Maximum", site.op("Minimum", x, high), low)


@rule("Abs", does="replaced by Select")
def absolute(site: Site) -> Results:
    (x,) = site.inputs
    return site.where(x < 0, -x, x)


@rule("Floor", does="replaced by a Cast to int32 and back")
def floor(site: Site) -> Results:
    """From 2**23 on, every float32 is a whole number."""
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


@rule("DivNoNan", "MulNoNan", "Xdivy", "Xlogy", "Xlog1py", does="replaced by Select")
def zero_where_zero(site: Site) -> Results:
    x, y = site.inputs
    op = site.node.op
    factor = site.op({"Xlogy": "Log", "Xlog1py": "Log1p"}[op], y) if "log" in op else y
    result = x / factor if op in ("DivNoNan", "Xdivy") else x * factor
    return site.op("SelectV2", site.op("Equal", x if op.startswith("X") else y, 0), 0, result)


@rule("Log1p", does="replaced by Log, with its rounding corrected")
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
    (x,) = site.inputs
    if site.node.op == "Cosh":
        return (site.op("Exp", x) + site.op("Exp", -x)) * 0.5
    return (site.op("Expm1", x) - site.op("Expm1", -x)) * 0.5


@rule("Asinh", "Acosh", "Atanh", does="replaced by logarithms")
def inverse_hyperbolic(site: Site) -> Results:
    (x,) = site.inputs
    if site.node.op == "Atanh":
        return (site.op("Log1p", x) - site.op("Log1p", -x)) * 0.5
    if site.node.op == "Acosh":
        return site.op("Log", x + site.op("Sqrt", x - 1) * site.op("Sqrt", x + 1))
    size = site.op("Abs", x)
    inverse = 1 / size
    return site.op("Sign", x) * site.op(
        "Log1p", size + size / (inverse + site.op("Sqrt", inverse * inverse + 1))
    )


@rule("Atan2", does="replaced by Atan and the quadrant")
def atan2(site: Site) -> Results:
    """1 / x has the sign of a zero, which decides the quadrant on the axes."""
    y, x = same_shapes(site, *site.inputs)
    angle = site.where(site.op("Equal", y, 0), y, site.op("Atan", y / x))
    turned = site.where((y < 0) | (1 / y < 0), angle - math.pi, angle + math.pi)
    return site.where((x < 0) | (1 / x < 0), turned, angle)


@rule("Erf", "Erfc", does="replaced by a polynomial, to 1.5e-7")
def error_function(site: Site) -> Results:
    (x,) = site.inputs
    if x.dtype != FLOAT:
        return None
    tail = _polynomial(1 / (site.op("Abs", x) * _ERFC_SLOPE + 1), list(_ERFC_TERMS)) * site.op(
        "Exp", -(x * x)
    )
    return site.op("Sign", x) * (1 - tail) if site.node.op == "Erf" else site.where(x < 0, 2 - tail, tail)


@rule("Bucketize", does="replaced by a count of the boundaries passed")
def bucketize(site: Site) -> Results:
    (x,) = site.inputs
    if x.dtype != FLOAT:
        return None
    return site.op("Sum", (~(x[..., None] < site.attr("boundaries"))).cast(INT32), -1)


def _polynomial(x: Tensor, terms: list[float]) -> Tensor:
    """Highest power first, down to the first power."""
    total = x * terms[0]
    for term in terms[1:]:
        total = (total + term) * x
    return total
