"""What the console's tests share besides fixtures."""

import re
from datetime import datetime, timedelta
from html import unescape

from service.support import payment, recorded, score_batch


class Site:
    def __init__(self, service, console, past):
        self.service, self.console, self.url, self.http = (
            service,
            console,
            console.url,
            console.http,
        )
        self._cards, self._shops = (
            iter(past[name].value_counts().sort("count", name, descending=True)[name])
            for name in ("card", "merchant")
        )

    def known_card(self):
        return next(self._cards)

    def known_shop(self):
        return next(self._shops)

    def send(self, payments, seconds_apart=20):
        """Their answers, once the journal has them."""
        for at, one in enumerate(payments):
            one["time"] = f"{datetime(2026, 2, 1, 12) + timedelta(seconds=at * seconds_apart)}Z"
        answers = score_batch(self.service, payments)
        recorded(self.service, payments[-1]["id"])
        return answers

    def theft(self, count=3, card=None, **changes):
        """Large payments on one card, each at another merchant, and all flagged."""
        common = {"card": card or self.known_card(), "country": "BR", **changes}
        payments = [
            payment(merchant=self.known_shop(), amount=4000.0 + 100 * at, **common)
            for at in range(count)
        ]
        assert all(answer["flagged"] for answer in self.send(payments))
        return payments

    def labels(self, payments):
        return [recorded(self.service, one["id"])["label"] for one in payments]

    def find(self, text):
        """The page that a search leads to."""
        form = hidden(self.http.get("/").text) | {"q": text}
        return self.http.post("/search", data=form, follow_redirects=True)


def hidden(html):
    return dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', html))


def text_of(response):
    return " ".join(unescape(re.sub(r"<[^>]*>", "", response.text)).split())


def press(page, key):
    """A key that leads to another page."""
    with page.expect_navigation():
        page.keyboard.press(key)


def search(page, text):
    page.keyboard.press("/")
    page.keyboard.type(text)
    press(page, "Enter")
