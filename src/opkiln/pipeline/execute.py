"""Run the steps that the store does not already hold, or say which would run and why."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from opkiln.catalogue.project import Build
from opkiln.digests import data_digest, json_text
from opkiln.drivers import driver_for
from opkiln.pipeline.package import package_step
from opkiln.steps.inputs import Key, key_of
from opkiln.steps.step import Result, Results, Step, Work
from opkiln.store.files import write_whole
from opkiln.workshop import Workshop


@dataclass(frozen=True)
class Planned:
    step: str
    action: Literal["cached", "run", "maybe"]
    why: str


def steps_of(build: Build, shop: Workshop) -> list[Step]:
    """The driver's steps, then `package`. A missing or stale lock is refused here, before anything runs."""
    driver = driver_for(build)
    on_host = getattr(driver, "host_steps", None) if shop.settings.engine == "host" else None
    steps: list[Step] = (on_host or driver.steps)(build)
    if require_lock := getattr(driver, "require_lock", None):
        require_lock(build)
    for step in steps:
        for container in step.containers:
            shop.lock(container)
    return [*steps, package_step(build, steps)]


def execute(build: Build, shop: Workshop, steps: Sequence[Step]) -> Results:
    results: dict[str, Result] = {}
    for step in steps:
        for other in step.builds:
            shop.reporter.say(f"{step.name}: first {other.id}")
            results[other.target.name] = execute(other, shop, steps_of(other, shop))["package"]
        key = key_of(step, results, shop)
        found = shop.store.find("steps", key.name)
        if found:
            shop.reporter.say(f"{step.name}: cached")
        else:
            found = shop.store.entry("steps", key.name, partial(_run, step, build, shop, dict(results)))
        results[step.name] = Result(found)
        if _last_key(build, step, shop) != key.parts:
            write_whole(_history(build, step, shop), json_text(key.parts).encode())
    return results


def plan(build: Build, shop: Workshop) -> list[Planned]:
    return _plan(build, shop)[0]


def _plan(build: Build, shop: Workshop) -> tuple[list[Planned], Results]:
    """Also returns the results that the store already holds."""
    results: dict[str, Result] = {}
    planned = []
    for step in steps_of(build, shop):
        for other in step.builds:
            if package := _plan(other, shop)[1].get("package"):
                results[other.target.name] = package
        if pending := [name for name in (*step.needs, *step.after) if name not in results]:
            certain = _last_key(build, step, shop) is None and step.needs
            why = f"follows {', '.join(pending)}" + (
                "" if certain else "; runs if what it takes from there changes"
            )
            planned.append(Planned(step.name, "run" if certain else "maybe", why))
            continue
        key = key_of(step, results, shop)
        if found := shop.store.find("steps", key.name):
            results[step.name] = Result(found)
            planned.append(Planned(step.name, "cached", "its inputs are unchanged"))
        else:
            planned.append(Planned(step.name, "run", _reason(key, _last_key(build, step, shop))))
    return planned, results


def _run(step: Step, build: Build, shop: Workshop, results: Results, out: Path) -> None:
    with shop.reporter.step(step.name):
        work = Work(build, shop, results, out)
        work.dist.mkdir()
        (out / "record.json").write_text(json_text(step.run(work)), encoding="utf-8")


def _reason(key: Key, last: dict[str, str] | None) -> str:
    if last is None:
        return "it has not run here before"
    changed = key.changed_since(last)
    return f"changed: {', '.join(changed)}" if changed else "its result is no longer in the cache"


def _history(build: Build, step: Step, shop: Workshop) -> Path:
    """The inputs of the step's last run in this project. Only explanations depend on it."""
    return shop.store.root / "history" / data_digest([str(shop.catalogue.root), build.id, step.name])[:32]


def _last_key(build: Build, step: Step, shop: Workshop) -> dict[str, str] | None:
    try:
        return dict(json.loads(_history(build, step, shop).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None
