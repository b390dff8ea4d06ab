import json
from contextlib import nullcontext

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

from sate_gym import DataError, SateGymError, SateGymWarning
from sate_gym.sate.data.calibrations import read_poses
from sate_gym.sate.data.rig import from_rig

POSITIONS = {"north": (0, 4, 2), "west": (-4, 0, 2), "east": (4.5, 0, 2.1), "south": (0, -4, 2)}


@pytest.fixture
def rig(tmp_path):
    for shade, name in enumerate(POSITIONS):
        (tmp_path / "rig" / name).mkdir(parents=True)
        for frame in range(11):
            Image.new("RGB", (32, 18), (shade, frame, 0)).save(tmp_path / "rig" / name / f"{frame}.PNG")
    return tmp_path / "rig"


def test_the_real_rig_is_ordered_and_extracted_exactly(shared, cli, tmp_path):
    av = pytest.importorskip("av")
    status, output, _ = cli("data", "from-rig", shared / "data/rig", "--out", tmp_path, "--frames", "99,0,37")
    order = ["cam01", "cam04", "cam03", "cam02"]
    assert status == 0 and ", ".join(order) in output
    for view, camera in enumerate(order, 1):
        with av.open(shared / f"data/rig/{camera}.mp4") as video:
            decoded = {n: f.to_ndarray(format="rgb24") for n, f in enumerate(video.decode(video=0)) if n in (0, 37, 99)}
        for number, expected in decoded.items():
            assert np.array_equal(
                Image.open(tmp_path / f"benchmark/images/Rig/rig/{number:06d}/view_{view}.png"), expected
            )


def test_the_questions_must_be_filled_in_and_then_play(rig, tmp_path):
    rings = from_rig(rig, tmp_path / "out", [10], order=["North", "east", "south", "west"])
    with pytest.raises(DataError, match="`question` must be text"):
        gym.make("SATE-Active-v0", data=tmp_path / "out")
    (blank,) = json.loads(rings.question_files[0].read_text())
    filled = blank | {"question": "Anyone?", "options": blank["options"] | {"A": "Yes", "B": "No"}, "answer": "B"}
    rings.question_files[0].write_text(json.dumps([filled]))
    env = gym.make("SATE-Active-v0", data=tmp_path / "out", image_size=(32, 18))
    env.reset()
    assert env.step(0)[0]["image"][0, 0].tolist() == [2, 10, 0]
    with pytest.raises(SateGymError, match="may hold your questions"):
        from_rig(rig, tmp_path / "out", order=list(POSITIONS))


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(POSITIONS),
        json.dumps([{"Name": name, "X": str(x), "Y": y, "Z": z} for name, (x, y, z) in POSITIONS.items()]),
        "Lab\r\nX;Y;Z;Camera\r\n"
        + "".join(f"{x};{y};{z};{n}\r\n".replace(".", ",") for n, (x, y, z) in POSITIONS.items()),
    ],
)
def test_positions_in_any_form(rig, tmp_path, text):
    (tmp_path / "positions").write_bytes(text.encode("utf-8-sig"))
    assert {name: tuple(pose.position) for name, pose in read_poses(tmp_path / "positions").items()} == POSITIONS
    assert from_rig(rig, tmp_path / "out", positions=tmp_path / "positions").order == ["east", "south", "west", "north"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({}, "cannot be guessed"),
        ({"order": ["north", "up"]}, "once each"),
        ({"order": ["north", "north", "east"]}, "once each"),
        ({"order": list(POSITIONS), "frames": [11]}, "past the end"),
    ],
)
def test_bad_requests_write_nothing(rig, tmp_path, arguments, complaint):
    with pytest.raises(SateGymError, match=complaint):
        from_rig(rig, tmp_path / "out", **arguments)
    assert not (tmp_path / "out").exists()


def write_clock(path, fps, seconds=2):
    """A video whose grey level is 100 times the time."""
    av = pytest.importorskip("av")
    with av.open(path, "w") as video:
        stream = video.add_stream("libx264", fps, width=32, height=18, options={"crf": "1"})
        for number in range(seconds * fps):
            picture = np.full((18, 32, 3), round(100 * number / fps), np.uint8)
            video.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        video.mux(stream.encode())


