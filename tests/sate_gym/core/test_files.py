import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sate_gym import DataError
from sate_gym.core.files import check_replaceable, read_json_values, read_text

ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"])
RECORDS = st.lists(
    st.dictionaries(st.text(max_size=4), st.text(max_size=8) | st.lists(st.just({}), max_size=2), max_size=3),
    min_size=1,
    max_size=4,
)


@given(RECORDS, ENCODINGS, st.sampled_from([None, 0, 2]), st.sampled_from(["\n", "\r\n", "\r", "\n\n", "\n\ufeff"]))
def test_json_and_its_lines_are_read_in_any_unicode(tmp_path, records, encoding, indent, line_end):
    path = tmp_path / "file.json"
    path.write_bytes(json.dumps(records, ensure_ascii=False, indent=indent).encode(encoding))
    assert read_json_values(path) == [records]
    path.write_bytes(line_end.join(json.dumps(record, ensure_ascii=False) for record in records).encode(encoding))
    assert read_json_values(path) == records


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("[" * 100_000, "nested more than 64"),
        ("[" * 70 + "]" * 70, "nested more than 64"),
        ('{"a": 1}\n{"a": }\n{"a": 3}\n{"a"\n', "(?s)line 2.*line 4"),
        ('[\n  {"a": 1},\n  {"a": }\n]', "line 3, column 9"),
        ('[{"answer": "A", "answer": "B"}]', "given twice"),
        ("[" + "1" * 5000 + "]", "digits"),
    ],
)
def test_broken_json_is_refused_with_its_place(tmp_path, content, complaint):
    (tmp_path / "file.json").write_text(content)
    with pytest.raises(DataError, match=complaint):
        read_json_values(tmp_path / "file.json")


def test_oversized_files_are_refused(tmp_path):
    (tmp_path / "file.json").write_text("[1, 2, 3]")
    with pytest.raises(DataError, match="larger than the limit"):
        read_json_values(tmp_path / "file.json", max_bytes=8)


def test_text_that_is_not_unicode_is_refused_with_its_line(tmp_path):
    (tmp_path / "file.txt").write_bytes("one\ncafé".encode("cp1252"))
    with pytest.raises(DataError, match="line 2: is not UTF-8"):
        read_text(tmp_path / "file.txt")


@pytest.mark.parametrize("place", ["file/out.mp4", "file/deeper/out.mp4", f"{'x' * 300}.mp4"])
def test_a_place_that_cannot_be_written_is_refused_before_the_work(tmp_path, place):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(ValueError, match="cannot be written"):
        check_replaceable(tmp_path / place, "a video", bool)
    check_replaceable(tmp_path / "new/out.mp4", "a video", bool)
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
