"""An HTTP session that finds proxies, logins and certificates where pip and curl do."""

import os
import ssl
from typing import Any

import requests
from requests.adapters import HTTPAdapter

from opkiln import __version__
from opkiln.errors import MachineError


class Session(requests.Session):
    def __init__(self) -> None:
        super().__init__()
        self.headers["User-Agent"] = f"opkiln/{__version__}"
        self.adapters.update(dict.fromkeys(self.adapters, _Adapter()))

    def rebuild_proxies(self, prepared_request: requests.PreparedRequest, proxies: object) -> Any:
        """Choose the proxy anew after a redirect. requests would keep it for a host in NO_PROXY."""
        return super().rebuild_proxies(prepared_request, None)


class _Adapter(HTTPAdapter):
    """Trusts the system's certificates, requests' own, and any that pip or curl is told to use, together."""

    def __init__(self) -> None:
        super().__init__()
        self._trust = ssl.create_default_context(cafile=requests.utils.DEFAULT_CA_BUNDLE_PATH)
        self._trust.load_default_certs()
        for variable in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"):
            if bundle := os.environ.get(variable):
                try:
                    self._trust.load_verify_locations(bundle)
                except OSError as error:
                    raise MachineError(
                        f"{variable} names {bundle}, which holds no certificates: {error.strerror}",
                        mend="point it at a PEM file, or unset it",
                    ) from None

    def build_connection_pool_key_attributes(self, *arguments: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*arguments, **options)
        return host, {**pool, "ssl_context": self._trust} if host["scheme"] == "https" else pool

    def get_connection_with_tls_context(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super().get_connection_with_tls_context(*arguments, **options)
        except ValueError:
            raise MachineError(
                "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY names a proxy that opkiln cannot use",
                mend="write it as http://HOST:PORT; for socks5://, install requests[socks] beside opkiln",
            ) from None
