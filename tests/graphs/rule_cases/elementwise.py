"""Cases for element-wise ops and reductions of floats."""

import numpy as np

from opkiln.graphs.ir.tensors import DOUBLE, FLOAT, UINT8
from rule_cases.drawing import case, flip, floats, pick, sizes, smaller


@case("Abs", "Floor", "Ceil", "Round", "Rint", "IsNan", "IsInf", "Erf", "Erfc", "Sinh", "Cosh", "Log1p")
@case("Asinh", "Acosh", "Atanh", "Inv", "Snapshot", "OnesLike", "DeepCopy", "GuaranteeConst")
@case("Exp", "Expm1", "Sqrt", "Rsqrt", "Sigmoid", "Sign", "Log", kernel=True)
@case("Sin", "Cos", kernel=True, phones=False, rounding=1e-6)
@case("Selu", "Tanh", rounding=3e-7)
def unary(g, r, op):
    return g.op(op, g.input(floats(r, [16, 24]) * 10 ** r.uniform(-3, 1.5, [16, 24])))


@case("Asinh", "Acosh", "Atanh", "Round", "Log1p", phones=False)
def unary_double(g, r, op):
    return g.op(op, g.op("Cast", g.input(floats(r, [16, 24])), DstT=DOUBLE))


@case("Max", "ArgMax", "ArgMin", "TopKV2", "Maximum", kernel=True)
def ties(g, r, op):
    x = g.input(np.round(floats(r, [3, 40])))
    return g.ops(op, x, g.input(floats(r, [40])) if op == "Maximum" else 5 if op == "TopKV2" else 1)


@case("AddV2", "LessEqual", "NotEqual", "DivNoNan", "MulNoNan", "Xdivy", "Xlogy", "Xlog1py")
def binary(g, r, op):
    shape = sizes(r, 1, 4)
    x, y = floats(r, shape, special=True), floats(r, smaller(r, shape), special=True)
    return g.op(op, g.input(x), g.input(y))


@case(phones=False)
def atan2(g, r):
    return g.op("Atan2", *(g.input(np.clip(floats(r, [8, 8], special=True), -9, 9)) for _ in "yx"))


@case(kernel=True, sums=True)
def float_range(g, r):
    return g.op("Range", g.op("Cast", g.op("Size", g.input(floats(r, [3]))), DstT=FLOAT), 900.0, 0.1)


@case("FloorDiv", "FloorMod", "Mod", kernel=True)
def floats_by_a_constant(g, r, op):
    divisor = pick(r, 0.7, -1.5, 1.0, [360.0, 1e-20, -3e30, 2 * np.pi])
    return g.op(op, g.input(floats(r, [50, 4]) * 10 ** r.uniform(-3, 37, [50, 4])), divisor)


@case(kernel=True)
def floats_by_an_input(g, r):
    x, y = (g.input(floats(r, shape) * 10 ** r.uniform(-20, 37, shape)) for shape in ([20, 1], [20]))
    return g.op("FloorMod", x, y)


@case("LogicalOr", "All", "Where", "LeakyRelu", "ClipByValue", "IdentityN", "EnsureShape", "Bucketize")
@case("AddN", "L2Loss", sums=True)
def assorted(g, r, op):
    x, y = (g.input(floats(r, [3, 4], special=True)) for _ in "xy")
    masks = [g.op("Greater", tensor, 0.0) for tensor in (x, y)]
    return {
        "LogicalOr": lambda: g.op(op, *masks),
        "All": lambda: g.op(op, masks[0], pick(r, 0, -1), keep_dims=flip(r)),
        "Where": lambda: g.op(op, x),
        "LeakyRelu": lambda: g.op(op, x, alpha=pick(r, 0.1, 0.3, 2.0)),
        "ClipByValue": lambda: g.op(op, x, -0.5, pick(r, 1.0, -1.0)),
        "L2Loss": lambda: g.op(op, x),
        "AddN": lambda: g.op(op, [g.op("Tanh", x), g.op("Tanh", y), g.op("Sigmoid", x)]),
        "IdentityN": lambda: g.ops(op, [x, masks[1], y]),
        "EnsureShape": lambda: g.op(op, x, shape=(None, 4)),
        "Bucketize": lambda: g.op(op, x, boundaries=[-1.0, 0.0, 0.5]),
    }[op]()


@case()
def lenient_equal(g, r):
    return g.op(
        pick(r, "Equal", "NotEqual"), g.input(floats(r, [9], True)), 0.0, incompatible_shape_error=False
    )


@case()
def select(g, r):
    shape = pick(r, [3, 3], sizes(r, 1, 4))
    condition = g.input(np.asarray(r.random_sample(smaller(r, shape)) < 0.5))
    return g.op("SelectV2", condition, *(g.input(floats(r, smaller(r, shape), special=True)) for _ in "ab"))


@case(kernel=True)
def clipped_to_bytes(g, r):
    return g.op("Cast", g.op("ClipByValue", g.input(floats(r, [40]) * 200), 0.0, 255.0), DstT=UINT8)


@case(sums=True)
def constant_without_kernel(g, r):
    return g.op("Mul", g.input(floats(r, [3])), g.op("Cos", floats(r, [3])))
