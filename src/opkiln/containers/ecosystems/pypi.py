"""Python wheels: uv resolves them, and installing one is unzipping it."""

import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging import tags
from packaging.utils import parse_wheel_filename

from opkiln.catalogue.container import PyPI
from opkiln.containers.locks import Package
from opkiln.errors import InputError, MachineError
from opkiln.store.cache import Store
from opkiln.store.sources import bases, run_uv
from opkiln.store.unpack import unpack

GLIBC_MINOR = 36


def resolve(entry: PyPI, section: str, store: Store) -> list[Package]:
    with store.workdir() as work:
        (work / "excludes.txt").write_text("\n".join(entry.exclude))
        answer = run_uv(
            *("pip", "compile", "-", "--format=pylock.toml", "--no-header", "--only-binary=:all:"),
            f"--python-version={entry.python}",
            f"--python-platform=x86_64-manylinux_2_{GLIBC_MINOR}",
            f"--default-index={bases('pypi', store.settings)[0]}",
            f"--cache-dir={store.shared('uv')}",
            "--no-python-downloads",
            *(["--excludes", str(work / "excludes.txt")] if entry.exclude else []),
            text="\n".join(entry.packages),
        )
    if answer.returncode:
        log = answer.stderr.splitlines()[-20:]
        if re.search("Failed to fetch|error sending request", answer.stderr):
            raise MachineError(
                "cannot reach PyPI", log=log, mend="check the network or set OPKILN_PYPI_MIRRORS"
            )
        mend = "check names and versions; list dependencies that have no wheel under `exclude`"
        raise InputError("uv cannot resolve these packages to wheels", log=log, mend=mend)
    preference = {tag: rank for rank, tag in reversed(list(enumerate(_supported_tags(entry.python))))}
    packages = []
    for package in tomllib.loads(answer.stdout).get("packages", []):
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
        packages.append(
            Package(
                section=section,
                ecosystem="pypi",
                name=package["name"],
                version=package["version"],
                path=f"{package['name']}/{file}",
                size=wheels[file].get("size"),
                sha256=wheels[file]["hashes"]["sha256"],
            )
        )
    return packages


def install(entry: PyPI, files: Sequence[tuple[Package, Path]], tree: Path, store: Store) -> None:
    """Scripts are left out, since they would need a rewritten first line: use `python -m`."""
    into = f"opt/env/lib/python{entry.python}/site-packages" if entry.into is None else entry.into

    def place(name: str) -> list[str]:
        data = re.match(r"[^/]+\.data/(?:(?:purelib|platlib)/(.+))?", name)
        path = data[1] if data else name
        return [f"{into}/{path}".lstrip("/")] if path else []

    for done, (package, file) in enumerate(files):
        store.reporter.status(package.name, done, len(files))
        unpack(file, tree, place, label=package.name)


def _supported_tags(python: str) -> list[tags.Tag]:
    minor = int(python.split(".")[1])
    platforms = [f"manylinux_2_{glibc}_x86_64" for glibc in range(GLIBC_MINOR, 4, -1)]
    platforms += ["manylinux2014_x86_64", "manylinux2010_x86_64", "manylinux1_x86_64"]
    abi = f"cp3{minor}m" if minor < 8 else f"cp3{minor}"
    return [
        *tags.cpython_tags((3, minor), [abi], platforms),
        *tags.compatible_tags((3, minor), f"cp3{minor}", platforms),
    ]
