import os
import shutil
import stat

import pytest
from support import REPO

RECIPE = """
    schema: 1
    tensorflow: 1.1.0
    targets: [linux-armv7]
    artifacts: [graphs]
    models:
      m: {{{model}}}
"""


@pytest.fixture
def app(project):
    """A project that exports m.pb, with `choose` to give the recipe's model other keys."""
    for suffix in (".pb", ".npz"):
        shutil.copy(REPO / f"tests/data/made/seed000_tf18{suffix}", project.root / f"m{suffix}")
    project.choose = lambda model: project.write("recipes/app.yaml", RECIPE.format(model=model))
    project.choose("path: m.pb, producer: 1.8.0")
    project.dist = project.root / "dist/app/linux-armv7"
    return project


@pytest.fixture
def snapshot(tmp_path):
    """A function that gives the kind, mode and content of everything in the test's folder."""

    def describe(path):
        mode = path.lstat().st_mode
        content = path.read_bytes() if stat.S_ISREG(mode) else path.is_symlink() and os.readlink(path)
        return mode, content

    return lambda: {str(path.relative_to(tmp_path)): describe(path) for path in tmp_path.rglob("*")}
