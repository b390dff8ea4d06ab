"""What SVAG queries are about: their verbs, the groups that they fall into, and the counts of the benchmark's paper.

The benchmark's authors found verbs with a statistical tagger. Queries are short and plain, so a lexicon and each word's
neighbours get close to it without a model to download. Their two rules for dropping verbs are kept.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Protocol, TypeVar

import numpy as np

from sate_gym.core.errors import SettingError, quoted
from sate_gym.core.tables import aligned
from sate_gym.metrics.strict import true_windows
from sate_gym.svag.records import Query

MOST_GROUPS = 25
"""How many groups a table shows."""
_REFERENTS = {"1": 1, "2": 2, "3-5": 5, "6-10": 10, "over 10": float("inf")}

_DETERMINERS = "a an the his her its their another other each every some any this these those both all no one two three"
_PREPOSITIONS = "of in on at from with by for into onto towards toward under over near behind between beside through"
_BEFORE_NOUNS = frozenset(f"{_DETERMINERS} four five several many few".split())
_LINKS = frozenset(_PREPOSITIONS.split())
_BEFORE_CLAUSES = frozenset(["and", "then", "but", "or", "he", "she", "it", "they", "who", "which", "that", ","])
_BE = frozenset(["is", "are", "was", "were", "be", "been", "being", "am"])
_BEFORE_PARTICIPLES = _BE | {"has", "have", "had", "get", "gets", "got", "getting", "remains", "stays", "becomes"}
_MODALS = frozenset(["do", "does", "did", "can", "cannot", "could", "will", "would", "may", "might", "must"])
_PLURALS = frozenset(["people", "men", "women", "children", "they", "sheep", "fish", "cattle", "geese"])
_PASSED_OVER = frozenset(["not", "also", "still", "just", "again", "never", "now"])
_NEVER = _BE | frozenset(["left", "right", "side", "back", "front", "ground", "up", "down", "out", "off", "near"])
_NOUNS_IN_ING = frozenset(["building", "ceiling", "clothing", "evening", "railing", "parking", "shopping"])


@lru_cache(maxsize=2**16)
def verbs_of(text: str) -> tuple[str, ...]:
    """The distinct verbs of a sentence in their base forms, in order.

    As in the paper, "walk" counts only where there is no other verb, and of two verbs in a row only the second does.

    >>> verbs_of("A man walking on the street stops looking around and sits")
    ('look', 'sit')
    >>> verbs_of("The dog is walking towards the steps")
    ('walk',)
    """
    words = re.findall(r"[^\W\d_]+(?:['’-][^\W\d_]+)*|,", text.lower().replace("n't", " not"))
    words = [word for word in words if word not in _PASSED_OVER and not _is_adverb(word)]
    found: dict[int, str] = {}
    has_predicate = False
    for place, word in enumerate(words):
        before, after = words[place - 1] if place else "", words[place + 1] if place + 1 < len(words) else ""
        if before in ("who", "which", "that", "as", "while", "when") and word not in _BEFORE_CLAUSES:
            clause_is_open, is_main = before in _BEFORE_CLAUSES, False
            has_predicate = has_predicate and clause_is_open
        else:
            clause_is_open, is_main = before in _BEFORE_CLAUSES or not has_predicate, True
        if word in _BE or (word in _MODALS and _lemmas(after).get("VERB") == after):
            has_predicate = has_predicate or is_main
        elif (lemma := _lemmas(word).get("VERB")) and _is_verb(word, lemma, before, after, clause_is_open):
            found[place] = lemma
            has_predicate = has_predicate or (is_main and (word == lemma or word.endswith("s")) and before != "to")
    others = {place: lemma for place, lemma in found.items() if lemma != "walk"} or found
    return tuple(dict.fromkeys(lemma for place, lemma in others.items() if place + 1 not in others))


def _is_verb(word: str, lemma: str, before: str, after: str, clause_is_open: bool) -> bool:
    """Whether a word that can be a verb is one here. An open clause has a subject that still waits for its verb."""
    if word in _NEVER or before in _BEFORE_NOUNS - {"one", "another", "other"} or before.endswith(("'s", "’s")):
        return False
    if word.endswith("ing") and word != lemma:
        is_noun = word in _NOUNS_IN_ING or (before, word) in (("zebra", "crossing"), ("pedestrian", "crossing"))
        return before in _BE or not is_noun
    can_be_other = _lemmas(word).keys() - {"VERB"}
    if word.endswith("s") and word != lemma:
        could_lead = bool(before) and before not in _LINKS and before != "to" and after not in ("is", "are")
        return not can_be_other or (could_lead and clause_is_open and not _is_modifier(before))
    if word != lemma:  # a past tense or participle
        return before in _BEFORE_PARTICIPLES or after in _LINKS or (before not in _LINKS and not _is_modifier(before))
    if before in _MODALS or before in _BEFORE_PARTICIPLES:
        return before in _MODALS or not can_be_other
    if before == "to":
        return not can_be_other or (after != "of" and "ADJ" not in can_be_other and after != "")
    is_plural = before in _PLURALS or _lemmas(before).get("NOUN", before) != before
    return not can_be_other or (clause_is_open and is_plural and after not in _BE)


def _is_modifier(word: str) -> bool:
    kinds = _lemmas(word)
    return "ADJ" in kinds and "NOUN" not in kinds


def _is_adverb(word: str) -> bool:
    return word.endswith("ly") and not _lemmas(word).keys() & {"VERB", "NOUN"}


@lru_cache(maxsize=2**16)
def _lemmas(word: str) -> dict[str, str]:
    """The word's base form for each part of speech that it can be."""
    from lemminflect import getAllLemmas  # takes a moment to load its lexicon

    return {kind: forms[0] for kind, forms in getAllLemmas(word).items()} if word else {}


