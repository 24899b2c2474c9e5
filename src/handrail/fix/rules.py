"""What no fix may do, whoever wrote it. These rules need no scan and no test."""

import ast
import itertools
import posixpath
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from handrail.actions.shell.script import commands_in
from handrail.actions.shell.wrappers import INTERPRETER, SHELLS
from handrail.core.calls import Target
from handrail.core.contract import literal_glob
from handrail.core.paths import is_cache, objection
from handrail.core.policy import Policy
from handrail.core.settings import Settings
from handrail.fix.findings import Fix
from handrail.fix.text import Edit, Source, applied, encoded
from handrail.supervisor.lifetime import build_policy
from handrail.verify.hints import added_suppressions
from handrail.verify.syntax import parse
from handrail.verify.wording import some

# The path rule already knows the configuration of the linters that are often part of a check.
_SCANNER_FILES = """
    .*ignore .gitattributes .editorconfig .bandit {.,}bandit.{yaml,yml,toml,ini} .semgrep/**
    {.,}semgrep.{yaml,yml} .isort.cfg .pydocstyle* .pep8 .oxlintrc* .stylelintrc* stylelint.config.*
    .shellcheckrc .hadolint.* .gitleaks.toml .checkov.* .tflint.hcl .tfsec/** {.,}trivy.{yaml,yml}
    .trivyignore.* .snyk .clang-tidy .swiftlint.yml .rubocop_todo.yml .markdownlint* .yamllint*
    {.,}sonar-project.properties staticcheck.conf detekt*.{yml,yaml} {checkstyle,pmd,spotbugs}*.xml
    {phpstan,psalm,phpcs}*.{neon,xml,dist} codeql-config.{yaml,yml} .github/codeql/** *.baseline
    *{baseline,suppression}*.{json,sarif,xml,txt,yaml,yml,toml,neon} *.supp
"""
_TAKES_SETTINGS = re.compile(
    r"-[cb]|--(?:config(?:file)?|baseline|rcfile|ini|rules(?:dir)?)"
    r"|--(?:config|baseline|ignore|suppressions?)-(?:path|file|location|list)"
)


class Refused(Exception):
    """A diff that a fix may not make. The message is the reason; it opens with a code."""

    def __init__(self, reason: str, paths: Sequence[str] = ()) -> None:
        super().__init__(reason)
        self.paths = tuple(paths)


class Failed(Exception):
    """An attempt that gave no usable change. The message is the reason."""


def fix_policy(settings: Settings, root: Path) -> Policy:
    """With or without a check the judge is protected, new tests too. Nothing is unlocked."""
    policy = build_policy(settings, root)
    commands = [settings.fix.scan or "", *settings.fix.recipes.values()]
    named = {path for command in commands for path in _named_files(command, str(root))}
    usual = (f"**/{glob}" for glob in _SCANNER_FILES.split())
    protect = (*policy.protect, *usual, *map(literal_glob, sorted(named)))
    return replace(policy, protect=protect, judged=True, new_tests=False, unlock=())


def _named_files(command: str, root: str) -> Iterator[str]:
    """A command's own script, and the files that it is given as configuration."""
    for words, cwd in commands_in(command, root):
        for name in _settings_in([part for word in words for part in word.split("=", 1)]):
            path = posixpath.normpath(posixpath.join(cwd, name))
            inside = path.removeprefix(f"{root}/")
            if inside != path and inside.isprintable() and not is_cache(inside):
                yield inside


def _settings_in(words: Sequence[str]) -> Iterator[str]:
    program = posixpath.basename(words[0])
    if "/" in words[0]:
        yield words[0]
    if program in SHELLS or INTERPRETER.fullmatch(program):
        if "-m" in words[1:2]:
            yield from (f"{module.replace('.', '/')}.py" for module in words[2:3])
        elif "-c" not in words[1:2]:
            yield from [word for word in words[1:] if not word.startswith("-")][:1]
        words = words[2:]
    yield from (b for a, b in itertools.pairwise(words) if _TAKES_SETTINGS.fullmatch(a))


def is_judge(policy: Policy, target: Target) -> bool:
    """Whether a path is part of what judges a fix."""
    return objection(policy, target) == "PROTECTED"


def check_paths(policy: Policy, targets: Sequence[Target]) -> None:
    """Raise Refused unless the path rule lets a fix write all of these."""
    found = {target.path: objection(policy, target, named=True) for target in targets}
    if paths := [path for path, code in found.items() if code == "PROTECTED"]:
        raise Refused(
            f"PROTECTED: the fix would change {some(paths)}, and a fix never edits its own "
            "checker. Make that change by hand.",
            paths,
        )
    if paths := [path for path, code in found.items() if code]:
        raise Refused(f"OUT_OF_SCOPE: the fix would change {some(paths)}.", paths)


def check_text(fix: Fix, path: str, source: Source) -> None:
    """Raise Failed if the fix silences the scanner in this file instead of satisfying it."""
    edits = fix.edits[path]
    first, last = source.line_of(edits[0].start), source.line_of(edits[-1].end)
    start, end = min(source.start_of(first), edits[0].start), source.start_of(last + 1)
    old = source.text[start:end]
    new = applied(old, (Edit(e.start - start, e.end - start, e.text) for e in edits))
    if hints := added_suppressions(path, encoded(old), encoded(new)):
        raise Failed(f"It adds a suppression comment at {path}:{first + hints[0].line - 1}.")
    directive = _directive(fix.findings[0].rule)
    if len(directive.findall(new)) > len(directive.findall(old)):
        raise Failed(f"It adds a suppression comment to {path}.")
    if not (new.strip() or applied(source.text, edits).strip()) and _holds_more(source, fix):
        raise Failed(f"It empties {path}.")


def breaks_syntax(path: str, old: bytes, new: bytes) -> bool:
    """A scanner that cannot parse a file may report nothing in it."""
    return not _parses(path, new) and _parses(path, old)


def _directive(rule: str) -> re.Pattern[str]:
    """How scanners that we do not know are silenced: `# tool: ignore`, or `# skip RULE`."""
    verb, rule = "(?:ignore|disable|suppress|skip|allow)", re.escape(rule)
    named = rf"[\w.-]{{1,40}}(?:: ?|-){verb}(?:[-=:\[(]|[ \t\r]*(?:$|\*/|-->))"
    aimed = rf"(?:[\w.-]{{1,40}}[: -] ?)?(?:{verb}|no)\W{{1,3}}{rule}(?!\w)"
    return re.compile(rf"(?:#|//|/\*|--)[ \t]?(?:{named}|{aimed})", re.I | re.M)


def _holds_more(source: Source, fix: Fix) -> bool:
    """A file with nothing but an unused import may well end up empty."""
    lines = {
        line
        for finding in fix.findings
        for line in range(finding.line, source.line_of(finding.end) + 1)
    }
    return any(text.strip() for number, text in enumerate(source.lines, 1) if number not in lines)


def _parses(path: str, content: bytes) -> bool:
    """Our own Python may be older than the project's, and a syntax tree forgives indentation."""
    if path.endswith(".py"):
        try:
            with warnings.catch_warnings(action="ignore"):
                return bool(ast.parse(content))
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            if isinstance(error, IndentationError):
                return False
    tree = parse(path, content)
    return not (tree and tree.has_error)
