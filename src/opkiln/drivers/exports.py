"""The export step, which every driver uses, and the driver of recipes that want only graphs.

A model's step publishes <model>.pb. For later steps it leaves <model>.npz, the proof's inputs with the
pinned wheel's outputs, and <model>.json, with its inputs, outputs, ops and dtypes.
"""

import json
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

from opkiln.catalogue.project import Cell
from opkiln.digests import json_text
from opkiln.drivers import Evidence
from opkiln.drivers.models import declared_inputs, model_downloads, model_path, producer_for, producers_of
from opkiln.drivers.steps import Record, Results, Step, Work
from opkiln.errors import InputError, OpkilnError
from opkiln.resources import code

_CODE = (
    "drivers/exports.py",
    "drivers/models.py",
    "export",
    "graphs",
    "verify/compare.py",
    "verify/samples.py",
)
_WORKERS = ("workers/session.py", "workers/keras_to_saved_model.py")


@dataclass(frozen=True)
class Exported:
    """The files that a model's export leaves."""

    graph: Path
    description: Path
    samples: Path

    @classmethod
    def of(cls, results: Results, model: str) -> "Exported":
        result = results[export_name(model)]
        return cls(result.dist / f"{model}.pb", result.path / f"{model}.json", result.path / f"{model}.npz")

    @cached_property
    def facts(self) -> Record:
        facts: Record = json.loads(self.description.read_bytes())
        return facts

    def names(self, side: Literal["inputs", "outputs"]) -> list[str]:
        return [tensor["name"] for tensor in self.facts[side]]


def used_ops(cell: Cell, results: Results) -> list[str]:
    return sorted({op for model in cell.recipe.models for op in Exported.of(results, model).facts["ops"]})


def export_name(model: str) -> str:
    return f"export-{model}"


def export_steps(cell: Cell) -> list[Step]:
    return [_step(cell, name) for name in cell.recipe.models]


def steps(cell: Cell) -> list[Step]:
    exports = export_steps(cell)
    if not exports:
        raise InputError(
            "it asks for graphs and lists no models", where=cell.recipe.where("artifacts"), mend="add one"
        )
    summary = Step(
        "graphs", _summarise, lambda _: {"evidence": evidence(cell)}, needs=[step.name for step in exports]
    )
    return [*exports, summary]


def render(cell: Cell) -> dict[str, str]:
    mend = "run `opkiln build`, or add `library` to its artifacts"
    raise InputError(
        "this recipe builds only graphs, so there is nothing to render",
        where=cell.recipe.where("artifacts"),
        mend=mend,
    )


def evidence(cell: Cell) -> Evidence:
    """A graph for a phone ran in the desktop wheel, and was only checked against the phone's kernels."""
    return "ran" if cell.target.os == "linux" else "built"


def _step(cell: Cell, name: str) -> Step:
    producers = producers_of(cell, name)
    return Step(
        export_name(name),
        partial(_export, name, [release.name for release in producers]),
        partial(_inputs, cell, name),
        containers=list(dict.fromkeys(release.worker for release in (*producers, cell.release))),
        downloads=model_downloads(cell, name),
        publish="graphs" in cell.recipe.artifacts,
    )


def _inputs(cell: Cell, name: str, _: Results) -> dict[str, object]:
    from opkiln.graphs.models import model_files
    from opkiln.graphs.platforms import MOBILE
    from opkiln.graphs.tables import Tables

    path, release = cell.model_file(name), cell.release
    lists = [MOBILE, *([release.slim.index] if release.slim else [])]
    return {
        "model": [name, cell.recipe.models[name], model_files(path) if path else None],
        "samples": cell.model_file(name, "samples"),
        "runtime": [release.tables, release.provides, cell.target.os, cell.target.driver, release.drivers],
        "offload": release.upstream and release.upstream.renderscript,
        "tables": [*Tables(cell.catalogue).paths.values(), *map(cell.catalogue.find, lists)],
        "code": code(*_CODE, *_WORKERS),
    }


def _export(name: str, producers: list[str], work: Work) -> Record:
    from opkiln.export.graph import export_graph
    from opkiln.export.source import load_source
    from opkiln.graphs.runtime import Runtime
    from opkiln.verify.samples import samples_bytes

    cell, model = work.cell, work.cell.recipe.models[name]
    runtime = Runtime(cell.catalogue, cell.release, cell.target)
    inputs, samples = declared_inputs(cell, name), cell.model_file(name, "samples")
    with model_path(work, name) as path:
        try:
            producer = producer_for(cell, name, path, producers)
            source = load_source(
                work.shop, path, producer=producer, inputs=inputs, outputs=model.outputs, samples=samples
            )
            export = export_graph(work.shop, source, runtime, path)
        except OpkilnError as error:
            # A path in the store means nothing to the user, and is gone by now.
            if error.where == str(path) or (model.url and (error.where or "").startswith(str(path))):
                error.where = (
                    f"{cell.recipe.where('models', name)}: {model.path or model.member or model.url}"
                )
            raise
    dtypes = {
        op: sorted({dtype for types in used for dtype in types.values()})
        for op, used in export.kernels.items()
    }
    comparison = export.proof.comparison
    figures = {"max_abs_error": float(f"{comparison.error:.1g}"), "runs": len(export.proof.samples)}
    facts: Record = {
        "inputs": [spec.as_data() for spec in export.signature.inputs],
        "outputs": [spec.as_data() for spec in export.signature.outputs],
        "producer": export.producer,
        "rewrites": [
            {"rule": rule, "nodes": len(nodes)} for rule, nodes in sorted(export.rewrites.nodes.items())
        ],
        "parity": {f"{export.runtime} wheel": figures},
    }
    work.dist.mkdir(exist_ok=True)
    (work.dist / f"{name}.pb").write_bytes(export.graph)
    (work.out / f"{name}.npz").write_bytes(samples_bytes(export.proof.samples))
    handed_on = {"ops": list(dtypes), "kernels": export.kernels}
    (work.out / f"{name}.json").write_text(json_text(facts | handed_on), encoding="utf-8")
    return {
        "models": {name: facts | {"ops": dtypes}},
        "checks": [
            f"{name}.pb gives TensorFlow {export.producer}'s outputs in {export.runtime}'s C++ session"
        ],
        "notes": [runtime.platform.caveat] if runtime.platform and runtime.platform.caveat else [],
    }


def _summarise(work: Work) -> Record:
    return {"evidence": evidence(work.cell), "ops": used_ops(work.cell, work.results)}
