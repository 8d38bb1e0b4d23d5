"""The one account of a build's inputs, through each thing that is derived from it."""

import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from support import REPO
from unkeyed import unkeyed_inputs

from opkiln.catalogue.project import Catalogue
from opkiln.containers.jobs import Job, Mount
from opkiln.digests import file_digest
from opkiln.drivers.table import driver_for
from opkiln.errors import BuildError
from opkiln.pipeline.describe.provenance import provenance
from opkiln.pipeline.execute import execute, plan, steps_of
from opkiln.pipeline.matrix import cache_key, changed_builds
from opkiln.pipeline.package import manifest_inputs
from opkiln.resources import PACKAGE
from opkiln.steps import exports
from opkiln.steps.code import code_of
from opkiln.steps.inputs import Account
from opkiln.steps.step import Step
from opkiln.workshop import Workshop

MADE, VOCABULARY_MODEL = REPO / "tests/data/made", REPO / "tests/data/unseen/vocab_ckpt"
SAVED = REPO / "tests/data/wide_deep/plain_tf114/saved_model"


def recipe(project, model, targets="linux-armv7", more=""):
    head = f"schema: 1\ntensorflow: 2.14.1\ntargets: [{targets}]\n"
    project.write("recipes/app.yaml", f"{head}models: {{m: {model}}}\n{more}\n")


def commit(project):
    settings = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        subprocess.run(["git", *settings, *words], cwd=project.root, check=True, capture_output=True)


def noticed_by(project, change):
    """Which of the things that come from the account see a change."""

    def state():
        with Workshop.open(project.root) as shop:
            build, account = shop.catalogue.builds()[0], Account(shop.catalogue)
            steps = steps_of(build, shop)
            return {
                "keys": [step.digests(account, shop) for step in steps[:-1]],
                "manifest": manifest_inputs(build, steps, account, shop),
                "cache-key": cache_key(build, shop),
                "since": len(changed_builds([build], "HEAD", project.root)),
            }

    commit(project)
    before = state()
    assert before == state() and not before["since"]
    change()
    return {name for name, value in state().items() if value != before[name]}


def append(path, text="\n"):
    return lambda: path.write_bytes(path.read_bytes() + text.encode())


EVERYTHING = {"keys", "manifest", "cache-key", "since"}


def test_a_vocabulary_is_an_input(project):
    shutil.copytree(VOCABULARY_MODEL, project.root / "run")
    recipe(project, "{path: run/model.ckpt-200}", "openvino-cpu")
    assert noticed_by(project, append(project.root / "run/vocab.txt", "word\n")) == EVERYTHING


@pytest.mark.parametrize("named", ["saved", "saved/saved_model.pb", "saved/variables/variables.index"])
def test_what_a_link_in_a_model_points_to_is_an_input(project, named):
    shutil.copytree(SAVED, project.root / "saved")
    (project.root / "saved/variables").rename(project.root / "weights")
    (project.root / "saved/variables").symlink_to("../weights")
    recipe(project, f"{{path: {named}}}")
    assert noticed_by(project, append(next((project.root / "weights").glob("*.data*")))) == EVERYTHING


def test_a_link_on_the_way_to_a_model_is_an_input(project):
    for name in ("add_v2", "einsum"):
        project.write(f"{name}/m.pb", (MADE / f"{name}.pb").read_bytes())
    (project.root / "latest").symlink_to("add_v2")
    (project.root / "m.pb").symlink_to("latest/m.pb")
    recipe(project, "{path: m.pb}")

    def retarget():
        (project.root / "latest").unlink()
        (project.root / "latest").symlink_to("einsum")

    assert noticed_by(project, retarget) == EVERYTHING


@pytest.mark.parametrize(
    "name",
    [
        "releases/slim/2.14.1.json",
        "releases/tables/mobile.yaml",
        "bazel/tensorflow-2.14.1/kernels/views.h",
    ],
)
def test_a_projects_own_data_is_an_input(project, name):
    project.write("m.pb", (MADE / "add_v2.pb").read_bytes())
    recipe(project, "{path: m.pb}")
    change = append(project.write(name, (REPO / name).read_bytes()))
    assert noticed_by(project, change) == EVERYTHING - {"manifest"}


