"""JSON Schemas of each kind of YAML, and the tables of keys made from them."""

import json
from pathlib import Path
from typing import Any

from opkiln.catalogue.project import KINDS
from opkiln.digests import json_text
from opkiln.store.destinations import Destination, recorded

Schema = dict[str, Any]
SINGULAR = {kind.removesuffix("s"): model for kind, model in KINDS.items()}
_PLAIN_NAMES = {"string": "text", "object": "mapping"}


def json_schema(kind: str) -> Schema:
    """The JSON Schema of a recipe, target, release, container or toolchain."""
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **SINGULAR[kind].model_json_schema()}


def write_schemas(folder: Path) -> list[Path]:
    """Write a schema for each kind, and return their paths."""
    files = {kind: Destination(folder / f"{kind}.json", made=_is_own_schema) for kind in SINGULAR}
    for file in files.values():
        file.check()
    for kind, file in files.items():
        file.write(json_text(json_schema(kind)).encode())
    return [file.path for file in files.values()]


def _is_own_schema(path: Path) -> bool:
    return "The version of this file format." in str(recorded(path, "properties").get("schema"))


def keys_in_markdown() -> str:
    """The reference page's sections on files."""
    lines = ["## Files", "", ", ".join(f"[`{kind}s/`](#{kind}snameyaml)" for kind in SINGULAR)]
    for kind in SINGULAR:
        schema = json_schema(kind)
        lines += ["", f"### {kind}s/NAME.yaml", "", _one_line(schema["description"]), ""]
        lines += ["| key | type | default | meaning |", "|---|---|---|---|"]
        lines += _rows(schema, schema.get("$defs", {}), "")
    return "\n".join(lines) + "\n"


def _rows(schema: Schema, definitions: Schema, prefix: str) -> list[str]:
    rows = []
    for key, field in schema["properties"].items():
        default, nested = field.get("default"), _nested(field, definitions)
        if key in schema.get("required", ()):
            shown = "required"
        elif nested or default in (None, "", [], {}):
            shown = ""
        else:
            shown = f"`{json.dumps(default)}`"
        meaning = _one_line(field.get("description", ""))
        rows.append(f"| `{prefix}{key}` | {_type(field, definitions)} | {shown} | {meaning} |")
        if nested:
            rows += _rows(nested[1], definitions, f"{prefix}{key}{nested[0]}.")
    return rows


def _nested(field: Schema, definitions: Schema) -> tuple[str, Schema] | None:
    """The section inside a field, and how its keys are reached."""
    if "$ref" in field:
        section = definitions[field["$ref"].rsplit("/", 1)[-1]]
        return ("", section) if "properties" in section else None
    inner = [("", option) for option in field.get("anyOf", ())]
    inner += [("[]", field.get("items")), (".NAME", field.get("additionalProperties"))]
    for step, option in inner:
        if isinstance(option, dict) and (found := _nested(option, definitions)):
            return step + found[0], found[1]
    return None


def _type(field: Schema, definitions: Schema) -> str:
    if "$ref" in field:
        return _type(definitions[field["$ref"].rsplit("/", 1)[-1]], definitions)
    if "anyOf" in field:
        return " or ".join(_type(o, definitions) for o in field["anyOf"] if o.get("type") != "null")
    if values := field.get("enum") or ([field["const"]] if "const" in field else None):
        return ", ".join(f"`{value}`" for value in values)
    if field.get("type") == "array":
        return f"list of {_type(field['items'], definitions)}" if "items" in field else "list"
    kinds = field.get("type", "any")
    return " or ".join(
        _PLAIN_NAMES.get(kind, kind) for kind in ([kinds] if isinstance(kinds, str) else kinds)
    )


def _one_line(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")
