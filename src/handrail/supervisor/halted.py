"""How code that cannot take a ruling as its answer learns that the run is over."""

from handrail.core.errors import HandrailError
from handrail.core.rulings import Intervention


class Halted(HandrailError):
    """The run was halted, or the agent gave up. A supervisor's `with` block ends quietly on it."""

    exit_status = 4

    def __init__(self, intervention: Intervention) -> None:
        super().__init__(intervention.message)
        self.intervention = intervention
