"""Choosing which of a transaction's features are worth a sentence."""

import numpy as np

from askance.answer import Reason
from askance.features.reasons import Case
from askance.kernels.arrays import Bools, Floats, Ints
from askance.kernels.compiled import kernel
from askance.model.pipeline import Pipeline
from askance.model.scores import Scores

_MOST_REASONS, _MOST_CANDIDATES = 3, 32
# A field needs this share of the leading field's attribution to be worth a sentence.
_WORTH_SAYING = 0.15
_NO_FACTS = np.empty(0)


def reasons(model: Pipeline, scored: Scores, row: int) -> list[Reason]:
    """A sentence for each leading field, about whichever of its features weighs most."""
    case = Case(
        model.population,
        scored.scorer.scaler,
        scored.batch.numbers[row].tolist(),
        scored.batch.tokens[row],
        scored.times[row : row + 1],
        scored.features[row],
        _NO_FACTS if scored.facts is None else scored.facts[row],
    )
    candidates = _worth_saying(
        row,
        scored.attributions,
        scored.evidence.parts,
        scored.evidence.scaled,
        scored.missing,
        model.folding[0],
        len(case.numbers),
    )
    texts: dict[int, str] = {}
    for index in candidates.tolist():
        field = model.folding[0].item(index)
        if field in texts:
            continue
        if index < len(model.catalogue):
            text = case.sentence(model.catalogue[index])
        else:
            text = model.tree_inputs.sentence(index, case)
        if text:
            texts[field] = text
            if len(texts) == _MOST_REASONS:
                break
    if not texts:
        field = int(scored.attributions[row].argmax())
        name = model.schema.names[field]
        texts[field] = (
            f"{name} is missing"
            if scored.missing[row, field]
            else f"no field is odd alone, but together they are, and {name} weighs most"
        )
    return [{"field": model.schema.names[field], "text": text} for field, text in texts.items()]


@kernel
def _worth_saying(
    row: int,
    attributions: Floats,
    parts: Floats,
    scaled: Floats,
    missing: Bools,
    owners: Ints,
    quantities: int,
) -> Ints:
    """The leading features, by their field's attribution and then by their own part in it."""
    order, count, leading = np.empty(parts.shape[1], np.int64), 0, -np.inf
    for feature in range(len(order)):
        found = scaled[row, feature] if feature < scaled.shape[1] else parts[row, feature]
        if not missing[row, owners[feature]] and (feature < quantities or found > 0):
            order[count], count = feature, count + 1
            leading = max(leading, attributions[row, owners[feature]])
    for place in range(min(count, _MOST_CANDIDATES)):
        for other in range(place + 1, count):
            a, b = order[place], order[other]
            ahead = attributions[row, owners[b]] - attributions[row, owners[a]]
            if ahead > 0 or (ahead == 0 and parts[row, b] > parts[row, a]):
                order[place], order[other] = b, a
        if attributions[row, owners[order[place]]] < min(_WORTH_SAYING * leading, leading):
            return order[:place]
    return order[: min(count, _MOST_CANDIDATES)]
