import contextlib
import json
import re
import warnings
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from svag_files import query_record, scenes, track, track_record, write_file

from sate_gym.core.errors import DataError, SateGymWarning
from sate_gym.svag import Query, document, read_mot, read_queries, read_submission, write_submission

NAN = float("nan")


@pytest.fixture
def clean(tmp_path):
    tracks = [track_record(), track_record(1, 6, track_id=2), track_record(9, 9, track_id=3, temporal=[[1, 1]])]
    tracks[1]["spatial"][2] = None
    return write_file(tmp_path / "clean.json", query_record(1, tracks, query="Café: a dog [jumps]"), query_record(2))


def test_tracks_are_sparse_and_windows_converted_once(clean):
    first, second = read_queries(clean)
    assert first.tracks[0] == track([2, 3, 4])
    assert first.tracks[0].windows.tolist() == [[1, 4, 1]]
    assert [one.frames.tolist() for one in first.tracks[1:]] == [[1, 2, 4, 5, 6], []]
    assert (second.index, second.dataset, second.query_id, second.tracks) == (1, "OVIS", 2, ())


def test_a_tidy_file_takes_the_fast_way(clean, monkeypatch):
    monkeypatch.setattr(document, "_parse_any", None)
    assert len(read_queries(clean)) == 2


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: json.dumps(json.loads(text), indent=2, ensure_ascii=False).replace("\n", "\r\n").encode(),
        lambda text: re.sub(r"(?<=[ \[])(\d+)(?=[,\]])", r'"\1"', text).encode(),
        lambda text: re.sub(r"(?<=[ \[])(\d+)(?=[,\]])", r"\1.0", text).encode(),
        lambda text: re.sub(r'"\w+":', lambda key: key[0].title(), text).replace("OVIS", "ovis").encode(),
        lambda text: text.replace('"temporal"', '"Temporal"').encode(),
        lambda text: text.replace('"track_id"', '"note": {"a": [1]}, "track_id"').encode(),
        lambda text: text.replace("null", "[]").encode(),
    ],
    ids=["bom", "utf-16", "crlf", "strings", "floats", "case", "one key's case", "extra keys", "empty boxes"],
)
def test_files_as_people_save_them(clean, save):
    clean.with_name("other.json").write_bytes(save(clean.read_text()))
    assert read_queries(clean.with_name("other.json")) == read_queries(clean)


@given(scenes(), st.sampled_from(["s.zip", "s.json"]))
def test_what_is_written_is_read_back_both_ways(tmp_path_factory, scene, name):
    tracks = tuple(scene[0])
    names = {"dataset": "OVIS", "query_id": 4, "text": "Ünï: x", "video_id": 2, "video_name": "v"}
    query, path = Query(index=0, **names, video_length=14, tracks=tracks), tmp_path_factory.mktemp("s") / name
    with warnings.catch_warnings(action="ignore"), pytest.MonkeyPatch.context() as patch:
        write_submission(path, [query])
        assert read_submission(path) == [query]
        patch.setattr(document, "_parse_tidy", lambda content: None)
        assert read_submission(path) == [query]


@pytest.mark.parametrize(
    ("video", "written", "meant"),
    [("cfff47c3", [177, 215], [6, 45]), ("af48b2f9", [5, 8], [4, 6]), ("af48b2f9", [12, 20], [6, 15])],
)
def test_two_ovis_videos_number_true_windows_by_file_name(tmp_path, video, written, meant):
    record = query_record(1, [track_record(length=99, temporal=[written])], 99, video)
    assert read_queries(write_file(tmp_path / "t.json", record))[0].tracks[0].windows[0, :2].tolist() == meant


@pytest.mark.parametrize(
    ("file", "video", "dataset"),
    [("q", "MOT20-03", "MOT20"), ("q", "fb4a7958", "OVIS"), ("mot17_valid", "x", "MOT17"), ("q", "x", "unnamed")],
)
def test_one_datasets_queries_find_their_name(tmp_path, file, video, dataset):
    record = query_record(video=video)
    del record["tracks"]
    (tmp_path / f"{file}.json").write_text(json.dumps({"queries": [record]}))
    assert read_queries(tmp_path / f"{file}.json")[0].dataset == dataset


