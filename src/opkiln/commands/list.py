"""The `list` command."""

from invoke.context import Context

from opkiln.commands.support import command, open_catalogue, print_json, print_table


@command("list", examples=["", "--json"])
def list_catalogue(_: Context, json: bool = False) -> None:
    """List recipes, targets and releases, with the evidence for each pair."""
    from opkiln.drivers.table import driver_for

    catalogue = open_catalogue()
    builds = [
        {
            "recipe": name,
            "target": build.target.name,
            "tensorflow": build.release.name,
            "driver": build.driver,
            "evidence": driver_for(build).evidence(build),
        }
        for name in catalogue.files("recipes")
        for build in catalogue.builds(name)
    ]
    targets = [
        {"target": name, "description": catalogue.target(name).description}
        for name in catalogue.files("targets")
    ]
    releases = [
        {"release": name, "description": catalogue.release(name).description}
        for name in catalogue.files("releases")
    ]
    if json:
        print_json({"builds": builds, "targets": targets, "releases": releases})
        return
    for rows in filter(None, (builds, targets, releases)):
        print_table([[heading.upper() for heading in rows[0]], *(list(row.values()) for row in rows)])
        print()
