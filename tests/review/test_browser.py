import pytest
from playwright.sync_api import expect

from consoles import Console
from review.support import press, search
from servers import until
from service.support import payment, score


@pytest.fixture
def at_case(site, new_page):
    def opened(text, **options):
        page = new_page(**options)
        page.goto(site.url)
        search(page, text)
        return page

    return opened


def test_one_key_judges_a_case_with_a_note_and_another_undoes_it(site, at_case):
    site.theft()
    stolen = site.theft()
    page = at_case(stolen[0]["card"])
    first = page.url
    expect(page.locator(".reasons li").first).to_be_visible()
    expect(page.locator(".bars rect")).to_have_count(6)
    expect(page.locator("#timeline circle")).to_have_count(3)

    page.keyboard.press("n")
    page.keyboard.type("forged; rang 4111 1111 1111 1111")  # with an f and a g in it
    page.keyboard.press("Enter")
    assert site.labels(stolen) == [None] * 3
    press(page, "f")
    assert "/cases/" in page.url
    assert not page.url.startswith(first)
    expect(page.get_by_role("status")).to_contain_text("Marked 3 payments of card")
    assert site.labels(stolen) == [True] * 3
    expect(at_case(stolen[1]["id"]).locator(".judged q")).to_have_text("forged; rang ••1111")

    press(page, "u")
    assert page.url.startswith(first)
    assert site.labels(stolen) == [None] * 3


def test_payments_are_judged_one_by_one_and_count_as_known_frauds(site, at_case):
    stolen = site.theft()
    page = at_case(stolen[0]["id"])
    press(page, "Shift+G")
    press(page, "j")
    press(page, "Shift+F")
    assert site.labels(stolen) == [False, None, True]
    expect(page.locator("#fields")).to_contain_text(stolen[1]["id"])
    expect(page.locator("#linked li").first).to_contain_text("1 known fraud")
    press(page, "u")
    expect(page.locator("#linked li").first).to_contain_text("No known fraud")


def test_two_reviewers_do_not_overwrite_each_other(site, at_case):
    stolen = site.theft()
    one, other = at_case(stolen[0]["id"]), at_case(stolen[0]["id"])
    press(one, "Shift+F")
    press(other, "g")
    expect(other.get_by_role("alert")).to_contain_text("marked fraud by local")
    assert site.labels(stolen) == [True, None, None]

    press(other, "Shift+G")  # knowingly, now
    press(one, "u")
    expect(one.get_by_role("alert")).to_contain_text("changed since")
    assert site.labels(stolen) == [False, None, None]


def test_blocking_and_unlisting_reach_the_service(site, at_case):
    card = site.theft()[0]["card"]

    def rule():
        return score(site.service, payment(card=card), dry_run=True)["rule"]

    page, stale = at_case(card), at_case(card)
    page.get_by_label("Block or allow").select_option("7")
    page.locator("h1").click()
    press(page, "b")
    expect(page.locator("h1")).to_contain_text("Blocked")
    stale.get_by_role("button", name="Allow card").click()
    expect(stale.get_by_role("alert")).to_contain_text("just been blocked")
    until(lambda: rule() == "block list")
    press(page, "l")
    expect(page.locator("tbody tr").first).not_to_contain_text("For good")
    page.get_by_role("button", name="Unlist").first.click()
    until(lambda: rule() is None)


def test_names_stay_text_keys_stay_masked_and_pages_fit_a_phone(site, at_case):
    markup, card = "<img src=x onerror=alert(1)>" + "W" * 80, "4111111111111111"
    site.theft(card=card, category=markup)
    page = at_case(card, viewport={"width": 400, "height": 800})
    expect(page.locator("#fields")).to_contain_text(markup)
    expect(page.locator("h1")).to_contain_text("••1111")
    for key in "sqovl":
        assert card not in page.content() + page.url
        assert not page.locator("main img").count()
        assert page.evaluate("document.documentElement.scrollWidth") == 400
        press(page, key)


def test_signing_in_names_the_reviewer(site, page):
    stolen, keys = site.theft(1), {"ASKANCE_ADMIN_KEYS": "first,second"}
    with Console(site.service.folder, site.service.model, site.service.journal, keys) as console:
        page.goto(console.url)
        for key in ("third", "second"):
            page.get_by_label("Your name").fill("night shift")
            page.get_by_label("Admin key").fill(key)
            press(page, "Enter")
            assert page.get_by_role("alert").count() == (key == "third")
        (cookie,) = page.context.cookies()
        assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Strict")
        search(page, stolen[0]["id"])
        press(page, "g")
        press(page, "v")
        expect(page.locator("tbody tr").first).to_contain_text("night shift (key ")

        sent = {"Cookie": f"{cookie['name']}={cookie['value']}"}
        assert console.http.get("/", headers=sent).status_code == 200
        assert console.http.get("/", headers=sent | {"Host": "other.test"}).status_code == 303
        page.get_by_role("button", name="Sign out").click()
        page.wait_for_url("**/sign-in")
        for path in ("/", "/overview", "/verdicts", "/lists", "/payments/0", f"/cases/{0:016}"):
            assert console.http.get(path, headers=sent).headers["location"] == "/sign-in"
        for path in ("/verdict", "/undo", "/lists", "/search"):
            assert console.http.post(path).headers["location"] == "/sign-in"
        assert console.stop() == 0


def test_the_api_documentation_needs_no_network(site, page):
    page.goto(f"{site.service.url}/docs")
    page.locator(".opblock-summary", has_text="/v1/score").first.click()
    expect(page.get_by_role("button", name="Try it out")).to_be_visible()
