"""Cases for integer arithmetic, and for dtypes that a runtime has no kernel for."""

import numpy as np

from opkiln.graphs.ir.tensors import FLOAT, INT32, INT64
from rule_cases.drawing import case, floats, pick, sizes

EXTREME = np.array([0, 1, -1, 2**24, 2**24 + 1, 2**31 - 1, 2**31 - 2, -(2**31), 7], np.int32)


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


@case("Max", "Min", "Sum", "Abs", "FloorDiv", "Less")
def short_integers(g, r, op):
    x = g.input(r.randint(-128, 128, [3, 4]).astype(pick(r, np.int8, np.int16)))
    other = () if op == "Abs" else (1,) if op in ("Max", "Min", "Sum") else (g.const(-7, g.dtypes[x]),)
    return g.op(op, x, *other)


@case("FloorDiv", "FloorMod", "Mod", "TruncateMod")
def sizes_divided(g, r, op):
    size = g.op("Size", g.input(floats(r, sizes(r, 2, 3))))
    return g.op(op, g.op("Mul", size, [1, -1, 5, -5, 0]), pick(r, 3, -3, 7))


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
