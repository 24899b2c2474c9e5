import os
import subprocess

import pytest

from handrail.actions.describe import describe
from handrail.actions.edits import apply_change
from handrail.core.calls import Call
from tests.support.project import require

DIFF = "--- a/t/x.py\n+++ b/t/x.py\n@@ -1 +1 @@\n-a\n+b\n"
ENVELOPE = "*** Begin Patch\n*** Add File: n.py\n+x = 1\n*** End Patch\n"


def shell(command, cwd="/p"):
    return describe(Call("1", "bash", {"command": command}), cwd)


def paths(command):
    found = (os.path.normpath(write.path) for write in shell(command).writes)
    return " ".join(path.removeprefix("/p/") for path in found)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("echo x > a; echo x >> b; x 2> c; x &> d; x >| e; > f; x >& g", "a b c d e f g"),
        ("cat > a <<'EOF'\nrm b > c\nEOF", "a"),
        ("cat <<EOF > a && rm b\n$x\nEOF\ntouch c", "a b c"),
        ("cat <<'EOF' | sudo tee -a a b >/dev/null\nx\nEOF", "a b"),
        ("sed -i 's/a/b/' a b; sed -i.bak -e s/a/b/ c; sed -Ei '' 1d d", "a b c d"),
        ("sed --in-place --expression=1d a; sed 1d -i b; sed -i .bak 1d c", "a b c"),
        ("perl -pi -e 's/a/b/' a; perl -0pi.bak -e x b; perl -i -pe x c", "a b c"),
        ("awk -i inplace '{print}' a; sort -o b c; dd if=x of=d", "a b d"),
        ("mv a b; cp -r c d; cp -t e f g; install -m 644 h i; ln -sf j k", "a b d e i k"),
        ("rm -rf -- a -b; unlink c; touch -d now d; truncate -s 0 e; chmod -x f", "a -b c d e f"),
        (
            "git rm -q a; git mv b c; git checkout HEAD -- d.py; git -C s restore e.py",
            "a b c d.py s/e.py",
        ),
        ("curl -sSLo a URL; wget -qO b URL", "a b"),
        ("cd s && echo x > a", "s/a"),
        ("cd s && x 2>&1 | tee a", "s/a"),
        ("cd s || exit 1; rm a; cd ..; rm b; cd -; rm c", "s/a b s/c"),
        ("(cd s; rm a); rm b; x=$(cd t; rm c); rm d", "s/a b t/c d"),
        ("pushd s; pushd t; rm a; popd; rm b; popd; rm c", "s/t/a s/b c"),
        ("{ cd s; echo x; } > a; rm b", "a s/b"),
        ("cd s & rm a", "a"),
        ("env A=1 timeout -s KILL 5 nice -n 3 nohup /bin/rm a; env -C s rm b", "a s/b"),
        ("A=1 command rm a; \\rm b; uv run rm c", "a b c"),
        ("bash -lc 'cd s && rm a'; rm b; eval 'rm c'", "s/a b c"),
        ("sh <<'EOF'\nrm a\nEOF\necho 'rm b' | bash", "a b"),
        ('D=s; export F="$D/a b"; rm "$F" ${D}/c', "s/a b s/c"),
        ('rm "$PWD/a" "$(pwd)/b" $HOME/c ~/d "~/e"', "a b ~/c ~/d ~/e"),
        ('for f in a b; do rm "s/$f.py"; done', "s/a.py s/b.py"),
        ("rm s/{a,b}.py '{c,d}' e\\ f g'h'\"i\"", "s/a.py s/b.py {c,d} e f ghi"),
        ("if x; then rm a; else rm b; fi", "a b"),
        ("echo $(rm a) <(rm b)", "a b"),
        ("cd $X; rm a /abs", "/abs"),
        ("rm a\necho 'x > b", "a"),
        ("cat > a <<'EOF'\n  EOF\nrm b\nEOF_2\nrm c\nEOF\nrm d", "a d"),
        ("cat <<'EOF' > a\n\\begin b\nEOF", "a"),
        ("cat > a <<A; cat > b <<B\n1\nA\n2\nB", "a b"),
        ("cat > a <<EOF\nrm b", "a"),
        ("x | y | tee a\ncat b\n\\rm c", "a c"),
        ("x | y |\n tee a # it's\nls | while read x; do\n rm b\\\nc\ndone", "a bc"),
        ("echo $((1<<2)) '<<X' \"<<Y\"\nrm a", "a"),
        (f"apply_patch <<'EOF'\n{ENVELOPE}EOF", "n.py"),
        (f"cd s && apply_patch '{ENVELOPE}'", "s/n.py"),
        (f"git apply <<'EOF'\n{DIFF}EOF", "t/x.py"),
        (f"patch -d s -p1 <<'EOF'\n{DIFF}EOF", "s/t/x.py"),
        (f"cat > /tmp/d <<'EOF'\n{DIFF}EOF\npatch -p1 < /tmp/d", "/tmp/d t/x.py"),
    ],
)
def test_writes_are_predicted(command, expected):
    assert paths(command) == expected
    assert shell(command).may_write


