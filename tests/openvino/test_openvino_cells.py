"""What preprocess.py makes of a row, and how the proof judges answers."""

import ast
import sys

import numpy as np
import pytest

from opkiln.errors import BuildError
from opkiln.export.openvino.preprocess.cells import (
    Column,
    RowError,
    cells_of,
    check_weights,
    read_cell,
    to_tensors,
)
from opkiln.export.openvino.splitting.script import script
from opkiln.export.openvino.tolerance import ErrorBound

NUMBER, WORD = Column("x", "float32"), Column("x", "string", blank="")
ID = Column("x", "int64", blank=-1, limit=7)
WORDS = Column("x", "string", (None,), sparse=True)
POINT = Column("x", "float32", (2,))


@pytest.mark.parametrize(
    ("column", "cell", "values"),
    [
        (NUMBER, " 1e3 ", [1000.0]),
        (NUMBER, np.float32(0.5), [0.5]),
        (NUMBER._replace(default=[3.0]), "", [3.0]),
        (NUMBER._replace(default=[3.0]), float("nan"), [3.0]),
        (ID, "3.0", [3]),
        (ID, "", []),
        (ID._replace(limit=None), str(2**62 + 1), [2**62 + 1]),
        (WORD, " [a] ", [" [a] "]),
        (WORD, "é".encode(), ["é"]),
        (WORD, 12, ["12"]),
        (WORDS, "a|b", ["a|b"]),
        (WORDS, "[not a list]", ["[not a list]"]),
        (WORDS, '["a", "b,c"]', ["a", "b,c"]),
        (WORDS, "['a', 'b']", ["a", "b"]),
        (WORDS, None, []),
        (POINT, "[1, 2]", [1.0, 2.0]),
        (POINT, np.array([[1], [2]]), [1.0, 2.0]),
    ],
)
def test_a_cell_is_read(column, cell, values):
    assert read_cell(column, cell) == values


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        (NUMBER, None, "is empty"),
        (NUMBER, "1e39", "not a finite"),
        (ID, "2.5", "not a whole number"),
        (ID, 7, "ids, 0 to 6"),
        (ID._replace(limit=None), "1.2e17", "lost digits"),
        (ID._replace(limit=None), 2**63, "does not fit"),
        (WORD, 1.5, "not text"),
        (WORD, ["a", "b"], "holds 2 values, and the model takes 1"),
        (POINT, "1", "holds 1 values"),
    ],
)
def test_a_bad_cell_is_refused(column, cell, cause):
    with pytest.raises(ValueError, match=cause):
        read_cell(column, cell)


def test_keys_are_found_as_dictreader_gives_them():
    column = Column("home_town", "string")
    rows = [{"\ufeffHome Town": "a"}, {" home-town": "b"}, {"home_town": "c"}]
    assert list(cells_of(column, rows, ())) == ["a", "b", "c"]
    with pytest.raises(RowError, match=r'rows\[1\]: the column "home_town" is missing'):
        list(cells_of(column, [rows[0], {"town": "b"}], ()))


def test_lists_are_padded_or_made_sparse():
    cells = [[1, 2], [], [3]]
    dense = Column("x", "int64", (None,), blank=-1)
    assert to_tensors(dense, cells)[0].tolist() == [[1, 2], [-1, -1], [3, -1]]
    sparse = [part.tolist() for part in to_tensors(dense._replace(sparse=True), cells)]
    assert sparse == [[[0, 0], [0, 1], [2, 0]], [1, 2, 3], [3, 2]]


def test_weights_that_would_slip_to_another_row_are_refused():
    columns = [WORD, Column("w", "float32", blank=0.0, weighs=["x"])]
    with pytest.raises(RowError, match=r'rows\[0\]: "x" has 0 values and "w" 1 weights'):
        check_weights(columns, {"x": [[""], ["a"]], "w": [[2.0], [0.0]]})


def test_the_script_needs_only_numpy_and_farmhash():
    nodes = list(ast.walk(ast.parse(script(), feature_version=(3, 10))))
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    assert {name.partition(".")[0] for name in modules} - sys.stdlib_module_names == {"numpy", "farmhash"}


@pytest.mark.parametrize("wrong", [0.5 + 2e-5, np.nan])
def test_the_bound_names_the_row_that_is_off(wrong):
    right = {"p": np.float32([[0.25], [0.5]])}
    with pytest.raises(BuildError, match=r"p is off by .* on second"):
        ErrorBound(1e-5).check(right, {"p": np.float32([[0.25], [wrong]])}, ["first", "second"])
