"""A model with a large vocabulary on the library, beside the wheel on the SavedModel itself."""

import re
import statistics
from collections.abc import Sequence
from pathlib import Path

from benchmarks.library import build_of
from opkiln.containers.jobs import Job, Mount
from opkiln.digests import data_digest, file_digest
from opkiln.drivers.slim.driver import workspace_of
from opkiln.pipeline.execute import execute, steps_of
from opkiln.platforms.running import LibraryRunner, run_demo
from opkiln.steps.exported import Exported
from opkiln.workshop import Workshop

SCRIPT = Path(__file__).with_name("words_in_tensorflow.py")
MODEL, WHEEL = "text20k", "tf-2.14.1"
ROUNDS, REPEATS = 3, 1000


def lookups(shop: Workshop) -> list[list[str]]:
    def make(to: Path) -> None:
        _in_wheel(shop, Mount(to, "/app", writable=True), "make")

    key = data_digest([file_digest(SCRIPT), shop.digest(WHEEL)])[:32]
    made = shop.store.entry("steps", f"bench-{key}", make)
    with build_of(shop, made / MODEL, "linux-x86_64") as build, shop.store.workdir() as folder:
        results, launcher = (
            execute(build, shop, steps_of(build, shop)),
            workspace_of(build).toolchain.launcher,
        )
        assert launcher
        exported = Exported.of(results, MODEL)
        sample = exported.samples()[0]
        runner = LibraryRunner(shop, launcher, results["library"], exported)
        arguments = runner.stage(folder, [sample.inputs], list(sample.outputs))
        arguments += ["--threads", "1", "--repeat", str(REPEATS)]
        rounds = [
            (
                _milliseconds(run_demo(shop, launcher, folder, arguments).lines),
                _milliseconds(_in_wheel(shop, Mount(made, "/app"), "time", str(REPEATS))),
            )
            for _ in range(ROUNDS)
        ]
    ours, wheel = map(statistics.median, zip(*rounds, strict=True))
    return [
        [f"{MODEL}, one thread", "ms of CPU", "opkiln takes, times"],
        ["opkiln", f"{ours:.2f}", "1.00"],
        ["the wheel", f"{wheel:.2f}", f"{ours / wheel:.2f}"],
    ]


def _milliseconds(lines: Sequence[str]) -> float:
    return float(re.findall(r"([\d.]+) ms of CPU", "\n".join(lines))[0])


def _in_wheel(shop: Workshop, folder: Mount, *arguments: str) -> Sequence[str]:
    argv = ["python", f"/benchmarks/{SCRIPT.name}", *arguments]
    return shop.run(Job(WHEEL, argv, [Mount(SCRIPT.parent, "/benchmarks"), folder], cwd="/app")).lines
