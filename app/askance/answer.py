"""The shape of an answer, from `Model.score_one`, the service and its client alike."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, Literal, TypedDict

import msgspec

OutcomeName = Literal["approve", "review", "decline"]


class Reason(TypedDict):
    field: str
    text: str


class Opinion(TypedDict):
    score: float
    flagged: bool


class Answer(TypedDict):
    """`score` is from 0 to 1, and higher is stranger; `baseline` and the `attributions` sum to it.
    `p_value` is the share of ordinary traffic that scores as high, and `flagged` whether that is
    within the flag rate. `degraded` says that history was unavailable."""

    id: Any
    decision_id: str | None
    score: float
    p_value: float
    flagged: bool
    fraud_probability: float | None
    outcome: OutcomeName
    rule: str | None
    baseline: float
    attributions: dict[str, float]
    reasons: list[Reason]
    detectors: dict[str, Opinion]
    missing: list[str]
    degraded: bool
    model: str


@lru_cache(maxsize=256)
def object_with(names: tuple[str, ...]) -> Callable[..., Any]:
    """Makes what prints as a JSON object with these names, from its values in their order.

    A struct is made and printed several times as fast as a dict, but may have no name that needs
    an escape.
    """
    keys = {f"value{at}": name for at, name in enumerate(names)}
    try:
        return msgspec.defstruct("Object", keys, rename=keys, gc=False)
    except ValueError:
        return lambda *values: dict(zip(names, values, strict=True))


def values_of(made: Any) -> Iterable[Any]:
    return made.values() if isinstance(made, dict) else msgspec.structs.astuple(made)


# An `Answer` on its way to be printed, with attributes in place of keys.
Printable = Any
printable = msgspec.defstruct("Printable", Answer.__annotations__, gc=False)
printable_opinion = msgspec.defstruct("Printable", Opinion.__annotations__, gc=False)


class Refusal(TypedDict):
    error: dict[str, Any]


class RecordedAnswer(Answer):
    decided_at: str
    transaction: dict[str, Any]
    label: bool | None
    policy: str | None
    rules_held: list[str]
