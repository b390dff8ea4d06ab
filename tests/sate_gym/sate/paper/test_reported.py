import csv
import io

import pytest
from published import PROMPTS, take_for_published, write_bench

from sate_agents import ChatModel, evaluate
from sate_gym import DataError
from sate_gym.sate.paper.reported import PUBLISHED, read_reported

CLEAN = "model,active,passive,steps,active_rate,source\nMüller-VL,40.5,,1.5,0.2,Their table 2\n"


class Says(ChatModel):
    def __init__(self, text):
        self.text = text

    def reply(self, request):
        return self.text


def test_the_published_rows_are_whole():
    rows = {row.model: row.figures for row in read_reported(PUBLISHED)}
    assert len(rows) == 16 and "passive" not in rows["Human"]
    assert rows["Gemini-3.5-flash"] == {"active": 0.568, "passive": 0.692, "steps": 2.5, "active_rate": 0.805}


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffResults\r\n\r\nModel;Active Acc (%);Passive;Avg. Steps;Active rate;SOURCE\r\n"
        "Müller-VL;40,5 %;–;1,5;0,2;Their table 2\r\n;;;;;\r\n".encode(),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("source", "source,remarks").replace("40.5", "4.05E+01").encode("cp1252"),
    ],
    ids=range(3),
)
def test_a_file_is_read_however_it_was_saved(tmp_path, content):
    (tmp_path / "clean.csv").write_text(CLEAN, encoding="utf-8")
    (tmp_path / "saved.csv").write_bytes(content)
    assert read_reported(tmp_path / "saved.csv") == read_reported(tmp_path / "clean.csv")


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("40.5", "0.405", "line 2: `active` is 0.405, which looks like a fraction"),
        ("40.5", "40,5", "more cells"),
        ("40.5", "nan", "from 0 to 100"),
        ("40.5", "", "neither"),
        ("Their table 2", "", "`source` must be given"),
        ("steps", "stepz", "'stepz', which may mean steps"),
    ],
)
def test_a_doubtful_row_is_refused(tmp_path, old, new, said):
    (tmp_path / "rows.csv").write_text(CLEAN.replace(old, new), encoding="utf-8")
    with pytest.raises(DataError, match=said):
        read_reported(tmp_path / "rows.csv")


def test_only_comparable_runs_are_ranked_among_reported_rows(tmp_path, monkeypatch, cli):
    take_for_published(monkeypatch)
    data, runs = write_bench(tmp_path / "bench"), tmp_path / "runs"
    for name, reply, settings in [
        ("base", "B", {}),
        ("tuned", r"A, no: \boxed{C}", {"config": "benchmark-grpo"}),
        ("short", "A", {"max_tokens": 9}),
        ("small", "A", {"image_size": "64x36", "prompt": PROMPTS}),
    ]:
        evaluate(Says(reply), data=data, out=runs / name, progress=False, **settings)
    (tmp_path / "rows.csv").write_text(CLEAN, encoding="utf-8")
    named = [f"{name}={runs / name}" for name in ("base", "tuned", "short", "small")]
    command = "leaderboard", *named, "--published", "--reported", tmp_path / "rows.csv", "--format"

    rows = {row["model"]: row for row in csv.DictReader(io.StringIO(cli(*command, "csv")[1]))}
    assert [rows[name]["rank"] for name in ("Human", "Gemini-3.5-flash", "Müller-VL", "short")] == ["", "1", "5", ""]
    assert rows["base"]["rank"] == rows["tuned"]["rank"] == "10" and rows["tuned"]["difference:accuracy"] == "0.0"
    assert {name for name, row in rows.items() if row["table"] != rows["Human"]["table"]} == {"small"}
    assert rows["Müller-VL"]["reported_by"] == "Their table 2" and not rows["base"]["reported_by"]
    assert rows["short"]["incomparable_reasons"] == "token limit: 9, not 8192"

    latex = cli(*command, "latex")[1]
    for said in ("token limit: 9", "picture size: 64$", "taken from Their table 2", "tuned: played as it was tuned"):
        assert any(said in line for line in latex.splitlines() if line.startswith(r"\caption"))
    assert cli("figure", "steps", *named[:2], "--out", tmp_path / "both.svg")[0] == 0
    assert "played as it was tuned" in (tmp_path / "both.svg").read_text(encoding="utf-8")
