"""The folder that `sate-gym data draft` fills, and reading a person's review of it back from a spreadsheet."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from sate_gym.core.errors import DataError, quoted
from sate_gym.core.files import read_json
from sate_gym.core.tables import csv_text
from sate_gym.sate.data import fields
from sate_gym.sate.data.converted_cells import as_typed
from sate_gym.sate.data.fields import Fields, read_sheet
from sate_gym.sate.data.output_folder import OutputFolder, json_bytes
from sate_gym.sate.records import OPTION_LETTERS, abstention_among, minimal_sets

DRAFTS, SHEET, REPLIES = "drafts.json", "review.csv", "replies.jsonl"
_QUESTION_FILES = ("spatial_active.json", "spatial_passive.json")
_EDITABLE = ("keep", "task", "question", *OPTION_LETTERS, "answer", "evidence", "first_view")
_CHECKED = "checked"
"""In `keep`, it vouches for the evidence of a question that was reworded."""
_YES, _NO = ("yes", "y", "1", "true", "x", "keep", _CHECKED), ("no", "n", "0", "false", "drop")


class Draft(msgspec.Struct, frozen=True):
    """A question's record, and why it was dropped, if it was."""

    record: dict[str, Any]
    dropped: str = ""


class Review(NamedTuple):
    """How many questions a review kept, how many of those it edited, and how many it dropped."""

    kept: int
    edited: int
    dropped: int


def draft_folder(path: Path) -> OutputFolder:
    return OutputFolder(path, "sate-gym data draft", (DRAFTS, SHEET, *_QUESTION_FILES))


def write_drafts(folder: OutputFolder, drafts: Sequence[Draft], summary: Mapping[str, Any]) -> None:
    """Write all the drafts and their sheet, and the question files of those that were not dropped."""
    folder.check_free()
    header = ("index", *_EDITABLE, "dropped_because", "scene", "pictures", "labelled")
    contents = {DRAFTS: json_bytes(drafts), SHEET: csv_text([header, *map(_row, drafts)]).encode("utf-8-sig")}
    folder.write(contents | _question_files([draft.record for draft in drafts if not draft.dropped]), summary)


def read_review(folder: Path, sheet: Path | None = None) -> Review:
    """Write a draft folder's question files again, from its sheet as a person has edited it.

    Args:
        folder: What `sate-gym data draft` wrote.
        sheet: The edited `review.csv`, if it was saved elsewhere. A row that was deleted is dropped.

    Returns:
        How many questions were kept, edited and dropped.

    Raises:
        DataError: If any kept row does not hold together. All such rows are listed, and nothing is written.
    """
    output, sheet = draft_folder(folder), sheet or folder / SHEET
    if not (summary := output.summary()):
        raise DataError(f"{folder}: holds no drafts. Give the --out of `sate-gym data draft`.")
    try:
        drafts = {draft.record["index"]: draft for draft in msgspec.convert(read_json(folder / DRAFTS), list[Draft])}
    except (msgspec.ValidationError, KeyError) as error:
        raise DataError(f"{folder / DRAFTS}: is damaged. Delete it, and run `sate-gym data draft` again.") from error
    kept: dict[int, dict[str, Any]] = {}
    problems, listed = [], set()
    _, rows = read_sheet(sheet, ("index", *_EDITABLE), "Save the sheet as CSV.")
    for line, row in rows:
        index = row.read("index", fields.whole)
        if index is not None and (index not in drafts or index in listed):
            row.faults.append(f"`index` {index} is no draft's, or is listed twice; restore it")
        elif index is not None and row.read("keep", _flag):
            kept[index] = _reviewed(drafts[index].record, row)
            if _reworded(drafts[index].record, kept[index]) and row.read("keep", str.lower) != _CHECKED:
                row.faults.append(
                    f"its wording or answer has changed, but not its `evidence`; if that still holds, write {_CHECKED} "
                    "under `keep`, and otherwise correct it, or empty it and run `sate-gym data draft` on this folder"
                )
        listed.add(index)
        problems += [f"line {line}: {fault}" for fault in row.faults]
    if problems or not kept:
        raise DataError(f"{sheet}: must keep at least one row, and each kept row must be a whole question.", problems)
    edited = [index for index, record in kept.items() if record != drafts[index].record]
    output.check_free(_QUESTION_FILES)
    records = [kept[index] | {"review": "edited" if index in edited else "kept"} for index in drafts if index in kept]
    output.write(_question_files(records), summary | {"reviewed": True}, replace=False)
    return Review(len(kept), len(edited), len(drafts) - len(kept))


