"""Recognise English questions that point into their own picture, and so mean nothing from another camera.

"The woman on the left" and "the back wall" are such; "her left hand" and "what is to his left" are not. The wording
that belongs to a body or to a person's standpoint is blanked out first, and what is left is searched for pointers.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

_BODY = (
    r"(?:hand|arm|forearm|elbow|wrist|palm|finger|fingertip|thumb|index|pinky|knuckle|fist|shoulder|armpit|leg|thigh|"
    r"knee|kneecap|shin|calf|calves|ankle|foot|feet|forefoot|heel|toe|sole|instep|hip|glute|buttock|hamstring|"
    r"quad|quadricep|bicep|tricep|oblique|rib|ribcage|flank|waist|chest|torso|body|cheek|ear|eye|temple|nostril|"
    r"collarbone|clavicle|jaw|neck|limb|shoe|sneaker|boot|cleat|sock|glove|sleeve|pocket|pedal|handlebar|armrest)s?"
)
_SIDE = r"(?:left|right)"
_OWNER = r"(?:his|her|their|its|[a-z-]+['’]s)"
_OWN_WORDING = re.compile(
    rf"\b{_SIDE}(?:(?: and | or |/){_SIDE})?[ -](?:(?:upper|lower|inner|outer|middle|ring|big|athletic|bare) )?"
    rf"{_BODY}\b(?![ -](?:side|corner|edge|wall)\b)"
    rf"|\b{_OWNER} (?:own |front[ -]|back[ -]|rear[ -]|immediate )?{_SIDE}\b"
    rf"|\b{_SIDE} side of (?:his|her|their|the) (?:\w+ )?(?:{_BODY}|head|face)\b"
    r"|\bright(?: next| beside| behind| in front| under| above| below| by| angle|-angle|-handed)|\bleft-handed"
    r"|\bmiddle(?:[ -]aged| fingers?| and ring|, and ring| fingertips?)|\b(?:index|thumb)(?:,| and) middle"
    r"|\bcent(?:er|re) of (?:mass|gravity)|\b(?:geometric|torso|body|chest) cent(?:er|re)"
    rf"|\b(?:middle|cent(?:er|re)) of (?:his|her|their|the (?:\w+ ){{0,2}}(?:{_BODY}|room|studio|gym|court|field|table"
    r"|mat|mannequin|manikin|dummy|ball|keyboard|piano))\b"
    r"|\bcameras?(?:[ -](?:tripod|rig|stand|mount|helmet|bag|case|operator|equipment|gear)s?)"
    r"|\b(?:mounted|head|helmet|action|gopro|video|with an?|holding (?:an?|the)|operating (?:an?|the))[ -]cameras?"
    r"|\b(?:exclud|ignor|not count|not includ|disregard|without)\w*[^,;()?]{0,80}"
    r"|\b(?:framed|wall|hanging) (?:picture|photo|image)s?|\b(?:picture|photo) frames?"
)
_POINTERS = {
    "the camera": r"cameras?|viewer|observer|on-?screen|off-?screen|(?:this|current|given|main) (?:view|angle)\w*"
    r"|field of view|in (?:the )?view|from view|out of view|direct view",
    "the picture": r"images?|photo(?:graph)?s?|pictures?|truncated|cut off|cropped|occluded"
    r"|(?:in|of|within|into|outside|entering|leaving) (?:the |this )?frame|frame (?:edge|boundary|border)"
    r"|(?:partially|partly|barely) (?:visible|seen|shown)",
    "a reflection": r"reflect(?:ed|ions?)|in the (?:\w+ )?mirror(?! wall)",
    "depth in the picture": r"(?:fore|back|mid|middle)[ -]?ground|foremost|(?:front|back|rear)most|in the distance"
    r"|distant|(?<!how )(?<!as )(?<!too )(?<!so )far(?! (?:from|apart|away|behind|forward|back(?:ward)?\b|out))"
    r"|(?:back|rear|front|opposite) (?:(?:\w+ ){0,2}wall|mirror\w*|corner|area|row|counter|door\w*|window|curtain|"
    r"shel(?:f|ves|ving)|mat|room|railing|barre|partition)s?"
    r"|(?:in|at|towards?|near|to) the (?:very )?(?:back|rear|front)(?= *(?:$|[,.?;)\]]|of the (?:room|studio|gym|scene)"
    r"|(?:in|with|wearing|near|by|on|and|from|to|doing|performing|holding)\b))",
    "a place in the picture": r"(?:left|right|top|bottom|upper|lower)-?most"
    r"|(?:top|bottom|upper|lower|far|front|back|rear|near|middle|mid|cent(?:er|re))[ -](?:left|right|cent(?:er|re))"
    r"|(?:at|on|in|near|along|from) the (?:very )?(?:bottom|top)(?= *(?:$|[,.?;)\]]|edge|corner|border|"
    r"(?:in|with|wearing|near|by|on|and|from|to|doing|performing|holding)\b))|bottom (?:edge|corner|border|mat)"
    r"|(?:in|at|near|on) the (?:middle|cent(?:er|re))"
    r"|(?:middle|cent(?:er|re)|central)(?= [a-z])(?! (?:of|hole|line|circle|fret|key|string|part|back|spine)s?\b)"
    r"|\((?:middle|cent(?:er|re))",
}
_POINTS = {kind: re.compile(rf"(?<![a-z])(?:{pattern})(?![a-z])") for kind, pattern in _POINTERS.items()}
_ANY_SIDE = re.compile(rf"\b{_SIDE}\b")
_SIDE_OF_PICTURE = re.compile(
    rf"\b(?:on|at) the {_SIDE}\b(?! (?:and|while|with)\b)(?! side(?! of the (?:room|studio|gym|scene)))"
    rf"|\b{_SIDE} (?:side of the (?:room|studio|gym|scene)|wall|mat|counter|table|chair|stool|tripod|floor)\b"
)
_STANDPOINT = re.compile(
    r"(?:viewpoint|perspective|vantage point|point of view|standpoint|position|orientation|frame of reference) of\b"
    r"|['’]s (?:\w+ ){0,2}(?:viewpoint|perspective|vantage point|point of view|standpoint|frame of reference)"
)
_NEEDS_STANDPOINT = re.compile(r"depth order|\bdirection(?:al)? (?:of|offset|vector)|spatial (?:relation|direction)")
_COUNTS_THE_SEEN = re.compile(r"\bhow many\b.{0,200}?\b(?:visible|seen|shown)\b")
_ABOUT_A_BODY = ("Fine-grained Action and Pose", "Human-Object Interaction")


class Pointer(NamedTuple):
    """What ties a question to its picture."""

    kind: str
    words: str


def pointer_in(question: str, options: Sequence[str] = (), task: str = "") -> Pointer | None:
    """The first wording, in the question or its options, that depends on where the camera stands.

    >>> pointer_in("What is the woman on the left holding?")
    Pointer(kind='a place in the picture', words='left')
    >>> pointer_in("What is the woman in red holding in her left hand?") is None
    True
    """
    asked, *offered = (_OWN_WORDING.sub("_", " ".join(text.lower().split())) for text in (question, *options))
    for text in (asked, *offered):
        for kind, pattern in _POINTS.items():
            if found := pattern.search(text):
                return Pointer(kind, found[0].lstrip("("))
    from_a_person = bool(_STANDPOINT.search(asked))
    if not from_a_person and (found := _NEEDS_STANDPOINT.search(asked)):
        return Pointer("the camera", found[0])
    if _COUNTS_THE_SEEN.search(asked):
        return Pointer("the picture", "how many … visible")
    # In these options a bare "to the left" is the person's own: a way to lean, or a direction from where they stand.
    own_sides = task in _ABOUT_A_BODY or (from_a_person and "order" not in asked)
    for text, sides in [
        (asked, _ANY_SIDE),
        *((text, _SIDE_OF_PICTURE if own_sides else _ANY_SIDE) for text in offered),
    ]:
        if found := sides.search(text):
            return Pointer("a place in the picture", found[0])
    return None
