"""`check` foresees what `export` does, and neither blames a sound model."""

import re

import numpy as np
import pytest
from graph_maker import MADE, Maker, runtime
from support import REPO, SHARED

from opkiln.errors import BuildError, InputError
from opkiln.export import graphdef
from opkiln.export.request import ModelRequest
from opkiln.graphs.check import check_file
from opkiln.graphs.passes import lower
from opkiln.graphs.passes.rules.registry import Rule
from opkiln.proof.compare import compare
from opkiln.proof.samples import load_samples
from opkiln.proof.wheel import Trial, run_trials

CASES = REPO / "tests/data/cases"
GRAPHS = [path for folder in (MADE, CASES) for path in sorted(folder.glob("*.pb")) if path.stem != "wide30"]
#: A sequence of calls proves the other, in tests/state.
STATELESS = [path for path in GRAPHS if path.stem != "state_dropped"]
OTHERS = [path for path in sorted(SHARED.glob("cases/*/*.pb")) if not (CASES / path.name).exists()]
RUNTIMES = [("1.1.0", None), ("1.1.0", "ios-arm64"), ("1.15", None), ("2.14.1", "linux-armv7")]
PYTHON = re.compile(r"[a-z](Error|Exception)\b|malformed|object has no")


class PassedError(Exception):
    """The export has got as far as running TensorFlow."""


@pytest.mark.parametrize(
    ("version", "target", "paths"),
    [
        ("1.1.0", "ios-arm64", [path for path in GRAPHS if path.parent == CASES]),
        *(pytest.param(*pinned, [*GRAPHS, *OTHERS], marks=pytest.mark.full) for pinned in RUNTIMES),
    ],
)
def test_export_refuses_before_running_just_what_check_refuses(shop, monkeypatch, version, target, paths):
    def stop(*_, **__):
        raise PassedError

    monkeypatch.setattr(type(shop), "run", stop)
    for path in paths:
        report = check_file(path, runtime(version, target))
        assert not PYTHON.search(report.text(path))
        with pytest.raises(PassedError if report.runs or report.fixable else BuildError):
            graphdef.export_graphdef(shop, ModelRequest(path), runtime(version, target))


@pytest.mark.full
@pytest.mark.parametrize("version", ["1.1.0", "1.8.0", "1.14.0", "1.15", "2.14.1"])
def test_a_graph_that_check_passes_runs_rightly_and_no_other(shop, version):
    paths = [path for path in GRAPHS if path.with_suffix(".npz").exists() and path.stem != "py_function"]
    samples = [load_samples(path.with_suffix(".npz"))[0] for path in paths]
    trials = [Trial(p.read_bytes(), list(s.outputs), [s.inputs]) for p, s in zip(paths, samples, strict=True)]
    results = run_trials(shop, runtime(version).pinned.worker, trials)
    said, seen = {}, {}
    for path, sample, result in zip(paths, samples, results, strict=True):
        said[path.stem] = check_file(path, runtime(version), list(sample.inputs), list(sample.outputs)).runs
        seen[path.stem] = (
            not result.error and not compare([sample.outputs], [result.runs[0].outputs]).mismatches
        )
    assert said == seen


@pytest.mark.full
@pytest.mark.parametrize("version", ["1.1.0", "1.15"])
@pytest.mark.parametrize("path", STATELESS, ids=lambda path: path.stem)
def test_what_check_calls_mendable_is_exported_and_right(shop, path, version):
    report = check_file(path, runtime(version))
    if not report.runs and not report.fixable:
        with pytest.raises(BuildError, match="cannot be made to run"):
            graphdef.export_graphdef(shop, ModelRequest(path), runtime(version))
        return
    exported = graphdef.export_graphdef(shop, ModelRequest(path), runtime(version))
    (sample,) = load_samples(path.with_suffix(".npz"))
    trial = Trial(exported.graph, list(sample.outputs), [sample.inputs])
    (result,) = run_trials(shop, runtime(version).pinned.worker, [trial])
    assert result.error is None
    assert not compare([sample.outputs], [result.runs[0].outputs]).mismatches


@pytest.mark.parametrize("path", [MADE / "functional_while.pb", CASES / "phase_cond.pb"])
def test_a_call_that_a_release_knows_and_cannot_load_is_found(path):
    assert "function" in [finding.kind for finding in check_file(path, runtime("1.14.0")).findings]
    assert check_file(path, runtime("1.15")).runs


def test_a_list_of_strings_is_mendable():
    assert check_file(CASES / "string_list.pb", runtime("1.1.0")).fixable


def test_check_says_when_its_verdict_rests_on_a_shape(tmp_path):
    maker = Maker()
    maker.op("GatherV2", maker.input(np.zeros((2, 3)), shape=None), [0], 1, name="y")
    path = maker.save(tmp_path / "m.pb")
    assert "GatherV2 (y): export mends it only if" in check_file(path, runtime("1.1.0")).text(path)


def test_an_input_pipeline_that_the_inputs_leave_in_is_not_called_mendable():
    found = check_file(CASES / "iterator", runtime("1.15"), ["handle"], ["y"]).findings
    assert any("--input IteratorGetNext:0" in finding.message for finding in found if not finding.fixable)


def test_a_stateful_keras_layer_is_mendable_and_noted(tmp_path):
    (tmp_path / "model.weights.h5").touch()
    (tmp_path / "config.json").write_text('{"class_name": "GRU", "config": {"stateful": true}}')
    report = check_file(tmp_path, runtime("2.14.1"))
    assert report.fixable
    assert any("keep their state" in note for note in report.notes)


def test_a_fault_of_opkilns_own_is_not_laid_on_the_model(monkeypatch):
    monkeypatch.setattr(lower.Lowering, "run", lambda self: self.nothing)
    with pytest.raises(InputError, match="if TensorFlow loads it, the fault is opkiln's") as raised:
        check_file(MADE / "add_v2.pb", runtime("1.1.0"))
    assert not PYTHON.search(str(raised.value))


def test_a_rule_that_fails_is_named_and_the_node_is_not_blamed(monkeypatch, tmp_path):
    monkeypatch.setattr(lower, "rules_for", lambda op: [Rule((op,), "planted", lambda site: site.nothing)])
    maker = Maker()
    maker.op("Selu", maker.input(np.zeros(3)))
    (finding,) = check_file(maker.save(tmp_path / "m.pb"), runtime("1.1.0")).findings
    assert finding.message.endswith('the rule "planted" does not handle these inputs and attrs')
