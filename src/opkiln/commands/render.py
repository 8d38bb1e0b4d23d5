"""The `render` command."""

from pathlib import Path

from invoke.context import Context

from opkiln.commands.support import command, required
from opkiln.errors import InputError


@command(recipe="The recipe's name.", target="The target's name.", to="The folder to write into.")
def render(_: Context, recipe: str | None = None, target: str | None = None, to: str | None = None) -> None:
    """Write WORKSPACE, .bazelrc and commands.txt. Needs no lock, download or container."""
    from opkiln.catalogue.project import Catalogue
    from opkiln.drivers.table import driver_for
    from opkiln.store.files import write_whole

    folder = Path(required(to, "--to"))
    build = Catalogue(Path.cwd()).build(required(recipe, "--recipe"), required(target, "--target"))
    workspace = folder / "WORKSPACE"
    if workspace.is_file() and b"# Added by opkiln" not in workspace.read_bytes():
        mend = "render into another folder, and copy over what you need"
        raise InputError(
            "opkiln did not write this file, and would overwrite it", where=str(workspace), mend=mend
        )
    for name, text in driver_for(build).render(build).items():
        write_whole(folder / name, text.encode())
        print(folder / name)
