"""The `build` and `plan` commands."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from invoke.context import Context
from invoke.exceptions import Exit

from opkiln import units
from opkiln.commands.support import command, from_here, open_shop, print_json, print_table

if TYPE_CHECKING:
    from opkiln.pipeline.build import Built
    from opkiln.steps.manifest import OutputFile


@command(
    examples=["", "--recipe classifier --target linux-armv7"],
    repeated=["target"],
    junit="Also write the outcome to this file as JUnit XML.",
)
def build(
    _: Context,
    recipe: str | None = None,
    target: list[str] | None = None,
    engine: str | None = None,
    offline: bool = False,
    json: bool = False,
    junit: str | None = None,
) -> None:
    """Build, verify and publish to dist/RECIPE/TARGET/."""
    from opkiln.assist.explain import explain
    from opkiln.pipeline import summary
    from opkiln.pipeline.build import run_builds
    from opkiln.store.destinations import append, file_path

    with open_shop(engine, offline) as shop:
        builds = shop.catalogue.builds(recipe, target or ())
        report = summary.junit_destination(file_path(junit), builds, shop) if junit else None
        outcomes = run_builds(builds, shop, named=[report.path] if report else [])
    if json:
        print_json({"builds": [_as_data(built) for built in outcomes]})
    else:
        _print_outcomes(outcomes, from_here(shop.catalogue.dist))
    if report:
        summary.write_junit(outcomes, report)
    if page := os.environ.get("GITHUB_STEP_SUMMARY"):
        append(Path(page), summary.markdown(outcomes).encode(errors="replace"))
    failures = [(built.id, built.error) for built in outcomes if built.error]
    for build, error in failures:
        print(f"error: {error}" if len(outcomes) == 1 else f"error in {build}: {error}", file=sys.stderr)
        for known in explain("\n".join(error.log), vague=False)[:1]:
            print(f"  in the log: {known.cause} {known.mend}", file=sys.stderr)
    if failures:
        raise Exit(code=min(error.exit_code for _, error in failures))


@command(examples=["--recipe classifier --target linux-armv7"], repeated=["target"])
def plan(
    _: Context,
    recipe: str | None = None,
    target: list[str] | None = None,
    engine: str | None = None,
    offline: bool = False,
    json: bool = False,
) -> None:
    """Say which steps `build` would run, and why."""
    from opkiln.pipeline import execute

    with open_shop(engine, offline) as shop:
        plans = {build.id: execute.plan(build, shop) for build in shop.catalogue.builds(recipe, target or ())}
    if json:
        print_json({build: [asdict(step) for step in steps] for build, steps in plans.items()})
        return
    for build, steps in plans.items():
        print(build)
        print_table([(step.step, step.action, step.why) for step in steps], indent="  ")


def _as_data(built: "Built") -> dict[str, object]:
    error = str(built.error) if built.error else None
    return {"id": built.id, "folder": str(built.folder), "manifest": built.manifest, "error": error}


def _print_outcomes(outcomes: Sequence["Built"], dist: str) -> None:
    for built in outcomes:
        if built.manifest is None:
            print(f"{built.id}: failed after {units.duration(built.seconds)}")
            continue
        evidence = built.manifest["evidence"]
        print(f"{dist}/{built.id}/  evidence: {evidence}  ({units.duration(built.seconds)})")
        print_table(_artifact_rows(built.manifest["outputs"]), indent="  ")
        for note in built.manifest["notes"]:
            print(f"  note: {note}")
        for warning in built.manifest["warnings"]:
            print(f"warning: {built.id}: {warning}", file=sys.stderr)


def _artifact_rows(outputs: Mapping[str, "OutputFile"]) -> list[tuple[str, str, str]]:
    """A row for each file, and one for each folder of many, such as the headers."""
    groups: dict[str, list[str]] = {}
    for name in outputs:
        groups.setdefault(name.split("/")[0], []).append(name)
    rows = []
    for top, names in groups.items():
        if len(names) > 3:
            total = sum(outputs[name]["size"] for name in names)
            rows.append((f"{top}/", units.size(total).rjust(9), f"{len(names)} files"))
            continue
        for name in names:
            size, sha256 = outputs[name]["size"], outputs[name]["sha256"]
            rows.append((name, units.size(size).rjust(9), f"sha256:{sha256[:16]}"))
    return rows
