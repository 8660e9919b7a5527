"""Rules and lists on a shared store, while it is up and while it is down."""

import pytest

from servers import Redis, until
from service.support import needs, payment, post, score, score_batch, serving, unique

POLICY = '[[rule]]\nname = "spent"\nwhen = "card.spend_1h >= 1000"\noutcome = "decline"\n'


@pytest.fixture(scope="module")
def pair(tmp_path_factory, model):
    needs("redis-server")
    folder = tmp_path_factory.mktemp("rules")
    (folder / "policy.toml").write_text(POLICY)
    files = {"journal": "journal.sqlite", "policy": "policy.toml", "shadow": "live.askance"}
    with Redis(folder) as redis, serving(folder, model, state=redis.url, **files) as server:
        yield redis, server


def test_a_refund_does_not_hide_spend(pair):
    card = unique()
    answers = score_batch(pair[1], [payment(card=card, amount=sum_) for sum_ in (600, -600, 600)])
    assert [answer["rule"] for answer in answers] == [None, None, "spent"]


def test_while_the_store_is_down_blocks_hold_and_rules_on_history_are_undecided(pair):
    redis, server = pair
    post(server, "/v1/lists", {"entity": "card", "key": "stolen", "list": "block"})
    until(lambda: score(server, payment(card="stolen"), dry_run=True)["rule"])
    undecided = server.metric("rule_undecided_total", rule="spent")
    redis.stop()
    try:
        answers = score_batch(server, [payment(card="stolen"), payment(amount=5000)])
    finally:
        redis.start()
    assert [(one["degraded"], one["rule"]) for one in answers] == [
        (True, "block list"),
        (True, None),
    ]
    assert server.metric("rule_undecided_total", rule="spent") == undecided + 2
    until(lambda: not score(server, payment(), dry_run=True)["degraded"])


def test_the_shadow_counts_a_retry_once(pair):
    server, sent = pair[1], payment()
    before = server.metric("shadow_transactions_total")
    score_batch(server, [sent, sent])
    score(server, sent)
    score(server, payment())
    until(lambda: server.metric("shadow_transactions_total") >= before + 2)
    assert server.metric("shadow_transactions_total") == before + 2


def test_errors_have_a_series_before_the_first_of_them(pair):
    text = pair[1].http.get("/metrics").text
    assert 'askance_requests_total{route="/v1/score",status="500"} 0' in text
