"""Build builds and publish them. One that fails does not stop the others."""

import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from opkiln.catalogue.project import Build
from opkiln.digests import folder_digests, walk
from opkiln.errors import OpkilnError, from_os_error
from opkiln.pipeline.execute import packaged
from opkiln.steps.manifest import Manifest, read_manifest
from opkiln.store.files import replacing, settled
from opkiln.workshop import Workshop


@dataclass(frozen=True)
class Built:
    """How one build ended: with a manifest, or with an error."""

    id: str
    folder: Path
    seconds: float
    manifest: Manifest | None = None
    error: OpkilnError | None = None


def run_builds(builds: Sequence[Build], shop: Workshop, dist: Path | None = None) -> list[Built]:
    shop.store.sweep()
    outcomes = []
    for build in builds:
        folder = (dist or shop.catalogue.root / "dist") / build.id
        start = time.monotonic()
        manifest, error = None, None
        with shop.reporter.section(build.id):
            try:
                package = packaged(build, shop)
                publish(package.dist, folder)
                manifest = read_manifest(package.dist)
            except OpkilnError as failure:
                error = failure
            except OSError as failure:
                error = from_os_error(failure)
        outcomes.append(Built(build.id, folder, time.monotonic() - start, manifest, error))
    return outcomes


def publish(source: Path, folder: Path) -> None:
    """Make `folder` a copy of `source` in one step. One that already is a copy is not touched."""
    with settled(folder):
        if folder.is_dir() and _contents(folder) == _contents(source):
            return
    with replacing(folder) as staged:
        for name, entry in walk(source):
            if entry.is_dir():
                (staged / name).mkdir()
            else:
                shutil.copyfile(entry.path, staged / name)
            (staged / name).chmod(0o755 if entry.is_dir() or entry.stat().st_mode & 0o100 else 0o644)


def _contents(folder: Path) -> dict[str, tuple[str, int]]:
    return {
        name: (digest, (folder / name).stat().st_mode & 0o100)
        for name, digest in folder_digests(folder).items()
    }
