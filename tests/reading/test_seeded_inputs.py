"""Inputs that a graph says little of get shapes and bytes that TensorFlow accepts."""

import hashlib

import numpy as np
import pytest
from graph_maker import Maker, runtime
from reading_support import exported
from support import SHARED

from opkiln.graphs.ir.messages import serialize
from opkiln.graphs.ir.net import Net
from opkiln.graphs.ir.order import by_name, needed
from opkiln.graphs.ir.signature import Signature, describe
from opkiln.proof import media
from opkiln.proof.seeds import Seeds
from opkiln.proof.wheel import Trial, run_trials

RANDOM = np.random.RandomState(0)
SHAPED = {}


def shaped(*shape):
    """A graph that reads `x`, and the shape to seed it with. None leaves a size to the search."""

    def register(make):
        SHAPED[make.__name__] = make, shape

    return register


def conv(m, x, inputs, stride=1, padding="SAME", size=3):
    kernel = RANDOM.normal(size=(size, size, inputs, 2))
    return m.op("Conv2D", x, kernel, strides=[1, stride, stride, 1], padding=padding)


def flat_dense(m, x, width):
    batch = m.op("StridedSlice", m.op("Shape", x), [0], [1], [1], shrink_axis_mask=1)
    return m.op("MatMul", m.op("Reshape", x, m.op("Pack", [batch, m.const(-1)])), np.ones((width, 2)))


def doubled(m, x):
    sides = m.op("StridedSlice", m.op("Shape", x), [1], [3], [1])
    return m.op("ResizeNearestNeighbor", x, m.op("Mul", sides, 2))


@shaped(2, 64, 64, 3)
def padded_and_scaled(m, x):
    return conv(m, m.op("Pad", m.op("Sub", x, [1.0, 2.0, 3.0]), [[0, 0], [1, 1], [1, 1], [0, 0]]), 3)


@shaped(None, None, 3)
def one_picture(m, x):
    return conv(m, m.op("ExpandDims", m.op("Tanh", x), 0), 3)


@shaped(2, 5, 64, 64)
def turned(m, x):
    return conv(m, m.op("Transpose", x, [0, 2, 3, 1]), 5)


@shaped(2, 21, 21, 1)
def square_then_flat(m, x):
    return flat_dense(m, conv(m, conv(m, x, 1, padding="VALID"), 2, padding="VALID"), 17 * 17 * 2)


@shaped(2, None, None, 1)
def oblong_then_flat(m, x):
    return flat_dense(m, conv(m, x, 1, stride=2), 5 * 11 * 2)


@shaped(2, 128, 128, 1)
def deep_skip(m, x):
    y = top = conv(m, x, 1)
    for _ in range(7):
        y = conv(m, y, 2, stride=2)
    for _ in range(7):
        y = doubled(m, y)
    return m.op("ConcatV2", [y, top], 3)


@shaped(2, None, None, 1)
def wide_window(m, x):
    return conv(m, conv(m, x, 1, stride=8), 2, padding="VALID", size=11)


@shaped(2, None, None, 2)
def blocks_of_seven(m, x):
    return conv(m, m.op("SpaceToBatchND", x, [7, 7], [[0, 0], [0, 0]]), 2)


@shaped(None, None, None)
def late_step(m, x):
    return m.op(
        "StridedSlice", x, [0, 99, 0], [0, 100, 0], [1, 1, 1], shrink_axis_mask=2, begin_mask=5, end_mask=5
    )


@shaped(None, 6)
def batched_product(m, x):
    return m.op("BatchMatMulV2", m.op("Relu", x), np.ones((6, 2)))


@shaped(None, 1)
def spectrum(m, x):
    return m.op("AudioSpectrogram", x, window_size=400, stride=160)


@shaped(2, 9)
def three_parts(m, x):
    return m.op("MatMul", m.ops("Split", 1, x, num_split=3)[2], np.ones((3, 2)))


def seeds_of(maker, *inputs):
    net = Net(needed(by_name(maker.graph), by_name(maker.graph)), runtime("2.14.1").tables, 2474)
    return Seeds(net, Signature(tuple(describe(net, name) for name in inputs)))


def trial(maker, output, *inputs):
    return Trial(serialize(maker.graph), [output], next(seeds_of(maker, *inputs).sets()))


def shaped_trial(make):
    maker = Maker()
    return trial(maker, make(maker, maker.input(np.float32(0), "x", shape=None)), "x:0")


def strings(shape=()):
    maker = Maker()
    return maker, maker.input(np.array(b""), "x", shape=shape)


def decoding_trials():
    trials = {}
    for op, attributes in [
        *((op, {"channels": 3}) for op in ("DecodeJpeg", "DecodePng", "DecodeBmp", "DecodeImage")),
        *((op, {"channels": 1}) for op in ("DecodeJpeg", "DecodePng")),
        ("DecodeGif", {}),
        ("DecodeWav", {}),
        ("DecodeRaw", {"out_type": 1}),
        ("StringToNumber", {}),
    ]:
        maker, x = strings()
        trials[op, *attributes.values()] = trial(maker, maker.op(op, x, **attributes), x)
    maker, x = strings()
    pixels = maker.op("DecodePng", maker.op("DecodeBase64", x), channels=1)
    trials["digit",] = trial(maker, maker.op("Reshape", pixels, [28, 28, 1]), x)
    maker, x = strings((None,))
    columns = maker.ops("DecodeCSV", x, [maker.const([0]), maker.const([0.0])])
    trials["csv",] = trial(maker, columns[1], x)
    maker, x = strings((1,))
    nothing, keys = maker.const(np.array([], "S")), maker.const(np.array([b"image", b"size"]))
    defaults = [nothing, maker.const(np.zeros(0, np.int64))]
    unused = {"num_sparse": 0, "sparse_types": [], "ragged_value_types": [], "ragged_split_types": []}
    file, _ = maker.ops(
        "ParseExampleV2", x, nothing, nothing, keys, nothing, defaults, dense_shapes=[(), (2,)], **unused
    )
    trials["example",] = trial(maker, maker.op("DecodeJpeg", maker.op("Squeeze", file)), x)
    return trials


