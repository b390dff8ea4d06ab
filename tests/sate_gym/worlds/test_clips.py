import hashlib
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sate_gym.core.errors import SettingError
from sate_gym.svag.data.faults import box_fault
from sate_gym.svag.data.source import QuerySource
from sate_gym.worlds import clips as generator
from sate_gym.worlds.clips import open_generated_clips
from sate_gym.worlds.people import Part
from sate_gym.worlds.render import instance_map
from sate_gym.worlds.scene import Scene

GOLDEN = {1: {"easy": "0e689b8409406ae4", "normal": "7e41061690ebfed7", "hard": "8c43d236477f7f99"}}
"""By generator version. Never edit an entry: raise `VERSION` and add one."""
LEVELS = ["easy", "normal", "hard"]


def content_digest(level):
    source, digest = open_generated_clips(f"generated:{level}/test"), hashlib.sha256()
    for query in map(source.query, range(6)):
        tracks = [(t.track_id, t.frames.tolist(), t.boxes.tolist(), t.windows.tolist()) for t in query.tracks]
        digest.update(repr((query.text, query.video_length, tracks)).encode())
    return digest.hexdigest()[:16]


def alone(script, actor, frame):
    return Scene(script.room, (script.actors[actor].at(frame - 1),), (script.camera,))


def looks_like(text, script, actor, frame):
    """Whether the drawn figure does what the words say in this frame, judged from its geometry alone."""
    mesh = alone(script, actor, frame).geometry[0]

    def top(*parts):
        return mesh.corners[2][:, np.isin(mesh.part, parts)].max()

    now, before = (script.actors[actor].at(number) for number in (frame - 1, max(frame - 2, 0)))
    speed = (now.x - before.x) * 12
    up = [
        side for side, arm in (("left", Part.LEFT_ARM), ("right", Part.RIGHT_ARM)) if top(arm) > top(Part.HEAD) - 0.15
    ]
    signs = {
        "towards the left|right to left": -1.4 < speed < -1.1,
        "towards the right|left to right": 1.1 < speed < 1.4,
        "walk": 1.1 < abs(speed) < 1.4,
        "run": abs(speed) > 2.4,
        "left hand": up == ["left"],
        "right hand": up == ["right"],
        "wave": len(up) == 1,
        "both arms": len(up) == 2,
        "jump": mesh.corners[2].min() > 0.05,
        "spin": abs((now.heading - before.heading) % 360 - 30) < 1e-6,
        "squat|bow": top(Part.HEAD) < 1.68 and speed == 0,
        "kick": mesh.corners[2][:, mesh.part == Part.RIGHT_LEG].min() > 0.04 and speed == 0,
    }
    return next(sign for words, sign in signs.items() if any(word in text for word in words.split("|")))


@pytest.mark.parametrize("level", LEVELS)
def test_content_does_not_change_without_a_new_version(level):
    assert content_digest(level) == GOLDEN[generator.VERSION][level]


