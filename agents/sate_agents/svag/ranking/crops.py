"""Close crops of a video's candidates, cut in one pass and kept in a file, so that no query decodes the video again."""

import io
import sqlite3
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sate_agents.policy import EpisodeFailure, check_not_stopped
from sate_agents.svag.store import holding
from sate_gym.core.files import replacing
from sate_gym.core.images import Size, fitted_box
from sate_gym.core.video import Video
from sate_gym.svag.records import Track

CONTEXT = (0.25, 0.125)
"""What a crop adds at each side and at each end of a box, as shares of the box's longer side."""
SCENE = -1
"""The number under which a small copy of the whole frame is kept. Candidates count from 0."""
SCENE_SIDE = 448
_QUALITY = 85


def crop_region(box: NDArray[np.float64], video_size: Size) -> tuple[tuple[int, int, int, int], tuple[float, ...]]:
    """The corners of a box's crop, and of the box within it. The object is in the middle, even at the frame's edge."""
    x, y, width, height = box.tolist()
    left, right = (min(max(side, 0.0), video_size[0]) for side in (x, x + width))
    top, bottom = (min(max(side, 0.0), video_size[1]) for side in (y, y + height))
    across, down = (max(4.0, share * max(right - left, bottom - top)) for share in CONTEXT)
    region = round(left - across), round(top - down), round(right + across), round(bottom + down)
    return region, (left - region[0], top - region[1], right - region[0], bottom - region[1])


class CropFile:
    """JPEG crops by candidate number and frame, in SQLite. It is written whole at first use, and then only read."""

    def __init__(self, path: Path, tracks: Sequence[Track], frames: Sequence[NDArray[np.int64]], side: int) -> None:
        self._path, self._tracks, self._frames, self._side = path, tracks, frames, side

    def make(self, open_video: Callable[[], Video], stop: threading.Event) -> None:
        if self._path.exists():
            return
        with holding(self._path, stop):
            if not self._path.exists():
                with replacing(self._path) as scratch, closing(open_video()) as video:
                    self._write(scratch, self._cut(video, stop))

    def read(self, number: int, frames: Iterable[int]) -> list[Image.Image]:
        """Crops at no more than their own size in the video."""
        # As it never changes it needs no locks, which some network file systems lack.
        address, query = f"{self._path.absolute().as_uri()}?immutable=1&mode=ro", "SELECT jpeg FROM crops WHERE id = ?"
        try:
            with closing(sqlite3.connect(address, uri=True)) as file:
                found = [file.execute(query, (_row(number, frame),)).fetchone()[0] for frame in frames]
            return [Image.open(io.BytesIO(jpeg), formats=["JPEG"]).convert("RGB") for jpeg in found]
        except (sqlite3.Error, OSError, TypeError) as error:
            with suppress(OSError):
                self._path.unlink()
            raise EpisodeFailure(f"{self._path}: was damaged or removed ({error}), and will be made again.") from error

    def _cut(self, video: Video, stop: threading.Event) -> Iterator[tuple[int, bytes]]:
        present = defaultdict(list)
        for number, frames in enumerate(self._frames):
            for frame in frames.tolist():
                present[frame].append(number)
        for frame in sorted(present):
            check_not_stopped(stop)
            image = Image.fromarray(video.frame(frame, video.size))
            yield _row(SCENE, frame), _jpeg(image, SCENE_SIDE)
            for number in present[frame]:
                track = self._tracks[number]
                region, _ = crop_region(track.boxes[track.frames.searchsorted(frame)], video.size)
                yield _row(number, frame), _jpeg(image.crop(region), self._side)

    @staticmethod
    def _write(path: Path, rows: Iterable[tuple[int, bytes]]) -> None:
        try:
            with closing(sqlite3.connect(f"{path.absolute().as_uri()}?nolock=1", uri=True)) as file:
                file.executescript("PRAGMA journal_mode = OFF; CREATE TABLE crops (id INTEGER PRIMARY KEY, jpeg BLOB)")
                file.executemany("INSERT INTO crops VALUES (?, ?)", rows)
                file.commit()
        except sqlite3.OperationalError as error:  # which is how it reports a full disk
            raise OSError(0, str(error)) from error


def _row(number: int, frame: int) -> int:
    """Rising in the order in which crops are cut, so that the file is written from start to end."""
    return (int(frame) << 32) + number - SCENE


def _jpeg(image: Image.Image, side: int) -> bytes:
    if max(image.size) > side:
        image = image.resize(fitted_box(image.size, (side, side))[2:], Image.Resampling.BICUBIC, reducing_gap=2)
    image.save(file := io.BytesIO(), "JPEG", quality=_QUALITY)
    return file.getvalue()
