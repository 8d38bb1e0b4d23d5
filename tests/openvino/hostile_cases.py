"""Small graphs, each with the values on which OpenVINO's own kernels are likeliest to be wrong."""

import numpy as np

from opkiln.graphs.ir.tensors import BOOL, DOUBLE, FLOAT, INT32, INT64, dtype_number

#: Each makes a graph in a Maker and returns its outputs.
EXACT, GUARDED, REFUSED = {}, {}, {}
f32 = np.float32


def integers(dtype, most=2**31 - 1):
    limits, random = np.iinfo(dtype), np.random.RandomState(0)
    sizes = [0, 1, 2, 3, 7, 41, 127, 200, 255, 1000, 46341, 65535, 2**22, 2**24 - 1, 2**24 + 1, 123456789]
    sizes += [most - 129, most - 1, most, most + 1, *random.randint(0, 2 ** random.randint(1, 32, 24))]
    low, high = max(limits.min, -most - 1), min(limits.max, most)
    return np.array(sorted({low, *(x for size in sizes for x in (size, -size) if low <= x <= high)}), dtype)


def floats(most=3e38):
    sizes = [0, 1e-30, 1e-10, 1e-4, 0.1, 0.49999997, 0.5, 0.7, 1, 2.5, 41, 47, 88.5, 8388609, 1e9, 1e19, 3e38]
    return f32(sorted({x for size in sizes for x in (size, -size) if size <= most}))


def pairs(first, second=None):
    return [side.ravel() for side in np.meshgrid(first, first if second is None else second)]


def each(m, ops, *operands, **attributes):
    return [m.op(op, *operands, **attributes) for op in ops.split()]


def of_dtypes(*dtypes):
    def register(make):
        for dtype in dtypes:
            EXACT[f"{make.__name__} {dtype}"] = lambda m, dtype=dtype: make(m, np.dtype(dtype))

    return register


def case(table, *words):
    """`words` are in the refusal or the warning."""
    return lambda make: table.update({make.__name__: (make, *words) if words else make})


def widened(m, array, dtype):
    """An input of `dtype` that the graph shows to fit 32 bits."""
    if dtype.itemsize < 8:
        return m.input(array.astype(dtype))
    return m.op("Cast", m.input(array.astype(np.int32)), DstT=INT64)


def narrowed(m, tensors):
    return [m.op("Cast", tensor, DstT=INT32) for tensor in tensors]


@of_dtypes("int32", "int64", "uint8", "int16")
def division(m, dtype):
    x, y = pairs(integers(dtype))
    valid = (y != 0) & ~((y == -1) & (x == x.min()))
    ops = "FloorDiv FloorMod Div TruncateDiv" + (" Mod TruncateMod" if dtype.itemsize > 2 else "")
    return narrowed(m, each(m, ops, widened(m, x[valid], dtype), widened(m, y[valid], dtype)))


@case(EXACT)
def division_near_multiples(m):
    random = np.random.RandomState(0)
    y = random.randint(1, 2 ** random.randint(1, 32, 20000).astype(np.int64) - 1 + 1)
    x = random.randint(-(2**31), 2**31, len(y)) // y * y + random.randint(-1, 2, len(y))
    y *= random.choice([-1, 1], len(y))
    x = m.input(x.clip(1 - 2**31, 2**31 - 1).astype(np.int32))
    by_constants = [m.op(op, x, divisor) for op in ("FloorMod", "Div") for divisor in (41, -1000, 2**31 - 1)]
    return [*each(m, "FloorDiv FloorMod", x, m.input(y.astype(np.int32))), *by_constants]


@case(EXACT)
def small_divisions_are_left_alone(m):
    random = np.random.RandomState(0)
    y = random.randint(1, 2 ** random.randint(1, 23, 20000))
    x = random.randint(-(2**22), 2**22, len(y)) // y * y + random.randint(-1, 2, len(y))
    x, y = (m.op("ClipByValue", m.input(side.astype(np.int32)), -(2**22), 2**22) for side in (x, y))
    return [*each(m, "FloorDiv FloorMod Div Mod TruncateMod", x, y), *each(m, "FloorDiv FloorMod", x, 41)]


