import contextlib
import io
import json
import zipfile

import pytest
from msgspec.structs import replace
from svag_files import query_record, track, write_file

from sate_agents.evaluation import evaluate
from sate_agents.policy import EpisodeFailure
from sate_cli.submit import submit
from sate_gym.core.errors import DataError, SateGymError, SateGymWarning, SettingError
from sate_gym.runs.records import Decision
from sate_gym.sate.rescoring import score
from sate_gym.svag import answer, look, read_queries, read_submission, score_files, write_submission

pytestmark = pytest.mark.filterwarnings("ignore::sate_gym.core.errors.SateGymWarning")


def run(policy, data, out, **options):
    return evaluate(policy, "SVAG-Grounding-v0", data, out=out, progress=False, num_frames=2, **options)


def rough(episode):
    keyframes = [[3, 11, 10, 20, 20], [20, 13, 12, 20, 20]]
    windows = [[30, 35, 0.2], [3.5, 20, 0.8]]
    return look(3, 20) if episode.turn == 1 else answer([{"segments": [keyframes], "windows": windows}])


def test_the_oracle_scores_100_from_its_zip(annotations, tmp_path):
    assert run("oracle", annotations, tmp_path / "run").metrics["access"] == "labels"
    with pytest.warns(SateGymWarning, match="read the labels") as caught:
        submit([tmp_path / "run"], tmp_path / "s.zip")
    assert len(caught) == 1
    assert set(score_files(annotations, tmp_path / "s.zip", "strict")["overall"].values()) == {100}
    with zipfile.ZipFile(tmp_path / "s.zip") as archive:
        assert archive.namelist() == ["submission.json"]
        query = json.loads(archive.read("submission.json").decode("ascii"))["datasets"][0]["queries"][0]
    assert query["query"] == "A dog’s jump in OVIS?"
    assert (query["tracks"][0]["temporal"], len(query["tracks"][0]["spatial"])) == ([[4, 14, 1]], 40)


def test_the_oracle_scores_100_on_real_clips(shared, tmp_path):
    truth = shared / "data/clips/ground_truth.json"
    run("oracle", truth, tmp_path / "run", videos=str(shared / "data/clips/videos"))
    submit([tmp_path / "run"], tmp_path / "s.zip")
    assert score_files(truth, tmp_path / "s.zip", "strict")["overall"]["m-HIoU"] == 100


def test_the_oracle_scores_100_on_generated_clips(tmp_path):
    metrics = run("oracle", "generated:easy/test", tmp_path / "run", limit=3).metrics
    assert metrics["generated"] and metrics["strict"]["overall"]["m-HIoU"] == 100
    with pytest.warns(SateGymWarning, match="clips are generated"):
        submit([tmp_path / "run"], tmp_path / "s.zip")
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
    with pytest.warns(SateGymWarning) as caught:
        submit([tmp_path / "run"], tmp_path / "s.zip")
    assert "5 of 6 queries" in str(caught[0].message) and "no box in MOT17, MOT20" in str(caught[1].message)
    assert [len(query.tracks) for query in read_submission(tmp_path / "s.zip")] == [1, 0, 0, 0, 0, 0]


def test_runs_of_single_datasets_are_merged(annotations, tmp_path):
    folders = []
    for dataset in json.loads(annotations.read_text())["datasets"][::-1]:
        (tmp_path / "part.json").write_text(json.dumps({"queries": dataset["queries"]}))
        folders.append(
            run("oracle", tmp_path / "part.json", tmp_path / dataset["name"], videos=str(annotations.parent)).folder
        )
    with pytest.warns(SateGymWarning) as caught:
        submit(folders[:2], tmp_path / "s.zip")
    assert "takes exactly OVIS, MOT17 and MOT20" in str(caught[-1].message)
    submit([*folders, folders[0]], tmp_path / "s.zip")
    assert score_files(annotations, tmp_path / "s.zip", "strict")["overall"]["m-HIoU"] == 100
    with pytest.raises(DataError, match="OVIS query 1: is answered differently"):
        submit([*folders, run(rough, annotations, tmp_path / "rough").folder], tmp_path / "s.zip")


def test_a_damaged_episode_is_named(annotations, tmp_path):
    run(rough, annotations, tmp_path, limit=1)
    log = tmp_path / "episodes.jsonl"
    log.write_text(log.read_text().replace('"HOTA"', '"hota"'))
    with pytest.raises(DataError, match="index 0 is damaged"):
        score(tmp_path)


def test_tracks_are_put_in_the_leaderboards_form(annotations, tmp_path):
    tracks = (
        track([2, 3, 4, 9], windows=[], track_id=-1),
        track([1], windows=[(1, 2, 0.1), (3, 4, 0.7)], track_id=10**9),
    )
    with pytest.warns(SateGymWarning) as caught:
        write_submission(tmp_path / "s.zip", [replace(read_queries(annotations)[0], tracks=tracks)])
    assert "without windows" in str(caught[0].message)
    written = {one.track_id: one.windows.tolist() for one in read_submission(tmp_path / "s.zip")[0].tracks}
    assert written == {1: [[1, 4, 0.75], [8, 9, 0.25]], 2: [[2, 4, 0.7], [0, 2, 0.1]]}


