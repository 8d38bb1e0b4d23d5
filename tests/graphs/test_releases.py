import json

import pytest
from graph_maker import CATALOGUE, MADE, runtime
from support import REPO

from opkiln.export.releases import _failed_probes, container_text
from opkiln.graphs.ir.messages import DESCRIPTORS
from opkiln.graphs.ir.tables import FOLDER, Tables
from opkiln.graphs.passes.rules import MENDS
from opkiln.graphs.passes.rules.cautions import CAUTIONS
from opkiln.graphs.support.kernels import MobileKernels
from opkiln.graphs.support.limits import LIMITS
from opkiln.graphs.support.probes import probes
from opkiln.proof.worker import run_worker

TABLES = Tables(CATALOGUE)


def test_releases_are_in_numeric_order_and_are_what_the_command_writes():
    assert list(TABLES.paths)[:5] == ["1.1.0", "1.7.0", "1.8.0", "1.9.0", "1.13.1"]
    for name in TABLES.paths:
        release = CATALOGUE.release(name)
        assert TABLES[name].version == release.version
        assert CATALOGUE.container(release.worker).file.read_text() == container_text(name)


def test_every_difference_has_a_probe_that_some_release_fails():
    used = {difference.probe for difference in (*LIMITS, *MENDS, *CAUTIONS)}
    assert used - {None} == {probe.name for probe in probes()} - {"unknown-attrs"}
    failed = set().union(*(TABLES[name].lacks for name in TABLES.paths))
    assert {difference.probe for difference in (*MENDS, *CAUTIONS)} <= failed


@pytest.mark.full
@pytest.mark.parametrize("name", TABLES.paths)
def test_each_table_lists_the_probes_that_its_wheel_fails(shop, name):
    assert set(_failed_probes(shop, CATALOGUE.release(name).worker)) == TABLES[name].lacks


@pytest.mark.parametrize("path", sorted((REPO / FOLDER).glob("mobile*.yaml")), ids=lambda path: path.name)
def test_the_mobile_lists_name_only_kernels_of_their_release(path):
    lists = MobileKernels.load(path, path.name)
    groups = (lists.typed, lists.elementwise, lists.untyped, lists.left_out)
    ops = [op for files in groups for names in files.values() for op in names]
    assert len(ops) == len(set(ops))
    assert set(ops) <= set(runtime(lists.tables).table.kernels)


@pytest.mark.parametrize(
    ("version", "target", "has", "lacks"),
    [
        ("1.13.1", "android-arm64-v8a", "BatchMatMul Mfcc UnsortedSegmentMin", "Cumsum Erf RFFT VarHandleOp"),
        ("1.13.1", "ios-arm64", "Cumsum", "NthElement RFFT"),
        ("1.15", "android-arm64-v8a", "RFFT", "BlockLSTM NthElement Real"),
        ("2.15.1", "android-arm64-v8a", "BlockLSTM NthElement Real", "DecodePng"),
    ],
)
def test_a_phone_has_fewer_kernels_than_its_wheel(version, target, has, lacks):
    ops, phone = f"{has} {lacks}".split(), runtime(version, target)
    assert all(map(runtime(version).kernels, ops))
    assert list(filter(phone.kernels, ops)) == has.split()
    assert bool(phone.caveats) == ((version, target) != ("1.13.1", "android-arm64-v8a"))


def test_what_is_not_a_version_is_refused(project):
    assert "is not a version" in project.run("add-release", "--tensorflow", "../latest", status=2).stderr
    assert not any(project.root.iterdir())


@pytest.mark.full
def test_one_command_adds_a_release(project):
    project.run("add-release", "--tensorflow", "1.4.1")
    model = ("--model", MADE / "seed000_tf18.pb", "--tensorflow", "1.4.1")
    assert "no attr 'dilations' in TensorFlow 1.4.1" in project.run("check", *model, status=1).stdout
    assert "proven in TensorFlow 1.4.1" in project.run("export", *model, "--to", "out.pb").stdout


@pytest.mark.full
def test_the_newest_wheel_dumps_the_committed_descriptors_and_kernels(shop):
    with shop.store.workdir() as folder:
        run_worker(shop, CATALOGUE.release(list(TABLES.paths)[-1]).worker, "dump", folder)
        assert (folder / DESCRIPTORS.name).read_bytes() == DESCRIPTORS.read_bytes()
        assert json.loads((folder / "table.json").read_text())["kernels"] == TABLES.newest.kernels
