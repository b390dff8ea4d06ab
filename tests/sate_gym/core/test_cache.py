import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from sate_gym.core.cache import ImageCache


def test_the_cache_keeps_the_most_recent_within_its_bound():
    cache, loads = ImageCache(250), []
    for key in "abacab":
        cache.get(key, lambda key=key: loads.append(key) or np.zeros(100, np.uint8))
        assert cache.values.currsize <= 250
    assert loads == list("abcb")
    assert pickle.loads(pickle.dumps(cache)).values.currsize == 0


def test_threads_load_a_view_once_and_get_their_own_copies():
    cache, loads = ImageCache(10**7), []

    def load():
        loads.append(1)
        return np.sort(np.random.default_rng(0).integers(256, size=10**6, dtype=np.uint8))

    with ThreadPoolExecutor(8) as pool:
        images = list(pool.map(lambda _: cache.get("view", load), range(8)))
    assert len(loads) == 1
    assert not np.shares_memory(images[0], images[1])


def test_a_value_that_is_too_large_is_handed_out_and_not_kept():
    cache = ImageCache(10)
    assert cache.get("large", lambda: np.ones(100, np.uint8)).sum() == 100 and not cache.values
