"""The shape of an answer, from `Model.score_one`, the service and its client alike."""

from typing import Any, Literal, TypedDict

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


class Refusal(TypedDict):
    error: dict[str, Any]


class RecordedAnswer(Answer):
    decided_at: str
    transaction: dict[str, Any]
    label: bool | None
    policy: str | None
    rules_held: list[str]
