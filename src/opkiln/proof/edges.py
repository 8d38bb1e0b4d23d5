"""Edge inputs: the finite values and the sizes at which a rewrite or an old kernel is likeliest to be wrong.

Each is made from an ordinary run, so that the inputs which it leaves alone stay valid.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

import numpy as np

from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import data_inputs, op_set
from opkiln.graphs.ir.signature import Signature
from opkiln.graphs.ir.tensors import Array
from opkiln.proof.samples import Feeds

#: Ops whose constants are points at which the answer jumps or bends.
_DECIDING = op_set("""
    Bucketize ClipByValue Equal FloorDiv FloorMod Greater GreaterEqual Less LessEqual Maximum Minimum Mod
    NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4 NonMaxSuppressionV5 NotEqual TruncateMod
""")
_MOST_THRESHOLDS = 32
#: So many thresholds also have runs of their own.
_MOST_SINGLED_OUT = 3
#: Squared pixels overflow an int32 in an image of this height and width.
_LARGE_SIZE = 257
_MOST_ELEMENTS = 2**20
#: Kernels have one code for whole vectors of up to 16 numbers, and another for the rest. This meets both.
_VECTOR_BATCH = 19

#: Makes an input's edge values from its ordinary ones, or None where its dtype has no such edge.
_Change = Callable[[Array], Array | None]
#: An input's name and one of its axes.
_Axis = tuple[str, int]


@dataclass(frozen=True)
class Edge:
    label: str
    feeds: Feeds
    resized: bool = False
    """Whether it holds ordinary values at other sizes."""

    @property
    def is_empty(self) -> bool:
        return any(not array.size for array in self.feeds.values())


def edge_inputs(signature: Signature, like: Feeds, points: Sequence[float]) -> Iterator[Edge]:
    """The edges around the run `like`, the most telling first. `points` are the graph's thresholds."""
    axes = [
        (spec.name, axis)
        for spec in signature.inputs
        for axis in range(like[spec.name].ndim)
        if (spec.shape is None or spec.shape[axis] is None) and like[spec.name].size
    ]
    changes = _changes(points)
    # A scalar beside arrays is usually a setting, which few values suit.
    data = [name for name in like if like[name].ndim] or list(like)
    together = (Edge(label, _changed(like, data, change)) for label, change in changes)
    alone = (
        Edge(f"{label} in {name}", _changed(like, [name], change))
        for label, change in (changes if len(like) > 1 else ())
        for name in like
    )
    batch: dict[_Axis, int] = {
        (name, axis): _VECTOR_BATCH for name, axis in axes if not axis and len(like[name]) < _VECTOR_BATCH
    }
    is_small = sum(array.size for array in like.values()) * _VECTOR_BATCH <= _MOST_ELEMENTS // 8
    batched = (
        Edge(f"{label} in a batch of {_VECTOR_BATCH}", _changed(_resized(like, batch), data, change))
        for label, change in (changes if batch and is_small else ())
    )
    sized = chain(_largest(like, axes, data), _resizings(like, axes))
    for edges in zip_longest(together, sized, alone, batched):
        yield from filter(None, edges)


def thresholds(net: Net) -> list[float]:
    """The graph's small constants, those that it compares or divides by first."""
    deciding: list[float] = []
    others: list[float] = []
    for node in net.nodes.values():
        if node.op == "Bucketize":
            deciding += net.attr(node, "boundaries", [])
        for tensor in data_inputs(node):
            value = net.partial(tensor)
            if value is not None and value.dtype.kind in "fiu" and value.size <= 4:
                (deciding if node.op in _DECIDING else others).extend(value.ravel().tolist())
    return [value for value in dict.fromkeys(deciding + others) if math.isfinite(value)][:_MOST_THRESHOLDS]


def _changes(points: Sequence[float]) -> list[tuple[str, _Change]]:
    changes: list[tuple[str, _Change]] = [
        ("zeros", np.zeros_like),
        ("ties", _tied),
        ("the graph's own constants", lambda array: _among(array, points, share=0.5)),
        ("large values", lambda array: _scaled(array, 1e9)),
        ("wholes and halves", lambda array: _among(array, np.arange(-6, 7) / 2)),
        ("values up to 89", lambda array: _scaled(array, 89)),
        ("negated values", lambda array: _cast(-array.astype(float), array) if _is_real(array) else None),
        ("tiny values", lambda array: _scaled(array, 1e-30) if array.dtype.kind == "f" else None),
        ("the limits of the dtype", lambda array: _among(array, [-math.inf, math.inf], share=0.5)),
        ("ones", lambda array: None if array.dtype.kind == "S" else np.ones_like(array)),
        ("huge values", lambda array: _scaled(array, 1e20)),
        ("values around 2^24", lambda array: _among(array, [2**24 + step for step in range(-1, 4)])),
        ("large negated values", lambda array: _scaled(array, -1e4)),
        ("small values", lambda array: _scaled(array, 1e-4) if array.dtype.kind == "f" else None),
    ]
    for point in points[:_MOST_SINGLED_OUT]:
        changes += _around(point)
    return changes


