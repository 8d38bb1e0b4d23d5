"""This very opkiln and its dependencies as wheels, so that a bundle needs only Python, years later."""

import shutil
import sys
import zipfile
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from opkiln import __version__
from opkiln.catalogue.container import PyPI
from opkiln.containers.ecosystems import pypi
from opkiln.errors import MachineError
from opkiln.pipeline.vendor import copy_verified
from opkiln.resources import DATA, PACKAGE
from opkiln.store import blobs
from opkiln.store.cache import Store
from opkiln.store.destinations import DestinationFolder
from opkiln.store.sources import Download, run_uv

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_ADDED_BY_INSTALLERS = ("INSTALLER", "REQUESTED", "direct_url.json", "uv_cache.json")


def wheelhouse_of(bundle: Path) -> DestinationFolder:
    return DestinationFolder(bundle / "opkiln-wheels", _own_wheels)


def write_wheelhouse(store: Store, folder: DestinationFolder) -> None:
    """Write opkiln's wheel and those it needs, as installed here, for this Python on Linux x86_64."""
    if store.settings.offline:
        raise MachineError("--with-opkiln needs the network", mend="leave out --offline, or --with-opkiln")
    with folder.replacing() as staged:
        if DATA.is_relative_to(PACKAGE):
            _pack_installed(staged / f"opkiln-{__version__}-py3-none-any.whl")
        else:
            _build_checkout(store, staged)
        # The wheel says what it needs: the installed metadata of a checkout may be out of date.
        (own,) = metadata.distributions(path=[str(wheel) for wheel in staged.iterdir()])
        needed = _dependencies(own, metadata.distribution)
        pins = tuple(f"{name}=={version}" for name, version in sorted(needed.items()))
        packages = pypi.resolve(PyPI(packages=pins, python=PYTHON), "", store)
        downloads = [Download("pypi", package.path, package.sha256, package.size) for package in packages]
        for download, file in zip(downloads, blobs.fetch(store, downloads), strict=True):
            copy_verified(file, staged / download.name)


def _own_wheels(folder: Path) -> list[str]:
    """The wheels in a folder that an earlier `vendor` put there: an opkiln, and what that one needs."""
    wheels = {}
    for path in filter(Path.is_file, sorted(folder.glob("*.whl"))):
        for found in metadata.distributions(path=[str(path)]):
            wheels[canonicalize_name(found.name)] = path.name, found
    if (own := wheels.pop(canonicalize_name("opkiln"), None)) is None:
        return []
    # One that is missing from the folder is taken to need nothing.
    needed = _dependencies(own[1], lambda name: wheels.get(canonicalize_name(name), own)[1])
    return [own[0], *(file for name, (file, _) in wheels.items() if name in needed)]


def _dependencies(top: metadata.Distribution, find: Callable[[str], metadata.Distribution]) -> dict[str, str]:
    """The version of everything that `top` needs, by name."""
    versions: dict[str, str] = {}
    pending = [(top, {""})]
    while pending:
        parent, extras = pending.pop()
        for child in map(Requirement, parent.requires or ()):
            name = canonicalize_name(child.name)
            wanted = not child.marker or any(child.marker.evaluate({"extra": extra}) for extra in extras)
            if wanted and name not in versions:
                installed = find(name)
                versions[name] = installed.version
                pending.append((installed, {"", *child.extras}))
    return versions


def _pack_installed(wheel: Path) -> None:
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in metadata.files("opkiln") or ():
            if file.parts[0] != ".." and file.suffix != ".pyc" and file.name not in _ADDED_BY_INSTALLERS:
                archive.write(str(file.locate()), str(file))


def _build_checkout(store: Store, folder: Path) -> None:
    with store.workdir() as work:
        done = run_uv("build", "--wheel", f"--python={sys.executable}", f"--out-dir={work}", str(DATA))
        if done.returncode:
            raise MachineError(
                "cannot build opkiln's own wheel",
                log=done.stderr.splitlines()[-10:],
                mend="check the network",
            )
        for wheel in work.glob("*.whl"):
            shutil.copyfile(wheel, folder / wheel.name)
