"""An in-toto statement with SLSA provenance. Unsigned, and with no time or machine, it reproduces."""

from collections.abc import Mapping, Sequence

from opkiln.pipeline.describe.components import Component
from opkiln.steps.manifest import Manifest

PROVENANCE = "provenance.intoto.json"


def provenance(
    manifest: Manifest, files: Mapping[str, str], components: Sequence[Component]
) -> dict[str, object]:
    """The statement. `files` has the digest of all else that was read from the project and the catalogue."""
    names = {"recipe": manifest["recipe"], "target": manifest["target"], "release": manifest["tensorflow"]}
    own: dict[str, object] = {}
    for kind, entry in manifest["inputs"].items():
        if isinstance(entry, Mapping):
            own |= {f"{kind}/{name}": digest for name, digest in sorted(entry.items())}
        else:
            own[f"{kind}s/{names[kind]}" if kind in names else kind] = entry
    own |= {f"files/{name}": digest for name, digest in files.items() if own.get(name) != digest}
    # These digests are of a file's meaning or a folder's contents, not what sha256sum would print.
    dependencies = [{"name": name, "digest": {"opkiln1": digest}} for name, digest in own.items()]
    dependencies += [{"name": c.name, "uri": c.purl, "digest": {"sha256": c.sha256}} for c in components]
    return {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [
            {"name": name, "digest": {"sha256": file["sha256"]}} for name, file in manifest["outputs"].items()
        ],
        "predicateType": "https://slsa.dev/provenance/v1",
        "predicate": {
            "buildDefinition": {
                "buildType": "urn:opkiln:build:1",
                "externalParameters": {"recipe": names["recipe"], "target": names["target"]},
                "internalParameters": {"tensorflow": names["release"], "driver": manifest["driver"]},
                "resolvedDependencies": dependencies,
            },
            "runDetails": {
                "builder": {"id": "urn:opkiln:builder", "version": {"opkiln": manifest["opkiln"]}}
            },
        },
    }
