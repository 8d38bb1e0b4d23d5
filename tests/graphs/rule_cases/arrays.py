"""Cases for ops that gather, pad, broadcast, slice or scatter, and for segments and lookup tables."""

import numpy as np

from opkiln.graphs.ir.tensors import FLOAT, INT32, INT64
from rule_cases.drawing import case, flip, floats, pick, sizes, smaller


@case(kernel=True)
def flatten(g, r):
    x = g.input(floats(r, [2, 3, 4]))
    return g.op("Reshape", x, g.op("Pack", [g.ops("Unpack", g.op("Shape", x), num=3)[0], -1]))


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
