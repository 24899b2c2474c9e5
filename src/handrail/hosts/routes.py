"""Put the gateway between a host and each provider that it would have called."""

import re
from urllib.parse import urlsplit

OPENAI = "https://api.openai.com/v1"
ANTHROPIC = "https://api.anthropic.com"
GEMINI = "https://generativelanguage.googleapis.com"


class Routes:
    """`GATEWAY/NAME/rest` stands for `upstreams[NAME]/rest`."""

    def __init__(self, gateway: str, override: str | None) -> None:
        self.upstreams: dict[str, str] = {}
        self.gateway = gateway
        self._override = override and override.rstrip("/")

    def via(self, name: str, base: str, version: str = "") -> str:
        """The URL to give the host in place of `base`.

        `version` is what this client expects a base URL to end in, such as `/v1`. It shapes
        `--upstream`, which may come with or without one. The host's own URL is kept exactly.
        """
        base = self._overridden(version) or base.strip().rstrip("/")
        root = base.removesuffix("/v1")
        if self.upstreams.get(name, root) != root:
            known = (other for other, url in self.upstreams.items() if url == root)
            name = next(known, f"{name}{len(self.upstreams)}")
        self.upstreams[name] = root
        return f"{self.gateway}/{name}{base.removeprefix(root)}"

    def _overridden(self, version: str) -> str | None:
        if not self._override:
            return None
        root = re.sub(r"/v1(beta)?$", "", self._override)
        return root if re.search(r"/v\d", urlsplit(root).path) else root + version


def no_proxy(environ: dict[str, str]) -> dict[str, str]:
    """Variables that keep the user's proxy away from the gateway."""
    names = ("no_proxy", "NO_PROXY")
    hosts = [host.strip() for name in names for host in environ.get(name, "").split(",")]
    listed = ",".join(dict.fromkeys([*filter(None, hosts), "127.0.0.1"]))
    return dict.fromkeys(names, "*" if "*" in hosts else listed)
