"""A release's whole source tree: pinned, unpacked, and edited in place."""

import re
from collections.abc import Callable
from pathlib import Path

from opkiln.catalogue.upstream import Source
from opkiln.store.sources import Download
from opkiln.store.unpack import unpack
from opkiln.workshop import Workshop


def archive_of(source: Source) -> Download | None:
    """The source's archive, or None for a git source, which only a lock pins."""
    return Download("archive", source.url, source.sha256, mirrors=source.mirrors) if source.url else None


def unpack_source(shop: Workshop, download: Download, to: Path) -> None:
    archive = shop.fetch(download)
    shop.reporter.status("unpacking the source")
    unpack(archive, to, lambda name: name.split("/", 1)[1:], label=download.name)


def read(path: Path) -> str:
    """A source file's text, with any encoding and line ends kept. Empty when there is no such file."""
    return path.read_bytes().decode(errors="surrogateescape") if _is_file(path) else ""


def write(path: Path, text: str) -> None:
    path.unlink(missing_ok=True)  # Never write through a link.
    path.write_bytes(text.encode(errors="surrogateescape"))


def substitute(path: Path, pattern: str, replace: Callable[[re.Match[str]], str]) -> bool:
    """Replace a pattern in a file, and say whether it was found."""
    text, count = re.subn(pattern, replace, read(path))
    if count:
        write(path, text)
    return bool(count)


def copy_licence(tree: Path, dist: Path) -> None:
    if text := read(tree / "LICENSE"):
        (dist / "licenses/tensorflow").mkdir(parents=True, exist_ok=True)
        write(dist / "licenses/tensorflow/LICENSE", text)


def _is_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()
