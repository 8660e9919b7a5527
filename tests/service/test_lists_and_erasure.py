"""Rules, lists, lookup and forgetting, on both kinds of journal."""

import os
import signal

import polars as pl
import pytest

import askance
from servers import until
from service.support import (
    as_json,
    drained,
    logged,
    payment,
    post,
    problem,
    recorded,
    score,
    score_batch,
    serving,
    unique,
)

POLICY = """
[[rule]]
name = "busy"
when = "card.count_24h >= 4 and country != 'IE'"
outcome = "decline"

[[rule]]
name = 'a "small" one'
when = "amount < 10"
outcome = "review"
trial = true
"""


def rules_everywhere(server, card):
    return {score(server, payment(card=card, amount=1e6), dry_run=True)["rule"] for _ in range(12)}


def test_lists_reach_every_worker_and_outlast_a_restart(journaled):
    blocked, allowed = unique(), unique()
    with askance.Client(journaled.url, timeout=60) as client:
        client.set_list("card", blocked, "block")
        client.set_list("CARD", allowed, "allow", until="2099-01-01T00:00:00Z")
        until(lambda: rules_everywhere(journaled, allowed) == {"allow list"})
        journaled.kill()
        journaled.start()
        answers = score_batch(journaled, [payment(card=c, amount=1e6) for c in (blocked, allowed)])
        assert [(one["outcome"], one["flagged"]) for one in answers] == [
            ("decline", True),
            ("approve", True),
        ]
        drained(journaled)
        found = client.lookup("card", allowed)
        assert (found["list"], found["until"]) == ("allow", "2099-01-01T00:00:00Z")
        assert [one["id"] for one in found["decisions"]] == [answers[1]["id"]]
        assert found["history"]["card.count"] == 1
        client.set_list("card", blocked, None)
        until(lambda: rules_everywhere(journaled, blocked) == {None})
        changes = client.lookup("card", blocked)["list_changes"]
    assert [(change["list"], change["by"]) for change in changes] == [
        (None, "local"),
        ("block", "local"),
    ]


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"entity": "device"}, "entity"),
        ({"key": "guest"}, "key"),
        ({"key": None}, "key"),
        ({"list": "deny"}, "list"),
        ({"until": "2001-01-01"}, "until"),
    ],
)
def test_a_bad_listing_is_refused_with_all_beside_it(server, change, field):
    good = {"entity": "card", "key": unique(), "list": "block"}
    refused = problem(server.http.post("/v1/lists", json=[good, good | change]), 422)
    assert (refused["errors"][0]["field"], refused["detail"][:6]) == (field, "row 1:")
    assert post(server, "/v1/entities/lookup", good)["list"] is None


def test_a_policy_decides_as_its_backtest_and_reloads(tmp_path, model, retrained, later):
    (path := tmp_path / "policy.toml").write_text(POLICY)
    expected = model.score(later, policy=path)
    with serving(tmp_path, model, policy=path) as server:
        answers = score_batch(server, as_json(later))
        for name in ("outcome", "rule"):
            assert [answer[name] for answer in answers] == expected[name].to_list()
        declined, small = (
            (expected["outcome"] == "decline").sum(),
            later.filter(pl.col("amount") < 10),
        )
        assert server.metric("outcomes_total", outcome="decline") == declined > 0
        assert server.metric("rule_decisions_total") == declined
        assert server.metric("rule_hits_total", rule='a "small" one') == len(small)
        found, version = (
            recorded(server, small["id"][0]),
            server.http.get("/v1/model").json()["policy"],
        )
        assert (found["policy"], found["rules_held"][-1]) == (version, 'a "small" one')

        (whole := tmp_path / "next.toml").write_text(POLICY.replace("amount", "amuont"))
        whole.replace(path)  # caught half written, it would be refused for being empty
        assert "amount" in until(lambda: logged(server, "policy file was refused"))[0]["cause"]
        retrained.save(server.model)  # which has no country
        assert "country" in until(lambda: logged(server, "model file was refused"))[0]["cause"]
        assert server.http.get("/v1/model").json()["policy"] == version

        path.write_text("[[rule]]\nname = 'all'\nwhen = 'amount > 0'\noutcome = 'review'")
        until(lambda: score(server, payment())["model"] == retrained.version)
        assert score(server, payment())["rule"] == "all"


@pytest.mark.parametrize("how", ["route", "command"])
def test_a_forgotten_entity_comes_back_from_nowhere(tmp_path, model, past, later, new_places, how):
    card = later["card"].mode().min()
    own, rows = later.filter(card=card), as_json(later)
    later.write_parquet(tmp_path / "later.parquet")
    entity = {"entity": "card", "key": card}

    def looks_new():
        known, stranger = (
            score(server, as_json(own)[-1] | {"id": None, "card": key}, dry_run=True)
            for key in (card, unique())
        )
        return known == stranger

    with serving(tmp_path, model, **new_places()) as server:
        score_batch(server, rows[:1000])
        post(server, "/v1/lists", entity | {"list": "block"})
        post(server, "/v1/labels", {"id": own["id"][0], "label": True})
        drained(server)
        assert not looks_new()
        os.kill(writer := server.children("writer")[0], signal.SIGSTOP)
        score_batch(server, rows[1000:1500])  # these stay in the outbox
        os.kill(writer, signal.SIGKILL)
        for _ in range(2):
            if how == "route":
                post(server, "/v1/entities/forget", entity)
            else:
                assert server.run("forget", "--entity", "card", keys=f"{card}\n").returncode == 0
        until(looks_new)
        assert "erased since" in server.run("backfill", "later.parquet").stderr
        drained(server)
        if "://" not in server.state:
            server.kill()
            (tmp_path / "state/data.mdb").unlink()
            server.start()
        assert looks_new()
        found = post(server, "/v1/entities/lookup", entity)
        assert (found["list"], found["list_changes"], found["decisions"]) == (None, [], [])
        problem(server.http.get(f"/v1/decisions/{own['id'][0]}"), 404)
        server.run("export", "--out", "all.parquet")
        exported = pl.read_parquet(tmp_path / "all.parquet")["decision_id"]
        assert exported.to_list() == later[:1500].filter(pl.col("card") != card)["id"].to_list()
        assert recorded(server, score(server, payment(card=card))["id"])


def test_forget_takes_no_key_as_an_argument(server):
    done = server.run("forget", "--entity", "card", "4111111111111111")
    assert (done.returncode, "standard input" in done.stderr, "4111" in done.stderr) == (
        1,
        True,
        False,
    )
