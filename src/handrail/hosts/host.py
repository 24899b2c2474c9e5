"""What Handrail knows about one agent program."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from handrail.hosts.hookformat import HookFormat
from handrail.hosts.invocation import Invocation
from handrail.hosts.routes import Routes

DAY = 24 * 60 * 60
"""A hook's time limit in seconds. A stop hook runs the check, which has a limit of its own."""


@dataclass(frozen=True, kw_only=True)
class Doors:
    """How a host can reach this run."""

    routes: Routes
    hook_url: str
    hook_command: str
    """A shell command. With the argument `gate`, it blocks the call if the run does not answer."""
    plugin: str
    """The URL of the JavaScript plugin."""
    folder: str
    """A private folder that lasts as long as the agent."""

    def command_hooks(self, form: HookFormat, timeout: int) -> dict[str, list[object]]:
        """The `hooks` setting for a host that runs commands."""
        commands = {
            event: f"{self.hook_command} gate" if moment == "call" else self.hook_command
            for event, moment in form.events.items()
        }
        return {
            event: [{"hooks": [{"type": "command", "command": command, "timeout": timeout}]}]
            for event, command in commands.items()
        }


@dataclass(frozen=True, kw_only=True)
class Plan:
    """How to start a host for one run."""

    args: tuple[str, ...]
    env: Mapping[str, str]
    """Added to the user's environment."""
    headless: bool = False
    files: Mapping[str, str] = field(default_factory=dict)
    """Paths in the private folder, with their text."""
    mirrors: Mapping[str, str] = field(default_factory=dict)
    """Paths in the private folder that stand in for the user's folders, `files` aside."""
    exempt: tuple[str, ...] = ()
    sealed: tuple[str, ...] = ()
    host_writes: tuple[str, ...] = ()
    """Project files that the host may rewrite by itself during this run."""


@dataclass(frozen=True, kw_only=True)
class Host:
    """The table in docs/hosts.md is made from these."""

    name: str
    title: str
    package: str = ""
    tested: str = ""
    """The version that the scenarios ran against."""
    dialects: str
    wired_by: str
    hooks: HookFormat | None = None
    blocked: str = ""
    """Matches the start of a result when the host's own permissions stopped the call."""
    permit: str = ""
    """How a user lets this host work unattended."""
    plan: Callable[[Invocation, Doors], Plan]
