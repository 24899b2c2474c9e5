"""One call to the provider: reserve, forward, pass on what streams, settle and journal."""

import asyncio
import time
from dataclasses import dataclass
from typing import Any

import aiohttp
from aiohttp import web
from multidict import CIMultiDict

from handrail.core import records
from handrail.core.loops import LoopReading
from handrail.core.rulings import Ruling
from handrail.gateway.outlet import Outlet, Refusal
from handrail.gateway.review import refusal_for, several_choices
from handrail.gateway.upstream import Upstream, end_to_end, origin
from handrail.supervisor.session import Session
from handrail.supervisor.spend import Reservation
from handrail.wire.chat import ChatStream
from handrail.wire.gemini import merged
from handrail.wire.jsontext import Json, dumps, loads
from handrail.wire.parts import Reply
from handrail.wire.request import Request
from handrail.wire.stream import UNREADABLE, Stream

MOST_REPLY_BYTES = 256 << 20
LINGER_SECONDS = 5.0
CLIENT_LEFT = 499
NETWORK_ERRORS = (aiohttp.ClientError, TimeoutError)
_NOT_CONNECTED = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
    aiohttp.InvalidURL,
    aiohttp.NonHttpUrlClientError,
)


@dataclass(slots=True)
class Heard:
    """What came back. With no `reply`, it is an error or was cut short, and has no call to run."""

    status: int = CLIENT_LEFT
    headers: CIMultiDict[str] | None = None
    body: bytes = b""
    stream: Stream | None = None
    whole: Json | None = None
    reply: Reply | None = None
    billed: bool = True
    broken: bool = False
    """The connection was lost in the middle."""


class Relay:
    """Makes the calls for one of the host's requests. Their streams reach the host as one."""

    def __init__(
        self,
        session: Session,
        upstream: Upstream,
        http: web.BaseRequest,
        url: str,
        request: Request,
    ) -> None:
        self.headers = end_to_end(http.headers)
        self.hide_usage = False
        self.outlet: Outlet | None = None
        self.stream: Stream | None = None
        self._session = session
        self._upstream = upstream
        self._http = http
        self._url = url
        self._request = request
        named = url.partition("?")[0].rpartition("/")[2].rpartition(":")[0]
        self.model = str(request.field("model") or named)
        self._terms = _terms(request)
        self._listening = False

    async def call(self, body: bytes, conversation: str, loop: LoopReading | None) -> Heard:
        """Raises Refusal if the budget or the network stands in the way."""
        session, started = self._session, time.monotonic()
        reservation = await session.spend.reserve(
            self.model,
            request_bytes=len(body),
            upstream=self._url.partition("?")[0],
            step=session.steps,
            **self._terms,
        )
        if isinstance(reservation, Ruling):
            if reservation.halted:
                session.enact(reservation, conversation)
            raise refusal_for(session, reservation)
        heard = Heard()
        try:
            await self._forward(body, heard)
        finally:
            self._listening = False
            await self._settle(reservation, heard, conversation, loop, started)
        return heard

    async def _forward(self, body: bytes, heard: Heard) -> None:
        try:
            response = await self._upstream.send("POST", self._url, self.headers, body)
        except NETWORK_ERRORS as error:
            heard.status, heard.billed = 502, isinstance(error, aiohttp.SocketTimeoutError)
            raise unreachable(self._session, self._upstream, self._url, error) from None
        heard.status, heard.headers = response.status, end_to_end(response.headers)
        heard.billed = 200 <= response.status < 300
        async with response:
            if heard.billed:
                self._session.journal.sent(body)
            if heard.billed and self._is_stream(response.headers.get("content-type", "")):
                await self._listen(response, heard, heard.headers)
            else:
                await self._read(response, heard)

    def _is_stream(self, content_type: str) -> bool:
        """Not every server labels its streams."""
        if "json" in content_type:
            return False
        asked = self._request.text("stream") == b"true" or "alt=sse" in self._url
        return asked or "text/event-stream" in content_type

    async def _read(self, response: aiohttp.ClientResponse, heard: Heard) -> None:
        try:
            heard.body = await response.read()
        except NETWORK_ERRORS as error:
            raise unreachable(self._session, self._upstream, self._url, error) from None
        if not heard.billed:
            return
        dialect = self._request.dialect
        try:
            whole = loads(heard.body)
            heard.whole = merged(whole) if isinstance(whole, list) else whole
            heard.reply = dialect.reply(heard.whole or {})
        except UNREADABLE:
            if any(mark in heard.body for mark in dialect.stream.call_marks):
                raise _unreadable() from None

    async def _listen(
        self, response: aiohttp.ClientResponse, heard: Heard, headers: CIMultiDict[str]
    ) -> None:
        stream = heard.stream = self.stream = self._request.dialect.stream(self.stream)
        if isinstance(stream, ChatStream):
            stream.hide_usage = self.hide_usage
        if self.outlet is None:
            self.outlet = Outlet(self._http, response.status, headers)
            self.outlet.keep_alive(self._keep_alive)
        self._listening, size = True, 0
        try:
            while not heard.broken and (chunk := await _next_chunk(response, heard)):
                size += len(chunk)
                heard.broken = size > MOST_REPLY_BYTES
                await self.outlet.write(stream.feed(chunk))
            await self.outlet.write(stream.close())
            if stream.complete and not stream.failed:
                heard.whole = stream.whole()
                heard.reply = self._request.dialect.reply(heard.whole)
        except UNREADABLE:
            raise _unreadable() from None

    def _keep_alive(self) -> bytes:
        """Only for a silence of our own making. The provider's silence is the host's to judge."""
        stream = self.stream
        return stream.keep_alive() if stream and (stream.held or not self._listening) else b""

    async def _settle(
        self,
        reservation: Reservation,
        heard: Heard,
        conversation: str,
        loop: LoopReading | None,
        started: float,
    ) -> None:
        session, dialect = self._session, self._request.dialect
        reply, size = heard.reply, 0
        if heard.stream and not (reply and reply.usage):
            try:
                whole = heard.stream.whole()
                reply, size = dialect.reply(whole), len(dumps(dialect.replay(whole)))
            except UNREADABLE:
                reply = None
        charge = await session.spend.settle(
            reservation,
            reply.usage if reply else None,
            billed=heard.billed,
            complete=heard.reply is not None and not heard.broken,
            reply_bytes=size or len(heard.body),
            model=str(reply.model) if reply else "",
        )
        session.journal.add(
            records.ModelCall(
                at=time.time(),
                step=session.steps,
                conversation=conversation,
                model=self.model[:200],
                status=heard.status,
                seconds=round(time.monotonic() - started, 4),
                usage=charge.usage,
                cost_usd=charge.cost_usd,
                loop=loop or LoopReading(),
                subscription=self._subscription(),
            )
        )

    def _subscription(self) -> bool:
        return (
            "oauth-" in self.headers.get("anthropic-beta", "")
            or "chatgpt-account-id" in self.headers
            or bool(self._request.dialect.envelope)
        )


