import math

import numpy as np
import pytest
from chat_server import ChatServer, completion
from PIL import Image
from rings import record, view_number, write_records
from tiny_models import save_tiny_model

from sate_agents import ChatModel, EpisodeFailure, Reply, Seek, Usage, estimate, evaluate
from sate_agents.sate.calibration import Survey
from sate_gym import Run
from sate_gym.core.errors import SettingError

SMALL = {"image_size": "64x36", "progress": False}


class Sighted(ChatModel):
    """Believes B in the views that it `sees` the subject in, as surely as given there, and leans to A in the others."""

    def __init__(self, sees, fails_at=None):
        self.sees, self.fails_at, self.asked = sees, fails_at, []

    def reply(self, request):
        (message,) = request.messages
        views = [view_number(picture.pixels) for picture in message.pictures]
        if self.fails_at in views:
            raise EpisodeFailure("down")
        self.asked.append((views, message))
        seen = max((self.sees.get(view, 0.05) for view in views), default=0.05)
        if "yes or no" in message.text:
            odds = {"A": seen, "B": 1 - seen}
        else:
            favourite, share = ("B", 0.99) if seen > 0.05 else ("A", 0.6)
            rest = (1 - share) / (len(request.letters) - 1)
            odds = {letter: share if letter == favourite else rest for letter in request.letters}
        return Reply(max(odds, key=odds.get), probabilities=odds, usage=Usage(10, 1, 0, 1))


@pytest.fixture
def seek(rings, tmp_path):
    """Plays one question about four views, from view 1."""

    def play(model, task="Colour", threshold=0.8, env="SATE-Active-v0", changes=None, **settings):
        for setting in ("active", "passive"):
            shown = {"passive_views": [1, 3, 2]} if setting == "passive" else {}
            write_records(
                rings, [record(0, setting, question_name=task, answer="B", **shown | (changes or {}))], setting
            )
        policy = model if isinstance(model, str | Seek) else Seek(model, threshold)
        result = evaluate(policy, env, rings, out=tmp_path / "run", **SMALL | settings)
        return next(Run(result.folder).episodes(), None)

    return play


def actions(episode):
    return " ".join(turn.action for turn in episode.turns)


@pytest.mark.parametrize(
    ("sees", "settings", "expected"),
    [
        ({1: 0.99}, {}, "B"),
        ({3: 0.99}, {}, "LEFT LEFT B"),
        ({2: 0.1}, {}, "LEFT LEFT LEFT B"),  # once round the ring, and then from the best view
        ({}, {}, "LEFT LEFT LEFT A"),
        ({4: 0.99}, {"max_turns": 2}, "LEFT A"),
        ({1: 0.99}, {"fixed_views": 3}, "LEFT LEFT B"),
        ({3: 0.99}, {"fixed_views": 2}, "LEFT A"),
        ({2: 0.99}, {"fixed_views": 6}, "LEFT LEFT LEFT LEFT LEFT B"),
        ({2: 0.99}, {"all_views": True}, "LEFT LEFT LEFT B"),
        ({3: 0.99}, {"env": "SATE-Passive-v0"}, "B"),
        ({1: 0.99}, {"blind": True}, "A"),
    ],
)
@pytest.mark.parametrize("batched", [False, True])
def test_it_stops_at_the_view_that_shows_the_answer(seek, sees, settings, expected, batched):
    model = Sighted(sees)
    model.batched = batched
    episode = seek(model, **settings)
    assert actions(episode) == expected
    assert sum(turn.usage.requests for turn in episode.turns) == len(model.asked)
    shown = [views for views, _ in model.asked[::2]]
    assert all(len(views) == (not settings.get("blind")) for views in shown)
    assert len(shown) == len({tuple(views) for views in shown})  # no view is paid for twice


@pytest.mark.parametrize(
    ("task", "expected", "shown"),
    [
        ("Human Counting", "LEFT LEFT LEFT B", [[1, 2, 3, 4]]),
        ("Relative Distance to Object", "LEFT B", [[1], [1], [1, 2], [1, 2]]),
        ("Human-Object Interaction", "LEFT B", [[1], [1], [2], [2]]),
        ("tally", "LEFT LEFT LEFT B", [[1, 2, 3, 4]]),
    ],
)
def test_tasks_that_need_several_views_are_shown_them_together(seek, task, expected, shown):
    model = Sighted({2: 0.99})
    assert actions(seek(Seek(model, 0.8, {"Tally": "all"}), task)) == expected
    assert [views for views, _ in model.asked] == shown


@pytest.mark.parametrize(
    ("task", "options", "expected"),
    [
        ("Object Existence", {"A": "No", "B": "Yes"}, "B"),
        ("Object Existence", {"A": "Yes", "B": "No"}, "LEFT LEFT LEFT"),
        ("Fine-grained Action and Pose", {"A": "Yes", "B": "No"}, "B"),
        ("Colour", {"A": "Red", "B": "It cannot be told", "C": "Blue"}, "LEFT LEFT LEFT"),
    ],
)
def test_one_view_cannot_show_that_a_thing_is_nowhere(seek, task, options, expected):
    episode = seek(Sighted(dict.fromkeys(range(1, 5), 0.99)), task, changes={"options": options})
    assert actions(episode).removesuffix(" B") == expected and episode.outcome["correct"]


