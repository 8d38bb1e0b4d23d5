"""What to download, and the addresses that may hold it.

A lock names no registry's host. The host comes from a mirror setting, or else from the ecosystem's own
client or configuration, at the moment of fetching.
"""

import functools
import html
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote, unquote, urljoin, urlsplit

from opkiln.errors import MachineError
from opkiln.settings import Settings

_M = TypeVar("_M")
_T = TypeVar("_T")


@dataclass(frozen=True)
class Download:
    ecosystem: str
    """debian, conda, pypi, git, or archive for a plain address."""
    path: str
    """The path within the ecosystem (for pypi, `project/file`), an archive's address, or URL#COMMIT."""
    sha256: str | None = None
    """None only while locking."""
    size: int | None = None
    sha1: str | None = None
    """For files whose publisher gives nothing stronger."""
    mirrors: tuple[str, ...] = ()
    """Further whole addresses."""
    snapshot: str | None = None
    """When Debian's pool held this file, as the snapshot archive writes times."""

    @property
    def name(self) -> str:
        path = unquote(urlsplit(self.path).path) if self.ecosystem == "archive" else self.path
        return path.rsplit("/", 1)[-1]


def addresses(
    download: Download, settings: Settings, read: Callable[[str], tuple[str, str]]
) -> Iterator[str]:
    """Each address to try, in order. `read` gives a page's address after redirects, and its text or ""."""
    if download.ecosystem == "archive":
        parts = urlsplit(download.path)
        for base in settings.mirrors.get("archive", ()):
            yield f"{base}/{parts.hostname}{parts.path}"
        yield download.path
    elif download.ecosystem == "pypi":
        project = download.path.split("/")[0]
        for index in bases("pypi", settings):
            page, text = read(f"{index}/{project}/")
            for link in map(html.unescape, re.findall(r"""href=["']([^"']+)""", text)):
                if unquote(urlsplit(link).path).rsplit("/", 1)[-1] == download.name:
                    yield _with_login(urljoin(page, link).partition("#")[0], index)
    else:
        for base in bases(download.ecosystem, settings):
            yield f"{base}/{quote(download.path, safe='/+~')}"
        if download.snapshot and "debian" not in settings.mirrors:
            yield f"{debian_snapshot(download.snapshot)}/{quote(download.path, safe='/+~')}"
    yield from download.mirrors


def without_secrets(url: str) -> str:
    """An address without its user, password and query, fit for a log."""
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", url)


def bases(ecosystem: str, settings: Settings) -> tuple[str, ...]:
    """Base addresses: of Debian's archive, above the conda-forge channel, or of a simple PyPI index."""
    found = {"debian": _apt_sources, "conda": _conda_base, "pypi": _pypi_index}
    return settings.mirrors.get(ecosystem) or found[ecosystem]()


def first_to_answer(mirrors: Sequence[_M], ask: Callable[[_M], _T]) -> _T:
    """Ask each mirror until one raises no MachineError. The last one's error is the one that shows."""
    for mirror in mirrors[:-1]:
        with suppress(MachineError):
            return ask(mirror)
    return ask(mirrors[-1])


def debian_snapshot(time: str) -> str:
    """Debian's permanent archive as it was at `time`. Pool files expire; these do not."""
    from debsbom.snapshot.client import SnapshotDataLake

    return f"{SnapshotDataLake().url}/archive/debian/{time}"


def run_uv(
    *arguments: str, text: str = "", env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    from uv import find_uv_bin

    argv = [find_uv_bin(), *arguments, "--quiet", "--system-certs"]
    return subprocess.run(argv, input=text, env=env, capture_output=True, text=True, check=False)


def _with_login(url: str, index: str) -> str:
    """Give a link its index's login, if it leads to the same server."""
    link, home = urlsplit(url), urlsplit(index)
    same = (link.scheme, link.netloc) == (home.scheme, home.netloc.rpartition("@")[2])
    return link._replace(netloc=home.netloc).geturl() if same else url


@functools.cache
def _apt_sources() -> tuple[str, ...]:
    """The first of this machine's apt sources that is Debian's own archive or a mirror of it."""
    if not shutil.which("apt-get"):
        return ()
    unread = ["-oDir::State::lists=/nonexistent", "-oDir::State::status=/dev/null"]  # Saves a second.
    argv = ["apt-get", "indextargets", "--no-release-info", *unread, "--format", "$(COMPONENT) $(REPO_URI)"]
    listed = subprocess.run(argv, capture_output=True, text=True, check=False).stdout
    return tuple(re.findall(r"^main (https?://\S+/debian)/?$", listed, flags=re.MULTILINE)[:1])


@functools.cache
def _conda_base() -> tuple[str, ...]:
    from rattler import Channel

    return (Channel("conda-forge").base_url.rstrip("/").removesuffix("/conda-forge"),)


@functools.cache
def _pypi_index() -> tuple[str, ...]:
    if index := os.environ.get("PIP_INDEX_URL"):
        return (index.rstrip("/"),)
    with tempfile.TemporaryDirectory() as folder:
        # Without a file of its own, uv would overwrite the `output-file` of the user's configuration.
        output = Path(folder, "requirements.txt")
        answer = run_uv(
            *("pip", "compile", "-", "--emit-index-url", "--no-header", "--offline"),
            *(f"--python={sys.executable}", f"--output-file={output}"),
        )
        text = output.read_text() if output.exists() else ""
    indexes = re.findall(r"^--(?:extra-)?index-url (\S+?)/?$", text, flags=re.MULTILINE)
    if not indexes:
        raise MachineError(
            "uv did not name a Python package index",
            log=answer.stderr.splitlines(),
            mend="set OPKILN_PYPI_MIRRORS to the address of a simple index",
        )
    return tuple(indexes)
