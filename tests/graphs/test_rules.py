"""Every rule, on random graphs: the rewritten graph in the real 1.1.0 against the original in the newest.

The phones' rewrites also run in the desktop wheel, whose kernels include theirs. All the graphs go to one
process for each release, so they are drawn from seeded generators and not by Hypothesis.
"""

import zlib
from dataclasses import dataclass, field

import numpy as np
import pytest
from graph_maker import Maker, runtime
from rule_cases import CASES

from opkiln.graphs.check import lower_or_refuse
from opkiln.graphs.ir.messages import GraphDef, serialize
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import by_name, needed
from opkiln.graphs.ir.signature import Signature, TensorSpec
from opkiln.graphs.passes.finish import finished_bytes
from opkiln.graphs.passes.lower import Lowering
from opkiln.graphs.passes.prepare import Rewrites
from opkiln.graphs.passes.rules import RULES
from opkiln.proof.wheel import Trial, run_trials

PHONES = ("android-armeabi-v7a", "ios-arm64")
#: How much of its inputs' shapes a graph is told.
HIDINGS = (
    lambda shape: shape,
    lambda shape: (None,) * len(shape),
    lambda shape: shape and (None, *shape[1:]),
)


@dataclass
class Drawn:
    case: str
    original: Trial
    lowered: dict = field(default_factory=dict)
    """For each target, the trial, or why there is none."""
    runs: dict = field(default_factory=dict)


def lower(drawn, version, target):
    graph, on = GraphDef.FromString(drawn.original.graph), runtime(version, target)
    signature = Signature(
        *(tuple(map(TensorSpec, names)) for names in (drawn.original.feeds[0], drawn.original.fetch))
    )
    net = Net(needed(by_name(graph), [*signature.input_names, *signature.output_names]), on.tables, 2474)
    if refusals := lower_or_refuse(net, on, signature, Rewrites()):
        return refusals[0].message
    left = [
        problem.message
        for node in net.nodes.values()
        for problem in on.problems(net, node)
        if problem.certain
    ]
    return (
        left[0]
        if left
        else Trial(finished_bytes(net), drawn.original.fetch, drawn.original.feeds, seconds=20)
    )


def draw(case, index):
    maker = Maker(hide=HIDINGS[index % len(HIDINGS)])
    results = CASES[case][0](maker, np.random.RandomState(zlib.crc32(f"{case} {index}".encode())))
    fetch = [maker.op("Identity", tensor) for tensor in ([results] if isinstance(results, str) else results)]
    return Drawn(case, Trial(serialize(maker.graph), fetch, [maker.feeds]))


def run_all(shop, version, targets, draws):
    every = [draw(case, index) for case in CASES for index in range(draws)]
    for onednn in (False, True):
        group = [drawn for drawn in every if CASES[drawn.case][2] == onednn]
        results = run_trials(shop, "tf-2.22.0", [drawn.original for drawn in group], onednn=onednn)
        for drawn, result in zip(group, results, strict=True):
            drawn.runs["original"] = result.runs[0]
    for drawn in every:
        drawn.lowered = {t: lower(drawn, version, t) for t in targets if t is None or CASES[drawn.case][1]}
    pending = [
        (d, target, trial) for d in every for target, trial in d.lowered.items() if isinstance(trial, Trial)
    ]
    results = run_trials(shop, f"tf-{version}", [trial for _, _, trial in pending])
    for (drawn, target, _), result in zip(pending, results, strict=True):
        drawn.runs[target] = result.runs[0]
    return every


def assert_same(drawn):
    right = drawn.runs["original"]
    assert right.error is None
    for target, trial in drawn.lowered.items():
        assert isinstance(trial, Trial), f"{target}: {trial}"
        assert drawn.runs[target].error is None, target
        for name, expected in right.outputs.items():
            got, note = drawn.runs[target].outputs[name], f"{drawn.case} on {target}"
            if expected.dtype.kind == "f":
                tolerance = 4e-3 if expected.dtype == np.float16 else 1e-5
                np.testing.assert_allclose(got, expected, tolerance, tolerance, err_msg=note, strict=True)
            else:
                np.testing.assert_array_equal(got, expected, err_msg=note, strict=True)


@pytest.fixture(scope="module")
def outcome(shop):
    used, rewrite = set(), Lowering._rewrite

    def recording(*arguments):
        rule, results = rewrite(*arguments)
        used.add(rule)
        return rule, results

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Lowering, "_rewrite", recording)
        return run_all(shop, "1.1.0", (None, *PHONES), draws=3), used


@pytest.mark.parametrize("case", CASES)
def test_a_rewrite_gives_the_same_numbers(outcome, case):
    for drawn in outcome[0]:
        if drawn.case == case:
            assert_same(drawn)


def test_every_rule_is_tried(outcome):
    assert [rule.apply.__name__ for rule in RULES if rule not in outcome[1]] == []


@pytest.mark.full
@pytest.mark.parametrize("version", ["1.1.0", "1.8.0", "1.14.0", "2.14.1"])
def test_many_more_graphs_in_each_era(shop, version):
    failures = {}
    for drawn in run_all(shop, version, (None, *PHONES) if version == "1.1.0" else (None,), draws=12):
        try:
            assert_same(drawn)
        except AssertionError as error:
            failures.setdefault(drawn.case, " ".join(str(error).split())[:300])
    assert not failures, "\n".join(f"{case}: {why}" for case, why in failures.items())
