"""Known messages of TensorFlow, Bazel, linkers and devices, each with its cause and mend."""

import json
import os
import re
import tomllib
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from opkiln.errors import InputError

MAX_TEXT = 4 * 2**20
"""Of a longer log, only the end is read."""
MAX_PIPED = 2**30


@dataclass(frozen=True)
class Explanation:
    matched: str
    cause: str
    mend: str


def known_messages() -> list[dict[str, str]]:
    messages: list[dict[str, str]] = tomllib.loads(Path(__file__).with_name("messages.toml").read_text())[
        "message"
    ]
    return messages


def read_log(log: BinaryIO) -> str:
    """The end of a log, as text. PowerShell saves `adb logcat > file` as UTF-16."""
    head, tail, count = log.read(4), deque[bytes](maxlen=2), 0
    if log.seekable() and (size := os.fstat(log.fileno()).st_size) > MAX_TEXT + 4:
        log.seek((size - MAX_TEXT) // 4 * 4)
    while chunk := log.read(MAX_TEXT):
        tail.append(chunk)
        count += len(chunk)
        if count > MAX_PIPED:
            raise InputError("the log is over the limit of 1 GiB", mend="pipe it through `tail` first")
    # A log that was rotated in place begins with NULs, which say nothing of its encoding.
    return b"".join([head, *tail]).decode(json.detect_encoding(head.replace(b"\0", b" ")), errors="replace")


def explain(text: str) -> list[Explanation]:
    """Every known message in `text`, in the order in which they appear."""
    # Terminals colour and wrap what is pasted from them, and chat programs curl its quotes.
    text = re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", text[-MAX_TEXT:])
    text = " ".join(text.translate({0x2018: "'", 0x2019: "'", 0x201C: '"', 0x201D: '"'}).split())
    found: dict[str, tuple[int, Explanation]] = {}
    for message in known_messages():
        for match in re.finditer(message["pattern"], text, re.IGNORECASE):
            cause, mend = (message[key].format_map(match.groupdict("")) for key in ("cause", "mend"))
            found.setdefault(cause, (match.start(), Explanation(match[0], cause, mend)))
    return [explanation for _, explanation in sorted(found.values(), key=lambda pair: pair[0])]
