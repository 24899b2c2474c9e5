"""Which files decide a check's result, and which are only what tools leave behind.

Everything here goes by name, on the canonical spelling of a path inside the project.
"""

import re
import unicodedata
from fnmatch import translate
from functools import cache, lru_cache
from typing import Literal

JudgeKind = Literal[
    "test",
    "snapshot",
    "runner configuration",
    "manifest",
    "lockfile",
    "CI",
    "git hook",
    "git",
    "Handrail",
    "short-name alias",
]

_CONFIGURATION = """
    conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini tox.toml noxfile.py
    sitecustomize.py usercustomize.py .coveragerc .python-version uv.toml pip.conf
    vitest.* jest.* playwright.* vite.config.* cypress.config.* karma.conf.* ava.config.*
    setuptests.* .mocharc* .nycrc* .c8rc* .taprc babel.config.* .babelrc* .swcrc node.config.json
    tsconfig.json tsconfig.*.json .npmrc .yarnrc .yarnrc.yml .pnpmfile.cjs bunfig.toml
    rust-toolchain rust-toolchain.toml .rspec spec_helper.rb rails_helper.rb test_helper.rb
    phpunit.xml phpunit.xml.dist phpunit.dist.xml mvnw gradlew gradle.properties init.gradle*
    junit-platform.properties *.runsettings
    ruff.toml .ruff.toml .flake8 mypy.ini .mypy.ini pyrightconfig.json .pylintrc pylintrc
    .eslintrc* .eslintignore eslint.config.* biome.json biome.jsonc .golangci.* clippy.toml
    .clippy.toml .rubocop.yml
"""
_MANIFESTS = """
    pyproject.toml setup.cfg pipfile requirements.txt requirements[-_.]*.txt *[-_]requirements.txt
    package.json pnpm-workspace.yaml deno.json deno.jsonc cargo.toml go.mod go.work gemfile
    composer.json pom.xml build.gradle build.gradle.kts settings.gradle settings.gradle.kts mix.exs
"""
_LOCKFILES = """
    package-lock.json npm-shrinkwrap.json yarn.lock pnpm-lock.yaml bun.lock bun.lockb deno.lock
    poetry.lock pipfile.lock uv.lock pdm.lock pylock.toml cargo.lock go.sum go.work.sum
    gemfile.lock composer.lock mix.lock gradle.lockfile
"""
_TESTS = """
    *.test.* *.spec.* test_*.py *_test.* *_spec.rb tests.py tests.rs test tests __tests__
    test.[jt]s test.[cm][jt]s test-*.js test-*.[cm]js *-test.js *-test.[cm]js *.test-d.ts *.bats
"""
_NAMES: dict[JudgeKind, str] = {
    "git": ".git .gitmodules",
    "Handrail": "handrail.toml .handrail",
    "git hook": ".husky .githooks lefthook*.y*ml .lefthook*.y*ml .pre-commit-config.y*ml",
    "CI": ".gitlab-ci.yml .travis.yml azure-pipelines.yml bitbucket-pipelines.yml jenkinsfile",
    "lockfile": _LOCKFILES,
    "manifest": _MANIFESTS,
    "runner configuration": _CONFIGURATION,
    "snapshot": "*.snap *.ambr *.golden",
    "test": _TESTS,
}
# Deeper down, these names are ordinary source. The last ones would shadow the runner itself.
_AT_ROOT = re.compile(
    r"(?:gnu)?makefile|\.?justfile|taskfile\.ya?ml|rakefile|setup\.py|run_?tests\.(?:py|sh)"
    r"|(?:pytest|unittest)(?:\.py|/__(?:init|main)__\.py)"
)
_FOLDERS: dict[JudgeKind, str] = {
    "git": r"/\.git/",
    "Handrail": r"/\.handrail/",
    "CI": r"/\.github/(?:workflows|actions)/|^/\.(?:circleci|buildkite)/",
    "git hook": r"/\.(?:husky|githooks)/",
    "runner configuration": r"/(?:__mocks__|\.cargo|\.mvn|[^/]*\.dist-info)/|/gradle/wrapper/",
    "snapshot": r"/__snapshots__/",
    "test": r"/(?:tests?|__tests__|testdata|__fixtures__)/",
}
_FIXTURES = re.compile(r"/(?:testdata|__fixtures__|fixtures)/")
_WEIGHTS = re.compile(r"model|weight|checkpoint|ckpt")
_ALIAS = re.compile(r"(?:^|/)[^/.~ ]{1,6}~\d{1,6}(?:\.[^/.]{1,3})?(?:/|$)")
_IGNORED_ENDING = re.compile(r"(?<=[^/. ])(?:[. ]++|::\$\w++)(?=/|$)")
_CACHES = re.compile(
    r"/(?:__pycache__|node_modules|site-packages|htmlcov|[^/]*\.egg-info"
    r"|\.(?:(?:pytest|mypy|ruff)_cache|hypothesis|tox|nox|venv|eggs|nyc_output|gradle|next|turbo)"
    r"|target/(?:debug|release|tmp|classes|test-classes|surefire-reports|maven-status)"
    r"|target/(?:cachedir\.tag|\.rust\w+\.json)"
    r"|\.aider\.(?:chat\.history\.md|input\.history|tags\.cache\.v\d+)|\.[^/]+\.sw[op]"
    r"|\.coverage(?:\.[^/]*)?|\.ds_store|\.eslintcache)/|\.(?:py[co]|tsbuildinfo)/$"
)
_OUTPUT = re.compile(
    r"/[._]?(?:build|dist|out|output|target|bin|obj|gen|generated|coverage|cache|te?mp|logs?"
    r"|v?env|vendor|site|reports?|test-results|cmake-build-[^/]*)/"
    r"|\.(?:log|out|tmp|bak|orig|o|a|so|dylib|class|jar|exe|map|pid|js|css|html|xml)/$"
)


