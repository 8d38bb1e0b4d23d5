"""Find the project that a folder lies in."""

import re
from contextlib import suppress
from json import detect_encoding
from pathlib import Path

from opkiln.catalogue.project import KINDS, YAML_ENDINGS

_OWN_KEY = re.compile(
    r"""(?:^|[{,])[ \t]*["']?(?:schema|tensorflow)["']?[ \t]*:[ \t]*["']?\d""", re.MULTILINE
)
_HEAD_BYTES = 2**18


def project_root(start: Path) -> Path:
    """The nearest project from `start` upwards, or `start` if there is none.

    A project's files choose the code that a command runs. So the search stays within a git repository, and
    among folders with the owner of `start`: what another user leaves in /tmp is not a project of this one's.
    """
    owner = start.stat().st_uid
    for folder in (start, *start.parents):
        if folder.stat().st_uid != owner:
            break
        if any(_holds_own_file(folder / kind, owner) for kind in KINDS):
            return folder
        if (folder / ".git").exists():
            break
    return start


def _holds_own_file(folder: Path, owner: int) -> bool:
    """Whether a folder such as recipes/ is opkiln's. Other tools have folders of these names too."""
    with suppress(OSError):
        return folder.stat().st_uid == owner and any(map(_is_own_file, folder.glob("[!.]*")))
    return False


def _is_own_file(path: Path) -> bool:
    """Whether a file is opkiln's, by one key, so that a recipe with a mistake is found and reported."""
    if path.suffix.lower() not in YAML_ENDINGS or not path.is_file():
        return False
    with suppress(OSError), path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        return bool(_OWN_KEY.search(head.decode(detect_encoding(head), errors="replace")))
    return False
