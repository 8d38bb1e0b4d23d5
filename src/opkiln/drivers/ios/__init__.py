"""The ios driver: proven graphs and an Xcode project on any machine, and on a Mac the compiled app too."""

import shlex
import shutil
from functools import partial

from opkiln.catalogue.ios import IosRelease
from opkiln.catalogue.project import Cell
from opkiln.drivers import Evidence, templates
from opkiln.drivers.classifier import demo_inputs, first_classifier
from opkiln.drivers.exports import Exported, export_name, export_steps, used_ops
from opkiln.drivers.extra_ops import check_extra_ops
from opkiln.drivers.ios import core, mac, make, xcode
from opkiln.drivers.sources import archive_of
from opkiln.drivers.steps import Record, Results, Step, Work
from opkiln.errors import BuildError, InputError
from opkiln.graphs.tables import version_key
from opkiln.resources import code
from opkiln.store.files import write_whole
from opkiln.store.sources import Download

NEEDS_A_MAC = (
    "compiling the iOS app needs a Mac with Xcode: run commands.txt in this folder there, "
    "or `opkiln build --engine host`"
)


def evidence(cell: Cell) -> Evidence:
    """The graph and the demo's core are run on Linux. Nothing has been through Xcode."""
    return "rendered"


def render(cell: Cell) -> dict[str, str]:
    release, choices = _release(cell), cell.recipe.ios
    commands = mac.app_commands(cell) if _has_app(cell) else []
    files = {"TensorFlow.xcconfig": xcode.xcconfig(cell)}
    if choices.runtime == "pod":
        values = release.model_dump() | choices.model_dump()
        files["Podfile"] = templates.render("demos/ios/Podfile.tmpl", **values)
    else:
        # Make runs in an edited copy of the source, so only opkiln can start it.
        commands = [["opkiln", "build", "--recipe", cell.recipe.name, "--engine", "host"]]
    if _has_app(cell):
        files[f"{xcode.NAME}.xcodeproj/project.pbxproj"] = xcode.project(cell)
    return files | {"commands.txt": "".join(f"{shlex.join(argv)}\n" for argv in commands)}


def steps(cell: Cell) -> list[Step]:
    return _portable_steps(cell, {"evidence": "rendered", "warnings": [NEEDS_A_MAC]})


def host_steps(cell: Cell) -> list[Step]:
    from_source = cell.recipe.ios.runtime == "source"
    if not from_source and not _has_app(cell):
        return steps(cell)  # The pod is prebuilt, so there is nothing to compile.
    found = _portable_steps(cell, {})

    def inputs(_: Results) -> dict[str, object]:
        return {"driver": code("drivers/ios"), "tools": [cell.recipe.ios, cell.target]}

    if from_source:
        source = _source(cell)
        found.append(
            Step(
                "library",
                partial(mac.build_library, source),
                lambda results: inputs(results) | {"kernels": _header(cell, results)},
                after=["project"],
                downloads=[source],
                publish="library" in cell.recipe.artifacts,
            )
        )
    if _has_app(cell):
        found.append(Step("app", mac.build_app, inputs, needs=["project", *["library"] * from_source]))
    return found


def _portable_steps(cell: Cell, record: Record) -> list[Step]:
    container = _release(cell).container
    exports = [export_name(model) for model in cell.recipe.models]
    compiled = Step(
        "core",
        partial(_compile_core, container),
        lambda _: {"sources": [core.SOURCES / "Core", core.SOURCES / "check.cc", core.COMPILE, core.LINK]},
        containers=[container],
    )
    project = Step(
        "project",
        partial(_project, container, record),
        lambda results: {
            "driver": [*code("drivers/ios", "drivers/classifier.py"), core.SOURCES, record],
            "rendered": [render(cell), _header(cell, results)],
            "demo": demo_inputs(cell),
        },
        needs=[*exports, *["core"] * _has_app(cell)],
        containers=[container] * _has_app(cell),
    )
    return [*export_steps(cell), *[compiled] * _has_app(cell), project]


