"""The input and output of a job that is reached through a Docker daemon's socket."""

import os
import re
import socket
import sys
import termios
import threading
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from docker.utils.socket import STDERR

from opkiln.containers.jobs import text_of


@contextmanager
def closing(stream: Any) -> Iterator[socket.socket]:
    """The socket under one of the SDK's streams. Closing the stream alone would leave it open."""
    plain = getattr(stream, "_sock", stream)
    try:
        yield plain
    finally:
        with suppress(OSError):
            plain.shutdown(socket.SHUT_RDWR)
        stream._response.close()
        plain.close()


def collect(frames: Iterator[tuple[int, bytes]], on_line: Callable[[str], None]) -> float | None:
    """Hand over the job's lines, and return its CPU seconds."""
    rest = times = b""
    for channel, data in frames:
        if channel == STDERR:
            times += data
            continue
        *lines, rest = (rest + data).split(b"\n")
        for line in lines:
            on_line(text_of(line))
    if rest:
        on_line(text_of(rest))
    spans = re.findall(rb"(\d+)m([\d.]+)s", times)
    return sum(60 * int(minutes) + float(seconds) for minutes, seconds in spans) if spans else None


def show(frames: Iterator[tuple[int, bytes]]) -> None:
    for channel, data in frames:
        out = (sys.stderr if channel == STDERR else sys.stdout).buffer
        out.write(data)
        out.flush()


@contextmanager
def forwarding_input(to: socket.socket, *, raw: bool) -> Iterator[None]:
    """Send standard input to the job. With `raw`, every key goes there, Ctrl-C included."""
    keyboard = sys.stdin.fileno()

    def forward() -> None:
        with suppress(OSError):
            while data := os.read(keyboard, 2**16):
                to.sendall(data)
            to.shutdown(socket.SHUT_WR)

    before = termios.tcgetattr(keyboard) if raw else None
    try:
        if raw:
            tty.setraw(keyboard, termios.TCSANOW)
        threading.Thread(target=forward, daemon=True).start()
        yield
    finally:
        if before:
            termios.tcsetattr(keyboard, termios.TCSADRAIN, before)
