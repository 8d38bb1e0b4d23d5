"""The upstream driver: a release's or fork's own Bazel targets for Android, with no network."""

import shlex
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path

from opkiln.bazel.invocation import run_bazel, shell_job
from opkiln.bazel.templates import TEMPLATES
from opkiln.catalogue.project import Build
from opkiln.containers.jobs import Job
from opkiln.containers.terms import require_acceptance
from opkiln.digests import path_digest
from opkiln.drivers.base import Driver, Execute
from opkiln.drivers.sources import archive_of, unpack_source
from opkiln.drivers.upstream import licences, outputs, pins, tools
from opkiln.drivers.upstream.downloads import fill_cache
from opkiln.drivers.upstream.edits import Edits, edit_source
from opkiln.drivers.upstream.plan import BazelCommand, Plan, plan_of
from opkiln.errors import BuildError, InputError
from opkiln.graphs.support.shipped import ShippedKernels
from opkiln.platforms.android.apk import store_warnings
from opkiln.steps.exports import graphdef_steps
from opkiln.steps.manifest import Record
from opkiln.steps.step import Step, Work
from opkiln.store.sources import Download
from opkiln.workshop import Workshop


def _render(build: Build) -> dict[str, str]:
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


def _steps(build: Build) -> list[Step]:
    plan, recipe = plan_of(build), build.recipe
    downloads = list(filter(None, [archive_of(plan.source)]))
    with suppress(InputError):  # `lock` asks for the steps too. Anything else calls `require_lock`.
        downloads = pins.pinned_downloads(plan)
    own = plan.ndk.own
    own_ndk = cache(lambda: path_digest(plan.ndk.read(own).home) if own else None)
    inputs = {
        "templates": TEMPLATES,
        "tools": [build.release.version, plan.tools, own_ndk],
        "target": build.target,
        "app": [recipe.app_id, plan.has_demo, bool(recipe.models)],
    }
    step = partial(Step, inputs=inputs, containers=tools.containers(plan), downloads=downloads)
    wants_library = "library" in recipe.artifacts
    steps = [
        step("tools", partial(_tools, plan, own_ndk), inputs=inputs | {"targets": build.siblings}),
        *graphdef_steps(build),
        step("library", partial(_library, plan, downloads), publish=wants_library),
    ]
    if plan.has_demo:
        steps.append(step("demo", partial(_demo, plan, downloads), needs=["library"]))
    return [
        *steps,
        step("licences", partial(licences.publish, downloads), publish=plan.has_demo or wants_library),
    ]


def _preflight(build: Build, shop: Workshop) -> None:
    plan = plan_of(build)
    containers = tools.containers(plan)
    plan.ndk.preflight(shop)
    for name in containers:
        require_acceptance(build.catalogue.container(name), shop.settings)


@contextmanager
def _shell(build: Build, shop: Workshop, execute: Execute) -> Iterator[Job]:
    """The edited source, where the lines of commands.txt work as they are."""
    plan = plan_of(build)
    execute(_steps(build)[:1])
    with (
        _workspace(plan, pins.pinned_downloads(plan), shop) as (tree, downloads, _),
        shop.store.workdir() as output,
    ):
        yield shell_job(shop, tools.invocation(plan, shop, tree, downloads, ()), output)


def _tools(plan: Plan, own_ndk: Callable[[], str | None], work: Work) -> Record:
    warnings = store_warnings([target.abi for target in plan.build.siblings])
    record: Record = {"versions": tools.check_tools(plan, work.shop), "warnings": warnings}
    if digest := own_ndk():
        record["inputs"] = {"ndk": digest}
    return record


def _library(plan: Plan, pinned: Sequence[Download], work: Work) -> Record:
    with _workspace(plan, pinned, work.shop) as (tree, fetched, edits):
        _make(plan, work, tree, fetched, [plan.library, plan.jar])
        outputs.add_companions(work.dist / plan.library.output.name, tree)
    return {
        "evidence": "built",
        "source": _describe(pinned[0]),
        "commands": [command.line for command in plan.commands],
        "checks": outputs.check_libraries(plan, work.dist),
        "notes": [
            *edits.notes,
            "the library holds all of this release's mobile kernels, whatever `ops` says",
        ],
        "warnings": edits.warnings,
    }


def _demo(plan: Plan, pinned: Sequence[Download], work: Work) -> Record:
    jar = work.results["library"].dist / plan.jar.output.name
    with _workspace(plan, pinned, work.shop) as (tree, fetched, _):
        _make(plan, work, tree, fetched, [plan.demo])
    with work.shop.store.workdir() as scratch:
        checks = outputs.check_demo(plan, work.dist / plan.demo.output.name, jar, scratch)
    return {"checks": checks, "notes": ["the demo is the source's own, with the models that it downloads"]}


@contextmanager
def _workspace(plan: Plan, pinned: Sequence[Download], shop: Workshop) -> Iterator[tuple[Path, Path, Edits]]:
    """The edited source, and a repository cache with all that Bazel would download."""
    source, *downloads = pinned
    with shop.store.workdir() as tree, shop.store.workdir() as fetched:
        unpack_source(shop, source, tree)
        edits = edit_source(plan, tree)
        fill_cache(shop, fetched, downloads)
        yield tree, fetched, edits


def _make(plan: Plan, work: Work, tree: Path, fetched: Path, commands: Sequence[BazelCommand]) -> None:
    for command in commands:
        work.shop.reporter.say(command.line)
        with run_bazel(
            work.shop, tools.invocation(plan, work.shop, tree, fetched, command.arguments)
        ) as built:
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


DRIVER = Driver(
    _steps,
    _render,
    evidence=lambda _: "rendered",  # The tests have a small stand-in tree, never the real source.
    lock=lambda build, shop, update: pins.write_pins(plan_of(build), shop, update=update),
    require_lock=lambda build: pins.pinned_downloads(plan_of(build)),
    preflight=_preflight,
    shell=_shell,
    shipped=lambda folder, manifest, runtime: ShippedKernels(),
)
