"""What must stop a start, rather than each process in turn. An outage is not among it."""

import asyncio
import errno
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile

from askance.engine.live.administration import journal_key
from askance.errors import AskanceError
from askance.history.store import Store, StoreUnavailableError
from askance.journal import outbox
from askance.journal.database import Journal, JournalUnavailableError
from askance.journal.list_copy import ListCopy
from askance.model.pipeline import Pipeline
from askance.service.telemetry.logs import log
from askance.service.workers.child import Shared

_STRANDED_SECONDS = 10


def check_places(shared: Shared, model: Pipeline) -> int:
    """Create or migrate the store and the journal. Returns 1 if the store was set aside."""
    store, set_aside = shared.settings.places.store_for(model.schema, wait=10.0), 0
    if shared.outbox:
        _require_writable(shared.outbox, remote=bool(store and store.remote))
        _name_stranded(shared.outbox)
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


def _require_writable(folder: Path, *, remote: bool) -> None:
    try:
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        with TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(bytes(2**16))
            probe.write(b"\0")
    except OSError as error:
        # Waiting decisions may be what has filled the disk, and only a start frees it of them.
        if error.errno in (errno.ENOSPC, errno.EDQUOT) and outbox.file_sizes(folder):
            return
        hint = "make the working directory writable" if remote else "choose another --state"
        raise AskanceError(f"cannot write in {folder.parent}: {error.strerror}; {hint}") from None


def _name_stranded(own: Path) -> None:
    """An outbox is named after its server's address, so a change of address leaves it behind."""
    for folder in {*own.parent.glob("outbox*/")} - {own}:
        with suppress(OSError):
            if outbox.age(outbox.file_sizes(folder)) > _STRANDED_SECONDS:
                log.warning(
                    "Decisions wait in the outbox of another --state or --journal",
                    extra={"outbox": folder},
                )


async def _open_once(store: Store) -> None:
    with suppress(StoreUnavailableError):
        try:
            await store.open(repair=True)
        finally:
            await store.close()
