import numpy as np
import pytest
from scripted_clip import play

tf = pytest.importorskip("transformers")

from tokenizers import pre_tokenizers

from sate_agents.svag.pretrained import Encoder
from sate_agents.svag.settings import EncoderSettings
from sate_gym.core.errors import SateGymError, SettingError

TINY = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


@pytest.fixture(scope="module")
def encoders(tmp_path_factory):
    """A tiny random CLIP in `paired`, and a sentence encoder in `text`."""
    folder, letters = tmp_path_factory.mktemp("encoders"), sorted(pre_tokenizers.ByteLevel.alphabet())
    words = ["<|pad|>", *letters, *(f"{letter}</w>" for letter in letters), "<|startoftext|>", "<|endoftext|>"]
    tokenizer = tf.CLIPTokenizer({word: number for number, word in enumerate(words)}, [])
    pictures = tf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32)
    text = {**TINY, "vocab_size": len(words), "eos_token_id": len(words) - 1}
    config = tf.CLIPConfig(text_config=text, vision_config={**TINY, "image_size": 32, "patch_size": 16})
    for part in (tf.CLIPProcessor(pictures, tokenizer), tf.CLIPModel(config)):
        part.save_pretrained(folder / "paired")
    for part in (tokenizer, tf.BertModel(tf.BertConfig(vocab_size=len(words), **TINY))):
        part.save_pretrained(folder / "text")
    return folder


def test_a_sentences_vector_does_not_depend_on_the_others_in_its_batch(encoders):
    encoder = Encoder(str(encoders / "text"), EncoderSettings(), pictures=False)
    vectors = encoder.sentences(["A dog", "A dog jumps over the fence"])
    assert np.linalg.norm(vectors, axis=1) == pytest.approx([1, 1])
    assert vectors[0] == pytest.approx(encoder.sentences(["A dog"])[0], abs=1e-5)


def test_a_ranker_is_not_run_again_for_what_the_cache_holds(clip, tmp_path, encoders, monkeypatch):
    settings = {"tracks": clip.parent / "tracks", "ranker": str(encoders / "paired"), "num_frames": 1}
    _, first = play("track:ranked", clip, tmp_path / "first", **settings)
    monkeypatch.setattr("sate_agents.svag.pretrained.Pretrained.running", None)
    _, again = play("track:ranked", clip, tmp_path / "again", **settings)
    assert all(sorted(turn.details["ranking"]) == [1, 2, 3] for turn in first)
    assert [turn.details for turn in again] == [turn.details for turn in first]


def test_the_wrong_kind_of_model_and_missing_weights_are_explained(encoders, tmp_path):
    with pytest.raises(SettingError, match="does not match pictures with text"):
        Encoder(str(encoders / "text"), EncoderSettings(), pictures=True)
    tf.AutoTokenizer.from_pretrained(encoders / "text").save_pretrained(tmp_path)
    tf.AutoConfig.from_pretrained(encoders / "text").save_pretrained(tmp_path)
    with pytest.raises(SateGymError, match=r"The text_encoder .* cannot be loaded"):
        Encoder(str(tmp_path), EncoderSettings(), pictures=False).sentences(["A dog"])
