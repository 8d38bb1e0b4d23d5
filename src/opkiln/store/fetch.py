"""Download one file: try each address, retry what may pass, and accept only the pinned bytes."""

import re
import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import requests
import urllib3

from opkiln.digests import file_digest
from opkiln.errors import BuildError, MachineError
from opkiln.settings import Settings
from opkiln.store import git, web
from opkiln.store.sources import Download, addresses, without_secrets

ATTEMPTS = 4
FIRST_PAUSE = 0.5
LONGEST_PAUSE = 60


@dataclass
class _Missed(Exception):
    """One address did not give the file."""

    cause: str
    retry: bool = False
    pause: float = 0
    """How long the server asked to be left alone."""
    wrong_bytes: bool = False
    mend: str | None = None


class Fetcher:
    """Downloads files, for several threads at once."""

    def __init__(self, settings: Settings, advance: Callable[[int], None]) -> None:
        self._settings = settings
        self._advance = advance
        self._stopped = threading.Event()
        self._client = web.Session()

    def close(self) -> None:
        self._stopped.set()
        self._client.close()

    def fetch(self, download: Download, to: Path) -> str:
        """Write the verified file to `to` and return its sha256."""
        if download.ecosystem == "git":
            return _exported(download, to)
        misses: dict[str, _Missed] = {}

        def read(url: str) -> tuple[str, str]:
            try:
                found_at = self._with_retries(url, to, None)
            except _Missed as miss:
                misses[url] = miss
                return url, ""
            return found_at, to.read_text(errors="replace")

        for url in addresses(download, self._settings, read):
            try:
                self._with_retries(url, to, download)
                return _verified(to, download)
            except _Missed as miss:
                misses[url] = miss
        to.unlink(missing_ok=True)
        log = [f"{without_secrets(url)}: {miss.cause}" for url, miss in misses.items()]
        setting = f"OPKILN_{download.ecosystem.upper()}_MIRRORS"
        if any(miss.wrong_bytes for miss in misses.values()):
            raise BuildError(
                f"{download.name} does not have its pinned hash",
                log=log,
                mend=f"point {setting} at a copy of the original; pin the new hash only if you trust it",
            )
        raise MachineError(
            f"cannot download {download.name}",
            log=log or ["no mirror lists it"],
            mend=next((miss.mend for miss in misses.values() if miss.mend), None)
            or f"check the network and HTTPS_PROXY, set {setting}, or use a bundle from `opkiln vendor`",
        )

    def _with_retries(self, url: str, to: Path, download: Download | None) -> str:
        for attempt in range(ATTEMPTS - 1):
            try:
                return self._get(url, to, download)
            except _Missed as miss:
                if not miss.retry or self._stopped.wait(max(FIRST_PAUSE * 2**attempt, miss.pause)):
                    raise
        return self._get(url, to, download)

    def _get(self, url: str, to: Path, download: Download | None) -> str:
        """Write a download, or else a page, to `to`. Returns the address that answered, after redirects."""
        if self._stopped.is_set():
            raise _Missed("stopped")
        # A file is taken as sent: servers label .tar.gz files as gzip-encoded, and decoding changes the hash.
        headers = {"Accept-Encoding": "identity"} if download else {"Accept": "text/html"}
        login = requests.utils.get_auth_from_url(url)  # It wins over one in ~/.netrc.
        get = partial(self._client.get, auth=login if any(login) else None, stream=True, timeout=(20, 180))
        written = 0
        try:
            with get(url, headers=headers) as response, to.open("wb") as file:
                if response.status_code != 200:
                    raise _refusal(response)
                while chunk := response.raw.read1(2**16, decode_content=not download):
                    written += file.write(chunk)
                    self._advance(len(chunk) if download else 0)
                    if self._stopped.is_set():
                        raise _Missed("stopped")
                    if download and download.size and written > 2 * download.size + 2**20:
                        raise _Missed(f"far more than the pinned {download.size} bytes", wrong_bytes=True)
                return response.url
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            self._advance(-written if download else 0)
            raise _failure(error) from None


def _failure(error: Exception) -> _Missed:
    cause: BaseException = error
    while inner := cause.__cause__ or cause.__context__:
        cause = inner
    if isinstance(cause, ssl.SSLCertVerificationError):
        mend = "if you trust that server or proxy, point SSL_CERT_FILE at its authority's certificate"
        return _Missed(str(cause), mend=mend)
    lasting = isinstance(error, ValueError | requests.TooManyRedirects)
    return _Missed(without_secrets(str(cause)) or type(cause).__name__, retry=not lasting)


def _refusal(response: requests.Response) -> _Missed:
    status, asked = response.status_code, response.headers.get("Retry-After", "")
    return _Missed(
        f"HTTP {status}",
        retry=status >= 500 or status in (408, 429),
        pause=min(int(asked), LONGEST_PAUSE) if asked.isdecimal() else 0,
        mend="put the server's login in ~/.netrc, or in the mirror's address" if status == 401 else None,
    )


def _exported(download: Download, to: Path) -> str:
    git.export(download.path, to)
    try:
        return _verified(to, download)
    except _Missed as miss:
        raise BuildError(
            f"the files of {download.name} do not have their pinned hash",
            log=[miss.cause],
            mend="restore the lock from version control, or remove it and run `opkiln lock`",
        ) from None


def _verified(path: Path, download: Download) -> str:
    sha256 = file_digest(path)
    if sha256 == download.sha256:
        return sha256
    with path.open("rb") as file:
        if re.match(rb"\s*<(!doctype html|html)", file.read(200), re.IGNORECASE):
            raise _Missed("answered with an HTML page (a login or a proxy's notice?), not the file")
    if download.sha256:
        raise _Missed(f"expected sha256 {download.sha256}, got {sha256}", wrong_bytes=True)
    if download.sha1 and (sha1 := file_digest(path, "sha1")) != download.sha1:
        raise _Missed(f"expected sha1 {download.sha1}, got {sha1}", wrong_bytes=True)
    return sha256
