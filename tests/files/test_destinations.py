"""opkiln replaces or deletes only what it made or what the user named as the output, and never an input."""

import json
import os
import shutil
import stat
import sys
import zipfile

import pytest
from invoke import Context, Exit
from support import REPO, serving

from opkiln import api
from opkiln.digests import folder_digests
from opkiln.pipeline.wheelhouse import wheelhouse_of
from opkiln.tasks import namespace
from opkiln.workshop import Workshop

ONE = REPO / "tests/released/one"
DIST = "dist/app/linux-armv7"
EXPORT = {"model": "m.pb", "tensorflow": "1.1.0", "producer": "1.8.0"}
RENDER = {"recipe": "classifier", "target": "linux-armv7"}
NAMED_FILES = {
    "export": lambda to: EXPORT | {"to": to},
    "build": lambda to: {"junit": to},
    "image": lambda to: {"container": "qemu", "to": to},
    "sign": lambda to: {"apk": "m.pb", "keystore": "m.npz", "to": to},
}


@pytest.fixture
def run(app, monkeypatch):
    monkeypatch.chdir(app.root)
    return lambda command, **flags: namespace[command](Context(), **flags)


@pytest.fixture
def refused(run, snapshot, monkeypatch, capsys):
    """Runs a command that must exit 2 before any job and change nothing. Returns what it said."""

    def check(command, **flags):
        before = snapshot()
        with monkeypatch.context() as patch, pytest.raises(Exit) as ended:
            patch.setattr(Workshop, "tree", lambda *_: pytest.fail("the long work began"))
            run(command, **flags)
        said = f"{ended.value.message}\n{capsys.readouterr().err}"
        assert (ended.value.code, snapshot()) == (2, before), said
        return said

    return check


def make_device(path):
    try:
        os.mknod(path, stat.S_IFCHR | 0o666, os.makedev(1, 3))
    except PermissionError:
        pytest.skip("this user may not make a device node")


