"""A run before it is played: its checked data and policy, its manifest and its folder."""

import hashlib
import platform
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import msgspec

from sate_agents.config import Config, refuse_unused
from sate_agents.estimates import Estimate, expected_usage
from sate_agents.identity import Identity, noting_factories
from sate_agents.models.registration import trained_with
from sate_agents.registration import factory_settings, make_policy, players_of, spec_of
from sate_agents.settings import RunSettings
from sate_agents.wrapper import WRAPS, PolicyLike
from sate_gym.core import arguments
from sate_gym.core.errors import DataError, SettingError
from sate_gym.core.sources import ESTIMATING
from sate_gym.runs.benchmark import benchmark_type
from sate_gym.runs.episode_set import EpisodeSet
from sate_gym.runs.records import CODE, Manifest, Usage
from sate_gym.runs.redaction import keyless
from sate_gym.runs.results import incomparable_text
from sate_gym.runs.resuming import check_folder, check_resumable, continues, differences
from sate_gym.runs.run import Run, holds_work
from sate_gym.runs.stored import read_manifest

RUNS = Path("runs")
_PACKAGES = ("sate-gym", "gymnasium", "numpy", "pillow", "av", "openai", "torch", "transformers", "peft")


class Job:
    """Checked data, a policy, the episodes to play and their folder.

    `name` stands for the policy's spec, if the policy is one of ours that was made in Python. A job that is not
    `alone` shares its settings with others, so those that it does not use are only listed, in `unused`.
    """

    def __init__(
        self,
        policy: PolicyLike,
        env: str,
        data: Any,
        limit: int | None,
        seed: int,
        config: Config,
        out: Path | None = None,
        name: str | None = None,
        alone: bool = True,
    ) -> None:
        seed = arguments.whole_number("seed", seed, 0, 2**63 - 1)
        limit = None if limit is None else arguments.whole_number("limit", limit, 1, 10**7)
        self.settings = config.group(RunSettings)
        if self.settings.resume_edited and out is None:
            raise SettingError("resume_edited needs to know which run. Give its folder as --out.")
        episodes = EpisodeSet(env, data, config.env_options(), config.wrappers)
        with noting_factories() as factories:
            self.policy = make_policy(policy, episodes.env_id, config, episodes)
        players, model = players_of(episodes.env_id), str(self.policy.settings.get(WRAPS) or spec_of(policy))
        stored = trained_with(model)  # a wrapper may hold a checkpoint of ours
        trained = config.with_defaults(**stored.given) if stored else config
        if (options := players.env_defaults(trained, episodes) | trained.env_options()) != config.env_options():
            episodes = EpisodeSet(env, data, options, config.wrappers)
        self.episodes, self.plan = episodes, episodes.first(limit)
        benchmark = episodes.parts[0]
        self.identity = identity = Identity(
            name or policy, self.policy, factories, [benchmark, benchmark.env.unwrapped]
        )
        if self.settings.budget is not None and self.policy.batched:
            raise SettingError("A budget applies to hosted models, and this policy runs in batches here. Leave it out.")
        self.manifest = keyless(
            Manifest(
                env=episodes.env_id,
                policy=name or spec_of(policy),
                access=self.policy.access,
                seed=seed,
                data=episodes.summary,
                env_settings=episodes.settings,
                policy_settings={**identity.settings, **factory_settings(config)},
                planned=len(self.plan),
                available=None if episodes.indices is None else len(episodes.indices),
                prices=self.settings.prices,
                reader_prices=self.settings.reader_prices,
                created=datetime.now(UTC).isoformat(timespec="seconds"),
                versions=_versions(),
                policy_fingerprint=identity.state,
                code_fingerprint=identity.code,
                departures=players.departures(self.policy, spec_of(policy), episodes),
                from_checkpoint=_kept(stored, trained) if stored else None,
            )
        )
        self._out, self.folder = out, out or self._default_folder()
        self.unused = config.unused()
        if alone and not identity.free:  # a baseline is the same under any model's settings
            refuse_unused(self.unused, f"a run of {self.manifest.policy} on {episodes.env_id}")

    def narrow(self, plan: Sequence[int], **settings: Any) -> None:
        """Play only these episodes, and record the settings that chose them."""
        recorded = self.manifest.policy_settings | settings
        self.manifest = msgspec.structs.replace(self.manifest, policy_settings=recorded, planned=len(plan))
        self.plan, self.folder = plan, self._out or self._default_folder()

    def estimate(self, indices: Sequence[int]) -> Estimate:
        """What these of its episodes will take."""
        least, most = expected_usage(self.episodes, self.policy, indices)
        if most == Usage() and not self.identity.free:
            return Estimate(len(indices), least, most, None, None, known=False)
        low, high = (self.manifest.cost(usage, Usage()) for usage in (least, most))
        return Estimate(len(indices), least, most, low, high)

    @property
    def standing(self) -> str:
        """Whether the finished run will compare with the published figures. Empty where that goes without saying."""
        reasons = benchmark_type(self.manifest.env).incomparable(self.manifest)
        if reasons is None or self.manifest.data.generated:
            return ""
        return f"It will be {incomparable_text(reasons) if reasons else 'comparable with the published figures.'}"

    def check_folder(self) -> None:
        """Raise now what starting in a folder that was named would raise. Nothing is written."""
        if self._out is not None:
            check_folder(self.folder, benchmark_type(self.manifest.env).exports)
            if _begun(self.folder):
                check_resumable(Run(self.folder), self.manifest, self.plan, self.episodes, self.settings.resume_edited)

    def unfinished_before_an_edit(self) -> Path | None:
        """If this run has no folder yet, that of one which would have been resumed but for the user's code."""
        for folder in [] if self._out or self.folder.exists() else self._namesakes():
            if (kept := _begun(folder)) and differences(kept, self.manifest).keys() <= {*CODE}:
                with suppress(DataError):
                    if not Run(folder).complete:
                        return folder
        return None

    def _default_folder(self) -> Path:
        """The same for the same settings and code, so that repeating a command resumes it."""
        identity = msgspec.json.encode(self.manifest.identity(), order="sorted")
        own = RUNS / f"{self._stem}-{hashlib.sha256(identity).hexdigest()[:8]}"
        for folder in [] if own.exists() else self._namesakes():
            if _begun(folder) and continues(folder, self.manifest, self.episodes):
                return folder
        return own

    def _namesakes(self) -> list[Path]:
        return sorted(RUNS.glob(f"{self._stem}-*"))

    @property
    def _stem(self) -> str:
        name = re.sub(r"[^A-Za-z0-9]+", "-", self.manifest.policy)[-60:].strip("-")
        return re.sub(r"[^\w.-]+", "-", f"{self.episodes.env_id.removesuffix('-v0').lower()}-{name}")


@contextmanager
def without_videos() -> Iterator[None]:
    """A job that is made in this block is only for an estimate, so its videos need not be there yet."""
    before = ESTIMATING.set(True)
    try:
        yield
    finally:
        ESTIMATING.reset(before)


def _kept(stored: Config, config: Config) -> list[str]:
    """The settings of a checkpoint's training that the run leaves as they were. Every training had a prompt."""
    prompt = {"prompt": stored.prompt}
    return sorted(
        name for name, value in {**prompt, **stored.given}.items() if {**prompt, **config.given}[name] == value
    )


def _begun(folder: Path) -> Manifest | None:
    """A folder's manifest, if it holds some work. What is wrong with a folder is for the run's writer to say."""
    with suppress(DataError, OSError):
        if holds_work(folder):
            return read_manifest(folder)
    return None


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions
