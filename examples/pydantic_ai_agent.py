"""A Pydantic AI agent under every guard. In a project: python pydantic_ai_agent.py "fix the bug"

It needs `pip install "pydantic-ai-slim[openai]"`, and reads OPENAI_API_KEY and OPENAI_BASE_URL.
"""

import asyncio
import subprocess
import sys
from functools import partial

from openai import AsyncOpenAI
from pydantic_ai import Agent, FunctionToolset, WrapperToolset
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import handrail

guard = handrail.Supervisor(check="python -m pytest -q", scope="src/**", budget=5, trim=True)


def shell(command: str):
    """Run a shell command."""
    done = subprocess.run(command, shell=True, capture_output=True, text=True, timeout=300)
    return handrail.Result(done.stdout + done.stderr, failed=done.returncode != 0)


class Supervised(WrapperToolset):
    """Puts each call of any toolset to the guards."""

    async def call_tool(self, name, tool_args, ctx, tool):
        call = handrail.Call(ctx.tool_call_id, name, tool_args)
        return await guard.acall(call, partial(self.wrapped.call_tool, ctx=ctx, tool=tool))


async def main(task):
    async with guard, AsyncOpenAI() as client:
        client.chat.completions.create = partial(guard.aask, client.chat.completions.create)
        model = OpenAIChatModel("gpt-5", provider=OpenAIProvider(openai_client=client))
        agent = Agent(model, toolsets=[Supervised(FunctionToolset([shell]))])
        result = await agent.run(guard.brief(task))
        if not_done := await guard.afinishing():
            await agent.run(not_done, message_history=result.all_messages())


asyncio.run(main(sys.argv[1]))
print(guard.report.verdict, guard.report.changed_files, guard.report.cost_usd)
sys.exit(guard.report.exit_status)
