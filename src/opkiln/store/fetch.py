"""Download one file: try each address, retry what may pass, and accept only the pinned bytes."""

import os
import re
import ssl
import threading
from collections.abc import Callable
from pathlib import Path

import httpx

from opkiln import __version__
from opkiln.digests import file_digest
from opkiln.errors import BuildError, MachineError
from opkiln.settings import Settings
from opkiln.store import git
from opkiln.store.sources import Download, addresses, without_secrets

ATTEMPTS = 4
FIRST_PAUSE = 0.5


class _Missed(Exception):
    """One address did not give the file."""

    def __init__(self, cause: str, *, retry: bool = False, wrong_bytes: bool = False) -> None:
        super().__init__(cause)
        self.retry = retry
        self.wrong_bytes = wrong_bytes


class Fetcher:
    """Shared by the download threads. Proxies and CA files come from the usual variables."""

    def __init__(self, settings: Settings, advance: Callable[[int], None]) -> None:
        self._settings = settings
        self._advance = advance
        self._stopped = threading.Event()
        self._client = httpx.Client(
            verify=_trust(),
            follow_redirects=True,
            timeout=httpx.Timeout(180, connect=20),
            headers={"User-Agent": f"opkiln/{__version__}"},
        )

    def stop(self) -> None:
        self._stopped.set()

    def close(self) -> None:
        self._client.close()

    def fetch(self, download: Download, to: Path) -> str:
        """Write the verified file to `to` and return its sha256."""
        if download.ecosystem == "git":
            return _exported(download, to)
        misses: dict[str, _Missed] = {}

        def read(url: str) -> str:
            try:
                self._with_retries(url, to, None)
            except _Missed as miss:
                misses[url] = miss
                return ""
            return to.read_text(errors="replace")

        for url in addresses(download, self._settings, read):
            try:
                self._with_retries(url, to, download)
                return _verified(to, download)
            except _Missed as miss:
                misses[url] = miss
        to.unlink(missing_ok=True)
        log = [f"{without_secrets(url)}: {miss}" for url, miss in misses.items()]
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
            mend=f"check the network and HTTPS_PROXY, set {setting}, or use a bundle from `opkiln vendor`",
        )

    def _with_retries(self, url: str, to: Path, download: Download | None) -> None:
        for attempt in range(ATTEMPTS):
            try:
                return self._get(url, to, download)
            except _Missed as miss:
                if not miss.retry or attempt == ATTEMPTS - 1 or self._stopped.wait(FIRST_PAUSE * 2**attempt):
                    raise
        return None

    def _get(self, url: str, to: Path, download: Download | None) -> None:
        if self._stopped.is_set():
            raise _Missed("stopped")
        # A file is taken as sent: servers label .tar.gz files as gzip-encoded, and decoding changes the hash.
        headers = {"Accept-Encoding": "identity"} if download else {"Accept": "text/html"}
        written = 0
        try:
            with self._client.stream("GET", url, headers=headers) as response, to.open("wb") as file:
                if response.status_code != 200:
                    passing = response.status_code >= 500 or response.status_code in (408, 429)
                    raise _Missed(f"HTTP {response.status_code}", retry=passing)
                for chunk in response.iter_raw() if download else response.iter_bytes():
                    written += file.write(chunk)
                    self._advance(len(chunk) if download else 0)
                    if self._stopped.is_set():
                        raise _Missed("stopped")
                    if download and download.size and written > 2 * download.size + 2**20:
                        raise _Missed(f"far more than the pinned {download.size} bytes", wrong_bytes=True)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            self._advance(-written if download else 0)
            passing = isinstance(
                error, httpx.NetworkError | httpx.TimeoutException | httpx.RemoteProtocolError
            )
            raise _Missed(str(error) or type(error).__name__, retry=passing) from None


def _exported(download: Download, to: Path) -> str:
    git.export(download.path, to)
    try:
        return _verified(to, download)
    except _Missed as miss:
        raise BuildError(
            f"the files of {download.name} do not have their pinned hash",
            log=[str(miss)],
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


def _trust() -> ssl.SSLContext:
    """The system's certificates, httpx's own, and any bundle that pip or curl is told to use."""
    context = httpx.create_ssl_context(trust_env=False)
    context.load_default_certs()
    for variable in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"):
        if bundle := os.environ.get(variable):
            try:
                context.load_verify_locations(bundle)
            except OSError as error:
                raise MachineError(
                    f"{variable} names {bundle}, which holds no certificates: {error.strerror}",
                    mend="point it at a PEM file, or unset it",
                ) from None
    return context
