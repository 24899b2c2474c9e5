import pytest

from handrail.actions.checks import check_files


@pytest.mark.parametrize(
    ("check", "expected"),
    [
        ("./check.sh", ["check.sh"]),
        ("CI=1 timeout 60 bash -e scripts/all", ["scripts/all"]),
        ("cd web && script/cibuild", ["web/script/cibuild"]),
        ("make -C lib test && make -f ci.mk", ["lib/Makefile", "ci.mk"]),
        (".venv/bin/python -u run_checks.py && node verify.mjs", ["run_checks.py", "verify.mjs"]),
        ("sh -c '/p/ci.sh'", ["ci.sh"]),
        ("source .venv/bin/activate && pytest -q src/app.py", []),
        ("python app.py --self-test; python checkout.py; python -m mypy src", []),
        ('[ "$(sh add.sh 1 2)" = 3 ] && ./greet.sh | diff - expected', []),
        ("./all.sh $(nproc) | tee log; sh check.sh | grep ok", ["all.sh", "check.sh"]),
        ("cc main.c && ./a.out; bash -n deploy.sh; /opt/check.sh; bash $X", []),
    ],
)
def test_the_scripts_that_a_check_runs(check, expected):
    assert list(check_files(check, "/p", lambda _: "")) == expected


def test_what_those_scripts_run_in_turn():
    files = {
        "/p/Makefile": "include rules.mk\ntest:\n\t@$(PYTHON) grade.py\nship:\n\tsh deploy.sh\n",
        "/p/web/package.json": '{"scripts": {"test": "sh ci/check.sh", "start": "node check.js"}}',
        "/p/web/ci/check.sh": "node verify.js\nnode app.js\nsh ci/check.sh\n",
    }
    found = check_files("make test && cd web && npm test", "/p", lambda path: files.get(path, ""))
    assert set(found) == {"Makefile", "rules.mk", "grade.py", "web/ci/check.sh", "web/verify.js"}
