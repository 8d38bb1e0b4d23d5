"""A pretrained encoder and decoder with its search loop, from the hub to a built library."""

import json
import shutil
from pathlib import Path

import pytest

from benchmarks import PROJECT
from benchmarks.hub import MAKER, hub_files
from opkiln.catalogue.project import Catalogue
from opkiln.containers.jobs import Job, Mount
from opkiln.digests import data_digest, file_digest
from opkiln.drivers.slim.driver import workspace_of
from opkiln.platforms.running import run_demo
from opkiln.proof.npy import read_arrays, write_arrays
from opkiln.proof.samples import load_samples
from opkiln.workshop import Workshop

pytestmark = pytest.mark.full

TARGET = "linux-x86_64"
SCRIPT = Path(__file__).with_name("make_whisper.py")
#: By OpenAI, under Apache-2.0.
MODEL, REVISION = "openai/whisper-tiny", "169d4a4341b33bc18d8881c4b69c2e104e1cc0af"
FILES = {
    "config.json": "ffdccec4f3211f4c63310f2b7098f309fe70f3952cedc5e4d11e43f5b2379b98",
    "generation_config.json": "a5d5325911f16e74001a72fa13d6e208eee51548f994646de1f4b4cc8b35b512",
    "model.safetensors": "7ebd0e69e78190ffe1438491fa05cc1f5c1aa3a4c4db3bc1723adbb551ea2395",
    "preprocessor_config.json": "9b5cd03a36fbb8a627c64d98a5b5b126ead95a77720723944487311f0110b666",
    "vocab.json": "8f680bba319e01a653d2e8a5dbc17a9157179e0576e6ce74ce0c06356c6e24f9",
}
SAID = ["Please turn on the light in the kitchen.", "What time is it?", "The weather is very cold today."]


def saved_whisper(shop):
    """A folder with saved_model/, samples.npz of the spoken sentences, and heard.json of their words."""

    def make(entry):
        with shop.store.workdir() as speech:
            for number, text in enumerate(SAID):
                argv = ["flite", "-voice", "rms", "-t", text, "-o", f"/speech/{number}.wav"]
                shop.run(Job("flite", argv, [Mount(speech, "/speech", writable=True)]))
            mounts = [
                Mount(SCRIPT, "/make.py"),
                Mount(speech, "/speech"),
                Mount(entry, "/out", writable=True),
            ]
            mounts += hub_files(maker, MODEL, REVISION, FILES)
            maker.run(Job(MAKER, ["python", "/make.py"], mounts, cwd="/out"))

    with Workshop.open(PROJECT) as maker:
        key = data_digest([file_digest(SCRIPT), FILES, SAID, shop.digest("flite"), maker.digest(MAKER)])
        return shop.store.entry("steps", f"test-models-{key[:32]}", make)


def test_whisper_tiny_gives_the_producers_tokens_in_a_built_library(shop, project):
    made = saved_whisper(shop)
    heard = json.loads((made / "heard.json").read_text())
    assert [text.replace("<|endoftext|>", "").strip() for text in heard] == SAID
    model = json.dumps({"path": "saved_model", "samples": "samples.npz"})
    shutil.copytree(made, project.root, dirs_exist_ok=True)
    project.write(
        "recipes/app.yaml",
        f"schema: 1\ntensorflow: 2.14.1\ntargets: [{TARGET}]\nmodels: {{whisper: {model}}}\n",
    )
    project.run("build")

    dist = project.root / "dist/app" / TARGET
    manifest = json.loads((dist / "manifest.json").read_text())
    assert manifest["evidence"] == "ran"
    assert "TensorStridedSliceUpdate" in manifest["ops"]
    assert not [op for op in manifest["ops"] if op.startswith("Xla")]

    samples, folder = load_samples(made / "samples.npz"), shutil.copytree(dist, project.root / "device")
    write_arrays(folder / "features.npy", [sample.inputs["input_features:0"] for sample in samples])
    arguments = ["--graph", "whisper.pb", "--input", "input_features:0", "features.npy"]
    arguments += ["--output", "sequences:0", "--save", "tokens.npy"]
    run_demo(
        shop, workspace_of(Catalogue(project.root).build("app", TARGET)).toolchain.launcher, folder, arguments
    )
    tokens = [array.tolist() for array in read_arrays(folder / "tokens.npy")]
    assert tokens == [sample.outputs["sequences:0"].tolist() for sample in samples]
