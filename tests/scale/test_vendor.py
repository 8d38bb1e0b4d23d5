import json
import os
import subprocess
import sys
import uuid

import pytest
from support import REPO, Project
from tiny_project import SHA256

from opkiln.digests import folder_digests

NO_NETWORK = ["unshare", "--user", "--map-root-user", "--net"]


def test_a_bundle_builds_the_same_bytes_with_no_network_and_an_empty_cache(tiny, good, shop, tmp_path):
    bundle = tmp_path / "a bundle"
    stdout = tiny.run("vendor", "--to", bundle, env={"OPKILN_BUNDLE": shop.settings.cache}).stdout
    assert f"OPKILN_BUNDLE='{bundle}' opkiln build --offline" in stdout
    index = json.loads((bundle / "bundle.json").read_text())
    assert (index["builds"], index["files"][SHA256]) == (["app/linux-armv7"], "libtiny.tar")
    assert folder_digests(bundle / "blobs") == {sha256: sha256 for sha256 in index["files"]}

    tiny.cache, tiny.program = tmp_path / "empty", [*NO_NETWORK, *tiny.program]
    assert "OPKILN_BUNDLE" in tiny.run("build", "--offline", status=3).stderr
    before = folder_digests(bundle)
    tiny.run("build", "--offline", env={"OPKILN_BUNDLE": bundle})
    assert tiny.published() == good.published()
    assert folder_digests(bundle) == before


@pytest.mark.full
def test_a_damaged_bundle_is_refused_and_vendor_mends_it(tiny, shop, tmp_path):
    bundle, warm = tmp_path / "bundle", {"OPKILN_BUNDLE": shop.settings.cache}
    tiny.run("vendor", "--to", bundle, env=warm)
    whole = folder_digests(bundle)
    os.truncate(bundle / "blobs" / SHA256, 10)
    (bundle / f"blobs/.{uuid.uuid4().hex}.part").touch()  # As a kill leaves one.
    tiny.new_cache(tmp_path / "empty")
    stderr = tiny.run("build", "--offline", env={"OPKILN_BUNDLE": bundle}, status=3).stderr
    assert "(libtiny.tar) is damaged" in stderr
    assert not tiny.dist.exists()
    tiny.run("vendor", "--to", bundle, env=warm)
    assert folder_digests(bundle) == whole


@pytest.mark.parametrize(
    ("name", "cause"), [("to", "not a folder"), ("to/bundle.json", "not a bundle's index")]
)
def test_vendor_overwrites_nothing_that_is_not_its_own(tiny, name, cause):
    file = tiny.write(name, '{"mine": true}')
    assert cause in tiny.run("vendor", "--to", "to", status=2).stderr
    assert file.read_text() == '{"mine": true}'


@pytest.mark.full
def test_a_bundle_with_opkiln_needs_only_python_to_export_the_classifier(project, tmp_path):
    """Real TensorFlow, from conda and PyPI packages, in an opkiln that is installed from the bundle."""
    project.write("digits.pb", (REPO / "models/digits/digits.pb").read_bytes())
    recipe = "schema: 1\ntensorflow: 2.14.1\ntargets: [linux-armv7]\nartifacts: [graphs]\n"
    project.write("recipes/app.yaml", recipe + "models: {digits: {path: digits.pb}}\n")
    for _ in range(2):  # The second replaces the wheels of the first.
        project.run("vendor", "--to", tmp_path / "bundle", "--with-opkiln")
    project.run("build")
    expected = folder_digests(project.root / "dist")
    (project.root / "dist").rename(tmp_path / "first")

    python = tmp_path / "venv/bin/python"
    subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
    install = [
        "-m",
        "pip",
        "install",
        "--no-compile",
        "--no-index",
        "--find-links",
        "bundle/opkiln-wheels",
        "opkiln",
    ]
    subprocess.run([*NO_NETWORK, python, *install], cwd=tmp_path, check=True)
    later = Project(project.root)
    later.program = [*NO_NETWORK, python, "-I", "-m", "opkiln"]
    later.run(
        "build", "--offline", env={"OPKILN_CACHE": tmp_path / "empty", "OPKILN_BUNDLE": tmp_path / "bundle"}
    )
    assert folder_digests(project.root / "dist") == expected
