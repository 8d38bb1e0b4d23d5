"""The slim driver on Android: the NDK as its toolchain, and the steps around the library."""

from dataclasses import replace

from opkiln.catalogue.android import abi_of, ndk_home
from opkiln.catalogue.project import Build
from opkiln.catalogue.slim import SlimRelease
from opkiln.catalogue.target import Target
from opkiln.drivers.slim.gpu import native_libraries
from opkiln.drivers.slim.toolchains import Toolchain
from opkiln.drivers.slim.workspace import Workspace
from opkiln.platforms.android import ndk
from opkiln.platforms.android.app import App
from opkiln.platforms.android.steps import app_steps, inspect_step
from opkiln.platforms.elf import Abi
from opkiln.steps.step import Step

_NDK = "/ndk"
_SYSTEM_LIBRARIES = ("log", "android", "dl", "m", "c")
_CPU_FLAGS = {"armeabi-v7a": ("-mfpu=neon", "-mfloat-abi=softfp", "-mthumb")}
_PAGES_16K = "-Wl,-z,max-page-size=16384,-z,common-page-size=16384"
_SOURCES = (
    "tensorflow/tools/android/inference_interface/asset_manager_filesystem.cc",
    "tensorflow/tsl/platform/profile_utils/android_armv7a_cpu_utils_helper.cc",
)


def android_toolchain(target: Target) -> Toolchain:
    """clang finds the NDK's headers, start-up objects and run-time libraries from --target and --sysroot."""
    abi, home = abi_of(target), ndk_home()
    triple = f"{abi.triple}{ndk.api_level_of(target)}"
    return Toolchain(
        cpu=abi.name,
        mounts=dict.fromkeys(ndk.containers(), _NDK),
        folders={home: _NDK} if home else {},
        compiler=f"{_NDK}/{ndk.PREBUILT}",
        sysroot=f"{_NDK}/{ndk.PREBUILT}/sysroot",
        clang=ndk.CLANG,
        tools=ndk.TOOLS,
        headers=ndk.HEADERS,
        libraries=ndk.LIBRARIES,
        sysroot_headers=ndk.SYSROOT_HEADERS,
        sysroot_libraries=ndk.sysroot_libraries(target),
        flags=(
            f"--target={triple}",
            "--sysroot=external/sysroot",
            *_CPU_FLAGS.get(abi.name, ()),
            *target.flags,
        ),
        c_flags=(),
        cxx_flags=(),
        link_flags=(
            *("-lc++_static", "-lc++abi"),
            *(f"-l{name}" for name in _SYSTEM_LIBRARIES),
            *([_PAGES_16K] if abi.bits == 64 else []),
        ),
        abi=Abi(
            abi.machine,
            tuple(f"lib{name}.so" for name in _SYSTEM_LIBRARIES),
            hard_float=False if abi.machine == "EM_ARM" else None,
        ),
        runner=None,
        sources=_SOURCES,
    )


def app_of(build: Build, release: SlimRelease, targets: list[Target]) -> App:
    """The Java side of the libraries of `targets`. It installs only where all of them load."""
    vendors = sorted({name for target in targets for name in native_libraries(target)})
    api_level = max(ndk.api_level_of(target) for target in targets)
    return App(
        release.bazel, release.sources, build.recipe.app_id, build.recipe.name, api_level, tuple(vendors)
    )


def android_steps(build: Build, workspace: Workspace, common: list[Step]) -> list[Step]:
    """`common` is what every platform runs: the exports, then the library."""
    *exports, library = common
    steps = [
        ndk.ndk_step(build),
        *exports,
        replace(library, needs=[*library.needs, "ndk"]),
        inspect_step(build),
    ]
    if workspace.jni:
        steps += app_steps(
            build, app_of(build, workspace.release, [build.target]), {build.target.abi: "library"}
        )
    return steps


def android_files(build: Build, workspace: Workspace) -> dict[str, str]:
    """What `render` adds: the Java side's own workspace."""
    files = app_of(build, workspace.release, [build.target]).rendered() if workspace.jni else {}
    return {f"java/{name}": text for name, text in files.items()}
