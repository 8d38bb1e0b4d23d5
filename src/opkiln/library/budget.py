"""The size that a recipe allows its library."""

from pathlib import Path

from opkiln.catalogue.project import Build
from opkiln.errors import BuildError, InputError, suggest
from opkiln.units import size


def budget_of(build: Build) -> int | None:
    if name := min(build.recipe.library.size_budgets.keys() - set(build.recipe.targets), default=None):
        raise InputError(
            f'there is a budget for "{name}", which is not among the recipe\'s targets',
            where=build.recipe.where("library", "size_budgets", name),
            mend=suggest(name, build.recipe.targets),
        )
    return build.recipe.library.size_budgets.get(build.target.name, build.recipe.library.size_budget)


def within_budget(build: Build, library: Path, by_op: dict[str, int]) -> list[str]:
    budget, total = budget_of(build), library.stat().st_size
    if budget is None:
        return []
    if total <= budget:
        return [f"{total:,} bytes, within the budget of {budget:,}"]
    own = build.target.name in build.recipe.library.size_budgets
    largest = sorted(by_op, key=lambda op: -by_op[op])[:5]
    raise BuildError(
        f"{library.name} is {total:,} bytes, which is {total - budget:,} over the size budget of {budget:,}",
        where=build.recipe.where(
            "library", *(("size_budgets", build.target.name) if own else ("size_budget",))
        ),
        log=[f"{size(by_op[op]):>10}  {op}" for op in largest],
        mend="raise the budget, or cut these ops out of the models"
        + ("" if build.recipe.litert_version else ", or set `api: minimal`"),
    )
