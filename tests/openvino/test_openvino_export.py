"""Whole exports, with real TensorFlow and real OpenVINO."""

import json
import os
import re
import shutil

import numpy as np
import pytest
from google.protobuf import text_format
from openvino_support import DATA, answers, assert_close, recorded, trained
from support import REPO

from opkiln.containers.jobs import Job, Mount
from opkiln.digests import folder_digests
from opkiln.errors import BuildError, InputError
from opkiln.export.openvino import converter
from opkiln.export.openvino.command import export_command
from opkiln.export.openvino.splitting import script
from opkiln.export.request import ModelRequest
from opkiln.graphs.ir.messages import GraphDef, serialize

HASHED = DATA / "hashed_crossed_tf215"


@pytest.fixture
def export(shop):
    return lambda model, to, **options: export_command(shop, ModelRequest(model, **options), to)


def manifest(folder):
    return json.loads((folder / "manifest.json").read_text())


def test_hashed_and_crossed_columns_in_one_command(shop, project):
    text = (HASHED / "rows.csv").read_text(encoding="utf-8").replace(",", "; ").replace("age", "\ufeffAGE", 1)
    project.write("rows.csv", (text + ";;;\n\n").replace("\n", "\r\n").encode())
    project.write("out/notes.txt", "mine")
    arguments = ["--model", HASHED / "saved_model", "--samples", "rows.csv", "--to", "out"]
    assert "256 sample rows" in project.run("export", "--format", "openvino", *arguments).stdout

    out = project.root / "out"
    rows, expected = recorded(HASHED.name)
    numbers = [{key: int(cell) if cell.isdecimal() else cell for key, cell in row.items()} for row in rows]
    whole, one, typed, bad = answers(shop, out, rows, rows[3:4], numbers, [rows[0], rows[1] | {"age": "old"}])
    assert_close(whole, expected)
    assert_close(one, expected[3:4])
    assert typed == whole
    assert bad == "rows[1]: column \"age\": 'old' is not a number"
    assert len(manifest(out)["inputs"]) == 13
    assert all(entry["shape"][0] is None for entry in manifest(out)["inputs"])
    assert 'element_type="f16"' not in (out / "model.xml").read_text()
    assert "Bachelors" not in (out / "preprocess.py").read_text()
    assert (out / "notes.txt").read_text() == "mine"


@pytest.mark.report(17)
@pytest.mark.parametrize("form", ["vocabulary", pytest.param("hashed", marks=pytest.mark.full)])
def test_a_string_lookup_is_cut_off_without_a_list(shop, export, tmp_path, form):
    folder, cases = trained(shop, "lookups")
    export(folder / form, tmp_path / "out")
    assert_close(answers(shop, tmp_path / "out", cases["rows"])[0], cases[form])
    assert manifest(tmp_path / "out")["inputs"] == [{"name": "word", "dtype": "int64", "shape": [None]}]
    assert re.fullmatch(r"\S+:0\[\?\]\{i64\}\n", (tmp_path / "out/mo_input.txt").read_text())


def test_the_classifier_converts_like_any_ordinary_model(shop, export, tmp_path):
    digits = REPO / "models/digits"
    export(digits / "digits.pb", tmp_path / "out", samples=digits / "digits.npz")
    program = """
import numpy, openvino
samples = numpy.load("/digits/digits.npz")
model = openvino.compile_model("/export/model.xml", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
answer = model({"image": samples["in|image:0"][:3]})["probabilities"]
print(abs(answer - samples["out|probabilities:0"][:3]).max())
"""
    mounts = [Mount(digits, "/digits"), Mount(tmp_path / "out", "/export")]
    assert float(shop.run(Job(converter.CONTAINER, ["python", "-c", program], mounts)).lines[-1]) < 1e-5
    assert sorted(folder_digests(tmp_path / "out")) == ["manifest.json", "model.bin", "model.xml"]


FLOAT = "value {type: DT_FLOAT}"
BRANCHES = f"""
    node {{name: "x" op: "Placeholder" attr {{key: "dtype" {FLOAT}}} SHAPE}}
    node {{name: "unused" op: "Placeholder" attr {{key: "dtype" {FLOAT}}} SHAPE}}
    node {{name: "size" op: "Abs" input: "x" attr {{key: "T" {FLOAT}}}}}
    node {{name: "minus" op: "Neg" input: "x" attr {{key: "T" {FLOAT}}}}}
    node {{name: "again" op: "Identity" input: "minus" attr {{key: "T" {FLOAT}}}}}
""".replace("SHAPE", 'attr {key: "shape" value {shape {dim {size: -1}}}}')


def test_outputs_keep_their_order_and_may_feed_each_other(shop, export, tmp_path):
    (tmp_path / "model.pb").write_bytes(serialize(text_format.Parse(BRANCHES, GraphDef())))
    export(
        tmp_path / "model.pb", tmp_path / "out", inputs=["x", "unused"], outputs=["size", "minus", "again"]
    )
    program = """
import numpy, openvino
answers = openvino.compile_model("/export/model.xml", "CPU")({"x": numpy.float32([1, -2])})
print([answers[key].tolist() for key in (0, 1, 2, "size", "minus:0", "again")])
"""
    job = Job(converter.CONTAINER, ["python", "-c", program], [Mount(tmp_path / "out", "/export")])
    assert json.loads(shop.run(job).lines[-1]) == [[1, 2], [-1, 2], [-1, 2]] * 2
    assert [entry["name"] for entry in manifest(tmp_path / "out")["inputs"]] == ["x:0"]


