"""linux-x86_64-gpu, built from TensorFlow's source: the OpenCL kernels beside the stock ones."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile
from gpu_graphs import Graph
from gpu_shapes import FORK_FAULTS, random_shapes
from support import REPO, Project
from unkeyed import unkeyed_inputs

from benchmarks.gpu.cases import Axis, Conv, MatMul
from benchmarks.gpu.programs import Programs
from opkiln.containers.jobs import Job, Mount
from opkiln.drivers.slim.gpu import HEADER, read_counts
from opkiln.platforms.base import LIBRARY
from opkiln.proof.npy import read_arrays
from opkiln.workshop import Workshop

pytestmark = pytest.mark.full
HERE = Path(__file__).parent
BOTH, MATMUL = "linux-x86_64-gpu", "linux-x86_64-gpu-matmul"
SMALL_CONV = Conv(Axis(4, 1), Axis(4, 1), 4, 4)


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """The model has 5 float products, 1 of int32 and 6 convolutions."""
    batched = [MatMul(3, 4, 5, a_batch=(2,), b_batch=(2,)), MatMul(3, 4, 5, a_batch=(2, 1), b_batch=(3,))]
    graph = Graph([*FORK_FAULTS.values(), *batched])
    graph.matmul(MatMul(3, 4, 5), np.int32)
    project = Project(tmp_path_factory.mktemp("gpu"))
    project.write("model.pb", bytes(graph))
    recipe = {
        "schema": 1,
        "tensorflow": "2.14.1",
        "targets": [BOTH, MATMUL],
        "artifacts": ["library", "graphs", "demo"],
    }
    recipe["models"] = {"model": {"path": "model.pb", "outputs": graph.outputs}}
    project.write("recipes/app.yaml", json.dumps(recipe))
    project.run("build", "--recipe", "app")
    return project.root / "dist/app"


@pytest.fixture
def on_pocl(shop, dist, tmp_path):
    """Runs a command in tmp_path, with the published files at /app."""

    def run(*argv, mode="", target=BOTH, mounts=()):
        mounts = [Mount(dist / target, "/app"), Mount(tmp_path, "/work", writable=True), *mounts]
        mounts += [Mount(shop.store.shared("pocl"), "/compiled", writable=True)]
        env = {"OPKILN_GPU": mode, "POCL_CACHE_DIR": "/compiled", "LD_LIBRARY_PATH": "/app"}
        env["TF_CPP_MIN_LOG_LEVEL"] = "1"
        return shop.run(Job("pocl", argv, mounts, env, cwd="/work", timeout=900), check=False)

    return run


@pytest.fixture
def run_graph(on_pocl, tmp_path):
    def run(graph, mode):
        (tmp_path / "graph.pb").write_bytes(bytes(graph))
        argv = ["/app/demo", "--graph", "graph.pb", "--save", f"{mode}.npy"]
        for number, ((name, array), output) in enumerate(
            zip(graph.feeds.items(), graph.outputs, strict=True)
        ):
            np.save(tmp_path / f"{number}.npy", array)
            argv += ["--input", name, f"{number}.npy", "--output", output]
        return on_pocl(*argv, mode=mode), list(read_arrays(tmp_path / f"{mode}.npy"))

    return run


@pytest.mark.parametrize(("target", "on_device"), [(BOTH, 11), (MATMUL, 5)])
def test_build_proves_parity_with_the_offload_forced_and_with_opencl_absent(dist, target, on_device):
    manifest = json.loads((dist / target / "manifest.json").read_bytes())
    parity = manifest["models"]["model"]["parity"]
    runs = parity["library, run natively, forced onto OpenCL (PoCL)"]["runs"]
    checks = "\n".join(manifest["checks"])
    assert (
        f"(PoCL), matches the wheel; {on_device * runs} ops ran on the device and {runs} on the CPU" in checks
    )
    assert (
        f"without OpenCL, matches the wheel; 0 ops ran on the device and {(on_device + 1) * runs} on"
        in checks
    )
    assert manifest["models"]["model"]["gpu"] == {"copies_per_run": 2 * on_device}
    assert manifest["evidence"] == "ran"
    assert any("on no GPU" in note for note in manifest["notes"])


def test_a_matmul_target_holds_no_convolution_kernel(dist):
    both, matmul = ((dist / target / LIBRARY).read_bytes() for target in (BOTH, MATMUL))
    assert [b"kernel void matmul" in both, b"kernel void conv2d" in both] == [True, True]
    assert [b"kernel void matmul" in matmul, b"kernel void conv2d" in matmul] == [True, False]


@pytest.mark.parametrize("seed", [11, 12])
def test_random_ops_equal_the_stock_kernels_exactly(run_graph, seed):
    cases = [*FORK_FAULTS.values(), *random_shapes(seed, count=400)]
    (_, stock), (forced, offloaded) = (run_graph(Graph(cases), mode) for mode in ("off", "force"))
    assert read_counts(forced.lines, expect_device=True) == (len(cases), 0)
    assert [c for c, a, b in zip(cases, stock, offloaded, strict=True) if not np.array_equal(a, b)] == []


def test_empty_tensors_are_left_to_the_stock_kernels(run_graph):
    graph = Graph([MatMul(0, 3, 2), MatMul(2, 0, 2), Conv(Axis(2, 3), Axis(4, 1), 1, 1, same=False)])
    forced, results = run_graph(graph.hide_shapes(), "force")
    assert read_counts(forced.lines, expect_device=True) == (0, 3)
    assert [result.shape for result in results] == [(0, 2), (2, 2), (1, 0, 4, 1)]
    assert not results[1].any()


def _invalid(op, fed, constant):
    graph = Graph()
    if op.startswith("Conv2D"):
        template = Graph().conv(SMALL_CONV)
        template.attr["data_format"].s = b"NCHW" if op.endswith("NCHW") else b"NHWC"
        graph.add("Conv2D", fed, constant).attr.MergeFrom(template.attr)
    else:
        graph.add(op, fed, constant)
    return graph.hide_shapes()


@pytest.mark.parametrize(
    ("op", "fed", "constant"),
    [
        ("MatMul", (2, 3), (4, 5)),
        ("MatMul", (2, 2, 3), (3, 5)),
        ("BatchMatMul", (1, 2, 3), (2, 3, 5)),
        ("BatchMatMulV2", (3, 2, 3), (2, 3, 5)),
        ("BatchMatMulV2", (3,), (3, 5)),
        ("Conv2D", (1, 4, 4, 5), (1, 1, 2, 4)),
        ("Conv2D", (1, 4, 4, 4), (1, 1, 2, 3)),
        ("Conv2D", (4, 4, 4), (1, 1, 4, 4)),
        ("Conv2D NCHW", (1, 4, 4, 4), (1, 1, 4, 4)),
    ],
)
def test_what_tensorflow_refuses_is_refused_in_its_own_words(run_graph, op, fed, constant):
    (stock, _), (forced, _) = (run_graph(_invalid(op, fed, constant), mode) for mode in ("off", "force"))
    assert stock.status == forced.status == 1
    refusals = [
        [line for line in outcome.lines if "running the graph" in line] for outcome in (stock, forced)
    ]
    assert refusals[0] == refusals[1] != []


def test_an_app_controls_the_offload_and_never_sees_stale_weights(shop, dist, on_pocl, tmp_path):
    programs = Programs(shop)
    flags = ["-I/in1/include", "-fuse-ld=lld", "-Wl,--allow-shlib-undefined"]
    flags += programs.toolchain.compiling.link_flags
    shutil.copy(
        programs.compile([HERE / "sessions.cc", dist / BOTH / LIBRARY], flags, [HEADER]), tmp_path / "app"
    )
    outcome = on_pocl("./app")
    assert (outcome.status, outcome.lines[-1]) == (0, "all as expected")


def test_the_demo_times_the_cpu_against_the_device(on_pocl):
    text = "\n".join(on_pocl("/app/demo", "--benchmark", "3").lines)
    ops = re.findall(r"GPU (\w+): [\d.]+ ms, (\d+) ops a run on the device", text)
    assert ops == [("off", "0"), ("auto", "0"), ("force", "11")]
    assert "Weight uploads: 11, errors: 0" in text


def test_java_controls_the_offload_and_times_it(shop, on_pocl, tmp_path):
    (tmp_path / "graph.pb").write_bytes(bytes(Graph([MatMul(2, 3, 4)])))
    mounts = [shop.mount("bazel-6-clang-18", "/jdk"), shop.mount("tensorflow-source-2.14.1", "/tf")]
    mounts += [Mount(HEADER.parent / "java", "/gpu"), Mount(HERE, "/tests")]
    tools, sources = "/jdk/opt/env/lib/jvm/bin", "/gpu:/tf/tensorflow/java/src/main/java"
    compiled = on_pocl(
        f"{tools}/javac", "-d", ".", "-sourcepath", sources, "/tests/JavaApp.java", mounts=mounts
    )
    assert compiled.status == 0, compiled.lines
    lines = on_pocl(f"{tools}/java", "JavaApp", f"/app/{LIBRARY}", "graph.pb", mounts=mounts).lines
    # A cold run may be slow enough for auto to want another.
    trials = int(next(line for line in lines if line.startswith("TRIALS")).split()[1])
    assert [re.sub(r"[\d.]+ ms, |pthread.*", "", line) for line in lines] == [
        "before loading: false OFF",
        "cache folder: false true",
        *(
            f"GPU {mode}: {ops} ops a run on the device"
            for mode, ops in [("off", 0), ("auto", 0), ("force", 1)]
        ),
        *(
            "Device: ",
            "mode: AUTO",
            "MATMUL_ON_DEVICE 5",
            f"MATMUL_ON_CPU {10 + trials}",
            "CONV_ON_DEVICE 0",
            "CONV_ON_CPU 0",
        ),
        *(
            "WEIGHT_UPLOADS 1",
            "ERRORS 0",
            "OTHERS_ON_DEVICE 0",
            "COPIES 10",
            f"TRIALS {trials}",
            "PROGRAMS_BUILT 1",
        ),
        "after reset: 0",
    ]
    assert sorted(path.name for path in (tmp_path / "kept").iterdir()) == ["opkiln-program-matmul"]


@pytest.mark.parametrize("target", ["linux-aarch64-gpu", "linux-armv7-gpu"])
def test_a_boards_library_runs_under_qemu_with_no_opencl(project, target):
    manifest = digits_manifest(project, target)
    assert manifest["evidence"] == "ran"
    assert any(
        "without OpenCL, matches the wheel; 0 ops ran on the device" in check for check in manifest["checks"]
    )
    assert "gpu" not in manifest["models"]["digits"]


@pytest.mark.parametrize(
    ("target", "backend", "copies"), [(BOTH, "xnnpack", 2), (MATMUL, "xnnpack", 2), (BOTH, "eigen", 6)]
)
def test_the_classifier_makes_two_copies_unless_each_op_goes_alone(project, target, backend, copies):
    artifacts = ["library", "graphs", *(["packed"] if backend == "xnnpack" else [])]
    manifest = digits_manifest(project, target, library={"backend": backend}, artifacts=artifacts)
    forced = [where for where in manifest["models"]["digits"]["parity"] if "PoCL" in where]
    assert len(forced) == len(artifacts) - 1
    assert manifest["models"]["digits"]["gpu"] == {"copies_per_run": copies}


def test_a_minimal_library_offloads_too_and_exports_the_controls(project):
    manifest = digits_manifest(project, BOTH, library={"api": "minimal"})
    assert manifest["models"]["digits"]["gpu"] == {"copies_per_run": 2}
    with open(project.root / "dist/app" / BOTH / LIBRARY, "rb") as library:
        symbols = ELFFile(library).get_section_by_name(".dynsym")
        assert symbols.get_symbol_by_name("OpkilnGpuSetMode")
        assert not symbols.get_symbol_by_name("TF_LoadSessionFromSavedModel")


def digits_manifest(project, target, **more):
    model = {"digits": {"path": "digits.pb", "outputs": ["probabilities"]}}
    recipe = {"schema": 1, "tensorflow": "2.14.1", "targets": [target], "models": model, **more}
    project.write("digits.pb", (REPO / "models/digits/digits.pb").read_bytes())
    project.write("recipes/app.yaml", json.dumps(recipe))
    project.run("build", "--recipe", "app")
    return json.loads((project.root / "dist/app" / target / "manifest.json").read_bytes())


def test_no_step_reads_an_unkeyed_input(dist):
    with Workshop.open(dist.parents[1]) as shop:
        assert unkeyed_inputs(shop.catalogue.build("app", BOTH), shop) == []
