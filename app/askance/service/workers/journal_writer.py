"""The process that moves decisions from the outbox to the journal, and keeps the journal tidy."""

import time

from askance.errors import AskanceError
from askance.journal import outbox, removal, writing
from askance.journal.checking import Checker
from askance.journal.list_copy import ListCopy
from askance.service.telemetry.label_counts import LabelCounts
from askance.service.telemetry.logs import log
from askance.service.workers.child import Child

_PASS_SECONDS, _EXPIRY_SECONDS, _CHECK_SECONDS = 0.25, 60, 20


def write_journal(child: Child) -> int:
    shared, journal, counters = child.shared, child.journal, child.counters
    assert journal
    assert shared.outbox
    child.beat_in_background()
    cursor, lists = outbox.Cursor(shared.outbox, child.key), ListCopy(shared.outbox)
    labels, keep, trouble, expire_at = LabelCounts(journal, counters), shared.settings.keep, "", 0.0
    finished = outbox.KEPT if child.served.model.schema.stateful else outbox.NEW
    checker, check_at = Checker(journal), 0.0
    while True:
        child.adopt_all()
        last, started = child.stopping, time.monotonic()
        try:
            for run in cursor.runs():
                counters.add("journal_decisions", amount=writing.record(journal, run))
                counters.add("outbox_damaged", amount=cursor.release(finished, keep=False))
            counters.add("outbox_damaged", amount=cursor.release(finished, keep=False))
            lists.refresh(journal)
            labels.update(child.served.model)
            if started > expire_at and not removal.expire(journal, keep):
                expire_at = started + min(keep / 10, _EXPIRY_SECONDS)
            if started > check_at:
                check_at = started + _CHECK_SECONDS
                counters.add("journal_damaged", amount=checker.step())
            if trouble:
                log.warning("The journal is available again")
            trouble = ""
        except (AskanceError, OSError) as error:
            counters.add("journal_errors")
            if trouble != (trouble := str(error)):
                log.error(
                    "The journal cannot be written; decisions wait in the outbox",
                    extra={"cause": trouble},
                )
        counters.set("journal_down", to=bool(trouble))
        if last:
            journal.close()
            return 0
        time.sleep(max(started + _PASS_SECONDS - time.monotonic(), 0))
