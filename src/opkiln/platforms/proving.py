"""The steps that run a library: on each model's reference inputs, and as the published command-line demo."""

import shutil
from functools import partial

from opkiln.catalogue.project import Build
from opkiln.platforms.base import DEMO, Launcher
from opkiln.platforms.running import LibraryRunner, run_demo
from opkiln.steps.exported import Exported, export_name
from opkiln.steps.inputs import recipe_file
from opkiln.steps.manifest import Record
from opkiln.steps.step import Step, Work


def parity_steps(build: Build, launcher: Launcher | None) -> list[Step]:
    if not launcher:
        return []
    return [
        Step(
            f"verify {model}",
            partial(_parity, launcher, model),
            {"launcher": launcher, "release": build.release.version},
            ["library", export_name(model)],
            containers=launcher.containers,
        )
        for model in build.recipe.models
    ]


def demo_steps(build: Build, launcher: Launcher | None) -> list[Step]:
    if "demo" not in build.recipe.artifacts:
        return []
    shown = list(build.recipe.models)[:1] if launcher else []
    with_graph = "graphs" not in build.recipe.artifacts
    labels = [recipe_file(build, model, "labels") for model in shown]
    inputs = {"launcher": launcher, "labels": labels, "with_graph": with_graph}
    needs, containers = ["library", *map(export_name, shown)], launcher.containers if launcher else ()
    return [Step("demo", partial(_demo, launcher, with_graph), inputs, needs, containers=containers)]


def _parity(launcher: Launcher, model: str, work: Work) -> Record:
    runner = LibraryRunner(work.shop, launcher, work.results["library"], Exported.of(work.results, model))
    wheel = f"the tensorflow {work.build.release.version} wheel"
    check = f"{model} on the library, run {launcher.description}, matches {wheel}"
    return {**runner.parity(), "evidence": "ran", "checks": [check]}


def _demo(launcher: Launcher | None, with_graph: bool, work: Work) -> Record:
    """Publish the demo with the first model's first sample of each signature, once it has run on it.

    It goes `with_graph` where no other step publishes the graph that it runs.
    """
    library, model = work.results["library"], next(iter(work.build.recipe.models), None)
    shutil.copy(library.path / DEMO, work.dist)
    if not model or not launcher:
        return {}
    exported, warnings = Exported.of(work.results, model), []
    with work.shop.store.workdir() as folder:
        sample = exported.samples()[0]
        arguments = LibraryRunner(work.shop, launcher, library, exported).stage_samples(folder)
        if labels := work.labels(model):
            (folder / "labels.txt").write_text("\n".join(labels) + "\n", encoding="utf-8")
            arguments += ["--labels", "labels.txt"]
            if not any(scores.shape[-1:] == (len(labels),) for scores in sample.outputs.values()):
                warnings.append(f"no output of {model} has {len(labels)} scores, so the demo shows no label")
        (folder / "demo.args").write_text("".join(f"{word}\n" for word in arguments), encoding="utf-8")
        lines = run_demo(work.shop, launcher, folder, []).lines
        for path in folder.iterdir():
            if path.name not in (launcher.library, DEMO, *launcher.helpers, exported.graph.name):
                shutil.copy(path, work.dist)
    if with_graph:
        shutil.copyfile(exported.graph, work.dist / exported.graph.name)
    # What it prints stays out of the manifest: the last digits vary with the cores and the CPU.
    work.shop.reporter.say(f"the demo prints: {next(iter(lines), '')[:200]}")
    return {
        "checks": [f"the demo, run {launcher.description}, answers its published sample"],
        "warnings": warnings,
    }
