"""The driver of android-universal: it compiles nothing, and wraps the other Android targets' libraries."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from opkiln.catalogue.project import Build
from opkiln.drivers import Evidence, slim
from opkiln.drivers.slim.android import app_of
from opkiln.errors import InputError
from opkiln.platforms.android.app import LIBRARY, App
from opkiln.platforms.android.ndk import NOTICES_FOLDER
from opkiln.platforms.android.steps import app_steps, single_abi_targets
from opkiln.resources import code
from opkiln.steps.exports import export_steps
from opkiln.steps.step import Record, Step, Work
from opkiln.workshop import Workshop


def steps(build: Build) -> list[Step]:
    parts = _parts(build)
    gather = Step(
        "libraries",
        partial(_gather, parts),
        inputs=lambda _: {"opkiln": code("drivers/universal.py")},
        builds=parts,
        needs=[part.target.name for part in parts],
        containers=sorted({name for part in parts for step in slim.steps(part) for name in step.containers}),
    )
    # The graphs are a part's own, which were judged by the kernels of its library.
    exports = [replace(step, run=partial(_run_as, parts[0], step)) for step in export_steps(parts[0])]
    libraries = {part.target.abi: part.target.name for part in parts}
    return [gather, *exports, *app_steps(build, _app(build, parts), libraries)]


def render(build: Build) -> dict[str, str]:
    return _app(build, _parts(build)).rendered()


def evidence(build: Build) -> Evidence:
    return "rendered"


def preflight(build: Build, shop: Workshop) -> None:
    for part in _parts(build):
        slim.preflight(part, shop)


def _run_as(part: Build, step: Step, work: Work) -> Record:
    return step.run(replace(work, build=part))


def _app(build: Build, parts: Sequence[Build]) -> App:
    return app_of(build, slim.workspace_of(parts[0]).release, [part.target for part in parts])


def _parts(build: Build) -> list[Build]:
    """Sorted by ABI, so that the order of `targets` changes no byte."""

    def refusal(cause: str, mend: str) -> InputError:
        where = build.recipe.where("targets", build.recipe.targets.index(build.target.name))
        return InputError(f"{build.target.name} {cause}", where=where, mend=mend)

    parts: dict[str, Build] = {}
    for name in single_abi_targets(build):
        part = build.catalogue.build(build.recipe.name, name)
        if part.driver != "slim" or not build.recipe.library.jni:
            mend = "remove it, or pin TensorFlow 2.14.1 with `library` in `artifacts` and `jni` left on"
            raise refusal("wraps only the slim driver's JNI libraries", mend)
        if (other := parts.setdefault(part.target.abi, part)) is not part:
            cause = f"can hold one library for {part.target.abi}, not both {other.target.name} and {name}"
            raise refusal(cause, "move one of them to a recipe of its own")
    if not parts:
        raise refusal("has no libraries to hold", "add android-arm64-v8a or others to `targets`")
    return [parts[abi] for abi in sorted(parts)]


def _gather(parts: Sequence[Build], work: Work) -> Record:
    """Carry over what the parts' manifests say about their libraries."""
    results = {part.target.abi: work.results[part.target.name] for part in parts}
    first = next(iter(results.values()))
    if (first.dist / NOTICES_FOLDER).is_dir():
        shutil.copytree(first.dist / NOTICES_FOLDER, work.dist / NOTICES_FOLDER)
    return {
        "evidence": "built",
        "notes": first.record["notes"],
        "ops": first.record["ops"],
        "versions": first.record["versions"],
        "warnings": list(
            dict.fromkeys(text for part in results.values() for text in part.record["warnings"])
        ),
        "inputs": {
            "libraries": {abi: part.record["outputs"][LIBRARY]["sha256"] for abi, part in results.items()}
        },
    }
