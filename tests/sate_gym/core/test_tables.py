import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sate_gym import DataError
from sate_gym.core.tables import aligned, csv_text, read_table, ruled, unguarded

WORDS = ["café", "Größe", "señor", "a man’s hat – 5°", "=1+1", "one, two; three", 'a "b"', "two\nlines", "7"]


def read(path):
    header, rows = read_table(path, ["index", "text"], str.lower, "Restore it.")
    return [header, *([unguarded(cell) for cell in cells] for _, cells in rows)]


@given(
    st.lists(st.sampled_from(WORDS), min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["", "Results\r\n\r\n"]),
)
def test_a_table_is_read_as_any_spreadsheet_saves_it(tmp_path, words, separator, encoding, title):
    rows = [["index", "text"], *([str(number), word] for number, word in enumerate(words))]
    saved = io.StringIO(newline="")
    csv.writer(saved, delimiter=separator).writerows([*csv.reader(io.StringIO(csv_text(rows), newline="")), ["", ""]])
    (tmp_path / "table.csv").write_bytes((title + saved.getvalue()).encode(encoding))
    assert read(tmp_path / "table.csv") == rows


@pytest.mark.parametrize(("text", "encoding"), [("Сколько людей в комнате", "cp1251"), ("房间里有多少人", "gbk")])
def test_excels_plain_csv_in_another_script_is_refused(tmp_path, text, encoding):
    (tmp_path / "table.csv").write_bytes(f"index,text\n1,{text}\n".encode(encoding))
    with pytest.raises(DataError, match="CSV in UTF-8"):
        read(tmp_path / "table.csv")


@given(st.text(st.sampled_from("xéÃ©€😀人\ufffd|#Ж°…\x1b"), min_size=1, max_size=30))
def test_utf_8_is_never_taken_for_anything_else(tmp_path, text):
    (tmp_path / "table.csv").write_bytes(f"index,text\n1,{text}\n".encode())
    assert read(tmp_path / "table.csv")[1] == ["1", text]


def test_a_file_that_is_not_text_is_refused(tmp_path):
    (tmp_path / "table.csv").write_bytes(b"PK\x03\x04" + bytes(range(256)))
    with pytest.raises(DataError, match="CSV in UTF-8"):
        read(tmp_path / "table.csv")


def test_cells_stay_text_and_line_up():
    assert aligned([["人", "1.50"], ["a\x1b\nb", "007"]]) == ["人       1.50", "a\\x1b b   007"]


def test_a_wide_table_goes_on_below_with_its_labels():
    rows = [["name", "first", "second"], ["a", "1", "2"]]
    assert ruled(rows, 1, 1, 80) == ["name  first  second", "-" * 19, "a         1       2"]
    assert ruled(rows, 1, 1, 12) == [
        "name  first",
        "-" * 11,
        "a         1",
        "",
        "name  second",
        "-" * 12,
        "a          2",
    ]
