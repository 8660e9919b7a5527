import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import polars as pl
import pytest

from askance import Client, train
from consoles import Console
from review.support import hidden, text_of
from servers import StartError, until
from service.support import payment, post, recorded, score_batch, serving, unique


def judge(site, shown, verdict, **headers):
    form = hidden(shown.text) | {"verdict": verdict}
    return site.http.post("/verdict", data=form, headers=headers, follow_redirects=True)


def test_card_tests_on_fresh_cards_are_one_case_without_the_merchants_regulars(site):
    shop = site.known_shop()
    tests = [payment(merchant=shop, amount=1 + at % 7 / 10) for at in range(300)]
    flagged = [answer["flagged"] for answer in site.send(tests, seconds_apart=5)]
    assert sum(flagged) > 250
    regular = payment(card=site.known_card(), merchant=shop, amount=9000.0)
    assert site.send([regular])[0]["flagged"]

    shown = site.find(shop)
    assert f"{sum(flagged)} open flags from newcomers" in text_of(shown)
    judge(site, shown, "case fraud")
    assert site.labels([*tests[::30], regular]) == [one or None for one in flagged[::30]] + [None]
    assert f"{sum(flagged)} known frauds" in text_of(site.find(regular["id"]))


@pytest.mark.parametrize("known", [True, False])
def test_a_stolen_card_at_several_merchants_is_one_case(site, known):
    stolen = site.theft(4, card=None if known else unique())
    pages = [site.find(one["id"]) for one in stolen]
    assert len({shown.url.path for shown in pages}) == 1
    assert "4 open flags, about 16,600 at risk" in text_of(pages[0])


def test_the_queue_is_counted_ordered_and_paged_to_its_last_case(site):
    site.send([payment(card=site.known_card(), amount=2000.0 + 70 * at) for at in range(60)])
    with Client(site.service.url, timeout=60, trust_env=False) as client:
        waiting = [
            one
            for one in client.decisions(labelled=False)
            if one["flagged"] or one["outcome"] != "approve"
        ]
    links, money, path = [], [], "/"
    while path:
        html = site.http.get(path).text
        links += re.findall(r'class="row-link" href="([^"]*)"', html)
        money += [float(one.replace(",", "")) for one in re.findall(r'money">([^<]*)', html)]
        path = next(iter(re.findall(r'href="([^"]*)" rel="next"', html)), None)
    assert len(set(links)) == len(links) >= 60
    assert f"{len(links)} cases with {len(waiting)} open flags" in text_of(site.http.get("/"))
    assert money == sorted(money, reverse=True)
    exact = sum(one["transaction"]["amount"] for one in waiting if one["outcome"] != "decline")
    assert sum(money) == pytest.approx(exact, rel=0.005)
    large = sum(one >= 5000 for one in money)
    assert f" {large} cases with" in text_of(site.http.get("/?least=5000"))
    for at in (0, 24, -1):
        assert judge(site, site.http.get(links[at]), "skip").url.path == links[at + 1]
    for order in ("size", "newest", "oldest"):
        html = site.http.get("/", params={"order": order}).text
        _, second, third, *_ = re.findall(r'class="row-link" href="([^"]*)"', html)
        form = hidden(site.http.get(second).text) | {"verdict": "skip"}
        assert site.http.post(f"/verdict?order={order}", data=form).headers["location"] == third


def test_a_flag_that_arrives_while_the_reviewer_looks_stays_open(site):
    seen = site.theft(2)
    shown = site.find(seen[0]["card"])
    later = site.theft(1, card=seen[0]["card"])
    assert "1 flag joined this case" in text_of(judge(site, shown, "case genuine"))
    assert site.labels(seen + later) == [False, False, None]


def test_undo_brings_back_the_label_that_was_overruled(site):
    stolen = site.theft(1)
    post(site.service, "/v1/labels", {"id": stolen[0]["id"], "label": True})
    after = judge(site, site.find(stolen[0]["id"]), "payment genuine")
    assert site.labels(stolen) == [False]
    undo = re.search(r'name="undo" value="([^"]*)"', after.text)[1]
    site.http.post("/undo", data=hidden(after.text) | {"undo": undo})
    assert site.labels(stolen) == [True]


def test_a_payment_is_set_against_its_cards_usual(site):
    card, shop = site.known_card(), site.known_shop()
    amounts = [20.0, 24.0, 30.0, 26.0, 25.0, 5000.0]
    paid = [payment(card=card, merchant=shop, amount=amount) for amount in amounts]
    site.send(paid, seconds_apart=86400)
    post(site.service, "/v1/labels", [{"id": one["id"], "label": False} for one in paid[:-1]])
    assert "200.0 times the median of the 5 ordinary" in text_of(site.find(paid[-1]["id"]))


def test_the_overview_agrees_with_the_decisions(site):
    judge(site, site.find(site.theft(2)[0]["card"]), "case fraud")
    with Client(site.service.url, timeout=60, trust_env=False) as client:
        decided = list(client.decisions())
    labels = Counter(one["label"] for one in decided if one["flagged"])
    for period in ("24h", "7d", "30d"):
        text = text_of(site.http.get("/overview", params={"period": period}))
        assert f"Decisions{len(decided):,}" in text
        assert f"Flag rate{labels.total() / len(decided):.1%}" in text
        assert f"{labels[True]} fraud of {labels[True] + labels[False]} judged" in text


