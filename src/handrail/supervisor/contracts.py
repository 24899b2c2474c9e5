"""A contract in a live run: its lock, its wording and its saved copy."""

import os
from pathlib import Path

from msgspec.structs import replace

from handrail.config.contract import save_contract
from handrail.config.places import state_folder
from handrail.core.calls import Target
from handrail.core.contract import Contract, literal_glob
from handrail.core.paths import matches, objection
from handrail.core.policy import Policy
from handrail.store.housekeeping import plan_file
from handrail.supervisor.session import Session

_WHY = {"PROTECTED": "is protected", "OUT_OF_SCOPE": "is outside the scope"}


def lock(session: Session, contract: Contract) -> None:
    """Narrow the run to a contract's files, and to those that have already changed."""
    files = contract.files
    if project := session.project:
        now = project.checkpoint("before the contract", session.steps)
        files += tuple(change.path for change in project.workspace.changes(project.start, now))
    before = session.policy.contract
    kept = [path for path in dict.fromkeys(files) if before is None or matches(before, path)]
    session.policy = replace(session.policy, contract=tuple(map(literal_glob, kept)))


def terms(contract: Contract, policy: Policy) -> str:
    """A contract, and each of its files that stays locked because a contract only narrows."""
    lines = [contract.text]
    for path in contract.files:
        exists = os.path.lexists(Path(policy.root, path))
        if why := objection(policy, Target(path=path, existed=exists), named=True):
            lines.append(f"Note: {path} {_WHY[why]}, and a contract does not change that.")
    return "\n".join(lines)


def keep(contract: Contract, run_id: str) -> Path:
    """Save it with Handrail's state: no change to the project, and out of the agent's reach."""
    path = plan_file(state_folder(), run_id)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    path.touch(0o600)
    save_contract(contract, path)
    return path
