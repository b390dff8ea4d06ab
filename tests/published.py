"""A tiny stand-in for SATE-Bench and for its authors' prompts, whose wording is invented."""

import shutil
from pathlib import Path

from rings import record, write_pictures, write_records

from sate_gym.sate.paper import comparability, wording

PROMPTS = Path(__file__).with_name("cases") / "reference_prompts"
COUNT = 3


def write_bench(root, prompts=True):
    """Questions of five, two and five options, from two of the benchmark's source datasets."""
    write_pictures(root / "benchmark")
    for setting in ("active", "passive"):
        records = [record(n, setting, dataset=("core4D", "Replay")[n % 2]) for n in range(COUNT)]
        write_records(root, records, setting)
    if prompts:
        shutil.copytree(PROMPTS, root / wording.FOLDER, ignore=shutil.ignore_patterns("__pycache__"))
    return root


def take_for_published(monkeypatch):
    """Have the stand-ins count as the published questions and wording."""
    for setting in comparability.SIZES:
        monkeypatch.setitem(comparability.SIZES, setting, COUNT)
    for kind in wording.CHECKSUMS:
        monkeypatch.setitem(wording.CHECKSUMS, kind, wording.read_wording(PROMPTS, kind).checksum)
