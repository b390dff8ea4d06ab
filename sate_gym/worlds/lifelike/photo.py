"""A picture of a lifelike room: textured and lit, and then put through a lens and a sensor."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops, ImageFilter

from sate_gym.core.images import Size
from sate_gym.worlds.lifelike.rooms import Shell, lamps, surroundings
from sate_gym.worlds.paints import DARK_WOOD, WOOD, Material
from sate_gym.worlds.raster import FACE_MASK, NEAR, Camera, Raster, nearness_of
from sate_gym.worlds.render import facing_of, normals_of, samples_per_side
from sate_gym.worlds.shapes import Floats, Ints, Mesh, Point

SIDE, TEXELS_PER_METRE, BLURS = 256, 100, 5
NEUTRAL = 160
"""The value of a texel that leaves a colour as it is."""
MAP_SIDE = 512
FULL_LIGHT = 170
"""The value in the map of light that leaves a colour as it is."""
_SHADOW_SIDE, _POOL_SIDE = 256, 32
_HEADROOM = 1.6
"""The most that texture and light together may brighten a colour."""
_STRIP = 2**14
"""Pixels that are textured in one step: few enough to stay in the processor's cache."""
_GRAIN_SIDE = 256


class Stage:
    """All that a room's pictures share: its faces, their colours in its light, and a map of the light on its floor.

    Per-face arrays have the face last, or are indexed by it. `light_map` has three layers, seen from above:
    for upright things, for the ground, and for what glows.
    """

    def __init__(self, shell: Shell, things: Mesh, cameras: Sequence[Camera]) -> None:
        backdrop = surroundings(shell, cameras)
        self.shell, self.things = shell, len(things)
        self.corners = np.concatenate(
            [things.corners, np.rint(backdrop.corners * 2**14) / 2**14], axis=2, dtype=np.float32
        )
        self.normals = x, y, z = normals_of(self.corners)
        paint = np.concatenate([things.paint, backdrop.paint])
        self.colours = paint.astype("<u4").view(np.uint8).reshape(-1, 4)[:, [2, 1, 0, 3]].astype(np.float32)
        self.material = np.where((paint == WOOD) | (paint == DARK_WOOD), Material.GRAIN, paint >> 24)
        self.glows = self.material >= Material.GLOW
        self.layer = np.where(self.glows, 2, (z > 0.99) & (self.corners[2, 0] < 0.02))

        rng, (window_x, window_y) = Random(shell.seed + 3), shell.towards_windows
        angle, slant = rng.uniform(0, 2 * math.pi), rng.uniform(0.15, 0.4)
        slope = (
            slant * math.cos(angle) + 0.55 * shell.daylight * window_x,
            slant * math.sin(angle) + 0.55 * shell.daylight * window_y,
        )
        key = (x * slope[0] + y * slope[1] + z) / math.sqrt(1 + slope[0] ** 2 + slope[1] ** 2)
        self.lit = 0.6 + 0.2 * key + 0.2 * shell.daylight * (x * window_x + y * window_y) + 0.2 * (z < -0.99)
        """How bright each face is before the camera's own part is added."""

        self.half = max(shell.half_x, shell.half_y) + 0.3
        casters = self.corners[
            :, :, (key > 0) & (self.corners[2].max(axis=0) > 0.03) & (self.corners[2].max(axis=0) < 2.7)
        ]
        self.light_map = self._light_map(self._shadows(casters, slope), rng.uniform(0.3, 0.55))

    def _shadows(self, corners: Floats, slope: tuple[float, float]) -> Image.Image:
        """Faces flattened onto the floor along the light, and seen from far above. Rows run with y."""
        x, y = corners[0] - corners[2] * slope[0], corners[1] - corners[2] * slope[1]
        above = Camera((0, 0, 100), 90, 90, 100 / (2 * self.half))
        mask = Raster(np.array([x, y * 9 / 16, 0 * x]), [above], (_SHADOW_SIDE,) * 2).silhouette()
        return mask.transpose(Image.Transpose.FLIP_TOP_BOTTOM).filter(ImageFilter.BoxBlur(1))

    def _light_map(self, shadows: Image.Image, depth: float) -> NDArray[np.uint8]:
        shell, (window_x, window_y) = self.shell, self.shell.towards_windows
        y, x = (np.mgrid[:_POOL_SIDE, :_POOL_SIDE] + 0.5) * (2 * self.half / _POOL_SIDE) - self.half
        pools = sum(1 / (1 + ((x - at_x) ** 2 + (y - at_y) ** 2) / 5) for at_x, at_y in lamps(shell))
        nearness = (x * window_x / shell.half_x + y * window_y / shell.half_y).clip(-1, 0.75)
        corner = np.maximum(shell.half_x - np.abs(x), shell.half_y - np.abs(y)).clip(0, 2) / 2
        light = (0.72 + 0.45 * pools / np.max(pools) + 0.14 * shell.daylight * nearness) * (0.78 + 0.22 * corner)
        upright = Image.fromarray((light * FULL_LIGHT).astype(np.uint8)).resize(shadows.size, Image.Resampling.BILINEAR)
        ground = upright.copy()
        ground.paste(0, mask=shadows.point([round(value * depth) for value in range(256)]))
        sides = (MAP_SIDE, MAP_SIDE)
        layers = upright.resize(sides, Image.Resampling.NEAREST), ground.resize(sides, Image.Resampling.BILINEAR)
        return np.stack([*map(np.asarray, layers), np.full(sides, 255, np.uint8)])


