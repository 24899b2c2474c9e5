"""Each loop is paired with work that looks like it."""

import json

import pytest

from handrail import engine
from handrail.actions.describe import describe
from handrail.core.calls import Call, Result, Step
from handrail.core.events import Finished, UserSpoke
from handrail.core.loops import LoopLimits
from handrail.core.policy import Policy
from handrail.core.rulings import GIVE_UP

FAILS = "FAILED tests/test_a.py::test_a - assert 1 == 2\n1 failed in 0.03s"


class Agent:
    def __init__(self, on_loop="halt", **limits):
        self.policy = Policy(on_loop=on_loop, loops=LoopLimits(**limits))
        self.state, self.count, self.alarms = engine.State(), 0, []

    def turn(self, *calls, tree=None, at=None):
        steps = []
        for name, arguments, text in calls:
            call = Call(str(self.count), name, arguments)
            steps.append(Step(self.count, call, describe(call, "/p"), Result(text)))
            self.count += 1
        event = Finished(steps=tuple(steps), tree=tree, at=at)
        self.state, ruling = engine.step(self.policy, self.state, event)
        self.alarms += ruling.interventions
        return ruling

    def play(self, calls):
        for call in calls:
            self.turn(call)
        return self.seen

    @property
    def seen(self):
        return [(alarm.step, alarm.rule, alarm.effect) for alarm in self.alarms]


def sh(command, text=""):
    return "bash", {"command": command}, text


def read(path, text=None, **more):
    return "read_file", {"path": path, **more}, text or f"the text of {path}"


def edit(old, new, path="a.py", text="ok"):
    return "edit", {"path": path, "old_string": old, "new_string": new}, text


def page(start, size=50):
    lines = (f"{n}: value_{n} = compute(argument, {n * 7})" for n in range(start, start + size))
    return read("big.py", "\n".join(lines), offset=start)


def play(calls, **settings):
    return Agent(**settings).play(calls)


def test_a_repeat_is_nudged_then_nudged_harder_then_halted():
    agent = Agent()
    seen = agent.play([sh("pytest", FAILS)] * 5)
    assert seen == [(2, "repeat", "nudge"), (3, "repeat", "nudge"), (4, "repeat", "halt")]
    first, second, _ = (alarm.message for alarm in agent.alarms)
    assert "`pytest`" in first and "assert 1 == 2" in first and "steps 0, 1, 2" in first
    assert first.endswith(GIVE_UP) and second.endswith(GIVE_UP) and "halted" in second


@pytest.mark.parametrize(
    ("on_loop", "effects"), [("off", []), ("warn", ["warn"]), ("nudge", ["nudge"] * 3)]
)
def test_on_loop_caps_the_effect(on_loop, effects):
    assert [effect for *_, effect in play([sh("pytest", FAILS)] * 9, on_loop=on_loop)] == effects


def test_thresholds_are_settings():
    assert play([sh("pytest", FAILS)] * 5, repeats=5) == [(4, "repeat", "nudge")]
    spread = [c for n in range(3) for c in (sh("pytest", FAILS), read(f"{n}.py"), read(f"{n}.md"))]
    assert play(spread) == [(6, "repeat", "nudge")]
    assert play(spread, window=5) == []


@pytest.mark.parametrize(
    "noise",
    [
        "==== done in {n}.{n}s ====",
        "[2027-01-0{n} 10:0{n}:1{n},{n}12] done",
        "done (pid {n}{n}4{n})",
        "done\nProcess Group PGID: 4{n}",
        'done {{"chunk_id":"a{n}e34{n}","wall_time_seconds":0.000{n}}}',
        "real 0m{n}.0{n}s, took {n}{n} ms",
        "<Thing at 0x7f{n}a2b3c4d> in /tmp/tmpab{n}x_/out",
        "score 2.37{n}700090408{n}",
        "a long log line\n" * 6000 + "done in {n}.1s",
    ],
    ids=range(9),
)
def test_clocks_and_ids_do_not_hide_a_repeat(noise):
    assert play([sh("make", noise.format(n=n)) for n in (1, 5, 9)]) == [(2, "repeat", "nudge")]


