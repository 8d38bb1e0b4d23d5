"""The NumPy ops of preprocess.py against the real TensorFlow, on hostile values."""

import numpy as np
import pytest
from graph_maker import Maker
from hostile_cases import floats, integers, pairs

from opkiln.export.openvino.preprocess.ops import ELEMENTWISE, OPS
from opkiln.graphs.ir.messages import serialize
from opkiln.proof.wheel import Trial, run_trials

UNARY = "Abs Ceil Exp Floor Log Log1p Neg Relu Round Sigmoid Sign Sqrt Square Tanh"
BINARY = (
    "Add AddV2 Div Equal FloorDiv FloorMod Greater GreaterEqual Less LessEqual Maximum Minimum Mul NotEqual"
)
VALUES = {
    "float32": floats(1e19),
    "int32": integers("int32"),
    "int64": np.concatenate([integers("int64"), [2**53 + 1, 2**63 - 1, -(2**63)]]),
}
BOUNDARIES = [-1.0, 0.0, 0.1, 41.0, 16777218.0, 123456792.0, 2147483648.0]


def cases():
    for name, values in VALUES.items():
        x, y = pairs(values, values[(values != 0) & (values != -1)])
        for op in [*BINARY.split(), "Sub", *(["RealDiv", "Pow"] if name == "float32" else [])]:
            yield f"{op} {name}", ([x, y], {})
        for op in UNARY.split() if name == "float32" else ["Abs", "Neg", "Relu", "Sign", "Square"]:
            yield f"{op} {name}", ([values], {})
        yield f"Bucketize {name}", ([values], {"boundaries": BOUNDARIES})
        for op in ("Max", "Min") if name == "float32" else ("Max", "Min", "Prod", "Sum"):
            yield f"{op} {name}", ([np.stack([x, y]), np.int32([0])], {"keep_dims": False})


CASES = dict(cases())


@pytest.fixture(scope="module")
def right(shop):
    maker = Maker()
    fetch = [
        maker.op(name.split()[0], *map(maker.input, inputs), **attributes)
        for name, (inputs, attributes) in CASES.items()
    ]
    (result,) = run_trials(shop, "tf-2.15.1", [Trial(serialize(maker.graph), fetch, [maker.feeds])])
    assert result.error is None
    return dict(zip(CASES, result.runs[0].outputs.values(), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_a_host_op_gives_tensorflows_answer(right, name):
    inputs, attributes = CASES[name]
    with np.errstate(all="ignore"):
        got = OPS[name.split()[0]](*inputs, **attributes)
    if got.dtype.kind == "f":
        np.testing.assert_allclose(got, right[name], 0 if "Floor" in name else 1e-5, 1e-37, strict=True)
    else:
        np.testing.assert_array_equal(got, right[name], strict=True)


def test_every_numeric_elementwise_op_is_among_them():
    untried = ELEMENTWISE.keys() - {name.split()[0] for name in CASES}
    assert untried == {"ClipByValue", "LogicalAnd", "LogicalNot", "LogicalOr", "SelectV2"}
