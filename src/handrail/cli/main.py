"""The command table, and the one place where a failure becomes a message and an exit status."""

import os
import sys
from importlib import import_module

import click

from handrail import __version__
from handrail.core.errors import HandrailError

# The summaries are here so that `--help` imports no command.
COMMANDS = {
    "run": "Supervise an agent from start to verdict.",
    "status": "List live runs, with their spend and warnings.",
    "show": "Print a run's report, or write it as a page.",
    "ui": "See every run in a browser.",
    "checkpoints": "List a run's checkpoints.",
    "diff": "Show what a run changed.",
    "undo": "Take changes back.",
    "allow": "Permit a path in a live run.",
    "give-up": "End the run honestly, from the agent's shell.",
    "recall": "Print a tool result that --trim shortened.",
    "verify": "Give the verdict on the work tree against a git ref.",
    "audit": "Run the guards over recorded agent logs.",
    "gateway": "Serve agents that were started elsewhere.",
    "agent": "Work on a task with the built-in agent.",
    "plan": "Have the read-only planner write a contract.",
    "fix": "Fix a scanner's findings, one verified commit each.",
    "init": "Write handrail.toml for this project.",
    "doctor": "Prove that a host's guards are wired.",
    "prune": "Remove old checkpoints and journals.",
    "demo": "Take a tour that needs no key.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"handrail.cli.{cmd_name.replace('-', '_')}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="handrail")
def group() -> None:
    """Leave a coding agent alone and trust what comes back.

    \b
    handrail run --check "pytest -q" --scope "src/**" --budget 5 -- claude
    """


def _open_closed_streams() -> None:
    """Otherwise the next file that we open would be taken for one, by us and by the agent."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, mode))


def _explained(error: OSError) -> str:
    from handrail.config.places import state_folder

    path, state = str(error.filename), str(state_folder())
    ours = f"{path}/".startswith(f"{state}/") or state.startswith(f"{path}/")
    advice = " Handrail keeps its state there; HANDRAIL_HOME moves it." if ours else ""
    return f"{error.strerror}: {path}.{advice}"


def main() -> None:
    """Run the command line."""
    _open_closed_streams()
    try:
        status = group.main(prog_name="handrail", standalone_mode=False)
        sys.stdout.flush()
        sys.exit(status)
    except BrokenPipeError:  # As in `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        sys.exit(1)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(130)
    except (HandrailError, OSError) as error:
        from handrail.ui.terminal import say

        say(_explained(error) if isinstance(error, OSError) and error.filename else str(error))
        sys.exit(error.exit_status if isinstance(error, HandrailError) else 1)
