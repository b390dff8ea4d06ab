import errno
import json
import os
import subprocess
import sys

import pytest
from rings import record, write_records

from sate_agents import Decision, Policy, evaluate
from sate_agents.default_policies import RandomPolicy
from sate_gym import Action, DataError, SateGymError
from sate_gym.runs.run import Run
from sate_gym.sate.results.predictions import score


class Counting(RandomPolicy):
    """Random, but counts its turns, and can raise at one of them."""

    def __init__(self, fail_at=None, error=KeyboardInterrupt):
        self.turns, self.fail_at, self.error = [], fail_at, error

    def act(self, episode):
        if len(self.turns) == self.fail_at:
            raise self.error
        self.turns.append((episode.info["index"], episode.turn))
        action = Action.LEFT if episode.turn < 3 else Action(super().act(episode))
        return Decision(action, reply=action.letter)


@pytest.fixture
def run(rings, tmp_path):
    def go(policy=None, out="run", **arguments):
        arguments = {"data": rings, "image_size": "32x18", "progress": False, **arguments}
        return evaluate(policy or Counting(), out=tmp_path / out, **arguments)

    return go


def figures(metrics):
    return json.loads(
        json.dumps({key: value for key, value in metrics.items() if key not in ("inference_time_hours", "warnings")})
    )


@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
def test_an_interrupted_run_resumes_mid_episode_and_repeats_no_turn(run, tmp_path, error):
    whole, second = Counting(), Counting()
    clean = run(whole, "clean")
    first = Counting(whole.turns.index((10, 3)), error)
    with pytest.raises(error):
        run(first)
    interim = json.loads((tmp_path / "run/metrics.json").read_text())
    assert interim["partial"] and not interim["complete"] and 0 < interim["total_samples"] < 12
    assert Run(tmp_path / "run").pending
    resumed = run(second, resume_edited=True)
    assert first.turns + second.turns == whole.turns
    assert figures(resumed.metrics) == figures(clean.metrics)
    assert (tmp_path / "run/predictions.csv").read_bytes() == (tmp_path / "clean/predictions.csv").read_bytes()
    assert sorted(path.name for path in resumed.folder.glob("[a-z]*")) == [
        *("episodes.jsonl", "metrics.json", "predictions.csv", "run.json")
    ]


def test_a_last_reply_saved_without_its_episode_is_not_asked_for_again(run, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(Counting(20))
    done, policy = len(Run(tmp_path / "run")), Counting()
    (tmp_path / "run/episodes.jsonl").write_bytes(b"")
    assert run(policy, resume_edited=True).complete and len({index for index, _ in policy.turns}) == 12 - done < 12


def test_damage_inside_the_log_is_named_not_skipped(run, tmp_path):
    run()
    path = tmp_path / "run/episodes.jsonl"
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join([*lines[:2], lines[2][:30] + b"\n", *lines[3:]]))
    with pytest.raises(DataError, match=r"episodes.jsonl, line 3"):
        run()


def test_a_log_saved_by_a_windows_editor_still_reads(run, tmp_path):
    result = run()
    for name in ("episodes.jsonl", "run.json"):
        path = tmp_path / "run" / name
        path.write_bytes(path.read_text(encoding="utf-8").replace("\n", "\r\n").encode("utf-8-sig"))
    assert figures(score(tmp_path / "run")) == figures(result.metrics)


@pytest.mark.parametrize(
    ("change", "named"),
    [({"seed": 1}, "seed"), ({"max_turns": 4}, "max_turns"), ({"policy": "oracle"}, "policy"), ({"limit": 2}, "limit")],
)
def test_other_settings_are_refused_and_nothing_is_touched(run, tmp_path, change, named):
    run(limit=6)
    before = {path: path.read_bytes() for path in (tmp_path / "run").glob("*.*s*") if path.is_file()}
    with pytest.raises(SateGymError, match=named):
        run(**{"limit": 6, **change})
    assert before == {path: path.read_bytes() for path in before}


def test_changed_data_is_refused_but_moved_data_and_a_larger_limit_resume(run, rings, tmp_path):
    assert run(limit=5).metrics["partial_reasons"] == ["limited to 5 of 12"]
    moved, policy = rings.rename(tmp_path / "moved"), Counting()
    assert not run(policy, data=moved).metrics["partial"]
    assert len({index for index, _ in policy.turns}) == 7 and "moved" in Run(tmp_path / "run").manifest.data.name
    write_records(moved, [record(number, question="Another?") for number in range(12)])
    with pytest.raises(SateGymError, match="content of the data"):
        run(data=moved)


