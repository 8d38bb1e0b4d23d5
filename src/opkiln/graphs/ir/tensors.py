"""Tensor names, dtypes, shapes and values, between TensorFlow's messages and NumPy."""

import math
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from opkiln.graphs.ir.messages import DataType, TensorProto, TensorShapeProto

Array: TypeAlias = NDArray[Any]
#: None is an unknown rank, and None within it an unknown size.
Shape: TypeAlias = tuple[int | None, ...] | None

FLOAT, DOUBLE, INT32, UINT8, INT16, INT8, STRING, COMPLEX64, INT64, BOOL = range(1, 11)
BFLOAT16, UINT16, COMPLEX128, HALF, RESOURCE, VARIANT, UINT32, UINT64 = 14, *range(17, 24)
FLOATS = frozenset({HALF, BFLOAT16, FLOAT, DOUBLE})
INTEGERS = frozenset({INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64})
#: A reference dtype is its base dtype plus this.
_REFERENCE = 100

# Each dtype's name in NumPy, and the field of a TensorProto that lists its values.
_NUMPY = {
    FLOAT: ("float32", "float_val"),
    DOUBLE: ("float64", "double_val"),
    INT32: ("int32", "int_val"),
    UINT8: ("uint8", "int_val"),
    INT16: ("int16", "int_val"),
    INT8: ("int8", "int_val"),
    STRING: ("object", "string_val"),
    COMPLEX64: ("complex64", "scomplex_val"),
    INT64: ("int64", "int64_val"),
    BOOL: ("bool", "bool_val"),
    UINT16: ("uint16", "int_val"),
    COMPLEX128: ("complex128", "dcomplex_val"),
    HALF: ("float16", "half_val"),
    UINT32: ("uint32", "uint32_val"),
    UINT64: ("uint64", "uint64_val"),
}
_NAMES: dict[int, str] = {value.number: value.name.removeprefix("DT_").lower() for value in DataType.values}
_NAMES |= {FLOAT: "float32", DOUBLE: "float64", HALF: "float16"}
_NUMBERS = {name: number for number, name in _NAMES.items()} | {
    "float": FLOAT,
    "double": DOUBLE,
    "half": HALF,
}


@lru_cache(maxsize=4096)
def split(tensor: str) -> tuple[str, int]:
    """The node and output of "node:1" or "node". A control input, "^node", has output -1."""
    if tensor.startswith("^"):
        return tensor[1:], -1
    node, colon, port = tensor.rpartition(":")
    return (node, int(port)) if colon and port.isdecimal() else (tensor, 0)


def node_of(tensor: str) -> str:
    return split(tensor)[0] if ":" in tensor else tensor.removeprefix("^")


def full_name(tensor: str) -> str:
    """The form with the output's number: "x" and "x:0" both give "x:0"."""
    return "{}:{}".format(*split(tensor))


def base_dtype(dtype: int) -> int:
    return dtype - _REFERENCE if dtype > _REFERENCE else dtype


def dtype_name(dtype: int) -> str:
    """NumPy's name where there is one ("float32"), else TensorFlow's ("variant")."""
    return _NAMES.get(dtype, f"dtype {dtype}")


def dtype_number(name: str) -> int | None:
    return _NUMBERS.get(name.lower().removeprefix("dt_").removeprefix("tf."))


def numpy_dtype(dtype: int) -> np.dtype[Any] | None:
    return np.dtype(_NUMPY[dtype][0]) if dtype in _NUMPY else None


def dtype_of(array: Array) -> int:
    return STRING if array.dtype.kind in "OSU" else _NUMBERS[array.dtype.name]


def is_whole(shape: Shape) -> bool:
    """Whether the rank and every size are known."""
    return shape is not None and None not in shape


def read_shape(shape: TensorShapeProto) -> Shape:
    return None if shape.unknown_rank else tuple(dim.size if dim.size >= 0 else None for dim in shape.dim)


def write_shape(target: TensorShapeProto, shape: Shape) -> None:
    target.Clear()
    target.SetInParent()
    target.unknown_rank = shape is None
    for size in shape or ():
        target.dim.add(size=-1 if size is None else size)


def element_count(tensor: TensorProto) -> int:
    return math.prod(dim.size for dim in tensor.tensor_shape.dim)


def to_array(tensor: TensorProto, most_repeats: float = math.inf) -> Array | None:
    """A TensorProto's value, or None if NumPy has no such dtype or the message is malformed.

    It is also None if the shape calls for more than `most_repeats` elements beyond those that are stored.
    """
    shape = [dim.size for dim in tensor.tensor_shape.dim]
    if tensor.dtype not in _NUMPY or min(shape, default=0) < 0:
        return None
    name, field = _NUMPY[tensor.dtype]
    count = math.prod(shape)
    if content := tensor.tensor_content:
        if tensor.dtype == STRING or len(content) != count * np.dtype(name).itemsize:
            return None
        return np.frombuffer(content, name).reshape(shape)
    listed = list(getattr(tensor, field))
    if count - len(listed) > most_repeats:
        return None
    if tensor.dtype == HALF:
        values = np.array(listed, np.int64).astype(np.uint16).view(name)
    elif tensor.dtype in (COMPLEX64, COMPLEX128):
        values = (np.array(listed[:-1:2]) + 1j * np.array(listed[1::2])).astype(name)
    else:
        values = np.array(listed, object) if tensor.dtype == STRING else np.array(listed).astype(name)
    # A short list repeats its last value, and an empty one means zeros.
    last = values[-1] if len(values) else (b"" if tensor.dtype == STRING else 0)
    result = np.full(count, last, name)
    result[: len(values)] = values[:count]
    return result.reshape(shape)


def from_array(array: Array) -> TensorProto:
    tensor = TensorProto(dtype=dtype_of(array))
    write_shape(tensor.tensor_shape, array.shape)
    if tensor.dtype == STRING:
        tensor.string_val.extend(
            value if isinstance(value, bytes) else value.encode() for value in array.flat
        )
    else:
        content = array.tobytes()
        del array  # If the caller has let go of it too, there are only ever two copies.
        tensor.tensor_content = content
    return tensor


def fill_in_zeros(tensor: TensorProto) -> None:
    """List one zero in a tensor of zeros. TensorFlow 2 lists none, which 1's Python cannot read."""
    if tensor.dtype in _NUMPY and not tensor.tensor_content and element_count(tensor):
        listed = getattr(tensor, _NUMPY[tensor.dtype][1])
        if not listed:
            zero = b"" if tensor.dtype == STRING else False if tensor.dtype == BOOL else 0
            listed.extend([zero] * (2 if tensor.dtype in (COMPLEX64, COMPLEX128) else 1))
