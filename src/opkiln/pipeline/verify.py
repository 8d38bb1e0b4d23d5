"""Prove a published build on the user's own device, and time it there. Nothing in dist/ is written."""

import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from opkiln.catalogue.project import Build, Catalogue
from opkiln.devices.base import Device, Unreachable
from opkiln.digests import file_digest
from opkiln.errors import BuildError, InputError, OpkilnError, some
from opkiln.pipeline.execute import execute, steps_of
from opkiln.pipeline.package import manifest_inputs
from opkiln.pipeline.published import published_manifest
from opkiln.pipeline.vendor import as_bundled
from opkiln.platforms.base import DEMO, LIBRARY
from opkiln.platforms.elf import read_facts
from opkiln.platforms.gpu_use import GpuUse, gpu_use
from opkiln.platforms.on_device import Bench, DeviceRunner, Timing
from opkiln.platforms.table import PLATFORMS
from opkiln.steps.custom_ops import CUSTOM_OPS
from opkiln.steps.exported import Exported, export_names
from opkiln.steps.inputs import Account
from opkiln.steps.manifest import Manifest
from opkiln.steps.step import Results
from opkiln.workshop import Workshop

GPU_MODES = ("off", "auto", "force")


@dataclass
class Check:
    name: str
    seconds: float = 0.0
    failure: OpkilnError | None = None
    model: str | None = None
    gpu_mode: str | None = None
    max_abs_error: float | None = None
    """The largest difference from the answers of the build's proof."""
    timing: Timing | None = None
    gpu: GpuUse | None = None


@dataclass
class Verified:
    """The checks of one build on one device, as far as they could be made."""

    id: str
    device: str
    system: str | None = None
    """What the device is."""
    checks: list[Check] = field(default_factory=list)

    @property
    def failures(self) -> list[OpkilnError]:
        return [check.failure for check in self.checks if check.failure]

    @property
    def passed(self) -> bool:
        return not self.failures

    @contextmanager
    def checking(self, check: Check) -> Iterator[None]:
        """Note the block's time and failure. Only the loss of the device goes further."""
        self.checks.append(check)
        start = time.monotonic()
        try:
            yield
        except OpkilnError as failure:
            check.failure = failure
            if isinstance(failure, Unreachable):
                raise
        finally:
            check.seconds = time.monotonic() - start


def only_build(catalogue: Catalogue, recipe: str | None, target: str | None) -> Build:
    build, *others = catalogue.builds(recipe, [target] if target else ())
    if others:
        cause = (
            f"a device verifies one build, and this could be {some([each.id for each in (build, *others)])}"
        )
        raise InputError(cause, mend="name its recipe and its target")
    return build


def verify(asked: Build, shop: Workshop, device: Device) -> Verified:
    build, platform = as_bundled(asked, shop), PLATFORMS.get(asked.target.os)
    if build.driver != "slim" or not platform or not platform.check_device:
        raise InputError(
            f"{build.target.name} has no library that `verify` can start on a device",
            where=build.where,
            mend="name a target for one Linux or Android ABI, of a recipe that builds TensorFlow 2.14.1",
        )
    if not build.recipe.models or not build.recipe.ships_library:
        mend = "give it `models`, and `library` among its `artifacts`"
        raise InputError(
            "the recipe publishes no library with a model to prove", where=build.where, mend=mend
        )
    folder = shop.catalogue.dist / build.id
    manifest = published_manifest(folder, _build_again(build))
    _require_current(build, shop, folder, manifest)
    verified = Verified(build.id, device.name)
    # `checking` has noted a loss.
    with device.session(), suppress(Unreachable):
        with verified.checking(Check("connection")):
            device.connect()
        if not verified.passed:
            return verified
        results = _results(build, shop, manifest)
        library, files = folder / LIBRARY, _models(build, folder, manifest, results)
        demo = (folder if DEMO in manifest["outputs"] else results["library"].path) / DEMO
        if missing := [file.name for file in (library, demo, *files) if not file.is_file()]:
            raise InputError(f"{some(missing)} is missing", where=str(folder), mend=_build_again(build))
        with verified.checking(Check("published files")):
            _require_as_built(folder, manifest, [library, demo, *files], build)
        with verified.checking(Check("system")):
            verified.system = platform.check_device(device, library, demo)
        if verified.system:
            _prove(verified, shop, device, library, demo, files)
    return verified


