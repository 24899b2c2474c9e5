import pytest

from handrail import Supervisor
from handrail.agent.job import Agent
from handrail.agent.model import choose_model
from handrail.scripted import ScriptedModel
from tests.support.moves import PRICES

TASK = "Fix add."


class Person:
    """Present only if given answers."""

    def __init__(self, answers):
        self.present, self.answers, self.screen = answers is not None, list(answers or ()), ""

    def stream(self, text):
        self.screen += text

    def show(self, text=""):
        self.screen += f"{text}\n"

    say = end_line = show

    async def ask(self, prompt):
        self.show(prompt)
        return self.answers.pop(0) if self.present else None


@pytest.fixture(params=["openai", "anthropic"])
def provider(request):
    return request.param


@pytest.fixture
def work(project):
    """Run the agent in this process. Gives its report, its requests and what the person saw."""

    def run(script, provider="openai", *, answers=None, yes=False, plan=False, **options):
        person, window = Person(answers), options.pop("window", 100_000)
        with ScriptedModel(script, side="A SUMMARY") as server:
            guard = Supervisor(project.root, job="agent", prices=PRICES, **options)
            model = choose_model(f"{provider}:scripted", server.url)
            report = Agent(guard, model, person, TASK, yes, window).work(plan_first=plan)
        return report, server.requests, person.screen

    return run
