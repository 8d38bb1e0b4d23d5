"""The `doctor` command."""

from dataclasses import asdict

from invoke.context import Context
from invoke.exceptions import Exit

from opkiln.commands.support import command, open_shop, print_json
from opkiln.errors import MachineError


@command(examples=["", "--recipe classifier"], recipe="Look only at this recipe.")
def doctor(
    _: Context,
    recipe: str | None = None,
    engine: str | None = None,
    offline: bool = False,
    json: bool = False,
) -> None:
    """Say what this machine can build, and how to mend the rest."""
    from opkiln.assist.doctor import examine_builds, examine_machine

    with open_shop(engine, offline) as shop:
        if recipe:
            shop.catalogue.recipe(recipe)
        machine = examine_machine(shop)
        ready = all(diagnosis.ok for diagnosis in machine)
        builds = examine_builds(shop, recipe, ready)
    if json:
        print_json({"machine": [asdict(d) for d in machine], "builds": [asdict(d) for d in builds]})
    else:
        width = max(len(diagnosis.subject) for diagnosis in machine + builds)
        for diagnosis in machine + builds:
            print(f"{'ok' if diagnosis.ok else 'NO'}  {diagnosis.subject:{width}}  {diagnosis.detail}")
            if diagnosis.mend:
                print(f"    {'':{width}}  mend: {diagnosis.mend}")
    if not ready:
        raise Exit(code=MachineError.exit_code)
