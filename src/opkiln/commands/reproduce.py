"""The `reproduce` command."""

from dataclasses import asdict

from invoke.context import Context
from invoke.exceptions import Exit

from opkiln.commands.support import command, from_here, open_shop, print_json


@command(examples=["--recipe classifier --target linux-armv7"], repeated=["target"])
def reproduce(
    _: Context,
    recipe: str | None = None,
    target: list[str] | None = None,
    engine: str | None = None,
    offline: bool = False,
    json: bool = False,
) -> None:
    """Build again with every cache off, and compare with dist/ byte for byte."""
    from opkiln.pipeline import reproduce as pipeline
    from opkiln.pipeline.package import DESCRIPTIONS

    results = []
    with open_shop(engine, offline) as shop:
        for build in shop.catalogue.builds(recipe, target or ()):
            results.append(result := pipeline.reproduce(build, shop))
            if json:
                continue
            if not result.differences:
                print(f"{build.id}: reproduced; all {result.files} files are identical")
                continue
            kept = from_here(shop.catalogue.dist / pipeline.KEPT / build.id)
            print(f"{build.id}: not reproduced; the second build is in {kept}/")
            causes = [d for d in result.differences if d.file not in DESCRIPTIONS] or result.differences
            for difference in causes:
                print(f"  {difference.file}", *(f"    {place}" for place in difference.places), sep="\n")
            if others := [d.file for d in result.differences if d not in causes]:
                print(f"  so these differ too: {', '.join(others)}")
    if json:
        print_json({"builds": [asdict(result) | {"identical": not result.differences} for result in results]})
    if any(result.differences for result in results):
        raise Exit(code=1)
