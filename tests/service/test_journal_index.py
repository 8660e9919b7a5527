"""The journal's index, over several segments, against a plain list of what was recorded."""

import random
import time
from contextlib import closing

import pytest
import sqlalchemy as sql

from askance.engine.live.entry_maker import EntryMaker, Payment
from askance.journal import blocks, checking, index, labels, removal, tables, writing
from askance.journal.database import Journal
from askance.journal.entries import Entries, Form
from service.support import payment

SEGMENT = 4


@pytest.fixture
def journal(tmp_path, model, new_places, monkeypatch):
    for module in (blocks, checking, index, removal, writing):
        monkeypatch.setattr(module, "SEGMENT_BLOCKS", SEGMENT)
    where = new_places().get("journal", str(tmp_path / "journal.sqlite"))
    with closing(Journal(where, model.key)) as opened:
        yield opened


@pytest.fixture
def entries(journal, model):
    """In writes of many sizes, a day apart."""
    chance, maker, recorded = random.Random(0), EntryMaker(model.schema, model.key), []
    for age, size in zip(range(9, 0, -1), (3, 700, 1, 20, 128, 1300, 5, 300, 2), strict=True):
        sent = [payment(card=f"card-{chance.randrange(400)}") for _ in range(size)]
        payments = [*map(Payment, model.decoder.rows(sent))]
        rows, _ = maker.entries(payments, time.time() - age * 86400)
        writing.record(journal, [Entries(Form(model.schema, None), rows)])
        recorded += rows
    return recorded


def require_found(journal, entries, gone=()):
    chance = random.Random(1)
    with journal.reading() as connection:
        for size in (1, 30, len(entries)):
            asked = chance.sample(entries, size)
            found = blocks.positions_of(journal, connection, blocks.id_numbers([*asked, *gone]))
            read = blocks.at(journal, connection, [at for (at,) in found.values()]).values()
            assert sorted(one.entry.key for one in read) == sorted(one.key for one in asked)
        for token in [*chance.choice(entries).tokens[:2], *(one.tokens[0] for one in gone[:3])]:
            own = [one.entry.key for one in blocks.of_entity(journal, connection, token)]
            assert own[::-1] == [one.key for one in entries if token in one.tokens]


def indexed(journal):
    """But for each segment's first bucket, where erased entries' zeros come and go."""
    number = tables.buckets.c.bucket
    with journal.reading() as connection:
        return [
            *connection.execute(tables.buckets.select().where(number % 1024 > 0).order_by(number))
        ]


def require_nothing_stale(journal):
    before = indexed(journal)
    with journal.writing() as connection:
        for segment in {bucket // 1024 for bucket, _ in before}:
            index.sort_segment(connection, segment)
    assert before
    assert indexed(journal) == before


def test_ids_and_entities_are_found_in_full_segments_and_the_last(journal, entries):
    assert len({bucket // 1024 for bucket, _ in indexed(journal)}) > 3
    require_found(journal, entries)
    assert checking.Checker(journal).step() == 0


def test_an_erased_entity_leaves_no_mark(journal, entries):
    token = entries[10].tokens[0]
    gone = [one for one in entries if token in one.tokens]
    assert removal.erase(journal, token, "") == len(gone) > 1
    require_found(journal, [one for one in entries if one not in gone], gone)
    require_nothing_stale(journal)
    assert checking.Checker(journal).step() == 0


def test_expired_blocks_leave_no_mark(journal, entries):
    assert not removal.expire(journal, 7.5 * 86400)
    require_found(journal, entries[703:], entries[:703])
    require_nothing_stale(journal)


@pytest.mark.parametrize("words", [b"", b"odd", bytes(400)])
def test_damaged_buckets_are_made_again(journal, entries, words):
    with journal.writing() as connection:
        some = tables.buckets.c.bucket.between(1024, 1100)
        connection.execute(sql.update(tables.buckets).where(some).values(words=words))
    assert checking.Checker(journal).step() == 1
    require_found(journal, entries)


def test_labels_in_several_transactions_keep_their_order(journal, entries, monkeypatch):
    monkeypatch.setattr(labels, "_AT_ONCE", 7)
    keys = blocks.id_numbers(random.Random(2).sample(entries, 30))
    given = [labels.NewLabel(key, fraud) for fraud in (True, True, False) for key in [*keys, 5]]
    statuses = ("recorded", "unchanged", "recorded")
    expected = [(status, key != 5) for status in statuses for key in [*keys, 5]]
    assert labels.add(journal, given) == expected
    with journal.reading() as connection:
        standing = labels.between(connection, 0, blocks.end_position(journal)).values()
    assert {one.key: one.fraud for one in standing} == dict.fromkeys(keys, False)


def test_the_last_block_of_a_segment_of_the_real_size_is_found(tmp_path, model):
    maker, last = EntryMaker(model.schema, model.key), tables.SEGMENT_BLOCKS - 1
    rows, _ = maker.entries([*map(Payment, model.decoder.rows([payment() for _ in range(300)]))], 1)
    with closing(Journal(str(tmp_path / "journal.sqlite"), model.key)) as journal:
        with journal.writing() as connection:
            connection.execute(tables.about.update().values(next_block=last))
        writing.record(journal, [Entries(Form(model.schema, None), rows)])
        assert indexed(journal)
        require_found(journal, rows)
        assert removal.erase(journal, rows[0].tokens[0], "") == 1
        require_found(journal, rows[1:], rows[:1])
        require_nothing_stale(journal)
