import contextlib
import json
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st
from svag_files import query_record, track, track_record, write_file

from sate_gym.core.errors import DataError, SateGymWarning
from sate_gym.svag import read_queries, read_submission

NAN = float("nan")
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | st.just(10**400),
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(st.sampled_from(["spatial", "queries", "a"]), inner),
    max_leaves=12,
)


def test_tracks_are_sparse_and_windows_converted_once(clean):
    first, second = read_queries(clean)
    assert first.tracks[0] == track([2, 3, 4])
    assert first.tracks[0].windows.tolist() == [[1, 4, 1]]
    assert [one.frames.tolist() for one in first.tracks[1:]] == [[1, 2, 4, 5, 6], []]
    assert (second.index, second.dataset, second.query_id, second.tracks) == (1, "OVIS", 2, ())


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


@given(st.sampled_from([*query_record(), *track_record()]), JSON)
def test_any_value_anywhere_is_read_or_refused(tmp_path_factory, key, value):
    record = query_record(1, [track_record()])
    (record if key in record else record["tracks"][0])[key] = value
    path = write_file(tmp_path_factory.mktemp("any") / "t.json", record)
    for read in (read_queries, read_submission):
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(DataError):
            assert len(read(path)) == 1