@of_dtypes("int32", "uint8", "int8", "int16")
def arithmetic(m, dtype):
    x, y = map(m.input, pairs(integers(dtype)))
    results = each(m, "AddV2 Sub Mul Maximum Minimum BitwiseXor LeftShift RightShift", x, y)
    results += each(m, "Square Relu" + (" Neg Abs" if dtype.kind == "i" else ""), x)
    chained = m.op("Greater", m.op("Mul", results[0], results[1]), y)
    return [*results, chained, *each(m, "Less Equal", x, y), m.op("Cast", results[2], DstT=FLOAT)]


@of_dtypes("int32", "int64", "uint8")
def reductions(m, dtype):
    x = widened(m, np.random.RandomState(0).choice(integers(dtype), (5, 40, 3)), dtype)
    results = [tensor for axes in ([1], [0, -1]) for tensor in each(m, "Sum Max Min Prod", x, axes)]
    results += each(m, "Sum Max", x, 2, keep_dims=True)
    return [*narrowed(m, results), *each(m, "ArgMax ArgMin", x, 1)]


@case(EXACT)
def reductions_of_nothing(m):
    return each(m, "Sum Max Min", m.input(np.zeros((2, 0), np.int32), shape=(None, None)), 1)


@case(EXACT)
def means(m):
    random = np.random.RandomState(0)
    pixels = m.input(random.randint(100, 256, (3, 40)).astype(np.uint8))
    large = m.op(
        "ClipByValue", m.input(random.randint(-(2**26), 2**26, (50, 7)).astype(np.int32)), -(2**26), 2**26
    )
    return [m.op("Mean", pixels, 1), m.op("Mean", large, -1)]


@case(EXACT)
def moves(m):
    x = m.input(np.random.RandomState(0).choice(integers("int32"), (4, 6)))
    image = m.op("Reshape", x, [1, -1, 6, 1])
    return [
        m.op("ReverseV2", x, [1]),
        m.op("ReverseSequence", x, m.input(np.int32([6, 2, 0, 5])), seq_dim=1),
        m.op("PadV2", x, [[1, 0], [0, 2]], 123456789),
        m.op("MatrixBandPart", x, 1, 0),
        m.op("ResizeNearestNeighbor", image, [7, 7]),
        m.op("MatMul", x, x, transpose_b=True),
        m.op("Cumsum", x, 1),
        m.op("Round", x),
        *m.ops("TopKV2", x, 3),
    ]


@case(EXACT)
def integers_beside_float_kernels(m):
    values = integers("int32")
    x, score = m.input(values), m.input(np.linspace(-1, 1, len(values)))
    small = m.op("ClipByValue", m.input(np.full((len(values), 3), 3, np.int32)), 0, 9)
    wide = m.op("Cast", small, DstT=INT64)
    reduced = [*each(m, "Max Min Sum Prod Mean", small, 1), *narrowed(m, each(m, "Max", wide, 1))]
    return [
        *each(m, "Select SelectV2", m.op("Greater", score, 0.0), x, m.op("Neg", x)),
        m.op("Select", m.op("IsNan", score), small, m.op("Mul", small, 123456789)),
        *(m.op("Mul", tensor, 123456789) for tensor in reduced),
    ]


@case(EXACT)
def powers(m):
    x, y = map(m.input, pairs(np.int32([-11, -1, 0, 2, 3, 11, 46341]), np.int32([0, 1, 2, 7, 8, 9, 33])))
    return [m.op("Pow", x, m.op("Minimum", y, 40)), m.op("Pow", x, 7)]


@case(EXACT)
def casts(m):
    x = m.op("AddV2", m.input(integers("int32")), 0 * integers("int32") + 1)
    cast = [m.op("Cast", x, DstT=dtype_number(name)) for name in ("uint8", "int8", "int16", "uint16", "bool")]
    return [*cast, *(m.op("AddV2", tensor, 1) for tensor in narrowed(m, cast))]


