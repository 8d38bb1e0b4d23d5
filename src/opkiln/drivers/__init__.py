"""Drivers turn a resolved build into rendered files and steps. Each is a module that fits `Driver`."""

import importlib
from typing import Literal, Protocol, cast

from opkiln.catalogue.project import Cell
from opkiln.drivers.steps import Step

Evidence = Literal["rendered", "built", "ran"]
EVIDENCE: tuple[Evidence, ...] = ("rendered", "built", "ran")
"""From the weakest to the strongest."""


class Driver(Protocol):
    """None of these three may fetch anything, read a lock or start a job.

    A driver may also have:
    - `lock(cell, shop, update)`, which pins what is not a container and returns the files written
    - `require_lock(cell)`, which refuses those pins when they are missing or stale
    - `preflight(cell, shop)`, which raises what would stop the build on this machine, for `doctor`
    - `shell(cell, shop, results)`, a context manager that gives the Job for `opkiln shell`
    - `host_steps(cell)`, which take the place of `steps` under `--engine host`
    """

    def steps(self, cell: Cell) -> list[Step]:
        """The steps, in order."""

    def render(self, cell: Cell) -> dict[str, str]:
        """The text of WORKSPACE, .bazelrc, commands.txt and the like, by file name."""

    def evidence(self, cell: Cell) -> Evidence:
        """How far opkiln's own tests have shown this kind of build to work."""


def driver_for(cell: Cell) -> Driver:
    return cast(Driver, importlib.import_module(f"opkiln.drivers.{cell.driver}"))
