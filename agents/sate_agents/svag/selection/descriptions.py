"""Have the chat model describe every span once for a video, and rank spans by how like the query that is."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import sparse

from sate_agents.chat import Message, Picture, Reply, Request
from sate_agents.policy import check_not_stopped
from sate_agents.svag.prompts import TEMPLATES, filled_in
from sate_agents.svag.ranking import Gallery, Ranker, Span
from sate_agents.svag.replies.loose_json import values_in
from sate_agents.svag.selection.judge import Journal
from sate_agents.svag.settings import DescriptionSettings
from sate_agents.svag.tracking.cache import digest_of, entry_lock
from sate_agents.template import IMAGES, Template
from sate_gym.core.errors import DataError
from sate_gym.core.files import LockHeld, write_bytes
from sate_gym.core.reasoning import without_reasoning

if TYPE_CHECKING:
    from sate_agents.svag.pretrained import Encoder

SPANS_PER_CALL = 7
"""With the scene, that makes the eight pictures that a server is often limited to."""
SENTENCES_PER_ENTRY = 1024
MAX_SENTENCES, MAX_SENTENCE, MAX_REPLY = 16, 400, 100_000
_GAP = 4
_NUMBERED = re.compile(r"\W{0,6}(?:(?:span|strip)[ _#]{0,2}(\d{1,3})\b|(\d{1,3})(?:[:.)]|$))\W{0,6}(.*)", re.I | re.S)


class Describer:
    """Asks for descriptions, and keeps each reply in the cache. `model` is all that tells its model from others."""

    def __init__(
        self, settings: DescriptionSettings, encoder: "Encoder | None", model: Mapping[str, Any], blind: bool
    ) -> None:
        path = Path(settings.describe_prompt or TEMPLATES / "describing.jinja").expanduser()
        self._template = Template(path, TEMPLATES, "A template is Jinja: write {{ images }} where the pictures go.")
        if not self._template.render("user", {"images": IMAGES, "spans": 1}):
            raise DataError(f"{path}: has no user's message. Write one, with {{{{ images }}}} where the pictures go.")
        self._encoder, self._blind = encoder, blind
        self._key = {**model, "prompt": self._template.fingerprint, "blind": blind}
        self.settings = {"describe_prompt_fingerprint": self._template.fingerprint, "text_encoder": None}
        if encoder is not None:
            self.settings |= {f"text_encoder_{name}": value for name, value in encoder.identity.items()}
            self.settings["text_encoder"] = self.settings.pop("text_encoder_name")

    def describe(self, gallery: Gallery, seed: int, journal: Journal) -> "DescriptionRanker":
        """Ask for what is not in the cache, and return the video's ranker.

        Episodes in flight, in this process or others, each take the calls that nobody else has, and pay for those.
        """
        done = gallery.once(f"described {seed}", list[bool])
        todo = [] if done else self.missing(gallery, seed)
        while todo:
            for start in range(0, len(todo), journal.batch):
                self._ask(gallery, todo[start : start + journal.batch], seed, journal)
            if todo := [spans for spans in todo if not self._path(gallery, seed, spans).exists()]:
                gallery.stop.wait(0.2)
                check_not_stopped(gallery.stop)
        done[:] = [True]
        return gallery.once("descriptions", partial(self._ranker, gallery, seed))

    def missing(self, gallery: Gallery, seed: int) -> list[Sequence[Span]]:
        """The spans of each call that has yet to be made."""
        return [spans for spans in _calls(gallery) if _kept(self._path(gallery, seed, spans)) is None]

    def messages(self, shown: Sequence[tuple[str, Picture]]) -> list[Message]:
        """The question about a scene and the strips of some spans."""
        return filled_in(self._template, {"images": IMAGES, "spans": len(shown) - 1}, shown, self._blind)

    def _ask(self, gallery: Gallery, calls: Sequence[Sequence[Span]], seed: int, journal: Journal) -> None:
        with ExitStack() as held:
            paths, requests = [], []
            for spans in calls:
                with suppress(LockHeld):
                    if _kept(path := self._path(gallery, seed, spans)) is None:
                        held.enter_context(entry_lock(path, gallery.stop, busy="Another episode is asking."))
                        if _kept(path) is None:
                            paths.append(path)
                            requests.append(self._request(gallery, spans, seed))
            for place, reply in journal.ask_for_the_video(requests):
                text = "" if reply.status == "refused" else reply.text.encode(errors="replace").decode()
                write_bytes(paths[place], msgspec.json.encode(Reply(text, status=reply.status, usage=reply.usage)))

    def _request(self, gallery: Gallery, spans: Sequence[Span], seed: int) -> Request:
        candidate = spans[0].candidate
        scene = gallery.scene(candidate, np.concatenate([span.frames for span in spans]).tolist())
        pictures = [("The scene", Picture(np.asarray(scene)))]
        for number, span in enumerate(spans, 1):
            start, end = (gallery.position(candidate, frame) for frame in span.frames[[0, -1]])
            strip = _side_by_side(gallery.crops(candidate, span.frames.tolist()))
            pictures.append((f"Span {number}, from {start} to {end}", Picture(np.asarray(strip))))
        own_seed = int(np.random.default_rng([seed, candidate, spans[0].first]).integers(2**31))
        return Request(self.messages(pictures), "", own_seed, stop=gallery.stop)

    def _path(self, gallery: Gallery, seed: int, spans: Sequence[Span]) -> Path:
        folder = digest_of({**self._key, "gallery": gallery.name, "seed": seed})
        name = f"{gallery.tracks[spans[0].candidate].track_id}_{spans[0].first}-{spans[-1].last}.json"
        return gallery.store.folder / "descriptions" / folder / name

    def _ranker(self, gallery: Gallery, seed: int) -> "DescriptionRanker":
        described = []
        for spans in _calls(gallery):
            reply = _kept(self._path(gallery, seed, spans)) or Reply("")
            described += read_descriptions(reply.text, len(spans))
        return DescriptionRanker(described, self._encoder, gallery)


class DescriptionRanker(Ranker):
    """Ranks one video's spans by the sentences that describe each.

    An encoder knows that to stroll is to walk, but hardly tells left from right. Words do, so both count alike.
    """

    def __init__(self, described: Sequence[Sequence[str]], encoder: "Encoder | None", gallery: Gallery) -> None:
        places: dict[str, int] = {}
        pairs = [(span, places.setdefault(text, len(places))) for span, own in enumerate(described) for text in own]
        self._spans, self._sentences = np.array(pairs, np.int64).reshape(-1, 2).T
        self.undescribed = len(gallery.tracks) - len({gallery.spans[span].candidate for span, _ in pairs})
        """How many candidates have no readable description."""
        sentences, self._encoder = list(places), encoder
        self._columns: dict[str, int] = {}
        cells = [
            (row, self._columns.setdefault(stem, len(self._columns)))
            for row, sentence in enumerate(sentences)
            for stem in _stems(sentence)
        ]
        rows, columns = np.array(cells, np.int64).reshape(-1, 2).T
        self._rarity = np.log((1 + len(sentences)) / (0.5 + np.bincount(columns, minlength=len(self._columns))))
        weights = self._rarity[columns] / np.sqrt(np.bincount(rows, self._rarity[columns] ** 2))[rows]
        self._words = sparse.csr_array((weights, (rows, columns)), shape=(len(sentences), len(self._columns)))
        self._vectors = _encoded(sentences, encoder, gallery) if encoder and sentences else None

    def scores(self, query: str, gallery: Gallery) -> NDArray[np.float64]:
        """That of each span's likeliest sentence, from −1 to 1. A span that has none gets the lowest."""
        wanted = np.zeros(len(self._columns))
        known = [self._columns[stem] for stem in _stems(query) if stem in self._columns]
        wanted[known] = self._rarity[known]
        similarity = self._words @ (wanted / max(1e-9, float(np.linalg.norm(wanted))))
        if self._encoder is not None and self._vectors is not None:
            similarity = (similarity + self._vectors @ _encoded([query], self._encoder, gallery)[0]) / 2
        scores = np.full(len(gallery.spans), similarity.min(initial=0) - 0.01)
        np.maximum.at(scores, self._spans, similarity[self._sentences])
        return scores


