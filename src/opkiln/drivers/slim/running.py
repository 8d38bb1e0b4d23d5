"""The steps that run a built library: on each model's reference inputs, and as the published demo."""

import shutil
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from opkiln.catalogue.project import Build
from opkiln.containers.jobs import Job, Mount, Outcome
from opkiln.drivers.slim.library import DEMO
from opkiln.drivers.slim.toolchains import Runner
from opkiln.drivers.slim.workspace import LIBRARY
from opkiln.errors import BuildError
from opkiln.resources import code
from opkiln.steps.exports import export_name
from opkiln.steps.step import Record, Result, Step, Work
from opkiln.workshop import Workshop

RUN_SECONDS = 3600
"""A large network takes minutes a run under qemu."""
_CODE = ("drivers/slim/running.py", "proof/compare.py", "proof/npy.py", "proof/samples.py")


def parity_step(build: Build, runner: Runner, model: str) -> Step:
    return Step(
        f"verify {model}",
        partial(_parity, runner, model),
        inputs=lambda _: {"runner": repr(runner), "opkiln": code(*_CODE), "release": build.release.name},
        needs=["library", export_name(model)],
        containers=[runner.container, *runner.mounts],
    )


def demo_step(build: Build, runner: Runner) -> Step:
    models = list(build.recipe.models)[:1]
    return Step(
        "demo",
        partial(_demo, runner),
        inputs=lambda _: {
            "runner": repr(runner),
            "opkiln": code(*_CODE),
            "labels": [build.labels(model) for model in models],
        },
        needs=["library", *map(export_name, models)],
        containers=[runner.container, *runner.mounts],
    )


def run_demo(
    shop: Workshop,
    runner: Runner,
    folder: Path,
    arguments: Sequence[str],
    env: Mapping[str, str] | None = None,
) -> Outcome:
    """`folder` holds the demo, the library and the files that `arguments` name."""
    mounts = [Mount(folder, "/app", writable=True), *(shop.mount(*mount) for mount in runner.mounts.items())]
    argv = [*runner.prefix, f"/app/{DEMO}", *arguments]
    job = Job(runner.container, argv, mounts, env or {}, cwd="/app", timeout=RUN_SECONDS)
    return shop.run(job, title=f"{LIBRARY}, run {runner.description},")


def prove(
    shop: Workshop,
    runner: Runner,
    library: Result,
    export: Result,
    model: str,
    env: Mapping[str, str] | None = None,
) -> tuple[Record, Outcome]:
    """Raise unless the library gives what TensorFlow's own wheel gave for the exported graph."""
    from opkiln.proof.compare import compare
    from opkiln.proof.npy import read_arrays
    from opkiln.proof.samples import load_samples

    samples = load_samples(export.path / f"{model}.npz")
    outputs = list(samples[0].outputs)
    with shop.store.workdir() as folder:
        arguments = stage(folder, library, export, model, samples)
        outcome = run_demo(shop, runner, folder, [*arguments, "--save", "outputs.npy"], env)
        arrays = list(read_arrays(folder / "outputs.npy"))
    if len(arrays) != len(samples) * len(outputs):
        raise BuildError(f"{LIBRARY} gave {len(arrays)} outputs for {len(samples)} runs of {model}")
    runs = [dict(zip(outputs, arrays[start:], strict=False)) for start in range(0, len(arrays), len(outputs))]
    comparison = compare([sample.outputs for sample in samples], runs)
    if not comparison.passed:
        raise BuildError(
            f"{model} on {LIBRARY}, run {runner.description}, does not match TensorFlow's wheel",
            log=comparison.problems,
            mend="nothing was published. If small errors add up in this model, fetch an earlier tensor",
        )
    return {"max_abs_error": comparison.error, "runs": len(samples)}, outcome


def _parity(runner: Runner, model: str, work: Work) -> Record:
    parity, _ = prove(work.shop, runner, work.results["library"], work.results[export_name(model)], model)
    wheel = f"the tensorflow {work.build.release.version} wheel"
    return {
        "evidence": "ran",
        "checks": [f"{model} on the library, run {runner.description}, matches {wheel}"],
        "models": {model: {"parity": {f"library, run {runner.description}": parity}}},
    }


def _demo(runner: Runner, work: Work) -> Record:
    from opkiln.proof.samples import load_samples

    library = work.results["library"]
    shutil.copy(library.path / DEMO, work.dist)
    if not work.build.recipe.models:
        return {}
    model = next(iter(work.build.recipe.models))
    export, warnings = work.results[export_name(model)], []
    with work.shop.store.workdir() as folder:
        sample = load_samples(export.path / f"{model}.npz")[0]
        arguments = stage(folder, library, export, model, [sample])
        if labels := work.build.labels(model):
            (folder / "labels.txt").write_text("\n".join(labels) + "\n", encoding="utf-8")
            arguments += ["--labels", "labels.txt"]
            if not any(scores.shape[-1:] == (len(labels),) for scores in sample.outputs.values()):
                warnings.append(f"no output of {model} has {len(labels)} scores, so the demo shows no label")
        (folder / "demo.args").write_text("".join(f"{word}\n" for word in arguments), encoding="utf-8")
        lines = run_demo(work.shop, runner, folder, []).lines
        for path in folder.iterdir():
            if path.name not in (LIBRARY, DEMO, f"{model}.pb"):
                shutil.copy(path, work.dist)
    first = next(iter(lines), "")[:200]
    work.shop.reporter.say(f"the demo prints: {first}")
    return {"checks": [f"the demo, run {runner.description}, prints: {first}"], "warnings": warnings}


def stage(folder: Path, library: Result, export: Result, model: str, samples: Sequence[Any]) -> list[str]:
    """Lay out what the demo needs to run `samples`. Returns its arguments."""
    from opkiln.proof.npy import write_arrays

    for path in (library.dist / LIBRARY, library.path / DEMO, export.dist / f"{model}.pb"):
        shutil.copy(path, folder)
    arguments = ["--graph", f"{model}.pb"]
    for number, tensor in enumerate(samples[0].inputs):
        write_arrays(folder / f"input{number}.npy", [sample.inputs[tensor] for sample in samples])
        arguments += ["--input", tensor, f"input{number}.npy"]
    return arguments + [word for tensor in samples[0].outputs for word in ("--output", tensor)]
