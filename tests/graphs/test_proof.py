"""The proof beyond its ordinary runs: edges, sizes, branches and random ops, in the real wheels."""

import json

import numpy as np
import pytest
from graph_maker import Maker, runtime
from keras_models import MAKER, keras_models
from support import REPO

from opkiln.errors import BuildError
from opkiln.export import graphdef
from opkiln.export.request import ModelRequest
from opkiln.graphs.ir.messages import GraphDef, serialize
from opkiln.graphs.ir.order import by_name, needed
from opkiln.proof import nodewise
from opkiln.proof.wheel import Run, Trial, run_trials

UNSEEN = REPO / "tests/data/unseen"
#: What release one exported for the models of the same names, with exit status 0.
MISEXPORTED = REPO / "tests/data/misexported"
WEIGHTS = np.random.RandomState(0).normal(size=(6, 6)).astype(np.float32)
full = pytest.mark.full


@pytest.fixture
def export(shop, tmp_path):
    def run(model, version="1.1.0", **options):
        path = model.save(tmp_path / "model.pb") if isinstance(model, Maker) else model
        return graphdef.export_graphdef(shop, ModelRequest(path, **options), runtime(version))

    return run


@pytest.fixture
def lower_to(monkeypatch):
    """Have the lowering give this graph, as wrong rules would."""

    def plant(wrong):
        def lower(net, runtime, signature, *_, **__):
            roots = [*signature.input_names, *signature.output_names]
            for name, node in needed(by_name(wrong), roots).items():
                old = net.nodes.get(name)
                if old is None or (old.op, old.input) != (node.op, node.input):
                    net.add(node)
                else:
                    old.CopyFrom(node)
            net.nodes = needed(net.nodes, roots)
            return []

        monkeypatch.setattr(graphdef, "lower_or_refuse", lower)

    return plant


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("asinh", 'given zeros.*"Asinh", which gives nan for 0'),
        pytest.param("floormod", r'given large values.*"mod", which gives 64\.0 for 0\.629', marks=full),
        pytest.param("pixsq", 'largest integers.*"Sum", which gives -131071 for 4294836225', marks=full),
        pytest.param("nms_ties", 'given (zeros|ties).*NonMaxSuppressionV3"', marks=full),
        pytest.param("ragged_list", r'TensorListGetItem", which has shape \[\d+\], not \[1\]', marks=full),
    ],
)
def test_the_wrong_graphs_of_release_one_are_refused(export, lower_to, name, says):
    lower_to(GraphDef.FromString((MISEXPORTED / f"{name}.pb").read_bytes()))
    samples = UNSEEN / "nms_ties.samples.npz" if name == "nms_ties" else None
    with pytest.raises(BuildError, match=says):
        export(UNSEEN / f"{name}.pb", samples=samples)


def batches():
    maker = Maker(21, hide=lambda shape: (None, *shape[1:]))
    return maker, maker.input(np.zeros((2, 6)), "x")


@full
def test_a_rewrite_that_holds_at_one_size_is_refused(export, lower_to):
    (model, x), (wrong, _) = batches(), batches()
    model.op("Neg", x, name="y")
    wrong.op(
        "Reshape", wrong.op("Neg", x, name="y/opkiln/Neg"), wrong.const([2, 6], name="y/opkiln/s"), name="y"
    )
    lower_to(wrong.graph)
    with pytest.raises(BuildError, match=r'refuses the exported graph at "y", given x:0 of shape \[3, 6\]'):
        export(model)


@full
def test_a_threshold_is_met_exactly(export, lower_to):
    (model, x), (wrong, _) = batches(), batches()
    for maker, op in ((model, "GreaterEqual"), (wrong, "Greater")):
        limit = maker.const(0.375, name="limit")
        maker.op("Select", maker.op(op, x, limit, name="test"), x, maker.op("Neg", x, name="neg"), name="y")
    lower_to(wrong.graph)
    with pytest.raises(BuildError, match=r'own constants.*"test", which gives False for True'):
        export(model)


def rare_branch(then):
    """A model whose branch needs a sum that no made-up input has."""
    maker, x = batches()
    total = maker.op("Sum", maker.op("Sin", maker.op("MatMul", x, WEIGHTS)), [0, 1])
    sides = maker.ops("Switch", x, maker.op("Greater", maker.op("Square", total), 1e6))
    maker.op("Merge", [maker.op("Neg", sides[0]), then(maker, sides[1])], name="merge")
    maker.op("Identity", "merge:0", name="y", T=1)
    return maker


