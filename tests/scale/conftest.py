import pytest
from support import serving
from tiny_project import ARCHIVE, TinyProject


@pytest.fixture(scope="session")
def origin():
    """The server of the tiny project's source. Its address is in the manifest, so all tests share it."""
    routes = {"/libtiny.tar": ARCHIVE}
    with serving(routes) as server:
        server.routes = routes
        yield server


@pytest.fixture(scope="session")
def new_tiny(shop, origin):
    tools = [shop.tree("bubblewrap"), shop.tree("shell")]
    return lambda folder: TinyProject(folder, f"{origin.url}/libtiny.tar", tools)


@pytest.fixture
def tiny(new_tiny, tmp_path):
    return new_tiny(tmp_path)


@pytest.fixture(scope="session")
def good(new_tiny, tmp_path_factory):
    """The tiny project after an undisturbed build. Tests only read it."""
    project = new_tiny(tmp_path_factory.mktemp("good"))
    project.run("build")
    return project