class _Lens(NamedTuple):
    """Where each pixel looks in a pinhole's picture, in frame widths from the middle, and how much light it gets."""

    fine: Ints | None
    """For every sample, its place in the pinhole's flattened picture. None if nothing is bent."""
    coarse: Ints
    right: Floats
    up: Floats
    vignette: Floats


def photograph(stage: Stage, camera: Camera, size: Size) -> Image.Image:
    """Edges are sampled several times in each pixel, and texture and light once."""
    samples = samples_per_side(size)
    fine, lens = (size[0] * samples, size[1] * samples), _lens(size, samples, camera.barrel)
    corners, origin = _in_front(stage, camera)
    keys = Raster(corners, [camera], fine).depth_buffer().reshape(-1)
    origin = np.append(stage.things, origin)  # a crack between two walls takes the floor's colour
    shading = _shading(stage, camera, size, lens, keys.take(lens.coarse), origin)

    facing = facing_of(stage.corners, stage.normals, camera)
    facing[stage.things :] = 0.7
    brightness = np.where(stage.glows, 1, np.minimum(stage.lit + 0.32 * facing, 1))
    palette = (stage.colours * brightness[:, None]).astype(np.uint8, order="C").view(np.uint32).ravel()[origin]
    keys &= FACE_MASK
    colours = palette.take(keys, mode="wrap")
    colours = colours if lens.fine is None else colours.take(lens.fine, mode="wrap")
    flat = Image.frombuffer("RGBX", fine, colours, "raw", "RGBX", 0, 1).reduce(samples).convert("RGB")
    return _exposed(ImageChops.multiply(flat, shading.convert("RGB")), stage, camera)


def _axes(camera: Camera) -> tuple[Point, Point, Point]:
    """Ahead, right and up, as the picture has them."""
    cos, sin, level, dip, straight, lean = camera.turns
    right = (straight * sin - lean * cos * dip, -straight * cos - lean * sin * dip, -lean * level)
    up = (lean * sin + straight * cos * dip, -lean * cos + straight * sin * dip, straight * level)
    return (cos * level, sin * level, -dip), right, up


def _in_front(stage: Stage, camera: Camera) -> tuple[Floats, Ints]:
    """The faces, with those that reach behind the lens cut short, and the stage's number for each."""
    depth = sum(
        (axis - at) * way for axis, at, way in zip(stage.corners, camera.position, _axes(camera)[0], strict=True)
    )
    depth = np.asarray(depth) - (NEAR + 0.02)
    whole = depth.min(axis=0) > 0
    pieces, origin = [], []
    for face in np.flatnonzero(~whole & (depth.max(axis=0) > 0.4)).tolist():
        points, depths, outline = stage.corners[:, :, face].T.tolist(), depth[:, face].tolist(), []
        for one, other in ((0, 1), (1, 2), (2, 3), (3, 0)):
            outline += [points[one]] if depths[one] > 0 else []
            if (depths[one] > 0) != (depths[other] > 0):
                share = depths[one] / (depths[one] - depths[other])
                outline.append([a + share * (b - a) for a, b in zip(points[one], points[other], strict=True)])
        for first in range(1, len(outline) - 1, 2):
            pieces.append([outline[0], *(outline[min(first + n, len(outline) - 1)] for n in range(3))])
            origin.append(face)
    cut = np.array(pieces, dtype=np.float32).reshape(-1, 4, 3).T
    kept = np.flatnonzero(whole)
    return np.concatenate([stage.corners.take(kept, axis=2), cut], axis=2), np.append(kept, origin).astype(int)