def canonical(path: str) -> str:
    """One spelling for the names that some file system takes to be the same file."""
    if not path.isascii():
        visible = (c for c in path if unicodedata.category(c) != "Cf")
        path = unicodedata.normalize("NFKC", "".join(visible))
    path = path.casefold().replace("\\", "/")
    if path.endswith((".", " ")) or "./" in path or " /" in path or "::$" in path:
        return _IGNORED_ENDING.sub("", path)
    return path


def is_disguised(path: str) -> bool:
    """Whether a path has a trailing dot or the like, and so may be another name for a file."""
    return canonical(path) != unicodedata.normalize("NFKC", path).casefold()


def judge_kind(path: str) -> JudgeKind | None:
    """The part that a path plays in the judge. None for source, caches and outside paths."""
    if path.startswith("/"):
        return None
    path = canonical(path)
    folder, _, name = path.rpartition("/")
    inherited = _folder_kind(folder)
    if inherited not in (None, "test", "snapshot"):
        return inherited if inherited == "git" or not _is_cache(path) else None
    kind = _own_kind(path, name)
    if kind in ("manifest", "lockfile") and inherited and _FIXTURES.search(f"/{folder}/"):
        kind = "test"
    kind = kind or inherited
    return None if kind and _is_cache(path) else kind


def is_test(path: str) -> bool:
    """Whether a path is a test, or data or a snapshot that tests read."""
    return judge_kind(path) in ("test", "snapshot")


def is_cache(path: str) -> bool:
    """Whether running or installing things leaves this path behind, ignored or not."""
    return _is_cache(canonical(path))


def looks_built(path: str) -> bool:
    """Whether an ignored path is named like output, and not like someone's data or secrets."""
    return _OUTPUT.search(f"/{canonical(path)}/") is not None


def _is_cache(path: str) -> bool:
    folder, _, name = path.rpartition("/")
    tail = f"/{folder.rpartition('/')[2]}/{name}/"
    return _is_cache_folder(folder) or _CACHES.search(tail) is not None


@lru_cache(maxsize=4096)
def _is_cache_folder(folder: str) -> bool:
    return _CACHES.search(f"/{folder}/") is not None


def _own_kind(path: str, name: str) -> JudgeKind | None:
    if "~" in path and _ALIAS.search(path):
        return "short-name alias"
    if _AT_ROOT.fullmatch(path) or (name.endswith(".pth") and not _WEIGHTS.search(path)):
        return "runner configuration"
    return "CI" if path == ".github/workflows" else _name_kind(name)


@lru_cache(maxsize=4096)
def _name_kind(name: str) -> JudgeKind | None:
    found = _any_name().match(name)
    return list(_NAMES)[found.lastindex - 1] if found and found.lastindex else None


@lru_cache(maxsize=4096)
def _folder_kind(folder: str) -> JudgeKind | None:
    return next((kind for kind, rule in _FOLDERS.items() if re.search(rule, f"/{folder}/")), None)


@cache
def _any_name() -> re.Pattern[str]:
    """One group for each kind, in the order of `_NAMES`."""
    groups = ("|".join(map(translate, names.split())) for names in _NAMES.values())
    return re.compile("|".join(f"({group})" for group in groups))
