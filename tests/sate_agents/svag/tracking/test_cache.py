import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scripted_clip import play

from sate_agents import EpisodeFailure
from sate_agents.svag.tracking.cache import TableStore


def test_a_damaged_entry_is_computed_again(tmp_path):
    store, table, stop = TableStore(tmp_path), np.arange(600.0).reshape(-1, 6), threading.Event()
    store.get("tracks", {"a": 1}, lambda: table, stop)
    (path,) = tmp_path.glob("tracks/*.npz")
    whole = path.read_bytes()
    for damaged in (b"", whole[:-40], whole[:600] + bytes(9) + whole[609:]):
        path.write_bytes(damaged)
        assert (store.get("tracks", {"a": 1}, lambda: table + 1, stop) == table + 1).all()


def test_waiting_for_another_workers_entry_ends_when_the_run_stops(tmp_path):
    store, stop = TableStore(tmp_path), threading.Event()

    def compute():
        threading.Timer(0.05, stop.set).start()
        with ThreadPoolExecutor() as pool, pytest.raises(EpisodeFailure):
            pool.submit(store.get, "tracks", {}, pytest.fail, stop).result()
        return np.ones((1, 6))

    assert store.get("tracks", {}, compute, threading.Event()).shape == (1, 6)


def test_a_stored_cache_is_reused_with_no_detector_call(stored):
    def entries():
        """Tracks are linked again from the detections, and mended."""
        return set(Path("cache").glob("*/detections/*.npz"))

    before = entries()
    _, turns = play("track:all", "clip/truth.json", "run", detector="detector", track_cache="cache", num_frames=1)
    assert [turn.details["candidates"] for turn in turns] == [3, 3]
    assert entries() == before
