"""`hf:`: a transformers image-text model in this process."""

import gc
import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch

from sate_agents.chat import OVERFLOW, ChatModel, Reply, Request
from sate_agents.config import Config, given_among, warn_ignored
from sate_agents.models.local import cpu_attention, prefix_cache
from sate_agents.models.local.checkpoint import Checkpoint
from sate_agents.models.local.decoder import Decoder, Draft, end_tokens
from sate_agents.models.local.devices import choose_dtype, place
from sate_agents.models.local.formatting import Formatter
from sate_agents.models.local.look_ahead import LookAhead
from sate_agents.models.local.picking import Picker
from sate_agents.models.local.weights import without_adapter
from sate_agents.models.settings import LONG_REPLY_TOKENS, Choosing, Loading, LocalSettings, ModelSettings, Spreading
from sate_agents.policy import EpisodeFailure, ServiceUnavailable, only_result
from sate_agents.settings import Decoding, Prompting, Sampling
from sate_gym.core.errors import SateGymWarning, SettingError
from sate_gym.core.reasoning import begins_thought
from sate_gym.runs.records import Usage
from sate_gym.runs.resuming import LIMIT_CURE

OPENINGS = 8
"""For how many different system messages a KV cache is kept."""
ROOM_FOR_A_REPLY = 2048
"""The least that an evaluation gives, unless the user chooses a limit."""


def formatter_for(checkpoint: Checkpoint, config: Config, on_cpu: bool) -> Formatter:
    """A checkpoint's formatter under a run's or a training's settings."""
    local, shared = config.group(LocalSettings), config.group(ModelSettings)
    variables = dict(shared.chat_template_args)
    if shared.paper_defaults and "enable_thinking" not in str(checkpoint.processor.chat_template):
        variables.pop("enable_thinking", None)  # the reference gives it to every Qwen, whether or not it thinks
    splitting = {"auto": False if on_cpu else None, "processor": None, True: True, False: False}[local.image_splitting]
    by = config.group(Choosing).choose_by if config.group(Decoding).decoding == "choose" else "letter"
    return Formatter(checkpoint.processor, checkpoint.config, splitting, local.model_image_size, variables, by)


def reply_limit(config: Config, formatter: Formatter) -> int:
    """The most tokens that a local model may write in one reply. One that thinks is given room."""
    if given := config.group(Sampling).max_tokens:
        return given
    brief = config.group(Prompting).prompt == "letter"
    usual = config.group(LocalSettings).default_max_tokens or (256 if brief else 2048)
    return max(usual, LONG_REPLY_TOKENS) if formatter.may_think else usual


def context_size(model: Any) -> int:
    """The most tokens that a model can read."""
    return getattr(model.config.get_text_config(), "max_position_embeddings", None) or sys.maxsize


