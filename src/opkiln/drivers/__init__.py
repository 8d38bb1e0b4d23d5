"""Drivers turn a resolved build into rendered files and steps. Each is a module that fits `Driver`."""

import importlib
from typing import Literal, Protocol, cast

from opkiln.catalogue.project import Build
from opkiln.steps.step import Step

Evidence = Literal["rendered", "built", "ran"]
EVIDENCE: tuple[Evidence, ...] = ("rendered", "built", "ran")
"""From the weakest to the strongest."""


class Driver(Protocol):
    """None of these three may fetch anything, read a lock or start a job.

    A driver may also have:
    - `lock(build, shop, update)`, which pins what is not a container and returns the files written
    - `require_lock(build)`, which refuses those pins when they are missing or stale
    - `preflight(build, shop)`, which raises what would stop the build on this machine, for `doctor`
    - `shell(build, shop, results)`, a context manager that gives the Job for `opkiln shell`
    - `host_steps(build)`, which take the place of `steps` under `--engine host`
    """

    def steps(self, build: Build) -> list[Step]:
        """The steps, in order."""

    def render(self, build: Build) -> dict[str, str]:
        """The text of WORKSPACE, .bazelrc, commands.txt and the like, by file name."""

    def evidence(self, build: Build) -> Evidence:
        """How far opkiln's own tests have shown this kind of build to work."""


def driver_for(build: Build) -> Driver:
    return cast(
        Driver, importlib.import_module("opkiln.drivers." + {"ios": "pod"}.get(build.driver, build.driver))
    )
