"""What the keys of each entity say about it: which stand for nobody, and whether it is a venue."""

import numpy as np

from askance.errors import require
from askance.features.batch import Batch
from askance.features.schema import Schema, words
from askance.features.tokens import tokenisers
from askance.history.record import PLACEHOLDER

# A key with this share of all rows, and this many times a typical key's, is dominant.
_DOMINANT_SHARE, _DOMINANT_FACTOR, _DOMINANT_ROWS = 0.03, 10, 100
# Any of these could be a real key, but not one that is also dominant.
_FILLERS = (
    *(digit * length for digit in "09xX*" for length in range(1, 33)),
    *("-1", "-99", "-999", "-9999", "0.0.0.0", "127.0.0.1", "::1"),
    "00000000-0000-0000-0000-000000000000",
    *(
        spell(word)
        for word in ("cash", "empty", "not set", "other", "test", "unregistered", "walk-in")
        for spell in (str.lower, str.upper, str.title)
    ),
)
_VENUE_WORDS = {
    *("acceptor", "atm", "branch", "merchant", "mid", "outlet", "payee", "pos", "retailer"),
    *("seller", "shop", "site", "store", "supplier", "terminal", "tid", "vendor"),
}
_PAYER_WORDS = {
    *("account", "acct", "buyer", "card", "cardholder", "cc", "client", "customer", "device"),
    *("email", "fingerprint", "ip", "member", "pan", "payer", "phone", "sender", "user", "wallet"),
}
# An entity of no telling name is a venue if its keys are this many times as busy as another's.
_BUSIER = 4


def set_aside_fillers(
    schema: Schema, batch: Batch, key: bytes, notes: list[str]
) -> tuple[int, ...]:
    """Their tokens, which become placeholders in `batch`. A key that is merely busy is judged."""
    fillers: list[int] = []
    for index, (field, token) in enumerate(
        zip(schema.entities, tokenisers(schema, key), strict=False)
    ):
        tokens = batch.tokens[:, index]
        keys, counts = np.unique(tokens[tokens > PLACEHOLDER], return_counts=True)
        require(len(keys), f"--entity {field.name}: no row has a usable key")
        least = max(_DOMINANT_SHARE * len(tokens), _DOMINANT_FACTOR * np.quantile(counts, 0.9))
        found = {*keys[counts >= max(least, _DOMINANT_ROWS)].tolist()} & {*map(token, _FILLERS)}
        tokens[np.isin(tokens, np.array([*found], np.uint64))] = PLACEHOLDER
        fillers += found
        if share := (tokens == PLACEHOLDER).mean():
            notes.append(
                f"{field.name}: {share:.1%} of rows have a placeholder for a key "
                f"(first at row {np.argmax(tokens == PLACEHOLDER) + 1:,} of the data), "
                "and neither read nor write its history."
            )
    return tuple(sorted(fillers))


def find_venues(schema: Schema, batch: Batch) -> tuple[int, ...]:
    """The entities that serve many unrelated payers, by their names or else by their traffic."""
    busyness = []
    for tokens in batch.tokens.T[: len(schema.entities)]:
        counts = np.unique(tokens[tokens > PLACEHOLDER], return_counts=True)[1]
        busyness.append(np.median(np.repeat(counts, counts)) if len(counts) else np.inf)
    venues = []
    for index, field in enumerate(schema.entities):
        said = {*words(field.name)}
        by_traffic = not said & _VENUE_WORDS and busyness[index] >= _BUSIER * min(busyness)
        if not said & _PAYER_WORDS and (said & _VENUE_WORDS or by_traffic):
            venues.append(index)
    return tuple(venues)
