"""`sate-gym data draft` and `review`, with models that are right about exactly what they are shown."""

import csv
import io
import json
import re
import shutil
from pathlib import Path

import pytest
from PIL import Image
from rings import view_number

from sate_agents import ChatModel, EpisodeFailure, Picture, Reply, Usage, evaluate
from sate_agents.drafting import draft_questions
from sate_gym import SateGymError, SateGymWarning
from sate_gym.metrics.sate import suffices
from sate_gym.sate.data.drafts import read_review
from sate_gym.sate.data.rig import from_rig
from sate_gym.sate.data.sources import open_source
from sate_gym.sate.records import minimal_sets

SIZE = (48, 27)
SCRIPT = {
    "What colour is the kettle?": [[3]],
    "What colour is the lamp?": [[2, 4]],
    "What colour is the parcel?": [[1, 2, 4]],
    "What colour is grass?": [[]],
    "What colour is the ghost?": [],
    "What colour is the floor?": [[1], [2], [3], [4]],
    "What colour is the mug on the left?": [[1]],
}


def letter_of(option, request):
    return re.search(rf"^([A-E])\. {re.escape(option)}$", request.messages[-1].text, re.MULTILINE)[1]


class Author(ChatModel):
    """Writes the questions of `SCRIPT` in turn. Without their evidence, it says A."""

    def __init__(self, fail_at=None, concurrency=1):
        self.calls, self.fail_at, self.concurrency = 0, fail_at, concurrency

    def reply(self, request):
        self.calls += 1
        if self.calls == self.fail_at:
            raise EpisodeFailure("the server went away")
        return Reply(self.say(request, request.messages[-1].text), usage=Usage(1000, 0, 0, 1))

    def say(self, request, text):
        if not request.letters and "Wrong:" not in text:
            return "Nothing comes to mind."
        if not request.letters:
            question = next((question for question in SCRIPT if question not in text), None)
            return f"**Question:** {question}\nRight: Green\nWrong: Red\nWrong: =Blue\nWrong: Grey" if question else "?"
        seen = [view_number(picture.pixels) for picture in request.messages[-1].pictures]
        (sufficient,) = (sets for question, sets in SCRIPT.items() if question in text)
        return letter_of("Green", request) if suffices(seen, sufficient) else "A"


@pytest.fixture
def draft(tmp_path):
    for camera in (1, 2, 3, 4):
        (tmp_path / f"rig/{camera}").mkdir(parents=True)
        for frame in range(3):
            Image.new("RGB", SIZE, (25 * camera, 40 * frame, 0)).save(tmp_path / f"rig/{camera}/{frame}.png")
    from_rig(tmp_path / "rig", tmp_path / "rings", [0, 1, 2], order="1234")

    def run(model, out="out", data="rings", **more):
        settings = {"per_ring": 8, "image_size": SIZE, "progress": False, **more}
        return draft_questions(model, tmp_path / data, tmp_path / out, **settings)

    return run


def records(folder):
    return json.loads((folder / "spatial_active.json").read_text())


def test_questions_are_written_measured_and_playable(draft, tmp_path):
    result = draft(Author(), limit=1, split="train")
    assert result.dropped == {
        "it can be answered blind": 1,
        "it is not answered even with all views": 1,
        "every view shows the answer": 1,
        "it points into a picture": 1,
        "the reply is not in the form asked for": 1,
    }
    kept = records(result.folder)
    assert [record["evidence"] for record in kept] == list(SCRIPT.values())[:3]
    for record in kept:
        assert record["options"][record["answer"]] == "Green" and record["labelled"].startswith("model-labelled")
        assert record["active_init_view"] not in record["evidence"][0]
    assert open_source(result.folder, "active").splits == {"train"}
    for env in ("SATE-Active-v0", "SATE-Passive-v0"):
        played = evaluate("sweep", env, result.folder, out=tmp_path / env, image_size=SIZE, progress=False)
        assert played.metrics["accuracy"] == 1


