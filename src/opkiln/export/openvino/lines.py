"""Read a user's text file line by line, and refuse one that would never end."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO, AnyStr

from opkiln.errors import InputError

LONGEST_LINE = 2**22


def require_plain_file(path: Path, mend: str) -> None:
    """Refuse a missing file, and a pipe or a device, which may block or never end."""
    if not path.is_file():
        cause = "this is not a plain file" if path.exists() else "there is no such file"
        raise InputError(cause, where=str(path), mend=mend)


def numbered_lines(file: IO[AnyStr], path: Path, mend: str) -> Iterator[tuple[int, AnyStr]]:
    number = 0
    while line := file.readline(LONGEST_LINE + 1):
        number += 1
        if len(line) > LONGEST_LINE:
            cause = f"this line is longer than {LONGEST_LINE // 2**20} million characters"
            raise InputError(cause, where=f"{path}:{number}", mend=mend)
        yield number, line


def check_vocabulary(path: Path) -> None:
    """Refuse a file that TensorFlow would wait on, or read until memory ran out."""
    mend = "put the vocabulary there, with one word on each line"
    require_plain_file(path, mend)
    with path.open("rb") as file:
        for _ in numbered_lines(file, path, mend):
            pass
