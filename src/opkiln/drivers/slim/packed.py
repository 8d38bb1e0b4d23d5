"""The steps that publish opkiln.h, and each <model>.kiln once the library has run it."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from opkiln.catalogue.project import Build
from opkiln.drivers.slim.cpu import HEADER
from opkiln.errors import BuildError
from opkiln.export.packed import panel_of, write_packed
from opkiln.library.headers import publish_header
from opkiln.platforms.base import Launcher, Toolchain
from opkiln.platforms.running import LibraryRunner
from opkiln.steps.exported import Exported, export_name
from opkiln.steps.manifest import Record
from opkiln.steps.step import Step, Work


def pack_name(model: str) -> str:
    return f"pack {model}"


def packed_steps(build: Build, toolchain: Toolchain) -> list[Step]:
    if not build.xnnpack:
        return []
    steps = [Step("header", _header, {"header": HEADER}, publish=build.recipe.ships_library)]
    if "packed" not in build.recipe.artifacts:
        return steps
    panel, launcher = panel_of(toolchain.binary.machine), toolchain.launcher
    for model in build.recipe.models:
        steps.append(
            Step(
                pack_name(model),
                partial(_pack, model, panel, toolchain),
                {"panel": panel, "launcher": launcher},
                needs=[export_name(model), "library"],
                containers=launcher.containers if launcher else (),
            )
        )
    return steps


def prove_packed(
    work: Work,
    launcher: Launcher,
    exported: Exported,
    panel: int,
    *,
    published: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> tuple[Record, Sequence[str]]:
    """Prove a model as a .kiln on the library. Returns the record, and what the demo printed.

    The file that is `published` is the one that runs, unless the model's random ops need seeds.
    """
    with work.shop.store.workdir() as folder:
        if published and exported.proof_graph == exported.graph:
            packed = published
        else:
            packed = folder / f"{exported.model}.kiln"
            write_packed(exported.proof_graph, packed, panel)
        runner = LibraryRunner(work.shop, launcher, work.results["library"], exported, env or {}, packed)
        record = runner.parity()
    record["checks"] = [f"{packed.name} on the library, run {launcher.description}, matches the wheel"]
    return record, runner.lines


def _header(work: Work) -> Record:
    publish_header(HEADER, work.dist)
    return {}


def _pack(model: str, panel: int, toolchain: Toolchain, work: Work) -> Record:
    exported, path = Exported.of(work.results, model), work.dist / f"{model}.kiln"
    library = (work.results["library"].dist / toolchain.library).read_bytes()
    ops = write_packed(exported.graph, path, panel)
    # An op is registered by its name, so a library that lacks the text lacks the op.
    if lacking := sorted(op for op in ops if op.encode() not in library):
        raise BuildError(
            f"{path.name} needs {', '.join(lacking)}, which the library lacks",
            mend="nothing was published. Leave `packed` out of `artifacts`, and report this",
        )
    if toolchain.launcher is None:
        return {"notes": [f"{path.name} was packed, and not run"]}
    record, _ = prove_packed(work, toolchain.launcher, exported, panel, published=path)
    return record
