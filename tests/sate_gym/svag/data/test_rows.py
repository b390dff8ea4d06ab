import csv
import io
import json

import pytest
from svag_files import ROWS, windows_by_id, write_json

from sate_gym.core.errors import DataError, SateGymWarning
from sate_gym.svag import read_annotations

pytestmark = pytest.mark.filterwarnings("error::sate_gym.core.errors.SateGymWarning")


def as_csv(rows, delimiter=",", header=None):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([header or rows[0], *(one.values() for one in rows)])
    return text.getvalue()


def test_rows_become_queries(rows, info):
    first, second, third = read_annotations(rows, info)
    assert (first.label, first.text, first.video_length) == ("MOT17 query 1", "A man waves, twice", 10)
    assert list(windows_by_id(first).items()) == [(7, [[2, 3], [6, 8]]), (3, [[1, 4]])]
    assert windows_by_id(second) == {3: [[5, 5]], 9: [[5, 5]]}
    assert (third.index, third.video_id, third.video_length, third.referents) == (2, 2, 12, 1)


@pytest.mark.parametrize(
    "content",
    [
        as_csv(ROWS).encode("utf-8-sig"),
        as_csv(ROWS, "\t").encode("utf-16"),
        ("sep=;\nAnnotations of May\n\n" + as_csv(ROWS, ";") + ";;;;;\n").encode(),
        as_csv(ROWS, header=["video", "Query ID", "Language Query", "Track ID", "Start Frame", "End Frame"]).encode(),
        (as_csv(ROWS[:2]) + as_csv(ROWS[2:])).encode(),
        "\n".join(map(json.dumps, ROWS)).encode(),
        json.dumps([{**one, "QID": float(one["QID"]), "Start": int(one["Start"])} for one in ROWS]).encode(),
        json.dumps([{**one, "IDs": one["IDs"].split(",")} for one in ROWS]).encode(),
    ],
    ids=["bom", "utf-16 tabs", "title", "older header", "joined", "lines", "numbers", "lists"],
)
def test_rows_as_people_save_them(rows, content):
    rows.with_name("other").write_bytes(content)
    assert read_annotations(rows.with_name("other")) == read_annotations(rows)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"Start": ""}, '"Start" is empty'),
        ({"End": "1.053"}, "digits only"),
        ({"IDs": "3 & 4"}, '"IDs" is'),
        ({"Video": ""}, '"Video" is empty'),
        ({"End": "9" * 12}, "A video may have"),
    ],
)
def test_faulty_rows_are_named(tmp_path, changes, message):
    with pytest.raises(DataError, match=f"row 2: .*{message}"):
        read_annotations(write_json(tmp_path / "r.json", [ROWS[0], {**ROWS[0], **changes}]))


def test_an_id_that_covers_several_videos_or_wordings_gives_a_query_for_each(tmp_path):
    listed = [
        (1, "a", "Opens", 1),
        (1, "b", "Opens", 2),
        (2, "b", "Leaves", 3),
        (1, "a", "Shuts", 4),
        (1, "b", "Opens", 5),
    ]
    rows = [{"QID": q, "Video": v, "Language Query": t, "IDs": i, "Start": 1, "End": 2} for q, v, t, i in listed]
    with pytest.warns(SateGymWarning, match="numbered in order"):
        queries = read_annotations(write_json(tmp_path / "r.json", rows))
    found = [(one.query_id, one.video_name, one.text, [track.track_id for track in one.tracks]) for one in queries]
    assert found == [(1, "a", "Opens", [1]), (3, "b", "Opens", [2, 5]), (2, "b", "Leaves", [3]), (4, "a", "Shuts", [4])]


def test_excels_plain_csv_keeps_its_accents(tmp_path):
    (tmp_path / "r.csv").write_bytes(as_csv([{**ROWS[0], "Language Query": "Leaves the café’s door"}]).encode("cp1252"))
    assert read_annotations(tmp_path / "r.csv")[0].text == "Leaves the café’s door"


def test_an_unquoted_comma_is_refused(tmp_path):
    (tmp_path / "r.csv").write_text(as_csv(ROWS).replace('"', ""))
    with pytest.raises(DataError, match="line 2: has more cells"):
        read_annotations(tmp_path / "r.csv")


def test_queries_without_ids_are_numbered_as_the_authors_did(tmp_path):
    for video, ids in (("MOT17-02", [1, 2, 3]), ("MOT20-03", [810, 811, 812])):
        with pytest.warns(SateGymWarning, match="numbered in order"):
            queries = read_annotations(
                write_json(tmp_path / "r.json", [{**r, "QID": "", "Video": video} for r in ROWS])
            )
        assert [query.query_id for query in queries] == ids
