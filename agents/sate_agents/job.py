"""What an evaluation will play, and where its results go."""

import hashlib
import math
import platform
import re
import threading
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from sate_agents.config import Config
from sate_agents.policy import Policy
from sate_agents.rollout import Rollout
from sate_agents.settings import Concurrency, Rules, Spending, Wrapping
from sate_agents.specs import PolicyLike, factory_settings, make_policy, spec_of, warn_of_unused
from sate_gym.core import arguments
from sate_gym.core.errors import DataError, SateGymWarning, SettingError
from sate_gym.core.fingerprints import fingerprint
from sate_gym.runs.episode_set import EpisodeSet
from sate_gym.runs.records import Manifest, Usage
from sate_gym.runs.resuming import continues
from sate_gym.runs.run import EPISODES, PENDING, log_files
from sate_gym.runs.stored import read_manifest

RUNS = Path("runs")
_PACKAGES = ("sate-gym", "gymnasium", "numpy", "pillow", "av", "openai", "torch", "transformers", "peft")


class Estimate(NamedTuple):
    """What a run will take if the model always answers at once, and if it always uses every turn."""

    episodes: int
    least: Usage
    most: Usage
    least_cost: float | None
    most_cost: float | None

    def __str__(self) -> str:
        low, high = self.least, self.most
        cost = "" if self.least_cost is None else f", costing {self.least_cost:,.2f} to {self.most_cost:,.2f}"
        return (
            f"Estimate for {self.episodes:,} episodes: {low.input_tokens:,} to {high.input_tokens:,} tokens in and "
            f"{low.output_tokens:,} to {high.output_tokens:,} out{cost}. Hidden reasoning beyond max_tokens, "
            "a second reader and cache discounts are not included."
        )


class Job:
    """Checked data, a policy, the episodes to play and their folder.

    `name` stands for the policy's spec, if the policy is one of ours that was made in Python.
    """

    policy: Policy
    manifest: Manifest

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
    ) -> None:
        self._seed = arguments.whole_number("seed", seed, 0, 2**63 - 1)
        limit = None if limit is None else arguments.whole_number("limit", limit, 1, 10**7)
        self.spending = config.group(Spending)
        self.episodes = EpisodeSet(env, data, config.env_options(), config.group(Wrapping).wrappers)
        self.plan = self.episodes.first(limit)
        self._given, self._name = policy, name or spec_of(policy)
        self._fingerprint = "" if name or isinstance(policy, str) else fingerprint(policy)
        if (folder := self._resume_older(config, out)) is None:
            self._make_policy(config)
        self._out, self.folder = out, folder or out or self._default_folder()
        self.concurrency = config.group(Concurrency).concurrency or self.policy.concurrency
        if self.spending.budget is not None and self.policy.batched:
            raise SettingError("A budget applies to hosted models, and this policy runs in batches here. Leave it out.")
        warn_of_unused(config, f"a run of {self._name} on {self.episodes.env_id}")
        self._warn_of_another_policy()

    def narrow(self, plan: Sequence[int], **settings: Any) -> None:
        """Play only these episodes, and record the settings that chose them."""
        recorded = self.manifest.policy_settings | settings
        self.plan, self.manifest = (
            plan,
            msgspec.structs.replace(self.manifest, policy_settings=recorded, planned=len(plan)),
        )
        self.folder = self._out or self._default_folder()

    def estimate(self, indices: Sequence[int]) -> Estimate:
        """Scale up from a few episodes' openings."""
        sample = indices[:: math.ceil(len(indices) / 8)]
        sums, locate = [Usage(), Usage()], self.episodes.locate
        inputs = {index: (id(part), part.shared_input(own)) for index in indices for part, own in [locate(index)]}
        sharing = Counter(inputs.values())
        for index in sample:
            with closing(Rollout(self.episodes, index, self.policy.access, 0, threading.Event())) as rollout:
                rollout.episode.sharing = sharing[inputs[index]]
                expected = self.policy.expected_usage(rollout.episode)
            sums = [total + one for total, one in zip(sums, expected, strict=True)]
        least, most = (Usage(*(n * len(indices) // len(sample) for n in msgspec.structs.astuple(s))) for s in sums)
        return Estimate(
            len(indices), least, most, self.manifest.cost(least, Usage()), self.manifest.cost(most, Usage())
        )

    def _make_policy(self, config: Config) -> None:
        episodes, version = self.episodes, config.group(Rules).rules_version
        self.policy = make_policy(self._given, episodes.env_id, config)
        self.manifest = Manifest(
            env=episodes.env_id,
            policy=self._name,
            access=self.policy.access,
            seed=self._seed,
            data=episodes.summary,
            env_settings=episodes.settings,
            policy_settings={**self.policy.settings, **factory_settings(config)},
            planned=len(self.plan),
            available=None if episodes.indices is None else len(episodes.indices),
            prices=self.spending.prices,
            reader_prices=self.spending.reader_prices,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            versions=_versions(),
            rules_version=version,
            policy_fingerprint=self._fingerprint,
        )

    def _resume_older(self, config: Config, out: Path | None) -> Path | None:
        """Make the policy under an earlier release's rules, if that release began this very run. Returns its folder."""
        if "rules_version" in config.given or (out is None and self._fingerprint):
            return None
        made = None
        for folder, kept in _begun([out] if out else sorted(RUNS.glob(f"{self._folder_stem()}-*"))):
            alike = (kept.policy, kept.seed, kept.data.fingerprint) == (self._name, self._seed, self._data)
            if alike and kept.rules_version < config.group(Rules).rules_version:
                if made != kept.rules_version:
                    self._make_policy(config.with_defaults(rules_version=(made := kept.rules_version)))
                if out or kept.identity() == self.manifest.identity():
                    return folder
        return None

    @property
    def _data(self) -> str:
        return self.episodes.summary.fingerprint

    def _folder_stem(self) -> str:
        name = re.sub(r"[^A-Za-z0-9]+", "-", self._name)[-60:].strip("-")
        return re.sub(r"[^\w.-]+", "-", f"{self.episodes.env_id.removesuffix('-v0').lower()}-{name}")

    def _default_folder(self) -> Path:
        """The same for the same settings, so that repeating a command resumes it."""
        identity = msgspec.json.encode(self.manifest.identity(), order="sorted") + self._fingerprint.encode()
        own = RUNS / f"{self._folder_stem()}-{hashlib.sha256(identity).hexdigest()[:8]}"
        alike = _begun([] if own.exists() else sorted(RUNS.glob(f"{self._folder_stem()}-*")))
        earlier = (folder for folder, kept in alike if kept.policy_fingerprint == self._fingerprint)
        return next((folder for folder in earlier if continues(folder, self.manifest, self.episodes)), own)

    def _warn_of_another_policy(self) -> None:
        """Mending a policy that crashed must not lose its run, so this is no reason to refuse."""
        for folder, kept in _begun([self.folder]):
            if kept.policy_fingerprint not in ("", self._fingerprint) and kept.identity() == self.manifest.identity():
                warnings.warn(
                    f"{folder}: its episodes were played by a {self._name} with other code or attributes, and are "
                    "kept. If this is another policy, give it another folder.",
                    SateGymWarning,
                    stacklevel=4,
                )


def _begun(folders: Sequence[Path]) -> Iterator[tuple[Path, Manifest]]:
    """The folders that hold some work. What is wrong with the others is for the run's writer to say."""
    for folder in folders:
        with suppress(DataError, OSError):
            if any(log.stat().st_size for name in (EPISODES, PENDING) for log in log_files(folder, name)):
                yield folder, read_manifest(folder)


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions
