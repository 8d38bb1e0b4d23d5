"""Build cells and publish them. One that fails does not stop the others."""

import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from opkiln.catalogue.project import Cell
from opkiln.containers.workshop import Workshop
from opkiln.digests import folder_digests, walk
from opkiln.drivers.steps import Record
from opkiln.errors import OpkilnError, from_os_error
from opkiln.pipeline.execute import execute, steps_of
from opkiln.store.files import replacing, settled


@dataclass(frozen=True)
class Built:
    """How one cell's build ended: with a manifest, or with an error."""

    id: str
    folder: Path
    seconds: float
    manifest: Record | None = None
    error: OpkilnError | None = None


def build_cells(cells: Sequence[Cell], shop: Workshop, dist: Path | None = None) -> list[Built]:
    shop.store.sweep()
    outcomes = []
    for cell in cells:
        folder = (dist or shop.catalogue.root / "dist") / cell.id
        start = time.monotonic()
        manifest, error = None, None
        with shop.reporter.section(cell.id):
            try:
                package = execute(cell, shop, steps_of(cell, shop))["package"]
                publish(package.dist, folder)
                manifest = package.record
            except OpkilnError as failure:
                error = failure
            except OSError as failure:
                error = from_os_error(failure)
        outcomes.append(Built(cell.id, folder, time.monotonic() - start, manifest, error))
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
