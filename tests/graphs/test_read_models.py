import contextlib
import gzip
import io
import zipfile

import pytest
from google.protobuf import text_format
from graph_maker import MADE, runtime
from hypothesis import given, settings
from hypothesis import strategies as st

from opkiln.errors import InputError, OpkilnError
from opkiln.graphs.check import check_file
from opkiln.graphs.read.models import read_model

GRAPH = (MADE / "seed000_tf18.pb").read_bytes()
TEXT = text_format.MessageToString(read_model(MADE / "einsum.pb").graph)


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (b"", "is empty"),
        (GRAPH[:5000], "truncated"),
        (GRAPH.replace(b"\n", b"\r\n"), "not a TensorFlow model|damaged"),
        (TEXT[:-40].encode(), r"model.pb:\d+: this text graph is truncated"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
        (b"\x1c\0\0\0TFL3" + bytes(40), "TensorFlow Lite"),
        (b"\n\n<!DOCTYPE html>\n<html>", "web page"),
        (b"\x08\x07\x12\x07pytorch\x1a\x031.9", "ONNX"),
        (gzip.compress(GRAPH), "an archive"),
        (b'item {\n  id: 1\n  name: "cat"\n}\n', "text, but not a GraphDef"),
        (b"\ncat\ndog\n", "text, but not a GraphDef"),
        (zipped(**{"model/data.pkl": ""}), "PyTorch"),
        (zipped(**{"config.json": "{}", "metadata.json": "{}"})[:-30], "truncated"),
        ((MADE / "einsum.npz").read_bytes(), "NumPy arrays"),
        (b"\x89HDF\r\n\x1a\n" + bytes(200), "at most its weights"),
        (b"\x89HDF\r\n\x1a\n" + bytes(32) + b"\xff" * 100, "HDF5 file is truncated"),
        (bytes(range(255, 0, -1)), "not a TensorFlow model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_kind_of_file_is_named(tmp_path, content, says):
    (tmp_path / "model.pb").write_bytes(content)
    with pytest.raises(InputError, match=says):
        read_model(tmp_path / "model.pb")


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        ("\n# é\n" + TEXT).replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        (MADE / "einsum.pb").read_bytes(),
    ],
    ids=["text", "bom-crlf-comment", "utf-16", "binary"],
)
def test_a_graph_is_known_by_its_content(tmp_path, content):
    (tmp_path / "MODEL.H5").write_bytes(content)
    assert read_model(tmp_path / "MODEL.H5").graph == read_model(MADE / "einsum.pb").graph


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "model.pb").open("wb") as file:
        file.write(GRAPH)
        file.truncate(2**31 + 1)
    with pytest.raises(InputError, match="larger than 2 GB"):
        read_model(tmp_path / "model.pb")


def test_a_folder_points_to_the_model_in_it(tmp_path):
    (tmp_path / "frozen.pb").write_bytes(GRAPH)
    with pytest.raises(InputError, match=r"name one of: .*frozen\.pb"):
        read_model(tmp_path)


@settings(max_examples=100)
@given(st.sampled_from(["functional_while", "einsum", "conv_dilated", "fused_batch_norm_v3"]), st.data())
def test_a_damaged_graph_never_gives_a_traceback(tmp_path_factory, name, data):
    content = bytearray((MADE / f"{name}.pb").read_bytes())
    for _ in range(data.draw(st.integers(1, 3))):
        content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 127))
    path = tmp_path_factory.getbasetemp() / "damaged.pb"
    path.write_bytes(content)
    with contextlib.suppress(OpkilnError):
        assert str(path) in check_file(path, runtime("1.1.0")).text(path)


def test_the_command_exits_2(project):
    project.write("model.pb", b"")
    for command in (["check"], ["export", "--to", "out.pb"]):
        done = project.run(*command, "--model", "model.pb", "--tensorflow", "1.1", status=2)
        assert "model.pb: the file is empty" in done.stderr
