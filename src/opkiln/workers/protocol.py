"""How a worker takes its job and reports a refusal. `proof/worker.py` is the other side."""

import contextlib
import json
import os
import sys
from typing import Any, Callable, Iterator, Optional


class RefusedError(Exception):
    """The model, or `line` of its samples, is at fault. Any other exception is a fault of the worker."""

    def __init__(self, message: str, line: Optional[int] = None) -> None:
        super().__init__(message)
        self.line = line


def serve(work: Callable[[Any], None]) -> None:
    """Call `work` on the content of job.json, in the folder that the command line names."""
    os.chdir(sys.argv[1])
    with open("job.json") as file:
        job = json.load(file)
    with reporting("."):
        work(job)


@contextlib.contextmanager
def reporting(folder: str) -> Iterator[None]:
    """Catch a refusal, and report it in `folder`."""
    try:
        yield
    except RefusedError as error:
        report(folder, str(error), error.line)


def report(folder: str, message: str, line: Optional[int] = None) -> None:
    with open(os.path.join(folder, "failure.json"), "w") as file:
        json.dump({"message": message, "line": line}, file)
