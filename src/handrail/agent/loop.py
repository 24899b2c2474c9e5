"""The loop: ask the model, run its calls under the guards, and ask again.

The worker and the planner are this same loop with different tools.
"""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass

from handrail import Call, Conversation, Halted, HandrailError, Reply, Result, Supervisor
from handrail.agent.client import MAIN, Client, ContextFull, Json, ModelFailed, Said
from handrail.agent.history import History, size_of
from handrail.agent.person import Person

_MOST_BAD_REPLIES = 4
# The gateway's words, which it gives in place of a reply once it has asked three times itself.
_STILL_BROKEN = re.compile(r"(?:CUT_OFF|INVALID_ARGUMENTS) \(Handrail, step \d+\)")

Tool = Callable[..., Awaitable[Result | str]]


@dataclass(frozen=True)
class Role:
    """Who is talking to the model."""

    name: str
    system: str
    schemas: Sequence[Json]
    tools: Mapping[str, Tool]
    at_rest: Callable[[], Awaitable[str]]
    """The model called no tool. Gives what to tell it, or nothing to end the loop."""
    done: Callable[[], bool] = lambda: False


@dataclass(frozen=True)
class Loop:
    """`window` is the model's context, in tokens."""

    guard: Supervisor
    client: Client
    person: Person
    window: int

    async def run(self, role: Role, task: str) -> None:
        """Converse until the role is done. Raises Halted or ModelFailed."""
        conversation = self.guard.subagent(role.name, role.schemas)
        fixed = len(role.system) + size_of(role.schemas)
        history = History(task, self.guard, self.client, self.window, fixed)
        bad_replies = 0
        while not role.done():
            turn = history.add(await self._reply(role, history))
            reply = turn.said.reply
            self.person.end_line()
            conversation.expect(reply.calls)
            for call in reply.calls:
                turn.results.append(await self._result(role, conversation, call))
            fault = _fault(reply, role)
            bad_replies = bad_replies + 1 if fault else 0
            if bad_replies == _MOST_BAD_REPLIES:
                raise ModelFailed(
                    f"{bad_replies} replies in a row were unusable; the last {fault}."
                )
            if fault and not reply.calls:
                self.person.say(f"The model's reply {fault}. Asking again.")
                turn.note = f"Your reply {fault}. Carry on with the task, in smaller steps."
            elif not reply.calls:
                turn.note = await role.at_rest()
                if not turn.note:
                    return
                self.person.say(turn.note.partition("\n")[0].removesuffix(" Its output ends:"))

    async def _reply(self, role: Role, history: History) -> Said:
        await history.compact(self.person.say)
        for tries_left in (2, 1, 0):
            try:
                return await self.client.ask(
                    role.system, history.messages(), role.schemas, role.name, self.person.stream
                )
            except ContextFull:
                history.overflowed()
                if not (tries_left and await history.compact(self.person.say)):
                    raise
        raise AssertionError("The last try returns or raises.")

    async def _result(self, role: Role, conversation: Conversation, call: Call) -> str:
        """A tool that the role was not offered is refused here, whatever the model calls it."""
        proposal = await conversation.apropose(call)
        if halts := [one for one in proposal.ruling.interventions if one.effect == "halt"]:
            raise Halted(halts[0])
        who = "" if role.name == MAIN else role.name
        self.person.show(f"{who}> {proposal.name} {_subject(proposal.arguments)}".rstrip())
        if not proposal.allowed:
            self.person.show(f"  refused: {proposal.message.partition('. ')[0]}")
            return proposal.message
        try:
            output = await role.tools[proposal.name](**proposal.arguments)
        except (Halted, ModelFailed):
            raise
        except (HandrailError, OSError, ValueError, TypeError, OverflowError) as error:
            output = Result(f"Error: {error}", failed=True)
        result = output if isinstance(output, Result) else Result(output, failed=False)
        # A file's name need not be UTF-8, and a request must be.
        result = Result(result.text.encode(errors="replace").decode(), result.failed)
        if result.failed:
            self.person.show(f"  {result.text.splitlines()[-1][:200]}")
        text = await conversation.aobserve(proposal, result)
        if note := text.removeprefix(result.text).strip():
            self.person.say(note.partition(". ")[0])
        return text


def _fault(reply: Reply, role: Role) -> str:
    """What makes a reply unusable, if anything does."""
    if reply.calls:
        known = any(call.name in role.tools for call in reply.calls)
        return "" if known else "called a tool that does not exist"
    if reply.cut_off:
        return "was cut off at the output limit"
    if _STILL_BROKEN.search(reply.text):
        return "held a broken tool call"
    return "" if reply.text.strip() else "was empty"


def _subject(arguments: object) -> str:
    """A command is shown whole, because a person may be about to approve it."""
    given = arguments if isinstance(arguments, dict) else {}
    parts = (str(given[name]) for name in ("command", "pattern", "path") if name in given)
    return " ".join(parts).replace("\n", "\n  | ")