def test_true_tracks_without_windows_get_their_frames(tmp_path):
    with pytest.warns(SateGymWarning, match="query 1, track 1"):
        (query,) = read_queries(write_file(tmp_path / "t.json", query_record(1, [track_record(temporal=[])])))
    assert query.tracks == (track([2, 3, 4]),)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"spatial": [None, [1, NAN, 2, 2], *[None] * 4]}, "frame 2 holds NaN"),
        ({"spatial": [None, [1, 1e300, 2, 2], *[None] * 4]}, "out of range"),
        ({"spatial": [None, [1, 1, 2, -2], *[None] * 4]}, "frame 2 has a negative size"),
        ({"spatial": [None, [1, 1, 2], *[None] * 4]}, r"frame 2 has \[1, 1, 2\]"),
        ({"spatial": [1234, [1, 1, 2, 2], *[None] * 4]}, "frame 1 has 1234"),
        ({"spatial": [[1, 1, 2, 2], *[None] * 4, True]}, "frame 6 has True"),
        ({"spatial": [None] * 7}, "7 entries for a video_length of 6"),
        ({"spatial": "[[1, 1, 2, 2]]"}, "one entry per frame"),
        ({"temporal": [[1, NAN, 1]]}, "NaN"),
        ({"temporal": [[1, 2, NAN]]}, "NaN"),
        ({"temporal": [[4, 2, 1]]}, "ends before it starts"),
        ({"temporal": [[4]]}, "wrong length"),
        ({"temporal": [1, 4, 1]}, "list of lists"),
        ({"track_id": 1}, "repeated"),
    ],
)
def test_faults_are_named_by_query_and_track(tmp_path, changes, message):
    faulty = track_record(**{"track_id": 8, "predicted": True, **changes})
    path = write_file(tmp_path / "s.json", *(query_record(i, [track_record(predicted=True), faulty]) for i in (5, 6)))
    with pytest.raises(
        DataError, match=rf"(?s)s\.json.*OVIS query 5, track {faulty['track_id']}: .*{message}"
    ) as error:
        read_submission(path)
    assert len(error.value.problems) == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "line 1, column 1"),
        (b'{"datasets": [{"name": "OVIS", "queries": [', "not valid JSON"),
        (b"[" * 100_000, "nested"),
        (b'{"queries": [{"tracks": [{"spatial": ' + b"[" * 100_000, "nested"),
        (b"[1]", "not an SVAG file"),
        (b'{"queries": []}', "no queries"),
        (b'{"queries": [{"query": "caf\xe9"}]}', "UTF-8"),
        (b'{"queries": [{"query_id": 1, "query_id": 2}]}', "given twice"),
        (b'{"queries": [{"query_id": 1.5}]}', "whole number"),
        (json.dumps({"queries": [query_record()] * 2}).encode(), "query 1: the query_id is repeated"),
        (json.dumps({"queries": [query_record(length=10**12)]}).encode(), "video_length"),
        (b"PK\x03\x04 cut short", "cannot be unzipped"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_files_are_refused(tmp_path, content, message):
    (tmp_path / "t.json").write_bytes(content)
    with pytest.raises(DataError, match=message):
        read_queries(tmp_path / "t.json")


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | st.just(10**400),
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(st.sampled_from(["spatial", "queries", "a"]), inner),
    max_leaves=12,
)


@given(st.sampled_from([*query_record(), *track_record()]), JSON)
def test_any_value_anywhere_is_read_or_refused(tmp_path_factory, key, value):
    record = query_record(1, [track_record()])
    (record if key in record else record["tracks"][0])[key] = value
    path = write_file(tmp_path_factory.mktemp("any") / "t.json", record)
    for read in (read_queries, read_submission):
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(DataError):
            assert len(read(path)) == 1