def test_the_known_evidence_of_generated_rings_is_recovered(tmp_path, count=5):
    source = open_source("generated:normal/val", "active")
    questions = [source.question(index) for index in range(count)]
    views = [
        {Picture(source.load_view(question, n, SIZE)).digest: n for n in range(1, question.num_views + 1)}
        for question in questions
    ]

    class Seer(ChatModel):
        def reply(self, request):
            message = request.messages[-1]
            for question, known in zip(questions, views, strict=True):
                seen = [known.get(picture.digest) for picture in message.pictures]
                if question.text in message.text and None not in seen and suffices(seen, question.evidence.sufficient):
                    return letter_of(question.options["ABCDE".index(question.answer)], request)
            return "A"

    draft_questions(Seer(), source, tmp_path, limit=count, every_set=8, image_size=SIZE, progress=False)
    drafts = json.loads((tmp_path / "drafts.json").read_text())
    measured = [(question, one) for question, one in zip(questions, drafts, strict=True) if one["record"]["evidence"]]
    assert len(measured) == sum(question.answer != question.evidence.abstention for question in questions)
    for question, one in measured:
        assert minimal_sets(one["record"]["evidence"]) == minimal_sets(question.evidence.sufficient)
        assert one["dropped"] or not suffices([one["record"]["active_init_view"]], question.evidence.sufficient)
    assert open_source(tmp_path, "active").summary.generated


def test_a_model_that_cannot_keep_to_the_form_is_asked_in_steps(draft):
    steps = {"Wrong:": "...", "only the question": "What colour is the kettle? Tell me.", "few words": "Green."}

    class Simple(Author):
        def say(self, request, text):
            said = [reply for cue, reply in (steps | {"three different": "Red, green, Grey."}).items() if cue in text]
            return said[0] if said else super().say(request, text)

    (record,) = records(draft(Simple(), limit=1, per_ring=1).folder)
    assert (
        record["evidence"] == [[3]] and record["options"][record["answer"]] == "Green" and len(record["options"]) == 4
    )


def test_existing_questions_are_only_measured(draft, tmp_path):
    blanks = records(tmp_path / "rings/benchmark")
    asked = {"question": "What colour is the kettle?", "options": ["Red", "Green", "Grey"], "answer": "B"}
    (tmp_path / "rings/benchmark/own.json").write_text(json.dumps([blanks[0] | asked | {"index": 7}, *blanks[1:]]))
    (record,) = records(draft(Author(), data="rings/benchmark/own.json", per_ring=0).folder)
    assert (record["index"], record["answer"], record["evidence"], record["active_init_view"]) == (7, "B", [[3]], 1)
    assert record["labelled"].startswith("evidence and first view model-labelled")


def test_a_failure_and_a_budget_stop_it_and_nothing_is_asked_twice(draft, tmp_path):
    whole, parts = Author(), [Author(fail_at=5), Author(), Author()]
    clean = draft(whole, "clean")
    assert "went away" in draft(parts[0], limit=1).stopped
    stopped = draft(parts[1], prices="1,0", budget=whole.calls / 2000)
    assert "budget" in stopped.stopped and 0 < stopped.remaining < 3 and stopped.cost <= whole.calls / 2000
    assert draft(parts[2]).remaining == 0 and records(tmp_path / "out") == records(clean.folder)
    assert sum(part.calls for part in parts) == whole.calls + 1
    assert records(draft(Author(concurrency=3), "threads").folder) == records(clean.folder)
    again = Author()
    assert draft(again).kept == 9 and again.calls == 0
    with pytest.raises(SateGymError, match="differ in seed"):
        draft(Author(), seed=1)


def test_an_edited_model_is_not_given_its_earlier_replies(draft, tmp_path):
    code = "from sate_agents import ChatModel\nclass M(ChatModel):\n    def reply(self, _): return {!r}\n"
    (tmp_path / "own.py").write_text(code.format("A"))
    draft(f"py:{tmp_path}/own.py:M", limit=1, per_ring=1)
    (tmp_path / "own.py").write_text(code.format("Other"))
    with pytest.raises(SateGymError, match="differ in the model's code"):
        draft(f"py:{tmp_path}/own.py:M", limit=1, per_ring=1)


