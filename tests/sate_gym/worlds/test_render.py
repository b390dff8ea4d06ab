import math
from pathlib import Path
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from sate_gym.core.images import fitted_box
from sate_gym.sate.records import Action, view_after
from sate_gym.worlds.clips import open_generated_clips
from sate_gym.worlds.levels import LEVELS, World
from sate_gym.worlds.people import still_pose
from sate_gym.worlds.raster import Camera
from sate_gym.worlds.render import instance_map, render
from sate_gym.worlds.scene import Person, Room, Scene, Thing
from sate_gym.worlds.source import open_generated, survey_of

levels, seeds = st.sampled_from(list(LEVELS)), st.integers(0, 2**32)
GREY_ROOM = Room(3, 0x999999, 0x999999, 0, plain=True)
FRONT = Camera.aimed((5, 0, 1.2), (0, 0, 1.1), 5)


def some_scene(level, seed):
    return survey_of(World(LEVELS[level], "train", 0), seed, 0).scene


def axes(camera):
    heading, tilt = math.radians(camera.heading), math.radians(camera.tilt)
    forward = np.array([math.cos(heading) * math.cos(tilt), math.sin(heading) * math.cos(tilt), -math.sin(tilt)])
    right = np.cross(forward, [0, 0, 1]) / math.cos(tilt)
    return forward, right, np.cross(forward, right)


def cast_ray(scene, camera, column, row, size):
    """The owner of the nearest front-facing triangle along a pixel's ray (Möller and Trumbore's test)."""
    mesh, owner = scene.geometry
    quads = mesh.corners.T.astype(float)
    a, b, c = np.concatenate([quads[:, [0, 1, 2]], quads[:, [0, 2, 3]]]).transpose(1, 0, 2)
    forward, right, down = axes(camera)
    ray = forward * camera.focal * size[0] + right * (column + 0.5 - size[0] / 2) + down * (row + 0.5 - size[1] / 2)
    p, offset = np.cross(ray, c - a), camera.position - a
    q, determinant = np.cross(offset, b - a), ((b - a) * p).sum(axis=1)
    u, v = (offset * p).sum(axis=1), q @ ray
    hit = np.flatnonzero((determinant > 1e-9) & (u >= 0) & (v >= 0) & (u + v <= determinant))
    if not len(hit):
        return -1
    return np.tile(owner, 2)[hit[np.argmin(((c - a) * q).sum(axis=1)[hit] / determinant[hit])]]


@settings(max_examples=10)
@given(levels, seeds)
def test_the_instance_map_agrees_with_ray_casting(level, seed):
    scene, size, rng = some_scene(level, seed), (320, 180), Random(seed)
    camera = rng.choice(scene.cameras)._replace(roll=0, barrel=0)  # the rays are those of a level pinhole
    instances = instance_map(scene, camera, size)
    places = [(rng.randrange(40, 280), rng.randrange(30, 170)) for _ in range(100)]
    agree = [instances[row, column] == cast_ray(scene, camera, column, row, size) for column, row in places]
    assert sum(agree) >= 99


@given(levels, seeds)
def test_left_takes_each_camera_to_its_own_left_and_once_round_clockwise(level, seed):
    cameras = some_scene(level, seed).cameras
    assert 4 <= len(cameras) <= 8
    turned = 0
    for view, camera in enumerate(cameras, 1):
        for move, way in ((Action.RIGHT, 1), (Action.LEFT, -1)):
            to = cameras[view_after(view, move, len(cameras)) - 1].position
            assert way * (np.subtract(to, camera.position) @ axes(camera)[1]) > 0
        turned += np.angle(complex(*to[:2]) / complex(*camera.position[:2]))
    assert turned == pytest.approx(-2 * math.pi)


def test_what_stands_to_a_cameras_left_is_on_the_left_of_its_picture():
    scene = Scene(GREY_ROOM, (Thing(kind="ball", x=0, y=-1.5, colour="red"),), (FRONT,))  # looking west, south is left
    picture = render(scene, FRONT, (160, 90)).astype(int)
    assert np.nonzero(picture[..., 0] - picture[..., 1] > 80)[1].max() < 60


@pytest.mark.parametrize(("heading", "arm_on_the_right", "eyes"), [(0, True, True), (180, False, False)])
def test_a_left_arm_and_a_face_show_where_they_should(heading, arm_on_the_right, eyes):
    pose = still_pose("standing", arms="left")
    person = Person(x=0, y=0, heading=heading, colour="red", pose=pose, trousers=0, skin=0xC08050, hair=0)
    scene = Scene(GREY_ROOM, (person,), (FRONT,))
    rows, columns = np.nonzero(instance_map(scene, FRONT, (640, 360)) == 0)
    assert (columns[rows.argmin()] > 320) == arm_on_the_right
    assert (render(scene, FRONT, (640, 360))[85:125, 300:340].min(axis=2) > 200).any() == eyes


def test_things_cast_shadows_on_the_floor():
    camera = Camera.aimed((-5, 0, 3), (0, 0, 0), 4)
    scene = Scene(GREY_ROOM, (Thing(kind="table", x=0, y=0),), (camera,))
    floor = render(scene, camera, (320, 180))[60:][instance_map(scene, camera, (320, 180))[60:] < 0]
    assert 0.03 < (floor[:, 0] < 0x99 - 25).mean() < 0.4


@pytest.mark.parametrize("size", [(64, 36), (320, 180), (1920, 1080)])
def test_every_size_shows_the_same_anti_aliased_frame(size):
    scene = some_scene("normal", 1)
    pictures = [Image.fromarray(render(scene, scene.cameras[0], s)) for s in (size, (640, 360))]
    one, other = (np.asarray(picture.resize((64, 36), Image.Resampling.BOX), dtype=int) for picture in pictures)
    assert np.abs(one - other).mean() < 3


@settings(max_examples=25)
@given(st.tuples(st.integers(1, 200), st.integers(1, 200)))
def test_other_shapes_are_letterboxed(size):
    scene = some_scene("easy", 2)
    picture = render(scene, scene.cameras[0], size)
    assert picture.shape == (size[1], size[0], 3) and picture.dtype == np.uint8
    left, top, width, height = fitted_box((1280, 720), size)
    assert (
        picture[top : top + height, left : left + width].any(axis=2).sum()
        == picture.any(axis=2).sum()
        == width * height
    )


@pytest.mark.parametrize("name", [*LEVELS, "clip"])
def test_released_pictures_do_not_change(name):
    """The stored pictures are those of generator version 1. Another processor may round a few pixels differently."""
    if name == "clip":
        clips = open_generated_clips("generated:normal/test")
        picture = clips.open_video(clips.query(0)).frame(30, (128, 72))
    else:
        source = open_generated(f"generated:{name}/test", "active")
        picture = source.load_view(source.question(0), 1, (128, 72))
    with Image.open(Path(__file__).parent / f"stored/{name}.png") as released:
        assert (np.abs(picture.astype(int) - released) > 1).mean() < 0.005
