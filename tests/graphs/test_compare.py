import io
import os
import resource
import tracemalloc
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import REPO

from opkiln.errors import BuildError, InputError
from opkiln.proof.compare import compare
from opkiln.proof.prove import prove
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


class Replay:
    description = "a replay"

    def __init__(self, answers):
        self.answers = answers

    def run(self, feeds, fetch):
        return [{"y:0": answer} for answer in self.answers]


def test_the_figures_do_not_depend_on_the_error():
    samples = [Sample({"x:0": run}, {"y:0": run}) for run in RUNS]
    exact, rounded = (
        prove(Replay([run + np.float32(error) for run in RUNS]), samples) for error in (0, 3.6e-6)
    )
    assert exact.comparison.error < rounded.comparison.error
    assert exact.figures() == rounded.figures()
    with pytest.raises(BuildError, match="in a replay, y:0 is off by"):
        prove(Replay(RUNS[::-1]), samples)


def header(shape, descr="<f4"):
    buffer = io.BytesIO()
    np.lib.format.write_array_header_1_0(buffer, {"descr": descr, "fortran_order": False, "shape": shape})
    return buffer.getvalue()


def zipped(path, *pieces, method=zipfile.ZIP_DEFLATED):
    with (
        zipfile.ZipFile(path, "w", method, compresslevel=1) as archive,
        archive.open("in|x.npy", "w") as file,
    ):
        for piece in pieces:
            file.write(piece)


def many_arrays(path):
    with zipfile.ZipFile(path, "w") as archive:
        for number in range(10_001):
            archive.writestr(f"in{number}|x.npy", header((0,)))


def sparse(path):
    path.write_bytes(header((10**9,)))
    os.truncate(path, 4 * 10**9 + 128)


HOSTILE = {
    "bomb": (lambda path: zipped(path, header((150 * 2**18,)), *[bytes(2**20)] * 150), "100 times its size"),
    "terabytes": (lambda path: path.write_bytes(header((10**12,))), "header promises"),
    "zipped terabytes": (lambda path: zipped(path, header((10**6, 10**6))), "header promises"),
    "empty strings": (lambda path: path.write_bytes(header((10**12,), "<U0")), "header promises"),
    "bzip2": (lambda path: zipped(path, header((0,)), method=zipfile.ZIP_BZIP2), "not compressed as NumPy"),
    "many": (many_arrays, "more than 10000 arrays"),
    "sparse": (sparse, "more than 2 GB"),
    "zero": (lambda path: path.symlink_to("/dev/zero"), "a device or a pipe"),
    "pipe": (os.mkfifo, "a device or a pipe"),
}


@pytest.mark.parametrize("kind", HOSTILE)
def test_vast_samples_are_refused_unread(tmp_path, kind):
    make, says = HOSTILE[kind]
    make(tmp_path / "s.npz")
    tracemalloc.start()
    with pytest.raises(InputError, match=says):
        load_samples(tmp_path / "s.npz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


@pytest.mark.full
@pytest.mark.parametrize("command", ["export", "build"])
@pytest.mark.parametrize("kind", HOSTILE)
def test_vast_samples_under_caps_on_memory_and_time(project, kind, command):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (600 * 2**20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    HOSTILE[kind][0](project.root / "s.npz")
    project.write("m.pb", (REPO / "tests/data/made/add_v2.pb").read_bytes())
    recipe = "schema: 1\ntensorflow: 1.1.0\ntargets: [ios-arm64]\nartifacts: [graphs]\n"
    project.write("recipes/app.yaml", recipe + "models: {m: {path: m.pb, samples: s.npz}}\n")
    flags = ["--model", "m.pb", "--tensorflow", "1.1.0", "--samples", "s.npz", "--to", "o.pb"]
    with project.start(command, *(flags if command == "export" else ()), preexec_fn=cap) as child:
        _, said = child.communicate(timeout=60)
    assert child.returncode == 2, said
    assert "s.npz" in said and "Traceback" not in said
