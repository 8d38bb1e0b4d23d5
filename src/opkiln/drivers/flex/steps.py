"""The steps of one .tflite model: read and judge it, get its right answers, and prove it with the library."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from opkiln.catalogue.project import Build
from opkiln.catalogue.slim import SlimRelease
from opkiln.drivers.flex.interpreters import CannotLoad, Interpreter
from opkiln.drivers.flex.judge import NEEDS_NONE, judge
from opkiln.drivers.flex.model import read_tflite
from opkiln.drivers.flex.proving import Answers, prove_in, right_answers
from opkiln.drivers.flex.recipe import flex_of
from opkiln.errors import BuildError, InputError, OpkilnError, some
from opkiln.graphs.ir.tables import FOLDER
from opkiln.graphs.support.runtime import Runtime
from opkiln.library.uses import index_of
from opkiln.platforms.base import FLEX_LIBRARY
from opkiln.proof.compare import TOLERANCE
from opkiln.proof.samples import Sample, load_samples, samples_bytes
from opkiln.resources import PACKAGE
from opkiln.steps.exported import Kernels, read_kernels, write_kernels
from opkiln.steps.inputs import Data, ModelSource, UserFiles, recipe_file
from opkiln.steps.manifest import ModelFacts, Record, signature_facts
from opkiln.steps.models import RecipeModel, where_declared
from opkiln.steps.step import Results, Step, Work
from opkiln.store.sources import Download

_MARK = "opkiln/run:0"
_ENTRIES = TypeAdapter(list[int])


@dataclass(frozen=True)
class Lite:
    """One model of a recipe."""

    name: str

    @property
    def read(self) -> str:
        return f"read {self.name}"

    @property
    def answers(self) -> str:
        return f"answers of {self.name}"

    def file(self, results: Results) -> Path:
        return results[self.read].dist / f"{self.name}.tflite"

    def kernels(self, results: Results) -> Kernels:
        return read_kernels(results[self.read])


def read_step(build: Build, model: Lite, release: SlimRelease) -> Step:
    """Reads and judges a model. It starts no container, so what cannot be built is refused at once."""
    declared, path = build.recipe.models[model.name], build.model_file(model.name)
    source = UserFiles(declared.path or "", path, (path,)) if path else None
    files = ModelSource(model.name, source or Download("archive", declared.url or "", declared.sha256))
    given = RecipeModel(build, files, None, ())
    inputs = {
        "model": [files, declared.member],
        "runtime": [build.release, Data(FOLDER), Data(release.index)],
    }
    run, publish = partial(_read, model, given, release), "graphs" in build.recipe.artifacts
    return Step(model.read, run, inputs, downloads=given.downloads, publish=publish)


def answers_step(build: Build, model: Lite) -> Step:
    producer = build.recipe.models[model.name].producer
    where = build.recipe.where("models", model.name, "producer")
    worker = build.catalogue.release(producer, where).worker if producer else flex_of(build).worker
    inputs = {"samples": recipe_file(build, model.name, "samples"), "workers": PACKAGE / "workers"}
    return Step(model.answers, partial(_answers, model, worker), inputs, [model.read], containers=[worker])


def verify_step(build: Build, model: Lite, litert: Interpreter) -> Step:
    tolerance = build.recipe.models[model.name].tolerance or TOLERANCE
    return Step(
        f"verify {model.name}",
        partial(_verify, model, litert, tolerance),
        {"interpreter": litert, "tolerance": tolerance, "workers": PACKAGE / "workers"},
        needs=["library", model.read, model.answers],
        containers=litert.containers,
    )


@contextmanager
def _blaming(build: Build, model: Lite, path: Path) -> Iterator[None]:
    """Have errors about the model name its line in the recipe."""
    try:
        yield
    except OpkilnError as error:
        if error.where == str(path) or (not error.where and error.exit_code < 3):
            error.where = where_declared(build, model.name)
        raise


def _read(model: Lite, given: RecipeModel, release: SlimRelease, work: Work) -> Record:
    build, path = work.build, given.file(work)
    with _blaming(build, model, path):
        lite = read_tflite(path)
        report = judge(lite, Runtime(build.catalogue, build.release), index_of(build, release))
        if not report.runs:
            ops = some({finding.op for finding in report.findings})
            raise BuildError(
                f"no Flex library can run {ops}\n" + "\n".join(f"  {line}" for line in report.causes)
            )
    shutil.copyfile(path, work.dist / f"{model.name}.tflite")
    write_kernels(work, report.kernels)
    parts = {entry.key: entry.signature for entry in lite.entries if entry.key is not None}
    facts: ModelFacts = {**signature_facts(lite.signature, parts), "ops": report.flex_ops}
    notes = [f"{model.name}: {note}" for note in report.notes]
    return {
        "models": {model.name: facts},
        "notes": notes if report.kernels else [f"{model.name} {NEEDS_NONE}"],
    }


def _answers(model: Lite, worker: str, work: Work) -> Record:
    packages = work.shop.lock(worker).packages
    version = next((p.version for p in packages if p.name in ("tensorflow", "tensorflow-cpu")), worker)
    tensorflow = Interpreter(f"TensorFlow {version}'s own interpreter", worker)
    path, samples = model.file(work.results), work.file(model.name, "samples")
    with _blaming(work.build, model, path):
        lite = read_tflite(path)
        given = load_samples(samples, lambda: lite.signature, may_differ=True) if samples else []
        try:
            right = right_answers(work.shop, tensorflow, path, lite, given)
        except CannotLoad as error:
            mend = (
                "if it is damaged, convert it again. If it has a newer builtin op, it cannot be "
                "proven: list its Flex ops under `ops`, in a recipe with `litert` and no models"
            )
            raise InputError(error.message, log=error.log, mend=mend) from None
    # A run may have no inputs, which a file of samples cannot say.
    marked = [Sample({**sample.inputs, _MARK: np.zeros(0)}, sample.outputs) for sample in right.samples]
    (work.out / "samples.npz").write_bytes(samples_bytes(marked))
    (work.out / "entries.json").write_bytes(_ENTRIES.dump_json(list(right.entries)))
    facts: ModelFacts = {"producer": version}
    if right.random:
        facts["random"] = list(right.random)
        facts["unproven"] = [f"{some(right.random)} is random, so only its shape and dtype are compared"]
    if right.still:
        facts.setdefault("unproven", []).append(
            f"no input that was tried moves {some(right.still)}; `samples` may"
        )
    warnings = [f"{model.name} is unproven here: {what}" for what in facts.get("unproven", ())]
    return {"models": {model.name: facts}, "warnings": warnings}


def _verify(model: Lite, litert: Interpreter, tolerance: float, work: Work) -> Record:
    path, result = model.file(work.results), work.results[model.answers]
    facts = result.record["models"][model.name]
    entries = _ENTRIES.validate_json((result.path / "entries.json").read_bytes())
    right = Answers(
        entries, load_samples(result.path / "samples.npz", may_differ=True), facts.get("random", ())
    )
    with _blaming(work.build, model, path):
        built = work.results["library"].dist / FLEX_LIBRARY
        try:
            proof, warnings = prove_in(work.shop, litert, path, read_tflite(path), right, built, tolerance)
        except CannotLoad as error:
            error.mend = "pin a `litert` that is as new as the TensorFlow that converted it"
            raise
    return {
        "evidence": "ran",
        "models": {model.name: {"parity": {f"library in {litert.name}": proof.figures()}}},
        "checks": [
            f"{model.name} in stock {litert.name}, matches TensorFlow {facts['producer']}'s own interpreter"
        ],
        "warnings": [f"{model.name} {warning}" for warning in warnings],
    }
