"""Finding a checkpoint's features, which its graph only numbers."""

import os
import shutil

import pytest
from openvino_support import DATA, recorded

from opkiln.errors import InputError
from opkiln.export.openvino.loading.naming import feature_names
from opkiln.export.openvino.loading.servable import open_model
from opkiln.graphs.read.models import read_model


@pytest.fixture
def model():
    return read_model(DATA / "plain_tf114/checkpoint")


def test_features_and_output_come_from_the_training_graph(model):
    servable = open_model(model, [], [])
    assert sorted(servable.inputs) == sorted(recorded("plain_tf114")[0][0])
    assert servable.original_names[servable.inputs["hours_per_week"][0]] == "IteratorGetNext:7"
    assert servable.outputs == {"probabilities": "head/predictions/probabilities:0"}


def test_a_feature_can_be_named_by_hand(model):
    assert "years" in open_model(model, ["years=IteratorGetNext:0"], []).inputs
    with pytest.raises(InputError, match='no feature enters at "IteratorGetNext:5"'):
        open_model(model, ["x=IteratorGetNext:5"], [])


def test_given_vocabularies_are_the_only_ones_read(tmp_path):
    model = read_model(DATA.parent / "vocab_ckpt")  # Its vocab.txt lies beside it.
    (tmp_path / "copy").write_text("a\n")
    servable = open_model(model, [], [], {"vocab_ckpt/vocab.txt": tmp_path / "copy"})
    assert servable.files["vocabulary0.txt"] == tmp_path / "copy"
    with pytest.raises(InputError, match="no such plain file is here"):
        open_model(model, [], [], {})


@pytest.mark.parametrize(
    ("form", "index"), [("checkpoint", "model.ckpt-600.index"), ("saved_model", "variables/variables.index")]
)
def test_a_link_is_mounted_as_the_file_that_it_leads_to(tmp_path, form, index):
    real = DATA / "plain_tf114" / form
    linked = shutil.copytree(real, tmp_path / "model", copy_function=os.symlink)
    mounts = {mount.target: mount.source for mount in open_model(read_model(linked), [], []).mounts}
    assert mounts[f"/model/{index}"] == (real / index).resolve()
    assert [mount.target for mount in open_model(read_model(real), [], []).mounts] == ["/model"]


def names(*columns, in_key_order=True):
    readers = {
        str(at): [f"input_layer/{name}/Cast" for name in group.split()] for at, group in enumerate(columns)
    }
    return list(feature_names(readers, in_key_order=in_key_order).values())


def test_a_cross_is_taken_apart_by_elimination_or_by_order():
    assert names("a_X_b", "a_X_b a_indicator", in_key_order=False) == ["b", "a"]
    assert names("a_bucketized_X_b", "a_bucketized_X_b") == ["a", "b"]
    assert names("b_weighted_by_a_embedding", "b_weighted_by_a_embedding") == ["a", "b"]
    assert names("a_b_shared_embedding", "a_b_shared_embedding_1") == ["a", "b"]


def test_nothing_is_guessed():
    assert names("a_b_c_shared_embedding", "a_b_c_shared_embedding_1") == []
    assert names("a_X_b", "a_X_b", in_key_order=False) == []


def test_a_number_is_dropped_only_where_keras_added_it():
    assert names("f_1", "f_2") == ["f_1", "f_2"]
    assert names("age", "f_1") == ["age", "f_1"]
    assert names("age_1", "f_1_1", "job_2_embedding_1") == ["age", "f_1", "job_2"]
