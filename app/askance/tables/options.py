"""What a user can say about files that do not speak for themselves, and what a model remembers."""

from dataclasses import dataclass

from askance.errors import AskanceError, require

DATE_ORDERS = ("dmy", "mdy", "ymd")


@dataclass(frozen=True)
class ReadOptions:
    sheet: str | None = None
    date_order: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    time_format: str | None = None  # as for `datetime.strptime`
    columns: tuple[str, ...] = ()  # names for a file that has no header
    fraud_value: str | None = None  # the word that marks fraud in a column of labels

    def __post_init__(self) -> None:
        require(self.decimal in (None, ".", ","), "--decimal must be . or ,")
        require(self.date_order in (None, *DATE_ORDERS), "--date-order must be dmy, mdy or ymd")
        given: str | tuple[str, ...] = self.columns or ()
        names = given.split(",") if isinstance(given, str) else given
        object.__setattr__(self, "columns", tuple(name.strip() for name in names))


class OptionNeededError(AskanceError):
    """A file cannot be opened without this field of `ReadOptions`."""

    def __init__(self, message: str, option: str = "") -> None:
        super().__init__(message)
        self.option = option


@dataclass(frozen=True)
class Spelling:
    """How the training data wrote a field. It settles what a later file or request leaves open."""

    as_text: bool = False  # whether numbers came as text, which may then be in any spelling
    decimal: str | None = None
    currency: str | None = None  # of the sign that amounts carried
    debit_sign: float = 1.0  # of an amount marked as a debit; -1 where credits go unmarked
    sides: tuple[str, ...] = ()  # a sign column's own words for a debit and a credit
    kinds: bool = False  # whether it names kinds of payment instead, of which a few are credits
    weights: tuple[float, ...] = ()  # what each of a pair of columns adds to the amount
    date_orders: tuple[str, ...] = ()
    time_format: str | None = None
    day_numbers: bool = False  # as a spreadsheet counts them
    undated: bool = False  # whether words such as Pending stood in for dates
    zone: str | None = None  # named in the header
