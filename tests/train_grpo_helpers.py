"""What the tests of training share, besides their fixtures."""

from pathlib import Path

from PIL import Image
from safetensors.torch import load_file

from sate_gym import Question, QuestionList
from sate_gym.sate.records import Evidence

EXAMPLES = Path(__file__).parents[1] / "examples"
EASY = {"image_size": "64x36", "val_data": "generated:easy/val"}
SEARCH = {"data": "generated:search/train", "max_turns": 8, "warm_start": "answering"}


def halls(name, count, split="train", first=0, evidence=((2,),)):
    common = {"dataset": "Mine", "task": "Colour", "text": "Red?", "options": ("Yes", "No"), "answer": "A"}
    known = {"num_views": 3, "shown_views": (1,), "evidence": evidence and Evidence(sufficient=evidence)}
    questions = [Question(index=n, scene=f"hall {first + n}", **common, **known) for n in range(count)]
    return QuestionList(name, questions, lambda _, view: Image.new("RGB", (64, 36), (80 * view, 0, 0)), split=split)


def luck(episode):
    return episode.seed % 7


def weights(folder):
    (file,) = folder.glob("*.safetensors")
    return load_file(file)


def learned(folder):
    return any(weight.any() for name, weight in weights(folder).items() if "lora_B" in name)
