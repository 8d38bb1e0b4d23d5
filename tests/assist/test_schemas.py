import re

import jsonschema
import pytest
import yaml
from invoke import Context
from support import REPO

from opkiln.assist.schemas import SINGULAR, json_schema
from opkiln.tasks import namespace


@pytest.mark.parametrize("kind", SINGULAR)
def test_the_built_in_files_fit_their_schema_and_a_typo_does_not(kind):
    schema = json_schema(kind)
    jsonschema.Draft202012Validator.check_schema(schema)
    documents = [yaml.safe_load(path.read_text()) for path in REPO.glob(f"{kind}s/*.yaml")]
    for document in documents:
        jsonschema.validate(document, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({**documents[0], "descripton": ""}, schema)


def test_the_reference_page_is_current_and_explains_every_key(capsys):
    namespace["schema"](Context(), markdown=True)
    page = capsys.readouterr().out
    assert (REPO / "docs/reference.md").read_text() == page, (
        "run `./run schema --markdown > docs/reference.md`"
    )
    assert [line for line in page.splitlines() if line.endswith("|  |")] == []
    for context in namespace.to_contexts():
        section = page.split(f"### opkiln {context.name}\n")[1].split("\n##")[0]
        own, _, shared = section.partition("[Shared flags]")
        shared = re.findall(r"`(--[\w-]+)", shared)
        assert shared == [flag for flag in context.flags if flag in shared]
        rest = [flag for flag in context.flags if flag not in shared]
        assert re.findall(r"^\| `(--[\w-]+)", own, re.MULTILINE) == rest
        assert all(f"| `{flag}" in page.partition("###")[0] for flag in shared)
