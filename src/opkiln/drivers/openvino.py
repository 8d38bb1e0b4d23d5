"""The driver of OpenVINO targets: each model is converted and proven, and no library is built."""

from functools import partial

from opkiln.catalogue.project import Build
from opkiln.drivers import Evidence
from opkiln.errors import InputError
from opkiln.export.openvino import column_models, converter
from opkiln.export.openvino.export import export_openvino
from opkiln.export.openvino.loading.servable import has_columns
from opkiln.export.request import ModelRequest
from opkiln.graphs.read.models import model_files, read_model
from opkiln.resources import code
from opkiln.steps.models import declared_inputs, model_downloads, model_path, producer_for, producers_of
from opkiln.steps.step import Record, Results, Step, Work

_CODE = (
    "steps/models.py",
    "drivers/openvino.py",
    "export",
    "graphs",
    "proof",
    "proof/compare.py",
    "proof/samples.py",
    "workers",
)


def steps(build: Build) -> list[Step]:
    if not build.recipe.models:
        where = build.recipe.where("targets")
        raise InputError(
            f"{build.target.name} converts models, and there are none", where=where, mend="add one"
        )
    return [_step(build, name) for name in build.recipe.models]


def render(build: Build) -> dict[str, str]:
    raise InputError(
        f"{build.target.name} uses no Bazel, so there is nothing to render",
        where=build.recipe.where("targets"),
        mend="run `opkiln build`",
    )


def evidence(build: Build) -> Evidence:
    return "ran"


def _step(build: Build, name: str) -> Step:
    declared, path = build.recipe.models[name], build.model_file(name)
    model = read_model(path) if path else None
    has_features = model and has_columns(model, list(declared.inputs), build.model_file(name, "samples"))
    producers = [] if has_features else producers_of(build, name)
    # What a download holds is not known until it is here.
    workers = [release.worker for release in producers]
    workers += [column_models.TENSORFLOW] if has_features or not model else []
    return Step(
        f"openvino-{name}",
        partial(_convert, name, [release.name for release in producers]),
        partial(_inputs, build, name),
        containers=[*dict.fromkeys(workers), converter.CONTAINER],
        downloads=model_downloads(build, name),
    )


def _inputs(build: Build, name: str, _: Results) -> dict[str, object]:
    path = build.model_file(name)
    return {
        "model": [name, build.recipe.models[name], model_files(path) if path else None],
        "samples": build.model_file(name, "samples"),
        "folder": _folder(build, name),
        "code": code(*_CODE),
    }


def _folder(build: Build, name: str) -> str:
    return name if len(build.recipe.models) > 1 else ""


def _convert(name: str, producers: list[str], work: Work) -> Record:
    build = work.build
    with model_path(work, name) as path:
        producer = producer_for(build, name, path, producers) if producers else None
        outputs, samples = build.recipe.models[name].outputs, build.model_file(name, "samples")
        request = ModelRequest(path, producer, declared_inputs(build, name), outputs, samples)
        export = export_openvino(work.shop, request, work.dist / _folder(build, name))
    facts = {
        key: getattr(export, key)
        for key in ("columns", "inputs", "outputs", "precision")
        if getattr(export, key)
    }
    version = export.versions["openvino"]
    return {
        "evidence": evidence(build),
        "checks": [f"{name}: {export.summary()}"],
        "models": {name: facts | {"parity": {f"OpenVINO {version}": export.parity}}},
        "versions": {"openvino": version},
    }
