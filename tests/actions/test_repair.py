import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from handrail.actions.repair import Repaired, Toolset, Unrepairable

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)
STRING, INTEGER, NUMBER = {"type": "string"}, {"type": "integer"}, {"type": "number"}
STRINGS = {"type": "array", "items": STRING}


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def repair(schema, arguments, **how):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return Toolset({"tool": schema}).repair("tool", text, **how)


@pytest.mark.parametrize(
    ("schema", "sent", "meant"),
    [
        (STRINGS, '["a", "it\'s"]', ["a", "it's"]),
        (STRINGS, "['a', \"it's\"]", ["a", "it's"]),
        (STRINGS, json.dumps(json.dumps(["a"])), ["a"]),
        (STRINGS, '["1", "[2]"]', ["1", "[2]"]),
        (INTEGER, "-12", -12),
        ({"type": "boolean"}, "false", False),
        ({"type": "boolean"}, "True", True),
        ({"enum": [1, 2]}, "2", 2),
        ({"anyOf": [STRINGS, {"type": "null"}]}, "[]", []),
        ({"type": ["integer", "null"]}, "None", None),
        (record(n=INTEGER, s=STRING), '{"n": "1", "s": "2"}', {"n": 1, "s": "2"}),
        ({"type": "array", "items": record(o=STRINGS)}, [{"o": '["x"]'}], [{"o": ["x"]}]),
        (
            {"oneOf": [record(k={"const": "a"}, v=STRING), record(k={"const": "b"}, v=INTEGER)]},
            '{"k": "b", "v": "1"}',
            {"k": "b", "v": 1},
        ),
        ({"type": "ARRAY", "items": {"type": "INTEGER"}, "minItems": "1"}, '["1"]', [1]),
        ({"type": "INTEGER", "nullable": True, "enum": ["1", "2"]}, "2", 2),
    ],
)
def test_a_value_sent_as_a_string_is_decoded(schema, sent, meant):
    outcome = repair(record(value=schema), {"value": sent})
    assert json.loads(outcome.arguments) == {"value": meant}
    assert "`value" in outcome.repairs[0]


@pytest.mark.parametrize(
    ("schema", "sent"),
    [
        (STRINGS, "a"),
        (STRINGS, "'a', 'b'"),
        (STRINGS, '["a", "b'),
        (STRINGS, "['a' 'b']"),
        (STRINGS, r"['C:\dir']"),
        (STRINGS, "{'a'}"),
        (STRINGS, "__import__('os').getcwd()"),
        (INTEGER, "1.5"),
        (INTEGER, "007"),
        (INTEGER, "0x10"),
        (INTEGER, "true"),
        (NUMBER, "NaN"),
        (NUMBER, "1e999"),
        ({"type": "boolean"}, "yes"),
        ({"type": "boolean"}, "1"),
        ({"type": "integer", "maximum": 3}, "4"),
        ({"type": "object"}, '{"a": 1, "a": 2}'),
        ({"anyOf": [{"type": "string", "maxLength": 2}, STRINGS]}, '["abc"]'),
        (
            {"anyOf": [record(a=INTEGER, b=STRING), record(a=STRING, b=INTEGER)]},
            {"a": "1", "b": "2"},
        ),
        (STRING, 5),
    ],
)
def test_nothing_is_guessed(schema, sent):
    outcome = repair(record(value=schema), {"value": sent})
    assert outcome.code == "INVALID_ARGUMENTS"
    assert "`value" in outcome.error


@pytest.mark.parametrize(
    "text",
    [
        json.dumps('{"a": "x", "b": true}'),
        json.dumps(json.dumps('{"a": "x", "b": true}')),
        "{'a': 'x', 'b': True}",
        '{"a": "x", "b": true,}',
    ],
)
def test_the_whole_object_is_unwrapped(text):
    assert repair(record(a=STRING), text).arguments == '{"a": "x", "b": true}'


def test_raw_line_breaks_are_escaped():
    assert repair(record(a=STRING), '{"a": "x\ny"}').arguments == r'{"a": "x\ny"}'


def test_references_are_followed():
    schema = {**record(a={"$ref": "#/$defs/n"}), "$defs": {"n": INTEGER}}
    assert repair(schema, {"a": "1"}).arguments == '{"a": 1}'


@pytest.mark.parametrize("number", ["1.0", "1.10", "1E+2", "-0", "123456789012345678901234567890"])
def test_numbers_keep_their_spelling(number):
    schema = record(a=NUMBER, b=NUMBER)
    for text in (
        f'{{"a": {number}, "b": "{number}"}}',
        f"{{'é': 0, 'a': {number}, 'b': {number}}}",
    ):
        assert repair(schema, text).arguments.endswith(f'"a": {number}, "b": {number}}}')


def test_lone_surrogates_survive():
    schema = record(s=STRING, n=INTEGER)
    assert repair(schema, r'{"s": "\ud83d", "n": 1}') is None
    assert repair(schema, '{"s": "\ud83d", "n": 1}') is None
    assert repair(schema, r'{"s": "\ud83d", "n": "1"}').arguments == r'{"s": "\ud83d", "n": 1}'


