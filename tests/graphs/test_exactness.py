"""Preconditions and warnings of the rules, and models that were once exported and then gave wrong numbers."""

import json

import numpy as np
import pytest
from graph_maker import Maker, lowered, runtime
from keras_models import MAKER, keras_models
from support import REPO

from opkiln.export.request import ModelRequest
from opkiln.export.source import load_source
from opkiln.graphs.check import check_file, lower_or_refuse
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import by_name, needed
from opkiln.graphs.ir.ranges import Ranges, limits_of
from opkiln.graphs.ir.signature import Signature, TensorSpec
from opkiln.graphs.ir.tensors import BOOL, FLOAT, INT32, INT64, STRING
from opkiln.graphs.passes.finish import finished_bytes
from opkiln.graphs.passes.prepare import Rewrites
from opkiln.graphs.read.models import read_model
from opkiln.proof.samples import load_samples
from opkiln.proof.wheel import Trial, run_trials

UNSEEN = REPO / "tests/data/unseen"
IOS = "ios-arm64"
ROOT_WARNING = "Sqrt (y): results may differ from the producer's where a value is NaN or infinite"


def unknown(shape):
    return (None,) * len(shape)


def wide(g, dtype, shape=(2, 2)):
    return g.op("Cast", g.input(np.zeros(shape, dtype)), DstT=INT64)


def size(g):
    return g.op("Size", g.input(np.zeros(3)), out_type=INT64)


def test_models_that_were_wrong_on_unseen_inputs(shop):
    trials, answers = {}, {}
    for name in ("pixsq", "floormod", "asinh", "nms_ties", "ragged_list"):
        (sample,) = load_samples(UNSEEN / f"{name}.npz")
        signature = Signature(*(tuple(map(TensorSpec, side)) for side in (sample.inputs, sample.outputs)))
        for target in (None, IOS):
            on, graph = runtime("1.1.0", target), read_model(UNSEEN / f"{name}.pb").graph
            net = Net(needed(by_name(graph), sample.outputs), on.tables, graph.versions.producer)
            assert lower_or_refuse(net, on, signature, Rewrites()) == []
            trials[name, target] = Trial(finished_bytes(net), ["y:0"], [sample.inputs])
            answers[name, target] = sample.outputs["y:0"]
    for key, result in zip(trials, run_trials(shop, "tf-1.1.0", list(trials.values())), strict=True):
        assert result.error is None, key
        np.testing.assert_allclose(result.runs[0].outputs["y:0"], answers[key], 1e-6, err_msg=str(key))


@pytest.mark.parametrize(
    "make",
    [
        lambda g: g.op("Sum", wide(g, np.uint8), 1),
        lambda g: g.op("Square", wide(g, np.uint16)),
        lambda g: g.op("Cast", g.op("Sum", wide(g, np.int16), 1), DstT=FLOAT),
        lambda g: g.op("Abs", wide(g, np.int32)),
        lambda g: g.op("Mul", *[size(g)] * 2),
        lambda g: g.op("Mul", g.op("FloorDiv", size(g), size(g)), size(g)),
        lambda g: g.op("Prod", wide(g, np.uint8), 1),
        lambda g: g.op("MatMul", *[wide(g, np.uint8)] * 2),
        lambda g: g.op("Cumsum", wide(g, np.uint8), 1),
        lambda g: g.op("Cast", g.op("FloorMod", g.input(np.int64([1])), np.int64(7)), DstT=INT32),
        lambda g: g.op("OneHot", g.op("Mul", wide(g, np.int32), np.int64(3)), 4, 1.0, 0.0),
        lambda g: g.op("Mean", g.input(np.int32([[1, 2]])), 1),
        lambda g: g.loop(70, [size(g)], lambda _, n: [g.op("AddV2", n, n)])[0],
    ],
)
def test_integers_that_may_not_fit_are_refused(make):
    maker = Maker(hide=unknown)
    _, refusals, _ = lowered(maker, [make(maker)], "1.1.0", IOS)
    assert "may not fit int32" in refusals[0].message


def test_sizes_are_narrowed_under_a_check_that_fails_the_run(shop):
    maker = Maker(hide=unknown)
    positions = maker.op("Where", maker.input(np.zeros(1, bool), "mask"))
    fetch = [maker.op("Max", positions, 0, name="last")]
    fetch.append(
        maker.op("Mul", maker.op("ArgMax", maker.input(np.zeros(1), "x"), 0), np.int64(120), name="far")
    )
    graph, refusals, (warning,) = lowered(maker, fetch, "1.1.0", IOS)
    assert not refusals
    assert "Max, Mul (2 nodes): int64 sizes and positions are computed in int32" in warning
    usual = {"mask:0": np.array([True, True, False]), "x:0": np.float32([0, 0, 1])}
    long = np.zeros(18_000_000, np.float32)
    long[-1] = 1
    feeds = [usual, usual | {"mask:0": np.zeros(3, bool)}, usual | {"x:0": long}]
    fine, nothing, overflowing = run_trials(shop, "tf-1.1.0", [Trial(graph, fetch, feeds)])[0].runs
    assert [value.tolist() for value in fine.outputs.values()] == [[1], 240]
    assert "last does not fit int32" in nothing.error
    assert "far does not fit int32" in overflowing.error


