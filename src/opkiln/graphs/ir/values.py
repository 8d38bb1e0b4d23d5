"""Work out, with NumPy, the ops that compute shapes and indices or rearrange weights."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opkiln.graphs.ir.facts import Facts
from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.tensors import INT32, INT64, Array, numpy_dtype

#: Values of up to this many elements are worked out for every node.
SMALL = 256

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": np.add,
    "AddV2": np.add,
    "Ceil": np.ceil,
    "Cos": lambda x: np.cos(_widened(x)),
    "Equal": np.equal,
    "Exp": lambda x: np.exp(_widened(x)),
    "Floor": np.floor,
    "FloorDiv": lambda x, y: np.floor(x / y) if x.dtype.kind == "f" else x // y,
    "FloorMod": np.mod,
    "Greater": np.greater,
    "GreaterEqual": np.greater_equal,
    "Less": np.less,
    "LessEqual": np.less_equal,
    "LogicalAnd": np.logical_and,
    "LogicalNot": np.logical_not,
    "LogicalOr": np.logical_or,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "Mul": np.multiply,
    "Neg": np.negative,
    "NotEqual": np.not_equal,
    "RealDiv": np.true_divide,
    "Rint": np.rint,
    "Round": np.round,
    "Rsqrt": lambda x: 1 / np.sqrt(x),
    "SelectV2": np.where,
    "Sin": lambda x: np.sin(_widened(x)),
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
}
_REDUCTIONS: dict[str, Callable[..., Any]] = {"All": np.all, "Max": np.max, "Prod": np.prod, "Sum": np.sum}
#: These only move elements, so they also work on values in which some elements are unknown.
_MOVES = {"Cast", "ConcatV2", "ExpandDims", "Gather", "GatherV2", "Pack", "Reshape", "Slice", "Squeeze"}
_MOVES |= {"StridedSlice", "Transpose"}
_OTHERS = {"BroadcastArgs", "Fill", "Pad", "Range", "ZerosLike"}


def evaluate(
    net: Facts, node: NodeDef, inputs: list[str], value: Callable[[str], Array | None], most: int
) -> Array | None:
    """The node's first output, if its inputs' values decide it and it has at most `most` elements."""
    op = node.op
    if op in ("Shape", "Size", "Rank"):
        return _typed(net, node, _of_shape(op, net.shape(inputs[0])))
    if op not in _ARITHMETIC and op not in _MOVES and op not in _REDUCTIONS and op not in _OTHERS:
        return None
    given = [value(tensor) for tensor in inputs]
    if op == "Pack" and net.dtype(node.name) in (INT32, INT64) and net.shape(inputs[0]) == ():
        given = [np.array(None) if array is None else array for array in given]
    arrays = [array for array in given if array is not None]
    if len(arrays) < len(inputs) or (op not in _MOVES and any(array.dtype == object for array in arrays)):
        return None
    if _size(op, arrays) > most:
        return None
    with np.errstate(all="raise", under="ignore"):
        result = _compute(net, node, arrays)
    return _typed(net, node, np.asarray(result)) if result is not None and np.size(result) <= most else None


def slice_flags(net: Facts, node: NodeDef, count: int) -> list[list[int]]:
    """For each part of a StridedSlice, its bit in the begin, end, ellipsis, new-axis and shrink masks."""
    names = ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
    masks = [net.attr(node, f"{name}_mask") for name in names]
    return [[mask >> at & 1 for mask in masks] for at in range(count)]


def slice_index(net: Facts, node: NodeDef, begin: Any, end: Any, strides: Any) -> tuple[Any, ...]:
    """A StridedSlice as a NumPy index."""
    index: list[Any] = []
    for flags, first, last, step in zip(slice_flags(net, node, len(begin)), begin, end, strides, strict=True):
        whole_start, whole_end, ellipsis, new_axis, shrink = flags
        if ellipsis or new_axis:
            index.append(... if ellipsis else None)
        elif shrink:
            index.append(int(first))
        else:
            index.append(
                slice(None if whole_start else int(first), None if whole_end else int(last), int(step))
            )
    return tuple(index)


def _of_shape(op: str, shape: Any) -> Array | None:
    if shape is None or (op == "Size" and None in shape):
        return None
    if op == "Shape":
        return np.array(shape, object)
    return np.array(math.prod(shape) if op == "Size" else len(shape), object)


def _typed(net: Facts, node: NodeDef, array: Array | None) -> Array | None:
    dtype = numpy_dtype(net.dtype(node.name))
    if array is None or dtype is None or dtype.kind == "O":
        return None
    if array.dtype == object and any(item is None for item in array.flat):
        return array if dtype.kind == "i" else None
    with np.errstate(all="raise", under="ignore"):
        return array.astype(dtype, copy=False)


def _widened(array: Array) -> Array:
    """A copy in 64 bits. In 32, the last digit of NumPy's functions depends on the CPU."""
    return array.astype(np.result_type(array, np.float64))