@pytest.mark.parametrize("level", LEVELS)
@settings(max_examples=5)
@given(number=st.integers(0, 2**61))
def test_tracks_follow_the_drawn_figures_while_they_do_the_action(level, number):
    source = open_generated_clips(f"generated:{level}/train")
    queries = [source.query(3 * number + slot) for slot in range(3)]
    assert len({query.text for query in queries}) == 3 and len({query.video_name for query in queries}) == 1
    for query in queries:
        script = source.open_video(query).script
        assert query.has_boxes
        for track in query.tracks:
            actor, windows = track.track_id - 1, track.frame_windows[:, :2]
            assert not box_fault(track.frames, track.boxes)
            assert track.frames[0] >= 1 and track.frames[-1] <= query.video_length and (np.diff(track.frames) > 0).all()
            assert all(((windows[:, 0] <= frame) & (frame <= windows[:, 1])).sum() == 1 for frame in track.frames)
            assert set(windows.ravel()) <= set(track.frames)
            assert all(looks_like(query.text, script, actor, frame) for frame in track.frames[::3])
            frame = track.frames[len(track.frames) // 2]
            rows, columns = np.nonzero(instance_map(alone(script, actor, frame), script.camera, (1280, 720)) == 0)
            left, top, width, height = track.box_at(frame)
            drawn = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
            if 0 < left < left + width < 1280:
                assert drawn == pytest.approx([left, top, left + width, top + height], abs=2)


def test_everyone_who_plainly_runs_or_jumps_is_a_referent():
    source, checked = open_generated_clips("generated:normal/test"), 0
    for query in map(source.query, range(24)):
        if not query.text.startswith(("A person runs", "A person is running", "A person jumps")):
            continue
        script, tracks = source.open_video(query).script, {track.track_id - 1: track for track in query.tracks}
        for frame in range(2, query.video_length + 1, 4):
            scene, cast = script.scene(frame - 1)
            shown = instance_map(scene, script.camera, (320, 180))
            for actor, person in cast.items():
                if (shown == scene.things.index(person)).sum() > 450 and looks_like(query.text, script, actor, frame):
                    whole = (instance_map(alone(script, actor, frame), script.camera, (320, 180)) == 0).sum()
                    if (shown == scene.things.index(person)).sum() > 0.6 * whole and not (shown[:, [0, -1]] >= 0).any():
                        assert tracks[actor].box_at(frame) is not None
                        checked += 1
    assert checked >= 5


def test_clips_have_several_referents_distractors_occlusion_and_entrances_at_the_edge():
    source = open_generated_clips("generated:normal/test")
    queries = [source.query(index) for index in range(24)]
    scripts = [source.open_video(query).script for query in queries]
    assert sum(len(query.tracks) > 1 for query in queries) >= 8
    assert sum(len(q.tracks) < len(script.actors) for q, script in zip(queries, scripts, strict=True)) >= 20
    assert any(len(t.frames) < np.diff(t.windows[:, :2]).sum() for query in queries for t in query.tracks)
    crossings = [
        (script, number, frame + 1 + (actor.beats[frame] is None))
        for script in scripts[::3]
        for number, actor in enumerate(script.actors)
        for frame in range(script.length - 1)
        if (actor.beats[frame] is None) != (actor.beats[frame + 1] is None)
    ]
    assert len(crossings) >= 8
    assert all((instance_map(alone(*crossing), crossing[0].camera, (320, 180)) < 0).all() for crossing in crossings)


def test_a_source_is_lazy_pickles_and_renders_only_frames_that_are_shown(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(generator, "clip", None)
        source = pickle.loads(pickle.dumps(open_generated_clips("generated:easy/val")))
    assert isinstance(source, QuerySource) and source.summary.generated and len(source.indices) == 150
    with monkeypatch.context() as patch:
        patch.setattr(generator, "render", None)
        query = source.sample(np.random.default_rng(0))
        video = source.open_video(query)
    assert query == source.query(query.index) and (video.size, video.fps) == ((1280, 720), 12)
    first, last = (video.frame(number, (128, 128)) for number in (1, query.video_length))
    assert first.shape == (128, 128, 3) and not first[0].any() and (first != last).any()
    for bad in (
        lambda: video.frame(0, (8, 8)),
        lambda: video.frame(query.video_length + 1, (8, 8)),
        lambda: source.query(150),
    ):
        with pytest.raises(SettingError, match="whole number"):
            bad()
    with pytest.raises(SettingError, match="at_once"):
        open_generated_clips("generated:easy/val?at_once=0.5")


def test_another_process_draws_the_same_frame():
    code = (
        "from sate_gym.worlds.clips import open_generated_clips as o; import sys; s = o('generated:easy/train');"
        "sys.stdout.buffer.write(s.open_video(s.query(2**63 - 1)).frame(40, (96, 54)).tobytes())"
    )
    source = open_generated_clips("generated:easy/train")
    theirs = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": "5"})
    assert theirs == source.open_video(source.query(2**63 - 1)).frame(40, (96, 54)).tobytes()
