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
