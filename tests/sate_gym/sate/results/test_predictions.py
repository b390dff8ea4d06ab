import csv
import io
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sate_agents import Decision, evaluate
from sate_gym import Action, DataError
from sate_gym.core.tables import csv_text
from sate_gym.runs.run import Run
from sate_gym.sate.results.predictions import read_predictions, score

CASE = Path(__file__).parents[3] / "cases/sate_results"
ROWS = list(csv.reader(io.StringIO((CASE / "predictions.csv").read_text(), newline="")))

pytestmark = pytest.mark.filterwarnings("ignore:.*ended in ERROR")


def saved(path, rows, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def test_the_benchmarks_own_file_gives_its_own_figures(cli):
    status, output, _ = cli("score", CASE / "predictions.csv", "--json")
    figures, expected = json.loads(output), json.loads((CASE / "metrics.json").read_text())
    tasks = expected.pop("per_task")
    assert status == 0 and {key: figures[key] for key in expected} == pytest.approx(expected, abs=1e-15)
    assert figures["per_task"] == {task: pytest.approx(row, abs=1e-15) for task, row in tasks.items()}


def test_spreadsheet_forms_give_the_same_outcomes(tmp_path):
    header, *rows = ROWS
    floats = [
        [*row[:3], f"{row[3]}.0", *row[4:7], *map(str.lower, row[7:10]), row[10] and f"{row[10]}.0"] for row in rows
    ]
    forms = [
        saved(tmp_path / "a.csv", ROWS, "utf-8-sig", delimiter=";"),
        saved(tmp_path / "b.csv", ROWS, "utf-16", delimiter="\t"),
        saved(tmp_path / "c.csv", [["Results"], [], [name.upper() for name in header], *floats[::-1], [""] * 11]),
    ]
    assert all(read_predictions(path) == read_predictions(CASE / "predictions.csv") for path in forms)


def test_an_unfinished_episode_is_left_out_and_said(tmp_path):
    figures = score(saved(tmp_path / "cut.csv", ROWS[:-2]))
    assert (figures["total_samples"], figures["complete"], figures["partial"]) == (13, False, True)


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [
        ([*ROWS, ROWS[3]], "index 3 .* more than once"),
        ([ROWS[0], *ROWS[2:]], r"index 0 .* has turns \[2\]"),
        ([ROWS[0], [*ROWS[3][:-1], "0"]], "line 2: `correct` is 0, but"),
        ([ROWS[0], [*ROWS[3][:-1], "maybe"]], "line 2: `correct` must be"),
        ([row[:-1] for row in ROWS], "column for each of: correct"),
        ([ROWS[0]], "no finished episode"),
        ([["a", "b"]], "no header row"),
    ],
)
def test_faulty_files_are_refused_with_their_place(tmp_path, rows, complaint):
    with pytest.raises(DataError, match=complaint):
        score(saved(tmp_path / "faulty.csv", rows))


@pytest.mark.parametrize("setting", ["Active", "Passive"])
def test_our_export_has_the_benchmarks_layout_and_scores_as_the_run(rings, tmp_path, setting):
    result = evaluate("random", f"SATE-{setting}-v0", rings, out=tmp_path / "run", image_size="32x18", progress=False)
    path = result.folder / "predictions.csv"
    header = [name for name in ROWS[0] if setting == "Active" or name not in ("turn", "view", "action")]
    assert path.read_text().splitlines()[0] == ",".join(header)
    assert score(path) == score(result.folder) == result.metrics
    alone = score(path.rename(tmp_path / "alone.csv"), data=rings)
    assert all(alone[key] == result.metrics[key] for key in ("accuracy", "per_task", "intervals"))


def test_replies_stay_text_in_the_csv_and_whole_in_the_log(rings, tmp_path):
    reply = '=HYPERLINK("x")\r\n\x1b[2J\0'
    result = evaluate(
        lambda _: Decision(Action.A, reply, "@a\ud800"), data=rings, out=tmp_path / "run", limit=1, progress=False
    )
    with (result.folder / "predictions.csv").open(newline="", encoding="utf-8") as file:
        (row,) = csv.DictReader(file)
    assert (row["raw_output"], row["thought_process"]) == ("'" + reply, "'@a\ufffd")
    assert next(Run(result.folder).episodes()).turns[0].reply == reply


@given(reply=st.text(), task=st.text("'=-+@a,\"", min_size=1))
def test_any_text_survives_the_round_trip(tmp_path, reply, task):
    row = [7, "active", task, 1, 2, reply, reply, "B", "B", "B", 1]
    (tmp_path / "p.csv").write_bytes(csv_text([ROWS[0], row]).encode())
    assert read_predictions(tmp_path / "p.csv").outcomes == {7: (task, 7, True, 1, False, None)}
