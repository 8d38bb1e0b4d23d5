"""Tiny graphs that find out what a release's kernels really do.

A kernel may be registered and still refuse a rank, a layout or a negative axis, or compute something
else. `add-release` runs each probe in the real runtime and lists the failures in the release's table;
`limits.py` and the rules' `mends.py` and `cautions.py` find the nodes that they concern.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.messages import GraphDef
from opkiln.graphs.ir.tensors import FLOAT, HALF, INT8, INT32, INT64, UINT8, UINT16, Array, dtype_of

OUTPUT = "probe:0"


@dataclass(frozen=True)
class Probe:
    name: str
    graph: GraphDef
    feeds: dict[str, Array]
    expected: Array

    def is_passed_by(self, got: Array | None) -> bool:
        if got is None or got.shape != self.expected.shape:
            return False
        return bool(np.allclose(got, self.expected, rtol=1e-4, atol=0, equal_nan=True))


def _probe(name: str, op: str, inputs: list[Any], expected: Any, **attributes: Any) -> Probe:
    graph = GraphDef()
    graph.versions.producer = 21
    feeds = {}
    for index, value in enumerate(inputs):
        array = value if isinstance(value, np.ndarray) else np.array(value, np.int32)
        attrs.put(graph.node.add(name=f"x{index}", op="Placeholder"), "dtype", "type", dtype_of(array))
        feeds[f"x{index}:0"] = array
    node = graph.node.add(name="probe", op=op, input=list(feeds))
    kinds = {str: "string", bool: "bool", int: "int", float: "float", list: "list(int)"}
    for key, value in {"T": FLOAT, **attributes}.items():
        if value is not None:
            attrs.put(node, key, "type" if "T" in key else kinds[type(value)], value)
    return Probe(name, graph, feeds, np.asarray(expected))


def _count(*shape: int) -> Array:
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def _ones(*shape: int) -> Array:
    return np.ones(shape, np.float32)


def probes() -> Iterator[Probe]:
    table, cube = _count(2, 3), _count(2, 2, 2)
    yield _probe("unknown-attrs", "Neg", [table], -table, attr_from_the_future=1)
    yield _probe("softmax-rank", "Softmax", [_ones(2, 2, 2)], _ones(2, 2, 2) / 2)
    yield _probe("negative-perm", "Transpose", [table, [-1, 0]], table.T)
    for name, dtype, number in (("int8", np.int8, INT8), ("uint16", np.uint16, UINT16)):
        yield _probe(f"tile-{name}", "Tile", [table.astype(dtype), [1, 2]], np.tile(table, (1, 2)), T=number)
    wide = np.array([[0, 1], [0, 0]], np.int64)
    yield _probe("int64-indices:Pad", "Pad", [table, wide], np.pad(table, wide), Tpaddings=INT64)
    yield _probe("int64-indices:ArgMax", "ArgMax", [table, np.array(1, np.int64)], [2, 2], Tidx=INT64)
    yield _probe("negative-axis:ArgMax", "ArgMax", [table, -1], [2, 2])
    yield _probe("negative-axis:Cumsum", "Cumsum", [table, -1], table.cumsum(-1))
    yield _probe("negative-axis:ConcatV2", "ConcatV2", [table, table, -1], np.hstack([table, table]), N=2)
    yield _probe("negative-axis:Split", "Split", [-1, cube], cube[..., :1], num_split=2)
    yield _probe("negative-axis:SplitV", "SplitV", [cube, [1, 1], -1], cube[..., :1], num_split=2, Tlen=INT32)
    yield _probe("negative-axis:ReverseV2", "ReverseV2", [table, [-1]], table[:, ::-1])
    batched = {"T": None, "Tparams": FLOAT, "Tindices": INT32, "Taxis": INT32, "batch_dims": 1}
    yield _probe("batch-gather", "GatherV2", [table, [[2], [0]], 1], [[2], [3]], **batched)
    yield _probe("batch-gather-whole", "GatherV2", [table, [2, 0], 1], [2, 3], **batched)
    yield _probe("empty-einsum", "Einsum", [_ones(0, 3)], _ones(3, 0), equation="ab->ba", N=1)
    yield _probe("norm-of-one", "EuclideanNorm", [-_ones(2, 1), 1], [1, 1])
    corners = np.array([0, 1, 1, 2], np.float32).reshape(1, 1, 4, 1)
    yield _probe(
        "nearest-corners", "ResizeNearestNeighbor", [_count(1, 1, 3, 1), [1, 4]], corners, align_corners=True
    )
    yield from _windows()
    yield from _edges()
    yield from _not_finite()


def _floats(*values: Any) -> Array:
    return np.array(values, np.float32)


def _each(name: str, op: str, given: list[float], expected: float, **attributes: Any) -> Probe:
    """A probe of an element-wise op, with enough elements to reach its vectorised code."""
    inputs = [np.full(64, value, np.float32) for value in given]
    return _probe(name, op, inputs, np.full(64, expected), **attributes)


def _edges() -> Iterator[Probe]:
    """Finite values on which kernels have differed: ties, thresholds, and the ends of each dtype."""
    apart, halves = _floats(*([at, 0, at + 1, 1] for at in range(40))), _floats([0, 0, 1, 2], [0, 0, 1, 1])
    op, half = "NonMaxSuppression", {"T": None, "iou_threshold": 0.5}
    yield _probe("suppression-ties", op, [apart, _ones(40), 40], _count(40), **half)
    yield _probe("suppression-threshold", op, [halves, _floats(2, 1), 2], [0, 1], **half)
    yield _probe("unsorted-top", "TopKV2", [_count(9), 5], [4, 5, 7, 6, 8], sorted=False)
    yield _each("cast-saturates", "Cast", [300], 255, T=None, SrcT=FLOAT, DstT=UINT8)
    yield _probe("floor-div", "FloorDiv", [[2**31 - 1], [-3]], [(2**31 - 1) // -3], T=INT32)
    yield _each("floor-mod", "FloorMod", [1, -1e9], 1 - 1e9)
    yield _probe("round-integers", "Round", [[1]], [1], T=INT32)
    yield _probe("integer-mean", "Mean", [[2**31 - 1] * 2, 0], 2**31 - 1, T=INT32)
    yield _probe("half-sum", "Sum", [np.ones((2, 5000), np.float16), 1], [5000, 5000], T=HALF)
    start, limit, step = (np.array(value, np.float32) for value in (1e4, 1e4 + 300, 0.01))
    yield _probe(
        "float-range", "Range", [start, limit, step], start + _count(30000) * step, T=None, Tidx=FLOAT
    )
    yield _each("large-angle:Sin", "Sin", [3e9], math.sin(3e9))
    yield _each("large-angle:Cos", "Cos", [3e9], math.cos(3e9))
    yield _each("large-exp", "Exp", [88.5], math.exp(88.5))
    yield _each("large-expm1", "Expm1", [88.5], math.exp(88.5))
    yield _each("extreme-roots", "Sqrt", [3e38], math.sqrt(3e38))
    yield _each("small-sigmoid", "Sigmoid", [-30], math.exp(-30))
    zero = np.zeros((), np.float32)
    yield _probe("no-levels", "FakeQuantWithMinMaxVars", [_ones(2), zero, zero], [0, 0], T=None)
    yield _probe("negative-segment", "UnsortedSegmentSum", [_count(2), [-1, 0], 1], [1], Tindices=INT32)
    pulse = np.float32(_count(30000) == 29999)
    yield _probe("fourier-drift", "RFFT", [pulse, [pulse.size]], np.fft.rfft(pulse), T=None)
    yield _probe("empty-reshape", "Reshape", [_ones(0, 2, 3), [0, -1]], _ones(0, 6))


def _not_finite() -> Iterator[Probe]:
    nan, inf = math.nan, math.inf
    for op, given, expected in (
        ("Digamma", [-1], nan),
        ("Log", [inf], inf),
        ("Maximum", [0, nan], nan),
        ("Sign", [nan], nan),
        ("Sqrt", [inf], inf),
        ("Tanh", [nan], nan),
    ):
        yield _each(f"not-finite:{op}", op, list(given), expected)
    row = _floats([nan, *range(39)])
    yield _probe("not-finite:Max", "Max", [row[:, ::-1], 1], [nan])
    op = "UnsortedSegmentMax"
    yield _probe(f"not-finite:{op}", op, [_floats(nan, 1, nan), [0, 0, 1], 2], [nan, nan], Tindices=INT32)
    yield _probe("not-finite:RFFT", "RFFT", [_floats(inf, 0, 0), [3]], [inf, inf], T=None)
    yield _probe("not-finite:Softmax", "Softmax", [row], row * nan)
    yield _probe("not-finite:TopKV2", "TopKV2", [_floats([nan] * 40, row[0]), 1], [[nan], [38]])


def _windows() -> Iterator[Probe]:
    plain: dict[str, Any] = {"strides": [1, 1, 1, 1], "padding": "VALID"}
    row, pair = _count(1, 1, 3, 1), _ones(1, 2, 1, 1)
    dilated = {**plain, "dilations": [1, 1, 2, 1]}
    yield _probe("grouped-conv", "Conv2D", [_count(1, 1, 1, 4), _ones(1, 1, 2, 2)], [[[[1, 5]]]], **plain)
    for op in ("Conv2D", "DepthwiseConv2dNative"):
        yield _probe(f"dilation:{op}", op, [row, pair], [[[[2]]]], **dilated)
    spread = [[[[1], [0], [1]]]]
    op = "Conv2DBackpropInput"
    yield _probe(f"dilation:{op}", op, [[1, 1, 3, 1], pair, _ones(1, 1, 1, 1)], spread, **dilated)
    volume = {"strides": [1] * 5, "padding": "VALID", "dilations": [1, 1, 1, 2, 1]}
    yield _probe("dilation:Conv3D", "Conv3D", [row[None], pair[None]], [[[[[2]]]]], **volume)

    image, first = _count(1, 2, 1, 2), {**plain, "data_format": "NCHW"}
    yield _probe("channels-first:Conv2D", "Conv2D", [image, _ones(1, 1, 2, 1)], [[[[2, 4]]]], **first)
    yield _probe("channels-first:MaxPool", "MaxPool", [image], [[[[1]], [[3]]]], ksize=[1, 1, 1, 2], **first)
    biased = image + _count(2, 1, 1)
    yield _probe("channels-first:BiasAdd", "BiasAdd", [image, _count(2)], biased, data_format="NCHW")
    statistics = [_ones(2), _count(2), _count(2), _ones(2)]
    yield _probe(
        "channels-first:FusedBatchNorm", "FusedBatchNorm", [image, *statistics], image,
        data_format="NCHW", is_training=False,
    )  # fmt: skip
    padded = {**plain, "padding": "EXPLICIT", "explicit_paddings": [0, 0, 0, 0, 1, 0, 0, 0]}
    yield _probe("explicit-padding:MaxPool", "MaxPool", [row], row, ksize=[1, 1, 2, 1], **padded)
