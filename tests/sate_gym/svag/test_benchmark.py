import json
import zipfile

import pytest
from svag_files import (
    write_frames,
)

from sate_agents.evaluation import evaluate
from sate_agents.policy import EpisodeFailure
from sate_cli.results import submit
from sate_gym.core.errors import DataError, SettingError
from sate_gym.runs.leaderboard import build_tables, read_entries
from sate_gym.runs.records import Decision
from sate_gym.sate.results.predictions import score
from sate_gym.svag import answer, look, read_submission, score_files

pytestmark = pytest.mark.filterwarnings("ignore::sate_gym.core.errors.SateGymWarning")


def run(policy, data, out, **options):
    return evaluate(policy, "SVAG-Grounding-v0", data, out=out, progress=False, num_frames=2, **options)


def rough(episode):
    keyframes = [[3, 11, 10, 20, 20], [20, 13, 12, 20, 20]]
    windows = [[30, 35, 0.2], [3.5, 20, 0.8]]
    return look(3, 20) if episode.turn == 1 else answer([{"segments": [keyframes], "windows": windows}])


def frames_1_to_4(episode):
    return answer([{"windows": [[1, 4, 1]]}])


def test_the_oracle_scores_100_from_its_zip(annotations, tmp_path):
    assert run("oracle", annotations, tmp_path / "run").metrics["access"] == "labels"
    with pytest.raises(DataError, match=r"(?s)--local.*read the labels"):
        submit([tmp_path / "run"], tmp_path / "s.zip")
    submit([tmp_path / "run"], tmp_path / "s.zip", local=True)
    assert set(score_files(annotations, tmp_path / "s.zip", "strict")["overall"].values()) == {100}
    with zipfile.ZipFile(tmp_path / "s.zip") as archive:
        assert archive.namelist() == ["submission.json"] and b"read the labels" in archive.comment
        query = json.loads(archive.read("submission.json").decode("ascii"))["datasets"][0]["queries"][0]
    assert query["query"] == "A dog’s jump in OVIS?"
    assert (query["tracks"][0]["temporal"], len(query["tracks"][0]["spatial"])) == ([[4, 14, 1]], 40)


def test_the_oracle_scores_100_on_real_clips(shared, tmp_path):
    truth = shared / "data/clips/ground_truth.json"
    run("oracle", truth, tmp_path / "run", videos=str(shared / "data/clips/videos"))
    submit([tmp_path / "run"], tmp_path / "s.zip", local=True)
    assert score_files(truth, tmp_path / "s.zip", "strict")["overall"]["m-HIoU"] == 100


def test_the_oracle_scores_100_on_generated_clips(tmp_path):
    metrics = run("oracle", "generated:easy/test", tmp_path / "run", limit=3).metrics
    assert metrics["generated"] and metrics["strict"]["overall"]["m-HIoU"] == 100
    with pytest.raises(DataError, match="clips are generated"):
        submit([tmp_path / "run"], tmp_path / "s.zip")
    submit([tmp_path / "run"], tmp_path / "s.zip", local=True)
    assert len(read_submission(tmp_path / "s.zip")) == 3


@pytest.mark.parametrize("policy", ["random", rough])
def test_a_runs_figures_are_those_of_its_submission(annotations, tmp_path, policy):
    metrics = run(policy, annotations, tmp_path / "run").metrics
    submit([tmp_path / "run"], tmp_path / "s.zip")
    report = score_files(annotations, tmp_path / "s.zip")
    assert 0 < report["strict"]["overall"]["m-HIoU"] < 100
    assert {key: metrics[key] for key in report} == report
    assert score(tmp_path / "run") == metrics


def test_resuming_gives_the_same_run(annotations, tmp_path):
    run("random", annotations, tmp_path / "a", limit=2)
    run("random", annotations, tmp_path / "a")
    run("random", annotations, tmp_path / "b", concurrency=3)
    for name in "ab":
        submit([tmp_path / name], tmp_path / f"{name}.zip")
    assert (tmp_path / "a.zip").read_bytes() == (tmp_path / "b.zip").read_bytes()


