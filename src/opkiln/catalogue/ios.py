"""The keys of an iOS build."""

from typing import Annotated, Literal

from opkiln.catalogue.base import Name, Section, matching

AppleVersion = Annotated[str, matching(r"[0-9]{1,3}(\.[0-9]{1,3}){0,2}", "a version such as 16.4")]


class IosRelease(Section):
    pod: Name
    """The CocoaPod that holds this release, prebuilt."""
    pod_version: AppleVersion
    """Its exact version."""
    container: Name
    """The container with g++ and this release's wheel at /opt/tensorflow, where the demo's core is run."""


class IosChoices(Section):
    runtime: Literal["pod", "source"] = "pod"
    """`pod` links the prebuilt CocoaPod. `source` runs TensorFlow's Make build, with the kernels of `ops`."""
    xcode: AppleVersion | None = None
    """The Xcode that `--engine host` insists on; `16` is any 16.x. Default: 16.4, or 13.4 from source."""
    deployment_target: AppleVersion = "12.0"
    """The oldest iOS that the demo runs on."""

    @property
    def pinned_xcode(self) -> str:
        return self.xcode or {"pod": "16.4", "source": "13.4"}[self.runtime]
