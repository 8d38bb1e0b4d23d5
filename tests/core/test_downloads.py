import gzip
import hashlib
import socket
import ssl
import subprocess
import threading
import time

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


def behind_login(answer):
    def route(request):
        allowed = request.headers["Authorization"] == "Basic bWU6aHVudGVyMg=="  # me:hunter2
        return request.reply(answer) if allowed else request.send_error(401)

    return route


def moved_to(address):
    def route(request):
        request.send_response(302)
        request.send_header("Location", address)
        request.end_headers()

    return route


def test_links_are_relative_to_where_an_index_redirects(new_store):
    moved = moved_to("/new/home/x/")
    routes = {"/simple/x/": moved, "/new/home/x/": b'<a href="x&#45;1.whl">', "/new/home/x/x-1.whl": BODY}
    with serving(routes) as server:
        store = new_store(mirrors={"pypi": (f"{server.url}/simple",)})
        assert fetched(store, Download("pypi", "x/x-1.whl", sha256(BODY))) == BODY


def test_an_indexs_login_goes_to_its_own_files_and_to_no_other_server(new_store):
    routes = {"/x-1.whl": behind_login(BODY)}
    with serving(routes) as index, serving(routes) as other:
        store = new_store(mirrors={"pypi": (index.url.replace("//", "//me:hunter2@"),)})
        routes["/x/"] = behind_login(f'<a href="{other.url}/x-1.whl">'.encode())
        with pytest.raises(MachineError, match="HTTP 401"):
            fetched(store, Download("pypi", "x/x-1.whl", sha256(BODY)))
        routes["/x/"] = behind_login(f'<a href="{index.url}/x-1.whl">'.encode())
        assert fetched(store, Download("pypi", "x/x-1.whl", sha256(BODY))) == BODY


def test_a_login_comes_from_netrc(new_store, monkeypatch, tmp_path):
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with serving({"/a": behind_login(BODY)}) as server:
        with pytest.raises(MachineError, match=r"mend: .*\.netrc"):
            fetched(new_store(), pinned(f"{server.url}/a"))
        (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password hunter2\n")
        assert fetched(new_store(), pinned(f"{server.url}/a")) == BODY


def test_a_busy_server_gets_the_pause_that_it_asks_for(new_store):
    times = []

    def busy_once(request):
        times.append(time.monotonic())
        if times[1:]:
            return request.reply(BODY)
        request.send_response(429)
        request.send_header("Retry-After", "1")
        return request.end_headers()

    with serving({"/a": busy_once}) as server:
        assert fetched(new_store(), pinned(f"{server.url}/a")) == BODY
    assert times[1] - times[0] >= 1


def test_an_unknown_authority_is_explained_and_can_be_trusted(new_store, monkeypatch, tmp_path):
    certify = "openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out ca.pem -subj /CN=localhost"
    subprocess.run(certify.split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    monkeypatch.setenv("no_proxy", "localhost")
    with serving({"/a": BODY}) as server:
        server.get_request = lambda: (context.wrap_socket(server.socket.accept()[0], server_side=True), "")
        download = pinned(f"https://localhost:{server.server_port}/a")
        with pytest.raises(MachineError, match=r"mend: .*SSL_CERT_FILE"):
            fetched(new_store(), download)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert fetched(new_store(), download) == BODY


@pytest.mark.parametrize("bypassed", ["fd00::/8,127.0.0.0/8", "[::1],127.0.0.1"])
@pytest.mark.parametrize("proxy", ["socks://127.0.0.1:1", "http://127.0.0.1:port"])
def test_an_unusable_proxy_matters_only_where_it_applies(new_store, monkeypatch, proxy, bypassed):
    monkeypatch.setenv("http_proxy", proxy)
    monkeypatch.setenv("no_proxy", "example.org")
    with serving({"/a": BODY}) as server:
        with pytest.raises(MachineError, match="names a proxy that opkiln cannot use"):
            fetched(new_store(), pinned(f"{server.url}/a"))
        monkeypatch.setenv("no_proxy", bypassed)
        assert fetched(new_store(), pinned(f"{server.url}/a")) == BODY


def test_a_proxy_is_honoured(new_store, monkeypatch):
    url = f"{dead_address()}/a"
    with serving({url: BODY}) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        assert fetched(new_store(), pinned(url)) == BODY


def test_a_redirect_to_a_host_in_no_proxy_leaves_the_proxy(new_store, monkeypatch):
    url = "http://outside.invalid/a"
    with serving({"/a": BODY}) as server, serving({url: moved_to(f"{server.url}/a")}) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert fetched(new_store(), pinned(url)) == BODY
    assert (proxy.requests, server.requests) == ([url], ["/a"])


def test_a_login_in_the_address_wins_over_netrc(new_store, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password outdated\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with serving({"/a": behind_login(BODY)}) as server:
        assert fetched(new_store(), pinned(server.url.replace("//", "//me:hunter2@") + "/a")) == BODY


def test_a_compressed_index_page_is_read(new_store):
    page = gzip.compress(b'<a href="x-1.whl">')
    routes = {"/x/": lambda request: request.reply(page, Content_Encoding="gzip"), "/x/x-1.whl": BODY}
    with serving(routes) as server:
        store = new_store(mirrors={"pypi": (server.url,)})
        assert fetched(store, Download("pypi", "x/x-1.whl", sha256(BODY))) == BODY


def test_a_broken_ca_setting_is_named(new_store, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    with pytest.raises(MachineError, match="SSL_CERT_FILE"):
        fetched(new_store(), pinned(f"{dead_address()}/a"))


def test_offline_asks_no_server(new_store):
    with serving({"/a": BODY}) as server, pytest.raises(MachineError, match="offline"):
        fetched(new_store(offline=True), pinned(f"{server.url}/a"))
    assert server.requests == []


def test_archive_mirrors_stand_for_every_address_of_a_file(new_store):
    with serving({"/copies/127.0.0.1/second/a": BODY}) as server:
        store = new_store(mirrors={"archive": (f"{server.url}/copies",)})
        assert fetched(store, pinned(f"{server.url}/first/a", f"{server.url}/second/a")) == BODY
    assert server.requests == ["/copies/127.0.0.1/first/a", "/copies/127.0.0.1/second/a"]


def test_a_plain_address_is_tried_over_https_too(new_store):
    download = pinned("http://bucket.invalid/a", "https://home.invalid/a", "http://port.invalid:81/a")
    assert list(sources.addresses(download, new_store().settings, str)) == [
        download.path,
        *download.mirrors,
        "https://bucket.invalid/a",
    ]
