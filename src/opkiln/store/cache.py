"""The store's folders and locks.

An entry is made in scratch space, sealed, and renamed into place, so a killed process leaves either a
whole entry or none. Whoever uses something holds a shared lock on it (a lease), which `gc` respects.
The locks are flock(2) locks: the kernel drops them when a process dies.
"""

import fcntl
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from opkiln.digests import data_digest, file_digest, walk
from opkiln.progress import Reporter
from opkiln.settings import Settings


class Store:
    def __init__(self, settings: Settings, reporter: Reporter) -> None:
        self.settings = settings
        self.reporter = reporter
        self.root = settings.cache
        self._held = ExitStack()
        self._leases: set[str] = set()
        self._scratch: Path | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()
        self._leases.clear()
        self._scratch = None

    def folder(self, name: str) -> Path:
        path = self.root / name
        path.mkdir(parents=True, exist_ok=True)
        return path

    def lock_file(self, name: str) -> Path:
        return self.folder("locks") / name.replace("/", "+")

    @contextmanager
    def locked(self, name: str, *, shared: bool = False, wait: bool = True) -> Iterator[bool]:
        """Hold the lock called `name`. Yields False when it is taken and `wait` is off."""
        mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        with self.lock_file(name).open("a") as file:
            try:
                fcntl.flock(file, mode | fcntl.LOCK_NB)
            except BlockingIOError:
                if not wait:
                    yield False
                    return
                if name != "scratch":
                    self.reporter.say(f"waiting for another opkiln, which holds {name[:60]}")
                fcntl.flock(file, mode)
            yield True

    def lease(self, name: str) -> None:
        """Keep `gc` away from the store's path `name` until this store is closed."""
        if name not in self._leases:
            self._held.enter_context(self.locked(name, shared=True))
            self._leases.add(name)

    def shared(self, name: str) -> Path:
        """A leased folder that outlives a build and that several may write at once, like a disk cache."""
        self.lease(f"shared/{name}")
        path = self.folder(f"shared/{name}")
        path.touch()
        return path

    @contextmanager
    def exclusive(self, name: str) -> Iterator[Path]:
        """Like `shared`, for a folder that only one process may use at a time."""
        path = self.shared(name)
        with self.locked(f"shared/{name}.use"):
            yield path

    @property
    def scratch(self) -> Path:
        """This process's own temporary folder, on the store's file system."""
        if self._scratch is None:
            self.sweep()
            with self.locked("scratch"):
                self._scratch = Path(tempfile.mkdtemp(dir=self.folder("scratch")))
                self._held.enter_context(_flocked(self._scratch))
            self._held.callback(remove, self._scratch)
        return self._scratch

    @contextmanager
    def workdir(self) -> Iterator[Path]:
        """An empty folder, removed afterwards."""
        path = Path(tempfile.mkdtemp(dir=self.scratch))
        try:
            path.chmod(0o755)
            yield path
        finally:
            remove(path)

    def sweep(self) -> None:
        """Remove the scratch folders of processes that were killed."""
        with ExitStack() as held:
            with self.locked("scratch"):
                own = self.folder("scratch").glob("tmp????????")  # As mkdtemp names them.
                dead = [path for path in own if held.enter_context(_flocked(path))]
            for path in dead:
                remove(path)

    def find(self, kind: str, key: str) -> Path | None:
        """The entry's files, if it exists and still matches its seal."""
        self.lease(f"{kind}/{key}")
        entry = self.root / kind / key
        try:
            method, sealed = (entry / "seal").read_text().split()
            if sealed != _seal(entry / "files", deep=method == "contents"):
                return None
        except (OSError, ValueError):
            return None
        entry.touch()
        return entry / "files"

    def entry(self, kind: str, key: str, make: Callable[[Path], None], *, deep: bool = True) -> Path:
        """Find an entry, or have `make` fill an empty folder with it.

        A deep seal covers contents. Otherwise it covers names, sizes, modes and times, which is
        quick enough to check a whole root filesystem on every use.
        """
        if found := self.find(kind, key):
            return found
        with self.locked(f"{kind}/{key}.make"):
            if found := self.find(kind, key):
                return found
            entry = self.folder(kind) / key
            if entry.exists():
                self.reporter.warn(f"the cache entry {kind}/{key[:40]} is damaged; making it again")
                self.discard(entry)
            with self.workdir() as work:
                files = work / "entry" / "files"
                files.mkdir(parents=True)
                make(files)
                (files.parent / "seal").write_text(
                    f"{'contents' if deep else 'stats'} {_seal(files, deep)}\n"
                )
                files.parent.rename(entry)
        return entry / "files"

    def discard(self, path: Path) -> None:
        """Take something out of the store at once, then delete it."""
        with self.workdir() as work:
            path.rename(work / "discarded")


def remove(path: Path) -> None:
    """Delete a folder, read-only ones inside it too (Bazel leaves such). A link is not followed."""
    if path.is_symlink():
        path.unlink()
    shutil.rmtree(path, ignore_errors=True)
    if path.is_dir():
        path.chmod(0o700)
        for parent, folders, _ in os.walk(path):
            for folder in (Path(parent, name) for name in folders):
                if not folder.is_symlink():
                    folder.chmod(0o700)
        shutil.rmtree(path, ignore_errors=True)


@contextmanager
def _flocked(folder: Path) -> Iterator[bool]:
    with ExitStack() as held:
        try:
            descriptor = os.open(folder, os.O_RDONLY)
            held.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            free = True
        except OSError:
            free = False
        yield free


def _seal(files: Path, deep: bool) -> str:
    rows: list[tuple[object, ...]] = []
    for name, entry in walk(files):
        facts = entry.stat(follow_symlinks=False)
        if stat.S_ISLNK(facts.st_mode):
            rows.append((name, os.readlink(entry.path)))
        elif stat.S_ISREG(facts.st_mode):
            content = file_digest(Path(entry.path)) if deep else int(facts.st_mtime)
            rows.append((name, facts.st_size, facts.st_mode & stat.S_IXUSR, content))
    return data_digest(rows)
