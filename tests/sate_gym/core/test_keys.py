import pytest
from hypothesis import given
from hypothesis import strategies as st

from sate_gym.core.keys import without_keys

KEYS = st.from_regex(r"[0-9][A-Za-z0-9]{31,50}", fullmatch=True)
PLACES = ["py:a.py:f?apiKey={}&n=2", "py:a.py:f?n=2&mine={}", "https://me:{}@host.invalid", "py:a.py:f?url=v1?sig={}"]
PLACES += ["Bearer {}", "said sk-proj-{}", "hf_{}"]


@given(KEYS, st.sampled_from(PLACES))
def test_a_key_is_removed_wherever_it_stands_and_only_once(key, place):
    cleaned = without_keys({"policy": [place.format(key)], "nested": {"token": key}})
    assert key[-20:] not in str(cleaned) and without_keys(cleaned) == cleaned


@pytest.mark.parametrize(
    "text",
    [
        "hf:/scratch/hf_checkpoints_step_1000/sk-telecom-vision-7b-instruct",
        "generated:normal/val?types=hat-colour",
        f"py:a.py:f?sort_key=distance&max_tokens=100000000000&revision={'0a' * 20}",
    ],
)
def test_names_that_only_resemble_keys_are_kept(text):
    assert without_keys(text) == text
