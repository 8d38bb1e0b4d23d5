"""releases/*.yaml: a TensorFlow version or fork."""

from pydantic import Field

from opkiln.catalogue.base import Document, Name
from opkiln.catalogue.ios import IosRelease
from opkiln.catalogue.slim import SlimRelease
from opkiln.catalogue.target import DriverName, Os, Target
from opkiln.catalogue.upstream import Source, UpstreamRelease


class Release(Document):
    """A TensorFlow version or fork: the runtime that graphs are proven on, and how to build it."""

    version: Name
    """The TensorFlow version; for a fork, the one that it is based on."""
    worker: Name
    """The container that holds this version's real Python wheel."""
    tables: Name
    """The name of its op and kernel tables in releases/tables/."""
    drivers: dict[Os, DriverName] = Field(default_factory=dict)
    """The driver that builds it for each operating system. Without one, only graphs can be built."""
    provides: tuple[Name, ...] = ()
    """Features that targets may require."""
    slim: SlimRelease | None = None
    """What the slim driver needs."""
    source: Source | None = None
    """Its whole source tree, for the upstream driver and for an iOS build from source."""
    upstream: UpstreamRelease | None = None
    """What the upstream driver needs."""
    ios: IosRelease | None = None
    """What the ios driver needs."""

    def slim_for(self, target: Target) -> SlimRelease | None:
        """The `slim` section, if the target's library is compiled from it."""
        driver = target.driver or self.drivers.get(target.os)
        return self.slim if driver in ("slim", "flex", "universal") else None