@pytest.mark.parametrize(
    "command",
    [
        "cat tests/a.py | grep -n 'x > y' | head -5",
        'echo "rm -rf tests; echo x > tests/a.py"',
        "ls # > tests/a.py",
        "cat <<'EOF'\nrm tests/a.py $(rm b)\nEOF",
        "ls > /dev/null 2>&1; echo x >&2; ls 2>&-",
        "[[ a > b ]] && echo $((1 > 2)); (( a > b ))",
        "cd s && git status --short && git -C t --no-pager diff HEAD -- tests/",
        "nl -ba a | sed -n '1,20p;/x/,$p' | sed 's/a/b/g' | awk '{print $1}' | sort | uniq -c",
        "find . -name '*.py'; rg -n x; wc -l < a; command -v rm",
        "bash -c 'cat a'",
    ],
)
def test_reading_is_known_to_be_harmless(command):
    action = shell(command)
    assert (action.may_write, action.writes, action.subject) == (False, (), command)


@pytest.mark.parametrize(
    "command",
    [
        "pytest tests/test_a.py",
        "python -c \"open('tests/a.py', 'w')\"",
        "python - <<'EOF'\nif a > b: pass\nEOF",
        "git commit -m \"$(cat <<'EOF'\nrm tests/a.py > b\nEOF\n)\"",
        "rm $X; rm $(ls); echo x > $TMPDIR/a; rm ${X:-a}; rm a{1..3}; rm ~other/a",
        "if x; then cd s; fi; rm a",
        "x || cd s; rm a",
        "F=a; read F; rm $F",
        "F=a true; rm $F",
        "for f in *; do if x $f; then rm $f; fi; done",
        "f() { rm a; }; rm() { :; }; rm b",
        "find . -delete",
        "ls | xargs sed -i s/a/b/",
        "sed -n 'w out' a",
        "awk '{print > \"out\"}' a",
        "uniq a b",
        "git diff --output=a",
        "git rm --cached a; git restore --staged a.py; git checkout main; git checkout -- .",
        f"git apply --check <<'EOF'\n{DIFF}EOF",
        "./rm a; ./ls",
        "cat <<EOF\n$(python x.py)\nEOF",
        "echo 'unclosed > a",
        "edit 1:2\nif a > b:\nend_of_edit",
        "(" * 3000 + "ls" + ")" * 3000,
        "x " + "{a,b}" * 40,
        "a|" * 30_000,
        "A=xx; " + "A=$A$A; " * 60 + "rm $A",
        "",
    ],
    ids=lambda command: command[:40],
)
def test_what_is_unsure_may_write_and_names_nothing(command):
    action = shell(command)
    assert (action.may_write, action.writes) == (True, ())


def test_how_each_path_is_written():
    gone, arrived, pattern, literal = shell("mv a d/; rm '[x]'/*.py '*.py'").writes
    assert (gone.kind, gone.recursive) == ("delete", True)
    assert (arrived.kind, arrived.path, arrived.sources) == ("entry", "/p/d/", ("/p/a",))
    assert (pattern.path, pattern.pattern) == ("/p/[[]x]/*.py", True)
    assert (literal.path, literal.pattern) == ("/p/*.py", False)


