"""Tell a request's dialect from the end of its path."""

from handrail.wire.anthropic import Anthropic
from handrail.wire.chat import Chat
from handrail.wire.dialect import Dialect
from handrail.wire.gemini import CodeAssist, Gemini
from handrail.wire.responses import Responses

ANTHROPIC, CHAT, RESPONSES = Anthropic(), Chat(), Responses()
GEMINI, CODE_ASSIST = Gemini(), CodeAssist()


def dialect_of(path: str) -> Dialect | None:
    """None for a path that is not a model call."""
    path = path.rstrip("/")
    if path.endswith("/chat/completions"):
        return CHAT
    if path.endswith("/messages") and "/threads/" not in path:
        return ANTHROPIC
    if path.endswith((":rawPredict", ":streamRawPredict")) and "/anthropic/models/claude" in path:
        return ANTHROPIC
    if path.endswith("/responses"):
        return RESPONSES
    if path.endswith((":generateContent", ":streamGenerateContent")):
        return GEMINI if "/models/" in path or "/tunedModels/" in path else CODE_ASSIST
    return None
