"""Tell what a spreadsheet did to a cell of text from what a person did."""

import re
from contextlib import suppress

from sate_gym.core.errors import quoted
from sate_gym.core.tables import flag

_MONTH = (
    r"(?:jan|janv|ene|gen|feb|f[eé]vr?|m[aä]r|mars|mr[zt]|apr|a[bv]r|ma[yij]|mag|jun|juin|giu|jul|juil|lug|aug|ago|"
    r"août|sept?|set|o[ck]t|ott|out|nov|d[eéi]c|dez)\.?"
)
_CONVERTED = re.compile(
    rf"\d\d?[-./ ]+{_MONTH}(?:[-./ ]+\d+)?|{_MONTH}[-./ ]+\d+|\d+月\d+日|\d+[-./]\d+[-./]\d+(?: [\d:]+)?"
    r"|\d+:\d\d(?::\d\d)?(?: [AP]M)?|[\d.,]+E[+-]\d+|#[^\s\d]+[?!]|#N/?[AV]|##+|Err:\d+",
    re.IGNORECASE,
)
"""Dates, times, powers of ten and errors, as spreadsheets write them."""
_DATE_LIKE = re.compile(r"\d+ ?[-/:] ?\d+")
_SERIAL = re.compile(r"\d{5}|0[.,]\d{3,}")
"""A date or a time in a cell that has lost its format."""


def as_typed(before: str, now: str) -> str:
    """The cell's text: `before` if only its form has changed. Raises `ValueError` if it was turned into something else.

    >>> as_typed("1.50", "1,5"), as_typed("True", "WAHR"), as_typed("A → B", "A ? B"), as_typed("3", "4")
    ('1.50', 'True', 'A → B', '4')
    """
    if now.split() in (before.split(), before.encode("cp1252", "replace").decode("cp1252").split()):
        return before
    with suppress(ValueError):
        if before.lower() in ("true", "false") and now.isupper() and flag(now) == flag(before):
            return before
    with suppress(ValueError):
        if ("%" in before, float(before.rstrip("%"))) == ("%" in now, float(now.rstrip("%").replace(",", "."))):
            return before
    if _CONVERTED.fullmatch(now) or (_DATE_LIKE.fullmatch(before) and _SERIAL.fullmatch(now)):
        raise ValueError(
            f"was {quoted(before)}, and the spreadsheet seems to have made {quoted(now)} of it; "
            "format the cell as text and type it again, or write it in words"
        )
    return now
