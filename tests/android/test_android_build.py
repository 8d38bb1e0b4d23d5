"""Every step but TensorFlow's compile: real Bazel, clang, javac, dx, aapt2 and apksigner, a stand-in NDK."""

import json
import zipfile
from xml.etree import ElementTree

import pytest
import stand_in_ndk
from android_builds import jni_functions, model_functions, tiny_library_step
from support import Project
from unkeyed import unkeyed_inputs

from opkiln.catalogue.project import Catalogue
from opkiln.containers.jobs import Job, Mount
from opkiln.drivers.slim import driver as slim
from opkiln.errors import BuildError
from opkiln.pipeline.execute import plan
from opkiln.platforms.android import sign
from opkiln.platforms.android.apk import check_package
from opkiln.platforms.android.app import AAR, JAR, TOOLS, UNSIGNED, app_workspace
from opkiln.platforms.android.app import build_app as wrap
from opkiln.platforms.android.jni import check_jni
from opkiln.platforms.base import LIBRARY, Libraries
from opkiln.platforms.elf import read_facts
from opkiln.store.destinations import Destination
from opkiln.workshop import Workshop

SOURCES = "tensorflow-source-2.14.1"
ABIS = ["arm64-v8a", "armeabi-v7a"]


def manifest_of(folder):
    return json.loads((folder / "manifest.json").read_text())


def entries(archive, folder=""):
    with zipfile.ZipFile(archive) as opened:
        return {n.removeprefix(folder): opened.read(n) for n in opened.namelist() if n.startswith(folder)}


def badging(shop, apk):
    libraries = "/sdk/usr/lib/x86_64-linux-gnu"
    path = f"{libraries}:{libraries}/android:/sdk/usr/lib/7zip"
    argv = [f"{libraries}/ld-linux-x86-64.so.2", "--library-path", path, "/sdk/usr/bin/aapt2"]
    mounts = [shop.mount(TOOLS, "/sdk"), Mount(apk.parent, "/work")]
    return shop.run(Job(sign.JDK, [*argv, "dump", "badging", f"/work/{apk.name}"], mounts)).lines


@pytest.mark.parametrize("abi", ABIS)
def test_each_abi_gets_a_library_a_jar_an_aar_and_a_demo(dist, abi):
    folder = dist / f"android-{abi}"
    manifest = manifest_of(folder)
    assert {LIBRARY, JAR, AAR, "demo.apk", "digits.pb", "licenses/own-android-ndk/NOTICE"} <= set(
        manifest["outputs"]
    )
    assert (manifest["evidence"], manifest["warnings"]) == ("built", [])
    assert manifest["versions"]["ndk"] == stand_in_ndk.REVISION
    assert entries(folder / "demo.apk", "lib/") == {f"{abi}/{LIBRARY}": (folder / LIBRARY).read_bytes()}
    assert "my ndk" not in json.dumps(manifest)


@pytest.mark.report(16)
def test_only_64_bit_libraries_pay_for_16_kb_pages(dist):
    assert [read_facts(dist / f"android-{abi}" / LIBRARY).alignment for abi in ABIS] == [16384, 4096]


def test_the_universal_aar_holds_every_abi_the_jar_and_keep_rules(dist):
    held = entries(dist / "android-universal" / AAR)
    for abi in ABIS:
        assert held.pop(f"jni/{abi}/{LIBRARY}") == (dist / f"android-{abi}" / LIBRARY).read_bytes()
        assert held["classes.jar"] == (dist / f"android-{abi}" / JAR).read_bytes()
    assert set(held) == {"AndroidManifest.xml", "R.txt", "classes.jar", "proguard.txt"}
    assert b"-keep class org.tensorflow.**" in held["proguard.txt"]
    assert list(ElementTree.fromstring(held["AndroidManifest.xml"]).find("uses-sdk").attrib.values()) == [
        "21"
    ]


def test_android_universal_publishes_the_packed_model_and_the_class_that_opens_it(dist):
    folder = dist / "android-universal"
    assert (folder / "digits.kiln").read_bytes() == (dist / "android-arm64-v8a/digits.kiln").read_bytes()
    assert "digits.kiln was packed, and not run" in manifest_of(folder)["notes"]
    assert "org/opkiln/Model.class" in entries(folder / JAR)
    assert b"-keep class org.opkiln.Native" in entries(folder / AAR)["proguard.txt"]


def test_plan_knows_that_the_parts_of_android_universal_are_built(dist, ndk, monkeypatch):
    monkeypatch.setenv("ANDROID_NDK_HOME", str(ndk))
    monkeypatch.setattr(slim, "library_step", tiny_library_step)
    with Workshop.open(dist.parents[1]) as shop:
        planned = plan(shop.catalogue.build("app", "android-universal"), shop)
    assert [step for step in planned if step.action != "cached"] == []


def test_the_demo_has_what_current_android_asks_for(shop, dist):
    apk = dist / "android-universal/demo.apk"
    lines = badging(shop, apk)
    assert lines[0].startswith("package: name='com.example.digits'")
    assert {"sdkVersion:'21'", "targetSdkVersion:'35'", "native-code: 'arm64-v8a' 'armeabi-v7a'"} <= set(
        lines
    )
    assert any(line.startswith("launchable-activity: name='org.opkiln.demo.MainActivity'") for line in lines)
    assert b"Lorg/opkiln/demo/MainActivity;" in entries(apk)["classes.dex"]
    assert b"APK Sig Block 42" in apk.read_bytes()
    assert zipfile.ZipFile(apk).getinfo("resources.arsc").compress_type == zipfile.ZIP_STORED
    assets = entries(apk, "assets/")
    assert assets["model.pb"] == (apk.parent / "digits.pb").read_bytes()
    assert assets["labels.txt"].split()[7] == b"seven"


