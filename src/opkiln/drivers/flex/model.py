"""Read a .tflite file: its Flex ops in every subgraph, and its ways in and out."""

import mmap
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import tflite
from flatbuffers import flexbuffers
from google.protobuf.message import DecodeError

from opkiln.catalogue.recipe import TFLITE
from opkiln.errors import InputError
from opkiln.graphs.ir.messages import NodeDef
from opkiln.graphs.ir.signature import Signature, TensorSpec
from opkiln.graphs.ir.tensors import dtype_number, full_name
from opkiln.graphs.read.models import read_model

_PREFIX, _IDENTIFIER = "Flex", b"TFL3"
_TYPES: dict[int, str] = {
    number: name.lower() for name, number in vars(tflite.TensorType).items() if name.isupper()
}
#: What FlatBuffers' readers raise where an offset leads astray.
_DAMAGE = (
    struct.error,
    IndexError,
    TypeError,
    ValueError,
    AttributeError,
    KeyError,
    OverflowError,
    DecodeError,
)


@dataclass(frozen=True)
class FlexNode:
    node: NodeDef
    """Its name says where it is: its subgraph, and its first output."""
    tensor_types: frozenset[str]
    """Those of its inputs and outputs, as TensorFlow Lite names them."""


@dataclass(frozen=True)
class Entry:
    """A way to run the model: a signature, or without any the first subgraph."""

    key: str | None
    signature: Signature
    inputs: Sequence[str | int]
    outputs: Sequence[str | int]
    """What the interpreter calls the tensors of `signature`."""
    stored_shapes: Sequence[tuple[int, ...]]
    """Of the inputs, before an app resizes them."""


@dataclass(frozen=True)
class LiteModel:
    nodes: Sequence[FlexNode]
    entries: Sequence[Entry]
    custom_ops: Sequence[str] = ()
    """Those that are neither builtin nor Flex."""

    @property
    def signature(self) -> Signature:
        return Signature(
            tuple(spec for entry in self.entries for spec in entry.signature.inputs),
            tuple(spec for entry in self.entries for spec in entry.signature.outputs),
        )


def is_tflite(path: Path) -> bool:
    """By its name, or by its first bytes."""
    return path.name.lower().endswith(TFLITE) or _has_identifier(path)


def read_tflite(path: Path) -> LiteModel:
    if not _has_identifier(path):
        _refuse_other(path)
    with path.open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    try:
        model = tflite.Model.GetRootAs(data, 0)
        _require_whole(model, len(data))
        codes = [
            (model.OperatorCodes(n).CustomCode() or b"").decode() for n in range(model.OperatorCodesLength())
        ]
        custom = sorted({code for code in codes if code and not code.startswith(_PREFIX)})
        return LiteModel(list(_flex_nodes(model, codes, data)), _entries(model), custom)
    except _DAMAGE:
        mend = "download or convert it again"
        raise InputError(
            "this TensorFlow Lite file is damaged or cut short", where=str(path), mend=mend
        ) from None


