"""The lists and the erased entities, as one process knows them from their local copy."""

from pathlib import Path

from askance.journal.list_copy import ListCopy
from askance.journal.lists import Listing
from askance.policy.lists import ListName, Lists

# Few enough not to hold a worker up for long.
_AT_ONCE = 20_000
_NAMES: dict[Listing, ListName] = {Listing.ALLOW: "allow", Listing.BLOCK: "block"}


class Listed:
    def __init__(self, folder: Path | None) -> None:
        self.lists = Lists()
        self.erased: dict[int, float] = {}
        self._copy = ListCopy(folder) if folder else None

    def refresh(self) -> list[int]:
        """Returns the entities that have just been erased."""
        if not self._copy:
            return []
        afresh, changes = self._copy.news(_AT_ONCE)
        if afresh:
            self.lists.clear()
            self.erased.clear()
        for change in changes:
            self.lists.set(change.token, _NAMES.get(change.listing), change.until)
            if change.listing == Listing.ERASED:
                self.erased[change.token] = change.changed_at
        return [one.token for one in changes if one.listing == Listing.ERASED and not afresh]
