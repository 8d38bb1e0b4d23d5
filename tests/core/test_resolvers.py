"""The real uv, rattler and apt, under settings that users have for their other work."""

import hashlib
import io
import json
import subprocess
import sys
import zipfile

import pytest
from support import serving

from opkiln.catalogue.container import Debian
from opkiln.containers.ecosystems import debian

PYPI = 'schema: 1\npypi: [{python: "3.9", packages: [top]}]\n'
CONDA = "schema: 1\nconda: [{packages: [top]}]\n"
DOWN = "http://127.0.0.1:1"


def wheel(name, version, needs=""):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        info = f"{name}-{version}.dist-info"
        archive.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}"
        )
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\n")
        archive.writestr(f"{info}/RECORD", "")
    return buffer.getvalue()


WHEELS = {
    "top-1-py3-none-any.whl": wheel("top", 1, "Requires-Dist: dep\n"),
    "dep-1-py3-none-any.whl": wheel("dep", 1),
    "dep-2-py3-none-any.whl": wheel("dep", 2),
}
NEWEST = {
    f"{file[:3]}/{file}": hashlib.sha256(data).hexdigest()
    for file, data in WHEELS.items()
    if not file.startswith("dep-1")
}


@pytest.fixture
def server():
    """A simple index for each kind of hash, one that wants a login, and a conda channel."""
    routes = {f"/files/{file}": data for file, data in WHEELS.items()}
    for kind in ("sha256", "md5"):
        for project in ("top", "dep"):
            page = "".join(
                f'<a href="/files/{file}#{kind}={hashlib.new(kind, data).hexdigest()}">{file}</a>'
                for file, data in WHEELS.items()
                if file.startswith(project)
            ).encode()
            routes[f"/{kind}/{project}/"] = lambda request, page=page: request.reply(
                page, Content_Type="text/html"
            )
    routes["/private/top/"] = lambda request: request.send_error(401)
    top = {"name": "top", "version": "1", "build": "0", "build_number": 0, "size": 1, "sha256": "a" * 64}
    for subdir, packages in (("noarch", {"top-1-0.conda": top}), ("linux-64", {})):
        index = {"info": {"subdir": subdir}, "packages.conda": packages}
        routes[f"/conda-forge/{subdir}/repodata.json"] = json.dumps(index).encode()
    with serving(routes) as started:
        started.RequestHandlerClass.do_HEAD = lambda request: request.send_error(
            404 if "conda" in request.path else 405
        )
        yield started


def lock(project, container, status=0, **env):
    """The hashes by path, or else what was said."""
    project.write("containers/tool.yaml", container)
    quick = {"OPKILN_CACHE": project.root / "cache", "UV_HTTP_RETRIES": 0}
    done = project.run("lock", status=status, env=quick | env)
    if status:
        return done.stderr
    packages = json.loads((project.root / "containers/tool.lock").read_text())["packages"]
    return {package["path"]: package["sha256"] for package in packages}


def test_the_users_uv_settings_and_path_do_not_reach_a_lock(project, server):
    project.write("uv.toml", 'constraint-dependencies = ["dep<2"]\n[pip]\nno-deps = true\n')
    env = {"UV_RESOLUTION": "lowest", "PATH": "/nonexistent"}
    assert lock(project, PYPI, OPKILN_PYPI_MIRRORS=f"{server.url}/sha256", **env) == NEWEST


def test_asking_uv_for_its_index_spares_the_users_requirements(project, server, monkeypatch):
    for name in ("PIP_INDEX_URL", "UV_INDEX_URL", "UV_DEFAULT_INDEX", "OPKILN_PYPI_MIRRORS"):
        monkeypatch.delenv(name, raising=False)
    project.write("uv.toml", f'[pip]\nindex-url = "{server.url}/sha256"\noutput-file = "requirements.txt"\n')
    mine = project.write("requirements.txt", "mine==1\n")
    ask = "from opkiln.store.sources import _pypi_index; print(*_pypi_index())"
    said = subprocess.check_output([sys.executable, "-c", ask], cwd=project.root, text=True)
    assert (said, mine.read_text()) == (f"{server.url}/sha256\n", "mine==1\n")


def test_an_index_without_sha256_is_locked_from_its_files(project, server):
    assert lock(project, PYPI, OPKILN_PYPI_MIRRORS=f"{server.url}/md5") == NEWEST


def test_a_refused_login_is_not_blamed_on_the_packages(project, server):
    assert "refuses this user" in lock(project, PYPI, 3, OPKILN_PYPI_MIRRORS=f"{server.url}/private")


def test_uv_passes_over_a_mirror_that_is_down(project, server):
    assert lock(project, PYPI, OPKILN_PYPI_MIRRORS=f"{DOWN} {server.url}/sha256") == NEWEST


def test_rattler_passes_over_a_mirror_without_the_channel(project, server):
    pins = lock(project, CONDA, OPKILN_CONDA_MIRRORS=f"{server.url}/empty-conda {server.url}")
    assert pins == {"conda-forge/noarch/top-1-0.conda": "a" * 64}


def test_rattlers_failure_is_short_and_keeps_the_password(project, server):
    mirror = server.url.replace("//", "//me:hunter2@") + "/empty-conda"
    said = lock(project, CONDA, 3, OPKILN_CONDA_MIRRORS=mirror)
    assert "empty-conda" in said and "OPKILN_CONDA_MIRRORS" in said
    assert "hunter2" not in said and 'File "' not in said


@pytest.mark.full
def test_the_hosts_apt_preferences_do_not_reach_a_lock(shop, monkeypatch, tmp_path):
    entry = Debian(packages=("tar",))
    plain = debian.resolve(entry, "debian.0", shop.store)
    (tmp_path / "apt.conf").write_text('APT::Default-Release "noble"; APT::Install-Suggests "true";\n')
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    assert plain and debian.resolve(entry, "debian.0", shop.store) == plain