def has_corrections(folder: Path) -> bool:
    """Whether a review has made the question files say anything else than the drafts do."""
    if not (folder / DRAFTS).exists() or not (folder / _QUESTION_FILES[0]).exists():
        return False
    reviewed = {record["index"]: record.get("review") for record in read_json(folder / _QUESTION_FILES[0])}
    drafted = {draft["record"]["index"] for draft in read_json(folder / DRAFTS) if not draft.get("dropped")}
    return "edited" in reviewed.values() or reviewed.keys() != drafted


def _question_files(records: Sequence[Mapping[str, Any]]) -> dict[str, bytes]:
    """A Passive question shows the first view and the smallest set that suffices, or all views if none is known."""
    passive = []
    for record in records:
        needed = record["evidence"][0] if record["evidence"] else range(1, record["num_views"] + 1)
        rest = {name: value for name, value in record.items() if name != "active_init_view"}
        passive.append(rest | {"type": "passive", "passive_views": sorted({record["active_init_view"], *needed})})
    active = [{**record, "type": "active"} for record in records]
    return dict(zip(_QUESTION_FILES, map(json_bytes, (active, passive)), strict=True)) if records else {}


def _row(draft: Draft) -> list[Any]:
    record = draft.record
    return [
        record["index"],
        "no" if draft.dropped else "yes",
        record["question_name"],
        record["question"],
        *(record["options"].get(letter, "") for letter in OPTION_LETTERS),
        record["answer"],
        " or ".join(" and ".join(map(str, views)) for views in record["evidence"]),
        record["active_init_view"],
        draft.dropped,
        record["scene"],
        record["image_paths"][0].rpartition("/")[0],
        record["labelled"],
    ]


def _reviewed(record: Mapping[str, Any], row: Fields) -> dict[str, Any]:
    """A draft's record with the row's edits."""
    view = fields.view_among(record["num_views"])

    def evidence(cell: str) -> list[list[int]]:
        if re.search(r"\d\s*[,;]\s*\d", cell):
            raise ValueError(
                f"is {quoted(cell)}; write `2 or 3` if either view is enough, and `2 and 3` if both are needed"
            )
        sets = [[view(number) for number in re.split(r"and|\+", part)] for part in cell.lower().split("or")]
        return [list(views) for views in minimal_sets(sets)]

    def cell(name: str, before: str, required: bool = False) -> str:
        return row.read(name, lambda now: as_typed(before, fields.text(now)), required=required) or ""

    cells = {letter: cell(letter.lower(), record["options"].get(letter, "")) for letter in OPTION_LETTERS}
    options, answer = {letter: text for letter, text in cells.items() if text}, row.read("answer", fields.letter)
    if len(options) < 2 or (answer and answer not in options):
        row.faults.append("needs at least two options, and `answer` must be the letter of one")
    said = [" ".join(text.casefold().split()).rstrip(".") for text in options.values()]
    if repeated := [text for text in said if said.count(text) > 1]:
        row.faults.append(f"two of its options are {quoted(repeated[0])}; make them differ")
    edits = {
        "question_name": row.read("task", fields.task),
        "question": cell("question", record["question"], required=True),
        "options": options,
        "answer": answer,
        "evidence": row.read("evidence", evidence, required=False) or [],
        "active_init_view": row.read("first_view", view),
    }
    if options != record["options"]:
        before = record["options"].get(record.get("abstention"))
        same = [letter for letter, text in options.items() if text == before]
        edits["abstention"] = same[0] if same else abstention_among(list(cells.values()))
    return {**record, **edits}


def _reworded(before: Mapping[str, Any], now: Mapping[str, Any]) -> bool:
    changed = any(before[name] != now[name] for name in ("question", "options", "answer"))
    return changed and bool(now["evidence"]) and before["evidence"] == now["evidence"]


def _flag(cell: str) -> bool:
    if (word := re.sub(r"[.,]0+$", "", cell.lower())) not in _YES + _NO:
        raise ValueError(f"must be yes or no, not {quoted(cell)}")
    return word in _YES
