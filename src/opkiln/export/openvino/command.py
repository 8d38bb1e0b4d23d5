"""`opkiln export --format openvino`: convert a model, and publish it only once it is proven."""

import shutil
from dataclasses import asdict
from pathlib import Path

from opkiln.digests import folder_digests, json_text
from opkiln.export.openvino.export import export_openvino
from opkiln.export.request import ModelRequest
from opkiln.store.destinations import Destination, DestinationFolder, has_digest, recorded
from opkiln.workshop import Workshop

MANIFEST = "manifest.json"
#: In the order of writing: a folder with no model.xml is plainly unfinished.
_FILES = ("preprocess.py", "preprocess.json", "mo_input.txt", "model.bin", MANIFEST, "model.xml")


def export_command(shop: Workshop, request: ModelRequest, to: Path) -> str:
    """Export to the folder `to`, with a manifest, and return the text for stdout."""
    inputs = [*request.files(), *shop.catalogue.own_files()]
    _checked_files(to, inputs)
    with shop.store.workdir() as work:
        export, files = export_openvino(shop, request, work / "out"), folder_digests(work / "out")
        facts = {key: value for key, value in asdict(export).items() if value and key != "measured_error"}
        manifest = {"format": "openvino", "evidence": "ran", "files": files, **facts}
        (work / "out" / MANIFEST).write_text(json_text(manifest), encoding="utf-8")
        _publish(work / "out", to, inputs)
    for warning in export.warnings:
        shop.reporter.warn(warning)
    lines = [f"wrote {', '.join(files)} to {to}"]
    if export.columns:
        lines.append(f"columns: {', '.join(export.columns)}")
    for title, entries in (("inputs", export.inputs), ("outputs", export.outputs)):
        lines.append(f"{title}: {', '.join(entry['name'] for entry in entries)}")
    return "\n".join([*lines, f"{export.summary()}: the largest error is {export.measured_error:.1g}"])


def _checked_files(to: Path, inputs: list[Path]) -> dict[str, Destination]:
    """Each file that an export may write. One that is there must be as the earlier export's manifest says."""
    earlier = recorded(to / MANIFEST, "files")
    unfinished = not (to / "model.xml").exists()

    def made(path: Path) -> bool:
        if "model.xml" not in earlier:
            return False
        if path.name == MANIFEST or (unfinished and path.name in earlier):
            return True
        return has_digest(earlier.get(path.name))(path)

    files = {name: Destination(to / name, inputs, made) for name in _FILES}
    for file in files.values():
        file.check()
    return files


def _publish(made: Path, to: Path, inputs: list[Path]) -> None:
    """Copy the export. A new folder appears whole; in an existing one, other files than the export's stay."""
    if not to.exists():
        with DestinationFolder(to, lambda _: ()).replacing() as staged:
            for path in made.iterdir():
                shutil.copyfile(path, staged / path.name)
        return
    files = _checked_files(to, inputs)
    files["model.xml"].delete()
    for name, file in files.items():
        if (made / name).exists():
            file.write((made / name).read_bytes())
        else:
            file.delete()
