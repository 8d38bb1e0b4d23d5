"""Start a project around a model. Nothing that exists is overwritten."""

import os
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import jinja2
import yaml

from opkiln.assist.schemas import json_schema
from opkiln.catalogue.recipe import DEFAULT_LITERT
from opkiln.digests import json_text
from opkiln.drivers.flex.judge import FlexReport
from opkiln.drivers.flex.model import is_tflite
from opkiln.errors import InputError, suggest
from opkiln.export.source import model_signature, no_outputs, own_signatures
from opkiln.graphs.read.models import ModelFile, read_model
from opkiln.pipeline.tflite import check_tflite
from opkiln.resources import DATA
from opkiln.store.destinations import create
from opkiln.workshop import Workshop

DEFAULT_TENSORFLOW = "2.14.1"
WORKFLOWS = {
    "github": {".github/workflows/opkiln.yml": "github.yml"},
    "gitlab": {".gitlab-ci.yml": "gitlab.yml", ".gitlab/opkiln-build.yml": "gitlab-build.yml"},
}


@dataclass(frozen=True)
class Started:
    recipe: str
    written: list[str]
    kept: list[str]
    """Files that were already there."""
    notes: list[str]


def start_project(
    shop: Workshop,
    model: Path,
    *,
    tensorflow: str | None = None,
    producer: str | None = None,
    name: str | None = None,
    ci: str | None = None,
) -> Started:
    root = shop.catalogue.root
    release = shop.catalogue.release(tensorflow or DEFAULT_TENSORFLOW)
    producer = producer and shop.catalogue.release(producer).name
    if ci and ci.lower() not in WORKFLOWS:
        raise InputError(f'--ci cannot be "{ci}"', mend=suggest(ci, WORKFLOWS))
    # A bad model is the first thing to hear about.
    opened = check_tflite(shop.catalogue, model, release.name) if is_tflite(model) else read_model(model)
    relative = _relative(model, root)
    name = slug(name or (Path(os.path.abspath(model)).name if model.is_dir() else model.stem))
    if existing := shop.catalogue.files("recipes", own=True).get(name):
        raise InputError(
            "this recipe already exists, and init overwrites nothing",
            where=shop.catalogue.label(existing),
            mend="edit it, or give another --name",
        )
    values = {"tensorflow": release.name, "name": name, "path": relative, "producer": producer}
    notes = []
    if isinstance(opened, FlexReport):
        recipe = _recipe("flex.yaml.j2", litert=DEFAULT_LITERT, **values)
        if not (opened.runs and opened.kernels):
            notes.append(opened.text(model))
    else:
        recipe = _recipe(
            "recipe.yaml.j2",
            library="linux" in release.drivers,
            **_ends(shop, model, opened, producer),
            **values,
        )
    files = {
        f"recipes/{name}.yaml": recipe,
        "schemas/recipe.json": json_text(json_schema("recipe")),
        ".gitignore": "/dist/\n",
    }
    if ci:
        for path, template in WORKFLOWS[ci.lower()].items():
            files[path] = (DATA / "ci" / template).read_text(encoding="utf-8")
    written = [path for path, text in files.items() if create(root / path, text.encode())]
    if relative.startswith("../"):
        notes.append("the model lies outside this folder; move it in for others and CI to build it")
    ignored = root / ".gitignore"
    if not ignored.is_file() or b"dist" not in ignored.read_bytes():
        notes.append("add /dist/ to your .gitignore")
    return Started(name, written, [path for path in files if path not in written], notes)


def _ends(shop: Workshop, path: Path, opened: ModelFile, producer: str | None) -> dict[str, object]:
    """What a recipe says of a model's signatures, inputs and outputs."""
    parts, signature = own_signatures(shop, path), model_signature(shop, path, producer)
    if len(parts) == 1 and list(parts.values()) != [signature]:
        parts = {}  # In a model of TensorFlow 1, naming its signature would rename its tensors.
    if not signature.outputs and not parts:
        raise no_outputs(
            opened,
            "cut it first with `opkiln export --input TENSOR --output TENSOR`, and start from the result",
        )
    inputs = [{k: v for k, v in spec.as_data().items() if v is not None} for spec in signature.inputs]
    return {"signatures": parts, "inputs": inputs, "outputs": signature.output_names}


def _recipe(template: str, **values: object) -> str:
    environment = jinja2.Environment(trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"quoted": lambda text: _yaml(text, '"'), "flow": _yaml}
    return environment.from_string((DATA / "templates" / template).read_text()).render(values)


def slug(text: str) -> str:
    """A name that is safe in paths, labels and CI: "Modèle final" gives "modele-final"."""
    letters = "".join(
        c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c)
    )
    return "-".join(re.findall(r"[a-z0-9_]+", letters))[:60].rstrip("-") or "model"


def _relative(model: Path, root: Path) -> str:
    path = os.path.relpath(model.parent.resolve() / model.name, root)
    if re.search(r"[\\\ud800-\udfff]", path):
        raise InputError(
            "the model's path holds a backslash or is not UTF-8", where=ascii(path), mend="rename it"
        )
    return path


def _yaml(value: object, style: str | None = None) -> str:
    text = yaml.safe_dump(
        value, default_style=style, default_flow_style=True, allow_unicode=True, width=10**6
    )
    return text.strip()
