"""Known messages of TensorFlow, Bazel, linkers and devices, each with its cause and mend."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

MAX_TEXT = 4 * 2**20
"""Of a longer log, only the end is read."""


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
