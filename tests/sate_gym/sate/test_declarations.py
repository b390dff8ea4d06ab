"""Records that declare their evidence and their split."""

import json

import pytest
from rings import record, write_records, write_rings

from sate_agents import evaluate
from sate_gym.core.errors import DataError
from sate_gym.sate.declarations import abstention_among
from sate_gym.sate.opening import open_source
from sate_gym.sate.question_files import read_questions
from sate_gym.sate.records import Evidence


def read(root, *records):
    return read_questions(write_records(root, list(records)), "active")


@pytest.mark.parametrize("written", [[[2], [3, 4]], [["4", 3.0], [2], [2, 1], [2]]])
def test_evidence_has_one_standard_form(rings, written):
    file = read(rings, record(0, evidence=written))
    assert file.records[0].evidence == Evidence(sufficient=((2,), (3, 4)), abstention="E")
    assert not file.summary.generated
    assert file.summary.fingerprint == read(rings, record(0, evidence=[[2], [3, 4]])).summary.fingerprint
    assert file.summary.fingerprint != read(rings, record(0, evidence=[[2]])).summary.fingerprint


def test_blank_declarations_and_the_split_leave_the_fingerprint_alone(rings):
    plain = read(rings, record(0)).summary.fingerprint
    for changes in ({"evidence": []}, {"evidence": None, "split": ""}, {"split": "train"}):
        assert read(rings, record(0, **changes)).summary.fingerprint == plain


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"evidence": [2, 3]}, r"write \[\[2\], \[3\]\]"),
        ({"evidence": [[0]]}, "views count from 1 to 4"),
        ({"evidence": [[5]]}, "views count from 1 to 4"),
        ({"evidence": [[]]}, "must list 1 to"),
        ({"split": "holdout"}, "must be 'train', 'val' or 'test'"),
        ({"evidence": [[1]], "abstention": "F"}, "letter from A to E"),
    ],
)
def test_faulty_declarations_name_the_record(rings, changes, message):
    with pytest.raises(DataError, match=rf"record 1 \(index 1\).*{message}"):
        read(rings, record(0, **changes))


def test_the_abstention_is_found_by_its_wording_unless_declared(rings):
    assert abstention_among(["Two", "The given images are insufficient to answer the question."]) == "B"
    assert abstention_among(["He cannot reach it", "Nothing is touching it"]) == ""
    assert read(rings, record(0, evidence=[[1]], abstention="d")).records[0].evidence.abstention == "D"


def test_splits_count_only_if_every_record_declares_one(rings):
    assert read(rings, record(0, split=" Training"), record(1, split="validation")).splits == {"train", "val"}
    assert read(rings, record(0, split="train"), record(1)).splits == frozenset()
    mark = {"format": 1, "source": "generated:normal/val?seed=3 (generator 1)"}
    assert read(rings, record(0, generated=mark)).splits == {"val"}


def test_the_other_split_is_found_beside_this_one(tmp_path):
    for split in ("train", "val"):
        path = write_records(write_rings(tmp_path / split), [record(number, split=split) for number in range(3)])
    source = open_source(tmp_path / "train", "active", tasks="Human Counting")
    assert source.splits == {"train"} and source.other_split("val") == str(path)
    assert source.other_split("test") is None
    path.write_text(json.dumps([record(0)]))
    assert source.other_split("val") is None


def test_baselines_and_search_figures_work_on_real_records(rings, tmp_path):
    write_records(rings, [record(4 * number, active_init_view=1, evidence=[[4]]) for number in range(3)])
    oracle, sweep = (evaluate(name, data=rings, out=tmp_path / name).metrics for name in ("oracle", "sweep"))
    assert (oracle["accuracy"], oracle["avg_steps"], sweep["accuracy"], sweep["avg_steps"]) == (1, 2, 1, 4)
    assert "generated" not in (tmp_path / "sweep/predictions.csv").read_text()
