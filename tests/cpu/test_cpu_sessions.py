"""What an app may do with a hinted graph or a packed model, on a real library."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from cpu_cases import Drawing, batch_norm, draw, gelu
from cpu_lab import Lab, app_model, faults
from support import Project, exported_by_hand

from opkiln.containers.jobs import Job, JobError, Mount
from opkiln.drivers.slim import packed as packing
from opkiln.errors import BuildError
from opkiln.export.packed import write_packed
from opkiln.graphs.fusion.hints import HINT
from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.messages import GraphDef, serialize
from opkiln.graphs.ir.tensors import from_array
from opkiln.graphs.passes.narrow import narrow
from opkiln.platforms.base import LIBRARY
from opkiln.proof.samples import Sample
from opkiln.proof.wheel import Trial, run_trials
from opkiln.steps.step import Result


def block():
    """A convolution, a batch norm and a Relu, with its inner tensors."""
    g = Drawing(1)
    weights = g.const(g.numbers(3, 3, 4, 8))
    conv = g.op("Conv2D", g.tensor(1, 6, 6, 4), weights, strides=[1] * 4, padding="SAME")
    normal = batch_norm(g, conv, 8)
    g.fetch = [g.op("Relu", normal)]
    return g, weights, conv, normal


def packed(folder, graph, panel=32):
    (folder / "m.pb").write_bytes(graph)
    write_packed(folder / "m.pb", folder / "m.kiln", panel)
    return (folder / "m.kiln").read_bytes()


def edited(graph, change):
    parsed = GraphDef.FromString(graph)
    for node in parsed.node:
        change(node)
    return serialize(parsed)


def test_any_tensor_may_be_fed_or_fetched_and_an_edit_is_obeyed(shop, lab):
    g, weights, conv, normal = block()
    gamma = next(node for node in g.graph.node if node.op == "FusedBatchNormV3").input[1]

    def other_gamma(node):
        if f"{node.name}:0" == gamma:
            node.attr["value"].tensor.CopyFrom(from_array(np.arange(8, dtype=np.float32)))

    def other_stride(node):
        if node.op == "Conv2D":
            attrs.put(node, "strides", "list(int)", [1, 2, 2, 1])

    def damaged_hint(node):
        if HINT in node.attr:
            node.attr[HINT].s = node.attr[HINT].s[:-9]

    def twice(tensor, *shape):
        return [g.feeds | {tensor: g.numbers(*shape)} for _ in range(2)]

    graph = g.bytes()
    trials = [
        (Trial(graph, g.fetch, [g.feeds]), {"_KilnConv"}),
        (Trial(graph, [normal, *g.fetch], [g.feeds]), {"_KilnConv", "Conv2D", "FusedBatchNormV3"}),
        (Trial(graph, g.fetch, twice(weights, 3, 3, 4, 8)), {"_KilnConv"}),
        (Trial(graph, g.fetch, twice(conv, 2, 3, 3, 8)), {"FusedBatchNormV3", "Relu"}),
        (Trial(graph, g.fetch, twice(gamma, 8)), {"Conv2D", "FusedBatchNormV3", "Relu"}),
    ] + [
        (Trial(edited(graph, change), g.fetch, [g.feeds]), {"Conv2D", "FusedBatchNormV3", "Relu"})
        for change in (other_gamma, other_stride, damaged_hint)
    ]
    results = run_trials(shop, "tf-2.14.1", [trial for trial, _ in trials])
    for (trial, ops), result in zip(trials, results, strict=True):
        ran = lab.run(trial.graph, trial.feeds, trial.fetch)
        assert set(ran.ops) == ops
        assert [faults(got, run.outputs) for got, run in zip(ran.outputs, result.runs, strict=True)] == [
            []
        ] * len(trial.feeds)


def test_sizes_may_change_between_runs_and_be_zero(shop, lab):
    g = Drawing(2)
    image, sequence = g.tensor(1, 4, 4, 16), g.tensor(1, 1, 5)
    y = g.op("Conv2D", image, g.weights(3, 3, 16, 16), strides=[1] * 4, padding="SAME")
    # The shape is computed once for each change, so it must notice every one.
    ones = g.op("Fill", g.op("Shape", sequence), 1.0)
    g.fetch = [g.op("Mean", g.op("Relu", y), [1, 2]), g.op("AddV2", g.op("Tanh", ones), sequence)]
    sizes = [(1, 4, 4), (2, 30, 17), (0, 5, 5), (2, 30, 17), (2, 30, 17), (1, 1, 1), (1, 4, 4)]
    runs = [{image: g.numbers(*size, 16), sequence: g.numbers(*size[:2], 5)} for size in sizes]
    (right,) = run_trials(shop, "tf-2.14.1", [Trial(g.bytes(), g.fetch, runs)])
    ran = lab.run(g.bytes(), runs, g.fetch)
    assert [faults(got, run.outputs) for got, run in zip(ran.outputs, right.runs, strict=True)] == [[]] * len(
        runs
    )


def test_a_loop_of_no_steps_gives_its_first_state(shop, lab):
    g = draw("lstm", 6)
    runs = [{name: array[:0] if array.ndim == 3 else array for name, array in g.feeds.items()}]
    states = [tensor for tensor in g.fetch if tensor.startswith("Exit")]
    (right,) = run_trials(shop, "tf-2.14.1", [Trial(g.bytes(), states, runs)])
    assert states
    assert faults(lab.run(g.bytes(), runs, states).outputs[0], right.runs[0].outputs) == []


def narrowed_layers(shop, precision):
    """A graph with narrow weights, and the wheel's outputs."""
    g = Drawing(3)
    for rows, depth, columns in ((1, 64, 48), (23, 37, 65), (11, 200, 33)):
        g.fetch.append(gelu(g, g.op("MatMul", g.tensor(rows, depth), g.weights(depth, columns))))
        conv = g.op(
            "Conv2D",
            g.tensor(2, 7, 6, depth),
            g.weights(3, 2, depth, columns),
            strides=[1] * 4,
            padding="SAME",
        )
        g.fetch.append(batch_norm(g, conv, columns))
    x = g.tensor(1, 6, 6, 130)
    g.fetch.append(g.op("DepthwiseConv2dNative", x, g.weights(3, 3, 130, 1), strides=[1] * 4, padding="SAME"))
    net, names = narrow(g.net(), precision, [*g.feeds, *g.fetch])
    g.net = lambda: net
    (right,) = run_trials(shop, "tf-2.14.1", [Trial(g.bytes(), g.fetch, [g.feeds])])
    assert len(names) == 7
    return g, right.runs[0].outputs