def test_a_paid_look_is_not_asked_for_again(annotations, tmp_path):
    asked = []

    def flaky(episode):
        asked.append((episode.turn, episode.info["span"]))
        if len(asked) == 2:
            raise EpisodeFailure("the server went away")
        return Decision(rough(episode), reply="…")

    assert not run(flaky, annotations, tmp_path, limit=1).complete
    assert run(flaky, annotations, tmp_path, limit=1).complete
    assert asked == [(1, (1, 40)), (2, (3, 20)), (2, (3, 20))]


def test_without_ground_truth_a_run_is_recorded_but_unscored(annotations, tmp_path, capsys):
    queries = annotations.with_name("queries.json")
    metrics = evaluate(rough, "SVAG-Grounding-v0", queries, out=tmp_path / "run", num_frames=1).metrics
    assert (metrics["unscored"], metrics["overall"], metrics["avg_reward"]) == (6, None, None)
    assert "unscored" in capsys.readouterr().out
    submit([tmp_path / "run"], tmp_path / "s.zip")
    assert score_files(annotations, tmp_path / "s.zip")["overall"]["HOTA"] > 10
    with pytest.raises(SettingError, match="no ground truth"):
        run("oracle", queries, tmp_path / "oracle")


def test_unplayed_queries_are_filled_in_without_their_truth(annotations, tmp_path):
    run(rough, annotations, tmp_path / "run", limit=1)
    with pytest.raises(DataError, match=r"5 of 6 queries.*--allow-unplayed"):
        submit([tmp_path / "run"], tmp_path / "s.zip")
    with pytest.raises(DataError, match="no box in MOT17, MOT20"):
        submit([tmp_path / "run"], tmp_path / "s.zip", allow_unplayed=True)
    (tmp_path / "part.json").write_text(json.dumps(json.loads(annotations.read_text())["datasets"][1]))
    with pytest.raises(DataError, match="--queries does not list"):
        submit([tmp_path / "run"], tmp_path / "s.zip", [tmp_path / "part.json"], allow_unplayed=True, local=True)
    assert not (tmp_path / "s.zip").exists()
    submit([tmp_path / "run"], tmp_path / "s.zip", allow_unplayed=True, local=True)
    assert [len(query.tracks) for query in read_submission(tmp_path / "s.zip")] == [1, 0, 0, 0, 0, 0]


def test_runs_of_single_datasets_are_merged(annotations, tmp_path):
    folders = []
    for dataset in json.loads(annotations.read_text())["datasets"][::-1]:
        (tmp_path / "part.json").write_text(json.dumps({"queries": dataset["queries"]}))
        folders.append(
            run("oracle", tmp_path / "part.json", tmp_path / dataset["name"], videos=str(annotations.parent)).folder
        )
    submit([*folders, folders[0]], tmp_path / "s.zip", local=True)
    assert score_files(annotations, tmp_path / "s.zip", "strict")["overall"]["m-HIoU"] == 100
    with pytest.raises(DataError, match="OVIS query 1: is answered differently"):
        submit([*folders, run(rough, annotations, tmp_path / "rough").folder], tmp_path / "s.zip", local=True)


def test_a_damaged_episode_is_named(annotations, tmp_path):
    run(rough, annotations, tmp_path, limit=1)
    log = tmp_path / "episodes.jsonl"
    log.write_text(log.read_text().replace('"HOTA"', '"hota"'))
    with pytest.raises(DataError, match="index 0 is damaged"):
        score(tmp_path)


