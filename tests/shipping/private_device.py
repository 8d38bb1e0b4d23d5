"""A device with a real adbd and sshd, in a network of its own.

adbd gives a shell to anyone, on every interface and on vsock. So both servers, and adb's own, run where there
is only a loopback and no vsock. The `adb` and `ssh` on the device's PATH step into that network.
"""

import errno
import os
import shlex
import socket
import struct
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from servers import daemon, eventually

ADB, SSH = "adb:127.0.0.1:5555", "ssh://pi@127.0.0.1:2222"
_ADB_ENV = {"ADB_MDNS": "0", "ADB_EMU": "0", "ADB_USB": "0"}
_START = """
ssh-keygen -qt ed25519 -N '' -f /home/pi/host; ssh-keygen -qt ed25519 -N '' -f /home/pi/key
/usr/sbin/sshd -De -f /home/pi/sshd_config &
ADBD_PORT=5555 /usr/lib/android-sdk/platform-tools/adbd & echo $! > /home/pi/adbd.pid
adb nodaemon server &
wait
"""
_SSHD = """
Port 2222
ListenAddress 127.0.0.1
HostKey /home/pi/host
AuthorizedKeysFile /home/pi/key.pub
StrictModes no
PidFile none
"""
_SOCKET_CALL, _ALLOW, _ERRNO = 41, 0x7FFF0000, 0x00050000
_LOAD, _IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_NO_VSOCK = [
    (_LOAD, 0, 0, 0),
    (_IF_EQUAL, 0, 3, _SOCKET_CALL),
    (_LOAD, 0, 0, 16),
    (_IF_EQUAL, 0, 1, socket.AF_VSOCK),
    (_RETURN, 0, 0, _ERRNO | errno.EAFNOSUPPORT),
    (_RETURN, 0, 0, _ALLOW),
]
# adb's side of a phone whose owner never answers the question: every message gets another challenge.
_NEVER_AUTHORISES = """
import socket, struct
server = socket.create_server(("127.0.0.1", 5557))
print("listening", flush=True)
while client := server.accept()[0].makefile("rwb"):
    while head := client.read(24):
        command, kind, _, size, _, _ = struct.unpack("<4s5I", head)
        client.read(size)
        if (command, kind) != (b"AUTH", 3):
            client.write(struct.pack("<4s4I4s20x", b"AUTH", 1, 0, 20, 0, bytes(b ^ 255 for b in b"AUTH")))
            client.flush()
"""


@dataclass(frozen=True)
class PrivateDevice:
    home: Path
    enter: list[str]

    @property
    def env(self):
        return {"PATH": f"{self.home / 'clients'}:{os.environ['PATH']}"}

    @property
    def left_behind(self):
        return [path.name for path in (self.home / "tmp").glob("opkiln-*")]

    def shell(self, command, check=True):
        argv = [self.home / "clients/ssh", "-p2222", "-oBatchMode=yes", "pi@127.0.0.1", command]
        return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=check)

    @contextmanager
    def with_program(self, name, script):
        """A stand-in for one of the device's programs."""
        path = self.home / "bin" / name
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        try:
            yield
        finally:
            path.unlink()

    @contextmanager
    def unauthorised_phone(self):
        log = self.home / "phone.log"
        argv = [*self.enter, sys.executable, "-c", _NEVER_AUTHORISES]
        with daemon(argv, log, lambda: "listening" in log.read_text()):
            yield "adb:127.0.0.1:5557"


@contextmanager
def private_device(shop):
    if os.geteuid():
        pytest.skip("entering the device's network needs root")
    tree = shop.tree("device").path
    with tempfile.TemporaryDirectory(prefix="opkiln-device-") as folder, tempfile.TemporaryFile() as rules:
        home = Path(folder)
        for name in ("pi", "tmp", "bin", "etc", "clients"):
            (home / name).mkdir()
        (home / "etc/passwd").write_text("pi:x:1000:1000::/home/pi:/bin/sh\n")
        (home / "pi/sshd_config").write_text(_SSHD)
        rules.write(b"".join(struct.pack("HBBI", *rule) for rule in _NO_VSOCK))
        rules.seek(0)
        argv = [shop.tree("bubblewrap").path / "opt/env/bin/bwrap", "--unshare-all", "--unshare-net"]
        argv += ["--unshare-user", "--uid", 1000, "--gid", 1000, "--die-with-parent"]
        argv += ["--seccomp", rules.fileno()]
        argv += ["--ro-bind", tree / "usr", "/usr", "--ro-bind", home / "bin", "/stand-ins"]
        for name in ("bin", "lib", "lib64", "sbin"):
            argv += ["--symlink", f"usr/{name}", name]
        argv += ["--ro-bind", home / "etc", "/etc"]
        argv += ["--bind", home / "pi", "/home/pi", "--bind", home / "tmp", "/tmp"]
        argv += ["--proc", "/proc", "--dev", "/dev", "sh", "-c", _START]
        env = {"PATH": "/usr/local/bin:/usr/bin", "HOME": "/home/pi", **_ADB_ENV}
        log = home / "device.log"
        with daemon(
            argv, log, lambda: "Server listening" in log.read_text(), env=env, pass_fds=[rules.fileno()]
        ) as server:
            (inner,) = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split()
            assert os.readlink(f"/proc/{inner}/ns/net") != os.readlink("/proc/self/ns/net")
            device = PrivateDevice(home, ["nsenter", "--target", inner, "--net"])
            _write_clients(device, tree)
            # A client that found no server would start one of its own.
            ports = Path(f"/proc/{inner}/net")
            listening = lambda: (ports / "tcp").read_text() + (ports / "tcp6").read_text()  # noqa: E731
            eventually(lambda: all(f":{port:04X} " in listening() for port in (5037, 5555)), "adb")
            yield device


def _write_clients(device, tree):
    home, libraries = device.home, tree / "usr/lib/x86_64-linux-gnu"
    (home / "known_hosts").write_text("[127.0.0.1]:2222 " + (home / "pi/host.pub").read_text())
    (home / "ssh_config").write_text(
        f"IdentityFile {home}/pi/key\nIdentityAgent none\nUserKnownHostsFile {home}/known_hosts\n"
    )
    start = [*device.enter, "env", f"HOME={home}", *map("=".join, _ADB_ENV.items())]
    start += [libraries / "ld-linux-x86-64.so.2", "--library-path", f"{libraries}:{libraries}/android"]
    clients = {
        "adb": [tree / "usr/lib/android-sdk/platform-tools/adb"],
        "ssh": [tree / "usr/bin/ssh", "-F", home / "ssh_config"],
    }
    for name, words in clients.items():
        (home / "clients" / name).write_text(f'#!/bin/sh\nexec {shlex.join(map(str, start + words))} "$@"\n')
        (home / "clients" / name).chmod(0o755)
