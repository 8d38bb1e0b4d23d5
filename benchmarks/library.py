"""The slim driver's compile time, library size and inference speed."""

import json
import re
import shutil
import statistics
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from opkiln.bazel.invocation import run_bazel
from opkiln.catalogue.project import Build, Catalogue
from opkiln.containers.jobs import Job, Mount
from opkiln.digests import data_digest, file_digest
from opkiln.drivers.slim.driver import workspace_of
from opkiln.drivers.slim.library import selection_of
from opkiln.drivers.slim.workspace import TARGETS
from opkiln.pipeline.execute import execute, steps_of
from opkiln.platforms.base import LIBRARY, Launcher
from opkiln.platforms.running import LibraryRunner, run_demo
from opkiln.progress import size
from opkiln.proof.samples import load_samples
from opkiln.resources import DATA
from opkiln.steps.exported import Exported
from opkiln.steps.exports import graphdef_steps
from opkiln.steps.step import Results
from opkiln.workshop import Workshop

WHEEL = Path(__file__).with_name("in_tensorflow.py")
DIGITS = DATA / "models/digits/digits.pb"
#: Someone else's graph, so it is not in this repository: mtcnn_1.12.pb of blaueck/tf-mtcnn, with samples.
MTCNN = DATA.parent / "shared/graphs/public/mtcnn_112.pb"
ROUNDS, REPEATS = 5, 20
_HEADINGS = ["CPU s", "largest process", "actions run", "library"]


def cold_builds(shop: Workshop) -> list[list[str]]:
    """The classifier for ARMv7 from an empty cache, then two changes to it."""
    rows = [["classifier, linux-armv7", *_HEADINGS]]
    with shop.store.workdir() as cache:
        for title, ops in (
            ("cold", "models"),
            ("one op added", "[Tanh]"),
            ("a second app", "[Sigmoid, Softplus]"),
        ):
            with _build(shop, DIGITS, "linux-armv7", ops=ops) as build:
                rows.append([title, *_compile(shop, build, cache)])
    return rows


def sizes(shop: Workshop) -> list[list[str]]:
    """Whole builds, so each library has also been proven."""
    cases = [(DIGITS, "linux-armv7"), (_mobilenet(shop), "linux-armv7")]
    if MTCNN.exists():
        cases.append((MTCNN, "linux-x86_64"))
    else:
        shop.reporter.warn(f"leaving out {MTCNN}, which is absent")
    rows = [["stripped library", "bytes", "of which kernels"]]
    for model, target in cases:
        with _build(shop, model, target) as build:
            components = execute(build, shop, steps_of(build, shop))["library"].record["sizes"]["components"]
        rows.append(
            [f"{model.stem}, {target}", f"{sum(components.values()):,}", f"{components['kernels']:,}"]
        )
    return rows


def inference(shop: Workshop) -> list[list[str]]:
    """MobileNetV2 on one thread. The wheel's matrix product is oneDNN's even with oneDNN's ops off."""
    with _build(shop, _mobilenet(shop), "linux-x86_64") as build:
        return compare_speed(shop, build, execute(build, shop, steps_of(build, shop)))


def compare_speed(shop: Workshop, build: Build, results: Results) -> list[list[str]]:
    (model,), launcher = build.recipe.models, workspace_of(build).toolchain.launcher
    exported = Exported.of(results, model)
    assert launcher
    with shop.store.workdir() as folder:
        sample = exported.samples()[0]
        runner = LibraryRunner(shop, launcher, results["library"], exported)
        arguments = runner.stage(folder, [sample.inputs], list(sample.outputs))
        rounds = [_time_each(shop, launcher, folder, arguments) for _ in range(ROUNDS)]
    times = {title: statistics.median(timed[title] for timed in rounds) for title in rounds[0]}
    rows = [[title, f"{taken:.1f}", f"{times['opkiln'] / taken:.2f}"] for title, taken in times.items()]
    return [[f"{model}, one thread", "ms of CPU", "opkiln takes, times"], *rows]


def _time_each(
    shop: Workshop, launcher: Launcher, folder: Path, arguments: Sequence[str]
) -> dict[str, float]:
    lines = run_demo(shop, launcher, folder, [*arguments, "--threads", "1", "--repeat", str(REPEATS)]).lines
    times = {"opkiln": float(re.findall(r"([\d.]+) ms of CPU", "\n".join(lines))[0])}
    for title, custom in (
        ("the wheel, Eigen's product", "0"),
        ("the wheel, oneDNN's product held to AVX", "1"),
    ):
        env = {
            "TF_ENABLE_ONEDNN_OPTS": "0",
            "TENSORFLOW_USE_CUSTOM_CONTRACTION_KERNEL": custom,
            "DNNL_MAX_CPU_ISA": "AVX",
        }
        _in_wheel(shop, folder, ["time", str(REPEATS), *arguments], env)
        timed = json.loads((folder / "times.json").read_bytes())
        times |= {f"{title}, Grappler {state}": taken for state, taken in timed.items()}
    return times


@contextmanager
def _build(shop: Workshop, model: Path, target: str, ops: str = "models") -> Iterator[Build]:
    with shop.store.workdir() as project:
        entry = {"path": Path(shutil.copy(model, project)).name}
        if model.with_suffix(".npz").exists():
            (sample, *_), samples = load_samples(model.with_suffix(".npz")), model.with_suffix(".npz")
            entry |= {"samples": Path(shutil.copy(samples, project)).name}
            entry |= {"inputs": list(sample.inputs), "outputs": list(sample.outputs)}
        (project / "recipes").mkdir()
        lines = ["schema: 1", "tensorflow: 2.14.1", f"targets: [{target}]", f"ops: {ops}"]
        (project / "recipes/bench.yaml").write_text(
            "\n".join([*lines, f"models: {json.dumps({model.stem: entry})}"])
        )
        yield Catalogue(project).build("bench", target)


def _compile(shop: Workshop, build: Build, cache: Path) -> list[str]:
    """Bazel's whole process tree, on a disk cache of the benchmark's own."""
    workspace = workspace_of(build)
    with shop.store.workdir() as folder:
        selection = selection_of(build, workspace, execute(build, shop, graphdef_steps(build)))
        workspace.write(folder, workspace.selecting(selection.units))
        invocation = workspace.invocation(shop, folder, ["--disk_cache=/bench-cache", *TARGETS])
        mounts = [*invocation.mounts, Mount(cache, "/bench-cache", writable=True)]
        with run_bazel(shop, replace(invocation, mounts=mounts, cached=False)) as built:
            library, outcome = built.bin / LIBRARY, built.outcome
            return [
                f"{outcome.cpu_seconds or 0:.0f}",
                size(outcome.peak_bytes or 0),
                str(built.actions.get("local", 0)),
                f"{library.stat().st_size:,}" if library.exists() else "",
            ]


def _mobilenet(shop: Workshop) -> Path:
    key = data_digest([file_digest(WHEEL), shop.digest("tf-2.14.1")])[:32]
    return (
        shop.store.entry("steps", f"bench-{key}", lambda to: _in_wheel(shop, to, ["make"], {}))
        / "mobilenet_v2.pb"
    )


def _in_wheel(shop: Workshop, folder: Path, arguments: Sequence[str], env: dict[str, str]) -> None:
    mounts = [Mount(WHEEL.parent, "/benchmarks"), Mount(folder, "/app", writable=True)]
    shop.run(Job("tf-2.14.1", ["python", f"/benchmarks/{WHEEL.name}", *arguments], mounts, env, cwd="/app"))
