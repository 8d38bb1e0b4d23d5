"""A Bazel workspace of opkiln's own: files that are copied, files that are rendered, and mounted trees."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from opkiln.bazel.invocation import Invocation, Products, run_bazel
from opkiln.bazel.templates import TEMPLATES, Repository, render_workspace
from opkiln.containers.jobs import Mount
from opkiln.resources import DATA
from opkiln.workshop import Workshop

# Bazel would download these three, although no rule here uses them.
_STUBS = ("local_jdk", "rules_cc", "rules_java")


@dataclass(frozen=True)
class Workspace:
    container: str
    """The one that holds Bazel."""
    copied: Sequence[tuple[str, Path]]
    """Folders, by their place in the workspace. A later one is laid over an earlier one."""
    rendered: Mapping[str, str]
    mounts: Mapping[str, str]
    """Containers to mount, with their paths."""
    folders: Mapping[Path, str] = field(default_factory=dict, compare=False)
    """The user's own folders to mount, with their paths. Where they lie is no part of a step's key."""
    stubs: Path = DATA / "bazel/stubs"
    templates: Sequence[Path] = TEMPLATES

    @property
    def containers(self) -> list[str]:
        return [self.container, *self.mounts]

    def write(self, folder: Path, files: Mapping[str, bytes]) -> None:
        """Lay the workspace out in `folder`, with some further `files`."""
        for place, source in (("stubs", self.stubs), *self.copied):
            shutil.copytree(source, folder / place, dirs_exist_ok=True)
        rendered = {name: text.encode() for name, text in self.rendered.items()}
        for name, data in {**rendered, **files}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)

    def invocation(
        self, shop: Workshop, folder: Path, targets: Sequence[str], cached: bool = True
    ) -> Invocation:
        mounts = [shop.mount(container, path) for container, path in self.mounts.items()]
        mounts += [Mount(source, path) for source, path in self.folders.items()]
        return Invocation(self.container, folder, targets, mounts, cached=cached)

    @contextmanager
    def build(
        self, shop: Workshop, files: Mapping[str, bytes], targets: Sequence[str], cached: bool = True
    ) -> Iterator[Products]:
        with shop.store.workdir() as folder:
            self.write(folder, files)
            with run_bazel(shop, self.invocation(shop, folder, targets, cached)) as products:
                yield products


def workspace_file(trees: Mapping[str, str], package: str) -> str:
    """A WORKSPACE with a repository for each mounted tree, whose BUILD file is `package`:NAME.BUILD."""
    repositories = [
        Repository("new_local_repository", name, {"path": path, "build_file": f"{package}:{name}.BUILD"})
        for name, path in trees.items()
    ]
    stubs = [Repository("local_repository", name, {"path": f"stubs/{name}"}) for name in _STUBS]
    return render_workspace(repositories + stubs)
