"""Compile a tool's schema, in JSON Schema or in Gemini's OpenAPI style."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jsonschema_rs import Validator

_HOLD_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not")
_NAME_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")


def compiled(schema: Any) -> "Validator":
    """A validator that fetches nothing. A schema that does not compile accepts any object."""
    from jsonschema_rs import ReferencingError, validator_for

    try:
        return validator_for(_standard(schema), offline=True, validate_formats=False)
    except (ValueError, TypeError, RecursionError, ReferencingError):
        return validator_for({"type": "object"})


def _standard(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_standard(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    result = {key: _keyword(key, value) for key, value in schema.items()}
    if result.get("type") == "type_unspecified":
        del result["type"]
    if schema.get("type") in ("INTEGER", "NUMBER") and "enum" in schema:
        result["enum"] = [float(option) for option in schema["enum"]]  # Gemini quotes them
    return {"anyOf": [result, {"type": "null"}]} if _may_be_null(result) else result


def _may_be_null(schema: dict[str, Any]) -> bool:
    return schema.get("nullable") is True and schema.keys().isdisjoint(("$defs", "definitions"))


def _keyword(key: str, value: Any) -> Any:
    if key == "type" and isinstance(value, str):
        return value.lower()
    if key in _COUNTS and isinstance(value, str):
        return int(value)
    if key in _NAME_SCHEMAS and isinstance(value, dict):
        return {name: _standard(inner) for name, inner in value.items()}
    return _standard(value) if key in _HOLD_SCHEMAS else value
