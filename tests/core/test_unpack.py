import io
import tarfile
import zipfile

import pytest

from opkiln.errors import BuildError
from opkiln.store.unpack import unpack


def tar(path, *members):
    """Each member is (name, bytes), or (name, link type, target)."""
    with tarfile.open(path, "w:gz") as archive:
        for name, *rest in members:
            info = tarfile.TarInfo(name)
            if len(rest) == 2:
                info.type, info.linkname = rest
                archive.addfile(info)
            else:
                info.size, info.mode = len(rest[0]), 0o6777
                archive.addfile(info, io.BytesIO(rest[0]))
    return path


@pytest.mark.parametrize("name", ["../escaped", "a/../../escaped", "/escaped"])
def test_a_member_outside_the_archive_is_refused(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(zipfile.ZipInfo(name), "x")
    for path in (tmp_path / "a.zip", tar(tmp_path / "a.tar", (name, b"x"))):
        with pytest.raises(BuildError, match="outside"):
            unpack(path, tmp_path / "to")
    assert not (tmp_path / "escaped").exists()


def test_links_are_kept_but_never_followed_out(tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "file").write_text("mine")
    archive = tar(
        tmp_path / "a.tar",
        ("absolute", tarfile.SYMTYPE, str(outside)),
        ("absolute/one", b"1"),
        ("relative", tarfile.SYMTYPE, "../outside"),
        ("relative/two", b"2"),
        ("three", tarfile.SYMTYPE, str(outside / "file")),
        ("three", b"3"),
    )
    unpack(archive, tmp_path / "to")
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("file", "mine")]
    assert (tmp_path / "to/absolute").readlink() == outside
    assert (tmp_path / "to/outside/two").read_text() == "2"


def test_a_hard_link_cannot_read_a_host_file(tmp_path):
    (tmp_path / "private").write_text("mine")
    members = ("soft", tarfile.SYMTYPE, str(tmp_path / "private")), ("hard", tarfile.LNKTYPE, "soft")
    with pytest.raises(BuildError, match="hard link"):
        unpack(tar(tmp_path / "a.tar", *members), tmp_path / "to")


def test_modes_are_normalised_and_hard_links_become_files(tmp_path):
    unpack(tar(tmp_path / "a.tar", ("./a", b"x"), ("b", tarfile.LNKTYPE, "./a")), tmp_path / "to")
    facts = (tmp_path / "to/b").stat()
    assert (facts.st_mode & 0o7777, facts.st_nlink, facts.st_size) == (0o755, 1, 1)


@pytest.mark.parametrize("keep", [0, 40, 5000])
def test_a_truncated_archive_is_named(tmp_path, keep):
    path = tar(tmp_path / "a.tar", ("a", b"".join(b"%d" % n**3 for n in range(9999))))
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(BuildError, match="cannot unpack sources"):
        unpack(path, tmp_path / "to", label="sources")


def zip_with(offset, value):
    """A zip with one byte of its directory changed."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("a", "x")
    data = bytearray(buffer.getvalue())
    data[data.index(b"PK\1\2") + offset] = value
    return data


UNREADABLE = {
    "zstd": b"\x28\xb5\x2f\xfd" + b"x" * 99,
    "deb": b"!<arch>\ncut",
    "deflate64": zip_with(10, 9),
    "password": zip_with(8, 1),
}


@pytest.mark.parametrize("kind", UNREADABLE)
def test_each_readers_own_error_names_the_archive(tmp_path, kind):
    (tmp_path / "a").write_bytes(UNREADABLE[kind])
    with pytest.raises(BuildError, match="cannot unpack sources"):
        unpack(tmp_path / "a", tmp_path / "to", label="sources")
