import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from rings import record, write_records, write_rings

from sate_gym import DataError
from sate_gym.sate.data.question_files import read_questions, read_training_rows
from sate_gym.sate.records import EXPLORE_OPTION, Evidence, abstention_among

RECORDS = [record(number) for number in range(12)]


def problems_in(root, records):
    write_records(root, records)
    with pytest.raises(DataError) as caught:
        read_questions(root, "active")
    return caught.value


def test_root_folder_and_file_are_the_same_data(rings):
    files = [read_questions(rings / part, "active") for part in ("", "benchmark", "benchmark/spatial_active.json")]
    assert files[0] == files[1] == files[2]
    question = files[0].records[1]
    assert (question.index, question.options, question.shown_views) == (4, ("No", "Yes", "", "", ""), (2,))


def respelled(raw):
    return {
        "Index": str(raw["index"]),
        "DATASET": raw["dataset"],
        "scene": raw["scene"].replace("/", "\\"),
        "type": " Active",
        "Question Name": raw["question_name"].upper(),
        "question": raw["question"],
        "options": dict.fromkeys("abcde") | {key.lower(): text for key, text in raw["options"].items()},
        "answer": raw["answer"].lower(),
        "numViews": float(raw["num_views"]),
        "image_paths": [".\\" + path.upper().replace("/", "\\") for path in raw["image_paths"]],
        "active_init_view": f" {raw['active_init_view']} ",
        "comment": {"unknown": ["field"]},
        "generated": "by someone else",
    }


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(RECORDS, indent=1, ensure_ascii=False).replace("\n", "\r\n").encode("utf-8-sig"),
        json.dumps(RECORDS, ensure_ascii=False).encode("utf-16"),
        "\r\n\r\n".join(map(json.dumps, RECORDS)).encode(),
        json.dumps({"version": 2, "data": RECORDS}).encode(),
        json.dumps([respelled(raw) for raw in RECORDS]).encode(),
    ],
    ids=["bom-crlf", "utf-16", "json-lines", "wrapped", "respelled"],
)
def test_files_as_people_save_them_read_as_clean_ones(rings, content):
    clean = read_questions(rings, "active")
    (rings / "benchmark/spatial_active.json").write_bytes(content)
    assert read_questions(rings, "active") == clean


def test_other_tasks_and_numeric_options_are_accepted(rings):
    write_records(rings, [record(0, question_name="Shadow Counting", options={"A": 0, "B": 2.0})])
    (question,) = read_questions(rings, "active").records
    assert (question.task, question.options[:2]) == ("Shadow Counting", ("0", "2"))


def test_every_problem_is_reported_at_once_with_its_record(rings):
    error = problems_in(
        rings,
        [
            record(0, answer="F"),
            record(1, answer="C", active_init_view=0),
            record(2, num_views=9),
            record(3, index=1),
            {key: value for key, value in record(4).items() if key != "question"},
            "text",
            record(6, image_paths=["images/nowhere.png"], num_views=1, active_init_view=1),
            record(7, type="passive"),
        ],
    )
    assert "spatial_active.json" in str(error)
    expected = [
        "record 1 (index 1): `answer` must be a letter",
        "record 2 (index 4): `answer` is C, which is not among",
        "record 2 (index 4): `active_init_view` has view 0",
        "record 3 (index 7): `num_views` is 9",
        "record 4 (index 1): `index` is also that of record 1",
        "record 5 (index 13): `question` is missing",
        "record 6: must be an object",
        "nowhere.png is missing",
        "record 8 (index 22): `type`",
    ]
    assert len(error.problems) == len(expected)
    assert all(wanted in problem for wanted, problem in zip(expected, error.problems, strict=True))


@pytest.mark.parametrize(
    "path", ["../outside.png", "images/../../outside.png", "..\\outside.png", "/x.png", "C:\\x.png"]
)
def test_paths_may_not_leave_the_data_folder(rings, path):
    Image.new("RGB", (16, 9)).save(rings / "outside.png")
    error = problems_in(rings, [record(0, image_paths=[path], num_views=1)])
    assert "leads out of the data folder" in str(error)


