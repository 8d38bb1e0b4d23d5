"""The `gc` command."""

from dataclasses import asdict
from pathlib import Path

from invoke.context import Context

from opkiln.commands.support import command, open_shop, print_json
from opkiln.errors import InputError
from opkiln.units import parse_size, size


@command(examples=["--max-size 5GB"], max_size="The size to trim to, such as 500MB or 0. Default: 20GB.")
def gc(_: Context, max_size: str = "20GB", json: bool = False) -> None:
    """Trim the cache to a size. Safe while builds run."""
    from opkiln.store.gc import trim

    try:
        limit = parse_size(max_size)
    except ValueError as error:
        raise InputError(str(error), mend="correct --max-size") from None
    with open_shop(root=Path.cwd()) as shop:
        trimmed = trim(shop.store, limit)
    if json:
        print_json(asdict(trimmed))
        return
    print(f"{shop.store.root}: {size(trimmed.before)} -> {size(trimmed.after)}")
    if trimmed.in_use:
        print(f"{size(trimmed.in_use)} is in use by a running build and was kept")
