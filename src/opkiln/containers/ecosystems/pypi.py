"""Python wheels: uv resolves them, and installing one is unzipping it."""

import os
import re
import sys
import tomllib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging import tags
from packaging.utils import parse_wheel_filename

from opkiln.catalogue.container import PyPI
from opkiln.containers.locks import Package
from opkiln.errors import InputError, MachineError
from opkiln.store import blobs
from opkiln.store.cache import Store
from opkiln.store.sources import Download, bases, first_to_answer, run_uv
from opkiln.store.unpack import unpack

GLIBC_MINOR = 36
_CHOOSES_VERSIONS = re.compile("UV_(?!HTTP_|INSECURE_HOST)")
"""uv's variables, but for those about the network."""


def resolve(entry: PyPI, section: str, store: Store) -> list[Package]:
    # Mirrors are copies of one index, whereas uv's own indexes are searched together.
    indexes = bases("pypi", store.settings)
    choices = [(index,) for index in indexes] if "pypi" in store.settings.mirrors else [indexes]
    pins = first_to_answer(choices, partial(_compile, entry, store))
    preference = {tag: rank for rank, tag in reversed(list(enumerate(_supported_tags(entry.python))))}
    packages = []
    for package in tomllib.loads(pins).get("packages", []):
        wheels = {unquote(urlsplit(w["url"]).path).rsplit("/", 1)[-1]: w for w in package.get("wheels", [])}
        ranked = [
            (preference[tag], file)
            for file in wheels
            for tag in parse_wheel_filename(file)[3]
            if tag in preference
        ]
        if not ranked:
            mend = "pin another version of it, or list it under `exclude`"
            raise InputError(f"{package['name']} has no Linux wheel for Python {entry.python}", mend=mend)
        file = min(ranked)[1]
        path, size = f"{package['name']}/{file}", wheels[file].get("size")
        # An index need not give a sha256.
        sha256 = wheels[file].get("hashes", {}).get("sha256")
        sha256 = sha256 or blobs.fetch(store, [Download("pypi", path, size=size)])[0].name
        packages.append(
            Package(
                section=section,
                ecosystem="pypi",
                name=package["name"],
                version=package["version"],
                path=path,
                size=size,
                sha256=sha256,
            )
        )
    return packages


def install(entry: PyPI, files: Sequence[tuple[Package, Path]], tree: Path, store: Store) -> None:
    """Unzip the wheels, without their scripts, which would need another first line: use `python -m`."""
    into = f"opt/env/lib/python{entry.python}/site-packages" if entry.into is None else entry.into

    def place(name: str) -> list[str]:
        data = re.match(r"[^/]+\.data/(?:(?:purelib|platlib)/(.+))?", name)
        path = data[1] if data else name
        return [f"{into}/{path}".lstrip("/")] if path else []

    for done, (package, file) in enumerate(files):
        store.reporter.status(package.name, done, len(files))
        unpack(file, tree, place, label=package.name)


def _compile(entry: PyPI, store: Store, indexes: Sequence[str]) -> str:
    """The pins as a pylock.toml. The user's uv settings are for other projects, and must not reach a lock."""
    env = {name: value for name, value in os.environ.items() if not _CHOOSES_VERSIONS.match(name)}
    # An address may hold a password, so it stays off the command line.
    env |= {"UV_DEFAULT_INDEX": indexes[0]} | ({"UV_INDEX": " ".join(indexes[1:])} if indexes[1:] else {})
    with store.workdir() as work:
        (work / "excludes.txt").write_text("\n".join(entry.exclude))
        answer = run_uv(
            *("pip", "compile", "-", "--format=pylock.toml", "--no-header", "--only-binary=:all:"),
            *("--no-config", f"--python={sys.executable}"),
            f"--python-version={entry.python}",
            f"--python-platform=x86_64-manylinux_2_{GLIBC_MINOR}",
            f"--cache-dir={store.shared('uv')}",
            *(["--excludes", str(work / "excludes.txt")] if entry.exclude else []),
            text="\n".join(entry.packages),
            env=env,
        )
    if not answer.returncode:
        return answer.stdout
    log = answer.stderr.splitlines()[-20:]
    if re.search("401 Unauthorized|403 Forbidden", answer.stderr):
        mend = "put its login in ~/.netrc, or in the address in OPKILN_PYPI_MIRRORS"
        raise MachineError("the Python package index refuses this user", log=log, mend=mend)
    if re.search("Failed to fetch|error sending request", answer.stderr):
        raise MachineError("cannot reach PyPI", log=log, mend="check the network or set OPKILN_PYPI_MIRRORS")
    mend = "check names and versions; list dependencies that have no wheel under `exclude`"
    raise InputError("uv cannot resolve these packages to wheels", log=log, mend=mend)


def _supported_tags(python: str) -> list[tags.Tag]:
    minor = int(python.split(".")[1])
    platforms = [f"manylinux_2_{glibc}_x86_64" for glibc in range(GLIBC_MINOR, 4, -1)]
    platforms += ["manylinux2014_x86_64", "manylinux2010_x86_64", "manylinux1_x86_64"]
    abi = f"cp3{minor}m" if minor < 8 else f"cp3{minor}"
    return [
        *tags.cpython_tags((3, minor), [abi], platforms),
        *tags.compatible_tags((3, minor), f"cp3{minor}", platforms),
    ]