@case(EXACT)
def all_of_int64_as_a_float_or_in_a_comparison(m):
    x = m.input(
        np.int64([0, 5, 6, -7, 2**31 - 1, 2**31, -(2**31) - 1, 2**32, 2**32 + 5, 2**63 - 1, -(2**63)])
    )
    moved = m.op("ExpandDims", m.op("Tile", x, [2]), 1)
    compared = each(m, "Equal NotEqual Greater LessEqual", moved, 5)
    joined = m.op("ConcatV2", [m.op("ReverseV2", x, [0]), m.const(np.int64([2**40]))], 0)
    compared += [m.op("Greater", joined, 5), m.op("Cast", joined, DstT=FLOAT)]
    return [m.op("Cast", moved, DstT=FLOAT), m.op("Cast", x, DstT=FLOAT), *compared]


@case(EXACT)
def the_low_bits_of_int64(m):
    x = m.input(np.int64([0, 5, -7, 2**31, 2**40 + 3, 2**63 - 1]))
    return narrowed(m, [m.op("AddV2", m.op("Mul", x, 2654435761), 2**40 + 9)])


@case(EXACT)
def int64_ids_sizes_and_positions(m):
    ids, table = m.input(np.int64([[3, 0], [1, 2]])), np.arange(15, dtype=f32).reshape(5, 3)
    rows = m.op("GatherV2", table, m.op("AddV2", ids, 1), 0)
    size = m.op("Shape", rows, out_type=INT64)
    return [m.op("Reshape", rows, m.op("GatherV2", size, [1, 0, 2], 0)), size, m.op("ArgMax", rows, 2)]


@case(EXACT)
def float_quotients(m):
    counts, divisors = pairs(np.arange(-50, 300, dtype=f32), f32([0.1, 0.7, 3, 41, 47, 55, 255, 1e-4, -41]))
    products = counts * divisors
    x = m.input(np.concatenate([products, np.nextafter(products + f32(1e-20), f32(0))]))
    y = m.input(np.tile(divisors, 2))
    steps = [m.op("Floor", m.op("RealDiv", x, y)), m.op("Cast", m.op("RealDiv", x, 41.0), DstT=INT32)]
    return [
        *steps,
        m.op("FloorDiv", x, y),
        m.op("FloorDiv", x, 0.1),
        m.op("Less", m.op("RealDiv", x, 47.0), 1.0),
    ]


@case(EXACT)
def float_remainders(m):
    multiples = np.outer(
        np.random.RandomState(0).randint(-(2**17), 2**17, 200) >> np.arange(200) % 17, [41, 0.7]
    )
    x = m.input(np.concatenate([floats(), multiples.ravel(), multiples.ravel() * 2**20]))
    return [tensor for y in (0.7, -41.0, 1.0, 360.0) for tensor in each(m, "FloorMod Mod", x, y)]


@case(EXACT)
def float_remainders_of_two_inputs(m):
    x, y = pairs(floats(1e19), floats(1e19)[floats(1e19) != 0])
    return m.op("FloorMod", m.input(x), m.input(y))


@case(EXACT)
def exponentials_and_logarithms(m):
    x = m.input(floats(89))
    return [*each(m, "Exp Expm1", x), m.op("Log1p", m.op("Abs", x))]


@case(EXACT)
def local_response(m):
    random = np.random.RandomState(0)
    x = m.input(random.randn(2, 3, 3, 24) * 10.0 ** random.randint(-2, 12, (2, 3, 3, 24)))
    return [m.op("LRN", x, depth_radius=2, alpha=1e-4, beta=0.75), m.op("LRN", x, bias=2.0)]


@case(EXACT)
def rounding(m):
    halves = m.input(np.arange(-600, 600, dtype=f32) / 4)
    return [
        *each(m, "Round Rint Floor Ceil Sign", halves),
        m.op("Cast", halves, DstT=INT32),
        m.op("Bucketize", halves, boundaries=[-1.0, 0.0, 0.25]),
        m.op("FakeQuantWithMinMaxArgs", halves, min=-128.0, max=127.0),
        m.op("FakeQuantWithMinMaxVars", halves, -3.5, 4.0, num_bits=4),
    ]


@case(EXACT)
def ties(m):
    x = m.input(np.random.RandomState(0).randint(0, 3, (19, 300)).astype(f32))
    tops = [tensor for count in (1, 3, 300) for tensor in m.ops("TopKV2", x, count)]
    return [*tops, *each(m, "ArgMax ArgMin", x, 0), *each(m, "ArgMax ArgMin", x, 1)]