@pytest.fixture(scope="module")
def results(shop):
    trials = {name: shaped_trial(make) for name, (make, _) in SHAPED.items()} | decoding_trials()
    return dict(
        zip(
            trials,
            zip(trials.values(), run_trials(shop, "tf-2.14.1", list(trials.values())), strict=True),
            strict=True,
        )
    )


@pytest.mark.parametrize("name", SHAPED)
def test_an_input_of_unknown_rank_gets_a_shape_that_runs(results, name):
    asked, result = results[name]
    shape, right = asked.feeds[0]["x:0"].shape, SHAPED[name][1]
    assert result.error is None
    assert all(output.size for output in result.runs[0].outputs.values())
    assert len(shape) == len(right)
    assert all(size in (None, found) for size, found in zip(right, shape, strict=True)), shape


def test_each_decoder_gets_bytes_that_move_it(results):
    for name in results.keys() - SHAPED.keys():
        _, result = results[name]
        assert result.error is None, name
        assert len({next(iter(run.outputs.values())).tobytes() for run in result.runs}) == 3, name


def test_the_files_are_the_same_on_any_machine():
    pixels, samples = (
        media.picture(np.random.RandomState(0), 17, 30, 3),
        media.sound(np.random.RandomState(0), 99, 2),
    )
    files = [media.wav(samples), *(write(pixels) for write in (media.png, media.jpeg, media.gif, media.bmp))]
    assert hashlib.sha256(b"".join(files)).hexdigest()[:16] == "d87db7afe1964d94"
    assert all(file[-1] for file in files)


@pytest.mark.full
@pytest.mark.parametrize("version", ["1.14.0", "2.14.1"])
def test_the_files_hold_what_was_written(shop, version):
    pixels, samples = media.picture(RANDOM, 170, 131, 3), media.sound(RANDOM, 99, 2)
    grey = pixels[::8, ::8, :1].repeat(8, 0).repeat(8, 1)[:170, :131]
    maker, x = strings()
    cases = {
        "DecodePng": (media.png(pixels), pixels),
        "DecodeJpeg": (media.jpeg(pixels[..., :1]), grey),
        "DecodeGif": (media.gif(pixels), pixels[None, ..., :1] // 2 * np.uint8([2, 7, 29])),
        "DecodeBmp": (media.bmp(pixels), pixels[::-1, :, ::-1]),
        "DecodeWav": (media.wav(samples), samples / 32768),
    }
    fetch = [maker.op(op, x, name=op) for op in cases]
    maker.graph.versions.producer = 38
    feeds = [[{x: np.array(file)}] for file, _ in cases.values()]
    trials = [Trial(serialize(maker.graph), [name], runs) for name, runs in zip(fetch, feeds, strict=True)]
    for name, result in zip(fetch, run_trials(shop, f"tf-{version}", trials), strict=True):
        np.testing.assert_array_equal(
            result.runs[0].outputs[name].ravel()[:-1], cases[name[:-2]][1].ravel()[:-1]
        )


@pytest.mark.parametrize(("is_rate", "off"), [(False, 1), (True, 0)])
def test_dropout_is_turned_off_whatever_its_input_is_called(is_rate, off):
    maker = Maker()
    x, share = maker.input(np.zeros((2, 3)), "x"), maker.input(0.5, "dropout", shape=None)
    draw = maker.op("RandomUniform", [2, 3], dtype=1)
    kept = maker.op("GreaterEqual", draw, share if is_rate else maker.op("Sub", 1.0, share))
    maker.op("Mul", x, maker.op("Cast", kept, DstT=1))
    assert next(seeds_of(maker, x, share).sets())[0][share] == off


def test_a_scale_that_ends_a_loop_is_below_one():
    maker = Maker()
    x, factor = maker.input(np.zeros((2, 3)), "x"), maker.input(0.5, "factor")
    maker.loop(maker.op("Cast", maker.op("Mul", factor, 9.0), DstT=3), [x], lambda _, value: [value])
    assert all(0 < run[factor] < 1 for runs in seeds_of(maker, x, factor).sets() for run in runs)


@pytest.mark.full
def test_a_face_detector_needs_no_samples(shop):
    model = SHARED / "graphs/public/mtcnn_112.pb"
    if not model.is_file():
        pytest.skip(f"other people's graphs are not in {model.parent}")
    assert exported(shop, model, "2.14.1").proof.samples[0].outputs["box:0"].size


@pytest.mark.full
def test_a_demand_that_only_a_run_shows_is_met_by_trying(shop, tmp_path):
    maker = Maker()
    maker.op("RGBToHSV", maker.op("Sigmoid", maker.input(np.float32(0), "x", shape=None)), name="y")
    assert (
        exported(shop, maker.save(tmp_path / "m.pb"), "2.14.1").proof.samples[0].inputs["x:0"].shape[-1] == 3
    )
