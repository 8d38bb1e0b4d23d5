"""Commands find their project from a subfolder, and paths stay relative to where the user is."""

import json
import os
import shutil

import pytest
from invoke import Context, Exit
from support import REPO

from opkiln import resources
from opkiln.catalogue.root import project_root
from opkiln.tasks import namespace


@pytest.fixture
def models(app, monkeypatch):
    """The current folder: models/ in a project, to which its model has moved."""
    folder = app.root / "models"
    folder.mkdir()
    (app.root / "m.pb").rename(folder / "m.pb")
    app.choose("path: models/m.pb, producer: 1.8.0")
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def run(capsys):
    def call(command, **flags):
        namespace[command](Context(), **flags)
        return capsys.readouterr()

    return call


def test_the_projects_recipes_and_releases_are_found_and_the_project_is_named(project, models, run):
    listed = run("list", json=True)
    assert "app" in [build["recipe"] for build in json.loads(listed.out)["builds"]]
    assert listed.err == f"project: {project.root}\n"
    assert json.loads(run("matrix").out)["include"][0]["recipe"] == "app"
    project.write("releases/mine.yaml", (REPO / "releases/1.8.0.yaml").read_bytes())
    assert run("check", model="m.pb", tensorflow="mine").out.startswith("m.pb shows no reason")


def test_typed_and_printed_paths_start_at_the_current_folder(project, models, run):
    assert run("render", recipe="classifier", target="linux-armv7", to="out").out.startswith("out/")
    assert (models / "out/WORKSPACE").is_file()


@pytest.mark.full
def test_a_build_publishes_in_the_project(project, models, run):
    assert run("build", junit="report.xml").out.startswith("../dist/app/linux-armv7/  evidence")
    assert (project.root / "dist/app/linux-armv7/m.pb").is_file()
    assert sorted(path.name for path in models.iterdir()) == ["m.pb", "report.xml"]


@pytest.mark.parametrize("why", ["a project around it", "no project", "opkiln's clone"])
def test_init_starts_a_project_in_the_current_folder(project, models, run, monkeypatch, why):
    if why == "no project":
        shutil.rmtree(project.root / "recipes")
    if why == "opkiln's clone":
        monkeypatch.setattr(resources, "DATA", project.root)
    said = run("init", model="m.pb").out
    assert said.startswith("wrote recipes/m.yaml\n")
    assert ("to add to that, run init there" in said) == (why == "a project around it")
    assert project_root(models) == models


def test_a_recipe_with_a_mistake_is_found_and_reported(project, models, run):
    project.write("recipes/app.yaml", "tensorflow: 1.1.0\ntargets: [".encode("utf-16"))
    with pytest.raises(Exit) as ended:
        run("plan")
    assert "recipes/app.yaml:" in ended.value.message


def test_other_tools_folders_are_no_project(project, models):
    project.write("models/recipes/meta.yaml", "package:\n  name: x\n")
    project.write("models/containers/compose.yml", "services:\n  tensorflow:\n    image: x\n")
    os.mkfifo(models / "recipes/pipe.yaml")
    assert project_root(models) == project.root


def test_the_search_stays_in_a_git_repository(project, models):
    (project.root / ".git").mkdir()
    assert project_root(models) == project.root
    project.write("models/.git", "gitdir: elsewhere")
    assert project_root(models) == models


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a folder away")
@pytest.mark.parametrize("folder", [".", "recipes"])
def test_another_users_project_is_not_taken(project, models, folder):
    os.chown(project.root / folder, 4321, 4321)
    assert project_root(models) == models
