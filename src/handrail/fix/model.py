"""Ask a model for a fix: one call, which gives one patch or nothing."""

import asyncio
from collections.abc import Callable

from handrail.agent.model import Model
from handrail.core.errors import HandrailError
from handrail.fix.drafts import Drafts
from handrail.fix.findings import Edits, Finding
from handrail.fix.reply import proposed, written
from handrail.fix.rules import Failed, check_paths
from handrail.fix.sarif import one_line
from handrail.fix.signals import Clock
from handrail.fix.task import confined, task
from handrail.fix.text import BOM, encoded
from handrail.supervisor.session import Session
from handrail.wire.parts import Reply

_SYSTEM = """\
You fix one finding of a code scanner. You get one attempt. Reply with a patch in this form:

*** Begin Patch
*** Update File: path/of/file.py
@@
 an unchanged line, after one space
-a line to remove
+a line to add
 an unchanged line, after one space
*** End Patch

Copy lines exactly, with enough unchanged lines to make the place unique. Start each further
place with @@, in the order of the file. If there is no safe fix, reply with no patch: write
GIVE UP and one sentence that says why."""
_NO_FIX = "The model gave no usable fix"
_MOST_CHARACTERS = 24_000
_FIRST_LINES = 40
_MOST_FAILURES = 3
_PATIENCE_SECONDS = 1800


class ModelFixer:
    """The model has no tools, so it sees one file and nothing else."""

    def __init__(
        self, session: Session, drafts: Drafts, model: Model, say: Callable[[str], None]
    ) -> None:
        self._session, self._drafts, self._model, self._say = session, drafts, model, say
        self.name = f"model:{model.provider}:{model.name}"
        self._failures: list[str] = []

    def edits(self, finding: Finding, clock: Clock) -> Edits:
        """Raises Refused or Failed; Halted when the budget or the time is used up."""
        import uvloop

        from handrail.agent.client import ModelFailed

        if len(self._failures) >= _MOST_FAILURES:
            raise HandrailError(f"The model failed {_MOST_FAILURES} times: {self._failures[-1]}")
        prompt = f"{task(finding, self._drafts)}\n\n{self._excerpt(finding)}"
        seconds = clock.left()
        try:
            reply = uvloop.run(asyncio.wait_for(self._ask(prompt), seconds or _PATIENCE_SECONDS))
        except TimeoutError:
            raise clock.halt() if seconds else Failed("The model did not answer in time.") from None
        except ModelFailed as error:
            self._failures.append(str(error))
            raise Failed(f"The model gave no answer. {error}") from error
        self._failures.clear()
        if reply.cut_off:
            raise Failed("The model's reply was cut off.")
        return self._changed(reply, finding)

    async def _ask(self, prompt: str) -> Reply:
        from handrail.agent.client import connect

        async with connect(self._session, self._model, self._say) as client:
            return await client.complete(_SYSTEM, prompt.encode(errors="replace").decode())

    def _excerpt(self, finding: Finding) -> str:
        """The whole file, or its imports and the part around the finding."""
        text = self._drafts.text(finding.path)
        if len(text) > _MOST_CHARACTERS:
            start = text.find("\n", max(finding.start - _MOST_CHARACTERS // 2, 0), finding.start)
            start = start + 1 or finding.start
            head = "".join(text[: min(start, 4000)].splitlines(keepends=True)[:_FIRST_LINES])
            text = f"{head}[...]\n{text[start : start + _MOST_CHARACTERS]}\n[...]"
        text = text.removeprefix(BOM).replace("\r\n", "\n")
        return f'<file path="{finding.path}">\n{text}</file>'

    def _changed(self, reply: Reply, finding: Finding) -> Edits:
        drafts, text = self._drafts, self._drafts.text(finding.path)
        said = reply.text.rpartition("</think>")[2].encode(errors="replace").decode()
        mark, text = BOM * text.startswith(BOM), text.removeprefix(BOM)
        seen = text if len(text) <= _MOST_CHARACTERS else None
        writes = proposed(said.replace("\0", ""), reply.calls, finding, seen)
        if not writes:
            what = f"It said: {one_line(said, 200)}" if said.strip() else "It wrote no text."
            raise Failed(f"{_NO_FIX}. {what}")
        targets = [drafts.target(write.path) for write in writes]
        check_paths(confined(drafts.policy, finding), targets)
        for write, target in zip(writes, targets, strict=True):
            if target.path != finding.path or write.change is None:
                raise Failed(f"{_NO_FIX}: its patch is no edit to the text of {finding.path}.")
            if (changed := written(text, write.change, finding.line)) is None:
                raise Failed(f"{_NO_FIX}: its patch does not fit {target.path}.")
            text = changed
        if not (edits := drafts.edits_to({finding.path: encoded(mark + text)})):
            raise Failed(f"{_NO_FIX}: its patch changes nothing.")
        return edits