def test_the_links_of_a_hugging_face_cache_work(rings, tmp_path):
    snapshot, blobs = tmp_path / "cache/snapshots/abc", tmp_path / "cache/blobs"
    blobs.mkdir(parents=True)
    for number, file in enumerate(path for path in rings.rglob("*") if path.is_file()):
        link = snapshot / file.relative_to(rings)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(shutil.copy(file, blobs / str(number)))
    linked = read_questions(snapshot / "benchmark/spatial_active.json", "active")
    assert linked.summary.fingerprint == read_questions(rings, "active").summary.fingerprint


def test_damaged_pictures_are_found_before_the_first_episode(rings):
    folder = rings / "benchmark/images/Studio/take0/0"
    (folder / "view_1.png").write_text("version https://git-lfs.github.com/spec/v1")
    Image.effect_noise((320, 180), 60).save(folder / "view_2.png", "JPEG")
    (folder / "view_2.png").write_bytes((folder / "view_2.png").read_bytes()[:5000])
    first, second = problems_in(rings, RECORDS).problems
    assert "view_1.png: is not a picture" in first
    assert "view_2.png: cannot be decoded" in second


def test_missing_ego_exo_frames_are_explained_and_can_be_skipped(rings):
    paths = [f"images/Ego-Exo4D/bike/0/view_{view}.jpg" for view in range(1, 5)]
    records = [*RECORDS, record(12, dataset="Ego-Exo4D", image_paths=paths)]
    assert all(word in str(problems_in(rings, records)) for word in ("1 of its 13", "licence", "--skip-missing"))
    summary = read_questions(rings, "active", skip_missing=True).summary
    assert (summary.skipped, summary.total) == (1, 13)
    (rings / "benchmark" / RECORDS[0]["image_paths"][0]).unlink()
    with pytest.raises(DataError, match="is missing"):
        read_questions(rings, "active", skip_missing=True)


def test_the_fingerprint_follows_content_and_not_place(rings, tmp_path):
    def fingerprint(root):
        return read_questions(root, "active").summary.fingerprint

    before = fingerprint(rings)
    assert fingerprint(write_rings(tmp_path / "moved")) == before
    Image.new("RGB", (64, 36), "white").save(rings / "benchmark" / RECORDS[0]["image_paths"][1])
    assert fingerprint(rings) != before
    write_records(tmp_path / "moved", [record(0, answer="B"), *RECORDS[1:]])
    assert fingerprint(tmp_path / "moved") != before


def test_training_rows(rings):
    (rings / "benchmark").rename(rings / "train")
    options = {"A": "Yes", "B": "No", "C": EXPLORE_OPTION}
    row = {"index": 5, "type": "active", "question_name": "Human Existence", "question": "Anyone?", "answer": "C"}
    (rings / "train/val.jsonl").write_text(
        json.dumps(row | {"options": options, "image_path": RECORDS[0]["image_paths"][0]})
    )
    (read,) = read_training_rows(rings, "val").records
    assert (read.setting, read.options[2], read.answer) == ("active", EXPLORE_OPTION, "C")
    with pytest.raises(DataError, match="training rows"):
        read_questions(rings / "train/val.jsonl", "active")


def test_the_other_settings_file_is_named_as_such(rings):
    with pytest.raises(DataError, match="Use SATE-Passive-v0"):
        read_questions(rings / "benchmark/spatial_passive.json", "active")


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)


@given(changes=st.dictionaries(st.sampled_from([*RECORDS[0], "generated"]), json_values, min_size=1, max_size=3))
def test_any_value_in_any_field_gives_a_playable_question_or_a_data_error(rings, changes):
    write_records(rings, [RECORDS[0] | changes])
    try:
        (question,) = read_questions(rings, "active").records
    except DataError as error:
        assert "spatial_active.json" in str(error)
    else:
        assert question.options["ABCDE".index(question.answer)]
        assert 1 <= question.shown_views[0] <= question.num_views == len(question.image_paths)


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
