"""Each tool's calibration gives the same ring, whichever way its axes point."""

import json
import random
import tomllib
import warnings

import numpy as np
import pytest
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

from sate_gym import DataError, SateGymError, SateGymWarning
from sate_gym.sate.data.calibrations import read_poses
from sate_gym.sate.data.camera_order import clockwise_poses
from sate_gym.sate.data.rig import from_rig

ORDER = ["cam01", "cam04", "cam03", "cam02"]
PLACES = {"cam01": (1.5, -2, 1.9), "cam02": (2.6, 0.7, 1.7), "cam03": (-3.2, 2.2, 2.1), "cam04": (-3.8, -1.4, 1.9)}


def aimed(places=PLACES, target=(0, 0, 0.9), roll=0):
    """OpenCV's R and t for cameras that look at one point, with z up."""
    rig = {}
    for name, place in places.items():
        forward = np.subtract(target, place) / np.linalg.norm(np.subtract(target, place))
        right = np.cross(forward, (0, 0, 1)) / np.linalg.norm(forward[:2])
        turn = Rotation.from_euler("z", roll, degrees=True).as_matrix() @ [right, np.cross(forward, right), forward]
        rig[name] = turn, -turn @ place
    return rig


def in_other_axes(rig, seed):
    world = Rotation.random(random_state=seed).as_matrix()
    return {name: (turn @ world.T, 100 * shift) for name, (turn, shift) in rig.items()}


def anipose(rig):
    table = '[cam_{}]\nname = "{}"\nrotation = {}\ntranslation = {}\n'
    rows = ((name, Rotation.from_matrix(turn).as_rotvec().tolist(), t.tolist()) for name, (turn, t) in rig.items())
    return "\n".join(table.format(number, *row) for number, row in enumerate(rows)) + "\n[metadata]\nerror = 0.0\n"


def easymocap(rig):
    def matrix(key, values):
        data = ",\n       ".join(", ".join(f"{value:.6e}" for value in row) for row in values)
        return f"{key}: !!opencv-matrix\n  rows: 3\n  cols: {len(values[0])}\n  dt: d\n  data: [ {data} ]\n"

    text = "%YAML:1.0\n---\nnames:\n" + "".join(f'  - "{name[3:]}"\n' for name in rig)
    for name, (turn, t) in rig.items():
        text += matrix(f"R_{name[3:]}", Rotation.from_matrix(turn).as_rotvec()[:, None])
        text += matrix(f"Rot_{name[3:]}", turn) + matrix(f"T_{name[3:]}", t[:, None])
    return text


def panoptic(rig):
    cameras = [{"name": n, "type": "hd", "R": turn.tolist(), "t": t[:, None].tolist()} for n, (turn, t) in rig.items()]
    return json.dumps({"calibDataSource": "lab", "cameras": cameras}, indent=1)


def nerfstudio(rig):
    frames = []
    for name, (turn, t) in rig.items():
        matrix = np.vstack([np.column_stack([turn.T * (1, -1, -1), -turn.T @ t]), (0, 0, 0, 1)])
        frames += [{"file_path": f"./images/{name}/{n:04d}.jpg", "transform_matrix": matrix.tolist()} for n in (1, 2)]
    return json.dumps({"fl_x": 1000, "frames": frames}, indent=1)


def colmap(rig):
    text = "# Image list with two lines of data per image:\n"
    for number, (name, (turn, t)) in enumerate(rig.items(), 1):
        x, y, z, w = Rotation.from_matrix(turn).as_quat()
        points = "1.5 2.5 -1 " * 4 * (number % 2)
        text += f"{number} {w} {x} {y} {z} {' '.join(map(str, t))} 1 {name}.jpg\n{points}\n"
    return text


WRITERS = {
    "Calib.toml": anipose,
    "extri.yml": easymocap,
    "calibration_lab.json": panoptic,
    "transforms.json": nerfstudio,
    "images.txt": colmap,
}


@pytest.fixture
def rig(tmp_path):
    (tmp_path / "rig").mkdir()
    for name in PLACES:
        Image.new("RGB", (16, 9), "grey").save(tmp_path / f"rig/{name}.png")
    return tmp_path / "rig"


def order_by(path, text, up=None):
    path.write_text(text)
    return clockwise_poses(read_poses(path), up)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_in_any_axes(rig, tmp_path, name):
    (rig / name).write_text(WRITERS[name](aimed()))
    assert np.allclose(next(iter(read_poses(rig / name).values())).position, PLACES["cam01"], atol=1e-4)
    for seed in range(6):
        text = WRITERS[name](in_other_axes(aimed(), seed))
        (rig / name).write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig") if seed % 2 else text.encode())
        assert from_rig(rig, tmp_path / str(seed)).order == ORDER


@pytest.mark.parametrize("name", WRITERS)
def test_the_real_rig_in_every_format(shared, rig, tmp_path, name):
    path = shared / "data/rig_calibrations/Calib_qualisys.toml"
    tables = [table for table in tomllib.loads(path.read_text()).values() if "rotation" in table]
    real = {t["name"]: (Rotation.from_rotvec(t["rotation"]).as_matrix(), np.array(t["translation"])) for t in tables}
    (rig / name).write_text(WRITERS[name](in_other_axes(real, 1)))
    assert from_rig(rig, tmp_path / "a", positions=path).order == from_rig(rig, tmp_path / "b").order == ORDER