def test_bloated_files_are_refused_unread(tmp_path):
    with zipfile.ZipFile(tmp_path / "s.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("submission.json", bytes(2**25))
    with pytest.raises(DataError, match="800 times its size"):
        read_submission(tmp_path / "s.zip")
    (tmp_path / "s.json").write_text('{"queries": [' + "{}," * 2_000_000 + "{}]}")
    with pytest.raises(DataError, match="over 2,000,000 tracks"):
        read_submission(tmp_path / "s.json")


def test_zips(clean, monkeypatch):
    def zipped(*names):
        with zipfile.ZipFile(clean.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as archive:
            for name in names:
                archive.writestr(name, clean.read_text() + " " * 10_000)
        return clean.with_suffix(".zip")

    assert read_queries(zipped("truth.json", "__MACOSX/._truth.json")) == read_queries(clean)
    with pytest.warns(SateGymWarning) as caught:
        read_submission(zipped("out/submission.json"))
    assert any("at its root" in str(warning.message) for warning in caught)
    with pytest.raises(DataError, match="holds 2 such files"):
        read_queries(zipped("a.json", "b.json"))
    monkeypatch.setattr(document, "MAX_FILE_BYTES", 5000)
    with pytest.raises(DataError, match="unpacks to"):
        read_queries(zipped("submission.json"))


@pytest.mark.parametrize(
    "text",
    [
        "2,7,1.5,2,3,4,1,-1,-1,-1\n1,7,1.5,2,3,4,1,-1,-1,-1\n",
        "\ufeff1, 7, 1.5, 2, 3, 4\r\n\r\n2.0, 7.0, 1.5, 2, 3, 4,\r\n",
        "frame;id;bb_left;bb_top;bb_width;bb_height\n1;7;1,5;2;3;4\n2;7;1,5;2;3;4",
        "# frame, id and box\n#1,8,0,0,4,4\n1,7,1.5,2,3,4,90,-1,-1,-1,,\n,,,\n2,7,1.5,2,3,4,1,,,,,",
        "1\t7\t1.5\t2\t3\t4\n2 7 1.5 2 3 4 0.9\n",
    ],
)
def test_motchallenge_text(tmp_path, text):
    (tmp_path / "t.txt").write_bytes(text.encode())
    assert read_mot(tmp_path / "t.txt") == (track([1, 2], (1.5, 2, 3, 4), track_id=7),)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,1,0,0,4,4\n0,1,0,0,4,4", "line 2: the frame is 0"),
        ("1,1,0,0,4", "line 1"),
        ('1,1,"1,116.37",0,4,4', "line 1"),
        ("frame,id,x1,y1,x2,y2\n1,1,0,0,4,4", "line 1"),
        ("1,3,0,0,4,4\n1,3,9,9,4,4", "track 3: is repeated in frame 1"),
        ("1,3,nan,0,4,4", "track 3.*NaN"),
        ("1,3,0,0,-4,4", "track 3.*negative"),
        (",1,30,20,12,22,1,-1,-1,-1\n2,1,30,20,12,22,1,-1,-1,-1", "line 1: starts with an empty cell"),
        ("1\t1\t0\t0\t4\t4\t1\n\t1\t30\t20\t12\t22\t1", "line 2: starts with an empty cell"),
        ("#REF!,1,30,20,12,22\n2,1,30,20,12,22", "line 1: '#REF!"),
        ("1;1;0;0;4;4\n#N/A;1;30,5;20;12;22", "line 2: '#N/A"),
        ("1,1,0,0,4,4\n####,1,30,20,12,22", "line 2"),
        ("1,1,30,5,20,5,12,5,22,5,1,-1,-1,-1", "line 1: .*decimal commas"),
        ("1,1,30,5,20,5,12,5,22,5", "line 1: .*decimal commas"),
        ("1,1,0,0,4,4,1\n2,1,30,5,20,12,22,1\n3,1,0,0,4,4,1", "line 2: has 8 cells.*decimal commas"),
        ("1,1,0,0,4,4,1,1,1\n2,1,0,0,4,4,1,1,1\n3,1,0,0,4,4", "line 3: has 6 cells"),
    ],
)
def test_faulty_motchallenge_text(tmp_path, text, message):
    (tmp_path / "t.txt").write_text(text)
    with pytest.raises(DataError, match=message):
        read_mot(tmp_path / "t.txt")


def test_distractors_are_left_out_of_the_truth(tmp_path):
    (tmp_path / "gt.txt").write_text("".join(f"1,{kind},0,0,4,4,1,{kind},1\n" for kind in range(1, 13)))
    with pytest.warns(SateGymWarning, match="distractor classes"):
        assert [one.track_id for one in read_mot(tmp_path / "gt.txt", truth=True)] == [1, 3, 4, 5, 6, 9, 10, 11]
    assert len(read_mot(tmp_path / "gt.txt")) == 12
    (tmp_path / "gt.txt").write_text("1,1,0,0,4,4,1,7,5.5,0")  # older files have a position in the world there
    assert len(read_mot(tmp_path / "gt.txt", truth=True)) == 1
