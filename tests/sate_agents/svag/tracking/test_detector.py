import numpy as np
import pytest
from scripted_clip import play

from sate_agents.svag.settings import TrackerSettings
from sate_agents.svag.tracking.detector import detect_in_tiles
from sate_gym.core.errors import SateGymError, SettingError
from sate_gym.runs.run import Run
from sate_gym.svag.results import answers


def test_a_transformers_detector_gives_boxes_in_the_frames_pixels(detector):
    from sate_agents.svag.tracking.detector import Detector

    found = Detector(TrackerSettings(detector=str(detector), detector_size=64)).detect(
        np.zeros((180, 300, 3), np.uint8)
    )
    centres = (found[:, :2] + found[:, 2:4]) / 2
    assert centres == pytest.approx(np.tile([150, 90], (3, 1)), rel=0.1)  # an untrained head says 0.5 throughout


def test_an_open_vocabulary_detector_is_given_the_classes(tmp_path):
    import transformers as tf
    from tokenizers import pre_tokenizers

    from sate_agents.svag.tracking.detector import Detector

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
    detector = Detector(TrackerSettings(detector=str(tmp_path), detector_classes=["Panda", " fox"]))
    found = detector.detect(np.zeros((180, 300, 3), np.uint8))
    assert (detector.identity["phrases"], detector.classes) == (["a photo of a panda", "a photo of a fox"], None)
    assert found[0] == pytest.approx([75, 75, 225, 225, 0.5, 0], abs=0.1)  # the first patch of the padded square


def track_all(data, out, detector, **settings):
    play("track:all", data, out, detector=detector, num_frames=1, **settings)
    return next(answers(Run(out))).tracks


def test_detector_mistakes_are_explained(clip, tmp_path, detector):
    with pytest.raises(SettingError, match=r"no class 'dgo'.*dog"):
        track_all(clip, tmp_path / "run", detector, detector_classes="dgo")
    with pytest.raises(SateGymError, match="cannot be loaded"):
        track_all(clip, tmp_path / "run", tmp_path)


def test_tiles_find_each_object_once_where_the_detector_stops_at_its_limit():
    frame, things = np.zeros((300, 600, 3), np.uint8), []
    for number, (x, y) in enumerate(((x, y) for x in range(8, 590, 40) for y in range(8, 270, 40)), 1):
        frame[y : y + 20, x : x + 10] = number
        things.append([x, y, x + 10, y + 20])

    def detect(picture):
        places = (np.nonzero(picture[..., 0] == number) for number in np.unique(picture)[1:][:40])
        return np.array([[xs.min(), ys.min(), xs.max() + 1, ys.max() + 1, 0.9, 1] for ys, xs in places], float)

    assert len(detect_in_tiles(detect, frame, 1)) == 40
    assert sorted(detect_in_tiles(detect, frame, 3)[:, :4].tolist()) == things
