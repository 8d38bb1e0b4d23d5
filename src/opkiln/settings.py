"""Settings of this machine, from OPKILN_* variables. None of them changes the bytes that a build gives."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs

from opkiln.errors import InputError, suggest

ENGINES = ("auto", "bubblewrap", "docker", "host")
ECOSYSTEMS = ("archive", "conda", "debian", "pypi")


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
    accepted_licenses: tuple[str, ...] = ()
    """Names of containers' terms that the user has accepted, such as android-sdk."""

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
        )


def switch(name: str) -> bool:
    """The value of the on/off variable OPKILN_<name>."""
    value = _text(name).lower()
    if value in ("1", "true", "yes", "on"):
        return True
    if value in ("", "0", "false", "no", "off"):
        return False
    raise InputError(f'OPKILN_{name} is "{value}"', mend="set it to 1 or 0")


def _text(name: str) -> str:
    return os.environ.get(f"OPKILN_{name}", "").strip()


def _folder(text: str) -> Path:
    return Path(text).expanduser().resolve()


def _count(name: str) -> int | None:
    value = _text(name)
    if value and not (value.isdecimal() and int(value) > 0):
        raise InputError(f'OPKILN_{name} is "{value}"', mend="set it to a whole number above 0, or unset it")
    return int(value) if value else None
