"""Pictures of a scene in its hall: shaded, anti-aliased and with soft shadows on the ground."""

from functools import lru_cache

import numpy as np
from PIL import Image, ImageChops, ImageFilter

from sate_gym.core.images import Pixels, Size, fitted_box
from sate_gym.worlds.paints import CREAM, DARK, DARK_WOOD, MAIN, METAL, TROUSERS
from sate_gym.worlds.raster import FACE_MASK, Camera, Raster
from sate_gym.worlds.scene import Scene
from sate_gym.worlds.shapes import Floats, Ints, Mesh, faces, join, lathe, panel, rotation

FRAME = (1280, 720)
_LIGHT = np.array([0.33, 0.24, 0.913], dtype=np.float32)
_SHADOW_DEPTH = 80
_SHADOW_WIDTH = 256
WALL, CARPET = MAIN, TROUSERS
"""The hall's use of the paints that a mesh leaves open."""
GROUND = 1
"""The part that shadows fall on."""
_HEIGHT = 5.0


def render(scene: Scene, camera: Camera, size: Size) -> Pixels:
    """What a camera sees. The frame is always 16:9; another shape of picture gets black bars."""
    left, top, width, height = fitted_box(FRAME, size)
    picture = np.array(scene.photograph(camera, (width, height)) or _picture(scene, camera, (width, height)))
    if (width, height) == size:
        return picture
    return np.pad(picture, ((top, size[1] - height - top), (left, size[0] - width - left), (0, 0)))


def instance_map(scene: Scene, camera: Camera, size: Size) -> Ints:
    """Row × column: the position in `scene.things` of what each pixel shows, or −1 for the room.

    The camera is taken for a pinhole, whose picture a barrel lens crops a little.
    """
    mesh, owner = scene.geometry
    instances: Ints = np.append(-1, owner)[Raster(mesh.corners, [camera], size).depth_buffer()[0] & FACE_MASK]
    return instances


def _picture(scene: Scene, camera: Camera, size: Size) -> Image.Image:
    room, (mesh, _) = scene.room, scene.geometry
    backdrop = hall(room.radius, room.plain)
    corners = np.concatenate([mesh.corners, backdrop.corners], axis=2, dtype=np.float32)
    surroundings = np.where(backdrop.paint == WALL, room.wall, backdrop.paint)
    paint = np.concatenate([[room.floor], mesh.paint, np.where(surroundings == CARPET, room.carpet, surroundings)])
    normals = normals_of(corners)
    # Sunlight gives shape, and a light at the camera keeps colours nameable from every side. Walls are lit evenly.
    sunlit, facing = _LIGHT @ normals, facing_of(corners, normals, camera)
    facing[len(mesh) :] = 0.85
    brightness = np.minimum(0.62 + 0.27 * sunlit + 0.3 * facing, 1)

    # The fourth channel says how much shadow a pixel takes, and is anti-aliased along with the colours.
    palette = paint.astype(">u4").view(np.uint8).reshape(-1, 4)[:, [1, 2, 3, 0]].copy()
    palette[1:, :3] = palette[1:, :3] * brightness[:, None]
    palette[0, 3] = _SHADOW_DEPTH
    palette[1 + len(mesh) :, 3] = _SHADOW_DEPTH * (backdrop.part == GROUND)

    samples = samples_per_side(size)
    fine = (size[0] * samples, size[1] * samples)
    keys = Raster(corners, [camera], fine).depth_buffer()[0]
    keys &= FACE_MASK
    colours = palette.view(np.uint32).ravel().take(keys, mode="wrap")
    image = Image.frombuffer("RGBX", fine, colours.data, "raw", "RGBX", 0, 1).reduce(samples)
    shadows = _shadows(mesh.corners[:, :, sunlit[: len(mesh)] > 0], camera, size)
    picture = image.convert("RGB")
    picture.paste((18, 20, 34), mask=ImageChops.multiply(image.getchannel(3), shadows))
    return picture


def normals_of(corners: Floats) -> Floats:
    one, other = corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1]
    normals = one[[1, 2, 0]] * other[[2, 0, 1]] - one[[2, 0, 1]] * other[[1, 2, 0]]
    unit: Floats = normals / (np.sqrt((normals * normals).sum(axis=0)) + 1e-12)
    return unit


def facing_of(corners: Floats, normals: Floats, camera: Camera) -> Floats:
    """How squarely each face looks at the camera, from 0 to 1."""
    towards = np.array(camera.position, dtype=np.float32)[:, None] - corners[:, 0]
    facing: Floats = np.abs((towards * normals).sum(axis=0)) / np.sqrt((towards * towards).sum(axis=0) + 1e-9)
    return facing


