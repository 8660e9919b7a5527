import tracemalloc

import numpy as np

from askance.history.seed import Seed


def test_checking_a_history_takes_no_memory_of_its_size():
    records = np.zeros(10**7, np.uint8)
    tracemalloc.start()
    Seed(np.array([5], np.uint64), np.array([0, len(records)]), records)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < len(records) / 10
