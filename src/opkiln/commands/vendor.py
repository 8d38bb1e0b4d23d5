"""The `vendor` command."""

import shlex
from pathlib import Path

from invoke.context import Context

from opkiln import units
from opkiln.commands.support import command, open_shop, required


@command(
    examples=["--recipe classifier --target linux-armv7 --to bundle"],
    repeated=["target"],
    to="The bundle's folder. An existing bundle is added to. Required.",
    with_opkiln="Also keep this opkiln and its dependencies, as wheels.",
)
def vendor(
    _: Context,
    to: str | None = None,
    recipe: str | None = None,
    target: list[str] | None = None,
    with_opkiln: bool = False,
    offline: bool = False,
) -> None:
    """Gather every download of some builds into a bundle, for `build --offline`."""
    from opkiln.pipeline import vendor as pipeline
    from opkiln.pipeline.wheelhouse import PYTHON, wheelhouse_of, write_wheelhouse

    bundle = Path(required(to, "--to"))
    wheels = wheelhouse_of(bundle)
    if with_opkiln:
        wheels.check()
    with open_shop(offline=offline) as shop:
        files = pipeline.vendor(shop.catalogue.builds(recipe, target or ()), shop, bundle)
        print(f"{bundle}: {len(files)} files, {units.size(sum(file.stat().st_size for file in files))}")
        if with_opkiln:
            write_wheelhouse(shop.store, wheels)
            links = shlex.quote(f"--find-links={wheels.path}")
            print(f"to install: python{PYTHON} -m pip install --no-index {links} opkiln")
    print(f"to build: OPKILN_BUNDLE={shlex.quote(str(bundle))} opkiln build --offline")