def test_no_page_shows_an_entity_that_was_forgotten(site):
    stolen = site.theft(2, card=f"{unique()}-gone")
    shown = site.find(card := stolen[0]["card"])
    block = re.search(r'name="change" value="([^"]*)"', shown.text)[1]
    site.http.post("/lists", data=hidden(shown.text) | {"change": block})
    judge(site, shown, "payment fraud")
    listings = ("/?order=newest", "/verdicts", "/lists")
    assert all("••gone" in site.http.get(path).text for path in listings)
    post(site.service, "/v1/entities/forget", {"entity": "card", "key": card})
    assert not any("••gone" in site.http.get(path).text for path in listings)
    assert site.http.get(shown.url).status_code == 404
    for text in (card, stolen[0]["id"]):
        assert "Nothing in the journal" in site.find(text).text


def test_other_sites_and_other_host_names_are_refused(site):
    stolen = site.theft(1)
    shown = site.find(stolen[0]["id"])
    assert "default-src 'none'" in shown.headers["content-security-policy"]
    assert site.http.get("/", headers={"Host": "rebound.test"}).status_code == 403
    for headers in (
        {"Host": "rebound.test"},
        {"Origin": "http://other.test"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        assert judge(site, shown, "case fraud", **headers).status_code == 403
    form = hidden(shown.text) | {"verdict": "case fraud"}
    for change, status in (
        ({"token": ""}, 403),
        ({"token": form["case"]}, 403),
        ({"case": form["case"][:-9]}, 400),
        ({"verdict": "maybe"}, 400),
        ({"note": "x" * 1001}, 400),
        ({"note": "x" * 20_000}, 413),
    ):
        assert site.http.post("/verdict", data=form | change).status_code == status
    assert recorded(site.service, stolen[0]["id"])["label"] is None


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/?order=x", 400),
        ("/?page=0", 400),
        (f"/?page={10**30}", 200),
        ("/?notice=%00é", 200),
        ("/cases/7", 400),
        (f"/cases/{'f' * 16}", 404),
        (f"/cases/{'f' * 16}?payment={2**61}", 404),
        (f"/payments/{2**61}", 404),
        (f"/verdicts?before={10**30}", 400),
    ],
)
def test_odd_addresses_get_a_page(site, path, status):
    response = site.http.get(path)
    assert (response.status_code, "<main" in response.text) == (status, True)


def test_it_does_not_start_unguarded_or_on_a_mistyped_journal(tmp_path, model):
    model.save(path := tmp_path / "model.askance")
    for environment, complaint in (
        ({"ASKANCE_API_KEYS": "scoring"}, "set ASKANCE_ADMIN_KEYS"),
        ({}, "there is no journal"),
    ):
        with pytest.raises(StartError, match=complaint):
            Console(tmp_path, path, str(tmp_path / "none.sqlite"), environment).__enter__()


def test_started_before_the_service_it_waits_for_the_journal(tmp_path, model):
    model.save(path := tmp_path / "model.askance")
    state = {"ASKANCE_STATE": str(tmp_path / "state")}
    with ThreadPoolExecutor() as pool, closing(Console(tmp_path, path, "", state)) as console:
        starting = pool.submit(console.start)
        until(lambda: any("Waiting for" in log.read_text() for log in tmp_path.glob("*.log")), 120)
        assert not (tmp_path / "state").exists()
        with serving(tmp_path, model):
            starting.result()
            assert console.http.get("/").status_code == 200


@pytest.mark.parametrize("priced", [False, True])
def test_a_model_without_entities_has_a_case_for_each_flag(tmp_path, priced):
    rng = np.random.default_rng(0)
    past = pl.DataFrame({"a": rng.normal(size=3000), "size": rng.lognormal(3, 0.3, 3000)})
    sent, roles = [{"a": 50.0, "size": 2000.0}, {"a": 60.0, "size": 50_000.0}], {}
    if priced:  # the second is the smaller, since a hundred of its unit make one of the other's
        unit = rng.choice([1, 100], 3000, p=[0.7, 0.3])
        past = past.with_columns(pl.col("size") * unit, unit=np.where(unit == 1, "GBP", "JPY"))
        sent = [sent[0] | {"unit": "GBP"}, sent[1] | {"unit": "JPY"}]
        roles = {"amount": "size", "currency": "unit"}
    with (
        serving(tmp_path, train(past, **roles), journal=tmp_path / "journal") as service,
        Console(tmp_path, service.model, service.journal) as console,
    ):
        assert "No payments yet" in console.http.get("/").text
        assert "Nothing was decided" in console.http.get("/overview").text
        ids = [answer["decision_id"] for answer in score_batch(service, sent)]
        recorded(service, ids[-1])
        queue = console.http.get("/")
        assert "2 cases with 2 open flags" in text_of(queue)
        money = [float(one.replace(",", "")) for one in re.findall(r'money">([^<]*)', queue.text)]
        assert money == pytest.approx([2000, 500] * priced, rel=0.1)
        shown = console.http.get(re.findall(r'class="row-link" href="([^"]*)"', queue.text)[0])
        for _ in ids:
            shown = judge(console, shown, "case fraud")
        assert "The queue is clear" in shown.text
        assert [recorded(service, one)["label"] for one in ids] == [True, True]
