"""A recipe's list of `ops`, for runtimes whose kernels TensorFlow's own mobile build chooses."""

from opkiln.catalogue.project import Build
from opkiln.errors import InputError, suggest
from opkiln.graphs.support.runtime import Runtime


def check_extra_ops(build: Build) -> None:
    """Refuse a listed op that the runtime lacks, since such a build cannot add a kernel."""
    if isinstance(build.recipe.ops, str):
        return
    runtime = Runtime(build.catalogue, build.release, build.target)
    for index, op in enumerate(build.recipe.ops):
        if not runtime.kernels(op):
            known = [name for name in runtime.table.kernels if runtime.kernels(name)]
            raise InputError(
                f'{runtime.name} has no kernel for "{op}"',
                where=build.recipe.where("ops", index),
                mend="remove it" if op in runtime.table else suggest(op, known),
            )
