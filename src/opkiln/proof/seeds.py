"""Seeded inputs. A graph does not say what its inputs mean, so several kinds are offered, likeliest first."""

import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from opkiln.errors import InputError
from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import data_inputs
from opkiln.graphs.ir.shapes import merge
from opkiln.graphs.ir.signature import Signature, TensorSpec
from opkiln.graphs.ir.tensors import STRING, Array, Shape, node_of, numpy_dtype
from opkiln.proof.samples import Feeds

RUNS = 3
_BATCH = 2
#: For sizes that the graph leaves open, other than the batch.
_OPEN_SIZES = (64, 224, 7)
_KINDS = ("normal", "unit", "bytes", "ids", "bits")
_MOST_ELEMENTS = 50_000_000


def seeded(net: Net, signature: Signature, like: Feeds | None = None) -> Iterator[list[Feeds]]:
    """Sets of runs. With `like`, they have its shapes and its scalars, which are usually settings."""
    shapes = {spec.name: like[spec.name].shape if like else _shape(net, spec) for spec in signature.inputs}
    is_open = any(None in shape[1:] for shape in shapes.values())
    ids, words = _table_rows(net), _words(net)
    for size in _OPEN_SIZES if is_open else _OPEN_SIZES[:1]:
        sizes = {
            n: tuple(s if s is not None else size if at else _BATCH for at, s in enumerate(shape))
            for n, shape in shapes.items()
        }
        if sum(map(math.prod, sizes.values())) > _MOST_ELEMENTS:
            continue
        has_data = any(sizes.values())
        for kind in _KINDS:
            random = np.random.RandomState(
                _KINDS.index(kind)
            )  # Its streams never change between NumPy versions.
            yield [
                {
                    spec.name: like[spec.name]
                    if like and has_data and not sizes[spec.name]
                    else _array(random, spec, sizes[spec.name], kind, ids, words)
                    for spec in signature.inputs
                }
                for _ in range(RUNS)
            ]


def shuffled(feeds: Feeds) -> list[Feeds]:
    """Runs like the user's, with the elements of the largest input in another order."""
    name = max(feeds, key=lambda name: feeds[name].size)
    random, array = np.random.RandomState(0), feeds[name]
    return [{**feeds, name: random.permutation(array.ravel()).reshape(array.shape)} for _ in range(RUNS - 1)]


def reaching(like: Feeds, points: Sequence[float]) -> list[Feeds]:
    """Runs like this one, in which wide numbers go from zero to four times the largest of `points`."""
    reach = 4 * max((abs(point) for point in points if abs(point) < 2**29), default=1)
    random = np.random.RandomState(0)
    wide = [name for name, array in like.items() if array.dtype.kind in "fiu" and array.itemsize >= 4]
    return [
        {
            **like,
            **{name: random.uniform(0, reach, like[name].shape).astype(like[name].dtype) for name in wide},
        }
        for _ in range(RUNS)
    ]


def _array(
    random: np.random.RandomState,
    spec: TensorSpec,
    shape: tuple[int, ...],
    kind: str,
    ids: int,
    words: list[bytes],
) -> Array:
    dtype = numpy_dtype(spec.dtype)
    if dtype is None:
        raise InputError(f"no array can feed {spec}", mend="cut the graph at a numeric tensor")
    if spec.dtype == STRING:
        counts = random.randint(1, 2 if kind == "normal" else 4, math.prod(shape))
        return np.array([b" ".join(random.choice(np.array(words), count)) for count in counts], "S").reshape(
            shape
        )
    if not shape and re.search("keep", spec.name, re.IGNORECASE):
        return np.ones((), dtype)
    if not shape and re.search("drop|rate", spec.name, re.IGNORECASE):
        return np.zeros((), dtype)
    field = _field(random, shape)
    unit = (np.tanh(field) + 1) / 2.001
    if dtype.kind == "b" or kind == "bits":
        return np.asarray(field > 0).astype(dtype)
    if kind == "bytes" or (dtype == np.uint8 and kind != "ids"):
        return np.asarray(unit * (128 if dtype == np.int8 else 256)).astype(np.int64).astype(dtype)
    if dtype.kind in "iu" or kind == "ids":
        return np.asarray(random.randint(kind == "unit", max(ids, 2), shape)).astype(dtype)
    return np.asarray(field if kind == "normal" else unit).astype(dtype)


def _field(random: np.random.RandomState, shape: tuple[int, ...]) -> Array:
    """Noise, in blocks for an image: plain noise averages out, and every input would give one answer."""
    noise = np.asarray(random.standard_normal(shape))
    if len(shape) < 3:
        return noise
    blocks = random.standard_normal([min(size, 4) for size in shape])
    spread = blocks[np.ix_(*(np.arange(size) * min(size, 4) // max(size, 1) for size in shape))]
    return np.asarray(0.9 * spread + 0.4 * noise)


def _shape(net: Net, spec: TensorSpec) -> tuple[int | None, ...]:
    return merge(spec.shape, _expected_shape(net, spec)) or ()


def _expected_shape(net: Net, spec: TensorSpec) -> Shape:
    """What the first layer that reads an input expects of it."""
    carriers = {node_of(spec.name)}
    for name, node in net.nodes.items():
        inputs = data_inputs(node)
        if not inputs or node_of(inputs[0]) not in carriers:
            continue
        other: Shape = net.shape(inputs[1]) if len(inputs) > 1 else ()
        if node.op == "MatMul" and other:
            return (None, other[-1 if net.attr(node, "transpose_b") else 0])
        if node.op in ("Conv2D", "DepthwiseConv2dNative") and other:
            return (None, None, None, other[-2])
        if node.op == "Reshape" and spec.shape is None and (shape := net.shape(name)):
            return shape
        if node.op in ("Add", "AddV2", "Cast", "Identity", "Mul", "RealDiv", "Sub") and not re.search(
            "keep|drop|rate", spec.name
        ):
            carriers.add(name)
    return None


def _table_rows(net: Net) -> int:
    """The rows of the smallest embedding table: ids below that are valid everywhere."""
    tables = [
        net.shape(n.input[0])
        for n in net.nodes.values()
        if n.op in ("Gather", "GatherV2") and net.is_constant(n.input[0])
    ]
    return min((shape[0] for shape in tables if shape and len(shape) > 1 and shape[0]), default=10)


def _words(net: Net) -> list[bytes]:
    """Words from the graph's own vocabularies, and one from none."""
    tensors = [
        attrs.get(node, "value")
        for node in net.nodes.values()
        if node.op == "Const" and net.dtype(node.name) == STRING
    ]
    return [b"opkiln", b"12", *(word for tensor in tensors if tensor for word in tensor.string_val[:50])]
