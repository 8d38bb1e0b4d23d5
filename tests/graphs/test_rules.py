"""Every rule, on random graphs and hostile inputs: the rewrite in a real old release against the newest.

The phones' rewrites also run in the desktop wheel, whose kernels include theirs. All the graphs go to one
process for each release, so they are drawn from seeded generators and not by Hypothesis.
"""

import zlib
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pytest
from graph_maker import Maker, lowered
from hostile import hostile_feeds
from rule_cases import CASES

from opkiln.graphs.ir.messages import serialize
from opkiln.graphs.ir.tables import version_key
from opkiln.graphs.passes.lower import Lowering
from opkiln.graphs.passes.rules import MENDS, RULES
from opkiln.graphs.passes.rules.registry import NOT_FINITE
from opkiln.proof.wheel import Trial, run_trials

PHONES = {"1.1.0": ("android-armeabi-v7a", "ios-arm64"), "2.14.1": ("linux-x86_64",)}
PHONES |= dict.fromkeys(("1.13.1", "1.15"), ("android-armeabi-v7a",))
#: How much of its inputs' shapes a graph is told.
HIDINGS = (
    lambda shape: (None,) * len(shape),
    lambda shape: shape,
    lambda shape: shape and (None, *shape[1:]),
)


@dataclass
class Drawn:
    case: str
    maker: Maker
    fetch: list
    feeds: dict
    """By the kind of hostile input. Those that the producer refuses are dropped."""
    right: list = field(default_factory=list)
    faults: list = field(default_factory=list)


def draw(case, index):
    maker, r = Maker(hide=HIDINGS[index % 3]), np.random.RandomState(zlib.crc32(f"{case} {index}".encode()))
    results = CASES[case].draw(maker, r)
    fetch = [maker.op("Identity", tensor) for tensor in ([results] if isinstance(results, str) else results)]
    # oneDNN makes up an answer for shapes that do not fit the filter.
    declared = {name: x.shape for name, x in maker.feeds.items()} if CASES[case].onednn else maker.declared
    return Drawn(case, maker, fetch, hostile_feeds(maker.feeds, declared, r, sums=CASES[case].sums))


def answered(shop, draws):
    """Each case drawn so many times, with the newest release's answers."""
    every = [draw(case, index) for case in CASES for index in range(draws)]
    for onednn in (False, True):
        group = [drawn for drawn in every if CASES[drawn.case].onednn == onednn]
        trials = [Trial(serialize(d.maker.graph), d.fetch, list(d.feeds.values())) for d in group]
        for drawn, result in zip(group, run_trials(shop, "tf-2.22.0", trials, onednn=onednn), strict=True):
            assert result.runs[0].error is None, drawn.case
            runs = [(kind, run) for kind, run in zip(drawn.feeds, result.runs, strict=True) if not run.error]
            drawn.feeds = {kind: drawn.feeds[kind] for kind, _ in runs}
            drawn.right = [run.outputs for _, run in runs]
    return every


def try_in(shop, every, version, targets):
    """Lower and run each graph, and note where it differs."""
    pending = {}
    for at, drawn in enumerate(every):
        if version_key(version) < CASES[drawn.case].since:
            continue
        for target in targets if CASES[drawn.case].phones else [None]:
            graph, refusals, warnings = lowered(drawn.maker, drawn.fetch, version, target)
            if refusals:
                drawn.faults.append(f"{version} on {target}: {refusals[0].message}")
            else:
                pending.setdefault((at, graph, any(NOT_FINITE in text for text in warnings)), target)
    trials = [
        Trial(graph, every[at].fetch, list(every[at].feeds.values()), seconds=20) for at, graph, _ in pending
    ]
    results = run_trials(shop, f"tf-{version}", trials)
    for ((at, _, is_warned), target), result in zip(pending.items(), results, strict=True):
        drawn = every[at]
        for (kind, feeds), right, run in zip(drawn.feeds.items(), drawn.right, result.runs, strict=True):
            # The newest Gather does not check its indices when the result is empty.
            if (kind == "not finite" and is_warned) or "is not in [0, 0)" in (run.error or ""):
                continue
            if fault := run.error or difference(CASES[drawn.case], feeds, right, run.outputs):
                drawn.faults.append(f"{version} on {target}, {kind}: {fault[:200]}")


def difference(case, feeds, right, got):
    for name, expected in right.items():
        actual = got[name]
        if (actual.shape, actual.dtype.kind) != (expected.shape, expected.dtype.kind):
            return f"{actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
        same = actual == expected
        if expected.dtype.kind == "f":
            relative = 4e-3 if expected.dtype == np.float16 else 1e-5
            # Kernels flush what is below the smallest normal float to zero.
            absolute = case.rounding or (relative if case.sums else 3e-38)
            with np.errstate(over="ignore"):
                same = np.isclose(actual, expected, relative, absolute, equal_nan=True)
        if not same.all():
            given = [x[~same][:3] for x in feeds.values() if x.shape == same.shape]
            return f"{actual[~same][:3]}, not {expected[~same][:3]}, at {given}"
    return None


@pytest.fixture(scope="module")
def outcome(shop):
    used, rewrite = set(), Lowering._rewrite

    def recording(*arguments):
        found = rewrite(*arguments)
        used.add(found and found[0])
        return found

    every = answered(shop, draws=2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Lowering, "_rewrite", recording)
        try_in(shop, every, "1.1.0", (None, "ios-arm64"))
        try_in(shop, [drawn for drawn in every if CASES[drawn.case].kernel], "1.15", [None])
        try_in(shop, [drawn for drawn in every if CASES[drawn.case].slim], "2.14.1", ["linux-x86_64"])
    return every, used


@pytest.mark.parametrize("case", CASES)
def test_a_rewrite_gives_the_same_numbers(outcome, case):
    assert [fault for drawn in outcome[0] if drawn.case == case for fault in drawn.faults] == []


def test_every_rule_is_tried(outcome):
    rules = [*RULES, *(mend.rule for mend in MENDS)]
    assert [(rule.apply.__name__, rule.ops) for rule in rules if rule not in outcome[1]] == []


def test_the_producer_answers_each_kind_of_hostile_input(outcome):
    kinds = Counter(kind for drawn in outcome[0] for kind in drawn.feeds)
    assert len(kinds) == 9
    assert min(kinds.values()) > 50


@pytest.fixture(scope="module")
def many(shop):
    return answered(shop, draws=4)


@pytest.mark.full
@pytest.mark.parametrize(
    "version", ["1.1.0", "1.7.0", "1.8.0", "1.9.0", "1.13.1", "1.14.0", "1.15", "2.14.1"]
)
def test_many_more_graphs_in_each_release(shop, many, version):
    for drawn in many:
        drawn.faults.clear()
    try_in(shop, many, version, (None, *PHONES.get(version, ())))
    faults = {drawn.case: drawn.faults[0] for drawn in many if drawn.faults}
    assert not faults, "\n".join(f"{case}: {why}" for case, why in faults.items())