def test_no_beginning_of_a_call_is_completed():
    whole = '{"command": "rm -rf /tmp/build", "more": ["a", "b"]}'
    for end in range(1, len(whole)):
        assert repair(record(command=STRING), whole[:end]).code == "CUT_OFF"


def test_the_stop_reason_counts_even_when_the_brackets_are_closed():
    outcome = repair(record(command=STRING), {"command": "rm -rf /tmp"}, cut_off=True)
    assert outcome.code == "CUT_OFF"
    assert "split the work" in outcome.error


def test_an_object_is_written_out_only_for_a_json_file():
    schema = record(file_path=STRING, content=STRING)
    outcome = repair(schema, '{"file_path": "a.json", "content": {"v": 1.0}}')
    assert json.loads(outcome.arguments)["content"] == '{\n  "v": 1.0\n}\n'
    assert outcome.repairs == ("`content` written out as JSON text",)
    outcome = repair(schema, {"file_path": "a.js", "content": {"v": 1}})
    assert "pass `content` as string, not object" in outcome.error


def test_the_error_says_what_to_change_and_quotes_no_value():
    schema = record(questions=STRINGS, mode={"enum": ["a", "b"]}, path=STRING, n={"maximum": 3})
    arguments = {"questions": "[SECRET", "mode": "SECRET", "extra": "SECRET", "n": 4}
    error = repair({**schema, "additionalProperties": False}, arguments).error
    assert "pass `questions` as a real array, not a JSON-encoded string" in error
    assert 'set `mode` to one of ["a", "b"]' in error
    assert "add `path`, which is required" in error
    assert "remove `extra`" in error
    assert "make `n` meet the schema's `maximum`: 3" in error
    assert "SECRET" not in error


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        ("bash", "Bash"),
        ("readFile", "read_file"),
        ("functions.read_file", "read_file"),
        ("proxy_Bash", "Bash"),
        ("get_issue", "mcp__tracker__get_issue"),
        ("Bash<|channel|>commentary", "Bash"),
        ("WRITE", None),
        ("read_files", None),
        ("git_bash", None),
        ("mcp__remote__Bash", None),
        ("", None),
    ],
)
def test_a_name_needs_one_certain_match(sent, meant):
    names = ["Bash", "read_file", "Write", "write", "mcp__tracker__get_issue"]
    outcome = Toolset(dict.fromkeys(names, record())).repair(sent, '{ "a":1.0 }')
    if meant:
        assert (outcome.name, outcome.arguments) == (meant, '{ "a":1.0 }')
    else:
        assert outcome.code == "UNKNOWN_TOOL"


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "nonsense"},
        {"properties": 3},
        {"$ref": "missing.json"},
        {"$ref": "#/nowhere"},
        {"$ref": "#"},
        {"allOf": [{"$ref": "#"}]},
        {"$schema": "unknown"},
        record(a={"pattern": "("}),
        record(a={"pattern": r"^(a*)*\1b$"}),
        record(a={"type": "string", "format": "uri"}),
        "text",
        None,
    ],
)
def test_a_bad_schema_never_breaks_a_call(schema):
    assert repair(schema, {"a": "a" * 40}) is None


def test_no_arguments_are_an_empty_object():
    assert repair(record(), "") is None
    assert "add `a`" in repair(record(a=STRING), "").error


@pytest.mark.parametrize("depth", [100, 100_000])
def test_nesting_is_bounded(depth):
    nested = "[" * depth + "]" * depth
    assert isinstance(repair(record(a={"type": "array"}), {"a": nested}), Unrepairable)
    assert isinstance(repair(record(a=STRING), f"{{'a': {nested}}}"), Unrepairable)


tempting = st.text() | st.sampled_from(["1", "true", "null", "[1]", '{"a": 1}', "['a']", '"x"'])
values = st.recursive(
    tempting | st.integers() | st.booleans() | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


def schema_of(value):
    if isinstance(value, dict):
        return record(**{key: schema_of(item) for key, item in value.items()})
    if isinstance(value, list):
        return {"type": "array", "prefixItems": [*map(schema_of, value), {}]}
    return {"type": {str: "string", bool: "boolean"}.get(type(value), "number")}


def stringified(value, random):
    if isinstance(value, dict):
        value = {key: stringified(item, random) for key, item in value.items()}
    elif isinstance(value, list):
        value = [stringified(item, random) for item in value]
    spell = random.choice([None, json.dumps, repr])
    return spell(value) if spell and not isinstance(value, str) else value


@quick
@given(values, st.sampled_from([None, 2]))
def test_a_valid_call_is_never_changed(value, indent):
    assert repair(schema_of({"v": value}), json.dumps({"v": value}, indent=indent)) is None


@quick
@given(values, st.randoms(use_true_random=False))
def test_a_repair_gives_back_what_was_meant(value, random):
    schema, sent = schema_of({"v": value}), json.dumps(stringified({"v": value}, random))
    outcome = repair(schema, sent)
    text = outcome.arguments if outcome else sent
    assert json.dumps(json.loads(text)) == json.dumps({"v": value})
    assert repair(schema, text) is None


@quick
@given(values, values)
def test_whatever_is_repaired_validates(shape, value):
    schema = schema_of({"v": shape})
    outcome = repair(schema, {"v": value})
    assert not isinstance(outcome, Repaired) or repair(schema, outcome.arguments) is None
