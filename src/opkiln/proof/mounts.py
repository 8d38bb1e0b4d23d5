"""Show a model's files to a container, also where they are symbolic links."""

import glob
from collections.abc import Iterable
from pathlib import Path

from opkiln.containers.jobs import Mount

MODEL = "/model"


def model_mounts(model: Path, names: Iterable[str]) -> list[Mount]:
    """Mount a model's file or folder. `names` are the files that are read in it, or prefixes of them.

    A link leads nowhere inside a container, and Hugging Face's cache and Bazel's trees are made of links.
    The files are then mounted one by one, and nothing else of the folders that they lie in.
    """
    root = model.resolve()
    files = {file for name in names for file in root.glob(f"{glob.escape(name)}*") if file.is_file()}
    if all(file.resolve() == file for file in files):
        return [Mount(root, MODEL)]
    return [Mount(file.resolve(), f"{MODEL}/{file.relative_to(root)}") for file in sorted(files)]