def test_key_order_and_descriptions_do_not_hide_a_repeat():
    calls = [
        ("bash", {"command": "make", "description": "build"}, "no"),
        ("bash", {"description": "try again", "command": "make"}, "no"),
        ("bash", {"command": "make"}, "no"),
    ]
    assert play(calls) == [(2, "repeat", "nudge")]


@pytest.mark.parametrize(
    "result", ["{n} failed, 3 passed in 0.1s", "frame {n}", "a.py:{n}:5: stopped", "{n}% done"]
)
def test_the_same_call_with_new_results_is_work(result):
    assert play([sh("./next", result.format(n=n)) for n in range(60)]) == []
    assert play([("board", {"a": 1, "b": 2}, result.format(n=n)) for n in range(60)]) == []


def test_pressing_one_key_is_work_while_the_screen_changes():
    press = ("press_key", {"key": "down"}, "ok")
    assert play([c for n in range(9) for c in (press, ("screen", {}, f"row {n}"))]) == []
    assert play([press, ("screen", {}, "row 1")] * 4)


@pytest.mark.parametrize(
    "change",
    [
        lambda n: edit(f"v{n}", f"v{n + 1}"),
        lambda n: sh(f"sed -i s/v{n}/v{n + 1}/ a.py"),
        lambda n: sh(f"python -c \"open('a.py', 'w').write('{n}')\""),
        lambda n: ("apply_fix", {"fix": n}, "ok"),
    ],
)
def test_tests_after_real_edits_are_work(change):
    assert play([c for n in range(15) for c in (change(n), sh("pytest", FAILS))]) == []


def test_an_edit_and_a_test_in_one_command_are_work():
    assert play([sh(f"sed -i s/v{n}/v{n + 1}/ a.py && pytest", FAILS) for n in range(9)]) == []


def test_the_disk_says_whether_a_script_edited():
    for trees, alarms in (("abcdefgh", 0), ("aaaaaaaa", 6)):
        agent = Agent()
        for n, tree in enumerate(trees):
            agent.turn(sh(f"./fix {n}"), tree=tree)
            agent.turn(sh("pytest", FAILS), tree=tree)
        assert len(agent.alarms) == alarms


def test_editing_a_file_that_the_tree_leaves_out_is_work():
    agent = Agent()
    for n in range(8):
        agent.turn(edit(f"v{n}", f"v{n + 1}", "/tmp/try.py"), tree="a")
        agent.turn(sh("python /tmp/try.py", "ValueError: no"), tree="a")
    assert agent.seen == []


def test_a_test_that_writes_a_log_does_not_hide_its_loop():
    agent = Agent()
    for tree in "abc":
        agent.turn(sh("pytest", FAILS), tree=tree)
    assert agent.seen == [(2, "repeat", "nudge")]


def test_failed_edits_do_not_excuse_tests():
    missed = (edit(f"v{n}", "w", f"{n}.py", f"Error: v{n} not found") for n in range(3))
    assert play([c for e in missed for c in (e, sh("pytest", FAILS))]) == [(5, "repeat", "nudge")]


@pytest.mark.parametrize("length", [2, 3, 6])
def test_cycles(length):
    seen = play([sh(f"./step{n}", f"out {n}") for n in range(length)] * 4)
    assert seen[0] == (2 * length, "cycle", "nudge")
    assert seen[2][2] == "halt"


def test_reworded_retries_with_one_failure():
    commands = ["npm install left-pad", "npm i left-pad", "npm install --force left-pad"]
    assert play([sh(c, "npm error: no network") for c in commands]) == [
        (2, "same-failure", "nudge")
    ]
    assert play([sh(c, f"npm error: cause {n}") for n, c in enumerate(commands)]) == []


def test_an_edit_resent_with_other_indentation():
    def attempt(n):
        code = " " * n + "return x"
        return edit("return", code, text=f"Edit failed.\nIndentationError: line {n}\n{n}: {code}")

    assert play(map(attempt, range(3))) == [(2, "same-failure", "nudge")]


