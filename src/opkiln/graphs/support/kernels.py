"""The kernels that a device's library has: far fewer than the desktop wheel's."""

from collections.abc import Sequence
from typing import Protocol

from pydantic import Field

from opkiln.catalogue.base import Document, Name, Section
from opkiln.catalogue.project import Catalogue
from opkiln.catalogue.release import Release
from opkiln.catalogue.target import Target
from opkiln.graphs.ir.tables import FOLDER, KernelTypes, Table, version_key
from opkiln.graphs.ir.tensors import FLOAT, INT32, dtype_number
from opkiln.graphs.support.kernel_index import KernelIndex, read_kernel_index

MOBILE = f"{FOLDER}/mobile.yaml"
#: The attributes that give the dtype of an op's data, as opposed to that of its indices.
_DATA_ATTRS = ("T", "Tparams", "dtype", "type")

Files = dict[str, tuple[Name, ...]]


class MobileBuild(Section):
    listed_in: str
    """The file that lists this build's kernel sources."""
    lacks: tuple[str, ...] = ()
    """Source files that only the other build compiles."""
    slim_types: bool = False
    """Whether it sets __ANDROID_TYPES_SLIM__: float32 alone in element-wise kernels, two inputs in AddN."""


class MobileKernels(Document):
    """releases/tables/mobile.yaml, or a release's own mobile-<tables>.yaml: source files and their ops."""

    tables: Name
    """The release that the lists of files are true of."""
    dtypes: tuple[str, ...]
    """What the TF_CALL macros keep in that release."""
    later_dtypes: tuple[str, ...] = ()
    """What they keep in later ones."""
    platforms: dict[str, MobileBuild]
    never: tuple[Name, ...]
    """Ops that no release's mobile build has."""
    left_out_until: dict[str, tuple[Name, ...]] = Field(default_factory=dict)
    """Ops that later releases' builds lack too, by the last release of which that is known."""
    typed: Files
    """Files that register through the TF_CALL macros."""
    elementwise: Files
    untyped: Files
    """Files whose dtypes are the wheel's."""
    left_out: Files
    """Some of the files that neither build compiles, to be named in messages."""


class KernelSet(Protocol):
    """The kernels in one target's library."""

    caveat: str | None
    """What this account of them leaves out."""
    most_addends: int | None

    def lacks(self, op: str) -> str | None:
        """Why there is no kernel for `op` at all, if so."""

    def narrow(self, op: str, kernels: Sequence[KernelTypes]) -> Sequence[KernelTypes]:
        """Those of the wheel's kernels that are also here."""


class UpstreamMobile:
    """Upstream's own Android and iOS builds."""

    def __init__(self, lists: MobileKernels, target: Target, release: Release, table: Table) -> None:
        self._lists, self._build = lists, lists.platforms[target.os]
        self._listed = release.tables == lists.tables
        self.most_addends = 2 if self._build.slim_types else None
        self.caveat = None
        if not self._listed:
            self.caveat = (
                f"there is no list of the kernels in {table.version}'s {target.os} build, so this was "
                "judged by the wheel's kernels, less the ops and dtypes that mobile builds are known to drop"
            )
        series = version_key(table.version)[:2]
        self._dropped = {
            op for last, ops in lists.left_out_until.items() if series <= version_key(last) for op in ops
        }
        self._dtypes = {dtype_number(name) for name in (lists.dtypes if self._listed else lists.later_dtypes)}
        self._typed, self._elementwise = _by_op(lists.typed), _by_op(lists.elementwise)
        self._files = self._typed | self._elementwise | _by_op(lists.untyped)
        self._left_out = _by_op(lists.left_out)

    def lacks(self, op: str) -> str | None:
        if op in self._lists.never:
            return "mobile builds have no image codecs"
        if not self._listed:
            return f"its source file is not in {self._build.listed_in}" if op in self._dropped else None
        if op in self._files and self._files[op] not in self._build.lacks:
            return None
        file = self._files.get(op) or self._left_out.get(op, "its source file")
        return f"{file} is not in {self._build.listed_in}"

    def narrow(self, op: str, kernels: Sequence[KernelTypes]) -> Sequence[KernelTypes]:
        if op in self._elementwise and self._build.slim_types and self._listed:
            allowed: set[int | None] = {FLOAT, INT32} if op == "Mul" else {FLOAT}
        elif op in self._typed:
            allowed = self._dtypes
        else:
            return kernels
        if op == "Tile":  # It registers for every dtype, and chooses among the macros' when it runs.
            kernels = [{"T": sorted(filter(None, allowed)), **kernel} for kernel in kernels]
        data = ("Tidx",) if op == "Range" else _DATA_ATTRS
        cut = [
            {a: [t for t in types if a not in data or t in allowed] for a, types in k.items()}
            for k in kernels
        ]
        return [kernel for kernel in cut if all(kernel.values())]


class SlimBuild:
    """opkiln's own build, which can compile any kernel of TensorFlow's portable sources, for any dtype."""

    caveat: str | None = None
    most_addends: int | None = None

    def __init__(self, index: KernelIndex) -> None:
        self._index = index

    def lacks(self, op: str) -> str | None:
        if op in self._index.kernels:
            return None
        return self._index.unavailable.get(op, "it is not among TensorFlow's portable kernels")

    def narrow(self, op: str, kernels: Sequence[KernelTypes]) -> Sequence[KernelTypes]:
        return kernels


def kernel_set(catalogue: Catalogue, release: Release, target: Target, table: Table) -> KernelSet | None:
    """The target's kernels, or None where the wheel's are the best account that there is."""
    if slim := release.slim_for(target):
        index = catalogue.find(slim.index)
        return SlimBuild(read_kernel_index(index)) if index else None
    for name in (f"{FOLDER}/mobile-{release.tables}.yaml", MOBILE):
        path = catalogue.find(name)
        lists = MobileKernels.load(path, catalogue.label(path)) if path else None
        if lists and target.os in lists.platforms:
            return UpstreamMobile(lists, target, release, table)
    return None


def _by_op(files: Files) -> dict[str, str]:
    return {op: file for file, ops in files.items() for op in ops}
