"""The driver of recipes that want only graphs."""

from opkiln.catalogue.project import Build
from opkiln.drivers import Evidence
from opkiln.errors import InputError
from opkiln.steps.exports import export_steps, used_ops
from opkiln.steps.step import Record, Step, Work


def steps(build: Build) -> list[Step]:
    exports = export_steps(build)
    if not exports:
        raise InputError(
            "it asks for graphs and lists no models", where=build.recipe.where("artifacts"), mend="add one"
        )
    summary = Step(
        "graphs", _summarise, lambda _: {"evidence": evidence(build)}, needs=[step.name for step in exports]
    )
    return [*exports, summary]


def render(build: Build) -> dict[str, str]:
    mend = "run `opkiln build`, or add `library` to its artifacts"
    raise InputError(
        "this recipe builds only graphs, so there is nothing to render",
        where=build.recipe.where("artifacts"),
        mend=mend,
    )


def evidence(build: Build) -> Evidence:
    """A graph for a phone ran in the desktop wheel, and was only checked against the phone's kernels."""
    return "ran" if build.target.os == "linux" else "built"


def _summarise(work: Work) -> Record:
    return {"evidence": evidence(work.build), "ops": used_ops(work.build, work.results)}
