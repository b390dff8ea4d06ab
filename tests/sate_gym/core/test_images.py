import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from rings import record, write_records

from sate_gym import DataError
from sate_gym.core.images import fit, fitted_box, load_rgb


def test_a_16_9_view_is_the_reference_resize_pixel_for_pixel(rings):
    path = rings / "benchmark/noise.jpg"
    Image.fromarray(np.random.default_rng(0).integers(256, size=(1080, 1920, 3), dtype=np.uint8)).save(path)
    write_records(rings, [record(0, image_paths=["noise.jpg"], num_views=1)])
    observation, _ = gym.make("SATE-Active-v0", data=rings).reset()
    reference = Image.open(path).convert("RGB").resize((1280, 720), Image.Resampling.LANCZOS)
    assert np.array_equal(observation["image"], np.asarray(reference))


def test_other_shapes_are_letterboxed():
    image = fit(Image.new("RGB", (90, 180), "white"), (160, 90))
    assert np.flatnonzero(image[45, :, 0]).tolist() == list(range(57, 102))
    assert image[:, 80].min() == 255


@given(*[st.tuples(st.integers(1, 4000), st.integers(1, 4000))] * 2)
def test_a_fitted_picture_lies_inside_the_frame_and_fills_one_side(original, size):
    left, top, width, height = fitted_box(original, size)
    assert left >= 0 and top >= 0 and left + width <= size[0] and top + height <= size[1]
    assert width == size[0] or height == size[1]


@pytest.mark.parametrize(
    ("start", "said"),
    [
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC format.*Convert"),
        (b"\0\0\0\x18ftypmif1\0\0\0\0mif1avif", "AVIF format"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        (b"", "empty"),
    ],
)
def test_what_only_has_a_pictures_name_is_named_for_what_it_is(tmp_path, start, said):
    (tmp_path / "IMG_1.jpg").write_bytes(start)
    with pytest.raises(DataError, match=said):
        load_rgb(tmp_path / "IMG_1.jpg")


def test_exif_rotation_is_applied(tmp_path):
    image = Image.new("RGB", (40, 20), "blue")
    image.paste("red", (0, 0, 20, 20))
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned a quarter clockwise
    image.save(tmp_path / "turned.jpg", exif=exif)
    upright = np.asarray(load_rgb(tmp_path / "turned.jpg"))
    assert upright.shape == (40, 20, 3)
    assert upright[5, 10, 0] > 240 and upright[35, 10, 2] > 240


@pytest.mark.parametrize(
    ("mode", "colour", "suffix", "expected"),
    [
        ("L", 128, "jpg", (128, 128, 128)),
        ("I;16", 32768, "png", (128, 128, 128)),
        ("CMYK", (0, 255, 255, 0), "jpg", (255, 0, 0)),
        ("RGBA", (0, 0, 255, 0), "png", (255, 255, 255)),
        ("RGBA", (0, 0, 255, 255), "png", (0, 0, 255)),
        ("LA", (0, 128), "png", (127, 127, 127)),
    ],
)
def test_colour_modes(tmp_path, mode, colour, suffix, expected):
    Image.new(mode, (16, 9), colour).save(tmp_path / f"view.{suffix}")
    assert np.allclose(load_rgb(tmp_path / f"view.{suffix}").getpixel((8, 4)), expected, atol=2)
