"""Run builds and publish them. One that fails does not stop the others."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from opkiln.catalogue.project import Build
from opkiln.errors import OpkilnError, from_os_error
from opkiln.pipeline.execute import execute, steps_of
from opkiln.pipeline.publish import destination, files_read, publish
from opkiln.pipeline.vendor import as_bundled
from opkiln.steps.manifest import Manifest, read_manifest
from opkiln.workshop import Workshop


@dataclass(frozen=True)
class Built:
    """How one build ended: with a manifest, or with an error."""

    id: str
    folder: Path
    seconds: float
    manifest: Manifest | None = None
    error: OpkilnError | None = None


def run_builds(
    builds: Sequence[Build], shop: Workshop, dist: Path | None = None, *, named: Collection[Path] = ()
) -> list[Built]:
    """Build and publish each. `named` are further outputs of the command, which may lie in dist/."""
    shop.store.sweep()
    outcomes = []
    for asked in builds:
        folder = (dist or shop.catalogue.dist) / asked.id
        start = time.monotonic()
        manifest, error = None, None
        with shop.reporter.section(asked.id):
            try:
                build = as_bundled(asked, shop)
                steps = steps_of(build, shop)
                to = destination(folder, files_read(build, steps), named)
                package = execute(build, shop, steps)["package"]
                publish(package.dist, to, build, shop)
                manifest = read_manifest(package.dist)
            except OpkilnError as failure:
                error = failure
            except OSError as failure:
                error = from_os_error(failure)
        outcomes.append(Built(asked.id, folder, time.monotonic() - start, manifest, error))
    return outcomes
