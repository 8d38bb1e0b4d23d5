"""What a -gpu target adds to a build."""

import json
import re

import pytest
from support import REPO

from opkiln.catalogue.project import Catalogue
from opkiln.drivers.slim import driver as slim
from opkiln.drivers.slim.gpu import read_counts
from opkiln.errors import BuildError
from opkiln.platforms.android.app import vendor_libraries
from opkiln.platforms.base import Libraries
from opkiln.platforms.gpu_use import copies_per_run

REPORT = [
    "seven (0.9990)",
    "MatMul: 4 on the device, 1 on the CPU",
    "Conv2D: 6 on the device, 0 on the CPU",
    "Other ops: 3 on the device",
    "Copies: 9, at most 4 in a run",
    "Weight uploads: 5, errors: 0",
    "Device: some GPU",
]


def build_of(project, target, **more):
    model = {"digits": {"path": "digits.pb", "outputs": ["probabilities"]}}
    recipe = {"schema": 1, "tensorflow": "2.14.1", "targets": [target], "models": model, **more}
    project.write("digits.pb", (REPO / "models/digits/digits.pb").read_bytes())
    project.write("recipes/app.yaml", json.dumps(recipe))
    return Catalogue(project.root).build("app", target)


@pytest.mark.parametrize("base", ["linux-x86_64", "android-armeabi-v7a", "android-arm64-v8a"])
@pytest.mark.parametrize(("suffix", "kernels"), [("-gpu", {"matmul", "conv"}), ("-gpu-matmul", {"matmul"})])
def test_a_target_adds_only_the_kernels_that_it_requires(project, base, suffix, kernels):
    plain, offloading = (slim.workspace_of(build_of(project, target)) for target in (base, base + suffix))
    *others, feature = offloading.extensions
    assert others == list(plain.extensions)
    assert set(feature.objects) == {f"//gpu:{name}" for name in ("engine", "wrap", "plan", "jni", *kernels)}
    # So every other object comes from the base target's cache.
    assert (offloading.rendered, offloading.mounts) == (plain.rendered, plain.mounts)
    assert [entry for entry in offloading.copied if entry[0] != "gpu"] == plain.copied


@pytest.mark.parametrize("base", ["linux-aarch64", "linux-armv7"])
def test_a_boards_target_is_its_base_with_every_kernel(project, base):
    plain, board = (build_of(project, target) for target in (base, f"{base}-gpu"))
    assert slim.workspace_of(board).rendered == slim.workspace_of(plain).rendered
    assert {"//gpu:matmul", "//gpu:conv"} <= set(slim.workspace_of(board).extensions[-1].objects)


def test_a_library_without_the_back_end_has_no_plan_to_offload(project):
    (gpu,) = slim.workspace_of(build_of(project, "linux-x86_64-gpu", library={"backend": "eigen"})).extensions
    assert "//gpu:plan" not in gpu.objects


def test_a_library_without_jni_has_no_java_entry_points(project):
    cpu, gpu = slim.workspace_of(build_of(project, "linux-x86_64-gpu", library={"jni": False})).extensions
    assert [label for label in (*cpu.objects, *gpu.objects) if "jni" in label] == []


def test_parity_is_forced_on_pocl_where_it_can_run_and_always_without_opencl(project):
    names = {
        target: [step.name for step in slim.DRIVER.steps(build_of(project, target)) if "OpenCL" in step.name]
        for target in ("linux-x86_64", "linux-x86_64-gpu", "linux-aarch64-gpu", "android-arm64-v8a-gpu")
    }
    assert names == {
        "linux-x86_64": [],
        "linux-x86_64-gpu": ["verify digits without OpenCL", "verify digits on OpenCL"],
        "linux-aarch64-gpu": ["verify digits without OpenCL"],
        "android-arm64-v8a-gpu": [],
    }


def test_the_manifest_names_every_library_that_android_opens_by_name(project):
    loader = (REPO / "bazel/gpu/engine/opencl.cc").read_text()
    opened = re.findall(
        r'^ *"(lib[^"]+)",$', loader.split("#ifdef __ANDROID__")[1].split("#else")[0], re.MULTILINE
    )
    for name, wanted in (("android-arm64-v8a-gpu", sorted(opened)), ("android-arm64-v8a", [])):
        assert list(vendor_libraries(Libraries({name: build_of(project, name).target}, "", ""))) == wanted
    assert opened


def test_counts_are_added_up():
    assert read_counts(REPORT, expect_device=True) == (13, 1)
    assert (copies_per_run(REPORT), copies_per_run(REPORT[:3])) == (4, 0)


@pytest.mark.parametrize(
    ("lines", "expect_device", "problem"),
    [
        (REPORT[:1], True, "did not say where its ops ran"),
        ([*REPORT[:-1], "No device: no OpenCL library was found"], True, "found no OpenCL device"),
        (REPORT, False, "found an OpenCL device"),
        ([line.replace("errors: 0", "errors: 2") for line in REPORT], True, "after an OpenCL error"),
    ],
)
def test_parity_that_did_not_test_the_offload_fails(lines, expect_device, problem):
    with pytest.raises(BuildError, match=problem):
        read_counts(lines, expect_device=expect_device)


#: OpenCL C reserves these, but clang lets a variable have some of them.
RESERVED = re.compile(
    r"\b((bool|quad|half|double|complex|imaginary)\d*|(float|double)\d+x\d+|local|private|constant|uniform|pipe)\b"
)


def test_no_kernel_uses_a_reserved_word():
    engine = "".join(path.read_text() for path in (REPO / "bazel/gpu/engine").glob("*.cc"))
    code = re.sub(r"//.*", "", "".join(re.findall(r'R"cl\((.*?)\)cl"', engine, re.DOTALL)))
    assert "kernel void pack(" in code
    assert RESERVED.findall(code) == []
    assert RESERVED.search("float4 quad = 0.0f;")
