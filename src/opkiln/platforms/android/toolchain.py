"""NDK r27 as the toolchain of opkiln's own Bazel rules, and the step that identifies it."""

import os
import shutil
from collections.abc import Callable
from functools import cache, partial

from opkiln.catalogue.project import Build, Catalogue
from opkiln.catalogue.target import Target
from opkiln.digests import data_digest, file_digest
from opkiln.errors import InputError
from opkiln.platforms.android.abis import abi_of
from opkiln.platforms.android.ndk import NDK_VARIABLE, Ndk, NdkChoice
from opkiln.platforms.base import Compiling, Toolchain
from opkiln.platforms.clang import HARDENING
from opkiln.platforms.elf import ElfNeeds
from opkiln.steps.manifest import Record
from opkiln.steps.step import Step, Work
from opkiln.workshop import Workshop

PINNED, MAJOR = "android-ndk-r27c", 27
"""Only r27 has clang 18, which the BUILD files are written for and the Linux builds prove."""
API_LEVELS = range(21, 36)

PREBUILT = "toolchains/llvm/prebuilt/linux-x86_64"
CLANG = "bin/clang-18"
TOOLS = (CLANG, "bin/ld.lld", "lib/libxml2.so*", "lib/libc++*.so*", "lib/x86_64-*-linux-gnu/libc++*.so*")
HEADERS = ("lib/clang/18/include/**",)
LIBRARIES = ("lib/clang/18/lib/linux/libclang_rt.builtins-*.a", "lib/clang/18/lib/linux/*/lib*.a")
SYSROOT_HEADERS = ("usr/include/**",)
_NDK = "/ndk"
_SYSTEM_LIBRARIES = ("log", "android", "dl", "m", "c")
_PAGES_16K = "-Wl,-z,max-page-size=16384,-z,common-page-size=16384"
_NOTICES = ("NOTICE", "NOTICE.toolchain")


def api_level_of(target: Target) -> int:
    level = API_LEVELS[0] if target.api_level is None else target.api_level
    if level not in API_LEVELS:
        raise InputError(
            f"NDK r{MAJOR} cannot build for API level {level}",
            where=target.where("api_level"),
            mend=f"choose one from {API_LEVELS[0]} to {API_LEVELS[-1]}",
        )
    return level


def sysroot_libraries(target: Target) -> tuple[str, ...]:
    folder = f"usr/lib/{abi_of(target).folder}"
    return f"{folder}/libc++*.a", f"{folder}/{api_level_of(target)}/*"


def android_toolchain(_: Catalogue, target: Target) -> Toolchain:
    """The NDK's clang, which finds its headers and libraries from --target and --sysroot."""
    abi, choice = abi_of(target), _ndk_choice()
    compiling = Compiling(
        cpu=abi.name,
        clang=CLANG,
        flags=(
            f"--target={abi.triple}{api_level_of(target)}",
            "--sysroot=external/sysroot",
            *abi.flags,
            *HARDENING,
            *target.flags,
        ),
        c_flags=(),
        cxx_flags=(),
        link_flags=(
            *("-lc++_static", "-lc++abi"),
            *(f"-l{name}" for name in _SYSTEM_LIBRARIES),
            *([_PAGES_16K] if abi.bits == 64 else []),
            # Before Android 10, the unwinder takes the first segment for the code.
            *(["-Wl,--no-rosegment"] if api_level_of(target) < 29 else []),
        ),
        tools=TOOLS,
        headers=HEADERS,
        libraries=LIBRARIES,
        sysroot_headers=SYSROOT_HEADERS,
        sysroot_libraries=sysroot_libraries(target),
    )
    needed = tuple(f"lib{name}.so" for name in _SYSTEM_LIBRARIES)
    elf = ElfNeeds(abi.machine, needed, hard_float=False if abi.machine == "EM_ARM" else None)
    top, mounts = f"{_NDK}/{PREBUILT}", dict.fromkeys(choice.containers, _NDK)
    folders = {choice.own: _NDK} if choice.own else {}
    return Toolchain(compiling, top, f"{top}/sysroot", mounts, elf, folders=folders)


def preflight(build: Build, shop: Workshop) -> None:
    choice = _ndk_choice()
    choice.preflight(shop)
    if choice.own:
        _require_whole(choice.read(choice.own), build.target)


def ndk_steps(build: Build) -> list[Step]:
    """The step that names the NDK. It comes first, so that a wrong one or its licence costs no time."""
    choice = _ndk_choice()
    own = cache(lambda: _digest(choice.read(choice.own), build.target) if choice.own else None)
    inputs = {
        NDK_VARIABLE: [own, [choice.own / name for name in _NOTICES if choice.own]],
        "sysroot": sysroot_libraries(build.target),
    }
    return [Step("ndk", partial(_record, choice, own), inputs, containers=choice.containers)]


def _ndk_choice() -> NdkChoice:
    return NdkChoice(PINNED, oldest=MAJOR, newest=MAJOR)


def _record(choice: NdkChoice, own_digest: Callable[[], str | None], work: Work) -> Record:
    ndk, notices = choice.chosen(work.shop), work.dist / "licenses/own-android-ndk"
    record: Record = {
        "versions": {"ndk": ndk.revision},
        "inputs": {"ndk": own_digest() or _digest(ndk, work.build.target)},
    }
    if choice.own:
        record["notes"] = [f"compiled with the NDK in {NDK_VARIABLE}, {ndk.name}, not the pinned one"]
        # Its C++ library is linked in. The pinned NDK's notices come from its container's `ships`.
        for notice in (ndk.home / name for name in _NOTICES):
            if notice.is_file():
                notices.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(notice, notices / notice.name)
    return record


def _require_whole(ndk: Ndk, target: Target) -> None:
    home = ndk.home
    mend = f"install the NDK for Linux again, or unset {NDK_VARIABLE} to use the pinned one"
    if not (home / PREBUILT).is_dir():
        hosts = [path.name for path in (home / PREBUILT).parent.glob("*-*")]
        cause = f"is for {hosts[0]}, and builds run in a Linux container" if hosts else f"lacks {PREBUILT}"
        raise InputError(f"the NDK in {home} {cause}", mend=mend)
    for program in (home / PREBUILT / CLANG, home / PREBUILT / "bin/ld.lld"):
        # An unzip that knows no symbolic links leaves a few bytes of text in their place.
        if not os.access(program, os.X_OK) or program.stat().st_size < 64:
            raise InputError("this is not a whole, executable program", where=str(program), mend=mend)
    for pattern in sysroot_libraries(target):
        if not any((home / PREBUILT / "sysroot").glob(pattern)):
            raise InputError(f"the NDK in {home} lacks sysroot/{pattern}", mend=mend)


def _digest(ndk: Ndk, target: Target) -> str:
    """Of the files that Bazel is given: a revision alone does not show that nobody has edited one."""
    _require_whole(ndk, target)
    top = ndk.home / PREBUILT
    sysroot = [f"sysroot/{pattern}" for pattern in (*SYSROOT_HEADERS, *sysroot_libraries(target))]
    patterns = [pattern.replace("**", "**/*") for pattern in (*TOOLS, *HEADERS, *LIBRARIES, *sysroot)]
    files = [path for pattern in patterns for path in top.glob(pattern) if path.is_file()]
    return data_digest([ndk.revision, {str(path.relative_to(top)): file_digest(path) for path in files}])
