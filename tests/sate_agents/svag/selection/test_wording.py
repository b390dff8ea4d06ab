import pytest
from hypothesis import given
from hypothesis import strategies as st

from sate_agents.svag.selection.wording import describes_nobody, is_brief

UNDESCRIBED = """A person walks; Some people cross; Several pedestrians wait; A group of people stands; Everyone leaves;
    People hold hands; People in a queue wait; A person in the middle walks; An individual walks away"""
DESCRIBED = """The person in the polo shirt walks; A person walks with a cane; Someone who has a beard; A man walks;
    A person on a bicycle; A person pushing a trolley; A person's dog runs; An individual zebra grazes;
    People riding horses; A person in uniform"""
BRIEF = """Two dogs jump; People look left; A child falls; The cat caught a fly; A man sits down; She stood up;
    A woman is waving; A tiger bites; He stopped; A man walks while glancing left"""
LASTING = """A man passes a closed shop; A man walks without stopping; A good-looking man walks; A cat eats bits;
    A cat lies with its eyes closed; A dog swims in the waves; A man waits at a bus stop; A man stands; A man sits"""


@pytest.mark.parametrize(
    ("rule", "sentences", "holds"),
    [
        (describes_nobody, UNDESCRIBED, True),
        (describes_nobody, DESCRIBED, False),
        (is_brief, BRIEF, True),
        (is_brief, LASTING, False),
    ],
)
def test_sentences_as_people_write_them(rule, sentences, holds):
    assert [one for one in sentences.split(";") if rule(one) != holds] == []


@given(st.sampled_from(";".join([UNDESCRIBED, DESCRIBED, BRIEF, LASTING]).split(";")), st.text(" \t\n", min_size=1))
def test_case_spacing_and_a_full_stop_change_nothing(sentence, gap):
    other = gap.join(sentence.upper().split()) + "."
    assert (describes_nobody(other), is_brief(other)) == (describes_nobody(sentence), is_brief(sentence))
