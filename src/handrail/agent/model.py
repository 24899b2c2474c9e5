"""Which model to call, and where. Nothing here loads an SDK, so bad input fails at once."""

import os
from dataclasses import dataclass, field
from typing import Literal, cast
from urllib.parse import urlsplit

from handrail import UsageError

Provider = Literal["openai", "anthropic"]
_HOSTED = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
KEY_VARIABLES = ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")


@dataclass(frozen=True)
class Model:
    """`key` is empty for a server that needs none."""

    provider: Provider
    name: str
    upstream: str
    key: str = field(repr=False)
    exact: bool = False
    """`upstream` is the SDK's own variable, which must mean here what it means to the SDK."""

    @property
    def key_variable(self) -> str:
        """Where the key is looked for."""
        return f"{self.provider.upper()}_API_KEY"


def choose_model(text: str, upstream: str | None = None) -> Model:
    """Read `openai:NAME` or `anthropic:NAME`. A name may have colons, as Ollama's do."""
    provider, _, name = text.partition(":")
    provider, name = provider.strip().lower(), name.strip()
    if provider not in _HOSTED or not name:
        raise UsageError(
            f"{text!r} is not a model: write openai:NAME or anthropic:NAME. For a local server, "
            "write openai:NAME and add --upstream URL."
        )
    prefix, hosted = provider.upper(), _HOSTED[provider]
    own = "" if upstream else os.environ.get(f"{prefix}_BASE_URL", "").strip()
    upstream, key = upstream or own or hosted, os.environ.get(f"{prefix}_API_KEY", "").strip()
    exact = bool(urlsplit(own).path.strip("/"))
    model = Model(cast("Provider", provider), name, upstream, key, exact)
    if not (model.key.isascii() and model.key.isprintable()):
        raise UsageError(f"{model.key_variable} holds a character that no key has. Set it again.")
    if not model.key and urlsplit(upstream).hostname == urlsplit(hosted).hostname:
        raise UsageError(
            f"{provider}:{name} needs a key: set {model.key_variable}. A local model needs none; "
            "give its address, as in --upstream http://localhost:11434."
        )
    return model
