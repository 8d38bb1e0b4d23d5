"""The TensorFlow ops that feature columns use ahead of the first trained weight, in NumPy.

Each takes the op's inputs, then its attributes by keyword. Strings are `str` in object arrays.
"""

import functools
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from opkiln.export.openvino.preprocess.cells import to_word

ASCII_SPACE = " \t\n\v\f\r"
MIXER, SHIFT = np.uint64(0xC6A4A7935BD1E995), np.uint64(47)


def each(function: Callable[[Any], Any], array: Any, dtype: Any) -> Any:
    items = array.ravel().tolist()
    results = {item: function(item) for item in set(items)}
    return np.array(list(map(results.__getitem__, items)), dtype).reshape(array.shape)


def utf8(word: str) -> bytes:
    return word.encode("utf-8", "surrogateescape")


def fingerprints(words: Any) -> Any:
    import farmhash  # From pyfarmhash or cityhash. Only hashed and crossed columns need it.

    fingerprint = getattr(farmhash, "fingerprint64", None) or farmhash.Fingerprint64
    return each(lambda word: fingerprint(utf8(word)), words, np.uint64)


def fold(state: Any, value: Any) -> Any:
    """FingerprintCat64: mix one more value into a hash."""

    def spread(x: Any) -> Any:
        return x ^ (x >> SHIFT)

    state = (state ^ MIXER ^ (spread(value * MIXER) * MIXER)) * MIXER
    return spread(spread(state) * MIXER)


def sparse_cross(*inputs: Any, N: int, num_buckets: int, hash_key: int) -> tuple[Any, ...]:
    """Every combination of one value from each input, row by row. Sparse inputs come first."""
    batch = len(inputs[3 * N]) if N == 0 else int(inputs[2 * N][0])
    parts = [(np.bincount(inputs[i][:, 0], minlength=batch), inputs[N + i]) for i in range(N)]
    parts += [(np.full(batch, dense.shape[1]), dense.ravel()) for dense in inputs[3 * N :]]
    totals = np.prod([counts for counts, _ in parts], axis=0)
    rows = np.repeat(np.arange(batch), totals)
    places = np.arange(len(rows)) - (np.cumsum(totals) - totals)[rows]
    hashes, stride = np.full(len(rows), hash_key % 2**64, np.uint64), totals[rows]
    for counts, values in parts:
        stride = stride // counts[rows]
        chosen = (np.cumsum(counts) - counts)[rows] + places // stride % counts[rows]
        numbers = fingerprints(values) if values.dtype == object else values.astype(np.uint64)
        hashes = fold(hashes, numbers[chosen])
    ids = (hashes % np.uint64(num_buckets or 2**63 - 1)).astype(np.int64)
    return np.stack([rows, places], axis=1), ids, np.array([batch, totals.max()], np.int64)


def padded(indices: Any, shape: Any, values: Any, fill: Any, *, least: int = 1, limit: Any = None) -> Any:
    """A sparse tensor as a dense one, by default with no axis of size 0."""
    if limit is not None and values.size and values.max() >= limit:
        row = indices[values.argmax(), 0]
        raise ValueError(f"rows[{row}]: id {values.max()} is beyond the model's table of {limit}")
    dense = np.full(np.maximum(shape, least), fill, values.dtype)
    dense[tuple(indices.reshape(len(indices), dense.ndim).T)] = values
    return dense


