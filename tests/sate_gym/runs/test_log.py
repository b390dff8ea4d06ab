"""Logs that survive a crash."""

from hypothesis import given
from hypothesis import strategies as st

from sate_gym.runs import log


@given(cut=st.floats(0, 1))
def test_a_log_cut_at_any_byte_keeps_its_whole_lines(tmp_path, cut):
    path, records = tmp_path / "log.jsonl", [{"text": "é\n\u2028" * number} for number in range(4)]
    content = b"".join(map(log.encode_line, records))
    kept = content[: round(cut * len(content))]
    path.write_bytes(kept)
    whole = kept.count(b"}")
    assert [item for _, item in log.read_log(path, dict)] == records[:whole]
    writer = log.LogWriter(path)
    writer.append(*map(log.encode_line, records[whole:]))
    writer.close()
    assert path.read_bytes() == content


def test_half_characters_are_replaced_in_keys_and_values():
    line = log.encode_line({"\ud83d": ["a\udc00", "\ud83d\ude00", float("nan"), 0.1]})
    assert line == '{"\ufffd":["a\ufffd","\U0001f600",null,0.1]}\n'.encode()
