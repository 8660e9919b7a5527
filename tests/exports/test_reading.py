"""What each kind of spelling and layout means, in files and in requests."""

import gzip
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
import xlsxwriter
from babel.dates import format_date
from babel.numbers import format_currency
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_equal

from askance import AskanceError
from askance.features.from_json import InvalidTransactionError
from askance.tables import written_numbers
from askance.tables.options import Spelling

DAYS = [date(2024, 1, 2) + timedelta(3 * at) for at in range(120)]
MIDNIGHTS = [datetime.combine(day, time(), UTC).timestamp() for day in DAYS]


def csv(header, *columns):
    return "\n".join([header, *(";".join(map(str, row)) for row in zip(*columns, strict=True))])


def dated(cells, header="Date;Amount"):
    return csv(header, cells, [1.5] * len(cells))


def seconds(*parts, zone="UTC"):
    return datetime(*parts, tzinfo=ZoneInfo(zone)).timestamp()


@pytest.mark.parametrize("width", ["short", "medium", "long", "full"])
@pytest.mark.parametrize("locale", ["en_GB", "fr", "de", "es", "pt", "pl", "ru", "ja", "ko", "fi"])
def test_dates_as_each_language_writes_them(read, locale, width):
    found = read(dated([format_date(day, width, locale) for day in DAYS]))
    assert found.times.tolist() == MIDNIGHTS
    found.assert_requests_agree()


@pytest.mark.parametrize("layout", ["%y/%m/%d", "%y-%m-%d", "%y.%m.%d", "%d-%m-%y", "%y-%b-%d"])
def test_a_short_year_is_where_it_keeps_the_days_together(read, layout):
    assert read(dated([f"{day:{layout}}" for day in DAYS])).times.tolist() == MIDNIGHTS


def test_one_day_that_may_have_its_year_first_needs_the_option(read):
    with pytest.raises(AskanceError, match="--date-order dmy, mdy or ymd"):
        read(dated(["24/01/02"] * 3))
    assert read(dated(["24/01/02"] * 3), date_order="ymd").times[0] == MIDNIGHTS[0]


def test_an_unknown_spelling_is_no_category_and_names_the_option(read):
    text = dated([f"{day:%Y|%j} 10:00" for day in DAYS])
    unread = read(text)
    assert unread.roles["Date"] == "ignored"
    assert "--time-format" in unread.notes
    with pytest.raises(AskanceError, match=r"row 2: .*--time-format"):
        read(text, time="Date")
    found = read(text, time_format="%Y|%j %H:%M")
    assert (found.times - 36_000).tolist() == MIDNIGHTS
    found.assert_requests_agree()


def test_times_of_day_that_cannot_be_read_are_named(read):
    clocks = [f"{at % 12}:{at % 60:02} xy" for at in range(len(DAYS))]
    found = read(csv("Date;At;Amount", DAYS, clocks, [1.5] * len(DAYS)))
    assert "'At' looks like times of day" in found.notes


def test_words_in_place_of_dates_are_missing_times(read):
    found = read(dated(["Pending", "Pending", *DAYS]))
    assert_equal(found.times, [np.nan, np.nan, *MIDNIGHTS])
    assert "2 rows, from row 2, have a word in place of a date" in found.notes
    found.assert_requests_agree()
    with pytest.raises(InvalidTransactionError):
        read(dated(DAYS)).decoder.row({"Date": "Pending", "Amount": 1})


@pytest.mark.parametrize(
    ("header", "cell", "zone"),
    [
        ("When", "Jul 02, 2024 11:33:00 PDT", "America/Los_Angeles"),
        ("When", "Tue Jul 02 11:33:00 CEST 2024", "Europe/Paris"),
        ("When;TimeZone", "2024-07-02 11:33;BST", "Europe/London"),
        ("When;TimeZone", "2024-07-02 11:33;Asia/Tokyo", "Asia/Tokyo"),
        ("When;TimeZone", "2024-07-02 11:33;+05:30", "Asia/Kolkata"),
        ("When;Device time zone", "2024-07-02 11:33;Asia/Tokyo", "America/Denver"),
        ("When (UTC)", "2024-07-02 11:33", "UTC"),
        ("when_utc", "2024-07-02 11:33", "UTC"),
        ("When (PST)", "2024-07-02 11:33", "America/Los_Angeles"),
        ("When (GMT+8)", "2024-07-02 11:33", "Asia/Singapore"),
    ],
)
def test_a_zone_that_the_file_names_overrules_the_option(read, header, cell, zone):
    cells = [cell, cell.replace("11:33", "11:34")]
    found = read(dated(cells, f"{header};Amount"), timezone="America/Denver")
    assert found.times[0] == seconds(2024, 7, 2, 11, 33, zone=zone)
    found.assert_requests_agree()


