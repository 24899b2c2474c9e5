"""One model request from the host, from its arrival to the end of its answer.

Leaving a refused call out of a reply does not work: a reply without calls reads as "finished".
So the gateway answers the call itself, with an error, and asks the model again. The host sees one
reply; the model remembers all of it, because the detour is put back into every later request.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from handrail.core.calls import Call
from handrail.core.events import Prompt
from handrail.core.rulings import Ruling
from handrail.gateway.briefing import Baseline, Meanwhile, brief
from handrail.gateway.conversations import Conversations
from handrail.gateway.edits import Link, StoredEdits
from handrail.gateway.history import History, thread_of
from handrail.gateway.http.client import Client
from handrail.gateway.http.server import Incoming
from handrail.gateway.outlet import Refusal
from handrail.gateway.passing import unpriced
from handrail.gateway.relay import Heard, Relay
from handrail.gateway.review import Findings, Review, refusal_for, several_choices
from handrail.gateway.trimming import Trimmed, Trimming
from handrail.gateway.upstream import origin
from handrail.supervisor.session import Session
from handrail.wire import jsontext
from handrail.wire.chat import Chat
from handrail.wire.dialect import Dialect
from handrail.wire.jsontext import Json, dumps, loads
from handrail.wire.parts import Answer, Changes, Reply
from handrail.wire.request import Reader
from handrail.wire.stream import UNREADABLE

_OPAQUE = ("id", "call_id", "signature", "thoughtSignature", "encrypted_content")


@dataclass
class Shared:
    """What outlives a request."""

    session: Session
    client: Client
    conversations: Conversations
    edits: StoredEdits
    reader: Reader = field(default_factory=Reader)
    without_usage: set[str] = field(default_factory=set)
    """The providers that reject `stream_options`."""

    @cached_property
    def baseline(self) -> Baseline:
        """Who has yet to hear of the failing check."""
        return Baseline(self.session)

    @cached_property
    def trimming(self) -> Trimming:
        """What `--trim` knows of each conversation."""
        return Trimming(self.session)


class Exchange:
    """Raises Refusal until the answer has begun. After that an error goes into the stream."""

    def __init__(
        self, shared: Shared, http: Incoming, url: str, dialect: Dialect, body: bytes
    ) -> None:
        self._shared = shared
        self._session = shared.session
        self._dialect = dialect
        self._url = url
        self._http = http
        self._meanwhile = Meanwhile()
        self._hidden: list[Json] = []
        """The items that the model has said and heard since the host's request."""
        self._thinking = self._secret = False
        self._trimmed: Trimmed | None = None
        try:
            start, end = jsontext.find(body, [dialect.envelope] if dialect.envelope else [])
            self._envelope = body[:start], body[end:]
            self._request = request = shared.reader.read(dialect, body[start:end])
            self._relay = Relay(self._session, shared.client, http, url, request)
            if dialect.envelope:
                self._relay.model = str(loads(b"0".join(self._envelope)).get("model"))
            unguarded = self._session.project and request.has_tools and several_choices(request)
            self._usage_options = self._asking_for_usage()
        except UNREADABLE as error:
            cause = error if isinstance(error, ValueError) else f"it is not {dialect.name} JSON"
            raise Refusal(
                400, "BAD_REQUEST", f"Handrail cannot read the request: {cause}."
            ) from None
        if unguarded:
            message = "Handrail judges one reply at a time. With tools, ask for one choice."
            raise Refusal(400, "BAD_REQUEST", message)
        if request.text("background") == b"true" and request.text("stream") != b"true":
            unpriced(self._session, "background responses")
        self._conversation = shared.conversations.place(request, http.headers)

    async def run(self) -> None:
        """Answer the host."""
        relay = self._relay
        try:
            await self._converse()
        except Refusal as refusal:
            if not (relay.outlet and relay.stream and self._http.begun):
                raise
            error = self._dialect.error(refusal.status, refusal.code, str(refusal))
            relay.outlet.end(relay.stream.error(error))
        finally:
            self._meanwhile.finish()
            self._request.forget_messages()
            if relay.outlet:
                relay.outlet.stop()

    async def _converse(self) -> None:
        session, conversation = self._session, self._conversation
        history = History(self._request, await self._shared.edits.of(thread_of(self._request)))
        review = Review(session, conversation, self._request)
        ruling = await brief(session, conversation, history, self._shared.baseline, self._meanwhile)
        if ruling.allowed:
            trimming = self._shared.trimming
            self._trimmed = trimming.trim(conversation, history, self._relay.model, self._url)
        await history.edits.save()
        while ruling.allowed:
            heard = await self._ask(history, ruling)
            if heard.reply is None or heard.whole is None:
                return self._pass_failure(heard)
            reply, whole = heard.reply, heard.whole
            findings = await review(reply)
            stuck = len(findings.refused) == len(reply.calls) and bool(reply.calls or findings.note)
            if not (stuck and review.may_ask_again):
                return await self._deliver(history, heard, whole, reply, findings)
            self._hidden += self._replay(heard, whole, reply, findings)
            self._hidden += self._told(whole, reply, findings)
            if heard.stream and self._relay.outlet:
                self._relay.outlet.write(heard.stream.release(_changes(findings), last=False))
            again = Prompt(messages=len(self._request.keys) + len(self._hidden), text="", results=1)
            ruling = session.prompted(again, conversation.name)
        raise refusal_for(session, ruling)

    async def _ask(self, history: History, ruling: Ruling) -> Heard:
        """A chat stream has usage only if asked, and a few servers refuse to be asked."""
        relay, options = self._relay, self._usage_options
        relay.hide_usage = options is not None
        if options:
            history.fields["stream_options"] = options
        trimming, trimmed = self._shared.trimming, self._trimmed
        trimming.ask_to_clear(trimmed, history, self._hidden, relay.headers)
        body = history.body(self._hidden)
        body = body.join(self._envelope) if self._dialect.envelope else body
        heard = await relay.call(body, self._conversation.name, ruling.loop)
        if options and heard.status in (400, 422) and b"stream_options" in heard.body:
            self._shared.without_usage.add(origin(self._url))
            self._usage_options = None
            del history.fields["stream_options"]
            return await self._ask(history, ruling)
        if trimming.clearing_refused(trimmed, history, heard, relay.headers):
            return await self._ask(history, ruling)
        trimming.answered(trimmed, heard.status)
        return heard

    def _asking_for_usage(self) -> bytes | None:
        if not isinstance(self._dialect, Chat) or not self._request.field("stream"):
            return None
        options = self._request.field("stream_options") or {}
        if options.get("include_usage") or origin(self._url) in self._shared.without_usage:
            return None
        return dumps(options | {"include_usage": True})

    def _pass_failure(self, heard: Heard) -> None:
        """The provider's own error reaches the host unchanged, because hosts match its wording."""
        outlet, stream = self._relay.outlet, self._relay.stream
        if outlet and heard.stream:
            cut_short = not heard.stream.failed and (heard.broken or heard.stream.held)
            return outlet.cut() if cut_short else outlet.end()
        if outlet and stream and self._http.begun:
            try:
                error = stream.error(loads(heard.body))
            except UNREADABLE:
                raise Refusal(
                    502, "UPSTREAM_FAILED", f"The provider answered {heard.status}."
                ) from None
            return outlet.end(error)
        return self._http.respond(heard.status, heard.headers, heard.body)

    async def _deliver(
        self, history: History, heard: Heard, whole: Json, reply: Reply, findings: Findings
    ) -> None:
        """The last reply goes to the host, but only once what the host will not see is stored."""
        dialect, changes = self._dialect, _changes(findings)
        all_refused = bool(reply.calls) and len(findings.refused) == len(reply.calls)
        text = "\n\n".join(findings.refused.values()) if all_refused else ""
        amended = dialect.amend(whole, changes, text) if changes else whole
        shown = dialect.reply(amended) if changes else reply
        items, answers = self._hidden, self._answers(whole, reply, findings)
        if items or answers:
            items += self._replay(heard, whole, reply, findings, last=True)
        if all_refused:
            items += [*dialect.answers(answers), dialect.said(text, by_model=True)]
        if detour := history.detour(shown, items, () if all_refused else answers, self._thinking):
            history.edits.add(detour, store=not self._secret)
            await history.edits.save()
        if heard.stream:
            shown = replace(shown, id=heard.stream.shown_id)
        if detour and shown.id and self._request.field("store") is not False:
            edits = await self._shared.edits.of(shown.id)
            edits.add(Link(shown.id, reply.id, tuple(answers)))
            await edits.save()
        self._shared.conversations.answered(self._conversation, self._request, shown)
        if self._relay.outlet:
            if heard.stream is None:
                raise Refusal(502, "UPSTREAM_FAILED", "The provider stopped streaming.")
            return self._relay.outlet.end(heard.stream.release(changes, text))
        body = heard.body
        if changes:
            body = dumps([amended] if body.lstrip().startswith(b"[") else amended)
        return self._http.respond(heard.status, heard.headers, body)

    def _replay(
        self, heard: Heard, whole: Json, reply: Reply, findings: Findings, last: bool = False
    ) -> list[Json]:
        """A reply as history. Arguments that are not JSON would fail every later request."""
        changes = {
            position: Call(call.id, call.name, {})
            for position, call in enumerate(reply.calls)
            if isinstance(call.arguments, str)
        } | findings.repaired
        items = self._dialect.replay(self._dialect.amend(whole, changes))
        if last or heard.stream:
            self._thinking |= any(self._dialect.message(item).thinking for item in items)
        said = "\n".join(_words(items))
        self._secret |= self._session.journal.clean(said) != said
        return items

    def _told(self, whole: Json, reply: Reply, findings: Findings) -> list[Json]:
        if findings.note:
            return [self._dialect.said(findings.note)]
        return self._dialect.answers(self._answers(whole, reply, findings))

    def _answers(self, whole: Json, reply: Reply, findings: Findings) -> list[Answer]:
        kinds = self._dialect.call_kinds(whole) if findings.refused else []
        return [
            Answer(position, call.id, call.name, text, kinds[position])
            for position, text in findings.refused.items()
            for call in [findings.repaired.get(position, reply.calls[position])]
        ]


def _words(value: object) -> Iterator[str]:
    """What the model wrote, without the provider's own opaque strings."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for inner in value:
            yield from _words(inner)
    elif isinstance(value, dict):
        for name, inner in value.items():
            if name not in _OPAQUE:
                yield from _words(inner)


def _changes(findings: Findings) -> Changes:
    return {**findings.repaired, **dict.fromkeys(findings.refused)}
