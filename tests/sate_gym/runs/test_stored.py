"""What a release stored must open in every later one. Add a folder for each new format, and never edit an old one.

Commit 1c33e64 wrote `stored/format-1`, and commit 589037d wrote `stored/589037d`.
"""

import hashlib
import json
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from sample_runs import metrics

from sate_gym import DataError, Run, score
from sate_gym.analysis import differing_episodes, exploration, load_tables
from sate_gym.runs.leaderboard import build_tables, read_entries
from sate_gym.runs.report import write_report
from sate_gym.sate.bundle import verify_bundle, write_bundle

FIRST, SECOND = (Path(__file__).parents[2] / "stored" / name for name in ("format-1", "589037d"))
RUNS = [path.parent for release in (FIRST, SECOND) for path in sorted(release.rglob("run.json"))]
WANDER = "eval --policy py:wanderer.py:Wanderer --data generated:easy/test --limit 4 --image-size 32x18"
every_run = pytest.mark.parametrize(
    "folder", RUNS, ids=lambda path: f"{'first' if FIRST in path.parents else 'second'}-{path.name[-16:]}"
)


def leaves(value, path=""):
    if not isinstance(value, dict | list | tuple):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, item in items for name, leaf in leaves(item, f"{path}/{key}").items()}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def edited(bundle, out, name, edit):
    """A copy of a bundle with one file changed, and with its checksums mended."""
    with zipfile.ZipFile(bundle) as packed:
        files = {member: packed.read(member) for member in packed.namelist()}
    before, files[name] = files[name], edit(files[name])
    assert files[name] != before
    digests = (hashlib.sha256(content).hexdigest().encode() for content in (before, files[name]))
    files["bundle.json"] = files["bundle.json"].replace(*digests)
    with zipfile.ZipFile(out, "w") as packed:
        for member, content in files.items():
            packed.writestr(member, content)
    return out


def replacing(old, new):
    return lambda content: content.replace(old, new, 1)


def narrowed(content):
    figures = json.loads(content)
    figures["intervals"]["accuracy"] = [0.98, 0.99]
    return json.dumps(figures).encode()


@pytest.fixture
def half_finished(tmp_path, monkeypatch):
    """Puts a release's unfinished runs where the command that began them would look."""

    def restore(release):
        shutil.copytree(release / "half-finished/folders", tmp_path / "runs")
        shutil.copy(release / "half-finished/wanderer.py", tmp_path)
        monkeypatch.chdir(tmp_path)
        monkeypatch.delitem(sys.modules, "wanderer", raising=False)
        return tmp_path / "runs"

    return restore


@every_run
def test_a_stored_run_scores_as_it_did(folder):
    then, now = leaves(metrics(folder)), leaves(score(folder))
    if FIRST in folder.parents:  # its intervals came from another method
        then = {name: leaf for name, leaf in then.items() if "/intervals/" not in name}
        now = {name: now[name] for name in then}
    assert now == pytest.approx(then)


@every_run
def test_a_stored_run_opens_whole(folder, tmp_path):
    run = Run(folder)
    page = write_report(folder, tmp_path / "report.html", pictures=False).read_text(encoding="utf-8")
    assert all(f'"index":"{episode.index}"' in page for episode in run.episodes())
    assert build_tables(read_entries([folder]))[0].rows[0].episodes == len(run) == metrics(folder)["total_samples"]
    if run.manifest.env == "SATE-Active-v0":
        assert exploration(folder)["episodes"] == len(run)
    if run.manifest.env.startswith("SATE"):
        write_bundle([folder], tmp_path / "again.zip")
        assert verify_bundle(tmp_path / "again.zip").runs[0].metrics["accuracy"] == metrics(folder)["accuracy"]


def test_stored_runs_load_as_tables_and_compare():
    pytest.importorskip("pandas")
    runs, episodes, turns = load_tables(RUNS)
    assert list(runs.total_samples) == [len(Run(folder)) for folder in RUNS] and len(turns) == episodes.steps.sum()
    assert len(differing_episodes(SECOND / "active", SECOND / "earlier-rules", paths=True)) == 5
    assert sum(next(Run(SECOND / "active").episodes()).turns[0].probabilities.values()) == pytest.approx(1)
    assert next(Run(FIRST / "active").episodes()).turns[0].probabilities is None


