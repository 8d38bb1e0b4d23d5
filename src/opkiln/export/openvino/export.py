"""Export a model in OpenVINO's format, and prove it against TensorFlow."""

import shutil
from pathlib import Path

from opkiln.errors import InputError
from opkiln.export.openvino.column_models import export_columns
from opkiln.export.openvino.lines import require_plain_file
from opkiln.export.openvino.loading.servable import has_columns, open_model
from opkiln.export.openvino.result import OpenVinoExport
from opkiln.export.openvino.tensor_models import export_tensors
from opkiln.export.openvino.tolerance import tolerance_of
from opkiln.export.request import ModelRequest
from opkiln.graphs.read.models import blaming, read_model
from opkiln.workshop import Workshop


def export_openvino(shop: Workshop, request: ModelRequest, folder: Path) -> OpenVinoExport:
    """Put model.xml and the files that go with it in `folder`, once they are proven."""
    tolerance_of(request)  # It refuses int8 before any work is done.
    if len(set(request.signatures)) > 1:
        raise InputError("an OpenVINO model has one signature", mend="export each as a model of its own")
    if request.samples:
        require_plain_file(request.samples, "give a CSV, .npz or .npy file")
    model = read_model(request.path)
    names = [entry if isinstance(entry, str) else entry.name for entry in request.inputs]
    with shop.store.workdir() as work:
        (work / "out").mkdir()
        if has_columns(model, names, request.samples):
            with blaming(request.path):
                servable = open_model(model, names, request.outputs, request.vocabularies, request.signatures)
            export = export_columns(shop, request, servable, work)
        else:
            export = export_tensors(shop, request, work)
        shutil.copytree(work / "out", folder, copy_function=shutil.move, dirs_exist_ok=True)
    return export
