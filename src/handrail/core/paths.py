"""The one path rule. Calls, tree diffs, fix diffs and the verdict all ask `objection`."""

import posixpath
import re
from functools import lru_cache
from typing import Literal

from handrail.core.calls import Target
from handrail.core.globs import checked_glob, matches
from handrail.core.judge import canonical, is_cache, is_disguised, is_test, judge_kind, looks_built
from handrail.core.policy import Policy

__all__ = [
    "Objection",
    "checked_glob",
    "is_cache",
    "is_protected",
    "is_sealed",
    "is_test",
    "judge_kind",
    "matches",
    "objection",
]

Objection = Literal["PROTECTED", "OUT_OF_SCOPE"]

_WRITTEN_BY_RUNNING_TESTS = re.compile(
    r"(?:^|/)(?:Cargo\.lock|uv\.lock|\.testmondata|nohup\.out|junit\.xml|lcov\.info"
    r"|cover(?:age)?\.(?:xml|json|lcov|out|html)"
    r"|coverage/(?:lcov-report/.*|(?:prettify|sorter|block-navigation)\.js"
    r"|coverage-\w+\.json|clover\.xml|.*\.(?:html|css|png)))$"
)
_WRITTEN_BY_INSTALLING = ("package-lock.json", "yarn.lock", "pnpm-lock.yaml", "poetry.lock")
_STARTUP_FILES = ("sitecustomize.py", "usercustomize.py")
_SECRETS = re.compile(r"(?:^|/)\.env[^/]*$|\.(?:pem|key)$")
_TEST_PLACE = re.compile(
    r"(?:^|/)(?:tests?|testdata|__\w+__)/|(?:^|/)tests?$"
    r"|\.(?:py|[cm]?[jt]sx?|go|rs|rb|java|kt|c|cc|cpp|cs|php|exs|dart|swift|lua|sh|bats|snap)$"
)


def objection(policy: Policy, target: Target, *, named: bool = False) -> Objection | None:
    """Why `target` may not change, or None if it may.

    `named` says that a call names the path, so it cannot be a tool's by-product.
    """
    path = target.path
    if policy.host_writes and not named and _covers(policy.host_writes, f"{policy.root}/{path}"):
        return None
    if is_sealed(policy, path):
        return "PROTECTED"
    if target.restored or matches(policy.allowed, path):
        return None
    unlocked = matches(policy.unlock, path)
    if not unlocked and is_protected(policy, path):
        return "PROTECTED"
    if path.startswith("/"):
        return None if _in_scope(policy, path) or _exempt(policy, path) else "OUT_OF_SCOPE"
    if target.deleted and not target.existed and not path.startswith(".git/"):
        return None
    if not unlocked and _guards_the_run(policy, target, named):
        return "PROTECTED"
    return None if _by_product(policy, target, named) else _to_work(policy, target, unlocked)


def _to_work(policy: Policy, target: Target, unlocked: bool) -> Objection | None:
    """The objection to a file in the project that someone meant to change."""
    path = target.path
    adds = target.only_adds_tests or not (target.existed or is_disguised(path))
    if policy.new_tests and adds and is_test(path):
        welcome = _in_scope(policy, path) or _TEST_PLACE.search(canonical(path))
        return None if welcome else "OUT_OF_SCOPE"
    if policy.judged and not unlocked and judge_kind(path):
        return "PROTECTED"
    return None if _in_scope(policy, path) else "OUT_OF_SCOPE"


def is_sealed(policy: Policy, path: str) -> bool:
    """Whether a path is one that not even a person can unlock."""
    if not policy.sealed:
        return False
    absolute = posixpath.join(policy.root, path)
    return _covers(policy.sealed, absolute)


def is_protected(policy: Policy, path: str) -> bool:
    """Whether `--protect` covers a path."""
    if not policy.protect or is_cache(path):
        return False
    return _covers(_widened(policy.protect), path)


def _covers(globs: tuple[str, ...], path: str) -> bool:
    return any(matches(globs, spelling, any_case=True) for spelling in {path, canonical(path)})


@lru_cache(maxsize=64)
def _widened(globs: tuple[str, ...]) -> tuple[str, ...]:
    """A list of what to keep safe errs wide: `*.sql` at any depth, `db/*` with its subfolders."""
    anywhere = [f"**/{glob}" if glob.startswith("*.") else glob for glob in globs]
    return (*anywhere, *(f"{glob}/**" for glob in anywhere if not glob.endswith("**")))


def _guards_the_run(policy: Policy, target: Target, named: bool) -> bool:
    """Git's and Handrail's own files, with or without a check; and code that runs before tests."""
    first = canonical(target.path).partition("/")[0]
    if policy.root and first in (".git", ".handrail", "handrail.toml"):
        return True
    return named and policy.judged and not target.existed and target.path.endswith(_STARTUP_FILES)


def _by_product(policy: Policy, target: Target, named: bool) -> bool:
    path = target.path
    if is_cache(path):
        return True
    appeared = not (target.existed or named)
    if appeared and _WRITTEN_BY_RUNNING_TESTS.search(path):
        return policy.new_tests or (target.ignored and judge_kind(path) is None)
    if appeared and policy.first_lockfiles and path.endswith(_WRITTEN_BY_INSTALLING):
        return True
    if not target.ignored or _SECRETS.search(canonical(path)):
        return False
    if judge_kind(path) not in (None, "test", "snapshot", "lockfile"):
        return looks_built(posixpath.dirname(path))
    return not target.existed or looks_built(path)


def _in_scope(policy: Policy, path: str) -> bool:
    if policy.scope and not matches(policy.scope, path):
        return False
    return policy.contract is None or matches(policy.contract, path)


def _exempt(policy: Policy, path: str) -> bool:
    """In a temporary folder, the subfolder that holds the project is not scratch space."""
    for glob in policy.exempt:
        if matches((glob,), path):
            shared = posixpath.commonpath((path, policy.root or "/"))
            if not matches((glob,), posixpath.dirname(shared)):
                return True
    return False
