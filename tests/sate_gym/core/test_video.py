from contextlib import closing

import numpy as np
import pytest
from svag_files import (
    number_of,
    write_video,
)

from sate_gym.core.video import VideoFile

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
