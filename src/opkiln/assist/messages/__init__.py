"""The messages that `explain` knows: a TOML file for each kind of program that prints them.

Where two entries match the same words, the earlier one wins, so the particular go before the general.
"""

import functools
import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

FILES = ("openvino", "graphs", "sessions", "litert", "android", "loaders", "building")
_FIRST_WORDS = re.compile(r"[\w ':/-]*(?![?*{])")


@dataclass(frozen=True)
class Message:
    """A `[[message]]`. Its key `leads` names lists in the file's `[leads]`, each put before every pattern."""

    patterns: Sequence[str]
    """Matched, ignoring case, against one line with single spaces, in which every quote is an apostrophe.

    None has a `|` outside a group. Their named groups fill the braces in `cause` and `mend`.
    """
    cause: str
    mend: str
    examples: Sequence[str]
    """For the tests."""
    needs: str = ""
    """A pattern that must be somewhere in the log too."""
    unless: str = ""
    """A pattern that must be nowhere in it."""
    vague: bool = False
    """Whether it is harmless, or only says that something else has failed."""

    def matches(self, text: str, folded: str) -> Iterator[re.Match[str]]:
        """Each match in `text`. `folded` is its lower case, which is quick to search for first words."""
        likely = [pattern for pattern in self.patterns if _first_words(pattern) in folded]
        if not likely or (self.needs and not re.search(self.needs, text, re.IGNORECASE)):
            return
        if self.unless and re.search(self.unless, text, re.IGNORECASE):
            return
        for pattern in likely:
            yield from re.finditer(pattern, text, re.IGNORECASE)


@functools.cache
def known_messages() -> list[Message]:
    messages = []
    for name in FILES:
        table = tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))
        for entry in table["message"]:
            leads = [lead for key in entry.pop("leads", ()) for lead in table["leads"][key]] or [""]
            patterns = [lead + pattern for lead in leads for pattern in entry["patterns"]]
            messages.append(Message(**entry | {"patterns": patterns}))
    return messages


def _first_words(pattern: str) -> str:
    """What every match begins with."""
    found = _FIRST_WORDS.match(pattern)
    return found[0].lower() if found else ""
