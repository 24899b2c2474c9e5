"""`handrail doctor`."""

import textwrap

import click

from handrail.cli.options import json_option
from handrail.core.errors import UsageError
from handrail.hosts import unknown
from handrail.hosts.known import HOSTS
from handrail.ui.terminal import as_json, plain

_HOSTS = HOSTS | {unknown.HOST.name: unknown.HOST}


@click.command()
@click.argument("name", metavar="[HOST]", required=False, type=click.Choice(list(_HOSTS), False))
@json_option
def command(name: str | None, json_output: bool) -> int:
    """Prove that a host's guards are wired.

    Runs the host under `handrail run` against a scripted model, in a scratch project and home,
    with no key. HOST is claude, codex, gemini, qwen, opencode, mini, or unknown for the
    gateway alone. Without HOST, every one that is installed. Run it after a host updates.
    """
    from handrail.tour.doctor import examine, is_installed

    if name and not is_installed(host := _HOSTS[name]):
        raise UsageError(f"`{name}` is not on the PATH. It comes from the package {host.package}.")
    say = (lambda _: None) if json_output else click.echo
    diagnoses = []
    for host in [_HOSTS[name]] if name else _HOSTS.values():
        if not is_installed(host):
            say(f"{host.title}: not installed")
            continue
        say(host.title)
        diagnoses.append(diagnosis := examine(host))
        for proof, held in diagnosis.proofs.items():
            mark = click.style("ok    ", "green") if held else click.style("FAILED", "red")
            say(f"  {mark} {proof}")
        if not diagnosis.ok:
            tested = f"Handrail was tested with version {host.tested}. " if host.tested else ""
            say(f"  {tested}The run ended:\n{textwrap.indent(plain(diagnosis.output), '    ')}")
    if json_output:
        click.echo(as_json(diagnoses))
    return 0 if all(diagnosis.ok for diagnosis in diagnoses) else 1
