"""Leave a coding agent alone and trust what comes back."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from handrail.core.calls import Call, Result
    from handrail.core.contract import Contract
    from handrail.core.errors import HandrailError, UsageError
    from handrail.core.report import Report
    from handrail.core.rulings import Intervention, Ruling
    from handrail.supervisor.conversation import Conversation, Proposal
    from handrail.supervisor.halted import Halted
    from handrail.supervisor.library import Supervisor
    from handrail.supervisor.streams import BrokenReply, ReplyReader
    from handrail.wire.parts import Reply

__version__ = "0.1.0"
__all__ = [
    "BrokenReply",
    "Call",
    "Contract",
    "Conversation",
    "Halted",
    "HandrailError",
    "Intervention",
    "Proposal",
    "Reply",
    "ReplyReader",
    "Report",
    "Result",
    "Ruling",
    "Supervisor",
    "UsageError",
]

# Loaded on first use, so that `--help` does not pay for them.
_HOMES = {
    "BrokenReply": "supervisor.streams",
    "Call": "core.calls",
    "Contract": "core.contract",
    "Conversation": "supervisor.conversation",
    "Halted": "supervisor.halted",
    "HandrailError": "core.errors",
    "Intervention": "core.rulings",
    "Proposal": "supervisor.conversation",
    "Reply": "wire.parts",
    "ReplyReader": "supervisor.streams",
    "Report": "core.report",
    "Result": "core.calls",
    "Ruling": "core.rulings",
    "Supervisor": "supervisor.library",
    "UsageError": "core.errors",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'handrail' has no attribute {name!r}")
    return getattr(import_module(f"handrail.{_HOMES[name]}"), name)
