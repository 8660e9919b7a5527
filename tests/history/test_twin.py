"""The record against a twin that keeps every payment, within the errors that the docs state."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askance.history.record import DAY, HOUR, WINDOWS
from history.payments import CARD, SHOP, START, Paid, differences, last_facts, replayed

CELLS = (10, 600, 4 * HOUR, DAY, 5 * DAY)
few = st.lists(
    st.builds(
        lambda **given: Paid(**given),
        time=st.one_of(*(st.integers(0, int(2 * span)) for span in WINDOWS)),
        amount=st.sampled_from([-20.0, 0.0, 0.01, 1.0, 27.5, 1e9]),
        shop=st.integers(1, 4),
        currency=st.integers(5, 7),
    ),
    min_size=1,
    max_size=33,
)


def traffic(seed, count=1500):
    """Bursts and lulls at one shop, from a crowd of cards."""
    rng = np.random.default_rng(seed)
    pace = np.repeat(rng.choice([0.3, 5, 100, 3000, 20_000], count // 50), 50)
    times = (pace * rng.exponential(size=count)).cumsum().round()
    amounts, cards = rng.lognormal(3, 1, count).round(2), rng.integers(1, 400, count)
    return [Paid(*row) for row in zip(times, amounts, cards.tolist(), strict=True)]


@given(few)
def test_up_to_32_payments_everything_is_exact_in_any_order(rows):
    facts, (*earlier, this) = last_facts(rows), rows
    for window, span in enumerate(WINDOWS):
        near = [row for row in rows if abs(row.time - this.time) < span]
        spend = sum(max(row.amount, 0) for row in near if row.currency == this.currency)
        assert facts["counts"][window] == len(near)
        assert facts["spend"][window] == pytest.approx(spend)
    sizes = [abs(row.amount) for row in earlier if row.amount and row.currency == this.currency]
    usual = np.median(sizes) if sizes and this.amount else np.nan
    gap = min((abs(row.time - this.time) for row in earlier), default=np.nan)
    assert [facts["usual"], facts["gap"]] == pytest.approx([usual, gap], nan_ok=True)
    assert facts["lifetime"] == len(rows)


@pytest.mark.parametrize("seed", range(4))
def test_beyond_that_only_the_cell_at_a_windows_edge_is_in_doubt(seed):
    rows = traffic(seed)
    facts = replayed(rows)[0][:, SHOP]
    times, amounts = (np.array(column) for column in list(zip(*rows, strict=True))[:2])
    times += START
    earlier = np.tri(len(rows), dtype=bool)
    for window, (span, cell) in enumerate(zip(WINDOWS, CELLS, strict=True)):
        edge = (times - span)[:, None]
        inside, cut = earlier & (times > edge), earlier & (times // cell == edge // cell)
        error = np.abs(facts["counts"][:, window] - inside.sum(axis=1))
        assert (error <= cut.sum(axis=1)).all()
        assert np.mean(error / inside.sum(axis=1)) < 0.05
        spend = inside @ amounts
        assert (np.abs(facts["spend"][:, window] - spend) <= cut @ amounts + 1e-5 * spend).all()


@pytest.mark.parametrize("seed", range(4))
def test_the_usual_amount_is_within_a_bin_of_the_whole_pasts_median(seed):
    rows = traffic(seed)
    facts, amounts = replayed(rows)[0][:, SHOP], [row.amount for row in rows]
    errors = np.array([facts["usual"][at] / np.median(amounts[:at]) for at in range(40, 1500, 9)])
    assert np.abs(np.log2(errors)).max() < 0.5
    assert np.abs(errors - 1).mean() < 0.05


@pytest.mark.parametrize("seed", range(4))
def test_counterparts_are_in_doubt_only_on_the_weeks_first_day(seed):
    rows, first, last = traffic(seed), {}, {}
    facts = replayed(rows)[0][:, SHOP]
    for row, seen in zip(rows, facts, strict=True):
        first.setdefault(row.card, row.time)
        last[row.card], edge = row.time, row.time - 7 * DAY
        for name, met in (("distinct", last), ("fresh", first)):
            times = np.array([*met.values()])
            doubt = (times // DAY == edge // DAY).sum() + 1  # this card may have been there
            assert abs(seen[name][CARD] - (times > edge).sum()) <= doubt
    assert facts["distinct"].max() > 150


@pytest.mark.parametrize("seed", range(4))
def test_the_order_of_arrival_changes_no_count_spend_or_usual_amount(seed):
    rows = traffic(seed)
    shuffled = [rows[at] for at in np.random.default_rng(seed).permutation(len(rows))]
    for wait in (1, 1800, 3 * DAY):
        probe = Paid(rows[-1].time + wait)
        expected = last_facts([*rows, probe], SHOP)
        for arrived in (shuffled, rows[::-1]):
            changed = differences(last_facts([*arrived, probe], SHOP), expected, 1e-5)
            assert not {*changed} & {"counts", "spend", "usual", "rank", "gap", "age", "lifetime"}


def test_400_payments_in_an_hour_are_all_counted():
    facts = last_facts([Paid(8 * at, 12.34) for at in range(400)])
    assert facts["counts"][1:].tolist() == [400] * 4
    assert round(facts["spend"][1], 2) == 4936


def test_a_burst_of_small_payments_leaves_the_usual_amount():
    past = [Paid(DAY * day, 26 + day % 3) for day in range(100)]
    assert 26 <= last_facts(past + [Paid(100 * DAY + at, 1.0) for at in range(41)])["usual"] <= 28


@pytest.mark.parametrize("offset", [-5 * DAY, 5 * DAY, 27_000 * DAY])
def test_a_burst_is_counted_amid_a_feed_from_another_clock(offset):
    feed = [Paid(offset + 300 * at) for at in range(100)]
    burst = [Paid(5 * at) for at in range(100)]
    mixed = [row for pair in zip(feed, burst, strict=True) for row in pair]
    assert last_facts(mixed)["counts"][1] == 100


def test_a_day_of_payments_dated_2099_leaves_later_history_whole():
    strays = [Paid(27_000 * DAY + 400 * at) for at in range(200)]
    rows = [Paid(200 * at) for at in range(2000)]
    assert (last_facts(strays + rows)["counts"] == last_facts(rows)["counts"]).all()
