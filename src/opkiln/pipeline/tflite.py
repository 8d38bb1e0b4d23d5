"""`check` for a .tflite model."""

from pathlib import Path

from opkiln.catalogue.project import Catalogue
from opkiln.drivers.flex.judge import FlexReport, judge
from opkiln.drivers.flex.model import read_tflite
from opkiln.errors import InputError
from opkiln.graphs.read.models import blaming
from opkiln.graphs.support.kernel_index import read_kernel_index
from opkiln.graphs.support.runtime import Runtime
from opkiln.graphs.support.shipped import ShippedKernels
from opkiln.library.selection import Index

FLEX_TENSORFLOW = "2.14.1"


def check_tflite(
    catalogue: Catalogue, path: Path, tensorflow: str | None = None, shipped: ShippedKernels | None = None
) -> FlexReport:
    """Its Flex ops, and whether a library can be built for them; or whether a `shipped` one has them."""
    release = catalogue.release(tensorflow or FLEX_TENSORFLOW)
    index = catalogue.find(release.slim.index) if release.slim and release.slim.flex else None
    if not index:
        cause = f"opkiln cannot build a Flex library from TensorFlow {release.name}"
        raise InputError(cause, where=str(path), mend="leave out --tensorflow")
    with blaming(path):
        return judge(read_tflite(path), Runtime(catalogue, release), Index(read_kernel_index(index)), shipped)
