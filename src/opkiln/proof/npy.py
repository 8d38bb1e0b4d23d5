"""Files of several .npy arrays, one after another, as demos/cli reads and writes them."""

import ast
import math
from collections.abc import Iterable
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


def read_arrays(path: Path) -> list[Array]:
    """NumPy cannot read the demo's strings, each of which follows its length."""
    arrays = []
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
                arrays.append(flat.reshape(header["shape"]))
        except (ValueError, SyntaxError, KeyError, TypeError) as error:
            raise BuildError(f"the outputs that the library wrote cannot be read: {error}") from None
    return arrays
