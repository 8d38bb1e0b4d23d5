"""Lock everything that some cells need."""

from collections.abc import Sequence

from opkiln.catalogue.project import Cell
from opkiln.containers.locks import lock_path
from opkiln.containers.resolve import lock_container
from opkiln.containers.workshop import Workshop
from opkiln.drivers import driver_for


def lock_containers(names: Sequence[str], shop: Workshop, *, update: bool = False) -> list[str]:
    """Returns the files written."""
    written = [name for name in names if lock_container(shop.catalogue, shop.store, name, update=update)]
    return [shop.catalogue.label(lock_path(shop.catalogue, name)) for name in written]


def lock_cells(cells: Sequence[Cell], shop: Workshop, *, update: bool = False) -> list[str]:
    """Returns the files written. Containers come first, since a driver's own pins may be found by a job."""
    names = {name for cell in cells for step in driver_for(cell).steps(cell) for name in step.containers}
    written = lock_containers(sorted(names), shop, update=update)
    for cell in cells:
        if lock := getattr(driver_for(cell), "lock", None):
            written += lock(cell, shop, update)
    return list(dict.fromkeys(written))
