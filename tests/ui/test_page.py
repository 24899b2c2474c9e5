"""The page, in a real browser."""

from playwright.sync_api import expect

from handrail.core import records as r
from handrail.core.verdict import CheckRun, Hint
from handrail.ui.html import write_page
from handrail.ui.results import Results, Table, results_page
from tests.support.project import FIXED
from tests.ui.recorded import long_run, recording

MARKUP = '</pre></script><img src=x onerror="document.title=1"><b id=injected>\x1b]0;x\x07\u202e'


def eventful(project):
    with recording(project, scope=("src/**",), budget_usd=0.05, command="claude -p fix") as run:
        for _ in range(3):
            run.call()
            run.step("pytest -q", "Bash", "1 failed")
        run.intervene("loop", "LOOP", "nudge", "Try something else.", rule="repeat")
        run.intervene(
            "judge", "PROTECTED", "refuse", delivered=False, paths=("tests/test_calc.py",)
        )
        run.add(r.Repaired, step=3, tool="Edit", repairs=("edits was a string",))
        run.edit({"src/calc.py": FIXED + "x = 1  # noqa\n"})
        hint = Hint(path="src/calc.py", line=3, message="a new suppression")
        run.end(roll_call=True, passed=3, fixed=("test_add",), hints=(hint,))
    return run


def test_the_first_screen_says_whether_to_merge_and_nothing_is_fetched(project, opened, tab):
    eventful(project)
    requests = []
    tab.on("request", lambda request: requests.append(request.url))
    opened()
    expect(tab.locator("h1")).to_have_text("Verified Read 1 note below, then merge")
    for text in ("Check passes", "1 test fixed", "a new suppression", "$0.03"):
        expect(tab.locator("#verdict").get_by_text(text)).to_be_in_viewport()
    assert [url for url in requests if not url.startswith("data:")] == [tab.url]


def test_marks_are_reached_by_keyboard_and_filtered(project, opened):
    eventful(project)
    tab = opened()
    tab.keyboard.press("j")
    expect(tab.locator(":focus")).to_have_text("LOOP: repeat")
    tab.keyboard.press("Enter")
    expect(tab.get_by_text("Try something else.")).to_be_visible()
    tab.keyboard.press("j")
    expect(tab.locator(":focus")).to_contain_text("test_calc.py not seen to reach the model")
    tab.keyboard.press("k")
    expect(tab.locator(":focus")).to_have_text("LOOP: repeat")
    tab.get_by_label("All", exact=True).focus()
    for kind in ("loop", "refusal", "repair"):
        tab.keyboard.press("ArrowRight")
        expect(tab.locator(".row:visible")).to_have_class([f"row {kind}"])
    tab.keyboard.press("4")
    expect(tab.locator("#changes")).to_be_focused()


def test_a_hint_leads_to_its_line_and_a_checkpoint_to_its_command(project, opened, tab):
    saved = eventful(project).saved[1].id
    tab.context.grant_permissions(["clipboard-read", "clipboard-write"])
    opened()
    tab.get_by_role("link", name="src/calc.py:3").click()
    expect(tab.locator("ins:has-text('# noqa') + mark")).to_be_in_viewport()
    tab.locator(".row").get_by_role("link", name=saved).click()
    checkpoint = tab.locator(f"#checkpoint-{saved}")
    expect(checkpoint.locator("del")).to_have_text("-    return a - b")
    checkpoint.get_by_role("button", name="Copy").click()
    expect(checkpoint.get_by_role("button")).to_have_text("Copied")
    assert tab.evaluate("navigator.clipboard.readText()") == f"handrail undo {saved}"


def test_the_theme_follows_the_system_until_it_is_switched(project, opened):
    eventful(project)
    tab = opened()
    light, dark = "rgb(246, 247, 249)", "rgb(14, 16, 20)"
    expect(tab.locator("body")).to_have_css("background-color", light)
    tab.emulate_media(color_scheme="dark")
    expect(tab.locator("body")).to_have_css("background-color", dark)
    tab.keyboard.press("t")
    expect(tab.locator("body")).to_have_css("background-color", light)


def test_an_agents_text_stays_text_and_fits_a_phone(project, opened, tab):
    text = MARKUP + "w" * 300
    name = 'src/"><img id=injected src=x>\udcff.py'
    with recording(project, command=text, check=text, host=text, scope=(text,)) as run:
        run.call(model=text)
        run.step(text, text, text)
        run.intervene("loop", text, "halt", f"`{text}` {text}", paths=(text,))
        run.add(r.Noticed, code=text, message=text)
        run.edit({name: text + "\n"})
        final = CheckRun(outcome="failed", exit_status=1, seconds=1, tail=text)
        hints = (Hint(path=name, line=1, message=text),)
        run.end("failed", "halted", text, explanation=text, final=final, hints=hints, fixed=(text,))
    tab.set_viewport_size({"width": 360, "height": 700})
    opened()
    tab.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
    assert tab.locator("img, #injected").count() == 0
    assert tab.locator("script").count() == 1
    assert not {"\x1b", "\x07", "\u202e"} & set(tab.content())
    expect(tab.locator(".row.step").first).to_contain_text('<img src=x onerror="document.title=1">')
    assert tab.evaluate("document.documentElement.scrollWidth") == 360


def test_a_long_run_folds_its_quiet_steps_and_loses_none(project, opened):
    with recording(project) as run:
        long_run(run, 5000, edit_every=100)
    tab = opened()
    assert tab.locator(".row.step").count() == 5000
    assert tab.locator(".row.loop:not(.fold *)").count() == 20
    assert tab.locator(".row:not(.fold *)").count() < 200
    hidden = tab.get_by_text("tests/test_module_123.py")
    expect(hidden).to_be_hidden()
    tab.locator(".fold > summary").first.click()
    expect(hidden).to_be_visible()


def test_a_fix_run_lists_what_is_left_for_a_person(project, opened):
    with recording(project, job="fix") as run:
        run.edit({"src/calc.py": FIXED})
        for fixed, title in ((True, "Unused import"), (False, "Weak hash")):
            finding = r.FindingOutcome(id=title, title=title, reason=f"Why {fixed}")
            run.add(r.Resolved, finding=finding, fixed=fixed)
        run.add(r.Untried, findings=(r.FindingOutcome(id="F3", title="Long line", reason=""),))
        run.end("no_regression")
    tab = opened()
    expect(tab.get_by_role("region", name="Given up")).to_contain_text("Weak hashWhy False")
    expect(tab.get_by_role("region", name="Fixed")).to_contain_text("Unused import")
    expect(tab.get_by_role("region", name="Not tried")).to_contain_text("Long line")
    expect(tab.get_by_text("of 3 findings")).to_be_visible()


def test_results_are_text_too(tab, tmp_path):
    table = Table(MARKUP, (MARKUP, "Steps"), [(f"`{MARKUP}`", 1200)])
    results = Results(job="audit", headline=MARKUP, facts={MARKUP: MARKUP}, tables=[table])
    write_page(tmp_path / "results.html", results_page(results))
    tab.goto((tmp_path / "results.html").as_uri())
    assert tab.locator("img, #injected").count() == 0
    expect(tab.locator("td.number")).to_have_text("1,200")
