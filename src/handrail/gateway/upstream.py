"""The provider's side: where a path leads, which headers go there, and why it was not reached."""

import re
from urllib.parse import urlsplit

from multidict import CIMultiDict

from handrail.gateway.http.client import Client
from handrail.gateway.http.errors import Broken, Unreachable
from handrail.gateway.outlet import Refusal
from handrail.supervisor.session import Session

MOST_REPLY_BYTES = 256 << 20
TOKEN_HEADER = "x-handrail-token"
# These describe one connection or one encoding, and each side of the gateway has its own.
_OWN_HEADERS = (
    *("host", "connection", "keep-alive", "te", "trailer", "upgrade", "http2-settings", "expect"),
    *("proxy-authorization", "proxy-connection", "proxy-authenticate"),
    *("transfer-encoding", "content-length", "content-encoding", "accept-encoding"),
    *(TOKEN_HEADER, "x-handrail-conversation"),
)
_LEADING_VERSION = re.compile(r"/v\d\w*(?=[/?:]|$)")
_TRAILING_VERSION = re.compile(r"/v\d\w*$")
_COMPLETE_BASE = re.compile(r"/backend-api/codex$|/v\d\w*/openai$|/deployments/[^/]+$")
_MODEL = re.compile(r"/([^/]+):[A-Za-z]+$|/deployments/([^/]+)")


def end_to_end(headers: CIMultiDict[str]) -> CIMultiDict[str]:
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


def model_in(url: str) -> str:
    """The model that a URL names: Google's `/models/NAME:verb`, or Azure's `/deployments/NAME`."""
    found = _MODEL.search(url.partition("?")[0])
    return (found[1] or found[2]) if found else ""


def unreachable(session: Session, client: Client, url: str, error: Broken) -> Refusal:
    """A wrong address ends a run at once. A provider that has answered before is worth a retry."""
    message = f"Cannot reach the provider at {origin(url)}: {error}."
    if not isinstance(error, Unreachable) or client.has_answered(url):
        return Refusal(502, "UPSTREAM_FAILED", f"Handrail: {message}")
    message += " Check the network, and --upstream or the agent's base URL."
    session.notice("UPSTREAM_UNREACHABLE", message)
    status = 403 if session.policy.root else 502
    return Refusal(status, "UPSTREAM_UNREACHABLE", f"Handrail: {message}")
