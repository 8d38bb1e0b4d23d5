"""The driver of OpenVINO targets: each model is converted and proven, and no library is built."""

from functools import partial

from opkiln.catalogue.project import Build
from opkiln.drivers.base import Driver
from opkiln.errors import InputError
from opkiln.export.openvino import column_models, converter
from opkiln.export.openvino.export import export_openvino
from opkiln.export.openvino.loading.servable import has_columns
from opkiln.export.request import ModelRequest
from opkiln.steps.exports import export_step
from opkiln.steps.manifest import ModelFacts, Record
from opkiln.steps.models import open_model
from opkiln.steps.step import Step, Work


def _steps(build: Build) -> list[Step]:
    if not build.recipe.models:
        where = build.recipe.where("targets")
        raise InputError(
            f"{build.target.name} converts models, and there are none", where=where, mend="add one"
        )
    return [_step(build, name) for name in build.recipe.models]


def _render(build: Build) -> dict[str, str]:
    raise InputError(
        f"{build.target.name} uses no Bazel, so there is nothing to render",
        where=build.recipe.where("targets"),
        mend="run `opkiln build`",
    )


def _step(build: Build, name: str) -> Step:
    model, opened = open_model(build, name)
    samples = model.samples.path if model.samples else None
    has_features = opened and has_columns(opened, list(build.recipe.models[name].inputs), samples)
    containers = [] if has_features else [release.worker for release in model.producers]
    place = name if len(build.recipe.models) > 1 else ""
    inputs: dict[str, object] = {"folder": place}
    if has_features or not opened:  # What a download holds is not known until it is here.
        containers.append(column_models.TENSORFLOW)
        inputs["loader of columns"] = build.catalogue.release(column_models.RELEASE)
    return export_step(model, partial(_convert, name, place), inputs, [*containers, converter.CONTAINER])


def _convert(name: str, place: str, request: ModelRequest, work: Work) -> Record:
    export = export_openvino(work.shop, request, work.dist / place)
    version = export.versions["openvino"]
    facts: ModelFacts = {
        "inputs": export.inputs,
        "outputs": export.outputs,
        "precision": export.precision,
        "parity": {f"OpenVINO {version}": export.parity},
    }
    if export.columns:
        facts["columns"] = list(export.columns)
    return {
        "evidence": "ran",
        "checks": [f"{name}: {export.summary()}"],
        "warnings": [f"{name}: {warning}" for warning in export.warnings],
        "models": {name: facts},
        "versions": {"openvino": version},
    }


DRIVER = Driver(_steps, _render, lambda _: "ran")
