"""The `shell` command."""

from invoke.context import Context
from invoke.exceptions import Exit

from opkiln.commands.support import command, open_shop


@command(
    examples=["--recipe classifier --target linux-armv7", "--container tf-2.14.1 --run 'python --version'"],
    recipe="The recipe's name. Default: the project's first.",
    target="The target's name. Default: the recipe's first.",
    container="Enter this container, with the project read-only at /project, instead of a build's.",
    run="Run this shell command instead of an interactive shell.",
)
def shell(
    _: Context,
    recipe: str | None = None,
    target: str | None = None,
    container: str | None = None,
    run: str | None = None,
    engine: str | None = None,
    offline: bool = False,
) -> None:
    """Open a shell in a build's container, with its workspace ready."""
    from opkiln.pipeline.shell import enter_build, enter_container

    with open_shop(engine, offline) as shop:
        if container:
            status = enter_container(container, shop, run)
        else:
            status = enter_build(shop.catalogue.builds(recipe, [target] if target else [])[0], shop, run)
    raise Exit(code=status)
