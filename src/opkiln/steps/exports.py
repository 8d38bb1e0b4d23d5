"""The export step, which every driver uses.

A model's step publishes <model>.pb. For later steps it leaves <model>.npz, the proof's inputs with the
pinned wheel's outputs, and <model>.json, with its inputs, outputs, ops and dtypes.
"""

import json
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

from opkiln.catalogue.project import Build
from opkiln.digests import json_text
from opkiln.errors import OpkilnError
from opkiln.resources import code
from opkiln.steps.models import declared_inputs, model_downloads, model_path, producer_for, producers_of
from opkiln.steps.step import Record, Results, Step, Work

_CODE = (
    "steps/exports.py",
    "steps/models.py",
    "export",
    "graphs",
    "proof",
    "proof/compare.py",
    "proof/samples.py",
)
_WORKERS = ("workers/protocol.py", "workers/session.py", "workers/keras_to_saved_model.py")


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


def used_ops(build: Build, results: Results) -> list[str]:
    return sorted({op for model in build.recipe.models for op in Exported.of(results, model).facts["ops"]})


def export_name(model: str) -> str:
    return f"export-{model}"


def export_steps(build: Build) -> list[Step]:
    return [_step(build, name) for name in build.recipe.models]


def _step(build: Build, name: str) -> Step:
    producers = producers_of(build, name)
    return Step(
        export_name(name),
        partial(_export, name, [release.name for release in producers]),
        partial(_inputs, build, name),
        containers=list(dict.fromkeys(release.worker for release in (*producers, build.release))),
        downloads=model_downloads(build, name),
        publish="graphs" in build.recipe.artifacts,
    )


def _inputs(build: Build, name: str, _: Results) -> dict[str, object]:
    from opkiln.graphs.ir.tables import Tables
    from opkiln.graphs.read.models import model_files
    from opkiln.graphs.support.kernels import MOBILE

    path, release = build.model_file(name), build.release
    lists = [MOBILE, *([release.slim.index] if release.slim else [])]
    return {
        "model": [name, build.recipe.models[name], model_files(path) if path else None],
        "samples": build.model_file(name, "samples"),
        "runtime": [release.tables, release.provides, build.target.os, build.target.driver, release.drivers],
        "offload": release.upstream and release.upstream.renderscript,
        "tables": [*Tables(build.catalogue).paths.values(), *map(build.catalogue.find, lists)],
        "code": code(*_CODE, *_WORKERS),
    }


def _export(name: str, producers: list[str], work: Work) -> Record:
    from opkiln.export.graphdef import export_graphdef
    from opkiln.export.request import ModelRequest
    from opkiln.graphs.support.runtime import Runtime
    from opkiln.proof.samples import samples_bytes

    build, model = work.build, work.build.recipe.models[name]
    runtime = Runtime(build.catalogue, build.release, build.target)
    inputs, samples = declared_inputs(build, name), build.model_file(name, "samples")
    with model_path(work, name) as path:
        try:
            producer = producer_for(build, name, path, producers)
            request = ModelRequest(path, producer, inputs, model.outputs, samples)
            export = export_graphdef(work.shop, request, runtime)
        except OpkilnError as error:
            # A path in the store means nothing to the user, and is gone by now.
            if error.where == str(path) or (model.url and (error.where or "").startswith(str(path))):
                error.where = (
                    f"{build.recipe.where('models', name)}: {model.path or model.member or model.url}"
                )
            raise
    dtypes = {
        op: sorted({dtype for types in used for dtype in types.values()})
        for op, used in export.kernels.items()
    }
    facts: Record = {
        "inputs": [spec.as_data() for spec in export.signature.inputs],
        "outputs": [spec.as_data() for spec in export.signature.outputs],
        "producer": export.producer,
        "rewrites": [
            {"rule": rule, "nodes": len(nodes)} for rule, nodes in sorted(export.rewrites.nodes.items())
        ],
        "parity": {f"{export.runtime} wheel": export.proof.figures()},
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
        "notes": runtime.caveats,
    }
