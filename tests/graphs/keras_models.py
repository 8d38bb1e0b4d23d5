"""Models from the real wheels, kept in the store so that only the first run pays for them."""

import shutil
from pathlib import Path

from opkiln.containers.jobs import Job, Mount
from opkiln.digests import data_digest, file_digest

MAKER = Path(__file__).with_name("make_models.py")


def keras_models(shop, container, *names, maker=MAKER):
    """The folder that holds the named files, such as "lstm.keras" or "small.h5"."""

    def make(entry):
        with shop.store.workdir() as folder:
            mounts = [Mount(maker.parent, "/tests"), Mount(folder, "/out", writable=True)]
            shop.run(Job(container, ["python", f"/tests/{maker.name}", "/out", *names], mounts))
            shutil.copytree(folder, entry, dirs_exist_ok=True)

    key = data_digest([file_digest(maker), shop.digest(container), names])
    return shop.store.entry("steps", f"test-models-{key[:32]}", make)


def tf1_models(shop):
    return keras_models(shop, "tf-1.14.0", maker=MAKER.with_name("make_tf1_models.py"))
