"""Models with state and signatures on a built library: through the demo, and from Java."""

import json
import shutil

import numpy as np
import pytest
from state_support import FROZEN_RNN, HERE, WHOLE, made
from support import REPO, Project

from opkiln.catalogue.project import Catalogue
from opkiln.containers.jobs import Job, JobError, Mount
from opkiln.drivers.slim.driver import workspace_of
from opkiln.export.request import ModelRequest
from opkiln.export.source import load_source
from opkiln.platforms.running import run_demo
from opkiln.proof.npy import read_arrays, write_arrays
from opkiln.proof.samples import load_samples
from opkiln.proof.wheel import Trial, run_trials

pytestmark = pytest.mark.full
TARGET = "linux-x86_64"
BAD = "IllegalArgumentException: "


def built(root, models):
    """`models` has each one's path and signatures."""
    project, entries = Project(root), {}
    for name, (path, *signatures) in models.items():
        (shutil.copytree if path.is_dir() else shutil.copyfile)(path, root / path.name)
        entries[name] = {"path": path.name, "signatures": signatures}
    recipe = {"schema": 1, "tensorflow": "2.14.1", "targets": [TARGET], "models": entries}
    recipe |= {"artifacts": ["library", "graphs", "demo", "packed"], "library": {"jni": True}}
    project.write("recipes/app.yaml", json.dumps(recipe))
    project.run("build")
    return shutil.copytree(root / "dist/app" / TARGET, root / "copy")


@pytest.fixture(scope="module")
def dist(shop, tmp_path_factory):
    models = {
        "train": (WHOLE / "train", "serving_default", "train"),
        "multisig": (WHOLE / "multisig", "decode", "encode"),
        "kws": (WHOLE / "kws",),
        "stateful_gru": (WHOLE / "stateful_gru.keras",),
        "frozen_rnn": (FROZEN_RNN,),
        "counter": (made(shop, "counter"), "add", "clear", "total", "word"),
    }
    return built(tmp_path_factory.mktemp("whole") / "project", models)


@pytest.fixture(scope="module")
def facts(dist):
    return json.loads((dist / "manifest.json").read_text())["models"]


@pytest.fixture(scope="module")
def demo(shop, dist):
    launcher = workspace_of(Catalogue(dist.parent).build("app", TARGET)).toolchain.launcher

    def run(*words, **files):
        """Each of `files` holds an array for each run. Returns the outputs."""
        for name, arrays in files.items():
            write_arrays(dist / f"{name}.npy", arrays)
        run_demo(shop, launcher, dist, [*words, "--save", "outputs.npy"])
        return list(read_arrays(dist / "outputs.npy"))

    return run


def test_the_manifest_names_the_signatures_and_the_state(facts):
    assert facts["multisig"]["signatures"]["encode"] == {"inputs": ["encode/x:0"], "outputs": ["encode/z:0"]}
    assert "state" not in facts["multisig"]
    head = {"name": "head", "dtype": "float32", "shape": [8, 3]}
    tensors = [head | {"read": "opkiln/state/head:0", "restore": "opkiln/restore/head:0"}]
    assert facts["train"]["state"] == {"tensors": tensors, "reset": "reset", "restore": "opkiln/restore"}
    assert all(len(model["parity"]) == 3 for model in facts.values())


@pytest.mark.parametrize("name", ["kws", "stateful_gru"])
def test_a_hundred_calls_follow_the_recording_and_reset_starts_again(shop, demo, facts, name):
    recorded = np.load(WHOLE / f"{name}_sequence.npz")
    frames = [
        *recorded["frames"],
        *np.random.RandomState(0).normal(size=(100, *recorded["frames"].shape[1:])),
    ]
    frames = np.float32(frames)[:100]
    ((source,), (result,)) = (
        facts[name]["signatures"]["serving_default"][side] for side in ("inputs", "outputs")
    )
    model = load_source(shop, ModelRequest(next(WHOLE.glob(f"{name}.keras"), WHOLE / name)))
    trial = Trial(model.original, [result], [{source: frame} for frame in frames], model.setup)
    (produced,) = run_trials(shop, model.producer.worker, [trial], model=model.model.path)
    right = [run.outputs[result] for run in produced.runs]
    stage = ["--input", source, "frames.npy", "--output", result]
    runs = [
        np.array(demo(*model, *stage, "--then", "--reset", *stage, frames=frames))
        for model in (["--graph", f"{name}.pb"], ["--model", f"{name}.kiln"])
    ]
    for got in runs:
        np.testing.assert_allclose(got[: len(recorded["p"])], recorded["p"], atol=1e-5)
        np.testing.assert_array_equal(got[:100], got[100:])
        np.testing.assert_allclose(got[:100], right, atol=1e-5)


