"""Report each write to a user's folder that bypasses opkiln/store/destinations.py.

`support.Project` puts this into every opkiln that a test starts, so a new writer fails its own first test.
"""

import os
import sys

WATCHED = os.environ.get("OPKILN_TEST_WATCHED")
OWN = [os.environ.get(name, "") for name in ("OPKILN_CACHE", "XDG_CACHE_HOME", "TMPDIR")]
OWN = [folder for folder in OWN if not f"{WATCHED}".startswith(f"{folder.rstrip('/')}/")]
"""opkiln's own places, which a test may have put among the watched folders."""
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
# For each event, the arguments that it changes, and the one that holds a `dir_fd`.
_EVENTS = {
    "open": ((0,), None),
    "os.chmod": ((0,), 2),
    "os.link": ((1,), 3),
    "os.mkdir": ((0,), 2),
    "os.remove": ((0,), 1),
    "os.rename": ((0, 1), 2),
    "os.rmdir": ((0,), 1),
    "os.symlink": ((1,), 2),
    "os.truncate": ((0,), None),
    "shutil.rmtree": ((0,), None),
}


def _is_under(path, folder):
    return bool(folder) and f"{path}/".startswith(f"{os.path.abspath(folder)}/")


def _watch(event, arguments):
    if event not in _EVENTS or (event == "open" and not arguments[2] & _WRITING):
        return
    changed, dir_fd = _EVENTS[event]
    if dir_fd is not None and arguments[dir_fd] not in (None, -1):
        return
    named = [arguments[at] for at in changed if not isinstance(arguments[at], int)]
    for path in (os.path.abspath(os.fsdecode(name)) for name in named):
        is_staged = ".opkiln-new/" in path  # The empty folder that `DestinationFolder.replacing` yields.
        is_own = any(_is_under(path, folder) for folder in OWN)
        if not _is_under(path, WATCHED) or is_own or is_staged or "__pycache__" in path:
            continue
        frame, callers = sys._getframe(), []
        while frame := frame.f_back:
            callers.append(frame.f_code.co_filename)
        if any("/opkiln/" in file for file in callers) and not any(
            file.endswith("/opkiln/store/destinations.py") for file in callers
        ):
            os.write(2, f"\nUNGUARDED WRITE: {event} {path}\n".encode())


if WATCHED:
    sys.addaudithook(_watch)
