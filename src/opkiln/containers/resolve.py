"""Write a container's lock. Nothing else resolves versions."""

from opkiln.catalogue.base import SCHEMA
from opkiln.catalogue.project import Catalogue
from opkiln.containers.locks import Lock, Package, fresh_lock, lock_path, request_digest, stored_lock
from opkiln.containers.terms import require_acceptance
from opkiln.containers.tree import layers
from opkiln.errors import MachineError, OpkilnError
from opkiln.store import debian
from opkiln.store.cache import Store
from opkiln.store.destinations import Destination


def lock_container(catalogue: Catalogue, store: Store, name: str, *, update: bool = False) -> bool:
    """Lock a container, unless its lock is fresh and `update` is off. Returns whether it was written."""
    container = catalogue.container(name)
    if not update and fresh_lock(catalogue, name):
        return False
    if store.settings.offline:
        raise MachineError(f"locking {name} needs the network", mend="unset OPKILN_OFFLINE")
    if any(archive.sha256 is None for archive in container.archives):
        require_acceptance(container, store.settings)  # Such a file is downloaded to be hashed.
    destination = Destination(lock_path(catalogue, name))
    destination.check()
    packages: list[Package] = []
    with store.reporter.step(f"lock {name}"):
        for layer in layers(container):
            try:
                packages += sorted(layer.resolve(store), key=lambda p: p.name)
            except OpkilnError as error:
                error.where = error.where or container.where(layer.kind, layer.index)
                raise
    try:
        old = stored_lock(catalogue, name)
    except OpkilnError:
        old = None  # Updating is the mend for a damaged lock.
    from_debian = any(package.ecosystem == "debian" for package in packages)
    lock = Lock.model_validate(
        {
            "schema": SCHEMA,
            "request": request_digest(container),
            "snapshot": debian.now() if from_debian else None,
            "packages": [_dated(package, old) for package in packages],
        }
    )
    if old and (old.request, old.packages) == (lock.request, lock.packages):
        return False
    destination.write(lock.text().encode())
    return True


def _dated(package: Package, old: Lock | None) -> Package:
    """Give a Debian file its time in the pool. It keeps its first, since it may have left by now."""
    if package.ecosystem != "debian":
        return package
    time = package.snapshot
    if old:
        for known in old.packages:
            if (known.path, known.sha256) == (package.path, package.sha256):
                time = known.snapshot or package.snapshot or old.snapshot
    return package.model_copy(update={"snapshot": time or debian.now()})
