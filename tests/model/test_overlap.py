"""Stages that run side by side keep their order, their errors and their bounds."""

from itertools import count, islice

import pytest

from askance.engine.overlap import ahead, on_all_cores, twice


def failing_at(bad):
    yield from range(bad)
    raise ValueError("a bad row")


def test_items_keep_their_order_through_every_stage():
    scored, shown = twice(iter(range(500)))
    squares = on_all_cores(lambda n: n * n, ahead(ahead(scored)))
    assert list(zip(shown, squares, strict=True)) == [(n, n * n) for n in range(500)]


def test_an_error_comes_out_where_its_item_would_have():
    items = ahead(failing_at(3))
    assert list(islice(items, 3)) == [0, 1, 2]
    with pytest.raises(ValueError, match="a bad row"):
        next(items)


def test_neither_reader_takes_an_error_for_the_end():
    for reader in twice(failing_at(3)):
        with pytest.raises(ValueError, match="a bad row"):
            list(reader)


def test_only_one_item_is_made_ahead():
    numbers = count()
    items = ahead(numbers)
    assert list(islice(items, 5)) == [0, 1, 2, 3, 4]
    items.close()
    assert next(numbers) == 6
