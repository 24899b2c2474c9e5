import pytest

from handrail.config.places import project_root
from handrail.config.settings import load_settings
from handrail.core.errors import UsageError

CLEAN = 'check = "make test"\nscope = ["src/**"]\nbudget = 5\nmax_calls = 9\ntimeout = "30m"\n'


def load(folder, content, **flags):
    data = content if isinstance(content, bytes) else content.encode()
    (folder / "handrail.toml").write_bytes(data)
    return load_settings(folder, flags)


def test_a_flag_beats_a_variable_which_beats_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("HANDRAIL_BUDGET", "2")
    monkeypatch.setenv("HANDRAIL_MAX_CALLS", "3")
    settings = load(tmp_path, CLEAN, budget="1", check=None, scope=())
    assert (settings.budget, settings.max_calls) == (1, 3)
    assert (settings.check, settings.scope, settings.timeout) == ("make test", ("src/**",), 1800)


def test_a_variable_lists_globs_with_commas_outside_braces(tmp_path, monkeypatch):
    monkeypatch.setenv("HANDRAIL_SCOPE", "src/*.{py,pyi}, docs/**")
    assert load(tmp_path, "").scope == ("src/*.{py,pyi}", "docs/**")


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        "\n\n" + CLEAN.replace("\n", "  \n\n"),
        CLEAN.replace("max_calls", "Max-Calls").replace("check", "CHECK"),
        CLEAN.replace('["src/**"]', '"./src/**"').replace("= 5", '= "$5.00"'),
        CLEAN.replace('"30m"', '"30 Minutes"'),
        CLEAN.replace('"30m"', "1800"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, saved):
    assert load(tmp_path, saved) == load(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('chek = "x"', "Did you mean `check`?"),
        ("check = ", "not valid TOML"),
        ("budget = -1", "`budget` in handrail.toml"),
        ("budget = nan", "`budget` in handrail.toml"),
        ('budget = "1,50"', "not an amount in dollars"),
        ('timeout = "soon"', "not a length of time"),
        ('timeout = "500ms"', "not a length of time"),
        ('on_loop = "stop"', "off, warn, nudge and halt"),
        ('upstream = "localhost:8000"', "http://"),
        ('check = " "', "the command is empty"),
        ("max_calls = 1\nmax-calls = 2", "twice"),
        ("[loops]\nrepets = 2", "repets"),
        ("[prices.gpt-4.1]\ninput = 1", '[prices."gpt-4.1"]'),
        ("[prices.local]\ninput = 1", "`[prices.local]`"),
        (CLEAN.encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_bad_file_names_the_cause(tmp_path, content, cause):
    with pytest.raises(UsageError) as error:
        load(tmp_path, content)
    assert cause in str(error.value)


def test_the_project_is_found_from_below_but_is_never_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for folder in (".git", "repo/.git", "repo/src", "loose"):
        (tmp_path / folder).mkdir(parents=True)
    assert project_root(tmp_path / "repo/src") == tmp_path / "repo"
    assert project_root(tmp_path / "loose") == tmp_path / "loose"
