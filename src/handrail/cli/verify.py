"""`handrail verify`: the verdict alone, on the work tree against a git ref."""

import os
from pathlib import Path
from typing import Any

import click

from handrail.cli.options import json_option, report_option, settings_options
from handrail.cli.outcome import deliver, prepare_to_report
from handrail.config.places import CONFIG_FILE
from handrail.config.settings import file_settings, flag_settings, variable_settings
from handrail.core.errors import UsageError
from handrail.core.settings import Settings
from handrail.supervisor.lifetime import build_policy, conclude, open_session
from handrail.ui.terminal import say
from handrail.verify.markdown import job_summary
from handrail.workspace.git import user_git


@click.command()
@click.option("--base", required=True, metavar="REF", help="The branch that this one merges into.")
@settings_options("check", "check-timeout", "scope", "protect", "unlock")
@click.option(
    "--summary",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Append the verdict to this file, as Markdown.",
)
@report_option
@json_option
def command(
    base: str, summary: Path | None, report_file: Path | None, json_output: bool, **flags: Any
) -> int:
    """Give the verdict on the work tree, against its merge base with REF.

    The policy comes from the merge base's handrail.toml, so a branch cannot loosen its own.

    \b
    handrail verify --base origin/main --check "pytest -q"
    """
    prepare_to_report(report_file)
    if summary and not os.access(summary.absolute().parent, os.W_OK):
        raise UsageError(f"--summary: cannot write in the folder {summary.parent}.")
    commit = _merge_base(base)
    root, policy_text = _project_at(commit)
    settings = Settings(
        **{
            **file_settings(policy_text, root),
            **variable_settings(root),
            **flag_settings(flags, root),
        }
    )
    policy = build_policy(settings, root)
    with open_session(
        settings, policy, job="verify", say=say, command=f"verify --base {base}", base=commit
    ) as session:
        report = conclude(session)
    if summary:
        with summary.open("a", encoding="utf-8", errors="backslashreplace") as file:
            file.write(job_summary(report))
    return deliver(report, report_file, json_output)


def _merge_base(base: str) -> str:
    here = Path.cwd()
    if (inside := user_git(here, "rev-parse", "--git-dir", check=False)).status != 0:
        raise UsageError(f"`handrail verify` needs a git repository: {inside.tail(1)}")
    named = user_git(
        here, "rev-parse", "--verify", "-q", "--end-of-options", f"{base}^{{commit}}", check=False
    )
    advice = "In CI, fetch the whole history (`fetch-depth: 0`)."
    if named.status != 0:
        raise UsageError(f"--base: this repository has no commit called `{base}`. {advice}")
    found = user_git(here, "merge-base", named.stdout.decode().strip(), "HEAD", check=False)
    if found.status != 0:
        raise UsageError(f"--base: `{base}` and HEAD have no commit in common. {advice}")
    return found.stdout.decode().strip()


def _project_at(commit: str) -> tuple[Path, str]:
    """The project and its policy. A `handrail.toml` that the branch added marks no project."""
    for folder in (here := Path.cwd().resolve(), *here.parents):
        found = user_git(folder, "cat-file", "blob", f"{commit}:./{CONFIG_FILE}", check=False)
        if found.status == 0 or (folder / ".git").exists():
            try:
                return folder, found.stdout.decode("utf-8-sig")
            except UnicodeDecodeError as error:
                raise UsageError(f"{CONFIG_FILE} is not UTF-8 text. Save it as UTF-8.") from error
    raise UsageError("`handrail verify` needs a git work tree.")
