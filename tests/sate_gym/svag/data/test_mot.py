import pytest
from svag_files import track

from sate_gym.core.errors import DataError, SateGymWarning
from sate_gym.svag import read_mot


@pytest.mark.parametrize(
    "text",
    [
        "2,7,1.5,2,3,4,1,-1,-1,-1\n1,7,1.5,2,3,4,1,-1,-1,-1\n",
        "\ufeff1, 7, 1.5, 2, 3, 4\r\n\r\n2.0, 7.0, 1.5, 2, 3, 4,\r\n",
        "frame;id;bb_left;bb_top;bb_width;bb_height\n1;7;1,5;2;3;4\n2;7;1,5;2;3;4",
        "# frame, id and box\n#1,8,0,0,4,4\n1,7,1.5,2,3,4,90,-1,-1,-1,,\n,,,\n2,7,1.5,2,3,4,1,,,,,",
        "1\t7\t1.5\t2\t3\t4\n2 7 1.5 2 3 4 0.9\n",
    ],
)
def test_motchallenge_text(tmp_path, text):
    (tmp_path / "t.txt").write_bytes(text.encode())
    assert read_mot(tmp_path / "t.txt") == (track([1, 2], (1.5, 2, 3, 4), track_id=7),)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,1,0,0,4,4\n0,1,0,0,4,4", "line 2: the frame is 0"),
        ("1,1,0,0,4", "line 1"),
        ('1,1,"1,116.37",0,4,4', "line 1"),
        ("frame,id,x1,y1,x2,y2\n1,1,0,0,4,4", "line 1"),
        ("1,3,0,0,4,4\n1,3,9,9,4,4", "track 3: is repeated in frame 1"),
        ("1,3,nan,0,4,4", "track 3.*NaN"),
        ("1,3,0,0,-4,4", "track 3.*negative"),
        (",1,30,20,12,22,1,-1,-1,-1\n2,1,30,20,12,22,1,-1,-1,-1", "line 1: starts with an empty cell"),
        ("1\t1\t0\t0\t4\t4\t1\n\t1\t30\t20\t12\t22\t1", "line 2: starts with an empty cell"),
        ("#REF!,1,30,20,12,22\n2,1,30,20,12,22", "line 1: '#REF!"),
        ("1;1;0;0;4;4\n#N/A;1;30,5;20;12;22", "line 2: '#N/A"),
        ("1,1,0,0,4,4\n####,1,30,20,12,22", "line 2"),
        ("1,1,30,5,20,5,12,5,22,5,1,-1,-1,-1", "line 1: .*decimal commas"),
        ("1,1,30,5,20,5,12,5,22,5", "line 1: .*decimal commas"),
        ("1,1,0,0,4,4,1\n2,1,30,5,20,12,22,1\n3,1,0,0,4,4,1", "line 2: has 8 cells.*decimal commas"),
        ("1,1,0,0,4,4,1,1,1\n2,1,0,0,4,4,1,1,1\n3,1,0,0,4,4", "line 3: has 6 cells"),
    ],
)
def test_faulty_motchallenge_text(tmp_path, text, message):
    (tmp_path / "t.txt").write_text(text)
    with pytest.raises(DataError, match=message):
        read_mot(tmp_path / "t.txt")


def test_distractors_are_left_out_of_the_truth(tmp_path):
    (tmp_path / "gt.txt").write_text("".join(f"1,{kind},0,0,4,4,1,{kind},1\n" for kind in range(1, 13)))
    with pytest.warns(SateGymWarning, match="distractor classes"):
        assert [one.track_id for one in read_mot(tmp_path / "gt.txt", truth=True)] == [1, 3, 4, 5, 6, 9, 10, 11]
    assert len(read_mot(tmp_path / "gt.txt")) == 12
    (tmp_path / "gt.txt").write_text("1,1,0,0,4,4,1,7,5.5,0")  # older files have a position in the world there
    assert len(read_mot(tmp_path / "gt.txt", truth=True)) == 1


@pytest.mark.parametrize(
    ("labels", "classes", "kept"),
    [
        ("walker\r\ndog\r\n", (1, 2), [1, 2]),
        ("\ufeffPedestrian\nCar\nStatic person\n\n", (1, 2, 3), [1, 2]),
        (None, (0, 2, 7), [0, 2, 7]),
        (None, (2, 16), [2, 16]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*distractor")
def test_classes_of_ones_own_are_no_distractors(tmp_path, labels, classes, kept):
    (tmp_path / "gt.txt").write_text("".join(f"1,{kind},0,0,4,4,1,{kind},1\n" for kind in classes))
    if labels:
        (tmp_path / "Labels.txt").write_bytes(labels.encode())
    assert [one.track_id for one in read_mot(tmp_path / "gt.txt", truth=True)] == kept