def test_cameras_that_are_not_upright(tmp_path):
    path = tmp_path / "calibration.toml"
    with pytest.raises(SateGymError, match=r"not upright.*--up"):
        order_by(path, anipose(in_other_axes(aimed(roll=90), 3)))
    with pytest.raises(SateGymError, match=r"upside down.*--up"):
        order_by(path, anipose(aimed(roll=180)))
    assert order_by(path, anipose(aimed(roll=180)), "z") == ORDER
    with pytest.raises(SateGymError, match="does not show which way is up"):
        order_by(path, anipose(aimed(target=(0, 0, 1.9), roll=90)))


@pytest.mark.parametrize("name", ["images.txt", "transforms.json", "Calib.toml"])
@pytest.mark.parametrize("turn", [1, 2, 3])
def test_poses_of_pixels_that_exif_tags_turn(tmp_path, name, turn):
    """A camera that is rolled so far stores its picture turned as far, and tags it so that viewers turn it back."""
    upright = np.arange(12, dtype=np.uint8).reshape(2, 2, 3)
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = {1: 8, 2: 3, 3: 6}[turn]
    for camera in PLACES:
        Image.fromarray(np.rot90(upright, -turn)).save(tmp_path / f"{camera}.png", exif=tags)
    (tmp_path / name).write_text(WRITERS[name](in_other_axes(aimed(roll=90 * turn), 4)))
    assert from_rig(tmp_path, tmp_path / "out").order == ORDER
    assert np.array_equal(Image.open(next(tmp_path.rglob("view_1.png"))), upright)


def test_an_arc_and_a_dome(tmp_path):
    angles = np.radians([0, -25, -50, -80, -110, -140, -175, -220, -260, -310])
    dome = {f"c{n}": (3 * np.cos(a), 3 * np.sin(a), 0.6 + 2 * (n % 2)) for n, a in enumerate(angles)}
    arc = {name: (*place[:2], 2.5) for name, place in list(dome.items())[:4]}
    for places in (dome, arc):
        assert order_by(tmp_path / "c.json", panoptic(in_other_axes(aimed(places), 2))) == list(places)


def test_decorated_names_are_matched_and_missing_cameras_named(rig, tmp_path):
    for name in PLACES:
        (rig / f"{name}.png").rename(rig / f"hd_00_{name[3:]}.png")
    named = {f"00_{name[3:]}": pose for name, pose in aimed().items()}
    (rig / "calibration.json").write_text(panoptic(named | {"01_01": named["00_03"]}))
    with pytest.warns(SateGymWarning, match="no recording for.*01_01"):
        assert from_rig(rig, tmp_path / "out").order == [f"hd_00_{name[3:]}" for name in ORDER]


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("c.toml", '[cam_0]\nname = "a"\nrotation = [0, 1]\ntranslation = [0, 0, 1]', "camera 'a': its rotation"),
        ("c.toml", "[cam_0]\nrotation = [0, 1", "cannot be read as a calibration"),
        ("c.json", '{"cameras": [{"R": [[1,0,0],[0,1,0],[0,0,-1]], "t": [0,0,1]}]}', "mirrored"),
        ("images.bin", "\0", "model_converter"),
        ("images.txt", "1 1 0 0 0 0 0 1 1 a.jpg\n\n2 1 0 0 0 0 0 1", "line 3"),
    ],
)
def test_faults_are_named(tmp_path, name, text, complaint):
    (tmp_path / name).write_text(text)
    with pytest.raises(DataError, match=complaint):
        read_poses(tmp_path / name)


def test_a_short_list_of_positions_keeps_its_accents_and_minus_signs(tmp_path):
    (tmp_path / "positions.csv").write_text("name,x,y,z\nCafé,−4.5,0,2\n", encoding="utf-8")
    assert read_poses(tmp_path / "positions.csv")["Café"].position.tolist() == [-4.5, 0, 2]


def mutated(text, rng):
    pieces = ["nan", "1e999", "[", "]", "{", "}", '"', "\n", ":", "=", ",", "-", "null", "0", "\0", "é", "9" * 400, ""]
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(text) + 1)
        text = text[:start] + rng.choice(pieces) + text[start + rng.choice([0, 1, 3, 20, 200]) :]
    return text


@pytest.mark.parametrize("name", WRITERS)
def test_damaged_files_give_an_order_or_a_plain_error(tmp_path, name, rounds=150):
    rng, outcomes = random.Random(name), set()
    for _ in range(rounds):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            try:
                outcomes.add(type(order_by(tmp_path / name, mutated(WRITERS[name](aimed()), rng))))
            except SateGymError as error:
                outcomes.add(type(error))
    assert {list, DataError} <= outcomes


@pytest.mark.timeout(60)
@pytest.mark.parametrize("opening", ["", "rotation = 1\n", "%YAML:1.0\n", "1 1 0 0 0 0 0 1 1 a.jpg\n\n2\n"])
def test_long_repetitive_files_are_refused(tmp_path, opening):
    """These would run into the time limit if the work grew with the square of the length."""
    for piece in ("a.", "[", " ", "1 ", "T_", "x,", "[a."):
        (tmp_path / "file").write_text(opening + piece * 100_000 + "?= ?")
        with pytest.raises(DataError):
            read_poses(tmp_path / "file")
