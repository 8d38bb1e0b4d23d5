"""The `index` command."""

from invoke.context import Context

from opkiln.commands.support import command, open_shop, required


@command(tensorflow="The release's name.")
def index(_: Context, tensorflow: str | None = None, engine: str | None = None) -> None:
    """Find again which source files each op of a release needs. The first run takes 30 CPU minutes."""
    from opkiln.drivers.slim.indexing import index_text, listed_files, make_index
    from opkiln.store.files import write_whole

    with open_shop(engine) as shop:
        release = shop.catalogue.release(required(tensorflow, "--tensorflow"))
        made = make_index(shop, release, listed_files(shop, release))
        assert release.slim
        write_whole(shop.catalogue.root / release.slim.index, index_text(made).encode())
    print(f"wrote {release.slim.index}: {len(made['kernels'])} ops have kernels")
