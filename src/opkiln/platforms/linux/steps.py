"""The steps around a Linux library: check the sysroot first, and run the library afterwards."""

from functools import partial

from packaging.version import Version

from opkiln.catalogue.project import Build
from opkiln.catalogue.toolchain import LinuxToolchain
from opkiln.errors import BuildError, InputError, some
from opkiln.platforms.base import DEMO, Platform, Toolchain
from opkiln.platforms.build_systems import build_systems_step
from opkiln.platforms.elf import read_facts
from opkiln.platforms.linux.device import check_device
from opkiln.platforms.linux.glibc import glibc_floor, glibc_imports
from opkiln.platforms.linux.toolchain import linux_toolchain, toolchain_file
from opkiln.platforms.proving import demo_steps, parity_steps
from opkiln.platforms.symbols import symbols_step
from opkiln.steps.manifest import Record
from opkiln.steps.step import Step, Work

#: Where debuggers look.
_BY_BUILD_ID = ".build-id/{head}/{tail}.debug"


def _prepare(build: Build) -> list[Step]:
    spec = toolchain_file(build.catalogue, build.target)
    return [Step("sysroot", partial(_check_sysroot, spec), {"toolchain": spec}, containers=[spec.sysroot])]


def _check_sysroot(spec: LinuxToolchain, work: Work) -> Record:
    """Refuse a wrong folder by its line, which the compiler would report only as a missing header."""
    tree = work.shop.tree(spec.sysroot).path
    for key, folders in (
        ("includes", spec.includes),
        ("libraries", spec.libraries),
        ("libcxx", [spec.libcxx]),
    ):
        if missing := [folder for folder in folders if not (tree / folder).is_dir()]:
            mend = f"correct it, or add the package that holds it; the container is unpacked in {tree}"
            cause = f"the container {spec.sysroot} has no folder {missing[0]}"
            raise InputError(cause, where=spec.where(key), mend=mend)
    return {}


def _inspect(build: Build, toolchain: Toolchain) -> list[Step]:
    spec, library = toolchain_file(build.catalogue, build.target), toolchain.library
    runs_on_it = bool(toolchain.launcher and toolchain.launcher.mounts and build.recipe.models)
    inputs = {"toolchain": spec, "oldest": build.target.glibc, "runs on it": runs_on_it}
    return [
        Step("glibc", partial(_check_glibc, spec, library, runs_on_it), inputs, needs=["library"]),
        symbols_step(build, library, [library, _BY_BUILD_ID]),
    ]


def _verify(build: Build, toolchain: Toolchain) -> list[Step]:
    launcher = toolchain.launcher
    return [build_systems_step(build), *parity_steps(build, launcher), *demo_steps(build, launcher)]


def _check_glibc(spec: LinuxToolchain, library: str, runs_on_it: bool, work: Work) -> Record:
    result, target = work.results["library"], work.build.target
    files = [read_facts(path) for path in (result.dist / library, *result.path.glob(DEMO))]
    floor, oldest = glibc_floor(files), target.glibc or spec.glibc
    if floor is None:
        return {}
    if oldest and floor > Version(oldest):
        imports = {name: came for facts in files for name, came in glibc_imports(facts).items()}
        newer = [f"{name} ({came})" for name, came in imports.items() if came > Version(oldest)]
        raise BuildError(
            f"{library} needs glibc {floor}, and {target.name} is for {oldest}: it calls {some(newer)}",
            where=target.where("glibc") if target.glibc else spec.where("glibc"),
            mend=f'raise this to "{floor}", or choose a `toolchain` whose sysroot has an older glibc',
        )
    checks = [f"needs glibc {floor} or later" + (f", and the target is for {oldest}" if oldest else "")]
    if spec.glibc and runs_on_it:
        checks.append(f"the proofs are run on the sysroot's glibc, {spec.glibc}")
    return {"glibc": str(floor), "checks": checks}


PLATFORM = Platform(
    linux_toolchain,
    lambda toolchain: "ran" if toolchain.launcher else "built",
    _verify,
    _prepare,
    inspect=_inspect,
    check_device=check_device,
)
