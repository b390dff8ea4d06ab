import pytest
from chat_server import completion
from svag_files import query_record, track_record, write_file, write_frames

inspect_ai = pytest.importorskip("inspect_ai")

from sate_agents.adapters.inspect import sate_gym_task


@pytest.fixture
def run(server, tmp_path, monkeypatch):
    monkeypatch.setenv("LOCAL_API_KEY", "none")

    def run(task, **options):
        model = {"model": "openai-api/local/scripted", "model_base_url": server.url}
        return inspect_ai.eval(task, **model, log_dir=str(tmp_path), display="none", **options)[0]

    return run


def means(log):
    assert log.status == "success", log.error
    return {score.name: score.metrics["mean"].value for score in log.results.scores}


def pictures(conversations):
    parts = [[m["content"] for m in messages if isinstance(m["content"], list)] for messages in conversations]
    return sorted([p["image_url"]["url"] for content in one for p in content if "image_url" in p] for one in parts)


def test_inspects_score_equals_ours(run, server, ours):
    figures, sent = ours
    assert means(run(sate_gym_task(data="generated:easy/test", limit=12, image_size="64x36"))) == pytest.approx(figures)
    assert pictures(request["body"]["messages"] for request in server.requests) == pictures(sent)


def test_grounding_is_scored_and_an_unfinished_episode_is_not(run, server):
    server.model = lambda body: completion('{"look": [1, 5]}')
    task = sate_gym_task("SVAG-Grounding-v0", "generated:easy/test", 1, image_size="64x36", num_frames=2, max_turns=3)
    assert means(run(task)) == {"reward": 0, "steps": 3}
    assert run(task, message_limit=3).status == "error"


def test_a_query_without_ground_truth_is_left_out_of_the_reward(run, server, tmp_path):
    for video in ("labelled", "bare"):
        write_frames(tmp_path / video, [f"{number}.jpg" for number in range(1, 7)])
    queries = query_record(1, [track_record()], 6, "labelled"), query_record(2, [], 6, "bare")
    task = sate_gym_task("SVAG-Grounding-v0", str(write_file(tmp_path / "q.json", *queries)), num_frames=2)
    server.model = lambda body: completion('{"objects": []}')
    (reward,) = (score for score in run(task).results.scores if score.name == "reward")
    assert (reward.scored_samples, reward.unscored_samples) == (1, 1)
