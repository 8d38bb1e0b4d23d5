"""Settings of this machine, from OPKILN_* variables. None of them changes the bytes that a build gives."""

import base64
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

import platformdirs

from opkiln.errors import InputError, suggest

ENGINES = ("auto", "bubblewrap", "docker", "host")
ECOSYSTEMS = ("archive", "conda", "debian", "pypi")


@dataclass(frozen=True)
class Remote:
    """A Bazel remote cache, or a remote executor with its own cache."""

    url: str
    """Without credentials, so it may be shown."""
    executes: bool = False
    read_only: bool = False
    instance: str = ""
    properties: Mapping[str, str] = field(default_factory=dict)
    """Platform properties, by which an executor chooses its workers."""
    certificate: Path | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Sent with each request. These are the credentials."""


@dataclass(frozen=True)
class Settings:
    cache: Path
    engine: str = "auto"
    offline: bool = False
    jobs: int | None = None
    """Compile jobs at once; None sizes them from the memory and cores at hand."""
    bundle: Path | None = None
    """A folder written by `vendor`, searched before any mirror."""
    mirrors: Mapping[str, tuple[str, ...]] = field(default_factory=dict, repr=False)
    """Base addresses by ecosystem. They replace the ecosystem's own."""
    remote: Remote | None = None
    uid: int | None = None
    """The number of the jobs' user under bubblewrap, which `reproduce` varies."""
    one_core: bool = False
    """Keep every job but Bazel's to one core, as `reproduce` does in its second build."""
    accepted_licenses: tuple[str, ...] = ()
    """Names of containers' terms that the user has accepted, such as android-sdk."""
    project_files_only: bool = False
    """Whether a recipe may read only files that lie inside its project."""

    def __post_init__(self) -> None:
        if self.engine not in ENGINES:
            raise InputError(f'there is no engine "{self.engine}"', mend=suggest(self.engine, ENGINES))

    @classmethod
    def load(cls, *, engine: str | None = None, offline: bool = False) -> "Settings":
        """The environment's settings, with a command's flags on top."""
        bundle = _text("BUNDLE")
        mirrors = {name: _text(f"{name.upper()}_MIRRORS").replace(",", " ").split() for name in ECOSYSTEMS}
        return cls(
            cache=_folder(_text("CACHE") or platformdirs.user_cache_dir("opkiln")),
            engine=(engine or _text("ENGINE") or "auto").lower(),
            offline=offline or switch("OFFLINE"),
            jobs=_count("JOBS"),
            bundle=_folder(bundle) if bundle else None,
            accepted_licenses=tuple(_text("ACCEPT_LICENSES").lower().replace(",", " ").split()),
            mirrors={name: tuple(url.rstrip("/") for url in urls) for name, urls in mirrors.items() if urls},
            remote=_remote(),
            project_files_only=switch("PROJECT_FILES_ONLY"),
        )


def switch(name: str) -> bool:
    """The value of the on/off variable OPKILN_<name>."""
    value = _text(name).lower()
    if value in ("1", "true", "yes", "on"):
        return True
    if value in ("", "0", "false", "no", "off"):
        return False
    raise InputError(f'OPKILN_{name} is "{value}"', mend="set it to 1 or 0")


def _remote() -> Remote | None:
    """The remote server, if one is set. No message repeats a value, since any may hold a secret."""
    executor, cache = _text("REMOTE_EXECUTOR"), _text("REMOTE_CACHE")
    if not executor and not cache:
        return None
    if executor and cache and executor != cache:
        raise InputError(
            "OPKILN_REMOTE_EXECUTOR and OPKILN_REMOTE_CACHE name different servers",
            mend="unset OPKILN_REMOTE_CACHE: an executor has a cache of its own",
        )
    url, headers = _server("REMOTE_EXECUTOR" if executor else "REMOTE_CACHE")
    certificate = _folder(_text("REMOTE_CA")) if _text("REMOTE_CA") else None
    if certificate and not certificate.is_file():
        raise InputError("OPKILN_REMOTE_CA names no file", mend="point it at a PEM file, or unset it")
    return Remote(
        url=url,
        executes=bool(executor),
        read_only=switch("REMOTE_READ_ONLY"),
        instance=_text("REMOTE_INSTANCE"),
        properties=_pairs("REMOTE_PROPERTIES"),
        certificate=certificate,
        headers=headers | {name.lower(): value for name, value in _pairs("REMOTE_HEADERS").items()},
    )


def _server(name: str) -> tuple[str, dict[str, str]]:
    """An address without its user and password, and the header that they stand for."""
    schemes = ("grpc", "grpcs") if name == "REMOTE_EXECUTOR" else ("grpc", "grpcs", "http", "https")
    try:
        parts = urlsplit(_text(name))
        if parts.scheme == "unix" and parts.path and not parts.netloc:
            return f"unix:{_folder(parts.path)}", {}
        path = parts.path.rstrip("/")
        usable = parts.scheme in schemes and parts.hostname and parts.port != 0
        usable = usable and not re.search(r"[?#\s]", _text(name)) and "@" not in path
    except ValueError:
        usable = False
    if not usable or (path and parts.scheme.startswith("grpc")):
        forms = ", ".join(f"{scheme}://HOST:PORT" for scheme in schemes)
        raise InputError(
            f"OPKILN_{name} is not an address that Bazel can use",
            mend=f"write {forms} or unix:PATH; tokens go in OPKILN_REMOTE_HEADERS, "
            "and a gRPC instance's name in OPKILN_REMOTE_INSTANCE",
        )
    login, _, server = parts.netloc.rpartition("@")
    basic = base64.b64encode(unquote(login if ":" in login else f"{login}:").encode()).decode()
    return f"{parts.scheme}://{server}{path}", {"authorization": f"Basic {basic}"} if login else {}


def _pairs(name: str) -> dict[str, str]:
    pairs = {}
    for number, line in enumerate(_text(name).splitlines(), 1):
        if pair := re.fullmatch(r"\s*([\w.-]+)\s*[=:]\s*([ -~]*?)\s*", line, re.ASCII):
            pairs[pair[1]] = pair[2]
        elif line.strip():
            raise InputError(
                f"line {number} of OPKILN_{name} is not a name and a value",
                mend="write one NAME=VALUE a line, in ASCII",
            )
    return pairs


def _text(name: str) -> str:
    return os.environ.get(f"OPKILN_{name}", "").strip()


def _folder(text: str) -> Path:
    return Path(text).expanduser().resolve()


def _count(name: str) -> int | None:
    value = _text(name)
    if value and not (value.isdecimal() and int(value) > 0):
        raise InputError(f'OPKILN_{name} is "{value}"', mend="set it to a whole number above 0, or unset it")
    return int(value) if value else None
