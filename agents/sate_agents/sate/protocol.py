"""SATE-Bench's protocol: the settings that it gives a run, and how a run departs from it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sate_agents.config import Config
from sate_agents.models import providers
from sate_agents.models.paper import LOCAL, is_api, paper_values
from sate_agents.models.registration import names_model, trained_with
from sate_agents.policy import Policy
from sate_agents.sate.chat_policy import ChatPolicy
from sate_agents.sate.fixed_views import FixedViews
from sate_agents.sate.prompts import PAPER, is_authors
from sate_agents.settings import Sampling
from sate_agents.wrapper import PolicyWrapper
from sate_gym.core.errors import SettingError
from sate_gym.core.references import is_reference
from sate_gym.runs.episode_set import EpisodeSet
from sate_gym.sate.data.sources import gets_bars
from sate_gym.sate.paper.comparability import departure, is_sate_bench, question_departures
from sate_gym.sate.paper.wording import GRPO, TRAINING, beside_data, kind_of
from sate_gym.sate.records import ENV_IDS

READER = "gemini-2.5-flash-lite"
GRPO_TOKENS = 4096

_ASKING = (
    *("max_tokens", "temperature", "repetition_penalty", "context_tokens", "chat_template_args", "decoding"),
    *("blind", "keep_views", "keep_reasoning", "state_confidence", "as_video"),
)
_HOSTED = ("reasoning_effort", "extra_body", "image_format", "jpeg_quality", "image_detail")
_LOCAL = ("image_splitting", "model_image_size", "quantization")


def configured(config: Config, spec: str, episodes: EpisodeSet | None) -> Config:
    """A chat model's settings, with the authors' prompts where they are due, and all that goes with those."""
    prompt, grpo = config.given.get("prompt"), config.given.get("paper_variant") == "grpo"
    if prompt is None and _own_questions(episodes) and trained_with(spec) is None:
        config = config.with_defaults(prompt=(prompt := PAPER))
    if prompt is None:
        config = config.with_defaults(prompt="think") if grpo else config
    elif prompt.lower() == PAPER:
        config = config.resolved(prompt=(prompt := str(_beside(episodes))))
    if prompt and is_authors(prompt) and kind_of(Path(prompt)) != TRAINING:
        grpo |= kind_of(Path(prompt)) == GRPO
        config = config.with_defaults(paper_defaults=True)
    if not config.given.get("paper_defaults") or is_reference(spec):  # what a factory will make is not known yet
        return config
    return config.with_defaults(**_values(spec, grpo, None if episodes is None else episodes.env_id))


def env_defaults(config: Config, episodes: EpisodeSet) -> dict[str, Any]:
    """The reference stretches every picture. Its own need none of that, and their runs do not record it."""
    due = is_authors(config.given.get("prompt", "letter")) or _own_questions(episodes)
    sources, size = _sources(episodes), tuple(episodes.settings["image_size"])
    files = due and not any(source.summary.generated for source in sources)
    return {"stretch": True} if files and any(gets_bars(source, size) for source in sources) else {}


def departures(policy: Policy, spec: str, episodes: EpisodeSet) -> list[str]:
    """How the questions and the way of asking them differ from the paper's. The environment's settings are apart."""
    reasons = list(question_departures(_sources(episodes)))
    if isinstance(policy, FixedViews):
        reasons.append("views: they were imposed on the policy")
        policy = policy.policy
    if type(policy) is not ChatPolicy:
        what = "an agent that is built on a model" if isinstance(policy, PolicyWrapper) else "no chat model"
        return [*reasons, f"policy: it is {what}, and the paper asks a model directly"]
    if policy.model.configured and not names_model(spec):
        reasons.append("policy: its model was set up outside the run, and not named by a spec such as openai:MODEL")
    return [*reasons, *_reading(policy, spec), *_asking(policy, spec, episodes.env_id)]


def _reading(policy: ChatPolicy, spec: str) -> Iterator[str]:
    prompt, settings = policy.prompt, policy.settings
    grpo = prompt.style == "paper-grpo"
    if prompt.authors is None:
        stored = trained_with(spec)
        kept = stored is not None and stored.prompt == policy.config.given.get("prompt", "letter")
        own = (
            "the one that the checkpoint was trained with"
            if kept
            else "a template"
            if prompt.style == "file"
            else "ours"
        )
        yield f"wording: {own}, not the authors'"
    elif prompt.style == "paper-training":
        yield "wording: the authors' for training, not that for evaluation"
    elif not prompt.authors.published or (grpo and policy.config.given.get("think_tag", "think") != "think"):
        yield "wording: in the authors' form, but not their published text"
    if prompt.authors and prompt.last_turn != grpo:
        yield departure("last_turn", prompt.last_turn, grpo)
    rule = "official-grpo" if grpo or prompt.style == "think" else "official"
    if settings.get("parser") != rule:
        yield departure("parser", settings.get("parser"), rule)
    if policy.reader:
        wording = prompt.authors and prompt.authors.reader_wording
        if not str(settings.get("reader")).endswith(READER):
            yield f"reader: another model than {READER}"
        elif not (wording and wording.published):
            yield "reader: it is not asked in the authors' words"


def _asking(policy: ChatPolicy, spec: str, env_id: str) -> Iterator[str]:
    config, (kind, name) = policy.config.replace(), _model(spec)  # a copy, as to look is not to use
    wanted = _values(spec, policy.prompt.style == "paper-grpo" or config.paper_variant == "grpo", env_id)
    names = [*_ASKING, *(_LOCAL if kind == LOCAL else _HOSTED if kind in providers.SERVERS else ())]
    if kind in providers.SERVERS:
        unsent = providers.ignored(kind, name, config.group(Sampling))
        names = [name for name in names if name not in unsent]
        if "repetition_penalty" in wanted.keys() & unsent:
            yield f"repetition_penalty: {kind}: takes none"
    for setting in names:
        value, published = getattr(config, setting), wanted.get(setting, Config.declared[setting].default)
        if value != published:  # a dictionary may hold a key, so it is not shown
            yield f"{setting}: not the paper's" if isinstance(value, dict) else departure(setting, value, published)
    if is_api(kind) and policy.prompt.authors and not config.paper_defaults:
        yield departure("paper_defaults", False, True)


def _values(spec: str, grpo: bool, env_id: str | None) -> dict[str, Any]:
    kind, name = _model(spec)
    values = paper_values(kind, "" if grpo else name)
    if not is_api(kind):
        values |= {"max_tokens": GRPO_TOKENS} if grpo else {}
        if kind and (grpo or (env_id and "qwen" in name.lower())):
            values["chat_template_args"] = {"enable_thinking": grpo or env_id == ENV_IDS["active"]}
    return values


def _model(spec: str) -> tuple[str, str]:
    kind, _, name = spec.partition(":") if names_model(spec) else ("", "", "")
    return kind, name


def _sources(episodes: EpisodeSet) -> list[Any]:
    return [part.env.unwrapped.source for part in episodes.parts]


def _own_questions(episodes: EpisodeSet | None) -> bool:
    return episodes is not None and all(map(is_sate_bench, _sources(episodes)))


def _beside(episodes: EpisodeSet | None) -> Path:
    if episodes is None or not (file := Path(episodes.parts[0].summary.name)).is_file():
        raise SettingError(
            "--prompt paper means the authors' prompts beside the data, and this data is no file. Give their folder, "
            "as in --prompt SATE-Bench/prompts, which `sate-gym data download --part prompts` fetches."
        )
    return beside_data(file)
