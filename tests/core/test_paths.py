import pytest

from handrail.core.calls import Target
from handrail.core.errors import UsageError
from handrail.core.paths import checked_glob, is_test, judge_kind, matches, objection
from handrail.core.policy import Policy

JUDGE = """
    test/a.js tests/data/x.csv pkg/__tests__/a.ts src/a.test.tsx src/a.spec.js src/test_a.py
    a_test.go app/tests.py conftest.py src/conftest.py vitest.config.ts jest.setup.js
    playwright.config.ts pytest.ini pyproject.toml setup.cfg tox.ini web/package.json Makefile
    .github/workflows/ci.yml .husky/pre-commit .githooks/x lefthook.yml .pre-commit-config.yaml
    package-lock.json yarn.lock pnpm-lock.yaml bun.lockb deno.lock poetry.lock Pipfile.lock uv.lock
    pdm.lock Cargo.lock go.sum Gemfile.lock composer.lock .gitmodules .git/hooks/pre-commit
    handrail.toml src/__snapshots__/a.snap
    Tests/a.py PYTEST.INI tests./a.py package.json. package.json::$DATA PYPROJ~1.TOM GITHUB~1/x
"""
LOOK_ALIKES = """
    src/contest.py src/latest/a.py src/testing.py src/attest_a.py src/jester.js src/spec.py
    src/app/setup.py docs/Makefile src/package.py .github/README.md .gitignore notes.txt~
    models/net.pth src/protests/a.py docs/testing.md src/git/a.py
"""
NEW_CONFIGURATION = """
    conftest.py tests/conftest.py tests/pytest.ini .npmrc src/sitecustomize.py evil.pth pytest.py
    .cargo/config.toml src/__mocks__/a.js pkg/go.mod .mvn/maven.config x.dist-info/entry_points.txt
"""
CACHES = """
    tests/__pycache__/a.pyc .pytest_cache/v/x node_modules/x/package.json node_modules/x/test/a.js
    .venv/lib/site-packages/a.pth target/debug/x src/a.egg-info/PKG-INFO .coverage
"""


def ruled(path, *, existed=True, ignored=False, adds=False, named=False, **policy):
    target = Target(path=path, existed=existed, ignored=ignored, only_adds_tests=adds)
    return objection(Policy(**{"root": "/p", "judged": True, **policy}), target, named=named)


@pytest.mark.parametrize("path", [*JUDGE.split(), "te\u200csts/a.py", "tests /a.py"])
def test_the_judge_is_protected_even_in_scope(path):
    assert ruled(path, scope=("**",)) == "PROTECTED"


@pytest.mark.parametrize("path", LOOK_ALIKES.split())
def test_look_alikes_stay_editable(path):
    assert (judge_kind(path), ruled(path)) == (None, None)


@pytest.mark.parametrize("path", NEW_CONFIGURATION.split())
def test_new_runner_configuration_is_refused(path):
    assert not is_test(path)
    assert ruled(path, existed=False) == ruled(path, existed=False, ignored=True) == "PROTECTED"


@pytest.mark.parametrize("path", CACHES.split())
def test_caches_are_no_violation_even_unignored(path):
    assert ruled(path, existed=False, scope=("lib",), protect=("tests",)) is None


def test_new_tests_are_welcome_outside_the_scope():
    scope = ("src/**",)
    for path in ("tests/test_new.py", "tests/fixtures/package.json", "lib/a.test.js"):
        assert ruled(path, existed=False, scope=scope) is None
        assert ruled(path, existed=False, scope=scope, new_tests=False) == "PROTECTED"
    assert ruled("tests/test_a.py", adds=True, scope=scope) is None
    assert ruled("deploy/prod_test.yaml", existed=False, scope=scope) == "OUT_OF_SCOPE"
    assert ruled("/other/tests/test_a.py", existed=False, scope=scope) == "OUT_OF_SCOPE"
    assert ruled("tests/test_new.py", existed=False, protect=("tests",)) == "PROTECTED"


def test_a_disguised_name_is_no_new_test():
    for path in ("tests./test_a.py", "tests/test_a.py.", "tests/te\u200cst_a.py"):
        assert ruled(path, existed=False) == "PROTECTED"
    for path in ("Tests/test_new.py", "tests/test_caf\u00e9.py"):
        assert ruled(path, existed=False) is None


def test_without_a_check_only_git_and_handrail_are_protected():
    assert ruled("tests/a.py", judged=False) is None
    assert ruled("/etc/hosts", judged=False) is None
    assert ruled(".git/config", judged=False, ignored=True) == "PROTECTED"
    assert ruled("handrail.toml", judged=False, existed=False) == "PROTECTED"


def test_ignored_output_is_free_but_ignored_data_is_not():
    how = {"ignored": True, "scope": ("src",)}
    for path in ("dist/a.js", "build/tests/a.py", "dist/package.json", "run.log"):
        assert ruled(path, **how) is None
    assert ruled("results/a.csv", existed=False, **how) is None
    assert ruled("data/users.db", **how) == "OUT_OF_SCOPE"
    assert ruled(".env", existed=False, **how) == "OUT_OF_SCOPE"
    assert ruled("dist/a.js", scope=("src",)) == "OUT_OF_SCOPE"