def test_a_run_on_rows_is_scored_filtered_and_submitted(rows, info, tmp_path, cli):
    write_frames(tmp_path / "MOT17-02", [f"{i}.jpg" for i in range(10)], (16, 8))
    result = run(frames_1_to_4, rows, tmp_path / "run", video_names="mot17-02")
    assert (result.metrics["overall"], result.metrics["without_boxes"]["overall"]["mIoU"]) == (None, 25)
    assert result.metrics["partial_reasons"] == ["filtered to 2 of 3"]
    status, out, _ = cli("score", result.folder, "--by", "verb")
    assert status == 0 and ["wave", "1", "50.00"] in [line.split()[:3] for line in out.splitlines()]
    with pytest.raises(DataError, match=r"how many frames there are in MOT17-04.*--video-info"):
        submit([result.folder], tmp_path / "s.zip", allow_unplayed=True)
    submit([result.folder], tmp_path / "s.zip", video_info=info, local=True, allow_unplayed=True)
    assert [(q.video_length, len(q.tracks)) for q in read_submission(tmp_path / "s.zip")] == [(10, 1), (10, 1), (12, 0)]


def test_filters_are_recorded_only_when_given(annotations, tmp_path):
    def settings(name, **options):
        run(frames_1_to_4, annotations, tmp_path / name, **options)
        return json.loads((tmp_path / name / "run.json").read_text())["env_settings"]

    assert not settings("all", limit=1).keys() & {"datasets", "video_names"}
    assert settings("some", datasets="ovis,MOT20")["datasets"] == ["mot20", "ovis"]
    assert run(frames_1_to_4, annotations, tmp_path / "some", datasets=["MOT20", "OVIS"]).metrics["total_samples"] == 4
    with pytest.raises(SettingError, match=r"no dataset 'mot16'.*OVIS, MOT17, MOT20"):
        run(frames_1_to_4, annotations, tmp_path / "other", datasets="MOT16")


def test_official_figures_by_group_are_those_of_the_group_alone(annotations, tmp_path):
    folder = run("random", annotations, tmp_path / "run").folder
    submit([folder], tmp_path / "s.zip")
    report = score_files(annotations, tmp_path / "s.zip", by=["video", lambda query: query.referents > 1])
    assert report["datasets"]["OVIS"].items() <= report["by"]["video"]["fb4a7958"].items()
    halves = report["strict"]["by"]["<lambda>"]
    assert (halves["True"]["HOTA"] + halves["False"]["HOTA"]) / 2 == pytest.approx(report["strict"]["overall"]["HOTA"])


def test_a_video_without_boxes_is_in_no_figure_and_makes_the_result_partial(annotations, tmp_path):
    content = json.loads(annotations.read_text())
    labelled, bare, _ = content["datasets"]
    for query in bare["queries"]:
        query["query_id"] += 2
        query["video_id"] += 1
        query["tracks"] = [track | {"spatial": [None] * 40} for track in query["tracks"]]
    for name, queries in (("some", labelled["queries"] + bare["queries"]), ("all", labelled["queries"])):
        (tmp_path / f"{name}.json").write_text(json.dumps({"datasets": [labelled | {"queries": queries}]}))
    some, whole = (run(rough, tmp_path / f"{n}.json", tmp_path / n, videos=annotations.parent) for n in ("some", "all"))
    assert some.metrics["overall"] == whole.metrics["overall"]
    for table in build_tables(read_entries([some.folder])):
        assert table.rows[0].episodes == 2 and "only 2 of 4 queries" in table.partial[0]


def test_a_query_whose_boxes_are_not_known_is_in_no_figure(annotations, tmp_path):
    content = json.loads(annotations.read_text())
    first, second = content["datasets"][0]["queries"]
    second |= {"video_name": first["video_name"], "query": "Other words"}
    for track in second["tracks"]:
        track["spatial"] = []
    (tmp_path / "q.json").write_text(json.dumps({"queries": [first, second]}))
    both, alone = (
        run(rough, tmp_path / "q.json", tmp_path / str(n), videos=str(annotations.parent), limit=n) for n in (2, 1)
    )
    assert both.metrics["partial"] and both.metrics["overall"] == alone.metrics["overall"]
