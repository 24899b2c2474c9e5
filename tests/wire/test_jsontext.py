import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handrail.wire import jsontext

TEXT = st.text(st.sampled_from('a"\\,:[]{} é\n😀\ud83d'), max_size=5)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)
INDENTS = st.sampled_from([None, 0, 2, "\t", "\r\n"])


@given(st.dictionaries(st.text('a"\\:é', max_size=3), VALUES), INDENTS)
def test_members_lie_where_they_are_said_to(value, indent):
    text = f" {json.dumps(value, indent=indent)}\n".encode()
    found = {name: json.loads(text[a:b]) for name, (a, b) in jsontext.members(text).items()}
    assert found == value


@given(st.lists(VALUES, max_size=4), st.integers(0, 5) | st.none(), INDENTS)
def test_inserting_leaves_every_other_item_alone(values, position, indent):
    text = jsontext.insert(json.dumps(values, indent=indent).encode(), [b"1.0"], position)
    values.insert(len(values) if position is None else position, 1.0)
    assert json.loads(text) == values


def test_only_lone_surrogates_are_replaced():
    text = rb'["\ud83d", "\ud83d\ude00", "\\ud83d", "\ude00\ud83d\ud83d\ude00"]'
    assert jsontext.loads(text) == ["\ufffd", "😀", "\\ud83d", "\ufffd\ufffd😀"]


def test_brackets_in_a_string_are_not_nesting():
    assert jsontext.loads(b'["%b"]' % (b"[" * 5000)) == ["[" * 5000]
    with pytest.raises(ValueError, match="nested"):
        jsontext.loads(b"[" * 5000 + b"]" * 5000)
