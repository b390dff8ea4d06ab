import json
import pickle
import re
import shutil
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from albums import FAMILIES, PAINTS, SIZE, write_album
from PIL import Image

from sate_gym.core.errors import DataError, SettingError
from sate_gym.sate.data.photos.coco import read_album
from sate_gym.sate.data.photos.rings import render
from sate_gym.sate.data.photos.source import split_of
from sate_gym.sate.data.sources import open_source


@pytest.fixture(scope="module")
def album(tmp_path_factory):
    return write_album(tmp_path_factory.mktemp("album"))


@pytest.fixture(scope="module")
def posed(album):
    source = open_source(album, "active")
    return [source.ring(index) for index in range(300)]


@pytest.fixture
def edited(album, tmp_path):
    def edit(change, name="instances.json", encoding="utf-8"):
        shutil.copytree(album / "images", tmp_path / "images", dirs_exist_ok=True)
        change(content := json.loads((album / "instances.json").read_text()))
        (tmp_path / name).write_text(json.dumps(content), encoding)
        return tmp_path

    return edit


def pixels_of(thing, photo, view):
    return int((view == photo.picture().getpixel(thing.box[:2])).all(2).sum())


def test_the_evidence_is_exact_to_the_pixel(posed):
    for question, fact, views in posed[:80]:
        for number, view in enumerate(views, 1):
            shown = np.asarray(render(fact.photo, view))
            if (number,) in question.evidence.sufficient:
                assert pixels_of(fact.subject, fact.photo, shown) >= 0.85 * 28 * 28
            else:
                assert not any(pixels_of(thing, fact.photo, shown) for thing in fact.telling)


def test_the_right_option_is_true_of_the_photo_and_no_other_is(posed):
    assert {ring.question.task for ring in posed} == {"Colour", "Kind", "Neighbour"}
    for question, fact, _ in posed:
        if question.task == "Colour":
            paint = np.array(fact.photo.picture().getpixel(fact.subject.box[:2]))
            true = {min(PAINTS, key=lambda name: np.abs(paint - PAINTS[name]).sum())}
            assert f"the {fact.subject.name}" in question.text
        else:
            true = {thing.name for thing in fact.photo.things}
            assert question.task != "Kind" or FAMILIES[fact.answer] in question.text
        assert true & set(question.options) == {question.options["ABCDE".index(question.answer)]}


def test_a_sighting_is_true_of_its_view(album):
    source, told = open_source(album, "active"), Counter()
    for question, fact, views in map(source.ring, range(30)):
        for number, view in enumerate(views, 1):
            shown = np.asarray(render(fact.photo, view))
            seen = {thing.name for thing in fact.photo.things if pixels_of(thing, fact.photo, shown)}
            for text, visible in source.sightings(question, number):
                assert (re.search("|".join(FAMILIES), text)[0] in seen) == visible
                told[visible] += 1
    assert told[True] == told[False] > 50


def test_neither_a_cover_nor_a_crop_s_size_is_a_clue(posed):
    for _, _, views in posed:
        assert len({(view.cover is None, *np.subtract(view.crop[2:], view.crop[:2])) for view in views}) == 1
    covered = [(fact, view) for _, fact, views in posed for view in views if view.cover]
    over_subject = [view for fact, view in covered if view.crop[0] <= fact.subject.box[0] < view.crop[2]]
    assert min(Counter(view.shows for view in over_subject)[shows] for shows in (True, False)) > 20


def test_a_usual_colour_is_right_no_more_often_than_a_rare_one(album, tmp_path):
    """Nine things in ten are painted red."""
    shutil.copytree(album, tmp_path, dirs_exist_ok=True)
    for photo in read_album(tmp_path / "instances.json").photos[6:]:
        picture = photo.picture()
        for thing in photo.things:
            picture.paste(PAINTS["red"], thing.box)
        picture.save(photo.path, compress_level=1)
    source = open_source(tmp_path, "active")
    asked = [one for one in map(source.question, range(400)) if one.task == "Colour"]
    right = sum(one.options["ABCDE".index(one.answer)] == "red" for one in asked)
    assert (
        len(asked) > 100
        and abs(right - sum(1 / sum(map(bool, one.options)) for one in asked)) < len(asked) ** 0.5 * 1.5
    )
    assert 0.25 < np.mean([one.shown_views in one.evidence.sufficient for one in asked]) < 0.42


