import json

import pytest

from service.support import payment, problem, score, score_batch, unique, without

PLANTED = "4111111111111111"


def test_an_answer_is_the_models_own(server, model):
    sent = payment(amount=90_000.0, merchant=unique())
    answer = score(server, sent)
    assert answer == model.score_one(sent) | {"decision_id": sent["id"]}
    assert answer["flagged"]
    assert answer["reasons"][0]["field"] == "amount"
    assert (answer["id"], answer["model"]) == (sent["id"], model.version)


def test_keys_bind_by_name_and_extra_ones_are_ignored(server):
    sent = payment()
    shuffled = {"note": {"a": [1]}, **dict(reversed(sent.items())), "amount": "25.00"}
    assert score(server, shuffled, dry_run=True) == score(server, sent, dry_run=True)


def test_null_and_absent_fields_are_listed(server):
    answer = score(server, without(payment(country=None), "category"))
    assert answer["missing"] == ["category", "country"]


def test_no_content_type_is_needed(server):
    assert server.http.post("/v1/score", content=json.dumps(payment())).status_code == 200


@pytest.mark.parametrize("identity", [7, 2**64, -(10**30), 1.5, True, "é"])
def test_an_id_comes_back_as_it_was_sent(server, identity):
    sent = payment(id=identity)
    assert score(server, sent, dry_run=True)["id"] == identity
    good, bad = score_batch(server, [sent, {}], dry_run=True)
    assert (good["id"], bad["error"]["status"]) == (identity, 422)


@pytest.mark.parametrize(
    "amount", ["NaN", "1e999", "-Infinity", "true", "null", "[1]", f'"{PLANTED}x"', "9" * 400]
)
def test_an_amount_that_is_no_number_is_named_and_not_echoed(server, amount):
    body = json.dumps(payment(card=PLANTED)).replace("25.0", amount)
    response = server.http.post("/v1/score", content=body)
    assert [error["field"] for error in problem(response, 422)["errors"]] == ["amount"]
    assert PLANTED not in response.text + server.log


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/v1/score", "", 400),
        ("/v1/score", f'{{"card": "{PLANTED}', 400),
        ("/v1/score", b'{"card": "\xff"}', 400),
        ("/v1/score", '{"card": "\\ud800"}', 400),
        ("/v1/score", f"[{PLANTED}]", 422),
        ("/v1/score", f'{{"amount": {PLANTED}}}', 422),
        ("/v1/score", json.dumps(payment(time=f"at {PLANTED}")), 422),
        ("/v1/score", json.dumps(payment(card=PLANTED * 300)), 422),
        ("/v1/score", json.dumps(payment(card={PLANTED: 1})), 422),
        (f"/v1/score?dry_run={PLANTED}", json.dumps(payment()), 422),
        ("/v1/score/batch", f'{{"card": {PLANTED}}}', 422),
        ("/v1/score/batch", f"[{PLANTED}],[1]", 400),
        ("/v1/score/batch", f"[{f'{PLANTED},' * 128}]", 400),
        (f"/v1/{PLANTED}", "{}", 404),
        ("/v1/model", "{}", 405),
    ],
    ids=lambda value: str(value)[:16],
)
def test_refusals_are_problem_details_without_values(server, path, body, status):
    response = server.http.post(path, content=body)
    problem(response, status)
    assert PLANTED not in response.text + server.log + server.http.get("/metrics").text


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Content-Encoding": "gzip"}, 415),
        ({"Idempotency-Key": "k" * 256}, 400),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_headers_that_are_refused(server, headers, status):
    problem(server.http.post("/v1/score", json=payment(), headers=headers), status)


def test_scoring_needs_post(server):
    response = server.http.get("/v1/score")
    problem(response, 405)
    assert response.headers["allow"] == "POST"


def test_a_batch_keeps_its_order_around_bad_rows(server):
    awkward = 'a,"]},[{\\'
    rows = [7 if at % 50 == 0 else payment(note=[awkward, {"a": awkward}]) for at in range(300)]
    results = score_batch(server, rows, dry_run=True)
    found = [result.get("id") or result["error"]["status"] for result in results]
    assert found == [422 if row == 7 else row["id"] for row in rows]
    assert score_batch(server, []) == []


def test_a_batch_that_ends_malformed_records_nothing(server, model):
    card = unique()
    body = json.dumps([payment(card=card) for _ in range(300)])[:-1] + ", oops]"
    problem(server.http.post("/v1/score/batch", content=body), 400)
    assert server.entered(model, payment(card=card)) == 0


@pytest.mark.parametrize("which", ["server", "numeric_server"])
def test_the_documented_examples_work(request, which):
    server = request.getfixturevalue(which)
    described, api = server.http.get("/v1/model").json(), server.http.get("/openapi.json").json()
    answer, schemas = score(server, described["example"]), api["components"]["schemas"]
    assert answer["model"] == described["version"]
    assert set(answer) == set(schemas["Answer"]["properties"])
    assert set(answer["attributions"]) <= set(schemas["Transaction"]["properties"])
    for path in ("/v1/score", "/v1/score/batch"):
        shown = api["paths"][path]["post"]["requestBody"]["content"]["application/json"]
        assert '"p_value"' in server.http.post(path, json=shown["example"]).text
    assert "/openapi.json" in server.http.get("/docs").text


@pytest.mark.parametrize("path", ["/healthz", "/readyz"])
def test_health(server, path):
    assert server.http.get(path).json() == {"status": "ok"}
    assert server.http.head(path).status_code == 200
