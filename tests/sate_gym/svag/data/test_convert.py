import json
import sys
from pathlib import Path

import pytest
from svag_files import row, windows_by_id, write_frames, write_json, write_lengths

from sate_gym.core.errors import DataError, SateGymWarning, SettingError
from sate_gym.svag import read_annotations, read_queries
from sate_gym.svag.data.convert import convert, split_by_video
from sate_gym.svag.data.source import open_source

pytestmark = pytest.mark.filterwarnings("error::sate_gym.core.errors.SateGymWarning")


def test_a_reversed_window_is_kept_with_a_warning(tmp_path):
    path = write_json(tmp_path / "r.json", [row(1, "clip", "A dog sits", "3", 8, 2)])
    with pytest.warns(SateGymWarning, match=r"end before they start.*query 1, track 3"):
        convert([path], tmp_path / "out.json", video_info=write_lengths(tmp_path, clip=9))
    with pytest.warns(SateGymWarning, match="end before they start"):
        (query,) = read_queries(tmp_path / "out.json")
    assert windows_by_id(query) == {3: [[8, 2]]} and not query.has_windows


@pytest.mark.parametrize(
    ("video", "written", "frames", "stored"),
    [
        ("cfff47c3", (177, 215), [7, 45], [177, 215]),
        ("af48b2f9", (8, 20), [6, 15], [8, 20]),
        ("86a88668", (72, 100), [71, 83], [71, 83]),
        ("2fb5a55b", (13, 15), [13, 14], [13, 14]),
    ],
)
def test_windows_that_go_by_picture_names_are_corrected_once(tmp_path, video, written, frames, stored):
    path, out = write_json(tmp_path / "r.json", [row(1, video, "A dog sits", "1", *written)]), tmp_path / "out.json"
    convert([path], out, video_info=write_lengths(tmp_path, **{video: 99}))
    assert windows_by_id(read_annotations(path)[0]) == windows_by_id(read_queries(out)[0]) == {1: [frames]}
    assert json.loads(out.read_text())["datasets"][0]["queries"][0]["tracks"][0]["temporal"] == [stored]


def test_boxes_are_those_of_the_ids_inside_the_windows(rows, info, tmp_path):
    (folder := tmp_path / "train/MOT17-02-FRCNN/gt").mkdir(parents=True)
    ignored_by_motchallenge = "0,7,1"
    lines = [f"{f},{i},{f},{i},5,5,{ignored_by_motchallenge}\n" for i in (3, 7, 9) for f in range(1, 8)]
    (folder / "gt.txt").write_text("".join(lines))
    for boxes in (f"{tmp_path}/train/{{video}}/gt/gt.txt", str(tmp_path / "train"), str(folder / "gt.txt")):
        with pytest.warns(SateGymWarning) as caught:
            convert([rows], tmp_path / "out.json", video_info=info, boxes=[boxes])
        assert "MOT17-04" in str(caught[0].message)
        first, second, third = read_queries(tmp_path / "out.json")
        assert [track.frames.tolist() for track in first.tracks] == [[2, 3, 6, 7], [1, 2, 3, 4]]
        assert second.tracks[0].boxes.tolist() == [[5, 3, 5, 5]] and not third.has_boxes
    (folder / "gt.txt").write_text("".join(lines[:14]))
    with pytest.warns(SateGymWarning) as caught:
        convert([rows], tmp_path / "out.json", video_info=info, boxes=[boxes], skip_missing=True)
    assert "query 2, track 9" in str(caught[0].message)
    assert [query.has_boxes for query in read_queries(tmp_path / "out.json")] == [True, False]


