"""Read the index of a release's portable kernels, which `opkiln index` writes."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from opkiln.errors import InputError

#: By source file, the dtypes that it instantiates.
Instances = dict[str, list[str]]


class KernelIndex(BaseModel, frozen=True):
    ops: dict[str, str]
    """The file that defines each op."""
    kernels: dict[str, list[tuple[str, str, int]]]
    """By op, each kernel's file, its key, and its place in `needs`."""
    needs: list[Instances]
    startup: dict[str, int]
    """By file, the place in `needs` of what its static initialisers call."""
    defines: dict[str, Instances] = {}
    """By symbol, the files that define it."""
    typed: list[str]
    """The files whose code depends on the dtypes chosen."""
    exports: list[str]
    unavailable: dict[str, str]
    """Why each of these ops cannot be built."""


def read_kernel_index(path: Path) -> KernelIndex:
    try:
        return KernelIndex.model_validate_json(path.read_bytes())
    except ValidationError:
        raise InputError("this is not a whole index", where=str(path), mend="run `opkiln index`") from None
