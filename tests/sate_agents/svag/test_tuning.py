import json
from pathlib import Path

import pytest
from scripted_clip import SIZE, Saying, TrueJudge, play

from sate_agents import load_config
from sate_agents.svag.selection.ranked import RankedPolicy
from sate_gym import SateGymError
from sate_gym.runs.leaderboard import build_tables, read_entries
from sate_gym.runs.run import Run


def judging(model, clip, **settings):
    return RankedPolicy(model, load_config(ranker="motion", tracks=clip.parent / "tracks", **settings))


def strict(metrics):
    return metrics["strict"]["overall"]["m-HIoU"]


def test_a_sweep_gives_what_new_runs_would_with_no_calls(clip, tmp_path, cli):
    def run(name, model, threshold):
        return play(judging(model, clip, referring_threshold=threshold), clip, tmp_path / name, num_frames=8)[0]

    strictest = run("run", model := TrueJudge(clip, SIZE), 0.95)
    code, output, _ = cli("tune", tmp_path / "run", "--threshold", "0.1,0.5,0.95", "--json", "--out", tmp_path / "best")
    report = json.loads(output)
    assert (code, model.calls, report["best"]["referring_threshold"]) == (0, strictest["usage"]["requests"], 0.5)
    fresh = {0.1: run("low", model, 0.1), 0.5: run("middle", model, 0.5), 0.95: strictest}
    for row in report["sweep"]:
        assert row["strict"]["overall"] == fresh[row["referring_threshold"]]["strict"]["overall"]
        assert row["official"]["overall"] == fresh[row["referring_threshold"]]["overall"]
    written = json.loads((tmp_path / "best" / "metrics.json").read_text())
    assert (strict(written), written["usage"]) == (strict(fresh[0.5]), strictest["usage"])
    assert Run(tmp_path / "best").manifest.policy_settings["referring_threshold"] == 0.5
    assert "--set referring_threshold=0.3 --set temporal_nms=0.5" in cli("tune", tmp_path / "run")[1]


def test_tuned_settings_apply_to_a_run_without_ground_truth(clip, tmp_path, cli):
    content = json.loads(clip.read_text())
    for query in content["datasets"][0]["queries"]:
        del query["tracks"]
    (tmp_path / "queries.json").write_text(json.dumps(content))
    policy = judging(Saying('{"score": 0.4}'), clip)
    play(policy, tmp_path / "queries.json", tmp_path / "run", videos=clip.parent, num_frames=2)
    tune = ("tune", tmp_path / "run", "--videos", clip.parent)
    assert "Give --videos as the run had it" in (forgotten := cli(*tune[:2])[2])
    assert "--skip-missing" not in forgotten
    assert "has no ground truth" in cli(*tune)[2]
    assert cli(*tune, "--threshold", "0.3", "--nms", "0.7", "--out", tmp_path / "low")[0] == 0
    assert "2 of them with boxes" in cli("submit", tmp_path / "low", "--local", "--out", tmp_path / "low.zip")[1]
    assert "is not the data" in cli(*tune, "--data", clip)[2]
    assert (
        "lacks the candidate tracks"
        in cli(
            *tune, "--threshold", "0", "--nms", "1", "--out", tmp_path / "none", "--track-cache", tmp_path / "empty"
        )[2]
    )
    assert "numbers from 0 to 1" in cli(*tune, "--threshold", "30")[2]


@pytest.mark.parametrize("run", ["run-1c33e64", "run-589037d"])
def test_a_stored_run_is_tuned(stored, cli, run):
    code, output, _ = cli("tune", run, "--track-cache", "cache", "--threshold", "0.5,0.7", "--nms", "0.7", "--json")
    same, stricter = json.loads(output)["sweep"]
    recorded = json.loads(Path(run, "metrics.json").read_text())
    assert (code, same["strict"]["overall"]) == (0, recorded["strict"]["overall"])
    assert cli("tune", run, "--track-cache", "cache", "--threshold", "0.7", "--nms", "0.7", "--out", "tuned")[0] == 0
    assert strict(json.loads(Path("tuned/metrics.json").read_text())) == strict(stricter) < strict(recorded)
    assert [episode.turns[-1].details["selected"] for episode in Run("tuned").episodes()] == [1, 1]


def test_a_tuned_run_is_never_taken_for_that_of_another(clip, tmp_path, cli, monkeypatch):
    model = Saying("")
    for name, score in (("first", 0.4), ("second", 0.6)):
        monkeypatch.setattr(Saying, "reply", lambda self, request, score=score: json.dumps({"score": score}))
        play(judging(model, clip), clip, tmp_path / name, num_frames=2)
    manifest = (tmp_path / "first/run.json").read_bytes()
    (tmp_path / "second/run.json").write_bytes(manifest)
    tune = "--threshold", "0.5", "--nms", "0.7", "--out", tmp_path / "tuned"
    assert [cli("tune", tmp_path / "first", *tune)[0] for _ in range(2)] == [0, 0]
    assert "do not come from" in cli("tune", tmp_path / "second", *tune)[2]


def test_a_stored_run_keeps_its_figures_and_is_ranked_with_new_ones_only_once_scored_again(stored, cli):
    run = Run("run-589037d")
    log = (run.folder / "episodes.jsonl").read_bytes()
    play("track:all", "clip/truth.json", "new", detector="detector", track_cache="cache", **run.manifest.env_settings)
    assert "by the earlier rule" in cli("score", run.folder)[1]
    assert [len(table.rows) for table in build_tables(read_entries([run.folder, "new"]))] == [1] * 4
    for _ in range(2):
        status, said, _ = cli("rescore", run.folder, "--out", "again")
        assert status == 0 and "strict" in said and "earlier rule" not in said
    assert [len(table.rows) for table in build_tables(read_entries(["again", "new"]))] == [2] * 2
    assert [episode.turns for episode in Run("again").episodes()] == [episode.turns for episode in run.episodes()]
    assert "do not come from" in cli("rescore", "new", "--out", "again")[2]
    assert (run.folder / "episodes.jsonl").read_bytes() == log


def test_an_unfinished_run_of_the_earlier_rule_goes_on_once_scored_again(clip, tmp_path, cli):
    play("random", clip, tmp_path / "old", num_frames=1, limit=1)
    manifest = json.loads((tmp_path / "old/run.json").read_text())
    del manifest["env_settings"]["strict_rule"]
    (tmp_path / "old/run.json").write_text(json.dumps(manifest))
    with pytest.raises(SateGymError, match="sate-gym rescore"):
        play("random", clip, tmp_path / "old", num_frames=1)
    assert cli("rescore", tmp_path / "old", "--out", tmp_path / "new")[0] == 0
    assert play("random", clip, tmp_path / "new", num_frames=1)[0]["total_samples"] == 2
