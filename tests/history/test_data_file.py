import asyncio
import os
import random
import re
import resource
from contextlib import contextmanager

import lmdb
import pytest

from askance.history import data_file
from askance.history.embedded import EmbeddedStore
from askance.history.store import StoreUnavailableError, Tables, identity_of, read


@contextmanager
def opened(folder):
    store = EmbeddedStore(folder, identity_of("key", ["card"]), None, journaled=True)
    asyncio.run(store.open(repair=True))
    try:
        yield store
    finally:
        asyncio.run(store.close())


def put(store, records):
    asyncio.run(store.transact(Tables([*records], [], []), lambda _: Tables(records, {}, {})))


def some_records(chance, count):
    return {
        chance.randrange(3000).to_bytes(8): chance.randbytes(chance.randrange(1, 4200))
        for _ in range(count)
    }


def test_every_page_has_its_room_on_disk_before_it_is_written(tmp_path):
    chance, expected = random.Random(0), {}
    with opened(tmp_path) as store:
        for _ in range(200):
            put(store, records := some_records(chance, chance.choice([1, 2, 30, 400])))
            expected |= records
        status = (tmp_path / "data.mdb").stat()
        assert status.st_size < 2**26
        assert status.st_blocks * 512 >= status.st_size or not hasattr(os, "posix_fallocate")
        assert asyncio.run(read(store, Tables([*expected], [], []))).records == [*expected.values()]
    assert store.examine()


def test_a_write_that_finds_no_room_is_refused_whole(tmp_path):
    chance, limits = random.Random(1), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**22, limits[1]))
    try:
        with opened(tmp_path) as store:
            put(store, first := some_records(chance, 5))
            with pytest.raises(StoreUnavailableError, match="too large"):
                put(store, dict.fromkeys(first, b"later") | some_records(chance, 1000))
            found = asyncio.run(read(store, Tables([*first], [], [])))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert found.records == [*first.values()]
    assert store.examine()


def test_a_file_left_stretched_by_a_killed_process_is_cut_back(tmp_path):
    with opened(tmp_path) as store:
        put(store, records := some_records(random.Random(2), 50))
    os.truncate(tmp_path / "data.mdb", data_file.MOST_BYTES)
    with opened(tmp_path) as store:
        assert (tmp_path / "data.mdb").stat().st_size < 2**22
        assert asyncio.run(read(store, Tables([*records], [], []))).records == [*records.values()]


@pytest.mark.skipif(not hasattr(os, "posix_fallocate"), reason="nothing is written through memory")
def test_holes_in_a_copy_are_filled(tmp_path):
    with opened(tmp_path) as store:
        put(store, some_records(random.Random(3), 50))
    os.truncate(tmp_path / "data.mdb", 2**25)
    with opened(tmp_path):
        assert (tmp_path / "data.mdb").stat().st_blocks * 512 >= 2**25


def test_a_backup_copied_over_the_open_file_is_noticed(tmp_path):
    chance, backup = random.Random(4), tmp_path / "backup"
    backup.mkdir()
    with opened(tmp_path) as store:
        put(store, some_records(chance, 50))
    with lmdb.open(str(tmp_path), readonly=True, max_dbs=4) as env:
        env.copy(str(backup), compact=True)
    with opened(tmp_path) as store:
        put(store, some_records(chance, 50))
        (tmp_path / "data.mdb").write_bytes((backup / "data.mdb").read_bytes())
        with pytest.raises(StoreUnavailableError, match="damaged"):
            put(store, some_records(chance, 1))


def test_a_sweep_ends_although_the_count_of_records_is_damaged(tmp_path):
    with opened(tmp_path) as store:
        put(store, some_records(random.Random(5), 50))
        with (tmp_path / "data.mdb").open("r+b") as file:
            for name in re.finditer(b"records", file.read()):
                file.seek(name.end() + 36)  # the high half of the table's count, in LMDB's MDB_db
                file.write(b"\xff\xff\xff\x0f")
        asyncio.run(asyncio.wait_for(store.maintain(sweep=True), 60))
        assert store._env.begin().stat(store._tables.records)["entries"] > 2**50
