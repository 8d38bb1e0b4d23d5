"""Progress on stderr: a live bar on a terminal, plain lines elsewhere, folds in CI logs."""

import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from opkiln.console import Verbatim, is_watched
from opkiln.units import duration

if TYPE_CHECKING:
    from rich.progress import TaskID

PLAIN_INTERVAL = 15.0
"""Seconds between status lines when there is no terminal to redraw."""


class Reporter:
    """What the core reports through. This base class says nothing, which suits library use."""

    @contextmanager
    def section(self, title: str) -> Iterator[None]:
        """A group of steps, such as one recipe on one target."""
        yield

    @contextmanager
    def step(self, title: str) -> Iterator[None]:
        """A timed piece of work. Steps may nest."""
        yield

    def status(self, text: str, done: int | None = None, total: int | None = None) -> None:
        """How far the innermost step has come. Cheap to call often, from any thread."""

    def say(self, text: str) -> None:
        """A line that stays."""

    def warn(self, text: str) -> None:
        self.say(f"warning: {text}")


class PlainReporter(Reporter):
    def __init__(self) -> None:
        self._depth = 0
        self._last_line = time.monotonic()

    def say(self, text: str) -> None:
        self._last_line = time.monotonic()
        self._write("  " * self._depth + text)

    def _write(self, line: str) -> None:
        print(line, file=sys.stderr, flush=True)

    @contextmanager
    def section(self, title: str) -> Iterator[None]:
        if not _fold(title, opening=True):
            self._write(title)
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
            _fold(title, opening=False)

    @contextmanager
    def step(self, title: str) -> Iterator[None]:
        start = time.monotonic()
        outcome = "failed"
        try:
            with self._running(title):
                yield
            outcome = "done"
        finally:
            self.say(f"{title}: {outcome} in {duration(time.monotonic() - start)}")

    @contextmanager
    def _running(self, title: str) -> Iterator[None]:
        self.say(f"{title} ...")
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def status(self, text: str, done: int | None = None, total: int | None = None) -> None:
        if time.monotonic() - self._last_line >= PLAIN_INTERVAL:
            self.say(text)


class LiveReporter(PlainReporter):
    def __init__(self) -> None:
        from rich import console, progress

        super().__init__()
        self._tasks: list[TaskID] = []
        self._bars = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=20),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[status]}", markup=False),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )

    def _write(self, line: str) -> None:
        self._bars.console.print(line, markup=False, highlight=False, emoji=False, soft_wrap=True)

    @contextmanager
    def _running(self, title: str) -> Iterator[None]:
        self._tasks.append(self._bars.add_task(title, total=None, status=""))
        self._bars.start()
        try:
            yield
        finally:
            self._bars.remove_task(self._tasks.pop())
            if not self._tasks:
                self._bars.stop()

    def status(self, text: str, done: int | None = None, total: int | None = None) -> None:
        for task in self._tasks[-1:]:  # A slice, since another thread may be ending the last step.
            self._bars.update(task, status=text[:70], completed=done, total=total)


def for_stderr() -> Reporter:
    live = is_watched(sys.stderr) and os.environ.get("TERM") != "dumb"
    return LiveReporter() if live else PlainReporter()


def _fold(title: str, *, opening: bool) -> bool:
    """Open or close a fold in a CI system's log. Returns whether there is such a log."""
    if os.environ.get("GITHUB_ACTIONS") == "true":
        line = f"::group::{title}" if opening else "::endgroup::"
    elif os.environ.get("GITLAB_CI") == "true":
        name = f"{int(time.time())}:" + re.sub(r"[^\w.-]", "_", title, flags=re.ASCII)
        start = f"\x1b[0Ksection_start:{name}[collapsed=true]\r\x1b[0K{title}"
        line = start if opening else f"\x1b[0Ksection_end:{name}\r\x1b[0K"
    else:
        return False
    sys.stderr.write(Verbatim(line + "\n"))
    sys.stderr.flush()
    return True