@pytest.mark.slow
def test_a_classifier_learns_nothing_from_the_words_of_real_photos_questions(shared):
    """They repeat few facts, so any word that went with one of them would be learned by heart."""
    linear, text = (pytest.importorskip(f"sklearn.{name}") for name in ("linear_model", "feature_extraction.text"))
    source = open_source(shared / "data/photos", "active")
    asked = [one for one in map(source.question, range(900)) if one.task == "Colour"]
    rows = [(n, one, letter) for n, one in enumerate(asked) for letter in "ABCD"[: sum(map(bool, one.options))]]
    words = [[f"{word} {one.options['ABCD'.index(letter)]}" for word in one.text.split()] for _, one, letter in rows]
    features, right = (
        text.CountVectorizer(analyzer=list).fit_transform(words),
        [one.answer == own for _, one, own in rows],
    )
    half = len(rows) // 2
    scores = linear.LogisticRegression().fit(features[:half], right[:half]).decision_function(features[half:])
    assert pytest.importorskip("sklearn.metrics").roc_auc_score(right[half:], scores) < 0.6


def test_no_pixel_of_a_held_out_photo_is_trained_on(album, posed):
    used = {ring.fact.photo for ring in posed} | {
        view.cover.photo for ring in posed for view in ring.views if view.cover
    }
    assert {split_of(photo) for photo in used} == {"train"}
    for split in ("val", "test"):
        source = open_source(open_source(album, "active").other_split(split), "active")
        assert source.splits == {split}
        assert {split_of(source.ring(index).fact.photo) for index in range(20)} == {split}


def test_questions_depend_on_nothing_but_their_index(album, posed):
    again = pickle.loads(pickle.dumps(open_source(album / "instances.json", "active")))
    assert [again.question(index) for index in (9, 3)] == [posed[9].question, posed[3].question]
    env = gym.make("SATE-Active-v0", data=album, image_size=(64, 48))
    assert env.reset(options={"index": 3})[0]["question"] == posed[3].question.text
    with pytest.raises(SettingError, match="need SATE-Active-v0"):
        gym.make("SATE-Passive-v0", data=album)


def as_other_tools_write(content):
    content["images"].reverse()
    for image in content["images"]:
        image |= {"id": str(image["id"]), "width": float(image["width"]), "file_name": image["file_name"].upper()}
    for category in content["categories"]:
        category["name"] = f" {category['name'].title()}"
    for annotation in content["annotations"]:
        annotation |= {"iscrowd": 0, "attributes": {}}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_other_spellings_give_the_same_questions(edited, posed, encoding):
    source = open_source(edited(as_other_tools_write, "_annotations.coco.json", encoding), "active")
    assert [source.question(index) for index in range(10)] == [ring.question for ring in posed[:10]]


def test_coco_s_own_layout_is_found(album, posed, tmp_path):
    shutil.copytree(album / "images", tmp_path / "train2017")
    (tmp_path / "annotations").mkdir()
    for name in ("instances_train2017", "instances_val2017", "captions_train2017"):
        shutil.copy(album / "instances.json", tmp_path / f"annotations/{name}.json")
    assert open_source(tmp_path, "active").question(0) == posed[0].question
    shutil.copy(album / "instances.json", tmp_path / "annotations/instances_train2014.json")
    with pytest.raises(DataError, match="several files"):
        open_source(tmp_path, "active")


