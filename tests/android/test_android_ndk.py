"""Which NDK is used, what is refused before anything is compiled, and what `render` gives."""

import hashlib
import io
import shutil
import zipfile
from xml.etree import ElementTree

import pytest
import stand_in_ndk
from android_builds import classifier_project
from support import REPO, serving

from opkiln.catalogue.project import Catalogue
from opkiln.drivers.slim.driver import workspace_of
from opkiln.drivers.table import driver_for
from opkiln.errors import InputError, MachineError
from opkiln.pipeline.execute import execute
from opkiln.pipeline.lock import lock_containers
from opkiln.platforms.android.ndk import NdkChoice
from opkiln.platforms.android.toolchain import PREBUILT
from opkiln.workshop import Workshop

TARGET = "android-arm64-v8a"


@pytest.fixture
def app(tmp_path, monkeypatch):
    monkeypatch.setenv("OPKILN_CACHE", str(tmp_path / "cache"))
    return classifier_project(tmp_path / "app", [TARGET])


@pytest.fixture
def own(tmp_path, monkeypatch):
    monkeypatch.setenv("ANDROID_NDK_HOME", str(tmp_path / "ndk"))
    return stand_in_ndk.outline(tmp_path / "ndk")


def first_step(app):
    with Workshop.open(app.root) as shop:
        build = shop.catalogue.build("app", TARGET)
        return execute(build, shop, driver_for(build).steps(build)[:1])["ndk"].record


def build_of(root, targets, more=""):
    return Catalogue(classifier_project(root, targets, more).root).build("app", targets[0])


def test_build_first_asks_for_the_licence_or_an_ndk(app):
    error = app.run("build", "--offline", status=3).stderr
    assert "OPKILN_ACCEPT_LICENSES=android-sdk" in error
    assert "ANDROID_NDK_HOME" in error
    assert not (app.root / "dist").exists()


def test_the_pinned_ndk_is_fetched_only_once_its_licence_is_accepted(app, tmp_path, monkeypatch):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        for path in stand_in_ndk.outline(tmp_path / "android-ndk-r27c").rglob("*"):
            zipped.write(path, path.relative_to(tmp_path))
    pinned = Catalogue(REPO).container("android-ndk-r27c")
    with serving({"/ndk.zip": archive.getvalue()}) as server:
        text = pinned.file.read_text().replace(pinned.archives[0].url, f"{server.url}/ndk.zip")
        text = text.replace(pinned.archives[0].sha256, hashlib.sha256(archive.getvalue()).hexdigest())
        app.write("containers/android-ndk-r27c.yaml", text)
        with Workshop.open(app.root) as shop:
            lock_containers(["android-ndk-r27c"], shop)
        with pytest.raises(MachineError, match="has not been accepted"):
            first_step(app)
        assert server.requests == []
        monkeypatch.setenv("OPKILN_ACCEPT_LICENSES", "other, Android-SDK")
        assert first_step(app)["versions"] == {"ndk": stand_in_ndk.REVISION}


@pytest.mark.report(9)
def test_another_revision_is_refused_with_the_supported_one(app, own):
    stand_in_ndk.outline(own, "25.2.9519653")
    error = app.run("build", "--offline", status=2).stderr
    assert "source.properties:2: this is NDK r25c (25.2.9519653)" in error
    assert "needs NDK r27" in error


@pytest.mark.parametrize(
    "text", ["\ufeffPkg.Revision=27.0.12077973\r\n", "a = b\n  Pkg.Revision = 27.0.1-beta1 \n"]
)
def test_the_revision_is_read_however_it_is_written(own, text):
    stand_in_ndk.write(own / "source.properties", text)
    assert NdkChoice("unused", 27, 27).read(own).name == "r27"


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (shutil.rmtree, "is not a folder"),
        (lambda home: (home / "source.properties").unlink(), "has no source.properties"),
        (
            lambda home: (home / "source.properties").write_text("Pkg.Revision = new"),
            "states no Pkg.Revision",
        ),
        (
            lambda home: (home / PREBUILT).rename((home / PREBUILT).with_name("darwin-x86_64")),
            "is for darwin",
        ),
        (lambda home: (home / PREBUILT / "bin/ld.lld").write_text("lld"), "ld.lld: this is not a whole"),
        (lambda home: shutil.rmtree(home / PREBUILT / "sysroot"), "lacks sysroot/usr/lib/aarch64"),
    ],
)
def test_a_folder_that_is_no_usable_ndk_is_explained(app, own, damage, cause):
    damage(own)
    with pytest.raises(InputError, match=cause):
        first_step(app)


def test_an_ndk_is_known_by_its_contents_and_not_its_place(app, own, tmp_path, monkeypatch):
    def identity():
        build = Catalogue(app.root).build("app", TARGET)
        return (
            first_step(app),
            workspace_of(build),
            driver_for(build).render(build),
        )

    first = identity()
    moved = own.rename(tmp_path / "elsewhere")
    monkeypatch.setenv("ANDROID_NDK_HOME", str(moved))
    assert identity() == first
    stand_in_ndk.write(moved / PREBUILT / "sysroot/usr/include/sys/patched.h", "")
    assert first_step(app)["inputs"]["ndk"] != first[0]["inputs"]["ndk"]


def test_render_needs_no_ndk_or_licence(app):
    app.run("render", "--recipe", "app", "--target", TARGET, "--to", "out")
    assert '"--target=aarch64-linux-android21"' in (app.root / "out/toolchain.bzl").read_text()
    assert (
        "bazel build //:android_tensorflow_inference_java\n"
        in (app.root / "out/java/commands.txt").read_text()
    )


def test_an_api_level_that_the_ndk_lacks_is_refused(app):
    app.write(f"targets/{TARGET}.yaml", "schema: 1\nos: android\nabi: arm64-v8a\napi_level: 14\n")
    assert f"{TARGET}.yaml:4: NDK r27 cannot build for API level 14" in app.run("plan", status=2).stderr


@pytest.mark.parametrize(("target", "wanted"), [(TARGET, False), (f"{TARGET}-gpu", True)])
def test_gpu_targets_name_opencl_in_both_manifests(tmp_path, target, wanted):
    build = build_of(tmp_path, [target])
    files = driver_for(build).render(build)
    for name in ("java/AndroidManifest.xml", "java/demo/AndroidManifest.xml"):
        entries = ElementTree.fromstring(files[name]).findall("application/uses-native-library")
        assert (["libOpenCL.so", "false"] in [list(entry.attrib.values()) for entry in entries]) is wanted


@pytest.mark.parametrize(
    ("others", "more", "cause"),
    [
        (["linux-armv7"], "", "has no libraries to hold"),
        ([TARGET, f"{TARGET}-gpu"], "", "can hold one library for arm64-v8a"),
        ([TARGET], "library: {jni: false}", "wraps only the slim driver's JNI libraries"),
    ],
)
def test_android_universal_says_what_it_cannot_hold(tmp_path, others, more, cause):
    build = build_of(tmp_path, ["android-universal", *others], more)
    with pytest.raises(InputError, match=f"app.yaml:3: android-universal {cause}"):
        driver_for(build).steps(build)


def test_no_android_build_claims_to_have_been_run(tmp_path):
    for targets in ([TARGET], [f"{TARGET}-gpu"], ["android-universal", TARGET]):
        build = build_of(tmp_path, targets)
        assert driver_for(build).evidence(build) == "rendered"
