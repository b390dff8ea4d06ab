"""Open `run.json` in every format that a release has written. No other module knows of earlier formats.

Format 1 of a run folder names the rules that it was made under: `rules_version` 2 for the current ones, and 1 or
nothing for those of release 0.1.0, which had other defaults and another `careful` reply rule. Format 2 says only
`earlier_rules`, which is true where such a run was copied, as into a bundle. The logs are the same in both.

Format 1 of a bundle has the same files as format 2, but its `metrics.json` has fewer keys, and intervals from the
percentile bootstrap.
"""

from pathlib import Path
from typing import Any

import msgspec

from sate_gym.core.errors import DataError, SateGymError, quoted
from sate_gym.core.files import read_json, write_json
from sate_gym.runs.records import FORMAT, GIVEN, INNER, Manifest
from sate_gym.runs.redaction import keyless

MANIFEST = "run.json"
FORMAT_KEYS = ("format", "rules_version", "earlier_rules")
"""The keys that `format_marks` may put into `metrics.json`."""
BUNDLE_FORMAT = 2
SCORING_RULE = "strict_rule"
"""The one of the `env_settings` that runs of SVAG lack if they were scored by the rule of 0.2.0 and before."""


class _RulesOfFormat1(msgspec.Struct):
    rules_version: int = 1


def read_manifest(folder: Path) -> Manifest:
    """The `run.json` of a run folder. Raises `DataError` if there is none that this version can read."""
    path = folder / MANIFEST
    if not path.is_file():
        raise DataError(f"{folder}: is not a run folder, as it has no {MANIFEST}. Give the --out of `sate-gym eval`.")
    content = read_json(path, 16 * 2**20)
    version = content.get("format") if isinstance(content, dict) else None
    if str(version) not in ("1", str(FORMAT)):
        raise DataError(
            f"{path}: has format {quoted(version)}, and this sate-gym reads formats 1 to {FORMAT}. "
            "Upgrade sate-gym, or check that it wrote this folder."
        )
    try:
        if str(version) == "1":
            rules = msgspec.convert(content, _RulesOfFormat1, strict=False).rules_version
            content = {"earlier_rules": rules < 2, **content}
        return keyless(msgspec.convert(content, Manifest, strict=False))
    except msgspec.ValidationError as error:
        raise DataError(f"{path}: is damaged ({error}). Restore it, or start a new run folder.") from error


def write_manifest(folder: Path, manifest: Manifest) -> None:
    """Write `run.json` in the current format, whichever it was read from."""
    write_json(folder / MANIFEST, msgspec.to_builtins(msgspec.structs.replace(keyless(manifest), format=FORMAT)))


def format_marks(manifest: Manifest) -> dict[str, Any]:
    """What `metrics.json` says of its run's format and rules. An old run scores as it did, key for key."""
    if manifest.format == 1:
        return {"format": 1} if manifest.earlier_rules else {"format": 1, "rules_version": 2}
    return {"format": FORMAT, "earlier_rules": True} if manifest.earlier_rules else {"format": FORMAT}


def rule_name(manifest: Manifest) -> str | None:
    """The run's reply rule, under a name of its own where the earlier `careful` rule had a part in it."""
    rule = manifest.policy_settings.get("parser")
    if rule is None:
        return None
    return f"{rule} (version 1)" if read_by_earlier_rule(manifest) else str(rule)


def read_by_earlier_rule(manifest: Manifest) -> bool:
    """Whether the earlier `careful` rule read the run's replies, or those of its second reader."""
    settings = manifest.policy_settings
    return manifest.earlier_rules and (settings.get("parser") == "careful" or bool(settings.get("reader")))


def began_under_earlier_rules(kept: Manifest, wanted: Manifest) -> bool:
    """Whether `kept` may be the wanted run under the earlier rules, whose presets gave the policy other settings."""
    then = as_far_as_recorded(kept, wanted)
    alike = msgspec.structs.replace(then, policy_settings=kept.policy_settings, earlier_rules=True)
    return kept.identity() == alike.identity()


def as_far_as_recorded(kept: Manifest, wanted: Manifest) -> Manifest:
    """`wanted`, without what `kept` is too old to have recorded: a policy's source, and the settings of its parts."""
    if kept.code_fingerprint is not None:
        return wanted
    known = {name: value for name, value in wanted.policy_settings.items() if not name.startswith((INNER, GIVEN))}
    return msgspec.structs.replace(wanted, policy_settings=known, code_fingerprint=None)


def had_lower_limit(manifest: Manifest) -> bool:
    """Whether the run has the limit on a local model's replies that was the default up to release 0.2.0."""
    return manifest.code_fingerprint is None and manifest.policy_settings.get("max_tokens") == 256


def check_current_rules(folder: Path) -> None:
    """Refuse to add to a run that was made under earlier rules."""
    if read_manifest(folder).earlier_rules:
        raise SateGymError(
            f"{folder}: holds a run that was made under the rules of release 0.1.0, so it cannot be resumed. To start "
            "again, give another --out, or move that folder away. `sate-gym score` and `report` still read it."
        )


def has_earlier_intervals(bundle_format: int) -> bool:
    """Whether the intervals that a bundle was packed with come from a method that cannot be repeated."""
    return bundle_format == 1


def comparable_metrics(bundle_format: int, packed: Any, found: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The parts of a bundle's `metrics.json`, and of the figures made anew, that must agree."""
    if not has_earlier_intervals(bundle_format) or not isinstance(packed, dict):
        return packed, found
    packed = {key: value for key, value in packed.items() if key != "intervals"}
    return packed, {key: value for key, value in found.items() if key in packed}
