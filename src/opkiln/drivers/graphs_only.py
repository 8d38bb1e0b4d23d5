"""The driver of recipes that want only graphs."""

from opkiln.catalogue.project import Build
from opkiln.drivers.base import Driver
from opkiln.errors import InputError
from opkiln.steps.exported import export_names, used_ops
from opkiln.steps.exports import graphdef_steps
from opkiln.steps.manifest import Evidence, Record
from opkiln.steps.step import Step, Work


def _steps(build: Build) -> list[Step]:
    if not build.recipe.models:
        where = build.recipe.where("artifacts")
        raise InputError("it asks for graphs and lists no models", where=where, mend="add one")
    summary = Step("graphs", _summarise, {"evidence": _evidence(build)}, needs=export_names(build))
    return [*graphdef_steps(build), summary]


def _render(build: Build) -> dict[str, str]:
    raise InputError(
        "this recipe builds only graphs, so there is nothing to render",
        where=build.recipe.where("artifacts"),
        mend="run `opkiln build`, or add `library` to its artifacts",
    )


def _evidence(build: Build) -> Evidence:
    """Only a graph for Linux ran on its own runtime. A phone's was checked against the phone's kernels."""
    return "ran" if build.target.os == "linux" else "built"


def _summarise(work: Work) -> Record:
    return {"evidence": _evidence(work.build), "ops": used_ops(work.build, work.results)}


DRIVER = Driver(_steps, _render, _evidence)
