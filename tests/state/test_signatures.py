"""Choosing signatures, and what `check` and `init` say of them. No TensorFlow runs here."""

import numpy as np
import pytest
from graph_maker import Maker, runtime
from state_support import FROZEN_RNN, WHOLE

from opkiln.api import InputError, Project
from opkiln.assist.init import start_project
from opkiln.catalogue.project import Catalogue
from opkiln.export.request import ModelRequest
from opkiln.export.source import load_source
from opkiln.graphs.check import check_file
from opkiln.graphs.ir.messages import SavedModel, serialize
from opkiln.graphs.ir.order import needed
from opkiln.workshop import Workshop

X = np.float32([[1, 2, 3]])


def checked(name, *signatures, **names):
    return check_file(WHOLE / name, runtime("2.14.1"), signatures=signatures, **names)


def tensors(signature):
    return signature.input_names, signature.output_names


def saved(folder, maker, **signatures):
    """A SavedModel as TensorFlow 1 writes it. A signature is its inputs and its outputs, by key."""

    def infos(side):
        shape = {"dim": [{"size": size} for size in X.shape]}
        return {key: {"name": tensor, "dtype": 1, "tensor_shape": shape} for key, tensor in side.items()}

    listed = {name: {"inputs": infos(fed), "outputs": infos(got)} for name, (fed, got) in signatures.items()}
    model = SavedModel(saved_model_schema_version=1)
    model.meta_graphs.add(graph_def=maker.graph, signature_def=listed)
    (folder / "saved_model.pb").write_bytes(serialize(model))
    return folder


@pytest.fixture
def autoencoder(tmp_path):
    """One signature's result is the other's input, and both read one weight."""
    m = Maker(38)
    x, w = m.input(X, "encode/x"), m.const(X, name="w")
    code = m.op("Mul", x, w, name="code")
    y = m.op("Add", code, w, name="y")
    return saved(tmp_path, m, encode=({"x": x}, {"z": code}), decode=({"z": code}, {"y": y}))


def test_one_signature_has_its_keys_and_several_have_their_names_too():
    assert tensors(checked("multisig", "encode").signature) == (["x:0"], ["z:0"])
    both = checked("multisig", "encode", "decode", "encode")
    assert tensors(both.signature) == (["decode/z:0", "encode/x:0"], ["encode/z:0", "decode/y:0"])
    assert not both.notes


def test_the_default_choice_stands_and_the_others_are_named():
    (note,) = checked("two_signatures").notes
    assert 'took the signature "embed", and the model also has "infer"' in note
    assert 'what only "train" changes is frozen' in checked("train", "serving_default").notes[0]


def test_a_signatures_input_is_where_the_graph_is_cut():
    report = check_file(WHOLE / "signature_input", runtime("1.1.0"))
    assert (report.fixable, report.signature.input_names) == (True, ["x:0"])


def test_each_signature_needs_only_its_own_inputs_and_they_share_a_weight(shop, autoencoder):
    source = load_source(shop, ModelRequest(autoencoder, signatures=["encode", "decode"]))
    assert {name: tensors(part) for name, part in source.parts.items()} == {
        "encode": (["encode/x:0"], ["encode/z:0"]),
        "decode": (["decode/z:0"], ["decode/y:0"]),
    }
    assert set(needed(source.net.nodes, ["decode/y"])) == {"decode/z", "w", "decode/y_1", "decode/y"}
    assert [node.name for node in source.net.nodes.values() if node.op == "Const"] == ["w"]


def test_tensorflow_1s_own_names_stay_unless_a_signature_is_named(shop, autoencoder):
    assert tensors(load_source(shop, ModelRequest(autoencoder)).signature) == (["code:0"], ["y:0"])
    named = load_source(shop, ModelRequest(autoencoder, signatures=["decode"]))
    assert tensors(named.signature) == (["z:0"], ["y:0"])
    assert "code" in named.net.nodes


def test_samples_may_hold_calls_of_different_signatures(shop, autoencoder, tmp_path):
    request = ModelRequest(autoencoder, samples=tmp_path / "s.npz", signatures=["encode", "decode"])
    np.savez(request.samples, **{"in|decode/z": X, "in2|encode/x": X, "out2|encode/z": X * X})
    runs = load_source(shop, request).samples
    assert [(*run.inputs, *run.outputs) for run in runs] == [("decode/z:0",), ("encode/x:0", "encode/z:0")]
    np.savez(request.samples, **{"in|x": X})
    with pytest.raises(InputError, match="encode/x"):
        load_source(shop, request)


@pytest.mark.parametrize(
    ("model", "signatures", "outputs", "says"),
    [
        (WHOLE / "multisig", ["Encode"], [], 'did you mean "encode"\\? It has: decode, encode'),
        (FROZEN_RNN, ["encode"], [], "this frozen graph has no signatures"),
        (WHOLE / "multisig", ["encode", "decode"], ["encode/z"], 'belongs to the signature "decode"'),
    ],
)
def test_a_wrong_choice_is_refused(model, signatures, outputs, says):
    with pytest.raises(InputError, match=says):
        Project(WHOLE).check(model, "2.14.1", signatures=signatures, outputs=outputs)


def test_the_command_that_check_suggests_keeps_the_signatures(project):
    flags = ["--model", WHOLE / "train", "--tensorflow", "2.14.1", "--signature", "train"]
    said = project.run("check", *flags, "--signature", "serving_default", status=1).stdout
    assert "the target `reset` puts back: head" in said
    assert "--signature train --signature serving_default --to" in said.splitlines()[-1]


@pytest.mark.parametrize(
    ("name", "signatures", "outputs"),
    [
        ("train", ("serving_default", "train"), ()),
        ("kws", ("serving_default",), ("p:0",)),
        ("signature_input", ("serving_default",), ("y:0",)),
    ],
)
def test_init_writes_every_signature(project, name, signatures, outputs):
    with Workshop.open(project.root) as shop:
        start_project(shop, WHOLE / name)
    model = Catalogue(project.root).builds()[0].recipe.models[name]
    assert (model.signatures, model.outputs) == (signatures, outputs)
