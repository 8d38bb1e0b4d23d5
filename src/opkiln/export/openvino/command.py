"""`opkiln export --format openvino`: convert a model, and publish it only once it is proven."""

import json
import shutil
from pathlib import Path
from typing import Any

from opkiln.digests import folder_digests, json_text
from opkiln.errors import InputError, suggest
from opkiln.export.openvino.converter import TOLERANCES
from opkiln.export.openvino.estimators import export_columns
from opkiln.export.openvino.servable import has_columns, open_model
from opkiln.export.openvino.tensor_models import export_tensors
from opkiln.export.request import ModelRequest
from opkiln.graphs.read.models import blaming, read_model
from opkiln.store.files import replacing, write_whole
from opkiln.workshop import Workshop

MANIFEST = "manifest.json"
#: In the order of writing: a folder with no model.xml is plainly unfinished.
_FILES = ("preprocess.py", "preprocess.json", "mo_input.txt", "model.bin", MANIFEST, "model.xml")


def export_command(shop: Workshop, request: ModelRequest, to: Path) -> str:
    """Returns the text for stdout."""
    _check_destination(to)
    with shop.store.workdir() as folder:
        record = export_model(shop, request, folder)
        manifest = {
            "format": "openvino",
            "evidence": "ran",
            "files": folder_digests(folder / "out"),
            **record,
        }
        (folder / "out" / MANIFEST).write_text(json_text(manifest), encoding="utf-8")
        _publish(folder / "out", to)
    lines = [f"wrote {', '.join(manifest['files'])} to {to}"]
    for title in ("columns", "inputs", "outputs"):
        names = [entry if isinstance(entry, str) else entry["name"] for entry in record.get(title, ())]
        lines += [f"{title}: {', '.join(names)}"] if names else []
    return "\n".join([*lines, summary(record)])


def export_model(shop: Workshop, request: ModelRequest, folder: Path) -> dict[str, Any]:
    """Leave the proven files in folder/out, and return their description."""
    path, samples, precision = request.path, request.samples, request.precision.lower()
    if precision not in TOLERANCES:
        raise InputError(f'there is no precision "{precision}"', mend=suggest("", TOLERANCES))
    if samples and not samples.is_file():
        raise InputError("there is no such file", where=str(samples), mend="give a CSV, .npz or .npy file")
    model = read_model(path)
    names = [entry if isinstance(entry, str) else entry.name for entry in request.inputs]
    if has_columns(model, names, samples):
        with blaming(path):
            servable = open_model(model, names, request.outputs)
        record = export_columns(shop, servable, folder, samples=samples, precision=precision)
    else:
        record = export_tensors(shop, request, folder, precision)
    return record | {"precision": precision}


def summary(record: dict[str, Any]) -> str:
    parity = record["parity"]
    counts = {"sample_rows": "sample rows", "generated_rows": "generated rows", "runs": "runs"}
    cases = " and ".join(f"{parity[key]} {words}" for key, words in counts.items() if parity.get(key))
    scale = f", in answers up to {parity['largest_answer']:.3g}" if parity["largest_answer"] > 1 else ""
    return (
        f"OpenVINO {record['versions']['openvino']} agrees with TensorFlow on {cases}: "
        f"the largest error is {parity['max_abs_error']:.2g}{scale}"
    )


def _check_destination(to: Path) -> None:
    if to.exists() and not to.is_dir():
        raise InputError(
            "this is a file, and the export is a folder", where=str(to), mend="give --to a folder"
        )
    try:
        if json.loads((to / MANIFEST).read_bytes())["format"] == "openvino":
            return
    except (OSError, ValueError, KeyError, TypeError):
        pass
    if clashes := [name for name in _FILES if (to / name).exists()]:
        raise InputError(
            f"this folder has a {clashes[0]} that opkiln did not export",
            where=str(to),
            mend="move it away, or give --to another folder",
        )


def _publish(made: Path, to: Path) -> None:
    """A new folder appears whole. In an existing one, files that are not the export's stay."""
    if not to.exists():
        with replacing(to.resolve()) as staged:
            shutil.copytree(made, staged, dirs_exist_ok=True)
        return
    (to / "model.xml").unlink(missing_ok=True)
    for name in _FILES:
        if (made / name).exists():
            write_whole(to / name, (made / name).read_bytes())
        else:
            (to / name).unlink(missing_ok=True)
