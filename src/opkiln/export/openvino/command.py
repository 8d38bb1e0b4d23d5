"""`opkiln export --format openvino`: convert a model, and publish it only once it is proven."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

from opkiln.digests import folder_digests, json_text
from opkiln.errors import InputError
from opkiln.export.openvino.export import export_openvino
from opkiln.export.request import ModelRequest
from opkiln.store.files import replacing, write_whole
from opkiln.workshop import Workshop

MANIFEST = "manifest.json"
#: In the order of writing: a folder with no model.xml is plainly unfinished.
_FILES = ("preprocess.py", "preprocess.json", "mo_input.txt", "model.bin", MANIFEST, "model.xml")


def export_command(shop: Workshop, request: ModelRequest, to: Path) -> str:
    """Export to the folder `to`, with a manifest, and return the text for stdout."""
    _check_destination(to)
    with shop.store.workdir() as work:
        export, files = export_openvino(shop, request, work / "out"), folder_digests(work / "out")
        facts = {key: value for key, value in asdict(export).items() if value}
        manifest = {"format": "openvino", "evidence": "ran", "files": files, **facts}
        (work / "out" / MANIFEST).write_text(json_text(manifest), encoding="utf-8")
        _publish(work / "out", to)
    lines = [f"wrote {', '.join(files)} to {to}"]
    if export.columns:
        lines.append(f"columns: {', '.join(export.columns)}")
    for title, entries in (("inputs", export.inputs), ("outputs", export.outputs)):
        lines.append(f"{title}: {', '.join(entry['name'] for entry in entries)}")
    return "\n".join([*lines, export.summary()])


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
    """Copy the export to `to`. A new folder appears whole; in an existing one, other files stay."""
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
