"""The last step of every build: gather what the others made, and describe it in manifest.json."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from opkiln import __version__
from opkiln.catalogue.base import SCHEMA
from opkiln.catalogue.project import Build
from opkiln.digests import data_digest, file_digest, json_text, path_digest, walk
from opkiln.drivers import EVIDENCE
from opkiln.errors import BuildError
from opkiln.pipeline.describe.components import components_of
from opkiln.pipeline.describe.licences import write_licences
from opkiln.pipeline.describe.provenance import PROVENANCE, provenance
from opkiln.pipeline.describe.sbom import SBOM, sbom
from opkiln.resources import code
from opkiln.steps.step import Record, Step, Work
from opkiln.workshop import Workshop

MANIFEST = "manifest.json"
DESCRIPTIONS = (MANIFEST, "report.html", SBOM, PROVENANCE)
"""The files that hold the digests of the others."""


def package_step(build: Build, steps: Sequence[Step]) -> Step:
    containers = sorted({name for step in steps for name in step.containers})
    return Step(
        "package",
        partial(_package, steps),
        inputs=lambda _: {
            "opkiln": [__version__, code("pipeline")],
            "names": [build.id, build.release.name],
            "catalogue": [build.recipe, build.target, build.release],
            "model files": _model_digests(build),
            "published steps": [step.name for step in steps if step.publish],
            "shipped packages": [build.catalogue.container(name).ships for name in containers],
        },
        needs=[step.name for step in steps],
        containers=containers,
    )


def identity(build: Build, shop: Workshop, containers: Sequence[str]) -> Record:
    """The part of the manifest that says what a build was made from."""
    return {
        "schema": SCHEMA,
        "opkiln": __version__,
        "recipe": build.recipe.name,
        "target": build.target.name,
        "tensorflow": build.release.name,
        "driver": build.driver,
        "inputs": {
            "recipe": data_digest(build.recipe.content()),
            "target": data_digest(build.target.content()),
            "release": data_digest(build.release.content()),
            "models": _model_digests(build),
            "containers": {name: shop.digest(name) for name in containers},
        },
    }


def describe_files(folder: Path) -> dict[str, dict[str, object]]:
    return {
        name: {"sha256": file_digest(Path(entry.path)), "size": entry.stat().st_size}
        for name, entry in walk(folder)
        if entry.is_file() and name != MANIFEST
    }


def merge_records(records: Iterable[Record]) -> Record:
    merged: Record = {"checks": [], "warnings": [], "notes": []}
    for record in records:
        for key, value in record.items():
            if key == "evidence":
                merged[key] = min(value, merged.get(key, value), key=EVIDENCE.index)
            elif key in ("checks", "warnings", "notes"):
                merged[key] += [item for item in value if item not in merged[key]]
            else:
                merged[key] = _overlay(merged.get(key), value)
    return merged


def _overlay(below: object, above: object) -> object:
    if isinstance(below, Mapping) and isinstance(above, Mapping):
        return {**below, **{key: _overlay(below.get(key), value) for key, value in above.items()}}
    return above


def _package(steps: Sequence[Step], work: Work) -> Record:
    from opkiln.pipeline.describe.report import REPORT, report_page

    build = work.build
    for step in steps:
        if step.publish:
            _gather(work.results[step.name].dist, work.dist)
    containers = sorted({name for step in steps for name in step.containers})
    manifest = merge_records(
        [*(work.results[step.name].record for step in steps), identity(build, work.shop, containers)]
    )
    if "evidence" not in manifest:
        raise BuildError(f"no step of {build.id} verified its outputs, so nothing is published")
    components = components_of(steps, work.shop)
    write_licences(components, work.shop, work.dist)
    locks = {name: work.shop.lock(name) for name in containers}
    page = report_page({**manifest, "outputs": describe_files(work.dist)}, locks)
    (work.dist / REPORT).write_text(page, encoding="utf-8")
    for name, describe in ((SBOM, sbom), (PROVENANCE, provenance)):
        document = describe({**manifest, "outputs": describe_files(work.dist)}, components)
        (work.dist / name).write_text(json_text(document), encoding="utf-8")
    manifest["outputs"] = describe_files(work.dist)
    (work.dist / MANIFEST).write_text(json_text(manifest), encoding="utf-8")
    return manifest


def _gather(source: Path, dist: Path) -> None:
    for name, entry in walk(source):
        if entry.is_dir():
            (dist / name).mkdir(exist_ok=True)
        elif (dist / name).exists():
            raise BuildError(
                f"two steps both made {name}", mend="rename the model of that name in the recipe"
            )
        else:
            shutil.copy(entry.path, dist / name)


def _model_digests(build: Build) -> dict[str, str]:
    from opkiln.graphs.read.models import model_files

    digests = {}
    for name, model in build.recipe.models.items():
        path = build.model_file(name)
        parts = [path_digest(file) for file in model_files(path)] if path else [model.sha256 or ""]
        digests[name] = parts[0] if len(parts) == 1 else data_digest(parts)
    return digests
