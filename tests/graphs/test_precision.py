"""`precision` and `tolerance`: the forms of narrow weights, their numbers in real wheels, and the bound."""

import json
import re
from dataclasses import dataclass

import numpy as np
import pytest
from graph_maker import Maker, runtime
from support import REPO

from opkiln.errors import BuildError, InputError
from opkiln.export.graphdef import export_graphdef
from opkiln.export.request import ModelRequest
from opkiln.graphs.ir.messages import GraphDef, copied
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import by_name, needed
from opkiln.graphs.ir.tensors import HALF, INT8, to_array
from opkiln.graphs.passes.finish import finished_bytes
from opkiln.graphs.passes.narrow import narrow
from opkiln.proof.narrowed import prove_narrowed
from opkiln.proof.samples import Sample, load_samples
from opkiln.proof.wheel import Trial, run_trials

DIGITS = REPO / "models/digits/digits.pb"
IDS = np.array([[3, 0, 7], [31, 3, 12]], np.int32)
CONV = {"strides": [1, 1, 1, 1], "padding": "SAME"}


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def product(m, w, rows=32, **flags):
    return m.op("MatMul", m.input(normal(2, rows)), w, **flags)


def gather(m, w, axis=0):
    return m.op("GatherV2", w, m.input(IDS), axis)


def looped(m, w, turn):
    x = m.input(normal(2, 32))
    return m.loop(2, [x], lambda counter, state: [turn(counter, state, m.op("Identity", m.held(w)))])[0]


def branched(m, w):
    flag = m.input(np.array(True))
    table, ids = (m.ops("Switch", tensor, flag) for tensor in (w, m.input(IDS)))
    return m.op("Merge", [m.op("GatherV2", table[1], ids[1], 0), m.op("Cast", ids[0], DstT=1)])


def measured(m, w):
    size = m.op("Cast", m.op("Size", w), DstT=1)
    return m.op("Mul", gather(m, m.op("Identity", w, name="read")), size, after=["read"])


#: A weight's shape, the shape that its scales must have, and what reads it.
CASES = {
    "matmul": ((32, 40), (40,), product),
    "matmul transposed": ((40, 32), (40, 1), lambda m, w: product(m, w, transpose_b=True)),
    "weights on the left": ((40, 32), (40, 1), lambda m, w: m.op("MatMul", w, m.input(normal(32, 2)))),
    "conv": ((3, 3, 8, 16), (16,), lambda m, w: m.op("Conv2D", m.input(normal(1, 5, 5, 8)), w, **CONV)),
    "depthwise": (
        (3, 3, 64, 2),
        (64, 2),
        lambda m, w: m.op("DepthwiseConv2dNative", m.input(normal(1, 5, 5, 64)), w, **CONV),
    ),
    "transposed conv": (
        (3, 3, 8, 16),
        (8, 1),
        lambda m, w: m.op("Conv2DBackpropInput", [1, 5, 5, 8], w, m.input(normal(1, 5, 5, 16)), **CONV),
    ),
    "conv1d": (
        (3, 16, 24),
        (24,),
        lambda m, w: m.op("Conv2D", m.input(normal(1, 1, 5, 16)), m.op("ExpandDims", w, 0), **CONV),
    ),
    "batch": ((3, 32, 16), (3, 1, 16), lambda m, w: m.op("BatchMatMulV2", m.input(normal(3, 2, 32)), w)),
    "einsum into heads": (
        (32, 4, 8),
        (4, 8),
        lambda m, w: m.op("Einsum", [m.input(normal(2, 3, 32)), w], equation="...c,cde->...de"),
    ),
    "einsum out of heads": (
        (4, 8, 32),
        (32,),
        lambda m, w: m.op("Einsum", [m.input(normal(2, 3, 4, 8)), w], equation="abcd,cde->abe"),
    ),
    "transposed and reshaped": (
        (5, 32, 8),
        (5, 1, 8),
        lambda m, w: product(m, m.op("Reshape", m.op("Transpose", w, [1, 0, 2]), [32, -1])),
    ),
    "gates": ((32, 64), (64,), lambda m, w: product(m, m.ops("Split", 1, w, num_split=2)[1])),
    "stacked": ((2, 32, 16), (2, 1, 16), lambda m, w: product(m, m.ops("Unpack", w, num=2, axis=0)[1])),
    "in a loop": ((32, 32), (32,), lambda m, w: looped(m, w, lambda _, x, held: m.op("MatMul", x, held))),
    "table": ((32, 40), (32, 1), gather),
    "table by columns": ((40, 32), (1, 32), lambda m, w: gather(m, w, -1)),
    "table in a loop": (
        (32, 32),
        (32, 1),
        lambda m, w: looped(
            m, w, lambda at, x, held: m.op("AddV2", x, m.op("GatherV2", held, at, m.held(m.const(0))))
        ),
    ),
    "table in a branch": ((32, 40), (32, 1), branched),
    "table that is measured and waited for": ((32, 40), (32, 1), measured),
    "tied": ((32, 40), (32, 1), lambda m, w: m.op("BatchMatMulV2", gather(m, w), w, adj_y=True)),
}


