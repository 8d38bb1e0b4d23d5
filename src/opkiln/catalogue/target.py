"""targets/*.yaml: a platform."""

from typing import Literal

from opkiln.catalogue.base import Document, Name
from opkiln.catalogue.ios import AppleVersion
from opkiln.catalogue.toolchain import GlibcVersion

Os = Literal["linux", "android", "ios", "macos", "openvino"]
DriverName = Literal["slim", "flex", "upstream", "ios", "openvino", "exports", "universal"]


class Target(Document):
    """A platform: its operating system, ABI and CPU, and the features that it requires of a release."""

    os: Os
    """The operating system, which chooses the release's driver."""
    abi: Name
    """The ABI, in the platform's own spelling: armv7, aarch64, x86_64, armeabi-v7a, arm64-v8a, arm64."""
    api_level: int | None = None
    """The oldest Android API level that the library runs on."""
    glibc: GlibcVersion | None = None
    """For Linux, the oldest glibc that must load the library. Default: that of its toolchain."""
    os_version: AppleVersion | None = None
    """The oldest iOS or macOS that the library runs on. Default: iOS 13.0, or macOS 11.0."""
    simulator: bool = False
    """For iOS, whether the library is for the simulator."""
    holds: tuple[Name, ...] = ()
    """For a universal target, the targets that it takes in where the recipe lists none of their kind."""
    flags: tuple[str, ...] = ()
    """Compiler flags for the CPU, such as -mavx2."""
    requires: tuple[Name, ...] = ()
    """Features that the release must provide, such as gpu-matmul and gpu-conv."""
    toolchain: Name | None = None
    """For Linux, the name of a file in toolchains/. By default `linux-<abi>`."""
    driver: DriverName | None = None
    """The driver, when it does not depend on the release."""
    runner: str = "ubuntu-24.04"
    """The CI runner that `matrix` names for this target."""

    @property
    def kind(self) -> str:
        """The ABI, and whether for a simulator. A universal target holds one library of each kind."""
        return f"{self.abi}-simulator" if self.simulator else self.abi