def read_descriptions(reply: str, count: int) -> list[list[str]]:
    """The sentences about each of `count` spans, from numbered lines or JSON. Any before the first number fit all.

    >>> read_descriptions("A tall man.\\nSpan 1: He walks. He waves.\\nSpan 2:\\n- He stops.", 2)
    [['A tall man.', 'He walks.', 'He waves.'], ['A tall man.', 'He stops.']]
    """
    text, number = without_reasoning(reply)[:MAX_REPLY], 0
    lines = [line for _, value in values_in(text) for line in _lines_of(value)] if "{" in text else text.splitlines()
    sentences: dict[int, list[str]] = {}
    for line in lines:
        if numbered := _NUMBERED.fullmatch(line):
            number, line = int(numbered[1] or numbered[2]), numbered[3]
        pieces = (piece.strip(" -*•`\t")[:MAX_SENTENCE] for piece in re.split(r"(?<=[.;!。])\s", line))
        sentences.setdefault(number, []).extend(piece for piece in pieces if re.search(r"\w\w", piece))
    common = sentences.get(0, [])[: MAX_SENTENCES // 2]
    return [
        list(dict.fromkeys(common + sentences.get(n, [])[:MAX_SENTENCES]))[:MAX_SENTENCES] for n in range(1, count + 1)
    ]


def _lines_of(value: Any) -> Iterator[str]:
    """Some models answer in JSON whatever they are asked for."""
    if isinstance(value, dict):
        yield from (f"Span {item:g}:" for key, item in value.items() if key == "span" and isinstance(item, float))
        for key, item in value.items():
            yield from [key] * bool(_NUMBERED.fullmatch(key))
            yield from _lines_of(item)
    elif isinstance(value, list):
        for item in value:
            yield from _lines_of(item)
    elif isinstance(value, str):
        yield value


def _calls(gallery: Gallery) -> Iterator[Sequence[Span]]:
    for start, stop in zip(gallery.starts[:-1], gallery.starts[1:], strict=True):
        for places in np.array_split(np.arange(start, stop), math.ceil((stop - start) / SPANS_PER_CALL)):
            yield gallery.spans[places[0] : places[-1] + 1]


def _kept(path: Path) -> Reply | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=Reply)
    return None