@full
def test_a_branch_that_no_input_takes_is_run_on_its_own(export, lower_to):
    lower_to(rare_branch(lambda maker, x: maker.op("Relu", x, name="rare")).graph)
    with pytest.raises(
        BuildError, match='in the branch that holds "rare"; the first node to differ is "rare"'
    ):
        export(rare_branch(lambda maker, x: maker.op("Abs", x, name="rare")))


@full
def test_a_sound_rare_branch_is_proven(export):
    assert export(rare_branch(lambda maker, x: maker.op("Abs", x))).proof.unproven == []


@full
def test_an_op_that_the_runtime_refuses_in_a_branch_is_refused(export, monkeypatch):
    monkeypatch.setattr(type(runtime("1.15")), "problems", lambda *_: [])
    with pytest.raises(BuildError, match='refuses the exported graph at "GatherV2", given'):
        export(UNSEEN / "untaken115.pb", "1.15")
    monkeypatch.setattr(graphdef, "edge_inputs", lambda *_: [])
    with pytest.raises(BuildError, match='at "GatherV2", in the branch that holds'):
        export(UNSEEN / "untaken115.pb", "1.15")


def build(project, model, artifacts="graphs"):
    recipe = f"schema: 1\ntensorflow: 2.14.1\ntargets: [linux-x86_64]\nartifacts: [{artifacts}]\n"
    project.write("recipes/app.yaml", recipe + f"models: {{m: {{path: {model.name}}}}}\n")
    done = project.run("build")
    (folder,) = (project.root / "dist/app").iterdir()
    return done.stdout + done.stderr, json.loads((folder / "manifest.json").read_text()), folder


@full
def test_a_branch_that_cannot_be_run_is_reported(project):
    maker = rare_branch(lambda maker, x: maker.op("MatMul", x, x, name="rare"))
    said = 'no input ran the branch or loop body that holds "rare"'
    output, manifest, _ = build(project, maker.save(project.root / "m.pb"))
    assert manifest["models"]["m"]["unproven"] == [said]
    assert said in output and any(said in warning for warning in manifest["warnings"])
    assert said in project.run("export", "--model", "m.pb", "--tensorflow", "1.1.0", "--to", "o.pb").stdout


@full
@pytest.mark.parametrize("version", ["1.1.0", "1.14.0"])
def test_rounding_that_is_blown_up_refuses_no_sound_model(export, version):
    maker = Maker(hide=lambda shape: (None, *shape[1:]))
    x = maker.input(np.zeros((2, 5, 5, 6)), "x")
    mean = maker.op("Mean", x, [1, 2, 3], keep_dims=True)
    variance = maker.op("Mean", maker.op("SquaredDifference", x, mean), [1, 2, 3], keep_dims=True)
    normal = maker.op("Mul", maker.op("Sub", x, mean), maker.op("Rsqrt", maker.op("AddV2", variance, 1e-12)))
    ones, nothing = np.ones(6, np.float32), np.zeros(0, np.float32)
    batch = maker.op("FusedBatchNormV3", x, ones, ones, nothing, nothing, U=1, is_training=True)
    scores = maker.op("MatMul", maker.op("Sum", normal, [1, 2]), WEIGHTS)
    mixed = maker.op("MatMul", maker.op("Sum", x, [1, 2]), WEIGHTS)
    outputs = [normal, batch, maker.op("ArgMax", scores, 1, output_type=9), maker.op("Sin", mixed)]
    outputs += [
        maker.op("Log", maker.op("Sigmoid", x)),
        maker.op("Exp", scores),
        maker.op("Softmax", mixed),
    ]
    outputs += [maker.op("Cast", maker.op("Mul", x, 20.0), DstT=3), maker.op("Round", mixed)]
    proof = export(maker, version, outputs=outputs).proof
    assert proof.edge_runs > 40
    assert not any("Log" in what for what in proof.unproven)


@full
def test_rounding_that_ends_in_infinity_is_reported(export, lower_to):
    maker, x = batches()
    maker.op("Log", maker.op("Sigmoid", x), name="y")
    lower_to(maker.graph)  # Left unmended, the sigmoid of 1.14.0 is 0 below -18.
    (said,) = export(maker, "1.14.0", producer="2.14.1").proof.unproven
    assert "y:0 holds NaN or infinity where the model's does not" in said


