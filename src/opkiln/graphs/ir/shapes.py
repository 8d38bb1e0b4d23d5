"""Shape inference for the common ops, so that `check` knows ranks and channel counts without TensorFlow.

It says "unknown" wherever it is unsure. `export` adds the producer's own inference to it. A TensorList's
shape is that of its elements stacked, and a loop variable may keep its rank but not its sizes.
"""

import itertools
import math
from typing import Any

from opkiln.graphs.ir import equations
from opkiln.graphs.ir.facts import Facts
from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.order import op_set
from opkiln.graphs.ir.tensors import Shape, read_shape
from opkiln.graphs.ir.values import slice_flags

Dims = tuple[int | None, ...]

#: TensorFlow's own limits on a tensor.
_HIGHEST_RANK, _LARGEST_SIZE = 254, 2**63 - 1

_SAME = op_set("""
    Abs Acos Acosh Asin Asinh Atan Atanh AddN BiasAdd Cast Ceil CheckNumerics ClipByValue Cos Cosh Cumprod
    Cumsum Elu Enter Erf Erfc Exit Exp Expm1 Floor FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3 Identity
    Inv IsFinite IsInf IsNan LRN LeakyRelu Log Log1p LogSoftmax LogicalNot LoopCond MatrixBandPart Neg
    NextIteration OnesLike PreventGradient Reciprocal Relu Relu6 ReverseSequence ReverseV2 Rint Roll Round
    Rsqrt Selu Sigmoid Sign Sin Sinh Snapshot Softmax Softplus Softsign Sqrt Square StopGradient Tan Tanh
    TensorListFromTensor TensorScatterAdd TensorScatterUpdate ZerosLike FakeQuantWithMinMaxVars
    FakeQuantWithMinMaxArgs Dequantize ComplexAbs Conj Imag Real TensorStridedSliceUpdate
    XlaDynamicUpdateSlice
""")
_BROADCAST = op_set("""
    Add AddV2 Atan2 Div DivNoNan Equal FloorDiv FloorMod Greater GreaterEqual Less LessEqual LogicalAnd
    LogicalOr Maximum Minimum Mod Mul MulNoNan NotEqual Pow RealDiv SelectV2 SquaredDifference Sub
    TruncateDiv TruncateMod Xdivy Xlog1py Xlogy Complex
""")
_REDUCE = op_set("All Any ArgMax ArgMin EuclideanNorm Max Mean Min Prod Sum")
_WINDOWS = op_set("AvgPool AvgPool3D Conv2D Conv3D DepthwiseConv2dNative MaxPool MaxPool3D")
_RESIZE = op_set("ResizeArea ResizeBicubic ResizeBilinear ResizeNearestNeighbor")
#: Ops whose output shape is the value of one input, by that input's position.
_GIVEN = dict.fromkeys(op_set("Conv2DBackpropInput Conv3DBackpropInputV2 Fill RandomUniform"), 0)
_GIVEN |= {"BroadcastTo": 1, "ScatterNd": 2, "XlaDynamicSlice": 2}
_SCALAR = op_set("L2Loss Rank Size TensorArraySizeV3 TensorListLength")
_VECTOR = op_set("NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 Range")


def merge(first: Shape, second: Shape) -> Shape:
    """What two true accounts of one tensor say together."""
    if first is None or second is None or len(first) != len(second):
        return second if first is None else first
    return tuple(b if a is None else a for a, b in zip(first, second, strict=True))


def possible(shape: Shape) -> Shape:
    """A shape less what no tensor can have. Ranks and sizes can double, or square, at every node."""
    if shape is None or len(shape) > _HIGHEST_RANK:
        return None
    return tuple(size if size is not None and 0 <= size <= _LARGEST_SIZE else None for size in shape)


def broadcast(*shapes: Shape) -> Shape:
    if len(set(shapes)) == 1:
        return shapes[0]
    known = [shape for shape in shapes if shape is not None]
    if len(known) < len(shapes):
        return None
    columns = [set(sizes) - {1} for sizes in itertools.zip_longest(*(s[::-1] for s in known), fillvalue=1)]
    return tuple(
        max((size for size in sizes if size is not None), default=None) if sizes else 1 for sizes in columns
    )[::-1]


