"""Call a model with its maker's SDK, through the run's gateway, and retry what is worth it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from json import JSONDecodeError
from typing import Any

from handrail.agent.model import Model
from handrail.core.calls import Call
from handrail.core.errors import HandrailError
from handrail.gateway.server import serve
from handrail.supervisor.halted import Halted
from handrail.supervisor.session import MAIN, Session
from handrail.wire.dialects import ANTHROPIC, CHAT
from handrail.wire.jsontext import Json
from handrail.wire.parts import Reply

_WAITS = (0.5, 1, 2, 4, 8)
_LONGEST_WAIT = 60
_MOST_OUTPUT = 16_000
_OVERFLOW = ("context length", "context_length", "context window", "context size", "too long")


class ModelFailed(HandrailError):
    """The model gave no usable answer, and asking again will not help."""


class ContextFull(ModelFailed):
    """The provider says that the request is too long."""


@dataclass(frozen=True)
class Said:
    """A reply, and the same as items of the next request."""

    reply: Reply
    items: list[Json]


@contextlib.asynccontextmanager
async def connect(
    session: Session, model: Model, say: Callable[[str], None] = lambda message: None
) -> AsyncIterator["Client"]:
    """A client whose calls are capped, priced and journalled. `say` hears of each retry.

    The caller rules on tool calls itself, as a host's hooks do, so the gateway leaves them alone.
    """
    sdk = import_module(model.provider)
    hooked = session.hooked
    async with serve(session, {"model": model.upstream}) as gateway:
        chat = model.provider == "openai"
        client = (sdk.AsyncOpenAI if chat else sdk.AsyncAnthropic)(
            base_url=f"{gateway.url}/model{'/v1' if chat and not model.exact else ''}",
            api_key=model.key or "none",
            max_retries=0,
            timeout=None,
            # The gateway is on this machine. It is the one to use a proxy and to time out.
            http_client=sdk.DefaultAsyncHttpxClient(trust_env=False),
        )
        session.hooked = {"opening", "calls", "results", "finishing"}
        try:
            async with client:
                yield Client(session, model, client, say)
        finally:
            session.hooked = hooked


class Client:
    """Raises `Halted` once the run is over, and `ModelFailed` when retries do not help."""

    def __init__(
        self, session: Session, model: Model, sdk: Any, say: Callable[[str], None]
    ) -> None:
        self.model = model
        self.dialect = CHAT if model.provider == "openai" else ANTHROPIC
        self.most_output = _MOST_OUTPUT
        self._session, self._sdk, self._say = session, sdk, say
        self._counts_tokens = True

    async def complete(self, system: str, prompt: str) -> Reply:
        """One plain call with no tools, never paid for twice. It may be empty or `cut_off`."""
        return (await self.ask(system, [self.dialect.said(prompt)], once=True)).reply

    async def ask(
        self,
        system: str,
        messages: Sequence[Json],
        tools: Sequence[Json] = (),
        conversation: str = MAIN,
        on_text: Callable[[str], None] = lambda text: None,
        once: bool = False,
    ) -> Said:
        """Stream one reply. Each tool has a `name`, a `description` and `parameters`.

        With `once`, only a rate limit is retried, because then no model has run.
        """
        waits = iter(_WAITS)
        while True:
            try:
                return await self._stream(system, messages, tools, conversation, on_text)
            except self._failures() as error:
                if self._counts_tokens and "stream_options" in _detail(error):
                    self._counts_tokens = False
                    continue
                cause = self._worth_retrying(error)
                if once and getattr(error, "status_code", None) != 429:
                    raise ModelFailed(cause) from None
                if (wait := next(waits, None)) is None:
                    raise ModelFailed(f"{cause} Gave up after {len(_WAITS) + 1} tries.") from None
                wait = _retry_after(error, wait)
                self._say(f"{cause} Trying again in {wait:g} s.")
                await asyncio.sleep(wait)

    def results(self, results: Sequence[tuple[str, str]]) -> list[Json]:
        """The items that answer one reply's calls, from each call's id and text."""
        if self.dialect is CHAT:
            return [{"role": "tool", "tool_call_id": id, "content": text} for id, text in results]
        blocks = [{"type": "tool_result", "tool_use_id": id, "content": t} for id, t in results]
        return [{"role": "user", "content": blocks}] if blocks else []

    async def _stream(
        self,
        system: str,
        messages: Sequence[Json],
        tools: Sequence[Json],
        conversation: str,
        on_text: Callable[[str], None],
    ) -> Said:
        if self.dialect is CHAT:
            create, request = self._sdk.chat.completions.create, _chat(system, messages, tools)
            request |= {"stream_options": {"include_usage": True}} if self._counts_tokens else {}
        else:
            create, request = self._sdk.messages.create, _anthropic(system, messages, tools)
            request["max_tokens"] = self.most_output
        headers = {"x-handrail-conversation": conversation}
        stream = self.dialect.stream()
        events = await create(model=self.model.name, stream=True, extra_headers=headers, **request)
        async with events:
            async for event in events:
                stream.take(data := event.to_dict(warnings=False))
                delta = (data.get("choices") or [data])[0].get("delta") or {}
                if isinstance(text := delta.get("text") or delta.get("content"), str):
                    on_text(text)
        if not stream.complete:
            raise EOFError("the reply ended early")
        reply = self.dialect.reply(whole := stream.whole())
        # Arguments that are not JSON would fail every later request.
        broken = {
            position: Call(call.id, call.name, {})
            for position, call in enumerate(reply.calls)
            if isinstance(call.arguments, str)
        }
        return Said(reply, self.dialect.replay(self.dialect.amend(whole, broken)))

    def _failures(self) -> tuple[type[Exception], ...]:
        """An SDK lets its transport's errors through once a stream has begun."""
        transport = import_module("httpx2").TransportError
        provider = import_module(self.model.provider).APIError
        return provider, transport, EOFError, JSONDecodeError

    def _worth_retrying(self, error: Exception) -> str:
        """The cause, in a sentence. Raises if another try would go the same way."""
        if self._session.halt:
            raise Halted(self._session.halt) from None
        status = getattr(error, "status_code", 200)
        detail = self._session.journal.clean(_detail(error))[:500].rstrip(".")
        if status == 200:
            return f"The model's reply broke off: {detail}."
        cause = f"The provider answered {status}: {detail}."
        if status in (408, 409, 429) or status >= 500:
            return cause
        if status == 413 or any(sign in detail.lower() for sign in _OVERFLOW):
            raise ContextFull(cause) from None
        advice = {
            401: f" {'Check' if self.model.key else 'Set'} {self.model.key_variable}.",
            404: " Check the model's name and --upstream.",
        }
        if detail.startswith("Handrail: Cannot reach"):  # The gateway has told the person why.
            cause = "The provider cannot be reached."
        raise ModelFailed(cause + advice.get(status, "")) from None


