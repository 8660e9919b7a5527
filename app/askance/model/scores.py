"""A batch's results as arrays, and the reasons for them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from askance.answer import Reason
from askance.features.batch import Batch
from askance.features.reasons import Case
from askance.kernels.arrays import Array, Bools, Floats, Ints
from askance.kernels.compiled import kernel
from askance.model.scorer import Evidence, Scorer

if TYPE_CHECKING:
    from askance.model.pipeline import Model


_MOST_REASONS, _MOST_CANDIDATES = 3, 32
# A field needs this share of the leading field's attribution to be worth a sentence.
_WORTH_SAYING = 0.15
_NO_FACTS = np.empty(0)


@dataclass(slots=True)
class Scores:
    model: "Model"
    scorer: Scorer
    batch: Batch
    times: Floats
    facts: Array | None
    features: Floats
    missing: Bools
    findings: Evidence
    scores: Floats
    p_values: Floats
    attributions: Floats

    @property
    def flagged(self) -> Bools:
        return self.p_values <= self.model.flag_rate

    @property
    def degraded(self) -> bool:
        return self.facts is None and self.model.history is not None

    @property
    def detector_bar(self) -> float:
        return self.model.detector_bars[self.scorer]

    def reasons(self, row: int) -> list[Reason]:
        """A sentence for each leading field, about whichever of its features weighs most."""
        model, found = self.model, self.findings
        case = Case(
            model.population,
            self.scorer.scaler,
            self.batch.numbers[row].tolist(),
            self.batch.tokens[row],
            self.times[row : row + 1],
            self.features[row],
            _NO_FACTS if self.facts is None else self.facts[row],
        )
        candidates = _worth_saying(
            row,
            self.attributions,
            found.parts,
            found.scaled,
            self.missing,
            model.folding[0],
            len(case.numbers),
        )
        texts: dict[int, str] = {}
        for index in candidates.tolist():
            feature = model.catalogue[index]
            if feature.field not in texts and (text := case.sentence(feature)):
                texts[feature.field] = text
                if len(texts) == _MOST_REASONS:
                    break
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
        if not missing[row, owners[feature]] and (feature < quantities or scaled[row, feature] > 0):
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
