"""Cutting, freezing, inlining and simplifying change no answer, on any input or any later call."""

import numpy as np
import pytest
from google.protobuf import text_format
from graph_maker import Maker, runtime
from support import REPO

from opkiln.errors import BuildError
from opkiln.export.openvino.tensor_models import export_tensors
from opkiln.export.request import ModelRequest
from opkiln.export.source import load_source
from opkiln.graphs.check import check_file
from opkiln.graphs.ir.messages import MetaGraphDef, serialize
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import by_name, needed
from opkiln.graphs.passes.finish import finished_bytes
from opkiln.graphs.read.saved import serving_tensors
from opkiln.proof.wheel import Trial, run_trials

CASES = REPO / "tests/data/cases"
STALE = "update of a batch normalisation's frozen statistics dropped"
X = np.float32([1, 2, 3])


@pytest.fixture
def source(shop, tmp_path):
    return lambda maker, **names: load_source(shop, ModelRequest(maker.save(tmp_path / "m.pb"), **names))


@pytest.fixture
def refusals(tmp_path):
    def check(maker, **names):
        found = check_file(maker.save(tmp_path / "m.pb"), runtime("2.14.1"), **names).findings
        return [(finding.node, finding.message) for finding in found if not finding.fixable]

    return check


def net_of(maker):
    nodes = by_name(maker.graph)
    return Net(needed(nodes, nodes), runtime("1.1.0").tables, maker.graph.versions.producer)


@pytest.mark.parametrize(
    ("name", "dtype", "is_folded"),
    [
        ("is_training", bool, True),
        ("phase_train", bool, True),
        ("bn/keras_learning_phase", np.uint8, True),
        ("keras_learning_phase_1", np.int32, True),
        ("moon_phase", np.float32, False),
        ("train", np.int32, False),
        ("is_training", np.float32, False),
        ("test_phase", bool, False),
        ("is_not_training", bool, False),
    ],
)
def test_which_inputs_are_training_flags(source, name, dtype, is_folded):
    maker = Maker()
    flag = maker.op("Cast", maker.input(np.zeros((), dtype), name), DstT=1)
    maker.op("Add", maker.input(X, "x"), flag, name="y")
    assert (f"{name}:0" not in source(maker).signature.input_names) == is_folded


def writing(op="Assign", variable="state", *, is_read=True, switched=False):
    """y waits for a write to a variable that has been frozen."""
    maker = Maker()
    x, state = maker.input(X, "x"), maker.const(X, name=variable)
    value = x
    if switched:
        by_data = switched == "by data"
        flag = (
            maker.op("Greater", maker.op("Max", x, 0), 1.0)
            if by_data
            else maker.input(np.array(False), "mode")
        )
        sides = maker.ops("Switch", x, flag)
        value = maker.op("Merge", [maker.op("ZerosLike", sides[0]), sides[1]])
    write = maker.op(op, state, *([np.int32([0, 1, 2])] if "Scatter" in op else []), value, name="write")
    maker.op("Mul", x, maker.op("Identity", state) if is_read else x, name="y", after=[write])
    return maker


@pytest.mark.parametrize("op", ["Assign", "AssignAdd", "AssignSub", "ScatterUpdate", "ScatterMul"])
def test_a_constant_that_is_written_to_is_state_again(source, op):
    frozen = source(writing(op))
    assert [str(tensor.spec) for tensor in frozen.state.tensors] == ["state float32[3]"]
    assert (frozen.net.op_of("state"), frozen.net.op_of("write")) == ("VariableV2", op)


def test_openvino_refuses_state(shop, tmp_path):
    with pytest.raises(BuildError, match='changes its variable "state"'):
        export_tensors(shop, ModelRequest(CASES / "state_dropped.pb"), tmp_path)


def test_a_write_that_no_output_reads_is_kept_for_the_app(source):
    assert source(writing("AssignAdd", is_read=False)).state