class Described(Protocol):
    """A query, or its score."""

    @property
    def text(self) -> str: ...

    @property
    def video_name(self) -> str: ...

    @property
    def referents(self) -> int | None: ...


Q = TypeVar("Q", bound=Described)
Grouping = Callable[[Described], str | Iterable[str]]
"""Names the group of a query, or the several that it belongs to."""
Groupings = Mapping[str, Grouping] | None


def _by_referents(query: Described) -> str:
    return next(name for name, most in _REFERENTS.items() if query.referents <= most) if query.referents else "unknown"


GROUPINGS: dict[str, Grouping] = {
    "verb": lambda query: verbs_of(query.text) or "no verb",
    "referents": _by_referents,
    "video": lambda query: query.video_name,
}


def groupings(by: str | Grouping | Iterable[str | Grouping]) -> dict[str, Grouping]:
    """Groupings by name, from the names of ours and from functions."""
    found = {}
    for one in [by] if isinstance(by, str) or callable(by) else by:
        if callable(one):
            found[getattr(one, "__name__", "group")] = one
        elif (name := one.strip().lower()) in GROUPINGS:
            found[name] = GROUPINGS[name]
        else:
            raise SettingError(f"Scores cannot be given by {quoted(one)}. Choose from: {', '.join(GROUPINGS)}.")
    return found


def grouped(queries: Sequence[Q], grouping: Grouping) -> dict[str, list[Q]]:
    """The groups, largest first. Numbers of referents keep their own order."""
    groups = defaultdict(list)
    for query in queries:
        names = grouping(query)
        for name in dict.fromkeys(names if isinstance(names, Iterable) and not isinstance(names, str) else [names]):
            groups[str(name)].append(query)
    if grouping is _by_referents:
        return {name: groups[name] for name in (*_REFERENTS, "unknown") if name in groups}
    return dict(sorted(groups.items(), key=lambda group: (-len(group[1]), group[0])))


def query_statistics(queries: Sequence[Query]) -> dict[str, Any]:
    """Count the videos, queries, referents, windows and verbs of some annotations.

    Args:
        queries: From `read_annotations` or `read_queries`. There must be at least one.

    Returns:
        What `sate-gym data svag-stats --json` prints: the counts of all queries under `overall`, and of each dataset
        under `datasets`. A `record` is one object's window for one query, which is a row of the authors' files. A
        figure that the annotations cannot give is None.

    >>> names = {"dataset": "OVIS", "query_id": 1, "video_id": 1, "video_name": "clip", "video_length": 30}
    >>> query_statistics([Query(index=0, text="A dog jumps", **names)])["overall"]["queries_by_verb"]
    {'jump': 1}
    """
    names = dict.fromkeys(query.dataset for query in queries)
    return {
        "overall": _counts(queries),
        "datasets": {name: _counts([query for query in queries if query.dataset == name]) for name in names},
    }


def _counts(queries: Sequence[Query]) -> dict[str, Any]:
    lengths = {(query.dataset, query.video_name): query.video_length for query in queries}
    tracks = [track for query in queries for track in query.tracks]
    named = [query for query in queries if query.referents]
    objects = {(query.dataset, query.video_name, track.track_id) for query in named for track in query.tracks}
    referents = [len(query.tracks) for query in named]
    records = sum(len(track.windows) for track in tracks)
    durations = [end - start for track in tracks for start, end, _ in true_windows(track).tolist()]
    return {
        "videos": len(lengths),
        "frames": sum(lengths.values()) if all(lengths.values()) else None,
        "queries": len(queries),
        "distinct_sentences": len({query.text for query in queries}),
        "records": records,
        "distinct_objects": len(objects) if named else None,
        "boxes": sum(len(track.frames) for track in tracks),
        "distinct_verbs": len({verb for query in queries for verb in verbs_of(query.text)}),
        "queries_per_video": len(queries) / len(lengths),
        "records_per_video": records / len(lengths),
        "words_per_query": float(np.mean([len(query.text.split()) for query in queries])),
        "referents_per_query": float(np.mean(referents)) if named else None,
        "most_referents": max(referents, default=None),
        "median_window_frames": float(np.median(durations)) if durations else None,
        **{
            f"queries_by_{name}": {key: len(group) for key, group in grouped(queries, GROUPINGS[name]).items()}
            for name in ("referents", "verb")
        },
    }


def statistics_text(statistics: dict[str, Any]) -> str:
    """What `query_statistics` gives, with a column per dataset."""
    columns = [statistics["overall"], *statistics["datasets"].values()]
    names = ["overall", *statistics["datasets"]]
    rows, tables = [["", *names]], []
    for name, value in columns[0].items():
        label = name.replace("_", " ")
        if not isinstance(value, dict):
            rows.append([label, *(_count(column[name]) for column in columns)])
            continue
        groups = [[key, *(_count(column[name].get(key, 0)) for column in columns)] for key in value]
        tables += ["", *aligned([[label, *names], *groups[:MOST_GROUPS]], left=1), *more_groups(value)]
    return "\n".join([*aligned(rows, left=1), *tables])


def _count(value: float | None) -> str:
    return "–" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"


def more_groups(groups: dict[str, Any]) -> list[str]:
    """The line under a table that has left groups out."""
    return [f"… and {len(groups) - MOST_GROUPS:,} smaller groups, which --json lists."] * (len(groups) > MOST_GROUPS)
