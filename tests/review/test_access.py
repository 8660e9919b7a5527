from types import SimpleNamespace

import pytest
from fastapi import HTTPException, Request

from askance.review import access
from askance.review.tickets import Tickets


def test_wrong_keys_shut_their_address_out_for_five_minutes(monkeypatch):
    clock = SimpleNamespace(now=1000.0)
    monkeypatch.setattr(access, "time", SimpleNamespace(monotonic=lambda: clock.now))
    guard = access.Access((b"right",), Tickets(b"secret"))

    def sign_in(key, address="first"):
        request = Request({"type": "http", "headers": [], "client": (address, 1)})
        return guard.sign_in(request, key, "")

    assert not any(sign_in("wrong") for _ in range(9))
    assert sign_in("right")
    assert not sign_in("wrong")
    clock.now += 299
    with pytest.raises(HTTPException, match="429"):
        sign_in("right")
    assert sign_in("right", "second")
    clock.now += 2
    assert sign_in("right")
