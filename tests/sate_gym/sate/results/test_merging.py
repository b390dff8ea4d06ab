import json
import shutil
import zipfile
from pathlib import Path

import pytest

from sate_gym import Run

STORED = Path(__file__).parents[3] / "stored/589037d"


def test_a_merge_keeps_what_an_earlier_one_holds_and_can_be_repeated(cli, tmp_path):
    first, second = (shutil.copytree(STORED / name, tmp_path / name) for name in ("human-1", "human-2"))
    merged, seconds = tmp_path / "human", Run(first).manifest.seconds + Run(second).manifest.seconds
    assert cli("merge", first, second, "--out", merged)[0] == 0
    for runs in ([second], sorted(tmp_path.iterdir())):
        assert cli("merge", *runs, "--out", merged)[0] == 0
        assert len(Run(merged)) == 4 and Run(merged).manifest.seconds == pytest.approx(seconds, rel=0.5)
    log = first / "episodes.jsonl"
    log.write_text(log.read_text().replace('"seconds":', '"seconds":1'))
    assert "none twice" in cli("merge", first, "--out", merged)[2]
    assert "would replace" in cli("merge", first, "--out", second)[2]


def test_a_bundle_says_of_its_players_what_their_merge_does(cli, tmp_path):
    parts = [shutil.copytree(STORED / name, tmp_path / name) for name in ("human-1", "human-2")]
    merged, bundle = tmp_path / "human", tmp_path / "human.zip"
    assert cli("merge", *parts, "--out", merged)[0] == cli("submit", merged, "--out", bundle)[0] == 0
    with zipfile.ZipFile(bundle) as archive:
        packed, own = (
            json.loads(archive.read("1-active/metrics.json")),
            json.loads((merged / "metrics.json").read_text()),
        )
    assert [packed.get(key) for key in ("warnings", "partial_reasons")] == [own.get("warnings"), own["partial_reasons"]]
    assert cli("score", bundle)[0] == 0
