"""The driver of OpenVINO targets: each model is converted and proven, and no library is built."""

import shutil
from functools import partial

from opkiln.catalogue.project import Cell
from opkiln.drivers import Evidence
from opkiln.drivers.models import declared_inputs, model_downloads, model_path, producer_for, producers_of
from opkiln.drivers.steps import Record, Results, Step, Work
from opkiln.errors import InputError
from opkiln.graphs.models import model_files, read_model
from opkiln.openvino import converter, estimators
from opkiln.openvino.command import export_model, summary
from opkiln.openvino.servable import has_columns
from opkiln.resources import code

_CODE = (
    "drivers/models.py",
    "drivers/openvino.py",
    "openvino",
    "export",
    "graphs",
    "verify/compare.py",
    "verify/samples.py",
    "workers",
)


def steps(cell: Cell) -> list[Step]:
    if not cell.recipe.models:
        where = cell.recipe.where("targets")
        raise InputError(
            f"{cell.target.name} converts models, and there are none", where=where, mend="add one"
        )
    return [_step(cell, name) for name in cell.recipe.models]


def render(cell: Cell) -> dict[str, str]:
    raise InputError(
        f"{cell.target.name} uses no Bazel, so there is nothing to render",
        where=cell.recipe.where("targets"),
        mend="run `opkiln build`",
    )


def evidence(cell: Cell) -> Evidence:
    return "ran"


def _step(cell: Cell, name: str) -> Step:
    declared, path = cell.recipe.models[name], cell.model_file(name)
    model = read_model(path) if path else None
    has_features = model and has_columns(model, list(declared.inputs), cell.model_file(name, "samples"))
    producers = [] if has_features else producers_of(cell, name)
    # What a download holds is not known until it is here.
    workers = [release.worker for release in producers]
    workers += [estimators.TENSORFLOW] if has_features or not model else []
    return Step(
        f"openvino-{name}",
        partial(_convert, name, [release.name for release in producers]),
        partial(_inputs, cell, name),
        containers=[*dict.fromkeys(workers), converter.CONTAINER],
        downloads=model_downloads(cell, name),
    )


def _inputs(cell: Cell, name: str, _: Results) -> dict[str, object]:
    path = cell.model_file(name)
    return {
        "model": [name, cell.recipe.models[name], model_files(path) if path else None],
        "samples": cell.model_file(name, "samples"),
        "folder": _folder(cell, name),
        "code": code(*_CODE),
    }


def _folder(cell: Cell, name: str) -> str:
    return name if len(cell.recipe.models) > 1 else ""


def _convert(name: str, producers: list[str], work: Work) -> Record:
    cell = work.cell
    with model_path(work, name) as path, work.shop.store.workdir() as folder:
        record = export_model(
            work.shop,
            path,
            folder,
            producer=producer_for(cell, name, path, producers) if producers else None,
            inputs=declared_inputs(cell, name),
            outputs=cell.recipe.models[name].outputs,
            samples=cell.model_file(name, "samples"),
        )
        shutil.copytree(folder / "out", work.dist / _folder(cell, name), dirs_exist_ok=True)
    facts = {key: record[key] for key in ("columns", "inputs", "outputs", "precision") if key in record}
    version = record["versions"]["openvino"]
    return {
        "evidence": evidence(cell),
        "checks": [f"{name}: {summary(record)}"],
        "models": {name: facts | {"parity": {f"OpenVINO {version}": record["parity"]}}},
        "versions": {"openvino": version},
    }
