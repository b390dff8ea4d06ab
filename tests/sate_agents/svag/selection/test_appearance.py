import numpy as np
import pytest
from scripted_clip import BLOCKS, play

from sate_agents.svag.selection import ranked
from sate_agents.svag.selection.appearance import MOST_MEANT

COLOURS = ("red", "green", "blue")


class ByColour:
    """Knows colours. The red block also fits every sentence, and better than any colour does."""

    identity = {"name": "colours", "revision": None, "dtype": "float32"}  # noqa: RUF012

    def sentences(self, texts):
        return np.array([[*(colour in text for colour in COLOURS), 2] for text in texts], float)

    def pictures(self, images):
        middles = [image.getpixel((image.width // 2, image.height // 2)) for image in images]
        vectors = np.array([[*(middle == own for own in BLOCKS.values()), middle == BLOCKS[1]] for middle in middles])
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1)


@pytest.fixture(autouse=True)
def by_colour(monkeypatch):
    monkeypatch.setattr(ranked, "_encoder", lambda *_, **__: ByColour())


def answered(clip, folder, sentence, **settings):
    (folder / "truth.json").write_text(clip.read_text().replace("A red block slides", sentence))
    settings = {"tracks": clip.parent / "tracks", "videos": clip.parent, "num_frames": 1, "limit": 1} | settings
    _, (turn,) = play("track:ranked", folder / "truth.json", folder / "run", **settings)
    return turn


@pytest.mark.parametrize("block", BLOCKS)
def test_the_default_ranker_finds_who_is_described_and_not_who_fits_anything(clip, tmp_path, block):
    turn = answered(clip, tmp_path, f"A {COLOURS[block - 1]} block walks", presence_weight=0)
    assert (turn.details["ranking"][0], turn.details["selected"], len(turn.details["ranking"])) == (block, 1, 3)


def test_the_window_leaves_out_where_a_candidate_is_far_away(clip, tmp_path):
    rows = (f"{f},1,{30 + 4 * f},20,{10 if f > 20 else 2},{20 if f > 20 else 4},1\n" for f in range(1, 41))
    (tmp_path / "blocks.txt").write_text("".join(rows))
    turn = answered(clip, tmp_path, "A red block", tracks=tmp_path / "blocks.txt", crop_every=1, span_crops=10)
    assert turn.action["answer"][0]["windows"] == [[21, 40, 1]]


@pytest.mark.parametrize(("sentence", "count"), [("A person walks", 5), ("A man walks", 1), ("A person in a hat", 1)])
def test_a_sentence_that_describes_nobody_gets_several(clip, tmp_path, sentence, count):
    (tmp_path / "blocks.txt").write_text("".join(f"{f},{n},{n},170,{n},5,1\n" for n in range(1, 16) for f in (1, 2)))
    turn = answered(clip, tmp_path, sentence, tracks=tmp_path / "blocks.txt", referring_threshold=1)
    assert turn.details["selected"] == count
    assert turn.details["ranking"] == list(range(15, 0, -1))


def test_a_crowd_is_not_all_answered(clip, tmp_path):
    (tmp_path / "blocks.txt").write_text("".join(f"1,{n},9,170,{n},5,1\n" for n in range(1, 150)))
    turn = answered(clip, tmp_path, "Someone waits", tracks=tmp_path / "blocks.txt", referring_threshold=1)
    assert turn.details["selected"] == MOST_MEANT


@pytest.mark.parametrize(
    ("sentence", "seconds", "window"),
    [("A block jumps", 0.01, [21, 25]), ("A block slides", 0.01, [1, 40]), ("A block jumps", None, [1, 40])],
)
def test_a_brief_action_is_put_where_its_candidate_is_nearest(clip, tmp_path, sentence, seconds, window):
    (tmp_path / "blocks.txt").write_text("".join(f"{f},1,30,20,{50 - abs(f - 23)},20,1\n" for f in range(1, 41)))
    settings = {"tracks": tmp_path / "blocks.txt", "crop_every": 1, "span_crops": 5, "brief_seconds": seconds}
    assert answered(clip, tmp_path, sentence, **settings).action["answer"][0]["windows"] == [[*window, 1]]
