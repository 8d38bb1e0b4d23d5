"""The export step, which every driver uses, and the driver of recipes that want only graphs.

A model's step publishes <model>.pb. For later steps it leaves <model>.npz, the proof's inputs with the
pinned wheel's outputs, and <model>.json, with its inputs, outputs, ops and dtypes.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal
from urllib.parse import urlsplit

from opkiln.catalogue.project import Cell
from opkiln.catalogue.release import Release
from opkiln.digests import json_text
from opkiln.drivers import Evidence
from opkiln.drivers.steps import Record, Results, Step, Work
from opkiln.errors import InputError, OpkilnError, suggest
from opkiln.resources import code
from opkiln.store.sources import Download
from opkiln.store.unpack import unpack

if TYPE_CHECKING:
    from opkiln.graphs.signature import TensorSpec

_CODE = ("drivers/exports.py", "export", "graphs", "verify/compare.py", "verify/samples.py")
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


@contextmanager
def model_path(work: Work, name: str) -> Iterator[Path]:
    """A recipe's model on disk: the project's file, or the download, unpacked if it is an archive."""
    model = work.cell.recipe.models[name]
    if path := work.cell.model_file(name):
        yield path
        return
    (download,) = model_downloads(work.cell, name)
    if not model.member:
        yield work.shop.fetch(download)
        return
    with work.shop.store.workdir() as folder:
        unpack(work.shop.fetch(download), folder, label=download.path)
        path = folder / model.member
        if not path.resolve().is_relative_to(folder.resolve()) or not (
            path.exists() or Path(f"{path}.index").exists()
        ):
            members = [str(file.relative_to(folder)) for file in folder.rglob("*")]
            where = work.cell.recipe.where("models", name, "member")
            raise InputError(
                f'the archive has no "{model.member}"', where=where, mend=suggest(model.member, members[:50])
            )
        yield path


def declared_inputs(cell: Cell, name: str) -> "list[TensorSpec]":
    from opkiln.graphs.signature import TensorSpec
    from opkiln.graphs.tensors import dtype_number

    specs = []
    for tensor, given in cell.recipe.models[name].inputs.items():
        dtype = dtype_number(given.dtype) if given.dtype else 0
        if dtype is None:
            where = cell.recipe.where("models", name, "inputs", tensor, "dtype")
            common = ("float32", "float16", "float64", "int32", "int64", "uint8", "bool", "string")
            raise InputError(
                f'there is no dtype "{given.dtype}"', where=where, mend=suggest(given.dtype or "", common)
            )
        specs.append(TensorSpec(tensor, dtype, given.shape))
    return specs


def model_downloads(cell: Cell, name: str) -> list[Download]:
    model = cell.recipe.models[name]
    return [Download("archive", model.url, model.sha256)] if model.url else []


def _step(cell: Cell, name: str) -> Step:
    producers = _producers(cell, name)
    return Step(
        export_name(name),
        partial(_export, name, [release.name for release in producers]),
        partial(_inputs, cell, name),
        containers=list(dict.fromkeys(release.worker for release in (*producers, cell.release))),
        downloads=model_downloads(cell, name),
        publish="graphs" in cell.recipe.artifacts,
    )


def _producers(cell: Cell, name: str) -> list[Release]:
    """The releases that may have to load a model. A step must name its containers before it downloads."""
    from opkiln.export.producers import choose_producer, download_producers
    from opkiln.graphs.models import read_model

    path, model = cell.model_file(name), cell.recipe.models[name]
    if model.producer:
        return [cell.catalogue.release(model.producer)]
    if path:
        return [choose_producer(cell.catalogue, read_model(path))]
    return download_producers(cell.catalogue, model.member or urlsplit(model.url or "").path)


def _producer(cell: Cell, name: str, path: Path, declared: list[str]) -> str:
    """Any release that is new enough loads a graph, but Keras 2 and 3 do not read each other's files."""
    from opkiln.export.producers import choose_producer
    from opkiln.graphs.models import read_model

    given = cell.recipe.models[name]
    if given.path or given.producer:
        return declared[0]
    model = read_model(path)
    needed = choose_producer(cell.catalogue, model).name if model.graph is None else declared[0]
    if needed not in declared:
        cause = f"this Keras model needs TensorFlow {needed}, which its address does not show"
        raise InputError(cause, where=str(path), mend=f'add `producer: "{needed}"`')
    return needed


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
            producer = _producer(cell, name, path, producers)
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
