"""Lay a locked container's files down in the store, the same on every machine."""

import os
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from opkiln.catalogue.container import Container
from opkiln.containers.ecosystems import archives, conda, debian, pypi
from opkiln.containers.locks import Lock, Package
from opkiln.containers.terms import require_acceptance
from opkiln.digests import data_digest, walk
from opkiln.store import blobs
from opkiln.store.cache import Store, remove
from opkiln.store.unpack import Root, matcher

LAYOUT = 1
"""Raise it when the same lock would give other files."""
EPOCH = 946_684_800
"""2000-01-01: the date of every file in a tree."""
POST_DATE = 4_102_444_800
"""2100-01-01."""
USER, UID, HOSTNAME = "builder", 1000, "opkiln"

_SYSTEM_FILES = {
    "etc/passwd": f"root:x:0:0::/tmp:/bin/sh\n{USER}:x:{UID}:{UID}::/tmp:/bin/sh\n",
    "etc/group": f"root:x:0:\n{USER}:x:{UID}:\n",
    "etc/hosts": f"127.0.0.1 localhost {HOSTNAME}\n::1 localhost\n",
}
_E = TypeVar("_E")
_Files = Sequence[tuple[Package, Path]]


@dataclass(frozen=True)
class Layer:
    """One entry of a container's YAML, bound to its ecosystem's two functions."""

    kind: str
    index: int
    resolve: Callable[[Store], list[Package]]
    install: Callable[[_Files, Path, Store], None]


@dataclass(frozen=True)
class Tree:
    name: str
    digest: str
    path: Path


def tree_digest(container: Container, lock: Lock) -> str:
    """The digest of a tree's contents, found without fetching anything."""
    layout = {key: value for key, value in container.content().items() if key != "ships"}
    return data_digest([LAYOUT, layout, [[p.section, p.sha256] for p in lock.packages]])


def layers(container: Container) -> Iterator[Layer]:
    """The entries of a container's YAML, in the order of installation."""
    yield from _bound("debian", container.debian, debian.resolve, debian.install)
    yield from _bound("conda", container.conda, conda.resolve, conda.install)
    yield from _bound("pypi", container.pypi, pypi.resolve, pypi.install)
    yield from _bound("archives", container.archives, archives.resolve, archives.install)


def _bound(
    kind: str,
    entries: Sequence[_E],
    resolve: Callable[[_E, str, Store], list[Package]],
    install: Callable[[_E, _Files, Path, Store], None],
) -> Iterator[Layer]:
    for index, entry in enumerate(entries):
        yield Layer(kind, index, partial(resolve, entry, f"{kind}.{index}"), partial(install, entry))


def materialise(container: Container, lock: Lock, store: Store) -> Tree:
    def make(tree: Path) -> None:
        require_acceptance(container, store.settings)
        files = list(zip(lock.packages, blobs.fetch(store, lock.downloads()), strict=True))
        with store.reporter.step(f"unpack {container.name}"):
            for layer in layers(container):
                layer.install(
                    [f for f in files if f[0].section == f"{layer.kind}.{layer.index}"], tree, store
                )
            _finish(container, tree)

    digest = tree_digest(container, lock)
    return Tree(
        container.name, digest, store.entry("trees", f"{container.name}-{digest[:24]}", make, deep=False)
    )


def _finish(container: Container, tree: Path) -> None:
    unwanted = matcher(container.remove)
    for name in [name for name, _ in walk(tree) if unwanted(name)]:
        if (tree / name).is_dir() and not (tree / name).is_symlink():
            remove(tree / name)
        else:
            (tree / name).unlink(missing_ok=True)
    root = Root(tree)
    for name, target in container.links.items():
        root.link(root.locate(name), target)
    if any(not entry.into and entry.depends for entry in container.debian):
        for name, text in _SYSTEM_FILES.items():
            root.locate(name).unlink(missing_ok=True)
            root.locate(name).write_text(text)
    post_dated = matcher(container.post_date)
    tree.chmod(0o755)
    for name, entry in walk(tree):
        if not entry.is_symlink():
            os.chmod(entry.path, 0o755 if entry.is_dir() or entry.stat().st_mode & 0o100 else 0o644)
            if name.endswith(".pyc") and entry.is_file():
                _redate_bytecode(entry.path)
        date = POST_DATE if post_dated(name) else EPOCH
        os.utime(entry.path, (date, date), follow_symlinks=False)


def _redate_bytecode(path: str) -> None:
    """Give a .pyc its source's new date, or every import would compile the source again."""
    with open(path, "r+b") as file:
        header = file.read(8)
        has_flags = 3392 <= int.from_bytes(header[:2], "little") < 20_000  # Python 3.7 and later.
        if len(header) == 8 and not (has_flags and any(header[4:])):
            file.seek(8 if has_flags else 4)
            file.write(struct.pack("<I", EPOCH))
