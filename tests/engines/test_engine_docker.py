"""Images, the choice of an engine, and what only Docker can get wrong."""

import hashlib
import json
import os
import subprocess
import sys
import tarfile
import time
from dataclasses import replace

import docker
import pytest
from support import REPO, Project

from opkiln.containers.engines import docker as docker_engine
from opkiln.containers.image import LABEL
from opkiln.containers.jobs import Job, Mount
from opkiln.errors import MachineError
from opkiln.workshop import Workshop

TESTS = Project(REPO / "tests")
WITHOUT_USER_NAMESPACES = [
    *("unshare", "--user", "--map-root-user", "sh", "-ec"),
    'echo 0 >/proc/sys/user/max_user_namespaces; exec "$@"',  # The limit is this new namespace's own.
    "-",
]


@pytest.fixture
def on_docker(dockerd, shop, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", dockerd)
    with Workshop.open(REPO / "tests", replace(shop.settings, engine="docker")) as opened:
        yield opened


@pytest.fixture(scope="module")
def saved(shop, tmp_path_factory):
    shop.tree("shell")
    path = tmp_path_factory.mktemp("image") / "shell.tar"
    _, name, identity = TESTS.run("image", "--container", "shell", "--to", path).stdout.split()
    return path, name, identity


def test_an_image_is_the_same_from_another_cache_umask_and_time_zone(saved, shop, tmp_path):
    env = {"OPKILN_CACHE": tmp_path / "cache", "OPKILN_BUNDLE": shop.settings.cache, "TZ": "ABC-14"}
    with TESTS.start(
        "image", "--container", "shell", "--to", tmp_path / "x.tar", env=env, umask=0o77
    ) as child:
        assert child.wait() == 0, child.stderr.read()
    assert (tmp_path / "x.tar").read_bytes() == saved[0].read_bytes()


def test_an_image_is_an_oci_layout_whose_digests_hold(saved):
    with tarfile.open(saved[0]) as archive:

        def blob(descriptor):
            data = archive.extractfile("blobs/" + descriptor["digest"].replace(":", "/")).read()
            assert f"sha256:{hashlib.sha256(data).hexdigest()}" == descriptor["digest"]
            assert len(data) == descriptor["size"]
            return data

        assert json.load(archive.extractfile("oci-layout")) == {"imageLayoutVersion": "1.0.0"}
        manifest = json.loads(blob(json.load(archive.extractfile("index.json"))["manifests"][0]))
        (layer,) = manifest["layers"]
        assert blob(layer)
        assert json.loads(blob(manifest["config"]))["rootfs"]["diff_ids"] == [layer["digest"]]
        assert manifest["config"]["digest"] == saved[2]


def test_docker_loads_and_runs_a_saved_image(saved, dockerd):
    path, name, identity = saved
    client = docker.DockerClient(dockerd)
    (image,) = client.images.load(path.read_bytes())
    assert (image.id, image.tags) == (identity, [name])
    assert client.containers.run(name, ["printenv", "TZ"], network_mode="none", remove=True) == b"UTC\n"


def test_image_refuses_a_folder_and_leaves_nothing_after_a_failure(tmp_path):
    assert "is a folder" in TESTS.run("image", "--container", "shell", "--to", tmp_path, status=2).stderr
    TESTS.run("image", "--container", "shel", "--to", tmp_path / "x.tar", status=2)
    assert not list(tmp_path.iterdir())


def blocked(*arguments, docker_host, by=WITHOUT_USER_NAMESPACES):
    argv = [*by, sys.executable, "-m", "opkiln", "shell", "--container", "shell"]
    env = os.environ | {"DOCKER_HOST": docker_host, "OPKILN_ENGINE": ""}
    return subprocess.run(
        [*argv, *arguments], cwd=TESTS.root, env=env, input="", capture_output=True, text=True
    )


def test_auto_prefers_bubblewrap(shop, dockerd, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", dockerd)
    with Workshop.open(REPO / "tests", replace(shop.settings, engine="auto")) as opened:
        assert opened.engine.name == "bubblewrap"


def test_auto_uses_docker_where_user_namespaces_are_blocked_and_says_so(dockerd):
    done = blocked("--run", "ls /.dockerenv", docker_host=dockerd)
    assert (done.returncode, done.stdout) == (0, "/.dockerenv\n"), done.stderr
    assert "using docker: this machine blocks the user namespaces" in done.stderr


def test_with_no_engine_nothing_runs_on_the_host(tmp_path):
    done = blocked("--run", "echo ran", docker_host=f"unix://{tmp_path}/absent.sock")
    assert (done.returncode, done.stdout) == (3, "")
    assert "apparmor_restrict_unprivileged_userns" in done.stderr
    assert "also tried: no Docker daemon answers" in done.stderr


@pytest.mark.parametrize("host", ["unix:///nonexistent/opkiln.sock", "nonsense://x"])
def test_a_wrong_docker_host_is_explained(host):
    done = TESTS.run(
        "shell", "--container", "shell", "--engine", "docker", status=3, env={"DOCKER_HOST": host}
    )
    assert "set DOCKER_HOST" in done.stderr


def test_a_path_that_the_daemon_cannot_see_is_explained_and_not_created(on_docker, tmp_path):
    with pytest.raises(MachineError, match="cannot see this machine's files"):
        on_docker.run(Job("shell", ["true"], [Mount(tmp_path / "absent", "/work")]))
    assert not (tmp_path / "absent").exists()


def test_outputs_belong_to_a_caller_who_is_not_the_daemons_user(on_docker, tmp_path, monkeypatch):
    os.chown(tmp_path, 1234, 4321)
    monkeypatch.setattr(os, "getuid", lambda: 1234)
    monkeypatch.setattr(os, "getgid", lambda: 4321)
    job = Job("shell", ["sh", "-c", "id -un | tee /work/made"], [Mount(tmp_path, "/work", writable=True)])
    assert on_docker.run(job).lines == ("builder",)
    assert ((tmp_path / "made").stat().st_uid, (tmp_path / "made").stat().st_gid) == (1234, 4321)


def test_a_container_that_was_never_started_is_removed_later(on_docker, dockerd, monkeypatch):
    on_docker.run(Job("shell", ["true"]))
    client = docker.DockerClient(dockerd)
    left = client.containers.create(client.images.list(filters={"label": LABEL})[0].id, ["true"])
    on_docker.make_engine("docker").probe()
    assert client.containers.list(all=True) == [left]
    monkeypatch.setattr(docker_engine, "NEVER_STARTED_SECONDS", 0)
    time.sleep(0.01)
    on_docker.make_engine("docker").probe()
    assert client.containers.list(all=True) == []


def test_the_proxies_of_dockers_own_settings_stay_out_of_a_job(on_docker, tmp_path, monkeypatch):
    proxies = {"default": {"httpProxy": "http://me:hunter2@127.0.0.1:1"}}
    (tmp_path / "config.json").write_text(json.dumps({"proxies": proxies}))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    seen = on_docker.run(Job("shell", ["env"])).lines
    assert "TZ=UTC" in seen and not [line for line in seen if "hunter2" in line]


def test_auto_uses_docker_where_the_cache_may_hold_no_programs(dockerd, shop):
    programs = shop.tree("bubblewrap").path
    noexec = ["unshare", "--mount", "sh", "-ec", 'mount --bind -o noexec "$0" "$0"; exec "$@"', programs]
    done = blocked("--run", "ls /.dockerenv", docker_host=dockerd, by=noexec)
    assert (done.returncode, done.stdout) == (0, "/.dockerenv\n"), done.stderr
    assert "using docker: this machine cannot start bubblewrap" in done.stderr
