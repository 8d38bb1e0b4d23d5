"""The account of a build's inputs. Step keys, the manifest, provenance and CI's keys all come from it.

A step lists its inputs as plain data and these, nested at will:

- `UserFiles` and `ModelSource`: what a recipe names. A step reads a copy that is checked against the digest
- `Data`: a file or folder of the catalogue, which a project may replace
- a `Path`: a file or folder of opkiln's own
- a catalogue document or section, a `Download`, or a dataclass of any of them
- a function of no arguments, for a value that is costly or may be refused; it is called only for a digest
"""

import os
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Literal

from opkiln.catalogue.base import Document, Section
from opkiln.catalogue.project import Build, Catalogue
from opkiln.digests import data_digest, file_digest
from opkiln.errors import BuildError
from opkiln.store.sources import Download


@dataclass(frozen=True)
class Data:
    name: str
    """Its path from the top of a project, such as releases/tables."""


@dataclass(frozen=True)
class UserFiles:
    name: str
    """As the recipe or the graph spells it."""
    path: Path
    parts: tuple[Path, ...]
    """The files and folders that reading `path` may open."""

    @property
    def top(self) -> Path:
        return Path(os.path.commonpath([path.parent for path in (self.path, *self.parts)]))


@dataclass(frozen=True)
class ModelSource:
    name: str
    source: UserFiles | Download
    vocabularies: Mapping[str, UserFiles] = field(default_factory=dict)
    """The files that its graph names."""


class Account:
    """Digests of inputs. Each file is hashed once, so all the steps of a build agree on what it held."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._listings: dict[Path, dict[str, str]] = {}

    def digest(self, value: object) -> str:
        """Of a lone file this is its sha256. None depends on where anything lies."""
        if isinstance(value, Path):
            return _listing_digest(self._listing(value))
        if isinstance(value, Data):
            layers = map(self._listing, self._catalogue.layers(value.name))
            return _listing_digest({name: digest for layer in layers for name, digest in layer.items()})
        if isinstance(value, UserFiles):
            return _joined([self.digest(part) for part in value.parts])
        if isinstance(value, ModelSource):
            own = value.source.parts if isinstance(value.source, UserFiles) else ()
            outside = [v for v in value.vocabularies.values() if not any(map(v.path.is_relative_to, own))]
            return _joined([self.digest(files) for files in (value.source, *outside)])
        if isinstance(value, Download):
            return value.sha256 or ""
        return data_digest(self._plain(value))

    def copy(self, files: UserFiles, folder: Path) -> Path:
        """Copy the files into `folder`, with links resolved, and return `files.path` there."""
        for part in files.parts:
            copy = folder / part.relative_to(files.top)
            for name, file in files_under(part).items():
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy / name)
            self._require_same(part, copy)
        return folder / files.path.relative_to(files.top)

    def require_unchanged(self, inputs: object) -> None:
        """Check, after a step, the inputs that it read in place."""
        for item in within(inputs):
            if isinstance(item, Data):
                self.require_unchanged(self._catalogue.layers(item.name))
            elif isinstance(item, Path):
                self._require_same(item, item)

    def _require_same(self, path: Path, read: Path) -> None:
        if _listing(read) != self._listing(path):
            raise BuildError(
                "it changed while the build was running, so nothing made from it is kept",
                where=self._catalogue.label(path),
                mend="build again once it is saved",
            )

    def _listing(self, path: Path) -> dict[str, str]:
        if path not in self._listings:
            self._listings[path] = _listing(path)
        return self._listings[path]

    def _plain(self, value: object) -> object:
        if isinstance(value, UserFiles):
            return [[str(part.relative_to(value.top)), self.digest(part)] for part in value.parts]
        if isinstance(value, Path | Data | Download):
            return self.digest(value)
        if isinstance(value, Document):
            return value.content()
        if isinstance(value, Section):
            return value.model_dump(mode="json", exclude_defaults=True)
        if callable(value):
            return self._plain(value())
        members = _members(value)
        return value if members is None else [self._plain(member) for member in members]


def within(value: object) -> Iterator[object]:
    """`value` and every input nested in it."""
    yield value
    for member in _members(value) or ():
        yield from within(member)


def files_under(path: Path, above: tuple[Path, ...] = ()) -> dict[str, Path]:
    """A folder's files by relative name, through links; or a lone file under the name ""."""
    if not path.is_dir():
        return {"": path} if path.is_file() else {}
    if path.name == "__pycache__" or path.resolve() in above:
        return {}
    return {
        f"{child.name}/{name}".rstrip("/"): file
        for child in sorted(path.iterdir())
        for name, file in files_under(child, (*above, path.resolve())).items()
    }


def recipe_file(build: Build, model: str, key: Literal["samples", "labels", "picture"]) -> UserFiles | None:
    """One of a model's other files. It need not exist until a step reads it."""
    name: str | None = getattr(build.recipe.models[model], key)
    return UserFiles(name, build.recipe.root / name, (build.recipe.root / name,)) if name else None


def _members(value: object) -> list[object] | None:
    """What a value is made of, in order. A dataclass's fields with `compare=False` are no inputs."""
    if isinstance(value, UserFiles | Data | Download):
        return None
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(value)
    if is_dataclass(value):
        return [getattr(value, member.name) for member in fields(value) if member.compare]
    return None


def _listing(path: Path) -> dict[str, str]:
    return {name: file_digest(file) for name, file in files_under(path).items()}


def _listing_digest(listing: Mapping[str, str]) -> str:
    return listing.get("") or data_digest(listing)


def _joined(digests: list[str]) -> str:
    return digests[0] if len(digests) == 1 else data_digest(digests)
