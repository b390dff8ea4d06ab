"""Write replies with vLLM, on a server or in this process. Its prompt must equal the trainer's, token for token."""

import base64
import io
import json
import math
import queue
import secrets
import shlex
import shutil
import threading
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from accelerate import PartialState
from accelerate.utils import broadcast_object_list

from sate_agents.chat import Picture
from sate_agents.models.local.decoder import Draft, Engine
from sate_agents.models.local.prefix_cache import tokens_of
from sate_gym.core.cache import Cache
from sate_gym.core.errors import SateGymError, SettingError
from train_grpo.sampling.sampler import Sampler
from train_grpo.sampling.vllm_client import Refusal, VllmClient

_ENCODED_BYTES = 64 * 2**20


class VllmEngine(Engine):
    """Writes the replies of `sampler`, at its temperature."""

    def __init__(self, sampler: Sampler) -> None:
        super().__init__()
        self.sampler, self.formatter = sampler, sampler.formatter

    @abstractmethod
    def cure(self) -> str:
        """How to make vLLM build the trainer's prompt."""

    def sampling_values(self, draft: Draft) -> dict[str, Any]:
        """All of them, since vLLM fills in any that is missing from the checkpoint's own defaults."""
        return {
            "temperature": self.sampler.temperature,
            "max_tokens": draft.max_tokens,
            "seed": draft.request.seed,
            "top_p": 1.0,
            "top_k": 0,
            "min_p": 0.0,
            "repetition_penalty": 1.0,
            "presence_penalty": 0.0,
            "frequency_penalty": 0.0,
            "stop_token_ids": list(draft.ends),
            "logit_bias": dict.fromkeys(self.sampler.scorer.banned, -100.0),
        }

    def accept(self, draft: Draft, prompt: Sequence[int], tokens: Sequence[int], log_probs: Sequence[Any]) -> Draft:
        """Fill a draft in with vLLM's reply, unless that answered another prompt than the trainer would score."""
        ours, theirs = tokens_of(draft.prompt), list(prompt)
        if ours != theirs:
            at = next((at for at, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b), None)
            at, decode = min(len(ours), len(theirs)) if at is None else at, self.formatter.tokenizer.decode
            here, there = (decode(some[max(0, at - 3) : at + 6]) for some in (ours, theirs))
            raise SateGymError(
                f"Training has stopped, because vLLM's prompt differs from the trainer's: {len(theirs):,} tokens "
                f"against {len(ours):,}, and near token {at:,} it has {there!r} where the trainer has {here!r}. "
                f"{self.cure()}"
            )
        if not tokens or len(tokens) != len(log_probs):
            raise SateGymError(f"vLLM sent {len(tokens)} tokens with {len(log_probs)} log-probabilities. Upgrade it.")
        draft.tokens, draft.log_probs = list(tokens), [math.nan if value is None else value for value in log_probs]
        # vLLM can only make a picture's placeholder unlikely. Should it write one, the reply ends there instead.
        if banned := [at for at, token in enumerate(tokens) if token in self.sampler.scorer.banned]:
            draft.tokens[banned[0] :], draft.log_probs[banned[0] :] = [draft.ends[0]], [math.nan]
        return draft


class Colocated(VllmEngine):
    """The vLLM that TRL has started in this process, and keeps up with the weights."""

    def __init__(self, generation: Any, sampler: Sampler) -> None:
        super().__init__(sampler)
        self._llm = generation.llm

    def cure(self) -> str:
        return "Use the processor that the base model came with, or set vllm=false."

    def collect(self) -> list[Draft]:
        from vllm import SamplingParams

        drafts, self.waiting = self.waiting, []
        values = [SamplingParams(**self.sampling_values(draft), logprobs=0) for draft in drafts]
        outputs = self._llm.generate([self._prompt(draft) for draft in drafts], values, use_tqdm=False)
        for draft, output in zip(drafts, outputs, strict=True):
            reply = output.outputs[0]
            log_probs = [known[token].logprob for token, known in zip(reply.token_ids, reply.logprobs, strict=True)]
            self.accept(draft, output.prompt_token_ids, reply.token_ids, log_probs)
        return drafts

    def _prompt(self, draft: Draft) -> dict[str, Any]:
        """With one placeholder for each picture, which vLLM expands."""
        formatter, messages = self.formatter, draft.request.messages
        prompt: dict[str, Any] = {"prompt_token_ids": formatter.tokens(formatter.text(messages))}
        if images := [formatter.image(picture) for message in messages for picture in message.pictures]:
            prompt |= {"multi_modal_data": {"image": images}, "mm_processor_kwargs": dict(formatter.image_options)}
        return prompt


