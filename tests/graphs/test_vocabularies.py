"""Finding the vocabulary files that a graph names."""

import shutil

import pytest
from support import REPO

from opkiln.graphs.read.models import read_model
from opkiln.graphs.read.vocabularies import vocabulary_paths

NAME = "vocab_ckpt/vocab.txt"


@pytest.fixture
def checkpoint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(REPO / "tests/data/vocab_ckpt", tmp_path / "moved/model")


@pytest.mark.parametrize(
    "place", [NAME, "moved/model/vocab.txt", "moved/model/assets/vocab.txt", "moved/vocab.txt"]
)
def test_a_vocabulary_is_found_at_its_old_path_or_near_the_checkpoint(checkpoint, tmp_path, place):
    (tmp_path / place).parent.mkdir(exist_ok=True)
    (checkpoint / "vocab.txt").rename(tmp_path / place)
    assert vocabulary_paths(read_model(checkpoint)) == {NAME: tmp_path / place}


def test_a_frozen_graph_has_them_too(checkpoint):
    (checkpoint / "graph.pb").write_bytes(read_model(checkpoint).graph.SerializeToString())
    assert vocabulary_paths(read_model(checkpoint / "graph.pb")) == {NAME: checkpoint / "vocab.txt"}


@pytest.mark.parametrize("stored", [b"gone.txt", b"x" * 5000, b"a\0b", b""])
def test_a_missing_one_is_left_out(checkpoint, stored):
    model = read_model(checkpoint)
    for node in model.graph.node:
        if node.op == "Const" and node.attr["value"].tensor.string_val[:] == [NAME.encode()]:
            node.attr["value"].tensor.string_val[0] = stored
    assert vocabulary_paths(model) == {}