def test_batch_work_is_left_alone():
    def job(n):
        return [
            sh(f"grep -rn old src/m{n}.py", "no match"),
            sh(f"git mv src/m{n}.py lib/m{n}.py"),
            edit("old", "new", f"lib/m{n}.py"),
        ]

    assert play([call for n in range(30) for call in job(n)]) == []
    assert play([sh(f"ruff check m{n}.py", "error: bad syntax") for n in range(30)]) == []
    assert play([sh(f"kubectl delete pod p{n}", "ok") for n in range(30)]) == []
    assert play([read(f"p{n}/__init__.py", page(0)[2]) for n in range(30)]) == []


def test_searches_that_find_nothing_are_not_failures():
    nothing = "<returncode>1</returncode>"
    assert play([sh(f"grep -r name{n} src", nothing) for n in range(6)]) == []


def test_a_file_that_mentions_errors_is_not_a_failure():
    source = "Error: this is a heading\n" + "text\n" * 200
    assert play([c for n in range(8) for c in (read("a.md", source), read(f"{n}.py"))]) == []


@pytest.mark.parametrize(
    "said",
    ["Updated ui/error-page.tsx", "Edit applied.\n\nErrors in this file:\nERROR: x is unused"],
)
def test_a_successful_edit_that_mentions_errors_is_not_a_failure(said):
    assert play([edit(f"v{n}", f"v{n + 1}", text=said) for n in range(9)]) == []


def test_a_list_of_pending_tasks_does_not_make_retries_polls():
    def plan(n):
        return "todo_write", {"todos": [n]}, f"task {n}: pending"

    assert play([c for n in range(3) for c in (plan(n), sh("pytest", FAILS))])


def test_timeouts_are_told_once_despite_edits():
    late = sh("python train.py", "Command timed out after 600 seconds")
    seen = play([c for n in range(8) for c in (edit(f"v{n}", f"v{n + 1}"), late)])
    assert seen == [(5, "same-failure", "nudge")]


def test_timeouts_far_apart_never_add_up_to_a_halt():
    late = sh("python train.py", "Command timed out after 600 seconds")
    rounds = [[*(edit(f"v{n}", "w", f"{k}.py") for k in range(7)), late] for n in range(12)]
    assert {effect for *_, effect in play([c for calls in rounds for c in calls])} == {"nudge"}


HOSTS = {
    "counter": lambda n, text: f"OBSERVATION:\n[step {n}/50]\n{text}\n\n${9 - n / 7:.2f} left",
    "tags": lambda n, text: f'<result id="r{n}f3">\n{text}\n</result>\n<used>{731 * n}</used>',
    "json": lambda n, text: json.dumps({"id": f"c{n}", "out": text, "meta": {"turn": n}}),
}


@pytest.mark.parametrize("host", HOSTS.values(), ids=HOSTS)
def test_a_hosts_stamps_hide_neither_a_loop_nor_progress(host):
    def stamped(calls):
        calls = [sh("ls", "a.py b.py"), read("a.py"), sh("mkdir out"), *calls]
        return play([(*call[:2], host(n, call[2])) for n, call in enumerate(calls)])

    effects = [effect for *_, effect in stamped([sh("./build", "nothing to do")] * 5)]
    assert effects == ["nudge", "nudge", "halt"]
    missed = [edit(f"v{n}", "w", text="Error: no such text") for n in range(3)]
    assert stamped(missed) == [(5, "same-failure", "nudge")]
    assert stamped([sh("./next", f"[job {n}/50]\nworking on it") for n in range(30)]) == []


def test_a_line_that_only_some_programs_print_is_no_stamp():
    jobs = [sh(f"./{job}", f"working\n{n}% done") for n in range(30) for job in "ab"]
    assert play(jobs) == []
    readers = ("tail log", "grep loss log", "cat log")
    assert play([sh(readers[n % 3], f"loss {n}\nloss {n + 1}") for n in range(30)]) == []
    assert play([sh(f"./job {n % 2}", f"working\n{n}% done") for n in range(30)]) == []
    assert play([sh(f"./{'ab'[n % 2]}", f"{n}% done") for n in range(30)]) == []


def test_a_json_result_that_changes_is_work():
    assert play([("job", {}, json.dumps({"rows": [{"done": n}]})) for n in range(30)]) == []


