"""The steps that run a Linux library: on each model's reference inputs, and as the published demo."""

import shutil
from collections.abc import Sequence
from functools import partial

from opkiln.catalogue.project import Build
from opkiln.catalogue.toolchain import LinuxToolchain
from opkiln.errors import InputError
from opkiln.platforms.base import DEMO, LIBRARY, Launcher, Platform, Toolchain
from opkiln.platforms.linux.toolchain import linux_toolchain, toolchain_file
from opkiln.platforms.running import LibraryRunner, run_demo
from opkiln.proof.calls import Call
from opkiln.steps.exported import Exported, export_name
from opkiln.steps.inputs import recipe_file
from opkiln.steps.manifest import Record
from opkiln.steps.step import Step, Work


def _prepare(build: Build) -> list[Step]:
    spec = toolchain_file(build.catalogue, build.target)
    return [Step("sysroot", partial(_check_sysroot, spec), {"toolchain": spec}, containers=[spec.sysroot])]


def _check_sysroot(spec: LinuxToolchain, work: Work) -> Record:
    """Refuse a wrong folder by its line, which the compiler would report only as a missing header."""
    tree = work.shop.tree(spec.sysroot).path
    for key, folders in (
        ("includes", spec.includes),
        ("libraries", spec.libraries),
        ("libcxx", [spec.libcxx]),
    ):
        if missing := [folder for folder in folders if not (tree / folder).is_dir()]:
            mend = f"correct it, or add the package that holds it; the container is unpacked in {tree}"
            cause = f"the container {spec.sysroot} has no folder {missing[0]}"
            raise InputError(cause, where=spec.where(key), mend=mend)
    return {}


def _verify(build: Build, toolchain: Toolchain) -> list[Step]:
    launcher, models = toolchain.launcher, list(build.recipe.models)
    step = partial(Step, containers=launcher.containers if launcher else ())
    inputs = {"launcher": launcher, "release": build.release.version}
    steps = [
        step(f"verify {model}", partial(_parity, launcher, model), inputs, ["library", export_name(model)])
        for model in models
        if launcher
    ]
    if "demo" in build.recipe.artifacts:
        shown = models[:1] if launcher else []
        labels = {"labels": [recipe_file(build, model, "labels") for model in shown]}
        steps.append(
            step("demo", partial(_demo, launcher), inputs | labels, ["library", *map(export_name, shown)])
        )
    return steps


def _parity(launcher: Launcher, model: str, work: Work) -> Record:
    runner = LibraryRunner(work.shop, launcher, work.results["library"], Exported.of(work.results, model))
    wheel = f"the tensorflow {work.build.release.version} wheel"
    check = f"{model} on the library, run {launcher.description}, matches {wheel}"
    return {**runner.parity(), "evidence": "ran", "checks": [check]}


def _demo(launcher: Launcher | None, work: Work) -> Record:
    """Publish the demo with the first model's first sample of each signature, once it has run on it."""
    library, model = work.results["library"], next(iter(work.build.recipe.models), None)
    shutil.copy(library.path / DEMO, work.dist)
    if not model or not launcher:
        return {}
    exported, warnings = Exported.of(work.results, model), []
    with work.shop.store.workdir() as folder:
        sample = exported.samples()[0]
        runner = LibraryRunner(work.shop, launcher, library, exported)
        if len(exported.facts["signatures"]) > 1:
            arguments = runner.stage_calls(folder, _first_calls(exported.calls()[1]), named=True)
        else:
            arguments = runner.stage(folder, [sample.inputs], list(sample.outputs))
        if labels := work.labels(model):
            (folder / "labels.txt").write_text("\n".join(labels) + "\n", encoding="utf-8")
            arguments += ["--labels", "labels.txt"]
            if not any(scores.shape[-1:] == (len(labels),) for scores in sample.outputs.values()):
                warnings.append(f"no output of {model} has {len(labels)} scores, so the demo shows no label")
        (folder / "demo.args").write_text("".join(f"{word}\n" for word in arguments), encoding="utf-8")
        lines = run_demo(work.shop, launcher, folder, []).lines
        for path in folder.iterdir():
            if path.name not in (LIBRARY, DEMO, exported.graph.name):
                shutil.copy(path, work.dist)
    # What it prints stays out of the manifest: the last digits vary with the cores and the CPU.
    work.shop.reporter.say(f"the demo prints: {next(iter(lines), '')[:200]}")
    return {
        "checks": [f"the demo, run {launcher.description}, answers its published sample"],
        "warnings": warnings,
    }


def _first_calls(calls: Sequence[Call]) -> list[Call]:
    """One for each signature, but for those that would write or read the proof's own file."""
    firsts: dict[str, Call] = {}
    for call in calls:
        if call.signature and not call.uses_a_file:
            firsts.setdefault(call.signature, call)
    return list(firsts.values())


PLATFORM = Platform(
    linux_toolchain, lambda toolchain: "ran" if toolchain.launcher else "built", _verify, _prepare
)