def graphs(values, read, precision):
    """The maker, its output, the narrowed graph, and the names of what was narrowed."""
    m = Maker()
    output = read(m, m.const(values, name="w"))
    roots = [*m.feeds, output]
    net = Net(needed(by_name(copied(m.graph)), roots), runtime("2.14.1").tables, 1575)
    before = finished_bytes(net)
    result, names = narrow(net, precision, roots)
    assert finished_bytes(net) == before
    return m, output, result, names


def stored(nodes, name):
    return to_array(nodes[name].attr["value"].tensor)


def rounded(values, precision, scales_shape):
    """What narrowing must leave of the values."""
    if precision == "fp16":
        return values.astype(np.float16).astype(np.float32)
    padded = (1,) * (values.ndim - len(scales_shape)) + scales_shape
    scales = np.abs(values).max(tuple(np.flatnonzero(np.equal(padded, 1))), keepdims=True) / np.float32(127)
    return np.rint(values / scales) * scales


@pytest.fixture(scope="module")
def case_runs(shop):
    """Each case in the real 2.14.1: narrowed, and in float32 with its weights rounded by this file."""
    trials = {}
    for case, (shape, scales_shape, read) in CASES.items():
        for precision in ("fp16", "int8"):
            m, output, result, _ = graphs(normal(*shape), read, precision)
            trials[case, precision, "narrowed"] = Trial(finished_bytes(result), [output], [m.feeds])
            m, *_ = graphs(rounded(normal(*shape), precision, scales_shape), read, precision)
            trials[case, precision, "rounded"] = Trial(m.graph.SerializeToString(), [output], [m.feeds])
    return dict(zip(trials, run_trials(shop, "tf-2.14.1", list(trials.values())), strict=True))


@pytest.mark.parametrize("precision", ["fp16", "int8"])
@pytest.mark.parametrize("case", CASES)
def test_a_weight_is_narrowed_by_output_channel_and_stock_tensorflow_runs_it(case_runs, case, precision):
    shape, scales_shape, read = CASES[case]
    _, output, result, names = graphs(normal(*shape), read, precision)
    nodes = result.nodes
    assert names == ["w"]
    assert result.dtype("w/narrow") == {"fp16": HALF, "int8": INT8}[precision]
    if precision == "int8":
        assert stored(nodes, "w/scales").shape == scales_shape
    if case.startswith("table"):
        assert "w" not in nodes  # So it is never widened whole.
    elif precision == "fp16":
        assert (nodes["w"].op, nodes["w"].input) == ("Cast", ["w/narrow"])
    else:
        assert (nodes["w"].op, nodes["w"].input) == ("Mul", ["w/widened", "w/scales"])
        assert (nodes["w/widened"].op, nodes["w/widened"].input) == ("Cast", ["w/narrow"])
    (got,), (right,) = (case_runs[case, precision, kind].runs for kind in ("narrowed", "rounded"))
    assert (got.error, right.error) == (None, None)
    np.testing.assert_array_equal(got.outputs[output], right.outputs[output])


def with_one(value):
    values = normal(32, 40)
    values[3, 4] = value
    return values


@pytest.mark.parametrize(
    ("values", "read", "precision"),
    [
        (normal(32, 31), product, "int8"),
        (normal(2048), lambda m, w: m.op("BiasAdd", m.input(normal(2, 2048)), w), "int8"),
        (normal(32, 40), lambda m, w: m.op("AddV2", m.input(normal(32, 40)), w), "fp16"),
        (normal(1, 6, 6, 32), lambda m, w: m.op("Conv2D", w, m.input(normal(1, 1, 32, 2)), **CONV), "int8"),
        (normal(512, 4), gather, "int8"),
        (normal(32, 40), lambda m, w: gather(m, m.op("Transpose", w, [1, 0])), "int8"),
        (normal(32, 40), lambda m, w: m.op("Mul", gather(m, w), m.op("Sum", w, 0)), "int8"),
        (with_one(np.nan), product, "int8"),
        (with_one(-np.inf), product, "int8"),
        (with_one(-7e4), product, "fp16"),
    ],
)
def test_what_is_no_large_weight_or_does_not_fit_stays_float32(values, read, precision):
    _, _, result, names = graphs(values, read, precision)
    assert names == []
    assert result.nodes["w"].op == "Const"