@pytest.mark.report(14)
def test_java_and_native_parts_of_different_versions_are_refused(shop, ndk, dist, tmp_path):
    functions = jni_functions(shop.tree(SOURCES).path) + model_functions()

    def check(exports, **options):
        library = stand_in_ndk.link(shop, ndk, tmp_path / LIBRARY, "x86_64", exports=exports)
        return check_jni(
            dist / "android-universal" / JAR, library, **{"optional": ["org/opkiln/gpu/"], **options}
        )

    assert "113 JNI exports" in check(functions)
    with pytest.raises(BuildError, match=r"lacks 1 of .*: org\.tensorflow\.Session\.run\n"):
        check([name for name in functions if name != "Java_org_tensorflow_Session_run"])
    with pytest.raises(BuildError, match=r"lacks 1 of .*: org\.opkiln\.Native\.run\n"):
        check([name for name in functions if name != "Java_org_opkiln_Native_run"])
    with pytest.raises(BuildError, match="does not declare: Java_org_tensorflow_Session_walk"):
        check([*functions, "Java_org_tensorflow_Session_walk"])
    with pytest.raises(BuildError, match=r"org\.opkiln\.gpu\.Gpu"):
        check(functions, optional=[])


def test_signing_with_the_users_key_leaves_no_secret_behind(shop, dist, tmp_path):
    project, password = Project(tmp_path / "project"), "-pässwörd $HOME 'x'"
    make_key = [
        *(
            "/opt/env/lib/jvm/bin/keytool",
            "-genkeypair",
            "-keyalg",
            "EC",
            "-dname",
            "CN=test",
            "-alias",
            "mine",
        ),
        *(
            "-storetype",
            "JKS",
            "-keystore",
            "my key.jks",
            "-storepass",
            password,
            "-keypass",
            "second secret",
        ),
    ]
    shop.run(Job(sign.JDK, make_key, [Mount(project.root, "/work", writable=True)], cwd="/work"))
    apk, scratch = dist / "android-universal/demo.apk", tmp_path / "tmp"
    scratch.mkdir()
    logs = set(shop.store.folder("logs").iterdir())

    def run(*more, status=0, **env):
        env = {
            "OPKILN_KEYSTORE_PASSWORD": password,
            "OPKILN_KEY_PASSWORD": "second secret",
            "TMPDIR": scratch,
            **env,
        }
        flags = ["--apk", apk, "--keystore", "my key.jks", "--to", "signed.apk", *more]
        done = project.run("sign", *flags, status=status, env=env)
        assert not any(
            secret in done.stdout + done.stderr for secret in ("pässwörd", "second secret", "hunter2")
        )
        return done

    assert "keystore's password is wrong" in run(status=2, OPKILN_KEYSTORE_PASSWORD="hunter2").stderr
    assert "set OPKILN_KEY_PASSWORD" in run(status=2, OPKILN_KEY_PASSWORD="hunter2").stderr
    assert "no such key" in run("--alias", "other", status=2).stderr
    assert "password is needed" in run(status=2, OPKILN_KEYSTORE_PASSWORD="").stderr
    assert not (project.root / "signed.apk").exists()
    assert "certificate sha256:" in run().stdout
    signed = project.root / "signed.apk"
    assert check_package(signed, ABIS, [LIBRARY])
    assert set(entries(signed, "META-INF/")) == {"CERT.EC", "CERT.SF", "MANIFEST.MF"}
    assert not list(scratch.iterdir())
    new_logs = set(shop.store.folder("logs").iterdir()) - logs
    assert not any("secret" in log.read_text() or "keystore" in log.read_text() for log in new_logs)


@pytest.mark.full
def test_a_second_build_gives_the_same_bytes(shop, dist, tmp_path):
    first = dist / "android-universal"
    libraries = {abi: dist / f"android-{abi}" / LIBRARY for abi in ABIS}
    build = Catalogue(dist.parents[1]).build("app", "android-universal")
    workspace = app_workspace(
        build, Libraries({target.name: target for target in build.siblings}, sign.JDK, SOURCES)
    )
    wrap(shop, workspace, libraries, entries(first / "demo.apk", "assets/"), tmp_path, gpu=False)
    sign.sign(shop, tmp_path / UNSIGNED, sign.debug_key(shop), Destination(tmp_path / "demo.apk"))
    for name in (JAR, AAR, "demo.apk"):
        assert (tmp_path / name).read_bytes() == (first / name).read_bytes()


@pytest.mark.full
@pytest.mark.report(16)
def test_x86_64_builds_too_and_does_not_make_up_for_arm64(build_app):
    dist = build_app("android-armeabi-v7a", "android-x86_64")
    assert read_facts(dist / "android-x86_64" / LIBRARY).alignment == 16384
    assert "Play Store" in manifest_of(dist / "android-armeabi-v7a")["warnings"][0]


@pytest.mark.full
@pytest.mark.parametrize("target", ["android-arm64-v8a", "android-universal"])
def test_no_step_reads_an_unkeyed_input(dist, ndk, monkeypatch, target):
    monkeypatch.setenv("ANDROID_NDK_HOME", str(ndk))
    monkeypatch.setattr(slim, "library_step", tiny_library_step)
    with Workshop.open(dist.parents[1]) as shop:
        # The user's NDK is keyed by a digest of its own, which test_android_ndk.py tries.
        assert unkeyed_inputs(shop.catalogue.build("app", target), shop, keyed_otherwise=[ndk]) == []
