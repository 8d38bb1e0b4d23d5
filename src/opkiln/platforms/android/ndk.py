"""The NDK that compiles the library: the pinned one, or the user's own through ANDROID_NDK_HOME."""

import os
import shutil
from pathlib import Path

from opkiln.catalogue.android import NDK_VARIABLE, Ndk, abi_of, ndk_home, read_ndk
from opkiln.catalogue.project import Build
from opkiln.catalogue.target import Target
from opkiln.containers.terms import require_acceptance
from opkiln.digests import data_digest, file_digest
from opkiln.errors import InputError
from opkiln.resources import code
from opkiln.steps.step import Record, Step, Work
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
NOTICES_FOLDER = "licenses/own-android-ndk"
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


def containers() -> list[str]:
    return [] if ndk_home() else [PINNED]


def preflight(build: Build, shop: Workshop) -> None:
    if home := ndk_home():
        _read(home, build)
    else:
        require_acceptance(build.catalogue.container(PINNED), shop.settings)


def ndk_step(build: Build) -> Step:
    """Comes first, so that a wrong NDK or an unaccepted licence costs no time. Its result names the NDK."""

    def inputs(_: object) -> dict[str, object]:
        home = ndk_home()
        return {
            NDK_VARIABLE: _digest(_read(home, build), build.target) if home else None,
            "sysroot": sysroot_libraries(build.target),
            "opkiln's code": code("platforms/android/ndk.py"),
        }

    return Step("ndk", _record, inputs, containers=containers())


def _record(work: Work) -> Record:
    home = ndk_home()
    ndk = _read(home or work.shop.tree(PINNED).path, work.build)
    if home:  # Its C++ library is linked in. `package` adds the pinned NDK's notices by itself.
        notices = work.dist / NOTICES_FOLDER
        for name in filter(lambda name: (home / name).is_file(), _NOTICES):
            notices.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(home / name, notices / name)
    return {
        "versions": {"ndk": ndk.revision},
        "inputs": {"ndk": _digest(ndk, work.build.target)},
        "notes": [f"compiled with the NDK in {NDK_VARIABLE}, {ndk.name}, not the pinned one"] if home else [],
    }


def _read(home: Path, build: Build) -> Ndk:
    ndk = read_ndk(
        home, oldest=MAJOR, newest=MAJOR, purpose=f"opkiln's build of TensorFlow {build.release.name}"
    )
    mend = f"install the NDK for Linux again, or unset {NDK_VARIABLE} to use the pinned one"
    if not (home / PREBUILT).is_dir():
        hosts = [path.name for path in (home / PREBUILT).parent.glob("*-*")]
        cause = f"is for {hosts[0]}, and builds run in a Linux container" if hosts else f"lacks {PREBUILT}"
        raise InputError(f"the NDK in {home} {cause}", mend=mend)
    for program in (home / PREBUILT / CLANG, home / PREBUILT / "bin/ld.lld"):
        # An unzip that knows no symbolic links leaves a few bytes of text in their place.
        if not os.access(program, os.X_OK) or program.stat().st_size < 64:
            raise InputError("this is not a whole, executable program", where=str(program), mend=mend)
    for pattern in sysroot_libraries(build.target):
        if not any((home / PREBUILT / "sysroot").glob(pattern)):
            raise InputError(f"the NDK in {home} lacks sysroot/{pattern}", mend=mend)
    return ndk


def _digest(ndk: Ndk, target: Target) -> str:
    """Of the files that Bazel is given: a revision alone does not show that nobody has edited one."""
    top = ndk.home / PREBUILT
    sysroot = [f"sysroot/{pattern}" for pattern in (*SYSROOT_HEADERS, *sysroot_libraries(target))]
    patterns = [pattern.replace("**", "**/*") for pattern in (*TOOLS, *HEADERS, *LIBRARIES, *sysroot)]
    files = [path for pattern in patterns for path in top.glob(pattern) if path.is_file()]
    return data_digest([ndk.revision, {str(path.relative_to(top)): file_digest(path) for path in files}])
