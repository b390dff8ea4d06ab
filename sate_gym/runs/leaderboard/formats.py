"""Tables as terminal text, Markdown, CSV, LaTeX and HTML. In each, text from users and models stays text."""

import os
import re
import shutil
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path

from sate_gym.core.errors import SettingError, quoted
from sate_gym.core.files import MARK_BYTES, check_replaceable, write_bytes
from sate_gym.core.tables import csv_text, one_line, ruled
from sate_gym.runs.leaderboard.table import NAME, Cell, Grid, Row, Table, differences_grid, figures_grid, grids
from sate_gym.runs.report.page import render_page
from sate_gym.runs.results import setting_cell

_ALIASES = {"txt": "text", "md": "markdown", "tex": "latex", "htm": "html"}
_MARKDOWN = re.compile(r"[\\`*_\[\]|~$#!]|(?<=www)\.|:(?=//)")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "×": r"$\times$", "–": "--"}
    | {"±": r"$\pm$"}
)
_LATEX_OPENING = r"% Needs \usepackage{booktabs} and \usepackage{graphicx}."
_OUR_OPENINGS = re.compile(
    r"[^\n]+\n=+\nData: |### [^\n]+\n\nData: [^\n]+ Reply rule: |table,benchmark,rank,model,episodes,data,"
    rf"|{re.escape(_LATEX_OPENING)}\n\n"
    r'|\s*<!doctype html>.*<p class="eyebrow">sate-gym</p><h1>Leaderboard</h1>',
    re.DOTALL,
)


def choose_format(name: str | None, out: Path | None = None) -> str:
    """Settle which of `FORMATS` is meant.

    Args:
        name: A format's name or usual ending, or None.
        out: A file, whose ending decides if there is no name. With neither, the format is `text`.

    Raises:
        SettingError: If there is no such format.

    >>> choose_format(None, Path("table.tex")), choose_format("MD")
    ('latex', 'markdown')
    """
    word = (name or (out.suffix[1:] if out else "text")).strip().lower()
    if (word := _ALIASES.get(word, word)) not in FORMATS:
        asked = f"There is no format {quoted(name)}" if name else f"The name {out} does not say which format is meant"
        raise SettingError(f"{asked}. Give --format, with one of: {', '.join(FORMATS)}.")
    return word


def render(tables: Sequence[Table], form: str = "text") -> str:
    """Lay tables out.

    Args:
        tables: What `build_tables` gives.
        form: `text`, `markdown`, `csv`, `latex` or `html`.

    Returns:
        The content of a file in that format.
    """
    return FORMATS[choose_format(form)](tables)


def write_leaderboard(tables: Sequence[Table], out: str | os.PathLike[str], form: str | None = None) -> Path:
    """Write tables to a file, which may replace only an earlier leaderboard.

    Args:
        tables: What `build_tables` gives.
        out: The file.
        form: One of `FORMATS`. By default the file's ending decides.

    Returns:
        The file's path.

    Raises:
        SettingError: If another kind of file is there.
    """
    path = Path(out).expanduser()
    check_replaceable(path, "a leaderboard", _is_leaderboard)
    write_bytes(path, render(tables, choose_format(form, path)).encode())
    return path


def _is_leaderboard(path: Path) -> bool:
    """By how it starts, since a paper or a note may hold a table that was pasted into it."""
    with path.open(encoding="utf-8") as file:
        return bool(_OUR_OPENINGS.match(file.read(MARK_BYTES)))


def _text(tables: Sequence[Table]) -> str:
    """A grid that is wider than the terminal goes on below, so that no figure is ever cut."""
    width = max(60, shutil.get_terminal_size((120, 24)).columns)
    blocks = []
    for table in tables:
        title = one_line(table.title)
        lines = [title, "=" * len(title), *_wrapped([table.facts, *table.cautions], width)]
        for grid in (figures_grid(table, ["headline"]), figures_grid(table, ["detail"]), differences_grid(table)):
            if grid:
                lines += ["", *_wrapped([grid.caption], width), *ruled(_texts(grid), [NAME], grid.labels, width)]
        blocks.append("\n".join([*lines, "", *_wrapped(table.footnotes, width)]).rstrip() + "\n")
    return "\n\n".join(blocks)


def _wrapped(paragraphs: Sequence[str], width: int) -> list[str]:
    unbroken = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    return [line for paragraph in paragraphs for line in unbroken.wrap(one_line(paragraph))]


def _texts(grid: Grid) -> list[list[str]]:
    """The intervals of a column take equal room, so that its figures stand under one another."""
    rooms = [max(len(cell.interval) for cell in column) for column in zip(*grid.rows, strict=True)]
    rows = [
        [one_line(cell.text) + f" {cell.interval:<{room}}" * bool(room) for cell, room in zip(row, rooms, strict=True)]
        for row in grid.rows
    ]
    return [[*map(one_line, grid.headings)], *rows]


