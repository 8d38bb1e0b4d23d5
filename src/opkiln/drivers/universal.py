"""The driver of android-universal: it compiles nothing, and wraps the other Android targets' libraries."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from opkiln.catalogue.project import Cell
from opkiln.containers.workshop import Workshop
from opkiln.drivers import Evidence, slim
from opkiln.drivers.android.app import LIBRARY, App
from opkiln.drivers.android.ndk import NOTICES_FOLDER
from opkiln.drivers.android.steps import app_steps, single_abi_targets
from opkiln.drivers.exports import export_steps
from opkiln.drivers.slim.android import app_of
from opkiln.drivers.steps import Record, Step, Work
from opkiln.errors import InputError
from opkiln.resources import code


def steps(cell: Cell) -> list[Step]:
    parts = _parts(cell)
    gather = Step(
        "libraries",
        partial(_gather, parts),
        inputs=lambda _: {"opkiln": code("drivers/universal.py")},
        cells=parts,
        needs=[part.target.name for part in parts],
        containers=sorted({name for part in parts for step in slim.steps(part) for name in step.containers}),
    )
    # The graphs are a part's own, which were judged by the kernels of its library.
    exports = [replace(step, run=partial(_run_as, parts[0], step)) for step in export_steps(parts[0])]
    libraries = {part.target.abi: part.target.name for part in parts}
    return [gather, *exports, *app_steps(cell, _app(cell, parts), libraries)]


def render(cell: Cell) -> dict[str, str]:
    return _app(cell, _parts(cell)).rendered()


def evidence(cell: Cell) -> Evidence:
    return "rendered"


def preflight(cell: Cell, shop: Workshop) -> None:
    for part in _parts(cell):
        slim.preflight(part, shop)


def _run_as(part: Cell, step: Step, work: Work) -> Record:
    return step.run(replace(work, cell=part))


def _app(cell: Cell, parts: Sequence[Cell]) -> App:
    return app_of(cell, slim.workspace_of(parts[0]).release, [part.target for part in parts])


def _parts(cell: Cell) -> list[Cell]:
    """Sorted by ABI, so that the order of `targets` changes no byte."""

    def refusal(cause: str, mend: str) -> InputError:
        where = cell.recipe.where("targets", cell.recipe.targets.index(cell.target.name))
        return InputError(f"{cell.target.name} {cause}", where=where, mend=mend)

    parts: dict[str, Cell] = {}
    for name in single_abi_targets(cell):
        part = cell.catalogue.cell(cell.recipe.name, name)
        if part.driver != "slim" or not cell.recipe.library.jni:
            mend = "remove it, or pin TensorFlow 2.14.1 with `library` in `artifacts` and `jni` left on"
            raise refusal("wraps only the slim driver's JNI libraries", mend)
        if (other := parts.setdefault(part.target.abi, part)) is not part:
            cause = f"can hold one library for {part.target.abi}, not both {other.target.name} and {name}"
            raise refusal(cause, "move one of them to a recipe of its own")
    if not parts:
        raise refusal("has no libraries to hold", "add android-arm64-v8a or others to `targets`")
    return [parts[abi] for abi in sorted(parts)]


def _gather(parts: Sequence[Cell], work: Work) -> Record:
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
