"""Build again from nothing but its downloads, as if on another machine, and compare with dist/."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

from opkiln import __version__
from opkiln.bazel.capacity import Capacity
from opkiln.catalogue.project import Build, Catalogue
from opkiln.containers.tree import UID
from opkiln.digests import walk
from opkiln.errors import InputError
from opkiln.pipeline.differences import Difference, differences
from opkiln.pipeline.execute import packaged, steps_of
from opkiln.pipeline.package import DESCRIPTIONS, manifest_inputs
from opkiln.pipeline.publish import destination, files_read, publish
from opkiln.pipeline.vendor import as_bundled
from opkiln.settings import Settings
from opkiln.steps.inputs import Account
from opkiln.steps.manifest import read_manifest
from opkiln.store.cache import Store
from opkiln.workshop import Workshop

KEPT = ".reproduced"
"""The folder in dist/ that keeps a second build that differs."""


@dataclass(frozen=True)
class Reproduced:
    id: str
    files: int
    differences: list[Difference]
    """The causes first, then the files that only describe them."""


def reproduce(build: Build, shop: Workshop) -> Reproduced:
    """Compare a second build with dist/, which is never changed: it may be a release from elsewhere."""
    build, dist = as_bundled(build, shop), shop.catalogue.dist
    inputs = files_read(build, steps_of(build, shop))
    first, kept = dist / build.id, destination(dist / KEPT / build.id, inputs)
    if first.exists():
        _require_same_inputs(build, shop, first)
    else:
        with shop.reporter.section(f"{build.id}, first build"):
            to = destination(first, inputs)
            publish(packaged(build, shop).dist, to, build, shop)
    with (
        shop.reporter.section(f"{build.id}, second build"),
        elsewhere(shop, replace(shop.settings, remote=None)) as other,
    ):
        again = other.catalogue.build(build.recipe.name, build.target.name)
        second = packaged(as_bundled(again, other), other).dist
        found = sorted(differences(first, second), key=lambda difference: difference.file in DESCRIPTIONS)
        if found:
            publish(second, kept, build, shop)
        else:
            kept.delete()
        return Reproduced(build.id, sum(entry.is_file() for _, entry in walk(second)), found)


@contextmanager
def elsewhere(shop: Workshop, settings: Settings) -> Iterator[Workshop]:
    """The same project with an empty store and one core, and another path, user, umask, zone and job count.

    Only downloads are shared, and their hashes are checked on each use.
    """
    jobs = Capacity.under(shop.engine).jobs(settings.jobs)
    shop.store.lease("blobs")
    with shop.store.workdir() as work, _another_environment():
        cache, project = work / "another cache", work / "another project"
        cache.mkdir()
        (cache / "blobs").symlink_to(shop.store.folder("blobs"))
        project.symlink_to(shop.catalogue.root)
        catalogue = Catalogue(project)
        catalogue.root = project
        varied = replace(
            settings, cache=cache, uid=UID + 234, one_core=True, jobs=jobs - 1 if jobs > 2 else jobs + 1
        )
        with Store(varied, shop.reporter) as store:
            yield Workshop(catalogue, store)


@contextmanager
def _another_environment() -> Iterator[None]:
    zone = "OPK-13:45" if time.localtime().tm_gmtoff <= 0 else "OPK+11:30"
    umask = os.umask(0o077)
    try:
        with patch.dict(os.environ, TZ=zone, USER="reproducer", LOGNAME="reproducer"):
            os.umask(0o022 if umask == 0o077 else 0o077)
            time.tzset()
            yield
    finally:
        os.umask(umask)
        time.tzset()


def _require_same_inputs(build: Build, shop: Workshop, first: Path) -> None:
    """Refuse a dist/ from other inputs, which would differ for no interesting reason after a long wait."""
    now = manifest_inputs(build, steps_of(build, shop), Account(build.catalogue), shop)
    try:
        then = read_manifest(first)
    except (OSError, ValueError):
        changed = ["unknown, since its manifest cannot be read"]
    else:
        changed = [name for name, value in now.items() if then["inputs"].get(name) != value]
        if then["opkiln"] != __version__:
            changed.append("version of opkiln")
    if changed:
        raise InputError(
            f"it was built from other inputs than the project has now (changed: {', '.join(changed)})",
            where=f"dist/{build.id}",
            mend="run `opkiln build` first, or check out the revision that it was built from",
        )
