"""The `image` command."""

from pathlib import Path

from invoke.context import Context

from opkiln.commands.support import command, open_shop, required


@command(container="The container's name.", to="The tar file to write.")
def image(_: Context, container: str | None = None, to: str | None = None, offline: bool = False) -> None:
    """Save a locked container as an OCI image, which `docker load` also reads."""
    from opkiln.containers.image import image_name, write_image
    from opkiln.containers.jobs import ENVIRONMENT
    from opkiln.store.files import writing

    name, path = required(container, "--container"), Path(required(to, "--to"))
    with open_shop(offline=offline) as shop, writing(path) as file:
        tree, env = shop.tree(name), ENVIRONMENT | shop.catalogue.container(name).env
        identity = write_image(tree, env, file)
    print(f"{path}  {image_name(tree, env)}  {identity}")
