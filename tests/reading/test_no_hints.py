"""Ordinary models are read and exported with no flags, and give their producer's answers."""

from pathlib import Path

import numpy as np
import pytest
from graph_maker import Maker, runtime
from keras_models import keras_models
from reading_support import DATA, READING, assert_answers, exported, model_beside, tutorials

from opkiln.graphs.check import check_file

FULL = pytest.mark.full
TUTORIALS = (
    "action_values autoencoder built_twice constant_rows deep_digits detector estimator examples flattened "
    "keras_session line parsed queue ratings recurrent retrained sentences slim softmax_by_hand speech "
    "steering u_net"
)


def found(model, **hints):
    signature = check_file(model, runtime("2.14.1"), **hints).signature
    return {f"in|{name}" for name in signature.input_names} | {
        f"out|{name}" for name in signature.output_names
    }


@pytest.mark.parametrize(
    ("model", "version"),
    [
        ("reading/no_rank.pb", "1.1.0"),
        pytest.param("reading/loss_outputs", "1.1.0", marks=FULL),
        pytest.param("reading/nchw.pb", "1.1.0", marks=FULL),
        pytest.param("reading/keras1.h5", "1.1.0", marks=FULL),
        pytest.param("reading/wav.pb", "2.14.1", marks=FULL),
        pytest.param("unseen/conv_shapes.pb", "1.1.0", marks=FULL),
        pytest.param("cases/iterator", "1.1.0", marks=FULL),
        pytest.param("cases/string_list.pb", "1.1.0", marks=FULL),
    ],
)
def test_a_case(shop, model, version):
    path = DATA / model
    answers = READING / f"{path.stem}.npz" if path.stem != "string_list" else path.with_suffix(".npz")
    export = exported(shop, path, version)
    assert export.signature.output_names == ["y:0"]
    assert len(export.signature.inputs) == 1
    assert_answers(shop, export.graph, version, answers)


@FULL
def test_a_second_output_is_fed_under_its_new_name(shop):
    export = exported(shop, DATA / "cases/second_output.pb", inputs=["parts:0", "parts:1"])
    assert "parts:1 is renamed to parts_1:0" in export.report(DATA)
    assert_answers(shop, export.graph, "1.1.0", DATA / "cases/second_output.npz", {"parts:1": "parts_1:0"})


@pytest.mark.parametrize("model", ["reading/loss_outputs", "cases/iterator"])
def test_a_training_graph_is_read_as_its_prediction(model):
    assert found(DATA / model) == set(np.load(READING / f"{(DATA / model).name}.npz"))


@pytest.mark.parametrize("version", ["1.14.0", pytest.param("1.1.0", marks=FULL)])
def test_each_tutorial_is_read_as_its_author_meant(shop, version):
    files = sorted(tutorials(shop, version).glob("*.npz"))
    assert len(files) >= 14
    assert {f.stem: found(model_beside(f)) for f in files} == {f.stem: set(np.load(f)) for f in files}


@pytest.mark.parametrize("name", ["action_values", "estimator", "queue", "sentences"])
def test_naming_either_end_finds_the_other(shop, name):
    right = set(np.load(tutorials(shop) / f"{name}.npz"))
    inputs, outputs = (
        [key.partition("|")[2] for key in right if key.startswith(side)] for side in ("in", "out")
    )
    assert found(tutorials(shop) / name, inputs=inputs) == right
    assert found(tutorials(shop) / name, outputs=outputs) == right


def test_a_frozen_graph_keeps_the_distance_that_it_was_frozen_for(tmp_path):
    maker = Maker(21)
    kernel = maker.op("Identity", maker.const(np.ones((3, 3)), name="w"), name="w/read")
    gap = maker.op(
        "Sub", maker.op("MatMul", maker.input(np.ones((2, 3)), "x"), kernel), maker.input(np.ones(3), "to")
    )
    maker.op("Sum", maker.op("Square", gap), [0, 1], name="distance")
    assert found(maker.save(tmp_path / "m.pb")) == {"in|x:0", "in|to:0", "out|distance:0"}


def test_a_graph_in_training_mode_is_warned_of(shop):
    def warnings(**hints):
        return " ".join(check_file(tutorials(shop) / "built_twice", runtime("2.14.1"), **hints).warnings)

    assert "training mode" in warnings(outputs=["MatMul_1"])
    assert "training mode" not in warnings()


@FULL
@pytest.mark.parametrize("name", TUTORIALS.split())
def test_a_tutorial_is_exported(shop, name):
    answers = tutorials(shop) / f"{name}.npz"
    export = exported(shop, model_beside(answers), "2.14.1")
    assert_answers(shop, export.graph, "2.14.1", answers, {"IteratorGetNext:1": "IteratorGetNext_1:0"})


@FULL
def test_layers_for_cudnn_are_read_as_their_plain_twins(shop):
    folder = keras_models(shop, "tf-1.14.0", maker=Path(__file__).with_name("make_for_gpus.py"))
    assert_answers(shop, exported(shop, folder / "cudnn.h5").graph, "1.1.0", folder / "cudnn.npz")


@FULL
@pytest.mark.parametrize("answers", sorted(READING.glob("keras/*.npz")), ids=lambda path: path.stem)
def test_an_old_keras_file_gives_what_its_own_keras_gave(shop, answers):
    assert_answers(shop, exported(shop, model_beside(answers)).graph, "1.1.0", answers)
