"""Advice about a model works when it is followed to the letter."""

import re
import shlex
import shutil
import zipfile

import numpy as np
import pytest
from graph_maker import MADE, Maker, runtime
from reading_support import DATA, READING, assert_answers, exported, tutorials
from test_check import decoding_graph, switching_graph
from test_model_kinds import TF1, made

from opkiln.errors import BuildError, InputError, OpkilnError
from opkiln.graphs.check import check_file
from opkiln.graphs.read.models import read_model
from opkiln.proof.wheel import Trial, run_trials

ANDROID = "android-armeabi-v7a"
KERNEL = np.random.RandomState(0).normal(size=(3, 2))


def flags_in(text):
    """The inputs and the outputs that a message names, as a shell would pass them."""
    found = re.findall(r"--(input|output) (\S+)", text)
    named = [(side, shlex.split(name)[0]) for side, name in found]
    return {
        f"{kind}s": list(dict.fromkeys(n for side, n in named if side == kind))
        for kind in ("input", "output")
    }


def refusal(call, *arguments, **hints):
    with pytest.raises(OpkilnError) as raised:
        call(*arguments, **hints)
    return raised.value


def with_a_setting(path):
    maker = decoding_graph()
    maker.op("Mul", "features:0", maker.input(1.0, "gain"), name="y")
    return maker.save(path)


def with_a_last_step(path):
    maker = Maker()
    scores = maker.op("MatMul", maker.input(np.zeros((2, 3)), "x"), KERNEL, name="scores")
    maker.op("BesselI0e", scores, name="y")
    return maker.save(path)


#: Each gives a model, and with it the release, the target and the flags with which it is refused.
CUTS = {
    "a decoder beside another input": lambda _, path: (with_a_setting(path), "1.1.0", ANDROID, {}),
    "a decoder in a loop": lambda folder, _: (folder / "detector.pb", "1.14.0", ANDROID, {}),
    "all of a sound's front end": lambda folder, _: (folder / "speech.pb", "1.1.0", None, {}),
    "retrain.py's picture": lambda folder, _: (folder / "retrained.pb", "1.1.0", "ios-arm64", {}),
    "a last step": lambda _, path: (with_a_last_step(path), "1.1.0", None, {}),
    "an input left out": lambda f, _: (f / "sentences", "1.1.0", None, {"inputs": ["input_x"]}),
    "a pipeline left in": lambda *_: (DATA / "cases/iterator", "1.1.0", None, {"inputs": ["handle"]}),
    "a queue left in": lambda f, _: (f / "queue", "1.1.0", None, {"inputs": ["Reshape"], "outputs": ["add"]}),
}


def advised(shop, tmp_path, name):
    model, version, target, hints = CUTS[name](tutorials(shop), tmp_path / "m.pb")
    report = check_file(model, runtime(version, target), **hints)
    assert not report.runs
    assert not report.fixable
    flags = flags_in(report.text(model))
    return model, version, target, hints | {side: names for side, names in flags.items() if names}


@pytest.mark.parametrize("name", CUTS)
def test_check_accepts_the_cut_that_it_advises(shop, tmp_path, name):
    model, version, target, hints = advised(shop, tmp_path, name)
    report = check_file(model, runtime(version, target), **hints)
    assert report.runs or report.fixable, report.text(model)


@pytest.mark.full
@pytest.mark.parametrize("name", CUTS)
def test_export_accepts_the_cut_that_check_advises(shop, tmp_path, name):
    model, version, target, hints = advised(shop, tmp_path, name)
    assert exported(shop, model, version, target, **hints).proof.comparison.passed


def test_an_input_that_a_cut_removes_is_added():
    def check(inputs):
        return check_file(DATA / "cases/second_output.pb", runtime("1.1.0"), inputs)

    added = flags_in(refusal(check, ["parts"]).mend)["inputs"]
    assert check(["parts", *added]).signature.input_names == ["parts:0", "parts:1"]


@pytest.mark.parametrize(
    ("side", "wrong", "pattern"),
    [
        ("outputs", "Final_result", 'did you mean "(.*)"'),
        ("outputs", "zzzzzz", "likely outputs are: ([^,]*)"),
        ("inputs", "zzzzzz", "likely inputs are: ([^,]*)"),
        ("outputs", "final_result:3", "from (.*)"),
    ],
)
def test_the_name_that_is_offered_is_right(side, wrong, pattern):
    def check(name):
        return check_file(MADE / "seed000_tf18.pb", runtime("1.1.0"), **{side: [name]})

    assert check(re.search(pattern, refusal(check, wrong).mend)[1]).fixable


@pytest.mark.parametrize("name", ["estimator", "queue", "retrained.pb"])
def test_the_likely_inputs_are_those_that_would_be_inferred(shop, name):
    model, on = tutorials(shop) / name, runtime("2.14.1")
    listed = refusal(check_file, model, on, ["zzzzzz"]).mend.partition(": ")[2].split(", ")
    assert check_file(model, on, listed).signature == check_file(model, on).signature


def test_the_release_that_is_named_has_the_op(tmp_path):
    model = with_a_last_step(tmp_path / "m.pb")
    version = re.search(r"that has it is ([0-9.]*[0-9])", check_file(model, runtime("1.1.0")).text(model))[1]
    assert check_file(model, runtime(version)).runs


