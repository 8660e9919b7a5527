"""The quick way to a column's decimal mark agrees with counting every cell."""

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from askance.tables.cells import present
from askance.tables.numbers import decimal_votes, plainly_pointed

CELLS = ["1.234", "12", "0.5", "-3.25", "1e-05", "1,5", "1.234,5", "NaN", ".5", "7.", None]


@given(st.lists(st.sampled_from(CELLS), max_size=4))
def test_a_quick_yes_is_what_all_the_votes_say(cells):
    cells = pl.Series(cells, dtype=pl.String)
    votes = decimal_votes(present(cells))
    assert not plainly_pointed(cells) or (votes["."] and not votes[","])


def test_a_point_that_may_group_thousands_settles_nothing():
    assert not plainly_pointed(pl.Series(["1.234", "12"]))
    assert plainly_pointed(pl.Series(["1.234", "12.5"]))
