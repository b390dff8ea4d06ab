"""A small clip of coloured blocks, and chat models that know it only through what they are sent."""

import json
import re

import numpy as np
from PIL import Image, ImageColor

from sate_agents import ChatModel, Reply, Usage, evaluate
from sate_agents.svag.prompts import COLOURS
from sate_gym.runs.run import Run
from sate_gym.svag import read_queries

ENV = "SVAG-Grounding-v0"
SIZE, LENGTH, FPS = (300, 180), 40, 10
BLOCKS = {1: (200, 40, 40), 2: (40, 200, 40), 3: (40, 40, 200)}
QUERIES = {"A red block slides": {1: (1, 40)}, "A block hums": {2: (11, 30), 3: (21, 40)}}


def box_of(block, frame):
    if block == 3 and frame < 16:
        return None
    return {1: [10 + 4 * frame, 12, 60, 36], 2: [230 - 3 * frame, 66, 48, 42], 3: [30 + frame, 126, 72, 45]}[block]


def write_clip(folder):
    """The frames, `truth.json` and `tracks/blocks.txt`. Returns the annotations' path."""
    (folder / "blocks").mkdir(parents=True)
    (folder / "blocks" / "seqinfo.ini").write_text(f"[Sequence]\nframeRate={FPS}\n")
    rows = []
    for frame in range(1, LENGTH + 1):
        image = Image.new("RGB", SIZE, (90, 90, 90))
        for block, colour in BLOCKS.items():
            if box := box_of(block, frame):
                image.paste(colour, (box[0], box[1], box[0] + box[2], box[1] + box[3]))
                rows.append(",".join(map(str, [frame, block, *box, 1])))
        image.save(folder / "blocks" / f"{frame:06}.png", compress_level=1)
    (folder / "tracks").mkdir()
    (folder / "tracks" / "blocks.txt").write_text("\n".join(rows))
    video = {"video_id": 1, "video_name": "blocks", "video_length": LENGTH}
    queries = [
        {"query_id": number, "query": text, **video, "tracks": [_true_track(*item) for item in referents.items()]}
        for number, (text, referents) in enumerate(QUERIES.items(), 1)
    ]
    (folder / "truth.json").write_text(json.dumps({"datasets": [{"name": "OVIS", "queries": queries}]}))
    return folder / "truth.json"


def _true_track(block, window):
    spatial = [box_of(block, frame) if window[0] <= frame <= window[1] else None for frame in range(1, LENGTH + 1)]
    return {"track_id": block, "spatial": spatial, "temporal": [window]}


def play(policy, data, out, **settings):
    """The metrics of a run, and each episode's last turn."""
    result = evaluate(policy, ENV, data, out=out, progress=False, **settings)
    return result.metrics, [episode.turns[-1] for episode in Run(out).episodes()]


def frames_of(message):
    """The pictures of a message, by the frame number in their caption."""
    numbers = map(int, re.findall(r"Frame (\d+):", message.text))
    return dict(zip(numbers, (picture.pixels for picture in message.pictures), strict=True))


def corners_of(pixels, colour):
    """Where a block is, as shares of the picture."""
    rows, columns = np.nonzero(np.abs(pixels.astype(int) - colour).sum(axis=2) < 105)
    if not len(rows):
        return None
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]) / np.tile(pixels.shape[1::-1], 2)


class Saying(ChatModel):
    """Gives these replies in turn, and then repeats the last."""

    def __init__(self, *replies):
        self.replies, self.requests = replies, []

    def reply(self, request):
        self.requests.append(request)
        reply = self.replies[min(len(self.requests), len(self.replies)) - 1]
        return reply(request) if callable(reply) else reply


class TrueJudge(ChatModel):
    """Finds each outline in the pictures, and says rightly in which of the frames shown its object does the action.

    It is told no ids, and says nothing of frames that it was not shown. An outline is a referent's if, over the frames
    shown of that referent's action, their mean IoU is at least `least_iou`.
    """

    def __init__(self, annotations, video_size, least_iou=0.7):
        self._queries, self._size, self._least_iou = read_queries(annotations), np.tile(video_size, 2), least_iou
        self.calls = 0

    def reply(self, request):
        self.calls += 1
        message = request.messages[-1]
        frames, text = frames_of(message), re.search(r"Action: (.*)", message.text)[1]
        referents = [track for query in self._queries if query.text == text for track in query.tracks]
        numbers = [1] if request.letters else re.search(r"numbers? ([\d, ]+)\.", message.text)[1].split(",")
        objects, acting = [], []
        for number, colour in zip(numbers, COLOURS, strict=False):
            outlines = {frame: self._outline(pixels, colour) for frame, pixels in frames.items()}
            acting = self._acting({frame: box for frame, box in outlines.items() if box is not None}, referents)
            runs = re.finditer("1+", "".join("01"[frame in acting] for frame in frames))
            windows = [[list(frames)[run.start()], list(frames)[run.end() - 1]] for run in runs]
            objects.append({"id": int(number), "score": 0.9 if acting else 0.2, "windows": windows})
        usage = Usage(100 * len(frames), 10, 0, 1)
        if request.letters:
            share = len(acting) / len(frames)
            return Reply("BA"[share > 0.5], usage=usage, probabilities={"A": share, "B": 1 - share})
        return Reply(json.dumps({"objects": objects}), usage=usage)

    def _outline(self, pixels, colour):
        red, green, blue = ImageColor.getrgb(colour)
        drawn = (pixels[..., 0] == red) & (pixels[..., 1] == green) & (pixels[..., 2] == blue)
        if not drawn.any():
            return None
        bottom = np.flatnonzero(drawn.any(axis=1))[-1]
        left, right = np.flatnonzero(drawn[bottom])[[0, -1]]
        top = np.flatnonzero(drawn[:, right])[0]  # the number stands above the left corner
        return np.array([left, top, right, bottom]) * self._size / np.tile(pixels.shape[1::-1], 2)

    def _acting(self, outlines, referents):
        best, acting = self._least_iou, []
        for track in referents:
            frames = [frame for frame in outlines if track.box_at(frame) is not None]
            if frames and (iou := np.mean([self._iou(outlines[f], track.box_at(f)) for f in frames])) >= best:
                best, acting = iou, frames
        return acting

    def _iou(self, outline, box):
        true = np.array([*box[:2], *(box[:2] + box[2:])]).clip(0, self._size)
        shared = (np.minimum(outline[2:], true[2:]) - np.maximum(outline[:2], true[:2])).clip(min=0).prod()
        return shared / max(1, (outline[2:] - outline[:2]).prod() + (true[2:] - true[:2]).prod() - shared)


def second_half():
    return Saying("Yes, (2, 3, 0.9)")
