import re
import sys

import httpx
from playwright.sync_api import expect

from askance.cli.demo import _console_listener
from askance.review.server import ConsoleSettings
from review.support import press, search
from servers import HOST, Process, until
from service.support import payment


class Demo(Process):
    def command(self):
        places = ["--port", self.port, "--console-port", 0, "--state", self.folder / "state"]
        return [sys.executable, "-m", "askance", "demo", *places]

    def console(self, start):
        until(lambda: self.log.count("Review the flags at") == start, 300)
        return re.findall(r"Review the flags at (\S+)", self.log)[-1]

    def ready(self):
        return True  # `console` waits

    def score(self, card):
        url, body = f"http://{HOST}:{self.port}/v1/score", payment(card=card, time=None)
        return httpx.post(url, json=body | {"amount": 99_000.0}, timeout=60, trust_env=False).json()


def test_a_verdict_and_a_block_decline_the_next_payment_and_outlast_a_restart(tmp_path, page):
    def shows(url, text):
        page.goto(url)
        return text in page.inner_text("main")

    def largest_case(url):
        page.goto(f"{url}/?order=size")
        return int(page.inner_text("tbody .size").split()[0])

    card = "4000000000000002"
    with Demo(tmp_path) as demo:
        url = demo.console(1)
        until(lambda: shows(f"{url}/verdicts", "simulation"), 120)
        until(lambda: largest_case(url) > 250, 120)  # the last payments may still be in the outbox
        expect(page.locator("tbody tr").first).to_contain_text("paid by newcomers")
        assert page.locator("tbody tr").count() == 25

        first = demo.score(card)
        assert first["outcome"] == "review"
        until(lambda: search(page, first["decision_id"]) or "/cases/" in page.url)
        press(page, "f")
        page.get_by_role("button", name="Block card ••0002").click()
        until(lambda: demo.score(card)["rule"] == "block list")

        assert demo.stop() == 0
        demo.start()
        page.goto(demo.console(2))
        assert demo.score(card)["rule"] == "block list"
        search(page, first["decision_id"])
        expect(page.locator(".judged")).to_contain_text("Marked fraud")
        expect(page.locator("#linked li").first).to_contain_text("Blocked")


def test_the_console_moves_if_its_usual_port_is_taken():
    with ConsoleSettings(port=0).listen() as taken:
        usual = ConsoleSettings(port=taken.getsockname()[1])
        with _console_listener(usual, None) as listener:
            assert listener.getsockname()[1] != usual.port
