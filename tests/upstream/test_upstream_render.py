"""What `render` gives, and the tool pairs that are refused before anything is fetched."""

import ast
import shlex

import pytest
from support import REPO

from opkiln.catalogue.project import Catalogue
from opkiln.drivers.table import driver_for
from opkiln.errors import InputError

DOCUMENTED = [
    "bazel build -c opt //tensorflow/contrib/android:libtensorflow_inference.so"
    " --crosstool_top=//external:android/crosstool --host_crosstool_top=@bazel_tools//tools/cpp:toolchain"
    " --cpu=armeabi-v7a",
    "bazel build //tensorflow/contrib/android:android_tensorflow_inference_java",
    "bazel build -c opt //tensorflow/examples/android:tensorflow_demo",
]


def rendered(root, recipe="app", target=None):
    build = Catalogue(root).builds(recipe, [target] if target else [])[0]
    return driver_for(build).render(build)


def rules(workspace):
    calls = [statement.value for statement in ast.parse(workspace).body]
    return {call.func.id: {k.arg: ast.literal_eval(k.value) for k in call.keywords} for call in calls}


def app(project, tensorflow, upstream="{}", target="android-armeabi-v7a"):
    project.write(
        "recipes/app.yaml",
        f"schema: 1\ntensorflow: {tensorflow}\ntargets: [{target}]\nupstream: {upstream}\n",
    )
    return project.root


def release(project, version, **tools):
    """A user's own release of that version, with tools of 2018 unless told otherwise."""
    tools = {"bazel": "0.8.0", "jdk": 8, "python": "2.7", "ndk": "r14b", "build_tools": "26.0.1"} | tools
    project.write(
        "releases/own.yaml",
        f"""
        schema: 1
        version: {version}
        worker: tf-1.1.0
        tables: 1.1.0
        drivers: {{android: upstream}}
        source: {{git: "file:///tensorflow", ref: v{version}}}
        upstream: {{ndk_api_level: 21, sdk_api_level: 23, {", ".join(f"{k}: {v}" for k, v in tools.items())}}}
        """,
    )
    return "own"


def refusal(root):
    with pytest.raises(InputError) as caught:
        rendered(root)
    return str(caught.value)


@pytest.mark.parametrize(
    ("recipe", "source"),
    [
        ("rs-stock", "--branch master https://github.com/nesl/RSTensorFlow.git"),
        ("rs-matmul", "--branch matmul_only https://github.com/nesl/RSTensorFlow.git"),
        ("rs-matmul-conv", "--branch matmul_and_conv https://github.com/nesl/RSTensorFlow.git"),
        ("stock-1.1.0", "v1.1.0.tar.gz"),
    ],
)
def test_the_documented_commands_and_repositories_are_rendered(recipe, source):
    files = rendered(REPO, recipe)
    assert files["commands.txt"].splitlines() == DOCUMENTED
    assert source in files["WORKSPACE"]
    assert rules(files["WORKSPACE"]) == {
        "android_sdk_repository": {
            "name": "androidsdk",
            "path": "/android-sdk",
            "api_level": 23,
            "build_tools_version": "25.0.2",
        },
        "android_ndk_repository": {"name": "androidndk", "path": "/android-ndk", "api_level": 14},
    }
    # Bazel 0.4.3 stops at any flag that it does not know.
    flags = {word.split("=")[0] for word in shlex.split(files[".bazelrc"], comments=True)}
    assert flags == {"build", "--spawn_strategy", "--genrule_strategy", "--verbose_failures"}


def test_render_needs_no_lock_cache_or_network(project, tmp_path):
    arguments = ("--recipe", "rs-matmul-conv", "--target", "android-armeabi-v7a-gpu", "--to", "out")
    project.run("render", *arguments, env={"OPKILN_CACHE": tmp_path / "cache", "OPKILN_OFFLINE": 1})
    assert {path.name for path in (project.root / "out").iterdir()} == {
        ".opkiln-rendered.json",
        "WORKSPACE",
        ".bazelrc",
        "commands.txt",
    }
    assert not (tmp_path / "cache").exists()


def test_a_64_bit_build_gets_its_abi_its_api_level_and_16_kb_pages(project):
    files = rendered(app(project, "1.1", target="android-arm64-v8a"))
    library, _, demo = files["commands.txt"].splitlines()
    assert library.endswith("--cpu=arm64-v8a") and demo.endswith("--fat_apk_cpu=arm64-v8a")
    assert rules(files["WORKSPACE"])["android_ndk_repository"]["api_level"] == 21
    assert "build --linkopt=-Wl,-z,max-page-size=16384\n" in files[".bazelrc"]


