"""Whole stretches on PoCL, in a real library, against Eigen in TensorFlow's own wheel."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from cpu_cases import Drawing
from cpu_lab import Lab, answered, app_model, faults
from gpu_cases import MIXED, SAME, WHOLE, conv, drawn

from opkiln.containers.jobs import Job, JobError, Mount
from opkiln.drivers.slim.gpu import POCL, read_counts
from opkiln.graphs.passes.narrow import narrow
from opkiln.platforms.gpu_use import copies_per_run
from opkiln.platforms.running import run_demo
from opkiln.proof.npy import read_arrays
from opkiln.proof.wheel import Trial, run_trials

pytestmark = pytest.mark.full
FAULTY = {"LD_LIBRARY_PATH": "/app/faulty"}
KERNELS = ["conv2d", "depthwise", "transposed", "matmul", "map", "pool", "sums", "softmax"]


@pytest.fixture(scope="module")
def lab(shop, faulty, tmp_path_factory):
    lab = Lab.build(shop, "linux-x86_64-gpu", tmp_path_factory.mktemp("stretches"))
    shutil.copytree(faulty.source, lab.folder / "faulty")
    return replace(lab, launcher=POCL, env={"OPKILN_GPU": "force", "POCL_CACHE_DIR": "/app/pocl"})


@pytest.fixture(scope="module")
def answers(shop):
    return answered(shop, {name: drawn(name, 20) for name in WHOLE | MIXED})


@pytest.fixture(scope="module")
def network(shop):
    """One network at sizes that change between runs, with the runs and their answers."""
    g = drawn("network")
    ((name, image),) = g.feeds.items()
    runs = [{name: g.numbers(batch, *image.shape[1:])} for batch in (1, 1, 3, 2, 2, 1) * 4]
    return g, runs, right_answers(shop, g.bytes(), g.fetch, runs)


def right_answers(shop, graph, fetch, runs):
    (result,) = run_trials(shop, "tf-2.14.1", [Trial(graph, fetch, runs)])
    assert not result.error
    return [run.outputs for run in result.runs]


def wrong(ran, right):
    return [
        fault for got, expected in zip(ran.outputs, right, strict=True) for fault in faults(got, expected)
    ]


def said(ran, words):
    return int(re.search(rf"{words} (\d+)", "\n".join(ran.lines))[1])


@pytest.mark.parametrize("options", [{}, {"hinted": False}, {"panel": 32}, {"panel": 8}], ids=str)
@pytest.mark.parametrize("name", WHOLE | MIXED)
def test_seeded_stretches_agree_with_eigen(lab, answers, name, options):
    g, runs, right = answers[name]
    ran = lab.run_drawn(g, runs, **options)
    assert wrong(ran, right) == []
    on_device, on_cpu = read_counts(ran.lines, expect_device=True)
    assert on_cpu == 0
    if options.get("hinted", True):
        assert on_device > 0
        assert name in MIXED or set(ran.ops) <= {"Shape"}


@pytest.mark.parametrize("options", [{}, {"hinted": False}, {"panel": 32}], ids=str)
def test_a_network_makes_two_copies_and_one_wait_at_any_size(lab, network, options):
    g, runs, right = network
    once, ran = (lab.run_drawn(g, some, **options, **FAULTY) for some in (runs[:6], runs))
    assert wrong(ran, right) == []
    for counted in ("calls waits", "calls clEnqueueReadBuffer", "calls clEnqueueWriteBuffer"):
        assert said(ran, counted) - said(once, counted) == len(runs) - 6
    for unchanged in ("calls clCreateBuffer", "calls clBuildProgram", "Weight uploads:"):
        assert said(ran, unchanged) == said(once, unchanged)
    assert copies_per_run(ran.lines) == 2


def test_what_the_cpu_must_do_splits_a_network_as_little_as_may_be(shop, lab):
    g = drawn("two_branches")
    ran = lab.run_drawn(g, [g.feeds])
    assert copies_per_run(ran.lines) == (1 + 2) + (2 + 1)


def test_a_refused_op_costs_only_itself(shop, lab):
    g = Drawing(1)
    x, extra = conv(g, g.tensor(1, 5, 5, 3), 3, 4), g.tensor(1, 5, 5, 4, known=0)
    y = conv(g, g.op("ConcatV2", [x, extra], 0), 4, 4)
    g.fetch = [y, g.op("Shape", x)]
    runs = [g.feeds | {extra: g.numbers(count, 5, 5, 4)} for count in (1, 0, 2, 0)]
    ran = lab.run_drawn(g, runs)
    assert wrong(ran, right_answers(shop, g.bytes(), g.fetch, runs)) == []
    assert read_counts(ran.lines, expect_device=True) == (2 * 4 + 2, 0)


def test_any_tensor_of_a_stretch_may_be_fetched_or_fed(shop, lab):
    g = drawn("network")
    inner = [
        f"{node.name}:0" for node in g.graph.node if node.op in ("Conv2D", "Relu", "Pad", "Mean", "MaxPool")
    ]
    (values,) = right_answers(shop, g.bytes(), [*g.fetch, *inner], [g.feeds])
    assert wrong(lab.run(g.bytes(), [g.feeds], list(values)), [values]) == []
    for tensor in inner:
        runs = [g.feeds | {tensor: values[tensor] * np.float32(by)} for by in (0.5, -1)]
        assert wrong(lab.run(g.bytes(), runs, g.fetch), right_answers(shop, g.bytes(), g.fetch, runs)) == []


def test_a_later_plan_may_want_more_of_an_op_than_the_device_gives(shop, lab):
    g = Drawing(6)
    x = g.op("Conv2D", g.tensor(1, 4, 4, 3), g.weights(1, 1, 3, 2), **SAME)
    statistics = [np.abs(g.numbers(2)) for _ in range(4)]
    g.fetch = g.ops("FusedBatchNormV3", x, *statistics, is_training=False)[:2]
    (right,) = right_answers(shop, g.bytes(), g.fetch, [g.feeds])
    lab.run_drawn(g, [g.feeds], hinted=False)
    feed = ["--input", *g.feeds, "0.npy", "--output", g.fetch[0]]
    words = ["--graph", "graph.pb", "--save", "outputs.npy", *feed, "--then", *feed, "--output", g.fetch[1]]
    run_demo(shop, POCL, lab.folder, words, lab.env)
    _, *later = read_arrays(lab.folder / "outputs.npy")
    assert faults(dict(zip(g.fetch, later, strict=True)), right) == []


def test_a_slice_of_a_constant_is_not_taken_for_the_constant(shop, lab):
    g = Drawing(7)
    end = g.input(np.array([4], np.int32))
    rows = g.op("StridedSlice", g.numbers(64, 16), [0], end, [1])
    # A loop hands the whole graph to TensorFlow's session, where a constant is known by its address.
    g.fetch = g.loop(
        1, [g.op("MatMul", rows, g.weights(16, 8))], lambda _, y: [g.op("Tanh", g.op("Softmax", y))]
    )
    runs = [{end: np.array([count], np.int32)} for count in (4, 64, 32, 64)]
    ran = lab.run_drawn(g, runs)
    assert wrong(ran, right_answers(shop, g.bytes(), g.fetch, runs)) == []
    assert (ran.ops, read_counts(ran.lines, expect_device=True)) == ([], (4, 0))


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_narrow_weights_are_widened_for_the_device(shop, lab, precision):
    g = Drawing(2)
    y = g.op("Mean", conv(g, g.tensor(1, 6, 6, 40), 40, 48), [1, 2])
    g.fetch = [g.op("MatMul", y, g.weights(48, 64))]
    net, narrowed = narrow(g.net(), precision, [*g.feeds, *g.fetch])
    g.net = lambda: net
    ran = lab.run_drawn(g, [g.feeds])
    assert len(narrowed) == 2
    assert wrong(ran, right_answers(shop, g.bytes(), g.fetch, [g.feeds])) == []
    assert (copies_per_run(ran.lines), said(ran, "Weight uploads:")) == (2, 2)


@pytest.mark.parametrize(
    "make",
    [
        lambda g, x: g.op("AddV2", x, g.tensor(3, known=0)),
        lambda g, x: g.op("Reshape", x, [7, -1]),
        lambda g, x: g.op("ConcatV2", [x, g.tensor(1, 4, 5, 4, known=0)], 3),
        lambda g, x: g.op("BiasAdd", x, g.tensor(3, known=0)),
        lambda g, x: g.op("Squeeze", x, squeeze_dims=[1]),
        lambda g, x: g.op("Pad", x, g.input(np.full((4, 2), -1, np.int32))),
        lambda g, x: g.op("Transpose", x, g.input(np.array([0, 1, 1, 2], np.int32))),
        lambda g, x: g.op("Mean", x, g.input(np.array([4], np.int32))),
        lambda g, x: g.op("DepthwiseConv2dNative", x, g.tensor(1, 1, 3, 1, known=0), **SAME),
        lambda g, x: g.op("Conv2DBackpropInput", [1, 9, 9, 2], g.weights(1, 1, 2, 4), x, **SAME),
    ],
)
def test_a_mistake_inside_a_stretch_is_refused_in_the_cpus_words(lab, make):
    g = Drawing(3)
    g.fetch = [g.op("Relu", make(g, conv(g, g.tensor(1, 5, 5, 3, known=0), 3, 4)))]
    refusals = []
    for mode in ("off", "force"):
        with pytest.raises(JobError) as failure:
            lab.run_drawn(g, [g.feeds], OPKILN_GPU=mode)
        refusals.append([line for line in failure.value.outcome.lines if "running the graph" in line])
    assert refusals[0] == refusals[1] != []


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_miscompiled_kernel_fails_its_self_test_and_its_ops_go_to_the_cpu(lab, network, kernel):
    g, runs, right = network
    ran = lab.run_drawn(g, runs, MISCOMPILE=kernel, **FAULTY)
    assert wrong(ran, right) == []
    assert said(ran, "errors:") > 0
    assert "wrong numbers in a self-test" in "".join(ran.lines)


@pytest.mark.parametrize(("kernel", "name"), [("normalise", "layer_norm"), ("pack", "products_of_inputs")])
def test_so_does_a_kernel_that_the_network_lacks(lab, answers, kernel, name):
    g, runs, right = answers[name]
    ran = lab.run_drawn(g, runs, MISCOMPILE=kernel, **FAULTY)
    assert (wrong(ran, right), said(ran, "errors:")) == ([], 1)


@pytest.mark.parametrize(
    "driver",
    [
        *({"FAIL_EVERY": str(every), "SPARE": "2000"} for every in (331, 977, 1409)),
        *({"FAIL_EVERY": str(every)} for every in (1, 53, 211)),
        *(
            {"FAIL": f"cl{name}", "SPARE": "900"}
            for name in ("CreateBuffer", "EnqueueWriteBuffer", "SetKernelArg")
        ),
        *({"FAIL": f"cl{name}", "SPARE": "2000"} for name in ("EnqueueReadBuffer", "GetEventInfo")),
        *({"QUIRK": quirk} for quirk in ("dies", "wrong")),
    ],
    ids=str,
)
def test_an_error_anywhere_in_a_stretch_still_gives_the_right_numbers(lab, network, driver):
    g, runs, right = network
    ran = lab.run_drawn(g, runs, **driver, **FAULTY)
    assert wrong(ran, right) == []
    assert said(ran, "errors:") > 0 or any(line.startswith("No device") for line in ran.lines)


def test_auto_measures_a_network_and_a_later_process_knows_the_answer(lab):
    g = Drawing(4)
    g.fetch = [conv(g, conv(g, g.tensor(1, 48, 48, 32), 32, 64, taps=5), 64, 64, taps=5)]
    env = {"OPKILN_GPU": "auto", "QUIRK": "gpu", "READ_MS": "300", "OPKILN_GPU_CACHE": "/app/kept", **FAULTY}
    first, later = (lab.run_drawn(g, [g.feeds] * 8, **env) for _ in range(2))
    assert said(first, "runs timed by auto:") == 5
    assert "Conv2D: 4 on the device, 12 on the CPU" in first.lines
    assert "Conv2D: 0 on the device, 16 on the CPU" in later.lines
    assert "calls clBuildProgram" not in "".join(later.lines)
    assert wrong(first, later.outputs) == []


@pytest.mark.parametrize(
    "env", [{}, {"OPKILN_GPU": "auto", "QUIRK": "gpu"}, {"SPARE": "2000", "FAIL_EVERY": "509"}], ids=str
)
def test_threads_run_one_session_at_once_at_many_sizes(lab, env):
    g = app_model(5)
    lab.run_drawn(g, [g.feeds], panel=32)
    (lab.folder / "wrapped").write_bytes(bytes(4100) + (lab.folder / "packed.kiln").read_bytes() + bytes(9))
    argv, mounts = ["/app/app", "plain.pb", "packed.kiln", "wrapped"], [Mount(lab.folder, "/app", True)]
    said = "\n".join(lab.shop.run(Job("pocl", argv, mounts, lab.env | FAULTY | env, cwd="/app")).lines)
    assert re.findall(r"(\d+) of 240 runs at once agree", said) == ["240"] * 5
    assert "a traced run agrees and has a trace: 1" in said
    assert "calls clEnqueueNDRangeKernel" in said


@pytest.mark.parametrize(
    "name", sorted(WHOLE.keys() - {"deep", "long_rows", "pointwise", "dense"} | {"layer_norm", "pooling"})
)
def test_no_kernel_reads_out_of_bounds_or_races_in_oclgrind(shop, lab, name):
    ((g, runs, right),) = answered(shop, {name: drawn(name, 2)}).values()
    env = {
        "OPKILN_GPU": "force",
        "OCLGRIND_DATA_RACES": "1",
        "OCLGRIND_CHECK_API": "1",
        "OCLGRIND_LOG": "/app/log",
    }
    ran = replace(lab, launcher=replace(POCL, container="oclgrind"), env=env).run_drawn(g, runs[:1])
    assert wrong(ran, right[:1]) == []
    assert read_counts(ran.lines, expect_device=True)[0] > 0
    assert (lab.folder / "log").read_text() == ""
