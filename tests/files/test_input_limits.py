"""Endless and huge inputs get a quick answer. Every run here is capped at 1 GiB and 20 CPU seconds."""

import gzip
import hashlib
import io
import os
import tarfile
import zipfile

import pytest
from support import serving

from opkiln.errors import BuildError, InputError
from opkiln.store.unpack import Allowance, unpack

MIB = 2**20


@pytest.fixture
def capped(app, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    app.program = ["timeout", "120", "prlimit", f"--as={2**30}", "--cpu=20", *app.program]
    return app


def sparse(path):
    with open(path, "wb") as file:
        file.truncate(50 * 2**30)


ENDLESS = {
    "device": (lambda path: path.symlink_to("/dev/zero"), "not a plain file"),
    "pipe": (os.mkfifo, "not a plain file"),
    "huge": (sparse, "over the limit of"),
}


@pytest.mark.parametrize(
    ("role", "kind"),
    [
        pytest.param(role, kind, marks=() if row == column else pytest.mark.full)
        for row, role in enumerate(["labels", "picture", "lock"])
        for column, kind in enumerate(ENDLESS)
    ],
)
def test_labels_pictures_and_locks(capped, role, kind):
    make, cause = ENDLESS[kind]
    path = capped.root / ("containers/tf-1.1.0.lock" if role == "lock" else "endless")
    path.parent.mkdir(exist_ok=True)
    make(path)
    if role != "lock":
        capped.choose(f"path: m.pb, {role}: endless")
    stderr = capped.run("build", status=2).stderr
    assert cause in stderr and path.name in stderr


def test_a_log(capped):
    sparse(log := capped.root / "log")
    with log.open("ab") as file:
        file.write(b"Op type not registered 'Erf'")
    assert "Erf" in capped.run("explain", "--file", log).stdout
    assert "not a plain file" in capped.run("explain", "--file", "/dev/zero", status=2).stderr


@pytest.mark.full
def test_an_endless_log_on_standard_input(capped):
    capped.program = ["sh", "-c", '"$@" </dev/zero', "-", *capped.program]
    assert "over the limit of 1 GiB" in capped.run("explain", status=2).stderr


def test_lack_of_memory_is_said_plainly(capped):
    with (capped.root / "m.pb").open("ab") as file:
        file.truncate(1500 * MIB)
    stderr = capped.run("check", "--model", "m.pb", "--tensorflow", "1.1.0", status=3).stderr
    assert stderr.startswith("error: there is not enough memory")


def header(name, size=0, **fields):
    member = tarfile.TarInfo(name)
    member.size = size
    for field, value in fields.items():
        setattr(member, field, value)
    return member.tobuf(tarfile.GNU_FORMAT)


def tar_bomb(**fields):
    """2 GiB of zeros in 2 MB. A gzip file may hold many streams, which makes this quick to write."""
    return gzip.compress(header("m.pb", 2**31, **fields)) + gzip.compress(bytes(MIB)) * 2049


def zip_bomb():
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("m.pb", bytes(MIB))
        archive.filelist *= 2000  # Its directory lists the same bytes again and again.
    return data.getvalue()


@pytest.mark.parametrize("bomb", [tar_bomb, pytest.param(zip_bomb, marks=pytest.mark.full)])
def test_a_downloaded_archive_that_is_a_bomb(capped, bomb, tmp_path):
    data = bomb()
    with serving({"/m": data}) as server:
        capped.choose(f"url: '{server.url}/m', sha256: {hashlib.sha256(data).hexdigest()}, member: m.pb")
        stderr = capped.run("build", status=2, env={"OPKILN_CACHE": tmp_path / "cache"}).stderr
    assert "unpacks to more than the limit of 268.44 MB" in stderr


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        (b"".join(header(f"{n}") for n in range(11)), "10 files"),
        (header("a", 512) + bytes(512) + header("b", type=tarfile.LNKTYPE, linkname="a") * 4, "2.00 kB"),
    ],
    ids=["many files", "hard links"],
)
def test_nothing_of_an_archive_past_its_allowance_is_written(tmp_path, members, cause):
    (tmp_path / "a.tar").write_bytes(members + bytes(1024))
    with pytest.raises(InputError, match=cause):
        unpack(tmp_path / "a.tar", tmp_path / "out", allowance=Allowance(2000, 10))
    assert os.listdir(tmp_path / "out") == []


@pytest.mark.parametrize("kind", [tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE])
def test_a_huge_header_is_not_read(tmp_path, kind):
    (tmp_path / "a.tgz").write_bytes(tar_bomb(type=kind))
    with pytest.raises(BuildError, match="header of over 1 MiB"):
        unpack(tmp_path / "a.tgz", tmp_path / "out")
