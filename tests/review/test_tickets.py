import time

from hypothesis import example, given
from hypothesis import strategies as st

from askance.review.tickets import LIFETIME, Tickets


@given(st.text())
@example("")
@example("AQ")
def test_text_that_is_no_ticket_is_refused_and_spoils_no_other(text):
    tickets = Tickets(b"secret")
    ticket = tickets.issue("form", "held")
    assert tickets.open("form", text) is None
    assert tickets.open("form", ticket) == "held"


def test_a_ticket_serves_one_purpose_under_one_secret_for_a_time(monkeypatch):
    ticket, replica = Tickets(b"secret").issue("form", "held"), Tickets(b"secret")
    assert replica.open("form", ticket) == "held"
    assert replica.open("undo", ticket) is None
    assert Tickets(b"another").open("form", ticket) is None
    later = time.time() + LIFETIME + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert replica.open("form", ticket) is None
