"""`handrail init`."""

import click

from handrail.cli.options import settings_options
from handrail.config.detect import detect_check, starter_config
from handrail.config.places import CONFIG_FILE, project_root
from handrail.core.errors import UsageError
from handrail.ui.terminal import plain


@click.command()
@settings_options("check")
def command(check: str | None) -> None:
    """Write handrail.toml, with this project's test command as the check."""
    root = project_root()
    path = root / CONFIG_FILE
    if path.exists() or path.is_symlink():
        raise UsageError(f"{path} already exists. Edit it, or remove it and try again.")
    check = check or detect_check(root)
    path.write_text(starter_config(root, check), encoding="utf-8")
    found = f"with the check `{check}`" if check else "but found no test command: set `check` there"
    click.echo(plain(f"Wrote {path}, {found}.\nNext: handrail run -- claude"))
