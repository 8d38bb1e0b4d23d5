"""The licence texts of the source and of what Bazel downloads for it, taken from their archives."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from opkiln.digests import walk
from opkiln.drivers.sources import copy_licence, read, write
from opkiln.errors import BuildError
from opkiln.steps.manifest import Record
from opkiln.steps.step import Work
from opkiln.store.sources import Download
from opkiln.store.unpack import unpack
from opkiln.workshop import Workshop

# At an archive's top, or in its top folder.
_TEXT = re.compile(r"([^/]+/)?(licen[cs]e|copying|copyright|notice)\b[^/]*", re.IGNORECASE)


def publish(pinned: Sequence[Download], work: Work) -> Record:
    source, *downloads = pinned
    with work.shop.store.workdir() as top:
        unpack(work.shop.fetch(source), top, _top_licence, label=source.name)
        copy_licence(top, work.dist)
    bare = [d.name for d in downloads if not _copy_texts(d, work.shop, work.dist / "licenses")]
    return {"notes": [f"these downloads hold no licence text: {', '.join(bare)}"] if bare else []}


def _top_licence(name: str) -> list[str]:
    return ["LICENSE"] if name.partition("/")[2] == "LICENSE" else []


def _copy_texts(download: Download, shop: Workshop, to: Path) -> bool:
    """Copy a download's licence texts, and say whether it has any."""
    file = shop.fetch(download)
    with shop.store.workdir() as found:
        with suppress(BuildError):  # Bazel also downloads single files, such as scripts and patches.
            unpack(file, found, lambda name: [name] if _TEXT.fullmatch(name) else [])
        texts = {name: text for name, entry in walk(found) if (text := read(Path(entry.path)))}
    folder = to / (download.name.strip(".") or file.name)
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write(folder / name, text)
    return bool(texts)
