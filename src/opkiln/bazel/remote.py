"""Connect a Bazel job to the remote cache or executor of the settings.

Jobs have no network. They get one Unix socket, which opkiln relays, byte for byte, to that one server; TLS
runs from Bazel to the server. Credentials reach Bazel through a credential helper, so they are on no command
line, and in none of its logs. Nothing here is part of a step's key.
"""

import json
import os
import re
import socket
import socketserver
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from opkiln.containers.jobs import Mount
from opkiln.settings import Remote
from opkiln.workshop import Workshop

CONNECT_SECONDS = 5
EXECUTOR_JOBS = 64
EXECUTOR_SECONDS = 600
"""For one call. The first actions upload the compiler, which may outlast Bazel's usual minute."""
GRPC_CONNECTIONS = 4
"""Each carries 100 calls. With its usual 100, Bazel would upload thousands of headers at once."""
_INSIDE = "/remote"
_TROUBLE = re.compile(r"WARNING: .*\bremote\b", re.IGNORECASE)
_PORTS = {"http": 80, "grpc": 80, "https": 443, "grpcs": 443}


@dataclass(frozen=True)
class Link:
    """What to add to a `bazel build` job. The flags go after opkiln's others, whose --jobs they replace."""

    flags: Sequence[str] = ()
    mounts: Sequence[Mount] = ()
    executes: bool = False

    def warnings(self, lines: Sequence[str], local_actions: int) -> list[str]:
        """How the server failed Bazel, which went on without it. Of an executor, Bazel says nothing."""
        said = (line.removeprefix("WARNING: ")[:200] for line in lines if self.flags and _TROUBLE.match(line))
        found = [f"Bazel did some work locally: {text}" for text in dict.fromkeys(said)][:3]
        if self.executes and local_actions:
            found.append(
                f"the remote executor failed or timed out on {local_actions} actions, which ran here"
            )
        return found


@contextmanager
def connect(shop: Workshop) -> Iterator[Link]:
    """An empty link when there is no server, or it cannot be reached: the build then runs here."""
    remote = shop.settings.remote
    if remote is None or shop.settings.offline or not _reachable(remote, shop):
        yield Link()
        return
    with shop.store.workdir() as folder, _relay(folder, remote.url):
        flags = _flags(remote, shop.settings.jobs) + _write_credentials(remote, folder)
        yield Link(flags, [Mount(folder, _INSIDE)], remote.executes)


def _reachable(remote: Remote, shop: Workshop) -> bool:
    try:
        _dial(remote.url).close()
    except (OSError, UnicodeError) as error:
        kind = "executor" if remote.executes else "cache"
        cause = getattr(error, "strerror", None) or error
        shop.reporter.warn(f"cannot reach the remote {kind} {remote.url} ({cause}); building locally")
        return False
    return True


def _flags(remote: Remote, jobs: int | None) -> list[str]:
    url = "grpc://localhost" if remote.url.startswith("unix:") else remote.url
    flags = [
        f"--remote_{'executor' if remote.executes else 'cache'}={url}",
        f"--remote_proxy=unix:{_INSIDE}/socket",
        f"--remote_instance_name={remote.instance}",
        f"--remote_upload_local_results={str(not remote.read_only).lower()}",
        "--remote_local_fallback",
        "--remote_retries=2",
    ]
    if url.startswith("grpc"):
        flags.append(f"--remote_max_connections={GRPC_CONNECTIONS}")
    if remote.executes:
        flags.append(f"--jobs={jobs or EXECUTOR_JOBS}")  # Local fallbacks keep to --local_cpu_resources.
        flags.append(f"--remote_timeout={EXECUTOR_SECONDS}")
    return flags + [f"--remote_default_exec_properties={k}={v}" for k, v in remote.properties.items()]


def _write_credentials(remote: Remote, folder: Path) -> list[str]:
    flags = []
    if remote.certificate:
        (folder / "ca.pem").write_bytes(remote.certificate.read_bytes())
        flags.append(f"--tls_certificate={_INSIDE}/ca.pem")
    if remote.headers:
        # The store's scratch space is open to its owner alone, and goes when the job ends.
        answer = {"headers": {name: [value] for name, value in remote.headers.items()}}
        (folder / "credentials").write_text(json.dumps(answer))
        (folder / "helper").write_text(f"#!/bin/sh\ncat >/dev/null; exec cat {_INSIDE}/credentials\n")
        (folder / "helper").chmod(0o700)
        # Bazel fails the build if the helper takes 10 seconds, as it may on a machine full of compilers.
        flags += [f"--credential_helper={_INSIDE}/helper", "--credential_helper_timeout=120s"]
    return flags


def _dial(url: str) -> socket.socket:
    parts = urlsplit(url)
    if parts.scheme == "unix":
        server = socket.socket(socket.AF_UNIX)
        try:
            server.connect(parts.path)
        except OSError:
            server.close()
            raise
        return server
    server = socket.create_connection((parts.hostname, parts.port or _PORTS[parts.scheme]), CONNECT_SECONDS)
    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server.settimeout(None)
    return server


@contextmanager
def _relay(folder: Path, url: str) -> Iterator[None]:
    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            # A failure closes Bazel's connection, and Bazel retries or builds locally.
            with suppress(OSError), _dial(url) as server:
                threading.Thread(target=_copy, args=(self.request, server), daemon=True).start()
                _copy(server, self.request)

    class Relay(socketserver.ThreadingUnixStreamServer):
        daemon_threads = True
        request_queue_size = socket.SOMAXCONN

    # A socket's path holds about 100 bytes, and the store's may be longer.
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        short = Path(f"/proc/self/fd/{descriptor}")
        relay = Relay(str((short if short.exists() else folder) / "socket"), Handler)
    finally:
        os.close(descriptor)
    with relay:
        threading.Thread(target=relay.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield
        finally:
            relay.shutdown()


def _copy(source: socket.socket, to: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(2**18):
            to.sendall(data)
    with suppress(OSError):
        to.shutdown(socket.SHUT_RDWR)
