"""A scripted model server, for the demo, the doctor, tests and benchmarks."""

from handrail.scripted.replies import Reply, Request, ToolCall, Usage, call
from handrail.scripted.server import ScriptedModel

__all__ = ["Reply", "Request", "ScriptedModel", "ToolCall", "Usage", "call"]