def _markdown(tables: Sequence[Table]) -> str:
    def escaped(text: str) -> str:
        return _MARKDOWN.sub(lambda match: "\\" + match[0], one_line(text)).translate(_ENTITIES)

    def shown(cell: Cell) -> str:
        text = f"**{escaped(cell.text)}**" if cell.strong else escaped(cell.text)
        return f"{text} {cell.interval}".replace("]*", "]\\*") if cell.interval else text

    blocks = []
    for table in tables:
        blocks += [
            f"### {escaped(table.title)}",
            escaped(table.facts),
            *(f"**{escaped(line)}**" for line in table.cautions),
        ]
        for grid in grids(table):
            rule = [":--" if place == NAME else "--:" for place in range(len(grid.headings))]
            rows = [[*map(escaped, grid.headings)], rule, *([*map(shown, row)] for row in grid.rows)]
            blocks += [escaped(grid.caption), "\n".join(f"| {' | '.join(row)} |" for row in rows)]
        blocks.append(escaped(" ".join(table.footnotes)))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _csv(tables: Sequence[Table]) -> str:
    """One row a result, with the unrounded figures of `metrics.json` and all that a reader must know beside them."""
    records = [_record(number, table, row) for number, table in enumerate(tables, 1) for row in table.rows]
    header = list(dict.fromkeys(key for record in records for key in record))
    rows: list[Sequence[object]] = [header, *([record.get(key) for key in header] for record in records)]
    return csv_text(([one_line(cell) if isinstance(cell, str) else cell for cell in row] for row in rows), "\n")


def _record(number: int, table: Table, row: Row) -> dict[str, object]:
    """A row as plain values, with one for each of its settings."""
    record: dict[str, object] = {
        "table": number,
        "benchmark": table.title,
        "rank": row.rank,
        "model": row.name,
        "episodes": row.episodes,
        "data": table.data,
        "generated": table.generated,
        "partial": "; ".join(table.partial),
        "access": row.access or table.access,
        "reference": row.reference,
        "reply_rule": "" if row.source else row.rule or "none",
        "settings": table.settings,
        "resampled": table.resampled,
        "baseline": "" if row.source else row.baseline or table.baseline,
        "runs": row.runs,
        "flags": "; ".join(row.flags),
        "warning": row.alarm,
        "comparable": row.comparable,
        "incomparable_reasons": "; ".join(row.incomparable_reasons),
        "reported_by": row.source,
    }
    for column in sorted(table.columns, key=lambda column: column.part != "headline"):
        if found := row.figures.get(column.key):
            record[column.key] = found.value
            if column.with_interval and found.interval:
                record[f"{column.key}:low"], record[f"{column.key}:high"] = found.interval
            if column.key in row.spreads:
                record[f"{column.key}:sd"] = row.spreads[column.key]
    for name, value in row.settings.items():
        record[f"setting:{name}" if name in record else name] = setting_cell(name, value)
    return record


def _latex(tables: Sequence[Table]) -> str:
    def escaped(text: str) -> str:
        return one_line(text).translate(_LATEX)

    def shown(cell: Cell, is_figure: bool) -> str:
        text, interval = escaped(cell.text), escaped(cell.interval)
        if is_figure and cell.text != "–":
            text, interval = text.replace("-", "$-$"), interval.replace("-", "$-$")
        return (rf"\textbf{{{text}}}" if cell.strong else text) + (rf" {{\scriptsize {interval}}}" if interval else "")

    lines = [_LATEX_OPENING]
    for table in tables:
        for grid in grids(table):
            caption = [f"{table.title}.", *table.cautions, table.facts]
            caption += [f"{grid.caption}."] if grid.caption else table.footnotes
            lines += [
                "",
                r"\begin{table*}[t]",
                r"\centering",
                rf"\caption{{{escaped(' '.join(caption))}}}",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{rl{'r' * (len(grid.headings) - NAME - 1)}}}",
                r"\toprule",
                " & ".join(map(escaped, grid.headings)) + r" \\",
                r"\midrule",
                *(
                    " & ".join(shown(cell, n >= grid.labels) for n, cell in enumerate(row)) + r" \\"
                    for row in grid.rows
                ),
                r"\bottomrule",
                r"\end{tabular}}",
                r"\end{table*}",
            ]
    return "\n".join(lines) + "\n"


def _html(tables: Sequence[Table]) -> str:
    sections = [(table, grids(table)) for table in tables]
    return render_page(Path(__file__).with_name("leaderboard.html"), title="Leaderboard", sections=sections)


FORMATS: dict[str, Callable[[Sequence[Table]], str]] = {
    "text": _text,
    "markdown": _markdown,
    "csv": _csv,
    "latex": _latex,
    "html": _html,
}
"""Each format's name, and the function that lays tables out in it."""
