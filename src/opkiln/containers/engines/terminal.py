"""Send what the user types to a job that is reached through a socket."""

import os
import socket
import sys
import termios
import threading
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def forwarding_input(to: socket.socket, *, raw: bool) -> Iterator[None]:
    """With `raw`, every key, Ctrl-C included, goes to the job's own terminal."""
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
