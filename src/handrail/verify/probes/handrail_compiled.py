"""The roll call for `go test` and `cargo test`. Our `go` and `cargo` on the PATH start this."""

import json
import os
import re
import subprocess
import sys

sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))

import handrail_probe as probe

PLAN = probe.PLAN
GO_STATUSES = {"pass": "passed", "fail": "failed", "skip": "skipped"}
GO_EMPTY = re.compile(r"\[no (?:test files|tests to run)\]")
CARGO_NOISE = ("-q", "--quiet", "--nocapture", "--no-capture", "--no-fail-fast")
CARGO_TARGET = re.compile(
    r"\s+(?:Running (?:unittests )?(\S+) \(.*/(\S+?)(?:-[0-9a-f]+)?\)|Doc-tests (\S+))$"
)
CARGO_TEST = re.compile(r"test (.+?)(?: - should panic)? \.\.\. (ok$|FAILED$|ignored\b)?")


def main(program, *arguments):
    """`go test` and `cargo +nightly test` are ours. Anything else goes straight through."""
    words = [word for word in arguments if not word.startswith(("-", "+"))]
    lists = {"--no-run", "--list", "-c", "-list", "-h", "--help"}.intersection(arguments)
    if probe.NESTED in os.environ or lists or words[:1] not in (["test"], ["t"]):
        os.execv(program, [program, *arguments])
    for name, content in PLAN["replace"].items():
        with open(os.path.join(PLAN["copy"], name), "w", encoding="utf-8") as file:
            file.write(content)
    at = arguments.index(words[0]) + 1
    runner = go if os.path.basename(program) == "go" else cargo
    return runner([program, *arguments[:at]], list(arguments[at:]))


def lines_of(command, status, **options):
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as child:
        for line in child.stdout:
            yield line.decode(errors="replace")
    status.append(child.returncode)


def go(command, arguments):
    report, status = probe.Report("go"), []
    wants_json = "-json" in arguments
    end = arguments.index("-args") if "-args" in arguments else len(arguments)
    ours = ["-run=" + PLAN["pattern"]] if PLAN["canary"] else []
    theirs = [word for word in arguments[:end] if word != "-failfast"]
    command += ["-json", "-count=1", *theirs, *ours, *arguments[end:]]
    held, running = {}, set()
    for line in lines_of(command, status):
        try:
            event = dict(json.loads(line))
        except (ValueError, TypeError):
            event = {"Output": line}
        key = event.get("Package", ""), event.get("Test")
        name, action = "::".join(filter(None, key)), event.get("Action")
        if action == "run":
            running.add(key)
        elif action in GO_STATUSES and (key[1] or action == "fail"):
            running.discard(key)
            report.write(test=name, status=GO_STATUSES[action], whole=not key[1])
        elif not key[1] and GO_EMPTY.search(event.get("Output", "")):
            report.write(test=name, status="passed", whole=True)
        held.setdefault(key, []).append(event.get("Output", ""))
        if wants_json:
            sys.stdout.write(line)
        elif action in GO_STATUSES or not key[1]:
            output = held.pop(key)
            sys.stdout.write("".join(output) if action == "fail" or not key[1] else "")
    for key in running:
        report.write(test="::".join(key), status="unfinished")
        sys.stdout.write("" if wants_json else "".join(held.get(key, ())))
    report.write(ended=True)
    return status[0]


def cargo(command, arguments):
    report, status = probe.Report("cargo"), []
    command = [word for word in command if word not in CARGO_NOISE]
    arguments = [word for word in arguments if word not in CARGO_NOISE]
    if PLAN["canary"]:
        arguments = [word for word in arguments if word != "--exact"]
        arguments += [] if "--" in arguments else ["--"]
        arguments += [PLAN["canary"], *PLAN["titles"]]
    env = {**os.environ, "CARGO_TERM_COLOR": "never", "CARGO_TERM_QUIET": "false"}
    env.pop("RUST_TEST_NOCAPTURE", None)
    binary = CargoBinary(report)
    command += ["--no-fail-fast", *arguments]
    for line in lines_of(command, status, stderr=subprocess.STDOUT, env=env):
        binary.read(line.rstrip())
        if not line.endswith("... ok\n"):
            sys.stdout.write(line)
    binary.start("")
    report.write(ended=True)
    return status[0]


class CargoBinary:
    """Reads libtest's output. A test's own output can split a line, so the summary has the say."""

    def __init__(self, report):
        self.report, self.name, self.open = report, "", False
        self.tests, self.failures = [], None

    def start(self, name):
        if self.open:
            self.write(lambda name, word: "unfinished")
            self.report.write(test=self.name, status="unfinished", whole=True)
        self.name = name

    def read(self, line):
        target, test = CARGO_TARGET.match(line), CARGO_TEST.match(line)
        if target:
            self.start(f"{target[3]} doc" if target[3] else f"{target[2]} {target[1]}")
        elif re.fullmatch(r"running \d+ tests?", line) and not self.open:
            self.open, self.tests, self.failures = True, [], None
        elif line == "failures:":
            self.failures = set()
        elif line.startswith("test result: ") and self.open:
            self.write(lambda name, word: "failed" if name in (self.failures or ()) else "passed")
        elif self.failures is not None:
            self.failures.add(line.strip())
        elif test:
            self.tests.append(test.groups())

    def write(self, otherwise):
        self.open = False
        for name, word in self.tests:
            known = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}.get(word)
            self.report.write(
                test=self.name + "::" + re.sub(r" ?\(line \d+\)", "", name),
                status=known or otherwise(name, word),
                example=self.name.endswith(" doc"),
                repeats=True,
            )


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
