import json

from rings import record, write_records, write_rings

from sate_agents import evaluate
from sate_gym.sate.data.sources import open_source


def test_the_other_split_is_found_beside_this_one(tmp_path):
    for split in ("train", "val"):
        path = write_records(write_rings(tmp_path / split), [record(number, split=split) for number in range(3)])
    source = open_source(tmp_path / "train", "active", tasks="Human Counting")
    assert source.splits == {"train"} and source.other_split("val") == str(path)
    assert source.other_split("test") is None
    path.write_text(json.dumps([record(0)]))
    assert source.other_split("val") is None


def test_baselines_and_search_figures_work_on_real_records(rings, tmp_path):
    write_records(rings, [record(4 * number, active_init_view=1, evidence=[[4]]) for number in range(3)])
    oracle, sweep = (evaluate(name, data=rings, out=tmp_path / name).metrics for name in ("oracle", "sweep"))
    assert (oracle["accuracy"], oracle["avg_steps"], sweep["accuracy"], sweep["avg_steps"]) == (1, 2, 1, 4)
    assert "generated" not in (tmp_path / "sweep/predictions.csv").read_text()
