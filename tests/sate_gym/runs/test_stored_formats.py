"""What a release stored must open in every later one. Add a folder for each new format, and never edit an old one."""

import json
from pathlib import Path

import pytest

from sate_gym.sate.bundle import verify_bundle
from sate_gym.sate.results.predictions import score

STORED = Path(__file__).parents[2] / "stored"


def leaves(value, path=""):
    if not isinstance(value, dict | list | tuple):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, item in items for name, leaf in leaves(item, f"{path}/{key}").items()}


@pytest.mark.parametrize(
    "metrics", sorted(STORED.glob("*/*/metrics.json")), ids=lambda path: "-".join(path.parts[-3:-1])
)
def test_a_stored_run_scores_as_it_did(metrics):
    then, now = leaves(json.loads(metrics.read_text(encoding="utf-8"))), leaves(score(metrics.parent))
    then = {name: leaf for name, leaf in then.items() if "/intervals/" not in name}  # bundles keep their method
    assert {name: now[name] for name in then} == pytest.approx(then)


@pytest.mark.parametrize("bundle", sorted(STORED.glob("*/bundle.zip")), ids=lambda path: path.parent.name)
def test_a_stored_bundle_verifies(bundle):
    assert [run.metrics["total_samples"] for run in verify_bundle(bundle).runs] == [12, 12]
