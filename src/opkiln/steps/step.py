"""A step: work whose result is kept in the store under a key made from everything that it reads."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from opkiln.catalogue.project import Build
from opkiln.digests import path_digest
from opkiln.errors import InputError
from opkiln.steps.code import code_of
from opkiln.steps.inputs import Account, UserFiles, recipe_file
from opkiln.steps.manifest import RECORDS, Record
from opkiln.store.sources import Download
from opkiln.workshop import Workshop


@dataclass(frozen=True)
class Result:
    """A finished step. Its files are read-only by contract: they are sealed in the store."""

    path: Path

    @property
    def dist(self) -> Path:
        return self.path / "dist"

    @cached_property
    def record(self) -> Record:
        return RECORDS.validate_json((self.path / "record.json").read_bytes())

    @cached_property
    def digest(self) -> str:
        return path_digest(self.path)


Results = Mapping[str, Result]


@dataclass(frozen=True)
class Work:
    """What a running step is given."""

    build: Build
    shop: Workshop
    account: Account
    results: Results
    """Of the steps in its `needs` and `after`, by name."""
    out: Path
    """The step's folder. Files under `dist` are published; the rest are for later steps."""
    scratch: Path
    """A folder that goes when the step ends."""
    originals: dict[Path, Path] = field(default_factory=dict)
    """For each folder of copies, the user's folder that it stands for in errors."""

    @property
    def dist(self) -> Path:
        return self.out / "dist"

    def read(self, files: UserFiles) -> Path:
        """A private copy of the user's files, which holds the very bytes that were hashed."""
        folder = self.scratch / f"input{len(self.originals):04}"
        self.originals[folder] = files.top
        return self.account.copy(files, folder)

    def file(self, model: str, key: Literal["samples", "labels", "picture"]) -> Path | None:
        """A copy of one of a model's other files, if the recipe names one."""
        path, files = self.build.model_file(model, key), recipe_file(self.build, model, key)
        if path and not path.is_file():
            where = self.build.recipe.where("models", model, key)
            raise InputError(f"{path.name} is not a plain file", where=where, mend="name a file")
        return self.read(files) if files else None

    def labels(self, model: str) -> list[str]:
        return self.build.labels(model, self.file(model, "labels"))


@dataclass(frozen=True)
class Step:
    name: str
    run: Callable[[Work], Record]
    inputs: Mapping[str, object] = field(default_factory=dict)
    """What `run` reads besides its own code, by a name that `plan` can show. See `opkiln.steps.inputs`."""
    needs: Sequence[str] = ()
    """Earlier steps whose whole result is an input."""
    after: Sequence[str] = ()
    """Earlier steps of which only what `takes` picks out matters, as a library needs ops but not weights."""
    takes: Callable[[Results], Mapping[str, object]] = lambda _: {}
    builds: Sequence[Build] = ()
    """Other builds of the recipe, made first. What each would publish is a result under its target's name."""
    containers: Sequence[str] = ()
    """Every container that it may use. `lock`, `vendor` and the SBOM go by them."""
    downloads: Sequence[Download] = ()
    """Every other file that it may fetch."""
    publish: bool = True
    """Off when the recipe's `artifacts` leave out what it makes, but a later step needs it."""

    @property
    def known_inputs(self) -> dict[str, object]:
        """All that is known before any step has run, containers aside."""
        return {**self.inputs, "opkiln's code": sorted(code_of(self.run)), "downloads": list(self.downloads)}

    def digests(self, account: Account, shop: Workshop, results: Results | None = None) -> dict[str, str]:
        """Of each input, by name. Without `results`, of those that no earlier step gives."""
        taken = {} if results is None else self.takes(results)
        digests = {name: account.digest([value]) for name, value in {**self.known_inputs, **taken}.items()}
        digests |= {f"container {name}": shop.digest(name) for name in self.containers}
        return digests | {f"step {name}": results[name].digest for name in self.needs if results}


def containers_of(steps: Sequence[Step]) -> list[str]:
    return sorted({name for step in steps for name in step.containers})