class Served(VllmEngine):
    """A vLLM server, which is handed the adapter as a folder after every step. Each reply is a request of its own.

    Args:
        folder: Where adapters are written.
        seen_as: That folder's path on the server's machine.
    """

    def __init__(self, client: VllmClient, sampler: Sampler, folder: Path, seen_as: str) -> None:
        super().__init__(sampler)
        self._client, self._folder, self._seen_as = client, folder, seen_as
        self._adapter, self._takes_options = "", True
        self._urls: Cache[str] = Cache(_ENCODED_BYTES, len)
        self._stop = threading.Event()
        self._answers: queue.SimpleQueue[tuple[Draft, Any]] = queue.SimpleQueue()

    def cure(self) -> str:
        options = json.dumps(self.formatter.image_options)
        pictures = f"--mm-processor-kwargs {shlex.quote(options)} and " * (options != "{}")
        return (
            "Serve the very model that is being trained, without a chat template of the server's own, and with "
            f"{pictures}--chat-template-content-format openai."
        )

    def serve(self, model: Any, step: int) -> None:
        """Have the server reply with the model's adapter from now on. Every process calls this.

        Each adapter gets a new name, since the server's prefix cache tells adapters apart by nothing else.
        """
        name = f"sate-gym-step-{step}-{secrets.token_hex(4)}"
        if PartialState().is_main_process:
            self.release()
            model.save_pretrained(self._folder / name, selected_adapters=["default"], save_embedding_layers=False)
        (self._adapter,) = broadcast_object_list([name])
        self._load(self._stop)

    def release(self) -> None:
        """Take the last adapter off the server and the disk."""
        if self._adapter:
            with suppress(SateGymError):
                self._client.once("unload_lora_adapter", {"lora_name": self._adapter})
        shutil.rmtree(self._folder, ignore_errors=True)

    def submit(self, draft: Draft) -> None:
        formatter = self.formatter
        messages = [
            {"role": message.role, "content": [self._part(part) for part in message.parts]}
            for message in formatter.chat(draft.request.messages)
        ]
        text = formatter.text(draft.request.messages)
        body = self.sampling_values(draft) | {
            "model": self._adapter,
            "messages": messages,
            "logprobs": True,
            "return_token_ids": True,
            "add_special_tokens": formatter.tokens(text) != formatter.tokenizer.encode(text, add_special_tokens=False),
            "chat_template_kwargs": formatter.template_args or None,
            "mm_processor_kwargs": (self._takes_options and formatter.image_options) or None,
        }
        threading.Thread(target=self._ask, args=(draft, body, self._stop, self._answers), daemon=True).start()

    def collect(self) -> list[Draft]:
        while True:
            with suppress(queue.Empty):  # a wait without a time limit cannot be interrupted on Windows
                draft, answer = self._answers.get(timeout=0.5)
                break
        if isinstance(answer, Exception):
            raise answer
        try:
            (choice,) = answer["choices"]
            log_probs = [entry["logprob"] for entry in choice["logprobs"]["content"]]
            return [self.accept(draft, answer["prompt_token_ids"], choice["token_ids"], log_probs)]
        except (LookupError, TypeError, ValueError) as error:
            raise SateGymError(
                f"{self._client.url} did not send the ids and log-probabilities of its tokens. It must be a vLLM "
                "server, of version 0.30 or later."
            ) from error

    def abandon(self) -> None:
        self._stop.set()
        self._stop, self._answers = threading.Event(), queue.SimpleQueue()

    def _ask(self, draft: Draft, body: dict[str, Any], stop: threading.Event, answers: Any) -> None:
        try:
            answer = self._completion(body, stop)
        except Exception as error:
            answer = error
        answers.put((draft, answer))

    def _completion(self, body: dict[str, Any], stop: threading.Event, reloaded: bool = False) -> Any:
        try:
            return self._client.patiently("chat/completions", body, stop)
        except Refusal as refusal:
            if body["mm_processor_kwargs"] and refusal.status == 400 and "mm_processor_kwargs" in str(refusal):
                self._takes_options = False  # its own may be the same, which the prompt's ids will show
                return self._completion(body | {"mm_processor_kwargs": None}, stop, reloaded)
            if refusal.status != 404 or reloaded:
                raise
        self._load(stop)  # the server has been restarted, and has forgotten the adapter
        return self._completion(body, stop, reloaded=True)

    def _load(self, stop: threading.Event) -> None:
        path = f"{self._seen_as}/{self._adapter}"
        try:
            self._client.patiently("load_lora_adapter", {"lora_name": self._adapter, "lora_path": path}, stop)
        except Refusal as refusal:
            if "already been loaded" not in str(refusal):  # by another process or request
                raise SettingError(
                    f"{refusal} The server must be started with VLLM_ALLOW_RUNTIME_LORA_UPDATING=1, --enable-lora "
                    f"and a --max-lora-rank of at least lora_rank, and must be able to read {path}. If the output "
                    "folder has another path on its machine, give that as vllm_out."
                ) from refusal

    def _part(self, part: str | Picture) -> dict[str, Any]:
        if isinstance(part, str):
            return {"type": "text", "text": part}
        return {"type": "image_url", "image_url": {"url": self._urls.get(part.digest, lambda: self._data_url(part))}}

    def _data_url(self, picture: Picture) -> str:
        """As PNG, so that the server sees the very pixels that the trainer does."""
        buffer = io.BytesIO()
        self.formatter.image(picture).save(buffer, "png", compress_level=1)
        return f"data:image/png;base64,{base64.b64encode(buffer.getbuffer()).decode()}"
