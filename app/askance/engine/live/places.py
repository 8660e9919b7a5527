"""Where a model's live data is, from `--state` and `--journal`."""

import re
from dataclasses import dataclass, field
from hashlib import blake2b
from pathlib import Path

from askance.addresses import is_url, without_credentials
from askance.errors import AskanceError
from askance.features.schema import Schema
from askance.history.store import Store, identity_of

DEFAULT_STATE = "askance-state"
_LIKE_AN_ADDRESS = re.compile(r":\d+(/\w+)?$|^[^/]*:.*@|(^| )(host|password|dbname) ?=").search
JOURNAL_FILE = "journal.sqlite"


@dataclass(frozen=True)
class Places:
    state: str = field(default=DEFAULT_STATE, repr=False)
    journal: str | None = field(default=None, repr=False)  # or "off"; None for the default

    def __post_init__(self) -> None:
        # As a folder or a file, it would give each replica its own.
        for option, given, scheme in (
            ("state", self.state, "redis"),
            ("journal", self.journal, "postgresql"),
        ):
            if given and not is_url(given) and _LIKE_AN_ADDRESS(given):
                raise AskanceError(
                    f"--{option} looks like a server's address; put {scheme}:// before it"
                )

    def journal_for(self, schema: Schema) -> str | None:
        if self.journal:
            return None if self.journal.lower() == "off" else self.journal
        embedded = schema.stateful and not is_url(self.state)
        return str(Path(self.state, JOURNAL_FILE)) if embedded else None

    def store_for(self, schema: Schema, wait: float | None = None) -> Store | None:
        """`wait` is how long an embedded store may keep a write waiting, if not a payment's."""
        if not schema.stateful:
            return None
        if is_url(self.state):
            from askance.history.shared import SharedStore

            return SharedStore(self.state, store_identity(schema))
        from askance.history.embedded import EmbeddedStore

        journaled = bool(self.journal_for(schema))
        return EmbeddedStore(Path(self.state), store_identity(schema), wait, journaled=journaled)

    def outbox_for(self, schema: Schema) -> Path | None:
        """Services that share a working directory but not a store each get their own."""
        if schema.stateful and not is_url(self.state):
            return Path(self.state, "outbox").absolute()
        if not (served := self.state if schema.stateful else self.journal_for(schema)):
            return None
        address = without_credentials(served) if is_url(served) else str(Path(served).absolute())
        folder = DEFAULT_STATE if is_url(self.state) else self.state
        return Path(
            folder, f"outbox-{blake2b(address.encode(), digest_size=4).hexdigest()}"
        ).absolute()


def store_identity(schema: Schema) -> bytes:
    return identity_of(schema.key_id, [entity.name for entity in schema.entities])
