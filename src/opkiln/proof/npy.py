"""Files of several .npy arrays, one after another, as the workers and demos/cli read and write them."""

import ast
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from opkiln.errors import BuildError
from opkiln.graphs.ir.tensors import Array

_MAGIC = b"\x93NUMPY\x01\x00"


def write_arrays(path: Path, arrays: Iterable[Array]) -> None:
    with path.open("wb") as file:
        for array in arrays:
            plain = array.astype(bytes) if array.dtype.kind == "O" else array
            np.lib.format.write_array(file, np.asarray(plain, order="C"), version=(1, 0))


def read_arrays(path: Path) -> Iterator[Array]:
    """Read one array at a time. NumPy cannot read the demo's strings, each of which follows its length."""
    with path.open("rb") as file:
        try:
            while start := file.read(len(_MAGIC) + 2):
                if not start.startswith(_MAGIC):
                    raise ValueError("an array has no header")
                header = ast.literal_eval(file.read(int.from_bytes(start[-2:], "little")).decode())
                count = math.prod(header["shape"])
                if header["descr"] == "<text":
                    flat = np.array(
                        [file.read(int.from_bytes(file.read(8), "little")) for _ in range(count)], object
                    )
                else:
                    flat = np.fromfile(file, header["descr"], count)
                yield flat.reshape(header["shape"], order="F" if header["fortran_order"] else "C")
        except (ValueError, SyntaxError, KeyError, TypeError) as error:
            raise BuildError(f"the outputs in {path.name} cannot be read: {error}") from None
