"""The demo app's folder Model/: a graph, its tensors' names, a sample, and for a classifier a picture."""

import shutil
from collections.abc import Callable
from pathlib import Path

from opkiln.graphs.ir.tensors import Array
from opkiln.platforms.apple.xcode import MODEL
from opkiln.platforms.demo_assets import first_classifier
from opkiln.proof.samples import Feeds
from opkiln.steps.exported import Exported
from opkiln.steps.step import Work

Encode = Callable[[Array], bytes]
"""An input as the app's runtime reads it."""


def bundle_model(work: Work, encode: Encode) -> list[str]:
    """Publish the first image classifier, or else the first model. Returns warnings."""
    demo, _ = first_classifier(work)
    model = demo.model if demo else next(iter(work.build.recipe.models))
    write_model(Exported.of(work.results, model), work.dist / MODEL, encode)
    if not demo:
        return []
    for file, data in demo.assets.items():
        (work.dist / MODEL / file).write_bytes(data)
    return demo.warnings


def write_model(exported: Exported, folder: Path, encode: Encode) -> None:
    write_inputs(exported, exported.samples()[0].inputs, folder, encode)
    shutil.copyfile(exported.graph, folder / "model.pb")
    for side, tensors in (("inputs", exported.tensors("inputs")), ("outputs", exported.tensors("outputs"))):
        (folder / f"{side}.txt").write_text("".join(f"{tensor['name']}\n" for tensor in tensors), "utf-8")


def write_inputs(exported: Exported, inputs: Feeds, folder: Path, encode: Encode) -> None:
    folder.mkdir(parents=True)
    for index, tensor in enumerate(exported.tensors("inputs")):
        (folder / f"input{index}").write_bytes(encode(inputs[tensor["name"]]))
