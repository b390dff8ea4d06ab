"""The benchmarks measure on many scenes what these check on a few."""

from sate_gym.metrics.sate import fewest_steps
from sate_gym.worlds.render import instance_map
from sate_gym.worlds.source import open_generated, scene_of


def questions(count):
    source = open_generated("generated:search/val", "active")
    return [(question, scene_of(source.spec, question)) for question in map(source.question, range(count))]


def right_option(question):
    return question.options["ABCDE".index(question.answer)]


def test_what_is_sought_is_large_in_its_own_view_and_absent_from_the_others():
    for question, scene in questions(12):
        _, thing = scene.subjects[scene.sought]
        shares = [(instance_map(scene, one, (128, 72)) == scene.things.index(thing)).mean() for one in scene.cameras]
        ((view,),) = question.evidence.sufficient
        assert shares.pop(view - 1) > 0.02 and max(shares) == 0
        assert right_option(question).lower() in f"{thing.colour} {thing.kind}"


def test_evidence_lies_at_any_distance_and_an_arrow_points_the_shorter_way():
    distances, arrows = set(), 0
    for question, scene in questions(120):
        (first,), ((view,),), count = question.shown_views, question.evidence.sufficient, question.num_views
        distances.add(fewest_steps(first, count, [(view,)]) - 1)
        for thing in scene.things if first != view else ():
            if thing.kind.endswith("arrow"):
                arrows += 1
                assert (2 * ((view - first) % count) < count) == (thing.kind == "left arrow")
    assert distances == {0, 1, 2, 3, 4} and arrows > 20
