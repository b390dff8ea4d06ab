import shutil
import threading

import numpy as np
import pytest
from scripted_clip import LENGTH, play

from sate_agents.svag.settings import TrackerSettings
from sate_agents.svag.tracking.cache import TableStore
from sate_gym.runs.run import Run
from sate_gym.svag import read_mot
from sate_gym.svag.data.videos import BlankVideo
from sate_gym.svag.results import answers


def track_all(data, out, detector, **settings):
    play("track:all", data, out, detector=detector, num_frames=1, **settings)
    return next(answers(Run(out))).tracks


def boxes(tracks):
    return sorted((track.frames.tolist(), track.boxes.round().tolist()) for track in tracks)


@pytest.mark.parametrize("tracker", ["ocsort", "bytetrack", "sort"])
def test_detections_become_whole_tracks(clip, tmp_path, detector, detected, tracker):
    tracks = track_all(clip, tmp_path / "run", detector, tracker=tracker, detect_every=3, detector_classes="all")
    assert len(detected) == 14
    assert boxes(tracks) == boxes(read_mot(clip.parent / "tracks" / "blocks.txt"))


def test_the_detector_runs_once_for_a_video(clip, tmp_path, detector, detected):
    assert len(track_all(clip, tmp_path / "two queries", detector, concurrency=2)) == 2  # a bench does nothing
    assert len(detected) == LENGTH
    moved = shutil.copytree(clip.parent, tmp_path / "moved") / clip.name
    assert len(track_all(moved, tmp_path / "again", detector, tracker="sort", detector_classes="bench")) == 1
    assert len(detected) == LENGTH

    track_all(moved, tmp_path / "resized", detector, detector_size=64)
    assert len(detected) == 2 * LENGTH
    shutil.copy(moved.parent / "blocks" / "000019.png", moved.parent / "blocks" / "000020.png")
    track_all(moved, tmp_path / "changed", detector)
    assert len(detected) == 3 * LENGTH


def test_an_interrupted_pass_goes_on_where_it_stopped(clip, tmp_path, detector, detected, monkeypatch):
    from sate_agents.svag.tracking.detector import Detector

    def detect(self, frame, real=Detector.detect):
        if len(detected) == 35:
            detected.append(None)
            raise KeyboardInterrupt
        return real(self, frame)

    monkeypatch.setattr(Detector, "detect", detect)
    with pytest.raises(KeyboardInterrupt):
        track_all(clip, tmp_path / "run", detector)
    track_all(clip, tmp_path / "run", detector)
    assert len(detected) == 36 + LENGTH - 32


@pytest.mark.parametrize(("hidden", "passes"), [(12, 2 * 7 + 2 + 3 * 7), (2, 2 * 7 + 2 + 3)], ids=["crowd", "few"])
def test_tiles_are_used_by_default_only_where_they_find_a_crowd(tmp_path, detector, monkeypatch, hidden, passes):
    from sate_agents.svag.tracking.tracker import Detector, VideoTracker

    def detect(self, frame):
        """Figures in the first tile's corner, of which only one is large enough to be seen in the whole frame."""
        seen.append(frame.shape)
        count = 1 if frame.shape[1] == 1024 else (1 + hidden) * int(frame[0, 0, 0])
        return np.array([[20 * n, 5, 20 * n + 9, 30, 0.99, 1] for n in range(count)], float).reshape(-1, 6)

    class Marked(BlankVideo):
        size, fps = (1024, 576), 30.0

        def frame(self, number, size):
            pixels = super().frame(number, size)
            pixels[0, 0] = 1
            return pixels

    seen, store = [], TableStore(tmp_path)
    monkeypatch.setattr(Detector, "detect", detect)
    tracker, video = VideoTracker(TrackerSettings(detector=str(detector))), Marked("", 9)
    assert not tracker.has_run(video, 9, "", store) and not seen
    assert len(tracker.tracks(video, 9, "", store, threading.Event())) == (1 + hidden if hidden > 2 else 1)
    assert tracker.has_run(video, 9, "", store) and len(seen) == passes


def test_an_animal_that_the_detector_lacks_goes_to_the_open_one(detector, tmp_path):
    from sate_agents.svag.tracking.tracker import VideoTracker

    settings = {"detector": str(detector), "open_detector": str(shutil.copytree(detector, tmp_path / "open"))}
    tracker = VideoTracker(TrackerSettings(**settings))
    for sentence in ("Two Pandas wrestle", "A goldfish turns", "The bunnies hop"):
        assert tracker.suited_to(sentence).settings["detector"] == settings["open_detector"]
    assert tracker.suited_to("A dog in a cape goes fishing") is tracker
    assert (own := VideoTracker(TrackerSettings(**settings, detector_classes=["dog"]))).suited_to("A tiger") is own
