import numpy as np
import pytest
from scripted_clip import BLOCKS, SIZE, corners_of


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
    from sate_agents.svag.tracking.detector import Detector

    def detect(self, frame):
        frames.append(frame)
        found = [(corners_of(frame, colour), block != 2) for block, colour in BLOCKS.items()]
        return np.array([[*(corners * np.tile(SIZE, 2)), 0.99, kind] for corners, kind in found if corners is not None])

    frames = []
    monkeypatch.setattr(Detector, "detect", detect)
    return frames
