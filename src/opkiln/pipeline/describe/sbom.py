"""A CycloneDX 1.6 bill of materials. It has no timestamp, and its serial number follows from its contents."""

import uuid
from collections.abc import Sequence

from opkiln.digests import data_digest
from opkiln.pipeline.describe.components import Component
from opkiln.steps.manifest import Manifest

SBOM = "sbom.cdx.json"


def sbom(manifest: Manifest, components: Sequence[Component]) -> dict[str, object]:
    """The bill of materials. Shipped code has the scope `required` and tools `excluded`, for scanners."""
    build = f"{manifest['recipe']}/{manifest['target']}"
    files = [
        {"type": "file", "bom-ref": f"file:{name}", "name": name, "hashes": _hashes(file["sha256"])}
        for name, file in manifest["outputs"].items()
    ]
    models = [
        {
            "type": "machine-learning-model",
            "bom-ref": f"model:{name}",
            "name": name,
            "hashes": _hashes(digest),
        }
        for name, digest in sorted(manifest["inputs"]["models"].items())
    ]
    own = [
        {
            "type": "file",
            "bom-ref": f"source:{name}",
            "name": name,
            "scope": "required",
            "hashes": _hashes(sha256),
        }
        for name, sha256 in manifest["inputs"].get("custom_ops", {}).items()
    ]
    used = [*(part["bom-ref"] for part in (*models, *own)), *(c.purl for c in components if c.shipped)]
    document: dict[str, object] = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "lifecycles": [{"phase": "build"}],
            "tools": {
                "components": [{"type": "application", "name": "opkiln", "version": manifest["opkiln"]}]
            },
            "component": {"type": "library", "bom-ref": build, "name": build, "components": files},
        },
        "components": [*models, *own, *map(_describe, components)],
        "dependencies": [{"ref": build, "dependsOn": used}],
    }
    return document | {"serialNumber": uuid.uuid5(uuid.NAMESPACE_OID, data_digest(document)).urn}


def _describe(component: Component) -> dict[str, object]:
    terms = (
        {"expression": component.license} if component.is_spdx else {"license": {"name": component.license}}
    )
    properties = {"opkiln:container": component.container, "opkiln:origin": component.origin}
    described: dict[str, object] = {
        "type": "library",
        "bom-ref": component.purl,
        "purl": component.purl,
        "name": component.name,
        "version": component.version,
        "scope": "required" if component.shipped else "excluded",
        "hashes": _hashes(component.sha256),
        "licenses": [terms] if component.license else [],
        "properties": [{"name": name, "value": value} for name, value in properties.items() if value],
    }
    return {key: value for key, value in described.items() if value}


def _hashes(sha256: str) -> list[dict[str, str]]:
    return [{"alg": "SHA-256", "content": sha256}]
