"""One number as people write it: 1,234.50, 1.234,50 €, (12.50), 16.32 DR. Free of Polars."""

import math
import re
from typing import NamedTuple

from askance.tables import values
from askance.tables.locales import currency_codes, currency_named, folded
from askance.tables.options import Spelling

EITHER_MARK = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
AMBIGUOUS_MARK = "has a mark that could be for decimals or thousands"
FAILED_FORMULA = r"^#(?:[A-Z/0]+[!?]|N/A)$"
LONGEST = 400  # the largest float, written out

_DEBITS = (
    "d dr db dbit debit debet debito s soll af out outgoing withdrawal cargo addebito - "
    "支出 出金 출금 借 расход дебет списание"
)
_CREDITS = (
    "c cr crdt credit kredit credito k h haben bij in incoming deposit abono accredito + "
    "收入 入金 입금 贷 приход кредит пополнение"
)
SIDES = {**dict.fromkeys(_DEBITS.split(), 1), **dict.fromkeys(_CREDITS.split(), -1)}
REFUNDS = frozenset(
    "refund return ruckerstattung erstattung remboursement reembolso estorno "  # noqa: SIM905
    "devolucion rimborso возврат 退款 返金".split()
)
_SIDES_BESIDE = ("d", "dr", "db", "debit", "s", "c", "cr", "credit", "h")

_GROUPS = " '\N{RIGHT SINGLE QUOTATION MARK}"
# The point of Rs.500 belongs to the unit.
_DIGITS = re.compile(
    rf"(?:(?<![^\W\d])[.,])?[0-9](?:[0-9.,{_GROUPS}]*[0-9])?(?:[eE][+-]?[0-9]+)?"
).search
_SIMPLE = re.compile(r"-?[0-9]{1,15}(?:\.[0-9]+)?").fullmatch
_MINUS = re.compile("[-\N{MINUS SIGN}\N{EN DASH}]|\\(.*\\)")


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    group = f"[{thousands}{_GROUPS}]"
    grouped = f"[1-9][0-9]{{0,2}}(?:(?:{group}[0-9]{{3}})*|(?:,[0-9]{{2}})+){group}[0-9]{{3}}"
    digits = f"(?:[0-9]+|{grouped})(?:[{decimal}][0-9]+)?|[{decimal}][0-9]+"
    return re.compile(f"(?:{digits})(?:[eE][+-]?[0-9]+)?")


_WITH_MARK = {".": _pattern(".", ","), ",": _pattern(",", ".")}


class Layout(NamedTuple):
    """What is the same for all numbers that differ only in their digits."""

    start: int = 0  # of the digits
    length: int = 0
    marks: str = ""  # the decimal marks that they can be read with; none if this is no number
    has_mark: bool = False
    sign: int = 1
    side: int = 0  # 1 if marked as a debit, -1 as a credit
    currency: str | None = None


def layout_of(text: str) -> Layout:
    if len(text) > LONGEST or not (found := _DIGITS(text)):
        return Layout()
    digits, before = found[0], text[: found.start()]
    after = re.sub("^[.,]-{0,2}", "", text[found.end() :])  # 7. and 7,- are whole
    around, has_mark = f"{before} {after}", "." in digits or "," in digits
    marks = "".join(mark for mark, pattern in _WITH_MARK.items() if pattern.fullmatch(digits))
    minuses = len(_MINUS.findall(around))
    words = re.sub("^'|[-+()\N{MINUS SIGN}\N{EN DASH}]|%$", " ", around).split()
    if not marks or len(words) > 2 or minuses + around.count("+") > 1:
        return Layout()
    if around.count("(") != around.count(")") or re.search("[0-9]", after):
        return Layout()
    side, currency = 0, None
    for word in words:
        # R12, CR-104 and 12C are references and seats, unlike R12.50, Rp 500 and USD12.
        if word.isascii() and word.isalpha() and not has_mark:
            attached = word.isupper() and word in before and not before.endswith(" ")
            coded = word in currency_codes() and digits[0] != "0" and not minuses
            if len(word) == 1 or (attached and not coded):
                return Layout()
        if not side and folded(word) in _SIDES_BESIDE:
            side = SIDES[folded(word)]
        elif currency or len(word) > 5 or not (currency := currency_named(word)):
            return Layout()
    return Layout(found.start(), len(digits), marks, has_mark, 1 - 2 * minuses, side, currency)


def number(value: object, spelling: Spelling | None) -> float:
    """As `values.number`, but text is read as the cell of a file in this spelling."""
    if not (spelling and spelling.as_text and isinstance(value, str)):
        return values.number(value)
    if spelling.decimal == "." and _SIMPLE(value):
        return float(value)
    text = values.present(value)
    if text is None or re.match(FAILED_FORMULA, text):
        if "nan" in value.lower():  # a program's fault, and not a person's blank
            raise ValueError(values.NOT_NUMBER)
        return math.nan
    layout = layout_of(text)
    if not layout.marks:
        raise ValueError(values.NOT_NUMBER)
    if spelling.currency and layout.currency not in (None, spelling.currency):
        raise ValueError(f"is in another currency than the model's {spelling.currency}")
    mark = layout.marks[0]
    if layout.has_mark and len(layout.marks) > 1 and not (mark := spelling.decimal or ""):
        raise ValueError(f"{AMBIGUOUS_MARK}; send it as a number")
    digits = re.sub(f"[^0-9eE{mark}+-]", "", text[layout.start : layout.start + layout.length])
    sign = layout.sign * (layout.side * spelling.debit_sign or 1)
    return values.number(digits.replace(",", ".")) * sign


def sign(value: object, spelling: Spelling) -> float:
    """What a cell of a sign column multiplies the amount by."""
    if (key := values.key(value)) is None:
        return 1.0
    if spelling.kinds:
        return -1.0 if folded(key) in REFUNDS or SIDES.get(folded(key)) == -1 else 1.0
    sides = SIDES | dict(zip(spelling.sides, (1, -1), strict=False))
    if (side := sides.get(folded(key))) is None:
        raise ValueError("says neither debit nor credit")
    return side * spelling.debit_sign
