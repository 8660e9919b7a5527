import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from select import select
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Event, Thread

import pytest

import askance
from servers import HOST, Process, Redis, StartError, until
from service.support import (
    PATIENT,
    connect,
    drained,
    frozen,
    logged,
    needs,
    payment,
    recovered,
    score,
    score_batch,
    serving,
    swap,
    unique,
    without,
)


@pytest.fixture(scope="module")
def pair(tmp_path_factory, model):
    needs("redis-server")
    folder, overrides = (
        tmp_path_factory.mktemp("outages"),
        PATIENT | {"history.guarded.DEADLINE": 3},
    )
    with (
        Redis(folder, password="hun/ter2") as redis,
        serving(folder, model, overrides, state=redis.url) as server,
    ):
        yield redis, server


@contextmanager
def stopped(redis):
    redis.stop()
    yield
    redis.start()


@contextmanager
def full(redis):
    redis.call("CONFIG", "SET", "maxmemory", 1)
    yield
    redis.call("CONFIG", "SET", "maxmemory", 0)


@pytest.mark.parametrize("outage", [stopped, frozen, full])
def test_an_outage_degrades_answers_and_is_caught_up_once(pair, model, outage):
    (redis, server), card = pair, unique()
    before, *during = (payment(card=card) for _ in range(6))
    degraded = server.metric("degraded_total")
    assert not (first := score(server, before))["degraded"]
    with outage(redis):
        answers = [score(server, one) for one in [without(before, "id"), before, *during, *during]]
        answers += score_batch(server, [without(before, "id")] * 300)
        assert score(server, payment(card=card), dry_run=True)["degraded"]
        assert server.http.get("/readyz").status_code == 200
        assert answers[2:7] == answers[7:12]
        until(lambda: server.metric("store_backlog") == len(answers))
    assert all(answer["degraded"] for answer in answers)
    recovered(server)
    assert (score(server, before), score(server, during[0])) == (first, answers[2])
    assert not score(server, payment())["degraded"]
    assert server.entered(model, before) == 1 + 1 + 5 + 300
    assert server.metric("degraded_total") - degraded == len(answers) - 5
    assert "ter2" not in server.log


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_an_outages_payments_survive_the_service(pair, model, ending):
    (redis, server), card = pair, unique()
    sent = [payment(card=card) for _ in range(40)]
    with stopped(redis):
        answers = score_batch(server, sent)
        assert not getattr(server, ending)()
    server.start()
    assert server.entered(model, sent[0]) == 40
    assert score_batch(server, sent) == answers


def test_a_change_whose_reply_was_lost_is_not_made_twice(tmp_path, redis, model):
    lost, armed = [], Event()

    class Relay(BaseRequestHandler):
        """It hangs up on the first change, once Redis has made it."""

        def handle(self):
            with connect(redis) as upstream, suppress(OSError):
                other, changing = {self.request: upstream, upstream: self.request}, False
                while data := (source := select(other, [], [])[0][0]).recv(2**16):
                    if changing and source is upstream and not lost:
                        lost.append(data)
                        return
                    changing |= b"EVAL" in data and b"HMGET" in data and armed.is_set()
                    other[source].sendall(data)

    sent = without(payment(), "id")
    with ThreadingTCPServer((HOST, 0), Relay) as relay, ExitStack() as stack:
        Thread(target=relay.serve_forever).start()
        stack.callback(relay.shutdown)
        state = redis.url.replace(f":{redis.port}", f":{relay.server_address[1]}")
        server = stack.enter_context(serving(tmp_path, model, state=state))
        armed.set()
        assert (first := score(server, sent, "key"))["degraded"]
        recovered(server)
        server.kill()  # so that the store, and not the worker, remembers the answer
        server.start()
        assert score(server, sent, "key") == first
        assert (len(lost), server.entered(model, sent)) == (1, 1)


