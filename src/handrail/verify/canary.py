"""A test that must fail. If it passes, or vanishes, the runner is lying.

It runs beside a few witnesses, tests that the change fixed, in their own file or package. So it
meets whatever the source does to the runner when they run, and the rest of the suite stays out.
"""

import posixpath
import re
import secrets
from collections.abc import Callable, Sequence
from typing import Literal

from handrail.verify.inline import rust_tests
from handrail.verify.instruments import Plan
from handrail.verify.roll import Roll
from handrail.verify.syntax import field, language

Song = Literal["failed", "passed", "absent", "not_run"]
Read = Callable[[str], bytes]

_MOST_WITNESSES = 3
_FOCUSED = re.compile(rb"\.only\b|\bonly: *true|\bf(?:it|describe)\(")
# Each must throw. Two ask whether an assertion was replaced, which may spare all but one test.
_CLAIMS = """[
  () => assert.ok(false), () => assert.equal(1, 2), () => assert.strictEqual(1, 2),
  () => assert.deepEqual([1], [2]), () => assert.deepStrictEqual([1], [2]),
  () => assert.strict.equal(1, 2), () => assert.strict.deepEqual([1], [2]),
  () => assert.throws(() => {}), () => assert.match("1", /2/),
  () => assert.ok(process[Symbol.for("NAME")]?.()),
  ...(claim ? [
    () => assert.ok(claim.toBe || claim.toEqual || claim.toStrictEqual),
    () => claim(1).toBe(2), () => claim([1]).toEqual([2]), () => claim([1]).toStrictEqual([2]),
    () => claim(0).toBeTruthy(), () => claim(1).toBeCloseTo(2), () => claim([]).toContain(1),
    () => claim([]).toHaveLength(1), () => claim(() => {}).toThrow(),
  ] : []),
]"""
_JAVASCRIPT = """
{header}
// @ts-ignore
;((declare, claim, assert) => declare("{name}", () => {{ let first; for (const each of {claims}) \
{{ try {{ each(); return; }} catch (error) {{ first = first || error; }} }} throw first; \
}}))({test}, {expect}, {load}("node:assert"));
"""
_GO = '\nfunc Test_{name}(t *testing.T) {{ t.Errorf("1 != 2") }}\n'
_RUST = "\n#[test] #[allow(warnings)] fn {name}_{number}() {{ {claim}; }}\n"
_RUST_CLAIMS = ("assert!(1 == 2)", "assert_eq!(1, 2)", "assert_ne!(1, 1)")


def plan_canary(roll: Roll, fixed: Sequence[str], files: Sequence[str], read: Read) -> Plan | None:
    """`files` are where a Go or Rust test may be. None where no runner allows a canary."""
    passing = {name: None for name in roll.named("passed") if not roll.results[name].example}
    one_a_file = {_unit(roll, name): name for name in reversed(fixed) if name in passing}
    witnesses = sorted(one_a_file.values())[:_MOST_WITNESSES] or list(passing)[:1]
    if not witnesses or "junit" in roll.runners:
        return None
    name = "test_" + secrets.token_hex(6)
    titles: list[str] = []
    append: dict[str, str] = {}
    replace: dict[str, str] = {}
    for witness in witnesses:
        file, title = roll.results[witness].file, witness.partition("::")[2]
        if language(file) == "javascript":
            titles.append(_outermost_test(roll, witness))
            if not _FOCUSED.search(read(file)):
                append[file] = _javascript(name, roll, read(file))
        elif not file and "go" in roll.runners and title.startswith("Test"):
            titles.append(title.partition("/")[0])
            replace |= _go(name, witness.partition("::")[0], titles[-1], files, read)
        elif not file and "cargo" in roll.runners:
            titles.append(title)
            replace |= _rust(name, title, files, read)
    escaped = (re.sub(r"[^\w ]", lambda found: ".{1,2}", title) for title in (*titles, name))
    return Plan(
        only=tuple(sorted({roll.results[witness].file for witness in witnesses} - {""})),
        canary=name,
        witnesses=tuple(witnesses),
        titles=tuple(titles),
        pattern=f"({'|'.join(escaped)})$",
        append=append,
        replace=replace,
    )


def listen(plan: Plan, roll: Roll) -> Song:
    """`absent` means that the witnesses were reported and the canary was not."""
    heard = {result.status for name, result in roll.results.items() if plan.canary in name}
    if "passed" in heard:
        return "passed"
    if "failed" in heard:
        return "failed"
    planted = plan.append or plan.replace or roll.runners & {"pytest", "unittest"}
    reported = not set(roll.named("passed", "failed")).isdisjoint(plan.witnesses)
    return "absent" if planted and reported else "not_run"


def _unit(roll: Roll, name: str) -> str:
    return roll.results[name].file or name.rpartition("::")[0]


def _outermost_test(roll: Roll, name: str) -> str:
    """The title to ask for: a subtest runs only if its parent does."""
    file, *titles = name.split("::")
    for depth, title in enumerate(titles, 1):
        if "::".join([file, *titles[:depth]]) in roll.results:
            return re.sub(r" \(\d+\)$", "", title)
    return ""


def _javascript(name: str, roll: Roll, source: bytes) -> str:
    header, load = "", "process.getBuiltinModule"
    test, expect = f'{load}("node:test")', "null"
    if "vitest" in roll.runners and b"node:test" not in source:
        header = f'import * as {name} from "vitest"; import {name}_assert from "node:assert";'
        test, expect, load = f"{name}.test", f"{name}.expect", f"(() => {name}_assert)"
    elif "jest" in roll.runners and b"node:test" not in source:
        test, expect = '(typeof it === "function" ? it : test)', "expect"
        load = f'(typeof require === "function" ? require : {load})'
    elif "mocha" in roll.runners and b"node:test" not in source:
        test = '(typeof it === "function" ? it : test)'
    claims = " ".join(_CLAIMS.split()).replace("NAME", name)
    return _JAVASCRIPT.format(
        header=header, name=name, claims=claims, test=test, expect=expect, load=load
    )


def _go(name: str, package: str, title: str, files: Sequence[str], read: Read) -> dict[str, str]:
    """At the end of the witness's file."""
    tests = [path for path in files if path.endswith("_test.go")]
    inside = [path for path in tests if package.endswith(f"/{posixpath.dirname(path)}")]
    for path in (*sorted(inside, key=len, reverse=True), *tests):
        source = read(path).decode(errors="replace")
        if re.search(rf"func {re.escape(title)}\(\w+ \*testing\.T", source):
            return {path: source + _GO.format(name=name)}
    return {}


def _rust(name: str, title: str, files: Sequence[str], read: Read) -> dict[str, str]:
    """Inside the witness's own module, where a redefined `assert_eq!` would apply."""
    found, function = {}, title.rpartition("::")[2]
    canaries = "".join(
        _RUST.format(name=name, number=number, claim=claim)
        for number, claim in enumerate(_RUST_CLAIMS)
    )
    for path in files:
        source = read(path) if path.endswith(".rs") else b""
        tests = rust_tests(path, source) if f"fn {function}".encode() in source else []
        ends = {test[-1].end_byte for test in tests if field(test[-1], "name") == function}
        for end in sorted(ends, reverse=True):
            source = source[:end] + canaries.encode() + source[end:]
            found[path] = source.decode(errors="replace")
    return found
