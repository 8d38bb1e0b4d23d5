"""A project that tiny.py builds in a second, with a download, an unpack, a compile and a publish."""

import hashlib
import io
import json
import random
import shutil
import sys
import tarfile
from pathlib import Path

from support import REPO, Project

from opkiln.containers.resolve import lock_container
from opkiln.digests import folder_digests
from opkiln.workshop import Workshop

SOURCE = {"LICENSE": b"Use it freely.\n", "a.txt": b"first\n", "z.bin": random.Random(0).randbytes(2**20)}
RELEASE = "schema: 1\nversion: 2.14.1\nworker: shell\ntables: 2.14.1\ndrivers: {linux: slim}\n"
BUILD = """
    echo compiling
    head -c 1000 /source/z.bin >lib.so
    if [ -e /project/hold ]; then read -r mark </project/hold; echo paused; sleep $mark & sleep $mark; fi
    cat /source/a.txt /source/z.bin >lib.so
    mkdir include; echo '#pragma once' >include/lib.h
    echo 'echo demo' >demo; chmod +x demo
"""


def _archive():
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, content in SOURCE.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


ARCHIVE = _archive()
SHA256 = hashlib.sha256(ARCHIVE).hexdigest()


class TinyProject(Project):
    """Its cache is its own and empty, but for links to the unpacked `tools`, which are slow to make."""

    def __init__(self, folder, url, tools):
        super().__init__(folder / "project")
        self.program = [sys.executable, Path(__file__).with_name("tiny.py")]
        self.dist = self.root / "dist/app/linux-armv7"
        self.tools = tools
        self.new_cache(folder / "cache")
        self.write("recipes/app.yaml", "schema: 1\ntensorflow: tiny\ntargets: [linux-armv7]\n")
        self.write("targets/linux-armv7.yaml", "schema: 1\nos: linux\nabi: armv7\n")
        self.write("releases/tiny.yaml", RELEASE)
        self.write("build.sh", BUILD)
        source = {"name": "libtiny", "version": "1.0", "license": "MIT", "url": url, "sha256": SHA256}
        ships = {"libtiny": {"texts": ["LICENSE"]}}
        self.write("containers/source.yaml", json.dumps({"schema": 1, "archives": [source], "ships": ships}))
        for file in (REPO / "tests/containers").glob("shell.*"):
            shutil.copy(file, self.root / "containers")
        with Workshop.open(self.root) as shop:
            lock_container(shop.catalogue, shop.store, "source")

    def new_cache(self, cache):
        self.cache = cache
        (cache / "trees").mkdir(parents=True)
        for tree in self.tools:
            (cache / "trees" / tree.path.parent.name).symlink_to(tree.path.parent)

    def start(self, *arguments, env=None, **options):
        return super().start(*arguments, env={"OPKILN_CACHE": self.cache, **(env or {})}, **options)

    def published(self):
        return folder_digests(self.dist)


def wait_for_line(child, text):
    seen = []
    while line := child.stderr.readline():
        seen.append(line)
        if text in line:
            return
    raise AssertionError(f"opkiln ended without saying {text}:\n{''.join(seen)}")
