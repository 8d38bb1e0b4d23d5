"""An offline bundle: every file that some builds may download, named by its sha256."""

import json
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from opkiln import __version__
from opkiln.catalogue.base import SCHEMA, require_known_schema
from opkiln.catalogue.project import Build
from opkiln.catalogue.recipe import Recipe
from opkiln.catalogue.target import Target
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

    def holds(container: str) -> bool:
        return all(download.sha256 in names for download in shop.lock(container).downloads())

    recipe, target = _bundled_recipe(build, shop, holds), _bundled_target(build, shop, holds)
    return replace(build, recipe=recipe, target=target)


def _bundled_recipe(build: Build, shop: Workshop, holds: Callable[[str], bool]) -> Recipe:
    """The recipe, with the `eigen` back end if the bundle holds no XNNPACK."""
    recipe, used = build.recipe, containers_of(steps_of(build, shop))
    # A recipe that names one of these is newer than such a bundle.
    asks = recipe.library.model_fields_set & {"backend", "api"} or {"packed", "wheel"} & {*recipe.artifacts}
    if asks or not build.xnnpack or build.xnnpack not in used or holds(build.xnnpack):
        return recipe
    shop.reporter.warn(
        f"{shop.settings.bundle} holds no XNNPACK, so {build.id} is built as with "
        "`library: {backend: eigen}`, which is slower. Run `opkiln vendor` again for the back end, "
        "or write that line to keep this"
    )
    return recipe.model_copy(update={"library": recipe.library.model_copy(update={"backend": "eigen"})})


def _bundled_target(build: Build, shop: Workshop, holds: Callable[[str], bool]) -> Target:
    """The target, with Debian 12's toolchain if the bundle holds only that one's sysroot."""
    target = build.target
    own = target.toolchain or f"{target.os}-{target.abi}"
    debian12 = f"{own}-debian12"
    if build.driver != "slim" or debian12 not in shop.catalogue.files("toolchains"):
        return target
    wanted, held = (shop.catalogue.toolchain(name).sysroot for name in (own, debian12))
    if holds(wanted) or not holds(held):
        return target
    shop.reporter.warn(
        f"{shop.settings.bundle} holds no {wanted}, so {build.id} is built as with `toolchain: {debian12}` "
        "in its target, and needs a newer glibc. Run `opkiln vendor` again to reach older systems"
    )
    return target.model_copy(update={"toolchain": debian12})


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
