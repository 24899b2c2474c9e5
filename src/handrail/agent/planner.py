"""The planner: a conversation of its own, with no tool that can write, which ends in a contract."""

from typing import Any

from handrail import Contract, UsageError
from handrail.agent import prompts
from handrail.agent.client import ModelFailed
from handrail.agent.loop import Loop, Role
from handrail.agent.tools import Tools

_MOST_REMINDERS = 2


async def plan(loop: Loop, tools: Tools, task: str, brief: str) -> Contract:
    """Have the model study `brief` and hand in a contract. Raises ModelFailed if it will not."""
    handed_in: list[Contract] = []
    reminders = iter(range(_MOST_REMINDERS))

    async def submit_plan(**fields: Any) -> str:
        try:
            handed_in.append(loop.guard.draft(fields | {"task": task}))
        except UsageError as error:
            raise UsageError(f"The plan was not accepted: {error}. Submit it again.") from None
        return "Accepted."

    async def remind() -> str:
        if next(reminders, None) is None:
            raise ModelFailed("The planner ended without handing in a contract.")
        return "No plan has been handed in. Call submit_plan."

    reading = {n: getattr(tools, n) for n in ("read", "list", "search", "ask_user_question")}
    role = Role(
        name="planner",
        system=prompts.PLANNER.format(root=loop.guard.root),
        schemas=prompts.PLANNER_TOOLS,
        tools={**reading, "submit_plan": submit_plan},
        at_rest=remind,
        done=lambda: bool(handed_in),
    )
    await loop.run(role, brief)
    return handed_in[-1]
