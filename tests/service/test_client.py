from datetime import UTC, datetime
from decimal import Decimal

import httpx
import numpy as np
import pytest

from askance import Client, ServiceError
from service.support import payment, without


@pytest.fixture
def client(server):
    with Client(server.url, timeout=30, trust_env=False) as opened:
        yield opened


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr("askance.client.time", type("Clock", (), {"sleep": taken.append}))
    return taken


def test_its_calls(client, server, model):
    sent = payment()
    assert client.model()["version"] == model.version
    assert client.score(sent, dry_run=True) == client.score(sent) | {"decision_id": None}
    good, bad = client.score_batch([payment(card=sent["card"]), {}])
    assert (good["degraded"], bad["error"]["status"]) == (False, 422)
    assert server.entered(model, sent) == 2


@pytest.mark.parametrize("amount", [Decimal("25.00"), np.int64(25), np.float32(25)])
def test_python_values_are_spelled_out(client, amount):
    sent = payment()
    native = sent | {"amount": amount, "time": datetime(2026, 2, 1, 12, tzinfo=UTC)}
    assert client.score(native, dry_run=True) == client.score(sent, dry_run=True)


@pytest.mark.parametrize("blank", [float("nan"), np.float32("nan")])
def test_a_frames_blank_is_a_missing_field(client, blank):
    assert client.score(payment(merchant=blank))["missing"] == ["merchant"]


def test_a_refusal_is_raised_and_not_retried(client, pauses):
    with pytest.raises(ServiceError, match="amount is required") as caught:
        client.score(without(payment(), "amount"))
    assert (caught.value.status, pauses) == (422, [])


def test_answers_lost_on_the_way_are_counted_once(server, model, pauses):
    class Lossy(httpx.HTTPTransport):
        def handle_request(self, request):
            response = super().handle_request(request)
            if len(pauses) < 2:
                response.close()
                raise httpx.ReadTimeout("lost")
            return response

    sent = without(payment(), "id")
    with Client(server.url, timeout=30, transport=Lossy()) as client:
        client.score(sent)
        assert (len(pauses), server.entered(model, sent)) == (2, 1)
        client.score(sent)
        assert server.entered(model, sent) == 2


def overloaded(request):
    return httpx.Response(503, headers={"Retry-After": "1"})


def unreachable(request):
    raise httpx.ConnectError("refused")


@pytest.mark.parametrize(
    ("reply", "status", "least"), [(overloaded, 503, 1), (unreachable, None, 0)]
)
def test_it_gives_up(pauses, reply, status, least):
    with (
        Client(transport=httpx.MockTransport(reply), retries=3) as client,
        pytest.raises(ServiceError) as caught,
    ):
        client.score({})
    assert (caught.value.status, len(pauses)) == (status, 3)
    assert min(pauses) > least
