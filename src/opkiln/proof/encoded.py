"""Seed a string input with what its reader expects: a file, a record, a number or words."""

import base64
import math
import struct
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.flow import DataFlow
from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.net import MALFORMED, Net
from opkiln.graphs.ir.order import data_inputs, op_set
from opkiln.graphs.ir.tensors import FLOAT, FLOATS, STRING, VARIANT, Shape, numpy_dtype
from opkiln.graphs.passes.pipelines import EXAMPLE_PARSERS, PARSERS, dense_ports
from opkiln.proof import media

#: Where a graph tells formats apart, ordinary runs take the first of these that it has.
_PICTURES = {
    "DecodeImage": media.png,
    "DecodeJpeg": media.jpeg,
    "DecodePng": media.png,
    "DecodeAndCropJpeg": media.jpeg,
    "DecodeBmp": media.bmp,
    "DecodeGif": media.gif,
}
_READERS = (*sorted(PARSERS), "DecodeBase64", *_PICTURES, "DecodeWav", "DecodeRaw", "StringToNumber")
#: Ops through which strings pass that are not themselves of strings: a TensorArray's flow is a float.
_CARRIERS = op_set("Enter Exit Identity Merge NextIteration Switch")
_SIDE = 64


@dataclass(frozen=True)
class Draw:
    """What making one string takes."""

    random: np.random.RandomState
    decoded: Mapping[str, tuple[int, ...]]
    """The shape that each decoder is to give."""
    ids: int
    """Integers stay below this."""
    words: Callable[[], bytes]
    choice: int = 0
    """Which format to write, where several are read."""