def _compile_core(container: str, work: Work) -> Record:
    core.compile_check(work.shop, container, work.out)
    return {}


def _project(container: str, record: Record, work: Work) -> Record:
    cell, files = work.cell, render(work.cell)
    if header := _header(cell, work.results):
        files[make.HEADER] = header
    for name, text in files.items():
        write_whole(work.dist / name, text.encode())
    checks, warnings = [], list(record.get("warnings", ()))
    if _has_app(cell):
        for folder in ("Core", xcode.NAME):
            shutil.copytree(core.SOURCES / folder, work.dist / folder, copy_function=shutil.copyfile)
        checks = [_prove(container, work, model) for model in cell.recipe.models]
        warnings += _bundle_model(work)
    versions = {"pod": _release(cell).pod_version} if cell.recipe.ios.runtime == "pod" else {}
    ops = used_ops(cell, work.results)
    return record | {"checks": checks, "warnings": warnings, "versions": versions, "ops": ops}


def _prove(container: str, work: Work, model: str) -> str:
    check = work.results["core"].path / "check"
    comparison = core.prove(work.shop, container, check, Exported.of(work.results, model))
    if not comparison.passed:
        raise BuildError(
            f"the demo's C++ core gives other answers for {model} than Python does",
            log=comparison.problems,
            mend="leave `demo` out of `artifacts` to get the graphs alone",
        )
    wheel = f"TensorFlow {work.cell.release.version}'s Linux wheel"
    return f"the demo's C++ core, linked against {wheel}, gives the right answers for {model}"


def _bundle_model(work: Work) -> list[str]:
    """The first image classifier, or else the first model, which then runs on a sample. Returns warnings."""
    demo, _ = first_classifier(work.cell, work.results)
    model = demo.model if demo else next(iter(work.cell.recipe.models))
    core.write_model(Exported.of(work.results, model), work.dist / "Model")
    for file, data in demo.assets.items() if demo else ():
        (work.dist / "Model" / file).write_bytes(data)
    return demo.warnings if demo else []


def _header(cell: Cell, results: Results) -> str | None:
    """None when every kernel is kept."""
    recipe = cell.recipe
    if recipe.ios.runtime == "pod" or recipe.ops == "all":
        return None
    return make.header([*used_ops(cell, results), *(() if isinstance(recipe.ops, str) else recipe.ops)])


def _has_app(cell: Cell) -> bool:
    return "demo" in cell.recipe.artifacts and bool(cell.recipe.models)


def _release(cell: Cell) -> IosRelease:
    """Refuses what cannot be built, before anything runs."""
    recipe = cell.recipe
    if cell.release.ios is None:
        raise InputError(
            f"the ios driver needs the key `ios` in the release {cell.release.name}",
            where=cell.release.where("drivers"),
            mend="add it, as in the built-in release 1.1.0",
        )
    check_extra_ops(cell)
    if recipe.ios.runtime == "source":
        _source(cell)
        if not (7, 3) <= version_key(recipe.ios.pinned_xcode) < (14,):
            raise InputError(
                f"{make.SCRIPT} also builds for armv7 and i386, and cannot with Xcode {recipe.ios.xcode}",
                where=recipe.where("ios", "xcode"),
                mend="pin Xcode 7.3 to 13.4, or use `runtime: pod`",
            )
        if recipe.ops == "models" and not recipe.models:
            raise InputError(
                "the recipe has no models, so its library would have no kernels",
                where=recipe.where("ops"),
                mend="add a model, or set `ops` to `all` or a list",
            )
    return cell.release.ios


def _source(cell: Cell) -> Download:
    archive = cell.release.source and archive_of(cell.release.source)
    if not archive:
        raise InputError(
            f"the release {cell.release.name} has no source archive to build for iOS",
            where=cell.recipe.where("ios", "runtime"),
            mend="give its `source` a `url` and `sha256`, or use `runtime: pod`",
        )
    return archive
