"""Take a run's logged actions again in the real environment, and note where the log says something else."""

import math
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from sate_gym.core.errors import quoted
from sate_gym.core.images import Pixels, Size
from sate_gym.runs.episode_set import EpisodeSet
from sate_gym.runs.records import Decision, EpisodeRecord, Manifest
from sate_gym.runs.run import Run
from sate_gym.runs.stored import read_by_earlier_rule
from sate_gym.sate.records import (
    BY_LETTER,
    ENV_IDS,
    MAX_VIEWS,
    OPTION_LETTERS,
    Action,
    AnyAction,
    Evidence,
    Question,
    Setting,
)
from sate_gym.sate.replies import read_extraction, read_reply, split_confidence
from sate_gym.sate.results import benchmark as sate

# What may stay unproved of a run's replies. `{}` stands for the names of the runs in question.
_WRAPPED = (
    "what the wrappers of {} showed the policy or made of its replies, nor their shaped reward: they are never run here"
)
_NO_RULE = "that the replies in {} led to the actions: the policy names no reply rule"
_EARLIER_RULE = "that the replies in {} led to the actions: they were read by an earlier rule, which cannot be run here"


class _BlindSource:
    """A source with blank views, which the rules never look at. It serves whichever question is being replayed."""

    current: Question

    def __init__(self, run: Run) -> None:
        self.setting, self.summary, self.max_shown = sate.setting_of(run), run.manifest.data, MAX_VIEWS
        self.indices: Sequence[int] | None = None

    def question(self, index: int) -> Question:
        return self.current

    def sample(self, rng: np.random.Generator) -> Question:
        return self.current

    def view_key(self, question: Question, view: int) -> Hashable:
        return None

    def load_view(self, question: Question, view: int, size: Size) -> Pixels:
        return np.zeros((size[1], size[0], 3), np.uint8)


def replay_faults(run: Run, truth: EpisodeSet | None = None) -> list[str]:
    """What does not hold. Questions come from `truth` if it is given, and otherwise from the log itself."""
    manifest, source = run.manifest, _BlindSource(run)
    rules = {name: manifest.env_settings.get(name) for name in ("max_turns", "step_penalty")}
    benchmark = sate.SateBenchmark(manifest.env, source, {**rules, "image_size": (1, 1), "reach": sate.reach_of(run)})
    faults = []
    for episode, facts, actions in sate.finished_episodes(run):
        if not _is_question(facts):
            faults.append(f"index {episode.index}: its options, answer or views are not those of any question")
            continue
        if truth:
            part, own = truth.locate(episode.index)
            source.current = part.labels(own)
        else:
            source.current = _logged_question(episode.index, facts, source.setting)
        found = list(_rule_faults(benchmark, episode, facts, actions))
        if episode.generated != manifest.data.generated:
            found.append("it and run.json disagree on whether the scene is generated")
        if (episode.shaped_reward is not None) != bool(manifest.env_settings.get("wrappers")):
            found.append("it and run.json disagree on whether the environment was wrapped")
        if not _why_unread(manifest):
            found += _reply_faults(manifest, episode, facts, actions)
        faults += [f"index {episode.index}: {fault}" for fault in found]
    return faults


def replies_doubt(run: Run) -> str:
    """What `replay_faults` leaves unproved of a run's replies. Empty if every action follows from its reply."""
    doubt, bare_letters, overruled = _why_unread(run.manifest), True, 0
    for episode, _, actions in sate.finished_episodes(run):
        for turn, action in zip(episode.turns, actions, strict=True):
            bare_letters &= turn.reply in (None, action.letter)
            overruled += _is_overruled(run.manifest, turn)
    if doubt == _NO_RULE and bare_letters:
        return ""
    if overruled and not doubt:
        return f"that the replies in {{}} led to every action: a wrapper of the policy chose {overruled:,} of them"
    return doubt


def _why_unread(manifest: Manifest) -> str:
    """Why a run's replies cannot be read again, or nothing if they can."""
    if manifest.env_settings.get("wrappers"):  # which may have changed the actions, and the options that were shown
        return _WRAPPED
    if not manifest.policy_settings.get("parser"):
        return _NO_RULE
    return _EARLIER_RULE if read_by_earlier_rule(manifest) else ""


def _is_overruled(manifest: Manifest, turn: Decision) -> bool:
    """Whether a `PolicyWrapper` chose the turn's action, whatever its model replied."""
    return bool(manifest.policy_settings.get("wraps") and turn.details.get("forced"))


