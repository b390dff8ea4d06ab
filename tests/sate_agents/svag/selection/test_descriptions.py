from hypothesis import given
from hypothesis import strategies as st

from sate_agents.svag.selection.descriptions import read_descriptions


@given(st.text('Span 12:.-{}[]"\n wé', max_size=80), st.integers(1, 4))
def test_any_description_gives_sentences_for_each_span(reply, count):
    assert [all(isinstance(text, str) and text for text in own) for own in read_descriptions(reply, count)] == [
        True
    ] * count
