import json
import re
from html.parser import HTMLParser

import polars as pl
import pytest

import askance
from askance import AskanceError
from askance.cli.evaluation import run
from askance.evaluation.charts import distribution, precision_recall
from askance.features.masking import masked

HOSTILE = '<script>alert("{{ 7 }}")</script>[/bold]:smile:'


class Page(HTMLParser):
    def __init__(self, found, folder):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        found.write_report(folder / "report.html")
        self.source = (folder / "report.html").read_text(encoding="utf-8")
        self.feed(self.source)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes |= dict(attrs).keys()

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def hostile(past, later, tmp_path_factory):
    """A folder with a model and data whose amount, entity and label have markup for names."""
    folder = tmp_path_factory.mktemp("hostile")
    names = {name: name + HOSTILE for name in ("amount", "card", "fraud")}
    data = past.drop("fraud").rename(names, strict=False)
    askance.train(data, amount=names["amount"], entity=names["card"]).save(folder / "model")
    tagged = later.with_columns(pl.col("card") + "<hr>", fraud=pl.when("fraud").then(1))
    tagged.rename(names).write_parquet(folder / "data.parquet")
    return folder


def test_the_page_holds_the_figures_and_needs_nothing_else(found, tmp_path):
    page = Page(found, tmp_path)
    assert page.tags.count("svg") == 4
    assert f"Average precision{found.average_precision:.3f}" in page.text
    assert found.top[0].reasons[0] in page.text
    assert not {"src", "href"} & page.attributes
    assert not re.search(r"<script|url\(|@import|://|\bnan\b|None", page.source)


def test_without_labels_the_page_has_what_needs_none(model, later, tmp_path):
    page = Page(askance.evaluate(model, later), tmp_path)
    assert page.tags.count("svg") == 2
    assert "Where detectors agree" in page.text
    assert not re.search("precision|recall", page.text, re.IGNORECASE)


def test_charts_put_values_in_their_place(found):
    square, counts = precision_recall(found), distribution(found)
    assert (square.across(0), square.up(0)) == (square.left, square.bottom)
    assert (square.across(1), square.up(1)) == (square.right, square.top)
    assert square.flagged_at == (found.flagged.recall, found.flagged.precision)
    assert counts.up(1) - counts.up(10) == pytest.approx(counts.up(10) - counts.up(100), abs=0.2)


def test_hostile_names_stay_text_in_the_page(hostile, tmp_path):
    model = askance.load(hostile / "model")
    page = Page(
        askance.evaluate(model, hostile / "data.parquet", label="fraud" + HOSTILE), tmp_path
    )
    assert not {"script", "hr"} & set(page.tags)
    for text in ("amount" + HOSTILE, "card" + HOSTILE, "fraud" + HOSTILE, "••<hr>"):
        assert text in page.text


def test_cards_and_addresses_do_not_appear(model, later, tmp_path):
    data = later.with_columns(
        later["amount"].clone().scatter(5, 4111111111111111),
        later["distance"].clone().scatter(6, 5500005555555559),
        id=pl.int_range(pl.len()) + 6011000990130000,
        memo=pl.lit("call Jane Roe"),
    )
    found = askance.evaluate(model, data, label="fraud")
    first = next(one for one in found.top if one.row == 6)
    assert (first.amount, first.keys["id"]) == (4.111e15, "••0005")
    for text in (Page(found, tmp_path).source, json.dumps(found.to_dict())):
        assert not re.search("45395787|41111|5500005|60110009|person|example|Jane", text)


def test_short_keys_show_less():
    keys = ("7", "42", "1234", "shop-17", "4539578763621486")
    assert [masked(key) for key in keys] == ["••", "••", "••4", "••17", "••1486"]


def test_an_unwritable_page_is_a_users_error(found, tmp_path):
    (tmp_path / "taken.html").mkdir()
    with pytest.raises(AskanceError, match=r"taken\.html cannot be written"):
        found.write_report(tmp_path / "taken.html")
    assert [path.name for path in tmp_path.iterdir()] == ["taken.html"]


def command(folder, *, label="fraud" + HOSTILE, as_json=False, report=None, rate=None):
    run(
        folder / "model",
        [folder / "data.parquet"],
        label=label,
        as_json=as_json,
        report=report,
        flag_rate=rate,
    )


def test_json_is_alone_on_standard_output(hostile, tmp_path, capsys):
    command(hostile, as_json=True, report=tmp_path / "new" / "page.html", rate=0.05)
    out, err = capsys.readouterr()
    assert (json.loads(out)["frauds"], json.loads(out)["flag_rate"]) == (40, 0.05)
    assert f"fraud{HOSTILE} marks only frauds" in err
    assert (tmp_path / "new" / "page.html").exists()


@pytest.mark.parametrize("label", ["fraud" + HOSTILE, None])
def test_tables_print_names_as_they_are(hostile, capsys, monkeypatch, label):
    monkeypatch.setenv("COLUMNS", "120")
    command(hostile, label=label)
    out = capsys.readouterr().out
    assert "amount" + HOSTILE in out
    assert ("ROC AUC" in out) == bool(label)


def test_the_report_cannot_replace_the_data(hostile):
    with pytest.raises(AskanceError, match=r"such as report\.html"):
        command(hostile, report=hostile / "data.parquet")
