"""Find the node that would refuse its inputs' shapes. `shapes` infers them, and takes them to be legal."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from opkiln.graphs.ir import attrs, shapes
from opkiln.graphs.ir.facts import Facts
from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.net import MALFORMED
from opkiln.graphs.ir.order import op_set
from opkiln.graphs.ir.tensors import VARIANT, Shape
from opkiln.graphs.ir.values import slice_flags

_CONVOLUTIONS = op_set("Conv2D Conv3D DepthwiseConv2dNative")
_WINDOWS = _CONVOLUTIONS | op_set("AvgPool AvgPool3D MaxPool MaxPool3D")
_BROADCAST = op_set("""
    Add AddV2 Div DivNoNan Equal FloorDiv FloorMod Greater GreaterEqual Less LessEqual LogicalAnd LogicalOr
    Maximum Minimum Mul NotEqual Pow RealDiv SelectV2 SquaredDifference Sub
""")
_REDUCTIONS = op_set("All Any ArgMax ArgMin Cumsum Max Mean Min Prod ReverseV2 Sum")
_IMAGES = op_set("""
    CropAndResize DepthToSpace Dilation2D ExtractImagePatches FusedBatchNorm FusedBatchNormV2 LRN MaxPoolV2
    MaxPoolWithArgmax ResizeArea ResizeBicubic ResizeBilinear ResizeNearestNeighbor SpaceToDepth
""")
_RANKS = dict.fromkeys(_IMAGES, 4) | {"AudioSpectrogram": 2, "Mfcc": 3, "EncodeJpeg": 3, "EncodePng": 3}
_LEAST_RANKS = dict.fromkeys(op_set("Gather GatherV2 LogSoftmax RFFT Softmax TensorListFromTensor"), 1)
_LEAST_RANKS |= {"FusedBatchNormV3": 4, "ReverseSequence": 2, "MatrixBandPart": 2}
#: For each operand of a product, the attrs that may transpose it.
_TURNS = (("transpose_a", "adj_x"), ("transpose_b", "adj_y"))


@dataclass(frozen=True)
class Clash:
    """A size that a node gets, and the one that it wants. Both are 0 if the rank is at fault."""

    got: int = 0
    wants: int = 0


#: One demand of a node: a Clash if it is not met.
_Demands = Iterator[Clash | None]


def first_clash(net: Facts, node: NodeDef, inputs: list[str]) -> tuple[int, Clash] | None:
    """The first of a node's demands that is not met, with its number. What is unknown meets any."""
    try:
        for number, clash in enumerate(_demands(net, node, inputs, [net.shape(t) for t in inputs])):
            if clash:
                return number, clash
    except MALFORMED:
        return None
    return None


