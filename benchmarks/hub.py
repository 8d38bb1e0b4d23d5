"""Fetch a pretrained model's files from Hugging Face, by their hashes."""

import os
from collections.abc import Mapping

from opkiln.containers.jobs import Job, Mount
from opkiln.store.sources import Download
from opkiln.workshop import Workshop

#: The container with Transformers.
MAKER = "model-maker"


def hub_files(shop: Workshop, model: str, revision: str, files: Mapping[str, str]) -> list[Mount]:
    """Mounts under /given for `files`, which gives each name's SHA-256. The hub's own client says where."""
    code = (
        "import sys, huggingface_hub as hub; model, revision, *files = sys.argv[1:]; "
        "print(*(hub.hf_hub_url(model, file, revision=revision) for file in files))"
    )
    env = {name: value for name, value in os.environ.items() if name == "HF_ENDPOINT"}
    addresses = shop.run(Job(MAKER, ["python", "-c", code, model, revision, *files], env=env)).lines[-1]
    return [
        Mount(shop.fetch(Download("archive", address, sha256)), f"/given/{name}")
        for (name, sha256), address in zip(files.items(), addresses.split(), strict=True)
    ]
