"""A library's C headers: what they declare, and their place in dist."""

import re
import shutil
from pathlib import Path

_TENSORFLOW_INCLUDE = re.compile(r'^#include "(tensorflow/[^"]+)"', re.MULTILINE)


def declared_in(header: Path, prefix: str) -> list[str]:
    """The header's functions whose names start with `prefix`."""
    return re.findall(rf"\b({prefix}\w+)\(", header.read_text())


def publish_header(header: Path, dist: Path) -> None:
    """Copy one of opkiln's own to include/."""
    (dist / "include").mkdir()
    shutil.copyfile(header, dist / "include" / header.name)


def publish_c_api(sources: Path, dist: Path) -> None:
    """Copy the header of TensorFlow's C API to include/, with all of TensorFlow's that it includes."""
    pending = ["tensorflow/c/c_api.h"]
    while pending:
        name = pending.pop()
        copy = dist / "include" / name
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(sources / name, copy)
            pending += _TENSORFLOW_INCLUDE.findall(copy.read_text())
