"""Seeded inputs. A graph does not say what its inputs mean, so several kinds are offered, likeliest first."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from opkiln.errors import InputError
from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.flow import DataFlow
from opkiln.graphs.ir.messages import NodeDef, TensorProto
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import data_inputs, op_set, upstream
from opkiln.graphs.ir.shapes import merge
from opkiln.graphs.ir.signature import Signature, TensorSpec
from opkiln.graphs.ir.sizes import BATCH, CUSTOMARY, MOST_ELEMENTS, Search, Sizes, elements, filled
from opkiln.graphs.ir.tensors import STRING, Array, Shape, full_name, node_of, numpy_dtype, to_array
from opkiln.graphs.ir.training import dropout_off
from opkiln.graphs.passes.access import Contents
from opkiln.graphs.support.limits import FILLS
from opkiln.proof.edges import Edge
from opkiln.proof.encoded import Draw, Encoder
from opkiln.proof.media import SAMPLE_RATE
from opkiln.proof.samples import Feeds

RUNS = 3
#: For sizes that the graph leaves open, other than the batch.
_OPEN_SIZES = (64, 224, 7)
_KINDS = ("normal", "unit", "bytes", "ids", "bits")
_SHAPING = op_set("Cast Concat ConcatV2 ExpandDims Identity Pack Reshape")
#: The first axis of these may be a height, and not a batch.
_LONE_PICTURES = ((None, None, 1), (None, None, 3))
_EDGE_FILES = 6
_KEEPING = _SHAPING | op_set("Squeeze StridedSlice Transpose Unique Unpack")
#: From each vocabulary.
_MOST_KEYS = 50


class Seeds:
    """Makes inputs for a graph. With `like`, they have its shapes, and its scalars, which are settings.

    `saved` is what its state holds at first.
    """

    def __init__(
        self, net: Net, signature: Signature, like: Feeds | None = None, saved: Contents | None = None
    ) -> None:
        self._net, self._specs, self._like = net, signature.inputs, like
        self._flow = DataFlow(net.nodes)
        self._encoder = Encoder(net, self._flow)
        keys = _table_keys(net, saved or {})
        self._ids, self._words = _table_rows(net), _words(net, keys.values())
        self._keys = {spec.name: self._looked_up(spec, keys) for spec in self._specs}
        self._settings = {s.name: v for s in self._specs if (v := self._setting(s)) is not None}
        conditions = [name for name, node in net.nodes.items() if node.op == "LoopCond"]
        self._steering = {f"{name}:0" for name in upstream(net.nodes, conditions)}
        self._known: dict[str, Shape] = {}
        self._likely: dict[str, tuple[int | None, ...]] = {}
        for spec in self._specs:
            self._known[spec.name] = like[spec.name].shape if like else spec.shape
            self._likely[spec.name] = merge(self._known[spec.name], _expected_shape(net, spec)) or ()
            if spec.dtype == STRING:
                for tensor, fixed, likely in self._encoder.decoded(spec.name):
                    self._known[tensor], self._likely[tensor] = fixed, likely
        is_open = any(shape is None or None in shape[1:] for shape in self._known.values())
        is_open |= any(self._known[name] != self._likely[name] for name in self._decoded(self._known))
        self._search = Search(net, self._known) if is_open else None

    def sets(self) -> Iterator[list[Feeds]]:
        """Sets of runs, at shapes that no node is seen to refuse, and then at the plainest shapes."""
        plain = [self._filled(size) for size in _OPEN_SIZES]
        if any(shape in _LONE_PICTURES for shape in self._likely.values()):
            plain.insert(1, self._filled(_OPEN_SIZES[0], batch=_OPEN_SIZES[0]))
        tried: list[Sizes] = []
        for sizes in itertools.chain(map(self._legal, plain), plain):
            if sizes not in tried and elements(sizes) <= MOST_ELEMENTS:
                tried.append(sizes)
                for kind in _KINDS:
                    # Its streams never change between NumPy versions.
                    random = np.random.RandomState(_KINDS.index(kind))
                    yield [self._run(random, sizes, kind) for _ in range(RUNS)]

    def guesses(self) -> Iterator[Feeds]:
        """Runs at other shapes, for a graph whose demands show only when it runs."""
        starts = [self._filled(_OPEN_SIZES[0], batch=1)]
        for rank, last in itertools.product((4, 3, 2, 1, 5), (3, 1, None)):
            shape = filled((*[None] * (rank - 1), last), _OPEN_SIZES[0] // (1 + rank // 5), batch=1)
            starts.append({name: shape if self._known[name] is None else s for name, s in starts[0].items()})
        starts += [self._filled(size, batch=1) for size in CUSTOMARY]
        tried, left = [self._legal(self._filled(_OPEN_SIZES[0]))], MOST_ELEMENTS // 4
        for sizes in itertools.chain(map(self._filled, _OPEN_SIZES), map(self._legal, starts)):
            if sizes not in tried and elements(sizes) <= left:
                tried.append(sizes)
                left -= elements(sizes)
                yield self._run(np.random.RandomState(0), sizes, "bits")

    def edges(self, like: Feeds) -> Iterator[Edge]:
        """Other files for the inputs that are decoded: other formats, and other sizes where any will do."""
        names = [s.name for s in self._specs if s.dtype == STRING and self._encoder.readers(s.name)]
        if not names:
            return
        usual = self._legal(self._filled(_OPEN_SIZES[0]))
        for choice in range(_EDGE_FILES):
            sizes, random = dict(usual), np.random.RandomState(len(_KINDS) + choice)
            if choice % 2:
                for name in self._decoded(usual):
                    sizes[name] = _stretched(usual[name], self._known[name], choice)
            files = {name: self._files(random, name, like[name].shape, sizes, choice) for name in names}
            yield Edge(f"another file in {' and '.join(names)}", {**like, **files})

    def _decoded(self, tensors: Sizes | dict[str, Shape]) -> list[str]:
        return [name for name in tensors if name not in {spec.name for spec in self._specs}]

    def _filled(self, size: int, batch: int = BATCH) -> Sizes:
        return {name: filled(shape, size, batch) for name, shape in self._likely.items()}

    def _legal(self, sizes: Sizes) -> Sizes:
        return (self._search and self._search.legal(sizes)) or sizes

    def _setting(self, spec: TensorSpec) -> int | None:
        """The one value that suits a scalar which is not data, going by what reads it or by its name."""
        if spec.shape or spec.dtype == STRING:
            return None
        if (off := dropout_off(self._net, self._flow, spec.name)) is not None:
            return off
        readers = [self._net.nodes[name] for name in self._flow.readers_of(spec.name)]
        if any(node.op == "Mfcc" and full_name(node.input[-1]) == spec.name for node in readers):
            return SAMPLE_RATE
        for pattern, value in (("keep", 1), ("sampl.*rate", SAMPLE_RATE), ("drop|rate", 0)):
            if re.search(pattern, spec.name, re.IGNORECASE):
                return value
        return None

    def _run(self, random: np.random.RandomState, sizes: Sizes, kind: str) -> Feeds:
        batches = [sizes[spec.name][0] for spec in self._specs if sizes[spec.name]]
        feeds = {}
        for spec in self._specs:
            name, shape, dtype = spec.name, sizes[spec.name], numpy_dtype(spec.dtype)
            if dtype is None:
                raise InputError(f"no array can feed {spec}", mend="cut the graph at a numeric tensor")
            if spec.dtype == STRING and self._encoder.readers(name):
                feeds[name] = self._files(random, name, shape, sizes)
            elif self._like and batches and not shape:
                feeds[name] = self._like[name]
            elif name in self._settings and not shape:
                feeds[name] = np.array(self._settings[name]).astype(dtype)
            elif dtype.kind == "i" and batches and not shape and self._is_a_size(name, "Fill", 0):
                feeds[name] = np.array(batches[0], dtype)  # A recurrent network's zero state is that long.
            elif dtype.kind == "i" and batches and self._is_a_size(name, "Resize", 1):
                feeds[name] = np.full(shape, _OPEN_SIZES[0] // 2, dtype)
            elif dtype.kind == "f" and batches and not shape and name in self._steering:
                # A picture's pyramid ends only if each level is smaller, and starts from a size in pixels.
                scale = _OPEN_SIZES[0] // 2 if re.search("size|width|height", name, re.IGNORECASE) else 1
                feeds[name] = np.array(scale * random.uniform(0.6, 0.8), dtype)
            elif dtype.kind == "f" and kind == "bytes" and len(self._specs) > 1 and "thresh" in name.lower():
                feeds[name] = np.zeros(shape, dtype)  # A detector finds nothing in noise otherwise.
            elif dtype.kind == "i" and self._is_a_size(name, "BlockLSTM", 0, _SHAPING | {"Max"}):
                # BlockLSTM crashes on a length beyond its input's, whose open axes are this long.
                feeds[name] = np.asarray(random.randint(1, BATCH + 1, shape), dtype)
            elif self._keys[name] and kind in ("normal", "ids"):
                feeds[name] = np.asarray(random.choice([0, *self._keys[name]], shape)).astype(dtype)
            else:
                feeds[name] = _array(random, dtype, shape, kind, self._ids, self._words)
        return feeds

    def _looked_up(self, spec: TensorSpec, keys: Mapping[str, TensorProto]) -> list[int]:
        """Some of the whole numbers that are keys of the tables in which an input is looked up."""
        if not keys or spec.dtype == STRING:
            return []
        _, readers = self._reached(spec.name, _KEEPING)
        finds = [node.input[0] for node in readers if node.op.startswith("LookupTableFind")]
        tables = sorted(upstream(self._net.nodes, finds) & keys.keys())
        arrays = (to_array(keys[table]) for table in tables if keys[table].dtype != STRING)
        return [int(key) for array in arrays if array is not None for key in array.ravel()[:_MOST_KEYS]]

    def _is_a_size(self, tensor: str, op: str, position: int, through: frozenset[str] = _SHAPING) -> bool:
        """Whether an input is a size that such an op takes at that position."""
        parts, readers = self._reached(tensor, through)
        return any(node.op.startswith(op) and node_of(node.input[position]) in parts for node in readers)

    def _reached(self, tensor: str, through: frozenset[str]) -> tuple[set[str], list[NodeDef]]:
        """The nodes that hold an input as it passes `through` such ops, and the nodes that read those."""
        parts = {node_of(tensor), *self._flow.after([tensor], lambda node: node.op in through)}
        return parts, [self._net.nodes[name] for part in parts for name in self._flow.readers(part)]

    def _files(
        self, random: np.random.RandomState, name: str, shape: tuple[int, ...], sizes: Sizes, choice: int = 0
    ) -> Array:
        draw = Draw(random, sizes, max(self._ids, 2), partial(_phrase, random, self._words, 1), choice)
        files = [self._encoder.string(name, draw) for _ in range(math.prod(shape))]
        return np.array(files, "S").reshape(shape)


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


def _stretched(shape: tuple[int, ...], fixed: Shape, by: int) -> tuple[int, ...]:
    """A decoder's result with an odd number more on its first axis, if that is open."""
    return (shape[0] + by, *shape[1:]) if fixed and fixed[0] is None else shape


