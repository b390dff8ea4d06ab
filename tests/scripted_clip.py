"""A small clip of coloured blocks, and chat models that know it only through what they are sent."""

import json
import re
from itertools import groupby

import numpy as np
from PIL import Image

from sate_agents import ChatModel, Reply, Usage, evaluate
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
    """Knows a candidate by the places in its crops' headings, and says rightly in which of them it does the action.

    It is told no ids, and says nothing of frames that it was not shown. A candidate is a referent if, over the frames
    shown of that referent's action, their middles are on average within `reach` of the referent's size.
    """

    def __init__(self, annotations, video_size, reach=0.2):
        self._queries, self._size, self._reach = read_queries(annotations), np.array(video_size), reach
        self.calls = 0

    def reply(self, request):
        self.calls += 1
        text = request.messages[-1].text
        headings = np.array(re.findall(r"Frame (\d+), (-?\d+)% across, (-?\d+)% down", text), int)
        middles = dict(zip(headings[:, 0].tolist(), headings[:, 1:] / 100 * self._size, strict=True))
        best, acting, sentence = self._reach, [], re.search(r"Action: (.*)", text)[1]
        for track in (track for query in self._queries if query.text == sentence for track in query.tracks):
            boxes = {frame: box for frame in middles if (box := track.box_at(frame)) is not None}
            offsets = [np.abs((middles[f] - box[:2]) / box[2:] - 0.5).max() for f, box in boxes.items()]
            if offsets and np.mean(offsets) <= best:
                best, acting = np.mean(offsets), list(boxes)
        usage = Usage(100 * len(middles), 10, 0, 1)
        if request.letters:
            share = len(acting) / len(middles)
            return Reply("BA"[share > 0.5], usage=usage, probabilities={"A": share, "B": 1 - share})
        runs = [list(run) for acts, run in groupby(middles, acting.__contains__) if acts]
        verdict = {"score": 0.9 if acting else 0.2, "windows": [[run[0], run[-1]] for run in runs]}
        return Reply(json.dumps(verdict), usage=usage)
