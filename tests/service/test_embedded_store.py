import fcntl
import os
import random
import signal
import subprocess
import sys
from contextlib import suppress

import httpx
import lmdb
import pytest

from servers import until
from service.support import (
    PATIENT,
    drained,
    logged,
    payment,
    recovered,
    score,
    score_batch,
    serving,
    unique,
)

PAGE = os.sysconf("SC_PAGESIZE")


def garbage(file, size):
    file.write(random.Random(0).randbytes(size))


def truncated(file, size):
    file.truncate(3 * PAGE)


def emptied(file, size):
    file.truncate(0)


def flipped(file, size):
    """A run of bytes near the end of every page but the two that describe the file."""
    for end in range(3 * PAGE, size + 1, PAGE):
        file.seek(end - 12)
        inverse = bytes(byte ^ 0xFF for byte in file.read(4))
        file.seek(end - 12)
        file.write(inverse)


@pytest.fixture(scope="module")
def victim(tmp_path_factory, model):
    with serving(tmp_path_factory.mktemp("victim"), model, workers=2) as started:
        yield started


def spoil(server, damage):
    data = server.folder / "state" / "data.mdb"
    with data.open("r+b") as file:
        damage(file, data.stat().st_size)


def set_aside(server):
    return len(list(server.folder.glob("state/damaged-*.mdb")))


def require_working(server, model):
    """Both workers write to one store."""
    recovered(server)
    sent = [payment(card="card-3", merchant=None) for _ in range(20)]
    before = server.entered(model, sent[0])
    assert not any(score(server, one)["degraded"] for one in sent)
    assert server.entered(model, sent[0]) - before == 20


@pytest.mark.parametrize("running", [True, False], ids=["running", "at start"])
@pytest.mark.parametrize("damage", [garbage, truncated, emptied, flipped])
def test_a_damaged_store_is_set_aside_and_rebuilt(victim, model, damage, running):
    card = unique()
    answers = score_batch(victim, sent := [payment(card=card) for _ in range(200)])
    before = set_aside(victim)
    if not running:
        victim.kill()
    spoil(victim, damage)
    if not running:
        victim.start()
        assert victim.metric("store_resets_total") == 1
    else:
        if damage is flipped:  # it may lie where nothing reads until a crash has all of it examined
            with suppress(ProcessLookupError):
                os.kill(until(victim.workers)[0], signal.SIGABRT)
        until(lambda: set_aside(victim) > before)
    until(victim.ready)
    until(lambda: not answers_degraded(victim, card))
    drained(victim)
    require_working(victim, model)
    assert set_aside(victim) == len(logged(victim, "set aside")) == before + 1
    assert victim.entered(model, sent[0]) == 200
    assert score_batch(victim, sent) == answers


def answers_degraded(server, card):
    with suppress(httpx.TransportError):  # LMDB takes a worker down with it on some damage
        return score(server, payment(card=card), dry_run=True)["degraded"]
    return True


def test_a_page_from_before_a_power_cut_is_noticed(victim, model):
    """Every value then passes its own checksum."""
    sent, before = payment(merchant=None), set_aside(victim)
    key = model.decoder.row(sent).tokens[0].to_bytes(8)
    score(victim, sent)
    earlier = stored_value(victim, key)
    score(victim, sent | {"id": unique()})
    victim.kill()
    stored_value(victim, key, earlier)
    victim.start()
    assert (set_aside(victim), victim.entered(model, sent)) == (before + 1, 2)


def stored_value(server, key, new=None):
    with (
        lmdb.open(server.state, 2**40, max_dbs=4) as env,
        env.begin(env.open_db(b"records"), write=True) as txn,
    ):
        return txn.put(key, new) if new else txn.get(key)


def test_one_flipped_bit_has_that_record_alone_made_again(victim, model):
    card, before = unique(), set_aside(victim)
    sent = [payment(card=card, amount=at + 1, time=f"2026-02-01T12:{at:02}Z") for at in range(41)]
    key = model.decoder.row(sent[0]).tokens[0].to_bytes(8)
    score_batch(victim, sent[:39])
    expected = score_batch(victim, sent[39:], dry_run=True)[-1]["score"]
    assert victim.stop() == 0
    value = bytearray(stored_value(victim, key))
    value[40] ^= 4
    stored_value(victim, key, bytes(value))
    victim.start()
    assert score(victim, sent[39])["degraded"]
    until(lambda: victim.metric("store_repairs_total") == 1)
    drained(victim)
    assert score(victim, sent[40])["score"] == expected
    assert (set_aside(victim), victim.entered(model, sent[0])) == (before, 41)