def test_each_model_that_a_folder_is_said_to_hold_can_be_read(tmp_path):
    for name in ("a", "b"):
        for file in (READING / "loss_outputs").glob("m.*"):
            shutil.copyfile(file, tmp_path / file.name.replace("m", name, 1))
    shutil.copyfile(READING / "loss_outputs/m.index", tmp_path / "lonely.index")
    shutil.copyfile(READING / "keras1.h5", tmp_path / "keras1.h5")
    offered = refusal(read_model, tmp_path).mend.removeprefix("name one of: ").split(", ")
    assert [read_model(tmp_path / name).kind for name in offered] == [
        "checkpoint",
        "checkpoint",
        "Keras model",
    ]


def test_an_archive_that_is_unpacked_is_read(tmp_path):
    with zipfile.ZipFile(tmp_path / "m.keras", "w", zipfile.ZIP_BZIP2) as archive:
        for name in ("config.json", "metadata.json", "model.weights.h5"):
            archive.writestr(name, "{}")
    assert "unpack it and give the folder" in refusal(read_model, tmp_path / "m.keras").mend
    shutil.unpack_archive(tmp_path / "m.keras", tmp_path / "m", "zip")
    assert read_model(tmp_path / "m").kind == "Keras model"


def test_a_switch_that_is_declared_opens_its_branch(tmp_path):
    model = switching_graph().save(tmp_path / "m.pb")
    inside = next(node.name for node in read_model(model).graph.node if node.op == "RandomUniform")
    assert (
        "declare the switch as an input"
        in refusal(check_file, model, runtime("1.1.0"), outputs=[inside]).mend
    )
    assert check_file(model, runtime("1.1.0"), ["x", "keras_learning_phase"], [inside]).runs


@pytest.mark.full
def test_the_producer_with_a_lambdas_python_reads_it(shop):
    folder = made(shop, TF1)
    said = str(refusal(exported, shop, folder / "lambda.h5"))
    export = exported(shop, folder / "lambda.h5", producer=re.search(r"producers (\S+)", said)[1])
    with np.load(folder / "lambda.npz") as arrays:
        trial = Trial(export.graph, ["scores:0"], [{"image:0": arrays["images"]}])
        (run,) = run_trials(shop, "tf-1.1.0", [trial])[0].runs
        np.testing.assert_allclose(run.outputs["scores:0"], arrays["scores"], atol=1e-5)


@pytest.mark.full
def test_the_next_command_of_check_runs(shop, project):
    model = shutil.copytree(READING / "loss_outputs", project.root / "my model")
    said = project.run("check", "--model", model.name, "--tensorflow", "1.1.0", "--target", ANDROID, status=1)
    _, _, *words = shlex.split(said.stdout.splitlines()[-1])
    project.run(*words)
    assert_answers(shop, (project.root / words[-1]).read_bytes(), "1.1.0", READING / "loss_outputs.npz")


@pytest.mark.full
def test_the_line_that_saves_samples_is_python_that_works(shop, tmp_path, monkeypatch):
    maker = Maker(21)
    left, right = maker.ops("Unpack", maker.input(np.zeros((2, 3)), "x"), num=2, name="parts")
    maker.op("Sqrt", maker.op("Sub", maker.op("Mul", left, right), 1e12), name="y")
    model = maker.save(tmp_path / "m.pb")
    mend = refusal(exported, shop, model, inputs=[left, right]).mend
    monkeypatch.chdir(tmp_path)
    arrays = {"array1": np.float32([2e6, 3e6, 4e6]), "array2": np.float32([5e6, 6e6, 7e6])}
    exec(re.search(r"numpy\.savez\(.*\)", mend)[0], {"numpy": np, **arrays})
    assert exported(shop, model, samples=tmp_path / mend.rpartition("--samples ")[2]).proof.comparison.passed


@pytest.mark.full
def test_samples_are_mended_as_advised(shop, tmp_path):
    model, path, x = READING / "loss_outputs", tmp_path / "s.npz", np.ones((2, 3)) * [[1], [2]]
    np.savez(path, first=x, second=x)
    named = re.findall(r"in\|[^,\s]+", refusal(exported, shop, model, samples=path).mend.partition("has")[2])
    np.savez(path, **dict.fromkeys(named, x), **{"out|y": np.zeros((2, 2))})
    assert "leave their out| arrays out" in refusal(exported, shop, model, samples=path).mend
    np.savez(path, **dict.fromkeys(named, x))
    assert exported(shop, model, samples=path).proof.comparison.passed


@pytest.mark.full
def test_an_earlier_tensor_moves_where_the_last_does_not(shop, tmp_path):
    maker = Maker(21)
    logits = maker.op("Add", maker.op("Abs", maker.input(np.zeros((2, 3)))), 100.0, name="logits")
    maker.op("Sigmoid", logits, name="y")
    model = maker.save(tmp_path / "m.pb")
    assert "fetch an earlier tensor such as the logits" in refusal(exported, shop, model).mend
    assert exported(shop, model, outputs=[logits]).proof.comparison.passed


@pytest.mark.full
def test_a_graph_with_no_placeholder_is_exported_once_its_ends_are_named(shop, project):
    maker = Maker(21)
    maker.op("MatMul", maker.const(np.ones((2, 3)), name="x"), KERNEL, name="y")
    model = maker.save(project.root / "m.pb")
    with pytest.raises(InputError, match="name its outputs"):
        exported(shop, model)
    with pytest.raises(BuildError, match="name the inputs"):
        exported(shop, model, outputs=["y"])
    assert "cut it first with `opkiln export" in project.run("init", "--model", model, status=2).stderr
    project.write("cut.pb", exported(shop, model, inputs=["x"], outputs=["y"]).graph)
    project.run("init", "--model", "cut.pb")