def test_a_projects_own_toolchain_is_an_input(project):
    recipe(project, "{path: m.pb}")
    project.write("m.pb", (MADE / "add_v2.pb").read_bytes())
    own = (REPO / "toolchains/linux-armv7.yaml").read_text().replace("-mthumb", "-marm")
    noticed = noticed_by(project, lambda: project.write("toolchains/linux-armv7.yaml", own))
    assert noticed == EVERYTHING - {"manifest"}


def test_the_parts_of_a_universal_build_are_its_inputs(project, monkeypatch):
    monkeypatch.delenv("ANDROID_NDK_HOME", raising=False)
    project.write("m.pb", (MADE / "add_v2.pb").read_bytes())
    recipe(project, "{path: m.pb}", "android-universal, android-arm64-v8a")
    target = "schema: 1\nos: android\nabi: arm64-v8a\nflags: [-mcpu=cortex-a76]\n"
    assert noticed_by(project, lambda: project.write("targets/android-arm64-v8a.yaml", target)) >= {
        "cache-key",
        "since",
    }


def test_provenance_has_every_input_of_the_manifest_and_the_other_files():
    inputs = {"recipe": "1", "target": "2", "release": "3", "models": {"m": "4"}, "containers": {"c": "5"}}
    names = {
        "recipe": "app",
        "target": "t",
        "tensorflow": "r",
        "driver": "slim",
        "opkiln": "0",
        "outputs": {},
    }
    manifest = names | {"inputs": inputs | {"ndk": "6", "libraries": {"x86_64": "7"}}}
    statement = provenance(manifest, {"labels.txt": "8", "targets/t": "2"}, [])
    found = statement["predicate"]["buildDefinition"]["resolvedDependencies"]
    assert {entry["name"]: entry["digest"]["opkiln1"] for entry in found} == {
        "recipes/app": "1",
        "targets/t": "2",
        "releases/r": "3",
        "models/m": "4",
        "containers/c": "5",
        "ndk": "6",
        "libraries/x86_64": "7",
        "files/labels.txt": "8",
    }


@pytest.mark.parametrize(
    ("build", "step", "file"),
    [
        ("ios-inception/ios-arm64", "core", "drivers/pod/core.py"),
        ("classifier/linux-armv7", "library", "bazel/invocation.py"),
        ("classifier/linux-armv7", "export-digits", "graphs/ir/descriptors.binpb"),
        ("classifier/android-x86_64", "java", "platforms/android/jni.py"),
        ("wide-deep/openvino-cpu", "export-", "graphs/ir/tables.py"),
    ],
)
def test_a_steps_code_is_found_from_its_imports(build, step, file):
    build = Catalogue(REPO).build(*build.split("/"))
    found = next(each for each in driver_for(build).steps(build) if each.name.startswith(step))
    assert PACKAGE / file in code_of(found.run)
    assert PACKAGE / "commands/program.py" not in code_of(found.run)


@pytest.fixture
def graphs_app(project):
    recipe(project, "{path: m.pb}", more="artifacts: [graphs]")
    return project.write("m.pb", (MADE / "add_v2.pb").read_bytes())


@pytest.fixture
def new_cache(shop, tmp_path, monkeypatch):
    """An empty store, but for the unpacked containers."""
    (tmp_path / "cache").mkdir()
    for kind in ("blobs", "trees", "shared"):
        (tmp_path / "cache" / kind).symlink_to(shop.store.folder(kind))
    monkeypatch.setenv("OPKILN_CACHE", str(tmp_path / "cache"))


def test_a_model_saved_between_hashing_and_reading_is_refused(graphs_app, project, new_cache):
    with Workshop.open(project.root) as shop:
        (build,), account = shop.catalogue.builds(), Account(shop.catalogue)
        steps = steps_of(build, shop)
        steps[0].digests(account, shop)
        shutil.copyfile(MADE / "einsum.pb", graphs_app)
        with pytest.raises(BuildError, match=r"m\.pb: it changed while the build was running"):
            execute(build, shop, steps, account)
        shutil.copyfile(MADE / "add_v2.pb", graphs_app)
        assert plan(build, shop)[0].action == "run"


