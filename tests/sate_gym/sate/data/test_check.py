import json

from PIL import Image


def test_sound_sate_data(cli, rings):
    status, output, _ = cli("data", "check", rings)
    assert status == 0 and output.count("12 questions, 22 pictures") == 2


def test_damage_that_only_decoding_shows(cli, rings):
    path = rings / "benchmark/images/Studio/take1/0/view_2.png"
    content = path.read_bytes()
    path.write_bytes(content[:45] + bytes(20) + content[65:])
    status, output, _ = cli("data", "check", rings)
    assert status == 1 and "take1/0/view_2.png: cannot be decoded" in output
    assert cli("data", "check", rings, "--quick")[0] == 0


def test_svag_data_with_and_without_its_videos(cli, tmp_path):
    query = {"query_id": 1, "query": "A dog jumps", "video_name": "yard", "video_length": 3}
    (tmp_path / "queries.json").write_text(json.dumps({"datasets": [{"name": "OVIS", "queries": [query]}]}))
    (tmp_path / "videos/yard").mkdir(parents=True)
    command = ("data", "check", tmp_path / "queries.json", "--videos", tmp_path / "videos")
    assert "give --videos" in cli(*command[:3])[1]
    for frame in (1, 2, 3):
        assert cli(*command)[0] == 1
        Image.effect_noise((64, 36), 50).save(tmp_path / f"videos/yard/{frame}.jpg")
    assert cli(*command)[0] == 0
    (tmp_path / "videos/yard/2.jpg").write_bytes((tmp_path / "videos/yard/2.jpg").read_bytes()[:600])
    assert "2.jpg" in cli(*command)[1]


def test_the_real_data_is_sound(cli, shared):
    clips = shared / "data/clips"
    assert cli("data", "check", shared / "data/rings")[0] == 0
    assert "10 queries" in cli("data", "check", clips / "ground_truth.json", "--videos", clips / "videos")[1]
