"""`handrail demo`."""

import shutil
import tempfile
import textwrap
from pathlib import Path

import click

from handrail.ui.terminal import plain


@click.command()
def command() -> int:
    """Watch a real run of a scripted agent and model. It needs no key or network."""
    from handrail.tour.demo import CHECK, SCOPE, run_demo
    from handrail.ui.summary import print_summary

    folder = Path(tempfile.mkdtemp(prefix="handrail-demo-")).resolve() / "login"
    click.echo(
        "The agent, the model and its price are scripted. Everything else is a real run:\n\n"
        f'  handrail run --check "{CHECK}" --scope "{SCOPE}" --budget 5 -- AGENT\n'
    )
    report = run_demo(folder, _narrate)
    print_summary(report)
    click.echo(f"\nThe project is still there. Try:\n\n  cd {folder}\n  handrail diff")
    return report.exit_status


def _narrate(speaker: str, text: str) -> None:
    width = min(shutil.get_terminal_size().columns, 110) - 11
    lines = textwrap.wrap(plain(text), width, max_lines=3, placeholder=" ...")
    colour = "yellow" if speaker == "handrail" else "cyan"
    click.echo(click.style(f" {speaker:<10}", fg=colour, bold=True) + f"\n{'':11}".join(lines))
