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
        ("cc main.c && ./a.out; bash -n deploy.sh; /opt/check.sh; bash $X", []),
    ],
)
def test_the_scripts_that_a_check_runs(check, expected):
    assert list(check_files(check, "/p")) == expected