def levels(out):
    return [np.asarray(Image.open(path))[..., 1].mean() for path in sorted(out.rglob("view_*.png"))]


@pytest.mark.parametrize("order", [["slow", "fast"], ["fast", "slow"]])
def test_cameras_with_different_rates_show_one_instant(tmp_path, order):
    write_clock(tmp_path / "slow.mp4", 25)
    write_clock(tmp_path / "fast.mp4", 60)
    with pytest.warns(SateGymWarning, match="numbered as in slow"):
        from_rig(tmp_path, tmp_path / "out", [40], order=order)
    assert levels(tmp_path / "out") == pytest.approx([160, 160], abs=2)
    with pytest.raises(DataError, match="past the end"):
        from_rig(tmp_path, tmp_path / "late", [50], order=order)


def test_folders_of_pictures_can_be_given_rates(cli, rig, tmp_path):
    command = ("data", "from-rig", rig, "--out", tmp_path / "out", "--frames", 4, "--order", "north,east")
    assert "frame rate of east is not known" in cli(*command, "--fps", "north=50")[2]
    assert cli(*command, "--fps", "north=50,east=25")[0] == 0 and levels(tmp_path / "out") == [8, 4]


@pytest.mark.parametrize(
    ("lost", "frame", "fps", "complaint"),
    [
        ({"east": 2}, 5, None, "north/5.PNG and east/6.PNG"),
        ({"east": 0}, 0, None, "north/0.PNG and east/1.PNG"),
        ({"east": 2, "north": 8}, 5, None, "not of one instant"),
        ({"east": 10}, 5, None, "different numbers of pictures.*--fps"),
        ({"east": 5}, 5, {"north": 30, "east": 30}, "east: has a gap at frame 5"),
        ({"east": 2}, 5, {"north": 30, "east": 30}, None),
        ({"east": 2}, 0, None, None),
    ],
)
@pytest.mark.filterwarnings("ignore:The frames are matched")
def test_a_missing_picture_shifts_no_camera(rig, tmp_path, lost, frame, fps, complaint):
    for camera, number in lost.items():
        (rig / f"{camera}/{number}.PNG").unlink()
    with pytest.raises(DataError, match=complaint) if complaint else nullcontext():
        from_rig(rig, tmp_path / "out", [frame], order=["north", "east"], fps=fps)
    assert levels(tmp_path / "out") == ([] if complaint else [frame, frame])


@pytest.mark.parametrize("names", [("IMG_{n:04d}_2", "IMG_7{n:03d}"), ("17{ms:05d}", "17{late:05d}")])
def test_cameras_may_have_their_own_counters_or_times_in_their_names(rig, tmp_path, names):
    for camera, name in zip(["north", "east"], names, strict=True):
        for n in range(11):
            (rig / f"{camera}/{n}.PNG").rename(rig / camera / f"{name}.png".format(n=n, ms=33 * n, late=33 * n + n % 4))
    from_rig(rig, tmp_path / "out", [7], order=["north", "east"])
    assert levels(tmp_path / "out") == [7, 7]


def test_a_picture_that_cannot_be_read_is_not_passed_over(rig, tmp_path):
    (rig / "west/3.PNG").rename(rig / "west/3.HEIC")
    with pytest.raises(DataError, match=r"3.HEIC: is in the HEIC format.*Convert it"):
        from_rig(rig, tmp_path / "out", order=list(POSITIONS))
    for name in ("a.png", "b.png", "c.png", "d.heic"):
        (tmp_path / "stills").mkdir(exist_ok=True)
        (tmp_path / "stills" / name).write_bytes((rig / "north/0.PNG").read_bytes())
    with pytest.raises(DataError, match=r"d\.heic"):
        from_rig(tmp_path / "stills", tmp_path / "out")
    assert from_rig(tmp_path / "stills", tmp_path / "out", order=["a", "c"]).order == ["a", "c"]


def test_a_black_camera_is_refused(rig, tmp_path):
    Image.new("RGB", (32, 18), "white").save(rig / "north/0.PNG")
    with pytest.raises(DataError, match="east gave a black picture"):
        from_rig(rig, tmp_path / "out", order=["north", "east"])