def test_boxes_alone_make_questions_without_colours_or_covers(edited):
    source = open_source(edited(lambda file: [one.update(segmentation=[]) for one in file["annotations"]]), "active")
    rings = [source.ring(index) for index in range(30)]
    assert {ring.question.task for ring in rings} == {"Kind", "Neighbour"}
    assert not any(view.cover for ring in rings for view in ring.views)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_run_lengths_are_read_as_pycocotools_writes_them(edited):
    tools, rng = pytest.importorskip("pycocotools.mask"), np.random.default_rng(0)
    masks = [np.kron(rng.random((360 // side, 480 // side)) < 0.4, np.ones((side, side), bool)) for side in (1, 8, 120)]

    def as_runs(content):
        for annotation, mask in zip(content["annotations"], masks, strict=False):
            runs = tools.encode(np.asfortranarray(mask, np.uint8))
            annotation["segmentation"] = runs | {"counts": runs["counts"].decode()}

    photo = read_album(edited(as_runs) / "instances.json").photos[0]
    assert all((photo.mask(thing) == mask).all() for thing, mask in zip(photo.things, masks, strict=True))


def test_a_photo_that_was_scaled_or_turned_keeps_its_annotations(edited, album):
    folder, original = edited(lambda _: None), Image.open(album / "images/0.png")
    (exif := Image.Exif())[0x0112] = 6
    original.resize((960, 720)).transpose(Image.Transpose.ROTATE_90).save(folder / "images/0.png", exif=exif)
    Image.open(album / "images/1.png").save(folder / "images/1.png", exif=exif)  # annotated as it is stored
    for photo in read_album(folder / "instances.json").photos[:2]:
        assert np.abs(np.asarray(photo.picture(), int) - Image.open(album / "images" / photo.path.name)).mean() < 1


@pytest.mark.parametrize(
    ("part", "changes", "message"),
    [
        ("images", {"file_name": "lost.png"}, r"images\[2\]: 'lost.png' is not in"),
        ("images", {"file_name": "../instances.json"}, r"images\[2\]: .* must lie inside"),
        ("images", {"width": SIZE[1]}, r"images\[2\]: .*annotated as 360×360"),
        ("images", {"id": 1}, r"images\[2\]: the id 1 is used twice"),
        ("annotations", {"category_id": 99}, r"annotations\[2\]: no image or category has the id '99'"),
        ("annotations", {"bbox": [0, 0, 5]}, r"annotations\[2\].bbox"),
        ("annotations", {"bbox": [900, 0, 5, 5]}, r"annotations\[2\]: its bbox"),
        ("annotations", {"segmentation": [[1, 2, 3, 4, 5, 6, 7]]}, r"annotations\[2\]: a polygon"),
        ("annotations", {"segmentation": {"counts": [10**12], "size": [360, 480]}}, r"annotations\[2\]: the run"),
    ],
)
def test_a_faulty_record_is_named(edited, part, changes, message):
    with pytest.raises(DataError, match=message):
        open_source(edited(lambda content: content[part][2].update(changes)), "active")


def test_too_few_photos_are_refused_at_once(tmp_path):
    with pytest.raises(DataError, match="Add photos"):
        open_source(write_album(tmp_path, 1), "active")


def test_the_commands_take_photos(album, edited, cli, tmp_path, monkeypatch):
    assert "60 annotated photos" in cli("data", "check", f"{album}#val")[1]
    assert "Write #val or #test" in cli("eval", "--policy", "sweep", "--data", f"{album}#validation")[2]
    monkeypatch.chdir(edited(lambda _: None))
    cli("eval", "--policy", "sweep", "--data", "instances.json#val", "--limit", 2, "--out", "run")
    monkeypatch.chdir(album.parent)
    status, _, said = cli("report", tmp_path / "run", "--pictures")
    assert not status and "has no pictures" not in said
    (tmp_path / "images/7.png").write_bytes((album / "images/7.png").read_bytes()[:300])
    assert "7.png: cannot be decoded" in str(cli("data", "check", tmp_path))
    (tmp_path / "instances.json").rename(tmp_path / "train.json")
    for data in (tmp_path, tmp_path / "train.json"):
        assert "instances.json" in cli("eval", "--policy", "sweep", "--data", data)[2]
