"""Cases for products, normalisation, convolution and pooling, resizing, and the suppression of boxes."""

import numpy as np

from opkiln.graphs.ir.tensors import FLOAT, HALF
from rule_cases.drawing import case, flip, floats, pick, sizes, smaller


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
