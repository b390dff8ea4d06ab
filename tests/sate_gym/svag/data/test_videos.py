import numpy as np
import pytest
from PIL import Image
from svag_files import (
    number_of,
    numbered_frame,
    query_record,
    write_file,
    write_frames,
    write_video,
)

from sate_agents import estimate
from sate_gym.core.errors import DataError, SateGymWarning
from sate_gym.core.images import fit
from sate_gym.svag.data.source import open_source
from sate_gym.svag.env import GroundingEnv


def source_of(tmp_path, *names, length=11, **options):
    queries = [query_record(i, length=length, video=name) for i, name in enumerate(names)]
    return open_source(write_file(tmp_path / "queries.json", *queries), **options)


SIZE, LENGTH = (96, 54), 70


@pytest.mark.parametrize("name", ["v.mp4", "v.mkv"])
def test_only_a_video_whose_rate_varies_has_frame_times(tmp_path, name):
    def info(stamp):
        write_video(tmp_path / name, 11, stamp=stamp)
        return GroundingEnv(source_of(tmp_path, "v"), num_frames=1).reset()[1]

    assert "frame_times" not in info(lambda number: number + 7)
    assert info(lambda number: number**2)["frame_times"] == pytest.approx([(n**2 - 1) / 25 for n in range(1, 12)])


@pytest.mark.parametrize(
    ("video", "folder", "names"),
    [
        ("MOT17-02", "MOT17/train/MOT17-02-FRCNN/img1", [f"{i:06}.jpg" for i in range(1, 12)]),
        ("cfff47c3", "ovis/valid/cfff47c3", [f"img_{i:07}.jpg" for i in (*range(171, 176), 178, *range(182, 187))]),
        ("Clip", "videos/clip", [f"{i}.PNG" for i in range(11)]),
    ],
)
def test_folder_layouts(tmp_path, video, folder, names):
    write_frames(tmp_path / folder, names)
    (tmp_path / folder / "._000001.jpg").write_text("left by macOS")
    (tmp_path / "annotations" / video).mkdir(parents=True)
    (tmp_path / "annotations/loop").symlink_to(tmp_path)
    source = source_of(tmp_path, video)
    frames = source.open_video(source.query(0))
    assert frames.size == (192, 108)
    assert [number_of(frames.frame(number, SIZE)) for number in range(1, 12)] == list(range(1, 12))


def test_frames_are_letterboxed_and_the_rate_is_read(tmp_path):
    write_frames(tmp_path / "v/img1", ["1.jpg"], (641, 479))
    (tmp_path / "v/seqinfo.ini").write_text("[Sequence]\r\nimDir=img1\r\nframeRate=14\r\n", encoding="utf-8-sig")
    source = source_of(tmp_path, "v", length=1)
    video = source.open_video(source.query(0))
    expected = fit(Image.fromarray(numbered_frame(1, (641, 479))), (224, 126))
    assert video.fps == 14
    assert np.abs(video.frame(1, (224, 126)).astype(int) - expected).mean() < 2


def test_wrong_frame_counts_are_all_reported(tmp_path):
    write_frames(tmp_path / "a", ["1.jpg", "2.jpg"])
    write_video(tmp_path / "b.mp4", 12)
    (tmp_path / "c.mp4").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(
        DataError, match=r"(?s)a: has 2 frames.*of 11.*b\.mp4: has 12 frames.*c\.mp4: cannot be decoded"
    ):
        source_of(tmp_path, "a", "b", "c")


def test_missing_videos_are_named_or_skipped(tmp_path):
    write_video(tmp_path / "b.mp4", 11)
    with pytest.raises(DataError, match=r"(?s)lacks 1 of the 2 videos.*\.\./a: has no folder"):
        source_of(tmp_path, "../a", "b")
    source = source_of(tmp_path, "a", "b", skip_missing=True)
    assert (source.indices, source.summary.skipped, source.summary.total) == ((1,), 1, 2)


def test_the_fingerprint_follows_content_and_not_place(tmp_path):
    write_frames(tmp_path / "one/v", ["1.jpg", "2.jpg", "3.jpg"])
    before = source_of(tmp_path / "one", "v", length=3).summary.fingerprint
    moved = (tmp_path / "one").rename(tmp_path / "two")
    assert source_of(moved, "v", length=3).summary.fingerprint == before
    Image.new("RGB", (192, 108)).save(moved / "v/2.jpg")
    assert source_of(moved, "v", length=3).summary.fingerprint != before


def test_an_estimate_needs_no_videos(annotations, tmp_path, cli):
    (tmp_path / "MOT17-02-SDP").mkdir()  # as the download of MOT17's labels alone leaves it
    command = ("eval", "--env", "SVAG-Grounding-v0", "--data", annotations, "--policy", "random", "--videos")
    for folder in (tmp_path, tmp_path / "not yet"):
        with pytest.warns(SateGymWarning, match="lacks 3 of the videos"):
            assert estimate("random", "SVAG-Grounding-v0", annotations, videos=folder).episodes == 6
    assert "lacks 3 of the 3 videos" in cli(*command, tmp_path)[2]