@full
def test_nodes_after_a_loop_that_fills_a_tensor_array_are_compared_too(export, lower_to):
    def model(op):
        maker, x = batches()
        array, flow = maker.ops("TensorArrayV3", 3, dtype=1)

        def write(turn, flow):
            return [maker.op("TensorArrayWriteV3", maker.held(array), turn, maker.held(x), flow)]

        rows = maker.op("TensorArrayGatherV3", array, [0, 1, 2], *maker.loop(3, [flow], write), dtype=1)
        for node in maker.graph.node:
            node.op = node.op.replace("AddV2", "Add")
        maker.op(op, maker.op("Abs", rows), name="y")
        return maker

    lower_to(model("Relu6").graph)
    with pytest.raises(BuildError, match='the first node to differ is "y"'):
        export(model("Relu"), outputs=["y:0"])


@full
def test_an_input_that_asks_for_a_vast_tensor_or_loop_is_dropped(export):
    maker = Maker(21)
    x, n = maker.input(np.zeros(3), "x"), maker.input(np.int32(3), "n")
    maker.op("Mul", x, maker.op("Sum", maker.op("Cast", maker.op("Range", 0, n, 1), DstT=1), 0), name="y")
    assert export(maker).proof.unproven == []


def test_a_random_model_is_exported_with_no_seed(shop, export):
    exported = export(UNSEEN / "vae.pb", "2.14.1", samples=UNSEEN / "vae.npz")
    assert exported.proof.random == ["random_normal/RandomStandardNormal"]
    assert "proven up to and after its random ops" in exported.report(UNSEEN)
    trial = Trial(exported.graph, ["y:0"], [exported.proof.samples[0].inputs] * 2, fresh=True)
    first, second = run_trials(shop, "tf-2.14.1", [trial])[0].runs
    assert not np.array_equal(first.outputs["y:0"], second.outputs["y:0"])


def sampler(before="Tanh", after="Sqrt"):
    maker, x = batches()
    logits = maker.op(before, maker.op("MatMul", x, WEIGHTS), name="before")
    drawn = maker.op("Multinomial", maker.op("Mul", logits, 0.01), 3, name="draw")
    maker.op(after, maker.op("Cast", drawn, DstT=1), name="after")
    return maker


@full
def test_a_release_that_draws_other_numbers_from_a_seed(export):
    assert export(sampler()).proof.random == ["draw"]


@full
@pytest.mark.parametrize("wrong", [{"before": "Softsign"}, {"after": "Abs"}], ids=["before", "after"])
def test_an_error_on_either_side_of_a_draw_is_caught(export, lower_to, wrong):
    lower_to(sampler(**wrong).graph)
    with pytest.raises(BuildError, match=f'the first node to differ is "{next(iter(wrong))}"'):
        export(sampler())


@full
@pytest.mark.parametrize(("name", "version"), [("dropout", "1.1.0"), ("sampling", "2.14.1")])
def test_random_ops_in_functions_and_loops(shop, export, name, version):
    folder = keras_models(shop, "tf-2.14.1", maker=MAKER.with_name("make_random.py"))
    proof = export(folder / name, version).proof
    assert (len(proof.random), proof.unproven) == (2 if name == "dropout" else 1, [])


@full
@pytest.mark.parametrize("artifacts", ["graphs", "library, graphs, demo"], ids=["graphs", "library"])
def test_a_random_model_is_built(project, artifacts):
    model = project.write("vae.pb", (UNSEEN / "vae.pb").read_bytes())
    output, manifest, folder = build(project, model, artifacts)
    assert manifest["models"]["m"]["random"] == ["random_normal/RandomStandardNormal"]
    assert "random ops" in output
    assert any("demo" in check for check in manifest["checks"]) == ("demo" in artifacts)
    graph = GraphDef.FromString((folder / "m.pb").read_bytes())
    assert [node.attr["seed"].i for node in graph.node if "Random" in node.op] == [0]


def test_the_session_options_do_not_abort_1_1_0(shop):
    graph = GraphDef.FromString((UNSEEN / "conv_shapes.pb").read_bytes())
    trial = Trial(serialize(graph), ["y:0"], [{"x:0": np.ones((1, 6, 6, 3), np.float32)}])
    assert run_trials(shop, "tf-1.1.0", [trial])[0].error is None


@pytest.mark.parametrize(
    ("nudged", "frozen", "passes"), [(1, 1, True), (1, 1.01, False), (1.005, 1.01, True), (1.005, 2, False)]
)
def test_a_frozen_graph_may_differ_only_as_far_as_rounding_moves_the_model(nudged, frozen, passes):
    original, moved, plain = (Run({"y": np.float32([value])}) for value in (1, nudged, frozen))
    assert (nodewise._freezing([original, moved, original], plain) is None) == passes
