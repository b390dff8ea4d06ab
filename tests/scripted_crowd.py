"""A crowd of small figures whose colours tell what they are doing, and a model that reads just that from its crops."""

import json
import re
from itertools import groupby, product

import av
import numpy as np

from sate_agents import ChatModel, Reply, Usage
from sate_agents.chat import rough_tokens

WIDTH, HEIGHT, LANE, SPEED = 22, 50, 54, 3
VERBS = "carries lifts drops opens points-at looks-at swings hugs pulls pushes folds shakes holds passes taps waves"
THINGS = "bag phone umbrella suitcase bottle scarf ticket map hat jacket box camera book flag cup stroller"
ACTIONS = [None, *(f"{verb.replace('-', ' ')} a {thing}" for verb, thing in product(VERBS.split(), THINGS.split()))]
"""By their code. A figure's upper half shows the code's high four bits, and its lower half the low four."""
LEVELS = np.array([30, 90, 150, 210])


def write_crowd(folder, size, length, people, queries, most_referents, seed=0):
    """`crowd.mp4`, `tracks/crowd.txt` and the annotations, whose path is returned. People walk in lanes, unhidden."""
    rng, lanes, life = np.random.default_rng(seed), size[1] // LANE, (size[0] - WIDTH) // SPEED
    starts = np.linspace(40 - life, length - 40, -(-people // lanes)).astype(int)
    boxes, doing = [], []
    for person in range(people):
        lane, start = person % lanes, starts[person // lanes]
        frames = np.arange(max(1, start), min(length, start + life) + 1)
        across = (frames - start) * SPEED
        lefts = size[0] - WIDTH - across if lane % 2 else across
        boxes.append({int(f): [int(x), lane * LANE + 2, WIDTH, HEIGHT] for f, x in zip(frames, lefts, strict=True)})
        doing.append(dict.fromkeys(boxes[-1], 0))
    records = []
    for number, code in enumerate(rng.choice(np.arange(1, 256), queries, replace=False).tolist(), 1):
        wanted, tracks = most_referents if number == 1 else min(most_referents, 1 + int(rng.lognormal(1, 1.1))), []
        for person in rng.permutation(people).tolist():
            free = max(
                (list(run) for acts, run in groupby(doing[person], doing[person].get) if not acts), key=len, default=[]
            )
            span = min(len(free), max(15, int(rng.lognormal(np.log(life / 5), 0.7))))
            if len(tracks) < wanted and span >= 15:
                window = free[(first := rng.integers(len(free) - span + 1)) : first + span]
                doing[person] |= dict.fromkeys(window, code)
                spatial = [None] * length
                spatial[window[0] - 1 : window[-1]] = [boxes[person][frame] for frame in window]
                tracks.append({"track_id": person + 1, "spatial": spatial, "temporal": [[window[0], window[-1]]]})
        video = {"video_id": 1, "video_name": "crowd", "video_length": length}
        records.append({"query_id": number, "query": f"A person {ACTIONS[code]}", **video, "tracks": tracks})
    (folder / "tracks").mkdir(parents=True)
    rows = (f"{f},{p},{','.join(map(str, box))},1\n" for p, own in enumerate(boxes, 1) for f, box in own.items())
    (folder / "tracks/crowd.txt").write_text("".join(rows))
    (folder / "truth.json").write_text(json.dumps({"datasets": [{"name": "MOT20", "queries": records}]}))
    _film(folder / "crowd.mp4", size, length, boxes, doing)
    return folder / "truth.json"


def _film(path, size, length, boxes, doing):
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", 25, {"preset": "ultrafast", "crf": "14"})
        (stream.width, stream.height), stream.pix_fmt = size, "yuv420p"
        for frame in range(1, length + 1):
            picture = np.full((size[1], size[0], 3), 120, np.uint8)
            for own, codes in zip(boxes, doing, strict=True):
                if frame in own:
                    left, top, _, _ = own[frame]
                    for half, bits in enumerate(divmod(codes[frame], 16)):
                        rows = slice(top + half * HEIGHT // 2, top + (half + 1) * HEIGHT // 2)
                        picture[rows, left : left + WIDTH] = (*LEVELS[list(divmod(bits, 4))], 60)
            file.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        file.mux(stream.encode())


def action_in(crop):
    """A crop has its figure in the middle."""
    code = 0
    for share in (0.32, 0.68):
        for value in crop[round(share * len(crop)), crop.shape[1] // 2, :2]:
            code = 4 * code + int(abs(LEVELS - value).argmin())
    return ACTIONS[code]


def crops_in(strip):
    gaps = (strip[len(strip) // 2] == 255).all(axis=1)
    runs = (list(run) for gap, run in groupby(range(len(gaps)), gaps.__getitem__) if not gap)
    return [strip[:, run[0] : run[-1] + 1] for run in runs]


class Onlooker(ChatModel):
    """Is right about the crops that it is shown, and knows nothing else. It counts tokens as `--estimate` does."""

    def __init__(self):
        self.calls = []

    def reply(self, request):
        message = request.messages[-1]
        pictures, asked = [picture.pixels for picture in message.pictures[1:]], re.search("Action: (.*)", message.text)
        self.calls.append("confirm" if asked else "describe")
        usage = Usage(rough_tokens(request.messages), 20, 0, 1)
        if not asked:
            seen = [dict.fromkeys(filter(None, map(action_in, crops_in(strip)))) for strip in pictures]
            lines = [
                f"Span {n}: Somebody walks on." + "".join(f" Somebody {a}." for a in own)
                for n, own in enumerate(seen, 1)
            ]
            return Reply("\n".join(lines), usage=usage)
        frames = map(int, re.findall(r"Frame (\d+)", message.text))
        acting = {
            frame: asked[1] == f"A person {action_in(crop)}" for frame, crop in zip(frames, pictures, strict=True)
        }
        if request.letters:
            share = sum(acting.values()) / len(acting)
            return Reply("BA"[share >= 0.5], usage=usage, probabilities={"A": share, "B": 1 - share})
        runs = [list(run) for acts, run in groupby(acting, acting.get) if acts]
        return Reply(json.dumps({"score": int(bool(runs)), "windows": [[r[0], r[-1]] for r in runs]}), usage=usage)
