"""The host engine and the Mac's steps. Scripts stand in for Xcode, CocoaPods and Make."""

import hashlib
import io
import json
import os
import shutil
import sys
import tarfile
import time

import pytest
import yaml
from support import REPO, serving

from opkiln.containers.engines.host import Host
from opkiln.containers.jobs import HOST, Job
from opkiln.errors import MachineError

MAKE = "tensorflow/contrib/makefile"
POD = """#!/bin/sh -e
    grep -q TensorFlow-experimental Podfile
    framework=Pods/TensorFlow-experimental/Frameworks/tensorflow_experimental.framework
    mkdir -p Demo.xcworkspace $framework
    echo DIRECT_SESSION >$framework/tensorflow_experimental
"""
BUILD_ALL = f"""
    set -e; cd {MAKE}
    mkdir -p gen/lib gen/protobuf_ios/lib gen/proto downloads/protobuf/src downloads/eigen/Eigen
    touch gen/protobuf_ios/lib/libprotobuf.a downloads/eigen/Eigen/Core downloads/eigen/README
    {{ echo DIRECT_SESSION; cat ../../core/framework/ops_to_register.h download_dependencies.sh; }} \\
        >gen/lib/libtensorflow-core.a
"""


@pytest.fixture
def mac(project, tmp_path):
    """Installs the stand-ins and writes the recipe. Returns a function that builds."""

    def build(version, ios, pod=POD, status=0):
        tools = {
            "xcodebuild": f"#!{sys.executable}\n" + (REPO / "tests/ios/stand_in_xcodebuild.py").read_text(),
            "version": version,
            "pod": pod,
            "lipo": '#!/bin/sh\necho "Non-fat file: $2 is architecture: arm64"',
        }
        for name, script in tools.items():
            project.write(f"bin/{name}", script.encode()).chmod(0o755)
        recipe = yaml.safe_load((REPO / "recipes/ios-inception.yaml").read_text())
        shutil.copytree(REPO / "models", project.root / "models", dirs_exist_ok=True)
        # An id of this run's own keeps these stand-ins' results apart from all others in the cache.
        own = {"app_id": f"test.run{time.time_ns()}", "ios": ios}
        project.write("recipes/app.yaml", yaml.safe_dump(recipe | own))
        path = f"{project.root / 'bin'}:{os.environ['PATH']}"
        return project.run("build", "--engine", "host", status=status, env={"PATH": path})

    return build


def test_pod_and_xcodebuild_make_the_app(project, mac):
    mac("16.4", {"xcode": "16"})
    dist = project.root / "dist/app/ios-arm64"
    assert "-workspace Demo.xcworkspace -scheme Demo" in (dist / "Demo.app/Demo").read_text()
    manifest = json.loads((dist / "manifest.json").read_text())
    assert (manifest["evidence"], manifest["versions"]["xcode"], manifest["warnings"]) == (
        "built",
        "16.4",
        [],
    )


def test_another_xcode_is_refused(project, mac):
    assert "pins Xcode 16.1, and this Mac has Xcode 16.10" in mac("16.10", {"xcode": "16.1"}, status=3).stderr
    assert not (project.root / "dist/app/ios-arm64").exists()


@pytest.mark.report(7)
def test_an_app_linked_without_the_session_factory_is_not_published(project, mac):
    loses_the_flag = POD + "sed -i.old /-force_load/d Demo.xcodeproj/project.pbxproj"
    assert "-force_load" in mac("16.4", {}, loses_the_flag, status=1).stderr
    assert not (project.root / "dist/app/ios-arm64").exists()


@pytest.mark.report(6)
def test_make_runs_in_the_pinned_source_with_the_recipes_kernels(project, mac):
    files = {
        f"{MAKE}/build_all_ios.sh": BUILD_ALL,
        f"{MAKE}/download_dependencies.sh": "URL=$(grep eigen | grep -v bazel-mirror | head -n1)",
        "tensorflow/core/framework/op_kernel.h": "SHOULD_REGISTER_OP_KERNEL(#__VA_ARGS__)",
        "third_party/eigen3/Eigen/Core": str(time.time_ns()),
    }
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"tensorflow-1.1.0/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    with serving({"/source.tar": buffer.getvalue()}) as server:
        source = {"url": f"{server.url}/source.tar", "sha256": hashlib.sha256(buffer.getvalue()).hexdigest()}
        release = yaml.safe_load((REPO / "releases/1.1.0.yaml").read_text())
        project.write("releases/1.1.0.yaml", yaml.safe_dump(release | {"source": source}))
        mac("13.4.1", {"runtime": "source"})

    dist = project.root / "dist/app/ios-arm64"
    compiled_with = (dist / "tensorflow/lib/libtensorflow-core.a").read_text()
    assert '"LRN\\""' in compiled_with and '"Tanh\\""' not in compiled_with
    assert "grep eigen | head" in compiled_with
    assert (
        "#kernel_builder" in (dist / "tensorflow/include/tensorflow/core/framework/op_kernel.h").read_text()
    )
    assert (dist / "tensorflow/include/Eigen/Core").exists() and not (
        dist / "tensorflow/include/README"
    ).exists()
    assert "-project Demo.xcodeproj" in (dist / "Demo.app/Demo").read_text()


@pytest.mark.skipif(sys.platform == "darwin", reason="a Mac may have Xcode")
def test_the_host_engine_says_what_this_machine_lacks(project):
    said = project.run("build", "--recipe", "ios-inception", "--engine", "host", status=3).stderr
    assert "needs a Mac with Xcode" in said


def test_nothing_runs_on_the_host_unless_asked(shop):
    with pytest.raises(MachineError, match="--engine host"):
        shop.run(Job(HOST, ["true"]))


def test_a_host_job_has_a_clean_environment_and_its_own_exit_status(tmp_path, monkeypatch):
    monkeypatch.setenv("SDKROOT", "/elsewhere")
    lines = []
    job = Job(HOST, ["sh", "-c", 'echo "$SDKROOT:$ZERO_AR_DATE:$PWD"; exit 7'], cwd=str(tmp_path))
    assert Host().run(job, lines.append).status == 7
    assert lines == [f":1:{tmp_path}"]


def test_a_timeout_ends_the_jobs_children_too(tmp_path):
    """The child holds the job's output open, so `run` returns only once it is gone."""
    start = time.monotonic()
    assert (
        Host()
        .run(Job(HOST, ["sh", "-c", "sleep 60 & wait"], cwd=str(tmp_path), timeout=0.5), print)
        .timed_out
    )
    assert time.monotonic() - start < 30
