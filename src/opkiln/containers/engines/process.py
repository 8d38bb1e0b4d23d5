"""Run a child process, hand over its output line by line, and account for its CPU time and memory."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from opkiln.containers.jobs import KILLED, Job, Outcome, text_of


def run_process(
    argv: Sequence[str],
    job: Job,
    on_line: Callable[[str], None],
    *,
    env: Mapping[str, str],
    cwd: Path | None = None,
    lifeline: bool = False,
) -> Outcome:
    """Run `argv` to its end. With `lifeline`, it leads a session, and its input closes when it should end."""
    collect = not job.interactive
    stdin = subprocess.DEVNULL if collect else None
    child = subprocess.Popen(
        argv,
        env=env,
        cwd=cwd,
        start_new_session=lifeline,
        preexec_fn=_keep_to_one_core if job.one_core else None,
        stdin=subprocess.PIPE if lifeline else stdin,
        stdout=subprocess.PIPE if collect else None,
        stderr=subprocess.STDOUT if collect else None,
    )
    expired = threading.Event()

    def expire() -> None:
        expired.set()
        child.kill()
        if child.stdin:
            child.stdin.close()

    timer = threading.Timer(job.timeout or 0, expire)
    with child:
        try:
            if job.timeout:
                timer.start()
            for line in child.stdout or ():
                on_line(text_of(line))
            timer.cancel()
            if expired.is_set():
                return Outcome(status=KILLED, timed_out=True)
            _, wait_status, usage = os.wait4(child.pid, 0)
            child.returncode = status = os.waitstatus_to_exitcode(wait_status)
        finally:
            timer.cancel()
            child.kill()
    return Outcome(
        status=status if status >= 0 else 128 - status,
        cpu_seconds=usage.ru_utime + usage.ru_stime,
        peak_bytes=usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024),
    )


def _keep_to_one_core() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