def test_a_store_deleted_while_running_is_rebuilt(victim, model):
    resets, sent = victim.metric("store_resets_total"), payment()
    score(victim, sent)
    (victim.folder / "state" / "data.mdb").unlink()
    until(lambda: victim.metric("store_resets_total") == resets + 1)
    require_working(victim, model)
    until(lambda: victim.entered(model, sent) == 1)


def test_a_killed_backup_does_not_pin_the_stores_pages(victim):
    def readers():
        with lmdb.open(str(victim.folder / "state"), readonly=True) as env:
            return env.readers()

    dying = "import lmdb, os; txn = lmdb.open('state', readonly=True).begin(); os.abort()"
    with subprocess.Popen([sys.executable, "-c", dying], cwd=victim.folder) as backup:
        assert backup.wait() == -signal.SIGABRT
    until(lambda: f" {backup.pid} " not in readers())


def test_a_crash_has_the_store_examined_and_a_sound_one_kept(victim, model):
    sent, before = payment(), set_aside(victim)
    score(victim, sent)
    earlier = len(logged(victim, "crashed"))  # damage in other tests can crash this server too
    os.kill(victim.workers()[0], signal.SIGABRT)
    assert "Aborted" in until(lambda: logged(victim, "crashed")[earlier:])[0]["trace"]
    require_working(victim, model)
    assert (set_aside(victim), victim.entered(model, sent)) == (before, 1)


def test_a_full_store_degrades_answers_and_loses_nothing(tmp_path, model):
    with serving(tmp_path, model, {"history.data_file.MOST_BYTES": 2**19} | PATIENT) as server:
        card = unique()
        assert not score(server, payment(card=card))["degraded"]
        results = score_batch(server, [payment(merchant=card) for _ in range(2000)])
        assert results[-1]["degraded"]
        assert score(server, payment(card=card))["degraded"]
        assert server.http.get("/readyz").status_code == 200
        until(lambda: server.metric("store_backlog"))
        assert server.stop() == 0
        assert logged(server, "wait in the outbox for the next start")
    with serving(tmp_path, model) as server:
        assert (set_aside(server), server.entered(model, payment(card=card))) == (0, 2)


def test_a_process_frozen_inside_a_write_holds_up_nobody(tmp_path, model):
    overrides = {"service.limits.FROZEN_SECONDS": 2}
    with serving(tmp_path, model, overrides, workers=2) as server:
        sent, (frozen, _) = payment(), server.workers()
        with (tmp_path / "state/open.lock").open() as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            assert score(server, sent)["degraded"]
            os.kill(frozen, signal.SIGSTOP)
            assert server.http.get("/healthz").is_success
            until(lambda: frozen not in server.workers() and len(server.workers()) == 2)
        recovered(server)
        assert server.entered(model, sent) == 1
        os.kill(server.workers()[0], signal.SIGSTOP)
        assert server.stop() == 1


def test_opening_writes_nothing_that_a_full_disk_could_cut_short(victim):
    turn = victim.folder / "state/open.lock"
    before = turn.stat().st_mtime_ns
    victim.kill()
    victim.start()
    assert turn.stat().st_mtime_ns == before


def test_a_receipt_under_a_damaged_key_is_reported_and_the_store_kept(victim):
    score(victim, payment())
    before = set_aside(victim)
    assert victim.stop() == 0
    assert not logged(victim, "Retry keys")
    with (
        lmdb.open(victim.state, 2**40, max_dbs=4) as env,
        env.begin(env.open_db(b"receipts"), write=True) as txn,
    ):
        key, _ = next(iter(txn.cursor()))
        txn.put(key[:-1] + bytes([key[-1] ^ 1]), txn.pop(key))
    victim.start()
    assert [event["count"] for event in logged(victim, "Retry keys")] == [1]
    assert set_aside(victim) == before
