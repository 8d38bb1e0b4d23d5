import json
import time
import tracemalloc

import numpy as np
import pytest
from graph_maker import MADE, Maker, runtime

from opkiln.errors import InputError
from opkiln.graphs.check import check_file
from opkiln.graphs.ir import attrs

MANIFEST = json.loads((MADE / "manifest.json").read_text())
ANDROID, IOS = "android-armeabi-v7a", "ios-arm64"


@pytest.fixture
def findings(tmp_path):
    def check(maker, version="1.1.0", target=None, **names):
        return check_file(maker.save(tmp_path / "model.pb"), runtime(version, target), **names).findings

    return check


@pytest.mark.parametrize("entry", MANIFEST, ids=lambda entry: entry["name"])
def test_a_graph_that_fails_in_the_real_runtime_is_found_and_judged(entry):
    path = MADE / f"{entry['name']}.pb"
    found = check_file(path, runtime("1.1.0")).findings
    assert found
    assert all(finding.fixable for finding in found) == entry["rewrite_exists"]
    if entry["rewrite_exists"]:
        assert check_file(path, runtime(entry["producer"])).runs


@pytest.mark.report(1)
def test_dilations_are_named_and_json_has_the_documented_form(project):
    done = project.run(
        "check",
        "--model",
        MADE / "seed000_tf18.pb",
        "--tensorflow",
        "1.1.0",
        "--target",
        IOS,
        "--json",
        status=1,
    )
    report = json.loads(done.stdout)
    assert report["runs"] is False
    assert report["findings"][0] == {
        "node": "conv/Conv2D",
        "op": "Conv2D",
        "kind": "unknown-attr",
        "message": "Conv2D has no attr 'dilations' in TensorFlow 1.1.0; here it has its default",
        "fixable": True,
    }
    assert project.run("check", "--model", MADE / "seed000_tf18.pb", "--tensorflow", "1.8.0").stderr == ""


def suppression(maker):
    boxes, scores = maker.input(np.zeros((5, 4))), maker.input(np.zeros(5))
    return maker.op("NonMaxSuppressionV3", boxes, scores, 3, maker.input(0.5), 0.1, name="nms")


@pytest.mark.report(2)
def test_a_newer_op_is_named_with_its_node_and_first_release(findings):
    suppression(maker := Maker(26))
    (finding,) = findings(maker, "1.8.0", ANDROID)
    assert (finding.node, finding.op, finding.fixable) == ("nms", "NonMaxSuppressionV3", True)
    assert "1.9.0" in finding.message
    (finding,) = findings(maker, "1.1.0")
    assert not finding.fixable
    assert "iou_threshold is computed when the graph runs" in finding.message


def decoding_graph():
    maker = Maker(21)
    pixels = maker.op("DecodeJpeg", maker.const(np.array(b"\xff\xd8"), name="contents"), name="DecodeJpeg")
    batch = maker.op("ExpandDims", maker.op("Cast", pixels, DstT=1), 0)
    image = maker.op("Mul", maker.op("ResizeBilinear", batch, [8, 8]), 0.01, name="Mul")
    kernel = np.random.RandomState(0).normal(size=(3, 3, 3, 2))
    maker.op("Conv2D", image, kernel, strides=[1] * 4, padding="VALID", name="features")
    return maker


@pytest.mark.report(3)
@pytest.mark.parametrize("version", ["1.1.0", "1.8.0"])
def test_a_decoder_is_cut_away_or_a_cut_is_suggested(findings, version):
    assert not findings(decoding_graph(), version)
    (needed,) = findings(decoding_graph(), version, ANDROID)
    assert (needed.node, needed.kind, needed.fixable) == ("DecodeJpeg", "missing-kernel", False)
    assert "--input Mul:0" in needed.message
    (cut,) = findings(decoding_graph(), version, ANDROID, inputs=["Mul"])
    assert cut.fixable


def test_the_slim_build_has_decoders(findings):
    assert not findings(decoding_graph(), "2.14.1", ANDROID)


def switching_graph(flag="keras_learning_phase"):
    maker = Maker(21)
    training = maker.input(np.array(False), flag)
    pivot = maker.ops("Switch", training, training, name="cond/Switch")
    x = maker.ops("Switch", maker.input(np.zeros((2, 3)), "x"), training)
    noise = maker.op("RandomUniform", maker.op("Shape", x[1]), dtype=1)
    two = maker.op("Const", dtype=1, value=np.array(2, np.float32), after=[maker.op("Identity", pivot[0])])
    maker.op("Merge", [maker.op("Mul", x[0], two), maker.op("Mul", x[1], noise)], name="y")
    return maker


@pytest.mark.report(4)
def test_op_and_dtype_are_judged_together(findings):
    assert not findings(switching_graph())
    (finding,) = findings(switching_graph(), target=ANDROID)
    assert (finding.node, finding.fixable) == ("cond/Switch", True)
    for words in ("Switch with T=bool, only with float32, int32", "inference mode", "wider dtypes"):
        assert words in finding.message


