"""The one rule by which an event reads and changes the records that it names."""

from typing import Any, NamedTuple

import numpy as np

from askance.history.amounts import add_amount, bin_of, currency_place, key_of, read_amounts
from askance.history.counterparts import (
    CATEGORY,
    agree,
    count_counterparts,
    look_up,
    note_tag,
    read_meeting,
    refresh,
    remember,
)
from askance.history.frauds import frauds_between, last_heard, mark, read_risk, unmark
from askance.history.peaks import join_crowd, raise_peaks, read_crowd, read_habits
from askance.history.record import DAY, HOUR, RING, RISK_WINDOWS, WINDOWS, Action, Events, wide
from askance.history.users import add_user, daily_users
from askance.history.windows import add_payment, find_payment, read_hours, read_windows, vouches_for
from askance.kernels.arrays import Array, Bools, Floats, Ints
from askance.kernels.compiled import step

# Payments go on settling for this long after the last label. Beyond it, silence is not innocence.
_QUIET_FEED = DAY


class Workspace(NamedTuple):
    records: Array
    changed: Bools
    places: Ints  # (rows, tags + 1): each tag's record, then that of all labels; -1 for none
    meetings: Array  # (entities, tags)
    scratch: Floats


@step
def apply_label(work: Workspace, events: Events, row: int) -> None:
    time, amount = events.times[row], amount_of(events, row)
    known_at = -np.inf if np.isnan(events.known_at[row]) else events.known_at[row]
    for column in range(work.places.shape[1]):
        place = work.places[row, column]
        if place < 0:
            continue
        record, work.changed[place] = work.records[place], True
        key = key_of(currency_place(record, events.currencies[row], False), bin_of(amount))
        if events.actions[row] == Action.MARK_FRAUD:
            mark(record, time, known_at, key)
        else:
            unmark(record, time, known_at, key)


@step
def apply_payment(work: Workspace, events: Events, row: int, facts: Array, read: bool) -> None:
    """Unless the facts will be `read`, those that no record depends on are skipped."""
    places, time, entities = work.places[row], events.times[row], len(facts)
    heard = last_heard(work.records[places[-1]], time) if places[-1] >= 0 else np.nan
    horizon = np.nan if np.isnan(heard) else min(time, heard + _QUIET_FEED) - events.delays[row]
    # The payment's user is the least busy of those of its entities that vouch for it.
    present = doubted = 0
    user, fewest = -1, np.inf
    for entity in range(entities):
        if places[entity] < 0:
            continue
        record = work.records[places[entity]]
        present |= 1 << entity
        if not vouches_for(record, time, amount_of(events, row)):
            doubted |= 1 << entity
        elif record.lifetime < fewest:
            user, fewest = wide(events.tokens[row, entity] >> np.uint64(16)), record.lifetime
        for tag in range(len(events.tags)):
            if tag != entity and places[tag] >= 0:
                mine = work.meetings[entity, tag]
                look_up(record, events.tokens[row, tag], mine)
                if tag < entity:
                    agree(record, mine, work.records[places[tag]], work.meetings[tag, entity])
    for entity in range(entities):
        if places[entity] >= 0:
            others = ~(1 << entity)
            facts[entity].stranger = doubted & others != 0 or present & others == 0
            _observe(work, events, row, entity, facts[entity], read)
            if read:
                read_risk(work.records[places[entity]], facts[entity], time, horizon)
    if read:
        facts[0].dated = 1
        facts[0].silence = max((time - heard) // DAY, 0.0) * DAY if not np.isnan(heard) else np.nan
        facts[0].all_frauds = _recent_frauds(work, places[-1], time, horizon)
    for tag in range(entities, len(events.tags)):
        if read:
            facts[0].value_frauds[tag] = _recent_frauds(work, places[tag], time, horizon)
            known = places[tag] >= 0
            facts[0].value_users[tag] = (
                daily_users(work.records[places[tag]], time) if known else np.nan
            )
        if places[tag] >= 0 and user >= 0 and events.actions[row] == Action.ADD:
            work.changed[places[tag]] |= add_user(work.records[places[tag]], time, user)


@step
def amount_of(events: Events, row: int) -> float:
    return 0.0 if np.isnan(events.amounts[row]) else float(events.amounts[row])


@step
def _recent_frauds(work: Workspace, place: int, time: float, horizon: float) -> float:
    if place < 0 or np.isnan(horizon):
        return np.nan
    return frauds_between(work.records[place], horizon - RISK_WINDOWS[2], np.inf, time)


@step
def _observe(
    work: Workspace, events: Events, row: int, entity: int, facts: Any, read: bool
) -> None:
    places, meetings, entities = work.places[row], work.meetings[entity], len(work.meetings)
    record, time, amount = work.records[places[entity]], events.times[row], amount_of(events, row)
    held, hour = events.actions[row] == Action.REREAD, int(np.floor(time / HOUR))
    currency, size = currency_place(record, events.currencies[row], not held), bin_of(amount)
    key = key_of(currency, size)
    facts.known = 1
    if read:
        own = find_payment(record, time, amount) if held else -1
        read_amounts(
            record, facts, time, amount, key, RING if held and own < 0 else own, work.scratch
        )
        read_hours(record, facts, time)
        read_habits(record, facts, time, size, work.scratch)
        for tag in range(len(events.tags)):
            facts.known_for[tag] = np.nan
            if tag != entity and places[tag] >= 0:
                read_meeting(record, facts, tag, events.tags[tag], meetings[tag], time)
    sides, others = work.scratch[: len(WINDOWS)], work.scratch[len(WINDOWS) :][:entities]
    read_windows(record, facts, time, amount, currency, held, sides)
    crowd, facts.strangers = read_crowd(record, time, size)
    facts.crowd = max(crowd - held, 0) if facts.stranger else 0
    for other in range(entities):
        others[other], given = 0.0, places[other] >= 0
        if other != entity:
            count_counterparts(record, facts, entity, other, meetings[other], hour, given)
            others[other] = facts.distinct[other] - given
    if held:
        return

    work.changed[places[entity]] = True
    raise_peaks(record, time, size, sides, others, facts.crowd)
    add_payment(record, time, amount, currency)
    add_amount(record, key)
    if facts.stranger:
        join_crowd(record, time, size)
    for tag in range(len(events.tags)):
        if tag != entity and places[tag] >= 0 and meetings[tag].place >= 0:
            refresh(record, tag if tag < entities else CATEGORY, meetings[tag], hour)
    for tag in range(len(events.tags)):
        if tag != entity and places[tag] >= 0:
            new = meetings[tag].place < 0 or not meetings[tag].met
            note_tag(record, events.tags, tag, new)
            if new:
                kind = tag if tag < entities else CATEGORY
                remember(record, entity, kind, events.tokens[row, tag], meetings[tag], hour)