def exact_shape(net: Facts, node: NodeDef, inputs: list[str]) -> Shape:
    """The sizes of some results that `shapes` leaves open. It may raise, as `shapes.infer` does."""
    given: Any = net.shape(inputs[0])
    match node.op:
        case "AudioSpectrogram":
            window = net.attr(node, "window_size")
            frames = max(0, 1 + (given[0] - window) // net.attr(node, "stride"))
            return (given[1], frames, 2 ** (window - 1).bit_length() // 2 + 1)
        case "Mfcc":
            return (*given[:2], net.attr(node, "dct_coefficient_count"))
        case "ComplexAbs" | "Real" | "Imag":
            return tuple(given)
        case "RFFT":
            return (*given[:-1], net.integers(inputs[1])[0] // 2 + 1)
        case "DepthToSpace" if not net.is_channels_first(node):
            block = net.attr(node, "block_size")
            return (given[0], given[1] * block, given[2] * block, given[3] // block**2)
        case "SpaceToDepth" if not net.is_channels_first(node):
            block = net.attr(node, "block_size")
            return (given[0], given[1] // block, given[2] // block, given[3] * block**2)
        case "SpaceToBatchND":
            blocks, sizes = net.integers(inputs[1]), _padded(net, given, inputs[2])
            inner = [size // block for size, block in zip(sizes, blocks, strict=True)]
            return (given[0] * math.prod(blocks), *inner, *given[1 + len(blocks) :])
        case "BatchToSpaceND":
            blocks, crops = net.integers(inputs[1]), net.integers(inputs[2])
            inner = [
                given[1 + at] * block - sum(crops[2 * at : 2 * at + 2]) for at, block in enumerate(blocks)
            ]
            return (given[0] // math.prod(blocks), *inner, *given[1 + len(blocks) :])
    return None


def _demands(net: Facts, node: NodeDef, inputs: list[str], given: list[Any]) -> _Demands:
    op = node.op
    if op in _RANKS:
        yield _rank(given[0], _RANKS[op])
    if op in _LEAST_RANKS:
        yield _least_rank(given[0], _LEAST_RANKS[op])
    if op in _WINDOWS:
        yield from _window(net, node, inputs, given)
    elif op in _BROADCAST:
        for first, second in zip(given[-2][::-1], given[-1][::-1], strict=False):
            yield None if 1 in (first, second) else _operands(net, inputs[-2], first, second)
    elif op in _REDUCTIONS:
        yield _has_axes(given[0], net.integers(inputs[1]))
    elif "MatMul" in op or op.startswith(("BiasAdd", "FusedBatchNorm", "Conv2DBackpropInput")):
        yield from _layer(net, node, inputs, given)
    else:
        yield from _array(net, node, inputs, given)
    for port, recorded in enumerate(attrs.recorded_shapes(node)):
        if recorded is not None and net.dtype(f"{node.name}:{port}") != VARIANT:
            yield from _equal_shapes(net.shape(f"{node.name}:{port}"), recorded)


def _window(net: Facts, node: NodeDef, inputs: list[str], given: list[Any]) -> _Demands:
    yield _rank(given[0], len(net.attr(node, "strides")))
    if node.op in _CONVOLUTIONS:
        yield _equal(given[0][1 if net.is_channels_first(node) else -1], given[1][-2])
    for size in shapes.infer(net, node, inputs)[0] or ():
        yield _at_least(size, 1)


def _layer(net: Facts, node: NodeDef, inputs: list[str], given: list[Any]) -> _Demands:
    channel = 1 if net.is_channels_first(node) else -1
    if "MatMul" in node.op:
        for shape in given[:2]:
            yield _rank(shape, 2) if node.op == "MatMul" else _least_rank(shape, 2)
        is_turned = [net.attr(node, a) or net.attr(node, b) for a, b in _TURNS]
        left, right = given[0][-2 if is_turned[0] else -1], given[1][-1 if is_turned[1] else -2]
        yield _operands(net, inputs[0], left, right)
    elif node.op == "Conv2DBackpropInput":
        yield _rank(given[2], 4)
        yield _equal(given[2][channel], given[1][-1])
        result = net.shape(node.name) or ()
        yield _equal(given[2][0], result[0])
        for axis, width in zip((2, 3) if channel == 1 else (1, 2), given[1], strict=False):
            lost = 0 if net.attr(node, "padding") == "SAME" else width - 1
            yield _equal(
                given[2][axis], -((lost - int(result[axis] or 0)) // net.attr(node, "strides")[axis])
            )
    else:
        yield _least_rank(given[0], 2)
        yield _equal(given[0][channel], given[1][0])


def _array(net: Facts, node: NodeDef, inputs: list[str], given: list[Any]) -> _Demands:
    first = given[0]
    match node.op:
        case "Reshape":
            asked, count = net.integers(inputs[1]), math.prod(first)
            fixed = math.prod(size for size in asked if size != -1)
            if -1 not in asked:
                yield _equal(count, fixed)
            else:
                yield Clash(count // first[0] if len(first) > 1 else count, fixed) if count % fixed else None
        case "AddN" | "Pack":
            for shape in given[1:]:
                yield from _equal_shapes(first, shape)
        case "ConcatV2":
            (axis,) = net.integers(inputs[-1])
            for shape in given[:-1]:
                yield _has_axes(shape, [axis])
                yield from _equal_shapes(_opened(shape, axis), first)
        case "EnsureShape":
            yield from _equal_shapes(first, net.attr(node, "shape"))
        case "ExpandDims":
            yield _has_axes((*first, 1), net.integers(inputs[1]))
        case "Squeeze":
            yield _has_axes(first, net.attr(node, "squeeze_dims"))
            yield from (_equal(first[axis], 1) for axis in net.attr(node, "squeeze_dims"))
        case "Transpose" | "Tile" | "Pad" | "PadV2" | "MirrorPad":
            yield _rank(first, given[1][0])
        case "Slice":
            yield _rank(first, given[1][0])
            for size, start, length in zip(
                first, net.integers(inputs[1]), net.integers(inputs[2]), strict=True
            ):
                yield _at_least(size, start + max(length, 1))
        case "StridedSlice":
            yield from _slice(net, node, inputs, given)
        case "Unpack":
            yield _has_axes(first, [net.attr(node, "axis")])
            yield _equal(first[net.attr(node, "axis")], net.attr(node, "num"))
        case "Split":
            (axis,) = net.integers(inputs[0])
            yield _has_axes(given[1], [axis])
            yield _multiple(given[1][axis], net.attr(node, "num_split"))
        case "SplitV":
            (axis,), sizes = net.integers(inputs[2]), net.integers(inputs[1])
            yield _has_axes(first, [axis])
            yield _at_least(first[axis], sum(sizes) + 2) if -1 in sizes else _equal(first[axis], sum(sizes))
        case "SpaceToBatchND":
            blocks = net.integers(inputs[1])
            yield _least_rank(first, 1 + len(blocks))
            yield from map(_multiple, _padded(net, first, inputs[2]), blocks)
        case "SpaceToDepth" if not net.is_channels_first(node):
            yield from (_multiple(size, net.attr(node, "block_size")) for size in first[1:3])
        case "DepthToSpace" if not net.is_channels_first(node):
            yield _multiple(first[3], net.attr(node, "block_size") ** 2)
        case "TopKV2":
            yield _least_rank(first, 1)
            yield _at_least(first[-1], net.integers(inputs[1])[0])
        case "AudioSpectrogram":
            yield _at_least(first[0], net.attr(node, "window_size"))
            yield Clash(first[1], 1) if first[1] > 2 else None  # Any number runs, and no sound has more.
        case "TensorArrayScatterV3":
            yield _least_rank(given[2], 1)
        case "Einsum" if "..." not in net.attr(node, "equation"):
            operands = net.attr(node, "equation").partition("->")[0].split(",")
            yield from map(_rank, given, map(len, operands))
            sizes_of = dict(zip(operands[-1], given[-1], strict=True))
            yield from (_equal(size, sizes_of.get(x)) for x, size in zip(operands[0], first, strict=True))


def _slice(net: Facts, node: NodeDef, inputs: list[str], given: list[Any]) -> _Demands:
    flags = slice_flags(net, node, given[1][0])
    indexed = [at for at, (_, _, ellipsis, new_axis, _) in enumerate(flags) if not ellipsis and not new_axis]
    yield _least_rank(given[0], len(indexed))
    begin = net.integers(inputs[1])
    for axis, at in enumerate(indexed):
        size = given[0][axis - len(indexed) if any(flag[2] for flag in flags[:at]) else axis]
        # Of a shape, an index past the end means that some rank is too low.
        if not flags[at][0]:
            yield _at_least(size, begin[at] + 1 if begin[at] >= 0 else -begin[at])


def _rank(shape: Shape, rank: int) -> Clash | None:
    return Clash() if shape is not None and len(shape) != rank else None


def _least_rank(shape: Shape, rank: int) -> Clash | None:
    return Clash() if shape is not None and len(shape) < rank else None


def _has_axes(shape: Shape, axes: list[int]) -> Clash | None:
    return _least_rank(shape, max((axis + 1 if axis >= 0 else -axis for axis in axes), default=0))


def _equal(got: int | None, wants: int | None) -> Clash | None:
    return None if got is None or wants is None or got == wants else Clash(got, wants)


def _operands(net: Facts, first: str, left: int | None, right: int | None) -> Clash | None:
    """Two sizes that must be equal, of which a constant's is the one that is wanted."""
    return _equal(right, left) if net.is_constant(first) else _equal(left, right)


def _equal_shapes(got: Shape, wants: Shape) -> _Demands:
    if got is not None and wants is not None:
        yield _rank(got, len(wants))
        yield from map(_equal, got, wants)


def _at_least(got: int | None, wants: int) -> Clash | None:
    return Clash(got, wants) if got is not None and got < wants else None


def _multiple(got: int | None, factor: int) -> Clash | None:
    return Clash(got, got + -got % factor) if got is not None and got % factor else None


def _opened(shape: Any, axis: int) -> Shape:
    return tuple(None if at == axis % len(shape) else size for at, size in enumerate(shape))


def _padded(net: Facts, shape: Any, paddings: str) -> list[int]:
    pads = net.integers(paddings)
    return [shape[1 + at] + sum(pads[2 * at : 2 * at + 2]) for at in range(len(pads) // 2)]
