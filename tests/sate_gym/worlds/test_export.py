import json
from pathlib import Path

import msgspec
import pytest
from PIL import Image

from sate_cli.data import generate
from sate_gym.core.errors import SateGymError
from sate_gym.metrics.sate import fewest_steps, suffices
from sate_gym.sate.data.question_files import read_questions, read_training_rows
from sate_gym.sate.records import EXPLORE_OPTION
from sate_gym.worlds import export
from sate_gym.worlds.source import open_generated

SMALL = {"count": 2, "level": "easy", "image_size": "64x36"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("export")
    generate(out, count=20, seed=3, split="train", image_size="128x72", demonstrations=True)
    return out


@pytest.mark.parametrize("setting", ["active", "passive"])
def test_the_reader_gets_back_the_sources_questions_and_evidence(folder, setting):
    read, source = read_questions(folder, setting), open_generated("generated:normal/train?seed=3", setting)
    assert read.summary.generated
    assert [msgspec.structs.replace(q, image_paths=()) for q in read.records] == [source.question(i) for i in range(20)]
    question = read.records[5]
    for view, path in enumerate(question.image_paths, 1):
        with Image.open(read.folder / path) as image:
            assert abs(source.load_view(question, view, (128, 72)).astype(int) - image).mean() < 5


@pytest.mark.parametrize("setting", ["active", "passive"])
@pytest.mark.parametrize("commit", ["1c33e64", "589037d"])
def test_exports_of_earlier_releases_are_read_whole(commit, setting):
    stored = Path(__file__).parent / f"stored/export-{commit}"
    read, source = read_questions(stored, setting), open_generated("generated:easy/test", setting)
    assert read.summary.generated and read_training_rows(stored, "train").summary.generated
    assert [msgspec.structs.replace(q, image_paths=()) for q in read.records] == [source.question(i) for i in range(3)]


def test_half_the_rows_should_explore_and_no_two_parts_share_a_scene(folder):
    train, val = (read_training_rows(folder, split) for split in ("train", "val"))
    assert (len(train.records), len(val.records), train.summary.generated) == (20, 2, True)
    assert sum(row.setting == "active" for row in train.records) == 10
    for row in train.records:
        assert sum(map(bool, row.options)) in (3, 5) and row.options.count(EXPLORE_OPTION) == 1
        assert (row.options["ABCDE".index(row.answer)] == EXPLORE_OPTION) == (row.setting == "active")
    rounds = {question.scene.split("/")[0] for question in read_questions(folder, "active").records}
    assert not any(f"{name}-" in row.image_path for name in rounds for row in train.records + val.records)


def test_demonstrations_take_a_shortest_way_to_the_evidence_and_answer(folder):
    episodes = [json.loads(line) for line in (folder / "train/demonstrations.jsonl").read_text().splitlines()]
    assert len(episodes) == 20
    for episode in episodes:
        views, actions = ([turn[key] for turn in episode["turns"]] for key in ("view", "action"))
        sufficient, ring = episode["evidence"], episode["num_views"]
        assert episode["format"] == 1 and actions[-1] == episode["answer"]
        assert suffices(views, sufficient) and len(views) == fewest_steps(views[0], ring, sufficient)
        assert views[1:] == [
            (v - 1 + {"X": 1, "Y": -1}[a]) % ring + 1 for v, a in zip(views, actions[:-1], strict=False)
        ]
        assert all((folder / "train" / turn["image_path"]).is_file() for turn in episode["turns"])


def test_a_seed_gives_the_same_files_and_another_seed_does_not(tmp_path, capsys):
    def files(name, seed):
        generate(tmp_path / name, seed=seed, **SMALL)
        return [path.read_bytes() for path in sorted((tmp_path / name).rglob("*.*"))]

    assert files("a", 1) == files("b", 1) != files("c", 2)
    assert "not SATE-Bench" in capsys.readouterr().out


def test_nothing_is_overwritten_or_mixed(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for out in (tmp_path, tmp_path / "notes.txt", tmp_path / "notes.txt" / "below"):
        with pytest.raises(SateGymError, match=r"already holds|cannot be written"):
            generate(out, **SMALL)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_an_interrupted_export_leaves_no_half_data_set(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(export, "_row", interrupt)
    with pytest.raises(KeyboardInterrupt):
        generate(tmp_path, **SMALL)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "bad",
    [{"count": 0}, {"seed": -1}, {"level": "x"}, {"split": "x"}, {"at_once": 1.5}, {"train_rows": -1}]
    + [{"image_size": size} for size in ("big", "0x0", "99999x9")],
)
def test_bad_options_are_refused_before_anything_is_written(tmp_path, bad):
    with pytest.raises(SateGymError):
        generate(tmp_path / "out", **SMALL | bad)
    assert not (tmp_path / "out").exists()
