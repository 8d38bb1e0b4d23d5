"""The `render` command."""

from pathlib import Path

from invoke.context import Context

from opkiln.commands.support import command, open_catalogue, required
from opkiln.progress import for_stderr


@command(
    examples=["--recipe classifier --target linux-armv7 --to workspace"],
    recipe="The recipe's name. Required.",
    target="The target's name. Required.",
    to="The folder to write into. Required.",
)
def render(_: Context, recipe: str | None = None, target: str | None = None, to: str | None = None) -> None:
    """Write WORKSPACE, .bazelrc and commands.txt. Needs no lock, download or container."""
    from opkiln.drivers.table import driver_for
    from opkiln.pipeline.render import write_rendered

    folder = Path(required(to, "--to"))
    build = open_catalogue().build(required(recipe, "--recipe"), required(target, "--target"))
    texts = driver_for(build).render(build)
    for copy in write_rendered(folder, texts):
        for_stderr().warn(f"an earlier file may hold edits of yours; it is now {copy}")
    for name in texts:
        print(folder / name)