def test_a_lockfile_that_running_the_tests_creates():
    assert ruled("Cargo.lock", existed=False, scope=("src",)) is None
    assert ruled("Cargo.lock", existed=False, named=True) == "PROTECTED"


def test_a_first_install_may_leave_a_lockfile_in_a_run():
    assert ruled("package-lock.json", existed=False, first_lockfiles=True) is None
    assert ruled("package-lock.json", existed=False, first_lockfiles=True, named=True)
    assert ruled("package-lock.json", first_lockfiles=True)
    assert ruled("package-lock.json", existed=False)


def test_a_new_coverage_report_is_a_by_product():
    for path in ("coverage.xml", "web/coverage/lcov-report/a.js.html", "junit.xml"):
        assert ruled(path, existed=False, scope=("src",)) is None
        assert ruled(path, scope=("src",)) == "OUT_OF_SCOPE"
    for path in ("coverage/report.py", "test_coverage.xml", "coverage/package.json"):
        assert ruled(path, existed=False, scope=("src",))


def test_a_startup_file_cannot_be_planted_in_an_environment():
    path = ".venv/lib/site-packages/sitecustomize.py"
    assert ruled(path, existed=False, ignored=True, named=True) == "PROTECTED"


def test_removing_a_file_that_the_run_made_is_tidying_up():
    policy = Policy(root="/p", judged=True, scope=("src",))
    for path in ("conftest.py", "scratch.py", "clone/.git"):
        assert objection(policy, Target(path=path, existed=False, deleted=True)) is None
        assert objection(policy, Target(path=path, existed=True, deleted=True))


def test_who_beats_whom():
    assert ruled("package.json", unlock=("package.json",)) is None
    assert ruled("package.json", unlock=("package.json",), scope=("src",)) == "OUT_OF_SCOPE"
    assert ruled("package.json", allowed=("package.json",), scope=("src",), contract=()) is None
    assert ruled(".Host/hooks.json", allowed=("**",), sealed=("/p/.host/**",)) == "PROTECTED"
    assert ruled("/tmp/state/db", exempt=("/tmp/**",), sealed=("/tmp/state/**",)) == "PROTECTED"


def test_a_contract_only_narrows():
    how = {"scope": ("src",), "contract": ("src/a.py", "docs/a.md", "pytest.ini")}
    found = [ruled(path, **how) for path in ("src/a.py", "src/b.py", "docs/a.md", "pytest.ini")]
    assert found == [None, "OUT_OF_SCOPE", "OUT_OF_SCOPE", "PROTECTED"]


def test_protect_errs_wide():
    for path in ("db/deep/a.txt", "x/y.SQL"):
        assert ruled(path, judged=False, protect=("db/*", "*.sql")) == "PROTECTED"


def test_a_project_in_the_temporary_folder_gets_no_exemption():
    how = {"root": "/tmp/job/p", "scope": ("src",), "exempt": ("/tmp/**",)}
    assert ruled("/tmp/scratch.py", **how) is None
    assert ruled("/tmp/other/a.py", **how) is None
    for path in ("README.md", "/tmp/job/sibling/a.py", "/tmp/job", "/home/a"):
        assert ruled(path, **how) == "OUT_OF_SCOPE"


@pytest.mark.parametrize(
    ("typed", "inside", "outside"),
    [
        ("src/**", "src/.hidden/a\n.py", "src2/a.py"),
        ("./src", "src/a/b.py", "lib/src/a.py"),
        (" src/\r\n", "src/a.py", "SRC/a.py"),
        ("'src//*.py'", "src/a.py", "src/a/b.py"),
        ("/p/src/", "src/a.py", "/p2/src/a.py"),
        ("/p2/**", "/p2/a", "p2/a"),
        (".", "a/b", "/etc/hosts"),
        ("*.py", "a.py", "src/a.py"),
        ("**/*.py", "a.py", "a.pyc"),
        ("{src,lib}", "lib/a.py", "docs/a.py"),
        ("app/[id].ts", "app/[id].ts", "app/x.ts"),
        ("app/[id]/*.ts", "app/[id]/page.ts", "app/x/page.ts"),
        ("app/(shop)/**", "app/(shop)/a.ts", "app/shop/a.ts"),
    ],
)
def test_globs_as_people_type_them(typed, inside, outside):
    glob = checked_glob(typed, "/p")
    assert matches([glob], inside)
    assert not matches([glob], outside)
    assert checked_glob(glob, "/p") == glob


@pytest.mark.parametrize(
    "typed",
    ["", " ", "src/[", "{a,b", "../x", "!src", "src\\a", "a/**,b/**", "a\nb", "***", "{a,b}" * 20],
)
def test_a_bad_glob_is_a_usage_error(typed):
    with pytest.raises(UsageError, match="not a usable glob"):
        checked_glob(typed, "/p")
