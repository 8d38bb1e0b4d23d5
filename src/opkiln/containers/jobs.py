"""What runs in a container, and what an engine must do with it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from opkiln.containers.tree import EPOCH, USER, Tree
from opkiln.errors import BuildError, MachineError

ENVIRONMENT = {
    "PATH": "/opt/env/bin:/usr/bin:/bin",
    "HOME": "/tmp",
    "USER": USER,
    "LANG": "C.UTF-8",
    "TZ": "UTC",
    "SOURCE_DATE_EPOCH": str(EPOCH),
    "PYTHONHASHSEED": "0",
    "PYTHONNOUSERSITE": "1",
}
"""All that a job inherits, before its container's `env` and its own."""

HOST = "(host)"
"""In place of a container's name: the machine itself. See `opkiln.containers.engines.host`."""

KILLED = 137
"""The exit status after SIGKILL."""


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    """A new top-level folder such as /work, or a path inside an earlier mount."""
    writable: bool = False


@dataclass(frozen=True)
class Job:
    """A command with no network, a read-only root, an empty /tmp and a fixed environment."""

    container: str
    argv: Sequence[str]
    """bubblewrap takes 9,000 words at most, its own included. Put a long list in a file."""
    mounts: Sequence[Mount] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str = "/tmp"
    timeout: float | None = None
    """Seconds, after which the job is killed."""
    interactive: bool = False
    """Give it the terminal instead of collecting its output."""
    one_core: bool | None = None
    """Whether it sees only one core. By default the settings decide."""


@dataclass(frozen=True)
class Outcome:
    status: int
    """The exit status; 128 + n after signal n."""
    timed_out: bool = False
    cpu_seconds: float | None = None
    peak_bytes: int | None = None
    """Of the largest single process."""
    lines: tuple[str, ...] = ()
    """The last lines of stdout and stderr together."""


class JobError(BuildError):
    def __init__(self, message: str, outcome: Outcome, mend: str) -> None:
        super().__init__(message, log=outcome.lines[-20:], mend=mend)
        self.outcome = outcome


class Unavailable(MachineError):
    """An engine cannot run jobs on this machine, so `auto` tries the next."""


class Engine(Protocol):
    name: str

    def probe(self) -> None:
        """Raise Unavailable, with the mend, if jobs cannot run here."""

    def machine(self) -> tuple[int, int] | None:
        """The cores and bytes of memory of the machine that runs the jobs, where that may not be this one."""

    def run(self, root: Tree, job: Job, on_line: Callable[[str], None]) -> Outcome:
        """Run `job`, whose `env` is complete, and leave no process behind, however opkiln ends."""


def text_of(line: bytes) -> str:
    return line.decode(errors="replace").rstrip("\r\n")


def user_database(folder: Path, uid: int, gid: int) -> list[Mount]:
    """Mounts that give the job's user its usual name, whatever its number."""
    (folder / "passwd").write_text(f"{USER}:x:{uid}:{gid}::/tmp:/bin/sh\n")
    (folder / "group").write_text(f"{USER}:x:{gid}:\n")
    return [Mount(folder / name, f"/etc/{name}") for name in ("passwd", "group")]
