"""What to link of the CPU back end, for a toolchain and for some ops. The code is in bazel/cpu."""

from collections.abc import Collection, Mapping, Sequence

from opkiln.catalogue.project import Build
from opkiln.catalogue.slim import SlimRelease
from opkiln.graphs.fusion.products import BATCH_MATMULS
from opkiln.graphs.fusion.stock import TAKEN_OPS
from opkiln.graphs.ir.tensors import FLOAT
from opkiln.graphs.support.limits import BATCH_NORMS
from opkiln.library.selection import Index, IndexedKernel, Selection, Unit, Uses, select
from opkiln.platforms.base import Extension
from opkiln.platforms.table import platform_of
from opkiln.resources import DATA

PACKAGE = "cpu"
HEADER = DATA / "bazel/cpu/api/opkiln.h"
_ALWAYS = "session api vectors.base xnnpack.base"
#: The other objects, by ELF machine.
_BY_MACHINE = {
    "EM_X86_64": "engine.fast vectors.avx2 vectors.avx512 xnnpack.avx2 xnnpack.avx512 xnnpack.avx512vnni",
    "EM_ARM": "engine.small xnnpack.assembly xnnpack.neonfma",
    "EM_AARCH64": "engine.small xnnpack.assembly xnnpack.neondot",
}
#: The files of fused ops. Each is linked if the library has an op of each of its groups, for float32.
#: Ops decide this, and not hints, so a model that is downloaded later finds what it needs.
_FUSED: Mapping[str, Sequence[Sequence[str]]] = {
    "attention": [[*BATCH_MATMULS, "Einsum"], ["Softmax"]],
    "loop": [["LoopCond"]],
    "mean": [["Mean"]],
    "norm": [["Rsqrt", "Sqrt", *BATCH_NORMS], ["Mean", *BATCH_NORMS]],
    "product": [["Einsum"]],
}


def cpu_extensions(build: Build, jni: bool) -> tuple[Extension, ...]:
    if not build.xnnpack:
        return ()
    machine = platform_of(build.target).toolchain(build.catalogue, build.target).binary.machine
    names = [*_ALWAYS.split(), *_BY_MACHINE.get(machine, "engine.small").split()]
    if jni:
        names.append("jni")
    objects = tuple(f"//{PACKAGE}:{name}" for name in names)
    return (Extension(PACKAGE, objects, ("OpkilnModel*",), repositories={"xnnpack": build.xnnpack}),)


def select_with_back_end(
    uses: Uses, index: Index, release: SlimRelease, *, whole: Collection[str] = ()
) -> Selection:
    """As `select` chooses, but with the back end's kernels in place of those that it takes."""
    stock = select(uses, index, release, whole=whole, left_out=_is_taken)
    wanted: dict[str, set[str]] = {}
    users: dict[str, set[str]] = {}
    for op, variants in uses.items():
        for kernel in (kernel for attrs in variants or [{}] for kernel in index.matching(op, attrs)):
            if _is_taken(kernel):
                wanted.setdefault(TAKEN_OPS[op], set()).add(kernel.key)
                users.setdefault(TAKEN_OPS[op], set()).add(op)
    floats = {op for op, variants in uses.items() if _has(variants, "float32")}
    for name, groups in _FUSED.items():
        if all(floats.intersection(group) for group in groups):
            users.setdefault(name, set()).update(floats.intersection(groups[0]))
    units = [
        Unit(
            f"{PACKAGE}.{name}",
            (f"//{PACKAGE}:kernels/{name}.cc",),
            "-Oz",
            tuple(sorted(wanted.get(name, ()))),
            headers=("//kernels:select",),
        )
        for name in sorted(users)
    ]
    if "Cast" in uses and _has(uses["Cast"], "int8") and users.keys() & {"conv", "product"}:
        units.append(Unit(f"{PACKAGE}.int8", (f"//{PACKAGE}:engine/int8.cc",), "-O2"))
        users["int8"] = {"Cast"}
    return Selection(
        stock.ops,
        (*stock.units, *units),
        {**stock.users, **{f"{PACKAGE}.{name}": tuple(sorted(ops)) for name, ops in users.items()}},
    )


def _is_taken(kernel: IndexedKernel) -> bool:
    return kernel.key.split()[0] in TAKEN_OPS and set(kernel.constraints.values()) == {FLOAT}


def _has(variants: Collection[Mapping[str, str]] | None, dtype: str) -> bool:
    return variants is None or any(not attrs or dtype in attrs.values() for attrs in variants or [{}])
