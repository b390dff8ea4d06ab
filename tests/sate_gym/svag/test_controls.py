import numpy as np
import pytest
from scipy import stats
from svag_files import query_record, track_record, write_file, write_frames

from sate_agents import Policy, evaluate
from sate_gym.runs.leaderboard import build_tables, read_entries
from sate_gym.svag import answer

RIGHT = (1, 2, 4)


class Reader(Policy):
    """Knows the answer to some sentences. Sentence n is about frame n."""

    access = "whole-video"

    def act(self, episode):
        frame = int(episode.observation["query"].split()[0])
        return answer([{"segments": [[[frame, 10, 10, 20, 20]]]}] * (frame in RIGHT))


def tables(folder, wordings):
    write_frames(folder / "v", [f"{number}.jpg" for number in range(6)])
    queries = [
        query_record(10 * frame + n, [track_record(frame, frame, 6)], 6, "v", query=f"{frame} in wording {n}")
        for frame in range(1, 7)
        for n in range(wordings)
    ]
    data = write_file(folder / "truth.json", *queries)
    (folder / "v.txt").write_text("".join(f"{frame},1,10,10,20,20,1\n" for frame in range(1, 7)))
    runs = {"own": (Reader(), {}), "blind": (Reader(), {"shuffle_queries": True})}
    for name, (policy, own) in (runs | {"all": ("track:all", {"tracks": str(folder / "v.txt")})}).items():
        own |= {"track_cache": str(folder)} if name == "all" else {}
        evaluate(policy, "SVAG-Grounding-v0", data, out=folder / name, num_frames=1, progress=False, **own)
    return build_tables(read_entries([folder / name for name in ("own", "blind", "all")]))


def test_controls_stand_beside_a_method_and_paraphrases_do_not_narrow_its_gain(tmp_path):
    for wordings in (1, 2):
        strict, official = tables(tmp_path / str(wordings), wordings)
        for table in (official, strict):
            assert [column.heading for column in table.columns[:3]] == ["HOTA", "Over all", "Over shuffled"]
            own, blind, floor = (
                next(row for row in table.rows if row.name.endswith(end)) for end in ("Reader", "true)", "track:all")
            )
            for name, control in (("shuffled", blind), ("all", floor)):
                expected = own.figures["HOTA"].value - control.figures["HOTA"].value
                assert own.figures[f"HOTA over {name}"].value == pytest.approx(expected, abs=2e-3)
        gains = [100 * (frame in RIGHT) - floor.figures["HOTA"].value for frame in range(1, 7)]
        student = stats.t.interval(0.95, 5, np.mean(gains), stats.sem(gains))
        assert own.figures["HOTA over all"].interval == pytest.approx(student)
    (table, _) = build_tables(read_entries([tmp_path / "1" / "own"]))
    assert "shuffle_queries=true" in " ".join(table.notes) and "track:all" in " ".join(table.notes)
