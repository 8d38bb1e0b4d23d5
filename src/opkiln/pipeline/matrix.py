"""Builds for a CI matrix: which ones a change touches, and the key to cache the store under."""

import os
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from opkiln.catalogue.base import Document
from opkiln.catalogue.project import YAML_ENDINGS, Build
from opkiln.digests import data_digest
from opkiln.drivers.table import driver_for
from opkiln.errors import InputError, MachineError
from opkiln.pipeline.execute import with_packaging
from opkiln.resources import DATA
from opkiln.steps.inputs import Account, Data, UserFiles, files_under, within
from opkiln.steps.step import Step, containers_of
from opkiln.workshop import Workshop


def changed_builds(builds: Sequence[Build], revision: str, project: Path) -> list[Build]:
    """The builds with an input that differs from `revision`, committed or not."""
    if not revision.strip("0"):
        return list(builds)  # CI systems name the parent of a branch's first push with zeros.
    top = Path(_git(project, "rev-parse", "--show-toplevel").rstrip("\n"))
    commit = _git(top, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").strip()
    names = _git(top, "diff", "--name-only", "--no-renames", "-z", commit, "--")
    names += _git(top, "ls-files", "--others", "--exclude-standard", "-z")
    changed = _with_targets(top / name for name in names.split("\0") if name)
    return [build for build in builds if _overlap(changed, _watched(build))]


def cache_key(build: Build, shop: Workshop) -> str:
    """A key that changes with the build's inputs. Any that starts `opkiln-<target>-` gives a useful store."""
    account = Account(build.catalogue)
    digests = [step.digests(account, shop) for step in _steps(build)]
    return f"opkiln-{build.target.name}-{data_digest(digests)[:24]}"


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


def _steps(build: Build) -> list[Step]:
    """Those of the build and of any builds that it takes in. None of this needs a lock."""
    steps = driver_for(build).steps(build)
    parts = [step for own in steps for part in own.builds for step in _steps(part)]
    return [*parts, *with_packaging(build, steps)]


def _watched(build: Build) -> set[Path]:
    """The files and folders that a build reads. Absent ones count too: deleting an override is a change."""
    steps, root = _steps(build), build.catalogue.root
    documents = [f"containers/{name}" for name in containers_of(steps)]
    paths = {*root.glob("requirements*.txt"), root / "pyproject.toml"}  # These pin opkiln itself.
    for item in within([step.known_inputs for step in steps]):
        if isinstance(item, Document):
            documents.append(f"{item.file.parent.name}/{item.name}")
        elif isinstance(item, Data):
            paths |= {root / item.name, DATA / item.name}
        elif isinstance(item, UserFiles):
            paths.update(item.parts, *(files_under(part).values() for part in item.parts))
        elif isinstance(item, Path):
            paths.add(item)
    endings = (*YAML_ENDINGS, ".lock")
    paths |= {top / f"{name}{ending}" for top in (root, DATA) for name in documents for ending in endings}
    return _with_targets(paths)


def _with_targets(paths: Iterable[Path]) -> set[Path]:
    """Each path as it is spelt, and where its links lead. Letter case is dropped, as in `.YAML`."""
    return {Path(form(path).lower()) for path in paths for form in (os.path.abspath, os.path.realpath)}


def _overlap(changed: set[Path], watched: set[Path]) -> bool:
    """Whether either holds a path of the other's, or a folder or link above one."""
    return any(
        not others.isdisjoint((path, *path.parents))
        for paths, others in ((changed, watched), (watched, changed))
        for path in paths
    )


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
