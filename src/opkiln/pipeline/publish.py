"""Copy a finished build to its folder in dist/, where the earlier build's manifest says what may go."""

import os
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path

from opkiln.catalogue.project import Build
from opkiln.digests import folder_digests, walk
from opkiln.graphs.read.models import model_files
from opkiln.steps.inputs import UserFiles, within
from opkiln.steps.manifest import MANIFEST
from opkiln.steps.step import Step
from opkiln.store.destinations import DestinationFolder, keep_copy, recorded
from opkiln.workshop import Workshop

CHANGED = ".changed"
"""The folder in dist/ that keeps built files which were changed by the time that a build replaced them."""


def files_read(build: Build, steps: Sequence[Step] = ()) -> list[Path]:
    """The user's files and folders that a build reads. Without `steps`, only those that its recipe names."""
    models = [build.recipe.root / model.path for model in build.recipe.models.values() if model.path]
    models = [part for path in models for part in model_files(path)]
    given = [item for item in within([step.inputs for step in steps]) if isinstance(item, UserFiles)]
    parts = [part for files in given for part in files.parts]
    return [*build.catalogue.own_files(), *build.named_files, *models, *parts]


def destination(folder: Path, inputs: Collection[Path], named: Collection[Path] = ()) -> DestinationFolder:
    """A build's checked folder. `named` are further outputs of this command, which may lie in it."""

    def made(found: Path) -> list[str]:
        listed = recorded(found / MANIFEST, "outputs")
        is_own = listed and recorded(found / MANIFEST, "inputs")
        own = [*listed, MANIFEST] if is_own else []
        return own + [os.path.relpath(os.path.realpath(path), found) for path in named]

    checked = DestinationFolder(folder, made, inputs)
    checked.check()
    return checked


def publish(source: Path, to: DestinationFolder, build: Build, shop: Workshop) -> None:
    """Make the folder a copy of `source` in one step. One that already is a copy is not touched."""
    with to.settled():
        if to.path.is_dir() and _contents(to.path) == _contents(source):
            return
    with to.replacing() as staged:
        for name, entry in walk(source):
            if entry.is_dir():
                (staged / name).mkdir()
            else:
                shutil.copyfile(entry.path, staged / name)
            (staged / name).chmod(0o755 if entry.is_dir() or entry.stat().st_mode & 0o100 else 0o644)
        # The next build could not tell an empty folder from one of the user's.
        for name, entry in reversed(list(walk(staged))):
            if entry.is_dir() and not os.listdir(entry.path):
                (staged / name).rmdir()
        for name in _changed(to.path):
            copy = keep_copy(to.path / name, shop.catalogue.dist / CHANGED / build.id / name)
            shop.reporter.warn(f"{name} was changed after its build; it is now {shop.catalogue.label(copy)}")


def _changed(folder: Path) -> list[str]:
    """The files that no longer are what the folder's manifest says."""
    listed = recorded(folder / MANIFEST, "outputs")
    built = {name: facts.get("sha256") for name, facts in listed.items() if isinstance(facts, dict)}
    found = folder_digests(folder) if built else {}
    return [name for name, digest in found.items() if built.get(name, digest) != digest]


def _contents(folder: Path) -> dict[str, tuple[str, int]]:
    return {
        name: (digest, (folder / name).stat().st_mode & 0o100)
        for name, digest in folder_digests(folder).items()
    }
