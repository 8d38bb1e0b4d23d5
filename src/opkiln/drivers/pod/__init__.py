"""The ios driver: proven graphs and an Xcode project on any machine, and on a Mac the compiled app too."""

import shlex
import shutil
from functools import partial

from opkiln.bazel import templates
from opkiln.catalogue.ios import IosRelease
from opkiln.catalogue.project import Build
from opkiln.drivers import Evidence
from opkiln.drivers.extra_ops import check_extra_ops
from opkiln.drivers.pod import core, mac, make
from opkiln.drivers.sources import archive_of
from opkiln.errors import BuildError, InputError
from opkiln.graphs.ir.tables import version_key
from opkiln.platforms.apple import xcode
from opkiln.platforms.demo_assets import demo_inputs, first_classifier
from opkiln.resources import code
from opkiln.steps.exports import Exported, export_name, export_steps, used_ops
from opkiln.steps.step import Record, Results, Step, Work
from opkiln.store.files import write_whole
from opkiln.store.sources import Download

NEEDS_A_MAC = (
    "compiling the iOS app needs a Mac with Xcode: run commands.txt in this folder there, "
    "or `opkiln build --engine host`"
)


def evidence(build: Build) -> Evidence:
    """The graph and the demo's core are run on Linux. Nothing has been through Xcode."""
    return "rendered"


def render(build: Build) -> dict[str, str]:
    release, choices = _release(build), build.recipe.ios
    commands = mac.app_commands(build) if _has_app(build) else []
    files = {"TensorFlow.xcconfig": xcode.xcconfig(build)}
    if choices.runtime == "pod":
        values = release.model_dump() | choices.model_dump()
        files["Podfile"] = templates.render("demos/ios/Podfile.tmpl", **values)
    else:
        # Make runs in an edited copy of the source, so only opkiln can start it.
        commands = [["opkiln", "build", "--recipe", build.recipe.name, "--engine", "host"]]
    if _has_app(build):
        files[f"{xcode.NAME}.xcodeproj/project.pbxproj"] = xcode.project(build)
    return files | {"commands.txt": "".join(f"{shlex.join(argv)}\n" for argv in commands)}


def steps(build: Build) -> list[Step]:
    return _portable_steps(build, {"evidence": "rendered", "warnings": [NEEDS_A_MAC]})


def host_steps(build: Build) -> list[Step]:
    from_source = build.recipe.ios.runtime == "source"
    if not from_source and not _has_app(build):
        return steps(build)  # The pod is prebuilt, so there is nothing to compile.
    found = _portable_steps(build, {})

    def inputs(_: Results) -> dict[str, object]:
        return {"driver": code("drivers/pod"), "tools": [build.recipe.ios, build.target]}

    if from_source:
        source = _source(build)
        found.append(
            Step(
                "library",
                partial(mac.build_library, source),
                lambda results: inputs(results) | {"kernels": _header(build, results)},
                after=["project"],
                downloads=[source],
                publish="library" in build.recipe.artifacts,
            )
        )
    if _has_app(build):
        found.append(Step("app", mac.build_app, inputs, needs=["project", *["library"] * from_source]))
    return found


def _portable_steps(build: Build, record: Record) -> list[Step]:
    container = _release(build).container
    exports = [export_name(model) for model in build.recipe.models]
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
            "driver": [*code("drivers/pod", "platforms/demo_assets.py"), core.SOURCES, record],
            "rendered": [render(build), _header(build, results)],
            "demo": demo_inputs(build),
        },
        needs=[*exports, *["core"] * _has_app(build)],
        containers=[container] * _has_app(build),
    )
    return [*export_steps(build), *[compiled] * _has_app(build), project]


def _compile_core(container: str, work: Work) -> Record:
    core.compile_check(work.shop, container, work.out)
    return {}


def _project(container: str, record: Record, work: Work) -> Record:
    build, files = work.build, render(work.build)
    if header := _header(build, work.results):
        files[make.HEADER] = header
    for name, text in files.items():
        write_whole(work.dist / name, text.encode())
    checks, warnings = [], list(record.get("warnings", ()))
    if _has_app(build):
        for folder in ("Core", xcode.NAME):
            shutil.copytree(core.SOURCES / folder, work.dist / folder, copy_function=shutil.copyfile)
        checks = [_prove(container, work, model) for model in build.recipe.models]
        warnings += _bundle_model(work)
    versions = {"pod": _release(build).pod_version} if build.recipe.ios.runtime == "pod" else {}
    ops = used_ops(build, work.results)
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
    wheel = f"TensorFlow {work.build.release.version}'s Linux wheel"
    return f"the demo's C++ core, linked against {wheel}, gives the right answers for {model}"


def _bundle_model(work: Work) -> list[str]:
    """The first image classifier, or else the first model, which then runs on a sample. Returns warnings."""
    demo, _ = first_classifier(work.build, work.results)
    model = demo.model if demo else next(iter(work.build.recipe.models))
    core.write_model(Exported.of(work.results, model), work.dist / "Model")
    for file, data in demo.assets.items() if demo else ():
        (work.dist / "Model" / file).write_bytes(data)
    return demo.warnings if demo else []


def _header(build: Build, results: Results) -> str | None:
    """None when every kernel is kept."""
    recipe = build.recipe
    if recipe.ios.runtime == "pod" or recipe.ops == "all":
        return None
    return make.header([*used_ops(build, results), *(() if isinstance(recipe.ops, str) else recipe.ops)])


def _has_app(build: Build) -> bool:
    return "demo" in build.recipe.artifacts and bool(build.recipe.models)


def _release(build: Build) -> IosRelease:
    """Refuses what cannot be built, before anything runs."""
    recipe = build.recipe
    if build.release.ios is None:
        raise InputError(
            f"the ios driver needs the key `ios` in the release {build.release.name}",
            where=build.release.where("drivers"),
            mend="add it, as in the built-in release 1.1.0",
        )
    check_extra_ops(build)
    if recipe.ios.runtime == "source":
        _source(build)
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
    return build.release.ios


def _source(build: Build) -> Download:
    archive = build.release.source and archive_of(build.release.source)
    if not archive:
        raise InputError(
            f"the release {build.release.name} has no source archive to build for iOS",
            where=build.recipe.where("ios", "runtime"),
            mend="give its `source` a `url` and `sha256`, or use `runtime: pod`",
        )
    return archive
