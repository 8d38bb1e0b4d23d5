"""The compiler, C library and emulator of each Linux ABI."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from opkiln.catalogue.target import Target
from opkiln.errors import InputError, suggest
from opkiln.platforms.elf import Abi

SYSROOT = "/sysroot"
_RUNNER = "qemu"


@dataclass(frozen=True)
class Runner:
    """How to run a program built for a target."""

    container: str
    prefix: tuple[str, ...]
    """What goes before the program's own command line."""
    description: str
    mounts: Mapping[str, str] = field(default_factory=dict)
    """Containers to mount, with their paths."""


@dataclass(frozen=True)
class Toolchain:
    """Bazel sees `compiler` as external/compiler and `sysroot` as external/sysroot; flags use those paths."""

    cpu: str
    mounts: Mapping[str, str]
    """Containers to mount in Bazel's, with their paths."""
    compiler: str
    sysroot: str
    clang: str
    """The compiler driver, within `compiler`."""
    tools: tuple[str, ...]
    """Patterns, within `compiler`, of the programs and what they load."""
    headers: tuple[str, ...]
    libraries: tuple[str, ...]
    sysroot_headers: tuple[str, ...]
    sysroot_libraries: tuple[str, ...]
    flags: tuple[str, ...]
    """For compiling and linking."""
    c_flags: tuple[str, ...]
    """For compiling C and C++."""
    cxx_flags: tuple[str, ...]
    link_flags: tuple[str, ...]
    abi: Abi
    runner: Runner | None
    stripped_archives: tuple[str, ...] = ()
    """Static libraries in `sysroot` that were stripped after compiling, and so need mending for lld."""
    sources: tuple[str, ...] = ()
    """Files of TensorFlow's that only this platform needs."""
    folders: Mapping[Path, str] = field(default_factory=dict, repr=False)
    """The user's own folders to mount, with their paths. Where they lie is no part of a step's key."""


@dataclass(frozen=True)
class _Linux:
    triple: str
    flags: tuple[str, ...]
    machine: str
    loader: str
    qemu: tuple[str, ...] = ()


_LINUX = {
    "armv7": _Linux(
        "arm-linux-gnueabihf",
        ("--target=armv7a-linux-gnueabihf", "-mfpu=neon", "-mfloat-abi=hard", "-mthumb"),
        "EM_ARM",
        "ld-linux-armhf.so.3",
        ("qemu-arm", "-cpu", "cortex-a9"),
    ),
    "aarch64": _Linux(
        "aarch64-linux-gnu",
        ("--target=aarch64-linux-gnu",),
        "EM_AARCH64",
        "ld-linux-aarch64.so.1",
        ("qemu-aarch64", "-cpu", "cortex-a53"),
    ),
    "x86_64": _Linux("x86_64-linux-gnu", ("--target=x86_64-linux-gnu",), "EM_X86_64", "ld-linux-x86-64.so.2"),
}

_CLANG_TOOLS = (
    *("bin/clang-18", "bin/ld.lld", "lib/libLLVM.so.18.1", "lib/libclang-cpp.so.18.1", "lib/libgcc_s.so.1"),
    *("lib/libiconv.so.2", "lib/libicudata.so.78", "lib/libicuuc.so.78", "lib/libstdc++.so.6"),
    *("lib/libxml2.so.16", "lib/libz.so.1", "lib/libzstd.so.1"),
)


def linux_toolchain(target: Target) -> Toolchain:
    if target.abi not in _LINUX:
        raise InputError(
            f'there is no Linux toolchain for the ABI "{target.abi}"',
            where=target.where("abi"),
            mend=suggest(target.abi, _LINUX),
        )
    linux = _LINUX[target.abi]
    needed = ("libc.so.6", "libm.so.6", "libgcc_s.so.1", linux.loader)
    abi = Abi(linux.machine, needed, hard_float=True if linux.machine == "EM_ARM" else None)
    return debian_toolchain(target.abi, linux.triple, (*linux.flags, *target.flags), abi, linux.qemu)


def debian_toolchain(
    cpu: str, triple: str, flags: tuple[str, ...], abi: Abi, qemu: tuple[str, ...]
) -> Toolchain:
    """clang from Bazel's container, over Debian's cross packages and libc++ in the container sysroot-CPU."""
    libc, gcc, libcxx = f"usr/{triple}", f"usr/lib/gcc-cross/{triple}/12", "usr/lib/llvm-16"
    builtins, top, mounts = "lib/clang/18/include", "external/sysroot", {f"sysroot-{cpu}": SYSROOT}
    emulator = (*qemu, "-L", f"{SYSROOT}/{libc}")
    return Toolchain(
        cpu=cpu,
        mounts=mounts,
        compiler="/opt/env",
        sysroot=SYSROOT,
        clang="bin/clang-18",
        tools=_CLANG_TOOLS,
        headers=(f"{builtins}/*.h",),
        libraries=(),
        sysroot_headers=(f"{libc}/include/**", f"{libcxx}/include/c++/**"),
        sysroot_libraries=(f"{libc}/lib*/*", f"{gcc}/*", f"{libcxx}/lib/*.a"),
        flags=flags,
        c_flags=("-nostdinc", f"-isystemexternal/compiler/{builtins}", f"-isystem{top}/{libc}/include"),
        cxx_flags=(f"-isystem{top}/{libcxx}/include/c++/v1",),
        link_flags=(
            f"--sysroot={top}",
            *(f"{flag}{top}/{folder}" for folder in (gcc, f"{libc}/lib") for flag in ("-B", "-L")),
            *(f"-L{top}/{libcxx}/lib", "-l:libc++.a", "-l:libc++abi.a", "-l:libatomic.a", "-lm"),
        ),
        stripped_archives=(f"{libcxx}/lib/libc++.a", f"{libcxx}/lib/libc++abi.a"),
        abi=abi,
        runner=Runner(_RUNNER, emulator, f"under {qemu[0]}", mounts)
        if qemu
        else Runner(_RUNNER, (), "natively"),
    )
