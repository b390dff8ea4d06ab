"""Load the detector and the encoders, and say plainly what went wrong."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import transformers

from sate_agents.models.local.checkpoint import without_progress_bars
from sate_agents.models.local.devices import choose_device
from sate_gym.core.errors import SateGymError


def load_model(loader: Any, name: str, device: str, dtype: str = "float32") -> Any:
    """A model on one device, ready to run. One whose checkpoint lacks some weights is refused."""
    device = choose_device(device)
    with without_progress_bars():
        model, report = loader.from_pretrained(name, dtype=dtype, output_loading_info=True)
    if missing := [key for key in report["missing_keys"] if not key.startswith("pooler.")]:
        raise ValueError(f"it has no weights for {min(missing)}")
    return model.to("cuda" if device == "auto" else device).eval()


@contextmanager
def explained(subject: str, trouble: str = "cannot be loaded. Check its name or folder") -> Iterator[None]:
    """Errors get a cure. Remarks are held back: DETR's unused counters and SigLIP's token ids are no user's concern."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    except SateGymError:
        raise
    except Exception as error:  # the Hub, safetensors and transformers each raise their own kinds
        reason = " ".join(str(error).split())[:500]
        raise SateGymError(f"{subject} {trouble}. The reason given: {reason}") from error
    finally:
        transformers.logging.set_verbosity(verbosity)
