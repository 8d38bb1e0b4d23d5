"""Other models, targets and ways of asking for ops. Each compiles for minutes."""

import json
import sys

import numpy as np
import pytest
from support import REPO, SHARED

from opkiln.containers.jobs import Job, Mount
from opkiln.drivers import bazel
from opkiln.drivers.slim import indexing
from opkiln.drivers.slim.selection import Index
from opkiln.drivers.slim.toolchains import linux_toolchain
from opkiln.drivers.slim.workspace import Workspace

sys.path.append(str(REPO / "tests/graphs"))
from keras_models import keras_models

pytestmark = pytest.mark.full

#: No TensorFlow can run these outside Python: one calls a Python function, the other lost its table.
UNRUNNABLE = {"py_function", "text_vectorization_frozen"}


def build(project, paths, target="linux-x86_64", more=""):
    """One library for all of `paths`. Returns its manifest."""
    models = {}
    for path in paths:
        models[path.stem] = entry = {"path": project.write(path.name, path.read_bytes()).name}
        if (samples := path.with_suffix(".npz")).exists():
            names = [key.split("|") for key in np.load(samples)]
            entry["samples"] = project.write(samples.name, samples.read_bytes()).name
            entry["inputs"] = [name for side, name in names if side == "in"]
            entry["outputs"] = [name for side, name in names if side == "out"]
    recipe = f"schema: 1\ntensorflow: 2.14.1\ntargets: [{target}]\nmodels: {json.dumps(models)}\n{more}"
    project.write("recipes/app.yaml", recipe)
    project.run("build")
    manifest = json.loads((project.root / "dist/app" / target / "manifest.json").read_text())
    for name in models:
        assert any(where.startswith("library, run") for where in manifest["models"][name]["parity"])
    return manifest


def public(*names):
    paths = [SHARED / "graphs/public" / f"{name}.pb" for name in names]
    if not all(path.exists() for path in paths):
        pytest.skip("the public graphs are not beside this checkout")
    return paths


def test_every_made_graph_shares_one_library(project):
    paths = [path for path in sorted((REPO / "tests/data/made").glob("*.pb")) if path.stem not in UNRUNNABLE]
    assert len(build(project, paths)["models"]) == 18


def test_mtcnn_fits_in_seven_megabytes(project):
    manifest = build(project, public("mtcnn_112"), more="library: {size_budget: 7 MB}\n")
    assert "TensorArrayScatterV3" in manifest["ops"]


def test_other_peoples_graphs(project):
    assert build(project, public("tfdroid", "tf2onnx_lstm"))["evidence"] == "ran"


def test_keras_models(project, shop):
    names = ("mobilenet_v2", "inception_v3", "efficientnet_b0", "lstm", "attention", "words")
    folder = keras_models(shop, "tf-2.22.0", *(f"{name}.keras" for name in names))
    assert len(build(project, sorted(folder.glob("*.keras")))["models"]) == len(names)


def test_aarch64(project):
    manifest = build(project, [REPO / "models/digits/digits.pb"], "linux-aarch64")
    assert "ELF machine EM_AARCH64" in manifest["checks"]


def test_extra_ops_and_no_jni(project):
    more = "ops: [StringLower, RegexFullMatch, Bitcast]\nlibrary: {jni: false}\n"
    manifest = build(project, [REPO / "models/digits/digits.pb"], more=more)
    assert manifest["sizes"]["ops"]["StringLower"] > 0
    assert "JNI" not in manifest["sizes"]["components"]


def test_views_agree_with_eigen(shop, tmp_path):
    toolchain = linux_toolchain(shop.catalogue.target("linux-x86_64"))
    workspace = Workspace(shop.catalogue.release("2.14.1").slim, toolchain)
    workspace.write(tmp_path, [])
    (tmp_path / "check").mkdir()
    (tmp_path / "check/views_test.cc").write_bytes((REPO / "tests/slim/views_test.cc").read_bytes())
    (tmp_path / "check/BUILD").write_text(
        'load("//rules:cc.bzl", "link", "unit")\n'
        'unit(name = "code", srcs = ["views_test.cc"], deps = ["//kernels:views", "//runtime:headers"])\n'
        'link(name = "check", suffix = ".bin", objects = [":code"])\n'
    )
    with bazel.build(shop, workspace.invocation(shop, tmp_path, ["//check"])) as built:
        outcome = shop.run(Job("qemu", ["/check/check.bin"], [Mount(built.bin / "check", "/check")]))
    assert outcome.lines == ("0 of 1120 differ",)


def test_indexing_again_gives_the_committed_index(shop):
    release = shop.catalogue.release("2.14.1")
    committed = Index.load(REPO / release.slim.index)
    (kernel,) = committed.matching("ConcatV2", {"T": "float32"})
    files = [
        kernel.file,
        *kernel.needs,
        committed.definitions["ConcatV2"],
        "tensorflow/core/kernels/no_op.cc",
    ]
    fresh = Index(indexing.make_index(shop, release, files))
    assert fresh.kernels("ConcatV2") == committed.kernels("ConcatV2")
    assert fresh.exports == committed.exports
