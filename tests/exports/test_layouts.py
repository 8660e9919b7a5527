"""Made-up payments in the layouts of processors', shops' and banks' exports.

Each layout in `layouts/` has a `header`, and a `row` that `str.format` fills from `payments`.
The other keys say what reading it must give, and `options` holds any that it needs.
Headers follow the real exports only roughly, and most are cut short.
"""

import tomllib
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from babel.dates import format_datetime

ROWS = 300
LAYOUTS = {
    f"{path.stem} {name}": layout
    for path in sorted(Path(__file__).with_name("layouts").glob("*.toml"))
    for name, layout in tomllib.loads(path.read_text("utf-8")).items()
}
SHOPS = [f"{tree} {trade}" for tree in ("Ash", "Oak", "Yew") for trade in ("Deli", "Fuel", "Gym")]


class Money(float):
    """Formats: the marks for thousands and decimals, as `,.` or `_,` for none; `0` for cents."""

    def __format__(self, marks):
        if self != self:
            return ""
        if marks.endswith("0"):
            return f"{self * 100:,.0f}".replace(",", marks[:-1])
        group, point, *sign = marks or "_."
        text = f"{float(self):{''.join(sign)},.2f}"
        return text.translate({ord(","): group.strip("_"), ord("."): point})


class Either(int):
    """`{credit:usual|other}`"""

    def __format__(self, choices):
        return choices.split("|")[self]


class Moment(datetime):
    """Formats: as for `strftime`, or `locale>CLDR pattern`."""

    def __format__(self, layout):
        locale, _, pattern = layout.rpartition(">")
        return format_datetime(self, pattern, locale=locale) if locale else self.strftime(layout)


def payments(zone, credits):
    rng, balance = np.random.default_rng(7), 5000.0
    start = datetime(2024, 2, 1, tzinfo=UTC)  # the clocks change in these ten weeks
    for number, seconds in enumerate(np.sort(rng.choice(70 * 86_400, ROWS, replace=False))):
        at = (start + timedelta(seconds=int(seconds))).timestamp()
        credit, failed = credits and rng.random() < 0.15, rng.random() < 0.05
        goods, shipping = round(rng.lognormal(3.6, 1.4), 2) + 1, rng.choice([0, 4.95])
        tax = round(goods * 0.2, 2)
        size = round(goods + tax + shipping, 2)
        fee, spent = round(0.3 + size * 0.029, 2), -size if credit else size
        balance -= spent
        user = int(rng.integers(40))
        sums = {
            **{"size": size, "spent": spent, "moved": -spent, "balance": balance},
            **{"out": np.nan if credit else size, "into": size if credit else np.nan},
            **{"out0": 0 if credit else size, "into0": size if credit else 0},
            **{"minus_out": np.nan if credit else -size, "minus_into": -size if credit else np.nan},
            **{"goods": goods, "tax": tax, "shipping": shipping, "fee": fee, "net": size - fee},
        }
        yield {
            **{name: Money(value) for name, value in sums.items()},
            **{"t": Moment.fromtimestamp(at, zone), "utc": Moment.fromtimestamp(at, UTC)},
            "later": Moment.fromtimestamp(at + 86_400 * int(rng.integers(1, 4)), zone),
            **{"epoch": int(at), "credit": Either(credit), "failed": Either(failed)},
            **{"n": 1001 + number, "hex": rng.bytes(8).hex(), "digits": rng.integers(1e11, 1e12)},
            **{"code": rng.integers(1e5, 1e6), "user": user, "last4": 1000 + user * 211},
            **{"shop": rng.choice(SHOPS), "pick": Either(rng.integers(3))},
        }


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout(read, name):
    layout = LAYOUTS[name]
    zone = ZoneInfo(layout.get("zone", "UTC"))
    rows = list(payments(zone, layout.get("credits", False)))[:: layout.get("order", 1)]
    lines = [layout["header"], *(layout["row"].format(**row) for row in rows)]
    text = "\n".join(filter(None, [*lines, layout.get("footer")])) + "\n"
    options = layout.get("options", {})
    content = text.encode(options.get("encoding", "utf-8"))
    found = read(content, layout.get("file", "pay.csv"), **options)

    assert found.schema.has_amount
    expected = np.array([row["spent"] for row in rows]) * layout.get("unit", 1)
    np.testing.assert_allclose(found.amounts * np.sign(found.amounts[0] * expected[0]), expected)
    # Where the file names no zone, the clock's own reading is all that can be had.
    moments = [row["t"] if layout.get("zoned") else row["t"].replace(tzinfo=UTC) for row in rows]
    step = layout.get("step", 1)
    assert found.times.tolist() == [moment.timestamp() // step * step for moment in moments]
    assert {c: found.roles[c] for c in layout.get("ignored", ()) if c in found.schema.names} == {}
    quantities = {field.name for field in found.schema.having("number")}
    assert not quantities & set(layout.get("keys", ()))
    assert [field.name for field in found.schema.entities] == layout.get("entities", [])
    if "id" in layout:
        assert found.schema.id_columns == (layout["id"],)
    found.assert_requests_agree()
