"""`handrail show`: one run's report."""

from pathlib import Path

import click

from handrail.cli.options import json_option, settings_options
from handrail.config.places import project_root, state_folder
from handrail.config.settings import load_settings
from handrail.core.errors import UsageError
from handrail.store.store import open_store
from handrail.ui.summary import print_summary
from handrail.ui.terminal import as_json, say


@click.command("show")
@click.argument("run", required=False)
@json_option
@click.option("--events", is_flag=True, help="Print the journal, one JSON object a line.")
@click.option(
    "--html",
    "html_file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the report to this file, as one self-contained page.",
)
@settings_options("store")
def command(
    run: str | None, json_output: bool, events: bool, html_file: Path | None, **flags: str | None
) -> None:
    """Print a run's report, or write it as a page.

    RUN is a run's id, or enough of it. The default is this project's latest run.
    """
    if json_output and events:
        raise UsageError("Choose one of --json and --events.")
    root = project_root()
    with open_store(state_folder(), load_settings(root, flags).store) as store:
        found = store.find_run(run, str(root))
        if html_file:
            from handrail.ui.html import write_page
            from handrail.ui.page import run_page

            write_page(html_file, run_page(found, store.records(found.id), state_folder()))
            say(f"Wrote {html_file}")
        if events:
            for record in store.records(found.id):
                print(as_json(record, indent=None))
        elif json_output:
            print(as_json(store.report(found.id)))
        elif not html_file:
            print_summary(store.report(found.id))
