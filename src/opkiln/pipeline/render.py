"""Write a build's rendered files into a folder that may also hold the user's own."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from opkiln.digests import json_text
from opkiln.store.destinations import Destination, has_digest, keep_copy, recorded

RECORD = ".opkiln-rendered.json"

# Release one left no record. Its files are known by how they begin.
_SIGNED = {
    "WORKSPACE": (b'workspace(name = "opkiln")\n', b"# Append this to the source's own WORKSPACE"),
    "TensorFlow.xcconfig": (b"// TensorFlow's build settings. Apply them",),
}
_BEGINNINGS = _SIGNED | {
    ".bazelrc": (b"# Everything comes from the locked containers", b"# Added by opkiln."),
    "toolchain.bzl": (b'"""The target\'s compiler and flags. Written by opkiln.',),
    "commands.txt": (b"bazel ", b"pod install", b"opkiln build "),
    "AndroidManifest.xml": (b"<?xml",),
    "project.pbxproj": (b"// !$*UTF8*$!",),
    "Podfile": (b"platform :ios",),
}


def write_rendered(folder: Path, texts: Mapping[str, str]) -> list[Path]:
    """Write all the files or none. Returns the copies kept of release one's, which may have been edited."""
    digests = {name: hashlib.sha256(text.encode()).hexdigest() for name, text in texts.items()}
    record = Destination(folder / RECORD, made=lambda path: bool(recorded(path, "rendered")))
    record.check()
    earlier = recorded(record.path, "rendered")
    by_release_one = not earlier and any(_begins_as_released(folder / name) for name in _SIGNED)
    outputs, unsure = {}, []
    for name, digest in digests.items():
        path, made = folder / name, has_digest(digest, earlier.get(name))
        if by_release_one and _begins_as_released(path) and not made(path):
            unsure.append(path)
            made = _begins_as_released
        outputs[name] = Destination(path, made=made)
        outputs[name].check()
    kept = [keep_copy(path, path) for path in unsure]
    for name, output in outputs.items():
        output.write(texts[name].encode())
    record.write(json_text({"rendered": earlier | digests}).encode())
    return kept


def _begins_as_released(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(100)
    return head.startswith(_BEGINNINGS.get(path.name, ()))
