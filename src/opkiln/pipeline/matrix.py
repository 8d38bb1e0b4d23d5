"""Builds for a CI matrix: which ones a change touches, and the key to cache the store under."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from opkiln import __version__
from opkiln.catalogue.project import Build
from opkiln.catalogue.recipe import FILE_KEYS
from opkiln.digests import data_digest, path_digest
from opkiln.drivers import driver_for
from opkiln.errors import InputError, MachineError
from opkiln.resources import DATA, PACKAGE
from opkiln.workshop import Workshop


def changed_builds(builds: Sequence[Build], revision: str, project: Path) -> list[Build]:
    """The builds with an input that differs from `revision`, committed or not."""
    if not revision.strip("0"):
        return list(builds)  # CI systems name the parent of a branch's first push with zeros.
    top = Path(_git(project, "rev-parse", "--show-toplevel").rstrip("\n"))
    commit = _git(top, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").strip()
    names = _git(top, "diff", "--name-only", "--no-renames", "-z", commit, "--")
    names += _git(top, "ls-files", "--others", "--exclude-standard", "-z")
    changed = [top / name for name in names.split("\0") if name]
    return [build for build in builds if _touches(changed, _inputs(build))]


def cache_key(build: Build, shop: Workshop) -> str:
    """Changes with the build's inputs. Any key that starts `opkiln-<target>-` restores a useful store."""
    containers = {name: shop.digest(name) for name in _containers(build)}
    files = [path_digest(path) for path in _model_files(build) if path.exists()]
    catalogue = [document.content() for document in (build.recipe, build.target, build.release)]
    own = [__version__, path_digest(PACKAGE), path_digest(DATA / "bazel")]
    return f"opkiln-{build.target.name}-{data_digest([own, containers, files, catalogue])[:24]}"


def gitlab_pipeline(builds: Sequence[Build], shop: Workshop) -> dict[str, object]:
    """A child pipeline whose jobs extend `.opkiln-build`."""
    jobs: dict[str, object] = {
        build.id: {
            "extends": ".opkiln-build",
            "variables": {
                "RECIPE": build.recipe.name,
                "TARGET": build.target.name,
                "CACHE_KEY": cache_key(build, shop),
            },
        }
        for build in builds
    }
    return jobs or {"nothing changed": {"script": ["true"]}}  # GitLab fails a pipeline with no jobs.


def _containers(build: Build) -> set[str]:
    return {name for step in driver_for(build).steps(build) for name in step.containers}


def _model_files(build: Build) -> list[Path]:
    """Those that the recipe names, and the weights beside a graph."""
    from opkiln.graphs.read.models import model_files

    root, models = build.recipe.root, build.recipe.models.values()
    named = [root / name for model in models for key in FILE_KEYS if (name := getattr(model, key))]
    beside = [file for model in models if model.path for file in model_files(root / model.path)]
    return list(dict.fromkeys(path.resolve() for path in (*named, *beside)))


def _inputs(build: Build) -> list[Path]:
    """Paths and path prefixes. The project's count even when absent: deleting an override is a change."""
    producers = [build.catalogue.release(m.producer) for m in build.recipe.models.values() if m.producer]
    names = [f"recipes/{build.recipe.name}", f"targets/{build.target.name}"]
    names += [f"containers/{name}" for name in _containers(build)]
    for release in (build.release, *producers):
        names += [f"releases/{release.name}", f"releases/tables/{release.tables}"]
    catalogue = [root / name for root in (build.catalogue.root, DATA) for name in names]
    pins = [*build.catalogue.root.glob("requirements*.txt"), build.catalogue.root / "pyproject.toml"]
    own = [PACKAGE, DATA / "bazel", DATA / "demos", DATA / "WORKSPACE.tmpl"]
    return [*catalogue, *pins, *own, *_model_files(build)]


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
