import json
import os
import resource
import shutil
import zipfile

import numpy as np
import pytest
from graph_maker import MADE, Maker, runtime
from keras_models import keras_models, tf1_models
from support import REPO, SHARED
from test_check import ANDROID, IOS, MANIFEST, decoding_graph, switching_graph

from opkiln.containers.jobs import Job
from opkiln.errors import BuildError, InputError
from opkiln.export.graphdef import export_file
from opkiln.export.request import ModelRequest
from opkiln.export.source import load_source, model_signature
from opkiln.graphs.check import check_file, lower_or_refuse
from opkiln.graphs.passes.finish import finished_bytes
from opkiln.graphs.passes.rules.registry import Rule
from opkiln.graphs.read.models import read_model
from opkiln.proof.compare import compare
from opkiln.proof.samples import load_samples
from opkiln.proof.wheel import Trial, run_trials

MENDABLE = [entry for entry in MANIFEST if entry["rewrite_exists"]]
PUBLIC = SHARED / "graphs/public"


@pytest.fixture
def export(shop, tmp_path):
    def run(model, target=None, version="1.1.0", **options):
        path = model.save(tmp_path / "model.pb") if isinstance(model, Maker) else model
        to = tmp_path / "out.pb"
        to.unlink(missing_ok=True)
        try:
            exported = export_file(shop, ModelRequest(path, **options), runtime(version, target), to)
        except Exception:
            assert not to.exists()
            raise
        assert check_file(to, runtime(version, target)).runs
        return exported

    return run


@pytest.fixture(scope="module")
def made_runs(shop):
    """Each made graph in the real 1.1.0: as it is, then lowered for the wheel and for each phone."""
    trials = {}
    for entry in MENDABLE:
        path = MADE / f"{entry['name']}.pb"
        (sample,) = load_samples(path.with_suffix(".npz"))
        trials[entry["name"], "raw"] = Trial(path.read_bytes(), list(sample.outputs), [sample.inputs])
        for target in (None, ANDROID, IOS):
            source = load_source(shop, ModelRequest(path, entry["producer"]))
            assert (
                lower_or_refuse(source.net, runtime("1.1.0", target), source.signature, source.rewrites) == []
            )
            trials[entry["name"], target] = Trial(
                finished_bytes(source.net), list(sample.outputs), [sample.inputs]
            )
    return dict(zip(trials, run_trials(shop, "tf-1.1.0", list(trials.values())), strict=True))


@pytest.mark.parametrize("entry", MENDABLE, ids=lambda entry: entry["name"])
def test_a_made_graph_fails_as_it_is_and_matches_once_lowered(made_runs, entry):
    (sample,) = load_samples(MADE / f"{entry['name']}.npz")
    assert made_runs[entry["name"], "raw"].error
    for target in (None, ANDROID, IOS):
        (run,) = made_runs[entry["name"], target].runs
        assert run.error is None
        assert compare([sample.outputs], [run.outputs]).problems == []


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("uint32_output", '"Bitcast".*\n.*has no dtype uint32'),
        ("py_function", '"EagerPyFunc".*\n.*calls Python code'),
        ("text_vectorization_frozen", "table_handle.*\n.*vocabulary, or a variable, was lost"),
    ],
)
def test_a_graph_with_no_rewrite_is_refused(export, name, says):
    with pytest.raises(BuildError, match=says):
        export(MADE / f"{name}.pb")


@pytest.mark.report(1)
def test_the_dilations_cure_is_one_command_and_gives_the_same_bytes_again(project, export):
    model = MADE / "seed000_tf18.pb"
    done = project.run(
        "export", "--model", model, "--tensorflow", "1.1.0", "--target", IOS, "--to", "ios/model.pb"
    )
    assert "Conv2D: dilations dropped at the default value (7 nodes)" in done.stdout
    shuffled = read_model(model).graph
    shuffled.node.reverse()
    again = export(project.write("shuffled.pb", shuffled.SerializeToString()), IOS)
    assert again.graph == (project.root / "ios/model.pb").read_bytes()


def plant(monkeypatch, op, apply):
    monkeypatch.setattr(
        "opkiln.graphs.passes.lower.rules_for", lambda name: [Rule((op,), "planted", apply)] * (name == op)
    )


@pytest.mark.report(1)
def test_dropping_a_real_dilation_is_caught_by_the_proof(export, monkeypatch):
    plant(monkeypatch, "Conv2D", lambda site: site.like(dilations=None))
    with pytest.raises(BuildError, match=r'is off by .*the first node to differ is "Conv2D"'):
        export(MADE / "conv_dilated.pb")


