"""Arithmetic that an old Python compiled is read without being run."""

import base64
import json
import re
import struct

import numpy as np
import pytest
from reading_support import READING
from test_model_kinds import BYTECODE

from opkiln.workers.old_lambdas import arithmetic

X = np.arange(24, dtype=np.float32).reshape(2, 3, 2, 2)


def marshalled(integers, code, *constants):
    """The start of a code object with one argument."""
    values = [
        b"N",
        *(
            b"g" + struct.pack("<d", c) if isinstance(c, float) else b"i" + struct.pack("<i", c)
            for c in constants
        ),
    ]
    head = b"c\1\0\0\0" + bytes(4 * integers - 4) + b"s" + struct.pack("<I", len(code)) + code
    return head + b"(" + struct.pack("<I", len(values)) + b"".join(values)


@pytest.mark.parametrize(
    ("integers", "code"),
    [
        (4, "7c0000 640100 15 640200 18 53"),
        (5, "7c0000 640100 1b 640200 18 53"),
        (6, "7c00 6401 1b00 6402 1800 5300"),
    ],
    ids=["2.7", "3.5", "3.8"],
)
def test_each_layout(integers, code):
    data = marshalled(integers, bytes.fromhex(code), 127.5, 1)
    for text in (data.decode("raw_unicode_escape"), base64.encodebytes(data).decode()):
        np.testing.assert_array_equal(arithmetic(text)(X), X / 127.5 - 1)


def test_what_python_3_6_wrote():
    config = re.search(rb'"function": \[("(?:[^"\\]|\\.)*")', (READING / "keras/pictures.h5").read_bytes())
    np.testing.assert_array_equal(arithmetic(json.loads(config[1]))(X), X[:, 1:] / 127.5 - 1)


def test_python_2s_division_of_integers_is_refused():
    function = arithmetic(marshalled(4, bytes.fromhex("7c0000 640100 15 53"), 2).decode("raw_unicode_escape"))
    with pytest.raises(ValueError, match="divides integers"):
        function(X.astype(np.int32))


@pytest.mark.parametrize("code", [*BYTECODE.values(), "", "c", "not code"])
def test_anything_else_is_left_alone(code):
    assert arithmetic(code) is None
