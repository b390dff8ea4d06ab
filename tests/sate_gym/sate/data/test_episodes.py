"""`sate-gym data episodes`, on invented rows in the layout of SATE-Bench's training set."""

import csv
import json

import pytest
from PIL import Image
from rings import view_number

from sate_agents import evaluate
from sate_gym import SateGymError
from sate_gym.sate.data.episodes import build_episodes
from sate_gym.sate.data.sources import open_source
from sate_gym.sate.records import EXPLORE_OPTION

CAMERAS = (1, 2, 4, 10)
COUNTS = {"A": "1", "B": EXPLORE_OPTION, "C": "2", "D": "3", "E": "4"}


def row(dataset, sequence, camera, instant, **changes):
    folder = "answer" if camera % 2 == 0 else "explore"
    return {
        "dataset": dataset,
        "type": "passive" if folder == "answer" else "active",
        "question_name": "Object Counting",
        "question": f"How many cones lie by marker {camera}?",
        "options": COUNTS,
        "answer": "D" if folder == "answer" else "B",
        "image_path": f"images/{dataset}/{folder}/{sequence}_view{camera}_{instant}.png",
    } | changes


def write_rows(root, rows):
    """Every fifth row goes to val.json, so the two files share their scenes. Ego-Exo4D frames are withheld."""
    folder = root / "train"
    for path in (folder / row["image_path"] for row in rows if row["dataset"] != "Ego-Exo4D"):
        path.parent.mkdir(parents=True, exist_ok=True)
        paint(path)
    for name, own in (("train", [r for n, r in enumerate(rows) if n % 5]), ("val", rows[::5])):
        (folder / f"{name}.json").write_text(json.dumps([{"index": n} | row for n, row in enumerate(own)]))
    return root


def paint(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (32, 18), (25 * int(path.stem.split("_")[-2].removeprefix("view")), 0, 120)).save(path)


def gym_rows(sequences=5):
    return [row("Gym", f"7am_view2_class_{s}", c, i) for s in range(sequences) for c in CAMERAS for i in (0, 1)]


def records(out, split):
    return json.loads((out / split / "spatial_active.json").read_text())


def test_rows_become_episodes_whose_evidence_is_their_own_view(tmp_path):
    out = tmp_path / "out"
    counts = build_episodes(write_rows(tmp_path, gym_rows()), out, at_once=0.25, val_share=0.2)
    assert counts.episodes == {"train": 24, "val": 6} and counts.rings == {"train": 8, "val": 2}
    assert counts.left_out == {"it has no factual answer": 10}
    assert not set(counts.sequences["train"]) & set(counts.sequences["val"])
    source = open_source(out / "train", "active")
    questions = [source.question(index) for index in source.indices]
    for question in questions:
        ((view,),) = question.evidence.sufficient
        assert question.text.endswith(f"marker {view_number(source.load_view(question, view, (32, 18)))}?")
        assert [view_number(source.load_view(question, n, (32, 18))) for n in (1, 2, 3, 4)] == list(CAMERAS)
        assert question.evidence.abstention == "B" and EXPLORE_OPTION not in question.options
    assert sum(question.shown_views in question.evidence.sufficient for question in questions) == 6
    assert source.splits == {"train"} and source.other_split("val") == str(out / "val/spatial_active.json")
    assert all(path.is_symlink() for path in out.rglob("*.png"))
    metrics = evaluate("oracle", data=out / "val", image_size=(32, 18), out=tmp_path / "run", progress=False).metrics
    assert metrics["accuracy"] == 1 and metrics["avg_steps"] > 1 and not metrics["generated"]


def test_yes_or_no_loses_the_option_to_explore_and_keeps_its_answer(tmp_path):
    asked = {"options": {"A": EXPLORE_OPTION, "B": "No", "C": "Yes"}, "answer": "C", "question": "Is there a cone?"}
    build_episodes(write_rows(tmp_path, [row("Gym", "a", 1, 0), row("Gym", "a", 2, 0, **asked)]), tmp_path / "out")
    (record,) = records(tmp_path / "out", "train")
    assert (record["options"], record["answer"], record["active_init_view"]) == ({"A": "No", "B": "Yes"}, "B", 1)


def test_what_is_left_out_is_reported_with_its_reason(cli, tmp_path):
    rows = [
        *gym_rows(2),
        row("Gym", "7am_view2_class_0", 2, 0, question="=What is the man on the left holding?"),
        row("Gym", "7am_view2_class_0", 2, 0),
        row("Gym", "alone", 2, 0),
        *(row("Ego-Exo4D", "bike", camera, 0) for camera in CAMERAS),
    ]
    write_rows(tmp_path, rows)
    Image.new("RGB", (32, 18)).save(tmp_path / "train/images/Gym/answer/7am_view2_class_1_view10_1.png")
    status, output, _ = cli("data", "episodes", tmp_path, "--out", tmp_path / "out")
    assert status == 0 and "Made 11 episodes from 23 rows" in output and "upper bound" in output
    assert "4  its Ego-Exo4D frame is missing" in output
    listed = list(csv.DictReader((tmp_path / "out/left_out.csv").read_text("utf-8-sig").splitlines()))
    assert sorted(line["reason"][:14] for line in listed if "factual" not in line["reason"]) == [
        "it points into",
        "it repeats an ",
        "its picture is",
        "its ring has a",
    ]
    assert [line["question"][:2] for line in listed if line["words"] == "left"] == ["'="]


def test_rebuilt_frames_lengthen_rings_and_move_no_other_sequence(tmp_path):
    bikes = [row("Ego-Exo4D", f"bike_{take}", camera, 0) for take in (1, 2) for camera in CAMERAS]
    before = build_episodes(write_rows(tmp_path, gym_rows() + bikes), tmp_path / "out")
    for bike in bikes[1:]:
        paint(tmp_path / "train" / bike["image_path"])
    after = build_episodes(tmp_path, tmp_path / "out")
    assert set(before.sequences["val"]) < set(after.sequences["val"])
    made = [record for split in ("train", "val") for record in records(tmp_path / "out", split)]
    assert {record["scene"]: record["cameras"] for record in made if record["dataset"] == "Ego-Exo4D"} == {
        "bike_1/0": [2, 4, 10],
        "bike_2/0": [1, 2, 4, 10],
    }


def test_nothing_but_an_unedited_earlier_result_is_replaced(tmp_path):
    data, out = write_rows(tmp_path / "data", gym_rows()), tmp_path / "out"
    with pytest.raises(SateGymError, match="already holds something"):
        build_episodes(data, data)
    build_episodes(data, out)
    (out / "val/spatial_active.json").write_text(json.dumps(records(out, "val")[:1]))
    with pytest.raises(SateGymError, match="has been edited"):
        build_episodes(data, out)
    assert len(records(out, "val")) == 1


def test_a_fresh_download_passes_the_check_and_is_decoded(cli, tmp_path):
    write_rows(tmp_path, gym_rows(1) + [row("Ego-Exo4D", "bike", camera, 0) for camera in CAMERAS])
    status, output, _ = cli("data", "check", tmp_path)
    assert status == 0 and output.count("ok: ") == output.count("--skip-missing") == 2
    picture = tmp_path / "train/images/Gym/answer/7am_view2_class_0_view2_0.png"
    picture.write_bytes(picture.read_bytes()[:45] + bytes(20) + picture.read_bytes()[65:])
    status, output, _ = cli("data", "check", tmp_path)
    assert status == 1 and f"{picture.name}: cannot be decoded" in output
