import pytest
from svag_files import (
    ROWS,
    query_record,
    track_record,
    write_file,
    write_frames,
    write_json,
    write_lengths,
    write_video,
)


@pytest.fixture(scope="session")
def annotations(tmp_path_factory):
    """Two queries in each of the leaderboard's datasets, with 40-frame videos beside the file."""
    folder = tmp_path_factory.mktemp("svag")
    write_frames(folder / "fb4a7958", [f"img_{i:07}.jpg" for i in range(1, 41)])
    write_frames(folder / "MOT17-02-SDP/img1", [f"{i:06}.jpg" for i in range(1, 41)])
    write_video(folder / "MOT20-01.mp4", 40)
    second = track_record(21, 40, 40, 2, spatial=[None] * 20 + [[100 + i, 40, 30, 50] for i in range(20)])
    datasets = {
        name: [
            query_record(1, [track_record(5, 14, 40)], 40, video, query=f"A dog’s jump in {name}?"),
            query_record(2, [track_record(1, 30, 40), second], 40, video),
        ]
        for name, video in (("OVIS", "fb4a7958"), ("MOT17", "MOT17-02"), ("MOT20", "MOT20-01"))
    }
    write_file(
        folder / "queries.json", **{name: [{**q, "tracks": []} for q in rows] for name, rows in datasets.items()}
    )
    return write_file(folder / "truth.json", **datasets)


@pytest.fixture
def rows(tmp_path):
    return write_json(tmp_path / "rows.json", ROWS)


@pytest.fixture
def info(tmp_path):
    return write_lengths(tmp_path, **{"MOT17-02": 10, "MOT17-04": 12})


@pytest.fixture
def clean(tmp_path):
    tracks = [track_record(), track_record(1, 6, track_id=2), track_record(9, 9, track_id=3, temporal=[[1, 1]])]
    tracks[1]["spatial"][2] = None
    return write_file(tmp_path / "clean.json", query_record(1, tracks, query="Café: a dog [jumps]"), query_record(2))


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
        "local": True,
    }
