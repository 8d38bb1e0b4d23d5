"""After each fault there are no orphans, the last good dist/ is whole, and a rerun gives the right bytes."""

import os
import shutil
import signal
import subprocess
import threading
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest
from servers import eventually, processes_with
from tiny_project import ARCHIVE, SHA256, wait_for_line

from opkiln.digests import folder_digests

KILL, CTRL_C = signal.SIGKILL, signal.SIGINT


def stops(*, by_default):
    """Both ways to stop a build. The one that is less telling in this phase is left to the full tests."""
    cases = [
        pytest.param(s, id=s.name, marks=() if s == by_default else pytest.mark.full) for s in (KILL, CTRL_C)
    ]
    return pytest.mark.parametrize("stop", cases)


@pytest.fixture
def earlier(tiny, good):
    """The digests of an older build that lies in dist/."""
    shutil.copytree(good.dist, tiny.dist)
    (tiny.dist / "lib.so").write_text("an older library")
    return tiny.published()


def interrupt(child, stop):
    """As a terminal does it: Ctrl-C goes to the whole group, and kill -9 to opkiln alone."""
    (os.killpg if stop == signal.SIGINT else os.kill)(child.pid, stop)
    try:
        child.wait(20)
    finally:
        child.kill()
    stderr = child.stderr.read()
    assert child.returncode == (130 if stop == signal.SIGINT else -9), stderr
    assert "Traceback" not in stderr


def assert_recovers(tiny, good):
    done = tiny.run("build")
    assert tiny.published() == good.published()
    assert os.listdir(tiny.dist.parent) == [tiny.dist.name]
    assert not list(tiny.cache.glob("scratch/*"))
    return done.stderr


@stops(by_default=CTRL_C)
def test_stopped_during_a_download_that_has_stalled(tiny, good, earlier, origin, stop, monkeypatch):
    stalled, over = threading.Event(), threading.Event()

    def stall(request):
        request.reply(ARCHIVE[:300_000], length=len(ARCHIVE))
        stalled.set()
        over.wait(120)

    with monkeypatch.context() as patch:
        patch.setitem(origin.routes, "/libtiny.tar", stall)
        with tiny.start("build", start_new_session=True) as child:
            assert stalled.wait(60)
            time.sleep(1)  # Until it has read what was sent, and waits for more.
            interrupt(child, stop)
    over.set()
    assert tiny.published() == earlier
    assert not list(tiny.cache.glob("blobs/*"))
    assert_recovers(tiny, good)


@stops(by_default=KILL)
@pytest.mark.parametrize(
    ("pause_at", "not_repeated"),
    [
        (r"open .*/entry/files/z\.bin", "download"),
        (r"open .*/\.linux-armv7\.opkiln-new/manifest\.json", "compiling"),
    ],
    ids=["unpack", "publish"],
)
def test_stopped_while_writing(tiny, good, earlier, stop, pause_at, not_repeated):
    with tiny.start("build", env={"TINY_PAUSE_AT": pause_at}, start_new_session=True) as child:
        wait_for_line(child, "paused")
        interrupt(child, stop)
    assert tiny.published() == earlier
    assert not_repeated not in assert_recovers(tiny, good)


def test_killed_after_the_swap_and_before_the_old_build_is_deleted(tiny, good, earlier):
    env = {"TINY_PAUSE_AT": r"open .*/\.linux-armv7\.opkiln-new$"}
    with tiny.start("build", env=env, start_new_session=True) as child:
        wait_for_line(child, "paused")
        interrupt(child, signal.SIGKILL)
    assert tiny.published() == good.published()
    assert_recovers(tiny, good)


@stops(by_default=KILL)
@pytest.mark.parametrize(
    "engine", ["bubblewrap", pytest.param("docker", marks=pytest.mark.full)], indirect=True
)
def test_stopped_during_a_compile(tiny, good, earlier, stop, engine):
    mark = f"600.{uuid.uuid4().int % 10**12}"
    hold = tiny.write("hold", f"{mark}\n")
    with tiny.start("build", start_new_session=True) as child:
        wait_for_line(child, "paused")
        eventually(lambda: len(processes_with(mark)) == 2, "the compiler's two processes")
        interrupt(child, stop)
    eventually(lambda: not processes_with(mark), "the compiler to end", 10)
    assert tiny.published() == earlier
    hold.unlink()
    assert "unpack" not in assert_recovers(tiny, good)


