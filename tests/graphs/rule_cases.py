"""Random graphs for the rules' property test. Each function draws one and returns its outputs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from opkiln.graphs.ir.tensors import BOOL, COMPLEX64, DOUBLE, FLOAT, HALF, INT32, INT64, UINT8

CASES = {}
SPECIAL = np.array([0, -0.0, 0.5, -0.5, 1.5, 2.5, -2.5, 1, -1, 1e-9, -1e-9, 3e9, -3e9], np.float32)
EXTREME = np.array([0, 1, -1, 2**24, 2**24 + 1, 2**31 - 1, 2**31 - 2, -(2**31), 7], np.int32)


@dataclass(frozen=True)
class Case:
    draw: Callable
    phones: bool = True
    """False for ops that a phone's 1.1 has nothing to stand in for."""
    onednn: bool = False
    sums: bool = False
    """It adds up floats, so huge ones would cancel in another order, and its error is absolute."""
    rounding: float = 0
    """An absolute error that the producer's own kernel makes, or an older one."""
    since: tuple = ()
    """The first release in which it can be made to run."""
    kernel: bool = False
    """It is about a kernel that differs between releases, so the quick test runs it in three."""
    slim: bool = False
    """The library of 2.14.1 needs a rule for it, so the quick test runs that too."""


def case(*variants, **traits):
    def register(draw):
        for variant in variants or [None]:
            name = f"{draw.__name__}-{variant}" if variants else draw.__name__
            CASES[name] = Case(lambda g, r, v=variant: draw(g, r, v) if variants else draw(g, r), **traits)
        return draw

    return register


def sizes(r, low, high=None):
    return [int(size) for size in r.randint(1, 5, r.randint(low, (high or low) + 1))]


def floats(r, shape, special=False):
    values = np.asarray(r.standard_normal(shape), np.float32)
    return np.where(r.random_sample(shape) < 0.4, r.choice(SPECIAL, shape), values) if special else values


def smaller(r, shape):
    """A shape that broadcasts to `shape`."""
    return [size if r.rand() < 0.6 else 1 for size in shape[r.randint(len(shape) + 1) :]]


def pick(r, *options):
    return options[r.randint(len(options))]


def flip(r):
    return bool(r.randint(2))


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


@case("Add", "Sub", "Less", "Greater", "GreaterEqual", "LessEqual", "Equal", "NotEqual", "Maximum", "Minimum")
def int32_pair(g, r, op):
    return g.op(op, g.input(r.choice(EXTREME, [9, 1])), g.input(r.choice(EXTREME, [9])))


