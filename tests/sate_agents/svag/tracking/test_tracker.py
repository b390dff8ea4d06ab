import shutil

import pytest
from scripted_clip import LENGTH, play

from sate_gym.runs.run import Run
from sate_gym.svag import read_mot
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
