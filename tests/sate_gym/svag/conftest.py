import pytest
from svag_files import query_record, track_record, write_file, write_frames, write_video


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