@case("Div", "TruncateDiv", "FloorDiv", "FloorMod", "Mod", "SquaredDifference", kernel=True)
def int32_divided(g, r, op):
    x, y = (np.int32(r.randint(-(2**31), 2**31, 400) >> r.randint(0, 32, 400)) for _ in "xy")
    x, y = (
        g.input(np.where(r.rand(400) < 0.5, x, x // (y | 1) * y + r.randint(-1, 2, 400, np.int32))),
        g.input(y),
    )
    # Dividing by 0, or the least int32 by -1, has no answer.
    return g.op(op, x, g.op("SelectV2", g.op("Equal", g.op("Mul", y, g.op("Add", y, 1)), 0), 3, y))


@case("Neg", "Square", "Abs", "Sign", "Round", kernel=True)
def int32_single(g, r, op):
    return g.op(op, g.input(r.randint(-40000, 40000, [40]).astype(np.int32)))


@case("int32", "uint8", "float16", kernel=True, phones=False)
def mean(g, r, dtype):
    return g.op("Mean", g.input(r.randint(0, 4, [2, 5000 if dtype == "float16" else 3]).astype(dtype)), 1)


@case(kernel=True, sums=True)
def float_range(g, r):
    return g.op("Range", g.op("Cast", g.op("Size", g.input(floats(r, [3]))), DstT=FLOAT), 900.0, 0.1)


@case(kernel=True)
def flatten(g, r):
    x = g.input(floats(r, [2, 3, 4]))
    return g.op("Reshape", x, g.op("Pack", [g.ops("Unpack", g.op("Shape", x), num=3)[0], -1]))


@case("Max", "Min", "Sum", "Abs", "FloorDiv", "Less")
def short_integers(g, r, op):
    x = g.input(r.randint(-128, 128, [3, 4]).astype(pick(r, np.int8, np.int16)))
    other = () if op == "Abs" else (1,) if op in ("Max", "Min", "Sum") else (g.const(-7, g.dtypes[x]),)
    return g.op(op, x, *other)


@case("FloorDiv", "FloorMod", "Mod", "TruncateMod")
def sizes_divided(g, r, op):
    size = g.op("Size", g.input(floats(r, sizes(r, 2, 3))))
    return g.op(op, g.op("Mul", size, [1, -1, 5, -5, 0]), pick(r, 3, -3, 7))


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


@case("plain", "batched", kernel=True)
def gather(g, r, kind):
    shape = sizes(r, 2, 4)
    axis = r.randint(kind == "batched", len(shape))
    batch = r.randint(1, axis + 1) if kind == "batched" else 0
    indices = r.randint(0, shape[axis], shape[:batch] + sizes(r, 0, 2)).astype(pick(r, np.int32, np.int64))
    given = pick(r, axis, axis - len(shape))
    return g.op("GatherV2", g.input(floats(r, shape)), g.input(indices), given, batch_dims=batch)


@case()
def gather_nd(g, r):
    shape = sizes(r, 2, 4)
    depth = r.randint(1, len(shape) + 1)
    indices = r.randint(0, shape[:depth], [*sizes(r, 1, 2), depth])
    return g.op("GatherNd", g.input(floats(r, shape)), g.input(indices, shape=indices.shape))


@case("float32", "int32", "bool", "uint8")
def broadcast(g, r, dtype):
    shape = sizes(r, 1, 4)
    x = floats(r, smaller(r, shape), special=dtype == "float32")
    return g.op("BroadcastTo", g.input(x if dtype == "float32" else (x > 0).astype(dtype)), shape)


@case(phones=False)
def broadcast_strings(g, r):
    return g.op("BroadcastTo", g.input(np.array([[b"a"], [b"bc"]])), [r.randint(1, 3), 2, 3])


@case()
def pad(g, r):
    shape = sizes(r, 1, 4)
    paddings = r.randint(0, 3, [len(shape), 2]).astype(pick(r, np.int32, np.int64))
    return g.op("PadV2", g.input(floats(r, shape, True)), paddings, pick(r, 0.0, 2.5, -np.inf))


@case("Cumsum", "EuclideanNorm", sums=True)
@case("Roll", "Split", "SplitV", "Transpose", "ArgMax", "TopKV2", "Empty")
def along_an_axis(g, r, op):
    shape = [2 * size for size in sizes(r, 2, 3)]
    x, axis = g.input(floats(r, shape)), r.randint(-len(shape), len(shape))
    return {
        "Roll": lambda: g.op(op, x, g.input(np.int32([r.randint(-9, 9), 1]), shape=(2,)), [axis, 0]),
        "Cumsum": lambda: g.op(op, x, axis, exclusive=flip(r), reverse=flip(r)),
        "EuclideanNorm": lambda: g.op(op, x, axis, keep_dims=flip(r)),
        "Split": lambda: g.ops(op, -1, x, num_split=2),
        "SplitV": lambda: g.ops(op, x, [1, -1], -1, num_split=2),
        "Transpose": lambda: g.op(op, x, [-1, *range(len(shape) - 1)]),
        "ArgMax": lambda: g.op(op, x, axis, output_type=INT32),
        "TopKV2": lambda: g.ops(op, x, 2, index_type=INT64),
        "Empty": lambda: g.op(op, g.op("Shape", x), dtype=FLOAT, init=True),
    }[op]()


@case("Reshape", "Fill", "Tile", "Sum", "ExpandDims", sums=True)
def int64_indices(g, r, op):
    x = g.input(floats(r, sizes(r, 2)))
    dims = g.op("Shape", x, out_type=INT64)
    second = {"Reshape": dims, "Tile": dims, "Sum": np.int64(1), "ExpandDims": np.int64(-1)}
    return g.op(op, dims, g.op("Sum", x, [0, 1])) if op == "Fill" else g.op(op, x, second[op])


@case("int8", "uint8", "bool", "float16")
def narrow_dtypes(g, r, dtype):
    x = g.input(r.randint(0, 256, sizes(r, 2)).astype(dtype))
    return g.op(
        "ConcatV2", [g.op("Tile", x, [1, 2]), g.op("Transpose", g.op("Transpose", x, [1, 0]), [1, 0])], 1
    )


@case("moved", "shifted", "flat", "last", "counted")
def int64_positions(g, r, kind):
    x = g.input(floats(r, [4, 5]))
    mask = g.op("Greater", x, 0.0)
    positions, dims = g.op("Where", mask), g.ops("Unpack", g.op("Shape", x, out_type=INT64), num=2)
    if kind == "flat":
        starts = g.op("Mul", g.op("Range", np.int64(0), dims[0], np.int64(1)), dims[1])
        flat = g.op("Reshape", x, g.op("Pack", [g.op("Mul", *dims)]))
        return g.op("GatherV2", flat, g.op("AddV2", starts, g.op("ArgMax", x, 1)), 0)
    return {
        "moved": lambda: g.op("Transpose", positions, [1, 0]),
        "shifted": lambda: g.op("AddV2", g.op("Mul", positions, np.int64(4)), np.int64(3)),
        "last": lambda: g.op("FloorMod", g.op("Sub", g.op("Mul", *dims), np.int64(1)), np.int64(7)),
        "counted": lambda: g.op("Sum", g.op("Cast", mask, DstT=INT64), 1),
    }[kind]()


@case("masked", "hashed", "one-hot", "sliced")
def int64_ids(g, r, kind):
    ids = g.input(r.randint(0, 3, [2, 3]).astype(np.int64))
    if kind == "hashed":
        return g.op(
            "Cast", g.op("AddV2", g.op("Mul", ids, np.int64(1000003)), np.int64(2**40 + 1)), DstT=INT32
        )
    if kind == "sliced":
        end = g.input(np.int64([2]), shape=(1,))
        return g.op("StridedSlice", g.input(floats(r, [5])), np.int64([1]), end, np.int64([1]))
    return g.op("NotEqual", ids, np.int64(1)) if kind == "masked" else g.op("OneHot", ids, 3, 1.0, 0.0)


@case()
def int64_counter(g, r):
    start = g.op("ArgMax", g.input(floats(r, [5]), shape=(5,)), 0)
    return g.loop(4, [start], lambda _, total: [g.op("AddV2", total, g.held(g.const(np.int64(2))))])


@case("small", "large")
def squared_pixels(g, r, kind):
    pixels = g.input(r.randint(200, 256, [2, 9, 9] if kind == "small" else [1, 224, 224]).astype(np.uint8))
    return g.op("Cast", g.op("Sum", g.op("Square", g.op("Cast", pixels, DstT=INT64)), [1, 2]), DstT=FLOAT)


@case(kernel=True)
def clipped_to_bytes(g, r):
    return g.op("Cast", g.op("ClipByValue", g.input(floats(r, [40]) * 200), 0.0, 255.0), DstT=UINT8)


@case(sums=True)
def constant_without_kernel(g, r):
    return g.op("Mul", g.input(floats(r, [3])), g.op("Cos", floats(r, [3])))


@case()
def band(g, r):
    x = floats(r, sizes(r, 2, 3), special=True)
    bounds = np.minimum(r.randint(-1, 3, 2), x.shape[-2:]).astype(pick(r, np.int32, np.int64))
    return g.op("MatrixBandPart", g.input(pick(r, x, x > 0)), *bounds)


@case("MatrixDiagV3", "MatrixDiagPartV3", "MatrixSetDiagV3", phones=False, sums=True)
def diagonal(g, r, op):
    x = g.input(floats(r, [r.randint(1, 3), 3, 3]))
    rest = {"MatrixDiagV3": [0, -1, -1, 0.0], "MatrixDiagPartV3": [0, 0.0]}
    return g.op(op, x, *(rest.get(op) or [g.op("Sum", x, 1), 0]))


@case("TensorScatterAdd", "TensorScatterSub", "TensorScatterUpdate", phones=False, sums=True)
def scatter(g, r, op):
    rows = r.permutation(5)[:3, None].astype(np.int32)
    return g.op(op, g.input(floats(r, [5, 2])), rows, g.input(floats(r, [3, 2])))


@case("BatchMatMulV2", "BatchMatMulV3", "shared", "hinted", sums=True)
def product(g, r, kind):
    batch, (m, k, n), adj_x, adj_y = sizes(r, 0, 2), sizes(r, 3), flip(r) and kind != "shared", flip(r)
    if kind == "hinted":
        return g.op("MatMul", g.input(floats(r, [m, k])), floats(r, [k, n]), grad_a=True)
    x = g.input(floats(r, smaller(r, batch) + ([k, m] if adj_x else [m, k])))
    y = g.input(floats(r, (smaller(r, batch) if kind != "shared" else []) + ([n, k] if adj_y else [k, n])))
    types = {"Tout": FLOAT} if kind.endswith("V3") else {}
    return g.op(kind if types else "BatchMatMulV2", x, y, adj_x=adj_x, adj_y=adj_y, **types)


@case("one", "two", "ellipsis", sums=True)
def einsum(g, r, kind):
    size = dict(zip("abcde", sizes(r, 5), strict=True))
    terms = ["".join(r.permutation(list(size))[: r.randint(1, 5)]) for _ in range(1 if kind == "one" else 2)]
    result = "".join(label for label in r.permutation(sorted(set("".join(terms)))) if r.rand() < 0.6)
    dots, batch = ("...", sizes(r, 1, 2)) if kind == "ellipsis" else ("", [])
    operands = [g.input(floats(r, smaller(r, batch) + [size[label] for label in term])) for term in terms]
    return g.op("Einsum", operands, equation=",".join(dots + term for term in terms) + f"->{dots}{result}")


@case("Softmax", "LogSoftmax", sums=True)
def softmax(g, r, op):
    return g.op(op, g.input(floats(r, pick(r, sizes(r, 1), sizes(r, 3, 4)))))


@case("FusedBatchNormV2", "FusedBatchNormV3", "half", sums=True)
def batch_norm(g, r, op):
    layout = pick(r, "NHWC", "NCHW", *(["NDHWC"] if op.endswith("3") else []))
    shape, training = [size + 1 for size in sizes(r, len(layout))], flip(r)
    x, vectors = g.input(floats(r, shape)), np.abs(floats(r, [4, shape[layout.index("C")]]))
    x, op = (g.op("Cast", x, DstT=HALF), "FusedBatchNormV3") if op == "half" else (x, op)
    return g.op(op, x, *vectors, data_format=layout, is_training=training, epsilon=0.01)


@case("Args", "Vars", "VarsPerChannel", "VarsFed", rounding=1e-6)
def fake_quantise(g, r, kind):
    x, levels = g.input(floats(r, [5, 3])), {"num_bits": r.randint(3, 8), "narrow_range": flip(r)}
    low, high = (sign * (0.5 + r.random_sample([3] * ("Channel" in kind))) for sign in (-1, 1))
    if kind == "VarsFed":
        low = g.op("Mul", high := g.op("Cast", g.input(np.array(flip(r))), DstT=FLOAT), -1.0)
        return g.op("FakeQuantWithMinMaxVars", x, low, high)
    if kind == "Args":
        return g.op("FakeQuantWithMinMaxArgs", x, min=float(low), max=float(high), **levels)
    return g.op(f"FakeQuantWithMinMax{kind}", x, low, high, **levels)


def window(r, rank=2, rates=1, strides=1):
    return {
        "strides": [1, *[strides] * rank, 1],
        "padding": pick(r, "SAME", "VALID"),
        "dilations": [1, *r.randint(2 if rates > 1 else 1, rates + 1, rank).tolist(), 1],
    }


@case("dilated", "dilated-strided", "explicit", "grouped", "depthwise-groups", "grouped-dilated", sums=True)
def convolution(g, r, kind):
    groups = r.randint(2, 4) if "group" in kind else 1
    depth = 1 if "depthwise" in kind else 2
    attributes = window(r, rates=3 if "dilated" in kind else 1, strides=2 if "strided" in kind else 1)
    if kind == "explicit":
        attributes |= {"padding": "EXPLICIT", "explicit_paddings": [0, 0, *r.randint(0, 3, 4).tolist(), 0, 0]}
    x = floats(r, [2, *r.randint(8, 12, 2), depth * groups])
    kernel = floats(r, [*r.randint(1, 4, 2), depth, 2 * groups])
    return g.op("Conv2D", g.input(x, shape=(*g.hide(x.shape)[:3], x.shape[3])), kernel, **attributes)


@case(
    "Conv2D",
    "DepthwiseConv2dNative",
    "Conv2DBackpropInput",
    "MaxPool",
    "AvgPool",
    "BiasAdd",
    onednn=True,
    sums=True,
)
def channels_first(g, r, op):
    x, layout = g.input(floats(r, [2, 3, 5, 6])), {"data_format": "NCHW"}
    if op == "BiasAdd":
        return g.op(op, x, floats(r, [3]), **layout)
    layout |= {"strides": [1, 1, 2, 2], "padding": "SAME"}
    if "Pool" in op:
        return g.op(op, x, ksize=[1, 1, 2, 3], **layout)
    if op == "Conv2DBackpropInput":
        return g.op(op, [2, 3, 10, 12], floats(r, [3, 2, 3, 3]), x, **layout)
    return g.op(op, x, floats(r, [3, 2, 3, 2]), **layout)


@case(phones=False, onednn=True, sums=True)
def dilated_volume(g, r):
    return g.op(
        "Conv3D", g.input(floats(r, [1, 5, 6, 7, 2])), floats(r, [2, 2, 2, 2, 3]), **window(r, 3, rates=2)
    )


@case("MaxPool", "MaxPoolV2", "Conv2DBackpropInput", sums=True)
def other_windows(g, r, op):
    x, strides = g.input(floats(r, [2, 4, 5, 2]) - 3), [1, 1, 1, 1]
    if op == "MaxPoolV2":
        return g.op(op, x, [1, 2, r.randint(1, 4), 1], strides, padding="SAME")
    explicit = {"strides": strides, "padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 0, 1, 1, 0, 0]}
    if op == "MaxPool":
        return g.op(op, x, ksize=[1, 2, 3, 1], **explicit)
    return g.op(op, [2, 4, 5, 3], floats(r, [2, 3, 3, 2]), x, **explicit)


@case("ResizeBilinear", "ResizeBicubic", sums=True)
@case("ResizeNearestNeighbor", "corners")
def resize(g, r, op):
    x, size = g.input(floats(r, [2, *r.randint(1, 12, 2), 2])), r.randint(1, 20, 2).astype(np.int32)
    size = pick(r, lambda: size, lambda: g.op("Shape", g.input(np.zeros(size))))()
    if op == "corners":
        return g.op("ResizeNearestNeighbor", x, size, align_corners=True)
    return g.op(op, x, size, half_pixel_centers=True)


@case()
def just_under_half_a_pixel(g, r):
    """In float32, 41 * (1 / 82) is the last number below a half."""
    return g.op("ResizeNearestNeighbor", g.input(floats(r, [1, 2, 2, 1])), [83, 83], align_corners=True)


@case("", "V2", "V3", "V4", "V5", "none-left", kernel=True)
def suppression(g, r, kind):
    """Boxes on a grid and three scores, so that overlaps meet the threshold and scores tie."""
    corners, sides = r.randint(0, 4, [40, 2]), r.choice([0, 1, 1, 1, 2, 2, 2], [40, 2])
    boxes = g.op("Cast", g.input(np.uint8(np.hstack([corners, corners + sides]))), DstT=FLOAT)
    scores, most, overlap = (
        g.input(r.randint(1, 4, 40) / 4),
        pick(r, 3, 30),
        pick(r, 0.5, 0.5, 0.25, 0.0, 1.0),
    )
    if not kind:
        return g.op("NonMaxSuppression", boxes, scores, most, iou_threshold=overlap)
    op = "NonMaxSuppression" + ("V3" if kind == "none-left" else kind)
    rest = {"V2": [], "V5": [0.25, 0.0], "none-left": [2.0]}.get(kind, [pick(r, 0.25, -np.inf)])
    padding = {"pad_to_max_output_size": flip(r)} if kind in ("V4", "V5") else {}
    return g.ops(op, boxes, scores, most, overlap, *rest, **padding)


@case(kernel=True, since=(1, 14))
def suppression_by_overlaps(g, r):
    overlaps, scores = g.input(r.randint(0, 13, [20, 20]) // 5 / 4), g.input(r.randint(1, 4, 20) / 4)
    return g.op("NonMaxSuppressionWithOverlaps", overlaps, scores, 9, pick(r, 0.25, 0.5), 0.25)


@case("known", "open", "unknown", "growing", "pushed", "bool")
def lists(g, r, kind):
    steps, element = r.randint(1, 4), sizes(r, 1, 2)
    x = floats(r, [steps, *element])
    dtype = {"element_dtype": BOOL if kind == "bool" else FLOAT}
    said = {"known": element, "open": [-1, *element[1:]]}.get(kind, -1)
    source = g.op("TensorListFromTensor", g.input(x > 0 if kind == "bool" else x), -1)
    if kind == "pushed":
        made = g.op("EmptyTensorList", said, -1, **dtype)
    else:
        made = g.op("TensorListReserve", said, 0 if kind == "growing" else steps + (kind == "known"), **dtype)

    def body(at, items):
        item = g.op("TensorListGetItem", g.held(source), at, g.held(g.const(-1)), **dtype)
        if kind == "pushed":
            return [g.op("TensorListPushBack", items, item)]
        return [g.op("TensorListSetItem", items, at, item, resize_if_index_out_of_bounds=kind == "growing")]

    (made,) = g.loop(steps, [made], body)
    return [g.op("TensorListStack", made, -1, **dtype), g.op("TensorListLength", made)]


@case("mapped", "ragged", "unset", "ranks", "read-back", "overwritten", "bytes")
def uneven_lists(g, r, kind):
    x = g.input(r.randint(0, 256, [3, 2]).astype(np.uint8 if kind == "bytes" else np.float32))
    dtype, count = {"element_dtype": g.dtypes[x]}, g.ops("Unpack", g.op("Shape", x), num=2)[0]
    rows = g.op("TensorListFromTensor", x, -1)
    if kind in ("mapped", "read-back"):

        def body(at, items):
            item = g.op("TensorListGetItem", g.held(rows), at, g.held(g.const(-1)), **dtype)
            items = g.op("TensorListSetItem", items, at, item)
            if kind == "read-back":
                first = g.op("TensorListGetItem", items, g.held(g.const(0)), g.held(g.const(-1)), **dtype)
                items = g.op("TensorListSetItem", items, at, g.op("Maximum", item, first))
            return [items]

        (made,) = g.loop(count, [g.op("TensorListReserve", -1, count, **dtype)], body)
        return g.op("TensorListStack", made, [2] if kind == "mapped" else -1, **dtype)
    flat = g.op("Reshape", x, [-1])
    some = g.op("Gather", flat, g.op("Reshape", g.op("Where", g.op("Cast", flat, DstT=BOOL)), [-1]))
    short = g.op("Gather", flat, [0])
    made = rows if kind == "overwritten" else g.op("TensorListReserve", -1, 3, **dtype)
    for at, item in enumerate({"unset": [x], "ranks": [x, some]}.get(kind, [short, some, flat])):
        made = g.op("TensorListSetItem", made, at, item)
    return [g.op("TensorListGetItem", made, at, -1, **dtype) for at in range(2)]


@case(rounding=3e-7)
def inside_a_branch(g, r):
    """The rewrite's constants must not run, or reach the Merge, when the branch is not taken."""
    predicate = g.input(np.array(flip(r)))
    x, masks = g.ops("Switch", g.input(floats(r, [2, 3])), predicate), g.ops("Switch", predicate, predicate)
    chosen = g.op("SelectV2", masks[0], x[0], g.op("Selu", x[0]))
    return g.op("Merge", [chosen, g.op("OnesLike", x[1])])


@case(rounding=3e-7)
def many_branches(g, r):
    index = g.input(np.int32(r.randint(-1, 4)))
    sides = g.ops("_SwitchN", g.input(floats(r, [3])), index, num_outs=3, name="fork")
    return g.op("Merge", [g.op(op, side) for op, side in zip(("Neg", "Tanh", "Square"), sides, strict=True)])


@case(phones=False)
def table(g, r):
    handle = g.op("HashTableV2", key_dtype=7, value_dtype=INT64, shared_name="words")
    fill = g.op("LookupTableImportV2", handle, np.array([b"a", b"bc"]), r.randint(0, 9, 2))
    return g.op(
        "LookupTableFindV2", handle, g.input(np.array([b"bc", b"?", b"a"])), np.int64(-1), after=[fill]
    )


@case(phones=False)
def table_with_no_old_kernel(g, r):
    handle = g.op("HashTableV2", key_dtype=INT32, value_dtype=FLOAT, shared_name="ids")
    fill = g.op("LookupTableImportV2", handle, np.int32([7, -3]), floats(r, [2]))
    return g.op("LookupTableFindV2", handle, g.input(np.int32([-3, 0, 7])), -1.0, after=[fill])


def lstm_inputs(g, r, steps):
    """An LSTM's inputs, for so many steps or for one. The state is large enough to be clipped."""
    batch, depth, cells = 2, r.randint(5, 8), 3
    x = g.input(floats(r, [*steps, batch, depth]))
    states = [g.input(floats(r, [batch, cells]) * 2) for _ in "ch"]
    weights = [floats(r, [depth + cells, 4 * cells]) / 2, *floats(r, [3, cells]), floats(r, [4 * cells])]
    return [x, *states, *weights]


@case("plain", "peephole", sums=True)
def lstm_cell(g, r, kind):
    traits = {"forget_bias": pick(r, 0.0, 1.0, -2.5), "cell_clip": pick(r, -1.0, 0.0, 0.7)}
    return g.ops("LSTMBlockCell", *lstm_inputs(g, r, []), use_peephole=kind == "peephole", **traits)


@case("BlockLSTM", "BlockLSTMV2", "shorter", "branch", sums=True)
def lstm_sequence(g, r, kind):
    x, *rest = lstm_inputs(g, r, [4])
    if kind == "branch":
        skipped, x = g.ops("Switch", x, g.op("Greater", g.op("Sum", x, [0, 1, 2]), 0.0))
        x = g.op("Identity", x)
    steps = g.ops("Unpack", g.op("Shape", x), num=3)[0]
    if kind == "shorter":
        steps = g.op("Minimum", g.op("Maximum", g.input(np.int32(r.randint(1, 4))), 0), steps)
    traits = {"use_peephole": flip(r), **pick(r, {}, {"cell_clip": 0.7})}
    op = "BlockLSTMV2" if kind == "BlockLSTMV2" else "BlockLSTM"
    results = g.ops(op, g.op("Cast", steps, DstT=INT64), x, *rest, **traits)
    if kind == "branch":
        return g.op("Merge", [results[6], g.op("Neg", skipped)])
    # Past the last step, the kernel writes only the state and the output.
    return [results[1], results[6]] if kind == "shorter" else results


@case(sums=True)
def loop_in_a_loop(g, r):
    x, *rest = (item if isinstance(item, str) else g.const(item) for item in lstm_inputs(g, r, [4]))
    steps = g.op("Cast", g.ops("Unpack", g.op("Shape", x), num=3)[0], DstT=INT64)

    def body(_, state):
        outputs = g.ops("BlockLSTM", g.held(steps), g.held(x), state, *map(g.held, rest[1:]))
        return [g.op("Sum", outputs[6], g.held(g.const(0)))]

    return g.loop(2, rest[:1], body)


@case("alone", "looped", sums=True)
def gru_cell(g, r, kind):
    x, state = g.input(floats(r, [2, 5])), g.input(floats(r, [2, 3]))
    weights = [g.const(floats(r, shape)) for shape in ([8, 6], [8, 3], [6], [3])]
    if kind == "alone":
        return g.ops("GRUBlockCell", x, state, *weights)
    return g.loop(3, [state], lambda _, h: g.ops("GRUBlockCell", g.held(x), h, *map(g.held, weights))[3:])


@case()
def parallel_stitch(g, r):
    x = g.input(floats(r, [5, 2], special=True))
    parts = g.op("Cast", g.op("Greater", g.input(floats(r, [5])), 0.0), DstT=INT32)
    rows = g.op("Range", 0, g.op("Size", parts), 1)
    indices, data = (g.ops("DynamicPartition", tensor, parts, num_partitions=2) for tensor in (rows, x))
    return g.op("ParallelDynamicStitch", indices, [data[0], g.op("Neg", data[1])])


@case("Sum", sums=True)
@case("Max", "Min", "Prod")
def segments(g, r, name):
    """Long runs, negative ids, and a last segment that is empty."""
    shape = pick(r, [19], [5, 6])
    ids = r.randint(-2, 4, shape).astype(pick(r, np.int32, np.int64))
    return g.op(f"UnsortedSegment{name}", g.input(floats(r, shape + sizes(r, 0, 2))), g.input(ids), 5)


@case("Sum", "Max", "Min", "Prod")
def integer_segments(g, r, name):
    """The ids are held in range, so that the limits of the data's dtype are tried too."""
    data = g.input(r.randint(-128, 128, [9, 2]).astype(pick(r, np.int32, np.uint8)))
    ids = g.op("Minimum", g.input(np.int32(r.randint(-1, 3, 9))), 2)
    return g.op(f"UnsortedSegment{name}", data, ids, g.op("Add", g.op("Size", ids), 3))


@case("float32", "int32", "uint8")
def nth_element(g, r, dtype):
    x = g.input(r.randint(0, 9, [*sizes(r, 0, 2), 7]).astype(dtype))
    return g.op("NthElement", x, g.input(np.int32(pick(r, 0, 3, 6))), reverse=flip(r))


def spectrum(g, r, length):
    """The RFFT of a signal that is two samples too long, scaled so that the spectrum is about 1."""
    x = floats(r, [*sizes(r, 0, 2), length + 2])
    signal = g.op("Mul", g.input(x, shape=(*g.hide(x.shape)[:-1], length + 2)), length**-0.5)
    return g.op("RFFT", signal, [length])


@case(1, 2, 15, 512, sums=True)
@case(131, 400, sums=True, rounding=5e-5)
@case(17000, sums=True, kernel=True)
def fourier(g, r, length):
    x = spectrum(g, r, length)
    return [g.op(op, x) for op in (("ComplexAbs",) if length == 512 else ("Real", "Imag"))]


@case("moved", "power", "odd", sums=True)
@case("filtered", sums=True, rounding=5e-5)
def spectra(g, r, kind):
    length = {"odd": 9, "filtered": 160}.get(kind, 8)
    x, bins = spectrum(g, r, length), length // 2 + 1
    if kind == "moved":
        both = g.op("ConcatV2", [x, g.op("Neg", x)], -1)
        return g.op("ComplexAbs", g.op("GatherV2", g.op("Reshape", both, [-1, bins]), [3, 1], 1))
    if kind == "power":
        return g.op("Cast", g.op("Mul", x, g.op("Conj", x)), DstT=FLOAT)
    gains = np.complex64(floats(r, [bins]) + 1j * floats(r, [bins]))
    mask = g.op("Cast", g.op("Tanh", g.op("Real", x)), DstT=COMPLEX64)
    return g.op("IRFFT", g.op("Mul", g.op("Mul", x, gains), mask), [length])


@case("window", "turned", sums=True)
def waves(g, r, kind):
    """Tables that are too long, or too roundabout, to be folded along the way."""
    if kind == "window":
        angles = g.op("Mul", g.op("Cast", g.op("Range", 0, 400, 1), DstT=FLOAT), 2 * np.pi / 400)
        return g.op(
            "Mul", g.input(floats(r, [2, 400]), shape=(None, 400)), g.op(pick(r, "Cos", "Sin"), angles)
        )
    turns = g.op("Exp", g.op("Complex", -0.5, g.op("Mul", g.op("Range", 0.0, 5.0, 1.0), -0.3)))
    return g.op("Real", g.op("Mul", spectrum(g, r, 8), turns))


@case()
def magnitude(g, r):
    return g.op("ComplexAbs", g.op("Complex", g.input(floats(r, [40])), g.input(floats(r, [40]))))


@case("XlaDynamicSlice", "XlaDynamicUpdateSlice", "ids", slim=True)
def dynamic_slices(g, r, kind):
    """The start may lie before the tensor, or so far in that the window would stick out."""
    shape, window, dtype = [5, 6, 4], [2, 3, 4], np.int32 if kind == "ids" else np.float32
    x, index = g.input(dtype(floats(r, shape) * 9), shape=shape), pick(r, np.int32, np.int64)
    start = g.input(index([r.randint(-2, 2), r.randint(2, 9), 1]), shape=(3,))
    if kind == "XlaDynamicSlice":
        return g.op(kind, x, start, index(window))
    return g.op("XlaDynamicUpdateSlice", x, g.input(dtype(floats(r, window) * 9)), start)


@case("mask", "scalar", slim=True)
def odd_updates(g, r, kind):
    shapes = ([], []) if kind == "scalar" else ([2, 7], [2, 1])
    x, update = (g.input(np.asarray(floats(r, shape) > 0), shape=tuple(shape)) for shape in shapes)
    start = g.input(np.int32(r.randint(-1, 9, len(shapes[0]))), shape=(len(shapes[0]),))
    return g.op("XlaDynamicUpdateSlice", x, update, start)