def test_int8_uses_every_step_of_each_channel_and_gives_an_empty_one_a_usable_scale():
    values = normal(1024, 300) * np.logspace(-20, 20, 300, dtype=np.float32)
    values[:, 7], values[:, 8] = 0, 1e-42
    nodes = graphs(values, lambda m, w: product(m, w, 1024), "int8")[2].nodes
    steps, scales = stored(nodes, "w/narrow").astype(int), stored(nodes, "w/scales")
    assert np.abs(steps).max(0).tolist() == [0 if channel in (7, 8) else 127 for channel in range(300)]
    assert scales[7] == scales[8] == 1
    assert (np.abs(steps * scales - values) <= scales * 0.5001).all()


@dataclass
class Answers:
    runs: list
    description = "a test"

    def run(self, feeds, fetch):
        return self.runs


def held(scores, classes, tolerance):
    floats = [Sample({}, {"y:0": np.float32([at * 4, 1]), "c:0": np.arange(4) + at}) for at in range(2)]
    got = [floats[0].outputs, {"y:0": np.float32(scores), "c:0": np.array(classes)}]
    return prove_narrowed(Answers(got), floats, "int8", tolerance)


def test_the_tolerance_is_a_share_of_the_spread_or_of_the_elements_that_are_no_floats():
    assert held([4, 1.5], [1, 2, 3, 4], 0.125).errors == {"y:0": 0.125, "c:0": 0}
    assert held([4, 1], [1, 2, 9, 9], 0.25).errors == {"y:0": 0, "c:0": 0.25}
    with pytest.raises(BuildError, match=r"off by 0.5, which is 0.12 of its spread.*\n.*`tolerance: 0.2`"):
        held([4, 1.5], [1, 2, 3, 4], 0.12)
    with pytest.raises(BuildError, match=r"c:0 differs in 0.25 of its elements.*\n.*`tolerance: 0.4`"):
        held([4, 1], [1, 2, 9, 9], 0.2)
    for scores, says in (([4, np.nan], "holds NaN"), ([4], "has shape"), ([np.inf, 1], "off by inf")):
        with pytest.raises(BuildError, match=f"{says}.*\n.*no tolerance allows"):
            held(scores, [1, 2, 3, 4], 1e9)


RECIPE = """
    schema: 1
    tensorflow: "{}"
    targets: [{}]
    artifacts: [{}]
    models:
      digits: {{path: digits.pb, samples: digits.npz, {}}}
"""


def digits_project(project, keys, tensorflow="2.14.1", target="linux-x86_64", artifacts="graphs"):
    for path in (DIGITS, DIGITS.with_suffix(".npz")):
        project.write(path.name, path.read_bytes())
    project.write("recipes/app.yaml", RECIPE.format(tensorflow, target, artifacts, keys))
    return project.root / "dist/app" / target


def test_a_recipe_is_told_its_error_and_the_line_that_accepts_it(project, shop):
    dist = digits_project(project, "precision: INT8", "1.1.0")
    said = project.run("build", status=2).stderr
    assert re.search(r"recipes/app.yaml:6: .*probabilities:0 is off by .*no tolerance is stated", said)
    assert not dist.exists()
    tolerance = re.search(r"`tolerance: ([\d.]+)`", said)[1]
    digits_project(project, f"precision: int8, tolerance: {tolerance}", "1.1.0")
    project.run("build")
    facts = json.loads((dist / "manifest.json").read_bytes())["models"]["digits"]
    assert (facts["precision"], facts["tolerance"]) == ("int8", float(tolerance))
    assert facts["parity"]["TensorFlow 1.1.0 wheel"]["max_abs_error"] == float(tolerance)
    assert facts["parity"]["TensorFlow 1.1.0 wheel, before narrowing"]["max_abs_error"] == 0.001
    graph, (sample,) = (dist / "digits.pb").read_bytes(), load_samples(DIGITS.with_suffix(".npz"))
    assert len(graph) < DIGITS.stat().st_size / 2
    (result,) = run_trials(shop, "tf-1.1.0", [Trial(graph, list(sample.outputs), [sample.inputs])])
    error = np.abs(result.runs[0].outputs["probabilities:0"] - sample.outputs["probabilities:0"]).max()
    assert 1e-5 < error <= float(tolerance) < 0.1


