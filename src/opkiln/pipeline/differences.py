"""Compare two builds, and say where each difference lies: in which ELF section, zip entry or line."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.elffile import ELFFile

from opkiln.digests import walk

MOST_PLACES = 10
MOST_DEPTH = 4
_CONTEXT = 40
_ZIP_FIELDS = {
    "date_time": "date",
    "external_attr": "mode",
    "compress_type": "compression",
    "extra": "extra field",
}
_UNREADABLE = (
    ELFError,
    ConstructError,
    zipfile.BadZipFile,
    zlib.error,
    ValueError,
    OverflowError,
    EOFError,
    RuntimeError,
)


@dataclass(frozen=True)
class Difference:
    file: str
    places: tuple[str, ...]


def differences(first: Path, second: Path) -> list[Difference]:
    """The files that only one folder holds, or that differ in their bytes or their executable bit."""
    ours, theirs = (
        {name: Path(entry.path) for name, entry in walk(folder) if entry.is_file()}
        for folder in (first, second)
    )
    found = []
    for name in sorted(ours | theirs):
        if name not in ours or name not in theirs:
            places = [_only_in(name in ours)]
        else:
            places = places_in(ours[name].read_bytes(), theirs[name].read_bytes())
            if (ours[name].stat().st_mode ^ theirs[name].stat().st_mode) & 0o100:
                places.append("executable in only one build")
        if len(places) > MOST_PLACES:
            places[MOST_PLACES:] = [f"and {len(places) - MOST_PLACES} more"]
        if places:
            found.append(Difference(name, tuple(places)))
    return found


def places_in(first: bytes, second: bytes, depth: int = 0) -> list[str]:
    """Where two files differ. Empty only when the bytes are equal."""
    if first == second:
        return []
    for magic, compare in ((b"\x7fELF", _in_elf), (b"PK", _in_zip)):
        if first.startswith(magic) and second.startswith(magic) and depth < MOST_DEPTH:
            try:
                if places := list(compare(first, second, depth)):
                    return places
            except _UNREADABLE:
                break
    return [_first_difference(first, second)]


def _in_elf(first: bytes, second: bytes, depth: int) -> Iterator[str]:
    ours, theirs = _sections(first), _sections(second)
    # The build id is a hash of the rest, so it is never the cause.
    for name in sorted(ours | theirs, key=lambda name: name == ".note.gnu.build-id"):
        if name not in ours or name not in theirs:
            yield f"section {name}: {_only_in(name in ours)}"
        elif ours[name] != theirs[name]:
            yield f"section {name}: {_first_difference(ours[name], theirs[name])}"


def _sections(data: bytes) -> dict[str, bytes]:
    sections: dict[str, bytes] = {}
    for section in ELFFile(io.BytesIO(data)).iter_sections():
        start, size = section["sh_offset"], 0 if section["sh_type"] == "SHT_NOBITS" else section["sh_size"]
        sections[section.name] = sections.get(section.name, b"") + data[start : start + size]
    return sections


def _in_zip(first: bytes, second: bytes, depth: int) -> Iterator[str]:
    with zipfile.ZipFile(io.BytesIO(first)) as one, zipfile.ZipFile(io.BytesIO(second)) as other:
        ours, theirs = ({info.filename: info for info in archive.infolist()} for archive in (one, other))
        for name in ours | theirs:
            if name not in ours or name not in theirs:
                yield f"entry {name}: {_only_in(name in ours)}"
                continue
            for place in places_in(one.read(name), other.read(name), depth + 1):
                yield f"entry {name}: {place}"
            for field, label in _ZIP_FIELDS.items():
                before, after = getattr(ours[name], field), getattr(theirs[name], field)
                if before != after:
                    yield f"entry {name}: its {label} is {before}, then {after}"
        if ours.keys() == theirs.keys() and list(ours) != list(theirs):
            yield "the entries are in another order"


def _first_difference(first: bytes, second: bytes) -> str:
    ours, theirs = (np.frombuffer(data, np.uint8, min(len(first), len(second))) for data in (first, second))
    offset = int(np.append(ours != theirs, True).argmax())
    is_text = b"\0" not in first and b"\0" not in second
    line = first.count(b"\n", 0, offset) + 1
    place = f"line {line}" if is_text else f"byte {offset}"
    sizes = "" if is_text or len(first) == len(second) else f" ({len(first)} bytes, then {len(second)})"
    return f"{place}: {_excerpt(first, offset)}, then {_excerpt(second, offset)}{sizes}"


def _excerpt(data: bytes, offset: int) -> str:
    """The text around `offset` where there is some, since a date or a path usually names the cause."""
    before = re.findall(rb"[ -~]*\Z", data[max(0, offset - _CONTEXT) : offset])[0]
    after = re.findall(rb"\A[ -~]*", data[offset : offset + _CONTEXT])[0]
    if len(text := before + after) >= 6 or (text and b"\0" not in data):
        return f'"{text.decode().strip()}"'
    return data[offset : offset + 8].hex(" ") or "the end"


def _only_in(first: bool) -> str:
    return f"only in the {'first' if first else 'second'} build"