def test_without_a_project_paths_stay_relative():
    assert [write.path for write in shell("rm a; cd s; rm b", "").writes] == ["a", "s/b"]


@pytest.mark.parametrize(
    "command",
    [
        "cat >> f <<'EOF'\n\n\n  def test():\n    '$x' \\n é\n\nEOF",
        "cat > f <<-EOF\n\tone \\$x\n\tEOF",
        "cat > f <<'EOF'\nEOF",
        "cd . && cat <<'EOF' >> f\n    x\nEOF",
        'echo "\n a \\"b\\" \\n\n" c* >> f',
        "X='a  b'; echo -n \"$X $X\" $X > f",
        "echo -e 'a\\nb' | tee -a f",
        "printf '%s\\n' a b >> f",
        "printf '\\ndef test():\\n\\tpass\\n' >> f",
        "cat >> f <<< 'x y'",
        "echo a >> f b",
        ": > f",
    ],
)
def test_predicted_text_is_what_bash_writes(command, tmp_path):
    require("bash")
    (tmp_path / "f").write_text("old\n")
    subprocess.run(["bash", "-c", command], cwd=tmp_path, check=True, capture_output=True)
    (write,) = shell(command).writes
    assert apply_change("old\n", write.change) == (tmp_path / "f").read_text()


@pytest.mark.parametrize("command", ["cat >> f <<EOF\n$X\nEOF", "echo $X >> f", "echo x 2>> f"])
def test_text_that_is_not_literal_is_not_predicted(command):
    assert shell(command).writes[0].change is None


@pytest.mark.parametrize(
    "command",
    [
        "echo hunter2 > .env",
        "printf 'A=%s' hunter2 | tee .env",
        "cat > .env <<EOF\nhunter2\nEOF",
        "cat > .env <<< hunter2",
        "P=hunter2; echo $P > .env",
        "sed -i s/old/hunter2/ .env",
        "bash -c 'echo hunter2 > .env'",
        'sudo sh -c "echo $(echo hunter2) > .env"',
        "python3 -c \"open('.env', 'w').write('hunter2')\"",
        "dotenv set PASSWORD=hunter2",
        "echo hunter2 > .env; (",
    ],
)
def test_the_subject_holds_no_content(command):
    assert "hunter2" not in shell(command).subject


def test_the_subject_keeps_the_rest():
    assert shell("sed -i s/a/b/ f && echo a b > g").subject == "sed -i ... f && echo ... > g"
    assert shell("python -m pytest -k 'a or b'").subject == "python -m pytest -k 'a or b'"


@pytest.mark.parametrize(
    "command",
    [
        'handrail give-up "no database"',
        "handrail give-up no database",
        "cd /p && .venv/bin/handrail give-up 'no database' 2>&1",
        "/usr/bin/python3.12 -I -m handrail give-up 'no database'",
        "uv run handrail give-up 'no database'",
        "bash -lc \"handrail give-up 'no database'\"",
        "git status; handrail give-up \"$(cat <<'EOF'\nno database\nEOF\n)\"",
    ],
)
def test_giving_up_is_recognised(command):
    assert shell(command).give_up == "no database"


@pytest.mark.parametrize(
    "command",
    [
        'echo handrail give-up "x"',
        "grep -r 'handrail give-up' .",
        "cat > notes <<EOF\nhandrail give-up x\nEOF",
        "# handrail give-up x",
        "handrail give-up --help",
        "pytest || handrail give-up x",
        "test -f a && handrail give-up x",
        "if x; then handrail give-up x; fi",
        "f() { handrail give-up x; }",
        "python tool.py -m handrail give-up x",
        "handrail undo abc --yes; handrail give-up x",
    ],
)
def test_a_mention_or_a_condition_is_not_giving_up(command):
    assert shell(command).give_up is None