def test_a_recipes_flags_follow_the_releases_and_stay_one_word(project):
    rc = rendered(app(project, "1.15", """{flags: ['--copt=-DNAME="a b" # c']}"""))[".bazelrc"]
    assert shlex.split(rc, comments=True)[-3:] == ["--cxxopt=-std=c++11", "build", '--copt=-DNAME="a b" # c']


@pytest.mark.report(8)
def test_bazel_0_8_with_ndk_r16_is_refused_at_the_line_that_chose_it(project):
    assert rendered(app(project, release(project, "1.4.1")))
    said = refusal(app(project, "own", "{ndk: r16}"))
    assert said.startswith(
        "recipes/app.yaml:4: TensorFlow 1.4.1 with Bazel 0.8.0 does not build with NDK r16"
    )
    assert said.endswith("r11, r12, r13, r14")


@pytest.mark.report(9)
def test_tensorflow_2_14_with_ndk_r25_is_refused_with_the_revisions_that_work(project):
    own = release(project, "2.14.1", bazel="6.1.0", jdk=11, python="3.11", ndk="r25c", build_tools="31.0.0")
    assert refusal(app(project, own)).endswith("use one of: r19, r20, r21")
    assert rendered(app(project, own, "{ndk: r21e}"))


@pytest.mark.report(10)
def test_versions_are_numbers_and_ranges_have_tops(project):
    said = refusal(app(project, release(project, "1.5.0", bazel="0.10.0")))
    assert "TensorFlow 1.5.0 does not build with Bazel 0.10.0" in said and "0.5.4 to 0.9.x" in said
    assert rendered(app(project, "own", "{bazel: 0.9.0}"))
    # Unquoted, 1.10 is still 1.10, whose Bazel 1.1 would refuse.
    assert rendered(app(project, release(project, "1.10", bazel="0.15.0")))
    assert "TensorFlow 1.10 does not" in refusal(app(project, "own", "{bazel: 0.4.3}"))


@pytest.mark.parametrize(
    ("tensorflow", "upstream", "cause"),
    [
        pytest.param("1.1", "{python: 3.6}", "Android helpers are Python 2", marks=pytest.mark.report(12)),
        ("1.1", "{jdk: 11}", "Bazel 0.4.3 does not run on JDK 11"),
        ("1.1", "{ndk: R14B}", "does not build with NDK r14b"),
        ("1.1", "{sdk_api_level: 21}", "demo does not compile against API level 21"),
        ("1.1", "{ndk_api_level: 24}", "API level 24 may not load on android-armeabi-v7a"),
        ("1.15", "{ndk_api_level: 14}", "NDK r18b has no API level 14"),
        ("1.15", "{bazel: 0.27.0}", "does not build with Bazel 0.27.0"),
        ("rstensorflow", "{bazel: 0.4.5}", "known to fail with Bazel 0.4.5"),
        ("1.1", "{bazel: latest}", '"latest" is not a version'),
        ("1.1", '{flags: ["--a\\nimport x"]}', "is not one Bazel flag"),
    ],
)
def test_other_known_failures_are_refused(project, tensorflow, upstream, cause):
    said = refusal(app(project, tensorflow, upstream))
    assert said.startswith("recipes/app.yaml:4: ") and cause in said


@pytest.mark.parametrize(
    ("tensorflow", "target", "cause"),
    [
        ("rstensorflow-matmul", "android-arm64-v8a", "builds only for armeabi-v7a"),
        ("rstensorflow-matmul", "android-armeabi-v7a-gpu", "requires gpu-conv"),
        ("rstensorflow", "android-armeabi-v7a-gpu", "requires gpu-matmul and gpu-conv"),
    ],
)
def test_a_branch_builds_only_the_targets_that_it_can(project, tensorflow, target, cause):
    assert cause in refusal(app(project, tensorflow, target=target))


def test_an_extra_op_that_the_mobile_build_lacks_is_refused(project):
    app(project, "1.1", "{}\nops: [Floor, DecodeJpeg]")
    assert 'android-armeabi-v7a has no kernel for "DecodeJpeg"' in refusal(project.root)