def test_only_a_batch_norms_stale_update_is_dropped_and_listed(source):
    for stale in ({"switched": True}, {"is_read": False}):
        frozen = source(writing("AssignSub", "bn/moving_mean", **stale))
        assert (frozen.rewrites.nodes[STALE], frozen.state) == (["write"], None)
    assert source(writing("AssignSub", "bn/moving_mean")).state
    assert source(writing("AssignSub", "state", switched=True)).state
    assert source(writing("AssignSub", "cmvn/moving_mean", switched="by data")).state


def test_a_temporary_variable_is_no_state(refusals):
    maker = Maker(21)
    x = maker.input(X, "x")
    total = maker.op("Assign", maker.op("TemporaryVariable", dtype=1, shape=(3,), var_name="t"), x)
    maker.op("DestroyTemporaryVariable", maker.op("AssignAdd", total, x), var_name="t", name="y")
    assert refusals(maker) == []


def test_a_write_inside_a_loop_is_not_lost_with_the_order(source):
    maker = Maker()
    x, state = maker.input(X, "x"), maker.op("VarHandleOp", dtype=1, shape=(3,), name="state")

    def body(_, value):
        write = maker.op("AssignAddVariableOp", maker.held(state), value, name="write")
        return [maker.op("Identity", value, after=[write])]

    maker.op("Neg", x, name="y", after=maker.loop(2, [x], body))
    assert "write" in source(maker, outputs=["y"]).net.nodes


_WRITING_FUNCTIONS = """
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "v" op: "VarHandleOp" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape {} } } }
node { name: "call" input: ["v", "x"] %s }
node { name: "y" op: "Neg" input: ["x", "^call"] attr { key: "T" value { type: DT_FLOAT } } }
library {
  function {
    signature { name: "step" input_arg [{ name: "v" type: DT_RESOURCE }, { name: "a" type: DT_FLOAT }]
                output_arg [{ name: "w" type: DT_RESOURCE }, { name: "b" type: DT_FLOAT }] }
    node_def { name: "write" op: "AssignAddVariableOp" input: ["v", "a"]
               attr { key: "dtype" value { type: DT_FLOAT } } }
    node_def { name: "b" op: "Neg" input: "a" attr { key: "T" value { type: DT_FLOAT } } }
    ret [{ key: "w" value: "v" }, { key: "b" value: "b:y:0" }]
  }
  function {
    signature { name: "test" input_arg [{ name: "v" type: DT_RESOURCE }, { name: "a" type: DT_FLOAT }]
                output_arg { name: "b" type: DT_BOOL } }
    node_def { name: "b" op: "IsNan" input: "a" attr { key: "T" value { type: DT_FLOAT } } }
    ret { key: "b" value: "b:y:0" }
  }
}
"""
_WHILE = """op: "While" attr [{ key: "T" value { list { type: [DT_RESOURCE, DT_FLOAT] } } },
    { key: "body" value { func { name: "step" } } }, { key: "cond" value { func { name: "test" } } }]"""


@pytest.mark.parametrize("call", ['op: "step"', _WHILE], ids=["call", "loop"])
def test_a_write_that_a_function_does_not_list_is_not_lost(source, call):
    maker = Maker()
    text_format.Parse(_WRITING_FUNCTIONS % call, maker.graph)
    assert "write" in source(maker, outputs=["y"]).net.nodes


def crossed_branches():
    """The control input is all that keeps a node of one branch out of another."""
    maker = Maker(21)
    x, p, q = maker.input(X, "x"), maker.input(np.array(True), "p"), maker.input(np.array(True), "q")
    first, second = maker.ops("Switch", x, p), [maker.op("Identity", t) for t in maker.ops("Switch", x, q)]
    sides = [maker.op(op, first[1], after=[side]) for op, side in zip(("Neg", "Square"), second, strict=True)]
    maker.op("Merge", [first[0], *sides], name="y")
    return maker, [{x: X, p: np.array(a), q: np.array(b)} for a in (False, True) for b in (False, True)]


