"""targets/*.yaml: a platform."""

from typing import Literal

from opkiln.catalogue.base import Document, Name

Os = Literal["linux", "android", "ios", "openvino"]
DriverName = Literal["slim", "upstream", "ios", "openvino", "exports", "universal"]


class Target(Document):
    """A platform: its operating system, ABI and CPU, and the features that it requires of a release."""

    os: Os
    """The operating system, which chooses the release's driver."""
    abi: Name
    """The ABI, in the platform's own spelling: armv7, aarch64, x86_64, armeabi-v7a, arm64-v8a, arm64."""
    api_level: int | None = None
    """The oldest Android API level that the library runs on."""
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
