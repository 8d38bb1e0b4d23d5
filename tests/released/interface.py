"""What users may rely on in the opkiln that is installed, as lines of text.

python tests/released/interface.py > tests/released/RELEASE/interface.txt
"""

import dataclasses
import inspect
import json
import typing

from opkiln import api
from opkiln.assist.schemas import json_schema
from opkiln.tasks import namespace

FOR_OPKILN_ITSELF = ("note", "refused")
"""Methods by which opkiln puts a result together."""


def commands():
    for context in namespace.to_contexts():
        yield f"command {context.name}"
        for flag, argument in context.flags.items():
            yield f"flag {context.name} {flag}"
            if argument.takes_value:
                yield f"flag {context.name} {flag} VALUE"
            if argument.kind is list:
                yield f"flag {context.name} {flag} VALUE..."
            elif argument.default:
                yield f"flag {context.name} {flag} defaults to {argument.default}"


def keys(schema, definitions, path):
    """Each key of a YAML file, with its default and its choices."""
    if "$ref" in schema:
        yield from keys(definitions[schema["$ref"].rsplit("/", 1)[-1]], definitions, path)
    for choice in schema.get("enum", ()):
        yield f"key {path} may be {choice}"
    for name, field in schema.get("properties", {}).items():
        yield f"key {path}.{name}"
        if name not in schema.get("required", ()):
            yield f"key {path}.{name} is optional"
        if isinstance(field.get("default"), str | int | float):
            yield f"key {path}.{name} defaults to {json.dumps(field['default'])}"
        yield from keys(field, definitions, f"{path}.{name}")
    for inner in (*schema.get("anyOf", ()), schema.get("items"), schema.get("additionalProperties")):
        if isinstance(inner, dict):
            yield from keys(inner, definitions, path)


def parameters(function, path):
    position = 0
    for name, parameter in inspect.signature(function).parameters.items():
        if name == "self":
            continue
        yield f"api {path}({name}=)"
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            position += 1
            yield f"api {path}({name}=) is argument {position}"
        if parameter.default is not parameter.empty:
            yield f"api {path}({name}=) defaults to {parameter.default!r}"


def attributes(cls, path):
    """A class's public attributes, and those of the results that its fields hold."""
    hints = typing.get_type_hints(cls) if dataclasses.is_dataclass(cls) else {}
    for name in {*hints, *dir(cls)} - set(dir(Exception)):
        if name.startswith("_") or name in FOR_OPKILN_ITSELF:
            continue
        yield f"api {path}.{name}"
        if inspect.isfunction(method := getattr(cls, name, None)):
            yield from parameters(method, f"{path}.{name}")
        for inner in (hints.get(name), *typing.get_args(hints.get(name))):
            if dataclasses.is_dataclass(inner):
                yield from attributes(inner, f"{path}.{name}")


def describe():
    lines = set(commands())
    for kind in ("recipe", "target", "release", "container"):
        schema = json_schema(kind)
        lines |= set(keys(schema, schema.get("$defs", {}), kind))
    for name in api.__all__:
        cls = getattr(api, name)
        lines |= {f"api {name}", *attributes(cls, name)}
        if issubclass(cls, api.OpkilnError):
            lines |= {f"api {name} exits with {cls.exit_code}", *parameters(cls, name)}
            lines |= {f"api {name}.{attribute}" for attribute in vars(cls("message"))}
    return lines | set(parameters(api.Project, "Project"))


if __name__ == "__main__":
    print(*sorted(describe()), sep="\n")
