"""conda-forge packages, solved and installed by rattler in a child process."""

import json
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from opkiln.catalogue.container import Conda
from opkiln.containers.locks import Package
from opkiln.errors import InputError, MachineError
from opkiln.store.cache import Store, remove
from opkiln.store.sources import bases, first_to_answer, without_secrets
from opkiln.store.unpack import matcher


def resolve(entry: Conda, section: str, store: Store) -> list[Package]:
    request = {"specs": entry.packages, "cache": str(store.shared("repodata"))}
    answer = first_to_answer(
        bases("conda", store.settings),
        lambda base: _rattler("solve", channel=f"{base}/conda-forge", **request),
    )
    if "unsolvable" in answer:
        log = answer["unsolvable"].splitlines()[:20]
        raise InputError(
            "conda-forge cannot satisfy these packages", log=log, mend="check names and versions"
        )
    excluded = matcher(entry.exclude)
    return [
        Package(section=section, ecosystem="conda", **record)
        for record in answer["records"]
        if not excluded(record["name"])
    ]


def install(entry: Conda, files: Sequence[tuple[Package, Path]], tree: Path, store: Store) -> None:
    store.reporter.status(f"{len(files)} conda packages")
    # rattler hard-links out of its cache and never checks it, so each install gets a cache of its own.
    with store.workdir() as work:
        names = [work / package.path.rsplit("/", 1)[-1] for package, _ in files]
        for name, (_, file) in zip(names, files, strict=True):
            shutil.copyfile(file, name)  # rattler resolves links, and needs the file's ending.
        _rattler(
            "install",
            files=[str(name) for name in names],
            to=str(tree / entry.prefix),
            prefix=f"/{entry.prefix}",
            cache=str(work / "cache"),
        )
    remove(tree / entry.prefix / "conda-meta")  # It records the cache's path.


def _rattler(action: str, **request: object) -> Any:
    argv = [sys.executable, "-P", str(Path(__file__).with_name("rattler_child.py")), action]
    child = subprocess.run(argv, input=json.dumps(request), capture_output=True, text=True, check=False)
    if child.returncode:
        raise MachineError(
            f"rattler could not {action} the conda packages",
            log=[without_secrets(line) for line in child.stderr.splitlines()[-8:]],
            mend="check the network or set OPKILN_CONDA_MIRRORS"
            if action == "solve"
            else "check the free space under OPKILN_CACHE",
        )
    return json.loads(child.stdout)