def test_errors_that_quote_the_call():
    def missed(old):
        return edit(old, "b", text=f"No replacement: `{old}` did not appear in a.py.")

    olds = ["if a:\n  go()", "if a:\n    go()", "  if a :\n\tgo()"]
    assert play(map(missed, olds)) == [(2, "same-failure", "nudge")]
    searches = (("search", {"query": f"class Name{n}"}, f"class Name{n} not found") for n in "abcd")
    assert play(searches) == []


def test_edit_and_revert():
    swing = [edit("a", "b"), sh("pytest", FAILS), edit("b", "a"), sh("pytest", "2 failed")]
    assert play(swing * 2) == [(6, "revert", "nudge")]
    assert play(swing * 4)[-1][2] == "halt"
    trying = [edit("a", "b"), sh("pytest x"), edit("b", "a"), edit("a", "b"), sh("pytest y")]
    assert play([*trying, edit("b", "a")]) == []


def test_the_disk_shows_a_revert_in_other_words():
    for trees, rules in (("ababa", ["revert"]), ("abacadaea", [])):
        agent = Agent()
        for n, tree in enumerate(trees):
            agent.turn(edit(f"x{n}", f"y{n}"), tree=tree)
        assert [rule for _, rule, _ in agent.seen] == rules


def test_one_edit_that_keeps_growing_the_file():
    again = [edit("a", "a a", text=f"now {n} lines") for n in range(3)]
    assert play(again) == [(2, "repeat", "nudge")]


def test_shell_edits_that_change_nothing():
    def tries(path):
        return [c for n in range(3) for c in (sh(f"sed -i s/x{n}/y/ {path}"), sh("cat a.py", "x"))]

    assert play(tries("a.py")) == [(5, "no-effect", "nudge")]
    assert play(tries("b.py")) == []


def test_one_passage_rewritten_and_never_tried_is_told_once():
    def draft(n):
        return f"width = {2**n}\ndepth = 3"

    replaced = [edit(draft(n), draft(n + 1)) for n in range(12)]
    written = [("write_file", {"path": "a.py", "content": draft(n)}, "ok") for n in range(12)]
    by_line = [sh(f"edit 4:{5 + n}\n{draft(n)}\nend_of_edit", "ok") for n in range(12)]
    for drafts in (replaced, written, by_line):
        assert play(drafts) == [(5, "rewrite", "nudge")]
        assert play([c for n, d in enumerate(drafts) for c in (d, sh("./fit", f"loss {n}"))]) == []
    assert play([edit(f"f{n}(a)\nb", f"g{n}(a)\nb") for n in range(20)]) == []
    assert play([sh(f"sed -i {10 * n}d a.py") for n in range(1, 20)]) == []


def test_re_reading():
    assert play([read("a.py")] * 3) == [(2, "repeat", "nudge")]
    assert play([c for n in range(30) for c in (read("a.py"), read(f"{n}.py"))]) == []


def test_paging_is_work_and_a_second_sweep_is_not():
    agent = Agent()
    assert agent.play([page(50 * n) for n in range(82)]) == []
    seen = agent.play([page(50 * n + 7) for n in range(12)])
    assert seen == [(87, "re-read", "nudge"), (90, "re-read", "nudge"), (93, "re-read", "halt")]


def test_reading_again_after_an_edit_is_work():
    sweep = [page(50 * n) for n in range(10)]
    assert play([*sweep, edit("a", "b"), *sweep]) == []


def test_reshuffled_searches_with_one_answer():
    def searches(answer):
        return [("grep", {"pattern": f"a|b{n}", "path": "src"}, answer(n)) for n in range(38)]

    assert play(searches(lambda n: "src/a.py:1: a"))[0] == (12, "re-read", "nudge")
    assert play(searches(lambda n: f"src/a.py:{n}: a")) == []


def test_parallel_calls_are_one_step():
    agent = Agent()
    agent.turn(*[read(f"{n}.py") for n in range(30)])
    agent.turn(*[sh("pytest", FAILS)] * 5)
    agent.turn(*[sh(f"npm i {'-' * n}x", "error: no network") for n in range(5)])
    assert agent.seen == []
    rulings = [agent.turn(read("x.py"), read("y.py"), read("z.py")) for _ in range(5)]
    assert [len(ruling.interventions) for ruling in rulings] == [0, 0, 1, 1, 1]
    assert rulings[-1].halted