def test_the_zone_of_the_file_becomes_the_models(read):
    cells = ["2024-01-02 08:00;CST", "2024-07-02 08:00;CDT"]
    assert read(dated(cells, "When;Zone;Amount")).schema.timezone == "America/Chicago"


@pytest.mark.parametrize(
    ("name", "zone"), [("IST", "Asia/Kolkata"), ("CST", "Asia/Shanghai"), ("SGT", "Asia/Singapore")]
)
def test_an_ambiguous_abbreviation_needs_the_option(read, name, zone):
    text = dated([f"2024-01-02 11:33 {name}"])
    with pytest.raises(AskanceError, match=r"row 2: .*--timezone"):
        read(text)
    assert read(text, timezone=zone).times[0] == seconds(2024, 1, 2, 11, 33, zone=zone)


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("Amount", ["16.32 DR", "5.00 CR", "2.50Dr"], [16.32, -5, 2.5]),
        ("Amount", ["16.32", "5.00 CR", "2.50"], [16.32, -5, 2.5]),
        ("Amount", ["16.32 DR", "5.00", "2.50 DR"], [-16.32, 5, -2.5]),
        ("Amount", ["000001632", "000000500", "000000250"], [1632, 500, 250]),
        ("Amount;S/H", ["16,32;S", "5,00;H", "2,50;S"], [16.32, -5, 2.5]),
        ("Amount;Type", ["16;Debit", "5;Credit", "2;Debit"], [16, -5, 2]),
        ("Amount;Type", ["-16;Debit", "5;Credit", "-2;Debit"], [-16, 5, -2]),
        ("Amount;Type", ["16;Sale", "5;Refund", "2;Sale"], [16, -5, 2]),
        ("Amount;Kind", ["16;withdrawal", "5;deposit", "2;other"], [16, -5, 2]),
        ("Amount;Funding", ["16;debit", "5;credit", "2;debit"], [16, 5, 2]),
        ("Amount;Ticket", ["16;single", "5;return", "2;single"], [16, 5, 2]),
        ("Debit;Credit", ["16;", "5;", "2;"], [16, 5, 2]),
        ("a;b", [*(f"-{n}.5;" for n in range(7)), ";9"], [*np.arange(7) + 0.5, -9]),
    ],
)
def test_signs(read, header, cells, expected):
    found = read(csv(header, cells))
    assert found.amounts.tolist() == expected
    found.assert_requests_agree()


def test_a_sign_that_is_neither_is_refused(read):
    text = csv("Amount;Way", ["16;debit", "5;credit"])
    assert "Amount+Way" in read(text).notes
    found = read(text, amount="Amount+Way")
    assert found.amounts.tolist() == [16, -5]
    with pytest.raises(InvalidTransactionError, match="Way says neither debit nor credit"):
        found.decoder.row({"Amount": 5, "Way": "sideways"})


@given(
    st.decimals(-(10**9), 10**9, places=2),
    st.sampled_from(
        [
            *(("en_US", "USD", "."), ("de_DE", "EUR", ","), ("de_CH", "CHF", ".")),
            *(("fr_FR", "EUR", ","), ("en_IN", "INR", "."), ("pt_BR", "BRL", ",")),
            *(("sv_SE", "SEK", ","), ("pl_PL", "PLN", ","), ("ru_RU", "RUB", ",")),
        ]
    ),
    st.sampled_from(["standard", "accounting"]),
)
def test_money_as_each_country_writes_it(amount, country, style):
    locale, currency, mark = country
    text = format_currency(amount, currency, locale=locale, format_type=style)
    assert written_numbers.number(text, Spelling(True, mark)) == float(amount)


def test_text_in_a_request_is_read_as_the_file_was_and_numbers_are_not(read):
    def sent(reading, value):
        return np.frombuffer(reading.decoder.row({"Monto": value}).numbers)[0]

    pesos = read(csv("Monto;x", ["16.250", "1.234.500"], "ab"), ignore="x")
    assert [sent(pesos, value) for value in ("16.250", 16.25, "16.25")] == [16_250, 16.25, 16.25]
    unknown = read(csv("Monto;x", ["16", "7"], "ab"), ignore="x")
    with pytest.raises(InvalidTransactionError, match="decimals or thousands"):
        sent(unknown, "16.250")
    with pytest.raises(InvalidTransactionError, match="another currency"):
        sent(read("Monto\n$5.50\n"), "¥500")


