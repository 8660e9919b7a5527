"""What a store keeps beside its records, so that everything is entered once. A stored format."""

from collections.abc import Sequence

import msgspec

from askance.answer import Reason


class Receipt(msgspec.Struct, array_like=True, gc=False):
    """Under each of a payment's retry keys. Only its id's holds the answer."""

    fingerprint: bytes
    decided_at: float
    batch_rows: int = 0  # in the request that an Idempotency-Key came with; 0 if unknown
    heading: bytes = b""  # the key of the note that says what `decision` stands for
    decision: bytes = b""
    reasons: Sequence[Reason] = ()


class Progress(msgspec.Struct, array_like=True):
    """How much of which journal a store holds. Without this note it has lost everything."""

    epoch: bytes  # random, and new after each loss
    journal: str = ""
    position: int = 0
    change: int = 0  # the last change to a label
    rebuilding_until: float = 0.0  # renewed as a rebuild goes on, and until then it is not used


PROGRESS = b"progress"
encoded = msgspec.msgpack.Encoder().encode
receipt_of = msgspec.msgpack.Decoder(Receipt).decode
progress_of = msgspec.msgpack.Decoder(Progress).decode
