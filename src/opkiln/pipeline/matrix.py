"""Cells for a CI matrix: which ones a change touches, and the key to cache the store under."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from opkiln import __version__
from opkiln.catalogue.project import Cell
from opkiln.catalogue.recipe import FILE_KEYS
from opkiln.containers.workshop import Workshop
from opkiln.digests import data_digest, path_digest
from opkiln.drivers import driver_for
from opkiln.errors import InputError, MachineError
from opkiln.resources import DATA, PACKAGE


def changed_cells(cells: Sequence[Cell], revision: str, project: Path) -> list[Cell]:
    """The cells with an input that differs from `revision`, committed or not."""
    if not revision.strip("0"):
        return list(cells)  # CI systems name the parent of a branch's first push with zeros.
    top = Path(_git(project, "rev-parse", "--show-toplevel").rstrip("\n"))
    commit = _git(top, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").strip()
    names = _git(top, "diff", "--name-only", "--no-renames", "-z", commit, "--")
    names += _git(top, "ls-files", "--others", "--exclude-standard", "-z")
    changed = [top / name for name in names.split("\0") if name]
    return [cell for cell in cells if _touches(changed, _inputs(cell))]


def cache_key(cell: Cell, shop: Workshop) -> str:
    """Changes with the cell's inputs. Any key that starts `opkiln-<target>-` restores a useful store."""
    containers = {name: shop.digest(name) for name in _containers(cell)}
    files = [path_digest(path) for path in _model_files(cell) if path.exists()]
    catalogue = [document.content() for document in (cell.recipe, cell.target, cell.release)]
    own = [__version__, path_digest(PACKAGE), path_digest(DATA / "bazel")]
    return f"opkiln-{cell.target.name}-{data_digest([own, containers, files, catalogue])[:24]}"


def gitlab_pipeline(cells: Sequence[Cell], shop: Workshop) -> dict[str, object]:
    """A child pipeline whose jobs extend `.opkiln-build`."""
    jobs: dict[str, object] = {
        cell.id: {
            "extends": ".opkiln-build",
            "variables": {
                "RECIPE": cell.recipe.name,
                "TARGET": cell.target.name,
                "CACHE_KEY": cache_key(cell, shop),
            },
        }
        for cell in cells
    }
    return jobs or {"nothing changed": {"script": ["true"]}}  # GitLab fails a pipeline with no jobs.


def _containers(cell: Cell) -> set[str]:
    return {name for step in driver_for(cell).steps(cell) for name in step.containers}


def _model_files(cell: Cell) -> list[Path]:
    """Those that the recipe names, and the weights beside a graph."""
    from opkiln.graphs.models import model_files

    root, models = cell.recipe.root, cell.recipe.models.values()
    named = [root / name for model in models for key in FILE_KEYS if (name := getattr(model, key))]
    beside = [file for model in models if model.path for file in model_files(root / model.path)]
    return list(dict.fromkeys(path.resolve() for path in (*named, *beside)))


def _inputs(cell: Cell) -> list[Path]:
    """Paths and path prefixes. The project's count even when absent: deleting an override is a change."""
    producers = [cell.catalogue.release(m.producer) for m in cell.recipe.models.values() if m.producer]
    names = [f"recipes/{cell.recipe.name}", f"targets/{cell.target.name}"]
    names += [f"containers/{name}" for name in _containers(cell)]
    for release in (cell.release, *producers):
        names += [f"releases/{release.name}", f"releases/tables/{release.tables}"]
    catalogue = [root / name for root in (cell.catalogue.root, DATA) for name in names]
    pins = [*cell.catalogue.root.glob("requirements*.txt"), cell.catalogue.root / "pyproject.toml"]
    own = [PACKAGE, DATA / "bazel", DATA / "demos", DATA / "WORKSPACE.tmpl"]
    return [*catalogue, *pins, *own, *_model_files(cell)]


def _touches(changed: Sequence[Path], inputs: Sequence[Path]) -> bool:
    prefixes = tuple(f"{path}{separator}" for path in inputs for separator in "/.")
    return any(path in inputs or str(path).startswith(prefixes) for path in changed)


def _git(folder: Path, *arguments: str) -> str:
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True, check=False)
    except FileNotFoundError:
        raise MachineError("--since needs git", mend="install git, or leave --since out") from None
    if done.returncode:
        raise InputError(
            "git cannot compare the project with that revision",
            log=done.stderr.splitlines(),
            mend="name a commit of this repository; a shallow clone needs `git fetch --unshallow` first",
        )
    return done.stdout
