"""The driver from `lock` to dist/, with real git and real Bazel on a small stand-in for the fork."""

import json
import shutil
import zipfile

import pytest
from support import serving
from tiny_fork import AUTHORS_CACHE, CONTAINER, RS, TinyFork, commit, git, sha256, tarball
from unkeyed import unkeyed_inputs

from opkiln.drivers.upstream.driver import DRIVER
from opkiln.workshop import Workshop

LIBRARY, JAR = "libtensorflow_inference.so", "libandroid_tensorflow_inference_java.jar"
OWN_CACHE = b"/data/data/com.example.camera/cache\0"


@pytest.fixture
def fork(tmp_path, shop, monkeypatch):
    monkeypatch.delenv("ANDROID_NDK_HOME", raising=False)
    routes = {}
    with serving(routes) as server:
        yield TinyFork(tmp_path, shop, server, routes)


def locked(project):
    return json.loads((project.root / "releases/fork.lock").read_text())


def built(project):
    dist = project.root / "dist/app/android-armeabi-v7a"
    return dist, json.loads((dist / "manifest.json").read_text())


@pytest.mark.report(11)
@pytest.mark.report(15)
def test_a_locked_branch_builds_with_no_network(project, fork):
    fork.add_to(project, "matmul_and_conv", artifacts="[library]")
    # The first address now gives the same files in other bytes; the mirror still has the original.
    fork.routes["/numbers.tar.gz"] = tarball(fork.archives["numbers"], level=1)

    assert "releases/fork.lock" in project.run("lock").stdout
    pins = locked(project)
    assert pins["source"]["commit"] == fork.commits["matmul_and_conv"]
    files = {file["urls"][0]: file["sha256"] for file in pins["builds"]["app/android-armeabi-v7a"]["files"]}
    assert files == {
        f"{fork.url}/{name}.tar.gz": sha256(fork.routes[f"/mirror/{name}.tar.gz"])
        for name in ("rules_tiny", "numbers")
    }

    commit(fork.repository, {"tensorflow/contrib/android/jni.c": "the branch has moved on"})
    assert "fresh" in project.run("lock").stdout
    fork.routes.clear()
    shutil.rmtree(fork.repository)
    project.run("build", "--offline")

    dist, manifest = built(project)
    library = (dist / LIBRARY).read_bytes()
    assert b"offloads [MatMul Conv2D]" in library
    assert OWN_CACHE in library and AUTHORS_CACHE.encode() not in library
    assert (dist / "libRSSupport.so").read_bytes() == fork.prebuilt
    assert "org/tensorflow/Inference.class" in zipfile.ZipFile(dist / JAR).namelist()
    assert manifest["evidence"] == "built"
    assert manifest["source"] == {"commit": fork.commits["matmul_and_conv"]}
    assert manifest["versions"] == {
        "bazel": "6.5.0",
        "jdk": "11",
        "ndk": "21.4.7075529",
        "build_tools": "30.0.3",
    }
    assert any(note.startswith(f"{RS}/RScommon.h: RenderScript's cache") for note in manifest["notes"])
    assert any("Play Store" in warning for warning in manifest["warnings"])
    assert (dist / "licenses/tensorflow/LICENSE").read_text() == "The stand-in's licence.\n"
    assert (dist / "licenses/numbers.tar.gz/COPYING.MPL2").read_text() == "The licence of numbers.\n"
    assert "texts: numbers.tar.gz/COPYING.MPL2" in (dist / "licenses/README.txt").read_text()
    assert "these downloads hold no licence text: rules_tiny.tar.gz" in manifest["notes"]
    assert "library: cached" in project.run("build", "--offline").stderr


@pytest.mark.full
@pytest.mark.report(15)
def test_the_demo_becomes_the_recipes_app(project, fork):
    fork.add_to(project, "matmul_only")
    project.run("lock")
    assert f"{fork.url}/demo_model.tar.gz" in json.dumps(locked(project))
    project.run("build")
    with zipfile.ZipFile(built(project)[0] / "tensorflow_demo.apk") as apk:
        library, described = apk.read(f"lib/armeabi-v7a/{LIBRARY}"), apk.read("AndroidManifest.xml").decode()
    assert OWN_CACHE in library and b"offloads [MatMul]" in library
    assert 'package="com.example.camera"' in described
    assert '"org.tensorflow.demo.ClassifierActivity"' in described