@pytest.mark.parametrize(
    ("tracks", "message"),
    [
        ((track([41]),), "frame 41"),
        ((track([1]), track([2])), "repeated"),
        ((track([1], (0, 0, float("nan"), 1)),), "NaN"),
        ((track([1], windows=[(1, 2, float("inf"))]),), "out of range"),
    ],
)
def test_what_would_crash_the_leaderboard_is_not_written(annotations, tmp_path, tracks, message):
    with pytest.raises(DataError, match=f"OVIS query 1, track 1: .*{message}"):
        write_submission(tmp_path / "s.zip", [replace(read_queries(annotations)[0], tracks=tracks)])
    assert not list(tmp_path.iterdir())


@pytest.fixture
def outputs(tmp_path):
    """A tracker's and a retriever's outputs for two datasets that both have a query 1."""
    ovis = [query_record(1, video="fb4a7958", query="A dog jumps/runs."), query_record(2, video="fb4a7958")]
    write_file(tmp_path / "q.json", OVIS=ovis, MOT17=[query_record(1, video="MOT17-02")])
    for folder in ("fb4a7958/a-dog-jumps/runs.", "MOT17-02-FRCNN/a-dog-does-trick-1"):
        (tmp_path / "tracks" / folder).mkdir(parents=True)
        (tmp_path / "tracks" / folder / "predict.txt").write_text("2,5,1,2,3,4,1,1,1\n3,6,1,2,3,4,1,1,1\n")
    (tmp_path / "w-ovis.jsonl").write_text('{"qid": 1, "pred_relevant_windows": [[1, 4, 0.9], [1, 4.5, 0.8]]}\n')
    (tmp_path / "w.jsonl").write_text('{"qid": "1", "vid": "MOT17-02_1.0_6.0", "pred_relevant_windows": [[0, 2, 1]]}')
    files = [tmp_path / "w-ovis.jsonl", tmp_path / "w.jsonl"]
    return {
        "out": tmp_path / "s.zip",
        "queries": [tmp_path / "q.json"],
        "tracks": [tmp_path / "tracks"],
        "windows": files,
    }


def test_two_stage_outputs_are_joined(outputs):
    with pytest.warns(SateGymWarning) as caught:
        submit(**outputs, nms=0.7)
    assert "left unanswered: OVIS query 2" in str(caught[0].message)
    first, second, third = read_submission(outputs["out"])
    assert first.tracks == tuple(track([i], (1, 2, 3, 4), [(2, 4, 0.9)], i + 3) for i in (2, 3))
    assert (second.tracks, third.tracks[1].windows.tolist()) == ((), [[0, 2, 1]])


def test_windows_alone_make_tracks_without_boxes(outputs):
    submit(**{**outputs, "tracks": None})
    assert [[len(one.windows) for one in query.tracks] for query in read_submission(outputs["out"])] == [[2], [], [1]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"qid": 1, "pred_relevant_windows": []}', "several datasets"),
        ('{"qid": 2}', "record 1.*pred_relevant_windows"),
        ('{"qid": 2, "pred_relevant_windows": [[3, 1, 1]]}', "ends before"),
        ('{"qid": 9, "pred_relevant_windows": []}', "no windows for these queries"),
    ],
)
def test_faulty_window_files(outputs, line, message):
    outputs["windows"][1].write_text(line)
    with pytest.raises(DataError, match=message):
        submit(**outputs)


def test_submit_refuses_muddled_arguments(outputs):
    for changes in ({"runs": [outputs["out"]]}, {"queries": None}, {"nms": 7}, {"out": outputs["queries"][0]}):
        with pytest.raises(SettingError):
            submit(**{**outputs, **changes})


@pytest.mark.parametrize("suffix", [".json", ".zip"])
def test_submit_replaces_only_an_earlier_submission(outputs, annotations, suffix):
    out = outputs["out"] = outputs["out"].with_name(f"submission_ground_truth{suffix}")
    submit(**outputs)
    submit(**{**outputs, "tracks": None})
    assert not read_submission(out)[0].has_boxes
    for member in ("submission.json", "bundle.json"):
        with zipfile.ZipFile(out, "w") as archive:
            archive.writestr(member, annotations.read_text())
        if suffix == ".json":
            out.write_text(json.dumps(json.loads(annotations.read_text()), separators=(",", ":")))
        before = out.read_bytes()
        with pytest.raises(SettingError, match="is not an SVAG submission"):
            submit(**outputs)
        assert out.read_bytes() == before


def test_a_bundle_and_a_submission_do_not_replace_each_other(outputs, rings, tmp_path):
    folder = evaluate("random", data=rings, out=tmp_path / "sate", limit=1, progress=False).folder
    submit(**outputs)
    with pytest.raises(SettingError, match="is not a SATE bundle"):
        submit([folder], outputs["out"])
    for _ in range(2):
        submit([folder], tmp_path / "bundle.zip")
    with pytest.raises(SettingError, match="is not an SVAG submission"):
        submit(**{**outputs, "out": tmp_path / "bundle.zip"})


@pytest.mark.parametrize("name", ["s.zip", "s.json"])
def test_a_full_disk_leaves_the_earlier_submission(outputs, name):
    resource = pytest.importorskip("resource")
    out = outputs["out"] = outputs["out"].with_name(name)
    submit(**outputs)
    before, limits = (
        {path: path.stat().st_size for path in out.parent.iterdir()},
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    with pytest.raises(SateGymError, match="Free some space"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                submit(**outputs)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.stat().st_size for path in out.parent.iterdir()} == before