def test_a_model_saved_in_mid_export_does_not_reach_that_build(graphs_app, project, new_cache, monkeypatch):
    export = exports.export_graphdef

    def saving_first(*arguments, **options):
        shutil.copyfile(MADE / "einsum.pb", graphs_app)
        return export(*arguments, **options)

    monkeypatch.setattr(exports, "export_graphdef", saving_first)
    with Workshop.open(project.root) as shop:
        (build,) = shop.catalogue.builds()
        dist = execute(build, shop, steps_of(build, shop))["package"].dist
    manifest = json.loads((dist / "manifest.json").read_text())
    assert manifest["inputs"]["models"] == {"m": file_digest(MADE / "add_v2.pb")}
    assert "AddV2" in manifest["ops"] and "Einsum" not in manifest["ops"]


def test_a_file_read_in_place_must_not_change_during_its_step(graphs_app, project, new_cache):
    template = project.write("template", "first")

    def run(work):
        template.write_text("second")
        return {}

    with Workshop.open(project.root) as shop, pytest.raises(BuildError, match="template: it changed"):
        execute(shop.catalogue.builds()[0], shop, [Step("edited", run, {"template": template})])


def test_errors_name_the_users_file_and_not_its_copy(graphs_app, project):
    project.write("broken.npz", "not an archive")
    recipe(project, "{path: m.pb, samples: broken.npz}", more="artifacts: [graphs]")
    assert f"error: {project.root / 'broken.npz'}: " in project.run("build", status=2).stderr


def test_keys_depend_on_no_place(graphs_app, project, shop):
    def digests(root):
        (build,) = Catalogue(root).builds()
        return [step.digests(Account(build.catalogue), shop) for step in steps_of(build, shop)]

    assert digests(shutil.copytree(project.root, project.root.with_name("moved"))) == digests(project.root)


def test_planted_unkeyed_inputs_are_found(graphs_app, project):
    notes = project.write("notes/a.txt", "unkeyed")

    def careless(real, work):
        notes.read_text()
        work.shop.run(Job("qemu", ["sh", "-c", ":"], [Mount(notes.parent, "/notes")]))
        __import__("opkiln.assist.explain").assist.explain.explain("")
        return real.run(work)

    with Workshop.open(project.root) as shop:
        (build,) = shop.catalogue.builds()
        export, summary, _ = steps_of(build, shop)
        forgetful = replace(export, inputs={k: v for k, v in export.inputs.items() if k != "tables"})
        planted = replace(summary, run=lambda work: careless(summary, work))
        found = unkeyed_inputs(build, shop, [forgetful, planted])
    assert {Path(line).parent for line in found if line.startswith("export-m")} == {
        Path(f"export-m: {REPO}/releases/tables")
    }
    for stray in (notes, notes.parent, "container qemu", PACKAGE / "assist/explain.py"):
        assert f"graphs: {stray}" in found


@pytest.mark.full
@pytest.mark.parametrize("build", ["ios-inception/ios-arm64", "wide-deep/openvino-cpu"])
def test_no_step_reads_an_unkeyed_input(shop, build):
    assert unkeyed_inputs(shop.catalogue.build(*build.split("/")), shop) == []


@pytest.mark.full
def test_a_changed_word_reaches_the_published_vocabulary(project):
    shutil.copytree(VOCABULARY_MODEL, project.root / "run")
    recipe(project, "{path: run/model.ckpt-200}", "openvino-cpu")
    words, published = project.root / "run/vocab.txt", project.root / "dist/app/openvino-cpu/preprocess.json"
    project.run("build")
    assert "changed" not in published.read_text()
    words.write_text("changed\n" + words.read_text().partition("\n")[2])
    project.run("build")
    assert "changed" in published.read_text()
    with Workshop.open(project.root) as shop:
        assert unkeyed_inputs(shop.catalogue.builds()[0], shop) == []


def test_files_that_are_not_here_yet_stop_only_the_build(project):
    project.write("m.pb", "version https://git-lfs.example/spec/v1\n")
    recipe(project, "{path: m.pb, producer: 1.14.0, samples: later.npz, labels: later.txt}")
    project.run("lock")
    project.run("cache-key", "--recipe", "app", "--target", "linux-armv7")
    assert 'app.yaml:4: there is no file "later.npz"' in project.run("build", status=2).stderr
