import os
import signal

import pytest
from hypothesis import settings
from servers import docker_daemon
from support import REPO, Project

from opkiln.workshop import Workshop

# `--engine auto` falls back to Docker. Tests use only the daemon that they start themselves.
os.environ["DOCKER_HOST"] = "unix:///nonexistent/opkiln-tests/docker.sock"

# A shell starts background jobs with Ctrl-C ignored, which the programs under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the long checks")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]
    # These take minutes, as Bazel sleeps between tries of a download. Started last, they leave a core idle.
    items.sort(key=lambda item: item.path.name != "test_upstream_build.py")


@pytest.fixture(scope="session")
def shop():
    """The built-in catalogue and tests/containers, on the usual cache, so that reruns are warm."""
    with Workshop.open(REPO / "tests") as opened:
        yield opened


@pytest.fixture(scope="session")
def dockerd(shop):
    """The DOCKER_HOST of a real daemon that is private to this run."""
    with docker_daemon(shop) as host:
        yield host


@pytest.fixture(params=["bubblewrap", "docker"])
def engine(request, monkeypatch):
    """Each engine in turn, chosen through the environment."""
    if request.param == "docker":
        monkeypatch.setenv("DOCKER_HOST", request.getfixturevalue("dockerd"))
    monkeypatch.setenv("OPKILN_ENGINE", request.param)
    return request.param


@pytest.fixture
def project(tmp_path):
    """An empty project folder."""
    return Project(tmp_path / "project")
