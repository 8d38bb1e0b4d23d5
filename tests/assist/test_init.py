import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import REPO

from opkiln import api
from opkiln.assist.init import slug, start_project
from opkiln.catalogue.base import NAME
from opkiln.catalogue.project import Catalogue
from opkiln.workshop import Workshop

DIGITS = (REPO / "models/digits/digits.pb").read_bytes()
AWKWARD = 'Modèle "final" #2: {{ x }}.pb'


def start(project, model, **options):
    with Workshop.open(project.root) as shop:
        return start_project(shop, project.root / model, **options)


def test_init_writes_a_recipe_that_needs_no_editing(project):
    model = project.write(AWKWARD, DIGITS)
    project.run("init", "--model", AWKWARD, "--ci", "github")
    builds = Catalogue(project.root).builds()
    assert [build.id for build in builds] == ["modele-final-2-x/linux-x86_64", "modele-final-2-x/linux-armv7"]
    ((name, described),) = builds[0].recipe.models.items()
    assert builds[0].model_file(name) == model
    assert described.inputs["image:0"].model_dump() == {"dtype": "float32", "shape": (None, 8, 8, 1)}
    assert described.outputs == ("probabilities:0",)
    assert (project.root / ".gitignore").read_text() == "/dist/\n"
    assert (project.root / ".github/workflows/opkiln.yml").read_bytes() == (
        REPO / "ci/github.yml"
    ).read_bytes()
    assert project.run("lock").stdout == "all locks are fresh\n"


def test_init_overwrites_nothing(project):
    project.write("m.pb", DIGITS)
    mine = [project.write(name, "mine") for name in (".gitignore", ".gitlab-ci.yml", "recipes/m.yml")]
    with pytest.raises(api.InputError, match="already exists"):
        start(project, "m.pb")
    started = start(project, "m.pb", name="other", ci="gitlab")
    assert [path.read_text() for path in mine] == ["mine"] * 3
    assert (started.kept, started.notes) == (
        [".gitignore", ".gitlab-ci.yml"],
        ["add /dist/ to your .gitignore"],
    )


def test_a_bad_model_leaves_nothing_behind(project):
    project.write("m.tflite", b"\x1c\0\0\0TFL3" + bytes(50))
    assert "TensorFlow Lite" in project.run("init", "--model", "m.tflite", status=2).stderr
    assert [path.name for path in project.root.iterdir()] == ["m.tflite"]


@given(st.text())
def test_any_file_name_gives_a_valid_recipe_name(text):
    assert NAME.fullmatch(slug(text))


def test_the_api_checks_exports_and_builds_a_new_project_for_an_old_runtime(project):
    project.write(AWKWARD, DIGITS)
    start(project, AWKWARD, tensorflow="1.1", name="app")
    app = api.Project(project.root)
    assert not app.check(AWKWARD, "1.1.0").runs
    app.export(AWKWARD, "1.1.0", "old.pb")
    assert app.check("old.pb", "1.1.0").runs
    assert app.lock() == []
    (built,) = app.build(targets=["linux-x86_64"])
    assert json.loads((built.folder / "manifest.json").read_text()) == built.manifest
    assert app.check(built.folder / "app.pb", "1.1.0").runs
    assert {step.action for step in app.plan()["app/linux-x86_64"]} == {"cached"}
    project.write(AWKWARD, DIGITS[:-9])
    with pytest.raises(api.InputError, match="truncated"):
        app.build()
