"""The pipeline's own behaviour, with two small steps in place of a compiler."""

import json
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from opkiln.catalogue.project import Catalogue
from opkiln.digests import file_digest, folder_digests
from opkiln.drivers.base import Driver
from opkiln.errors import BuildError
from opkiln.pipeline import execute, summary
from opkiln.pipeline.build import run_builds
from opkiln.steps.inputs import ModelSource, UserFiles
from opkiln.steps.manifest import merged
from opkiln.steps.step import Step
from opkiln.workshop import Workshop


@pytest.fixture
def app(project, new_store, monkeypatch):
    """A model file's first word stands for its ops, and the rest for its weights."""
    project.write(
        "recipes/app.yaml",
        "schema: 1\ntensorflow: 2.14.1\ntargets: [linux-armv7, linux-x86_64]\nmodels: {m: {path: m.txt}}",
    )
    model, ran = project.write("m.txt", "conv 1"), []

    files = UserFiles("m.txt", model, (model,))

    def export(work):
        ran.append("export")
        model = work.read(files)
        if f"bad-{work.build.target.abi}" in model.read_text():
            raise BuildError("wrong <numbers>", log=["\x1b[31m\0 ]]>"], mend="retrain")
        (work.dist / "m.pb").write_text(model.read_text())
        return {"ops": model.read_text().split()[:1], "evidence": "ran"}

    def library(work):
        ran.append("library")
        (work.dist / "lib.so").write_text(work.results["export"].record["ops"][0])
        return {"evidence": "built"}

    def steps(build):
        return [
            Step("export", export, {"model": ModelSource("m", files), "target": build.target}),
            Step(
                "library", library, takes=lambda done: {"ops": done["export"].record["ops"]}, after=["export"]
            ),
        ]

    monkeypatch.setattr(execute, "driver_for", lambda _: Driver(steps, dict, str))
    shop = Workshop(Catalogue(project.root), new_store())
    builds = shop.catalogue.builds()

    def run(count=1):
        ran.clear()
        return run_builds(builds[:count], shop)

    def plan():
        return [(step.action, step.why) for step in execute.plan(builds[0], shop)]

    return SimpleNamespace(model=model, ran=ran, build=run, plan=plan, shop=shop)


def test_the_manifest_describes_every_published_file(app):
    (built,) = app.build()
    manifest = json.loads((built.folder / "manifest.json").read_text())
    published = folder_digests(built.folder)
    del published["manifest.json"]
    assert {name: file["sha256"] for name, file in manifest["outputs"].items()} == published
    assert (manifest["evidence"], manifest["inputs"]["models"]) == ("built", {"m": file_digest(app.model)})
    assert str(built.folder.parents[2]) not in json.dumps(manifest)


def test_only_steps_whose_inputs_changed_run(app):
    assert app.plan()[0] == ("run", "it has not run here before")
    app.build()
    assert {action for action, _ in app.plan()} == {"cached"}
    app.build()
    assert app.ran == []
    app.model.write_text("conv 2")
    assert app.plan()[0] == ("run", "changed: model")
    app.build()
    assert app.ran == ["export"]
    app.model.write_text("pool 2")
    app.build()
    assert app.ran == ["export", "library"]


def test_a_tampered_dist_or_cache_is_mended(app):
    (built,) = app.build()
    good = folder_digests(built.folder)
    (built.folder / "m.pb").unlink()
    for path in (built.folder / "lib.so", *app.shop.store.root.glob("steps/*/files/dist/lib.so")):
        path.write_text("evil")
    app.build()
    assert (app.ran, folder_digests(built.folder)) == (["library"], good)


def test_a_failed_build_keeps_its_last_good_dist_and_the_others_go_on(app):
    first, _ = app.build(2)
    good = folder_digests(first.folder)
    app.model.write_text("conv bad-armv7")
    failed, passed = outcomes = app.build(2)
    assert folder_digests(failed.folder) == good
    assert (passed.folder / "m.pb").read_text() == "conv bad-armv7"
    cases = ElementTree.fromstring(summary.junit(outcomes)).findall("*/testcase")
    assert [(case.get("name"), [f.get("message") for f in case]) for case in cases] == [
        ("linux-armv7", ["wrong <numbers>"]),
        ("linux-x86_64", []),
    ]
    page = summary.markdown(outcomes)
    assert "| `app/linux-x86_64` | published | built |" in page
    assert "wrong &lt;numbers&gt;" in page


def test_records_merge():
    records = [
        {"checks": ["a"], "models": {"m": {"parity": {"wheel": 1}}}, "evidence": "rendered"},
        {"checks": ["a", "b"], "models": {"m": {"parity": {"qemu": 2}}}, "evidence": "ran"},
    ]
    whole = merged(records)
    assert (whole["checks"], whole["evidence"]) == (["a", "b"], "rendered")
    assert whole["models"] == {"m": {"parity": {"wheel": 1, "qemu": 2}}}


@pytest.mark.full
def test_a_builds_shell_has_a_bazel_with_the_builds_flags(project):
    build = ("--recipe", "classifier", "--target", "linux-x86_64")
    shown = project.run("shell", *build, "--run", "ls; type bazel").stdout
    assert "selection.bzl" in shown
    assert "--disk_cache=" in shown
