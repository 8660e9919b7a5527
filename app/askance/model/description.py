"""A model in plain data, for `askance inspect` and `/v1/model`."""

from typing import Any

from askance.features.schema import Field
from askance.model.calibration import BASELINE
from askance.model.pipeline import Pipeline


def describe(model: Pipeline) -> dict[str, Any]:
    schema, calibration = model.schema, model.scorer.calibration
    method = "logistic" if model.scorer.blend.logistic else "detectors"
    method = "trees" if model.scorer.boosting else method
    return {
        "version": model.version,
        "fields": [
            {"name": field.name, "role": field.role, "required": field.required}
            for field in schema.fields
        ],
        "id": "+".join(schema.id_columns) or None,
        "timezone": schema.timezone,
        "detectors": [detector.name for detector in model.scorer.detectors],
        "vote": model.scorer.blend.vote,
        "uses_labels": method != "detectors",
        "method": method,
        "uses_entity_risk": model.uses_entity_risk,
        "label_delay": model.label_delay,
        "flag_rate": model.flag_rate,
        "achieved_flag_rate": calibration.achieved_rate(model.flag_rate),
        "threshold": calibration.threshold(model.flag_rate),
        "baseline": BASELINE,
        "training_rows": model.population.rows,
        "calibration_rows": len(calibration.held_out),
        "example": example(model),
    }


def example(model: Pipeline) -> dict[str, Any]:
    """Made up: rounded medians, and no time, which means now. A model knows its categories only
    by their hashes, so these are unseen ones. It has no id, so it can be edited and sent again."""
    made_up: dict[str, Any] = {}
    for index, field in enumerate(model.schema.fields):
        if field.role != "time":
            columns = field.columns[:1] if field.role == "amount" else field.columns
            made_up.update(dict.fromkeys(columns, _value(model, index, field)))
    return made_up


def _value(model: Pipeline, index: int, field: Field) -> object:
    if field in model.schema.hashed:
        return f"example-{field.role}"
    median = model.plain.scaler.quantile(index, 0.5)
    if field.spelling and field.spelling.weights:
        median *= field.spelling.weights[0]
    return bool(median) if field.role == "boolean" else float(f"{median:.3g}")
