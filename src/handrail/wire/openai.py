"""What OpenAI's two dialects share."""

from handrail.core.usage import Usage
from handrail.wire.dialect import Dialect
from handrail.wire.jsontext import Json
from handrail.wire.parts import Role

ROLES: dict[str, Role] = {"assistant": "model", "system": "system", "developer": "system"}


class OpenAI(Dialect):
    def error(self, status: int, code: str, message: str) -> Json:
        kind = "invalid_request_error" if status < 500 else "server_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": code.lower()}}


def read_usage(whole: Json, input_name: str, output_name: str) -> Usage | None:
    """Cached tokens lie inside the input. Some compatible servers count reasoning in no part."""
    usage = whole.get("usage")
    if not usage or usage.get(input_name) is None or int(usage[input_name]) < 0:
        return None  # Some servers say -1 for unknown.
    total, details = int(usage[input_name]), usage.get(f"{input_name}_details") or {}
    read = int(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0)
    written = int(
        details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens") or 0
    )
    return Usage(
        input=max(total - read - written, 0),
        cache_read=read,
        cache_write=written,
        output=max(int(usage.get(output_name) or 0), int(usage.get("total_tokens") or 0) - total),
        service_tier=whole.get("service_tier") or "",
    )
