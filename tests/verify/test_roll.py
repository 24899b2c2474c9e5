import pytest

from handrail.verify.roll import read_junit

XML = """<?xml version="1.0" encoding="{}"?>
<testsuites><testsuite name="outer"><testsuite name="inner">
  <testcase classname="c" name="café"/><testcase classname="c" name="café"><error/></testcase>
  <testcase classname="c" name="off" status="notrun"/>
</testsuite></testsuite></testsuites>
"""


@pytest.mark.parametrize(
    ("declared", "encoding"), [("utf-8", "utf-8-sig"), ("utf-16",) * 2, ("iso-8859-1",) * 2]
)
def test_junit_as_other_runners_write_it(tmp_path, declared, encoding):
    (tmp_path / "a.xml").write_text(XML.format(declared), encoding, newline="\r\n")
    (tmp_path / "b.xml").write_text("<project/>")
    (tmp_path / "c.xml").write_text("<testsuite><cut")
    results = read_junit(sorted(tmp_path.iterdir())).results
    statuses = {name: result.status for name, result in results.items()}
    assert statuses == {"c::café": "passed", "c::café (2)": "failed", "c::off": "skipped"}