def _logged_question(index: int, facts: sate.LoggedQuestion, setting: Setting) -> Question:
    return Question(
        index=index,
        dataset=facts.dataset,
        scene=facts.scene,
        task=facts.task,
        text=facts.question,
        options=facts.options,
        answer=facts.answer,
        num_views=facts.num_views,
        shown_views=facts.views[:1] if setting == "active" else facts.views,
        evidence=None if facts.sufficient is None else Evidence(sufficient=facts.sufficient),
    )


def _is_question(facts: sate.LoggedQuestion) -> bool:
    offered = dict(zip(OPTION_LETTERS, facts.options, strict=False))
    views = [*facts.views, *(view for views in facts.sufficient or () for view in views)]
    return (
        len(facts.options) == len(OPTION_LETTERS)
        and bool(offered.get(facts.answer))
        and all(1 <= view <= facts.num_views <= MAX_VIEWS for view in views)
    )


def _rule_faults(
    benchmark: sate.SateBenchmark, episode: EpisodeRecord, facts: sate.LoggedQuestion, actions: Sequence[AnyAction]
) -> Iterator[str]:
    env = benchmark.make_env()
    infos, reward, over = [env.reset(options={"index": episode.index})[1]], 0.0, False
    for number, action in enumerate(actions):
        if over:
            yield f"the episode was over after turn {number}, but the log goes on"
            return
        _, earned, over, _, info = env.step(action)
        reward = float(earned)
        infos.append(info)
    if not over:
        yield f"its last action, {actions[-1].name}, does not end the episode"
        return
    replayed = benchmark.outcome(episode.index, infos)
    for name in sate.LoggedQuestion.__struct_fields__:
        if (logged := getattr(facts, name)) != replayed.get(name):
            yield f"`{name}` is logged as {quoted(logged)}, but the replay gives {quoted(replayed.get(name))}"
    if not math.isclose(reward, episode.reward, abs_tol=1e-12):
        yield f"`reward` is logged as {episode.reward}, but the replay gives {reward}"


def _reply_faults(
    manifest: Manifest, episode: EpisodeRecord, facts: sate.LoggedQuestion, actions: Sequence[AnyAction]
) -> Iterator[str]:
    settings = manifest.policy_settings
    imposed = any(map(settings.get, sate.IMPOSING))
    for number, (turn, action) in enumerate(zip(episode.turns, actions, strict=True), 1):
        # The log does not say whether the prompt of an episode's last turn still offered moves.
        readings = [_read(manifest, turn, facts, withdrawn) for withdrawn in {False, number == len(actions)}]
        # A move that the model was not asked about, or one that it asked for and was refused.
        refused = action is Action.FORFEIT and any(read.is_move for read in readings)
        forced = imposed and turn.details.get("forced") and (action.is_move if turn.reply is None else refused)
        if action not in readings and not forced and not _is_overruled(manifest, turn):
            rule = settings["parser"]
            yield f"turn {number} took {action.name}, but the {rule} rule reads {readings[0].name} in its reply"


def _read(manifest: Manifest, turn: Decision, facts: sate.LoggedQuestion, withdrawn: bool) -> AnyAction:
    """The action that a logged reply stands for under the run's own rule, the second reader's word included."""
    if turn.reply is None or turn.status == "refused":
        return Action.FORFEIT
    settings = manifest.policy_settings
    moves = manifest.env == ENV_IDS["active"] and not (settings.get("all_views") or settings.get("views_of"))
    choices = {letter: text for letter, text in zip(OPTION_LETTERS, facts.options, strict=True) if text}
    letter = read_reply(
        split_confidence(turn.reply)[0] if settings.get("state_confidence") else turn.reply,
        choices,
        settings["parser"],
        moves=moves,
        cut_off=turn.status == "cut_off",
        moves_withdrawn=withdrawn,
        whole=bool(settings.get("read_whole")),
        leaps="reach" in manifest.env_settings,
    )
    # The log keeps the reader's text, but not whether it was cut off or was about an earlier attempt. A forfeit stands.
    if letter is None and turn.action != Action.FORFEIT.name and (reading := turn.details.get("reader_reply")):
        authors = str(settings.get("prompt")).startswith("paper")
        letter = read_extraction(str(reading), moves) if authors else read_reply(str(reading), {}, moves=moves)
    return BY_LETTER[letter]