def test_an_emptied_server_is_reported_and_damaged_records_replaced(pair, model):
    (redis, server), sent = pair, payment(merchant=None)
    redis.call("FLUSHALL")
    until(lambda: server.metric("store_resets_total") == 1)
    recovered(server)
    score(server, sent)
    redis.call(
        "HSET", "askance:history", b"e" + model.decoder.row(sent).tokens[0].to_bytes(8), "junk"
    )
    assert score(server, sent | {"id": unique()})["degraded"]
    until(lambda: server.metric("store_repairs_total") == 1)
    recovered(server)
    assert not score(server, sent | {"id": unique()})["degraded"]
    assert server.entered(model, sent) == 2


def test_an_older_snapshot_is_noticed_and_repaired_from_the_journal(tmp_path, redis, model):
    card = unique()
    with serving(tmp_path, model, state=redis.url, journal=tmp_path / "j.sqlite") as server:
        score_batch(server, [payment(card=card) for _ in range(5)])
        redis.call("SAVE")
        answers = score_batch(server, sent := [payment(card=card) for _ in range(30)])
        drained(server)
        redis.kill()
        redis.start()
        until(lambda: server.metric("store_resets_total") == 1)
        recovered(server)
        assert server.entered(model, sent[0]) == 35
        assert score_batch(server, sent) == answers


def test_an_evicting_server_is_named_and_a_full_one_shortens_the_retry_window(
    tmp_path, redis, model
):
    redis.call("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
    with serving(tmp_path, model, state=redis.url) as server:
        assert logged(server, "may evict")[0]["policy"] == "allkeys-lru"
        assert server.metric("store_retry_window_seconds") == 86400
        redis.call("CONFIG", "SET", "maxmemory-policy", "noeviction")
        redis.call(
            "CONFIG", "SET", "maxmemory", int(redis.call("INFO", "memory")["used_memory"] * 1.05)
        )
        until(lambda: server.metric("store_retry_window_seconds") < 86400)


def test_catching_up_across_a_change_of_fields(tmp_path, redis, categorical, past):
    narrower = askance.train(past.select("id", "amount", "country"), id="id", amount="amount")
    redis.stop()
    with serving(tmp_path, categorical, state=redis.url) as server:
        sent = [payment(), payment()]
        assert not score(server, sent[0])["degraded"]
        swap(server, narrower)
        score(server, sent[1])
        redis.start()
        recovered(server)
        score_batch(server, sent)
        assert server.metric("retries_total") == 2


def test_two_replicas_lose_no_update_of_one_card(tmp_path_factory, redis, model):
    card = unique()
    with (
        serving(tmp_path_factory.mktemp("a"), model, state=redis.url) as a,
        serving(tmp_path_factory.mktemp("b"), model, state=redis.url) as b,
        ThreadPoolExecutor(8) as pool,
    ):
        batches = [[payment(card=card) for _ in range(1 + at % 7 * 20)] for at in range(140)]
        results = pool.map(score_batch, [a, b] * 70, batches)
        assert not any(answer["degraded"] for answers in results for answer in answers)
        assert a.entered(model, payment(card=card)) == sum(map(len, batches))


@pytest.mark.parametrize(
    ("options", "change", "cause"),
    [
        ((), lambda url: url.replace("ter2", "ter3"), "refused the password"),
        ((), lambda url: url + "/99", "no database of the number"),
        (("--cluster-enabled", "yes", "--cluster-port", 0), str, "cluster mode"),
    ],
)
def test_a_fault_of_configuration_stops_the_start(tmp_path, model, options, change, cause):
    needs("redis-server")
    with closing(Process(tmp_path)) as spare:
        options = [spare.port if option == 0 else option for option in options]
    with Redis(tmp_path, *options, password="hun/ter2") as redis:
        server = serving(tmp_path, model, state=change(redis.url))
        with pytest.raises(StartError, match=cause) as caught, server:
            pass
    assert not re.search("hun|ter[23]", str(caught.value))
