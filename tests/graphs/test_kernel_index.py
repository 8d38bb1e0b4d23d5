import json

import pytest
from support import REPO

from opkiln.errors import InputError
from opkiln.graphs.support.kernel_index import read_kernel_index

WHOLE = (REPO / "releases/slim/2.14.1.json").read_bytes()


@pytest.mark.parametrize("content", [b"", WHOLE[:5000], b"[]", b'{"kernels": 3}', b"\xff\xfe"], ids=range(5))
def test_a_damaged_index_is_named(tmp_path, content):
    (tmp_path / "index.json").write_bytes(content)
    with pytest.raises(InputError, match="not a whole index") as raised:
        read_kernel_index(tmp_path / "index.json")
    assert raised.value.where == str(tmp_path / "index.json")


def test_an_index_is_read_anew_each_time(tmp_path):
    path = tmp_path / "index.json"
    path.write_bytes(WHOLE)
    assert "Abs" in read_kernel_index(path).kernels
    path.write_text(json.dumps(json.loads(WHOLE) | {"kernels": {}}))
    assert not read_kernel_index(path).kernels
