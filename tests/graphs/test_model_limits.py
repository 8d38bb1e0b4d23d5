"""Models that are vast, or would become so, each get a quick answer under caps on memory and time."""

import io
import json
import os
import resource
import zipfile

import numpy as np
import pytest
from graph_maker import Maker, function, runtime
from support import REPO

from benchmarks.memory import dense_model, peaks
from opkiln.errors import BuildError, InputError
from opkiln.export.graphdef import export_graphdef
from opkiln.export.request import ModelRequest
from opkiln.graphs.check import check_file
from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.messages import GraphDef, MetaGraphDef, serialize
from opkiln.graphs.ir.wire import LARGE, write_graph
from opkiln.graphs.passes import finish, lower
from opkiln.proof import weights

X = np.zeros(3)


def capped(project, command, model):
    """Run a command in 1 GB of address space and 20 CPU seconds. Returns its status and all that it says."""

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    flags = ["--model", model, "--tensorflow", "1.1.0", *(["--to", "o.pb"] if command == "export" else [])]
    with project.start(command, *flags, env={"OPENBLAS_NUM_THREADS": 1}, preexec_fn=cap) as child:
        said = "".join(child.communicate(timeout=120))
    assert "Traceback" not in said
    return child.returncode, said


def repeated(maker, dtype, *shape):
    """A constant that stores one value, whatever its shape."""
    tensor = maker.const(np.zeros((), dtype))
    stored = maker.graph.node[-1].attr["value"].tensor
    stored.ClearField("tensor_content")
    for size in shape:
        stored.tensor_shape.dim.add(size=size)
    return tensor


def wide30(folder):
    return REPO / "tests/data/cases/wide30.pb"


def copied_weights(folder):
    """Few nodes once inlined, but 4,096 copies of a 1 MB constant."""
    maker = Maker()
    maker.const(np.ones(2**18, np.float32), name="w")
    function(maker.graph, "f0", [("n", "Add", "a", "w:output:0")], "n:z:0").node_def.append(
        maker.graph.node.pop()
    )
    for at in range(1, 13):
        function(maker.graph, f"f{at}", [("m", f"f{at - 1}", "a"), ("n", f"f{at - 1}", "m:r:0")], "n:r:0")
    maker.graph.node.add(name="y", op="f12", input=[maker.input(X)])
    return maker.save(folder / "m.pb")


def recursive(folder):
    maker = Maker()
    function(maker.graph, "f", [("m", "f", "a"), ("n", "f", "m:r:0")], "n:r:0")
    maker.graph.node.add(name="y", op="f", input=[maker.input(X)])
    return maker.save(folder / "m.pb")


def exploding_values(folder):
    """Constants, sizes and ranks that double or square at every node."""
    maker = Maker()
    x = maker.input(X)
    joined = tiled = maker.const(np.ones(2, np.float32))
    squared, gathered = x, maker.input(np.zeros((2, 2), np.int32))
    for _ in range(60):
        joined, tiled = maker.op("ConcatV2", [joined, joined], 0), maker.op("Tile", tiled, [2])
        outer = maker.op("Mul", maker.op("ExpandDims", squared, 1), squared)
        squared, gathered = maker.op("Reshape", outer, [-1]), maker.op("Gather", gathered, gathered)
    vast = [joined, tiled, squared, maker.op("Fill", [2**30, 2**30], 1.0), repeated(maker, np.float32, 2**29)]
    vast.append(maker.op("Transpose", x, repeated(maker, np.int32, 2**29)))
    for tensor in vast:
        x = maker.op("AddV2", x, maker.op("Sum", tensor, 0))
    return maker.save(folder / "m.pb")


def large_once_frozen(folder):
    maker = Maker()
    x = maker.input(np.zeros((1, 2)))
    for name, size in (("a", 2**27), ("b", 2**27 + 1)):
        x = maker.op("Add", x, maker.op("VariableV2", dtype=1, shape=(size, 2), name=name))
    (folder / "m.index").touch()
    (folder / "m.meta").write_bytes(
        serialize(MetaGraphDef(meta_info_def={"tags": ["a"]}, graph_def=maker.graph))
    )
    return folder / "m.meta"


