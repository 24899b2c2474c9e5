"""The gateway alone, for agents started elsewhere: who may call it, and where each path leads."""

import functools
import ipaddress
import secrets
import socket
from collections.abc import Mapping

from handrail.core.errors import UsageError
from handrail.gateway.http.server import Incoming
from handrail.gateway.outlet import Refusal
from handrail.gateway.upstream import TOKEN_HEADER, join
from handrail.wire.dialect import Dialect

_ANTHROPIC = "https://api.anthropic.com"
_OPENAI = "https://api.openai.com/v1"
_CHATGPT = "https://chatgpt.com/backend-api/codex"
_GEMINI = "https://generativelanguage.googleapis.com"
_CODE_ASSIST = "https://cloudcode-pa.googleapis.com"


class Routes:
    """A `server.Router`. A caller gives the token as the first part of the path, or in a header."""

    def __init__(self, upstream: str | None, token: str | None) -> None:
        self._upstream = upstream
        self._token = token.encode() if token else b""

    def __call__(self, request: Incoming, dialect: Dialect | None) -> str:
        headers, path = request.headers, request.target
        # Node's fetch sends sec-fetch-mode too. Only browsers send these two.
        if "origin" in headers or "sec-fetch-site" in headers:
            raise Refusal(403, "WEB_PAGE", "Handrail does not serve web pages.")
        if not path.startswith("/"):
            raise Refusal(400, "BAD_REQUEST", "Handrail is a base URL for agents, not a proxy.")
        if self._token:
            path = self._without_token(path, headers.get(TOKEN_HEADER, ""))
        elif not is_loopback(_host_name(headers.get("host", ""))):
            # A page can have its own name lead to loopback, and then it sends no Origin.
            message = "Without a token, Handrail answers only to localhost and 127.0.0.1."
            raise Refusal(403, "WEB_PAGE", message)
        return join(self._upstream or default_upstream(path, headers, dialect), path)

    def _without_token(self, path: str, header: str) -> str:
        first, slash, rest = path[1:].partition("/")
        if self._is_token(first):
            return slash + rest
        if self._is_token(header):
            return path
        message = f"Put Handrail's token first in the URL's path, or in the {TOKEN_HEADER} header."
        raise Refusal(401, "TOKEN_NEEDED", message)

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(errors="replace"), self._token)


def default_upstream(path: str, headers: Mapping[str, str], dialect: Dialect | None) -> str:
    """The provider whose dialect this is. Another path goes to the one whose headers it has."""
    name = dialect.name if dialect else ""
    if path.startswith("/v1internal"):
        return _CODE_ASSIST
    if name == "gemini" or path.startswith(("/v1beta/", "/v1alpha/", "/upload/")):
        return _GEMINI
    if name == "anthropic":
        return _ANTHROPIC
    if not name and (
        path.startswith("/api/") or "anthropic-version" in headers or "x-api-key" in headers
    ):
        return _ANTHROPIC
    if not name and ("x-goog-api-key" in headers or "x-goog-api-client" in headers):
        return _GEMINI
    return _CHATGPT if "chatgpt-account-id" in headers else _OPENAI


@functools.lru_cache(maxsize=16)
def is_loopback(host: str) -> bool:
    """Whether a name or address can only mean this machine."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def bind(host: str, port: int) -> socket.socket:
    """A listening socket. Port 0 takes any that is free."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        advice = "Choose another with --host or --port; --port 0 takes any free port."
        raise UsageError(f"Cannot listen on {host}:{port}: {cause}. {advice}") from error


def _host_name(header: str) -> str:
    return header[1:].partition("]")[0] if header.startswith("[") else header.partition(":")[0]