@pytest.mark.full
def test_export_prints_the_error_and_writes_nothing_past_the_tolerance(project):
    flags = ["export", "--model", DIGITS, "--tensorflow", "1.1.0", "--precision", "fp16", "--to", "out.pb"]
    assert "the tolerance is 1e-07" in project.run(*flags, "--tolerance", "1e-7", status=1).stderr
    assert not (project.root / "out.pb").exists()
    said = project.run(*flags, "--tolerance", "0.01").stdout
    assert "weights stored as fp16 (2 nodes)" in said
    assert re.search(r"narrow  probabilities:0 is off by .* of its spread; the tolerance is 0.01", said)


@pytest.mark.parametrize(
    ("precision", "tolerance", "says"),
    [
        ("int4", None, 'no precision "int4"'),
        ("fp32", 0.1, "applies only to"),
        *(("int8", tolerance, "cannot be") for tolerance in (0, -1, np.nan, np.inf)),
    ],
)
def test_a_bad_precision_or_tolerance_is_refused(precision, tolerance, says):
    with pytest.raises(InputError, match=says):
        ModelRequest(DIGITS, precision=precision, tolerance=tolerance)


@pytest.mark.parametrize(
    ("keys", "target", "says"),
    [
        ("tolerance: 0.1", "linux-x86_64", "`tolerance` applies only with"),
        ("precision: int8, tolerance: 0.1", "openvino-cpu", "OpenVINO exports have no precision int8"),
    ],
)
def test_a_recipe_that_cannot_be_narrowed_is_refused_at_its_line(project, keys, target, says):
    digits_project(project, keys, target=target)
    assert re.search(f"recipes/app.yaml:6: .*{says}", project.run("build", status=2).stderr)


def test_an_old_phone_that_cannot_gather_narrow_rows_is_refused(shop, tmp_path):
    m = Maker(21)
    m.op("Gather", m.const(normal(32, 40)), m.input(IDS), name="rows")
    request = ModelRequest(m.save(tmp_path / "table.pb"), "1.1.0", precision="int8", tolerance=0.1)
    with pytest.raises(BuildError, match=r'int8 weights cannot be used at "rows/narrow": .* no kernel'):
        export_graphdef(shop, request, runtime("1.1.0", "ios-arm64"))


@pytest.mark.full
@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_random_ops_and_a_model_with_nothing_to_narrow(shop, tmp_path, precision):
    for columns in (40, 4):
        m = Maker(21)
        noise = m.op("RandomUniform", [2, columns], dtype=1)
        m.op("Add", product(m, m.const(normal(32, columns), name="w")), noise, name="y")
        request = ModelRequest(m.save(tmp_path / "model.pb"), "1.1.0", precision=precision, tolerance=0.02)
        export = export_graphdef(shop, request, runtime("1.1.0"))
        assert ("w/narrow" in by_name(GraphDef.FromString(export.graph))) == (columns == 40)
        assert any("changes nothing" in warning for warning in export.rewrites.warnings) == (columns == 4)


@pytest.mark.full
@pytest.mark.parametrize("target", ["linux-x86_64", "linux-armv7", "linux-x86_64-gpu"])
def test_a_library_runs_narrow_weights_and_tables_within_the_tolerance(project, target):
    dist = digits_project(project, "precision: int8, tolerance: 0.1", target=target, artifacts="library")
    m = Maker(1575)
    m.op("BatchMatMulV2", gather(m, m.const(normal(32, 40))), m.const(normal(40, 48)))
    m.save(project.root / "table.pb")
    np.save(project.root / "ids.npy", IDS)
    with (project.root / "recipes/app.yaml").open("a") as recipe:
        for precision in ("fp16", "int8"):
            keys = f"path: table.pb, samples: ids.npy, precision: {precision}, tolerance: 0.1"
            recipe.write(f"  {precision}: {{{keys}}}\n")
    project.run("build")
    for facts in json.loads((dist / "manifest.json").read_bytes())["models"].values():
        runs = [figures for where, figures in facts["parity"].items() if where.startswith("library")]
        assert runs and all(figures["max_abs_error"] == 0.1 for figures in runs)
