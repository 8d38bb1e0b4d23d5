"""Samples and vocabularies that never end are refused before any container starts."""

import os
import shutil

import pytest
from openvino_support import DATA

from opkiln.errors import InputError
from opkiln.export.openvino.export import export_openvino
from opkiln.export.openvino.loading.servable import open_model
from opkiln.export.openvino.preprocess.cells import Column
from opkiln.export.openvino.rows.given import read_csv
from opkiln.export.request import ModelRequest
from opkiln.graphs.read.models import read_model


def device(path):
    path.symlink_to("/dev/zero")


def endless_line(path):
    path.write_text("age\n")
    os.truncate(path, 2**36)  # Sparse: it takes no room.


KINDS = [(device, "plain file"), (os.mkfifo, "plain file"), (endless_line, "line is longer")]


@pytest.mark.parametrize(("make", "cause"), KINDS)
def test_as_rows(tmp_path, make, cause):
    make(tmp_path / "rows.csv")
    with pytest.raises(InputError, match=cause) as caught:
        list(read_csv(tmp_path / "rows.csv", [Column("age", "float32")]))
    assert "rows.csv" in caught.value.where


@pytest.mark.parametrize("make", [device, os.mkfifo])
def test_as_the_samples_of_an_export(shop, tmp_path, make):
    make(tmp_path / "rows")
    with pytest.raises(InputError, match="not a plain file"):
        export_openvino(shop, ModelRequest(DATA.parent / "vocab_ckpt", samples=tmp_path / "rows"), tmp_path)


@pytest.mark.parametrize(("make", "cause"), KINDS)
def test_as_a_checkpoints_vocabulary(tmp_path, make, cause):
    folder = shutil.copytree(DATA.parent / "vocab_ckpt", tmp_path / "model")
    (folder / "vocab.txt").unlink()
    make(folder / "vocab.txt")
    with pytest.raises(InputError, match=cause):
        open_model(read_model(folder), [], [])


@pytest.mark.parametrize(("make", "cause"), KINDS)
def test_as_a_saved_models_asset(tmp_path, make, cause):
    folder = shutil.copytree(DATA / "hashed_crossed_tf215/saved_model", tmp_path / "model")
    model = read_model(folder)
    model.meta.asset_file_def.add(filename="words.txt").tensor_info.name = "path:0"
    (folder / "assets").mkdir(exist_ok=True)
    make(folder / "assets/words.txt")
    with pytest.raises(InputError, match=cause):
        open_model(model, [], [])
