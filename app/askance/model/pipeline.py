"""The fitted pipeline: fields -> features -> detectors -> blend -> calibration."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from askance.errors import require
from askance.features.batch import Batch
from askance.features.catalogue import Feature, history_features, own_features
from askance.features.from_json import JsonDecoder
from askance.features.habits import HabitFeatures, Habits
from askance.features.named import NamedFeature, NamedValues, named_features
from askance.features.population import Population
from askance.features.schema import Schema
from askance.features.secret import key_matching
from askance.history.seed import Seed
from askance.kernels.arrays import Array, Bools, Floats, Ints, require_shape
from askance.model import file
from askance.model.drift import DriftReference
from askance.model.entity_risk import EntityRisk
from askance.model.scorer import Evidence, Scorer
from askance.model.scores import Scores
from askance.model.tree_inputs import TreeFeatures, TreeInputs
from askance.tables.options import ReadOptions


@dataclass(frozen=True)
class ColumnRole:
    column: str
    role: str
    why: str


@dataclass(frozen=True, eq=False)
class Provenance:
    """What the model was trained on."""

    roles: tuple[ColumnRole, ...]
    notes: tuple[str, ...]
    frauds: int
    first_time: float | None
    last_time: float | None
    sketch: Array  # short hashes of some training rows, to recognise them by
    options: str = ""  # those that were given, as TOML

    @property
    def read(self) -> ReadOptions:
        """How the training files were opened, for later files that need the same."""
        given = tomllib.loads(self.options)
        return ReadOptions(**{name: given[name] for name in vars(ReadOptions()) if name in given})


@dataclass(frozen=True, eq=False)
class History:
    """The part of a model that judges entities against their own past."""

    habits: Habits
    scorer: Scorer
    seed: Seed
    frauds: Array  # the `payment_keys` of those that the seed knows, so that each counts once
    risk: EntityRisk | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Pipeline:
    """All that a model file holds."""

    population: Population
    plain: Scorer  # judges a transaction by its own fields
    history: History | None
    drift: DriftReference
    provenance: Provenance
    flag_rate: float
    label_delay: float | None  # seconds after which a payment without a label is genuine
    tree_features: TreeFeatures | None = None

    def __post_init__(self) -> None:
        own, fields = len(own_features(self.schema)), len(self.schema.fields)
        require(bool(self.history) == bool(self.schema.entities), "the history does not fit")
        require_shape(self.plain.scaler.spread, own)
        require_shape(self.drift.limits, own + 1)
        if self.history:
            for scorer in self._scorers[1:]:
                require_shape(scorer.scaler.spread, len(self.catalogue))
            require_shape(self.history.frauds, len(self.history.frauds), dtype=np.uint64)
            self.history.habits.require_fit(self.schema)
            names = [[detector.name for detector in scorer.detectors] for scorer in self._scorers]
            require(names[:-1] == names[1:], "the detectors do not fit the history")
        require(0 < self.flag_rate < 1, "the flag rate must be between 0 and 1, such as 0.01")
        require(0 <= (self.label_delay or 0) < np.inf, "the label delay is malformed")
        for scorer in self._scorers:
            require_shape(scorer.calibration.typical_shares, fields)
            require(
                not scorer.boosting
                or (self.tree_features and scorer.boosting.trees.inputs == len(self.folding[0])),
                "the trees do not fit the features",
            )
            require(
                self.flag_rate >= scorer.calibration.smallest_rate,
                f"this model was calibrated on {len(scorer.calibration.held_out):,} rows, too few "
                f"for a flag rate of {self.flag_rate:g}; retrain with that --flag-rate",
            )

    @property
    def schema(self) -> Schema:
        return self.population.schema

    @property
    def scorer(self) -> Scorer:
        """The scorer in use while nothing is degraded."""
        return self._scorers[-1]

    @property
    def uses_entity_risk(self) -> bool:
        return bool(self.history and self.history.risk)

    @cached_property
    def version(self) -> str:
        """Eight hex digits of the file's checksum."""
        return file.version_of(file.payload_of(self))

    def with_flag_rate(self, flag_rate: float | None) -> Self:
        """The same model, of the same version, with another review budget."""
        if flag_rate is None:
            return self
        changed = replace(self, flag_rate=flag_rate)
        changed.__dict__["version"] = self.version
        return changed

    def score_batch(
        self, batch: Batch, times: Floats, facts: Array | None, *, explain: bool = True
    ) -> Scores:
        """The one way from a batch to its results. Without facts, history is left out."""
        if facts is None or self.history is None:
            return self.score_with(self.plain, batch, times, None, explain=explain)
        risk, without_risk = self.history.risk, self.history.scorer
        heard = risk.informed_rows(facts) if risk else 0
        scorer = risk.scorer if risk and heard else without_risk
        scores = self.score_with(scorer, batch, times, facts, explain=explain)
        if risk and 0 < heard < len(times):
            silent = ~(facts["silence"][:, 0] <= risk.patience)
            rows = batch.take(silent), times[silent], facts[silent]
            scores.overwrite(silent, self.score_with(without_risk, *rows, explain=explain))
        return scores

    def features_of(
        self, batch: Batch, times: Floats, facts: Array | None, *, seen: bool = False
    ) -> tuple[Floats, Bools]:
        """The detectors' features, and the missing fields. `seen` rows were counted in training."""
        scorer = self.plain if facts is None else self.scorer
        features = np.empty((len(times), len(scorer.scaler.spread)))
        missing = self.population.fill(batch, times, features, seen=seen)
        if facts is not None:
            self._habit_features.fill(batch, times, facts, features)
        return features, missing

    def score_with(
        self,
        scorer: Scorer,
        batch: Batch,
        times: Floats,
        facts: Array | None,
        *,
        explain: bool = True,
    ) -> Scores:
        features, missing = self.features_of(batch, times, facts)
        evidence = scorer.examine(features, explain=explain)
        scaled, detected, taught, surprises, parts = evidence
        if scorer.boosting:
            inputs = self.tree_inputs.fill(batch, times, facts, features, detected)
            taught, blended, parts = scorer.boosting.apply(
                inputs, scaled, taught, parts, len(detected)
            )
            evidence = Evidence(scaled, detected, blended, surprises, parts)
        scores, p_values, attributions = scorer.calibration.apply(
            evidence.blended, evidence.parts, missing, *self.folding
        )
        return Scores(
            scorer,
            batch,
            times,
            facts,
            features,
            missing,
            evidence,
            scores,
            p_values,
            attributions,
            flagged=p_values <= self.flag_rate,
            detector_flags=evidence.surprises > scorer.detector_bar(self.flag_rate),
            degraded=facts is None and self.history is not None,
            fraud_probabilities=scorer.odds.chances(taught) if scorer.odds else None,
        )

    @cached_property
    def key(self) -> bytes:
        return key_matching(self.schema.key_id) if self.schema.key_id else b""

    @cached_property
    def decoder(self) -> JsonDecoder:
        return JsonDecoder(self.schema, self.key)

    @cached_property
    def catalogue(self) -> list[Feature]:
        return own_features(self.schema) + (self.history.habits.catalogue if self.history else [])

    @cached_property
    def named_features(self) -> dict[str, NamedFeature]:
        return named_features(self.schema)

    def named_values(self, names: Sequence[str]) -> NamedValues:
        return NamedValues(self.population, names)

    @cached_property
    def tree_inputs(self) -> TreeInputs:
        assert self.tree_features
        detectors = len(self.plain.detectors)
        return TreeInputs(self.population, self.catalogue, self.tree_features, detectors)

    @cached_property
    def _scorers(self) -> tuple[Scorer, ...]:
        if not self.history:
            return (self.plain,)
        risk = self.history.risk
        return (self.plain, self.history.scorer, *([risk.scorer] if risk else []))

    @cached_property
    def _habit_features(self) -> HabitFeatures:
        assert self.history
        return HabitFeatures(self.population, self.history.habits)

    @cached_property
    def folding(self) -> tuple[Ints, Bools]:
        owners = np.array([feature.field for feature in self.catalogue])
        return self.tree_inputs.owners if self.tree_features else owners, folding(self.schema)[1]


def folding(schema: Schema) -> tuple[Ints, Bools]:
    """Each feature's field, and the fields whose absence is suspect. A time may be left out."""
    owners = [feature.field for feature in own_features(schema) + history_features(schema)]
    expected = [field.always_seen and field.role != "time" for field in schema.fields]
    return np.array(owners), np.array(expected)
