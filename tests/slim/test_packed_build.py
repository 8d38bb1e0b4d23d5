"""`artifacts: [packed]` and `backend: eigen` in real recipes, for ARMv7 under qemu."""

import hashlib
import json
import shutil

import pytest
from support import REPO, Project
from unkeyed import unkeyed_inputs

from opkiln.catalogue.project import Catalogue
from opkiln.drivers.slim.driver import workspace_of
from opkiln.drivers.slim.packed import HEADER
from opkiln.errors import InputError
from opkiln.graphs.fusion.hints import HINT
from opkiln.graphs.ir.ports import SIGNATURE
from opkiln.platforms.base import LIBRARY
from opkiln.platforms.elf import read_facts
from opkiln.platforms.running import run_demo
from opkiln.workshop import Workshop

TARGET = "linux-armv7"
FIRST_RELEASE = json.loads((REPO / "tests/released/one/classifier-manifest.json").read_text())


def recipe(project, more, release="2.14.1", target=TARGET):
    """The built-in classifier's model. `more` starts at line 10."""
    shutil.copytree(REPO / "models/digits", project.root / "digits")
    lines = [
        "schema: 1",
        f"tensorflow: {release}",
        f"targets: [{target}]",
        "models:",
        "  digits:",
        "    path: digits/digits.pb",
        '    inputs: {"image:0": {dtype: float32, shape: [null, 8, 8, 1]}}',
        '    outputs: ["probabilities:0"]',
        "    samples: digits/digits.npz",
    ]
    project.write("recipes/app.yaml", "\n".join([*lines, more]))
    return project


def built(project, more):
    recipe(project, more).run("build")
    dist = project.root / "dist/app" / TARGET
    return dist, json.loads((dist / "manifest.json").read_text())


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    return built(Project(tmp_path_factory.mktemp("packed")), "artifacts: [library, packed]")


def test_the_packed_model_and_its_header_are_published_once_the_library_has_run_it(packed):
    dist, manifest = packed
    assert {LIBRARY, "digits.kiln", "include/opkiln.h"} <= manifest["outputs"].keys()
    assert not (dist / "digits.pb").exists()
    assert (dist / "digits.kiln").read_bytes().startswith(b"\x89KILN")
    assert (dist / "include/opkiln.h").read_bytes() == HEADER.read_bytes()
    facts = manifest["models"]["digits"]
    assert facts["parity"][".kiln on the library, run under qemu-arm"]["max_abs_error"] == 0.001
    assert "digits.kiln on the library, run under qemu-arm, matches the wheel" in manifest["checks"]
    assert 0.9 < facts["backend"]["share"] <= 1


def test_the_demo_brings_its_graph_where_graphs_are_left_out(project, shop):
    dist, manifest = built(project, "artifacts: [demo, packed]")
    assert {"digits.pb", "digits.kiln"} <= manifest["outputs"].keys()
    launcher = workspace_of(Catalogue(project.root).build("app", TARGET)).toolchain.launcher
    assert run_demo(shop, launcher, dist, []).lines[0].startswith("probabilities:0 [20, 10] ")


def test_packed_alone_is_still_proven_on_the_library(packed, project):
    dist, manifest = built(project, "artifacts: [packed]")
    assert (dist / "digits.kiln").read_bytes() == (packed[0] / "digits.kiln").read_bytes()
    assert {LIBRARY, "include", "digits.pb", "demo"}.isdisjoint(path.name for path in dist.iterdir())
    assert manifest["evidence"] == "ran"
    assert ".kiln on the library, run under qemu-arm" in manifest["models"]["digits"]["parity"]


@pytest.mark.parametrize(
    ("release", "target", "more"),
    [("2.14.1", TARGET, "library: {backend: eigen}"), ("1.1.0", "android-armeabi-v7a", "")],
)
def test_packed_is_refused_at_its_line_where_no_library_reads_it(project, release, target, more):
    recipe(project, f"artifacts:\n  - graphs\n  - packed\n{more}", release, target)
    with pytest.raises(InputError, match=r"app\.yaml:12: only a library with the xnnpack back end"):
        Catalogue(project.root).build("app", target)


def test_eigen_gives_the_first_releases_graph(project):
    dist, manifest = built(project, "artifacts: [graphs]\nlibrary: {backend: eigen}")
    graph = (dist / "digits.pb").read_bytes()
    assert HINT.encode() not in graph
    assert SIGNATURE.encode() not in graph
    assert hashlib.sha256(graph).hexdigest() == FIRST_RELEASE["outputs"]["digits.pb"]["sha256"]
    assert "backend" not in manifest["models"]["digits"]


@pytest.mark.full
def test_an_eigen_library_runs_and_has_nothing_of_the_back_end(project):
    dist, manifest = built(project, "library: {backend: eigen}")
    assert manifest["evidence"] == "ran"
    assert [name for name in read_facts(dist / LIBRARY).exports if "opkiln" in name.lower()] == []
    assert "CPU back end" not in manifest["sizes"]["components"]
    assert not (dist / "include/opkiln.h").exists()


@pytest.mark.full
def test_a_bundle_of_the_first_releases_containers_builds_as_it_did(project, tmp_path):
    own = (REPO / f"targets/{TARGET}.yaml").read_text() + f"toolchain: {TARGET}-debian12\n"
    target = project.write(f"targets/{TARGET}.yaml", own)
    dist, manifest = built(project, "library: {backend: eigen}")
    project.run("vendor", "--to", tmp_path / "bundle")
    text, env = (project.root / "recipes/app.yaml").read_text(), {"OPKILN_BUNDLE": tmp_path / "bundle"}
    project.write("recipes/app.yaml", text.replace("library: {backend: eigen}", ""))
    target.unlink()
    assert "holds no XNNPACK" in project.run("build", "--offline", env=env).stderr
    assert json.loads((dist / "manifest.json").read_text()) == manifest
    project.run("vendor", "--to", tmp_path / "bundle")
    assert "holds no XNNPACK" not in project.run("build", "--offline", env=env).stderr
    assert (dist / "include/opkiln.h").exists()
    shutil.rmtree(tmp_path / "bundle")


@pytest.mark.full
def test_no_step_reads_an_unkeyed_input(packed):
    with Workshop.open(packed[0].parents[2]) as shop:
        assert unkeyed_inputs(shop.catalogue.build("app", TARGET), shop) == []
