"""Fill a template. Whatever a template prints is escaped and redacted here, in one place."""

import base64
import hashlib
import os
import re
from functools import cache, lru_cache
from importlib.resources import files
from pathlib import Path, PurePosixPath

import jinja2
from markupsafe import Markup

from handrail.core.errors import UsageError
from handrail.core.redact import redact
from handrail.ui import words
from handrail.ui.terminal import money, plain


def render(template: str, *, served: bool = False, **values: object) -> str:
    """One self-contained page. A `served` one links to its neighbours and keeps itself current."""
    page = _environment().get_template(template)
    return page.render(served=served, policy=content_policy(served=served), **values)


def write_page(path: Path, page: str) -> None:
    """Save a page. A new file is private to the user, because it quotes their source."""
    try:
        with open(path, "w", encoding="utf-8", opener=_private) as file:
            file.write(page)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from error


def content_policy(*, served: bool) -> str:
    """Allow our one script and our one style sheet, and no request but a served page's own."""
    return (
        f"default-src 'none'; script-src {_digest('page.js')}; style-src {_digest('page.css')}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    ) + ("; connect-src 'self'" if served else "")


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


@cache
def _asset(name: str) -> Markup:
    return Markup((files("handrail.ui") / "templates" / name).read_text(encoding="utf-8"))


def _digest(name: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(_asset(name).encode()).digest()).decode()}'"


def _as_text(value: object) -> object:
    if isinstance(value, Markup) or not isinstance(value, str) or value.isalpha():
        return value
    return _safe(value)


@lru_cache(maxsize=4096)
def _safe(text: str) -> str:
    return redact(plain(text))


def _prose(text: str) -> Markup:
    """Set what stands between backticks as code."""
    parts = _safe(text).split("`")
    if len(parts) % 2 == 0:
        parts[-2:] = ["`".join(parts[-2:])]
    code = Markup("<code>{}</code>")
    return Markup().join(code.format(part) if n % 2 else part for n, part in enumerate(parts))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("handrail.ui"),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["asset"] = _asset
    environment.filters.update(
        prose=_prose,
        money=money,
        short_command=lambda command: re.sub(r"^/\S*/", "", command),
        folder=lambda path: PurePosixPath(path).name,
        counted=words.count,
        duration=words.duration,
        elapsed=words.elapsed,
        moment=words.moment,
        tokens=words.tokens,
    )
    return environment
