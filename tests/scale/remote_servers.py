"""A real HTTP cache and a real remote execution service, and stores that start without any result."""

import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from servers import accepts, daemon, eventually

from opkiln.containers.jobs import Job, Mount
from opkiln.drivers.slim.driver import workspace_of
from opkiln.progress import Reporter
from opkiln.settings import Settings
from opkiln.workshop import Workshop

PASSWORD = "hunter2-of-the-cache"

_NGINX = """
daemon off; master_process off; pid {home}/pid; error_log stderr;
events {{}}
http {{
    access_log {home}/access.log;
    client_body_temp_path {home}/part; proxy_temp_path {home}/part; fastcgi_temp_path {home}/part;
    uwsgi_temp_path {home}/part; scgi_temp_path {home}/part;
    server {{
        listen 127.0.0.1:{port} ssl; ssl_certificate {home}/ca.pem; ssl_certificate_key {home}/key.pem;
        auth_basic cache; auth_basic_user_file {home}/users;
        root {home}/files; dav_methods PUT; create_full_put_path on; client_max_body_size 0;
    }}
}}
"""

_BUILDGRID = """
server:
  - !channel {address: "unix:/grid/server", insecure-mode: true}
authorization: {method: none}
connections:
  - !sql-connection &sql {connection-string: "postgresql+psycopg2://bgd@/postgres?host=/tmp", pool-size: 20}
storages:
  - !disk-storage &storage {path: /grid/cas}
caches:
  - !lru-action-cache &cache {storage: *storage, max-cached-refs: 1000, cache-failed-actions: false}
schedulers:
  - !sql-scheduler &scheduler {sql: *sql, storage: *storage, action-cache: *cache}
instances:
  - name: ""
    services:
      - !action-cache {cache: *cache}
      - !execution {scheduler: *scheduler}
      - !cas {storage: *storage}
      - !bytestream {storage: *storage}
thread-pool-size: 1000
"""
_SERVER = """
    bgd() { python -c 'from buildgrid.server.app import cli; cli()' "$@"; }
    initdb --no-sync --username bgd /tmp/database
    pg_ctl --wait --pgdata /tmp/database --options '-k /tmp -h "" -F' start
    bgd migrate apply 'postgresql+psycopg2://bgd@/postgres?host=/tmp'
    bgd server start /grid/server.yml &
"""
_WORKER = """
    export BUILDBOX_STAGER=copy-or-link
    buildbox-casd --cas-remote unix:/grid/server --bind unix:/tmp/casd /grid/worker &
    until [ -S /tmp/casd ]; do sleep 0.1; done
    buildbox-worker --buildbox-run=/usr/bin/buildbox-run-hosttools --bots-remote=unix:/grid/server \\
        --cas-remote=unix:/tmp/casd --concurrent-jobs=2 worker &
"""
_UNTIL_STOPPED = "until [ -e /grid/stop ] || ! kill -0 $!; do sleep 0.3; done"


@dataclass
class Cache:
    home: Path
    port: int

    def env(self, password=PASSWORD):
        return {
            "OPKILN_REMOTE_CACHE": f"https://ann:{password}@localhost:{self.port}/bazel",
            "OPKILN_REMOTE_CA": str(self.home / "ca.pem"),
        }

    def requests(self, kind):
        return (self.home / "access.log").read_text().count(f'"{kind} ')


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        return unused.getsockname()[1]


@contextmanager
def nginx(shop, home):
    """WebDAV over TLS, behind a password."""
    programs, port = shop.tree("nginx").path, free_port()
    home.mkdir()
    (home / "nginx.conf").write_text(_NGINX.format(home=home, port=port))
    (home / "users").write_text(f"ann:{{PLAIN}}{PASSWORD}\n")
    env = {"LD_LIBRARY_PATH": f"{programs}/usr/lib/x86_64-linux-gnu:{programs}/lib/x86_64-linux-gnu"}
    certify = (
        "req -config /dev/null -x509 -newkey rsa:2048 -noenc -keyout key.pem -out ca.pem -subj /CN=localhost"
    )
    subprocess.run(
        [programs / "usr/bin/openssl", *certify.split()], cwd=home, env=env, check=True, capture_output=True
    )
    argv = [programs / "usr/sbin/nginx", "-e", "stderr", "-c", home / "nginx.conf"]
    with daemon(argv, home / "nginx.log", (home / "pid").exists, env=env | {"PATH": "/usr/bin:/bin"}):
        yield Cache(home, port)


@contextmanager
def buildgrid(shop):
    """Yields its address. The server and the worker are jobs in containers of their own."""
    for name in ("buildgrid", "buildbox"):
        shop.tree(name)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as threads:
        home = Path(folder)
        (home / "server.yml").write_text(_BUILDGRID)

        def start(container, script):
            job = Job(container, ["bash", "-ec", script + _UNTIL_STOPPED], [Mount(home, "/grid", True)])
            return threads.submit(shop.run, job, on_line=print)

        try:
            server = start("buildgrid", _SERVER)
            eventually(lambda: server.done() or accepts(home / "server"), "BuildGrid", 600)
            assert not server.done(), server.result().lines
            start("buildbox", _WORKER)
            yield f"unix:{home}/server"
        finally:
            (home / "stop").touch()


class Transcript(Reporter):
    def __init__(self):
        self.lines = []

    def say(self, text):
        print(text, flush=True)
        self.lines.append(text)


@contextmanager
def empty_store(shop, cache, containers=None):
    """Has the environment's settings, and no step or compile result. Only unpacked containers are shared."""
    (cache / "trees").mkdir(parents=True)
    for name in ["bubblewrap", *(containers or classifier_workspace(shop).containers)]:
        entry = shop.tree(name).path.parent
        (cache / "trees" / entry.name).symlink_to(entry)
    with Workshop.open(shop.catalogue.root, replace(Settings.load(), cache=cache), Transcript()) as opened:
        yield opened


def classifier_workspace(shop):
    return workspace_of(shop.catalogue.build("classifier", "linux-armv7"))
