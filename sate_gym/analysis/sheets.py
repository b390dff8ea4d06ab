"""The look that all figures share, and saving one as a file."""

import os
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sate_gym.core.errors import SettingError, require
from sate_gym.core.files import check_replaceable, has_mark, replacing
from sate_gym.core.tables import one_line

_MARK = "sate-gym figure"
_METADATA = {
    "pdf": {"Creator": _MARK, "CreationDate": None},
    "svg": {"Creator": _MARK, "Date": None},
    "png": {"Software": _MARK},
}
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
"""Okabe and Ito's, which colour-blind readers can tell apart."""
_MARKERS = "osD^vP<>X"
_STYLE = {
    "font.size": 8,
    "legend.fontsize": 7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "lines.markersize": 4,
    "lines.linewidth": 1.2,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "svg.hashsalt": _MARK,
    "text.parse_math": False,  # names are text, whatever signs they hold
    "text.usetex": False,
}
_INCHES = 3.4, 2.4
"""One column of a two-column paper, without the legend and the notes."""
_LINE_INCHES = 0.14


class Sheet:
    """One pair of axes, with a legend and notes under it."""

    def __init__(self) -> None:
        self.figure = require("matplotlib.figure", "analysis").Figure(figsize=_INCHES, layout="constrained")
        self.axes = self.figure.subplots()
        self.notes: list[str] = []
        self._legend: list[tuple[Any, str]] = []

    def style(self, reference: bool = False) -> dict[str, Any]:
        """For the next series. A reference is grey, hollow and dashed."""
        place = len(self._legend)
        own = {"color": _COLOURS[place % len(_COLOURS)], "marker": _MARKERS[place % len(_MARKERS)]}
        return own | ({"color": "#666666", "markerfacecolor": "white", "linestyle": "--"} if reference else {})

    def name(self, drawn: Any, label: str) -> None:
        self._legend.append((drawn, "\n".join(textwrap.wrap(one_line(label), 58)) or " "))

    def finish(self) -> None:
        drawn, labels = zip(*self._legend, strict=True)
        columns = 2 if max(map(len, labels)) <= 24 else 1
        note = textwrap.fill(one_line(" ".join(dict.fromkeys(self.notes))), 72)
        legend = self.figure.legend(
            drawn, [""] * len(labels), loc="outside lower center", ncols=columns, frameon=False, title=note or None
        )
        for text, label in zip(legend.get_texts(), labels, strict=True):  # one that starts with _ would be dropped
            text.set_text(label)
        legend.get_title().set(fontsize=6, color="#555555")
        lines = -(-sum(label.count("\n") + 1 for label in labels) // columns) + len(note.splitlines())
        self.figure.set_figheight(_INCHES[1] + _LINE_INCHES * lines)


@contextmanager
def drawing(out: str | os.PathLike[str] | None) -> Iterator[Sheet]:
    """A sheet to draw on, which is saved as `out` at the end. That may replace only an earlier figure."""
    path = None if out is None else Path(out).expanduser()
    if path is not None:
        if (kind := path.suffix[1:].lower()) not in _METADATA:
            raise SettingError(f"{path}: does not say what to write. End the name in .pdf, .svg or .png.")
        check_replaceable(path, "a figure", has_mark(_MARK.encode()))
    with require("matplotlib", "analysis").rc_context(_STYLE):
        yield (sheet := Sheet())
        sheet.finish()
        if path is not None:
            with replacing(path) as scratch:
                sheet.figure.savefig(scratch, format=kind, dpi=200, metadata=_METADATA[kind])
