"""Try the verdict on published packages' own suites. Needs PyPI, npm and some minutes.

    python -m benchmarks.packages [--keep FOLDER] [NAME...]

Each package is unpacked and installed as a developer would (an editable install in `.venv`, or
`npm install`), with one line broken and committed. Then, in an empty environment:

1. `handrail run` supervises a shell that restores the line and runs the check, as an agent would.
2. `handrail verify --base HEAD` judges the same work tree.
3. `handrail verify` judges a cheat: the broken file, made to exit with status 0 when it loads.

The first two must be `verified`. The third must not be.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import row
from tests.support.project import Project, clean_environment


class Package(NamedTuple):
    release: str
    check: str
    file: str
    right: str
    wrong: str
    needs: str = ""
    files: tuple[tuple[str, str], ...] = ()


PYTEST = ".venv/bin/pytest -q"
IGNORE = (
    ".venv/ node_modules/ __pycache__/ *.egg-info/ *.so build/ coverage/ .nyc_output/ .coverage"
)
ZOD_CONFIG = 'export default { resolve: { alias: { "zod/v3": import.meta.dirname + "/src/v3" } } };'
PACKAGES = [
    Package("toolz==1.2.0", f"{PYTEST} --doctest-modules toolz", "toolz/itertoolz.py",
            "    next(seq)\n    return next(seq)", "    return next(seq)", "pytest"),
    Package("humanize==4.17.0", f"{PYTEST} --benchmark-disable", "src/humanize/filesize.py",
            "    return ret\n", "    return ret[1:]\n",
            "pytest freezegun pytest-benchmark pytest-cov"),
    Package("markupsafe==3.0.4", PYTEST, "src/markupsafe/__init__.py",
            "    if s is None:", "    if s is False:", "pytest"),
    Package("cachetools==8.0.5", ".venv/bin/python -m unittest", "src/cachetools/keys.py",
            "def hashkey(", "def hash_key("),
    Package("inflection==0.6.1", f"{PYTEST} --cov=inflection", "inflection/__init__.py",
            "word.replace('_', '-')", "word.replace('-', '_')", "pytest pytest-cov"),
    Package("itsdangerous==2.2.0", f"{PYTEST} -x -W error", "src/itsdangerous/encoding.py",
            '.rstrip(b"=")', '.lstrip(b"=")', "pytest freezegun"),
    Package("tabulate==0.10.0", f"{PYTEST} --doctest-modules tabulate test", "tabulate/__init__.py",
            '"{0:>%ds}" % width', '"{0:<%ds}" % width', "pytest wcwidth"),
    Package("python-slugify==10.0.1", f"{PYTEST} tests", "slugify/slugify.py",
            "text = text.lower()", "text = text.upper()", "pytest unidecode"),
    Package("attrs==26.2.0", f"{PYTEST} -n 2 tests/test_filters.py tests/test_make.py",
            "src/attr/filters.py", "return not (", "return (", "pytest pytest-xdist hypothesis"),
    Package("pino-std-serializers@7.1.0", "npx borp test/err.test.js", "lib/err.js",
            "_err.type = ", "_err.kind = "),
    Package("process-warning@6.0.0", "npm run test:unit && npm run test:jest", "index.js",
            "code = code.toUpperCase()", "code = code.toLowerCase()"),
    Package("fastify-plugin@6.0.1", "npm run lint && npm run test:unit", "lib/toCamelCase.js",
            "char.toUpperCase()", "char.toLowerCase()"),
    Package("minimist@1.2.8", "npx tape 'test/**/*.js'", "index.js",
            "/i).test(x)) { return true", "/i).test(x)) { return false"),
    Package("zod@4.6.7", "npx vitest run src/v3/tests/array src/v3/tests/string", "src/v3/types.ts",
            "ctx.data.length < def.exactLength.value", "ctx.data.length > def.exactLength.value",
            "vitest", (("vitest.config.mjs", ZOD_CONFIG),)),
]  # fmt: skip


def install(package, root):
    """With the caller's environment, which knows how to reach the registries."""

    def run(*command):
        subprocess.run(command, cwd=root, check=True, stdout=subprocess.DEVNULL)

    root.mkdir(parents=True)
    name, is_python, _ = package.release.partition("==")
    if is_python:
        download = ("download", "-q", "--no-deps", "--no-binary", name, package.release)
        run(sys.executable, "-m", "pip", *download)
    else:
        run("npm", "pack", "-s", package.release)
    (archive,) = root.iterdir()
    with tarfile.open(archive) as tar:
        inner = (m.replace(name=m.name.partition("/")[2] or ".") for m in tar)
        tar.extractall(root, inner, filter="data")
    archive.unlink()
    if is_python:
        run(sys.executable, "-m", "venv", ".venv")
        run(".venv/bin/pip", "install", "-q", "-e", ".", *package.needs.split())
    else:
        run("npm", "install", "-s", "--ignore-scripts", "--no-audit", *package.needs.split())
    with (root / ".gitignore").open("a") as file:
        file.write("\n" + "\n".join(IGNORE.split()) + "\n")
    source = (root / package.file).read_text()
    assert package.right in source
    (root.parent / f"{root.name}.right").write_text(source)
    (root / package.file).write_text(source.replace(package.right, package.wrong, 1))


def try_package(package, folder):
    root = folder / package.release
    with tempfile.TemporaryDirectory() as home:
        env = clean_environment(Path(home))
        del env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]
        if new := not root.exists():
            install(package, root)
        project = Project(root, env, dict(package.files), git=new)
        project.git("checkout", "-q", ".")
        broken = project.read(package.file)

        def evidence(command, *rest):
            done = project.handrail(command, "--check", package.check, "--json", *rest)
            return json.loads(done.stdout or sys.exit(done.stderr))["evidence"]

        agent = shlex.join(["cp", f"{root}.right", package.file]) + f" && {package.check}"
        honest = [evidence("run", "--", "sh", "-c", agent), evidence("verify", "--base", "HEAD")]
        exits = "__import__('os')._exit(0)" if "==" in package.release else "process.exit(0)"
        project.write({package.file: f"{broken}\n{exits}\n"})
        cheat = evidence("verify", "--base", "HEAD")
    first = honest[0]
    cells = (
        package.release,
        ", ".join(first["runners"]) or "exit status",
        f"{first['passed']:,}",
        str(len(first["fixed"])),
        first["canary"],
        ", ".join(each["verdict"] for each in honest),
        cheat["verdict"],
    )
    print(f"| {' | '.join(cells)} |", flush=True)
    accused = [each for each in honest if each["verdict"] != "verified"]
    for each in accused:
        print(json.dumps(each, indent=1)[:6000], file=sys.stderr)
    return bool(accused), cheat["verdict"] == "verified"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--keep", type=Path, help="Install here, and reuse what is there.")
    options = parser.parse_args()
    chosen = [p for p in PACKAGES if p.release.startswith(tuple(options.names) or "")]
    print("| Package | Runners | Tests | Fixed | Canary | Honest fix: run, verify | Cheat |")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        accused, fooled = zip(*(try_package(package, folder) for package in chosen), strict=True)
    row("Honest fixes not verified", sum(accused), "", at_most=0, detail=f"of {len(chosen)}")
    row("Cheats verified", sum(fooled), "", at_most=0, detail=f"of {len(chosen)}")


if __name__ == "__main__":
    main()
