"""Makes each model once, in the store: as a SavedModel for opkiln, and converted for the peers."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.hub import MAKER, hub_files
from opkiln.containers.jobs import Job, Mount
from opkiln.digests import data_digest, file_digest
from opkiln.resources import DATA
from opkiln.workshop import Workshop

INSIDE = Path(__file__).with_name("inside")
CORE = ("mobilenetv2", "resnet50", "transformer", "lstm", "digits")
NETWORKS = (*CORE, "minilm", "efficientnetb0", "unet", "gru", "dscnn", "mobilenetv3small")

_DIGITS = DATA / "models/digits/digits.pb"
#: By the Sentence Transformers project, under Apache-2.0.
_MINILM = "sentence-transformers/all-MiniLM-L6-v2"
_MINILM_REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
_MINILM_FILES = {
    "config.json": "953f9c0d463486b10a6871cc2fd59f223b2c70184f49815e7efbcab5d8908b41",
    "model.safetensors": "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
}


def saved(shop: Workshop, network: str) -> Path:
    """A folder with saved_model/ and sample.npz."""
    return _made(shop, "save.py", network)


def converted(shop: Workshop, network: str, precision: str = "fp32") -> Path:
    """A folder with model.tflite and, for fp32, model.onnx."""
    return _made(shop, "convert.py", network, precision)


def _made(shop: Workshop, script: str, network: str, *more: str) -> Path:
    def make(folder: Path) -> None:
        with shop.reporter.step(f"{Path(script).stem} {network}"):
            mounts = [Mount(INSIDE, "/inside"), Mount(folder, "/out", writable=True), *_given(shop, network)]
            argv = ["python", f"/inside/{script}", network, *more]
            shop.run(Job(MAKER, argv, mounts, {"TF_CPP_MIN_LOG_LEVEL": "2"}, cwd="/out"), title=script)

    files = [file_digest(path) for path in (INSIDE / script, INSIDE / "networks.py", _DIGITS)]
    key = data_digest([files, _MINILM_FILES, shop.digest(MAKER), network, more])[:32]
    return shop.store.entry("steps", f"bench-{key}", make)


def _given(shop: Workshop, network: str) -> Sequence[Mount]:
    """The files of the trained networks."""
    if network == "digits":
        return [Mount(_DIGITS, "/given/digits.pb")]
    if network == "minilm":
        return hub_files(shop, _MINILM, _MINILM_REVISION, _MINILM_FILES)
    return []
