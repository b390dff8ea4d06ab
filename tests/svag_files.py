"""Small tracks, files and videos for the SVAG tests."""

import json

import numpy as np
from hypothesis import strategies as st
from PIL import Image

from sate_gym.svag import Track

BITS = 12


def track(frames, box=(10, 10, 20, 20), windows=None, track_id=1):
    frames = list(frames)
    return Track.from_frames(track_id, frames, [box] * len(frames), windows)


@st.composite
def scenes(draw, most=12, length=14):
    """True and predicted tracks. On a coarse grid, boxes coincide, tie and land exactly on thresholds."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    grid, room = draw(st.sampled_from([None, 1, 5])), draw(st.sampled_from([10, 40, 200]))

    def make(number, boxes, true):
        frames = np.flatnonzero(rng.random(length) < rng.choice([0, 0.3, 0.8, 1], p=[0.05, 0.35, 0.4, 0.2])) + 1
        boxes = np.abs(boxes if grid is None else (boxes / grid).round() * grid)
        count = rng.integers(1, 4 if true else 13)
        ends = np.sort(rng.integers(1, length + 1, (count, 2)))
        windows = ends if true else np.column_stack([ends, rng.integers(1, 6, count) / 5])
        return Track.from_frames(number, frames, boxes[frames - 1], windows)

    paths = [
        np.r_[rng.uniform(0, room, 2), rng.uniform(2, 25, 2)] + rng.normal(0, 1, (length, 4))
        for _ in range(draw(st.integers(1, most)))
    ]
    guesses = [
        paths[rng.integers(len(paths))] + rng.normal(0, rng.choice([0, 1, 4]), (length, 4))
        for _ in range(draw(st.integers(0, most + 2)))
    ]
    return [make(i, path, True) for i, path in enumerate(paths)], [make(i, g, False) for i, g in enumerate(guesses)]


def track_record(first=2, last=4, length=6, track_id=1, predicted=False, **changes):
    spatial = [[10, 10, 20, 20] if first <= frame <= last else None for frame in range(1, length + 1)]
    temporal = [[first - 1, last, 0.9]] if predicted else [[first, last]]
    return {"track_id": track_id, "spatial": spatial, "temporal": temporal, **changes}


def query_record(query_id=1, tracks=(), length=6, video="clip", **changes):
    names = {"query_id": query_id, "query": f"A dog does trick {query_id}", "video_id": 1, "video_name": video}
    return {**names, "video_length": length, "tracks": list(tracks), **changes}


def write_file(path, *queries, **datasets):
    datasets = datasets or {"OVIS": queries}
    path.write_text(json.dumps({"datasets": [{"name": name, "queries": rows} for name, rows in datasets.items()]}))
    return path


def numbered_frame(number, size=(192, 108)):
    """A picture whose top half spells its number in binary, above a pattern that moves."""
    pixels = np.zeros((size[1], size[0], 3), np.uint8)
    bits = (number >> (np.arange(size[0]) * BITS // size[0])) & 1
    pixels[: size[1] // 2] = (255 * bits)[:, None]
    pixels[size[1] // 2 :] = ((np.arange(size[0]) + 2 * number) * 4 % 256)[:, None]
    return pixels


def number_of(pixels):
    height, width = pixels.shape[:2]
    return sum(int(pixels[height // 4, int((bit + 0.5) * width / BITS), 1] > 127) << bit for bit in range(BITS))


def write_frames(folder, names, size=(192, 108)):
    folder.mkdir(parents=True)
    for number, name in enumerate(names, 1):
        Image.fromarray(numbered_frame(number, size)).save(folder / name)


def write_video(path, length, codec="libx264", options=None, stamp=lambda number: number - 1, rotation=0, **flips):
    import av

    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=25, options=options or {})
        stream.width, stream.height, stream.thread_count = 192, 108, 1
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if rotation or flips:
            stream.set_display_rotation(rotation, **flips)
        for number in range(1, length + 1):
            frame = av.VideoFrame.from_ndarray(numbered_frame(number))
            frame.pts = stamp(number)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_json(path, value):
    path.write_text(json.dumps(value))
    return path


def row(query_id, video, text, ids, start, end):
    """One of the annotation rows that the benchmark's authors publish."""
    return {
        "Video": video,
        "QID": str(query_id),
        "Language Query": text,
        "IDs": ids,
        "Start": str(start),
        "End": str(end),
    }


ROWS = [
    row(1, "MOT17-02", "A man waves, twice", "7", 2, 3),
    row(1, "MOT17-02", "A man waves, twice", "3", 1, 4),
    row(2, "MOT17-02", "A man sits down", "3,9", 5, 5),
    row(1, "MOT17-02", "A man waves, twice", "7", 6, 8),
    row(3, "MOT17-04", "A woman is waving", "1", 1, 12),
]


def write_lengths(folder, **videos):
    return [write_json(folder / "info.json", [{"file_name": name, "length": n} for name, n in videos.items()])]


def windows_by_id(query):
    return {track.track_id: track.frame_windows[:, :2].tolist() for track in query.tracks}


def write_lines(path, *lines):
    keys = ("qid", "pred_relevant_windows", "track_id")
    path.write_text("\n".join(json.dumps(dict(zip(keys, line, strict=False))) for line in lines))
    return path