def test_a_flat_position_is_split_by_a_width_that_varies(shop):
    maker = Maker(hide=unknown)
    x = maker.input(np.zeros((2, 2)), "x")
    position = maker.op("ArgMax", maker.op("Reshape", x, [-1]), 0)
    width = maker.op("Size", maker.op("Sum", x, 0), out_type=INT64)
    row = maker.op("FloorDiv", position, width)
    fetch = [row, maker.op("Sub", position, maker.op("Mul", row, width))]
    graph, refusals, _ = lowered(maker, fetch, "1.1.0", IOS)
    assert not refusals
    heat = np.zeros((300, 701), np.float32)
    heat[299, 700] = 1
    (run,) = run_trials(shop, "tf-1.1.0", [Trial(graph, fetch, [{"x:0": heat}])])[0].runs
    assert list(run.outputs.values()) == [299, 700]


def test_strings_of_unequal_shapes_are_refused():
    maker = Maker(hide=unknown)
    items = maker.op("TensorListReserve", -1, 2, element_dtype=STRING)
    for at in range(2):
        items = maker.op("TensorListSetItem", items, at, maker.input(np.array([b"a"])))
    _, refusals, _ = lowered(
        maker, [maker.op("TensorListGetItem", items, 0, -1, element_dtype=STRING)], "1.1.0"
    )
    assert "elements of its list may differ in shape" in refusals[0].message


def test_a_suppression_that_cannot_be_mended_needs_its_own_release_as_producer():
    maker = Maker()
    boxes, scores = maker.input(np.zeros((1, 5, 1, 4))), maker.input(np.zeros((1, 5, 2)))
    fetch = [maker.op("CombinedNonMaxSuppression", boxes, scores, 3, 3, 0.5, 0.1)]
    assert "equal scores" in lowered(maker, fetch, "1.15")[1][0].message
    assert lowered(maker, fetch, "1.15", producer="1.15")[1:] == ([], [])
    _, refusals, (warning,) = lowered(maker, fetch, "2.14.1", producer="1.15")
    assert not refusals
    assert "equal score in no set order" in warning


def test_a_model_of_1_15_keeps_its_threshold_in_a_later_release(shop):
    maker = Maker(134)
    boxes = maker.input(np.float32([[0, 0, 1, 2], [0, 0, 1, 1], [5, 5, 6, 6], [0, 0, 1, 2]]))
    scores = maker.input(np.float32([4, 3, 2, 1]))
    fetch = [maker.op("NonMaxSuppressionV3", boxes, scores, 9, maker.input(0.5, "iou"), 0.0)]
    feeds = [maker.feeds | {"iou:0": np.float32(iou)} for iou in (0, 0.5, 0.50000006, 1)]
    for version in ("1.15", "2.14.1"):
        trial = Trial(lowered(maker, fetch, version, producer="1.15")[0], fetch, feeds)
        runs = run_trials(shop, f"tf-{version}", [trial])[0].runs
        assert [run.outputs[fetch[0]].tolist() for run in runs] == [[0], [0, 2], [0, 1, 2], [0, 1, 2]]


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda g, x: g.op("Max", x, 0), "NaN or infinite"),
        (lambda g, x: g.op("Cast", x, DstT=4), "clip it first"),
        (lambda g, x: g.op("TopKV2", x, 2, sorted=False), "no set order"),
    ],
)
def test_a_warning_is_given_only_where_the_releases_differ(make, says):
    maker = Maker()
    fetch = [make(maker, maker.input(np.zeros(3)))]
    assert [says in warning for warning in lowered(maker, fetch, "1.15")[2]] == [True]
    assert lowered(maker, fetch, "2.14.1")[2] == lowered(maker, fetch, "1.15", producer="1.15")[2] == []


def root_model(path):
    maker = Maker(1575)
    maker.op("Sqrt", maker.op("Square", maker.input(np.zeros((2, 3)))), name="y")
    return maker.save(path)


def test_check_warns_of_a_graph_that_runs(tmp_path):
    report = check_file(root_model(tmp_path / "m.pb"), runtime("1.1.0"))
    assert report.runs
    assert report.as_data()["warnings"][0] == ROOT_WARNING
    assert "is wrong for the largest and smallest floats; export mends it" in report.text("m.pb")


