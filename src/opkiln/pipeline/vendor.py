"""An offline bundle: every file that some builds may download, named by its sha256."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from opkiln import __version__
from opkiln.catalogue.base import SCHEMA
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


def copy_verified(blob: Path, to: Path) -> Path:
    """Copy a blob unless it is there. A link would let the bundle and the cache damage each other."""
    if not to.is_file() or file_digest(to) != blob.name:
        with blob.open("rb") as source, Destination(to).writing() as file:
            shutil.copyfileobj(source, file, 2**20)
    return to


def _read_index(bundle: Path) -> tuple[set[str], dict[str, str]]:
    Destination(bundle / INDEX).check()
    try:
        index = json.loads((bundle / INDEX).read_bytes())
        if index["schema"] > SCHEMA:
            cause = f"schema {index['schema']} is newer than this opkiln reads (schema {SCHEMA})"
            raise InputError(cause, where=str(bundle / INDEX), mend="upgrade opkiln")
        return set(index["builds"]), dict(index["files"])
    except FileNotFoundError:
        return set(), {}
    except (ValueError, LookupError, TypeError):
        raise InputError(
            "this is not a bundle's index",
            where=str(bundle / INDEX),
            mend="delete it, or choose another folder",
        ) from None
