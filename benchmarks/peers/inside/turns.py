"""Times the programs of job.json in turns, so that each meets the same machine, and writes timings.json.

Each is timer.c or peer.py. Every figure is the least that was seen, since a busy machine only adds to it.
"""

import json
import subprocess
import time
from pathlib import Path

LOADS = 3
TURN_SECONDS = 0.1
#: Quick runs are timed in batches of this length, in which the clock and the pipe do not count.
BATCH_SECONDS = 0.002
#: A thread pool spins for a while after its last run, on a core that the next program needs.
SPIN_SECONDS = 0.2


class Program:
    """One process, which has opened its model and run it once."""

    def __init__(self, argv: list[str]) -> None:
        self.process = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self._line()
        before = self._memory("VmRSS")
        self.load, _ = self.time(1)
        self.time(1)
        self.batch = max(1, int(BATCH_SECONDS / self.time(1)[0]))
        self.peak = self._memory("VmHWM") - before

    def time(self, runs: int) -> tuple[float, float]:
        """The CPU and wall seconds of a run."""
        print(runs, file=self.process.stdin, flush=True)
        cpu, wall = map(float, self._line().split())
        return cpu / runs, wall / runs

    def turn(self) -> list[tuple[float, float]]:
        times = [self.time(self.batch), self.time(self.batch)]
        while sum(cpu for cpu, _ in times) * self.batch < TURN_SECONDS:
            times.append(self.time(self.batch))
        return times

    def close(self) -> None:
        self.process.communicate()
        if self.process.returncode:
            raise SystemExit(f"{self.process.args} ended with status {self.process.returncode}")

    def _line(self) -> str:
        line = self.process.stdout.readline()
        if not line:
            raise SystemExit(f"{self.process.args} ended with status {self.process.wait()}")
        return line

    def _memory(self, field: str) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(status.split(f"{field}:")[1].split()[0])


def main() -> None:
    job = json.loads(Path("job.json").read_text())
    opened: dict[str, list[Program]] = {name: [] for name in job["programs"]}
    for _ in range(LOADS):
        for name, argv in job["programs"].items():
            if opened[name]:
                opened[name][-1].close()
            opened[name].append(Program(argv))
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in opened}
    for _ in range(job["rounds"]):
        for name, programs in opened.items():
            times[name] += programs[-1].turn()
            if job["threaded"]:
                time.sleep(SPIN_SECONDS)
    timings = {}
    for name, programs in opened.items():
        programs[-1].close()
        timings[name] = {
            "cpu": min(cpu for cpu, _ in times[name]),
            "wall": min(wall for _, wall in times[name]),
            "load": min(program.load for program in programs),
            "peak": min(program.peak for program in programs),
        }
    Path("timings.json").write_text(json.dumps(timings))


if __name__ == "__main__":
    main()
