"""OPKILN_PROJECT_FILES_ONLY keeps a recipe from reading, and so publishing, a file outside its project."""

import hashlib
import io
import shutil
import tarfile

import pytest
import yaml
from support import REPO, serving

from opkiln import api
from opkiln.graphs.ir.messages import GraphDef

SETTING = "OPKILN_PROJECT_FILES_ONLY"


@pytest.fixture
def private(app, tmp_path):
    """A folder beside the project, with a model, samples and a text."""
    folder = tmp_path / "private"
    folder.mkdir()
    for name in ("m.pb", "m.npz"):
        shutil.copy(app.root / name, folder)
    (folder / "secret.txt").write_text("hunter2\n")
    return folder


@pytest.fixture
def refusal(app, monkeypatch):
    """Plans the build without the setting, then returns the error that the setting gives."""

    def plan():
        assert api.Project(app.root).plan()
        monkeypatch.setenv(SETTING, "1")
        with pytest.raises(api.InputError, match=SETTING) as caught:
            api.Project(app.root).build()
        assert not (app.root / "dist").exists()
        return str(caught.value)

    monkeypatch.delenv(SETTING, raising=False)
    return plan


@pytest.mark.parametrize("way", ["../private/{name}", "{private}/{name}", "link", "linked/{name}"])
@pytest.mark.parametrize(
    ("key", "name"), [("path", "m.pb"), ("samples", "m.npz"), ("labels", "secret.txt"), ("picture", "m.npz")]
)
def test_each_key_by_each_way_out(app, private, refusal, key, name, way):
    (app.root / "link").symlink_to(private / name)
    (app.root / "linked").symlink_to(private)
    keys = {"path": "m.pb", key: way.format(name=name, private=private)}
    app.choose(", ".join(f"{key}: '{value}'" for key, value in keys.items()))
    assert refusal().startswith("recipes/app.yaml:6: ")


def test_the_checkouts_token_is_outside_too(app, refusal):
    app.write(".git/config", "extraheader = hunter2")
    app.choose("path: m.pb, labels: .git/config")
    assert ".git/config" in refusal()


@pytest.mark.parametrize(("link", "target"), [("assets", "."), ("variables/words", "secret.txt")])
@pytest.mark.parametrize("path", ["saved", "saved/saved_model.pb"])
def test_a_link_inside_a_models_folder(app, private, refusal, path, link, target):
    saved = shutil.copytree(REPO / "models/wide-deep/saved_model", app.root / "saved")
    (saved / link).symlink_to(private / target)
    app.choose(f"path: {path}")
    assert f"saved/{link}" in refusal()


def test_a_vocabulary_that_the_graph_names(app, private, refusal):
    graph = GraphDef.FromString((app.root / "m.pb").read_bytes())
    graph.node.add(name="file", op="Const").attr["value"].tensor.string_val.append(
        bytes(private / "secret.txt")
    )
    graph.node.add(name="fill", op="InitializeTableFromTextFileV2", input=["table", "file"])
    app.write("m.pb", graph.SerializeToString())
    assert "secret.txt" in refusal()


def test_a_recipe_that_is_itself_a_link(app, private, refusal):
    recipe = app.root / "recipes/app.yaml"
    recipe.symlink_to(recipe.replace(private / "app.yaml"))
    assert "recipes/app.yaml" in refusal()


def test_a_command_that_builds_nothing_is_held_to_it_too(app, private):
    recipe = app.root / "recipes/app.yaml"
    recipe.symlink_to(recipe.replace(private / "app.yaml"))
    render = ["render", "--recipe", "app", "--target", "linux-armv7", "--to", "out"]
    assert SETTING in app.run(*render, status=2, env={SETTING: 1}).stderr
    assert not (app.root / "out").exists()


def test_links_within_the_project_and_built_in_recipes_are_read(app, monkeypatch):
    monkeypatch.setenv(SETTING, "1")
    (app.root / "link.pb").symlink_to("m.pb")
    app.choose(f"path: recipes/../link.pb, samples: '{app.root}/m.npz'")
    assert list(api.Project(app.root).plan()) == ["app/linux-armv7"]
    assert list(api.Project(app.root).plan("classifier", ["linux-armv7"])) == ["classifier/linux-armv7"]


def test_a_downloaded_archives_links_never_lead_out_of_it(app, private, tmp_path, monkeypatch):
    monkeypatch.setenv("OPKILN_CACHE", str(tmp_path / "cache"))
    (private / "saved_model.pb").symlink_to(REPO / "models/wide-deep/saved_model/saved_model.pb")
    data, link = io.BytesIO(), tarfile.TarInfo("saved/saved_model.pb")
    link.type, link.linkname = tarfile.SYMTYPE, str(private / "saved_model.pb")
    with tarfile.open(fileobj=data, mode="w") as archive:
        archive.addfile(link)
    with serving({"/m": data.getvalue()}) as server:
        sha256 = hashlib.sha256(data.getvalue()).hexdigest()
        app.choose(f"url: '{server.url}/m', sha256: {sha256}, member: saved")
        monkeypatch.setattr("opkiln.workshop.Workshop.tree", lambda *_: pytest.fail("the model was read"))
        with pytest.raises(api.InputError, match="neither a SavedModel"):
            api.Project(app.root).build()


def test_every_generated_job_has_it_on():
    github, listing, build = (
        yaml.safe_load((REPO / f"ci/{name}.yml").read_text()) for name in ("github", "gitlab", "gitlab-build")
    )
    for variables in (github["env"], listing["matrix"]["variables"], build[".opkiln-build"]["variables"]):
        assert variables[SETTING] == "1"
