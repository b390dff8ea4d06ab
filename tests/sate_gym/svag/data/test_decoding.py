import json
import re
import warnings
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from svag_files import scenes

from sate_gym.core.errors import DataError, SateGymWarning
from sate_gym.svag import Query, read_queries, read_submission, write_submission
from sate_gym.svag.data import decoding


def test_a_tidy_file_takes_the_fast_way(clean, monkeypatch):
    monkeypatch.setattr(decoding, "_parse_any", None)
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
        write_submission(path, [query], local=True)
        assert read_submission(path) == [query]
        patch.setattr(decoding, "_parse_tidy", lambda content: None)
        assert read_submission(path) == [query]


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
    monkeypatch.setattr(decoding, "MAX_FILE_BYTES", 5000)
    with pytest.raises(DataError, match="unpacks to"):
        read_queries(zipped("submission.json"))
