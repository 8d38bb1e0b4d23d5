"""The upstream driver: a release's or fork's own Bazel targets for Android, with no network."""

import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from opkiln.bazel.capacity import Capacity
from opkiln.bazel.invocation import bazel_job, run_bazel, shell_function
from opkiln.catalogue.project import Build
from opkiln.containers.jobs import Job
from opkiln.containers.terms import require_acceptance
from opkiln.drivers import Evidence
from opkiln.drivers.sources import archive_of, unpack_source
from opkiln.drivers.upstream import licences, outputs, pins, tools
from opkiln.drivers.upstream.downloads import fill_cache
from opkiln.drivers.upstream.edits import Edits, edit_source
from opkiln.drivers.upstream.plan import Command, Plan, plan_of
from opkiln.errors import BuildError, InputError
from opkiln.platforms.android.apk import store_warnings
from opkiln.resources import DATA, code
from opkiln.steps.exports import export_steps
from opkiln.steps.step import Record, Results, Step, Work
from opkiln.store.sources import Download
from opkiln.workshop import Workshop


def evidence(build: Build) -> Evidence:
    """The driver is tested on a small stand-in tree, never on the real source."""
    return "rendered"


def render(build: Build) -> dict[str, str]:
    plan = plan_of(build)
    source = plan.source
    get = shlex.join(["git", "clone", "--branch", source.ref or "", source.git]) if source.git else source.url
    preface = [
        "Append this to the source's own WORKSPACE, and .bazelrc to its .bazelrc.",
        f"The source: {get}",
    ]
    preface += [f"The tools: Bazel {plan.tools.bazel}, NDK {plan.tools.ndk}, JDK {plan.tools.jdk}."]
    if plan.tools.renderscript:
        preface += [f"In its C++ files, set RenderScript's cache folder to {plan.cache_path}."]
    return {
        "WORKSPACE": plan.workspace("".join(f"# {line}\n" for line in preface)),
        ".bazelrc": plan.bazelrc(""),
        "commands.txt": "".join(f"{command.line}\n" for command in plan.commands),
    }


def steps(build: Build) -> list[Step]:
    plan = plan_of(build)
    containers = tools.containers(plan)
    downloads = list(filter(None, [archive_of(plan.source)]))
    with suppress(InputError):  # `lock` asks for the steps too. Anything else calls `require_lock`.
        downloads = pins.pinned_downloads(plan)
    step = partial(Step, inputs=partial(_inputs, plan), containers=containers, downloads=downloads)
    demo = step("demo", partial(_demo, plan), needs=["library"])
    return [
        step("tools", lambda work: {"versions": tools.check_tools(plan, work.shop)}),
        *export_steps(build),
        step("library", partial(_library, plan), publish="library" in build.recipe.artifacts),
        *([demo] if plan.has_demo else []),
        step(
            "licences", partial(_licences, plan), publish=plan.has_demo or "library" in build.recipe.artifacts
        ),
    ]


def lock(build: Build, shop: Workshop, update: bool) -> list[str]:
    return pins.write_pins(plan_of(build), shop, update=update)


def require_lock(build: Build) -> None:
    pins.pinned_downloads(plan_of(build))


def preflight(build: Build, shop: Workshop) -> None:
    plan = plan_of(build)
    tools.users_ndk(plan)
    for name in tools.containers(plan):
        require_acceptance(build.catalogue.container(name), shop.settings)
    require_lock(build)


@contextmanager
def shell(build: Build, shop: Workshop, results: Results) -> Iterator[Job]:
    """The edited source, where the lines of commands.txt work as they are."""
    plan = plan_of(build)
    with _workspace(plan, shop) as (tree, cache, _), shop.store.workdir() as output:
        jobs = Capacity.measure().jobs(shop.settings.jobs)
        job = bazel_job(shop, tools.invocation(plan, shop, tree, cache, ()), output, jobs)
        yield replace(job, env=shell_function(job))


def _inputs(plan: Plan, _: Results) -> dict[str, object]:
    ndk = tools.users_ndk(plan)
    recipe = plan.build.recipe
    return {
        "driver": code(
            "drivers/upstream", "drivers/sources.py", "platforms/android/apk.py", "platforms/android/jni.py"
        ),
        "templates": [DATA / "WORKSPACE.tmpl", DATA / "bazel/upstream.bazelrc.tmpl"],
        "source": pins.pinned_downloads(plan),
        "tools": [plan.build.release.version, plan.tools, ndk and ndk.revision],
        "target": plan.build.target,
        "app": [recipe.app_id, plan.has_demo, bool(recipe.models), _android_abis(plan.build)],
    }


def _library(plan: Plan, work: Work) -> Record:
    source = pins.pinned_downloads(plan)[0]
    with _workspace(plan, work.shop) as (tree, cache, edits):
        _make(plan, work, tree, cache, [plan.library, plan.jar])
        outputs.add_companions(work.dist / plan.library.output.name, tree)
    return {
        "evidence": "built",
        "source": _describe(source),
        "commands": [command.line for command in plan.commands],
        "checks": outputs.check_libraries(plan, work.dist),
        "notes": [
            *edits.notes,
            "the library holds all of this release's mobile kernels, whatever `ops` says",
        ],
        "warnings": [*edits.warnings, *store_warnings(_android_abis(plan.build))],
    }


def _demo(plan: Plan, work: Work) -> Record:
    jar = work.results["library"].dist / plan.jar.output.name
    with _workspace(plan, work.shop) as (tree, cache, _):
        _make(plan, work, tree, cache, [plan.demo])
    with work.shop.store.workdir() as scratch:
        checks = outputs.check_demo(plan, work.dist / plan.demo.output.name, jar, scratch)
    return {"checks": checks, "notes": ["the demo is the source's own, with the models that it downloads"]}


def _licences(plan: Plan, work: Work) -> Record:
    source, *downloads = pins.pinned_downloads(plan)
    return licences.publish(source, downloads, work)


@contextmanager
def _workspace(plan: Plan, shop: Workshop) -> Iterator[tuple[Path, Path, Edits]]:
    """The edited source, and a repository cache with all that Bazel would download."""
    source, *downloads = pins.pinned_downloads(plan)
    with shop.store.workdir() as tree, shop.store.workdir() as cache:
        unpack_source(shop, source, tree)
        edits = edit_source(plan, tree)
        fill_cache(shop, cache, downloads)
        yield tree, cache, edits


def _make(plan: Plan, work: Work, tree: Path, cache: Path, commands: Sequence[Command]) -> None:
    for command in commands:
        work.shop.reporter.say(command.line)
        with run_bazel(work.shop, tools.invocation(plan, work.shop, tree, cache, command.arguments)) as built:
            if not (built.bin / command.output).is_file():
                raise BuildError(
                    f"Bazel did not make {command.output}",
                    where=plan.build.release.where("upstream"),
                    mend="check the release's labels against the source",
                )
            shutil.copyfile(built.bin / command.output, work.dist / command.output.name)


def _describe(source: Download) -> dict[str, str | None]:
    commit = pins.commit_of(source)
    return {"commit": commit} if commit else {"sha256": source.sha256}


def _android_abis(build: Build) -> list[str]:
    targets = map(build.catalogue.target, build.recipe.targets)
    return sorted({target.abi for target in targets if target.os == "android"})