def _around(point: float) -> list[tuple[str, _Change]]:
    """Runs in which every element, or all but one, lies on one side of a threshold or on it."""
    gap = max(abs(point) / 2, 1)

    def all_but_one(array: Array) -> Array | None:
        made = _among(array, [point, point + gap])
        if made is not None:
            made.flat[-1:] = _cast(np.array([point - gap]), array)
        return made

    return [
        (f"values of {point:g}", lambda array: _among(array, [point])),
        (f"all values but one from {point:g} up", all_but_one),
        (f"values below {point:g}", lambda array: _among(array, [point - gap, point - 2 * gap])),
    ]


def _changed(like: Feeds, names: Sequence[str], change: _Change) -> Feeds:
    made = {name: change(like[name]) for name in names}
    return {**like, **{name: np.asarray(array) for name, array in made.items() if array is not None}}


def _is_real(array: Array) -> bool:
    return array.dtype.kind in "fiu"


def _cast(values: Array, like: Array) -> Array:
    """The nearest values that the dtype of `like` has."""
    if like.dtype.kind == "f":
        largest, tiniest = float(np.finfo(like.dtype).max), float(np.finfo(like.dtype).tiny)
        normal = np.where(np.abs(values) < tiniest, 0, values)  # Only some kernels flush the others.
        return np.asarray(np.clip(normal.astype(float), -largest, largest)).astype(like.dtype)
    limits = np.iinfo(like.dtype)
    fitting = np.where((values > limits.min) & (values < float(limits.max)), values, 0).astype(like.dtype)
    fitting[values <= limits.min], fitting[values >= float(limits.max)] = limits.min, limits.max
    return fitting


def _among(array: Array, values: Sequence[float] | Array, share: float = 1) -> Array | None:
    """Put `values` in that share of the elements, each in its turn so that a small array meets the first."""
    if not _is_real(array) or not len(values):
        return None
    made = array.copy()
    places = np.random.RandomState(0).permutation(array.size)[: math.ceil(share * array.size)]
    made.flat[places] = np.resize(_cast(np.array(values, float), array), len(places))
    return made


def _scaled(array: Array, peak: float) -> Array | None:
    """The same pattern, with `peak` for its largest value. Signs stay, so a logarithm still has a value."""
    if not _is_real(array):
        return None
    finite = np.nan_to_num(array.astype(float), posinf=0, neginf=0)
    if array.dtype.kind != "f":
        peak = math.copysign(min(abs(peak), np.iinfo(array.dtype).max), peak)
    return _cast(np.asarray(finite / (np.abs(finite).max(initial=0) or 1) * peak), array)


def _tied(array: Array) -> Array | None:
    """Three of the array's own values in place of them all."""
    if array.size < 2 or array.dtype.kind == "c":
        return None
    ordered = np.sort(array, axis=None)
    levels = ordered[[array.size // 4, array.size // 2, array.size * 3 // 4]]
    return np.asarray(levels[np.minimum(np.searchsorted(levels, array), 2)])


def _resizings(like: Feeds, axes: list[_Axis]) -> Iterator[Edge]:
    """Other sizes for the open axes. Those of equal size may have to stay equal, so they also move as one."""
    groups: dict[int, list[_Axis]] = {}
    for name, axis in axes:
        groups.setdefault(like[name].shape[axis], []).append((name, axis))
    steps: list[dict[_Axis, int]] = []
    for size, group in groups.items():
        steps += [dict.fromkeys(group, other) for other in (size + 1 + size % 2, 1, 0)]
    steps.append(dict.fromkeys(axes, 1))
    for size, group in groups.items():
        # Convolutions often need sizes that their strides divide.
        steps += [dict.fromkeys(group, other) for other in (max(size // 2, 2), size * 3 // 2 + 2)]
        steps += [{axis: other} for axis in group if len(group) > 1 for other in (1, size + 1, size * 2)]
    for sizes in filter(None, steps):
        feeds = _resized(like, sizes)
        shapes = [f"{name} of shape {list(feeds[name].shape)}" for name in dict.fromkeys(n for n, _ in sizes)]
        yield Edge(" and ".join(shapes), feeds, resized=True)


def _largest(like: Feeds, axes: list[_Axis], data: list[str]) -> Iterator[Edge]:
    """Many of the largest integers, whose sums overflow a dtype that was narrowed."""
    if not any(like[name].dtype.kind in "iu" for name in data):
        return
    sizes = {(name, axis): _LARGE_SIZE for name, axis in axes if axis or like[name].ndim == 1}
    counts = [
        math.prod(sizes.get((name, axis), size) for axis, size in enumerate(array.shape))
        for name, array in like.items()
    ]
    if sum(counts) <= _MOST_ELEMENTS:
        integers = [name for name in data if like[name].dtype.kind in "iu"]
        feeds = _changed(_resized(like, sizes), integers, lambda array: _among(array, [math.inf]))
        yield Edge("many of the largest integers", feeds)


def _resized(like: Feeds, sizes: dict[_Axis, int]) -> Feeds:
    """Cut or repeat each input along the axes of `sizes`."""
    feeds = dict(like)
    for (name, axis), size in sizes.items():
        feeds[name] = feeds[name].take(np.arange(size) % like[name].shape[axis], axis)
    return feeds
