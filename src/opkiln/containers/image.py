"""A container's tree as an image archive: the same bytes on every machine, with no registry or Dockerfile.

The archive is an OCI image layout that also has Docker's `manifest.json`, so `docker load`, podman and
skopeo all read it. Its one layer is not compressed, since compressors differ between versions.
"""

import hashlib
import io
import json
import os
import re
import stat
import tarfile
from collections.abc import Mapping
from typing import Any, BinaryIO

from opkiln.containers.tree import EPOCH, Tree
from opkiln.digests import data_digest, walk

LABEL = "org.opkiln.tree"
PLATFORM = {"os": "linux", "architecture": "amd64"}
_MEDIA = "application/vnd.oci.image"
_SYSTEM_FOLDERS = {"dev": 0o755, "proc": 0o755, "tmp": 0o1777}
"""Always there and empty. A tmpfs takes the mode of the folder that it covers."""


def image_name(tree: Tree, env: Mapping[str, str]) -> str:
    """An image's name and tag. The tag is a digest, so an image that a daemon holds is never stale."""
    name = "-".join(re.findall(r"[a-z0-9]+(?:\.[a-z0-9]+)*", tree.name.lower()))
    return f"opkiln/{name}:{data_digest([tree.digest, dict(env)])[:24]}"


def write_image(tree: Tree, env: Mapping[str, str], file: BinaryIO) -> str:
    """Write the archive to an empty, seekable file, and return the image's id."""
    layer = _write_layer(tree, file)
    config = _json(
        PLATFORM
        | {
            "created": "2000-01-01T00:00:00Z",
            "config": {
                "Cmd": ["/bin/bash"],
                "Env": [f"{name}={value}" for name, value in sorted(env.items())],
                "Labels": {LABEL: tree.digest},
            },
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
        }
    )
    described = _describe("config.v1+json", config)
    manifest = _json(
        {
            "schemaVersion": 2,
            "mediaType": f"{_MEDIA}.manifest.v1+json",
            "config": described,
            "layers": [layer],
        }
    )
    name = image_name(tree, env)
    names = {"io.containerd.image.name": f"docker.io/{name}", "org.opencontainers.image.ref.name": name}
    entry = _describe("manifest.v1+json", manifest) | {"annotations": names, "platform": PLATFORM}
    files = {
        _path(described): config,
        _path(entry): manifest,
        "index.json": _json({"schemaVersion": 2, "manifests": [entry]}),
        "manifest.json": _json([{"Config": _path(described), "RepoTags": [name], "Layers": [_path(layer)]}]),
        "oci-layout": _json({"imageLayoutVersion": "1.0.0"}),
    }
    with tarfile.open(fileobj=file, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for path, data in files.items():
            archive.addfile(_member(path, size=len(data)), io.BytesIO(data))
    return str(described["digest"])


def _write_layer(tree: Tree, file: BinaryIO) -> dict[str, Any]:
    """Write the tree as the archive's first member. Its header comes last, since its name is its hash."""
    file.seek(tarfile.BLOCKSIZE)
    with tarfile.open(fileobj=file, mode="w", format=tarfile.GNU_FORMAT, encoding="utf-8") as layer:
        for name, mode in _SYSTEM_FOLDERS.items():
            layer.addfile(_member(name, type=tarfile.DIRTYPE, mode=mode))
        for name, entry in walk(tree.path):
            if name.split("/")[0] in _SYSTEM_FOLDERS:
                continue
            facts = entry.stat(follow_symlinks=False)
            member = _member(name, mode=stat.S_IMODE(facts.st_mode), mtime=int(facts.st_mtime))
            if entry.is_symlink():
                member.type, member.mode, member.linkname = tarfile.SYMTYPE, 0o777, os.readlink(entry.path)
                layer.addfile(member)
            elif entry.is_dir():
                member.type = tarfile.DIRTYPE
                layer.addfile(member)
            else:
                member.size = facts.st_size
                with open(entry.path, "rb") as content:
                    layer.addfile(member, content)
    end = file.tell()
    file.seek(tarfile.BLOCKSIZE)
    sha256 = hashlib.sha256()
    while chunk := file.read(2**20):
        sha256.update(chunk)
    size = end - tarfile.BLOCKSIZE
    layer_blob = {
        "mediaType": f"{_MEDIA}.layer.v1.tar",
        "digest": f"sha256:{sha256.hexdigest()}",
        "size": size,
    }
    file.seek(0)
    file.write(_member(_path(layer_blob), size=size).tobuf(tarfile.GNU_FORMAT))
    file.seek(end)
    return layer_blob


def _member(
    name: str, *, type: bytes = tarfile.REGTYPE, mode: int = 0o644, size: int = 0, mtime: int = EPOCH
) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.type, member.mode, member.size, member.mtime = type, mode, size, mtime
    return member


def _describe(kind: str, data: bytes) -> dict[str, Any]:
    digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
    return {"mediaType": f"{_MEDIA}.{kind}", "digest": digest, "size": len(data)}


def _path(descriptor: Mapping[str, Any]) -> str:
    return f"blobs/{descriptor['digest'].replace(':', '/')}"


def _json(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()