def test_someone_elses_results_are_not_overwritten(run, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/predictions.csv").write_text("precious")
    with pytest.raises(SateGymError, match="cannot be resumed"):
        run()
    assert (tmp_path / "run/predictions.csv").read_text() == "precious"


def test_a_later_format_is_refused(run, tmp_path):
    run(limit=1)
    path = tmp_path / "run/run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 3}))
    with pytest.raises(DataError, match="Upgrade"):
        score(tmp_path / "run")


def test_skipped_questions_mark_every_result_partial(run, rings, tmp_path):
    absent = record(12, dataset="Ego-Exo4D", image_paths=[f"gone/{view}.jpg" for view in range(4)])
    write_records(rings, [record(0), absent])
    assert run(skip_missing=True).metrics["partial_reasons"] == ["1 of 2 skipped for missing pictures"]
    assert score((tmp_path / "run/predictions.csv").rename(tmp_path / "alone.csv"))["partial"]


@pytest.mark.parametrize("ranks", [{}, {"RANK": "1", "WORLD_SIZE": "2"}])
def test_a_second_process_is_kept_out(run, rings, tmp_path, ranks):
    attempts = []

    def intrude(episode):
        command = [
            sys.executable,
            "-m",
            "sate_gym",
            "eval",
            "--policy",
            "random",
            "--data",
            rings,
            "--out",
            tmp_path / "run",
        ]
        attempts.append(subprocess.run(command, capture_output=True, text=True, env=os.environ | ranks))
        return Action.A

    assert run(intrude, limit=1).complete
    assert attempts[0].returncode == 1 and "another process is writing" in attempts[0].stderr


def test_a_full_disk_stops_the_run_and_loses_no_turn(run, tmp_path, monkeypatch):
    whole, first, second = Counting(), Counting(), Counting()
    clean = run(whole, "clean")
    sync = os.fsync

    def full_while_the_reserve_is_held(descriptor):
        if len(first.turns) >= 10 and any((tmp_path / "run/.locks").glob("reserve-*")):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor)

    with monkeypatch.context() as patch, pytest.raises(SateGymError, match="No space left"):
        patch.setattr(os, "fsync", full_while_the_reserve_is_held)
        run(first)
    assert figures(run(second).metrics) == figures(clean.metrics)
    assert len(first.turns) == 10 and first.turns + second.turns == whole.turns


def test_results_do_not_depend_on_concurrency_or_batching(run):
    class Batched(Counting):
        batched = True

    results = [run(out="one"), run(out="threads", concurrency=5), run(Batched(), "batches", concurrency=5)]
    one, threads, batches = (figures(result.metrics) | {"model": ""} for result in results)
    assert one == threads == batches


def test_a_run_resumes_with_another_number_of_ranks(run, tmp_path, monkeypatch):
    whole, parts = Counting(), [Counting(8), Counting(), Counting(), Counting()]
    clean = run(whole, "clean")
    for policy, (rank, count) in zip(parts, [(1, 3), (2, 3), (1, 2), (0, 2)], strict=True):
        monkeypatch.setenv("RANK", str(rank))
        monkeypatch.setenv("WORLD_SIZE", str(count))
        try:
            result = run(policy, resume_edited=True)
        except KeyboardInterrupt:
            continue
        assert (result.remaining, result.complete) == (0, rank == 0)
    assert sorted(turn for policy in parts for turn in policy.turns) == whole.turns
    assert figures(result.metrics) == figures(clean.metrics)
    assert [path.name for path in (tmp_path / "run").glob("*.jsonl")] == ["episodes.jsonl"]


def test_two_ranks_under_torchrun_give_the_metrics_of_one(run, rings, tmp_path):
    pytest.importorskip("torch")
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    command = ["-m", "sate_gym", "eval", "--policy", "random", "--data", rings, "--image-size", "32x18"]
    done = subprocess.run(
        [*launcher, *command, "--out", tmp_path / "ranks"], capture_output=True, text=True, check=True
    )
    assert done.stdout.count("Overall") == 1
    assert figures(json.loads((tmp_path / "ranks/metrics.json").read_text())) == figures(run("random").metrics)


def test_only_policies_with_label_access_get_labels(run):
    class Peeking(Policy):
        def act(self, episode):
            return Action.FORFEIT if episode.labels is None else Action.from_letter(episode.labels.answer)

    assert run(Peeking()).metrics["accuracy"] == 0
    Peeking.access = "labels"
    assert run(Peeking(), "declared").metrics["accuracy"] == 1


@pytest.mark.parametrize("choice", ["A", 9, None, Decision(Action.A, reply=5), Decision(Action.A, status="fine")])
def test_a_choice_that_cannot_be_logged_stops_the_run_unscored(run, tmp_path, choice):
    with pytest.raises(SateGymError, match="index 1, turn 1"):
        run(lambda episode: choice)
    assert len(Run(tmp_path / "run")) == 0
