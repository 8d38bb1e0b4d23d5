"""A container's .lock file: each package's ecosystem, path within it, size and hash; never a host."""

import json
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import Field, ValidationError

from opkiln.catalogue.base import SCHEMA, Section, Sha256, matching, require_known_schema
from opkiln.catalogue.container import Container
from opkiln.catalogue.project import Catalogue
from opkiln.catalogue.reader import decode, read_bounded
from opkiln.digests import data_digest
from opkiln.errors import InputError
from opkiln.store.sources import Download

MAX_BYTES = 16 * 2**20
_L = TypeVar("_L", bound=Section)
Time = Annotated[str, matching("[0-9]{8}T[0-9]{6}Z", "a time such as 20260831T000000Z")]


class Package(Section):
    section: str
    """The entry of the container's YAML that asked for it, such as `debian.0`."""
    ecosystem: Literal["archive", "conda", "debian", "pypi"]
    name: str
    version: str
    path: str
    size: int | None = None
    sha256: Sha256
    license: str = ""
    mirrors: tuple[str, ...] = ()
    snapshot: Time | None = None
    """When Debian's pool held it. Like the addresses, this is no part of a tree's digest."""


class Lock(Section):
    format: Annotated[int, Field(alias="schema", ge=1, le=SCHEMA)]
    request: str
    """The digest of what was asked for. When the YAML asks for something else, the lock is stale."""
    snapshot: str | None = None
    """When Debian's files were locked. They are sought at this time after their own."""
    packages: tuple[Package, ...]

    def downloads(self) -> list[Download]:
        return [
            Download(
                package.ecosystem,
                package.path,
                package.sha256,
                package.size,
                mirrors=package.mirrors,
                snapshots=tuple(filter(None, [package.snapshot, self.snapshot])),
            )
            for package in self.packages
        ]

    def text(self) -> str:
        """JSON with one package a line, so that a change reads well in a diff."""
        head = self.model_dump(mode="json", by_alias=True, exclude_defaults=True)
        rows = ",\n".join(json.dumps(package) for package in head.pop("packages"))
        return f'{json.dumps(head)[:-1]}, "packages": [\n{rows}\n]}}\n'


def request_digest(container: Container) -> str:
    """The digest of what decides a container's packages, and not of where their files go."""
    layout = {"into", "prefix", "unpack", "file"}
    content = container.content()
    return data_digest(
        {
            kind: [
                {key: value for key, value in entry.items() if key not in layout} for entry in content[kind]
            ]
            for kind in ("debian", "conda", "pypi", "archives")
            if kind in content
        }
    )


def lock_path(catalogue: Catalogue, name: str) -> Path:
    """Where `lock` writes: always in the project, never in the installed package."""
    return catalogue.root / "containers" / f"{name}.lock"


def stored_lock(catalogue: Catalogue, name: str) -> Lock | None:
    """The container's lock, fresh or stale."""
    path = catalogue.find(f"containers/{name}.lock")
    return read_lock(Lock, path, catalogue.label(path)) if path else None


def fresh_lock(catalogue: Catalogue, name: str) -> Lock | None:
    lock = stored_lock(catalogue, name)
    return lock if lock and lock.request == request_digest(catalogue.container(name)) else None


def require_lock(catalogue: Catalogue, name: str) -> Lock:
    if lock := fresh_lock(catalogue, name):
        return lock
    stale = catalogue.find(f"containers/{name}.lock")
    raise InputError(
        f"the container {name} "
        + ("has changed since it was locked: its lock is stale" if stale else "has no lock"),
        where=catalogue.container(name).where(),
        mend="run `opkiln lock`; `build` never resolves versions",
    )


def read_lock(model: type[_L], path: Path, label: str) -> _L:
    mend = "restore it from version control, or run `opkiln lock --update`"
    try:
        data = json.loads(decode(read_bounded(path, label, MAX_BYTES), label))
        if isinstance(data, dict) and isinstance(data.get("schema"), int):
            require_known_schema(data["schema"], f"{label}:1")
        return model.model_validate(data)
    except json.JSONDecodeError as error:
        raise InputError(
            f"the lock is damaged: {error.msg}", where=f"{label}:{error.lineno}", mend=mend
        ) from None
    except RecursionError:
        raise InputError("the lock is damaged: it nests too deep", where=f"{label}:1", mend=mend) from None
    except ValidationError as error:
        first = error.errors()[0]
        line = next((key + 2 for key in first["loc"] if isinstance(key, int)), 1)
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        raise InputError(f"the lock is damaged: {cause}", where=f"{label}:{line}", mend=mend) from None