def test_the_published_demo_trains_and_serves_that_after_a_restart(demo):
    assert [array.shape for array in demo()] == [(2, 3), ()]
    x = np.random.RandomState(0).normal(size=(6, 8)).astype("f4")
    y = np.eye(3, dtype="f4")[np.arange(6) % 3]
    serve = ["--signature", "serving_default", "one.npy"]
    train = ["--signature", "train", "x.npy", "y.npy", "--save-state", "learned"]
    before, *losses, after = demo(*serve, "--then", *train, "--then", *serve, one=[x], x=[x] * 40, y=[y] * 40)
    assert (np.diff(losses) < 0).all()
    assert (after * y).sum() > (before * y).sum() + 0.1
    np.testing.assert_array_equal(demo("--load-state", "learned", *serve), [after])
    np.testing.assert_array_equal(demo(*serve), [before])


def test_a_named_signature_needs_only_its_own_input(demo):
    (sample,) = load_samples(WHOLE / "multisig.npz")
    (z,) = demo("--model", "multisig.kiln", "--signature", "encode", "x.npy", x=sample.inputs.values())
    np.testing.assert_allclose(z, sample.outputs["z:0"], atol=1e-5)
    by_key = demo("--graph", "multisig.pb", "--signature", "encode", "--input", "x", "x.npy", "--output", "z")
    np.testing.assert_allclose(by_key, [z], atol=1e-6)
    with pytest.raises(JobError) as failure:
        demo("--model", "multisig.kiln", "--signature", "embed", "x.npy")
    assert failure.value.outcome.status == 2
    assert 'no signature "embed". It has: decode encode' in failure.value.log[0]


@pytest.fixture(scope="module")
def said(shop, dist):
    mounts = [
        Mount(dist, "/app", writable=True),
        Mount(REPO / "bazel/cpu/java", "/java"),
        Mount(HERE, "/tests"),
    ]
    quick = "-XX:TieredStopAtLevel=1"
    for argv in (
        ["javac", f"-J{quick}", "-d", ".", "-sourcepath", "/java", "/tests/StateApp.java"],
        ["java", quick, "-Xcheck:jni", "-Xrs", "-Djava.library.path=/app", "StateApp"],
    ):
        job = Job("bazel-6-clang-18", argv, mounts, {"TF_CPP_MIN_LOG_LEVEL": "2"}, cwd="/app", timeout=300)
        lines = shop.run(job).lines
    assert [line for line in lines if "=" not in line] == []
    return dict(line.split("=", 1) for line in lines)


def test_java_trains_saves_resets_and_restores(said):
    assert said["state"] == "[head FLOAT32[8, 3]]"
    assert (np.diff(json.loads(said["losses"])) < 0).all()
    assert said["before"] == said["reset"] == said["unchanged"] != said["after"]
    for way in ("restored", "written"):
        np.testing.assert_allclose(json.loads(said[way]), json.loads(said["after"]), atol=1e-6)


def test_java_runs_signatures_by_name(said):
    assert said["signatures"].startswith(
        "{decode=[decode/z:0 FLOAT32[-1, 4]] -> [decode/y:0 FLOAT32[-1, 8]], encode="
    )
    assert said["first"] == "FLOAT32[1, 8]"
    assert said["by key"] == said["by name"] == "{z=FLOAT32[1, 4]}"
    assert said["no state"] == "[] {}"


def test_first_runs_at_once_lose_no_update(said):
    assert said["first runs of the .pb"] == said["first runs of the .kiln"] == "[15.0]"


@pytest.mark.parametrize(
    ("use", "outcome"),
    [
        ("flipped", BAD + "The saved state is cut short or damaged"),
        ("cut", BAD + "The saved state is cut short or damaged"),
        ("zeros", BAD + "These bytes are not a model's saved state"),
        ("foreign", BAD + "The state was saved from another model: it does not hold head"),
        ("wrong shape", BAD + "head takes float[8,3], not float[3,8]"),
        ("no such signature", BAD + 'The model has no signature "Train". It has: [serving_default, train]'),
        ("closed", "IllegalStateException: The model is closed"),
    ],
)
def test_a_wrong_use_is_an_exception_that_names_its_cause(said, use, outcome):
    assert said[use].startswith(outcome)


def test_adam_dropout_files_and_mutable_tables_pass_the_librarys_proof(shop, tmp_path):
    models = {
        "learner": (made(shop, "learner"), "train", "infer", "save", "restore"),
        "tables": (made(shop, "tables"), "count", "each"),
        "control_flow": (made(shop, "control_flow"),),
    }
    manifest = json.loads((built(tmp_path / "project", models) / "manifest.json").read_text())
    assert manifest["evidence"] == "ran"
    assert all(len(model["parity"]) == 3 for model in manifest["models"].values())
    drifting = {line.partition(".pb")[0] for line in manifest["warnings"] if "blows rounding up" in line}
    assert drifting == {"learner"}
