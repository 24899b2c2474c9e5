"""The provider's side: where a path leads, and a client that adds and changes nothing."""

import os
import re
import ssl
from collections.abc import AsyncIterable
from typing import Self
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

CONNECT_SECONDS = 10
SILENCE_SECONDS = 900
TOKEN_HEADER = "x-handrail-token"
# These describe one connection or one encoding, and each side of the gateway has its own.
_OWN_HEADERS = (
    *("host", "connection", "keep-alive", "te", "trailer", "upgrade", "expect"),
    *("proxy-authorization", "proxy-connection", "proxy-authenticate"),
    *("transfer-encoding", "content-length", "content-encoding", "accept-encoding"),
    *(TOKEN_HEADER, "x-handrail-conversation"),
)
_LEADING_VERSION = re.compile(r"/v\d\w*(?=[/?:]|$)")
_TRAILING_VERSION = re.compile(r"/v\d\w*$")
_COMPLETE_BASE = re.compile(r"/backend-api/codex$|/v\d\w*/openai$|/deployments/[^/]+$")


def end_to_end(headers: CIMultiDictProxy[str]) -> CIMultiDict[str]:
    """The headers that pass through."""
    passed = headers.copy()
    for name in _OWN_HEADERS:
        passed.popall(name, None)
    return passed


def join(base: str, rest: str) -> str:
    """A request's path and query under a base URL that may or may not end in a version."""
    base, _, query = base.partition("?")
    base = base.rstrip("/")
    if version := _LEADING_VERSION.match(rest):
        if base.endswith("/v1"):
            base = base.removesuffix("/v1")
        elif _TRAILING_VERSION.search(urlsplit(base).path) or _COMPLETE_BASE.search(base):
            rest = rest[version.end() :]
    return base + rest + (("&" if "?" in rest else "?") + query if query else "")


def origin(url: str) -> str:
    """A URL without the parts that can hold a credential."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


class Upstream:
    """Honours the usual proxy and certificate variables, as the host would have."""

    def __init__(self) -> None:
        self.answered: set[str] = set()
        """The hosts that have answered at least once."""
        self._proxies: dict[str | None, str | None] = {}
        self._client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=_trust()),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=SILENCE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("User-Agent", "Content-Type", "Accept"),
            max_field_size=1 << 16,
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()

    async def send(
        self,
        method: str,
        url: str,
        headers: CIMultiDict[str],
        body: bytes | AsyncIterable[bytes] | None,
    ) -> aiohttp.ClientResponse:
        """Send a request and wait for the head of its answer."""
        target = URL(url, encoded=True)
        if "authorization" in headers and target.raw_user:
            target = target.with_user(None)
        host = target.host_port_subcomponent or ""
        if host not in self._proxies:
            self._proxies[host] = _proxy_for(target.scheme, host)
        response = await self._client.request(
            method,
            target,
            headers=headers,
            data=body,
            allow_redirects=False,
            proxy=self._proxies[host],
        )
        self.answered.add(host)
        return response

    def has_answered(self, url: str) -> bool:
        """Whether this URL's host has ever answered."""
        return URL(url, encoded=True).host_port_subcomponent in self.answered


def _proxy_for(scheme: str, host: str) -> str | None:
    proxies = getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or proxy_bypass(host):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _trust() -> ssl.SSLContext | bool:
    names = ("NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE")
    files = [path for name in names if os.path.isfile(path := os.environ.get(name, ""))]
    if not files:
        return True
    context = ssl.create_default_context()
    for path in files:
        context.load_verify_locations(path)
    return context
