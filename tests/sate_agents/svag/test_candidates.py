import shutil
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from scripted_clip import BLOCKS, ENV, LENGTH, SIZE, box_of, corners_of, play

from sate_agents import EpisodeFailure, evaluate
from sate_agents.svag.settings import DetectorSettings
from sate_agents.svag.store import TableStore
from sate_agents.svag.track_files import TrackFiles
from sate_gym.core.errors import DataError, SateGymError, SettingError
from sate_gym.runs.run import Run
from sate_gym.svag import read_mot
from sate_gym.svag.results import answers


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    """A tiny random DETR."""
    import transformers as tf

    folder = tmp_path_factory.mktemp("detr")
    backbone = tf.ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_features=["stage4"])
    sizes = {f"{side}_{name}": n for side in ("encoder", "decoder") for name, n in (("layers", 1), ("ffn_dim", 8))}
    config = tf.DetrConfig(
        backbone_config=backbone, d_model=32, num_queries=3, id2label={0: "bench", 1: "Dog"}, **sizes
    )
    tf.DetrForObjectDetection(config).save_pretrained(folder)
    tf.DetrImageProcessor().save_pretrained(folder)
    return folder


@pytest.fixture
def detected(monkeypatch):
    """Makes the detector find the blocks by colour, the green one as a bench. Holds the frames that it was given."""
    from sate_agents.svag.detector import Detector

    def detect(self, frame):
        frames.append(frame)
        found = [(corners_of(frame, colour), block != 2) for block, colour in BLOCKS.items()]
        return np.array([[*(corners * np.tile(SIZE, 2)), 0.99, kind] for corners, kind in found if corners is not None])

    frames = []
    monkeypatch.setattr(Detector, "detect", detect)
    return frames


def track_all(data, out, detector, **settings):
    play("track:all", data, out, detector=detector, num_frames=1, **settings)
    return next(answers(Run(out))).tracks


def boxes(tracks):
    return sorted((track.frames.tolist(), track.boxes.round().tolist()) for track in tracks)


@pytest.mark.parametrize("tracker", ["ocsort", "bytetrack", "sort"])
def test_detections_become_whole_tracks(clip, tmp_path, detector, detected, tracker):
    tracks = track_all(clip, tmp_path / "run", detector, tracker=tracker, detect_every=3, detector_classes="all")
    assert len(detected) == 14
    assert boxes(tracks) == boxes(read_mot(clip.parent / "tracks" / "blocks.txt"))


def test_the_detector_runs_once_for_a_video(clip, tmp_path, detector, detected):
    assert len(track_all(clip, tmp_path / "two queries", detector, concurrency=2)) == 2  # a bench does nothing
    assert len(detected) == LENGTH
    moved = shutil.copytree(clip.parent, tmp_path / "moved") / clip.name
    assert len(track_all(moved, tmp_path / "again", detector, tracker="sort", detector_classes="bench")) == 1
    assert len(detected) == LENGTH

    track_all(moved, tmp_path / "resized", detector, detector_size=64)
    assert len(detected) == 2 * LENGTH
    shutil.copy(moved.parent / "blocks" / "000019.png", moved.parent / "blocks" / "000020.png")
    track_all(moved, tmp_path / "changed", detector)
    assert len(detected) == 3 * LENGTH


def test_an_interrupted_pass_goes_on_where_it_stopped(clip, tmp_path, detector, detected, monkeypatch):
    from sate_agents.svag.detector import Detector

    def detect(self, frame, real=Detector.detect):
        if len(detected) == 35:
            detected.append(None)
            raise KeyboardInterrupt
        return real(self, frame)

    monkeypatch.setattr(Detector, "detect", detect)
    with pytest.raises(KeyboardInterrupt):
        track_all(clip, tmp_path / "run", detector)
    track_all(clip, tmp_path / "run", detector)
    assert len(detected) == 36 + LENGTH - 32


