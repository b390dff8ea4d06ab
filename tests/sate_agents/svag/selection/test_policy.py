import threading

from scripted_clip import ENV, SIZE

from sate_agents.rollout import Rollout
from sate_agents.svag.selection.policy import select
from sate_gym.runs.episode_set import EpisodeSet
from sate_gym.svag import Track


def test_whole_video_access_gives_no_labels(clip):
    episode = Rollout(EpisodeSet(ENV, clip, {"num_frames": 1}), 0, "whole-video", 0, threading.Event()).episode
    assert episode.labels is None
    assert episode.open_video.args[0].tracks == ()
    assert episode.open_video().size == SIZE


def track(track_id, first, last, windows=None, side=10):
    return Track.from_frames(track_id, range(first, last + 1), [[0, 0, side, side]] * (last - first + 1), windows)


def test_threshold_then_nms_then_boxes_inside_the_windows():
    rivals = track(1, 1, 50, [(11, 20, 0.9), (12, 21, 0.8), (31, 35, 0.5), (41, 45, 0.49)])
    pieces = track(2, 1, 50, [(1, 10, 0.6), (11, 40, 1.0), (41, 50, 0.1)])
    first, second = select([rivals, pieces, track(3, 1, 50, [(1, 50, 0.2)])], threshold=0.5, nms=0.7)
    assert first.frame_windows.tolist() == [[11, 20, 0.9], [31, 35, 0.5]]
    assert first.frames.tolist() == [*range(11, 21), *range(31, 36)]
    assert second.frame_windows.tolist() == [[1, 40, 0.9]]
    assert len(select([rivals], threshold=0.5, nms=0.9)[0].windows) == 3
