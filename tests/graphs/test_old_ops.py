"""Whole models whose ops old runtimes lack, from `check` to a proven export."""

from pathlib import Path

import numpy as np
import pytest
from graph_maker import Maker, lowered, runtime
from keras_models import keras_models
from support import REPO
from test_check import ANDROID, IOS

from opkiln.export.graphdef import export_file
from opkiln.export.request import ModelRequest
from opkiln.graphs.check import check_file
from opkiln.graphs.ir.messages import GraphDef
from opkiln.graphs.ir.tensors import COMPLEX64
from opkiln.proof.samples import load_samples
from opkiln.proof.wheel import Trial, run_trials

CELL = REPO / "tests/data/lstm_block.pb"


@pytest.fixture(scope="module")
def contrib(shop):
    return keras_models(shop, "tf-1.13.1", maker=Path(__file__).with_name("make_contrib.py"))


@pytest.fixture
def export(shop, tmp_path):
    """Export a model, and hold the result to the answers that its maker recorded."""

    def run(model, version, target=None, **options):
        on, to = runtime(version, target), tmp_path / "out.pb"
        assert check_file(model, on).fixable
        exported = export_file(shop, ModelRequest(model, **options), on, to)
        assert check_file(to, on).runs
        (sample,) = load_samples(model.with_suffix(".npz"))
        trial = Trial(exported.graph, list(sample.outputs), [sample.inputs])
        (result,) = run_trials(shop, on.pinned.worker, [trial])
        for name, right in sample.outputs.items():
            np.testing.assert_allclose(result.runs[0].outputs[name], right, rtol=1e-4, atol=1e-4)
        return exported

    return run


def test_a_contrib_cell_is_exported_with_no_hints(export):
    assert export(CELL, "1.1.0").producer == "1.14.0"


@pytest.mark.full
@pytest.mark.parametrize("producer", ["1.1.0", "1.7.0"])
def test_the_oldest_producers_load_their_contrib_kernels(export, producer):
    assert export(CELL, "1.1.0", producer=producer).producer == producer


@pytest.mark.full
@pytest.mark.parametrize(("version", "target"), [("1.1.0", IOS), ("1.13.1", ANDROID)])
@pytest.mark.parametrize("name", ["speech", "tagger.pb", "listener.pb", "molecule.pb"])
def test_models_of_contrib_layers_run_on_old_phones(export, contrib, name, version, target):
    if (name, version) == ("molecule.pb", "1.13.1"):
        version = "1.1.0"  # 1.13.1 runs it as it is.
    export(contrib / name, version, target)


@pytest.mark.full
@pytest.mark.parametrize(("version", "target"), [("1.1.0", None), ("1.1.0", IOS), ("1.13.1", ANDROID)])
@pytest.mark.parametrize("name", ["cepstrum", "denoiser"])
def test_audio_front_ends_run_with_no_fourier_kernel(export, shop, name, version, target):
    folder = keras_models(shop, "tf-2.15.1", maker=Path(__file__).with_name("make_audio.py"))
    assert "RFFT" not in export(folder / name, version, target).kernels


def test_a_model_may_end_in_a_cells_last_output():
    maker, weights = Maker(), [np.ones(shape, np.float32) for shape in ([4, 4], [4, 2], [4], [2])]
    x = maker.input(np.ones([1, 2]))
    last = maker.ops("GRUBlockCell", x, x, *weights, name="cell")[3]
    graph, refusals, _ = lowered(maker, [last], "1.1.0")
    assert not refusals
    (cell,) = (node for node in GraphDef.FromString(graph).node if node.name == "cell")
    assert (cell.op, cell.attr["num"].i) == ("Unpack", 4)


@pytest.mark.parametrize(
    ("length", "says"),
    [(None, "fft_length is computed"), (2053 * 2, "prime factor 2,053"), (2**23, "1 to 4,194,304")],
)
def test_a_transform_that_cannot_be_rewritten_is_refused(length, says):
    maker = Maker(hide=lambda shape: (None,) * len(shape))
    x = maker.input(np.ones(8))
    spectrum = maker.op("RFFT", x, [length] if length else maker.op("Shape", x))
    _, (refusal,), _ = lowered(maker, [spectrum], "1.1.0")
    assert says in refusal.message


def test_a_phone_gives_no_complex_output():
    maker = Maker()
    spectrum = maker.op("RFFT", maker.input(np.ones(8)), [8], Tcomplex=COMPLEX64)
    _, (refusal,), _ = lowered(maker, [spectrum], "1.1.0", ANDROID)
    assert "it would need Complex" in refusal.message
