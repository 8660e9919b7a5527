"""The list of a model's features: what each measures, and the field that it speaks for."""

from enum import IntEnum
from typing import NamedTuple

from askance.features.schema import Schema
from askance.history.record import COUNTERPARTS, DAY, WINDOWS


class Kind(IntEnum):
    """A QUANTITY is in its field's own unit. Every other kind is *evidence*: 0 for the ordinary,
    and about 1 for the clearly unusual, so that it is never strange to have too little."""

    QUANTITY = 0
    RARITY = 1
    HOUR = 2
    WEEKDAY = 3
    # From here on, features need history.
    AMOUNT_FOR_ENTITY = 4
    COUNT = 5
    SPEND = 6
    GAP = 7
    HOUR_FOR_ENTITY = 8
    COUNTERPARTS = 9
    NOVELTY = 10
    CROWD = 11


class Feature(NamedTuple):
    kind: Kind
    field: int  # index in the schema's fields
    entity: int = 0  # index in the schema's entities
    detail: int = 0  # the window of a COUNT, the other entity of COUNTERPARTS, the tag of NOVELTY
    ring_only: bool = False  # it looks no further than the entity's last 32 payments


def own_features(schema: Schema) -> list[Feature]:
    """Those that need only the transaction. They come first in every row of features."""
    features = []
    for index, field in enumerate(schema.fields):
        if field.role == "time":
            features += [] if schema.dates_only else [Feature(Kind.HOUR, index)]
            features.append(Feature(Kind.WEEKDAY, index))
        elif field.role not in ("entity", "code"):
            features.append(
                Feature(Kind.QUANTITY if index < len(schema.numeric) else Kind.RARITY, index)
            )
    return features


def history_features(schema: Schema) -> list[Feature]:
    """Those that training gives a model, which stores its own list.

    A payer's pace is its own doing. A venue's is its customers', and so it is evidence only against
    a payment that resembles what is odd about it.
    """
    first, entities = len(schema.numeric), range(len(schema.entities))
    spans = enumerate(WINDOWS[:COUNTERPARTS])
    windows = [at for at, span in spans if span >= DAY or not schema.dates_only]
    features = []
    for entity in entities:
        field = first + entity
        if schema.has_amount:
            features.append(Feature(Kind.AMOUNT_FOR_ENTITY, 0, entity))
        if entity in schema.venues:
            features.append(Feature(Kind.CROWD, field, entity))
            continue
        if schema.has_amount:
            features.append(Feature(Kind.SPEND, field, entity, windows[0]))
        features += [Feature(Kind.COUNT, field, entity, window) for window in windows]
        if not schema.dates_only:
            features.append(Feature(Kind.GAP, field, entity))
            features.append(Feature(Kind.HOUR_FOR_ENTITY, len(schema.fields) - 1, entity))
        others = [other for other in entities if other != entity]
        features += [Feature(Kind.COUNTERPARTS, field, entity, other) for other in others]
    for tag in range(len(schema.tags)):
        if set(entities) - {tag, *schema.venues}:
            features.append(Feature(Kind.NOVELTY, first + tag, detail=tag))
    return features
