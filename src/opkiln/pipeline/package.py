"""The last step of every build: gather what the others made, and describe it in manifest.json."""

import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from opkiln import __version__
from opkiln.catalogue.base import SCHEMA, Document
from opkiln.catalogue.project import Build
from opkiln.digests import file_digest, json_text, walk
from opkiln.errors import BuildError
from opkiln.pipeline.describe.components import components_of
from opkiln.pipeline.describe.licences import write_licences
from opkiln.pipeline.describe.provenance import PROVENANCE, provenance
from opkiln.pipeline.describe.report import REPORT, report_page
from opkiln.pipeline.describe.sbom import SBOM, sbom
from opkiln.steps.inputs import Account, Data, ModelSource, UserFiles, within
from opkiln.steps.manifest import MANIFEST, MANIFESTS, Inputs, OutputFile, Record, merged
from opkiln.steps.step import Step, Work, containers_of
from opkiln.workshop import Workshop

DESCRIPTIONS = (MANIFEST, REPORT, SBOM, PROVENANCE)
"""The files that hold the digests of the others."""


def package_step(build: Build, steps: Sequence[Step]) -> Step:
    containers = containers_of(steps)
    inputs = {
        "names": [build.id, build.release.name],
        "catalogue": [build.recipe, build.target, build.release],
        "model files": _models(steps),
        "other files": [_files(steps), build.named_files],
        "published steps": [step.name for step in steps if step.publish],
        "shipped packages": [build.catalogue.container(name).ships for name in containers],
    }
    downloads = [download for step in steps for download in step.downloads]
    return Step(
        "package",
        partial(_package, steps),
        inputs,
        [step.name for step in steps],
        containers=containers,
        downloads=downloads,
    )


def manifest_inputs(build: Build, steps: Sequence[Step], account: Account, shop: Workshop) -> Inputs:
    return {
        "recipe": account.digest(build.recipe),
        "target": account.digest(build.target),
        "release": account.digest(build.release),
        "models": {name: account.digest(model) for name, model in _models(steps).items()},
        "containers": {name: shop.digest(name) for name in containers_of(steps)},
    }


def _models(steps: Sequence[Step]) -> dict[str, ModelSource]:
    return {
        item.name: item for item in within([step.inputs for step in steps]) if isinstance(item, ModelSource)
    }


def _files(steps: Sequence[Step]) -> dict[str, object]:
    """What the steps read from the project and the catalogue, by a name that is the same on any machine."""
    found: dict[str, object] = {}
    for item in within([step.inputs for step in steps]):
        if isinstance(item, UserFiles | Data):
            found[item.name] = item
        elif isinstance(item, Document):
            found[f"{item.file.parent.name}/{item.name}"] = item
    return dict(sorted(found.items()))


def _package(steps: Sequence[Step], work: Work) -> Record:
    build, shop, dist = work.build, work.shop, work.dist
    for step in steps:
        if step.publish:
            _gather(work.results[step.name].dist, dist)
    records = [work.results[step.name].record for step in steps]
    if not any("evidence" in record for record in records):
        raise BuildError(f"no step of {build.id} verified its outputs, so nothing is published")
    components = components_of(steps, shop)
    write_licences(components, shop, dist)
    identity = {
        "schema": SCHEMA,
        "opkiln": __version__,
        "recipe": build.recipe.name,
        "target": build.target.name,
        "tensorflow": build.release.name,
        "driver": build.driver,
        "inputs": manifest_inputs(build, steps, work.account, shop),
        "outputs": {name: _describe(Path(entry.path)) for name, entry in walk(dist) if entry.is_file()},
    }
    remarks: Record = {"checks": [], "warnings": [], "notes": []}
    manifest = MANIFESTS.validate_python(merged([remarks, *records, identity]))

    def add(name: str, text: str) -> None:
        (dist / name).write_text(text, encoding="utf-8")
        manifest["outputs"] = dict(
            sorted(
                {**manifest["outputs"], name: _describe(dist / name)}.items(),
                key=lambda pair: pair[0].split("/"),
            )
        )

    files = {name: work.account.digest(item) for name, item in _files(steps).items()}
    add(REPORT, report_page(manifest, {name: shop.lock(name) for name in containers_of(steps)}))
    add(SBOM, json_text(sbom(manifest, components)))
    add(PROVENANCE, json_text(provenance(manifest, files, components)))
    add(MANIFEST, json_text(manifest))
    return {}


def _describe(file: Path) -> OutputFile:
    return {"sha256": file_digest(file), "size": file.stat().st_size}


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
