"""`ask_user_question`."""

import re
from collections.abc import Sequence

from handrail.agent.client import Json
from handrail.agent.person import Person

_NOBODY = (
    "Nobody is at the terminal to answer. Choose the safest reasonable option and say which, "
    "or call give_up."
)


async def ask(person: Person, questions: Sequence[Json]) -> str:
    """The answers, one a line. A person may pick by number or answer in their own words."""
    answers: list[str] = []
    for question in questions:
        title = ": ".join(filter(None, (question["header"], question.get("question"))))
        answer = await _answer(person, title, question) if person.present else None
        if answer is None:
            person.say(f"Nobody is here to answer: {title}")
            return "\n".join([*answers, _NOBODY])
        answers.append(f"{title} -> {answer}")
    return "\n".join(answers)


async def _answer(person: Person, title: str, question: Json) -> str | None:
    several = question.get("multiSelect")
    options = {str(number): option for number, option in enumerate(question["options"], 1)}
    person.show(f"\n{title}")
    for number, option in options.items():
        about = option.get("description")
        person.show(f"  {number}. {option['label']}" + (f": {about}" if about else ""))
    how = "Numbers, or your own words" if several else "A number, or your own words"
    while (answer := await person.ask(f"{how if options else 'Your answer'}: ")) is not None:
        picks = list(dict.fromkeys(re.findall(r"\d+", answer)))
        if answer.strip() and not (options and re.fullmatch(r"[\d\s,.]+", answer)):
            return answer.strip()
        if picks and set(picks) <= options.keys() and (several or len(picks) == 1):
            return ", ".join(options[pick]["label"] for pick in picks)
    return None
