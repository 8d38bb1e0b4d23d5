"""Serialise a graph node by node. protobuf would hold three more copies of the weights to do it at once."""

from collections.abc import Iterable
from typing import IO

from opkiln.graphs.ir.messages import AttrValue, GraphDef, NodeDef, TensorProto, serialize
from opkiln.graphs.ir.tensors import element_count

#: A constant of fewer elements is simply copied.
LARGE = 2**14


def write_graph(file: IO[bytes], nodes: Iterable[NodeDef], producer: int) -> None:
    """Write the bytes that `serialize` gives for a graph of these nodes."""
    for node in nodes:
        file.writelines(_field(GraphDef.NODE_FIELD_NUMBER, _node_parts(node)))
    ending = GraphDef()
    ending.versions.producer = producer
    file.write(serialize(ending))


def large_tensor(node: NodeDef) -> TensorProto | None:
    """The value of a constant that has many elements."""
    if node.op == "Const" and "value" in node.attr and element_count(node.attr["value"].tensor) >= LARGE:
        return node.attr["value"].tensor
    return None


def _node_parts(node: NodeDef) -> list[bytes]:
    tensor = large_tensor(node)
    if tensor is None or not (content := tensor.tensor_content):
        return [serialize(node)]
    shell = NodeDef(name=node.name, op=node.op, input=node.input)
    for name in node.attr:
        shell.attr[name].CopyFrom(AttrValue() if name == "value" else node.attr[name])
    before, _, after = serialize(shell).rpartition(serialize(NodeDef(attr={"value": AttrValue()})))
    head = serialize(TensorProto(dtype=tensor.dtype, tensor_shape=tensor.tensor_shape))
    parts = [head, *_field(TensorProto.TENSOR_CONTENT_FIELD_NUMBER, [content])]
    parts = _field(NodeDef.AttrEntry.VALUE_FIELD_NUMBER, _field(AttrValue.TENSOR_FIELD_NUMBER, parts))
    entry = [*_field(NodeDef.AttrEntry.KEY_FIELD_NUMBER, [b"value"]), *parts]
    return [before, *_field(NodeDef.ATTR_FIELD_NUMBER, entry), after]


def _field(number: int, parts: list[bytes]) -> list[bytes]:
    """A length-delimited field that holds `parts`, which are not copied."""
    header, size = bytearray([number << 3 | 2]), sum(map(len, parts))
    while size > 127:
        header.append(size & 127 | 128)
        size >>= 7
    return [bytes([*header, size]), *parts]