def _require_current(build: Build, shop: Workshop, folder: Path, manifest: Manifest) -> None:
    """Refuse a build of other models than the project has now, since the right answers come from those."""
    now = manifest_inputs(build, steps_of(build, shop), Account(build.catalogue), shop)["models"]
    if changed := [name for name in now if manifest["inputs"]["models"].get(name) != now[name]]:
        raise _stale(f"the recipe's model {changed[0]}", build, folder)
    if "build_id" not in manifest:
        raise _stale("this opkiln", build, folder)


def _stale(newer: str, build: Build, folder: Path) -> InputError:
    return InputError(f"this build is older than {newer}", where=str(folder), mend=_build_again(build))


def _prove(
    verified: Verified,
    shop: Workshop,
    device: Device,
    library: Path,
    demo: Path,
    files: Mapping[Path, Exported],
) -> None:
    modes = GPU_MODES if "OpkilnGpuSetMode" in read_facts(library).exports else [None]
    with ExitStack() as held:
        with verified.checking(copying := Check("copying")):
            bench = Bench(device, held.enter_context(device.workdir(shop.reporter)))
            bench.push(library)
            bench.push(demo)
        if copying.failure:
            return
        for file, exported in files.items():
            for mode in modes:
                name = f"{file.name}, GPU {mode}" if mode else file.name
                check = Check(name, model=exported.model, gpu_mode=mode)
                runner = DeviceRunner(shop, bench, exported, file, {"OPKILN_GPU": mode} if mode else {})
                with verified.checking(check), shop.reporter.step(f"prove {name} on {device.name}"):
                    proof = exported.prove(runner, "do not ship it for this device")
                    check.max_abs_error, check.gpu = proof.comparison.error, gpu_use(runner.lines)
                    check.timing = runner.measure()


def _results(build: Build, shop: Workshop, manifest: Manifest) -> Results:
    """The exports, which hold the right answers; and the library's step, if its demo was not published."""
    steps = steps_of(build, shop)
    if DEMO in manifest["outputs"]:
        return execute(
            build, shop, [step for step in steps if step.name in (CUSTOM_OPS, *export_names(build))]
        )
    return execute(build, shop, steps[: [step.name for step in steps].index("library") + 1])


def _models(build: Build, folder: Path, manifest: Manifest, results: Results) -> dict[Path, Exported]:
    """Each file to prove. A .kiln with random ops has no seeds, and so no right answers."""
    files = {}
    for model in build.recipe.models:
        exported = Exported.of(results, model)
        graph, packed = exported.graph.name, f"{model}.kiln"
        built = manifest["outputs"].get(graph)
        if built and built["sha256"] != file_digest(exported.graph):
            raise _stale(f"the export of {model}", build, folder)
        files[folder / graph if built else exported.graph] = exported
        if packed in manifest["outputs"] and "random" not in exported.facts:
            files[folder / packed] = exported
    return files


def _require_as_built(folder: Path, manifest: Manifest, files: list[Path], build: Build) -> None:
    published = [file for file in files if file.parent == folder]
    if changed := [f.name for f in published if file_digest(f) != manifest["outputs"][f.name]["sha256"]]:
        raise BuildError(
            f"{some(changed)} was changed after the build", where=str(folder), mend=_build_again(build)
        )


def _build_again(build: Build) -> str:
    return f"run `opkiln build --recipe {build.recipe.name} --target {build.target.name}`"
