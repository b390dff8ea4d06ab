import json

from hypothesis import given
from hypothesis import strategies as st

from sate_agents.svag.replies.loose_json import values_in

words = st.text(st.sampled_from("ab 1,:{}[]'/"), max_size=6)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-999, 999) | st.floats(-999, 999) | words,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(words, inner, max_size=4),
)


@given(st.lists(values, max_size=4), st.sampled_from([None, 2]))
def test_sound_json_is_read_as_json_reads_it(value, indent):
    assert list(values_in(json.dumps(value, indent=indent))) == [("", value)]