def samples_per_side(size: Size) -> int:
    """Of a pixel. Small pictures need the most anti-aliasing, and can afford it."""
    return 3 if size[0] <= 200 else 2 if size[0] <= 1280 else 1


def _shadows(corners: Floats, camera: Camera, size: Size) -> Image.Image:
    """Sunlit faces, flattened onto the floor along the light. They are drawn small, since they are blurred anyway."""
    flat = corners - corners[2] * (_LIGHT / _LIGHT[2])[:, None, None]
    small = size if size[0] <= _SHADOW_WIDTH else (_SHADOW_WIDTH, _SHADOW_WIDTH * 9 // 16)
    blurred = Raster(flat, [camera], small).silhouette().filter(ImageFilter.BoxBlur(small[0] / _SHADOW_WIDTH))
    return blurred.resize(size, Image.Resampling.BILINEAR)


@lru_cache(maxsize=8)
def hall(radius: float, plain: bool) -> Mesh:
    """Walls, floorboards and carpet, in pieces small enough that none reaches from behind a camera into its frame.

    The hall hides nothing, so it is drawn but never measured.
    """
    half = 2 * radius + 1.4
    if plain:
        return lathe([(half, _HEIGHT), (half, 0)], WALL, 16)
    walls = [_wall(half, number).at(-half).turned(rotation(z=90 * number)) for number in range(4)]
    edge = radius + 0.15
    carpet = [
        lathe([(outer, 0.004), (inner, 0.004)], paint, 48)
        for outer, inner, paint in ((edge, edge - 0.1, CREAM), (edge - 0.1, 0, CARPET))
    ]
    seams = [
        [(x, y, 0), (x + half / 4, y, 0), (x + half / 4, y + 0.018, 0), (x, y + 0.018, 0)]
        for x in np.linspace(-half, half, 8, endpoint=False).tolist()
        for y in np.arange(-half, half, 0.45).tolist()
    ]
    return join(*walls, join(*carpet, faces(seams, 0x87705A)).named(GROUND))


def _wall(half: float, number: int) -> Mesh:
    """Each wall has its own landmarks, by which views can be related to one another."""
    pieces = []
    for y in np.linspace(-half, half, 17)[1::2].tolist():
        pieces += [panel(half / 4, _HEIGHT - 0.16, (0, y, 0.16), WALL), panel(half / 4, 0.16, (0, y, 0), CREAM)]
    landmarks = ((_window, _window, _window), (_painting, door, _painting), (_window, clock, _window), (door, _board))
    spots = np.linspace(-half, half, len(landmarks[number]) + 2)[1:-1].tolist()
    return join(*pieces, *(landmark().at(y=y) for landmark, y in zip(landmarks[number], spots, strict=True)))


def _window() -> Mesh:
    panes = [panel(0.85, 0.62, (0.04, y, z), 0xBFE0F5) for y in (-0.46, 0.46) for z in (0.98, 1.67)]
    return join(panel(1.95, 1.48, (0.02, 0, 0.9), 0xFFFFFF), *panes)


def door() -> Mesh:
    frame, leaf = panel(1.2, 2.25, (0.02, 0, 0), CREAM), panel(1.0, 2.15, (0.04, 0, 0), DARK_WOOD)
    return join(frame, leaf, panel(0.16, 0.05, (0.06, 0.34, 1.02), METAL))


def _painting() -> Mesh:
    hills = [
        [(0.06, y - 0.4, 1.26), (0.06, y + 0.4, 1.26), (0.06, y, z), (0.06, y, z)] for y, z in ((-0.2, 1.9), (0.2, 1.7))
    ]
    sky = panel(1.28, 0.83, (0.04, 0, 1.26), 0xCFDDE3)
    return join(panel(1.4, 0.95, (0.02, 0, 1.2), DARK_WOOD), sky, faces(hills, 0x7D927F))


def clock() -> Mesh:
    dial = join(lathe([(0.36, 0.02), (0.31, 0.02)], DARK, 16), lathe([(0.31, 0.02), (0, 0.02)], 0xFFFFFF, 16))
    hands = panel(0.035, 0.25, (0.04, 0, 1.85), DARK), panel(0.18, 0.035, (0.04, 0.08, 1.84), DARK)
    return join(dial.turned(rotation(y=90)).at(z=1.85), *hands)


def _board() -> Mesh:
    return join(panel(2.3, 1.25, (0.02, 0, 0.95), METAL), panel(2.2, 1.15, (0.04, 0, 1.0), 0x4C5F57))
