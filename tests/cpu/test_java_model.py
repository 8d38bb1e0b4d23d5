"""org.opkiln.Model on a real JVM that checks every JNI call, over a real library."""

import json
import shutil

import numpy as np
import pytest
from cpu_cases import Drawing
from support import REPO

from opkiln.containers.jobs import Job, Mount
from opkiln.export.packed import write_packed
from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.messages import GraphDef, serialize
from opkiln.graphs.ir.tensors import dtype_of
from opkiln.platforms.base import LIBRARY

NUMBERS = np.random.default_rng(5)
WEIGHTS = NUMBERS.normal(0, 0.1, (40, 12)).astype(np.float32)
BAD, STATE, FILE = "IllegalArgumentException: ", "IllegalStateException: ", "IOException: "


def layer():
    g = Drawing(0)
    x = g.input(g.numbers(1, 40), "x", (None, 40))
    g.fetch = [g.op("Tanh", g.op("MatMul", x, g.const(WEIGHTS)), name="y")]
    return g.bytes()


def echo():
    """A graph that opkiln did not export, which gives back an input of each dtype."""
    graph = GraphDef()
    for number, kind in enumerate((object, np.int32, np.int64, np.float64, bool, np.uint8)):
        dtype = dtype_of(np.zeros(0, kind))
        attrs.put(graph.node.add(name=f"in{number}", op="Placeholder"), "dtype", "type", dtype)
        attrs.put(
            graph.node.add(name=f"out{number}", op="Identity", input=[f"in{number}"]), "T", "type", dtype
        )
    graph.versions.producer = 1575
    return serialize(graph)


@pytest.fixture(scope="module")
def said(shop, x86_lab, tmp_path_factory):
    folder = tmp_path_factory.mktemp("java")
    shutil.copy(x86_lab.folder / LIBRARY, folder)
    (folder / "echo.pb").write_bytes(echo())
    (folder / "m.pb").write_bytes(layer())
    write_packed(folder / "m.pb", folder / "m.kiln", 8)
    shutil.copy(folder / "m.kiln", folder / "modèle 😀.kiln")
    (folder / "app.zip").write_bytes(bytes(4100) + (folder / "m.kiln").read_bytes() + bytes(9))
    mounts = [Mount(folder, "/app", writable=True), Mount(REPO, "/repo")]

    def run(*argv):
        return shop.run(
            Job("bazel-6-clang-18", argv, mounts, {"TF_CPP_MIN_LOG_LEVEL": "2"}, cwd="/app")
        ).lines

    quick = "-XX:TieredStopAtLevel=1"
    run(
        "javac",
        f"-J{quick}",
        "-d",
        ".",
        "-sourcepath",
        "/repo/bazel/cpu/java",
        "/repo/tests/cpu/ModelApp.java",
    )
    options = [
        quick,
        "-Xcheck:jni",
        "-Xrs",
        "--add-opens=java.base/java.io=ALL-UNNAMED",
        "-Djava.library.path=/app",
    ]
    lines = run("java", *options, "-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8", "ModelApp")
    assert [line for line in lines if "=" not in line] == []
    return dict(line.split("=", 1) for line in lines)


def test_every_way_in_gives_the_right_answer(said):
    right = np.tanh((np.arange(80) / 16 - 2).reshape(2, 40) @ WEIGHTS).ravel()
    answers = [json.loads(text) for name, text in said.items() if name.startswith("answer")]
    assert len(answers) == 8
    assert np.abs(answers - right).max() < 1e-5
    assert said["ports"] == "[x:0 FLOAT32[-1, 40]] [y:0 FLOAT32]"
    assert said["no rows"] == "FLOAT32[0, 12]"


def test_each_dtype_comes_back_as_it_went(said):
    assert said["echoed"] == "[STRING[3], INT32[], INT64[1, 1], FLOAT64[2], BOOL[2], UINT8[2]]"
    assert said["values"] == f"[[, 😀\0, {'long ' * 9}], [-7], [{2**40}], [0.1, -2.0], [true, false]] -1"


def test_closing_during_runs_ends_each_with_an_exception(said):
    assert [said[f"thread {number}"] for number in range(4)] == ["The model is closed"] * 4


@pytest.mark.parametrize(
    ("use", "outcome"),
    [
        ("missing", FILE + "😀.kiln: No such file"),
        ("cut", FILE + "The packed model is cut short"),
        ("empty", FILE + "The model is empty"),
        ("past the end", FILE + "The file ends before the model does"),
        ("zero in a path", FILE + "The path holds a zero"),
        ("wrong width", BAD + "x:0 takes float[?,40], not float[4,20]"),
        ("wrong dtype", BAD + "x:0 takes float[?,40], not int32[1,40]"),
        ("too many", BAD + "The model takes [x:0 FLOAT32[-1, 40]], not 2 tensors"),
        ("wrong name", BAD + "The model takes [x:0 FLOAT32[-1, 40]], not [x]"),
        ("no name", BAD + "There is no tensor for x:0"),
        ("wrong reader", STATE + "The tensor is FLOAT32[2, 12], not INT32"),
        ("too few values", BAD + "FLOAT32[3, 40] takes 120 values, not 80"),
        ("open size", BAD + "FLOAT32[-1, 40] has a negative size"),
        ("overflow", BAD + f"FLOAT32[{2**40}, {2**40}, 0] is over the limit"),
        ("too deep", BAD + "A tensor has at most 254 axes"),
        ("big-endian", BAD + "The buffer is BIG_ENDIAN"),
        ("short buffer", BAD + "UINT8[5] takes 5 bytes, and the buffer has 4"),
    ],
)
def test_a_wrong_use_is_an_exception_that_names_its_cause(said, use, outcome):
    assert said[use].startswith(outcome)