def test_a_folder_of_an_earlier_release_is_reviewed_and_resumed(draft, tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "stored/drafts-589037d", tmp_path / "out")
    before = records(folder)
    assert read_review(folder) == (2, 0, 0)

    author = type("Author", (Author,), {"__module__": "cases"})()  # the name that the folder knows the model by
    with pytest.warns(SateGymWarning, match="written afresh"):
        assert draft(author, limit=1, per_ring=2).kept == 2
    assert author.calls == 0 and records(folder) == before


def edit_sheet(path, edits, separator=","):
    rows = list(csv.DictReader(io.StringIO(path.read_text("utf-8-sig"))))
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=separator)
        writer.writeheader()
        writer.writerows(row | edits.get(int(row["index"]), {}) for row in rows)


def test_a_review_is_read_back_and_never_overwritten(draft, cli):
    folder = draft(Author(), limit=1).folder
    before = records(folder)
    assert "'=Blue" in (folder / "review.csv").read_text() and read_review(folder) == (3, 0, 5)
    assert records(folder) == [record | {"review": "kept"} for record in before]
    sheet = (folder / "review.csv").read_bytes()
    edits = {
        0: {"keep": "No"},
        1: {"question": "Which colour has the lamp?"},
        4: {"keep": "YES", "evidence": "1 or 3+2"},
    }
    edit_sheet(folder / "review.csv", edits, ";")
    with pytest.raises(SateGymError, match=r"line 3: its wording .* not its `evidence`"):
        read_review(folder)
    edits[1]["keep"] = "Checked"
    (folder / "review.csv").write_bytes(sheet)
    edit_sheet(shutil.copyfile(folder / "review.csv", folder / "mine.csv"), edits)
    assert read_review(folder, folder / "mine.csv") == (3, 2, 5)
    with pytest.raises(SateGymError, match="drafting would undo"):
        draft(Author())
    edit_sheet(folder / "review.csv", edits)
    source = open_source(folder, "active")
    assert source.indices == (1, 2, 4) and source.question(4).evidence.sufficient == ((1,), (2, 3))
    with pytest.raises(SateGymError, match="has been edited"):
        draft(Author())


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        *(({"A": text}, "`a` was .* spreadsheet") for text in ("02-Jan", "01. Feb", "1/2/2026", "#NAME?", "1E+05")),
        ({"A": "Teal", "B": "teal "}, "two of its options"),
        ({"keep": ""}, "`keep` is missing"),
    ],
)
def test_what_a_spreadsheet_or_a_slip_has_spoilt_is_named(tmp_path, edit, complaint):
    folder = shutil.copytree(Path(__file__).parent / "stored/drafts-589037d", tmp_path / "out")
    edit_sheet(folder / "review.csv", {1: {"keep": "checked"} | edit})
    with pytest.raises(SateGymError, match=f"line 3: {complaint}"):
        read_review(folder)


def test_a_review_is_read_from_excels_plain_csv(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "stored/drafts-589037d", tmp_path / "out")
    edit_sheet(sheet := folder / "review.csv", {0: {"keep": "checked", "question": "Who isn’t in the café?"}})
    sheet.write_bytes(sheet.read_bytes().decode().encode("cp1252"))
    assert read_review(folder) == (2, 1, 0) and records(folder)[0]["question"] == "Who isn’t in the café?"


def test_a_reply_that_cannot_be_read_is_not_taken_for_a_wrong_answer(draft):
    class Mumbler(Author):
        def say(self, request, text):
            alone = [view_number(picture.pixels) for picture in request.messages[-1].pictures] == [3]
            return "Hmm" if alone else super().say(request, text)

    assert draft(Mumbler(), limit=1, per_ring=1).dropped == {"a reply to it was unreadable": 1}


def test_a_faulty_review_names_its_lines_and_changes_nothing(draft, cli):
    folder = draft(Author(), limit=1).folder
    before = records(folder)
    edit_sheet(folder / "review.csv", {0: {"evidence": "2,3"}, 1: {"first_view": "9"}, 7: {"keep": "yes"}})
    status, _, errors = cli("data", "review", folder)
    assert status == 1 and all(f"line {line}:" in errors for line in (2, 3, 9)) and records(folder) == before
