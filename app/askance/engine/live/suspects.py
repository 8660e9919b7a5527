"""Which of its entities a flag is about. The flags about one entity are reviewed as one case."""

from collections.abc import Sequence

from askance.features.schema import Schema
from askance.history.record import DAY, PLACEHOLDER, WINDOWS
from askance.kernels.arrays import Array

# A key with more payments than this on an ordinary day, such as a make of phone, is not one payer.
_CROWD = 20
_TODAY = WINDOWS.index(DAY)


def suspects(schema: Schema, tokens: Sequence[int], facts: Array | None) -> tuple[int, ...]:
    """The place of the case's entity, and after a venue's that of its payer.

    It is the payer's entity that was busiest in the last day. But newcomers who have paid at one
    venue only, as tested cards have, are that venue's case.
    """
    present = [at for at in range(len(schema.entities)) if tokens[at] > PLACEHOLDER]
    payers = [at for at in present if at not in schema.venues]
    if facts is None or not payers:
        return tuple((payers or present)[:1])
    today, ages = facts["counts"][:, _TODAY].tolist(), facts["age"].tolist()
    ever = facts["lifetime"].tolist()
    single = [at for at in payers if ever[at] - today[at] <= _CROWD * max(ages[at] / DAY, 1)]
    payer = max(single or payers, key=today.__getitem__)
    if single and all(ages[at] < DAY for at in single):
        met = facts["distinct"][payer].tolist()
        for venue in schema.venues:
            if venue in present and met[venue] <= 1:
                return venue, payer
    return (payer,)
