"""The ops and dtypes that a recipe asks of its library."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from opkiln.catalogue.project import Build
from opkiln.catalogue.slim import SlimRelease
from opkiln.errors import InputError, suggest
from opkiln.graphs.support.kernel_index import read_kernel_index
from opkiln.library.selection import Index, Uses


def index_of(build: Build, release: SlimRelease) -> Index:
    if path := build.catalogue.find(release.index):
        return Index(read_kernel_index(path))
    raise InputError(
        f"there is no index {release.index}",
        where=build.release.where("slim", "index"),
        mend=f"write it with `opkiln index --tensorflow {build.release.name}`",
    )


def joined(models: Iterable[Mapping[str, Sequence[dict[str, str]]]]) -> Uses:
    """Of several models, in an order that depends on none of them."""
    uses: dict[str, list[dict[str, str]]] = {}
    for model in models:
        for op, variants in model.items():
            known = uses.setdefault(op, [])
            known += [attrs for attrs in variants or [{}] if attrs not in known]
    return {op: sorted(uses[op], key=lambda attrs: sorted(attrs.items())) for op in sorted(uses)}


def extra_ops(build: Build, index: Index, release: SlimRelease, own: Collection[str] = ()) -> Uses:
    """Those of the recipe's `ops`, each for every dtype. `own` are its custom ops."""
    extra: Sequence[str] = build.recipe.ops
    if extra == "models":
        extra = ()
    elif extra == "all":
        extra = [*index.ops, *release.brings]
    for number, op in enumerate(extra):
        if op not in index.definitions and op not in own:
            near = suggest(op, index.ops)
            raise InputError(
                f'TensorFlow {build.release.name} has no portable op "{op}"',
                where=build.recipe.where("ops", number),
                mend=near if near.endswith("?") else "remove it from `ops`",
            )
    if not build.recipe.models and not extra and not own:
        raise InputError(
            "the library would hold no ops", where=build.recipe.where("models"), mend="add `models` or `ops`"
        )
    return dict.fromkeys(extra)
