"""Keep what opkiln prints from being taken for a CI system's command.

File names, node names, recipes and jobs' logs all reach the output, and whoever wrote them could otherwise
set a workflow's outputs or hide a part of its log.
"""

import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import BinaryIO, TextIO

# GitLab's sections need an escape and a carriage return. The rest end a line for one reader or another.
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x85\u2028\u2029]")
_GITHUB = re.compile(r"^(?=[^\S\n]*::)", re.MULTILINE)
_ANYWHERE = re.compile(r"(?<=#)#(?=\w{0,20}\[)")
"""GitHub's older `##[`, Azure's `##vso[` and TeamCity's."""


class Verbatim(str):
    """A whole line that opkiln itself means as a command."""


def harmless(text: str) -> str:
    """`text` with no command in it. JSON keeps its meaning, since the escapes are JSON's own."""
    text = _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
    return _ANYWHERE.sub(r"\\u0023", _GITHUB.sub("| ", text))


def is_watched(stream: TextIO) -> bool:
    """Whether a person reads the stream on a terminal, and no CI system does."""
    return stream.isatty() and not os.environ.get("CI")


@contextmanager
def guarded() -> Iterator[None]:
    """Pass all that the block prints through `harmless`, unless it goes to a person's terminal."""
    with ExitStack() as held:
        for redirect, stream in ((redirect_stderr, sys.stderr), (redirect_stdout, sys.stdout)):
            if not isinstance(stream, _Guard) and not is_watched(stream):
                held.callback(held.enter_context(redirect(_Guard(stream))).flush)
        yield


class _Guard(io.TextIOBase):
    """Holds a line back until it is whole, since `print` writes it in pieces."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._begun = ""

    def write(self, text: str) -> int:
        if isinstance(text, Verbatim):
            return self._stream.write(text)
        lines, newline, self._begun = (self._begun + text).rpartition("\n")
        self._stream.write(harmless(lines + newline))
        return len(text)

    def flush(self) -> None:
        begun, self._begun = self._begun, ""
        self._stream.write(harmless(begun))
        self._stream.flush()

    def close(self) -> None:
        """Leave the stream open."""

    def fileno(self) -> int:
        return self._stream.fileno()

    def isatty(self) -> bool:
        return self._stream.isatty()

    @property
    def buffer(self) -> BinaryIO:
        """For the bytes of `shell`, which are the user's own business."""
        return self._stream.buffer
