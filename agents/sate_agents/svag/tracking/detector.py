"""Find objects in a frame with a transformers detector, in overlapping tiles too where a crowd is too much for it."""

import difflib
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from PIL import Image

from sate_agents.models.local.devices import cpu_has_bfloat16
from sate_agents.svag.pretrained import Pretrained
from sate_agents.svag.settings import DETR, TrackerSettings
from sate_agents.svag.tracking.cache import Table
from sate_gym.core.errors import SettingError, quoted, require
from sate_gym.core.images import Pixels, Size

ACTORS = (
    *("person", "bird", "cat", "dog", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe", "poultry"),
    *("giant panda", "lizard", "parrot", "monkey", "rabbit", "tiger", "fish", "turtle"),
    *("bicycle", "motorcycle", "airplane", "boat", "car", "bus", "truck", "train"),
)
"""The default classes: the people, animals and vehicles of COCO and OVIS. A bench does no action."""
BEYOND_COCO = {
    "giant panda": "panda",
    "lizard": "lizard|komodo|chameleon|iguana|gecko",
    "monkey": "monkey|ape|baboon|chimp|chimpanzee|gorilla|macaque",
    "rabbit": "rabbit|bunny|bunnies|hare",
    "tiger": "tiger|tigress|lion",
    "fish": r"\w*fish|shark",
    "turtle": "turtle|tortoise",
}
"""OVIS's animals that are like none of COCO's, with the English words for them. Its poultry and parrots are birds."""
OVERLAP = 0.25
"""The share of a tile's side that it has in common with its neighbour."""
EDGE = 0.01
"""A box within this share of a tile from its inner edge may be of an object that the edge cuts."""
SAME_OBJECT_IOU = 0.5

_THRESHOLDS = {"detr": 0.97, "yolos": 0.95, "owlvit": 0.08, "owlv2": 0.2}
"""Families are not calibrated alike: DETR's scores crowd near 1, and OWL-ViT gives a plain pedestrian about 0.1."""
_SPELLINGS = {"motorbike": "motorcycle", "aeroplane": "airplane"}


class Detector:
    """A detector of fixed classes or open vocabulary."""

    def __init__(self, settings: TrackerSettings) -> None:
        self._settings, self._pretrained = settings, Pretrained("detector", settings.detector, settings.device)
        kind = type(self._pretrained.architecture)
        open_vocabulary = kind in transformers.MODEL_FOR_ZERO_SHOT_OBJECT_DETECTION_MAPPING
        if not open_vocabulary and kind not in transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING:
            raise SettingError(f"{settings.detector} is a {kind.model_type} model, which does not detect objects.")
        if open_vocabulary and settings.detector_size is not None:
            raise SettingError("An open-vocabulary detector works at its own size. Leave detector_size out.")
        asked = [name.strip().lower() for name in settings.detector_classes or () if name.strip()]
        self._phrases = (asked or list(ACTORS)) if open_vocabulary else None
        if self._phrases == ["all"]:
            raise SettingError("An open-vocabulary detector needs names, as in --set detector_classes=person,dog.")
        self.classes = None if open_vocabulary else self._classes(asked)
        """The names of the classes to keep, by the numbers that `detect` gives. None for all."""
        if self._phrases and kind.model_type.startswith("owl"):  # as they were trained; a bare noun scores far lower
            self._phrases = [f"a photo of a {phrase}" for phrase in self._phrases]
        usual = _THRESHOLDS.get(kind.model_type, 0.3 if open_vocabulary else 0.5)
        self.threshold = settings.detector_threshold or usual
        """The score that starts a track. Doubtful detections are kept too, as they can carry one on."""
        self._side = settings.detector_size or (600 if settings.detector == DETR else None)
        self._floor = min(0.1, usual / 3, self.threshold)
        self.identity = {
            "revision": self._pretrained.revision,
            "size": self._side,
            "phrases": self._phrases,
            "floor": self._floor,
        }
        """All that decides what `detect` gives."""

    def lacks_what_is_in(self, sentence: str) -> bool:
        """Whether a sentence names an animal that is among the default classes, but not among this detector's."""
        if self.classes is None or self._settings.detector_classes:
            return False
        lacking = [words for name, words in BEYOND_COCO.items() if name not in self.classes.values()]
        return any(re.search(rf"\b(?:{words})(?:e?s)?\b", sentence, re.I) for words in lacking)

    def detect(self, frame: Pixels) -> Table:
        """Rows of left, top, right, bottom, score and class, in the frame's pixels."""
        if (
            getattr(getattr(self._pretrained.architecture, "backbone_config", None), "model_type", "")
            == "timm_backbone"
        ):
            require("timm", "track")
        model_class: Any = transformers.AutoModelForObjectDetection
        find = self._find_classes
        if self._phrases:
            model_class, find = transformers.AutoModelForZeroShotObjectDetection, self._find_phrases
        cure = "Check detector_size and detector_classes"
        with self._pretrained.running(transformers.AutoProcessor, model_class, cure) as (processor, model):
            _hasten(model)
            columns = find(processor, model, Image.fromarray(frame))
        return np.column_stack([column.cpu().double().numpy() for column in columns])

    def _find_phrases(self, processor: Any, model: Any, image: Image.Image) -> list[torch.Tensor]:
        inputs = processor(images=[image], text=[self._phrases], return_tensors="pt").to(model.device)
        (found,) = processor.post_process_grounded_object_detection(
            model(**inputs), threshold=self._floor, target_sizes=[image.size[::-1]], text_labels=[self._phrases]
        )
        return [found["boxes"], found["scores"], torch.zeros_like(found["scores"])]

    def _find_classes(self, processor: Any, model: Any, image: Image.Image) -> list[torch.Tensor]:
        resizing = {}
        if (side := self._side) and processor.size.get("height"):  # trained on squares, as RT-DETR is
            resizing["size"] = {"height": side, "width": side}
        elif side:
            longest = math.ceil(side * max(image.size) / min(image.size))
            resizing["size"] = {"shortest_edge": side, "longest_edge": longest}
        inputs = processor(images=[image], return_tensors="pt", **resizing).to(model.device)
        (found,) = processor.post_process_object_detection(
            model(**inputs), threshold=self._floor, target_sizes=[image.size[::-1]]
        )
        return [found["boxes"], found["scores"], found["labels"]]

    def _classes(self, asked: list[str]) -> dict[int, str] | None:
        if asked == ["all"]:
            return None
        labels = {int(number): name.lower() for number, name in self._pretrained.architecture.id2label.items()}
        known = {*labels.values(), *(_SPELLINGS.get(name, name) for name in labels.values())}
        for name in (name for name in asked if name not in known):
            close = difflib.get_close_matches(name, sorted(known), 3, 0)
            raise SettingError(
                f"{self._settings.detector} has no class {quoted(name)}. Choose one that it has, such as "
                f"{', '.join(close)}, or an open-vocabulary detector."
            )
        wanted = set(asked or ACTORS)
        return {number: name for number, name in labels.items() if {name, _SPELLINGS.get(name)} & wanted} or None


def _hasten(model: Any) -> None:
    """Multiply in bfloat16 on a CPU that can. The heads stay in float32, or boxes would move in steps of 8 pixels.

    Other families refine their boxes inside the trunk, and are left as they are.
    """
    trunk = getattr(model.base_model, "vision_model", model.base_model)
    suited = model.config.model_type in ("detr", "owlvit") and model.device.type == "cpu"
    if suited and "forward" not in vars(trunk) and cpu_has_bfloat16():
        trunk.to(memory_format=torch.channels_last)
        trunk.forward = torch.autocast("cpu", torch.bfloat16)(trunk.forward)


def detect_in_tiles(detect: Callable[[Pixels], Table], frame: Pixels, across: int) -> Table:
    """What `detect` finds in the tiles, with each object once, and in the whole frame for objects that fit no tile."""
    whole = detect(frame)
    if across == 1:
        return whole
    size = frame.shape[1], frame.shape[0]
    found, fits_a_tile = [], np.zeros(len(whole), bool)
    for tile in tiles_of(size, across):
        own = detect(np.ascontiguousarray(frame[tile[1] : tile[3], tile[0] : tile[2]]))
        own[:, :4] += np.tile(tile[:2], 2)
        found.append(own[_within(own, tile, size, EDGE)])
        fits_a_tile |= _within(whole, tile, size, 3 * EDGE)  # a box that only just fits may have been dropped there
    return _without_repeats([*found, whole[~fits_a_tile]])


def tiles_of(size: Size, across: int) -> NDArray[np.int64]:
    """Rows of left, top, right and bottom: `across` tiles along the longer side, and the other side in proportion.

    >>> tiles_of((700, 300), 2).tolist()
    [[0, 0, 400, 300], [300, 0, 700, 300]]
    """
    columns, rows = (_stretches(side, max(1, round(across * side / max(size)))) for side in size)
    return np.array([(left, top, right, bottom) for top, bottom in rows for left, right in columns])


def _stretches(length: int, count: int) -> list[tuple[int, int]]:
    side = length / (count - (count - 1) * OVERLAP)
    return [(round(start), round(start + side)) for start in np.linspace(0, length - side, count)]


def _within(boxes: Table, tile: NDArray[np.int64], size: Size, margin: float) -> NDArray[np.bool_]:
    """The frame's own edges cut nothing off that another tile could see, so they do not count."""
    room = margin * (tile[2:] - tile[:2])
    low, high = np.where(tile[:2] > 0, tile[:2] + room, -np.inf), np.where(tile[2:] < size, tile[2:] - room, np.inf)
    return np.asarray(((boxes[:, :2] >= low) & (boxes[:, 2:4] <= high)).all(axis=1))


def _without_repeats(passes: list[Table]) -> Table:
    """Boxes of one pass never suppress each other, since people in a crowd really do overlap."""
    boxes, origins = np.concatenate(passes), np.repeat(np.arange(len(passes)), [len(own) for own in passes])
    order = np.argsort(-boxes[:, 4], kind="stable")
    boxes, origins, kept = boxes[order], origins[order], np.ones(len(boxes), bool)
    areas = (boxes[:, 2:4] - boxes[:, :2]).prod(axis=1)
    for place, box in enumerate(boxes):
        if kept[place]:
            shared = (np.minimum(box[2:4], boxes[:, 2:4]) - np.maximum(box[:2], boxes[:, :2])).clip(min=0).prod(axis=1)
            same = (shared > SAME_OBJECT_IOU * (areas + areas[place] - shared)) & (origins != origins[place])
            kept[place + 1 :] &= ~same[place + 1 :]
    return boxes[kept]