@pytest.mark.parametrize("renames", [0, 1])
def test_a_kill_never_leaves_one_seeds_train_beside_anothers_val(tmp_path, monkeypatch, renames):
    path = write_json(tmp_path / "r.json", [row(i, f"v{i}", "A trick", "1", 1, 2) for i in range(20)])
    options = {"video_info": write_lengths(tmp_path, **{f"v{i}": 9 for i in range(20)}), "hold_out": 0.5}
    pair, calls, rename = convert([path], tmp_path / "a.json", **options), iter(range(2)), Path.replace
    monkeypatch.setattr(Path, "replace", lambda *paths: rename(*paths) if next(calls) < renames else sys.exit())
    with pytest.raises(SystemExit):
        convert([path], tmp_path / "a.json", seed=1, **options)
    videos = [query.video_name for file in pair if file.exists() for query in read_queries(file)]
    assert len(videos) == len(set(videos)) > 0


def test_ovis_objects_are_numbered_within_their_video(tmp_path):
    videos = [{"id": n, "file_names": [f"{name}/img_1.jpg"]} for n, name in ((1, "0000aaaa"), (2, "0000bbbb"))]
    objects = [
        {"id": 50 - n, "video_id": video, "bboxes": [None, [n, 0, 4, 4], [n, 1, 4, 4]], "segmentations": [None]}
        for n, video in enumerate([2, 1, 2, 2])
    ]
    ovis = write_json(tmp_path / "annotations_train.json", {"videos": videos, "annotations": objects})
    path = write_json(tmp_path / "r.json", [row(1, "0000bbbb", "A dog sits", "2", 1, 2)])
    convert([path], tmp_path / "out.json", video_info=write_lengths(tmp_path, **{"0000bbbb": 3}), boxes=[str(ovis)])
    (track,) = read_queries(tmp_path / "out.json")[0].tracks
    assert (track.frames.tolist(), track.boxes.tolist()) == ([2], [[2, 0, 4, 4]])
    for file in (ovis, path, tmp_path / "info.json"):
        file.write_text(file.read_text().replace("0000bbbb", "fb4a7958"))
    with pytest.raises(DataError, match="cannot give boxes for validation videos"):
        convert([path], tmp_path / "out.json", video_info=[tmp_path / "info.json"], boxes=[str(ovis)])


def test_training_data_is_split_by_video(rows, info, tmp_path):
    for name, length in (("MOT17-02", 10), ("MOT17-04", 12)):
        write_frames(tmp_path / name, [f"{i}.jpg" for i in range(length)], (16, 8))
    train, val = convert([rows], tmp_path / "mine.json", videos=tmp_path, hold_out=0.1)
    sources = [open_source(path) for path in (train, val)]
    assert [source.splits for source in sources] == [{"train"}, {"val"}]
    assert sources[0].other_split("val") == str(val)
    assert sorted([{q.video_name for q in s.listed} for s in sources], key=min) == [{"MOT17-02"}, {"MOT17-04"}]
    assert "--boxes" in sources[0].training_fault
    many = read_annotations(write_json(rows, [row(i, f"v{i % 20}", f"Trick {i}", "1", 1, 2) for i in range(60)]))
    held = [{query.video_name for query in split_by_video(part, 0.2)[1]} for part in (many, many[::-1])]
    assert held[0] == held[1] and len(held[0]) == 4


def test_validation_queries_are_known_under_any_name(tmp_path):
    path = write_json(tmp_path / "train.json", [row(1, "MOT17-07", "A man sits", "1", 1, 2)])
    write_frames(tmp_path / "MOT17-07-DPM", ["1.jpg", "2.jpg"], (16, 8))
    convert([path], tmp_path / "mine.json", videos=tmp_path)
    assert open_source(path).splits == open_source(tmp_path / "mine.json").splits == {"val"}
    with pytest.raises(SettingError, match="validation videos"):
        convert([path], tmp_path / "mine.json", videos=tmp_path, hold_out=0.5)


def test_conversion_replaces_only_its_own_output(rows, info, annotations, tmp_path):
    (tmp_path / "truth.json").write_bytes(annotations.read_bytes())
    for out in (tmp_path / "truth.json", info[0], rows):
        before = out.read_bytes()
        with pytest.raises(SettingError):
            convert([rows], out, video_info=info)
        assert out.read_bytes() == before
