"""The `opkiln` program, which ends without a traceback however it is stopped.

Nothing slow is imported before `main` has taken over Ctrl-C.
"""

import os
import signal
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from invoke.collection import Collection

INTERRUPTED, PIPE_CLOSED = 128 + signal.SIGINT, 128 + signal.SIGPIPE


def main(tasks: "Callable[[], Collection] | None" = None, binary: str = "opkiln") -> None:
    stopped = _watch_for_stops()
    try:
        try:
            _open_closed_streams()
            _run(tasks, binary)
        finally:
            sys.stdout.flush()
    except BaseException as failure:
        # Compiled modules turn a Ctrl-C during their import into errors of their own.
        if stopped and not (isinstance(failure, SystemExit) and failure.code == INTERRUPTED):
            _end(INTERRUPTED, "interrupted\n")
        if isinstance(failure, BrokenPipeError):
            _end(PIPE_CLOSED, "")
        from opkiln.errors import explained

        if error := explained(failure):
            _end(error.exit_code, f"error: {error}\n")
        raise


def _run(tasks: "Callable[[], Collection] | None", binary: str) -> None:
    from opkiln import __version__, console
    from opkiln.commands.usage import Parser, collection

    with console.guarded():
        Parser(__version__, (tasks or collection)(), "opkiln", binary, binary_names=[binary]).run()


def _watch_for_stops() -> list[int]:
    """Have Ctrl-C, and a CI runner's SIGTERM, raise KeyboardInterrupt. Returns the signals received."""
    stopped: list[int] = []

    def stop(number: int, _: object) -> None:
        stopped.append(number)
        raise KeyboardInterrupt

    def stop_again(lost: "sys.UnraisableHookArgs") -> None:
        """Raise a Ctrl-C again that Python dropped, as it does in the finalisers of its import locks."""
        if lost.exc_type is KeyboardInterrupt:
            signal.signal(signal.SIGALRM, stop)
            signal.setitimer(signal.ITIMER_REAL, 0.01)
        else:
            sys.__unraisablehook__(lost)

    sys.unraisablehook = stop_again
    signal.signal(signal.SIGTERM, stop)
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, stop)
    return stopped


def _open_closed_streams() -> None:
    """Put the null device in a closed stream's place, which the next file opened would otherwise take."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), mode))


def _end(status: int, message: str) -> None:
    """Exit with a last word, and without Python's own attempt to flush a stream that is broken."""
    from opkiln.console import harmless

    try:
        os.write(2, harmless(message).encode(errors="replace"))
    finally:
        os._exit(status)
