"""Lock everything that some builds need."""

from collections.abc import Sequence

from opkiln.catalogue.project import Build
from opkiln.containers.locks import lock_path
from opkiln.containers.resolve import lock_container
from opkiln.drivers import driver_for
from opkiln.workshop import Workshop


def lock_containers(names: Sequence[str], shop: Workshop, *, update: bool = False) -> list[str]:
    """Returns the files written."""
    written = [name for name in names if lock_container(shop.catalogue, shop.store, name, update=update)]
    return [shop.catalogue.label(lock_path(shop.catalogue, name)) for name in written]


def lock_builds(builds: Sequence[Build], shop: Workshop, *, update: bool = False) -> list[str]:
    """Returns the files written. Containers come first, since a driver's own pins may be found by a job."""
    names = {name for build in builds for step in driver_for(build).steps(build) for name in step.containers}
    written = lock_containers(sorted(names), shop, update=update)
    for build in builds:
        if lock := getattr(driver_for(build), "lock", None):
            written += lock(build, shop, update)
    return list(dict.fromkeys(written))
