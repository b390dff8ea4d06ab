"""What the words of an English sentence tell before any picture is seen. Other languages tell nothing here."""

import re

_ANYONE = re.compile(r"\W*(?:(?:an?|the) )?(?:persons?|people|pedestrians?|individuals?|someone|somebody)\b")
_LOOKS = re.compile(
    r"\b(?:wear|dressed|carr[iy]|hold|black|white|gr[ae]y|red|orange|yellow|green|blue|purple|pink|brown)"
    r"(?:e?s|ing)?\b"
)
_GARB = re.compile(r" (?:with|in(?! the\b| front\b))\b")
_ANYONE_DOES = re.compile(r"\b(?:walk|look|glanc|turn|stand|gaz|go|mov|head)(?:e|es|s|ed|ing)?\b")
_BRIEF = re.compile(
    r"\b(?:look|glanc|gaz|peek|turn|nod|wav|drop|pick|open|clos|adjust|stop|paus|halt|touch|rais|lift|bend|jump|leap"
    r"|throw|catch|kick|stretch|bit|yawn|shak)(?:e?s|[pd]?(?:ed|ing))\b"
)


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
    return bool(_BRIEF.search(sentence.lower()))
