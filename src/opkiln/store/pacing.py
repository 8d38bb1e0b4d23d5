"""How hard one server is asked. All the downloads from it share its connections and its pauses."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from opkiln.units import duration

CONNECTIONS = 2
"""To a server that throttles."""
SHORTEST_PAUSE, LONGEST_PAUSE = 5.0, 60.0
"""Seconds, when a busy server does not say how long."""
PATIENCE = 900.0
"""Seconds of pauses with no file in between, after which a server is given up."""


class Server:
    def __init__(self, name: str, *, throttles: bool, say: Callable[[str], None]) -> None:
        self.name = name
        self.throttles = throttles
        """Whether it is known to, or has begun to."""
        self.has_answered = False
        self.unreachable = False
        self._say = say
        self._connections = threading.Semaphore(CONNECTIONS)
        self._gate, self._accounts = threading.Lock(), threading.Lock()
        self._waited = self._owed = 0.0
        self._cause = ""

    @property
    def resting(self) -> bool:
        """Whether other servers should be asked before it."""
        return self._owed > 0 or (self.unreachable and not self.has_answered)

    @property
    def given_up(self) -> str | None:
        """Why it is asked no more, if so."""
        if self._waited + self._owed <= PATIENCE:
            return None
        return f"{self._cause}; still busy after {duration(self._waited)}, with {duration(self._owed)} to go"

    @contextmanager
    def turn(self, stopped: threading.Event) -> Iterator[None]:
        """Wait for a connection and for the end of any pause, which one thread sits out for all."""
        with self._connections if self.throttles else nullcontext():
            with self._gate:
                while (seconds := self._owed) > 0 and not self.given_up and not stopped.is_set():
                    self._say(
                        f"{self.name} is busy ({self._cause}): waiting {duration(seconds)}, "
                        f"and up to {PATIENCE / 60:g} min for the next file"
                    )
                    pause(stopped, seconds)
                    with self._accounts:
                        self._waited += seconds
                        self._owed -= seconds
            yield

    def busy(self, cause: str, asked: float) -> None:
        """Owe it the pause that it asked for, or else one as long as all those since its last file."""
        with self._accounts:
            self.throttles, self._cause = True, cause
            self._owed = max(self._owed, asked or min(max(SHORTEST_PAUSE, self._waited), LONGEST_PAUSE))

    def gave_a_file(self) -> None:
        with self._accounts:
            self._waited = 0


def pause(stopped: threading.Event, seconds: float) -> None:
    stopped.wait(seconds)
