"""Unpack tar, zip and .deb files, recognised by content, without ever writing outside the destination."""

import fnmatch
import lzma
import os
import re
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Literal, cast

import zstandard

from opkiln import units
from opkiln.errors import BuildError, InputError

Placer = Callable[[str], Sequence[str]]
"""From a member's name to the paths, relative to the destination, that it is written to."""

_Kind = Literal["file", "folder", "symlink", "hardlink"]

MAX_LINK_HOPS = 40
MAX_LINK_BYTES = 4096
MAX_HEADER_BYTES = 2**20

# gzip, bz2 and python-debian raise OSError. zipfile raises RuntimeError for a password or an unknown method.
_UNREADABLE = (
    *(ValueError, EOFError, OSError, RuntimeError),
    *(tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, zstandard.ZstdError),
)


@dataclass(frozen=True)
class _Member:
    name: str
    kind: _Kind
    open: Callable[[], IO[bytes] | None]
    executable: bool = False
    link: str = ""
    size: int = 0


@dataclass(frozen=True)
class Allowance:
    """How much an archive may unpack to."""

    size: int
    members: int


class _Header(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        """Refuse a huge name or extended header, which tarfile would read into memory whole."""
        if self.type in b"xgXLK" and self.size > MAX_HEADER_BYTES:
            raise ValueError("it holds a header of over 1 MiB")
        return super()._proc_member(archive)  # type: ignore[misc,no-any-return]


def unpack(
    archive: Path,
    to: Path,
    place: Placer = lambda name: [name],
    *,
    label: str = "",
    allowance: Allowance | None = None,
) -> None:
    """Unpack into `to`, taken as a root: a link to /lib, met on the way to a file, means `to`/lib."""
    to.mkdir(parents=True, exist_ok=True)
    root = Root(to)
    try:
        if allowance:
            _require_within(allowance, archive, label or archive.name)
        for member in _members(archive):
            name = _clean(member.name)
            first: Path | None = None
            for destination in place(name) if name else ():
                path = root.locate(_clean(destination))
                if member.kind == "folder":
                    root.folder(_clean(destination))
                elif member.kind == "symlink":
                    root.link(path, member.link)
                elif member.kind == "hardlink":
                    original = root.locate(_clean(next(iter(place(_clean(member.link))), "")))
                    if original.is_symlink() or not original.is_file():
                        raise ValueError(f"{name} is a hard link to {member.link}, which was not unpacked")
                    _write(path, original.open("rb"), os.access(original, os.X_OK))
                else:
                    _write(path, first.open("rb") if first else member.open(), member.executable)
                    first = path
    except _UNREADABLE as error:
        if isinstance(error, OSError) and error.errno:
            raise  # The disk's fault, not the archive's.
        raise BuildError(
            f"cannot unpack {label or archive.name}: {error}", mend="pin a whole tar, zip or .deb file"
        ) from None


def _require_within(allowance: Allowance, archive: Path, label: str) -> None:
    """Refuse an archive by its headers alone, before anything is written."""
    size, sizes = 0, dict[str, int]()
    for count, member in enumerate(_members(archive), 1):
        is_copy = member.kind == "hardlink"
        sizes[_clean(member.name)] = sizes.get(_clean(member.link), 0) if is_copy else member.size
        size += sizes[_clean(member.name)]
        if size > allowance.size or count > allowance.members:
            limit = units.size(allowance.size) if size > allowance.size else f"{allowance.members} files"
            raise InputError(
                f"{label} unpacks to more than the limit of {limit}",
                mend="if that is right, unpack it yourself and name the model with `path`",
            )


def matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Shell-style patterns, in which `*` also crosses folders."""
    pattern = re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")
    return lambda name: bool(pattern.match(name))


class Root:
    """Paths inside a folder, with links resolved as they would be after chroot."""

    def __init__(self, top: Path) -> None:
        self._top = top
        self._folders: dict[str, Path] = {"": top}

    def locate(self, name: str) -> Path:
        parent, _, leaf = name.rpartition("/")
        return self.folder(parent) / leaf

    def folder(self, name: str) -> Path:
        if name not in self._folders:
            path, parts, hops = self._top, name.split("/"), 0
            while parts:
                part = parts.pop(0)
                if part == "..":
                    path = path if path == self._top else path.parent
                elif (path / part).is_symlink():
                    if (hops := hops + 1) > MAX_LINK_HOPS:
                        raise ValueError(f"the links on the way to {name} form a loop")
                    target = os.readlink(path / part)
                    path = self._top if target.startswith("/") else path
                    parts = target.split("/") + parts
                else:
                    path = path / part
                    path.mkdir(exist_ok=True)
            self._folders[name] = path
        return self._folders[name]

    def link(self, path: Path, target: str) -> None:
        if path.is_dir() and not path.is_symlink():
            return  # As in dpkg, a folder is never replaced by a link.
        path.unlink(missing_ok=True)
        path.symlink_to(target)


def _clean(name: str) -> str:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if ".." in parts or name.startswith("/"):
        raise ValueError(f"its member {name} lies outside the archive")
    return "/".join(parts)


def _write(path: Path, source: IO[bytes] | None, executable: bool) -> None:
    assert source is not None
    path.unlink(missing_ok=True)
    with source, path.open("xb") as file:
        shutil.copyfileobj(source, file, 2**20)
        os.fchmod(file.fileno(), 0o755 if executable else 0o644)


def _members(archive: Path) -> Iterator[_Member]:
    with archive.open("rb") as file:
        magic = file.read(8)
        file.seek(0)
        if magic.startswith(b"PK"):
            yield from _zip_members(file)
        elif magic == b"!<arch>\n":
            from debian.arfile import ArFile

            data = [part for part in ArFile(fileobj=file).getmembers() if part.name.startswith("data.tar")]
            if not data:
                raise ValueError("it is an ar archive but not a Debian package")
            yield from _tar_members(cast("IO[bytes]", data[0]))
        else:
            yield from _tar_members(file)


def _zip_members(file: IO[bytes]) -> Iterator[_Member]:
    with zipfile.ZipFile(file) as archive:
        for info in archive.infolist():
            mode = info.external_attr >> 16
            read = partial(archive.open, info)
            if stat.S_ISLNK(mode):
                with read() as target:
                    yield _Member(info.filename, "symlink", read, link=target.read(MAX_LINK_BYTES).decode())
            else:
                kind: _Kind = "folder" if info.is_dir() else "file"
                yield _Member(info.filename, kind, read, bool(mode & 0o100), size=info.file_size)


def _tar_members(file: IO[bytes]) -> Iterator[_Member]:
    magic = file.read(4)
    file.seek(0)
    with ExitStack() as stack:
        if magic == b"\x28\xb5\x2f\xfd":
            file = stack.enter_context(zstandard.ZstdDecompressor().stream_reader(file))
            archive = stack.enter_context(tarfile.open(fileobj=file, mode="r|", tarinfo=_Header))
        else:
            archive = stack.enter_context(tarfile.open(fileobj=file, mode="r:*", tarinfo=_Header))
        for info in archive:
            read = partial(archive.extractfile, info)
            if info.issym() or info.islnk():
                yield _Member(info.name, "symlink" if info.issym() else "hardlink", read, link=info.linkname)
            elif info.isdir() or info.isfile():
                kind: _Kind = "folder" if info.isdir() else "file"
                yield _Member(info.name, kind, read, bool(info.mode & 0o100), size=info.size)