def placeholder_shape(node: NodeDef, graph_version: int) -> Shape:
    """Up to graph version 21, an empty shape meant an unknown one."""
    shape = read_shape(node.attr["shape"].shape) if "shape" in node.attr else None
    return None if shape == () and graph_version <= 21 else shape


def infer(net: Facts, node: NodeDef, inputs: list[str]) -> list[Shape]:
    """The shapes of the node's first outputs. Raises one of `net.MALFORMED` where an input is unknown."""
    op = node.op
    if op == "Const":
        return [read_shape(node.attr["value"].tensor.tensor_shape)] if "value" in node.attr else []
    given: list[Any] = [net.shape(tensor) for tensor in inputs]
    if op in _SAME:
        return given[:1]
    if op in ("Equal", "NotEqual") and not net.attr(node, "incompatible_shape_error") and () not in given:
        return []  # Shapes that do not fit give a scalar.
    if op in _BROADCAST:
        return [broadcast(*given)]
    if op in _SCALAR or op in _VECTOR:
        return [() if op in _SCALAR else (None,)]
    if op in _GIVEN:
        return [_dims(net, inputs[_GIVEN[op]])]
    if op in _WINDOWS:
        return [_window(net, node, given)]
    if op in _RESIZE:
        image = given[0] or (None,) * 4
        return [(image[0], *(_dims(net, inputs[1]) or (None, None)), image[3])]
    if op in _REDUCE:
        return [_reduce(net, node, given[0], inputs[1])]
    return _flow(net, node, inputs, given) or [_array(net, node, inputs, given)]


