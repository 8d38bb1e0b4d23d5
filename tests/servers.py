"""Real servers for the tests, from locked containers, on private sockets; and a look at what is running."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

DIES_WITH_THE_TESTS = ["setpriv", "--pdeathsig", "KILL"]


def eventually(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


def processes_with(word):
    """The command lines that hold `word`, in any container of this machine."""
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if word.encode() in (line := file.read_bytes()):
                found.append(line.replace(b"\0", b" ").decode(errors="replace"))
    return found


def accepts(path):
    with socket.socket(socket.AF_UNIX) as client:
        return client.connect_ex(str(path)) == 0


@contextmanager
def daemon(argv, log, ready, **options):
    """Run a server until the block ends. `ready` tells when it has started."""
    with log.open("ab") as file:
        server = subprocess.Popen(
            [*DIES_WITH_THE_TESTS, *map(str, argv)],
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            **options,
        )
    try:
        eventually(lambda: server.poll() is not None or ready(), log.stem, 180)
        assert server.poll() is None, log.read_text()[-3000:]
        yield server
    finally:
        server.kill()
        server.wait()


_DOCKERD = """
mount -t tmpfs tmpfs /run
containerd --config containerd.toml &
until [ -S containerd.sock ]; do sleep 0.1; done
dockerd --config-file daemon.json &
wait $!
"""


ROOTLESS_UID = 1234
AS_ROOTLESS_USER = ["setpriv", f"--reuid={ROOTLESS_UID}", f"--regid={ROOTLESS_UID}", "--clear-groups"]
STARTED_BY_OUTER_RUN = "OPKILN_TEST_DOCKERD"
"""Set by a test that runs other tests on its own daemon."""

# What RootlessKit does with newuidmap and /etc/subuid: the user becomes root, with spare numbers after it.
_MAP_USERS = f"""
(until [ "$(readlink /proc/$$/ns/user)" != "$(readlink /proc/self/ns/user)" ]; do sleep 0.1; done
for map in gid_map uid_map; do
  printf '0 {ROOTLESS_UID} 1\\n1 100000 65536\\n' | dd status=none of=/proc/$$/$map
done) &
exec {" ".join(AS_ROOTLESS_USER)} unshare --user sh -c \\
  'until grep -q . /proc/self/uid_map; do sleep 0.1; done; exec "$@"' - "$@"
"""


@contextmanager
def docker_daemon(shop, rootless=False):
    """Yields its DOCKER_HOST. It has processes, mounts, a network and a /run of its own, gone with it."""
    if host := os.environ.get(STARTED_BY_OUTER_RUN):
        yield host
        return
    if os.geteuid():
        pytest.skip("starting a Docker daemon needs root")
    programs = shop.tree("dockerd").path
    with ExitStack() as held:
        home = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="opkiln-dockerd-")))
        held.callback(_remove_cgroups, home.name)
        if rootless:  # The cache may be closed to other users.
            programs = shutil.copytree(programs, home / "programs", symlinks=True)
            os.chown(home, ROOTLESS_UID, ROOTLESS_UID)
        (home / "containerd.toml").write_text(
            f'version = 2\nroot = "{home}/containerd"\nstate = "/run/containerd"\n'
            'disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]\n'
            f'[grpc]\naddress = "{home}/containerd.sock"\n'
        )
        settings = {
            "hosts": [f"unix://{home}/docker.sock"],
            "data-root": f"{home}/data",
            "containerd": f"{home}/containerd.sock",
            "deprecated-key-path": f"{home}/key.json",
            "cgroup-parent": home.name,  # A relative one keeps containers within the tests' own limits.
            "bridge": "none",
            "rootless": rootless,
        } | dict.fromkeys(["iptables", "ip6tables", "ip-forward", "ip-masq", "userland-proxy"], False)
        (home / "daemon.json").write_text(json.dumps(settings))
        env = {
            "PATH": f"{programs}/usr/bin:{programs}/usr/sbin:/usr/bin:/usr/sbin:/bin",
            "LD_LIBRARY_PATH": f"{programs}/usr/lib/x86_64-linux-gnu:{programs}/lib/x86_64-linux-gnu",
        }
        private = ["unshare", "--mount", "--net", "--pid", "--mount-proc", "--kill-child"]
        if rootless:
            private = ["sh", "-c", _MAP_USERS, "-", *DIES_WITH_THE_TESTS, *private]
            env |= dict.fromkeys(["HOME", "XDG_RUNTIME_DIR"], str(home))
        log = home / "dockerd.log"
        held.callback(eventually, lambda: not processes_with(str(home)), "Docker's processes to end")
        argv = [*private, "sh", "-ec", _DOCKERD, home]
        held.enter_context(daemon(argv, log, lambda: "API listen on" in log.read_text(), cwd=home, env=env))
        home.chmod(0o711)
        yield settings["hosts"][0]


def _remove_cgroups(name):
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controller, path = line.split(":", 2)
        top = Path("/sys/fs/cgroup", controller.removeprefix("name="))
        for parent in (top / path.lstrip("/"), top, top / "unified"):
            for folder, _, _ in os.walk(parent / name, topdown=False):
                with suppress(OSError):
                    os.rmdir(folder)
