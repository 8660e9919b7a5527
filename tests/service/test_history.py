from concurrent.futures import ThreadPoolExecutor

import pytest

import askance
from servers import StartError, until
from service.support import (
    PATIENT,
    as_json,
    logged,
    payment,
    problem,
    score,
    score_batch,
    serving,
    swap,
    unique,
    without,
)


def test_a_replayed_file_scores_as_the_file_does(tmp_path, model, later, state):
    rows, expected = as_json(later), model.score(later)
    with serving(tmp_path, model, workers=2, state=state) as server:
        answers = [score(server, row) for row in rows[:60]] + score_batch(server, rows[60:700])
        assert server.stop() == 0
        server.start()
        answers += score_batch(server, rows[700:1500])
        answers += [score(server, row) for row in rows[1500:1540]]
        server.kill()
        server.start()
        answers += score_batch(server, rows[1540:])
        assert score_batch(server, rows) == answers
    for name in ("score", "p_value", "flagged"):
        assert [answer[name] for answer in answers] == expected[name].to_list()


@pytest.mark.parametrize("by_header", [False, True])
def test_a_retry_counts_once_and_is_answered_alike(stored, model, by_header):
    card, dropped = unique(), ["id", "time"] if by_header else ["time"]
    a, b = (without(payment(card=card, amount=amount), *dropped) for amount in (10, 900))
    key_a, key_b = (unique(), unique()) if by_header else (None, None)
    first = score(stored, a, key_a)
    score(stored, b, key_b)
    assert score(stored, a, key_a) == first
    assert stored.entered(model, a) == 2