def _flow(net: Facts, node: NodeDef, inputs: list[str], given: list[Any]) -> list[Shape]:
    """Inputs, control flow, lists, and the ops with several outputs."""
    match node.op:
        case "Placeholder" | "PlaceholderV2" | "PlaceholderWithDefault":
            return [placeholder_shape(node, net.graph_version)]
        case "ImmutableConst":
            return [net.attr(node, "shape")]
        case "EnsureShape":
            return [merge(given[0], net.attr(node, "shape"))]
        case "IdentityN":
            return given
        case "Switch":
            return [given[0], given[0]]
        case "Merge" if node.name in net.changing_rank:
            return [None, ()]
        case "Merge" if net.is_loop_merge(node):
            return [(None,) * max(len(shape) for shape in given if shape is not None), ()]
        case "Merge":
            columns = zip(*given, strict=True)
            return [tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in columns), ()]
        case "TensorListReserve":
            return [(*_dims_of(net, inputs[1]), *_dims(net, inputs[0]))]
        case "TensorListSetItem":
            # The other elements may have other shapes.
            is_first = net.op_of(inputs[0]) == "TensorListReserve"
            pairs = zip(given[2] if is_first else given[0][1:], given[2], strict=True)
            return [(None, *(held if held == size else None for held, size in pairs))]
        case "TensorListGetItem":
            return [merge(given[0] and given[0][1:], _optional_dims(net, inputs[2:]))]
        case "TensorListStack":
            element = _optional_dims(net, inputs[1:])
            return [merge(given[0], None if element is None else (None, *element))]
        case "Split" | "SplitV":
            whole, axis = (given[1], inputs[0]) if node.op == "Split" else (given[0], inputs[2])
            at, count = net.integers(axis)[0] % len(whole), len(net.dtypes(node))
            sizes = (
                _dims(net, inputs[1]) if node.op == "SplitV" else [whole[at] and whole[at] // count] * count
            )
            return [(*whole[:at], size, *whole[at + 1 :]) for size in sizes]
        case "Unpack":
            at = net.attr(node, "axis") % len(given[0])
            return [given[0][:at] + given[0][at + 1 :]] * len(net.dtypes(node))
        case "GRUBlockCell" | "LSTMBlockCell":
            return [given[1] or (None, None)] * len(net.dtypes(node))
        case "BlockLSTM" | "BlockLSTMV2":
            return [((given[1] or (None,))[0], *(given[2] or (None, None)))] * len(net.dtypes(node))
        case "TopKV2":
            return [(*given[0][:-1], *_dims_of(net, inputs[1]))] * 2
    return []


def _array(net: Facts, node: NodeDef, inputs: list[str], given: list[Any]) -> Shape:
    first = given[0]
    match node.op:
        case "Shape":
            return (None if first is None else len(first),)
        case "BroadcastArgs":
            return (max(first[0], given[1][0]),)
        case "Select":
            return merge(given[1], given[2])
        case "Reshape":
            dims, asked = _dims(net, inputs[1]), net.partial(inputs[1])
            takes_the_rest = asked is not None and -1 in asked.tolist() and dims.count(None) == 1
            if takes_the_rest and first is not None and None not in first:
                rest = math.prod(first) // math.prod(size for size in dims if size is not None)
                return tuple(rest if size is None else size for size in dims)
            return dims
        case "ExpandDims":
            at = net.integers(inputs[1])[0] % (len(first) + 1)
            return (*first[:at], 1, *first[at:])
        case "Squeeze":
            axes = {axis % len(first) for axis in net.attr(node, "squeeze_dims")}
            kept = tuple(size for at, size in enumerate(first) if (at not in axes if axes else size != 1))
            return kept if axes or None not in first else None
        case "Transpose":
            perm = net.value(inputs[1])
            return (None,) * len(first) if perm is None else tuple(first[axis] for axis in perm.tolist())
        case "Pack":
            part = [shape for shape in given if shape is not None].pop()
            at = net.attr(node, "axis") % (len(part) + 1)
            return (*part[:at], len(given), *part[at:])
        case "ConcatV2":
            parts = [shape for shape in given[:-1] if shape is not None]
            at = net.integers(inputs[-1])[0] % len(parts[0])
            sizes = [shape and shape[at] for shape in given[:-1]]
            dims = tuple(
                next((size for size in column if size is not None), None)
                for column in zip(*parts, strict=True)
            )
            return (*dims[:at], None if None in sizes else sum(sizes), *dims[at + 1 :])
        case "Pad" | "PadV2" | "MirrorPad":
            pads = net.value(inputs[1])
            added: list[Any] = [None] * len(first) if pads is None else pads.sum(axis=1).tolist()
            return tuple(None if None in pair else sum(pair) for pair in zip(first, added, strict=True))
        case "Tile":
            pairs = zip(first, _dims(net, inputs[1]), strict=True)
            return tuple(None if size is None or times is None else size * times for size, times in pairs)
        case "Slice":
            return _dims(net, inputs[2])
        case "StridedSlice":
            return _strided_slice(net, node, inputs, first)
        case "Gather" | "GatherV2":
            at = net.integers(inputs[2])[0] % len(first) if len(inputs) > 2 else 0
            return (*first[:at], *given[1][net.attr(node, "batch_dims", 0) :], *first[at + 1 :])
        case "GatherNd":
            return (*given[1][:-1], *first[int(given[1][-1]) :])
        case "OneHot":
            at = net.attr(node, "axis") % (len(first) + 1)
            return (*first[:at], *_dims_of(net, inputs[1]), *first[at:])
        case "NthElement":
            return tuple(first[:-1])
        case "RFFT" | "IRFFT":
            (length,) = _dims(net, inputs[1])
            return (*first[:-1], length and (length // 2 + 1 if node.op == "RFFT" else length))
        case "UnsortedSegmentMax" | "UnsortedSegmentMin" | "UnsortedSegmentProd" | "UnsortedSegmentSum":
            return (*_dims_of(net, inputs[2]), *first[len(given[1]) :])
        case "DynamicStitch" | "ParallelDynamicStitch":
            return (None, *given[len(given) // 2][len(first) :])
        case "Where":
            return (None, None if first is None else len(first))
        case "MatMul":
            left, right = (shape or (None, None) for shape in given)
            return (left[net.attr(node, "transpose_a")], right[not net.attr(node, "transpose_b")])
        case "BatchMatMul" | "BatchMatMulV2" | "BatchMatMulV3":
            rows = first[-1 if net.attr(node, "adj_x") else -2]
            columns = given[1][-2 if net.attr(node, "adj_y") else -1]
            return (*(broadcast(first[:-2], given[1][:-2]) or ()), rows, columns)
        case "Einsum":
            operands, result = equations.parse(net.attr(node, "equation"), [len(shape) for shape in given])
            known = [
                dict(zip(labels, shape, strict=True)) for labels, shape in zip(operands, given, strict=True)
            ]
            return tuple(
                (broadcast(*[(k[label],) for k in known if label in k]) or [None])[0] for label in result
            )
        case "SpaceToBatchND" | "BatchToSpaceND":
            spatial = int(given[1][0])
            return (None,) * (1 + spatial) + tuple(first[1 + spatial :])
        case "DepthToSpace" | "SpaceToDepth" | "ExtractImagePatches" | "MaxPoolV2":
            return (None,) * 4
        case "CropAndResize":
            return (None, *_dims(net, inputs[3]), first and first[3])
    return None


def _window(net: Facts, node: NodeDef, given: list[Any]) -> Dims:
    strides, padding = net.attr(node, "strides"), net.attr(node, "padding")
    rank = len(strides)
    image = given[0] or (None,) * rank
    channel = 1 if net.attr(node, "data_format").startswith("NC") else rank - 1
    axes = [axis for axis in range(1, rank) if axis != channel]
    result: list[Any] = list(image)
    if len(given) > 1:
        kernel = given[1] or (None,) * rank
        window, result[channel] = kernel[:-2], kernel[-1]
        if node.op == "DepthwiseConv2dNative":
            result[channel] = kernel[-1] and kernel[-2] and kernel[-1] * kernel[-2]
    else:
        ksize = net.attr(node, "ksize")
        window = [ksize[axis] for axis in axes]
        result[channel] = image[channel] if ksize[channel] == 1 else None
    rates = net.attr(node, "dilations") or [1] * rank
    pads = net.attr(node, "explicit_paddings") or [0] * 2 * rank
    for axis, width in zip(axes, window, strict=True):
        if result[axis] is None or width is None:
            result[axis] = None
        else:
            lost = 0 if padding == "SAME" else (width - 1) * rates[axis] - sum(pads[2 * axis : 2 * axis + 2])
            result[axis] = -(-(result[axis] - lost) // strides[axis])
    return tuple(result)


def _reduce(net: Facts, node: NodeDef, shape: Dims, axes: str) -> Dims:
    keep = net.attr(node, "keep_dims", False)
    if keep and net.value(axes) is None:
        return (None,) * len(shape)
    reduced = {axis % len(shape) for axis in net.integers(axes)}
    return tuple(1 if at in reduced else size for at, size in enumerate(shape) if keep or at not in reduced)


def _strided_slice(net: Facts, node: NodeDef, inputs: list[str], shape: Dims) -> Dims:
    begin, end, strides = (_optional_values(net, tensor) for tensor in inputs[1:])
    flags = slice_flags(net, node, len(begin))
    rest = list(shape)
    result: list[int | None] = []
    for at, (whole_start, whole_end, ellipsis, new_axis, shrink) in enumerate(flags):
        if ellipsis:
            skipped = len(rest) - sum(not later[3] for later in flags[at + 1 :])
            result, rest = result + rest[:skipped], rest[skipped:]
        elif new_axis:
            result.append(1)
        elif shrink:
            rest.pop(0)
        else:
            size = rest.pop(0)
            bounds = [0 if whole_start else begin[at], 0 if whole_end else end[at], strides[at]]
            part = slice(None if whole_start else begin[at], None if whole_end else end[at], strides[at])
            result.append(None if size is None or None in bounds else len(range(size)[part]))
    return tuple(result + rest)


def _optional_values(net: Facts, tensor: str) -> list[Any]:
    """The elements of a vector, None where they vary."""
    value, shape = net.partial(tensor), net.shape(tensor)
    if value is not None and value.ndim == 1:
        return list(value.tolist())
    if not shape or len(shape) != 1 or shape[0] is None or shape[0] > _HIGHEST_RANK:
        raise LookupError(tensor)
    return [None] * shape[0]


def _dims(net: Facts, tensor: str) -> Dims:
    """The shape that a vector holds."""
    return tuple(None if size is None or size < 0 else size for size in _optional_values(net, tensor))


def _optional_dims(net: Facts, tensors: list[str]) -> Shape:
    return _dims(net, tensors[0]) if tensors and net.rank(tensors[0]) == 1 else None


def _dims_of(net: Facts, scalar: str) -> Dims:
    value = net.value(scalar)
    return (None if value is None else value.item(),)
