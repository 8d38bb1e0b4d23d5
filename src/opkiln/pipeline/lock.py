"""Lock everything that some builds need."""

from collections.abc import Sequence

from opkiln.catalogue.project import Build
from opkiln.containers.locks import lock_path
from opkiln.containers.resolve import lock_container
from opkiln.drivers.table import driver_for
from opkiln.steps.step import containers_of
from opkiln.workshop import Workshop


def lock_containers(names: Sequence[str], shop: Workshop, *, update: bool = False) -> list[str]:
    """Lock each container, and return the files written."""
    written = [name for name in names if lock_container(shop.catalogue, shop.store, name, update=update)]
    return [shop.catalogue.label(lock_path(shop.catalogue, name)) for name in written]


def lock_builds(builds: Sequence[Build], shop: Workshop, *, update: bool = False) -> list[str]:
    """Lock the containers, then the drivers' own pins, which a job may find. Returns the files written."""
    steps = [step for build in builds for step in driver_for(build).steps(build)]
    written = lock_containers(containers_of(steps), shop, update=update)
    for build in builds:
        written += driver_for(build).lock(build, shop, update)
    return list(dict.fromkeys(written))
