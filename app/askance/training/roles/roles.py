"""What each column is for, and why."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from askance.errors import require
from askance.features.schema import Field, Role
from askance.model.pipeline import ColumnRole
from askance.tables.options import Spelling

IGNORED = "ignored"


class Guess(NamedTuple):
    """Beside the roles of fields: `clock`, the parts of a date, `id`, `key`, `code`, `outcome`."""

    role: str
    why: str


Guesses = dict[str, Guess]


def guessed(guesses: Guesses, *roles: str) -> list[str]:
    return [column for column, guess in guesses.items() if guess.role in roles]


@dataclass
class Roles:
    fields: list[Field] = field(default_factory=list)
    id_columns: tuple[str, ...] = ()
    id_inferred: bool = False
    label: str | None = None
    timezone: str = "UTC"
    codes: list[str] = field(default_factory=list)  # ignored only for having so many values
    told: dict[str, ColumnRole] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def tell(self, columns: tuple[str, ...], role: str, why: str) -> None:
        for column in columns:
            self.told[column] = ColumnRole(column, role, why)

    def use(self, columns: tuple[str, ...], role: Role, why: str, required: bool = False) -> Field:
        self.fields.append(Field(columns, role, required, spelling=Spelling()))
        self.tell(columns, role, why)
        return self.fields[-1]

    def amend(self, field: Field, qualifier: str | None = None, **spelling: Any) -> Field:
        at, spelled = self.fields.index(field), replace(field.spelling or Spelling(), **spelling)
        self.fields[at] = replace(field, qualifier=qualifier or field.qualifier, spelling=spelled)
        return self.fields[at]

    def guessed(self, field: Field) -> bool:
        return len(field.columns) == 1 and not self.told[field.name].why.startswith("--")

    def drop(self, field: Field, why: str) -> None:
        self.fields.remove(field)
        self.tell(field.columns, IGNORED, why)
        self.require_usable()

    def require_usable(self) -> None:
        require(
            any(field.role != "time" for field in self.fields),
            "no column can be used: "
            + "; ".join(f"{told.column} ({told.why})" for told in list(self.told.values())[:8])
            + ". Name the columns to use with --amount, --numeric or --categorical",
        )

    def having(self, role: Role) -> Field | None:
        return next((field for field in self.fields if field.role == role), None)


def entity_hint(column: str) -> str:
    return f"; --entity {quoted(column)} judges each against its own past"


def quoted(column: str) -> str:
    return column if column.replace("_", "").replace(".", "").isalnum() else f'"{column}"'
