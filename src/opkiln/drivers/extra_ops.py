"""A recipe's list of `ops`, for runtimes whose kernels TensorFlow's own mobile build chooses."""

from opkiln.catalogue.project import Cell
from opkiln.errors import InputError, suggest


def check_extra_ops(cell: Cell) -> None:
    """Such a build cannot add a kernel, so an op that it lacks would fail only on the phone."""
    if isinstance(cell.recipe.ops, str):
        return
    from opkiln.graphs.runtime import Runtime

    runtime = Runtime(cell.catalogue, cell.release, cell.target)
    for index, op in enumerate(cell.recipe.ops):
        if not runtime.kernels(op):
            known = [name for name in runtime.table.kernels if runtime.kernels(name)]
            raise InputError(
                f'{runtime.name} has no kernel for "{op}"',
                where=cell.recipe.where("ops", index),
                mend="remove it" if op in runtime.table else suggest(op, known),
            )
