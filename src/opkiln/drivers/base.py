"""What a driver provides."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from opkiln.catalogue.project import Build
from opkiln.containers.jobs import Job
from opkiln.graphs.support.runtime import Runtime
from opkiln.graphs.support.shipped import ShippedKernels
from opkiln.steps.manifest import Evidence, Manifest
from opkiln.steps.step import Results, Step
from opkiln.workshop import Workshop

Execute = Callable[[Sequence[Step]], Results]


@dataclass(frozen=True)
class Driver:
    """Turns a build into steps. The first three may not fetch anything, need a lock or start a job."""

    steps: Callable[[Build], list[Step]]
    render: Callable[[Build], dict[str, str]]
    """The text of WORKSPACE, .bazelrc, commands.txt and the like, by file name."""
    evidence: Callable[[Build], Evidence]
    """How far opkiln's own tests have shown this kind of build to work."""
    host_steps: Callable[[Build], list[Step]] | None = None
    """In place of `steps` under `--engine host`."""
    lock: Callable[[Build, Workshop, bool], list[str]] = lambda build, shop, update: []
    """Pins what is not a container, and returns the files written."""
    require_lock: Callable[[Build], object] = lambda build: None
    """Refuses those pins when they are missing or stale."""
    preflight: Callable[[Build, Workshop], None] = lambda build, shop: None
    """Raises what would stop the build on this machine, for `doctor`."""
    shell: Callable[[Build, Workshop, Execute], AbstractContextManager[Job]] | None = None
    """Runs the steps that its workspace depends on, and gives the job for `opkiln shell`."""
    shipped: Callable[[Path, Manifest, Runtime], ShippedKernels] | None = None
    """The kernels of the library in a published folder, if it publishes one."""
