"""Content digests of files, folders and plain data. None depends on a time, an owner or a location."""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def data_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def walk(root: Path | str, prefix: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Everything under `root` by relative name, sorted, parents first. Links are not followed."""
    with os.scandir(root) as scan:
        entries = sorted(scan, key=lambda entry: entry.name)
    for entry in entries:
        yield prefix + entry.name, entry
        if entry.is_dir(follow_symlinks=False):
            yield from walk(entry.path, f"{prefix}{entry.name}/")


def folder_digests(root: Path) -> dict[str, str]:
    """The digest of each file under `root`. Python's bytecode caches do not count."""
    return {
        name: file_digest(Path(entry.path))
        for name, entry in walk(root)
        if entry.is_file() and "__pycache__/" not in name
    }


def path_digest(path: Path) -> str:
    return data_digest(folder_digests(path)) if path.is_dir() else file_digest(path)


def json_text(value: object) -> str:
    """The one form in which opkiln writes JSON files."""
    return json.dumps(value, indent=2, sort_keys=True, ensure_ascii=False) + "\n"