@lru_cache(maxsize=6)
def _lens(size: Size, samples: int, barrel: float) -> _Lens:
    width, height = size[0] * samples, size[1] * samples
    right = ((np.arange(width, dtype=np.float32) + 0.5) / width - 0.5)[None, :]
    up = ((0.5 - (np.arange(height, dtype=np.float32) + 0.5) / height) * (9 / 16))[:, None]
    reach = (right * right + up * up) / (0.25 + (9 / 32) ** 2)
    bend = (1 + barrel * reach) / (1 + barrel)
    column = ((right * bend + 0.5) * width).astype(np.intp).clip(0, width - 1)
    row = ((0.5 - up * bend * (16 / 9)) * height).astype(np.intp).clip(0, height - 1)
    one = np.s_[samples // 2 :: samples, samples // 2 :: samples]
    places = row * width + column
    right = ((column[one] + 0.5) / width - 0.5).astype(np.float32)
    up = ((0.5 - (row[one] + 0.5) / height) * (9 / 16)).astype(np.float32)
    vignette = (1 - (0.12 + barrel) * reach[one]) * (255 / _HEADROOM / NEUTRAL / FULL_LIGHT)
    return _Lens(places.ravel() if barrel else None, places[one].ravel(), right.ravel(), up.ravel(), vignette.ravel())


def _shading(stage: Stage, camera: Camera, size: Size, lens: _Lens, keys: Ints, origin: Ints) -> Image.Image:
    """Each pixel's texture times its light, from the place in the room that it shows."""
    normal_x, normal_y, normal_z = np.abs(stage.normals[:, origin])
    level, along_y = normal_z > 0.7, (normal_x > normal_y) & (normal_z <= 0.7)
    tile = (stage.material[origin] * BLURS * SIDE**2).astype(np.int32)
    layer = (stage.layer[origin] * MAP_SIDE**2).astype(np.int32)
    # Far off, and on the ground, which is seen at a slant, a pixel covers many texels and a more blurred tile is used.
    spread = np.where(level, 2.2, 1.1).astype(np.float32) * (TEXELS_PER_METRE / (camera.focal * size[0]))
    blurs = (np.array([min(n.bit_length() - 1, BLURS - 1) if n else 0 for n in range(32)]) * SIDE**2).astype(np.int32)
    texels, light, axes = atlas().reshape(-1), stage.light_map.reshape(-1), list(zip(*_axes(camera), strict=True))
    shading = np.empty(len(keys), dtype=np.uint8)
    for start in range(0, len(keys), _STRIP):
        strip = slice(start, start + _STRIP)
        face, depth = keys[strip] & FACE_MASK, 1 / np.maximum(nearness_of(keys[strip]), 0.04)
        x, y, z = (
            (lens.right[strip] * (right / camera.focal) + lens.up[strip] * (up / camera.focal) + ahead) * depth + at
            for (ahead, right, up), at in zip(axes, camera.position, strict=True)
        )
        across, upward = np.where(along_y.take(face), y, x), np.where(level.take(face), y, z)
        column, row = (((metres + 64) * TEXELS_PER_METRE).astype(np.int32) & SIDE - 1 for metres in (across, upward))
        blur = blurs.take((depth * spread.take(face)).astype(np.int32), mode="clip")
        gain = texels.take(tile.take(face) + blur + row * SIDE + column) * lens.vignette[strip]
        column, row = (((metres + stage.half) * (MAP_SIDE / 2 / stage.half)).astype(np.int32) for metres in (x, y))
        gain *= light.take(layer.take(face) + row * MAP_SIDE + column, mode="clip")
        shading[strip] = np.minimum(gain, 255)
    return Image.fromarray(shading.reshape(size[::-1]))


def _exposed(picture: Image.Image, stage: Stage, camera: Camera) -> Image.Image:
    """Each camera has its own exposure, tint, blur and noise. One that faces bright windows is dazzled by them."""
    shell, rng = stage.shell, Random(" ".join(f"{metres:.3f}" for metres in camera.position))
    (ahead_x, ahead_y, _), (window_x, window_y) = _axes(camera)[0], shell.towards_windows
    backlight = shell.daylight * max(0.0, ahead_x * window_x + ahead_y * window_y) ** 2
    exposure = _HEADROOM * shell.exposure * rng.uniform(0.93, 1.1) * (1 - 0.1 * backlight)
    warmth, haze = 0.08 * shell.warmth + rng.uniform(-0.02, 0.02), rng.uniform(0, 6) + 16 * backlight
    gains = np.array([[1 + warmth], [1 + rng.uniform(-0.015, 0.015)], [1 - 1.3 * warmth]]) * exposure
    picture = picture.point(np.rint(haze + np.arange(256) * gains).clip(0, 255).astype(int).ravel().tolist())

    scale, sharpness = picture.width / 1280, rng.random()
    if shell.daylight > 0.5 and picture.width >= 64:
        glare = picture.resize((64, 36), Image.Resampling.NEAREST).getchannel("B")
        glare = glare.point([round(max(0, value - 235) * 6.5 * shell.daylight) for value in range(256)])
        glare = glare.filter(ImageFilter.GaussianBlur(2)).resize(picture.size, Image.Resampling.BILINEAR)
        picture.paste((255, 255, 255), mask=glare)
    if sharpness < 0.6 and scale >= 0.25:
        blur = rng.uniform(0.4, 1.3) * scale
        shaken = sharpness < 0.15  # or else out of focus
        picture = picture.filter(ImageFilter.BoxBlur((2 * blur, 0) if shaken else blur))

    grain = _grain(min(round(rng.uniform(1.5, 4.5) / shell.exposure**2 * min(1, math.sqrt(scale) + 0.2)), 8))
    noise, shift = Image.new("RGB", picture.size), rng.randrange(_GRAIN_SIDE)
    for top in range(-shift, picture.height, _GRAIN_SIDE):
        for left in range(-rng.randrange(_GRAIN_SIDE), picture.width, _GRAIN_SIDE):
            noise.paste(grain, (left, top))
    return ImageChops.add(picture, noise, offset=-128)


@cache
def _grain(strength: int) -> Image.Image:
    """Noise about mid-grey, mostly in brightness and a little in colour."""
    rng = np.random.RandomState(strength)
    noise = rng.uniform(-1.5, 1.5, (_GRAIN_SIDE, _GRAIN_SIDE, 1)) + rng.uniform(
        -0.9, 0.9, (_GRAIN_SIDE, _GRAIN_SIDE, 3)
    )
    return Image.fromarray(np.rint(128 + strength * noise).astype(np.uint8))


@cache
def atlas() -> NDArray[np.uint8]:
    """Material × blur × row × column. Each tile repeats without a seam, and each blur is twice the one before."""
    tiles = [np.array(_tiles())]
    for reach in (1, 2, 4, 8)[: BLURS - 1]:
        tiles.append(_smoothed(tiles[-1], reach))
    texels: NDArray[np.uint8] = np.rint(np.stack(tiles, axis=1) * NEUTRAL).clip(0, 255).astype(np.uint8)
    return texels


def _smoothed(tile: Floats, reach: int) -> Floats:
    for axis in (-1, -2):
        tile = (np.roll(tile, reach, axis) + 2 * tile + np.roll(tile, -reach, axis)) / 4
    return tile


def _tiles() -> list[Floats]:
    rng = np.random.RandomState(0)  # the one numpy generator whose stream is promised never to change
    row, column = np.mgrid[:SIDE, :SIDE]

    def cells(height: int, width: int, shift: int = 0) -> Floats:
        """A value from −1 to 1 for each cell of a grid, whose rows are each `shift` further along."""
        values = rng.uniform(-1, 1, (SIDE // height, SIDE // width)).astype(np.float32)
        grid: Floats = values[row // height, (column + row // height * shift) % SIDE // width]
        return grid

    def joints(height: int, width: int, shift: int = 0) -> Floats:
        lines: Floats = ((row % height == 0) | ((column + row // height * shift) % width == 0)).astype(np.float32)
        return lines

    def cloud(size: int) -> Floats:
        return _smoothed(_smoothed(_smoothed(cells(size, size, 5), size // 2), size // 4), max(size // 8, 1))

    fine, streaks = cells(1, 1), _smoothed(cells(1, 64, 23), 1)
    tiles = {
        Material.PLASTER: 0.05 * cloud(32) + 0.02 * fine,
        Material.BOARDS: 0.13 * cells(16, 128, 48) + 0.2 * streaks - 0.45 * joints(16, 128, 48),
        Material.TILES: 0.05 * cells(32, 32) + 0.06 * cloud(8) - 0.4 * joints(32, 32),
        Material.CHECKS: 0.5 * ((row // 32 + column // 32) % 2) - 0.3 + 0.05 * cloud(8),
        Material.BRICK: 0.17 * cells(8, 32, 16) + 0.08 * fine + 0.45 * joints(8, 32, 16),
        Material.CARPET: 0.15 * fine + 0.1 * cloud(4) + 0.07 * cloud(32),
        Material.CONCRETE: 0.16 * cloud(64) + 0.1 * cloud(16) + 0.07 * fine - 0.3 * joints(256, 256),
        Material.CLOTH: 0.06 * fine + 0.13 * cloud(8),
        Material.GRAIN: 0.26 * streaks + 0.05 * cloud(16),
        Material.WALLPAPER: 0.13 * (column // 8 % 2) - 0.06 - 0.2 * ((column % 16 // 2 == 2) & (row % 16 < 4)),
        Material.PANELS: 0.03 * cells(64, 64) - 0.4 * joints(64, 64) + 0.03 * fine,
        Material.MOTTLE: 0.5 * cloud(8) + 0.4 * cloud(16) + 0.08 * fine,
        Material.RIBS: 0.06 * np.abs(column % 16 - 8) - 0.26 + 0.05 * cloud(32),
        Material.TREES: 0.45 * cloud(4) + 0.4 * cloud(16) + 0.3 * cloud(64),
    }
    return [(1 + tiles.get(material, 0 * fine)).astype(np.float32) for material in Material]
