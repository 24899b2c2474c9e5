"""The way to one server: straight, or by the proxy and the certificates in the environment."""

import asyncio
import base64
import os
import socket
import ssl
from collections.abc import Callable
from functools import cached_property
from urllib.parse import unquote_to_bytes, urlsplit

from handrail.gateway.http.connection import Connection, head
from handrail.gateway.http.errors import Broken, Silent, Unreachable

CONNECT_SECONDS = 10
_NEXT_ADDRESS_SECONDS = 0.25
_PORTS = {"http": 80, "https": 443}
_AUTHORITIES = ("NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE")


class _Address:
    def __init__(self, url: str, whose: str) -> None:
        try:
            parts = urlsplit(url)
            self.name = (parts.hostname or "").encode("idna").decode()
            self.port = parts.port or _PORTS[parts.scheme]
            if not self.name or parts.scheme not in _PORTS:
                raise ValueError
        except (ValueError, KeyError):
            raise Unreachable(f"{whose} is not an http:// or https:// URL") from None
        self.secure = parts.scheme == "https"
        bracketed = f"[{self.name}]" if ":" in self.name else self.name
        self.with_port = f"{bracketed}:{self.port}"
        self.host = bracketed if self.port == _PORTS[parts.scheme] else self.with_port
        login = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
        self.login = "" if parts.username is None else f"Basic {base64.b64encode(login).decode()}"


class Route:
    """Raises `Unreachable`."""

    def __init__(self, origin: str) -> None:
        self._server = server = _Address(origin, "its address")
        self._proxy = proxy = _proxy_for(server)
        login = proxy.login if proxy else ""
        self._proxy_login = login and f"proxy-authorization: {login}\r\n"
        forwarded = proxy and not server.secure
        self.prefix = f"http://{server.host}" if forwarded else ""
        """What goes before a request's path."""
        self.fields = f"host: {server.host}\r\n{self._proxy_login if forwarded else ''}"
        self.login = server.login
        """The URL's own user and password, as an `authorization` header."""

    async def open(self, new: Callable[[], Connection]) -> Connection:
        """A connection on which to send the server requests."""
        blame = "its proxy: " if self._proxy else ""
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                connection = await self._connect(self._proxy or self._server, new)
                if self._proxy and self._server.secure:
                    return await self._tunnel(connection, new())
                return connection
        except ssl.SSLCertVerificationError:
            cause = "its certificate is not trusted (set SSL_CERT_FILE for a private authority)"
        except TimeoutError:
            cause = blame + str(Silent())
        except ConnectionRefusedError:
            cause = f"{blame}the connection was refused"
        except (OSError, Broken) as error:
            cause = blame + (getattr(error, "strerror", "") or str(error) or "the connection broke")
        raise Unreachable(cause)

    async def _connect(self, address: _Address, new: Callable[[], Connection]) -> Connection:
        from aiohappyeyeballs import start_connection

        loop = asyncio.get_running_loop()
        trust = self._trust if address.secure else None
        found = await loop.getaddrinfo(address.name, address.port, type=socket.SOCK_STREAM)
        opened = await start_connection(found, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS)
        name = address.name.rstrip(".") if trust else None
        return (await loop.create_connection(new, sock=opened, ssl=trust, server_hostname=name))[1]

    async def _tunnel(self, outer: Connection, inner: Connection) -> Connection:
        server = self._server
        try:
            line = f"CONNECT {server.with_port} HTTP/1.1"
            outer.send(head(line, {"host": server.with_port}, self._proxy_login))
            if not 200 <= (status := (await outer.receive()).status) < 300:
                raise Broken(f"it answered {status}")
            secured = await asyncio.get_running_loop().start_tls(
                outer.transport, inner, self._trust, server_hostname=server.name.rstrip(".")
            )
            if secured is None:
                raise Broken("the connection broke")
        except BaseException:
            outer.transport.abort()
            raise
        inner.connection_made(secured)
        return inner

    @cached_property
    def _trust(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        context.set_alpn_protocols(["http/1.1"])
        for name in _AUTHORITIES:
            if os.path.isfile(path := os.environ.get(name, "")):
                context.load_verify_locations(path)
        return context


def _proxy_for(server: _Address) -> _Address | None:
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    proxy = proxies.get("https" if server.secure else "http") or proxies.get("all")
    if not proxy or proxy_bypass(server.host):
        return None
    return _Address(proxy if "://" in proxy else f"http://{proxy}", "its proxy")