def test_a_resumed_episode_remembers_its_best_view(seek):
    model = Sighted({1: 0.1}, fails_at=3)
    assert seek(model) is None
    model.fails_at, model.asked = None, []
    assert actions(seek(model, resume_edited=True)) == "LEFT LEFT LEFT B"
    assert [views for views, _ in model.asked[::2]] == [[3], [4]]


def test_the_model_is_spared_the_black_bars(seek, rings):
    Image.new("RGB", (18, 36), (25, 0, 90)).save(rings / "benchmark" / record(0)["image_paths"][0])
    seek(model := Sighted({1: 0.99}))
    assert model.asked[0][1].pictures[0].pixels.shape == (36, 18, 3)


def test_a_served_model_is_scored_by_its_log_probabilities(seek, rings):
    def respond(body):
        text = body["messages"][0]["content"][-1]["text"]
        found = len(server.requests) > 2
        odds = (
            {"B": 0.9, "A": 0.1}
            if "Choices" in text
            else {"Yes": 0.95, " no": 0.05}
            if found
            else {"No": 0.9, "Yes": 0.1}
        )
        top = [{"token": token, "logprob": math.log(share)} for token, share in odds.items()]
        status, content, headers = completion("Answer: " * ("Choices" in text) + top[0]["token"])
        before = [{"token": "Answer: ", "logprob": -0.1, "top_logprobs": top[::-1][:1] * 2}] * ("Choices" in text)
        content["choices"][0]["logprobs"] = {"content": [*before, {**top[0], "top_logprobs": top}]}
        return status, content, headers

    with ChatServer(respond) as server:
        episode = seek("seek:openai:any", base_url=server.url, seek_threshold=0.8)
        expected = estimate("seek:openai:any", data=rings, base_url=server.url)
    assert actions(episode) == "LEFT B" and episode.turns[-1].probabilities["B"] == pytest.approx(0.9)
    assert [request["body"]["top_logprobs"] for request in server.requests] == [20] * 4
    assert (expected.least.requests, expected.most.requests) == (2, 8)


def test_a_model_without_probabilities_stops_the_run_and_one_that_refuses_forfeits(seek):
    with ChatServer(lambda body: completion("B")) as server, pytest.raises(SettingError, match="log-probabilities"):
        seek("seek:vllm:any", base_url=server.url)
    with ChatServer(lambda body: completion("", refusal="No.")) as server:
        last = seek("seek:vllm:any", base_url=server.url).turns[-1]
    assert (last.action, last.status) == ("FORFEIT", "refused")


@pytest.mark.parametrize(
    "settings", [{"prompt": "think"}, {"choose_by": "letter"}, {"keep_views": 2}, {"seek_threshold": 2}]
)
def test_settings_that_would_spoil_it_are_refused(seek, settings):
    with pytest.raises(SettingError, match=next(iter(settings))):
        seek("seek:vllm:any", **settings)


def test_a_local_model_gives_the_same_scores_with_and_without_its_caches(rings, tmp_path):
    save_tiny_model("idefics3", tmp_path / "model")
    scores = []
    for reuse in (True, False):
        settings = {"limit": 3, "max_turns": 2, "dtype": "float32", "seek_threshold": 1, "reuse": reuse}
        result = evaluate(f"seek:hf:{tmp_path / 'model'}", data=rings, out=tmp_path / str(reuse), **SMALL | settings)
        episodes = sorted(Run(result.folder).episodes(), key=lambda episode: episode.index)
        looks = [turn.details["looks"][0] for episode in episodes for turn in episode.turns]
        scores.append([value for look in looks for value in (look["score"], *look["probabilities"].values())])
    assert len(scores[0]) == 30 and np.allclose(*scores, atol=1e-4)


def make_sighted():
    return Sighted({2: 0.3, 4: 0.9})


def test_one_survey_stands_for_every_threshold_and_number_of_views(rings, tmp_path, cli):
    tasks = ("Colour", "Object Counting", "View-Specific Direction")
    write_records(rings, [record(4 * n + n % 2, question_name=tasks[n % 3], answer="B") for n in range(6)])
    policy = f"seek:py:{__file__}:make_sighted"
    status, printed, _ = cli(
        "calibrate", "--policy", policy, "--data", rings, "--set", "image_size=64x36", "--out", tmp_path / "all"
    )
    survey = Survey(Run(tmp_path / "all"))
    best = survey.best_threshold()
    assert status == 0 and f"Use --set seek_threshold={best:g}." in printed
    assert survey.figures(survey.stops(best)).accuracy == 1 and survey.stops(best) == survey.stops(0.25)
    for name, value in [("seek_threshold", best), ("seek_threshold", 0.7), ("fixed_views", 1), ("fixed_views", 5)]:
        metrics = evaluate(policy, data=rings, out=tmp_path / f"{name}{value}", **SMALL, **{name: value}).metrics
        figures = survey.figures(survey.fixed(value) if name == "fixed_views" else survey.stops(value))
        assert figures == pytest.approx([metrics[key] for key in figures._fields])
    imposed = cli("calibrate", "--policy", policy, "--data", rings, "--set", f"views_of={tmp_path / 'all'}")
    assert imposed[0] == 1 and "Leave views_of out" in imposed[2]
