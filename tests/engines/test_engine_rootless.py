"""The engines' contract once more, for an ordinary user with a rootless Docker daemon."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import docker
import pytest
from servers import AS_ROOTLESS_USER, ROOTLESS_UID, STARTED_BY_OUTER_RUN, docker_daemon
from support import REPO

from opkiln.store import blobs

# Python and the checkout may lie in a closed folder. This grants no right to write.
MAY_READ = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]


@pytest.mark.full
def test_a_rootless_daemon_keeps_the_contract(shop):
    with docker_daemon(shop, rootless=True) as host, tempfile.TemporaryDirectory() as folder:
        assert "name=rootless" in docker.DockerClient(host).info()["SecurityOptions"]
        home = Path(folder)
        shutil.copytree(REPO / "tests", home / "tests", ignore=shutil.ignore_patterns("data", "__pycache__"))
        (home / "blobs").mkdir()
        for blob in blobs.fetch(shop.store, shop.lock("shell").downloads()):
            shutil.copy(blob, home / "blobs")
        os.chown(home, ROOTLESS_UID, ROOTLESS_UID)
        env = {"HOME": folder, "OPKILN_CACHE": f"{home}/cache", "OPKILN_BUNDLE": folder}
        argv = [sys.executable, "-m", "pytest", "tests/engines/test_engine_contract.py", "-k", "docker"]
        done = subprocess.run(
            [*AS_ROOTLESS_USER, *MAY_READ, *argv, f"--basetemp={home}/tmp", "--tb=short"],
            cwd=home,
            env=os.environ | env | {STARTED_BY_OUTER_RUN: host},
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout + done.stderr
    print(done.stdout)