def test_retries_at_once_on_two_workers(stored, model):
    card = unique()
    sent = [payment(card=card) for _ in range(10)]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda at: score(stored, sent[at // 8]), range(80)))
    assert answers == [answers[at // 8 * 8] for at in range(80)]
    assert stored.entered(model, sent[0]) == 10


def test_retries_within_and_of_batches(stored, model):
    card = unique()
    a, b = payment(card=card), payment(card=card)
    results = score_batch(stored, [a, b, a, a | {"amount": 1}])
    assert results[0] == results[2] == score(stored, a)
    assert results[3]["error"]["status"] == 422
    nameless, key = [without(a, "id")] * 200, unique()
    assert score_batch(stored, nameless, key) == score_batch(stored, nameless, key)
    assert stored.entered(model, a) == 202


@pytest.mark.parametrize("field", ["id", "Idempotency-Key"])
def test_a_key_reused_with_other_values_is_refused(stored, model, field):
    sent, key = (payment(), "") if field == "id" else (without(payment(), "id"), unique())
    score(stored, sent, key)
    other = stored.http.post(
        "/v1/score", json=sent | {"amount": 26}, headers={"Idempotency-Key": key}
    )
    assert problem(other, 422)["errors"][0]["field"] == field
    score(stored, sent | {"not a field": 1, "amount": "25"}, key)
    assert stored.entered(model, sent) == 1


def test_identical_payments_without_ids_all_count(stored, model):
    sent = without(payment(), "id")
    score(stored, sent)
    score_batch(stored, [sent] * 3)
    assert stored.entered(model, sent) == 4


def test_a_dry_run_reads_history_and_leaves_no_trace(stored, model):
    sent = payment()
    score(stored, payment(card=sent["card"]))
    counted = stored.metric("transactions_total")
    score_batch(stored, [sent | {"amount": 1}] * 3, dry_run=True)
    dry = score(stored, sent, dryRun=True)
    assert (stored.entered(model, sent), stored.metric("transactions_total")) == (1, counted)
    assert score(stored, sent) | {"decision_id": None} == dry


def test_a_dry_run_is_answered_as_the_real_request_is(stored):
    recorded = payment()
    first, new = score(stored, recorded), payment(card=recorded["card"])
    burst = [payment(card=recorded["card"]) for _ in range(300)]
    rows = [recorded, new, new, *burst, new, new | {"amount": 1}]
    dry = score_batch(stored, rows, dry_run=True)
    assert dry[0] == first | {"decision_id": None}
    real = score_batch(stored, rows)
    assert dry[:-1] == [answer | {"decision_id": None} for answer in real[:-1]]
    assert dry[-1] == real[-1]


def test_dry_runs_at_once_do_not_meet(stored):
    sent = without(payment(), "id")
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda _: score(stored, sent, dry_run=True), range(200)))
    assert answers == [score(stored, sent) | {"decision_id": None}] * 200


def test_retries_are_not_new_traffic(stored):
    names = ["transactions_total", "flagged_total", "retries_total"]
    sent, before = payment(amount=1e6), [stored.metric(name) for name in names]
    score_batch(stored, [sent] * 300)
    added = [stored.metric(name) - was for name, was in zip(names, before, strict=True)]
    assert added == [1, 1, 299]


def test_every_key_that_a_payment_came_with_is_remembered(stored, model):
    sent, key = payment(), unique()
    score(stored, sent, unique())
    score(stored, sent, key)
    assert "error" in score_batch(stored, [payment(card=sent["card"])], key)[0]
    assert stored.entered(model, sent) == 1


def test_a_placeholder_is_no_id(stored, model):
    sent = payment(id="N/A")
    answers = score_batch(stored, [sent, sent, sent | {"amount": 1}])
    assert [answer["id"] for answer in answers] == ["N/A"] * 3
    assert stored.entered(model, sent) == 3


def test_a_wrong_clock_does_not_wreck_a_cards_history(stored):
    def after(*times):
        alone = {"card": unique(), "merchant": None}
        return score_batch(stored, [payment(time=time, **alone) for time in times])[-1]

    burst = [f"2026-02-01T12:00:{second:02}Z" for second in range(8)]
    misdated = after(*burst[:4], "2099-01-01T00:00:00Z", *burst[4:])
    assert misdated["flagged"]
    assert misdated["reasons"][0] == after(*burst)["reasons"][0]


def test_absurd_amounts_leave_a_card_scorable(server):
    alone = {"card": unique(), "merchant": None}
    amounts = [1e308, 1e308, -1e308, 1e308, 25]
    for answer in score_batch(server, [payment(amount=amount, **alone) for amount in amounts]):
        total = answer["baseline"] + sum(answer["attributions"].values())
        assert 0 <= answer["score"] == pytest.approx(total)


@pytest.mark.parametrize("card", [None, " ", "guest"])
def test_placeholder_cards_have_no_history(stored, card):
    results = score_batch(stored, [payment(card=card, merchant="unknown") for _ in range(20)])
    assert len({result["score"] for result in results}) == 1


def test_one_instant_scores_alike_however_it_is_written(server):
    times = ["2026-02-01T12:00:00Z", "2026-02-01T07:00-05:00", "2026-02-01 12:00", 1769947200000]
    sent = payment(card="card-1")
    assert len({score(server, sent | {"time": at}, dry_run=True)["score"] for at in times}) == 1


def test_receipts_expire_and_records_stay(tmp_path, model, state):
    overrides = {"history.store.RECEIPT_SECONDS": 2, "history.store.SWEEP_SECONDS": 1, **PATIENT}
    with serving(tmp_path, model, overrides, state=state) as server:
        sent = payment()
        score(server, sent)
        assert server.metric("store_retry_window_seconds") == 2
        until(lambda: not replayed(server.http.post("/v1/score?dry_run=true", json=sent)))
        assert server.entered(model, sent) == 1


def replayed(response):
    assert response.status_code == 200
    return response.headers.get("Idempotent-Replayed") == "true"


def test_only_a_retry_is_marked_as_one(stored):
    a, b = payment(), payment()
    first, again = (stored.http.post("/v1/score", json=a) for _ in range(2))
    assert (replayed(first), replayed(again), again.content) == (False, True, first.content)
    assert [replayed(stored.http.post("/v1/score/batch", json=[a, b])) for _ in range(2)] == [
        False,
        True,
    ]


@pytest.mark.parametrize("first", [1, 3, 200])
def test_a_header_is_refused_on_a_batch_of_another_length(stored, model, first):
    card, key = unique(), unique()
    rows = [without(payment(card=card), "id") for _ in range(first + 2)]
    score_batch(stored, rows[:first], key)
    for other in (rows, rows[:2]):
        refused = stored.http.post("/v1/score/batch", json=other, headers={"Idempotency-Key": key})
        assert "another length" in problem(refused, 422)["detail"]
    assert stored.entered(model, rows[0]) == first


def test_a_conflict_in_a_tensor_request_records_none_of_it(stored, model):
    earlier = payment()
    score(stored, earlier)
    rows = [*(payment(card=earlier["card"]) for _ in range(200)), earlier | {"amount": 1}]
    tensors = [{"name": n, "shape": [len(rows)], "data": [row[n] for row in rows]} for n in earlier]
    refused = stored.http.post("/v2/models/live/infer", json={"inputs": tensors})
    assert (refused.status_code, refused.json()["error"][:8]) == (400, "row 200:")
    assert stored.entered(model, earlier) == 1


def test_training_rows_sent_again_count_once(stored, model, past):
    rows = as_json(past.tail(300))
    before = [stored.entered(model, row) for row in rows[-20:]]
    answers = score_batch(stored, rows)
    assert [stored.entered(model, row) for row in rows[-20:]] == before
    assert sum(answer["flagged"] for answer in answers) < 30


def test_history_outlives_models_that_fit_and_refuses_others(
    tmp_path, model, retrained, misfit, state
):
    sent = payment()
    with serving(tmp_path, model, state=state) as server:
        first = score(server, sent)
        swap(server, retrained)
        assert score(server, sent) == first
        assert score(server, payment(card=sent["card"]))["model"] == retrained.version
        swap(server, model)
        assert score(server, sent) == first
        assert server.entered(model, sent) == 2

        misfit.save(server.model)
        assert "entities" in until(lambda: logged(server, "refused"))[0]["cause"]
        assert score(server, sent) == first
        server.kill()
        with pytest.raises(StartError, match="entities card, merchant, but this model has card;"):
            server.start()
        assert "Traceback" not in server.log


def test_a_model_without_the_id_is_not_swapped_in(tmp_path, model, past):
    with serving(tmp_path, model) as server:
        askance.train(past.drop("id"), entity=["card", "merchant"]).save(server.model)
        assert "without --id" in until(lambda: logged(server, "refused"))[0]["cause"]
        assert score(server, payment())["model"] == model.version


def test_a_wrong_secret_is_refused(tmp_path, model):
    server = serving(tmp_path, model, environment={"ASKANCE_SECRET": "another"})
    with pytest.raises(StartError, match=r"^Error: the secret in ASKANCE_SECRET is not"), server:
        pass