def _has_identifier(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(8)[4:] == _IDENTIFIER


def _refuse_other(path: Path) -> None:
    try:
        kind = read_model(path).kind
    except InputError as error:
        error.message = f"it is no .tflite model: {error.message}" if path.is_file() else error.message
        raise
    mend = (
        "a recipe holds .tflite models or TensorFlow's, and not both; convert it, or give it another recipe"
    )
    raise InputError(f"this is a {kind}, and no .tflite model", where=str(path), mend=mend)


def _require_whole(model: tflite.Model, size: int) -> None:
    """Raise if the file is cut short. The reader checks only what it is asked for, and weights come last."""
    subgraphs = [model.Subgraphs(number) for number in range(model.SubgraphsLength())]
    # Tables may share a vector, so a small file could stand for endless work.
    if not subgraphs or sum(each.OperatorsLength() + each.TensorsLength() for each in subgraphs) > size // 4:
        raise ValueError
    for number in range(model.BuffersLength()):
        buffer = model.Buffers(number)
        if length := buffer.DataLength():
            buffer.Data(length - 1)
        if buffer.Offset() + buffer.Size() > size:
            raise ValueError
    for subgraph in subgraphs:
        for tensor in map(subgraph.Tensors, range(subgraph.TensorsLength())):
            if tensor.Buffer() >= max(model.BuffersLength(), 1):
                raise ValueError


def _flex_nodes(model: tflite.Model, codes: Sequence[str], data: mmap.mmap) -> Iterator[FlexNode]:
    for number in range(model.SubgraphsLength()):
        subgraph = model.Subgraphs(number)
        for operator in map(subgraph.Operators, range(subgraph.OperatorsLength())):
            if not (code := codes[operator.OpcodeIndex()]).startswith(_PREFIX):
                continue
            start = operator.LargeCustomOptionsOffset()
            options = (
                data[start : start + operator.LargeCustomOptionsSize()] or operator.CustomOptionsAsNumpy()
            )
            # The options are the op's name and its NodeDef, which is stored as text though it is none.
            node = NodeDef.FromString(bytes(flexbuffers.GetRoot(bytes(options)).AsVector[1].AsStringBytes))
            if node.op != code.removeprefix(_PREFIX):
                raise ValueError
            inputs, outputs = _indices(operator, "Inputs"), _indices(operator, "Outputs")
            tensors = [_tensor(subgraph, index) for index in (*outputs, *inputs)]
            first = (tensors[0].Name() or b"").decode(errors="replace").partition(";")[0] if outputs else ""
            node.name = f"subgraph {number}: {first or node.op}"
            node.input[:] = [f"input{count}" for count in range(len(inputs))]
            yield FlexNode(node, frozenset(map(_type_name, tensors)))


def _entries(model: tflite.Model) -> list[Entry]:
    definitions = [model.SignatureDefs(number) for number in range(model.SignatureDefsLength())]
    if not definitions:
        subgraph = model.Subgraphs(0)
        ports = [_indices(subgraph, side) for side in ("Inputs", "Outputs")]
        names = [
            [(_tensor(subgraph, i).Name() or b"").decode() or f"tensor{i}" for i in side] for side in ports
        ]
        return [_entry(None, subgraph, names, ports, ports)]
    entries = []
    for definition in definitions:
        key = definition.SignatureKey().decode()
        if definition.SubgraphIndex() >= model.SubgraphsLength():
            raise ValueError
        sides = [
            [definition.Inputs(number) for number in range(definition.InputsLength())],
            [definition.Outputs(number) for number in range(definition.OutputsLength())],
        ]
        keys = [[pair.Name().decode() for pair in side] for side in sides]
        names = [[f"{key}/{name}" if len(definitions) > 1 else name for name in side] for side in keys]
        indices = [[pair.TensorIndex() for pair in side] for side in sides]
        entries.append(_entry(key, model.Subgraphs(definition.SubgraphIndex()), names, indices, keys))
    return entries


def _entry(
    key: str | None,
    subgraph: tflite.SubGraph,
    names: Sequence[Sequence[str]],
    indices: Sequence[Sequence[int]],
    ports: Sequence[Sequence[str | int]],
) -> Entry:
    """Each of the last three holds the inputs', then the outputs'."""
    tensors = [[_tensor(subgraph, index) for index in side] for side in indices]
    inputs, outputs = (tuple(map(_spec, *pair)) for pair in zip(names, tensors, strict=True))
    stored = [tuple(_indices(tensor, "Shape")) for tensor in tensors[0]]
    if any(size < 0 for shape in stored for size in shape):
        raise ValueError
    return Entry(key, Signature(inputs, outputs), ports[0], ports[1], stored)


def _spec(name: str, tensor: tflite.Tensor) -> TensorSpec:
    sizes = _indices(tensor, "ShapeSignature") or _indices(tensor, "Shape")
    shape = tuple(None if size < 0 else size for size in sizes)
    # An old converter marks no rank as known, not even a scalar's.
    known = shape if shape or tensor.HasRank() else None
    return TensorSpec(full_name(name), dtype_number(_type_name(tensor)) or 0, known)


def _type_name(tensor: tflite.Tensor) -> str:
    return _TYPES.get(tensor.Type(), f"type {tensor.Type()}")


def _tensor(subgraph: tflite.SubGraph, index: int) -> tflite.Tensor:
    if not 0 <= index < subgraph.TensorsLength():
        raise IndexError(index)
    return subgraph.Tensors(index)


def _indices(table: tflite.SubGraph | tflite.Operator | tflite.Tensor, vector: str) -> list[int]:
    return getattr(table, f"{vector}AsNumpy")().tolist() if getattr(table, f"{vector}Length")() else []