class LocalModel(ChatModel):
    """Replies to many conversations in one batch, by generating text or by choosing among the legal letters."""

    batched = True
    configured = True

    def __init__(self, name: str, config: Config) -> None:
        local, loading, sampling = config.group(LocalSettings), config.group(Loading), config.group(Sampling)
        self._name = name
        self._choosing = config.group(Decoding).decoding == "choose"
        self._reuse, self._quantization = local.reuse, loading.quantization
        self._place = place(config.group(Spreading))
        self._checkpoint = checkpoint = Checkpoint(name, loading.trust_remote_code)
        on_cpu = self._place.device == "cpu"
        self.formatter = formatter = formatter_for(checkpoint, config, on_cpu)
        self._dtype = choose_dtype(local.dtype, on_cpu, checkpoint.config)
        self._max_tokens = 1 if self._choosing else reply_limit(config, formatter)
        self._limit_is_ours = not (sampling.max_tokens or given_among(config, ["default_max_tokens"]) or self._choosing)
        self.longest_reply = self._max_tokens = max(self._max_tokens, ROOM_FOR_A_REPLY * self._limit_is_ours)
        self.concurrency = 4 if on_cpu else 16
        self._context = config.group(ModelSettings).context_tokens
        optional = {
            "context_tokens": self._context,
            "chat_template_args": formatter.template_args,
            "choose_by": formatter.choose_by != "letter" and formatter.choose_by,
            "trust_remote_code": loading.trust_remote_code,
            "quantization": loading.quantization or checkpoint.quantized_with,
        }
        self.settings = {
            "revision": checkpoint.revision,
            "decoding": "choose" if self._choosing else "generate",
            "temperature": sampling.temperature or 0.0,
            "image_splitting": formatter.splitting,
            "model_image_size": local.model_image_size,
            "dtype": self._dtype,
            **{key: value for key, value in optional.items() if value},
        }
        if self._choosing:
            warn_ignored(config, ("max_tokens", "repetition_penalty"), "decoding=choose writes no text")
            self._check_choice_is_no_thought(formatter.open_thought, "has a chat template that opens")
        else:
            self.settings |= {"max_tokens": self._max_tokens, "repetition_penalty": sampling.repetition_penalty or 1.0}
        if formatter.declared_splitting is None and local.image_splitting is True:
            warn_ignored(config, ["image_splitting"], f"hf:{name} has a processor that offers no choice of tiles")
        if unknown := [key for key in formatter.template_args if key not in str(checkpoint.processor.chat_template)]:
            raise SettingError(
                f"The chat template of hf:{name} has no variable {unknown[0]}. Remove it from chat_template_args."
            )
        self._model: Any = None
        self._prefixes: prefix_cache.PrefixCache | None = None
        self._batch_size = sys.maxsize
        self._openings: dict[str, Request] = {}
        """By its first message's text, the latest first turn. New episodes carry on from its KV cache."""

    @property
    def model(self) -> Any:
        """The weights, loaded at first use."""
        if self._model is None:
            model = self._checkpoint.load(self._place.device, self._dtype, self._quantization, self._place.max_memory)
            cpu_attention.use_if_faster(model)
            if self._reuse and prefix_cache.supports(model.config):
                self._prefixes = prefix_cache.PrefixCache(model, self.formatter)
            self._model = model
        return self._model

    def reply(self, request: Request) -> Reply:
        return only_result(self.reply_many([request]))

    def reply_many(self, requests: Sequence[Request]) -> list[Reply | EpisodeFailure]:
        replies: list[Reply | EpisodeFailure] = []
        while batch := requests[len(replies) : len(replies) + self._batch_size]:
            try:
                replies += self._run(batch)
                continue
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            # Only outside the handler is the failed batch's memory free again.
            if not self._make_room(len(batch), requests):
                replies.append(
                    ServiceUnavailable(
                        "Out of memory on one episode alone. Lower --model-image-size, or use a smaller model."
                    )
                )
        return replies

    def _make_room(self, failed_size: int, requests: Sequence[Request]) -> bool:
        """Halve the batch; at a batch of one, stop keeping KV caches. False if there is nothing left to give up."""
        possible = failed_size > 1 or (self._prefixes is not None and self._prefixes.keeps_past)
        if failed_size > 1:
            self._batch_size = failed_size // 2
            warnings.warn(f"Out of memory; going on with batches of {self._batch_size}.", SateGymWarning, stacklevel=2)
        elif self._prefixes is not None:
            self._prefixes.keeps_past = False
            self._prefixes.views.clear()
            self._openings.clear()
            for request in requests:
                prefix_cache.forget(request)
        gc.collect()
        torch.cuda.empty_cache()
        return possible

    @torch.inference_mode()
    def _run(self, requests: Sequence[Request]) -> list[Reply | EpisodeFailure]:
        replies: dict[int, Reply | EpisodeFailure] = {}
        for frozen in {request.frozen for request in requests}:
            alike = {place: request for place, request in enumerate(requests) if request.frozen == frozen}
            with without_adapter(self.model) if frozen else nullcontext():
                replies |= dict(zip(alike, self._run_alike(list(alike.values())), strict=True))
        return [replies[place] for place in range(len(requests))]

    def _run_alike(self, requests: Sequence[Request]) -> list[Reply | EpisodeFailure]:
        model, formatter = self.model, self.formatter
        first_turns = [request for request in requests if _is_first_turn(request)]
        for request in first_turns:
            if earlier := self._openings.get(request.messages[0].text):
                prefix_cache.share(earlier, request)

        drafts = [Draft(request, self._max_tokens, end_tokens(model, formatter)) for request in requests]
        look_ahead = LookAhead(model, formatter, self._prefixes)
        picker = Picker(drafts, self.settings, formatter, model.config.is_encoder_decoder, look_ahead)
        decoder = Decoder(model, formatter, self._prefixes, picker)
        for draft in drafts:
            decoder.submit(draft)
        while not all(draft.finished for draft in drafts):
            decoder.collect()

        for token in map(formatter.tokenizer.decode, picker.favourites):
            self._check_choice_is_no_thought(token if begins_thought(token) else "", "begins its reply with")
        self._keep_openings(first_turns)
        return [self._read(draft, picker.probabilities.get(draft)) for draft in drafts]

    def _keep_openings(self, first_turns: Sequence[Request]) -> None:
        for request in first_turns:
            if len(self._openings) < OPENINGS or request.messages[0].text in self._openings:
                self._openings[request.messages[0].text] = kept = Request(())
                prefix_cache.share(request, kept)

    def _read(self, draft: Draft, probabilities: dict[str, float] | None) -> Reply | EpisodeFailure:
        request, prompt_tokens = draft.request, prefix_cache.length(draft.prompt)
        room = (self._context or sys.maxsize) - prompt_tokens
        if room <= 0:
            return Reply("", "", "cut_off", Usage(prompt_tokens, 0, 0, 1), details={OVERFLOW: True})
        if prompt_tokens > (context := context_size(self.model)):
            return EpisodeFailure(
                f"The conversation has {prompt_tokens:,} tokens, and the model's context is {context:,}. "
                "Use --no-image-splitting or a smaller --model-image-size."
            )
        ended = draft.ended and len(draft.tokens) <= room
        cut_off = not (ended or self._choosing)
        if cut_off and self._limit_is_ours and len(draft.tokens) < room:
            return ServiceUnavailable(
                f"A reply had not ended at {len(draft.tokens):,} tokens, a limit that you did not choose.\n{LIMIT_CURE}"
            )
        text = self.formatter.decode(draft.tokens[:-1] if ended else draft.tokens[:room], cut_off)
        # What was borrowed from another episode depends on the order of play, which a run's figures must not.
        usage = Usage(prompt_tokens, len(draft.tokens), 0 if _is_first_turn(request) else draft.cached_tokens, 1)
        return Reply(text, "", "cut_off" if cut_off else "ok", usage, probabilities)

    def _check_choice_is_no_thought(self, marker: str, how: str) -> None:
        if marker:
            raise SettingError(
                f"hf:{self._name} {how} a thought ({marker.strip()}), so decoding=choose would score a token of its "
                "thinking and not its answer. Use --decoding generate, or turn thinking off if the template can, as "
                "with --set chat_template_args.enable_thinking=false."
            )


def _is_first_turn(request: Request) -> bool:
    """Of an episode that shows one picture at a time. The KV cache of a whole video would be too large to keep."""
    messages = request.messages
    return [message.role for message in messages] == ["system", "user"] and len(messages[1].pictures) <= 1


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA's allocator raises an error of its own kind."""
    words = ("out of memory", "can't allocate memory", "not enough memory", "alloc_failed")
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(word in str(error).lower() for word in words)