@case(EXACT)
def suppression(m):
    random = np.random.RandomState(0)
    corners = random.randint(0, 6, (40, 2))
    boxes = m.input(np.concatenate([corners, corners + random.randint(1, 3, (40, 2))], 1).astype(f32))
    scores, given = m.input(random.randint(-1, 3, 40).astype(f32) / 2), m.input(f32(0.25))
    return [
        *(m.op("NonMaxSuppressionV3", boxes, scores, 40, overlap, 0.0) for overlap in (0.0, 0.5, 1.0, given)),
        m.op("NonMaxSuppressionV2", boxes, scores, 40, 0.25),
        m.op("NonMaxSuppression", boxes, scores, 40, iou_threshold=0.5),
        *m.ops("NonMaxSuppressionV4", boxes, scores, 40, 0.5, -1.0, pad_to_max_output_size=True),
        *m.ops("NonMaxSuppressionV5", boxes, scores, 40, 0.5, 0.0, 0.0),
    ]


@case(EXACT)
def equal_indices(m):
    indices = m.input(np.int32([[1], [1], [0]]))
    return [m.op("ScatterNd", indices, m.input(dtype([1, 2, 4])), [3]) for dtype in (f32, np.int32)]


@case(EXACT)
def in_a_loop(m):
    def body(counter, x):
        return [m.op("FloorMod", m.op("Mul", x, m.held(m.const(16807))), m.held(m.const(2**31 - 1)))]

    return m.loop(3, [m.input(integers("int32"))], body)


@case(GUARDED, "-2147483648 to 2147483647")
def an_id_modulo_a_size(m):
    return m.op("GatherV2", np.arange(1000, dtype=f32), m.op("FloorMod", m.input(integers("int64")), 1000), 0)


@case(GUARDED, "-2000000000 to 1999999999")
def one_more(m):
    return m.op("AddV2", m.input(integers("int64", 1999999999)), 1)


@case(GUARDED, "-1000000000 to 999999999")
def a_difference(m):
    return m.op("Sub", *map(m.input, pairs(integers("int64", 999999999))))


@case(GUARDED, "-2147483648 to 2147483647")
def one_hot(m):
    return m.op("OneHot", m.input(np.int64([-1, 0, 3, 2**31 - 1])), 4, f32(1), f32(0))


@case(GUARDED, "-2147483648 to 2147483647")
def a_float_as_int64(m):
    return m.op("Cast", m.input(floats(1e9)), DstT=INT64)


@case(REFUSED, 'Sum "culprit" may give an int64 beyond 32 bits')
def a_sum_of_squared_pixels(m):
    pixels = m.op("Cast", m.input(np.uint8([1])), DstT=INT64)
    return m.op("Cast", m.op("Sum", m.op("Square", pixels), 0, name="culprit"), DstT=FLOAT)


@case(REFUSED, 'Mul "culprit" may give an int64 beyond 32 bits')
def a_hash(m):
    return m.op("FloorMod", m.op("AddV2", m.op("Mul", m.input(np.int64([1])), 31, name="culprit"), 7), 1000)


@case(REFUSED, 'Mean "culprit" cannot be made exact in OpenVINO: its sum may not fit')
def a_mean_of_any_int32(m):
    return m.op("Mean", m.input(np.int32([1])), 0, name="culprit")


@case(REFUSED, 'MaxPool "culprit" cannot be made exact in OpenVINO: OpenVINO computes it in float32')
def pooled_integers(m):
    image = m.input(np.ones((1, 2, 2, 1), np.int32))
    return m.op("MaxPool", image, ksize=[1, 2, 2, 1], strides=[1] * 4, padding="VALID", name="culprit")


@case(REFUSED, 'Floor "culprit" cannot be made exact in OpenVINO: OpenVINO holds float64 in 32 bits')
def the_floor_of_a_float64(m):
    seconds = m.op("Cast", m.input(np.int32([1])), DstT=DOUBLE)
    return m.op("Cast", m.op("Floor", m.op("RealDiv", seconds, 60.0), name="culprit"), DstT=BOOL)
