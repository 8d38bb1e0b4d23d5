"""Apple's three systems, and what each calls a library and its oldest version."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from opkiln.catalogue.project import Build
from opkiln.catalogue.target import Target
from opkiln.errors import InputError
from opkiln.graphs.ir.tables import version_key
from opkiln.platforms.base import SYMBOLS

NAME = "TensorFlowInference"
FRAMEWORK, XCFRAMEWORK = f"{NAME}.framework", f"{NAME}.xcframework"
_OLDEST_FOR_XCODE = "15.0"
"""Xcode 27 builds no target for an older iOS, though it links an older library."""
_OLDEST = {"ios": "12.0", "macos": "11.0"}
"""That can be asked for. Xcode 15 builds no app for an older iOS."""


@dataclass(frozen=True)
class System:
    name: str
    """As the linker spells it."""
    number: int
    """In LC_BUILD_VERSION."""
    triple: str
    """With a place for the version."""
    first: str
    """The first version with arm64 code."""
    default: str
    sdk: str
    """The release that is of an age with the headers, which are macOS 14's."""
    library: str
    """Its path in dist, and from @rpath."""
    bundle_platform: str
    is_signed: bool
    """Whether the system runs only signed code that Xcode may not sign. The linker then signs ad hoc."""
    cpu: str
    """qemu's nearest to the oldest CPU that the system runs on."""
    defines: tuple[str, ...]

    @property
    def dsym(self) -> str:
        """The folder of the library's symbols, in dist."""
        return f"{SYMBOLS}/{self.library.partition('/')[0]}.dSYM"

    @property
    def dwarf_file(self) -> str:
        return f"{self.dsym}/Contents/Resources/DWARF/{self.library.rpartition('/')[2]}"


DEVICE = System(
    name="ios",
    number=2,
    triple="arm64-apple-ios{}",
    first="7.0",
    default="13.0",
    sdk="17.0",
    library=f"{FRAMEWORK}/{NAME}",
    bundle_platform="iPhoneOS",
    is_signed=False,
    cpu="cortex-a53",
    # macOS's TargetConditionals.h takes a phone for a Mac. With this, it keeps what clang has defined.
    defines=("-DDYNAMIC_TARGETS_ENABLED=1",),
)
SIMULATOR = replace(
    DEVICE,
    name="ios-simulator",
    number=7,
    triple="arm64-apple-ios{}-simulator",
    first="14.0",
    bundle_platform="iPhoneSimulator",
    is_signed=True,
    cpu="max,sve=off,sme=off",
    defines=(),
)
MAC = replace(
    SIMULATOR,
    name="macos",
    number=1,
    triple="arm64-apple-macos{}",
    first="11.0",
    default="11.0",
    sdk="14.0",
    library="libtensorflow_inference.dylib",
    bundle_platform="MacOSX",
)


def system_of(target: Target) -> System:
    if target.abi != "arm64":
        cause = f'opkiln compiles for Apple\'s systems on arm64, and not on "{target.abi}"'
        raise InputError(cause, where=target.where("abi"), mend="write `abi: arm64`")
    if target.os == "macos":
        return MAC
    return SIMULATOR if target.simulator else DEVICE


def oldest_version(target: Target) -> str:
    """The oldest system that the target's library runs on, such as 13.0."""
    system = system_of(target)
    return latest(target.os_version or system.default, system.first)


def deployment_target(build: Build, slices: Iterable[Target] = ()) -> str:
    """Of whatever Xcode compiles: the app, the Swift package and the pod. `slices` are its libraries."""
    libraries = min(map(oldest_version, slices), key=numbers, default="0")
    return latest(build.recipe.ios.deployment_target or _OLDEST_FOR_XCODE, libraries)


def latest(*versions: str) -> str:
    return dotted(max(map(numbers, versions)))


def numbers(version: str) -> tuple[int, ...]:
    """Always three, so that 13 and 13.0 are equal."""
    return (*version_key(version), 0, 0)[:3]


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version if version[2] else version[:2]))


def require_buildable(build: Build) -> None:
    target = build.target
    if features := [feature for feature in target.requires if feature.startswith("gpu-")]:
        cause = f"{features[0]} runs on OpenCL, which opkiln does not use on Apple's systems"
        raise InputError(cause, where=target.where("requires"), mend="remove it")
    asked, floor = numbers(target.os_version or _OLDEST[target.os]), _OLDEST[target.os]
    if asked < numbers(floor) or max(asked) > 99:
        by_recipe = target.os == "ios" and build.recipe.ios.deployment_target
        raise InputError(
            f"the library cannot be built for version {target.os_version} of {target.os}",
            where=build.recipe.where("ios", "deployment_target") if by_recipe else target.where("os_version"),
            mend=f"choose a version that exists, from {floor} on",
        )