def _side_by_side(crops: Sequence[Image.Image]) -> Image.Image:
    lefts = np.cumsum([0, *(crop.width + _GAP for crop in crops)]).tolist()
    strip = Image.new("RGB", (lefts[-1] - _GAP, max(crop.height for crop in crops)), "white")
    for crop, left in zip(crops, lefts, strict=False):
        strip.paste(crop, (left, 0))
    return strip


def _encoded(sentences: Sequence[str], encoder: "Encoder", gallery: Gallery) -> NDArray[np.float32]:
    pieces = []
    for start in range(0, len(sentences), SENTENCES_PER_ENTRY):
        check_not_stopped(gallery.stop)
        some = list(sentences[start : start + SENTENCES_PER_ENTRY])
        key = {**encoder.identity, "sentences": ascii(some)}
        pieces.append(gallery.store.get("sentences", key, partial(encoder.sentences, some), gallery.stop))
    return np.concatenate(pieces, dtype=np.float32)


def _stems(sentence: str) -> list[str]:
    """A sentence's distinct words, without their English endings.

    >>> _stems("Stops, stopping; rides, riding")
    ['stop', 'rid']
    """
    bare = (re.sub(r"(?<=\w{3})(?:ing|ed|es|e|s)$", "", word) for word in re.findall(r"\w{1,40}", sentence.lower()))
    return list(dict.fromkeys(re.sub(r"(\w)\1$", r"\1", word) for word in bare))