def index_of_a_merge():
    maker = Maker(21)
    x, p = maker.input(X, "x"), maker.input(np.array(True), "p")
    never = maker.ops("Switch", x, maker.const(np.array(False)))[1]
    maker.op("Identity", maker.ops("Merge", [never, *maker.ops("Switch", x, p)])[1], name="y")
    return maker, [{x: X, p: np.array(side)} for side in (False, True)]


def growing_rank():
    """The loop's result has rank 3, and a branch on that must not be folded as if it had rank 1."""
    maker = Maker(21)
    x = maker.input(X, "x")
    (grown,) = maker.loop(2, [x], lambda _, v: [maker.op("ExpandDims", v, maker.held(maker.const(0)))])
    sides = maker.ops("Switch", x, maker.op("Equal", maker.op("Rank", grown), 1))
    maker.op("Merge", [maker.op("Neg", sides[0]), sides[1]], name="y")
    return maker, [{x: X}]


def test_simplified_graphs_agree_with_tensorflow_on_every_path(shop, source):
    trials = []
    for make in (crossed_branches, index_of_a_merge, growing_rank):
        maker, feeds = make()
        simplified = finished_bytes(source(maker, outputs=["y"]).net)
        trials += [Trial(serialize(maker.graph), ["y:0"], feeds), Trial(simplified, ["y:0"], feeds)]
    results = run_trials(shop, "tf-1.15", trials)
    assert [result.error for result in results] == [None] * len(trials)
    answers = [[run.outputs["y:0"].tolist() for run in result.runs] for result in results]
    assert answers[1::2] == answers[::2]


def test_folded_values_are_tensorflows(shop):
    maker, large = Maker(), np.int64([2**60 + 1])
    tensors = [
        maker.op("FloorDiv", np.float32([1, -1, 6]), np.float32([0.1, 0.1, 0.2])),
        maker.op("FloorDiv", np.int32([7, -7]), np.int32([2, 2])),
        maker.op("FloorMod", np.float32([1e9, -1]), np.float32([0.7, 0.3])),
        maker.op("Round", large),
        maker.op("Sum", np.int32([2**31 - 1, 2]), 0),
        maker.op("Cast", np.float32([-1.9, 1.9]), DstT=3),
        maker.op(
            "Shape", maker.op("Equal", np.int32([1, 2]), np.int32([1, 2, 3]), incompatible_shape_error=False)
        ),
    ]
    (result,) = run_trials(shop, "tf-2.14.1", [Trial(serialize(maker.graph), tensors, [{}])])
    assert result.error is None
    net = net_of(maker)
    folded = {tensor: value.tolist() for tensor in tensors if (value := net.value(tensor)) is not None}
    assert len(folded) >= 5
    assert folded == {tensor: result.runs[0].outputs[tensor].tolist() for tensor in folded}


def test_a_second_output_as_an_input_is_renamed_aloud(shop):
    path, inputs = CASES / "second_output.pb", ["parts:0", "parts:1"]
    said = "parts:1 is renamed to parts_1:0"
    assert said in check_file(path, runtime("1.1.0"), inputs).text(path)
    assert said in load_source(shop, ModelRequest(path, inputs=inputs)).rewrites.nodes


def test_a_signatures_key_that_is_no_node_name_is_reported():
    maker = Maker()
    x = maker.input(X, "serving_default_x")
    y = {"name": maker.op("Neg", x), "dtype": 1}
    sides = {"inputs": {"x": {"name": x, "dtype": 1}}, "outputs": {"x": y, "top score": y, "y": y}}
    meta = MetaGraphDef(graph_def=maker.graph, signature_def={"serving_default": sides}, object_graph_def={})
    *_, renamed = serving_tensors(meta, "serving_default")
    assert renamed == {'output "top score"': "top_score:0", 'output "x"': "x_1:0"}