def unreachable(session: Session, upstream: Upstream, url: str, error: Exception) -> Refusal:
    """A wrong address ends a run at once. A provider that has answered before is worth a retry."""
    if isinstance(error, TimeoutError):
        cause = "it did not answer in time"
    elif isinstance(error, aiohttp.ClientHttpProxyError):
        cause = f"the proxy answered {error.status}"
    elif isinstance(error, aiohttp.ClientConnectorError):
        cause = _cause(error)
    else:
        cause = "the connection broke"
    message = f"Cannot reach the provider at {origin(url)}: {cause}."
    if not isinstance(error, _NOT_CONNECTED) or upstream.has_answered(url):
        return Refusal(502, "UPSTREAM_FAILED", f"Handrail: {message}")
    message += " Check the network, and --upstream or the agent's base URL."
    session.notice("UPSTREAM_UNREACHABLE", message)
    status = 403 if session.policy.root else 502
    return Refusal(status, "UPSTREAM_UNREACHABLE", f"Handrail: {message}")


def _cause(error: aiohttp.ClientConnectorError) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return "its certificate is not trusted (set SSL_CERT_FILE for a private authority)"
    proxy = "its proxy: " if isinstance(error, aiohttp.ClientProxyConnectionError) else ""
    refused = isinstance(error.os_error, ConnectionRefusedError)
    return proxy + ("the connection was refused" if refused else str(error.os_error.strerror))


async def _next_chunk(response: aiohttp.ClientResponse, heard: Heard) -> bytes:
    """A server may keep the connection open after its last event, which we are holding."""
    try:
        if heard.stream and heard.stream.complete and not response.content.is_eof():
            async with asyncio.timeout(LINGER_SECONDS):
                return await response.content.readany()
        return await response.content.readany()
    except NETWORK_ERRORS:
        heard.broken = True
        return b""


def _terms(request: Request) -> dict[str, Any]:
    """What the budget needs to know of a request, besides its size."""
    limits = (request.field(*path) for path in request.dialect.output_limits)
    limit = next((min(int(limit), 10**9) for limit in limits if limit and limit > 0), None)
    hidden = request.previous or request.field("cachedContent") or request.field("conversation")
    return {
        "max_output": limit and limit * (several_choices(request) or 1),
        "service_tier": str(request.field("speed") or request.field("service_tier") or ""),
        "hidden_input": bool(hidden),
    }


def _unreadable() -> Refusal:
    message = "Handrail cannot read the provider's reply, so its tool calls were not passed on."
    return Refusal(502, "UNREADABLE_REPLY", message)
