"""A step: work whose result is kept in the store under a key made from everything that it reads."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from opkiln.catalogue.project import Build
from opkiln.digests import path_digest
from opkiln.store.sources import Download
from opkiln.workshop import Workshop

Record = dict[str, Any]
"""A step's part of manifest.json: plain data, with no times, hosts or host paths.

The lists `checks`, `warnings` and `notes` are joined across steps, the weakest `evidence` wins, and other
mappings are merged key by key.
"""


@dataclass(frozen=True)
class Result:
    """A finished step. Its files are read-only by contract: they are sealed in the store."""

    path: Path

    @property
    def dist(self) -> Path:
        return self.path / "dist"

    @cached_property
    def record(self) -> Record:
        record: Record = json.loads((self.path / "record.json").read_bytes())
        return record

    @cached_property
    def digest(self) -> str:
        return path_digest(self.path)


Results = Mapping[str, Result]


@dataclass(frozen=True)
class Work:
    """What a running step is given."""

    build: Build
    shop: Workshop
    results: Results
    """Of the earlier steps, by name."""
    out: Path
    """The step's folder. Files under `dist` are published; the rest are for later steps."""

    @property
    def dist(self) -> Path:
        return self.out / "dist"


@dataclass(frozen=True)
class Step:
    name: str
    run: Callable[[Work], Record]
    inputs: Callable[[Results], Mapping[str, object]]
    """Everything else that `run` depends on, by a name that `plan` can show: plain data, paths (hashed by
    content; see `resources.code`), catalogue sections and downloads. The build's name is not in the key."""
    needs: Sequence[str] = ()
    """Earlier steps whose whole result is an input."""
    after: Sequence[str] = ()
    """Earlier steps of which only what `inputs` picks out matters, as a library needs ops but not weights."""
    builds: Sequence[Build] = ()
    """Other builds of the recipe, made first. What each would publish is a result under its target's name."""
    containers: Sequence[str] = ()
    """Every container that it may use. They are inputs, and `lock`, `vendor` and the SBOM go by them."""
    downloads: Sequence[Download] = ()
    """Every other file that it may fetch."""
    publish: bool = True
    """Off when the recipe's `artifacts` leave out what it makes, but a later step needs it."""
