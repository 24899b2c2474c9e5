"""mini-swe-agent, which calls its model through LiteLLM."""

import re

from handrail.hosts.host import Doors, Host, Plan
from handrail.hosts.invocation import Invocation, under
from handrail.hosts.routes import GEMINI
from handrail.hosts.unknown import base_urls

# LiteLLM reads each provider's base URL from NAME_API_BASE.
_PROVIDERS = {
    "gemini": f"{GEMINI}/v1beta",
    "openrouter": "https://openrouter.ai/api/v1",
    "deepseek": "https://api.deepseek.com/beta",
    "groq": "https://api.groq.com/openai/v1",
    "mistral": "https://api.mistral.ai/v1",
    "xai": "https://api.x.ai/v1",
    "hosted_vllm": "",
    "lm_studio": "",
    "litellm_proxy": "",
}
_SETTING = "model.model_kwargs.api_base="
_API_BASE = re.compile(r"""^[^#\n]*\bapi_base["']?[ \t]*[:=][ \t]*["']?(http[^\s"',}]+)""", re.M)


def _plan(run: Invocation, doors: Doors) -> Plan:
    folders = [
        run.folder("XDG_CONFIG_HOME", ".config") / "mini-swe-agent",
        run.home / "Library/Application Support/mini-swe-agent",
    ]
    if run.environ.get("MSWEA_GLOBAL_CONFIG_DIR"):
        folders = [run.folder("MSWEA_GLOBAL_CONFIG_DIR", "")]
    environ = run.dotenv(*(folder / ".env" for folder in folders)) | run.environ
    env = base_urls(environ, doors.routes)
    for provider, default in _PROVIDERS.items():
        variable = f"{provider.upper()}_API_BASE"
        if base := environ.get(variable) or default:
            version = "/v1beta" if provider == "gemini" else "/v1"
            env[variable] = doors.routes.via(provider, base, version)
    return Plan(
        args=(*run.args, *_configured_base(run, doors, environ)),
        env=env,
        headless=run.has("-y", "--yolo"),
        sealed=tuple(found for folder in folders for found in under(folder, ".env")),
    )


def _configured_base(run: Invocation, doors: Doors, environ: dict[str, str]) -> list[str]:
    """An `api_base` in the configuration outranks the variables, and a later `-c` outranks it."""
    given = run.values("-c", "--config")
    # Any `-c` replaces the default file, so the default must then be named.
    default = [] if given else list(filter(None, [environ.get("MSWEA_MINI_CONFIG_PATH")]))
    texts = (run.read(run.cwd / spec) or spec for spec in (*default, *given))
    bases = [base for text in texts for base in _API_BASE.findall(text)]
    if not bases:
        return []
    url = doors.routes.via("configured", bases[-1], "/v1" if "/v1" in bases[-1] else "")
    return [word for spec in (*default, _SETTING + url) for word in ("-c", spec)]


HOST = Host(
    name="mini",
    title="mini-swe-agent",
    package="mini-swe-agent",
    tested="2.4.6",
    dialects="by provider",
    wired_by="base URL variables",
    plan=_plan,
)
