"""Say what an SVAG file holds, and what is missing or damaged in it and its videos."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from sate_gym.core.errors import DataError
from sate_gym.svag.annotations import converting_command, read_annotations, read_lengths
from sate_gym.svag.opening import FileSource
from sate_gym.svag.recognising import file_kind
from sate_gym.svag.records import Query


def check_svag(path: Path, videos: Path | None, decode: bool) -> str:
    """Describe a sound file, or raise `DataError`. With `videos` and `decode`, every frame is decoded too."""
    if (kind := file_kind(path)) == "video info":
        return f"{path}: the lengths of {len(read_lengths([path])):,} videos, for `sate-gym data svag --video-info`"
    source = None if videos is None else FileSource(path, videos)
    queries = read_annotations(path) if source is None else source.listed
    one_each = list({(query.dataset, query.video_name): query for query in queries}.values())
    if source is not None and decode:
        pool = ThreadPoolExecutor(4)
        try:
            if faults := [fault for fault in pool.map(partial(_fault, source), one_each) if fault]:
                raise DataError(f"{videos}: holds damaged videos.", faults)
        finally:
            pool.shutdown(cancel_futures=True)
    labelled = sum(query.has_boxes for query in queries)
    text = f"{path}: {len(queries):,} queries, {labelled:,} of them with boxes, about {len(one_each):,} videos"
    if source is None:
        text += " (not looked for: give --videos)"
    if kind in ("rows", "lines"):
        text += ".\n`eval`, `score` and `submit` take this file as it is. To train or to score boxes, convert it:\n  "
        text += converting_command(path, videos)
    return text


def _fault(source: FileSource, query: Query) -> str:
    try:
        with closing(source.open_video(query)) as video:
            for number in range(1, query.video_length + 1):
                video.frame(number, (16, 16))
    except DataError as error:
        return str(error)
    return ""
