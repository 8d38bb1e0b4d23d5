import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opkiln.errors import InputError
from opkiln.proof.compare import compare
from opkiln.proof.samples import Sample, load_samples, samples_bytes

RUNS = [np.float32([[0.1, 0.9]]), np.float32([[0.7, 0.3]])]


def problems(expected, actual):
    return " ".join(compare([{"y:0": run} for run in expected], [{"y:0": run} for run in actual]).problems)


@given(st.floats(1e-6, 1e6))
def test_the_tolerance_follows_the_spread(scale):
    right = [run * np.float32(scale) for run in RUNS]
    assert not problems(right, [run + np.float32(1e-4 * scale) for run in right])
    assert "is off by" in problems(right, [run + np.float32(1e-2 * scale) for run in right])


def test_an_error_that_is_small_only_beside_an_offset_fails():
    right = [run + np.float32(100) for run in RUNS]
    assert "is off by" in problems(right, [run + np.float32(0.01) for run in right])


@pytest.mark.parametrize(
    ("second", "says"),
    [
        (np.float32([[np.nan, 0.3]]), "holds NaN"),
        (np.float32([[np.inf, 0.3]]), "is off by inf"),
        (np.float32([0.7, 0.3]), "has shape [2]"),
        (np.float64([[0.7, 0.3]]), "has dtype float64"),
        (None, "is missing"),
    ],
)
def test_what_fails(second, says):
    assert says in problems(RUNS, [RUNS[0], second])


def test_nan_on_both_sides_fails_and_equal_infinities_pass():
    assert "NaN" in problems(*[[RUNS[0], np.float32([[np.nan, 0]])]] * 2)
    assert not problems(*[[RUNS[0], np.float32([[-np.inf, 0]])]] * 2)


@pytest.mark.parametrize("runs", [[RUNS[0]] * 2, [RUNS[0].repeat(3, 0)], [np.float32(1)], [np.zeros(0)] * 2])
def test_an_output_that_does_not_move_is_not_proof(runs):
    assert "proves nothing" in problems(runs, runs)


def test_integers_and_text_must_be_equal():
    ids = [np.int64([2**60]), np.int64([0])]
    assert "is off by" in problems(ids, [ids[0] + 1, ids[1]])
    words = [np.array([b"kiln"]), np.array([b"clay"])]
    assert not problems(words, [run.astype(object) for run in words])
    assert "is off by" in problems(words, words[::-1])


def test_samples_survive_a_round_trip(tmp_path):
    samples = [Sample({"a/x:0": run}, {"y:1": np.array([b"w"])}) for run in RUNS]
    (tmp_path / "s.npz").write_bytes(samples_bytes(samples))
    assert samples_bytes(load_samples(tmp_path / "s.npz")) == samples_bytes(samples)
    assert list(np.load(tmp_path / "s.npz")) == ["in|a/x:0", "out|y:1", "in2|a/x:0", "out2|y:1"]


def test_samples_as_people_save_them(tmp_path):
    np.savez_compressed(tmp_path / "s.npz", **{"IN|x": np.array([1], ">f4"), "in|t": np.array(["é"])})
    (sample,) = load_samples(tmp_path / "s.npz")
    assert sample.inputs["x:0"].tobytes() == np.float32(1).tobytes()
    assert sample.inputs["t:0"].tolist() == ["é".encode()]


@pytest.mark.parametrize(
    ("arrays", "says"),
    [
        ({"x": 1}, "is not named"),
        ({"out|y": 1}, "no inputs"),
        ({"in|x": np.array([{}])}, "pickled"),
        (None, "not a whole"),
    ],
)
def test_bad_samples(tmp_path, arrays, says):
    path = tmp_path / "s.npz"
    np.savez(path, **arrays) if arrays else path.write_text("1,2,3")
    with pytest.raises(InputError, match=says):
        load_samples(path)