def sparse(path, size, head=b""):
    path.write_bytes(head)
    os.truncate(path, size)
    return path


def large_keras(folder):
    (folder / "config.json").write_text("{}")
    sparse(folder / "model.weights.h5", 2**31)
    return folder


def packed(member, megabytes, method=zipfile.ZIP_DEFLATED):
    def make(folder):
        with zipfile.ZipFile(folder / "m.keras", "w", method, compresslevel=1) as archive:
            archive.writestr("metadata.json", json.dumps({"keras_version": "3.0"}))
            if member != "config.json":
                archive.writestr("config.json", "{}")
            with archive.open(member, "w") as file:
                for _ in range(megabytes):
                    file.write(bytes(2**20))
        return folder / "m.keras"

    return make


def fifo(folder):
    os.mkfifo(folder / "m.pb")
    return folder / "m.pb"


def fifo_as_weights(folder):
    os.mkfifo(folder / "m.data-00000-of-00001")
    return large_once_frozen(folder)


REFUSED = {
    "nested calls": (wide30, 2, 'function "f29", would give more than 32,400 nodes'),
    "copied weights": (copied_weights, 2, "would give more than 2 GB"),
    "recursion": (recursive, 2, 'the function "f" is recursive'),
    "large file": (lambda folder: sparse(folder / "m.pb", 2**31, b"\n\5"), 2, "larger than 2 GB"),
    "zeros": (lambda folder: sparse(folder / "m.pb", 2**31 - 9), 2, "nothing but zeros"),
    "large once frozen": (large_once_frozen, 1, 'holds at most 2 GB; the largest is "b"'),
    "large Keras": (large_keras, 2, "its weights take 2,147,483,648 bytes"),
    "zip bomb": (packed("model.weights.h5", 260), 2, "as a zip bomb's do"),
    "long config": (packed("config.json", 65), 2, "config.json is larger than 64 MiB"),
    "bzip2": (packed("model.weights.h5", 1, zipfile.ZIP_BZIP2), 2, "another method than Deflate"),
    "device": (lambda _: "/dev/zero", 2, "not a plain file"),
    "FIFO": (fifo, 2, "not a plain file"),
    "FIFO as weights": (fifo_as_weights, 2, "00001: this part of the model is not a plain file"),
}
QUICK = ("nested calls", "large once frozen")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        pytest.param(command, name, marks=() if command == "export" and name in QUICK else pytest.mark.full)
        for command in ("check", "export")
        for name in REFUSED
    ],
)
def test_the_commands_refuse_it_under_caps(project, command, name):
    make, status, says = REFUSED[name]
    got, said = capped(project, command, make(project.root))
    assert (got, says in said) == (status, True), said


@pytest.mark.parametrize("name", [name for name in REFUSED if name not in QUICK])
def test_it_is_refused(tmp_path, name):
    make, _, says = REFUSED[name]
    with pytest.raises(InputError) as raised:
        check_file(tmp_path / make(tmp_path), runtime("1.1.0"))
    assert says in str(raised.value)


def test_values_that_explode_are_not_worked_out(project):
    status, said = capped(project, "check", exploding_values(project.root))
    assert (status, "next: opkiln export" in said) == (1, True), said


@pytest.mark.full
def test_a_shared_weight_is_not_folded_anew_without_end(project):
    """Each Einsum wants the 4 MB weight transposed, and 300 copies would not fit the cap."""
    maker = Maker()
    x, weight = maker.input(np.zeros((1, 1000))), maker.const(np.ones((1000, 1000), np.float32))
    for _ in range(300):
        x = maker.op("Einsum", [x, weight], equation="ab,cb->ac")
    status, said = capped(project, "check", maker.save(project.root / "m.pb"))
    assert (status, "next: opkiln export" in said) == (1, True), said