@contextmanager
def small_disk(tiny, folder):
    """Mounts a tmpfs on `folder` for `tiny` alone. Yields the folder as `tiny` sees it, and a resizer."""
    script = 'mount -t tmpfs tmpfs "$0" && echo mounted && read -r _'
    argv = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, folder]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        enter = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"]
        tiny.program = [*enter, "env", f"--chdir={tiny.root}", *tiny.program]

        def resize(kilobytes):
            subprocess.run([*enter, "mount", "-o", f"remount,size={kilobytes}k", folder], check=True)

        yield Path(f"/proc/{holder.pid}/root{folder}"), resize


def test_the_caches_disk_fills_in_each_phase(tiny, good, earlier):
    failed = []
    with small_disk(tiny, tiny.cache) as (seen, resize):
        shutil.copytree(tiny.cache, seen, symlinks=True, dirs_exist_ok=True)
        for kilobytes in (500, 1500, 2600, 3700):  # The source and the library are 1 MiB each.
            resize(kilobytes)
            stderr = tiny.run("build", status=3).stderr
            assert "free some space" in stderr
            assert tiny.published() == earlier
            assert not os.listdir(seen / "scratch")
            failed.append(next(line.split()[0] for line in stderr.splitlines() if ": failed" in line))
        resize(20_000)
        assert_recovers(tiny, good)
    assert failed == ["download", "unpack", "library:", "library:"]


@pytest.mark.full
def test_the_projects_disk_fills(tiny, good, earlier):
    with small_disk(tiny, tiny.root / "dist") as (seen, resize):
        shutil.copytree(tiny.root / "dist", seen, dirs_exist_ok=True)
        resize(600)
        assert "No space left" in tiny.run("build", status=3).stderr
        assert folder_digests(seen) == folder_digests(tiny.root / "dist")
        resize(3000)
        tiny.run("build")
        assert folder_digests(seen / "app") == folder_digests(good.root / "dist/app")


def flip_a_bit(path):
    before, data = path.stat(), bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def replace_with_a_file(path):
    shutil.rmtree(path)
    path.write_text("x")


def replace_with_a_folder(path):
    path.unlink()
    path.mkdir()


DAMAGE = {
    "a bit in every result": [("steps/*/files/dist/lib.so", flip_a_bit)],
    "truncated all the way down": [
        (pattern, lambda path: os.truncate(path, 7))
        for pattern in (
            "steps/*/files/record.json",
            "trees/source-*/files/z.bin",
            f"blobs/{SHA256}",
            "history/*",
        )
    ],
    "lost files and garbled seals": [
        ("steps/*/seal", lambda path: path.write_bytes(b"\xff\0")),
        ("trees/source-*/files/a.txt", Path.unlink),
        (f"blobs/{SHA256}", flip_a_bit),
    ],
    "things of the wrong kind": [
        ("steps/*", replace_with_a_file),
        ("trees/source-*/files", replace_with_a_file),
        (f"blobs/{SHA256}", replace_with_a_folder),
    ],
}


@pytest.mark.parametrize(
    "damage",
    [pytest.param(name, marks=pytest.mark.full if number > 1 else ()) for number, name in enumerate(DAMAGE)],
)
def test_damaged_entries_are_made_again(tiny, good, earlier, damage):
    shutil.rmtree(tiny.cache)
    shutil.copytree(good.cache, tiny.cache, symlinks=True)
    for pattern, harm in DAMAGE[damage]:
        paths = list(tiny.cache.glob(pattern))
        assert paths
        for path in paths:
            harm(path)
    assert "is damaged" in assert_recovers(tiny, good)


def test_builds_at_once_share_one_store_and_one_dist(tiny, good, earlier, origin):
    origin.requests.clear()
    children = [tiny.start("build") for _ in range(3)]
    libraries = set()
    while any(child.poll() is None for child in children):
        libraries.add((tiny.dist / "lib.so").read_bytes())
        time.sleep(0.01)
    logs = [child.communicate()[1] for child in children]
    assert [child.returncode for child in children] == [0, 0, 0], logs
    assert libraries <= {b"an older library", (good.dist / "lib.so").read_bytes()}
    assert (sum("compiling" in log for log in logs), origin.requests) == (1, ["/libtiny.tar"])
    assert tiny.published() == good.published()


@pytest.mark.full
def test_a_waiting_build_takes_over_from_a_killed_one_and_gc_harms_neither(tiny, good, earlier):
    hold = tiny.write("hold", "600\n")
    with tiny.start("build", start_new_session=True) as first:
        wait_for_line(first, "paused")
        hold.unlink()
        with tiny.start("build") as second:
            wait_for_line(second, "waiting for another opkiln")
            tiny.run("gc", "--max-size", "0")
            interrupt(first, signal.SIGKILL)
            log = second.communicate()[1]
    assert (second.returncode, tiny.published()) == (0, good.published()), log
    assert_recovers(tiny, good)
