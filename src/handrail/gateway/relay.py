"""One call to the provider: reserve, forward, pass on what streams, settle and journal."""

from dataclasses import dataclass
from typing import Any

from multidict import CIMultiDict

from handrail.core.loops import LoopReading
from handrail.gateway.http.client import Client
from handrail.gateway.http.connection import Message
from handrail.gateway.http.errors import Broken
from handrail.gateway.http.server import Incoming
from handrail.gateway.meter import Meter
from handrail.gateway.outlet import Outlet, Refusal
from handrail.gateway.review import several_choices
from handrail.gateway.upstream import MOST_REPLY_BYTES, end_to_end, model_in, unreachable
from handrail.supervisor.session import Session
from handrail.wire.chat import ChatStream
from handrail.wire.gemini import merged
from handrail.wire.jsontext import Json, dumps, loads
from handrail.wire.parts import Reply
from handrail.wire.request import Request
from handrail.wire.stream import UNREADABLE, Stream

LINGER_SECONDS = 5.0


@dataclass(slots=True)
class Heard:
    """What came back. With no `reply`, it is an error or was cut short, and has no call to run."""

    status: int
    headers: CIMultiDict[str]
    body: bytes = b""
    stream: Stream | None = None
    whole: Json | None = None
    reply: Reply | None = None
    broken: bool = False
    """The connection was lost in the middle."""


class Relay:
    """Makes the calls for one of the host's requests. Their streams reach the host as one."""

    def __init__(
        self, session: Session, client: Client, http: Incoming, url: str, request: Request
    ) -> None:
        self.headers = end_to_end(http.headers)
        self.hide_usage = False
        self.outlet: Outlet | None = None
        self.stream: Stream | None = None
        self._session = session
        self._client = client
        self._http = http
        self._url = url
        self._request = request
        self.model = str(request.field("model") or model_in(url))
        self._terms = _terms(request)
        self._listening = False

    async def call(self, body: bytes, conversation: str, loop: LoopReading | None) -> Heard:
        """Raises Refusal if the budget or the network stands in the way."""
        meter = Meter(self._session, self._url, self.headers, conversation)
        await meter.reserve(self.model, len(body), **self._terms)
        heard = None
        try:
            with await self._client.send("POST", self._url, self.headers, body) as response:
                heard = Heard(response.status, end_to_end(response.headers))
                meter.answered(response.status)
                if meter.billed:
                    self._session.journal.sent(body)
                if meter.billed and self._is_stream(response.headers.get("content-type", "")):
                    await self._listen(response, heard)
                else:
                    heard.body = await response.read(MOST_REPLY_BYTES)
            if meter.billed and not heard.stream:
                self._read(heard)
            return heard
        except Broken as error:
            if heard is None:
                meter.failed(error)
            raise unreachable(self._session, self._client, self._url, error) from None
        finally:
            self._listening = False
            await self._settle(meter, heard, loop)

    def _is_stream(self, content_type: str) -> bool:
        """Not every server labels its streams."""
        if "json" in content_type:
            return False
        asked = self._request.text("stream") == b"true" or "alt=sse" in self._url
        return asked or "text/event-stream" in content_type

    def _read(self, heard: Heard) -> None:
        dialect = self._request.dialect
        try:
            whole = loads(heard.body)
            heard.whole = merged(whole) if isinstance(whole, list) else whole
            heard.reply = dialect.reply(heard.whole or {})
        except UNREADABLE:
            if any(mark in heard.body for mark in dialect.stream.call_marks):
                raise _unreadable() from None

    async def _listen(self, response: Message, heard: Heard) -> None:
        stream = heard.stream = self.stream = self._request.dialect.stream(self.stream)
        if isinstance(stream, ChatStream):
            stream.hide_usage = self.hide_usage
        if self.outlet is None:
            self.outlet = Outlet(self._http, heard.status, heard.headers)
            self.outlet.keep_alive(self._keep_alive)
        self._listening, room = True, MOST_REPLY_BYTES
        try:
            while chunk := await _next_chunk(response, heard, room):
                room -= len(chunk)
                self.outlet.write(stream.feed(chunk))
                await self._http.drain()
            self.outlet.write(stream.close())
            if stream.complete and not stream.failed:
                heard.whole = stream.whole()
                heard.reply = self._request.dialect.reply(heard.whole)
        except UNREADABLE:
            raise _unreadable() from None

    def _keep_alive(self) -> bytes:
        """Only for a silence of our own making. The provider's silence is the host's to judge."""
        stream = self.stream
        return stream.keep_alive() if stream and (stream.held or not self._listening) else b""

    async def _settle(self, meter: Meter, heard: Heard | None, loop: LoopReading | None) -> None:
        if heard is None:
            return await meter.settle(None, loop, complete=False)
        reply, size, dialect = heard.reply, 0, self._request.dialect
        if heard.stream and not (reply and reply.usage):
            try:
                whole = heard.stream.whole()
                reply, size = dialect.reply(whole), len(dumps(dialect.replay(whole)))
            except UNREADABLE:
                reply = None
        return await meter.settle(
            reply.usage if reply else None,
            loop,
            complete=heard.reply is not None and not heard.broken,
            reply_bytes=size or len(heard.body),
            model=str(reply.model) if reply else "",
        )


async def _next_chunk(response: Message, heard: Heard, room: int) -> bytes:
    """A server may keep the connection open after its last event, which we are holding."""
    if heard.stream and heard.stream.complete:
        response.connection.patience = LINGER_SECONDS
    try:
        return await response.some(room)
    except Broken:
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
