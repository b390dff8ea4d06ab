from contextlib import closing

import numpy as np
import pytest
from PIL import Image
from svag_files import number_of, numbered_frame, query_record, write_file, write_frames, write_video

from sate_gym.core.errors import DataError
from sate_gym.core.images import fit
from sate_gym.core.video_files import VideoFile
from sate_gym.svag.env import GroundingEnv
from sate_gym.svag.opening import open_source

SIZE, LENGTH = (96, 54), 70
H264 = {"g": "12", "bf": "3", "b_strategy": "0", "sc_threshold": "0"}
ENCODINGS = {
    "b-frames.mp4": {"options": H264},
    "open-gop.mp4": {"options": {**H264, "x264-params": "open-gop=1"}},
    "one-keyframe.mov": {"options": {**H264, "g": "999"}},
    "uneven.mp4": {"options": H264, "stamp": lambda number: number + number**2 // 20},
    "late.mkv": {"options": H264, "stamp": lambda number: number + 500},
    "stream.ts": {"options": H264},
    "b-frames.avi": {"options": H264},
    "raw.h264": {"options": H264},
    "hevc.mp4": {"codec": "libx265", "options": {"x265-params": "keyint=12:log-level=none:pools=none"}},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"g": "12", "cpu-used": "8"}},
    "mpeg4.avi": {"codec": "mpeg4", "options": {"g": "12", "bf": "2"}},
    "mpeg4.mp4": {"codec": "mpeg4", "options": {"g": "12", "bf": "2"}},
    "mpeg2.mpg": {"codec": "mpeg2video", "options": {"g": "12", "bf": "2"}},
    "mjpeg.avi": {"codec": "mjpeg"},
}


@pytest.mark.parametrize("name", ENCODINGS)
def test_every_frame_is_exact_in_any_order(tmp_path, name):
    file = VideoFile(write_video(tmp_path / name, LENGTH, **ENCODINGS[name]))
    assert (file.length, file.size) == (LENGTH, (192, 108))
    with closing(file.open()) as video:
        in_order = {number: video.frame(number, SIZE) for number in range(1, LENGTH + 1)}
        assert [number_of(pixels) for pixels in in_order.values()] == list(in_order)
        jumps = [*np.random.default_rng(0).permutation(LENGTH) + 1, *range(1, LENGTH, 5), 9, 9]
        for number in jumps:
            assert np.array_equal(video.frame(number, SIZE), in_order[number]), number


def test_frames_that_an_edit_list_hides_do_not_count(tmp_path):
    file = VideoFile(write_video(tmp_path / "cut.mp4", 40, options=H264, stamp=lambda number: number - 6))
    with closing(file.open()) as video:
        assert [number_of(video.frame(number, SIZE)) for number in (file.length, 1, 20)] == [40, 6, 25]


def test_only_the_frames_since_a_keyframe_are_decoded(tmp_path):
    with closing(VideoFile(write_video(tmp_path / "v.mp4", 300, options=H264)).open()) as video:
        decode, decoded = video._decode_from_keyframe, []
        video._decode_from_keyframe = lambda: (decoded.append(frame) or frame for frame in decode())
        assert [number_of(video.frame(number, SIZE)) for number in (150, 299)] == [150, 299]
    assert 2 <= len(decoded) <= 12


def test_a_video_filmed_on_its_side_is_shown_upright(tmp_path):
    with closing(VideoFile(write_video(tmp_path / "v.mp4", 9, rotation=90)).open()) as video:
        assert video.size == (108, 192)
        assert number_of(np.rot90(video.frame(5, (54, 96)), -1)) == 5


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize(("flip", "axis"), [("hflip", 1), ("vflip", 0)])
def test_a_mirrored_video_is_shown_as_a_player_shows_it(tmp_path, rotation, flip, axis):
    stored = VideoFile(write_video(tmp_path / "plain.mp4", 1)).open()
    with (
        closing(stored),
        closing(VideoFile(write_video(tmp_path / "v.mp4", 1, rotation=rotation, **{flip: True})).open()) as video,
    ):
        wanted = np.flip(np.rot90(stored.frame(1, stored.size), rotation // 90), axis)
        assert np.array_equal(video.frame(1, video.size), wanted) and video.key != stored.key


@pytest.mark.parametrize("name", ["v.mp4", "v.mkv"])
def test_only_a_video_whose_rate_varies_has_frame_times(tmp_path, name):
    def info(stamp):
        write_video(tmp_path / name, 11, stamp=stamp)
        return GroundingEnv(source_of(tmp_path, "v"), num_frames=1).reset()[1]

    assert "frame_times" not in info(lambda number: number + 7)
    assert info(lambda number: number**2)["frame_times"] == pytest.approx([(n**2 - 1) / 25 for n in range(1, 12)])


def source_of(tmp_path, *names, length=11, **options):
    queries = [query_record(i, length=length, video=name) for i, name in enumerate(names)]
    return open_source(write_file(tmp_path / "queries.json", *queries), **options)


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
