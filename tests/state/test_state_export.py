"""Exports with state, tables and signatures, run afterwards in real wheels."""

import json

import numpy as np
import pytest
from graph_maker import runtime
from state_support import FROZEN_RNN, HERE, WHOLE, made

from opkiln.containers.jobs import Job, Mount
from opkiln.errors import BuildError
from opkiln.export import graphdef
from opkiln.export.request import ModelRequest
from opkiln.graphs.check import check_file
from opkiln.graphs.ir.messages import GraphDef
from opkiln.graphs.passes.startup import started
from opkiln.graphs.read.models import read_model
from opkiln.graphs.read.signatures import offered_signatures
from opkiln.proof.samples import load_samples
from opkiln.proof.wheel import Trial, run_trials

IOS = "ios-arm64"


@pytest.fixture
def export(shop, tmp_path):
    def run(path, version="2.14.1", target=None, **options):
        """With every signature."""
        offered = offered_signatures(read_model(path))
        request = ModelRequest(path, **{"signatures": offered if len(offered) > 1 else (), **options})
        exported = graphdef.export_file(shop, request, runtime(version, target), tmp_path / "out.pb")
        assert check_file(tmp_path / "out.pb", runtime(version, target)).runs
        return exported

    return run


def answers(shop, graph, version, fetch, feeds):
    (result,) = run_trials(shop, f"tf-{version}", [Trial(graph, [fetch], feeds)])
    assert result.error is None
    return np.array([run.outputs[fetch] for run in result.runs])


def test_the_second_call_of_a_frozen_rnn_is_right_on_the_oldest_phone(shop, export):
    calls = [load_samples(WHOLE / f"state_dropped{end}.npz")[0] for end in ("_first", "")]
    exported = export(FROZEN_RNN, "1.1.0", IOS)
    got = answers(shop, exported.graph, "1.1.0", "y:0", [call.inputs for call in calls])
    np.testing.assert_allclose(got, [call.outputs["y:0"] for call in calls], atol=1e-6)


@pytest.mark.full
@pytest.mark.parametrize(
    ("version", "target"),
    [("2.14.1", None), ("1.15", None), ("1.8.0", None), ("1.1.0", None), ("1.1.0", IOS)],
)
def test_a_ring_buffer_follows_its_recorded_sequence(shop, export, version, target):
    recorded = np.load(WHOLE / "kws_sequence.npz")
    feeds = [{"frame:0": frame} for frame in recorded["frames"]]
    got = answers(shop, export(WHOLE / "kws", version, target).graph, version, "p:0", feeds)
    np.testing.assert_allclose(got, recorded["p"], atol=1e-5)


@pytest.mark.full
def test_samples_are_calls_one_after_another(export, tmp_path):
    recorded, path = np.load(WHOLE / "kws_sequence.npz"), tmp_path / "s.npz"
    np.savez(path, frame=recorded["frames"][:, 0], p=recorded["p"][:, 0])
    assert export(WHOLE / "kws", samples=path).proof.calls
    np.savez(path, frame=recorded["frames"][::-1, 0], p=recorded["p"][::-1, 0])
    with pytest.raises(BuildError, match="does not give the samples' outputs"):
        export(WHOLE / "kws", samples=path)


@pytest.mark.full
@pytest.mark.parametrize(
    ("target", "says"), [("reset", "after a reset"), ("opkiln/restore", "after a restore")]
)
def test_a_target_that_does_nothing_fails_the_proof(export, monkeypatch, target, says):
    def planted(net, **others):
        result = started(net, **others)
        del result.nodes[target].input[1:]
        return result

    monkeypatch.setattr(graphdef, "started", planted)
    with pytest.raises(BuildError, match=f"y:0 is off by .*{says}"):
        export(FROZEN_RNN)


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "version", "target", "count", "unproven"),
    [
        ("control_flow", "2.14.1", None, 2, 0),
        ("control_flow", "1.1.0", IOS, 2, 0),
        ("delay", "2.14.1", None, 1, 0),
        ("mean", "2.14.1", None, 2, 1),
        ("tables", "2.14.1", None, 4, 0),
        ("first_generation", "1.1.0", None, 1, 0),
    ],
)
def test_each_kind_of_state_is_proven(shop, export, name, version, target, count, unproven):
    exported = export(made(shop, name), version, target)
    assert len(exported.state.tensors) == count
    assert sum("among the other calls" in line for line in exported.proof.unproven) == unproven
    assert not any(output.constant for output in exported.proof.comparison.outputs)


@pytest.mark.full
@pytest.mark.parametrize("signatures", [["price"], ["stock"], ["zone"], ["price", "put"]])
def test_a_table_is_tried_with_its_own_keys(shop, export, signatures):
    exported = export(made(shop, "catalogue"), signatures=signatures)
    assert not exported.proof.comparison.outputs[0].constant
    assert any('only "put" changes is frozen' in note for note in exported.notes) == ("put" not in signatures)


@pytest.mark.full
def test_an_asset_that_is_read_in_every_call_is_in_the_graph(shop, export):
    graph = export(made(shop, "labelled")).graph
    got = answers(shop, graph, "2.14.1", "label:0", [{"x:0": np.float32([[0, 0, 1], [1, 0, 0]])}])
    assert got.tolist() == [[b"bird", b"cat"]]
    assert check_file(made(shop, "labelled"), runtime("2.14.1")).fixable


@pytest.mark.full
def test_a_constant_of_two_functions_is_stored_once(shop, export):
    graph = GraphDef.FromString(export(made(shop, "shared_constant")).graph)
    assert sum(node.op == "Const" and node.ByteSize() > 6400 for node in graph.node) == 1


@pytest.mark.full
def test_narrow_weights_are_measured_on_every_signature(shop, export):
    errors = export(made(shop, "shared_constant"), precision="int8", tolerance=0.2).narrowing.errors
    assert errors.keys() == {"once/y:0", "twice/y:0"}
    assert all(errors.values())


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "signature"), [("k3_module", []), ("signature_input", []), ("two_signatures", ["infer"])]
)
def test_a_saved_model_gives_its_recorded_answer(shop, export, name, signature):
    (sample,) = load_samples(WHOLE / f"{name}.npz")
    graph = export(WHOLE / name, "1.1.0", signatures=signature).graph
    got = answers(shop, graph, "1.1.0", "y:0", [sample.inputs])
    np.testing.assert_allclose(got[0], sample.outputs["y:0"], atol=1e-5)


@pytest.mark.full
def test_an_export_with_signatures_and_state_is_exported_again(export, tmp_path):
    first = export(WHOLE / "train")
    again = export((tmp_path / "out.pb").rename(tmp_path / "first.pb"), "1.15")
    assert (again.signatures, again.state) == (first.signatures, first.state)


@pytest.mark.full
def test_first_runs_at_once_lose_no_update_in_the_stock_wheel(shop, export, tmp_path):
    (tmp_path / "counter.pb").write_bytes(export(made(shop, "counter")).graph)
    mounts = [Mount(tmp_path, "/app"), Mount(HERE, "/tests")]
    job = Job(
        "tf-2.14.1", ["python", "/tests/python_app.py"], mounts, {"TF_CPP_MIN_LOG_LEVEL": "3"}, timeout=300
    )
    assert json.loads(shop.run(job).lines[-1]) == {
        "grappler False": [[7 + 8, 2, -1]],
        "grappler True": [[7 + 8, 2, -1]],
        "refilled": 1,
        "wrapped": [0, 3],
    }
