"""Find objects in frames with a transformers detector, of fixed classes or open vocabulary."""

import difflib
import math
import os
import threading
from functools import cached_property
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from sate_agents.models.local.checkpoint import revision_of
from sate_agents.svag.pretrained import explained, load_model
from sate_agents.svag.settings import DetectorSettings
from sate_agents.svag.store import Table
from sate_gym.core.errors import SettingError, quoted, require
from sate_gym.core.images import Pixels

ACTORS = (
    *("person", "bird", "cat", "dog", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe", "poultry"),
    *("giant panda", "lizard", "parrot", "monkey", "rabbit", "tiger", "fish", "turtle"),
    *("bicycle", "motorcycle", "airplane", "boat", "car", "bus", "truck", "train"),
)
"""The default classes: the people, animals and vehicles of COCO and OVIS. A bench does no action."""

_THRESHOLDS = {"detr": 0.97, "yolos": 0.95, "owlvit": 0.08, "owlv2": 0.2}
"""Families are not calibrated alike: DETR's scores crowd near 1, and OWL-ViT gives a plain pedestrian about 0.1."""
_SPELLINGS = {"motorbike": "motorcycle", "aeroplane": "airplane"}


class Detector:
    """Its weights are loaded at first use, so a run that finds its tracks cached never loads them."""

    def __init__(self, settings: DetectorSettings) -> None:
        self._name, self._settings = os.path.expanduser(settings.detector), settings  # noqa: PTH111 (may be a Hub name)
        self._lock, self._subject = threading.Lock(), f"The detector {settings.detector}"
        with explained(self._subject):
            self._architecture = transformers.AutoConfig.from_pretrained(self._name)
            revision = revision_of(self._name)
        kind = type(self._architecture)
        self.open_vocabulary = kind in transformers.MODEL_FOR_ZERO_SHOT_OBJECT_DETECTION_MAPPING
        if not self.open_vocabulary and kind not in transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING:
            raise SettingError(f"{settings.detector} is a {kind.model_type} model, which does not detect objects.")
        if self.open_vocabulary and settings.detector_size is not None:
            raise SettingError("An open-vocabulary detector works at its own size. Leave detector_size out.")
        asked = [name.strip().lower() for name in settings.detector_classes or () if name.strip()]
        self._phrases = (asked or list(ACTORS)) if self.open_vocabulary else None
        if self._phrases == ["all"]:
            raise SettingError("An open-vocabulary detector needs names, as in --set detector_classes=person,dog.")
        self.classes = None if self.open_vocabulary else self._classes(asked)
        """The names of the classes to keep, by the numbers that `detect` gives. None for all."""
        if self._phrases and kind.model_type.startswith("owl"):  # as they were trained; a bare noun scores far lower
            self._phrases = [f"a photo of a {phrase}" for phrase in self._phrases]
        usual = _THRESHOLDS.get(kind.model_type, 0.3 if self.open_vocabulary else 0.5)
        self.threshold = settings.detector_threshold or usual
        """The score that starts a track. Doubtful detections are kept too, as they can carry one on."""
        self._floor = min(0.1, usual / 3, self.threshold)
        self.identity = {
            "revision": revision,
            "size": settings.detector_size,
            "phrases": self._phrases,
            "floor": self._floor,
        }
        """All that decides what `detect` gives."""

    def detect(self, frame: Pixels) -> Table:
        """Rows of left, top, right, bottom, score and class, in the frame's pixels."""
        with self._lock, torch.inference_mode():
            processor, model = self._loaded
            with explained(
                self._subject, "cannot be run. Check detector_size and detector_classes, or free some memory"
            ):
                find = self._find_phrases if self._phrases else self._find_classes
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
        if (side := self._settings.detector_size) and processor.size.get("height"):  # trained on squares, as RT-DETR is
            resizing["size"] = {"height": side, "width": side}
        elif side:
            longest = math.ceil(side * max(image.size) / min(image.size))
            resizing["size"] = {"shortest_edge": side, "longest_edge": longest}
        inputs = processor(images=[image], return_tensors="pt", **resizing).to(model.device)
        (found,) = processor.post_process_object_detection(
            model(**inputs), threshold=self._floor, target_sizes=[image.size[::-1]]
        )
        return [found["boxes"], found["scores"], found["labels"]]

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        if getattr(getattr(self._architecture, "backbone_config", None), "model_type", "") == "timm_backbone":
            require("timm", "track")
        loader: Any = transformers.AutoModelForObjectDetection
        if self.open_vocabulary:
            loader = transformers.AutoModelForZeroShotObjectDetection
        with explained(self._subject):
            return transformers.AutoProcessor.from_pretrained(self._name), load_model(
                loader, self._name, self._settings.device
            )

    def _classes(self, asked: list[str]) -> dict[int, str] | None:
        if asked == ["all"]:
            return None
        labels = {int(number): name.lower() for number, name in self._architecture.id2label.items()}
        known = {*labels.values(), *(_SPELLINGS.get(name, name) for name in labels.values())}
        for name in (name for name in asked if name not in known):
            close = difflib.get_close_matches(name, sorted(known), 3, 0)
            raise SettingError(
                f"{self._settings.detector} has no class {quoted(name)}. Choose one that it has, such as "
                f"{', '.join(close)}, or an open-vocabulary detector."
            )
        wanted = set(asked or ACTORS)
        return {number: name for number, name in labels.items() if {name, _SPELLINGS.get(name)} & wanted} or None
