"""A device: a shell and a way to copy files, through a program on this machine."""

import re
import shlex
import subprocess
import tempfile
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, ClassVar

from opkiln.errors import MachineError
from opkiln.progress import Reporter

ANSWER_SECONDS = 20.0
"""For a command that does no work."""
_START, _STATUS = "opkiln-start", "opkiln-status:"


class Unreachable(MachineError):
    """The device is not there, or no longer."""


class TooSlow(Unreachable):
    """A command did not end in its time."""


@dataclass(frozen=True)
class Answer:
    status: int
    lines: Sequence[str]


@dataclass
class Device(ABC):
    name: str
    """As the user gave it."""
    timeout: float
    """In seconds, for one copy or one run."""
    failures: ClassVar[Mapping[str, tuple[str, str]]]
    """By a pattern of what its program says, the cause and the mend."""

    @abstractmethod
    def connect(self) -> None:
        """Raise Unreachable, with the mend, unless the device takes commands."""

    @contextmanager
    def session(self) -> Iterator[None]:
        """Whatever `connect` leaves running ends with the block."""
        yield

    @abstractmethod
    def push(self, file: Path, place: str) -> None: ...

    @abstractmethod
    def pull(self, place: str, file: Path) -> None: ...

    @abstractmethod
    def shell_words(self, command: str) -> list[str]:
        """The program that runs a command in the device's shell."""

    @abstractmethod
    def temporary(self) -> str:
        """The device's folder for files that may be executed, and do not last."""

    def shell(self, script: str, *, works: bool = False) -> Answer:
        """Run a POSIX script. It marks its start, since a login may print too, and tells its own status,
        which adb loses before Android 7.
        """
        command = shlex.join(["sh", "-c", f'echo {_START}; ({script}) 2>&1; echo "{_STATUS}$?"'])
        said = self.call(self.shell_words(command), works=works)
        found = re.search(rf"{_START}\n(.*){_STATUS}(\d+)$", "\n".join(said.lines), re.DOTALL | re.MULTILINE)
        if not found:
            raise self.lost(said)
        return Answer(int(found[2]), found[1].splitlines())

    def lost(self, said: Answer) -> Unreachable:
        """The error for a connection that failed, by the last words of the program that made it."""
        log = said.lines[-5:]
        for pattern, (cause, mend) in self.failures.items():
            if re.search(pattern, "\n".join(log)):
                return Unreachable(f"{self.name} {cause}", log=log, mend=mend)
        mend = "check its cable or network, and its power, and run this again"
        return Unreachable(f"{self.name} was lost", log=log, mend=mend)

    def call(
        self,
        argv: Sequence[str],
        *,
        works: bool,
        stdin: IO[bytes] | None = None,
        stdout: IO[bytes] | None = None,
    ) -> Answer:
        """Run a program on this machine, with the time for a command that `works` or that only answers."""
        seconds = self.timeout if works else min(self.timeout, ANSWER_SECONDS)
        # Not a pipe, which a server that the program leaves running would hold open.
        with tempfile.TemporaryFile() as log:
            try:
                ended = subprocess.run(
                    argv,
                    stdin=stdin or subprocess.DEVNULL,
                    stdout=stdout or log,
                    stderr=log,
                    timeout=seconds,
                    check=False,
                )
            except subprocess.TimeoutExpired:
                mend = "check that it is awake and connected" + (", or raise --timeout" if works else "")
                raise TooSlow(f"{self.name} did not answer in {seconds:g} s", mend=mend) from None
            log.seek(0)
            lines = log.read().decode(errors="replace").splitlines()
        return Answer(ended.returncode, [line for line in lines if line])

    @contextmanager
    def workdir(self, reporter: Reporter) -> Iterator[str]:
        """A new folder on the device. Afterwards it goes, as does the process that its file `pid` names."""
        folder = f"{self.temporary()}/opkiln-{uuid.uuid4().hex[:12]}"
        quoted = shlex.quote(folder)
        if (made := self.shell(f"umask 077; mkdir {quoted}")).status:
            raise MachineError(
                f"{self.name} cannot make the folder {folder}",
                log=made.lines,
                mend="free some space there; with ssh, ssh://HOST/FOLDER names another place",
            )
        try:
            yield folder
        finally:
            try:
                stop = f'if [ -f {quoted}/pid ]; then kill -9 "$(cat {quoted}/pid)"; fi'
                is_clean = not self.shell(f"{stop}; rm -r {quoted}").status
            except Unreachable:
                is_clean = False
            if not is_clean:
                reporter.warn(f"{folder} may be left on {self.name}")