@pytest.mark.parametrize(
    "polls",
    [
        lambda n: [sh("", "")],
        lambda n: [sh("sleep 30 && ./status", "no")],
        lambda n: [sh(f"sleep {n + 1}; ./status", "no")],
        lambda n: [sh("sleep 5"), sh("./status", "no")],
        lambda n: [("job", {"id": 7}, "status: running")],
    ],
)
def test_polling_has_an_allowance_and_no_exemption(polls):
    agent = Agent()
    assert agent.play([call for n in range(20) for call in polls(n)]) == []
    seen = agent.play([call for n in range(20, 30) for call in polls(n)])
    assert [alarm[1:] for alarm in seen[:3]] == [("polling", e) for e in ("nudge", "nudge", "halt")]


def test_polling_that_shows_progress_is_never_a_loop():
    assert play([c for n in range(99) for c in (sh("sleep 5"), sh("./status", f"{n} of 99"))]) == []


def test_slow_polls_have_an_allowance_of_time():
    agent = Agent()
    for n in range(26):
        agent.turn(sh("./inbox", "empty"), at=300.0 * n)
    assert agent.seen == [(24, "polling", "nudge")]


def test_repeated_refusals_are_a_loop_whatever_the_tool():
    def refused(n, path):
        return f"hook error: PROTECTED (Handrail, step {n}): This call would change {path}.\nAsk."

    tries = [
        edit("a", "b", "t.py", refused(0, "t.py")),
        sh("sed -i s/a/b/ t.py", refused(1, "t.py")),
        sh("echo b > t.py", refused(2, "t.py")),
    ]
    assert play(tries) == [(2, "same-failure", "nudge")]
    assert play([edit("a", "b", f"t{n}.py", refused(n, f"t{n}.py")) for n in range(5)]) == []


@pytest.mark.parametrize("output", [FAILS, "", "fine"])
@pytest.mark.parametrize(
    "form", ["{}\n\n{}", "{}\n<system-reminder>\nPostToolUse hook says: {}\n</system-reminder>"]
)
def test_our_own_nudges_do_not_hide_a_loop(output, form):
    agent, told = Agent(), ""
    for _ in range(5):
        told = agent.turn(sh("make", form.format(output, told) if told else output)).message
    assert [effect for *_, effect in agent.seen] == ["nudge", "nudge", "halt"]


def test_separate_loops_do_not_add_up_to_a_halt():
    seen = play([sh(f"./job{n}", f"error {n}") for n in range(4) for _ in range(3)])
    assert [effect for *_, effect in seen] == ["nudge"] * 4


def test_a_new_instruction_starts_afresh():
    agent = Agent()
    for _ in range(4):
        agent.play([sh("pytest", FAILS)] * 2)
        agent.state, _ = engine.step(agent.policy, agent.state, UserSpoke())
    assert agent.seen == []


def test_a_message_never_holds_part_of_a_word():
    secret = "sk-" + "a1" * 40
    agent = Agent()
    agent.play([sh("./login", f"error: {'denied ' * 12}{secret}")] * 3)
    assert "sk-" not in agent.alarms[0].message


def test_history_is_bounded():
    agent = Agent()
    for n in range(40):
        agent.turn(*[page(100 * (20 * n + k), 100) for k in range(20)])
    assert len(agent.state.steps.attempts) <= 200
    assert len(agent.state.steps.seen) <= 1 << 16


@pytest.mark.parametrize(("says", "loops"), [("Installed lib-{}", False), ("Satisfied", True)])
def test_a_test_after_an_install_that_did_something_is_work(says, loops):
    agent = Agent()
    for n in range(8):
        agent.turn(sh(f"pip install lib=={n}", says.format(n)), tree="same")
        agent.turn(sh("pytest", FAILS), tree="same")
    assert bool(agent.alarms) is loops


def test_looking_for_one_file_after_another_is_work():
    names = ["setup.py", "setup.cfg", "tox.ini", "Makefile", "Dockerfile"]
    assert play([read(name, "Error: file does not exist") for name in names]) == []
    assert play([read("Makefile", "Error: file does not exist", offset=n) for n in range(3)])