@pytest.mark.full
def test_warnings_reach_the_export_and_the_manifest(project):
    root_model(project.root / "m.pb")
    done = project.run("export", "--model", "m.pb", "--tensorflow", "1.1.0", "--to", "o.pb")
    assert ROOT_WARNING in done.stdout
    recipe = {"schema": 1, "tensorflow": "1.1.0", "targets": [IOS], "artifacts": ["graphs"]}
    project.write("recipes/app.yaml", json.dumps(recipe | {"models": {"m": {"path": "m.pb"}}}))
    project.run("build")
    manifest = json.loads((project.root / "dist/app/ios-arm64/manifest.json").read_text())
    assert f"m.pb: {ROOT_WARNING}" in manifest["warnings"]


def test_the_bounds_hold_every_value_of_random_integer_graphs(shop):
    r, maker = np.random.RandomState(0), Maker(hide=lambda shape: (None, 3))
    dtypes = (np.uint8, np.int8, np.int16, np.int32)
    tensors = [maker.op("Cast", maker.input(np.zeros((3, 3), dtype)), DstT=INT64) for dtype in dtypes]
    tensors += [maker.const(r.randint(low, 9, (3, 3))) for low in (-9, 1)]
    tensors.append(maker.op("Cast", maker.op("Cast", tensors[0], DstT=BOOL), DstT=INT64))
    for _ in range(300):
        x, y = (tensors[r.randint(min(len(tensors), r.choice([7, 30, 300])))] for _ in "xy")
        op = str(r.choice(["pair", "pair", "single", "divide", "reduce", "Cumsum", "Cast"]))
        if op == "pair":
            ops = ["AddV2", "Sub", "Mul", "Maximum", "Minimum", "SquaredDifference", "MatMul"]
            made = maker.op(r.choice(ops), x, y)
        elif op == "single":
            made = maker.op(r.choice(["Abs", "Neg", "Square", "Sign", "Relu"]), x)
        elif op == "divide":
            made = maker.op(r.choice(["Div", "FloorDiv", "FloorMod", "Mod"]), x, r.choice([2, -3, 70], 3))
        elif op == "reduce":
            made = maker.op(r.choice(["Sum", "Max", "Min", "Prod", "Mean"]), x, 1, keep_dims=True)
            made = maker.op("Tile", made, [1, 3])
        elif op == "Cast":
            made = maker.op(op, maker.op(op, x, DstT=int(r.choice([3, 4, 6]))), DstT=INT64)
        else:
            made = maker.op(op, x, 1)
        tensors.append(made)
    ends = {name: np.array([*limits_of(maker.dtypes[name]), 0], x.dtype) for name, x in maker.feeds.items()}
    feeds = [
        {name: r.choice(values[: 2 + at % 2], (3, 3)) for name, values in ends.items()} for at in range(12)
    ]
    graph = lowered(maker, tensors, "2.22.0")[0]
    (result,) = run_trials(shop, "tf-2.22.0", [Trial(graph, tensors, feeds)])
    assert result.error is None
    ranges = Ranges(Net(by_name(maker.graph), runtime("1.1.0").tables, 2474))
    for tensor in tensors:
        values = np.stack([run.outputs[tensor] for run in result.runs])
        assert ranges.of(tensor).low <= int(values.min()) <= int(values.max()) <= ranges.of(tensor).high, (
            tensor
        )
    assert sum(ranges.of(tensor) != limits_of(INT64) for tensor in tensors) > 200


@pytest.mark.full
def test_real_models_of_int64_and_lists_export_for_phones_and_agree(shop):
    folder = keras_models(shop, "tf-2.22.0", maker=MAKER.with_name("make_integers.py"))
    r = np.random.RandomState(0)
    feeds = [{"x:0": np.float32(r.randint(-2, 3, (rows, 3)))} for rows in (0, 1, 4, 7)]
    given, lowerings = {}, {}
    for path in sorted(folder.glob("*.pb")):
        for target in (IOS, "android-armeabi-v7a"):
            source = load_source(shop, ModelRequest(path))
            on, fetch = runtime("1.1.0", target), source.signature.output_names
            assert lower_or_refuse(source.net, on, source.signature, source.rewrites) == [], path.name
            lowerings[path.stem, target] = Trial(finished_bytes(source.net), fetch, feeds, seconds=20)
        given[path.stem] = Trial(path.read_bytes(), fetch, feeds)
    right = dict(zip(given, run_trials(shop, "tf-2.22.0", list(given.values())), strict=True))
    assert len(right) == 13
    for key, result in zip(lowerings, run_trials(shop, "tf-1.1.0", list(lowerings.values())), strict=True):
        pairs = [pair for pair in zip(right[key[0]].runs, result.runs, strict=True) if not pair[0].error]
        assert len(pairs) >= 3, key
        for expected, run in pairs:
            assert run.error is None, key
            for name, value in expected.outputs.items():
                np.testing.assert_array_equal(run.outputs[name], value, err_msg=str(key), strict=True)
