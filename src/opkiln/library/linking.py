"""Compile and link a library, and check all that can be seen without running it."""

import fnmatch
import re
import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from opkiln.catalogue.project import Build
from opkiln.containers.jobs import JobError
from opkiln.errors import OpkilnError
from opkiln.library.budget import budget_of, within_budget
from opkiln.library.facets import facets_in_use
from opkiln.library.inventory import inventory_of
from opkiln.library.selection import Selection
from opkiln.library.sizes import apportion
from opkiln.library.uses import index_of
from opkiln.library.workspace import LibraryWorkspace
from opkiln.platforms.base import DEMO, UNSTRIPPED
from opkiln.steps.inputs import Data
from opkiln.steps.manifest import Record
from opkiln.steps.step import Work

_UNDEFINED = re.compile(r"error: undefined (?:\w+ )?symbol: (.+)")


@dataclass(frozen=True)
class Contents:
    """What a driver puts into a library."""

    select: Callable[[Collection[str]], Selection]
    """The units, given the files that must be compiled whole."""
    declared: Sequence[str]
    """The functions that its headers and classes declare. It must export those that its workspace names."""
    custom_ops: Sequence[str] = ()
    files: Mapping[str, bytes] = field(default_factory=dict)
    """Further ones for the workspace."""
    blame: Callable[[JobError], OpkilnError | None] = lambda failure: None
    """The error for a failure that those files caused."""


def library_inputs(build: Build, workspace: LibraryWorkspace) -> dict[str, object]:
    """Those of the step `library`, but for its models' ops."""
    return {
        "workspace": [workspace, Data(workspace.release.overlay)],
        "kernel index": Data(workspace.release.index),
        "tables": build.release.tables,
        "options": [build.recipe.ops, budget_of(build), bool(build.recipe.models)],
    }


def make_library(workspace: LibraryWorkspace, contents: Contents, work: Work) -> Record:
    """Leave the library in the step's dist, and its other products beside that folder."""
    build, toolchain, library = work.build, workspace.toolchain, work.dist / workspace.toolchain.library
    selection, link_map = _link(workspace, contents, work)
    required = [name for pattern in workspace.exports for name in fnmatch.filter(contents.declared, pattern)]
    checks = toolchain.binary.verify(library, required, workspace.exports)
    sizes = apportion(toolchain.binary.pieces(link_map), library.stat().st_size, selection.users)
    packages, tools = work.shop.lock(workspace.release.bazel).packages, ("bazel", *toolchain.packages)
    index = index_of(build, workspace.release)
    return {
        "checks": checks + within_budget(build, library, sizes["ops"]),
        "ops": sorted([*selection.ops, *contents.custom_ops]),
        "sizes": sizes,
        "versions": {p.name.removesuffix("-18"): p.version for p in packages if p.name in tools},
        "library": toolchain.library,
        "inventory": inventory_of(selection, index, build.release.tables, contents.custom_ops),
    }


def kept_products(workspace: LibraryWorkspace, dist: Path) -> dict[str, str]:
    """By path in bazel-bin, where each file is kept. The library goes under `dist`."""
    library = dist / workspace.toolchain.library
    kept = {library.name: str(library), UNSTRIPPED: UNSTRIPPED}
    if workspace.api != "none":
        kept["demo.bin"] = DEMO
    return {**kept, **workspace.toolchain.products}


def _link(workspace: LibraryWorkspace, contents: Contents, work: Work) -> tuple[Selection, str]:
    """Compile and link, adding what the first link shows to be missing.

    The index judges a kernel by its float twin, and a rarer dtype may call more. Code that the index does not
    know may call what the link leaves out of the runtime and libc++.
    """
    index, files, whole = index_of(work.build, workspace.release), set[str](), False
    while True:
        selection = contents.select(files)
        try:
            link_map, facets = _compile(
                workspace, workspace.selecting(selection.units, whole) | dict(contents.files), work
            )
        except JobError as failure:
            missing = _UNDEFINED.findall("\n".join(failure.outcome.lines))
            if more := set().union(*map(index.definers, missing)) - files:
                files |= more
                added = ", ".join(Path(path).name for path in sorted(more))
            elif missing and not whole:
                whole, added = True, f"the whole runtime, for {missing[0]}"
            else:
                workspace.toolchain.binary.refuse_imports(missing)
                raise contents.blame(failure) or failure from None
        else:
            if whole or not facets:
                return selection, link_map
            whole, added = True, f"the whole runtime, for {facets[0]}"
        work.shop.reporter.say(f"linking again, with {added}")


def _compile(workspace: LibraryWorkspace, files: Mapping[str, bytes], work: Work) -> tuple[str, list[str]]:
    """Returns the linker's map and the facets in use."""
    with workspace.build(work.shop, files, workspace.targets) as products:
        for product, place in kept_products(workspace, Path("dist")).items():
            (work.out / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(products.bin / product, work.out / place).chmod(0o755)
        link_map = (products.bin / f"{workspace.name}.map").read_text(errors="replace")
        return link_map, facets_in_use(products.bin)
