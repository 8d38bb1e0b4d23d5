"""Open a folder that a build published, in this release or an earlier one."""

from pathlib import Path

from pydantic import ValidationError

from opkiln.catalogue.base import require_known_schema
from opkiln.catalogue.reader import decode, read_bounded
from opkiln.errors import InputError
from opkiln.steps.manifest import MANIFEST, MANIFESTS, Manifest

MOST_BYTES = 16 * 2**20


def published_manifest(folder: Path, mend: str) -> Manifest:
    """The folder's checked manifest. `mend` is the advice where there is none."""
    path = folder / MANIFEST
    if not path.exists():
        raise InputError(f"there is no {MANIFEST} here", where=str(folder), mend=mend)
    text = decode(read_bounded(path, str(path), MOST_BYTES), str(path))
    try:
        manifest = MANIFESTS.validate_json(text, extra="ignore")
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        raise InputError(
            f"this is not a whole manifest ({cause})", where=str(path), mend="restore it from the build"
        ) from None
    require_known_schema(manifest["schema"], str(path))
    return manifest
