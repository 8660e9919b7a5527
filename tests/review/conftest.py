import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

pytest.register_assert_rewrite("review.support")

import askance  # noqa: E402
from askance.training.simulation import simulate_payments  # noqa: E402
from consoles import Console  # noqa: E402
from review.support import Site  # noqa: E402
from servers import Postgresql  # noqa: E402
from service.support import needs, serving  # noqa: E402

expect.set_options(timeout=15_000)


@pytest.fixture(scope="session")
def past():
    return simulate_payments(cards=250, days=31).drop("fraud")


@pytest.fixture(scope="session")
def model(past):
    return askance.train(past, entity=["card", "merchant"], id="id", time="time", amount="amount")


# For a module, since what one leaves in the queue would depend on the order in which they run.
@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def site(request, tmp_path_factory, model, past):
    """A service and its console, on each database."""
    folder, options = tmp_path_factory.mktemp("site"), {}
    with ExitStack() as stack:
        if request.param == "postgresql":
            needs("postgres")
            options["journal"] = stack.enter_context(Postgresql(folder)).new_database()
        service = stack.enter_context(serving(folder, model, **options))
        console = stack.enter_context(Console(folder, service.model, service.journal))
        yield Site(service, console, past)


# For no longer than a module, since no other event loop can run in this thread meanwhile.
@pytest.fixture(scope="module")
def browser():
    needs("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def new_page(browser):
    """Pages that reach only loopback, and fail the test on a script's error or a blocked load."""
    faults, contexts = [], []

    def elsewhere(route):
        faults.append(route.request.url)
        route.abort()

    def opened(**options):
        contexts.append(context := browser.new_context(**options))
        context.route(lambda url: not url.startswith("http://127.0.0.1:"), elsewhere)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        return page

    yield opened
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def page(new_page):
    return new_page()