def _phrase(random: np.random.RandomState, words: list[bytes], count: int) -> bytes:
    return b" ".join(random.choice(np.array(words), count))


def _array(
    random: np.random.RandomState,
    dtype: np.dtype[Any],
    shape: tuple[int, ...],
    kind: str,
    ids: int,
    words: list[bytes],
) -> Array:
    if dtype.kind == "O":
        counts = random.randint(1, 2 if kind == "normal" else 4, math.prod(shape))
        return np.array([_phrase(random, words, count) for count in counts], "S").reshape(shape)
    field = _field(random, shape)
    unit = (np.tanh(field) + 1) / 2.001
    if dtype.kind == "b" or kind == "bits":
        return np.asarray(field > 0).astype(dtype)
    if kind == "bytes" or (dtype == np.uint8 and kind != "ids"):
        return np.asarray(unit * (128 if dtype == np.int8 else 256)).astype(np.int64).astype(dtype)
    if dtype.kind in "iu" or kind == "ids":
        least = 1 if kind == "unit" else 0
        return np.asarray(random.randint(least, max(ids, 2), shape)).astype(dtype)
    return np.asarray(field if kind == "normal" else unit).astype(dtype)


def _field(random: np.random.RandomState, shape: tuple[int, ...]) -> Array:
    """Noise, in blocks for an image: plain noise averages out, and every input would give one answer."""
    noise = np.asarray(random.standard_normal(shape))
    if len(shape) < 3:
        return noise
    blocks = random.standard_normal([min(size, 4) for size in shape])
    spread = blocks[np.ix_(*(np.arange(size) * min(size, 4) // max(size, 1) for size in shape))]
    return np.asarray(0.9 * spread + 0.4 * noise)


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
            is_first = str(net.attr(node, "data_format")).startswith("NC")
            return (None, other[-2], None, None) if is_first else (None, None, None, other[-2])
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


def _table_keys(net: Net, saved: Contents) -> dict[str, TensorProto]:
    """The keys that each table begins with."""
    fills = (node for node in net.nodes.values() if node.op in FILLS and net.op_of(node.input[1]) == "Const")
    keys = {node_of(fill.input[0]): net.nodes[node_of(fill.input[1])].attr["value"].tensor for fill in fills}
    return keys | {name: tensors[0] for name, tensors in saved.items() if len(tensors) == 2}


def _words(net: Net, keys: Iterable[TensorProto]) -> list[bytes]:
    """Words from the graph's own vocabularies, and one from none."""
    tensors = [
        attrs.get(node, "value")
        for node in net.nodes.values()
        if node.op == "Const" and net.dtype(node.name) == STRING
    ]
    tensors += [tensor for tensor in keys if tensor not in tensors]
    words = (word for tensor in tensors if tensor for word in tensor.string_val[:_MOST_KEYS])
    return [b"opkiln", b"12", *words]
