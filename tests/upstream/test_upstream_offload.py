"""`check` refuses the graphs that RSTensorFlow's RenderScript kernels would get wrong."""

import json

import numpy as np
import pytest
from support import REPO

from opkiln.catalogue.project import Catalogue
from opkiln.graphs.check import check_file
from opkiln.graphs.ir import attrs
from opkiln.graphs.ir.messages import GraphDef, serialize
from opkiln.graphs.ir.tensors import FLOAT, INT32, numpy_dtype
from opkiln.graphs.support.runtime import Runtime

CATALOGUE = Catalogue(REPO)
RUNTIMES = {
    name: Runtime(CATALOGUE, CATALOGUE.release(name))
    for name in ("rstensorflow", "rstensorflow-matmul", "rstensorflow-matmul-conv")
}


def graph(op, shape, weights, dtype=FLOAT, **attributes):
    made = GraphDef()
    made.versions.producer = 21
    nodes = [
        ("x", "Placeholder", [], {"dtype": dtype, "shape": shape}),
        ("w", "Const", [], {"dtype": dtype, "value": np.ones(weights, numpy_dtype(dtype))}),
        ("y", op, ["x", "w"], {"T": dtype, **attributes}),
    ]
    for name, kind, inputs, values in nodes:
        node = made.node.add(name=name, op=kind, input=inputs)
        for key, value in values.items():
            attrs.put(node, key, RUNTIMES["rstensorflow"].table.op(kind).attrs[key].type, value)
    return serialize(made)


def matmul(**changes):
    return graph("MatMul", (None, 4), (4, 4), **changes)


def conv(shape=(1, 8, 8, 2), weights=(3, 3, 2, 4), strides=(1, 2, 2, 1), **changes):
    return graph("Conv2D", shape, weights, strides=strides, padding="SAME", **changes)


def faults(project, data, release):
    findings = check_file(project.write("model.pb", data), RUNTIMES[release], [], []).findings
    return [finding for finding in findings if finding.kind == "offload"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (matmul(transpose_a=True), "ignores transpose_a"),
        (matmul(transpose_b=True), "ignores transpose_b"),
        (matmul(dtype=INT32), "reads int32 operands as float32"),
        (conv(shape=(2, 8, 8, 2)), "this batch is 2"),
        (conv(shape=(None, 8, 8, 2)), "this batch is not fixed"),
        (conv(shape=(1, 8, 6, 2)), "this one is 8x6"),
        (conv(shape=(1, None, None, 2)), "size is not fixed"),
        (conv(weights=(2, 2, 2, 4)), "this one is 2x2"),
        (conv(weights=(1, 3, 2, 4)), "this one is 1x3"),
        (conv(strides=(1, 1, 2, 1)), "these are 1 and 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_fault_is_named_only_on_branches_that_offload_the_op(project, data, cause):
    (fault,) = faults(project, data, "rstensorflow-matmul-conv")
    assert (fault.node, fault.fixable) == ("y", False) and cause in fault.message
    assert bool(faults(project, data, "rstensorflow-matmul")) == (fault.op == "MatMul")
    assert not faults(project, data, "rstensorflow")


def test_nchw_never_passes_as_it_is(project):
    path = project.write("model.pb", conv(shape=(1, 2, 8, 8), strides=(1, 1, 1, 1), data_format="NCHW"))
    assert not check_file(path, RUNTIMES["rstensorflow-matmul-conv"], [], []).runs


@pytest.mark.parametrize("data", [matmul(), conv()], ids=["MatMul", "Conv2D"])
def test_what_the_offload_computes_rightly_passes(project, data):
    assert check_file(project.write("model.pb", data), RUNTIMES["rstensorflow-matmul-conv"], [], []).runs


def test_the_recipes_own_model_has_no_fault(project):
    assert not faults(
        project, (REPO / "models/inception/inception.pb").read_bytes(), "rstensorflow-matmul-conv"
    )


def test_the_command_exits_1_with_the_node(project):
    project.write("model.pb", matmul(transpose_b=True))
    said = project.run(
        "check", "--model", "model.pb", "--tensorflow", "rstensorflow-matmul", "--json", status=1
    )
    assert [(f["node"], f["kind"]) for f in json.loads(said.stdout)["findings"]] == [("y", "offload")]
