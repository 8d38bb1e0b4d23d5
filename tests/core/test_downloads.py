import gzip
import hashlib
import socket
import threading

import pytest
from support import serving

from opkiln.errors import BuildError, MachineError
from opkiln.store import blobs, sources
from opkiln.store.sources import Download

BODY = gzip.compress(b"source " * 1000, mtime=0)


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def pinned(url, *mirrors):
    return Download("archive", url, sha256(BODY), len(BODY), mirrors=mirrors)


def fetched(store, download):
    return blobs.fetch(store, [download])[0].read_bytes()


def dead_address():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return f"http://127.0.0.1:{listener.getsockname()[1]}"


def test_a_file_is_downloaded_once_and_again_when_damaged(new_store):
    with serving({"/a": BODY}) as server:
        (path,) = blobs.fetch(new_store(), [pinned(f"{server.url}/a")])
        assert fetched(new_store(), pinned(f"{server.url}/a")) == BODY
        assert len(server.requests) == 1
        path.write_bytes(BODY[:-1])
        assert fetched(new_store(), pinned(f"{server.url}/a")) == BODY
        assert len(server.requests) == 2


def test_downloads_run_in_parallel(new_store):
    together = threading.Barrier(4, timeout=20)

    def answer(request):
        together.wait()
        request.reply(request.path.encode())

    names = [f"/{n}" for n in range(4)]
    with serving(dict.fromkeys(names, answer)) as server:
        downloads = [Download("archive", server.url + name, sha256(name.encode())) for name in names]
        assert [path.read_text() for path in blobs.fetch(new_store(), downloads)] == names


@pytest.mark.report(11)
def test_a_recompressed_archive_stops_the_build_and_shows_both_hashes(new_store):
    other = gzip.compress(gzip.decompress(BODY), 1, mtime=1)
    store = new_store()
    with serving({"/a": other, "/mirror": BODY}) as server:
        with pytest.raises(BuildError) as caught:
            fetched(store, pinned(f"{server.url}/a"))
        assert f"expected sha256 {sha256(BODY)}, got {sha256(other)}" in str(caught.value)
        assert not list(store.folder("blobs").iterdir())
        assert fetched(store, pinned(f"{server.url}/a", f"{server.url}/mirror")) == BODY


def test_passing_faults_are_retried(new_store):
    faults = [lambda r: r.send_error(503), lambda r: r.reply(BODY[:10], len(BODY)), lambda r: r.reply(BODY)]
    with serving({"/a": lambda request: faults.pop(0)(request)}) as server:
        assert fetched(new_store(), pinned(f"{server.url}/a")) == BODY
    assert not faults


def test_dead_and_html_mirrors_are_passed_over_or_named_without_their_password(new_store):
    download = Download("debian", "pool/a+b.deb", sha256(BODY))
    routes = {"/login/pool/a+b.deb": b"<!DOCTYPE html><p>Sign in", "/good/pool/a+b.deb": BODY}
    with serving(routes) as server:
        bad = (dead_address().replace("//", "//me:hunter2@"), f"{server.url}/login", f"{server.url}/none")
        with pytest.raises(MachineError) as caught:
            fetched(new_store(mirrors={"debian": bad}), download)
        assert fetched(new_store(mirrors={"debian": (*bad, f"{server.url}/good")}), download) == BODY
    for part in ("refused", "HTML page", "HTTP 404", "OPKILN_DEBIAN_MIRRORS"):
        assert part in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_an_archive_labelled_as_gzip_encoded_keeps_its_bytes(new_store):
    with serving({"/a": lambda request: request.reply(BODY, Content_Encoding="gzip")}) as server:
        assert fetched(new_store(), pinned(f"{server.url}/a")) == BODY


def test_a_wheel_is_found_through_a_simple_index(new_store):
    page = b'<a href="../../f/x-0.9.whl">old</a><a href="../../f/x-1%2Bcpu.whl#sha256=00">new</a>'
    with serving({"/simple/x/": page, "/f/x-1%2Bcpu.whl": BODY}) as server:
        store = new_store(mirrors={"pypi": (f"{server.url}/simple",)})
        assert fetched(store, Download("pypi", "x/x-1+cpu.whl", sha256(BODY))) == BODY


def test_a_proxy_is_honoured(new_store, monkeypatch):
    url = f"{dead_address()}/a"
    with serving({url: BODY}) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        assert fetched(new_store(), pinned(url)) == BODY


def test_a_broken_ca_setting_is_named(new_store, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    with pytest.raises(MachineError, match="SSL_CERT_FILE"):
        fetched(new_store(), pinned(f"{dead_address()}/a"))


def test_offline_asks_no_server(new_store):
    with serving({"/a": BODY}) as server, pytest.raises(MachineError, match="offline"):
        fetched(new_store(offline=True), pinned(f"{server.url}/a"))
    assert server.requests == []


def test_an_expired_pool_file_is_sought_in_the_snapshot_archive(new_store, monkeypatch):
    monkeypatch.setattr(sources, "_apt_sources", lambda: ("http://mirror.invalid/debian",))
    download = Download("debian", "pool/a.deb", sha256(BODY), snapshot="20261225T120000Z")
    first, second = sources.addresses(download, new_store().settings, str)
    assert first == "http://mirror.invalid/debian/pool/a.deb"
    assert second.endswith("/archive/debian/20261225T120000Z/pool/a.deb")
