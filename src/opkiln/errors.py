"""Failures that a user can act on. Each has an exit status, a place, a cause and a mend."""

import difflib
import errno
import re
from collections.abc import Collection, Iterable, Sequence

FREE_SPACE = "free some space (`opkiln gc`), or move the cache with OPKILN_CACHE"
_STARVED = re.compile("failed to map segment|Cannot allocate memory|can't start new thread")


class OpkilnError(Exception):
    """Printed without a traceback. `where` is `file:line`; `log` holds a job's last lines."""

    exit_code = 1

    def __init__(
        self, message: str, *, where: str | None = None, mend: str | None = None, log: Sequence[str] = ()
    ) -> None:
        super().__init__(message)
        self.message = message
        self.where = where
        self.mend = mend
        self.log = tuple(log)

    def rename(self, old: str, new: str) -> None:
        """Put one path for another wherever the error shows it."""
        self.message = self.message.replace(old, new)
        self.where = self.where and self.where.replace(old, new)
        self.mend = self.mend and self.mend.replace(old, new)
        self.log = tuple(line.replace(old, new) for line in self.log)

    def __str__(self) -> str:
        lines = [f"{self.where}: {self.message}" if self.where else self.message]
        lines += [f"  | {line}" for line in self.log]
        if self.mend:
            lines.append(f"  mend: {self.mend}")
        return "\n".join(lines)


class BuildError(OpkilnError):
    """The model, the build or its verification failed."""

    exit_code = 1


class InputError(OpkilnError):
    """Bad usage, configuration or input file."""

    exit_code = 2


class MachineError(OpkilnError):
    """This machine lacks something: an engine, a download, Xcode, memory or disk."""

    exit_code = 3


def explained(failure: BaseException) -> OpkilnError | None:
    """Any failure that a user can act on as an OpkilnError, and None for a fault of opkiln's own."""
    if isinstance(failure, OpkilnError):
        return failure
    starved = isinstance(failure, ImportError | RuntimeError) and _STARVED.search(str(failure))
    refused = isinstance(failure, OSError) and failure.errno == errno.ENOMEM
    if starved or isinstance(failure, MemoryError) or refused:
        mend = "close other programs, raise the limit (`ulimit -v`), or use a machine with more memory"
        return MachineError("there is not enough memory", mend=mend)
    return from_os_error(failure) if isinstance(failure, OSError) else None


def from_os_error(error: OSError) -> OpkilnError:
    """A full disk, a read-only folder and their kind, in the same form as every other failure."""
    # A failed copy names its source first, and shutil.copytree gives only a list of messages.
    path = error.filename2 or error.filename
    where = str(path) if path else None
    for cause in ("No space left on device", "Disk quota exceeded"):
        if cause in str(error):
            return MachineError(cause, where=where, mend=FREE_SPACE)
    if error.errno in (errno.EEXIST, errno.EISDIR, errno.ENOTDIR):
        mend = "a file stands where a folder is needed, or the reverse: move it, or name another path"
        return InputError(str(error.strerror), where=where, mend=mend)
    mend = "check that path and its permissions; OPKILN_CACHE moves the cache"
    return MachineError(error.strerror or str(error), where=where, mend=mend)


def suggest(name: str, known: Iterable[str]) -> str:
    """The mend for a name that is not among `known`: the nearest one, or else all of them."""
    by_folded = {option.casefold(): option for option in sorted(known)}
    folded = name[:200].casefold()
    near = difflib.get_close_matches(folded, by_folded, n=1)
    near = near or [option for option in by_folded if folded and folded in option][:1]
    if near:
        return f'did you mean "{by_folded[near[0]]}"?'
    return "use one of: " + ", ".join(by_folded.values()) if by_folded else "there are none to choose from"


def some(names: Collection[str]) -> str:
    """The first few, for a message."""
    return ", ".join(sorted(names)[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