@pytest.mark.full
@pytest.mark.parametrize("shape", [(), (2,)])
def test_an_output_that_only_large_inputs_move_is_proven(export, shape):
    maker = Maker(21)
    hours = maker.op("FloorDiv", maker.input(np.zeros(shape, np.int32)), 3600)
    maker.op("FloorMod", hours, 24, name="y")
    assert export(maker).proof.comparison.outputs[0].spread > 0


def test_a_constant_output_is_not_proof(export):
    maker = Maker(21)
    maker.op("Sigmoid", maker.op("Add", maker.op("Abs", maker.input(np.zeros((2, 3)))), 100.0), name="y")
    with pytest.raises(BuildError, match="y:0 is the same for every input"):
        export(maker)


@pytest.mark.report(3)
def test_the_decoder_goes_with_the_cut(export):
    exported = export(decoding_graph(), IOS, inputs=["Mul"])
    assert sorted(exported.kernels) == ["Const", "Conv2D", "Placeholder"]
    with pytest.raises(BuildError, match="--input Mul:0"):
        export(decoding_graph(), IOS)


@pytest.mark.report(4)
def test_the_training_branch_is_folded_away(export):
    exported = export(switching_graph(), IOS)
    assert exported.signature.input_names == ["x:0"]
    assert not {"Switch", "Merge", "RandomUniform"} & set(exported.kernels)
    sample = exported.proof.samples[0]
    assert np.array_equal(sample.outputs["y:0"], 2 * sample.inputs["x:0"])


def test_updates_that_the_old_freezer_left_in_do_not_stop_the_export(export):
    maker = Maker(21)
    training, x = maker.input(np.array(False), "is_training"), maker.input(np.zeros((2, 3)), "x")
    average = maker.ops("RefSwitch", maker.const([1.0, 2.0, 3.0]), training)
    data = maker.ops("Switch", x, training)
    update = maker.op("AssignSub", average[1], maker.op("Mean", data[1], 0))
    maker.op(
        "Merge",
        [maker.op("Sub", data[0], average[0]), maker.op("Identity", data[1], after=[update])],
        name="y",
    )
    sample = export(maker).proof.samples[0]
    assert np.array_equal(sample.outputs["y:0"], sample.inputs["x:0"] - np.float32([1, 2, 3]))


def test_samples_are_fitted_and_believed_only_if_true(export, tmp_path):
    maker = Maker(21)
    maker.op("Neg", maker.input(np.zeros((1, 3)), "x"), name="y")
    rows, path = np.arange(12.0).reshape(4, 3), tmp_path / "samples.npz"
    np.savez(path, **{"in|x": rows, "out|y": -rows})
    assert len(export(maker, samples=path).proof.samples) == 4
    np.savez(path, **{"in|x": rows, "out|y": rows})
    with pytest.raises(BuildError, match="does not give the samples' outputs"):
        export(maker, samples=path)
    np.savez(path, **{"in|x": rows.T})
    with pytest.raises(InputError, match=r"samples.npz: in\|x:0 has shape \[3, 4\]"):
        export(maker, samples=path)


IMAGES = np.arange(24.0).reshape(4, 2, 3, 1)


@pytest.mark.parametrize(
    ("arrays", "count"),
    [
        ({"in|x": IMAGES[0], "out|y": -IMAGES[0]}, 1),
        ({"x": IMAGES[..., 0], "y:0": -IMAGES}, 4),
        ({"arr_0": IMAGES[0, ..., 0].astype(np.uint8)}, 1),
        (IMAGES, 4),
    ],
    ids=["no batch axis", "plain names and no channel", "a lone array", ".npy"],
)
def test_samples_are_taken_as_people_save_them(shop, tmp_path, arrays, count):
    maker = Maker(21)
    maker.op("Neg", maker.input(np.zeros((1, 2, 3, 1)), "x"), name="y")
    with (tmp_path / "samples").open("wb") as file:
        np.savez(file, **arrays) if isinstance(arrays, dict) else np.save(file, arrays)
    runs = load_source(
        shop, ModelRequest(maker.save(tmp_path / "m.pb"), samples=tmp_path / "samples")
    ).samples
    assert np.array_equal([run.inputs["x:0"] for run in runs], IMAGES[:count, None])
    assert runs[0].inputs["x:0"].dtype == np.float32
    if len(arrays) == 2:
        assert np.array_equal([run.outputs["y:0"] for run in runs], -IMAGES[:count, None])


def test_arrays_that_could_be_anything_are_not_guessed_at(shop, tmp_path):
    np.savez(tmp_path / "s.npz", IMAGES, IMAGES)
    with pytest.raises(InputError, match=r'(?s)"arr_0" is not named.*has in\|image:0, out\|probabilities:0'):
        load_source(shop, ModelRequest(REPO / "models/digits/digits.pb", samples=tmp_path / "s.npz"))


