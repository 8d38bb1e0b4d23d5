"""Sample inputs, with the right outputs where they are known, as an .npz file.

An array named "in|x:0" feeds the tensor x:0, and "out|y:0" is the right value of y:0. Further runs are
named "in2|x:0", "out2|y:0" and so on. Where the model is known, an array may have just its tensor's name,
and a lone array, as in an .npy file, feeds a lone input.
"""

import io
import math
import re
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import numpy as np

from opkiln.errors import InputError
from opkiln.graphs.ir.signature import Signature
from opkiln.graphs.ir.tensors import Array, full_name

Feeds = Mapping[str, Array]

MOST_BYTES = 2_000_000_000
_MOST_ARRAYS = 10_000
#: Real samples do not shrink this much. Up to _HARMLESS_BYTES, they may.
_MOST_COMPRESSION, _HARMLESS_BYTES = 100, 100_000_000
_KEY = re.compile(r"\s*(in|out)([0-9]{0,6})\s*\|\s*(\S+)\s*", re.IGNORECASE)
_HOW = 'save arrays by name: numpy.savez(path, **{"in|image:0": images, "out|logits:0": logits})'


@dataclass(frozen=True)
class Sample:
    """One run: arrays by full tensor name."""

    inputs: Feeds
    outputs: Mapping[str, Array] = field(default_factory=dict)


def holds_arrays(path: Path) -> bool:
    """Whether a samples file holds arrays, as opposed to rows of text."""
    return path.suffix.lower() in (".npz", ".npy")


def load_samples(
    path: Path, signature: Callable[[], Signature] = Signature, *, may_differ: bool = False
) -> list[Sample]:
    """Read a file's runs. `signature` gives the model's tensors, if an array is not marked in| or out|.

    The runs of several signatures `may_differ` in the tensors that they feed.
    """
    runs: dict[int, dict[str, dict[str, Array]]] = {}
    arrays = _arrays(path)
    known = Signature() if all(map(_KEY.fullmatch, arrays)) else signature()
    for key, array in arrays.items():
        match = _KEY.fullmatch(key) or _KEY.fullmatch(_marked(key, known, is_alone=len(arrays) == 1))
        if not match:
            names = [f"in|{name}" for name in known.input_names] + [f"out|{n}" for n in known.output_names]
            raise InputError(
                f'the array "{key}" is not named in|TENSOR or out|TENSOR',
                where=str(path),
                mend=f"{_HOW}. This model has {', '.join(names)}" if names else _HOW,
            )
        side = runs.setdefault(int(match[2] or 1), {"in": {}, "out": {}})[match[1].lower()]
        if full_name(match[3]) in side:
            raise InputError(f'two arrays stand for "{key}"', where=str(path), mend="keep one")
        if array.dtype.kind not in "biufcSU" or array.dtype.type in (np.longdouble, np.clongdouble):
            raise InputError(
                f'"{key}" has dtype {array.dtype}, which no tensor has', where=str(path), mend=_HOW
            )
        native = array.astype(array.dtype.newbyteorder("="), order="C", copy=False)
        side[full_name(match[3])] = np.char.encode(native, "utf-8") if array.dtype.kind == "U" else native
    samples = [Sample(run["in"], run["out"]) for _, run in sorted(runs.items())]
    if not samples or not all(sample.inputs for sample in samples):
        raise InputError("it holds a run with no inputs", where=str(path), mend=_HOW)
    if not may_differ and any(sample.inputs.keys() != samples[0].inputs.keys() for sample in samples):
        raise InputError(
            "its runs feed different tensors", where=str(path), mend="give every run every input"
        )
    return samples


def samples_bytes(samples: Sequence[Sample]) -> bytes:
    """An .npz file with no clock in it, unlike `numpy.savez`'s."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for number, sample in enumerate(samples, 1):
            for side, arrays in (("in", sample.inputs), ("out", sample.outputs)):
                for name, array in arrays.items():
                    member = zipfile.ZipInfo(f"{side}{number if number > 1 else ''}|{name}.npy")
                    with archive.open(member, "w") as file:
                        np.save(file, array, allow_pickle=False)
    return buffer.getvalue()


def _marked(key: str, known: Signature, *, is_alone: bool) -> str:
    name = full_name(key.strip())
    if name in known.input_names:
        return f"in|{name}"
    if name in known.output_names:
        return f"out|{name}"
    return f"in|{known.input_names[0]}" if is_alone and len(known.inputs) == 1 else key


def _arrays(path: Path) -> dict[str, Array]:
    if not path.is_file():
        cause = (
            "this is a folder, a device or a pipe, not a file" if path.exists() else "there is no such file"
        )
        raise InputError(cause, where=str(path), mend="give an .npz or .npy file")
    refuse_vast(path, path.stat().st_size)
    try:
        with path.open("rb") as plain:
            if plain.peek().startswith(np.lib.format.MAGIC_PREFIX):
                return {path.name: _array(plain, path.stat().st_size)}
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            refuse_vast(path, sum(member.file_size for member in members), len(members))
            arrays = {}
            for member in members:
                # Only these two are unpacked a piece at a time.
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise ValueError("it is not compressed as NumPy does it")
                with archive.open(member) as file:
                    arrays[member.filename.removesuffix(".npy")] = _array(file, member.file_size)
            return arrays
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError) as error:
        if "allow_pickle" in str(error):
            mend = "save text with dtype bytes or str, not object"
            raise InputError(
                "it holds pickled objects, which are not read", where=str(path), mend=mend
            ) from None
        raise InputError(
            f"this is not a whole .npz or .npy file ({error})", where=str(path), mend=_HOW
        ) from None


def refuse_vast(path: Path, size: int, count: int = 1) -> None:
    """Refuse a file whose `count` arrays take `size` bytes, if that is more than samples can be."""
    if size > MOST_BYTES:
        cause = "its arrays take more than 2 GB"
    elif size > max(_HARMLESS_BYTES, _MOST_COMPRESSION * path.stat().st_size):
        cause = f"it unpacks to {size // 10**6} MB, more than {_MOST_COMPRESSION} times its size"
    elif count > _MOST_ARRAYS:
        cause = f"it holds more than {_MOST_ARRAYS} arrays"
    else:
        return
    raise InputError(cause, where=str(path), mend="a few samples are enough")


def _array(file: IO[bytes], size: int) -> Array:
    """Read an .npy file of `size` bytes. NumPy would first allocate whatever its header promises."""
    formats = np.lib.format
    is_first_version = formats.read_magic(file) == (1, 0)
    read_header = formats.read_array_header_1_0 if is_first_version else formats.read_array_header_2_0
    shape, _, dtype = read_header(file)
    promised = math.prod(shape) * max(dtype.itemsize, 1)
    if not dtype.hasobject and (promised > size or max(shape, default=0) > MOST_BYTES):
        raise ValueError(f"its header promises an array of shape {list(shape)} in {size} bytes")
    file.seek(0)
    return formats.read_array(file, allow_pickle=False)
