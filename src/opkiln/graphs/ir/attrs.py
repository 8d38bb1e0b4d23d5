"""Attributes as Python values.

Reading a missing key of a protobuf map adds it, so nothing else indexes `node.attr` without asking first.
"""

from typing import Any

import numpy as np

from opkiln.graphs.ir.messages import AttrValue, NodeDef
from opkiln.graphs.ir.tensors import Shape, dtype_name, from_array, read_shape, write_shape

SHAPES = "_output_shapes"
_FIELDS = {"int": "i", "float": "f", "bool": "b", "type": "type"}


def decode(attr: AttrValue) -> Any:
    """Text is str, a dtype its number, a shape a Shape, and a list a list. Others stay messages."""
    field = attr.WhichOneof("value")
    if field == "list":
        return [_item(part.name, item) for part, items in attr.list.ListFields() for item in items]
    return _item(field, getattr(attr, field)) if field else None


def _item(field: str, item: Any) -> Any:
    if field == "s":
        return item.decode(errors="replace")
    return read_shape(item) if field == "shape" else item


def encode(attr: AttrValue, kind: str, value: Any) -> None:
    """Store `value` as the `kind` that an op's definition names, such as "list(int)"."""
    attr.Clear()
    if kind.startswith("list("):
        attr.list.SetInParent()
        for item in value:
            if kind == "list(shape)":
                write_shape(attr.list.shape.add(), item)
            elif kind == "list(string)":
                attr.list.s.append(item.encode())
            else:
                getattr(attr.list, _FIELDS[kind[5:-1]]).append(item)
    elif kind == "string":
        attr.s = value.encode()
    elif kind == "shape":
        write_shape(attr.shape, value)
    elif kind == "tensor":
        attr.tensor.CopyFrom(from_array(value) if isinstance(value, np.ndarray) else value)
    else:
        setattr(attr, _FIELDS[kind], value)


def get(node: NodeDef, name: str, default: Any = None) -> Any:
    return decode(node.attr[name]) if name in node.attr else default


def put(node: NodeDef, name: str, kind: str, value: Any) -> None:
    encode(node.attr[name], kind, value)


def types_in(attr: AttrValue) -> list[int]:
    """The dtypes that a `type` or `list(type)` attribute holds."""
    field = attr.WhichOneof("value")
    if field == "type":
        return [attr.type]
    return list(attr.list.type) if field == "list" else []


def recorded_shapes(node: NodeDef) -> list[Shape]:
    """The shapes that TensorFlow's own inference left on a node."""
    return [read_shape(shape) for shape in node.attr[SHAPES].list.shape] if SHAPES in node.attr else []


def show(attr: AttrValue) -> str:
    if types := types_in(attr):
        return ", ".join(map(dtype_name, types))
    value = decode(attr)
    return " ".join((f"{value:g}" if isinstance(value, float) else repr(value)).split())[:60]