class Encoder:
    """Knows what reads each string tensor of a graph."""

    def __init__(self, net: Net, flow: DataFlow) -> None:
        self._net, self._flow = net, flow
        self._found: dict[str, list[NodeDef]] = {}

    def readers(self, tensor: str) -> list[NodeDef]:
        """The first decoders and parsers that the tensor's strings reach."""
        if tensor not in self._found:
            carriers = self._flow.after([tensor], self._carries)
            reached = {*self._flow.readers_of(tensor), *(r for c in carriers for r in self._flow.readers(c))}
            nodes = [self._net.nodes[name] for name in sorted(reached) if self._net.op_of(name) in _READERS]
            self._found[tensor] = sorted(nodes, key=lambda node: _READERS.index(node.op))
        return self._found[tensor]

    def decoded(self, tensor: str) -> Iterator[tuple[str, Shape, tuple[int, ...]]]:
        """Each decoder's result under a tensor, with what is fixed of its shape, and a likely shape."""
        for node in self.readers(tensor):
            result, channels = f"{node.name}:0", self._net.attr(node, "channels") or None
            if node.op in PARSERS or node.op == "DecodeBase64":
                for port, dtype in enumerate(self._net.dtypes(node)):
                    if dtype == STRING:
                        yield from self.decoded(f"{node.name}:{port}")
            elif node.op == "DecodeWav":
                asked = [self._net.attr(node, key) for key in ("desired_samples", "desired_channels")]
                samples, channels = (size if size > 0 else None for size in asked)
                yield result, (samples, channels), (samples or media.SAMPLE_RATE, channels or 1)
            elif node.op == "DecodeGif":
                yield result, (1, None, None, 3), (1, _SIDE, _SIDE, 3)
            elif node.op in _PICTURES:
                yield result, (None, None, channels), (_SIDE, _SIDE, channels or 3)
            elif node.op == "DecodeRaw":
                outer = [size or 2 for size in self._net.shape(node.input[0]) or ()]
                yield result, (*outer, None), (*outer, _SIDE)

    def string(self, tensor: str, draw: Draw) -> bytes:
        readers = self.readers(tensor)
        if not readers:
            return draw.words()
        try:
            return self._for_reader(readers[draw.choice % len(readers)], draw)
        except (*MALFORMED, struct.error):  # Its keys are computed, or its sizes are beyond the format.
            return draw.words()

    def _carries(self, node: NodeDef) -> bool:
        if node.op in _READERS:
            return False
        dtypes = self._net.dtypes(node)
        if STRING in dtypes or VARIANT in dtypes or node.op in _CARRIERS:
            return True
        return node.op.startswith("TensorArray") and self._net.attr(node, "T") == STRING

    def _for_reader(self, node: NodeDef, draw: Draw) -> bytes:
        net, shape = self._net, draw.decoded.get(f"{node.name}:0", ())
        if node.op in EXAMPLE_PARSERS:
            return self._example(node, draw)
        if node.op in _PICTURES:
            height, width, channels = shape[-3:]
            if node.op == "DecodeAndCropJpeg":
                height = width = 8 * _SIDE
            scale = net.attr(node, "ratio", 1)
            return _PICTURES[node.op](media.picture(draw.random, height * scale, width * scale, channels))
        match node.op:
            case "DecodeWav":
                return media.wav(media.sound(draw.random, *shape))
            case "DecodeBase64":
                return base64.urlsafe_b64encode(self.string(f"{node.name}:0", draw))
            case "DecodeCSV":
                cells = [self._cell(f"{node.name}:{port}", draw) for port in dense_ports(net, node)]
                return str(net.attr(node, "field_delim")).encode().join(cells)
            case "DecodeRaw":
                values = draw.random.randint(1, 128, shape[-1]).astype(numpy_dtype(net.dtype(node.name)))
                data = values.tobytes() if net.attr(node, "little_endian") else values.byteswap().tobytes()
                return media.without_last_zero(data)
        return self._cell(f"{node.name}:0", draw)

    def _cell(self, tensor: str, draw: Draw) -> bytes:
        """The text that is parsed into an element of the tensor."""
        dtype = self._net.dtype(tensor)
        if dtype == STRING:
            return self.string(tensor, draw)
        return (b"%g" % _float(draw)) if dtype in FLOATS else b"%d" % draw.random.randint(draw.ids)

    def _example(self, parser: NodeDef, draw: Draw) -> bytes:
        """A serialised tf.train.Example with each feature that the parser asks for."""
        entries = []
        for key, port, count in self._features(parser):
            tensor = f"{parser.name}:{port}"
            if self._net.dtype(tensor) == STRING:
                feature = _field(1, b"".join(_field(1, self.string(tensor, draw)) for _ in range(count)))
            elif self._net.dtype(tensor) == FLOAT:
                floats = [_float(draw) for _ in range(count)]
                feature = _field(2, _field(1, struct.pack(f"<{count}f", *floats)))
            else:
                ids = draw.random.randint(draw.ids, size=count)
                feature = _field(3, _field(1, b"".join(map(_varint, ids))))
            entries.append(_field(1, key) + _field(2, feature))
        # A last feature, which nothing reads, keeps the record from ending in a zero byte.
        entries.append(_field(1, b"opkiln") + _field(2, _field(1, _field(1, b"end"))))
        return _field(1, b"".join(_field(1, entry) for entry in entries))

    def _features(self, parser: NodeDef) -> Iterator[tuple[bytes, int, int]]:
        """Each feature's key, the output that has its values, and how many of them to write."""
        net, inputs = self._net, data_inputs(parser)
        dense, sparse = dense_ports(net, parser), len(net.attr(parser, "sparse_types", []))
        if parser.op == "ParseSingleExample":
            keys = [key.encode() for name in ("sparse_keys", "dense_keys") for key in net.attr(parser, name)]
        else:
            given = inputs[2:5] if parser.op == "ParseExampleV2" else inputs[2 : 2 + sparse + len(dense)]
            keys = [key for tensor in given for key in _strings(net, tensor)]
        for at, key in enumerate(keys):
            if at < sparse:
                yield key, sparse + at, 2
            elif at < sparse + len(dense):
                shape = attrs.get(parser, "dense_shapes")[at - sparse]
                yield key, dense[at - sparse], math.prod(2 if size is None else size for size in shape)
            else:
                yield key, dense.stop + at - sparse - len(dense), 2


def _strings(net: Net, tensor: str) -> list[bytes]:
    value = net.value(tensor)
    if value is None:
        raise LookupError(tensor)
    return list(value.flat)


def _float(draw: Draw) -> float:
    return int(draw.random.randint(-128, 129)) / 64


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    groups = [int(number) >> shift & 127 for shift in range(0, max(int(number).bit_length(), 1), 7)]
    return bytes([*(group | 128 for group in groups[:-1]), groups[-1]])