def test_a_rule_cannot_make_nodes_without_end(tmp_path, monkeypatch):
    monkeypatch.setattr(lower, "_ALWAYS_MADE", 0)
    monkeypatch.setattr(lower, "_GROWTH", 50)
    maker = Maker()
    image, kernel = maker.input(np.zeros((1, 1, 1, 500))), maker.input(np.zeros((1, 1, 2, 250)))
    maker.op("Conv2D", image, kernel, strides=[1] * 4, padding="SAME")
    found = check_file(maker.save(tmp_path / "m.pb"), runtime("1.1.0")).findings
    assert "would grow past 150 nodes" in found[0].message


def test_deep_calls_that_do_not_multiply_are_inlined(tmp_path):
    maker = Maker()
    function(maker.graph, "f0", [("n", "Neg", "a")], "n:y:0")
    for at in range(1, 200):
        function(maker.graph, f"f{at}", [("n", f"f{at - 1}", "a")], "n:r:0")
    maker.graph.node.add(name="y", op="f199", input=[maker.input(X)])
    assert check_file(maker.save(tmp_path / "m.pb"), runtime("2.14.1")).runs


def test_a_graph_that_grows_past_the_limit_is_not_written(shop, monkeypatch):
    monkeypatch.setattr(finish, "MOST_BYTES", 100)
    with pytest.raises(BuildError, match="a GraphDef holds at most 2 GB"):
        export_graphdef(shop, ModelRequest(REPO / "tests/data/cases/second_output.pb"), runtime("1.1.0"))


@pytest.mark.parametrize("size", [1, LARGE - 1, LARGE, 2**19 + 3])
def test_a_graph_written_node_by_node_has_protobufs_bytes(size):
    maker = Maker(21)
    weight = maker.const(np.arange(size, dtype=np.float32))
    attrs.put(maker.graph.node[-1], "zebra", "int", 1)
    maker.graph.node[-1].input.append("^" + maker.input(X, "x")[:-2])
    maker.op("Add", weight, repeated(maker, np.float32, size))
    write_graph(file := io.BytesIO(), maker.graph.node, 21)
    assert file.getvalue() == serialize(maker.graph)


def weighty(folder):
    """Large constants outside a function, inside one, and inside a loop."""
    maker, random = Maker(26), np.random.default_rng(0)
    first, second, third = random.normal(size=(3, LARGE)).astype(np.float32)
    x = maker.op("Mul", maker.input(first, "x"), first)
    maker.const(second, name="w")
    function(maker.graph, "f", [("n", "Mul", "a", "w:output:0")], "n:z:0").node_def.append(
        maker.graph.node.pop()
    )

    def body(counter, value):
        inside = maker.op("Const", dtype=1, value=third, after=[counter])
        return [maker.op("Add", value, inside)]

    maker.graph.node.add(name="y", op="f", input=maker.loop(2, [x], body))
    return maker.save(folder / "m.pb"), lambda x: (x * first + third + third) * second


@pytest.mark.parametrize(
    "version",
    [
        "1.1.0",
        *(pytest.param(v, marks=pytest.mark.full) for v in ("1.7.0", "1.9.0", "1.15", "2.14.1", "2.22.0")),
    ],
)
def test_mapped_weights_prove_the_same_graph(shop, tmp_path, monkeypatch, version):
    path, expected = weighty(tmp_path)
    monkeypatch.setattr(weights, "MAPPED_FROM", 1)
    exported = export_graphdef(shop, ModelRequest(path, producer="2.14.1"), runtime(version))
    assert len(list(weights.weights_folder(shop).iterdir())) >= 3
    assert "ImmutableConst" not in {node.op for node in GraphDef.FromString(exported.graph).node}
    sample = exported.proof.samples[0]
    assert np.allclose(sample.outputs["y:0"], expected(sample.inputs["x:0"]), atol=1e-5)


@pytest.mark.full
@pytest.mark.parametrize(
    ("megabytes", "layers", "precision"),
    [(200, 25, "fp32"), (200, 1, "fp32"), (300, 1, "fp16"), (200, 1, "int8")],
)
def test_export_takes_less_than_three_times_the_model(tmp_path, megabytes, layers, precision):
    model = dense_model(tmp_path / "m.pb", megabytes, layers)
    assert max(peaks(model, precision=precision)) < 3 * megabytes * 1e6
