"""What the words of an English sentence tell before any picture is seen. Other languages tell nothing here."""

import re
from itertools import pairwise, starmap

_ANYONE = re.compile(
    r"\W*(?:(?:an?|the|some|several|many|a few|a group of) )?"
    r"(?:persons?|people|pedestrians?|(?:some|every)(?:one|body)|individuals|individual(?= \w+(?:s|ing)\b))"
    r"(?![\w'\u2019])"
)
_LOOKS = re.compile(
    r"\b(?:wear|dress|dressed|carr[iy]|hold(?!(?:s|ing)? hands)|has an?|push|pull|rid[ei]"
    r"|black|white|gr[ae]y|red|orange|yellow|green|blue|purple|pink|brown"
    r"|shirt|jacket|coat|suit|skirt|jeans|trousers|shorts|hat|cap|glasses|hair|beard"
    r"|bag|backpack|suitcase|umbrella|cane|stroller|wheelchair|bicycle|bike|scooter)(?:e?s|i?ng)?\b"
)
_GARB = re.compile(r" (?:with|in(?! (?:the|front|(?:a )?(?:queue|line|row|group|crowd))\b))\b")
_ANYONE_DOES = re.compile(r"\b(?:walk|look|glanc|turn|stand|gaz|go|mov|head)(?:e|es|s|ed|ing)?\b")
_BRIEF = re.compile(
    r"(?:look|glanc|gaz|peek|turn|nod|wav|drop|pick|open|clos|adjust|stop|paus|halt|touch|rais|lift|bend|jump|leap"
    r"|throw|catch|kick|stretch|bit(?=e|ing)|yawn|shak|fall|grab|hit|pounc|sneez)(?:e|(e?s|[pdbt]?(?:ed|ing)))?"
    r"|(fell|threw|caught|bent|leapt|shook)"
)
_RISES_OR_SITS = re.compile(r"\b(?:(?:sits?|sat) down|(?:stands?|stood|gets?|got) up)\b")
_NO_DEED_AFTER = {"a", "an", "the", "his", "her", "its", "their", "eyes", "without", "not", "never"}
_PLURAL = re.compile(r"\w+[^su]s|people|(?:wo)?men|children|sheep|fish|they")


def bare(sentence: str) -> str:
    """The sentence without anything that tells one person from another.

    >>> bare("A tall man looks left while walking")
    'a person looks walking'
    """
    return " ".join(["a person", *_ANYONE_DOES.findall(sentence.lower())])


def describes_nobody(sentence: str) -> bool:
    """Whether it is about "a person", and says nothing of their looks.

    >>> [describes_nobody(text) for text in ("People wait in a queue", "A person with a hat waits", "A man waits")]
    [True, False, False]
    """
    words = " ".join(sentence.lower().split())
    subject = _ANYONE.match(words)
    return subject is not None and not _GARB.match(words, subject.end()) and not _LOOKS.search(words)


def is_brief(sentence: str) -> bool:
    """Whether it names an action that is soon over.

    >>> is_brief("A man glances left as he walks"), is_brief("A man walks to the bus stop")
    (True, False)
    """
    words = re.findall(r"[\w-]+", sentence.lower())
    return bool(_RISES_OR_SITS.search(" ".join(words))) or any(starmap(_is_brief_deed, pairwise(["", *words])))


def _is_brief_deed(before: str, word: str) -> bool:
    """A word without an ending is a verb only after a plural: "dogs jump", but "a bus stop"."""
    verb = _BRIEF.fullmatch(word)
    return bool(verb and before not in _NO_DEED_AFTER and (any(verb.groups()) or _PLURAL.fullmatch(before)))
