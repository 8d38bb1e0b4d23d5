"""Trim the store to a size, least recently used first, leaving alone whatever a running build has leased."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from opkiln.digests import walk
from opkiln.store.cache import Store

KINDS = ("blobs", "history", "logs", "shared", "steps", "trees")
"""Only these folders are touched, and only what opkiln put there: a cache may lie among other files."""
_OWN_FILE = re.compile(r"[0-9a-f]{32,64}|[0-9]{8}-[0-9]{6}-[0-9a-f]{6}\.log")


@dataclass(frozen=True)
class Trimmed:
    before: int
    after: int
    in_use: int
    """Bytes that would have gone but for a running build."""


@dataclass(frozen=True)
class _Item:
    path: Path
    lease: str
    size: int
    used: float


def trim(store: Store, limit: int) -> Trimmed:
    if not (store.root / "locks").is_dir():
        return Trimmed(0, 0, 0)  # No opkiln has ever used this folder.
    store.sweep()
    items = sorted(_items(store), key=lambda item: item.used)
    before = left = sum(item.size for item in items)
    in_use = 0
    for item in items:
        if left <= limit and limit:
            break
        with store.locked(item.lease, wait=False) as free, suppress(FileNotFoundError):
            if not free:
                in_use += item.size
                continue
            left -= item.size
            if item.path.is_dir():
                store.discard(item.path)
            else:
                item.path.unlink()
    return Trimmed(before, left, in_use)


def _items(store: Store) -> Iterator[_Item]:
    for kind in KINDS:
        for path in sorted(store.folder(kind).iterdir()):
            lease = f"{kind}/{path.name}" if path.is_dir() else kind
            # Every folder is leased before it is made, and its lock file stays.
            if not (_OWN_FILE.fullmatch(path.name) or store.lock_file(f"{kind}/{path.name}").exists()):
                continue
            with suppress(FileNotFoundError):  # A build may be changing it.
                if (path / "cas").is_dir():
                    # A Bazel disk cache dates each file by its last use, and survives losing any of them.
                    for file, facts in _files(path):
                        yield _Item(file, lease, facts.st_size, facts.st_mtime)
                elif path.is_dir():
                    size = sum(facts.st_size for _, facts in _files(path))
                    yield _Item(path, lease, size, path.stat().st_mtime)
                else:
                    yield _Item(path, lease, path.stat().st_size, path.stat().st_mtime)


def _files(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    for _, entry in walk(folder):
        if entry.is_file(follow_symlinks=False):
            yield Path(entry.path), entry.stat()
