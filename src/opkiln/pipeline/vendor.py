"""An offline bundle: every file that some builds may download, named by its sha256."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from opkiln import __version__
from opkiln.catalogue.base import SCHEMA, require_known_schema
from opkiln.catalogue.project import Build
from opkiln.containers.engines import bubblewrap
from opkiln.containers.terms import require_acceptance
from opkiln.digests import file_digest, json_text
from opkiln.errors import InputError
from opkiln.pipeline.execute import steps_of
from opkiln.steps.step import containers_of
from opkiln.store import blobs
from opkiln.store.destinations import Destination, adding_to
from opkiln.store.sources import Download
from opkiln.workshop import Workshop

INDEX = "bundle.json"


def vendor(builds: Sequence[Build], shop: Workshop, bundle: Path) -> list[Path]:
    """Add what `builds` need to the bundle, mending damaged files, and return the files that they need."""
    _read_index(bundle)  # Refuses a wrong folder before the downloads.
    downloads = needed_downloads(builds, shop)
    files = blobs.fetch(shop.store, downloads)
    kept = []
    with adding_to(bundle / "blobs"):
        ids, names = _read_index(bundle)
        for download, file in zip(downloads, files, strict=True):
            kept.append(copy_verified(file, bundle / "blobs" / file.name))
            names[file.name] = download.name
        ids |= {build.id for build in builds}
        index = {"schema": SCHEMA, "opkiln": __version__, "builds": sorted(ids), "files": names}
        Destination(bundle / INDEX).write(json_text(index).encode())
    return sorted(set(kept))


def needed_downloads(builds: Sequence[Build], shop: Workshop) -> list[Download]:
    steps = [step for build in builds for step in steps_of(build, shop)]
    downloads = [download for step in steps for download in step.downloads]
    for name in sorted({bubblewrap.CONTAINER, *containers_of(steps)}):
        require_acceptance(shop.catalogue.container(name), shop.settings)
        downloads += shop.lock(name).downloads()
    return downloads


def as_bundled(build: Build, shop: Workshop) -> Build:
    """The build, or offline its twin from what the first release vendored: no XNNPACK, and Debian 12's glibc.

    The cache has no say, so a bundle gives one result.
    """
    bundle = shop.settings.bundle
    if not (shop.settings.offline and bundle):
        return build
    ids, names = _parse_index(bundle)
    if build.id not in ids:
        return build
    used = containers_of(steps_of(build, shop))

    def holds(container: str) -> bool:
        return all(download.sha256 in names for download in shop.lock(container).downloads())

    recipe, target = build.recipe, build.target
    # A recipe that names one of these is newer than such a bundle.
    asks = recipe.library.model_fields_set & {"backend", "api"} or {"packed", "wheel"} & {*recipe.artifacts}
    if build.xnnpack and build.xnnpack in used and not asks and not holds(build.xnnpack):
        shop.reporter.warn(
            f"{bundle} holds no XNNPACK, so {build.id} is built as with `library: {{backend: eigen}}`, "
            "which is slower. Run `opkiln vendor` again for the back end, or write that line to keep this"
        )
        recipe = recipe.model_copy(update={"library": recipe.library.model_copy(update={"backend": "eigen"})})
    own = target.toolchain or f"{target.os}-{target.abi}"
    if build.driver == "slim" and (older := f"{own}-debian12") in shop.catalogue.files("toolchains"):
        wanted, held = (shop.catalogue.toolchain(name).sysroot for name in (own, older))
        if not holds(wanted) and holds(held):
            shop.reporter.warn(
                f"{bundle} holds no {wanted}, so {build.id} is built as with `toolchain: {older}` in its "
                "target, and needs a newer glibc. Run `opkiln vendor` again to reach older systems"
            )
            target = target.model_copy(update={"toolchain": older})
    return replace(build, recipe=recipe, target=target)


def copy_verified(blob: Path, to: Path) -> Path:
    """Copy a blob unless it is there. A link would let the bundle and the cache damage each other."""
    if not to.is_file() or file_digest(to) != blob.name:
        with blob.open("rb") as source, Destination(to).writing() as file:
            shutil.copyfileobj(source, file, 2**20)
    return to


def _read_index(bundle: Path) -> tuple[set[str], dict[str, str]]:
    Destination(bundle / INDEX).check()
    return _parse_index(bundle)


def _parse_index(bundle: Path) -> tuple[set[str], dict[str, str]]:
    try:
        index = json.loads((bundle / INDEX).read_bytes())
        require_known_schema(index["schema"], str(bundle / INDEX))
        return set(index["builds"]), dict(index["files"])
    except FileNotFoundError:
        return set(), {}
    except (ValueError, LookupError, TypeError):
        raise InputError(
            "this is not a bundle's index",
            where=str(bundle / INDEX),
            mend="delete it, or choose another folder",
        ) from None
