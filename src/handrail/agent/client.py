"""Call a model with its maker's SDK, through the run's gateway, and retry what is worth it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from handrail import BrokenReply, Halted, HandrailError, Reply, ReplyReader
from handrail.agent.model import Model
from handrail.gateway.server import serve

if TYPE_CHECKING:
    from handrail.supervisor.session import Session

Json = dict[str, Any]
MAIN = "main"
_WAITS = (0.5, 1, 2, 4, 8)
_LONGEST_WAIT = 60
_MOST_OUTPUT = 16_000
_OVERFLOW = ("context length", "context_length", "context window", "context size", "is too long")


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
    session: "Session", model: Model, say: Callable[[str], None] = lambda message: None
) -> AsyncIterator["Client"]:
    """A client whose calls are capped, priced and journalled. `say` hears of each retry.

    The caller rules on tool calls itself, as a host's hooks do, so the gateway leaves them alone.
    The gateway answers a halted run with an error, which leaves this block as `Halted`.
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
                yield Client(model, client, say, session.journal.clean)
        except ModelFailed:
            if session.halt:
                raise Halted(session.halt) from None
            raise
        finally:
            session.hooked = hooked


class Client:
    """Raises `ModelFailed` when retries do not help. `clean` takes credentials out of a text."""

    def __init__(
        self, model: Model, sdk: Any, say: Callable[[str], None], clean: Callable[[str], str]
    ) -> None:
        self.model = model
        self.most_output = _MOST_OUTPUT
        self._chat = model.provider == "openai"
        self._sdk, self._say, self._clean = sdk, say, clean
        self._counts_tokens = True

    async def complete(self, system: str, prompt: str) -> Reply:
        """One plain call with no tools, never paid for twice. It may be empty or `cut_off`."""
        return (await self.ask(system, [from_user(prompt)], once=True)).reply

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
        if self._chat:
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
        if self._chat:
            api, request = self._sdk.chat.completions, _chat(system, messages, tools)
            request |= {"stream_options": {"include_usage": True}} if self._counts_tokens else {}
        else:
            api, request = self._sdk.messages, _anthropic(system, messages, tools)
            request["max_tokens"] = self.most_output
        headers = {"x-handrail-conversation": conversation}
        reader = ReplyReader(self.model.provider)
        async with api.with_streaming_response.create(
            model=self.model.name, stream=True, extra_headers=headers, **request
        ) as response:
            async for chunk in response.iter_bytes():
                on_text(reader.feed(chunk))
        rest, reply, items = reader.finish()
        on_text(rest)
        return Said(reply, items)

    def _failures(self) -> tuple[type[Exception], ...]:
        """An SDK lets its transport's errors through once a stream has begun."""
        transport = import_module("httpx2").TransportError
        provider = import_module(self.model.provider).APIError
        return provider, transport, BrokenReply

    def _worth_retrying(self, error: Exception) -> str:
        """The cause, in a sentence. Raises if another try would go the same way."""
        status = getattr(error, "status_code", 200)
        detail = self._clean(_detail(error))[:500].rstrip(".")
        cause = f"The provider answered {status}: {detail}."
        if status == 200:
            cause = f"The model's reply broke off: {detail}."
        # A local server may report an overflow as its own fault, or inside the stream.
        if status == 413 or (status != 429 and any(sign in detail.lower() for sign in _OVERFLOW)):
            raise ContextFull(cause) from None
        if status in (200, 408, 409, 429) or status >= 500:
            return cause
        advice = {
            401: f" {'Check' if self.model.key else 'Set'} {self.model.key_variable}.",
            404: " Check the model's name and --upstream.",
        }
        if detail.startswith("Handrail: Cannot reach"):  # The gateway has told the person why.
            cause = "The provider cannot be reached."
        raise ModelFailed(cause + advice.get(status, "")) from None


def from_user(text: str) -> Json:
    """A message of plain text."""
    return {"role": "user", "content": text}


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
        body = body.get("error") or body.get("message") or body.get("detail")
    return str(body or error) or "the connection was lost"


def _retry_after(error: Exception, otherwise: float) -> float:
    headers = getattr(getattr(error, "response", None), "headers", {})
    asked = headers.get("retry-after", "")
    return min(int(asked), _LONGEST_WAIT) if asked.isdecimal() else otherwise
