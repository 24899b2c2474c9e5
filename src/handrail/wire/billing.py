"""How a POST that is no turn of a conversation is billed, and what its reply says it used."""

import json
import re
from typing import Literal

from handrail.core.usage import Usage
from handrail.wire import jsontext
from handrail.wire.jsontext import Json
from handrail.wire.openai import read_usage
from handrail.wire.stream import UNREADABLE

Billing = Literal["free", "input", "tokens", "otherwise", "unknown"]
"""`input` is by the tokens sent, and `otherwise` by a measure that no reply gives."""

_PATHS: tuple[tuple[Billing, str, str], ...] = (
    ("free", "", r"count[-_]?tokens(:\w+)?|/(input_tokens|(de)?tokenize|moderations|show|cancel)"),
    ("input", "", r"/(embeddings|embed|rerank)|:(embedContent|batchEmbedContents)"),
    ("tokens", "", r"/(completions|complete|responses/compact)"),
    ("otherwise", "batches", r"/batches|:(batchGenerateContent|asyncBatchEmbedContent)"),
    ("otherwise", "images, audio and video", r"/(images|audio)/\w+|/videos(/.*)?|:predict\w*"),
    ("otherwise", "realtime sessions", r"/realtime/\w+"),
    ("otherwise", "fine-tuning jobs", r"/fine_tuning/jobs"),
    ("otherwise", "assistants' runs", r"/threads/([^/]+/)?runs(/[^/]+/submit_tool_outputs)?"),
    ("otherwise", "Bedrock's own calls", r"/model/.+/(invoke|converse)[\w-]*"),
)
_USAGE = re.compile(r'"(?:usage|usageMetadata)"\s*:\s*(?=\{)')
_NAMES = (
    ("prompt_tokens", "completion_tokens"),
    ("input_tokens", "output_tokens"),
    ("promptTokenCount", "candidatesTokenCount"),
    ("total_tokens", ""),
)


def billing_of(target: str) -> tuple[Billing, str]:
    """How a path is billed and, if that is `otherwise`, what to call such requests."""
    path = target.partition("?")[0].rstrip("/")[-500:]
    for billing, kind, ending in _PATHS:
        if re.search(f"(?:{ending})$", path, re.IGNORECASE):
            return billing, kind
    return "unknown", ""


def model_of(body: bytes) -> str:
    """The model that a request names, if it is JSON and names one."""
    try:
        return str(jsontext.loads(body[slice(*jsontext.find(body, ["model"]))]) or "")
    except UNREADABLE:
        return ""


def usage_in(reply: bytes | bytearray) -> Usage | None:
    """The last word on usage in a reply of any shape, whole or streamed."""
    text = reply.decode(errors="replace")
    try:
        *_, last = _USAGE.finditer(text)
        whole: Json = {"usage": json.JSONDecoder().raw_decode(text, last.end())[0]}
        return next(filter(None, (read_usage(whole, *names) for names in _NAMES)), None)
    except (*UNREADABLE, RecursionError, OverflowError):
        return None
