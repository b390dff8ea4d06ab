import shutil
import zipfile

import pytest
from PIL import Image
from scripted_clip import BLOCKS, ENV, LENGTH, SIZE, box_of, play

from sate_agents import evaluate
from sate_agents.svag.tracking.track_files import TrackFiles
from sate_gym.core.errors import DataError, SateGymError
from sate_gym.svag import read_mot


@pytest.mark.parametrize(
    ("file", "setting", "labels"),
    [
        ("out/Blocks.TXT", "out", False),
        ("out/blocks-FRCNN.txt", "out", False),
        ("blocks.txt", "blocks.txt", False),
        ("out/blocks/run 1.txt", "out\\{video}\\run 1.txt", False),
        ("out/pred_blocks.csv", "out/pred_{video}.csv", False),
        ("train/blocks/gt/gt.txt", "train/{video}/gt/gt.txt", True),
    ],
)
def test_users_text_tracks_are_found(clip, tmp_path, file, setting, labels):
    original = clip.parent / "tracks" / "blocks.txt"
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text(original.read_text(), encoding="utf-16", newline="\r\n")
    files = TrackFiles(f"{tmp_path}/{setting}")
    assert (files.read("blocks", LENGTH, SIZE), files.are_labels) == (read_mot(original), labels)


def boxes(tracks):
    return sorted((track.frames.tolist(), track.boxes.round().tolist()) for track in tracks)


def write_masks(folder, blocks, mode, scale=1):
    folder.mkdir(parents=True)
    for frame in range(1, LENGTH + 1):
        mask = Image.new(mode, (SIZE[0] * scale, SIZE[1] * scale))
        if mode == "P":
            mask.putpalette([(37 * n) % 256 for n in range(768)])
            mask.paste(255, (0, 0, 3, 3))
        for block, value in blocks.items():
            if box := box_of(block, frame):
                mask.paste(value, [scale * side for side in (box[0], box[1], box[0] + box[2], box[1] + box[3])])
        mask.save(folder / f"{frame - 1}.png", compress_level=1)


@pytest.mark.parametrize("layout", ["P", "L", "I;16", "RGB", "apart"])
def test_masks_become_boxes(clip, tmp_path, layout):
    if layout == "apart":
        for block, mode in zip(BLOCKS, ("1", "L", "L"), strict=True):
            write_masks(tmp_path / "blocks" / str(block), {block: 1 if block == 3 else 255}, mode, scale=block % 2 + 1)
    else:
        write_masks(tmp_path / "blocks", BLOCKS if layout == "RGB" else {block: block for block in BLOCKS}, layout)
    tracks = TrackFiles(str(tmp_path)).read("blocks", LENGTH, SIZE)
    assert boxes(tracks) == boxes(read_mot(clip.parent / "tracks" / "blocks.txt"))


def test_tracks_that_do_not_fit_are_refused(clip, tmp_path):
    write_masks(tmp_path / "blocks", {1: 1}, "L")
    with pytest.raises(DataError, match="has 40 PNG masks, but the video has 41 frames"):
        TrackFiles(str(tmp_path)).read("blocks", 41, SIZE)
    with pytest.raises(DataError, match="has no tracks for other"):
        TrackFiles(str(tmp_path)).read("other", LENGTH, SIZE)
    with pytest.raises(DataError, match="goes beyond the 39 frames"):
        TrackFiles(str(clip.parent / "tracks")).read("blocks", 39, SIZE)
    shutil.copy(clip.parent / "tracks" / "blocks.txt", tmp_path)
    with pytest.raises(DataError, match="several sets of tracks"):
        TrackFiles(str(tmp_path)).read("blocks", LENGTH, SIZE)


def test_a_run_does_not_resume_on_changed_tracks(clip, tmp_path):
    tracks = shutil.copytree(clip.parent / "tracks", tmp_path / "tracks")
    play("track:all", clip, tmp_path / "run", tracks=tracks, limit=1, num_frames=1)
    (tracks / "blocks.txt").write_text("1,1,0,0,5,5")
    with pytest.raises(SateGymError, match="tracks_fingerprint"):
        evaluate("track:all", ENV, clip, out=tmp_path / "run", tracks=tracks, num_frames=1)


def test_a_real_trackers_output_goes_through_to_a_zip(shared, tmp_path, cli):
    clips = shared / "data" / "clips"
    tracks, truth = clips / "mot" / "{video}" / "test.txt", clips / "ground_truth.json"
    metrics, _ = play("track:all", truth, tmp_path / "run", tracks=tracks, num_frames=1)
    assert cli("submit", tmp_path / "run", "--local", "--out", tmp_path / "submission.zip")[0] == 0
    assert zipfile.ZipFile(tmp_path / "submission.zip").namelist() == ["submission.json"]
    assert (
        str(metrics["overall"]["HOTA"])
        in cli("score", "--ground-truth", truth, "--submission", tmp_path / "submission.zip")[1]
    )