def sparse_reshape(indices: Any, shape: Any, wanted: Any) -> tuple[Any, ...]:
    known = math.prod(size for size in wanted.tolist() if size != -1)
    new = np.where(wanted == -1, math.prod(shape.tolist()) // max(known, 1), wanted)
    flat = np.ravel_multi_index(tuple(indices.T), np.maximum(shape, 1))
    return np.stack(np.unravel_index(flat, np.maximum(new, 1)), axis=1), new


def sparse_reorder(indices: Any, values: Any, shape: Any) -> tuple[Any, ...]:
    order = np.lexsort(indices.T[::-1])
    return indices[order], values[order]


def sparse_slice(indices: Any, values: Any, shape: Any, start: Any, size: Any) -> tuple[Any, ...]:
    inside = ((indices >= start) & (indices < start + size)).all(axis=1)
    return indices[inside] - start, values[inside], np.clip(shape - start, 0, size)


def fill_empty_rows(indices: Any, values: Any, shape: Any, default: Any) -> tuple[Any, ...]:
    empty = np.bincount(indices[:, 0], minlength=shape[0]) == 0
    added = np.zeros((empty.sum(), indices.shape[1]), np.int64)
    added[:, 0] = np.flatnonzero(empty)
    indices = np.concatenate([indices, added])
    values = np.concatenate([values, np.full(len(added), default, values.dtype)])
    order = np.argsort(indices[:, 0], kind="stable")
    return indices[order], values[order], empty


def scatter_nd(indices: Any, updates: Any, shape: Any) -> Any:
    dense = np.zeros(shape, updates.dtype)
    np.add.at(dense, tuple(np.moveaxis(indices, -1, 0)), updates)
    return dense


def segment_max(values: Any, segments: Any) -> Any:
    result = np.zeros((segments.max(initial=-1) + 1, *values.shape[1:]), values.dtype)
    result[segments] = values
    np.maximum.at(result, segments, values)
    return result


def strided_slice(x: Any, begin: Any, end: Any, strides: Any, **masks: int) -> Any:
    index: list[Any] = []
    for axis, (start, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
        on = {name for name, mask in masks.items() if mask >> axis & 1}
        if on & {"ellipsis_mask", "new_axis_mask"}:
            index.append(... if "ellipsis_mask" in on else None)
        elif "shrink_axis_mask" in on:
            index.append(start)
        else:
            index.append(
                slice(None if "begin_mask" in on else start, None if "end_mask" in on else stop, step)
            )
    return x[tuple(index)]


def split_words(words: Any, split: Callable[[str], list[str]]) -> tuple[Any, ...]:
    cells = [split(word) for word in words.tolist()]
    places = [(row, place) for row, cell in enumerate(cells) for place in range(len(cell))]
    values = np.array([item for cell in cells for item in cell], object)
    shape = np.array([len(cells), max(map(len, cells))], np.int64)
    return np.array(places, np.int64).reshape(-1, 2), values, shape


def string_split(words: Any, marks: Any, *, skip_empty: bool) -> tuple[Any, ...]:
    if not marks.item():
        return split_words(words, lambda word: [to_word(bytes([byte])) for byte in utf8(word)])
    pattern = re.compile(b"[%s]" % re.escape(utf8(marks.item())))
    return split_words(
        words,
        lambda word: [to_word(x) for x in pattern.split(utf8(word)) if word and (x or not skip_empty)],
    )


def string_split_v2(words: Any, mark: Any, *, maxsplit: int) -> tuple[Any, ...]:
    mark, most = utf8(mark.item()) or None, maxsplit if maxsplit > 0 else -1

    def split(word: str) -> list[str]:
        items = [to_word(item) for item in utf8(word).split(mark, most)]
        # After the last split on whitespace TensorFlow keeps the rest even if it is empty; Python does not.
        return [*items, ""] if mark is None and len(items) == most else items

    return split_words(words, split)


def change_case(change: Callable[[Any], Any]) -> Callable[..., Any]:
    def op(words: Any, *, encoding: str) -> Any:
        return each(change if encoding else lambda word: to_word(change(utf8(word))), words, object)

    return op


def divide(x: Any, y: Any) -> Any:
    return x / y if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y


def floor_divide(x: Any, y: Any) -> Any:
    """TensorFlow floors the rounded quotient, so that 1 // 0.1 is 10, and takes a subnormal one for zero."""
    if x.dtype.kind != "f":
        return x // y
    return np.floor(x / y) * (abs(x / y) >= np.finfo(x.dtype).tiny)


def bucketize(x: Any, *, boundaries: list[float]) -> Any:
    """TensorFlow rounds an integer to float32 before it compares."""
    compared = x if x.dtype.kind == "f" else x.astype(np.float32)
    return np.searchsorted(np.array(boundaries, np.float32), compared, "right").astype(np.int32)


def within(x: Any, *, limit: int, name: str) -> Any:
    """Refuse an integer that OpenVINO, which computes in 32 bits, would get wrong."""
    if x.size and (x.max() >= limit or x.min() < -limit):
        place = np.argwhere(np.atleast_1d((x >= limit) | (x < -limit)))[0]
        value = np.atleast_1d(x)[tuple(place)]
        raise ValueError(f'rows[{place[0]}]: "{name}" is {value}, and OpenVINO takes it only below {limit}')
    return x


def reduction(function: Any) -> Callable[..., Any]:
    def op(x: Any, axes: Any, *, keep_dims: bool) -> Any:
        return np.asarray(function(x, axis=tuple(axes.ravel()), keepdims=keep_dims), x.dtype)

    return op


def check(holds: Any, *, message: str) -> Any:
    if not holds:
        raise ValueError(message)
    return holds


ELEMENTWISE = {
    "Abs": np.abs,
    "Add": np.add,
    "AddV2": np.add,
    "Ceil": np.ceil,
    "ClipByValue": np.clip,
    "Div": divide,
    "Equal": np.equal,
    "Exp": np.exp,
    "Floor": np.floor,
    "FloorDiv": floor_divide,
    "FloorMod": np.mod,
    "Greater": np.greater,
    "GreaterEqual": np.greater_equal,
    "Less": np.less,
    "LessEqual": np.less_equal,
    "Log": np.log,
    "Log1p": np.log1p,
    "LogicalAnd": np.logical_and,
    "LogicalNot": np.logical_not,
    "LogicalOr": np.logical_or,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "Mul": np.multiply,
    "Neg": np.negative,
    "NotEqual": np.not_equal,
    "Pow": np.power,
    "RealDiv": divide,
    "Relu": lambda x: np.maximum(x, np.zeros_like(x)),
    "Round": np.round,
    "SelectV2": np.where,
    "Sigmoid": lambda x: np.reciprocal(np.exp(-x) + np.ones_like(x)),
    "Sign": np.sign,
    "Sqrt": np.sqrt,
    "Square": np.square,
    "Sub": np.subtract,
    "Tanh": np.tanh,
}
OPS: dict[str, Callable[..., Any]] = {
    **ELEMENTWISE,  # type: ignore[dict-item]
    "All": reduction(np.all),
    "Any": reduction(np.any),
    "AsString": lambda x: each(str, x, object),
    "Assert": check,
    "BoundingShape": lambda indices: indices.max(axis=0, initial=0) + 1,
    "Bucketize": bucketize,
    "Cast": lambda x, *, DstT: x.astype(DstT),
    "ConcatV2": lambda *inputs: np.concatenate(inputs[:-1], axis=inputs[-1].item()),
    "Const": lambda *, values, dtype, shape: np.array(values, dtype).reshape(shape),
    "ExpandDims": lambda x, axis: np.expand_dims(x, axis.item()),
    "Fill": lambda shape, value: np.full(shape, value, value.dtype),
    "GatherNd": lambda x, indices: x[tuple(np.moveaxis(indices, -1, 0))],
    "GatherV2": lambda x, indices, axis: np.take(x, indices, axis.item()),
    "LookupTableFindV2": lambda table, keys, default: each(
        functools.partial(lambda missing, key: table.get(key, missing), default.item()), keys, default.dtype
    ),
    "LookupTableSizeV2": lambda table: np.int64(len(table)),
    "Max": reduction(np.max),
    "Min": reduction(np.min),
    "OnesLike": np.ones_like,
    "Pack": lambda *inputs, axis: np.stack(inputs, axis),
    "Padded": padded,
    "Prod": reduction(np.prod),
    "Range": lambda start, stop, step: np.arange(start, stop, step, dtype=start.dtype),
    "Rank": lambda x: np.int32(x.ndim),
    "Reshape": lambda x, shape: x.reshape(shape.ravel()),
    "ScatterNd": scatter_nd,
    "SegmentMax": segment_max,
    "Select": lambda mask, x, y: np.where(mask.reshape(mask.shape + (1,) * (x.ndim - mask.ndim)), x, y),
    "Shape": lambda x, *, out_type: np.array(x.shape, out_type),
    "Size": lambda x, *, out_type: np.array(x.size, out_type),
    "Slice": lambda x, begin, size: x[
        tuple(slice(at, None if count < 0 else at + count) for at, count in zip(begin, size, strict=True))
    ],
    "SparseCross": sparse_cross,
    "SparseFillEmptyRows": fill_empty_rows,
    "SparseReorder": sparse_reorder,
    "SparseReshape": sparse_reshape,
    "SparseSlice": sparse_slice,
    "SparseToDense": lambda *inputs: padded(*inputs, least=0),
    "Squeeze": lambda x, *, squeeze_dims: np.squeeze(x, tuple(squeeze_dims) or None),
    "StridedSlice": strided_slice,
    "StringJoin": lambda *inputs, separator: functools.reduce(lambda x, y: x + separator + y, inputs),
    "StringLower": change_case(lambda text: text.lower()),
    "StringSplit": string_split,
    "StringSplitV2": string_split_v2,
    "StringStrip": lambda words: each(lambda word: word.strip(ASCII_SPACE), words, object),
    "StringToHashBucketFast": lambda words, *, num_buckets: (
        fingerprints(words) % np.uint64(num_buckets)
    ).astype(np.int64),
    "StringUpper": change_case(lambda text: text.upper()),
    "Sum": reduction(np.sum),
    "Tile": np.tile,
    "Transpose": np.transpose,
    "Where": np.argwhere,
    "Within": within,
    "ZerosLike": np.zeros_like,
}