@pytest.mark.report(5)
@pytest.mark.parametrize(("op", "file"), [("Floor", "cwise_op_floor.cc"), ("RandomUniform", "random_op.cc")])
def test_each_target_is_judged_by_its_own_kernels(findings, op, file):
    maker = Maker(21)
    x = maker.input(np.zeros(3))
    maker.op(op, x) if op == "Floor" else maker.op(op, maker.op("Shape", x), dtype=1)
    assert not findings(maker, target=ANDROID)
    (finding,) = findings(maker, target=IOS)
    assert f"{file} is not in tensorflow/contrib/makefile/tf_op_files.txt" in finding.message
    assert finding.fixable == (op == "Floor")


def test_every_kind_of_problem_is_in_one_report(findings):
    maker = Maker()
    x = maker.input(np.zeros((2, 2), np.int32))
    results = [maker.op("TensorListStack", maker.op("TensorListFromTensor", x, -1), -1, element_dtype=3)]
    results += [maker.op("Sub", maker.op("Cast", x, DstT=23), np.uint64(1)), maker.op("BatchMatrixDiag", x)]
    maker.graph.node.add(name="custom", op="MyOp", input=[x])
    maker.graph.node.add(name="bare", op="Neg", input=[x])
    maker.graph.versions.min_consumer = 500
    found = findings(maker, "1.8.0", outputs=[*results, "custom", "bare"])
    assert {finding.kind for finding in found} >= {
        "unknown-op",
        "input-count",
        "dtype",
        "removed-op",
        "missing-attr",
        "version",
    }


def test_an_unneeded_node_matters_only_if_it_stops_the_load(findings):
    maker = Maker()
    x = maker.input(np.zeros((2, 2)))
    maker.op("Neg", x, name="y")
    maker.op("MatMul", x, x, grad_a=False)
    assert not findings(maker, outputs=["y"])
    maker.op("Selu", x, name="unused")
    assert [(f.node, f.fixable) for f in findings(maker, outputs=["y"])] == [("unused", True)]


def test_an_attr_that_no_release_knows_is_never_dropped(findings):
    maker = Maker()
    maker.op("Neg", maker.input(np.zeros(2)))
    attrs.put(maker.graph.node[-1], "twice", "bool", False)
    for version in ("1.1.0", "2.14.1"):
        assert [(f.kind, f.fixable) for f in findings(maker, version)] == [("unknown-attr", False)]


def test_ids_are_never_squeezed_into_a_narrower_dtype(findings):
    maker = Maker(21)
    maker.op("Transpose", maker.input(np.zeros((2, 2), np.int64)), [1, 0])
    (finding,) = findings(maker, target=ANDROID)
    assert not finding.fixable
    assert "may not fit int32" in finding.message


def test_widened_ids_are_moved_in_int32_and_never_multiplied_in_it(findings):
    for op, other, fixable in (("Transpose", [1, 0], True), ("Mul", np.int64(1000003), False)):
        maker = Maker(21)
        maker.op(op, maker.op("Cast", maker.input(np.zeros((2, 2), np.int32)), DstT=9), other)
        assert [finding.fixable for finding in findings(maker, target=IOS)] == [fixable]


def test_an_input_that_is_left_out_is_named(findings):
    maker = Maker(21)
    maker.op("Mul", maker.input(np.zeros(2), "x"), maker.input(0.5, "keep_prob"))
    assert [(f.node, f.kind, f.fixable) for f in findings(maker, inputs=["x"])] == [
        ("keep_prob", "unfed-input", False)
    ]


@pytest.mark.parametrize(
    ("names", "says"),
    [
        ({"outputs": ["Final_result"]}, 'did you mean "final_result"'),
        ({"inputs": ["Mul:3"]}, "not a tensor of that"),
    ],
)
def test_a_wrong_name(names, says):
    with pytest.raises(InputError, match=says):
        check_file(MADE / "seed000_tf18.pb", runtime("1.1.0"), **names)


@pytest.mark.parametrize(("inputs", "says"), [(["gone"], "not in the graph"), (["a"], "depends on itself")])
def test_a_broken_graph(findings, inputs, says):
    (maker := Maker()).graph.node.add(name="a", op="Neg", input=inputs)
    with pytest.raises(InputError, match=says):
        findings(maker)


def chain(path, length):
    maker = Maker()
    tensor = first = maker.input(np.zeros((2, 2)))
    for at in range(length):
        tensor = maker.op("AddV2", tensor, first) if at % 2 else maker.op("Tanh", tensor)
    return maker.save(path)


def test_a_chain_deeper_than_the_python_stack(tmp_path):
    assert len(check_file(chain(tmp_path / "chain.pb", 2000), runtime("1.1.0")).findings) == 1000


@pytest.mark.full
def test_time_and_memory_grow_linearly(tmp_path):
    seconds, peaks = [], []
    for length in (10_000, 100_000):
        path = chain(tmp_path / "chain.pb", length)
        start = time.process_time()
        assert len(check_file(path, runtime("1.1.0")).findings) == length // 2
        seconds.append(time.process_time() - start)
    for length in (1000, 10_000):
        path = chain(tmp_path / "chain.pb", length)
        tracemalloc.start()
        check_file(path, runtime("1.1.0"))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    print(seconds, peaks)
    assert seconds[1] < 15 * seconds[0]
    assert peaks[1] < 15 * peaks[0]
