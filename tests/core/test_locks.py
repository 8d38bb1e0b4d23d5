import io
import json
import os
import re
import tarfile

import pytest
from support import REPO, serving

from opkiln.catalogue.project import Catalogue
from opkiln.containers.jobs import Job
from opkiln.containers.locks import fresh_lock, require_lock
from opkiln.containers.tree import EPOCH
from opkiln.errors import InputError
from opkiln.settings import Settings
from opkiln.workshop import Workshop

CONTAINER = """\
schema: 1
archives:
  - name: tool
    url: {url}/tool.tar
    unpack: [{{to: src, strip: "*", only: ["*.c"], exclude: ["*_test.c"], rename: {{.c: .cc}}}}]
"""


def sources(text):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name in ("tool-1/lib/a.c", "tool-1/lib/a_test.c", "tool-1/README"):
            info = tarfile.TarInfo(name)
            info.size = len(text)
            archive.addfile(info, io.BytesIO(text))
    return buffer.getvalue()


def test_lock_pins_once_and_a_changed_request_is_stale(project, tmp_path):
    routes, env = {"/tool.tar": sources(b"one")}, {"OPKILN_CACHE": tmp_path / "cache"}
    with serving(routes) as server:
        path = project.write("containers/tool.yaml", CONTAINER.format(url=server.url))
        with pytest.raises(InputError, match="has no lock"):
            require_lock(Catalogue(project.root), "tool")
        assert project.run("lock", env=env).stdout == "wrote containers/tool.lock\n"
        routes["/tool.tar"] = sources(b"two")
        assert project.run("lock", env=env).stdout == "all locks are fresh\n"
        with Workshop.open(project.root, Settings(tmp_path / "cache")) as shop:
            files = [file for file in shop.tree("tool").path.rglob("*") if file.is_file()]
        assert [(f.parts[-3:], f.read_text(), f.stat().st_mtime) for f in files] == [
            (("src", "lib", "a.cc"), "one", EPOCH)
        ]
        assert "wrote" in project.run("lock", "--update", env=env).stdout
    path.write_text(path.read_text().replace("to: src", "to: elsewhere") + "# a comment\n")
    assert fresh_lock(Catalogue(project.root), "tool")
    path.write_text(path.read_text().replace("tool.tar", "other.tar"))
    with pytest.raises(InputError, match="stale"):
        require_lock(Catalogue(project.root), "tool")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"schema": 1', '"schema": 2', ":1: schema 2 is newer"),
        ("\n{", "\n<<<<<<< HEAD\n{", ":2: the lock is damaged"),
        ('"sha256": "', '"sha256": "x', ":2: the lock is damaged"),
    ],
)
def test_a_bad_lock_names_its_line(project, old, new, cause):
    text = (REPO / "containers/bubblewrap.lock").read_text()
    project.write("containers/bubblewrap.lock", b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert fresh_lock(Catalogue(project.root), "bubblewrap")
    project.write("containers/bubblewrap.lock", text.replace(old, new, 1))
    with pytest.raises(InputError, match=cause):
        require_lock(Catalogue(project.root), "bubblewrap")


def test_shipped_locks_are_fresh_and_name_no_registry():
    paths = [*REPO.glob("containers/*.lock"), *REPO.glob("tests/containers/*.lock")]
    assert len(paths) > 5
    for path in paths:
        lock = require_lock(Catalogue(path.parents[1]), path.stem)
        assert not [p.path for p in lock.packages if p.ecosystem != "archive" and "://" in p.path]


@pytest.mark.full
def test_all_three_registries_lock_and_run(project):
    project.write(
        "containers/py.yaml",
        """
        schema: 1
        debian: [{packages: [bash, dash, coreutils]}]
        conda: [{packages: [python 3.6.*]}]
        pypi: [{python: "3.6", packages: [six==1.16.0]}]
        """,
    )
    project.run("lock")
    text = (project.root / "containers/py.lock").read_text()
    assert {package["ecosystem"] for package in json.loads(text)["packages"]} == {"debian", "conda", "pypi"}
    assert not re.search("://|" + re.escape(os.fspath(project.root)), text)
    with Workshop.open(project.root) as shop:
        outcome = shop.run(Job("py", ["python", "-c", "import six, sys; print(six.__version__, sys.prefix)"]))
    assert outcome.lines == ("1.16.0 /opt/env",)
