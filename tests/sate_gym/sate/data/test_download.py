import json

import numpy as np
import pytest
from hub_server import COMMIT, hub_server
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image
from rings import record, write_records

from sate_gym import SateGymError
from sate_gym.sate.data.download import download, resize_by_area

FILES = {"README.md": b"card", "benchmark/spatial_active.json": b"[1]", "train/train.json": b"[2]"}


@pytest.fixture
def hub():
    with hub_server(FILES) as server:
        yield server


def test_a_part_is_downloaded(hub, tmp_path):
    assert download(tmp_path, "benchmark", endpoint=hub.url) == COMMIT
    assert (tmp_path / "benchmark/spatial_active.json").read_bytes() == b"[1]" and not (tmp_path / "train").exists()


@pytest.mark.parametrize(
    ("status", "code", "advice"),
    [(401, "GatedRepo", "Accept its terms"), (403, "GatedRepo", "hf auth login"), (400, "", "did not finish")],
)
def test_a_refusal_is_explained_even_over_an_earlier_download(hub, tmp_path, status, code, advice):
    download(tmp_path, "benchmark", endpoint=hub.url)
    hub.refusal, hub.code = status, code
    with pytest.raises(SateGymError, match=advice):
        download(tmp_path, endpoint=hub.url)


OUTPUTS = [f"images/Ego-Exo4D/bike/0/view_{view}.jpg" for view in range(1, 5)]
FRAMES = [
    {"output": output, "take_name": "bike" if number else "salad", "camera": "cam01.mp4", "frame_index": 9 * number}
    for number, output in enumerate(OUTPUTS)
]
MANIFEST = {
    "video_subdir": "downscaled/448",
    "output_size": [192, 108],
    "data_root": "data/benchmark",
    "frames": FRAMES,
}


def write_take(folder, length=30):
    """A video whose frame n has the brightness 8n."""
    av = pytest.importorskip("av")
    (folder / "downscaled/448").mkdir(parents=True, exist_ok=True)
    with av.open(folder / "downscaled/448/cam01.mp4", "w") as container:
        stream = container.add_stream("mpeg4", 30, width=64, height=36, bit_rate=10**6)
        for number in range(length):
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(np.full((36, 64, 3), 8 * number, np.uint8), "rgb24"))
            )
        container.mux(stream.encode())


@pytest.fixture
def egoexo(cli, rings, tmp_path):
    def run(manifest=MANIFEST):
        (tmp_path / "frames.json").write_text(json.dumps(manifest))
        return cli("data", "egoexo", tmp_path / "frames.json", "--data", rings, "--egoexo", tmp_path / "ego")

    return run


def test_from_a_fresh_download_to_data_that_checks(egoexo, cli, rings, tmp_path):
    write_records(rings, [record(0, dataset="Ego-Exo4D", image_paths=OUTPUTS)])
    assert "sate-gym data egoexo" in cli("data", "check", rings)[1]
    assert "--parts metadata" in egoexo()[1]
    write_take(tmp_path / "ego/takes/bike")
    takes = [{"take_name": name, "take_uid": f"uid-{name}"} for name in ("bike", "salad", "other")]
    (tmp_path / "ego/takes.json").write_text(json.dumps(takes))
    output = egoexo()[1]
    assert "3 of 4 frames" in output and "--parts downscaled_takes/448 --uids uid-salad\n" in output
    write_take(tmp_path / "ego/salad")
    assert egoexo()[:2] == (0, "4 of 4 frames are in place.\n")
    pictures = [np.asarray(Image.open(rings / "benchmark" / output)) for output in OUTPUTS]
    assert [round(picture.mean() / 8) for picture in pictures] == [0, 9, 18, 27] and pictures[0].shape == (108, 192, 3)
    assert cli("data", "check", rings)[0] == 0


def test_a_short_video_is_named(egoexo, tmp_path):
    write_take(tmp_path / "ego/bike", 20)
    status, _, errors = egoexo()
    assert status == 1 and "has 20 frames" in errors


def test_a_manifest_cannot_write_outside_the_data(egoexo):
    status, _, errors = egoexo(MANIFEST | {"frames": [FRAMES[0] | {"output": "../../x.jpg"}]})
    assert status == 1 and "frame 1: `output`" in errors


sides = st.tuples(st.integers(2, 90), st.integers(2, 90))


@given(old=sides, new=sides)
@example(old=(796, 448), new=(1920, 1080))
def test_the_resize_is_opencvs(old, new):
    cv2 = pytest.importorskip("cv2")
    pixels = np.random.default_rng(0).integers(256, size=(old[1], old[0], 3), dtype=np.uint8)
    difference = resize_by_area(pixels, new).astype(int) - cv2.resize(pixels, new, interpolation=cv2.INTER_AREA)
    assert np.abs(difference).max() <= (new[0] <= old[0] and new[1] <= old[1])