def _chat(system: str, messages: Sequence[Json], tools: Sequence[Json]) -> Json:
    offered = {"tools": [{"type": "function", "function": tool} for tool in tools]} if tools else {}
    return {"messages": [{"role": "system", "content": system}, *messages], **offered}


def _anthropic(system: str, messages: Sequence[Json], tools: Sequence[Json]) -> Json:
    """Anthropic caches a conversation only up to a marker."""
    content = messages[-1]["content"]
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    marked = [*blocks[:-1], blocks[-1] | {"cache_control": {"type": "ephemeral"}}]
    offered = [
        {"name": t["name"], "description": t["description"], "input_schema": t["parameters"]}
        for t in tools
    ]
    request = {"system": system, "messages": [*messages[:-1], messages[-1] | {"content": marked}]}
    return request | ({"tools": offered} if tools else {})


def _detail(error: Exception) -> str:
    body = getattr(error, "body", None)
    while isinstance(body, dict):
        body = body.get("error") or body.get("message")
    return str(body or error) or "the connection was lost"


def _retry_after(error: Exception, otherwise: float) -> float:
    headers = getattr(getattr(error, "response", None), "headers", {})
    asked = headers.get("retry-after", "")
    return min(int(asked), _LONGEST_WAIT) if asked.isdecimal() else otherwise
