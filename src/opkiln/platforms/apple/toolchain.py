"""clang and lld from Bazel's container, over Darwin's open headers. The rest is in bazel/apple."""

from opkiln.catalogue.project import Catalogue
from opkiln.catalogue.target import Target
from opkiln.platforms.apple.binary import MachONeeds
from opkiln.platforms.apple.imports import Imports, imports_of
from opkiln.platforms.apple.systems import System, latest, oldest_version, system_of
from opkiln.platforms.base import Compiling, Extension, Launcher, Toolchain
from opkiln.platforms.clang import BUILTIN_HEADERS, CLANG_HOME, CLANG_TOOLS

SYSROOT, GLIBC, LOADER = "sysroot-darwin", "sysroot-loader", "loader"
DWARF = "symbols.dwarf"
"""In the result of the step `library`: what dsymutil made of the link that kept its symbols."""
_TOP = "external/sysroot"
#: These stand for the __config_site that libc++'s own build would write. None of it is exported.
_LIBCXX = (
    *("ABI_VERSION=1", "ABI_NAMESPACE=__1", "PSTL_CPU_BACKEND_SERIAL", "DISABLE_VISIBILITY_ANNOTATIONS"),
    *("HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE", "HAS_NO_VENDOR_AVAILABILITY_ANNOTATIONS"),
)


def apple_toolchain(catalogue: Catalogue, target: Target) -> Toolchain:
    system, oldest, imports = system_of(target), oldest_version(target), imports_of(catalogue)
    needs = needs_of(target, imports)
    compiling = Compiling(
        cpu=target.abi,
        clang=CLANG_TOOLS[0],
        flags=(f"--target={system.triple.format(oldest)}", *target.flags),
        c_flags=(
            *("-nostdinc", f"-isystemexternal/compiler/{BUILTIN_HEADERS}", f"-isystem{_TOP}/usr/include"),
            "-fno-omit-frame-pointer",  # Apple's ABI asks for it, and crash reports follow it.
            *system.defines,
        ),
        cxx_flags=(
            *(f"-isystem{_TOP}/{library}/include" for library in ("libcxx", "libcxxabi")),
            *(f"-D_LIBCPP_{setting}" for setting in _LIBCXX),
            *("-D_LIBCXXABI_DISABLE_VISIBILITY_ANNOTATIONS", "-fvisibility-global-new-delete=force-hidden"),
        ),
        link_flags=(f"-Wl,-platform_version,{system.name},{oldest},{latest(system.sdk, oldest)}",),
        tools=(*CLANG_TOOLS, "bin/ld64.lld"),
        headers=(f"{BUILTIN_HEADERS}/*.h",),
        libraries=(),
        sysroot_headers=("usr/include/**", "libcxx/**", "libcxxabi/**"),
        sysroot_libraries=(),
        format="mach-o",
        install_name=needs.install_name,
    )
    rendered = {"libSystem.tbd": imports.stub(system), "loader/as_in_glibc.inc": imports.glibc_names()}
    return Toolchain(
        compiling,
        CLANG_HOME,
        "/sysroot",
        {SYSROOT: "/sysroot"},
        needs,
        _launcher(system),
        packages=("clang-18",),
        library=system.library,
        products={"apple/loader.bin": LOADER, DWARF: DWARF},
        extensions=(Extension("apple", repositories={"glibc": GLIBC}, rendered=rendered),),
    )


def needs_of(target: Target, imports: Imports) -> MachONeeds:
    return MachONeeds(system_of(target), oldest_version(target), imports.first_versions(system_of(target)))


def _launcher(system: System) -> Launcher:
    emulator = ("qemu-aarch64", "-cpu", system.cpu, "-L", "/glibc/usr/aarch64-linux-gnu", f"./{LOADER}")
    how = "under emulation (qemu and opkiln's Mach-O loader, not dyld or a phone or Mac)"
    return Launcher("qemu", emulator, how, {GLIBC: "/glibc"}, system.library, (LOADER,))
