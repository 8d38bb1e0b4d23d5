"""Every change that opkiln makes to a source tree before Bazel sees it. Each is recorded in the manifest."""

import re
from dataclasses import dataclass
from pathlib import Path

from opkiln.digests import walk
from opkiln.drivers.sources import read, substitute, write
from opkiln.drivers.upstream.plan import Plan
from opkiln.errors import BuildError

_CXX = (".h", ".cc", ".cpp")
_CACHE_PATH = r'"/data/(?:data|user/0)/[\w.]+/cache/?"'
_ROTATING_BUFFERS = re.compile(r"%\s*tot_(matmul|conv)_cnt")
_ANDROID_RULE = re.compile(r"^android_[sn]dk_repository\s*\(.*?\)[ \t]*\r?$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Edits:
    notes: list[str]
    warnings: list[str]


def edit_source(plan: Plan, tree: Path) -> Edits:
    edits = Edits([], [])
    _declare_android(plan, tree, edits)
    if plan.tools.renderscript:
        _mend_renderscript(plan, tree, edits)
    if plan.has_demo:
        _rename_demo(plan, tree, edits)
    return edits


def _declare_android(plan: Plan, tree: Path, edits: Edits) -> None:
    if not (tree / "WORKSPACE").is_file():
        raise BuildError(
            "the source has no WORKSPACE file at its top",
            where=plan.build.release.where("source"),
            mend="pin a branch or an archive that holds TensorFlow's tree",
        )
    # A fork often has its author's own SDK and NDK paths checked in.
    own, count = _ANDROID_RULE.subn(lambda rule: re.sub("(?m)^", "# ", rule[0]), read(tree / "WORKSPACE"))
    if count:
        edits.notes.append("WORKSPACE: the source's own SDK and NDK rules are commented out")
    write(tree / "WORKSPACE", plan.workspace(own))
    write(tree / ".bazelrc", plan.bazelrc(read(tree / ".bazelrc")))
    edits.notes.append("WORKSPACE and .bazelrc: the blocks that `opkiln render` shows are appended")


def _mend_renderscript(plan: Plan, tree: Path, edits: Edits) -> None:
    """Point RenderScript at this app's cache folder: the fork names its own, which other apps are denied."""
    files = [name for name, _ in walk(tree) if name.endswith(_CXX)]
    changed = [
        name for name in files if substitute(tree / name, _CACHE_PATH, lambda _: f'"{plan.cache_path}"')
    ]
    if not changed:
        raise BuildError(
            f"the source names no RenderScript cache folder, so it cannot be set to {plan.cache_path}",
            where=plan.build.release.where("upstream", "renderscript"),
            mend="pin a branch that offloads these ops, or remove `renderscript` from the release",
        )
    edits.notes.extend(f"{name}: RenderScript's cache folder is set to {plan.cache_path}" for name in changed)

    rotating = [name for name in changed if _ROTATING_BUFFERS.search(read(tree / name))]
    cause = f"{', '.join(rotating)}: this commit reuses buffers in a rotation that fits only inception5h"
    if rotating and plan.build.recipe.models:
        raise BuildError(
            f"{cause}; any other model gets wrong numbers",
            where=plan.build.release.where("source"),
            mend="pin a commit that allocates buffers for each call, or build it with no `models`",
        )
    if rotating:
        edits.warnings.append(cause)


def _rename_demo(plan: Plan, tree: Path, edits: Edits) -> None:
    name = str(plan.demo.output.with_name("AndroidManifest.xml"))
    declared = re.search(r'<manifest\b[^>]*?\spackage="([\w.]+)"', read(tree / name))
    if not declared:
        raise BuildError(
            f"the source has no {name} with a package name",
            where=plan.build.release.where("upstream", "demo"),
            mend="give the demo's label in this source, or leave `demo` out of `artifacts`",
        )
    old, new = declared[1], plan.build.recipe.app_id
    if old != new:
        substitute(tree / name, rf'(?<=\spackage="){re.escape(old)}(?=")', lambda _: new)
        substitute(tree / name, r'(?<=android:name=")(?=\.)', lambda _: old)  # The classes do not move.
        edits.notes.append(f"{name}: the package {old} is renamed {new}")
