"""What went into a build, from its locks: the one list behind the SBOM, the provenance and the licences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from urllib.parse import quote

from opkiln.containers.locks import Package
from opkiln.errors import InputError, suggest
from opkiln.steps.step import Step, containers_of
from opkiln.store.sources import Download, without_secrets
from opkiln.workshop import Workshop


@dataclass(frozen=True)
class Component:
    name: str
    version: str
    purl: str
    sha256: str
    origin: str
    """Where the file is published, in words that name no registry's host."""
    container: str = ""
    """Empty for a file that a step downloads itself."""
    shipped: bool = False
    """Whether its code ends up in the outputs. Otherwise it is a tool."""
    license: str = ""
    is_spdx: bool = True
    """conda-forge's licence field is free text."""
    texts: tuple[str, ...] = ()
    """Its licence texts, by their paths in the container."""


def components_of(steps: Sequence[Step], shop: Workshop) -> list[Component]:
    found = []
    for name in containers_of(steps):
        container, packages = shop.catalogue.container(name), shop.lock(name).packages
        known = [package.name for package in packages]
        if unknown := sorted(set(container.ships) - set(known)):
            raise InputError(
                f'{name} has no package "{unknown[0]}"',
                where=container.where("ships", unknown[0]),
                mend=suggest(unknown[0], known),
            )
        for package in packages:
            component = _from_package(package, name)
            if shipped := container.ships.get(package.name):
                component = replace(component, shipped=True, texts=shipped.texts)
                if shipped.license:
                    component = replace(component, license=shipped.license, is_spdx=True)
            found.append(component)
    found += [_from_download(download) for step in steps for download in step.downloads]
    # A file that several containers hold is listed once, as shipped if any of them ships it.
    once = {c.purl: c for c in sorted(found, key=lambda component: component.shipped)}
    return sorted(
        once.values(), key=lambda component: (not component.shipped, component.name, component.purl)
    )


def _from_package(package: Package, container: str) -> Component:
    file = PurePosixPath(package.path)
    kind, details = "generic", {"checksum": f"sha256:{package.sha256}"}
    if package.section.startswith("debian"):
        kind, details = "deb/debian", {"arch": file.stem.rpartition("_")[2]}
    elif package.section.startswith("conda"):
        build = file.name.removesuffix(".conda").removesuffix(".tar.bz2").rpartition("-")[2]
        kind, details = "conda", {"build": build, "channel": file.parts[0], "subdir": file.parts[1]}
    elif package.section.startswith("pypi"):
        kind, details = "pypi", {"file_name": file.name}
    return Component(
        package.name,
        package.version,
        _purl(kind, package.name, package.version, details),
        package.sha256,
        _origin(package.ecosystem, package.path),
        container,
        license=package.license,
        is_spdx=package.ecosystem != "conda",
    )


def _from_download(download: Download) -> Component:
    """A step's download, which counts as shipped: steps fetch sources and models, and never tools."""
    sha256, name = download.sha256 or "", download.name or "download"
    purl = _purl("generic", name, "", {"checksum": f"sha256:{sha256}"})
    return Component(name, "", purl, sha256, _origin(download.ecosystem, download.path), shipped=True)


def _purl(kind: str, name: str, version: str, details: Mapping[str, str]) -> str:
    query = "&".join(f"{key}={quote(value, safe=':')}" for key, value in sorted(details.items()))
    at = f"@{quote(version, safe=':')}" if version else ""
    return f"pkg:{kind}/{quote(name, safe=':')}{at}?{query}"


def _origin(ecosystem: str, path: str) -> str:
    places = {"debian": "Debian's archive: ", "pypi": "PyPI: ", "conda": "conda: "}
    return places.get(ecosystem, "") + without_secrets(path)
