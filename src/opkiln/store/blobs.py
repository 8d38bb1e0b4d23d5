"""Downloaded files, kept by their sha256 and checked again each time that they are used."""

import tempfile
from collections.abc import Sequence
from contextlib import closing, suppress
from multiprocessing.pool import ThreadPool
from pathlib import Path

from opkiln import units
from opkiln.digests import file_digest
from opkiln.errors import MachineError
from opkiln.store.cache import Store
from opkiln.store.sources import Download

PARALLEL = 8


def fetch(store: Store, downloads: Sequence[Download]) -> list[Path]:
    """Each download's verified file, named by its sha256, from the store, the bundle or the network."""
    store.lease("blobs")
    found = {download: _at_hand(store, download) for download in dict.fromkeys(downloads)}
    paths = {download: path for download, path in found.items() if path}
    missing = [download for download in found if download not in paths]
    if missing and store.settings.offline:
        raise MachineError(
            f"offline, and {len(missing)} needed file(s) are in neither the cache nor a bundle",
            log=[download.name for download in missing[:10]],
            mend="run `opkiln vendor --to DIR` where there is a network, and set OPKILN_BUNDLE=DIR here",
        )
    if missing:
        paths |= _download(store, missing)
    return [paths[download] for download in downloads]


def _at_hand(store: Store, download: Download) -> Path | None:
    if not download.sha256:
        return None
    path = store.folder("blobs") / download.sha256
    if path.exists():
        if path.is_file() and file_digest(path) == download.sha256:
            path.touch()
            return path
        store.reporter.warn(f"the cached {download.name} is damaged; fetching it again")
        with suppress(FileNotFoundError):  # Another build may have seen it too.
            store.discard(path)
    bundled = store.settings.bundle / "blobs" / download.sha256 if store.settings.bundle else None
    if bundled and bundled.is_file():
        if file_digest(bundled) == download.sha256:
            return bundled
        store.reporter.warn(f"{bundled} ({download.name}) is damaged")
    return None


def _download(store: Store, downloads: list[Download]) -> dict[Download, Path]:
    from opkiln.store.fetch import Fetcher

    total = sum(download.size or 0 for download in downloads)
    done = 0

    def advance(count: int) -> None:
        nonlocal done
        done += count
        whole = max(total, done)
        store.reporter.status(f"{units.size(done)} of {units.size(whole)}", done, whole)

    def one(download: Download) -> Path:
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            part = Path(folder, "part")
            return part.replace(store.folder("blobs") / fetcher.fetch(download, part))

    scratch = store.scratch
    fetcher = Fetcher(store.settings, advance, store.reporter.say)
    title = f"download {downloads[0].name if len(downloads) == 1 else f'{len(downloads)} files'}"
    largest_first = sorted(downloads, key=lambda download: -(download.size or 0))
    # This pool's threads are daemons. An executor's would let a stalled server hold up Ctrl-C.
    with store.reporter.step(title), closing(fetcher), ThreadPool(PARALLEL) as pool:
        return dict(pool.imap_unordered(lambda download: (download, one(download)), largest_first))
