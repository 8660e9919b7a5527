"""The process that moves decisions from the outbox to the journal, and keeps the journal tidy."""

import time
from collections.abc import Callable

from askance.errors import AskanceError
from askance.journal import outbox, removal, writing
from askance.journal.checking import Checker
from askance.journal.list_copy import ListCopy
from askance.service.telemetry.label_counts import LabelCounts
from askance.service.telemetry.logs import log
from askance.service.workers.child import JOURNALED_TO, Child
from askance.service.workers.giving_way import giving_way

_PASS_SECONDS, _EXPIRY_SECONDS, _CHECK_SECONDS = 0.5, 60, 20


class JournalWriter:
    def __init__(self, child: Child) -> None:
        assert child.journal
        assert child.shared.outbox
        self._child, self._journal, self._counters = child, child.journal, child.counters
        self._cursor = outbox.Cursor(child.shared.outbox, child.key)
        self._lists, self._checker = ListCopy(child.shared.outbox), Checker(child.journal)
        self._labels = LabelCounts(child.journal, child.counters)
        self._expire_at = self._check_at = 0.0

    def run(self) -> int:
        child, trouble = self._child, ""
        child.beat_in_background()
        while True:
            child.adopt_all()
            last, started = child.stopping, time.monotonic()
            # Each by itself, since expiry is what gives a full database room again.
            with giving_way(_PASS_SECONDS):
                causes = [self._attempt(one) for one in (self._record, self._follow, self._tidy)]
            if trouble != (trouble := next(filter(None, causes), "")):
                if trouble:
                    message = "The journal cannot be written; decisions wait in the outbox"
                    log.error(message, extra={"cause": trouble})
                else:
                    log.warning("The journal is available again")
            if last:
                self._journal.close()
                return 0
            self._counters.set("journal_down", to=bool(trouble))
            time.sleep(max(started + _PASS_SECONDS - time.monotonic(), 0))

    def _attempt(self, chore: Callable[[], None]) -> str:
        try:
            chore()
        except (AskanceError, OSError) as error:
            self._counters.add("journal_errors")
            self._counters.set("journal_down", to=True)
            return str(error)
        return ""

    def _record(self) -> None:
        started = time.monotonic()
        for count, run in enumerate(self._cursor.runs()):
            self._counters.add("journal_decisions", amount=writing.record(self._journal, run))
            if count:  # a long backlog must hold up neither its files' deletion nor a block
                self._release()
                self._lists.refresh(self._journal)
        self._child.shared.signs[JOURNALED_TO] = started
        self._release()

    def _release(self) -> None:
        finished = outbox.KEPT if self._child.served.model.schema.stateful else outbox.NEW
        self._counters.add("outbox_damaged", amount=self._cursor.release(finished, keep=False))

    def _follow(self) -> None:
        self._lists.refresh(self._journal)
        self._labels.update(self._child.served.model)

    def _tidy(self) -> None:
        now, keep = time.monotonic(), self._child.shared.settings.keep
        if now > self._expire_at and not removal.expire(self._journal, keep):
            self._expire_at = now + min(keep / 10, _EXPIRY_SECONDS)
        if now > self._check_at:
            self._check_at = now + _CHECK_SECONDS
            self._counters.add("journal_damaged", amount=self._checker.step())
