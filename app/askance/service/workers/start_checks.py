"""What must stop a start, rather than each process in turn. An outage is not among it."""

import asyncio
from contextlib import suppress
from tempfile import TemporaryFile

from askance.engine.live.administration import journal_key
from askance.errors import AskanceError
from askance.history.store import Store, StoreUnavailableError
from askance.journal import outbox
from askance.journal.database import Journal, JournalUnavailableError
from askance.journal.list_copy import ListCopy
from askance.model.pipeline import Pipeline
from askance.service.workers.child import Shared


def check_places(shared: Shared, model: Pipeline) -> int:
    """Create or migrate the store and the journal. Returns 1 if the store was set aside."""
    store, set_aside = shared.settings.places.store_for(model.schema, wait=10.0), 0
    # If decisions are waiting, they may be what has filled the disk, and only a start frees it.
    if shared.outbox and not outbox.file_sizes(shared.outbox):
        try:
            shared.outbox.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            shared.outbox.mkdir(mode=0o700, exist_ok=True)
            with TemporaryFile(dir=shared.outbox, buffering=0) as probe:
                probe.write(bytes(2**16))
                probe.write(b"\0")
        except OSError as error:
            hint = (
                "make the working directory writable"
                if store and store.remote
                else "choose another --state"
            )
            raise AskanceError(
                f"cannot write in {shared.outbox.parent}: {error.strerror}; {hint}"
            ) from None
    if store:
        set_aside = int(not store.examine())
        asyncio.run(_open_once(store))
    if shared.journal and shared.outbox:
        journal = Journal(shared.journal, journal_key(model))
        try:
            ListCopy(shared.outbox).refresh(journal)
        except JournalUnavailableError as error:
            if error.lasting:
                raise
        finally:
            journal.close()
    return set_aside


async def _open_once(store: Store) -> None:
    with suppress(StoreUnavailableError):
        try:
            await store.open(repair=True)
        finally:
            await store.close()
