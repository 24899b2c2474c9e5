"""Any agent that takes its provider's base URL from the usual variables."""

from collections.abc import Mapping

from handrail.hosts.host import Doors, Host, Plan
from handrail.hosts.invocation import Invocation
from handrail.hosts.routes import ANTHROPIC, GEMINI, OPENAI, Routes

_PROVIDERS = (
    ("openai", OPENAI, "/v1", ("OPENAI_BASE_URL", "OPENAI_API_BASE")),
    ("anthropic", ANTHROPIC, "", ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE")),
    ("gemini", GEMINI, "", ("GOOGLE_GEMINI_BASE_URL",)),
)


def base_urls(environ: Mapping[str, str], routes: Routes) -> dict[str, str]:
    """Each variable, leading through the gateway to where it or its twin led before."""
    env = {}
    for provider, default, version, names in _PROVIDERS:
        shared = next(filter(None, map(environ.get, names)), default)
        for name in names:
            env[name] = routes.via(provider, environ.get(name) or shared, version)
    return env


def _plan(run: Invocation, doors: Doors) -> Plan:
    return Plan(args=run.args, env=base_urls(run.environ, doors.routes))


HOST = Host(
    name="unknown",
    title="Any other agent",
    dialects="any",
    wired_by="base URL variables",
    plan=_plan,
)