def test_a_damaged_entry_is_computed_again(tmp_path):
    store, table, stop = TableStore(tmp_path), np.arange(600.0).reshape(-1, 6), threading.Event()
    store.get("tracks", {"a": 1}, lambda: table, stop)
    (path,) = tmp_path.glob("tracks/*.npz")
    whole = path.read_bytes()
    for damaged in (b"", whole[:-40], whole[:600] + bytes(9) + whole[609:]):
        path.write_bytes(damaged)
        assert (store.get("tracks", {"a": 1}, lambda: table + 1, stop) == table + 1).all()


def test_waiting_for_another_workers_entry_ends_when_the_run_stops(tmp_path):
    store, stop = TableStore(tmp_path), threading.Event()

    def compute():
        threading.Timer(0.05, stop.set).start()
        with ThreadPoolExecutor() as pool, pytest.raises(EpisodeFailure):
            pool.submit(store.get, "tracks", {}, pytest.fail, stop).result()
        return np.ones((1, 6))

    assert store.get("tracks", {}, compute, threading.Event()).shape == (1, 6)


def test_a_transformers_detector_gives_boxes_in_the_frames_pixels(detector):
    from sate_agents.svag.detector import Detector

    found = Detector(DetectorSettings(detector=str(detector), detector_size=64)).detect(
        np.zeros((180, 300, 3), np.uint8)
    )
    centres = (found[:, :2] + found[:, 2:4]) / 2
    assert centres == pytest.approx(np.tile([150, 90], (3, 1)), rel=0.1)  # an untrained head says 0.5 throughout


def test_an_open_vocabulary_detector_is_given_the_classes(tmp_path):
    import transformers as tf
    from tokenizers import pre_tokenizers

    from sate_agents.svag.detector import Detector

    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    words = ["<|pad|>", *letters, *(f"{letter}</w>" for letter in letters), "<|startoftext|>", "<|endoftext|>"]
    tokenizer = tf.CLIPTokenizer({word: number for number, word in enumerate(words)}, [], model_max_length=16)
    tf.Owlv2Processor(tf.Owlv2ImageProcessor(size={"height": 32, "width": 32}), tokenizer).save_pretrained(tmp_path)
    tiny = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    vision = {**tiny, "image_size": 32, "patch_size": 16}
    config = tf.Owlv2Config(text_config={**tiny, "vocab_size": len(words)}, vision_config=vision, projection_dim=16)
    model = tf.Owlv2ForObjectDetection(config)
    for parameter in (*model.box_head.dense2.parameters(), *model.class_head.parameters()):
        parameter.data.zero_()
    model.save_pretrained(tmp_path)
    detector = Detector(DetectorSettings(detector=str(tmp_path), detector_classes=["Panda", " fox"]))
    found = detector.detect(np.zeros((180, 300, 3), np.uint8))
    assert (detector.identity["phrases"], detector.classes) == (["a photo of a panda", "a photo of a fox"], None)
    assert found[0] == pytest.approx([75, 75, 225, 225, 0.5, 0], abs=0.1)  # the first patch of the padded square


def test_detector_mistakes_are_explained(clip, tmp_path, detector):
    with pytest.raises(SettingError, match=r"no class 'dgo'.*dog"):
        track_all(clip, tmp_path / "run", detector, detector_classes="dgo")
    with pytest.raises(SateGymError, match="cannot be loaded"):
        track_all(clip, tmp_path / "run", tmp_path)


@pytest.mark.parametrize(
    ("file", "setting", "labels"),
    [
        ("out/Blocks.TXT", "out", False),
        ("out/blocks-FRCNN.txt", "out", False),
        ("blocks.txt", "blocks.txt", False),
        ("out/blocks/run 1.txt", "out\\{video}\\run 1.txt", False),
        ("out/pred_blocks.csv", "out/pred_{video}.csv", False),
        ("train/blocks/gt/gt.txt", "train/{video}/gt/gt.txt", True),
    ],
)
def test_users_text_tracks_are_found(clip, tmp_path, file, setting, labels):
    original = clip.parent / "tracks" / "blocks.txt"
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text(original.read_text(), encoding="utf-16", newline="\r\n")
    files = TrackFiles(f"{tmp_path}/{setting}")
    assert (files.read("blocks", LENGTH, SIZE), files.are_labels) == (read_mot(original), labels)