@pytest.mark.parametrize(("precision", "tolerance"), [("fp16", 3e-5), ("int8", 0.02)])
def test_narrow_weights_give_what_their_widening_does(shop, lab, tmp_path, precision, tolerance):
    g, right = narrowed_layers(shop, precision)
    for level in ("base", "avx2", "avx512", "all"):
        ran = lab.run(g.bytes(), [g.feeds], g.fetch, OPKILN_CPU=level)
        assert faults(ran.outputs[0], right, tolerance) == []
        assert bool(faults(ran.outputs[0], right)) == (precision == "int8")
    ran = lab.run(packed(tmp_path, g.bytes()), [g.feeds], g.fetch, threads=2, flag="--model")
    assert faults(ran.outputs[0], right, tolerance) == []


@pytest.mark.full
def test_int8_products_are_right_on_arm_and_stay_in_bounds(shop, sanitized_lab, tmp_path):
    g, right = narrowed_layers(shop, "int8")
    for level in ("base", "avx2", "avx512", "all"):
        assert (
            faults(sanitized_lab.run(g.bytes(), [g.feeds], g.fetch, OPKILN_CPU=level).outputs[0], right, 0.02)
            == []
        )
    # The Cortex-A76 has the dot product.
    for target, cpus in (("linux-armv7", ["cortex-a9"]), ("linux-aarch64", ["cortex-a53", "cortex-a76"])):
        (tmp_path / target).mkdir()
        lab = Lab.build(shop, target, tmp_path / target)
        for cpu in cpus:
            assert faults(lab.on(cpu).run(g.bytes(), [g.feeds], g.fetch).outputs[0], right, 0.02) == []


def test_a_model_is_not_packed_for_a_library_that_lacks_its_ops(tmp_path):
    g, *_ = block()
    library = Project(tmp_path / "library")
    library.write(f"dist/{LIBRARY}", b"Placeholder _KilnStored _KilnProduct")
    exported = exported_by_hand(tmp_path / "export", g.bytes(), {}, [Sample(g.feeds, {})])
    work = SimpleNamespace(
        results={"library": Result(library.root), "export-m": exported.result}, dist=tmp_path
    )
    with pytest.raises(BuildError, match=r"m\.kiln needs _KilnConv, which"):
        packing._pack("m", 8, SimpleNamespace(launcher=None, library=LIBRARY), work)


def test_a_packed_model_that_is_damaged_or_foreign_is_refused_by_name(lab, tmp_path):
    g, *_ = block()
    whole = packed(tmp_path, g.bytes())
    foreign = Drawing(0)
    foreign.fetch = [foreign.op("Cosh", foreign.tensor(2))]
    cases = [
        (whole[:20], "is cut short"),
        (whole[:-1], "is cut short"),
        (whole[:500], "is cut short"),
        (whole + b"\0", "has bytes after its end"),
        (whole[:-30] + b"x" + whole[-29:], "is damaged"),
        (whole[:24] + bytes([255] * 8) + whole[32:], "is damaged"),
        (whole.replace(b"\r\n", b"\n"), "has had its line ends changed"),
        (whole[:8] + b"\2" + whole[9:], "packed by a newer opkiln"),
        (b"", "is empty"),
        (b"<html>404</html>", "neither a whole GraphDef nor a .kiln"),
        (packed(tmp_path, foreign.bytes()), "built for another library: this one has no op Cosh"),
    ]
    for model, message in cases:
        with pytest.raises(JobError) as failure:
            lab.run(model, [g.feeds], g.fetch, flag="--model")
        assert failure.value.outcome.status == 1
        assert message in failure.value.outcome.lines[-1]


def test_an_app_may_use_every_way_in(lab, tmp_path):
    g = app_model(4)
    (tmp_path / "wrapped").write_bytes(bytes(4100) + packed(tmp_path, g.bytes()) + bytes(9))
    shutil.copytree(lab.folder, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.npy"))
    job = Job(
        lab.launcher.container,
        ["/app/app", "m.pb", "m.kiln", "wrapped"],
        [Mount(tmp_path, "/app")],
        {"TF_CPP_MIN_LOG_LEVEL": "1"},
        cwd="/app",
    )
    expected = [
        "an output outlives its session: 1",
        "threads started: 3",
        "session: 240 of 240 runs at once agree",
        "a traced run agrees and has a trace: 1",
        "wrong width: 3 Matrix size-incompatible. The inputs have the shapes [2,39], [40,500]",
        "and then: 1",
        "closed: Session has been closed.",
    ]
    for way in ("graph", "packed", "bytes", "part"):
        expected += [
            f"{way}: 1 in, x:0 1 [-1, 40]; 1 out, y:0; then null",
            f"{way}: 240 of 240 runs at once agree",
            f"{way}: x:0 takes float[?,40], not float[2,39]; 1",
        ]
    assert list(lab.shop.run(job).lines) == expected
