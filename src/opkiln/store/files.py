"""Write files and folders so that they appear whole or not at all. Outside the store, see destinations.py."""

import ctypes
import fcntl
import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from opkiln.digests import walk
from opkiln.store.cache import remove

_AT_FDCWD = -100
_EXCHANGE = 2
"""RENAME_EXCHANGE on Linux, RENAME_SWAP on macOS."""


def write_whole(path: Path, data: bytes) -> None:
    with writing(path) as file:
        file.write(data)


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """Yield an empty file that takes the place of `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    part = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with part.open("x+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)


@contextmanager
def settled(folder: Path) -> Iterator[None]:
    """Keep other processes from replacing `folder`, and clear up after one that was killed doing so."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    staged, aside = _companions(folder)
    parent = os.open(folder.parent, os.O_RDONLY)
    try:
        fcntl.flock(parent, fcntl.LOCK_EX)
        if aside.exists() and not folder.exists():
            aside.rename(folder)
        remove(staged)
        remove(aside)
        yield
    finally:
        os.close(parent)


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Yield an empty folder that takes the place of `folder`, in one step, if the block succeeds."""
    staged, aside = _companions(folder)
    with settled(folder):
        staged.mkdir()
        try:
            yield staged
            _flush(staged)
            if not folder.exists():
                staged.rename(folder)
            elif not _exchange(staged, folder):
                # This file system cannot swap. `settled` undoes a kill between these two renames.
                folder.rename(aside)
                staged.rename(folder)
                remove(aside)
        finally:
            remove(staged)


def _companions(folder: Path) -> tuple[Path, Path]:
    return folder.with_name(f".{folder.name}.opkiln-new"), folder.with_name(f".{folder.name}.opkiln-old")


def _flush(folder: Path) -> None:
    for _, entry in walk(folder):
        if entry.is_file(follow_symlinks=False):
            with open(entry.path, "rb") as file:
                os.fsync(file.fileno())


def _exchange(first: Path, second: Path) -> bool:
    libc = ctypes.CDLL(None)
    if sys.platform == "darwin":
        return bool(libc.renamex_np(bytes(first), bytes(second), _EXCHANGE) == 0)
    swap = getattr(libc, "renameat2", None)
    return swap is not None and swap(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _EXCHANGE) == 0