def write_masks(folder, blocks, mode, scale=1):
    folder.mkdir(parents=True)
    for frame in range(1, LENGTH + 1):
        mask = Image.new(mode, (SIZE[0] * scale, SIZE[1] * scale))
        if mode == "P":
            mask.putpalette([(37 * n) % 256 for n in range(768)])
            mask.paste(255, (0, 0, 3, 3))
        for block, value in blocks.items():
            if box := box_of(block, frame):
                mask.paste(value, [scale * side for side in (box[0], box[1], box[0] + box[2], box[1] + box[3])])
        mask.save(folder / f"{frame - 1}.png", compress_level=1)


@pytest.mark.parametrize("layout", ["P", "L", "I;16", "RGB", "apart"])
def test_masks_become_boxes(clip, tmp_path, layout):
    if layout == "apart":
        for block, mode in zip(BLOCKS, ("1", "L", "L"), strict=True):
            write_masks(tmp_path / "blocks" / str(block), {block: 1 if block == 3 else 255}, mode, scale=block % 2 + 1)
    else:
        write_masks(tmp_path / "blocks", BLOCKS if layout == "RGB" else {block: block for block in BLOCKS}, layout)
    tracks = TrackFiles(str(tmp_path)).read("blocks", LENGTH, SIZE)
    assert boxes(tracks) == boxes(read_mot(clip.parent / "tracks" / "blocks.txt"))


def test_tracks_that_do_not_fit_are_refused(clip, tmp_path):
    write_masks(tmp_path / "blocks", {1: 1}, "L")
    with pytest.raises(DataError, match="has 40 PNG masks, but the video has 41 frames"):
        TrackFiles(str(tmp_path)).read("blocks", 41, SIZE)
    with pytest.raises(DataError, match="has no tracks for other"):
        TrackFiles(str(tmp_path)).read("other", LENGTH, SIZE)
    with pytest.raises(DataError, match="goes beyond the 39 frames"):
        TrackFiles(str(clip.parent / "tracks")).read("blocks", 39, SIZE)
    shutil.copy(clip.parent / "tracks" / "blocks.txt", tmp_path)
    with pytest.raises(DataError, match="several sets of tracks"):
        TrackFiles(str(tmp_path)).read("blocks", LENGTH, SIZE)


def test_a_run_does_not_resume_on_changed_tracks(clip, tmp_path):
    tracks = shutil.copytree(clip.parent / "tracks", tmp_path / "tracks")
    play("track:all", clip, tmp_path / "run", tracks=tracks, limit=1, num_frames=1)
    (tracks / "blocks.txt").write_text("1,1,0,0,5,5")
    with pytest.raises(SateGymError, match="tracks_fingerprint"):
        evaluate("track:all", ENV, clip, out=tmp_path / "run", tracks=tracks, num_frames=1)


def test_a_real_trackers_output_goes_through_to_a_zip(shared, tmp_path, cli):
    clips = shared / "data" / "clips"
    tracks, truth = clips / "mot" / "{video}" / "test.txt", clips / "ground_truth.json"
    metrics, _ = play("track:all", truth, tmp_path / "run", tracks=tracks, num_frames=1)
    assert cli("submit", tmp_path / "run", "--out", tmp_path / "submission.zip")[0] == 0
    assert zipfile.ZipFile(tmp_path / "submission.zip").namelist() == ["submission.json"]
    assert (
        str(metrics["overall"]["HOTA"])
        in cli("score", "--ground-truth", truth, "--submission", tmp_path / "submission.zip")[1]
    )