@pytest.mark.full
def test_master_is_stock_and_follows_its_branch_only_on_update(project, fork):
    fork.add_to(project, "master", artifacts="[library]")
    project.run("lock")
    project.run("build")
    dist, manifest = built(project)
    library = (dist / LIBRARY).read_bytes()
    assert b"offloads []" in library and OWN_CACHE not in library
    assert [path.name for path in dist.glob("*.so")] == [LIBRARY]
    assert manifest["source"]["commit"] == fork.commits["master"]

    by_hand = "bazel build --nobuild //tensorflow/contrib/android:android_tensorflow_inference_java"
    project.run("shell", "--recipe", "app", "--target", "android-armeabi-v7a", "--run", by_hand)

    git(fork.repository, "checkout", "master")
    newer = commit(fork.repository, {"README": "newer"})
    with Workshop.open(project.root) as shop:  # The command would also resolve Bazel's container again.
        DRIVER.lock(shop.catalogue.build("app", "android-armeabi-v7a"), shop, True)
    assert locked(project)["source"]["commit"] == newer


@pytest.mark.report(11)
def test_a_regenerated_archive_stops_the_lock_with_both_hashes(project, fork):
    fork.add_to(project, "master")
    declared, regenerated = fork.routes["/rules_tiny.tar.gz"], tarball(fork.archives["rules_tiny"], level=1)
    fork.routes["/rules_tiny.tar.gz"] = fork.routes["/mirror/rules_tiny.tar.gz"] = regenerated
    said = project.run("lock", status=1).stderr
    assert f"expected sha256 {sha256(declared)}, got {sha256(regenerated)}" in said
    assert not (project.root / "releases/fork.lock").exists()


@pytest.mark.full
def test_a_download_with_no_declared_hash_is_refused(project, fork):
    fork.add_to(project, "master")
    git(fork.repository, "checkout", "master")
    workspace = (fork.repository / "WORKSPACE").read_text()
    commit(fork.repository, {"WORKSPACE": workspace.replace(sha256(fork.routes["/rules_tiny.tar.gz"]), "")})
    assert "@rules_tiny: the source declares no hash" in project.run("lock", status=1).stderr


@pytest.mark.full
def test_a_download_that_fails_a_computed_hash_is_refused(project, fork):
    fork.add_to(project, "master")
    git(fork.repository, "checkout", "master")
    workspace = (fork.repository / "WORKSPACE").read_text()
    declared = f'"{sha256(fork.routes["/rules_tiny.tar.gz"])}"'
    commit(fork.repository, {"WORKSPACE": workspace.replace(declared, '"a" * 64')})
    assert "@rules_tiny: the source declares another hash" in project.run("lock", status=1).stderr


@pytest.mark.full
def test_a_bundle_holds_the_commit_and_bazels_downloads(project, fork, shop, tmp_path):
    fork.add_to(project, "matmul_only", artifacts="[library]")
    project.run("lock")
    project.run("vendor", "--to", "bundle")
    fork.routes.clear()
    shutil.rmtree(fork.repository)
    trees = tmp_path / "cache/trees"
    trees.mkdir(parents=True)
    unpacked = shop.tree(CONTAINER).path.parent  # Unpacking it again would take minutes.
    (trees / unpacked.name).symlink_to(unpacked)
    project.run("build", "--offline", env={"OPKILN_CACHE": trees.parent, "OPKILN_BUNDLE": "bundle"})
    dist, manifest = built(project)
    assert b"offloads [MatMul]" in (dist / LIBRARY).read_bytes()
    assert manifest["source"] == {"commit": fork.commits["matmul_only"]}
    shutil.rmtree(project.root / "bundle")


def test_only_lock_resolves_a_branch(project, fork):
    fork.add_to(project, "matmul_only")
    for command in (["build"], ["vendor", "--to", "bundle"]):
        said = project.run(*command, status=2).stderr
        assert "releases/fork.yaml:6: matmul_only is not pinned to a commit" in said
        assert "opkiln lock --recipe app" in said


@pytest.mark.full
def test_no_step_reads_an_unkeyed_input(project, fork):
    fork.add_to(project, "matmul_and_conv")
    project.run("lock")
    with Workshop.open(project.root) as shop:
        assert unkeyed_inputs(shop.catalogue.builds()[0], shop) == []