OBSTACLES = {
    "link": lambda path: path.symlink_to("m.pb"),
    "dangling link": lambda path: path.symlink_to("nowhere"),
    "pipe": os.mkfifo,
    "device": make_device,
    "folder": os.mkdir,
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
@pytest.mark.parametrize("command", NAMED_FILES)
def test_only_a_plain_file_is_replaced(app, refused, command, obstacle):
    OBSTACLES[obstacle](app.root / "out")
    assert "out: this is a" in refused(command, **NAMED_FILES[command]("out"))


@pytest.mark.parametrize("to", ["new/", "new/.", "m.pb/inside"])
@pytest.mark.parametrize("command", NAMED_FILES)
def test_a_files_path_must_be_able_to_be_one(refused, command, to):
    assert "folder" in refused(command, **NAMED_FILES[command](to))


@pytest.mark.parametrize("to", ["m.pb", "hard", "new/../m.pb", "here/m.pb"])
@pytest.mark.parametrize("command", ["export", "build", "sign"])
def test_an_input_is_never_the_output(app, refused, command, to):
    os.link(app.root / "m.pb", app.root / "hard")
    (app.root / "here").symlink_to(".")
    assert "its own input" in refused(command, **NAMED_FILES[command](to))


@pytest.mark.parametrize("to", ["recipes/app.yaml", "containers/own.lock", "releases/tables/own.json.gz"])
@pytest.mark.parametrize("command", ["export", "build", "image"])
def test_the_projects_catalogue_is_an_input(app, refused, command, to):
    if not (app.root / to).exists():
        app.write(to, "{}")
    assert "its own input" in refused(command, **NAMED_FILES[command](to))


def test_samples_labels_and_what_a_models_folder_links_to_are_inputs(app, refused):
    app.write("labels.txt", "cat")
    app.choose("path: m.pb, samples: m.npz, labels: labels.txt")
    for name in ("m.npz", "labels.txt"):
        assert "its own input" in refused("build", junit=name)
    assert "its own input" in refused("export", **EXPORT, samples="m.npz", to="m.npz")
    saved = shutil.copytree(REPO / "models/wide-deep/saved_model", app.root / "saved")
    (saved / "assets").mkdir()
    (saved / "assets/words").symlink_to("../../labels.txt")
    assert "its own input" in refused("export", model="saved", tensorflow="2.14.1", to="labels.txt")


def test_the_api_has_the_same_rule(app, snapshot):
    (app.root / "link").symlink_to("elsewhere")
    before = snapshot()
    for to in ("m.pb", "link", "new/"):
        with pytest.raises(api.InputError):
            api.Project(app.root).export("m.pb", "1.1.0", to)
    assert snapshot() == before


def test_a_named_file_is_replaced_and_keeps_its_mode(app):
    earlier = app.write("out.pb", "an earlier export")
    earlier.chmod(0o600)
    app.run("export", *(f"--{flag}={value}" for flag, value in EXPORT.items()), "--to", "out.pb")
    assert api.Project(app.root).check("out.pb", "1.1.0").runs
    assert stat.S_IMODE(earlier.stat().st_mode) == 0o600


@pytest.mark.parametrize("extra", ["notes.txt", "more/notes.txt"])
def test_a_users_file_in_dist_stops_the_build(app, run, refused, extra):
    run("build")
    app.write(f"{DIST}/{extra}", "mine")
    assert f"{DIST}/{extra}: opkiln did not make this" in refused("build")


@pytest.mark.parametrize("obstacle", OBSTACLES)
@pytest.mark.parametrize("name", ["m.pb", "manifest.json"])
def test_anything_else_in_the_place_of_a_built_file_stops_the_build(app, run, refused, name, obstacle):
    run("build")
    (app.dist / name).unlink()
    OBSTACLES[obstacle](app.dist / name)
    assert "opkiln did not make this" in refused("build")


@pytest.mark.parametrize("path", [f"{DIST}/m.pb", "link.pb"])
def test_a_model_in_dist_is_kept_even_if_opkiln_made_it(app, run, refused, path):
    run("build")
    (app.root / "link.pb").symlink_to(f"{DIST}/m.pb")
    app.choose(f"path: {path}")
    assert f"{DIST}/m.pb: this command would overwrite its own input" in refused("build")


def test_a_file_that_appears_in_dist_during_the_build_is_kept(app, run):
    class Meddler(api.Reporter):
        def say(self, text):
            app.write(f"{DIST}/late.txt", "mine")

    run("build")
    (app.dist / "m.pb").unlink()
    with pytest.raises(api.InputError, match=r"late\.txt"):
        api.Project(app.root, reporter=Meddler()).build()
    assert (os.listdir(app.dist.parent), (app.dist / "late.txt").read_text()) == ([app.dist.name], "mine")


def test_a_changed_file_in_dist_is_mended_and_a_copy_is_kept(app, run, capsys):
    run("build")
    good = folder_digests(app.dist)
    app.write(f"{DIST}/m.pb", "edited")
    app.write(f"{DIST}/.DS_Store", "")
    app.write(f"{DIST}/__pycache__/preprocess.cpython-311.pyc", "")
    app.dist.chmod(0o750)
    run("build")
    (copy,) = app.root.glob("dist/.changed/app/linux-armv7/m.pb.*")
    assert (folder_digests(app.dist), copy.read_text()) == (good, "edited")
    assert copy.name in capsys.readouterr().err
    assert stat.S_IMODE(app.dist.stat().st_mode) == 0o750


def test_junit_may_lie_in_dist_but_not_in_a_built_files_place(app, run):
    for _ in range(2):
        run("build", junit=f"{DIST}/junit.xml")
    assert "<testsuite" in (app.dist / "junit.xml").read_text()
    (app.dist / "junit.xml").unlink()
    good = folder_digests(app.dist)
    with pytest.raises(Exit, match=r"m\.pb"):
        run("build", junit=f"{DIST}/m.pb")
    assert folder_digests(app.dist) == good


@pytest.mark.parametrize("linked", ["dist", "dist/app", DIST])
def test_a_linked_dist_is_built_through_and_spares_what_is_there(app, run, refused, tmp_path, linked):
    outside = tmp_path / "outside"
    there = outside / os.path.relpath(DIST, linked)
    (there / "src/main").mkdir(parents=True)
    (there / "src/main/App.java").write_text("mine")
    (app.root / linked).parent.mkdir(parents=True, exist_ok=True)
    (app.root / linked).symlink_to(outside)
    assert f"{DIST}/src/main/App.java: opkiln did not make this" in refused("build")

    shutil.rmtree(there / "src")
    there.chmod(0o775)
    for _ in range(2):
        run("build")
        (there / "m.pb").unlink()
    assert (app.root / linked).readlink() == outside
    assert (stat.S_IMODE(there.stat().st_mode), (there / "manifest.json").is_file()) == (0o775, True)


@pytest.mark.parametrize("obstacle", ["link", "dangling link", "pipe"])
@pytest.mark.parametrize("place", ["dist", DIST])
def test_dist_must_be_a_folder(app, refused, place, obstacle):
    (app.root / place).parent.mkdir(parents=True, exist_ok=True)
    OBSTACLES[obstacle](app.root / place)
    assert f"{place}: this is a" in refused("build")


def test_reproduce_spares_a_users_file_where_it_keeps_a_second_build(app, run, refused):
    run("build")
    app.write("dist/.reproduced/app/linux-armv7/notes.txt", "mine")
    assert "notes.txt: opkiln did not make this" in refused("reproduce")


@pytest.mark.parametrize("name", [".bazelrc", "WORKSPACE", "commands.txt", ".opkiln-rendered.json"])
@pytest.mark.parametrize("earlier", ["nothing", "this release", "release one"])
def test_render_spares_a_users_file(app, run, refused, name, earlier):
    if earlier == "this release":
        run("render", **RENDER, to="out")
    if earlier == "release one":
        shutil.copytree(ONE / "rendered/digits", app.root / "out")
    app.write(f"out/{name}", "mine\n# Added by opkiln\n")
    assert f"out/{name}: opkiln did not write this" in refused("render", **RENDER, to="out")


def test_render_replaces_its_own_files_unless_they_were_edited(app, run, refused):
    out = app.root / "out"
    run("render", **RENDER, to="out")
    run("render", recipe="classifier", target="linux-aarch64", to="out")
    assert "--cpu=aarch64" in (out / ".bazelrc").read_text()
    app.write("out/.bazelrc", (out / ".bazelrc").read_text() + "build --config=mine\n")
    assert "out/.bazelrc" in refused("render", **RENDER, to="out")


def test_render_keeps_a_copy_of_release_ones_files_since_it_cannot_tell_edits(app):
    out = shutil.copytree(ONE / "rendered/digits", app.root / "out")
    edited = app.write("out/.bazelrc", (out / ".bazelrc").read_text() + "build --config=mine\n").read_text()
    done = app.run("render", "--recipe", "classifier", "--target", "linux-aarch64", "--to", "out")
    (copy,) = out.glob(".bazelrc.*")
    assert (copy.read_text(), copy.name in done.stderr) == (edited, True)
    assert "--cpu=aarch64" in (out / ".bazelrc").read_text()


def test_schema_replaces_only_schemas_of_its_own(app, refused):
    shutil.copytree(ONE / "project/schemas", app.root / "schemas")
    app.run("schema", "--to", "schemas")
    app.write("schemas/target.json", '{"title": "Target", "properties": {"schema": {}}}')
    assert "schemas/target.json: opkiln did not write this" in refused("schema", to="schemas")


def test_an_openvino_export_spares_what_its_manifest_does_not_list(app, refused):
    app.write("out/model.xml", "exported")
    manifest = {"format": "openvino", "files": folder_digests(app.root / "out")}
    app.write("out/manifest.json", json.dumps(manifest))
    flags = {"model": "m.pb", "format": "openvino", "to": "out"}
    mine = app.write("out/preprocess.py", "mine")
    assert "out/preprocess.py: opkiln did not write this" in refused("export", **flags)
    mine.replace(app.root / "out/model.xml")
    assert "out/model.xml: opkiln did not write this" in refused("export", **flags)


def test_lock_does_not_replace_a_link(app, refused):
    with serving({"/a": b"a"}) as server:
        app.write("containers/own.yaml", f"schema: 1\narchives: [{{name: a, url: '{server.url}/a'}}]")
        (app.root / "containers/own.lock").symlink_to("../m.npz")
        assert "own.lock: this is a link" in refused("lock", container=["own"], update=True)
        assert server.requests == []


def test_index_does_not_replace_a_file_that_is_no_index(app, refused):
    release = (REPO / "releases/2.14.1.yaml").read_text()
    app.write("releases/own.yaml", release.replace("releases/slim/2.14.1.json", "m.pb"))
    assert "m.pb: opkiln did not write this" in refused("index", tensorflow="own")


def test_a_failed_add_release_takes_back_only_what_it_added(app, run, monkeypatch):
    def fail(*_, **__):
        raise api.BuildError("no such wheel")

    monkeypatch.setattr(Workshop, "run", fail)
    app.write("containers/tf-1.12.0.yaml", "schema: 1")
    lock = app.write("containers/tf-1.12.0.lock", '{"schema": 1, "request": "stale", "packages": []}')
    with pytest.raises(Exit, match="no such wheel"):
        run("add-release", tensorflow="1.12.0")
    assert sorted(os.listdir(lock.parent)) == ["tf-1.12.0.lock", "tf-1.12.0.yaml"]


def test_vendor_replaces_only_the_wheels_that_opkiln_needs(app, refused):
    def wheel(name, *needs):
        with zipfile.ZipFile(app.write(f"bundle/opkiln-wheels/{name}-1-py3-none-any.whl", b""), "w") as file:
            fields = [f"Name: {name}", "Version: 1", *(f"Requires-Dist: {other}" for other in needs)]
            file.writestr(f"{name}-1.dist-info/METADATA", "\n".join(fields))

    wheel("opkiln", "first", "missing")
    wheel("first", "second")
    wheel("second")
    wheelhouse_of(app.root / "bundle").check()
    wheel("mine")
    assert "mine-1-py3-none-any.whl: opkiln did not make" in refused("vendor", to="bundle", with_opkiln=True)


def test_init_leaves_links_and_pipes_as_they_are(app):
    os.mkfifo(app.root / ".gitignore")
    (app.root / "schemas").mkdir()
    (app.root / "schemas/recipe.json").symlink_to("../nowhere")
    assert app.run("init", "--model", "m.pb").stdout.count("kept your") == 2
    assert not (app.root / "nowhere").exists()


def test_a_cache_among_the_users_folders_costs_none_of_them(app):
    mine = [app.write(f"{name}/mine", "mine") for name in ("logs", "scratch/work", "steps/one", "shared")]
    (app.root / "locks").mkdir()
    app.run("gc", "--max-size", "0", env={"OPKILN_CACHE": app.root})
    assert [path for path in mine if not path.exists()] == []


@pytest.mark.parametrize("write", ["Path('m.pb').write_text('')", "write_whole(Path('m.pb'), b'')"])
def test_a_new_writer_that_bypasses_the_rule_fails_its_first_test(project, write):
    """Every opkiln that a test starts is watched in this way: see tests/watch."""
    lines = [
        "from pathlib import Path",
        "from invoke import Collection",
        "from opkiln.commands import program, support",
        "from opkiln.store.files import write_whole",
        f"program.main(lambda: Collection(support.command('careless')(lambda _: {write})))",
    ]
    project.program = [sys.executable, "-c", "\n".join(lines)]
    with pytest.raises(AssertionError, match=r"UNGUARDED WRITE: .*m\.pb"):
        project.run("careless")
