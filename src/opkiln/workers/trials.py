"""Run a job's trials, so that a crash or a limit costs only the one at fault.

Trial N reads N/graph.pb. Its run R reads N/R/in.npy, and writes to N/R/out.npy its processor time, its trace
and its outputs. A trial with no runs writes N/shapes.json. A refusal is reported in the folder of its trial
or run. An input file is removed once it is dealt with. `proof/wheel.py` is the other side.
"""

import contextlib
import json
import os
import resource
import signal
import time
from typing import Any, Callable, Dict, Iterator, List, Optional

import numpy as np

from .protocol import report, reporting

#: Makes a session for a trial, given its folder.
Opener = Callable[[str, Dict[str, Any]], Any]


def take_steps(api: Any, session: Any, steps: List[Dict[str, Any]]) -> None:
    for step in steps:
        paths = {name: np.array(os.fsencode(path)) for name, path in step["paths"].items()}
        api.run(session, paths, [], step["targets"], False)


@contextlib.contextmanager
def rationed(ration: Optional[Dict[str, Any]]) -> Iterator[None]:
    """Bound the processor time and the further memory that a run may take."""
    if not ration:
        yield
        return
    before = resource.getrlimit(resource.RLIMIT_AS)
    with open("/proc/self/statm") as file:
        most = int(file.read().split()[0]) * resource.getpagesize() + ration["memory"]
    if before[0] == resource.RLIM_INFINITY or most < before[0]:
        resource.setrlimit(resource.RLIMIT_AS, (most, before[1]))
    signal.setitimer(signal.ITIMER_PROF, ration["seconds"])
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_AS, before)


def run_once(api: Any, session: Any, run: str, trial: Dict[str, Any]) -> None:
    with open(run + "/in.npy", "rb") as source, open(run + "/out.npy", "wb") as sink:
        call = trial["calls"][int(os.path.basename(run))]
        feeds = {name: np.load(source) for name in call["feed"]}
        take_steps(api, session, [step for step in trial["setup"] if step["each_run"]])
        start = time.process_time()
        with rationed(trial["ration"]):
            arrays, trace = api.run(session, feeds, call["fetch"], call["targets"], trial["traced"])
        for array in [np.array(time.process_time() - start), np.frombuffer(trace, np.uint8), *arrays]:
            np.save(sink, array)


def waiting_runs(folder: str, trial: Dict[str, Any]) -> List[str]:
    runs = ["{}/{}".format(folder, index) for index in range(len(trial["calls"]))]
    return [run for run in runs if os.path.exists(run + "/in.npy")]


def run_trial(api: Any, opener: Opener, folder: str, trial: Dict[str, Any]) -> None:
    signal.alarm(trial["seconds"])
    if not trial["calls"]:
        with open(folder + "/graph.pb", "rb") as file, open(folder + "/shapes.json", "w") as text:
            json.dump(api.shapes(file.read()), text)
    runs = waiting_runs(folder, trial)
    session = None
    for run in runs:
        session = session or opener(folder, trial)
        signal.alarm(trial["seconds"])
        with reporting(run):
            run_once(api, session, run, trial)
        os.remove(run + "/in.npy")
        if trial["fresh"] or run == runs[-1]:
            api.close(session)
            session = None


def report_crash(folder: str, trial: Dict[str, Any], message: str) -> None:
    """Blame the run under way if the trial is rationed, so that its others go on. Else blame the trial."""
    begun = [run for run in waiting_runs(folder, trial) if os.path.exists(run + "/out.npy")]
    if begun and trial["ration"]:
        report(begun[0], message)
        os.remove(begun[0] + "/in.npy")
    else:
        report(folder, message)
        os.remove(folder + "/graph.pb")


def crash_report(status: int, log: str) -> str:
    if os.WIFSIGNALED(status) and os.WTERMSIG(status) in (signal.SIGALRM, signal.SIGPROF):
        return "the run did not end within the time limit"
    with open(log, errors="replace") as file:
        lines = [line for line in file.read().splitlines() if line.strip()]
    last = [line for line in lines if "Check failed" in line] or lines or [""]
    cause = signal.Signals(os.WTERMSIG(status)).name if os.WIFSIGNALED(status) else "an error"
    return "TensorFlow crashed with {}: {}".format(cause, last[-1])


def run_apart(api: Any, opener: Opener, trials: List[Dict[str, Any]]) -> None:
    """Run the trials in a child. A failed CHECK aborts the process, and then costs only the one at fault."""
    pending = [(str(index), trial) for index, trial in enumerate(trials)]
    while pending:
        child = os.fork()
        if child == 0:
            os.dup2(os.open("stderr", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
            for folder, trial in pending:
                with reporting(folder):
                    run_trial(api, opener, folder, trial)
                os.remove(folder + "/graph.pb")
            os._exit(0)
        _, status = os.waitpid(child, 0)
        pending = [(folder, trial) for folder, trial in pending if os.path.exists(folder + "/graph.pb")]
        if pending:
            report_crash(*pending[0], message=crash_report(status, "stderr"))
            pending = [(folder, trial) for folder, trial in pending if os.path.exists(folder + "/graph.pb")]
    os._exit(0)  # Unloading TensorFlow is slow, and nothing needs it.
