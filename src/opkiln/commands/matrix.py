"""The `matrix` and `cache-key` commands."""

import json as jsonlib

from invoke.context import Context

from opkiln.commands.support import command, open_shop, required
from opkiln.errors import InputError, suggest

FORMATS = ("github", "gitlab")


@command(
    examples=["--os linux --since origin/main"],
    repeated=["target", "os"],
    os="Keep only targets of this operating system; may be repeated.",
    since="Keep only the builds whose inputs changed since this git revision.",
    format="github (the default) for a matrix, or gitlab for a child pipeline.",
    json="Accepted for symmetry: the output is always JSON.",
)
def matrix(
    _: Context,
    recipe: str | None = None,
    target: list[str] | None = None,
    os: list[str] | None = None,
    since: str | None = None,
    format: str = "github",
    json: bool = False,
) -> None:
    """Print the project's builds as a CI matrix."""
    from typing import get_args

    from opkiln.catalogue.target import Os
    from opkiln.pipeline.matrix import changed_builds, gitlab_pipeline

    for flag, values, known in (("--format", [format], FORMATS), ("--os", os or [], get_args(Os))):
        if wrong := [value for value in values if value not in known]:
            raise InputError(f'{flag} cannot be "{wrong[0]}"', mend=suggest(wrong[0], known))
    with open_shop() as shop:
        builds = [
            build for build in shop.catalogue.builds(recipe, target or ()) if not os or build.target.os in os
        ]
        builds = changed_builds(builds, since or "", shop.catalogue.root)
        rows = [{"recipe": b.recipe.name, "target": b.target.name, "runner": b.target.runner} for b in builds]
        print(jsonlib.dumps(gitlab_pipeline(builds, shop) if format == "gitlab" else {"include": rows}))


@command(
    examples=["--recipe classifier --target linux-armv7"],
    recipe="The recipe's name. Required.",
    target="The target's name. Required.",
)
def cache_key(_: Context, recipe: str | None = None, target: str | None = None) -> None:
    """Print the key under which CI should cache the store for one build."""
    from opkiln.pipeline import matrix as pipeline

    with open_shop() as shop:
        build = shop.catalogue.build(required(recipe, "--recipe"), required(target, "--target"))
        print(pipeline.cache_key(build, shop))
