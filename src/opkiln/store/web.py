"""An HTTP client that finds proxies, logins and certificates where pip and curl do."""

import base64
import os
import ssl

import httpx
from requests.utils import get_environ_proxies, get_netrc_auth, select_proxy

from opkiln import __version__
from opkiln.errors import MachineError


def client() -> httpx.Client:
    return httpx.Client(
        transport=_Router(_trust()),
        follow_redirects=True,
        timeout=httpx.Timeout(180, connect=20),
        headers={"User-Agent": f"opkiln/{__version__}"},
    )


def is_untrusted(error: BaseException | None) -> bool:
    """Whether a request failed on the server's certificate, which httpx reports like any lost connection."""
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None


class _Router(httpx.BaseTransport):
    """Chooses the proxy and the login anew for each request, redirects included.

    httpx reads no .netrc. It also raises at once on a SOCKS proxy that it would never use, and on an IPv6
    range in NO_PROXY.
    """

    def __init__(self, trust: ssl.SSLContext) -> None:
        self._trust = trust
        self._transports: dict[str | None, httpx.HTTPTransport] = {}

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        url = str(request.url)
        if "Authorization" not in request.headers and (login := get_netrc_auth(url)):
            request.headers["Authorization"] = f"Basic {base64.b64encode(':'.join(login).encode()).decode()}"
        proxy = select_proxy(url, get_environ_proxies(url))
        transport = self._transports.get(proxy) or self._transports.setdefault(proxy, self._through(proxy))
        return transport.handle_request(request)

    def close(self) -> None:
        for transport in list(self._transports.values()):
            transport.close()

    def _through(self, proxy: str | None) -> httpx.HTTPTransport:
        try:
            address = f"http://{proxy}" if proxy and "://" not in proxy else proxy
            return httpx.HTTPTransport(verify=self._trust, proxy=address)
        except (ImportError, ValueError, httpx.InvalidURL):
            raise MachineError(
                "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY names a proxy that opkiln cannot use",
                mend="write it as http://HOST:PORT; for socks5://, install httpx[socks] beside opkiln",
            ) from None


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