def _size(op: str, arrays: list[Array]) -> float:
    """How many elements the result has, for the ops whose results may be larger than their inputs."""
    if op in ("ConcatV2", "Pack"):
        return sum(array.size for array in (arrays if op == "Pack" else arrays[:-1]))
    if op in ("Gather", "GatherV2"):
        rows = arrays[0].shape[int(arrays[2]) if len(arrays) > 2 else 0]
        return int(arrays[0].size // max(rows, 1) * arrays[1].size)
    if op == "Fill":
        return math.prod(arrays[0].tolist())
    if op == "Range":
        return (float(arrays[1]) - float(arrays[0])) / float(arrays[2])
    if op == "Pad":
        return math.prod((arrays[1].sum(axis=1) + arrays[0].shape).tolist())
    return math.prod(np.broadcast_shapes(*(array.shape for array in arrays))) if op in _ARITHMETIC else 0


def _compute(net: Facts, node: NodeDef, arrays: list[Array]) -> Any:
    first = arrays[0]
    match node.op:
        case "BroadcastArgs":
            return np.broadcast_shapes(*(array.tolist() for array in arrays))
        case "Cast":
            return None if net.attr(node, "Truncate") else first
        case "ConcatV2":
            return np.concatenate(arrays[:-1], int(arrays[-1]))
        case "ExpandDims":
            return np.expand_dims(first, arrays[1].item())
        case "Fill":
            return np.full(first.tolist(), arrays[1])
        case "Gather" | "GatherV2":
            plain = not net.attr(node, "batch_dims") and (arrays[1] >= 0).all()
            return np.take(first, arrays[1], int(arrays[2]) if len(arrays) > 2 else 0) if plain else None
        case "Pack":
            return np.stack(arrays, net.attr(node, "axis"))
        case "Pad":
            return np.pad(first, arrays[1])
        case "Range":  # Floats accumulate their step in TensorFlow, and do not in NumPy.
            return np.arange(*map(int, arrays)) if first.dtype.kind == "i" else None
        case "Reshape":
            return first.reshape(arrays[1].tolist())
        case "Slice":
            bounds = zip(arrays[1].tolist(), arrays[2].tolist(), strict=True)
            return first[tuple(slice(start, None if size < 0 else start + size) for start, size in bounds)]
        case "Squeeze":
            return np.squeeze(first, tuple(net.attr(node, "squeeze_dims")) or None)
        case "StridedSlice":
            return np.array(first[slice_index(net, node, *arrays[1:])], first.dtype)
        case "Transpose":
            return first.transpose(arrays[1].tolist())
        case "ZerosLike":
            return np.zeros_like(first)
        case op if op in _REDUCTIONS:
            return _REDUCTIONS[op](first, tuple(arrays[1].flat), keepdims=net.attr(node, "keep_dims"))
    return _ARITHMETIC[node.op](*arrays)
