import pytest

from sate_gym.sate.data.view_dependence import pointer_in


@pytest.mark.parametrize(
    ("bound", "question", "options"),
    [
        (True, "What is the girl on the left carrying?", ()),
        (True, "Is there a kite in the bottom-right corner?", ()),
        (True, "How many ducks swim in the foreground?", ()),
        (True, "What is the cook in the middle stirring?", ()),
        (True, "Is there a clock on the back wall?", ()),
        (True, "How many geese are visible in the yard?", ()),
        (True, "From the camera's viewpoint, which is nearest?", ("The pump", "The gate")),
        (True, "What is the depth ordering of the pump and the gate?", ()),
        (True, "Which is nearest to the farmer?", ("The pump", "The gate on the far right")),
        (False, "What is the girl in red carrying in her left hand?", ()),
        (False, "Which touches the ladder?", ("The painter's right boot", "Left knee", "Her middle finger")),
        (False, "How many camera tripods stand in the hall (excluding mirror reflections)?", ()),
        (False, "Is there a drum in the center of the room, right next to the piano?", ()),
        (False, "From the viewpoint of the baker, what is the direction of the oven?", ("Behind, to the left",)),
    ],
)
def test_questions_that_point_into_their_picture(bound, question, options):
    assert (pointer_in(question, options) is not None) == bound
