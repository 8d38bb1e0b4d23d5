"""What this machine can build, and how to mend the rest."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from opkiln import units
from opkiln.bazel.capacity import Capacity
from opkiln.catalogue.project import Build
from opkiln.catalogue.recipe import FILE_KEYS
from opkiln.containers import cpu
from opkiln.drivers.table import driver_for
from opkiln.errors import MachineError, OpkilnError, from_os_error
from opkiln.pipeline.execute import steps_of
from opkiln.store.sources import bases, without_secrets
from opkiln.workshop import Workshop

NEEDED_SPACE = 8 * 10**9


@dataclass(frozen=True)
class Diagnosis:
    subject: str
    ok: bool
    detail: str
    mend: str | None = None


def examine_machine(shop: Workshop) -> list[Diagnosis]:
    diagnoses = [
        _diagnose("cache", partial(_cache, shop)),
        _diagnose("downloads", partial(_downloads, shop)),
        engine := _diagnose("engine", partial(_engine, shop)),
    ]
    return [*diagnoses, _diagnose("cpu", partial(_cpu, shop))] if engine.ok else diagnoses


def examine_builds(shop: Workshop, recipe: str | None, machine_ok: bool) -> list[Diagnosis]:
    """Diagnose the builds of one recipe, or of the project's own, or else of the built-in ones."""
    catalogue = shop.catalogue
    diagnoses = []
    for name in [recipe] if recipe else catalogue.files("recipes", own=True) or catalogue.files("recipes"):
        try:
            builds = catalogue.builds(name)
        except OpkilnError as error:
            diagnoses.append(_failed(name, error))
        else:
            diagnoses += [_diagnose(build.id, partial(_build, build, shop, machine_ok)) for build in builds]
    return diagnoses


def _diagnose(subject: str, examine: Callable[[], str]) -> Diagnosis:
    try:
        return Diagnosis(subject, True, examine())
    except OpkilnError as error:
        return _failed(subject, error)
    except OSError as error:
        return _failed(subject, from_os_error(error))


def _failed(subject: str, error: OpkilnError) -> Diagnosis:
    return Diagnosis(
        subject, False, f"{error.where}: {error.message}" if error.where else error.message, error.mend
    )


def _cache(shop: Workshop) -> str:
    free = shutil.disk_usage(shop.store.scratch).free
    detail = f"{shop.store.root} has {units.size(free)} free"
    if free < NEEDED_SPACE:
        raise MachineError(
            f"{detail}, and a first build needs about {units.size(NEEDED_SPACE)}",
            mend="run `opkiln gc --max-size 0`, or move the cache with OPKILN_CACHE",
        )
    return detail


def _downloads(shop: Workshop) -> str:
    settings = shop.settings
    if settings.bundle and not (settings.bundle / "blobs").is_dir():
        raise MachineError(
            f"{settings.bundle} is not a bundle", mend="make one with `opkiln vendor --to DIR`"
        )
    if settings.offline:
        return "offline: only the cache" + (" and the bundle are used" if settings.bundle else " is used")
    then = "" if "debian" in settings.mirrors else ", or else from the slow snapshot archive"
    mirror = without_secrets(bases("debian", settings)[0])
    return f"Debian packages come from {mirror}{then}; the network is not tested"


def _engine(shop: Workshop) -> str:
    jobs = Capacity.under(shop.engine).jobs(shop.settings.jobs)
    return f"{shop.engine.name} runs jobs, and has room for {jobs} compiler(s) at a time"


def _cpu(shop: Workshop) -> str:
    try:
        shop.tree(cpu.CONTAINER)
    except MachineError as error:  # No build needs that container, so a bundle does not hold it.
        return f"not tested: {error.message}"
    avx = cpu.has_avx(cpu.CONTAINER, shop.run)
    if avx is False:
        raise cpu.no_avx()
    return "jobs have AVX, which TensorFlow's wheels need" if avx else "not tested: glibc does not say"


def _build(build: Build, shop: Workshop, machine_ok: bool) -> str:
    driver = driver_for(build)
    for model in build.recipe.models:
        for key in FILE_KEYS:
            build.model_file(model, key)
        build.labels(model)
    driver.preflight(build, shop)
    steps_of(build, shop)
    if not machine_ok:
        raise MachineError("its files are in order, but this machine is not ready")
    return f"ready (evidence: {driver.evidence(build)})"
