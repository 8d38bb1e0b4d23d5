"""The rewrites, on hostile values: the rewritten graph in the real OpenVINO against the real TensorFlow."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from graph_maker import Maker, runtime
from hostile_cases import EXACT, GUARDED, REFUSED

from opkiln.errors import BuildError
from opkiln.export.openvino.edges import run_in_openvino
from opkiln.export.openvino.exact.mending import GUARD, Mended, make_exact
from opkiln.graphs.ir.messages import GraphDef, serialize
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import assemble, by_name, needed
from opkiln.proof.wheel import Trial, run_trials

MAKERS = EXACT | {name: make for name, (make, _) in GUARDED.items()}
#: The cases that OpenVINO gets right by itself.
SOUND = {"ties", "small_divisions_are_left_alone", "int64_ids_sizes_and_positions"}
#: The cases whose floats may differ by rounding. All others must be equal.
INEXACT = {"exponentials_and_logarithms", "local_response"}
HIDINGS = {"any batch": lambda shape: shape and (None, *shape[1:]), "static": lambda shape: shape}


@dataclass
class Drawn:
    original: Trial
    exact: Trial
    mended: Mended


def draw(make, hiding="any batch"):
    maker = Maker(hide=HIDINGS[hiding])
    results = make(maker)
    fetch = [maker.op("Identity", tensor) for tensor in ([results] if isinstance(results, str) else results)]
    original = Trial(serialize(maker.graph), fetch, [maker.feeds])
    nodes = needed(by_name(GraphDef.FromString(original.graph)), [*maker.feeds, *fetch])
    net = Net(nodes, runtime("2.15.1").tables, 2474)
    mended = make_exact(net, runtime("2.15.1"), list(maker.feeds), fetch)
    return Drawn(
        original, replace(original, graph=serialize(assemble(net.nodes.values(), maker.graph))), mended
    )


def too_wide(feeds):
    """The same feeds, with one value that would wrap round to a harmless one."""
    name, array = next(iter(feeds.items()))
    return feeds | {name: np.where(np.arange(len(array)) == 1, 2**33 + 3, array).astype(array.dtype)}


def faults(right, got, name):
    tolerance = 1e-5 if name in INEXACT else 0
    assert right.error is None
    if got.error:
        return [got.error]
    found = []
    for number, (expected, actual) in enumerate(
        zip(right.outputs.values(), got.outputs.values(), strict=True)
    ):
        if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
            found.append(
                f"output {number} is {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
            )
            continue
        is_right = (
            np.isclose(actual, expected, tolerance, 0) if expected.dtype.kind == "f" else actual == expected
        )
        if not is_right.all():
            at = np.flatnonzero(~is_right)[:3]
            found.append(f"output {number} at {at}: {actual.flat[at]} for {expected.flat[at]}")
    return found


@pytest.fixture(scope="module", params=["any batch", pytest.param("static", marks=pytest.mark.full)])
def outcomes(shop, request):
    every = {name: draw(make, request.param) for name, make in MAKERS.items()}
    right = run_trials(shop, "tf-2.15.1", [drawn.original for drawn in every.values()])
    trials = [
        replace(d.exact, feeds=[*d.exact.feeds, too_wide(d.exact.feeds[0])]) if name in GUARDED else d.exact
        for name, d in every.items()
    ]
    return dict(
        zip(every, zip(every.values(), right, run_in_openvino(shop, trials), strict=True), strict=True)
    )


@pytest.mark.parametrize("name", EXACT)
def test_the_answers_are_tensorflows(outcomes, name):
    drawn, right, got = outcomes[name]
    assert not faults(right.runs[0], got.runs[0], name)
    assert not any("a run fails" in warning for warning in drawn.mended.warnings)
    assert bool(drawn.mended.rewritten) == (name not in SOUND)


@pytest.mark.parametrize("name", GUARDED)
def test_a_wide_value_stops_the_run_and_the_export_says_so(outcomes, name):
    drawn, right, got = outcomes[name]
    assert not faults(right.runs[0], got.runs[0], name)
    assert GUARD in got.runs[1].error
    assert GUARDED[name][1] in drawn.mended.warnings[0]


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_exact_is_refused_by_name(name):
    make, words = REFUSED[name]
    with pytest.raises(BuildError, match=words):
        draw(make)


@pytest.mark.full
def test_openvino_needs_the_rewrites(shop):
    """When a newer OpenVINO passes one of these cases unaided, its rewrite can go."""
    originals = [draw(make).original for make in EXACT.values()]
    results = zip(run_trials(shop, "tf-2.15.1", originals), run_in_openvino(shop, originals), strict=True)
    unaided = {
        name for name, (a, b) in zip(EXACT, results, strict=True) if not faults(a.runs[0], b.runs[0], name)
    }
    assert unaided - SOUND == {"division int16", "reductions_of_nothing"}
