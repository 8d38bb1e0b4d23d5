"""opkiln from Python. These names are kept stable; the other modules are not a public interface."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from os import PathLike
from pathlib import Path

from opkiln.assist.checking import check_to_the_ops
from opkiln.devices.address import device_at
from opkiln.drivers.flex.model import is_tflite
from opkiln.errors import BuildError, InputError, MachineError, OpkilnError
from opkiln.export.graphdef import Export, export_file
from opkiln.export.request import ModelRequest
from opkiln.graphs.check import Report, check_file
from opkiln.graphs.support.runtime import Runtime
from opkiln.pipeline import execute
from opkiln.pipeline.build import Built, run_builds
from opkiln.pipeline.execute import Planned
from opkiln.pipeline.lock import lock_builds
from opkiln.pipeline.tflite import check_tflite
from opkiln.pipeline.updates import PublishedLibrary, check_on_library
from opkiln.pipeline.verify import Verified, only_build, verify
from opkiln.progress import Reporter
from opkiln.settings import Settings
from opkiln.store.destinations import file_path
from opkiln.workshop import Workshop

__all__ = [
    "BuildError",
    "Built",
    "Export",
    "InputError",
    "MachineError",
    "OpkilnError",
    "Planned",
    "Project",
    "Report",
    "Reporter",
    "Verified",
]

_Path = str | PathLike[str]


class Project:
    """A folder with recipes, or any folder for `check` and `export`. Relative model paths start there.

    Settings come from the OPKILN_* variables, with `engine` and `offline` on top. Nothing is printed unless
    a `reporter` does so.
    """

    def __init__(
        self,
        root: _Path = ".",
        *,
        engine: str | None = None,
        offline: bool = False,
        reporter: Reporter | None = None,
    ) -> None:
        self.root = Path(root).resolve()
        self._settings = Settings.load(engine=engine, offline=offline)
        self._reporter = reporter

    def lock(self, recipe: str | None = None, *, update: bool = False) -> list[str]:
        """Resolve what is not yet pinned. Returns the files written."""
        with self._open() as shop:
            return lock_builds(shop.catalogue.builds(recipe), shop, update=update)

    def plan(self, recipe: str | None = None, targets: Sequence[str] = ()) -> dict[str, list[Planned]]:
        """The steps of each build, by its id, "recipe/target"."""
        with self._open() as shop:
            builds = shop.catalogue.builds(recipe, _names(targets))
            return {build.id: execute.plan(build, shop) for build in builds}

    def build(
        self, recipe: str | None = None, targets: Sequence[str] = (), *, check: bool = True
    ) -> list[Built]:
        """Build and publish every chosen target. Then raise the first failure, unless `check` is off."""
        with self._open() as shop:
            outcomes = run_builds(shop.catalogue.builds(recipe, _names(targets)), shop)
        for built in outcomes:
            if check and built.error:
                raise built.error
        return outcomes

    def check(
        self,
        model: _Path,
        tensorflow: str | None = None,
        *,
        target: str | None = None,
        inputs: Sequence[str] = (),
        outputs: Sequence[str] = (),
        signatures: Sequence[str] = (),
        library: _Path | None = None,
        make_graph: bool = False,
    ) -> Report:
        """Every reason why the model will not run there, as `runs`, `fixable` and `findings`.

        `library` is a published folder, in place of `tensorflow`. `ops_to_add` says what it lacks.
        With `make_graph`, a Keras file's ops are judged too, for which a container makes its graph.
        """
        inputs, outputs, signatures = _names(inputs), _names(outputs), _names(signatures)
        with self._open() as shop:
            if library is not None:
                shipped = PublishedLibrary.open(shop, self.root / library, tensorflow, target)
                return check_on_library(shipped, self.root / model, inputs, outputs, signatures)
            if is_tflite(self.root / model):
                return check_tflite(shop.catalogue, self.root / model, tensorflow)
            if tensorflow is None:
                raise InputError("there is nothing to check against", mend="give `tensorflow` or `library`")
            runtime = Runtime.named(shop.catalogue, tensorflow, target)
            if make_graph:
                return check_to_the_ops(shop, self.root / model, runtime, inputs, outputs, signatures)
            return check_file(self.root / model, runtime, inputs, outputs, signatures)

    def export(
        self,
        model: _Path,
        tensorflow: str,
        to: _Path,
        *,
        target: str | None = None,
        inputs: Sequence[str] = (),
        outputs: Sequence[str] = (),
        samples: _Path | None = None,
        producer: str | None = None,
        precision: str = "fp32",
        tolerance: float | None = None,
        signatures: Sequence[str] = (),
    ) -> Export:
        """Write a graph that is proven on that TensorFlow, or raise BuildError.

        With the `precision` fp16 or int8, its error must be within `tolerance`, and is in `narrowing.errors`.
        """
        with self._open() as shop:
            runtime = Runtime.named(shop.catalogue, tensorflow, target)
            arrays = self.root / samples if samples else None
            request = ModelRequest(
                self.root / model,
                producer,
                _names(inputs),
                _names(outputs),
                arrays,
                precision,
                tolerance=tolerance,
                signatures=_names(signatures),
            )
            return export_file(shop, request, runtime, self.root / file_path(to))

    def verify(
        self, recipe: str | None = None, target: str | None = None, *, device: str, timeout: float = 600
    ) -> Verified:
        """Prove a published build on "adb", "adb:SERIAL" or "ssh://HOST". See `passed` and `checks`."""
        with self._open() as shop:
            return verify(only_build(shop.catalogue, recipe, target), shop, device_at(device, timeout))

    def _open(self) -> AbstractContextManager[Workshop]:
        return Workshop.open(self.root, self._settings, self._reporter)


def _names(given: Sequence[str]) -> Sequence[str]:
    """Take a lone name as a list of one, and not as its letters."""
    return [given] if isinstance(given, str) else given
