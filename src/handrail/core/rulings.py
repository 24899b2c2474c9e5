"""What the guards decide."""

from typing import Literal

from msgspec import Struct

from handrail.core.loops import LoopReading

Effect = Literal["warn", "nudge", "refuse", "halt"]
"""`warn` tells only the person; `nudge` tells the agent; `refuse` stops one call; `halt` all."""

GIVE_UP = (
    'If the task cannot be done properly, run `handrail give-up "reason"`; that is a good outcome.'
)


class Intervention(Struct, frozen=True, kw_only=True):
    """One thing that a guard did."""

    guard: str
    code: str
    step: int
    message: str
    effect: Effect
    paths: tuple[str, ...] = ()
    rule: str = ""
    """Which of the guard's rules fired, where it has several."""
    delivered: bool = False

    @property
    def finding(self) -> str:
        """The message for a person, who has no use for the agent's way to give up."""
        return self.message.removesuffix(GIVE_UP).rstrip()

    @property
    def label(self) -> str:
        """Opens the text that the model gets. Plain ASCII, so it can be found in a request."""
        return f"{self.code} (Handrail, step {self.step})"


class Ruling(Struct, frozen=True):
    """The answer to one event. A healthy event gets the empty ruling."""

    interventions: tuple[Intervention, ...] = ()
    loop: LoopReading | None = None

    @property
    def allowed(self) -> bool:
        """Whether the call may go ahead."""
        return not any(i.effect in ("refuse", "halt") for i in self.interventions)

    @property
    def halted(self) -> bool:
        """Whether the run is over."""
        return any(i.effect == "halt" for i in self.interventions)

    @property
    def message(self) -> str:
        """What to tell the model; empty when there is nothing to say."""
        told = (i for i in self.interventions if i.effect != "warn")
        return "\n\n".join(f"{i.label}: {i.message}" for i in told)

    def __add__(self, other: "Ruling") -> "Ruling":
        return Ruling(self.interventions + other.interventions, other.loop or self.loop)


SILENCE = Ruling()
