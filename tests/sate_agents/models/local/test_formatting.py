"""Chat templates, special tokens and tiles."""

import numpy as np
import pytest
import transformers
from tiny_models import chat_template, tokenizer

from sate_agents import Message, Picture, Request
from sate_agents.models.local.formatting import Formatter
from sate_gym import SateGymError

ASKED = Request([Message("user", (Picture(np.full((56, 56, 3), 200, np.uint8)), "Which letter?"))], "AB")
TEMPLATE = chat_template("<|vision_start|><|image_pad|><|vision_end|>")


def test_markers_that_are_special_tokens_stay_in_the_reply(folder):
    processor = transformers.AutoProcessor.from_pretrained(folder)
    processor.tokenizer.add_tokens(["[THINK]", "[/THINK]"], special_tokens=True)
    formatter, said = Formatter(processor, None, None, None), "[THINK]The answer is A. No.[/THINK]B"
    assert formatter.decode(processor.tokenizer.encode(said + "<|vision_end|>")) == said
    text = formatter.text([Message("user", (said,)), Message("assistant", (said,)), Message("user", ("Sure?",))])
    assert text.count(said) == 1  # a question's copy stays inert


@pytest.mark.parametrize("condition", ["first", "false"])
def test_a_template_that_leaves_pictures_out_stops_the_run(local, folder, condition):
    template = TEMPLATE.replace("{% for part", "{% set first = loop.first %}{% for part").replace(
        "<|vision_start|><|image_pad|><|vision_end|>", f"{{% if {condition} %}}<|image_pad|>{{% endif %}}"
    )
    later = [*ASKED.messages, Message("assistant", ("X",)), *ASKED.messages]
    with pytest.raises(SateGymError, match="leaves pictures out"):
        local(folder, template, decoding="choose").reply(Request(later, "AB"))


def test_the_tiles_that_internvls_processor_makes_are_recorded():
    words = tokenizer()
    names = {"start_image": "<|vision_start|>", "end_image": "<|vision_end|>", "context_image": "<image>"}
    for name, token in (names | {"video": "<|video_pad|>"}).items():
        vars(words).update({f"{name}_token": token, f"{name}_token_id": words.convert_tokens_to_ids(token)})
    images = transformers.GotOcr2ImageProcessor(size={"height": 32, "width": 32})
    videos = transformers.InternVLVideoProcessor()
    processor = transformers.InternVLProcessor(images, words, videos, 4, chat_template("<image>"))
    wide = Message("user", (Picture(np.zeros((360, 640, 3), np.uint8)),))
    for asked, tiles in ((None, 9), (False, 1)):
        formatter = Formatter(processor, None, asked, None)
        assert len(formatter.inputs([formatter.text([wide])], [wide.pictures])["pixel_values"]) == tiles
        assert formatter.splitting == (tiles > 1)


def test_on_a_cpu_splitting_is_off_unless_asked_for(local, tiny):
    recorded = [
        local(tiny("idefics3"), image_splitting=how).settings["image_splitting"] for how in ("auto", "processor", True)
    ]
    assert recorded == [False, True, True]
