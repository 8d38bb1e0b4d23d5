"""Helpers that tests of every area share."""

import json
import os
import subprocess
import sys
import textwrap
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from opkiln.proof.samples import samples_bytes
from opkiln.steps.exported import Exported
from opkiln.steps.step import Result

REPO = Path(__file__).resolve().parents[1]
SHARED = REPO.parent / "shared"


class Project:
    """A user's folder, and the `opkiln` program run in it."""

    def __init__(self, root):
        self.root = root
        self.program = [sys.executable, "-m", "opkiln"]
        root.mkdir(parents=True, exist_ok=True)

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode()
        )
        return path

    def start(self, *arguments, env=None, **options):
        watch = {"PYTHONPATH": str(REPO / "tests/watch"), "OPKILN_TEST_WATCHED": str(self.root.parent)}
        return subprocess.Popen(
            [*self.program, *map(str, arguments)],
            cwd=self.root,
            env=os.environ | watch | {name: str(value) for name, value in (env or {}).items()},
            text=True,
            **{"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
        )

    def run(self, *arguments, status=0, env=None):
        """Run a command and check its exit status, that it printed no traceback, and how it wrote."""
        with self.start(*arguments, env=env) as child:
            stdout, stderr = child.communicate()
        assert child.returncode == status, stdout + stderr
        assert "\nTraceback" not in "\n" + stderr, stderr
        assert "UNGUARDED WRITE" not in stderr, stderr
        return subprocess.CompletedProcess(child.args, child.returncode, stdout, stderr)


@contextmanager
def serving(routes):
    """An HTTP server on loopback. A route is bytes, or a function of the request handler.

    Yields the server, with its `url` and the `requests` (paths) that it has seen.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            route = routes.get(self.path)
            if callable(route):
                route(self)
            elif route is None:
                self.send_error(404)
            else:
                self.reply(route)

        def reply(self, body, length=None, **headers):
            self.send_response(200)
            for name, value in {"Content-Length": length or len(body), **headers}.items():
                self.send_header(name.replace("_", "-"), str(value))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.url, server.requests = f"http://127.0.0.1:{server.server_port}", []
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


def exported_by_hand(folder, graph, facts, samples):
    """What an export step would leave for the model "m"."""
    files = Project(folder)
    files.write("dist/m.pb", graph)
    files.write("record.json", json.dumps({"models": {"m": facts}}))
    files.write("samples.npz", samples_bytes(samples))
    return Exported("m", Result(folder))
