"""One conversation, kept within the model's context: mask first, and summarise only if need be.

The task is never touched, and a turn stays or goes as a whole, so no call loses its result.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

from handrail import Supervisor
from handrail.agent.client import Client, Json, Said, from_user
from handrail.agent.prompts import SUMMARISER

_USUAL_TOKEN_BYTES = 4
_FULL, _ROOMY, _WORTH_SUMMARISING = 0.75, 0.6, 0.1
_BINDING = ("ask_user_question", "plan")


@dataclass
class Turn:
    """A reply, one result for each of its calls, and what else the model was told after it."""

    said: Said
    results: list[str] = field(default_factory=list)
    note: str = ""


class History:
    """`window` is in tokens. `fixed` is the size of the system prompt and tools, in characters."""

    def __init__(
        self, task: str, guard: Supervisor, client: Client, window: int, fixed: int
    ) -> None:
        self.turns: list[Turn] = []
        self.window = window
        self._task, self._client, self._fixed = task, client, fixed
        self._guard = guard
        self._binding: list[str] = []
        self._summary = ""
        self._token_bytes = float(_USUAL_TOKEN_BYTES)

    def messages(self) -> list[Json]:
        """The history, for the provider."""
        summary = self._summary and f"A summary of your work so far:\n{self._summary}"
        messages = [from_user("\n\n".join(filter(None, (self._task, *self._binding, summary))))]
        for turn in self.turns:
            ids = (call.id for call in turn.said.reply.calls)
            messages += turn.said.items
            messages += self._client.results(list(zip(ids, turn.results, strict=True)))
            messages += [from_user(turn.note)] if turn.note else []
        return messages

    def add(self, said: Said) -> Turn:
        """Take a reply. Its count of tokens shows whether this text is denser than usual."""
        if (usage := said.reply.usage) and usage.context:
            self._token_bytes = min(max(self._size() / usage.context, 1), _USUAL_TOKEN_BYTES)
        self.turns.append(Turn(said))
        return self.turns[-1]

    def overflowed(self) -> None:
        """The provider refused this much, so the window is smaller than was thought."""
        self.window = min(self.window, int(self._size() / self._token_bytes))

    async def compact(self, say: Callable[[str], None]) -> bool:
        """Make room if it is needed. Gives whether the history is now shorter."""
        before = self._share()
        if before < _FULL:
            return False
        for keep in (self._guard.settings.trim_keep, 1):
            if self._share() > _ROOMY:
                self._mask(self.turns[:-keep])
        if self._share() < before:
            say("The context is nearly full, so old results were masked.")
        if self._share() > _ROOMY and self._share(self.turns) > _WORTH_SUMMARISING:
            say("The context is still too full, so the model is summarising its work.")
            await self._summarise()
        if self._share() >= before:
            return False
        for turn in self.turns:  # Signed thinking holds only for the history that led to it.
            turn.said = Said(turn.said.reply, _without_thinking(turn.said.items))
        return True

    def _mask(self, turns: list[Turn]) -> None:
        for turn in turns:
            for number, call in enumerate(turn.said.reply.calls):
                if call.name not in _BINDING:
                    turn.results[number] = self._guard.mask(turn.results[number])

    async def _summarise(self) -> None:
        """The newest turn stays as it is, unless it alone leaves no room."""
        old, kept = self.turns[:-1], self.turns[-1:]
        if not old or self._share() - self._share(old) > _FULL:
            old, kept = self.turns, []
        room = int(self.window * self._token_bytes / 2)
        parts = [_clipped(_transcript(turn), room // len(old)) for turn in old]
        opening = f"The task:\n{_clipped(self._task, room // 4)}\n\n{self._summary}"
        prompt = from_user("\n\n".join((opening, *parts)))
        text = (await self._client.ask(SUMMARISER, [prompt])).reply.text.strip()
        self._summary = _clipped(text or "\n".join((self._summary, *parts)), room // 3)
        self._binding += [
            f"From your earlier call to {call.name}:\n{result}"
            for turn in old
            for call, result in zip(turn.said.reply.calls, turn.results, strict=True)
            if call.name in _BINDING
        ]
        self.turns = kept

    def _size(self) -> int:
        return self._fixed + size_of(self.messages())

    def _share(self, turns: list[Turn] | None = None) -> float:
        """How much of the window these turns take, or else the whole request."""
        parts = [(turn.said.items, turn.results, turn.note) for turn in turns or ()]
        size = self._size() if turns is None else size_of(parts)
        return size / self._token_bytes / self.window


def size_of(value: object) -> int:
    """In bytes, as a request carries it."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return len(text.encode(errors="replace"))


def _without_thinking(items: list[Json]) -> list[Json]:
    kept = []
    for item in items:
        if not isinstance(item["content"], list):
            kept.append(item)
        elif content := [block for block in item["content"] if "thinking" not in block["type"]]:
            kept.append(item | {"content": content})
    return kept


def _transcript(turn: Turn) -> str:
    calls = zip(turn.said.reply.calls, turn.results, strict=True)
    steps = (f"{call.name} {call.arguments}\n-> {text}" for call, text in calls)
    return "\n".join(filter(None, (turn.said.reply.text, *steps, turn.note)))


def _clipped(text: str, most: int) -> str:
    half = max(most // 2, 1)
    return text if len(text) <= most else f"{text[:half]} [...] {text[-half:]}"