def test_an_npy_sample_is_not_taken_for_rows_of_text(export, tmp_path):
    np.save(tmp_path / "images.npy", np.load(REPO / "models/digits/digits.npz")["in|image:0"])
    export(REPO / "models/digits/digits.pb", tmp_path / "out", samples=tmp_path / "images.npy")
    assert [entry["name"] for entry in manifest(tmp_path / "out")["inputs"]] == ["image:0"]


def test_a_folder_with_someone_elses_model_is_left_alone(export, tmp_path):
    (tmp_path / "model.xml").write_text("mine")
    with pytest.raises(InputError, match=r"model\.xml: opkiln did not write this"):
        export(HASHED / "saved_model", tmp_path)
    assert (tmp_path / "model.xml").read_text() == "mine"


@pytest.mark.full
@pytest.mark.parametrize("form", ["saved_model", "checkpoint"])
def test_a_model_from_tensorflow_1_14(shop, export, tmp_path, form):
    export(DATA / "plain_tf114" / form, tmp_path / "out")
    rows, expected = recorded("plain_tf114")
    assert_close(answers(shop, tmp_path / "out", rows)[0], expected)


@pytest.mark.full
@pytest.mark.parametrize("form", ["saved_model", "checkpoint"])
def test_a_model_whose_files_are_links(shop, export, tmp_path, form):
    linked = shutil.copytree(DATA / "plain_tf114" / form, tmp_path / "model", copy_function=os.symlink)
    export(linked, tmp_path / "out")
    rows, expected = recorded("plain_tf114")
    assert_close(answers(shop, tmp_path / "out", rows)[0], expected)


FORMS = ["plain", "example", "checkpoint"]
ZOO_CASES = [
    *(("every_column", container, form) for container in ("tf-2.15.1", "tf-1.14.0") for form in FORMS),
    *(("sequences", "tf-2.15.1", form) for form in FORMS[:2]),
    ("recurrent", "tf-2.15.1", "example"),
    ("recurrent", "tf-1.14.0", "example"),
    ("partitioned_regressor", "tf-2.15.1", "example"),
    ("partitioned_regressor", "tf-1.14.0", "checkpoint"),
    ("hand_written", "tf-2.15.1", "plain"),
    ("fixed_batch", "tf-2.15.1", "example"),
    ("fixed_batch", "tf-2.15.1", "checkpoint"),
]


@pytest.mark.full
@pytest.mark.parametrize(("name", "container", "form"), ZOO_CASES)
def test_the_export_predicts_as_the_estimator_does(shop, export, tmp_path, name, container, form):
    folder, cases = trained(shop, name, container)
    export(folder / form, tmp_path / "out")
    rows = cases["rows"]
    as_text = [{key: str(cell) for key, cell in row.items()} for row in rows]
    whole, text, *singles = answers(shop, tmp_path / "out", rows, as_text, *([row] for row in rows))
    assert_close(whole, cases[form])
    assert text == whole
    assert_close(np.concatenate(singles), cases[form])
    inputs = manifest(tmp_path / "out")["inputs"]
    assert all(entry["shape"][0] is None or entry["name"] == "ids_shape" for entry in inputs)


@pytest.mark.full
def test_an_unsupported_op_is_refused_by_name(shop, export, tmp_path):
    folder, _ = trained(shop, "lookups")
    with pytest.raises(BuildError, match=r'StaticRegexReplace ".*drop_punctuation" \(column "word"\)'):
        export(folder / "regex", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.full
@pytest.mark.parametrize(("right", "wrong"), [('"right"', '"left"'), ("np.uint64(47)", "np.uint64(46)")])
def test_the_proof_catches_a_wrong_bucket_edge_or_hash(export, tmp_path, monkeypatch, right, wrong):
    broken = script.script().replace(right, wrong)
    monkeypatch.setattr(script, "script", lambda: broken)
    with pytest.raises(BuildError, match="OpenVINO disagrees with TensorFlow: probabilities is off by"):
        export(HASHED / "saved_model", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.full
def test_fp16_and_other_outputs_on_request(shop, export, tmp_path):
    export(HASHED / "saved_model", tmp_path, outputs=["logistic", "logits"], precision="fp16")
    rows, expected = recorded(HASHED.name)
    assert_close(answers(shop, tmp_path, rows)[0], expected[:, 1:], 1e-2)
    assert 'element_type="f16"' in (tmp_path / "model.xml").read_text()


@pytest.mark.full
def test_the_recipe_builds_the_same_bytes_as_an_export_from_elsewhere(export, project):
    project.run("build", "--recipe", "wide-deep")
    built = project.root / "dist/wide-deep/openvino-cpu"
    assert manifest(built)["evidence"] == "ran"
    shutil.copytree(REPO / "models/wide-deep/saved_model", project.root / "copy")
    export(project.root / "copy", project.root / "out")
    assert manifest(project.root / "out")["files"].items() <= folder_digests(built).items()


@pytest.mark.full
def test_the_legacy_converter_takes_the_cut_list(shop, export, tmp_path):
    checkpoint = DATA / "plain_tf114/checkpoint"
    export(checkpoint, tmp_path)
    cut_list = (tmp_path / "mo_input.txt").read_text().strip()
    assert cut_list.count("{") == 29
    argv = ["python", "-m", "openvino.tools.mo", "--input_meta_graph", "/model/model.ckpt-600.meta"]
    argv += ["--input", cut_list, "--output", "head/predictions/probabilities", "--compress_to_fp16=False"]
    mounts = [shop.mount("openvino-mo", "/mo"), Mount(checkpoint, "/model")]
    outcome = shop.run(Job("tf-2.15.1", argv, mounts, {"PYTHONPATH": "/mo/site"}))
    assert any("Generated IR" in line for line in outcome.lines)
