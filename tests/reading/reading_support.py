"""What the tests of reading models share."""

from pathlib import Path

import numpy as np
from graph_maker import runtime
from keras_models import keras_models
from support import REPO

from opkiln.export.graphdef import export_graphdef
from opkiln.export.request import ModelRequest
from opkiln.proof.samples import load_samples
from opkiln.proof.wheel import Trial, run_trials

DATA = REPO / "tests/data"
READING = DATA / "reading"


def tutorials(shop, version="1.14.0"):
    return keras_models(shop, f"tf-{version}", maker=Path(__file__).with_name("make_tutorials.py"))


def model_beside(answers):
    """The folder or file that NAME.npz was made with."""
    return next(path for suffix in ("", ".pb", ".h5") if (path := answers.with_suffix(suffix)).exists())


def assert_answers(shop, graph, version, answers, renamed=None):
    """The graph gives, in that release, what its producer gave."""
    (sample,) = load_samples(answers)
    feeds = {(renamed or {}).get(name, name): array for name, array in sample.inputs.items()}
    (run,) = run_trials(shop, f"tf-{version}", [Trial(graph, list(sample.outputs), [feeds])])[0].runs
    assert run.error is None
    for name, right in sample.outputs.items():
        if right.dtype.kind == "f":
            np.testing.assert_allclose(run.outputs[name], right, rtol=1e-4, atol=2e-5)
        else:
            np.testing.assert_array_equal(run.outputs[name], right)


def exported(shop, model, version="1.1.0", target=None, **hints):
    return export_graphdef(shop, ModelRequest(model, **hints), runtime(version, target))
