"""The settings of the model back ends. Nothing here imports a back end's libraries."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from sate_gym.core.settings import STORED, Count, Group, Positive

LONG_REPLY_TOKENS = 8192
"""Room for a model that thinks. It is also what SATE-Bench's own code allows open models."""


class ModelSettings(Group, frozen=True):
    """Local and hosted models alike."""

    chat_template_args: Annotated[dict[str, Any], STORED] = {}
    """Variables for the model's chat template, as in `chat_template_args.enable_thinking=false`."""
    paper_defaults: bool = False
    """Sample and send pictures as SATE-Bench's own code does, wherever no value is given. Its prompts turn this on."""
    context_tokens: Count | None = None
    """Count a conversation that has outgrown so many tokens as a wrong answer, as SATE-Bench does with open models.
    By default none, and one that outgrows the model's own context is left to be done."""


class HostedSettings(Group, frozen=True):
    """Models behind an API."""

    base_url: str | None = None
    """The server, such as `http://localhost:8000/v1`. By default, the provider's usual address."""
    api_key_env: str | None = None
    """The name of the environment variable that holds the key. By default the provider's, such as `OPENAI_API_KEY`."""
    reasoning_effort: str | None = None
    """Passed on to models that reason, as in `low`. By default the server decides."""
    logprobs: Annotated[int, Meta(ge=1, le=20)] | None = None
    """Ask for this many of the likeliest tokens at each place, so that the letters' probabilities are logged."""
    extra_body: dict[str, Any] = {}
    """Further fields for every request, as in `extra_body.top_k=20`."""
    timeout: Positive = 600.0
    """Seconds for one request, from sending it to the last byte of its reply."""
    retries: Annotated[int, Meta(ge=0, le=100)] = 6
    """How often a request that failed is sent again."""
    retry_wait: Annotated[float, Meta(ge=0, le=600)] = 1.0
    """Seconds before the first retry. The wait then doubles, up to a minute."""


class PictureEncoding(Group, frozen=True):
    """How pictures are sent to a hosted model, and how a `ChatEnv` writes them."""

    image_format: Literal["jpeg", "png"] = "jpeg"
    """`png` loses nothing, and is several times larger."""
    jpeg_quality: Annotated[int, Meta(ge=1, le=100)] | None = None
    """From 1 to 100. By default 95, or 75 for an API under `paper_defaults`."""
    image_detail: Literal["auto", "low", "high"] | None = None
    """OpenAI's `detail` for each picture. By default none, or `high` to OpenAI under `paper_defaults`."""


class LocalSettings(Group, frozen=True):
    """Local models, named with `hf:`."""

    model_image_size: Annotated[Annotated[int, Meta(ge=16, le=8192)] | None, STORED] = None
    """The longest side that the processor gives a view or tile. By default, the checkpoint's own."""
    image_splitting: Annotated[bool | Literal["auto", "processor"], STORED] = "auto"
    """Split views into tiles. `auto` is off on a CPU, and the processor's own choice on a GPU."""
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """The type of the weights. `auto` is the checkpoint's own on a GPU, and bfloat16 on a CPU that has it."""
    reuse: bool = True
    """Keep the encoded views and the KV cache from one turn to the next."""
    default_max_tokens: Count | None = None
    """The limit on a reply where `max_tokens` is not given. By default as under `max_tokens`."""


class Choosing(Group, frozen=True):
    """What `decoding=choose` scores."""

    choose_by: Annotated[Literal["letter", "word", "text"], STORED] = "letter"
    """`text` scores an option by all its tokens. `word` scores it by its first, in one pass, and by all where two begin
    alike. Small models do far better with either than with letters."""


class Loading(Group, frozen=True):
    """How a local model's weights are loaded. A checkpoint's stored settings can set none of these."""

    trust_remote_code: bool = False
    """Run the Python code that a model's repository brings along."""
    quantization: Literal["8bit", "4bit"] | None = None
    """Quantise a model with bitsandbytes as it is loaded. By default it is loaded as it was stored."""


class Device(Group, frozen=True):
    """Where a local model, detector or encoder runs."""

    device: str = "auto"
    """A PyTorch device, such as `cuda:1`. `auto` takes a GPU if there is one."""


class Spreading(Device, frozen=True):
    """How one local model is spread over several GPUs."""

    device_map: Literal["auto", "balanced", "balanced_low_0", "sequential"] | dict[str, int | str] | None = None
    """One of accelerate's ways to spread the layers, or a device for each module by name. By default the whole model
    is on `device`."""
    max_memory: dict[str, int | str] = {}
    """The most that the weights may take on each device, as in `max_memory.0=20GiB` and `max_memory.cpu=60GiB`."""
    gpus_per_process: Annotated[int, Meta(ge=1, le=64)] | None = None
    """Under `torchrun`, give each process this many GPUs to spread its own copy of the model over. By default one."""


GROUPS = (ModelSettings, HostedSettings, PictureEncoding, LocalSettings, Choosing, Loading, Device, Spreading)
