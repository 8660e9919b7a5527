"""The search for repeated ids against a plain count."""

from collections import Counter
from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from askance.engine import repeated_ids as repeats

EDGES = [0, 1, 2**63 - 1, 2**63, 2**64 // 3, 2**64 - 1]
IDS = st.sampled_from(EDGES) | st.integers(0, 2**64 - 1)


@given(st.lists(st.lists(IDS, max_size=12), max_size=6), st.integers(1, 20))
def test_repeats_are_found_across_runs_and_ranges(runs, at_once):
    counts = Counter(value for run in runs for value in run)
    with mock.patch.object(repeats, "IDS_AT_ONCE", at_once):
        found = repeats.repeated_among((np.array(run, np.uint64) for run in runs), counts.total())
    assert found.tolist() == sorted(value for value, n in counts.items() if n > 1 and value)