def test_stored_runs_of_people_merge(cli, tmp_path):
    assert cli("merge", SECOND / "human-1", SECOND / "human-2", "--out", tmp_path / "both")[0] == 0
    merged = Run(tmp_path / "both")
    assert len(merged) == 4 and not merged.manifest.earlier_rules and merged.manifest.format == 2


def test_the_earlier_reply_rule_is_never_ranked_with_the_current_one(tmp_path):
    write_bundle([SECOND / "earlier-rules"], tmp_path / "again.zip")
    for earlier in (SECOND / "earlier-rules", tmp_path / "again.zip"):
        tables = build_tables(read_entries([SECOND / "active", earlier]))
        assert [(table.rule, len(table.rows)) for table in tables] == [("careful", 1), ("careful (version 1)", 1)]
    assert build_tables(read_entries([SECOND / "earlier-official"]))[0].rule == "official"


@pytest.mark.parametrize("flags", ["--set temperature=0.5", "--max-turns 1", "--prompt think --config benchmark"])
def test_an_unfinished_run_under_earlier_rules_is_refused_and_left_as_it_is(cli, half_finished, flags):
    runs = half_finished(FIRST)
    before, command = contents(runs), f"{WANDER} {flags}".split()
    for out in ([], ["--out", next(runs.iterdir())]):
        status, _, said = cli(*command, *out)
        assert status == 1 and "cannot be resumed" in said and "another --out" in said
    assert contents(runs) == before and sys.modules["wanderer"].Wanderer.calls == 0
    assert cli(*command, "--out", "again")[0] == 0


@pytest.mark.parametrize("named", [False, True])
def test_an_unfinished_run_under_current_rules_resumes(cli, half_finished, named):
    (folder,) = half_finished(SECOND).iterdir()
    for _ in range(2):
        assert cli(*WANDER.split(), *(["--out", folder] if named else []))[0] == 0
    assert list(folder.parent.iterdir()) == [folder] and sys.modules["wanderer"].Wanderer.calls == 5
    assert Run(folder).complete and metrics(folder)["format"] == 2


def test_a_stored_bundle_verifies_and_says_what_cannot_be_checked():
    first, current, earlier = map(
        verify_bundle, [FIRST / "bundle.zip", SECOND / "current-rules.zip", SECOND / "earlier-rules.zip"]
    )
    assert [run.metrics["total_samples"] for run in first.runs] == [12, 12]
    assert "intervals that it was packed with" in first.not_proved[0]
    assert len(current.not_proved) == 1 and "replies of 1-active, 2-passive, read again" in str(current)
    assert "replies in 1-active led to" in earlier.not_proved[0] and "earlier rule" in earlier.not_proved[0]
    assert "replies of 2-active, read again" in str(earlier)


@pytest.mark.parametrize("bundle", [FIRST / "bundle.zip", SECOND / "earlier-rules.zip"], ids=["first", "second"])
@pytest.mark.parametrize(
    ("name", "edit", "complaint"),
    [
        ("metrics.json", replacing(b'"total_samples": ', b'"total_samples": 1'), "`total_samples` is given as"),
        ("episodes.jsonl", replacing(b'"reward":', b'"reward":7,"was":'), "`reward` is logged as"),
        ("predictions.csv", replacing(b",active,", b",passive,"), "predictions.csv, line 2"),
    ],
)
def test_an_altered_stored_bundle_fails(bundle, tmp_path, name, edit, complaint):
    with pytest.raises(DataError, match=complaint):
        verify_bundle(edited(bundle, tmp_path / "b.zip", f"1-active/{name}", edit))


def test_claiming_an_earlier_format_passes_nothing_off_as_checked(tmp_path):
    honest = verify_bundle(SECOND / "current-rules.zip")
    forged = edited(honest.path, tmp_path / "b.zip", "1-active/metrics.json", narrowed)
    with pytest.raises(DataError, match=r"intervals\.accuracy"):
        verify_bundle(forged)
    verified = verify_bundle(edited(forged, forged, "bundle.json", replacing(b'"format": 2', b'"format": 1')))
    assert verified.runs == honest.runs and "intervals that it was packed with" in verified.not_proved[0]
    edited(forged, forged, "1-active/run.json", replacing(b'"rules_version": 2', b'"rules_version": 1'))
    verified = verify_bundle(edited(forged, forged, "1-active/metrics.json", replacing(b', "rules_version": 2', b"")))
    assert not verified.runs[0].replies_checked and "replies in 1-active led to" in verified.not_proved[0]
    assert "careful (version 1)" in [table.rule for table in build_tables(read_entries([forged]))]
