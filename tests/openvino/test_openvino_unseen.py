"""Whole exports, run on inputs that their proofs never saw."""

import json
import os

import numpy as np
import pytest
from graph_maker import Maker
from openvino_support import answers
from support import REPO

from opkiln.containers.jobs import Job, Mount
from opkiln.digests import folder_digests
from opkiln.errors import BuildError
from opkiln.export.openvino import converter
from opkiln.export.openvino.command import export_command
from opkiln.export.openvino.exact import mending
from opkiln.export.request import ModelRequest
from opkiln.graphs.ir.tensors import FLOAT

ROWS = np.arange(1000, dtype=np.float32)


def id_modulo(path):
    maker = Maker(version=1645)
    ids = maker.input(np.int64([0]), "id", (None,))
    maker.op("GatherV2", ROWS, maker.op("FloorMod", ids, 1000, name="mod"), 0, name="y")
    return maker.save(path)


def test_a_large_id_finds_its_row_or_stops_the_run(shop, project):
    id_modulo(project.write("model.pb", b""))
    said = project.run("export", "--format", "openvino", "--model", "model.pb", "--to", "out").stderr
    program = """
import numpy, openvino
request = openvino.compile_model("/export/model.xml", "CPU").create_infer_request()
for ids in ([5, 16777217, 123456789, 1700000001, -1], [2**32 + 5]):
    try:
        request.start_async({"id": numpy.int64(ids)})
        request.wait()
        print(request.get_output_tensor().data.tolist())
    except RuntimeError as error:
        print("id/opkiln/beyond_32_bits" in str(error))
"""
    job = Job(converter.CONTAINER, ["python", "-c", program], [Mount(project.root / "out", "/export")])
    assert shop.run(job).lines[-2:] == ("[5.0, 217.0, 789.0, 1.0, 999.0]", "True")
    manifest = json.loads((project.root / "out/manifest.json").read_text())
    assert 'OpenVINO holds "id" in 32 bits' in manifest["warnings"][0]
    assert manifest["warnings"][0] in said
    assert manifest["parity"]["max_abs_error"] == manifest["parity"]["tolerance"] == 1e-4


def test_a_random_op_is_refused_by_name(shop, tmp_path):
    maker = Maker(version=1645)
    x = maker.input([1.0], "x", (None,))
    maker.op("AddV2", x, maker.op("RandomUniform", maker.op("Shape", x), dtype=FLOAT, name="noise"))
    with pytest.raises(BuildError, match='RandomUniform "noise" draws random numbers'):
        export_command(shop, ModelRequest(maker.save(tmp_path / "model.pb")), tmp_path / "out")


@pytest.mark.full
def test_the_edge_inputs_find_a_missing_rewrite(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(mending, "_RULES", [])
    with pytest.raises(BuildError, match=r'in OpenVINO, y:0 is wrong given .* to differ is "mod"'):
        export_command(shop, ModelRequest(id_modulo(tmp_path / "model.pb")), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.full
def test_a_branch_that_no_input_takes_is_run_too(shop, tmp_path, monkeypatch):
    maker = Maker(version=1645)
    x = maker.input(np.int32([1]), "x", (None,))
    is_rare = maker.op("Equal", maker.op("Prod", x, 0), 1234577)
    usual = maker.ops("Switch", x, is_rare)[0]
    rare = maker.op("Identity", maker.ops("Switch", x, is_rare)[1])
    ten = maker.op("Const", dtype=3, value=np.array(10, np.int32), after=[rare])
    maker.op(
        "Identity", maker.op("Merge", [maker.op("Neg", usual), maker.op("FloorMod", rare, ten)]), name="y"
    )
    request = ModelRequest(maker.save(tmp_path / "model.pb"))
    export_command(shop, request, tmp_path / "right")
    assert "branch" not in (tmp_path / "right/manifest.json").read_text()
    monkeypatch.setattr(mending, "_RULES", [])
    with pytest.raises(BuildError, match=r"y:0 is wrong given .* in the branch that holds"):
        export_command(shop, request, tmp_path / "wrong")


@pytest.mark.full
def test_integer_columns_are_exact_or_their_row_is_refused(shop, tmp_path):
    maker = Maker(version=1645)
    user, level = (maker.input(np.int64([0]), name, (None,)) for name in ("user", "level"))
    row = maker.op("GatherV2", ROWS, maker.op("FloorMod", maker.op("Mul", user, 31), 1000), 0)
    maker.op("AddV2", row, maker.op("Cast", maker.op("Minimum", level, 3), DstT=FLOAT), name="y")
    (tmp_path / "rows.csv").write_text("user,level\n1,2\n")
    request = ModelRequest(maker.save(tmp_path / "model.pb"), samples=tmp_path / "rows.csv")
    export_command(shop, request, tmp_path / "out")
    users = [123456789, 2**40 + 1]
    right, refused = answers(
        shop, tmp_path / "out", [{"user": user, "level": 9} for user in users], [{"user": 1, "level": 2**32}]
    )
    assert right == [user * 31 % 1000 + 3 for user in users]
    assert refused.startswith('rows[0]: "level" is 4294967296')


@pytest.mark.full
@pytest.mark.parametrize("model", ["models/inception/inception.pb", "tests/data/vocab_ckpt"])
def test_the_files_are_the_same_on_one_core(shop, tmp_path, model):
    cores = os.sched_getaffinity(0)
    export_command(shop, ModelRequest(REPO / model), tmp_path / "all")
    os.sched_setaffinity(0, {min(cores)})
    try:
        export_command(shop, ModelRequest(REPO / model), tmp_path / "one")
    finally:
        os.sched_setaffinity(0, cores)
    assert folder_digests(tmp_path / "one") == folder_digests(tmp_path / "all")