def test_the_model_is_never_overwritten(project):
    model = shutil.copy(MADE / "add_v2.pb", project.root)
    done = project.run("export", "--model", model, "--tensorflow", "1.1.0", "--to", "add_v2.pb", status=2)
    assert "would overwrite its own input" in done.stderr


def test_a_checkpoint_and_its_saved_model(shop, export):
    folder = tf1_models(shop)
    for name in ("checkpoint/model.ckpt-1", "checkpoint/model.ckpt-1.index", "checkpoint", "saved"):
        signature = model_signature(shop, folder / name)
        assert (signature.input_names, signature.output_names) == (["image:0"], ["scores:0"])
        assert all(finding.fixable for finding in check_file(folder / name, runtime("1.1.0", IOS)).findings)
    exported = export(folder / "checkpoint", IOS, samples=folder / "samples.npz")
    assert exported.producer == "1.14.0"
    with pytest.raises(BuildError, match="not frozen"):
        export(folder / "unfrozen.pb")


def test_a_keras_model(shop, export):
    exported = export(keras_models(shop, "tf-2.22.0", "small.keras") / "small.keras", ANDROID)
    assert exported.signature.input_names == ["extra:0", "image:0"]
    assert exported.signature.output_names == ["logits:0", "score:0"]


def test_build_exports_each_model(project):
    shutil.copy(MADE / "cast_truncate_default.pb", project.root / "cast.pb")
    recipe = """
        schema: 1
        tensorflow: 1.1.0
        targets: [ios-arm64]
        artifacts: [graphs]
        models: {cast: {path: cast.pb}}
    """
    project.write("recipes/app.yaml", recipe)
    project.run("build")
    dist = project.root / "dist/app/ios-arm64"
    manifest = json.loads((dist / "manifest.json").read_text())
    assert manifest["ops"] == ["Cast", "Identity", "Placeholder"]
    assert manifest["models"]["cast"]["rewrites"] == [
        {"rule": "Cast: Truncate dropped at the default value", "nodes": 1}
    ]
    assert check_file(dist / "cast.pb", runtime("1.1.0", IOS)).runs


@pytest.mark.parametrize(
    "name", ["tfdroid", *(pytest.param(n, marks=pytest.mark.full) for n in ("tf2onnx_lstm", "mtcnn_112"))]
)
def test_a_public_graph(export, name):
    if not PUBLIC.is_dir():
        pytest.skip(f"other people's graphs are not in {PUBLIC}")
    exported = export(PUBLIC / f"{name}.pb", ANDROID, samples=PUBLIC / f"{name}.npz")
    assert set(load_samples(PUBLIC / f"{name}.npz")[0].outputs) <= set(exported.signature.output_names)


@pytest.mark.full
@pytest.mark.parametrize("entry", MENDABLE, ids=lambda entry: entry["name"])
def test_a_made_graph_is_proven_on_seeded_inputs(export, entry):
    assert export(MADE / f"{entry['name']}.pb").proof.comparison.passed


@pytest.mark.full
@pytest.mark.parametrize(
    ("container", "name"),
    [
        *(
            ("tf-2.22.0", f"{name}.keras")
            for name in ("mobilenet_v2", "inception_v3", "efficientnet_b0", "lstm")
        ),
        *(
            ("tf-2.22.0", f"{name}.keras")
            for name in ("attention", "recurrent", "activations", "image_layers", "words")
        ),
        *(("tf-2.15.1", name) for name in ("small.h5", "recurrent.h5", "attention.keras")),
    ],
)
def test_keras_models_match_in_1_1_0(shop, export, container, name):
    exported = export(keras_models(shop, container, name) / name)
    assert f"tf-{exported.producer}" == container


@pytest.mark.full
def test_a_keras_model_traced_twice_gives_the_same_bytes(shop, export, tmp_path):
    model = keras_models(shop, "tf-2.22.0", "lstm.keras") / "lstm.keras"
    copy = shutil.copy(model, tmp_path / "copy.keras")
    with zipfile.ZipFile(copy, "a") as archive:
        archive.comment = os.urandom(8)  # So that the store does not know it.
    assert export(copy).graph == export(model).graph


@pytest.mark.full
def test_check_is_quicker_than_importing_tensorflow(shop, project):
    maker = Maker()
    x = maker.input(np.zeros((1, 500)))
    for _ in range(100):
        x = maker.op("AddV2", maker.op("MatMul", x, np.ones((500, 500), np.float32)), 1.0)
    assert maker.save(project.root / "big.pb").stat().st_size > 100e6
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    project.run("check", "--model", "big.pb", "--tensorflow", "1.1.0", status=1)
    checking = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    timed = Job("tf-2.22.0", ["python", "-c", "import tensorflow, time; print(time.process_time())"])
    importing = min(float(shop.run(timed).lines[-1]) for _ in range(2))
    print(checking, importing)
    assert checking < importing