def test_points_that_may_mark_thousands_need_the_option_between_commas_too(read):
    text = "shop,amount\na,990\n" + "".join(f"a,{n}.250\n" for n in range(1, 30))
    with pytest.raises(AskanceError, match="--decimal"):
        read(text)
    assert read(text, decimal=",").amounts[1] == 1250


def test_day_numbers_in_a_request(read):
    found = read(dated([45293.5, 45294.25], "Tarih;Amount"))
    assert found.times[0] == seconds(2024, 1, 2, 12)
    for value in ("45293.5", 45293.5, found.times[0], "2024-01-02T12:00:00Z"):
        assert found.decoder.row({"Tarih": value, "Amount": 1}).time == found.times[0]


def test_rows_wrapped_whole_in_quotes(read):
    rows = ['"1,""Ash, Ltd"",2.5"', "2,Oak,3.5", '"3,Yew,4.5",,']
    for header in ("n,shop,amount", '"n,shop,amount"'):
        assert read("\n".join([header, *rows])).amounts.tolist() == [2.5, 3.5, 4.5]


def test_a_preamble_and_continuation_lines_are_not_payments(read):
    lines = [f"{day},Purchase,{at}.5,9\n,Ash Deli\n,Ref 77" for at, day in enumerate(DAYS[:9])]
    found = read("\n".join(["Account,Everyday", "Balance,9.00", "Date,Text,Amount,Till", *lines]))
    assert found.times.tolist() == MIDNIGHTS[:9]
    assert "row 5 and 17 more" in found.notes


def test_a_file_without_a_header(read):
    text = "02.01.2024;Ash;-16,32;;\n03.01.2024;Oak;-5,00;;\n"
    with pytest.raises(AskanceError, match="its 3 columns in order, as in --columns"):
        read(text)
    assert read(text, columns="date,shop,amount").amounts.tolist() == [-16.32, -5]


def test_a_name_that_comes_twice(read):
    found = read("Balance,Unit,Amount,Unit\n5,a,2.5,b\n")
    assert found.table.columns == ["Balance", "Unit", "Amount", "column_4"]
    assert "the second 'Unit' is called column_4" in found.notes


@pytest.mark.parametrize("date_1904", [False, True])
def test_a_workbook_keeps_times_of_day_and_reports_failed_formulas(read, tmp_path, date_1904):
    with xlsxwriter.Workbook(tmp_path / "pay.xlsx", {"date_1904": date_1904}) as book:
        sheet, stamp = book.add_worksheet(), book.add_format({"num_format": "yyyy-mm-dd hh:mm"})
        sheet.write_row(0, 0, ["Date", "Time", "Amount"])
        for row in (1, 2, 3):
            sheet.write_row(row, 0, [DAYS[0], time(9, row)], stamp)
            sheet.write_formula(row, 2, "=1/0", None, "#DIV/0!" if row > 1 else 5)
    found = read(tmp_path / "pay.xlsx")
    assert found.times[0] == seconds(2024, 1, 2, 9, 1)
    assert "2 rows, from row 3, have a failed formula in 'Amount'" in found.notes


def test_failed_formulas_saved_as_text_are_reported(read):
    found = read("shop,amount\na,1.5\na,#REF!\na,2\n")
    assert_equal(found.amounts, [1.5, np.nan, 2])
    assert "row 3 has a failed formula" in found.notes


def test_a_small_file_that_unpacks_to_a_huge_one_is_refused(read):
    with pytest.raises(AskanceError, match="over 100 times its size"):
        read(gzip.compress(b"0" * 2**20) * 4096, "pay.csv.gz")


@pytest.mark.parametrize(
    ("words", "options"),
    [(("FRAUD", "GENUINE"), {}), (("fraud", "Not Fraud"), {}), (("B", "A"), {"fraud_value": "b"})],
)
def test_labels_in_words(read, words, options):
    text = csv("amount;status", [1, 2, 3], [*words, ""])
    assert_equal(read(text, label="status", **options).labels.values, [1, 0, np.nan])
    if options:
        with pytest.raises(AskanceError, match="--fraud-value"):
            read(text, label="status")
