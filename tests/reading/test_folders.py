"""Models as servers, caches and training runs lay them out."""

import os
import shutil

import numpy as np
import pytest
from graph_maker import Maker, runtime
from reading_support import READING, assert_answers, exported, tutorials

from opkiln.errors import BuildError, InputError
from opkiln.export.graphdef import export_graphdef
from opkiln.export.request import ModelRequest
from opkiln.graphs.check import check_file
from opkiln.graphs.ir.messages import MetaGraphDef, SavedModel, serialize
from opkiln.graphs.read.models import model_files, read_model

CHECKPOINT, ANSWERS = READING / "loss_outputs", READING / "loss_outputs.npz"
RGB = np.arange(48.0).reshape(1, 4, 4, 3)


def as_saved_model(folder):
    """The checkpoint in a SavedModel's layout."""
    meta = MetaGraphDef.FromString((CHECKPOINT / "m.meta").read_bytes())
    (folder / "variables").mkdir(parents=True)
    (folder / "saved_model.pb").write_bytes(
        serialize(SavedModel(saved_model_schema_version=1, meta_graphs=[meta]))
    )
    for suffix in (".index", ".data-00000-of-00001"):
        shutil.copyfile(CHECKPOINT / f"m{suffix}", folder / f"variables/variables{suffix}")
    return folder


def as_links(model, blobs):
    """Move each file away under a name that says nothing, and leave a relative link to it."""
    blobs.mkdir()
    for number, file in enumerate(sorted(path for path in model.rglob("*") if path.is_file())):
        file.symlink_to(os.path.relpath(file.rename(blobs / str(number)), file.parent))
    return model


def test_the_highest_version_is_served(tmp_path):
    for name in ("9", "00000010", "temp-11"):
        as_saved_model(tmp_path / name)
    (tmp_path / "12").mkdir()
    assert read_model(tmp_path).path == tmp_path / "00000010"
    assert "00000010 is the latest version" in check_file(tmp_path, runtime("1.1.0")).text(tmp_path)


def test_a_module_of_tf_hub_has_no_schema_version_and_no_saver():
    """tensorflow-hub 0.7.0 made it, with a partitioned variable, on TensorFlow 1.14.0."""
    assert check_file(READING / "hub_module", runtime("1.1.0")).fixable


@pytest.mark.full
def test_a_module_of_tf_hub_is_exported(shop):
    assert_answers(shop, exported(shop, READING / "hub_module").graph, "1.1.0", READING / "hub_module.npz")


def test_a_checkpoint_whose_graph_was_written_once(tmp_path):
    shutil.copyfile(CHECKPOINT / "m.meta", tmp_path / "m-0.meta")
    for step in (0, 500):
        shutil.copyfile(CHECKPOINT / "m.index", tmp_path / f"m-{step}.index")
    (tmp_path / "checkpoint").write_text('model_checkpoint_path: "/elsewhere/m-500"\n')
    assert read_model(tmp_path).weights == read_model(tmp_path / "m-500").weights == tmp_path / "m-500"
    assert model_files(tmp_path / "m-500") == [tmp_path / "m-0.meta", tmp_path / "m-500.index"]


def test_a_link_that_leads_nowhere_is_named(tmp_path):
    shutil.rmtree(as_links(as_saved_model(tmp_path / "m"), tmp_path / "blobs").with_name("blobs"))
    with pytest.raises(InputError, match=r"saved_model\.pb: this link leads to no file"):
        read_model(tmp_path / "m")


@pytest.mark.full
@pytest.mark.parametrize("layout", ["versions", "links", "linked checkpoint"])
def test_it_is_exported(shop, tmp_path, engine, layout):
    model = tmp_path / "m"
    if layout == "linked checkpoint":
        shutil.copytree(CHECKPOINT, model)
    else:
        as_saved_model(model / "3" if layout == "versions" else model)
    if "link" in layout:
        as_links(model, tmp_path / "blobs")
    with type(shop).open(shop.catalogue.root) as own:
        assert_answers(own, exported(own, model).graph, "1.1.0", ANSWERS)


@pytest.mark.full
@pytest.mark.parametrize("name", ["versions", "estimator", "retrained.pb"])
def test_three_commands_build_it(shop, project, name):
    if name == "versions":
        as_links(as_saved_model(project.root / "versions/1"), project.root / "blobs")
    model = name if name == "versions" else tutorials(shop) / name
    project.run("init", "--model", model, "--tensorflow", "1.14.0")
    project.run("lock")
    project.run("build", "--target", "linux-x86_64")
    (graph,) = project.root.glob("dist/*/linux-x86_64/*.pb")
    answers = ANSWERS if name == "versions" else model.with_suffix(".npz")
    assert_answers(shop, graph.read_bytes(), "1.14.0", answers, {"IteratorGetNext:1": "IteratorGetNext_1:0"})


def too_new_for_its_version(path):
    """It says that 1.1.0 made it, and has an attr from 1.5 on, as graphs do whose nodes were copied over."""
    maker = Maker(21)
    x = maker.input(RGB, "x")
    maker.op(
        "Conv2D",
        x,
        RGB[0].reshape(2, 2, 3, 4),
        strides=[1] * 4,
        padding="VALID",
        dilations=[1, 2, 2, 1],
        name="y",
    )
    return maker.save(path)


@pytest.mark.full
def test_another_producer_is_tried_unless_one_is_named(shop, tmp_path):
    model = too_new_for_its_version(tmp_path / "m.pb")
    assert exported(shop, model).producer == "1.15.5"
    assert exported(shop, model, "2.14.1").producer == "2.14.1"
    with pytest.raises(BuildError, match=r"(?s)mentions attr 'dilations'.*--producer 1\.15,"):
        export_graphdef(shop, ModelRequest(model, "1.1.0"), runtime("1.1.0"))


@pytest.mark.full
def test_a_build_tries_only_the_containers_that_it_declared(project):
    too_new_for_its_version(project.root / "m.pb")
    recipe = "schema: 1\ntensorflow: %s\ntargets: [linux-x86_64]\nartifacts: [graphs]\n"
    recipe += "models: {m: {path: m.pb%s}}"
    project.write("recipes/app.yaml", recipe % ("1.14.0", ""))
    project.run("build")
    project.write("recipes/app.yaml", recipe % ("1.1.0", ""))
    line = project.run("build", status=1).stderr.split("in a recipe `")[1].split("`")[0]
    project.write("recipes/app.yaml", recipe % ("1.1.0", f", {line}"))
    project.run("build")
