"""The planner: a conversation of its own, with no tool that can write, which ends in a contract."""

import os
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from handrail.agent import prompts
from handrail.agent.client import ModelFailed
from handrail.agent.loop import Loop, Role
from handrail.agent.tools import Tools
from handrail.config.contract import checked_contract
from handrail.core.calls import Target
from handrail.core.contract import Contract
from handrail.core.errors import UsageError
from handrail.core.paths import objection
from handrail.core.policy import Policy

_MOST_REMINDERS = 2
_WHY = {"PROTECTED": "is protected", "OUT_OF_SCOPE": "is outside the scope"}


async def plan(loop: Loop, tools: Tools, task: str, brief: str) -> Contract:
    """Have the model study `brief` and hand in a contract. Raises ModelFailed if it will not."""
    root = loop.guard.root
    handed_in: list[Contract] = []
    reminders = iter(range(_MOST_REMINDERS))

    async def submit_plan(**fields: Any) -> str:
        try:
            handed_in.append(checked_contract(fields, root))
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
        system=prompts.PLANNER.format(root=root),
        schemas=prompts.PLANNER_TOOLS,
        tools={**reading, "submit_plan": submit_plan},
        at_rest=remind,
        done=lambda: bool(handed_in),
    )
    await loop.run(role, brief)
    return replace(handed_in[-1], task=loop.guard.session.journal.clean(task))


def described(contract: Contract, policy: Policy) -> str:
    """A contract, and each of its files that stays locked because a contract only narrows."""
    lines = [contract.text]
    for path in contract.files:
        exists = os.path.lexists(Path(policy.root, path))
        if why := objection(policy, Target(path=path, existed=exists), named=True):
            lines.append(f"Note: {path} {_WHY[why]}, and a contract does not change that.")
    return "\n".join(lines)
