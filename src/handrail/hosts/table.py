"""The table of hosts in docs/hosts.md: `python -m handrail.hosts.table` prints it."""

from handrail.hosts import unknown
from handrail.hosts.hookformat import Moment
from handrail.hosts.host import Host
from handrail.hosts.known import HOSTS

_DUTIES: dict[str, Moment] = {
    "Baseline": "prompt",
    "Tool calls": "call",
    "Results": "results",
    "Sending back": "stop",
}


def table() -> str:
    """Which door does each duty, for each host."""
    head = ["Host", "Tested with", "Dialect", "Wired by", "Hooks", *_DUTIES]
    rows = [head, ["---"] * len(head), *map(_row, (*HOSTS.values(), unknown.HOST))]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _row(host: Host) -> list[str]:
    events = {moment: event for event, moment in host.hooks.events.items()} if host.hooks else {}
    doors = [
        f"`{events[moment]}`" if moment in events else "gateway" for moment in _DUTIES.values()
    ]
    title = f"{host.title} (`{host.name}`)" if host.package else host.title
    transport = host.hooks.transport if host.hooks else "none"
    return [title, host.tested, host.dialects, host.wired_by, transport, *doors]


if __name__ == "__main__":
    print(table())
