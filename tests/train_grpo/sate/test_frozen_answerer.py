"""Training only the decision to move."""

import zipfile

import pytest
from albums import write_album

from sate_agents import evaluate
from sate_gym import Run
from sate_gym.core.errors import SettingError
from sate_gym.core.images import trimmed
from sate_gym.worlds.source import scene_of
from train_grpo import dry_run, load_recipe, train
from train_grpo.data import open_data
from train_grpo.warm_start.judging import Judging

SMALL = {"image_size": "64x48", "bf16": False, "report_to": "none", "warm_steps": 3, "warm_learning_rate": 0.02}
SMALL |= {"steps": 2, "learning_rate": 0.01, "batch_size": 8, "group_size": 4, "val_questions": 2, "log_every": 1}


@pytest.fixture(scope="module")
def album(tmp_path_factory):
    return write_album(tmp_path_factory.mktemp("album"))


@pytest.fixture(scope="module")
def recipe(tiny, album):
    return load_recipe("smolvlm-photos", **SMALL | {"model": tiny("idefics3"), "data": album})


@pytest.fixture(scope="module")
def trained(recipe, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CI", "1")
        return train(recipe, tmp_path_factory.mktemp("trained"), compare_questions=2).parent


@pytest.fixture
def play(album, tmp_path):
    def run(policy, **settings):
        out = tmp_path / str(len(list(tmp_path.iterdir())))
        evaluate(policy, data=f"{album}#val", out=out, limit=4, image_size="64x48", progress=False, **settings)
        return sorted(Run(out).episodes(), key=lambda episode: episode.index)

    return run


def looks(episodes, key):
    return [look[key] for episode in episodes for turn in episode.turns for look in turn.details.get("looks", ())]


def test_sampling_and_learning_agree_and_the_comparison_is_on_held_out_photos(trained, curves):
    assert all(entry["rollout_gap"] < 1e-4 and entry["grad_norm"] > 0 for entry in curves(trained)["training"])
    assert "instances.json#test" in (trained / "comparison.json").read_text()


def test_training_changes_the_judge_and_not_the_answers(trained, recipe, play):
    before, after = play(f"seek:hf:{recipe.model}", fixed_views=3), play(f"hf:{trained / 'best'}", fixed_views=3)
    assert looks(after, "probabilities") == [pytest.approx(one, abs=1e-4) for one in looks(before, "probabilities")]
    assert looks(after, "score") != pytest.approx(looks(before, "score"), abs=0.01)
    through_seek = play(f"seek:hf:{trained / 'best'}", fixed_views=3)
    assert looks(through_seek, "score") == pytest.approx(looks(after, "score"), abs=1e-3)


def test_untrained_it_stops_where_seek_does_and_keeps_to_its_way(recipe, play):
    firsts = sorted(one.turns[0].details["looks"][0]["score"] for one in play(f"seek:hf:{recipe.model}"))
    threshold = (firsts[1] + firsts[2]) / 2
    episodes = play(f"hf:{recipe.model}", frozen_answerer=True, seek_threshold=threshold)
    assert sum(len(one.turns) == 1 for one in episodes) == 2
    for episode in episodes:
        assert all(score <= threshold for score in looks([episode], "score")[:-1])
        assert len({turn.action for turn in episode.turns[:-1]}) <= 1


def test_the_warm_start_says_yes_to_the_evidence_and_no_to_another_view(recipe):
    teacher = Judging(recipe, open_data(recipe.replace(extra_data=None)).training)
    for number in range(6):
        with teacher.rollout(number) as rollout:
            question, source = rollout.episode.labels, rollout.benchmark.env.source
        views = {source.load_view(question, n, (64, 48)).tobytes(): n for n in range(1, question.num_views + 1)}
        lessons = [one for one in teacher.lessons(number) if one.request.options["A"] == "Yes"]
        assert 2 < len(lessons) == 2 * sum(yes for _, yes in lessons)
        (yes, first), *_, (no, second) = (one for one in lessons if one[0].messages[0].text.startswith(question.text))
        assert (first, second) == (1, 0)
        shown = [(views[one.messages[0].pictures[0].pixels.tobytes()],) for one in (yes, no)]
        assert [view in question.evidence.sufficient for view in shown] == [True, False]


def test_the_warm_start_follows_arrows_and_otherwise_keeps_left(recipe):
    teacher, taught = Judging(recipe, open_data(recipe).training), set()
    for number in range(40):
        with teacher.rollout(number) as rollout:
            episode, source = rollout.episode, rollout.benchmark.env.source
        things = scene_of(source.spec, episode.labels).things if source.summary.generated else ()
        arrow = next((thing.kind for thing in things if getattr(thing, "kind", "").endswith("arrow")), None)
        ways = [one for one in teacher.lessons(number) if one.request.options["A"] == "Left"]
        assert len(ways) == (episode.labels.shown_views not in episode.labels.evidence.sufficient)
        for request, left in ways:
            assert (request.messages[0].pictures[0].pixels == trimmed(episode.observation["image"])).all()
            taught.add((arrow, left))
    assert taught == {("left arrow", 1), ("right arrow", 0), (None, 0.9)}


def test_a_run_of_the_checkpoint_makes_a_bundle_that_verifies(trained, album, cli, tmp_path):
    data, run, bundle = f"{album}#test", tmp_path / "run", tmp_path / "run.zip"
    evaluate(f"hf:{trained / 'best'}", data=data, out=run, limit=6, progress=False)
    assert not cli("submit", run, "--out", bundle)[0] and not cli("score", bundle, "--data", data)[0]
    with zipfile.ZipFile(bundle) as members:
        assert not any(str(tmp_path.parent).encode() in members.read(name) for name in members.namelist())


def test_the_training_s_own_photos_are_not_validated_on(recipe, album):
    with pytest.raises(SettingError, match="both trained and validated"):
        open_data(recipe.replace(val_data=album))


def test_a_dry_run_plans_it(recipe):
    assert "in order" in dry_run(recipe)
    on_gpu = load_recipe("multi-turn", frozen_answerer=True)
    assert (on_gpu.prompt, on_gpu.decoding) == ("letter", "choose")


@pytest.mark.parametrize(
    "settings",
    [{"lora_rank": 0}, {"train_parts": "language,vision"}, {"prompt": "think"}, {"frozen_answerer": False}],
)
def test_what_could_change_the_answers_is_refused(recipe, settings):
    with pytest.raises(SettingError, match="frozen_answerer"):
        load_recipe(recipe, **settings)


def test_a_served_model_is_sent_to_seek():
    with pytest.raises(SettingError, match="use seek:openai:"):
        evaluate("openai:model", frozen_answerer=True, base_url="http://127.0.0.1:9", limit=1)
