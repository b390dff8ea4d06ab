"""The settings of the policies that play SVAG."""

from typing import Annotated, Literal

from msgspec import Meta

from sate_agents.models.settings import Device
from sate_gym.core.settings import STORED, Count, Group, Location, Share

DETR = "facebook/detr-resnet-50"
SIGLIP = "google/siglip2-base-patch16-224"
USUAL_FPS = 30.0
"""Assumed for tracking and for speeds where a video does not say. No model is told it."""


class GroundingSettings(Group, frozen=True):
    """SVAG: a chat model that gives boxes and windows itself."""

    mode: Annotated[Literal["active", "boxes", "window", "instances", "given"], STORED] = "active"
    """What the model is asked for: `active` may look closer before it answers, and the others are the paper's."""
    box_format: Annotated[
        Literal["auto", "xyxy-1000", "yxyx-1000", "xyxy-pixels", "xywh-pixels", "xyxy-resized"], STORED
    ] = "auto"
    """How the model writes a box. `auto` goes by its family."""


class Timing(Group, frozen=True):
    """SVAG: how moments are named to a model."""

    time_unit: Annotated[Literal["frames", "seconds", "sampled", "sampled-from-1"], STORED] = "frames"
    """Frames are headed by their real numbers or their times; with `sampled` they have no heading and count from 0."""


class CandidateSettings(Group, frozen=True):
    """SVAG: where candidate tracks come from, and where they are kept."""

    tracks: str | None = None
    """Your own tracks: a folder, a path with `{video}` in it, or `labels`. By default a detector finds them."""
    track_cache: str | None = None
    """The folder for all that is computed once for a video. By default, `~/.cache/sate-gym/tracks`."""


class TrackerSettings(Device, frozen=True):
    """SVAG: the detector that proposes objects, and how its detections become tracks."""

    detector: str = DETR
    """The name or folder of a transformers detector, of fixed classes or open vocabulary."""
    open_detector: str | None = "google/owlvit-base-patch32"
    """It takes over for a sentence about one of OVIS's animals that `detector` lacks, unless classes are given."""
    detector_classes: list[str] | None = None
    """The classes to keep or the phrases to look for, or `all`. By default people, animals and vehicles."""
    detect_every: Count | None = None
    """Detect in every nth frame. By default about eight times a second, or in every frame if the rate is unknown."""
    detector_size: Annotated[int, Meta(ge=32, le=4096)] | None = None
    """The shorter side that a frame or a tile is scaled to. By default 600 for DETR, or else the detector's own."""
    detector_threshold: Annotated[float, Meta(gt=0, le=1)] | None = None
    """The score that starts a track. By default it goes by the detector's family, and is 0.97 for DETR."""
    detector_tiles: Annotated[int, Meta(ge=1, le=16)] | None = None
    """Detect in so many overlapping tiles along the longer side too. By default 3 if a trial finds a crowd."""
    tracker: Literal["bytetrack", "ocsort", "sort"] = "ocsort"
    """The algorithm that links detections."""


class SelectionSettings(Group, frozen=True):
    """SVAG: how candidates' scores become an answer."""

    referring_threshold: Share = 0.5
    """The least score with which a candidate's window enters the answer. For `track:ranked` by looks, 0.9."""
    temporal_nms: Share = 0.7
    """A window is dropped if its IoU with a better one of its track is above this."""


class RankingSettings(Group, frozen=True):
    """SVAG: how `track:` ranks all candidates for a query, before any is shown to its model."""

    ranker: Annotated[str | None, Location(("describe", "motion"))] = None
    """`describe`, `motion`, a model that matches pictures with text, or `py:file.py:name`. By default SigLIP 2."""
    motion_weight: Annotated[float, Meta(ge=0, le=100)] = 0.0
    """The standard deviations that a span gains if its box moves as the query says, before a fixed camera."""
    track_weight: Share = 0.0
    """How far each span's score is drawn towards the mean of its candidate's spans."""


class AppearanceSettings(Group, frozen=True):
    """SVAG: a `ranker` that matches pictures with text."""

    presence_weight: Annotated[float, Meta(ge=0, le=100)] = 0.5
    """How much it counts, beside its looks, that a candidate is seen large and for long."""
    least_size: Share = 0.5
    """A span loses a standard deviation if its box is under this share of its candidate's largest."""
    brief_seconds: Annotated[float, Meta(gt=0, le=3600)] | None = 3.0
    """For a brief action, spans lose as much outside a stretch this long, of one span at least. `null` is off."""


class ConfirmingSettings(Group, frozen=True):
    """SVAG: how far `track:` goes down a ranking with its model."""

    stop_after: Annotated[int, Meta(ge=1, le=1000)] = 8
    """Stop once the model has rejected this many candidates in a row."""
    shortlist: Count = 256
    """The most candidates that the model is shown for one query."""
    refinements: Annotated[int, Meta(ge=0, le=8)] = 2
    """The most further calls that narrow down a confirmed candidate's starts and ends."""


class CropSettings(Group, frozen=True):
    """SVAG: what is cut from a video for a ranker and its model."""

    crop_every: Annotated[Count, STORED] = 8
    """Crop every nth frame. Starts and ends are found to within half of this."""
    crop_size: Annotated[int, Meta(ge=28, le=1024), STORED] = 224
    """The longer side of a crop."""
    span_crops: Annotated[int, Meta(ge=1, le=32), STORED] = 6
    """How many crops make a span, which is what gets described or embedded."""


class DescriptionSettings(Group, frozen=True):
    """SVAG: `ranker=describe`."""

    text_encoder: Annotated[str | None, Location()] = None
    """A sentence encoder, to match descriptions with queries by meaning too. By default only their words count."""
    describe_prompt: Annotated[str | None, Location()] = None
    """A template to ask for descriptions with. By default, the built-in `describing.jinja`."""


class EncoderSettings(Device, frozen=True):
    """SVAG: the models that rank."""

    encoder_dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """The type of a `ranker`'s or a `text_encoder`'s weights. `auto` is float32, or bfloat16 on a CPU that has it."""


GROUPS = (
    *(GroundingSettings, Timing, CandidateSettings, TrackerSettings, SelectionSettings),
    *(RankingSettings, AppearanceSettings, ConfirmingSettings, CropSettings, DescriptionSettings, EncoderSettings),
)
