"""The phone demos' assets: a graph, what the app must know about it, its labels and a picture."""

import struct
from dataclasses import dataclass, field

import numpy as np

from opkiln.catalogue.project import Build
from opkiln.errors import InputError
from opkiln.graphs.ir.tensors import Array
from opkiln.steps.exported import Exported
from opkiln.steps.inputs import recipe_file
from opkiln.steps.step import Work

_PICTURES = (b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff")


class NoClassifier(Exception):
    """Says why a model is not one that the demo can show."""


@dataclass(frozen=True)
class Demo:
    model: str
    assets: dict[str, bytes]
    warnings: list[str] = field(default_factory=list)


def demo_inputs(build: Build) -> dict[str, object]:
    """What `make_demo` reads besides the exported graph."""
    return {
        name: [model.image, recipe_file(build, name, "labels"), recipe_file(build, name, "picture")]
        for name, model in build.recipe.models.items()
    }


def first_classifier(work: Work) -> tuple[Demo | None, list[str]]:
    """The demo of the recipe's first image classifier, and why each model before it is none."""
    reasons: list[str] = []
    for model in work.build.recipe.models:
        try:
            return make_demo(work, Exported.of(work.results, model)), reasons
        except NoClassifier as reason:
            reasons.append(f"{model} is no image classifier: {reason}")
    return None, reasons


def make_demo(work: Work, exported: Exported) -> Demo:
    model = exported.model
    if len(exported.tensors("inputs")) != 1:
        raise NoClassifier("it needs more than one picture to run")
    (source,), sample = exported.tensors("inputs"), exported.samples()[0]
    pixels = sample.inputs[source["name"]]
    if pixels.ndim != 4 or pixels.shape[3] not in (1, 3) or source["dtype"] not in ("float32", "uint8"):
        raise NoClassifier("its input is not float32 or uint8 [batch, height, width, 1 or 3]")
    if source["shape"] and source["shape"][0] not in (None, 1):
        raise NoClassifier(f"it takes {source['shape'][0]} pictures at a time")
    outputs = [(spec["name"], sample.outputs[spec["name"]]) for spec in exported.tensors("outputs")]
    scored = [(name, array.shape[-1]) for name, array in outputs if _is_scores(array, len(pixels))]
    if not scored:
        raise NoClassifier("none of its outputs is float32 [batch, classes]")
    (output, classes), image = scored[0], work.build.recipe.models[model].image
    mean, std = (0.0, 1.0) if source["dtype"] == "uint8" else (image.mean, image.std)
    labels, warnings = _labels(work, model, classes)
    properties = {
        "input": source["name"],
        "dtype": source["dtype"],
        "output": output,
        "mean": mean,
        "std": std,
    }
    properties |= dict(zip(("height", "width", "channels"), pixels.shape[1:], strict=True))
    assets = {
        "model.pb": exported.graph.read_bytes(),
        "model.properties": "".join(f"{key}={value}\n" for key, value in properties.items()).encode(),
        "labels.txt": "".join(f"{label}\n" for label in labels).encode(),
        "picture": _own_picture(work, model) or bitmap(pixels[0].astype(float) * std + mean),
    }
    return Demo(model, assets, warnings)


def bitmap(pixels: Array) -> bytes:
    """A BMP file of [height, width, 1 or 3] values in 0..255. Unlike a PNG's, its bytes depend on no zlib."""
    height, width, _ = pixels.shape
    colours = np.broadcast_to(np.clip(np.rint(np.nan_to_num(pixels)), 0, 255), (height, width, 3))
    rows = colours[::-1, :, ::-1].astype(np.uint8).reshape(height, -1)
    body = np.pad(rows, ((0, 0), (0, -width * 3 % 4))).tobytes()
    return struct.pack("<2sI4xIIiiHH24x", b"BM", 54 + len(body), 54, 40, width, height, 1, 24) + body


def _is_scores(array: Array, batch: int) -> bool:
    return array.dtype == np.float32 and array.ndim > 1 and array.size == batch * array.shape[-1]


def _labels(work: Work, model: str, classes: int) -> tuple[list[str], list[str]]:
    """A label for each class, and any warning. Some published models have more outputs than labels."""
    path, given = work.build.model_file(model, "labels"), work.labels(model)
    labels = given[:classes] + [f"class {number}" for number in range(len(given), classes)]
    if path is None or len(given) == classes:
        return labels, []
    return labels, [f"{model} scores {classes} classes, but {path.name} names {len(given)}"]


def _own_picture(work: Work, model: str) -> bytes | None:
    picture = work.file(model, "picture")
    if picture is None:
        return None
    data = picture.read_bytes()
    if not data.startswith(_PICTURES):
        raise InputError(
            f"{picture.name} is not a PNG or JPEG file",
            where=work.build.recipe.where("models", model, "picture"),
            mend="save it as one; older Android reads no HEIC or AVIF",
        )
    return data
