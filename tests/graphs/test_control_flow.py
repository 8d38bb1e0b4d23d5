"""Functions, branches, loops and lists as TensorFlow 2 freezes them, with and without its lowering."""

import numpy as np
import pytest
from graph_maker import runtime
from keras_models import MAKER, keras_models

from opkiln.export.request import ModelRequest
from opkiln.export.source import load_source
from opkiln.graphs.check import lower_or_refuse
from opkiln.graphs.passes.finish import finished_bytes
from opkiln.proof.compare import compare
from opkiln.proof.wheel import Trial, run_trials

NAMES = [f"{name}{form}.pb" for name in ("branches", "nested_loops", "lists") for form in ("", "_lowered")]
TARGETS = (None, "ios-arm64")
#: Enough to take every branch.
FEEDS = [{"x:0": np.float32(np.random.RandomState(seed).normal(size=(2, 3)))} for seed in range(12)]


@pytest.fixture(scope="module")
def runs(shop):
    folder = keras_models(shop, "tf-2.22.0", maker=MAKER.with_name("make_functions.py"))
    given, lowered = {}, {}
    for name in NAMES:
        for target in TARGETS:
            source = load_source(shop, ModelRequest(folder / name))
            fetch = source.signature.output_names
            assert (
                lower_or_refuse(source.net, runtime("1.1.0", target), source.signature, source.rewrites) == []
            )
            lowered[name, target] = Trial(finished_bytes(source.net), fetch, FEEDS, seconds=20)
        given[name] = Trial((folder / name).read_bytes(), fetch, FEEDS)
    results = run_trials(shop, "tf-2.22.0", [*given.values()]) + run_trials(
        shop, "tf-1.1.0", [*lowered.values()]
    )
    return dict(zip([*given, *lowered], results, strict=True))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", NAMES)
def test_it_matches_in_1_1_0(runs, name, target):
    expected, got = runs[name], runs[name, target]
    assert (expected.error, got.error) == (None, None)
    assert compare(*([run.outputs for run in result.runs] for result in (expected, got))).problems == []
