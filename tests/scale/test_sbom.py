"""The SBOM, the provenance and the licence texts, judged by CycloneDX's and in-toto's own schemas."""

import json
import re

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.spdx import is_expression
from cyclonedx.validation.json import JsonStrictValidator
from google.protobuf.json_format import ParseDict
from in_toto_attestation.predicates.provenance.v1.provenance_pb2 import Provenance
from in_toto_attestation.v1.resource_descriptor import ResourceDescriptor
from in_toto_attestation.v1.statement import Statement
from in_toto_attestation.v1.statement_pb2 import Statement as StatementMessage
from packageurl import PackageURL
from support import REPO
from tiny_project import SHA256, SOURCE

from opkiln.catalogue.project import Catalogue
from opkiln.containers.locks import fresh_lock
from opkiln.digests import folder_digests
from opkiln.pipeline.describe.components import components_of
from opkiln.pipeline.describe.provenance import provenance
from opkiln.pipeline.describe.sbom import sbom
from opkiln.steps.step import Step
from opkiln.store.sources import Download
from opkiln.workshop import Workshop

CYCLONEDX = JsonStrictValidator(SchemaVersion.V1_6)


def check_sbom(document):
    assert CYCLONEDX.validate_str(json.dumps(document)) is None
    references = [component["bom-ref"] for component in document["components"]]
    assert len(set(references)) == len(references)
    assert set(document["dependencies"][0]["dependsOn"]) <= set(references)
    for component in document["components"]:
        if "purl" in component:
            assert PackageURL.from_string(component["purl"]).version == component.get("version")


def check_provenance(document):
    """The schemas are protocol buffers. Parsing refuses an unknown field or a wrong type."""
    Statement.copy_from_pb(ParseDict(document, StatementMessage())).validate()
    predicate = ParseDict(document["predicate"], Provenance())
    assert predicate.build_definition.build_type
    assert predicate.run_details.builder.id
    for dependency in predicate.build_definition.resolved_dependencies:
        ResourceDescriptor.copy_from_pb(dependency).validate()


def test_the_sbom_is_valid_and_tells_shipped_code_from_tools(good, shop):
    document = json.loads((good.dist / "sbom.cdx.json").read_text())
    check_sbom(document)
    assert CYCLONEDX.validate_str(json.dumps(document | {"serialNumber": "1"})) is not None
    scopes = {component["hashes"][0]["content"]: component["scope"] for component in document["components"]}
    assert scopes == {SHA256: "required"} | {p.sha256: "excluded" for p in shop.lock("shell").packages}
    files = {f["name"]: f["hashes"][0]["content"] for f in document["metadata"]["component"]["components"]}
    assert "lib.so" in files
    assert files.items() <= good.published().items()


def test_the_provenance_is_valid_and_covers_every_file_but_the_manifest(good):
    document = json.loads((good.dist / "provenance.intoto.json").read_text())
    check_provenance(document)
    subjects = {subject["name"]: subject["digest"]["sha256"] for subject in document["subject"]}
    assert subjects.items() <= good.published().items()
    assert set(good.published()) - set(subjects) == {"manifest.json", "provenance.intoto.json"}
    dependencies = document["predicate"]["buildDefinition"]["resolvedDependencies"]
    assert {"sha256": SHA256} in [dependency["digest"] for dependency in dependencies]


def test_licence_texts_are_copied_from_the_source(good):
    assert set(folder_digests(good.dist / "licenses")) == {"README.txt", "libtiny/LICENSE"}
    assert (good.dist / "licenses/libtiny/LICENSE").read_bytes() == SOURCE["LICENSE"]
    assert (
        "libtiny 1.0\n  licence: MIT\n  texts: libtiny/LICENSE"
        in (good.dist / "licenses/README.txt").read_text()
    )


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ('["LICENSE"]', '["COPYING"]', "would ship without its licence"),
        ('{"libtiny"', '{"libtin"', "did you mean"),
    ],
)
def test_nothing_is_published_without_its_licence(tiny, right, wrong, cause):
    file = tiny.root / "containers/source.yaml"
    file.write_text(file.read_text().replace(right, wrong))
    stderr = tiny.run("build", status=2).stderr
    assert "containers/source.yaml:1" in stderr
    assert cause in stderr
    assert not tiny.dist.exists()


def test_every_built_in_lock_gives_valid_documents_that_hold_no_secret(good, shop):
    catalogue = Catalogue(REPO)
    locked = [name for name in catalogue.files("containers") if fresh_lock(catalogue, name)]
    model = Download("archive", "https://ann:s3cret@models.example/a%20b.pb?token=s3cret", "ab" * 32)
    step = Step("all", dict, containers=locked, downloads=[model])
    components = components_of([step], Workshop(catalogue, shop.store))
    assert {re.match(r"pkg:(\w+)", c.purl)[1] for c in components} == {"conda", "deb", "generic", "pypi"}
    for licence in {
        c.license for c in components if c.shipped and c.license and "LicenseRef" not in c.license
    }:
        assert is_expression(licence), licence
    manifest = json.loads((good.dist / "manifest.json").read_text())
    manifest["inputs"]["models"] = {"digits": "cd" * 32}
    documents = sbom(manifest, components), provenance(manifest, {}, components)
    check_sbom(documents[0])
    check_provenance(documents[1])
    assert "s3cret" not in json.dumps(documents)


def test_every_source_of_the_library_ships_with_a_licence_text():
    container = Catalogue(REPO).container("tensorflow-source-2.14.1")
    assert {name for name, shipped in container.ships.items() if shipped.texts} == {
        archive.name for archive in container.archives
    }
