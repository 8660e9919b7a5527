import struct
from contextlib import suppress

import pytest
import sqlalchemy as sql
import zstandard
from redis import Redis

import askance
from askance.journal import tables
from askance.journal.database import Journal
from service.support import drained, payment, post, recorded, score, score_batch, without

CARD, MAIL = "4539148803436467", "jane.doe@example.org"
SPACED = "4539 1488 0343 6467"
SPELLINGS = [
    CARD.encode(),
    SPACED.encode(),
    *(struct.pack(layout, int(CARD)) for layout in ("<q", ">q", "<d")),
]


def content(path):
    with suppress(FileNotFoundError, IsADirectoryError):  # files come and go meanwhile
        return path.read_bytes()
    return b""


def contents(server, postgresql):
    """Every file, the store, and the journal as it is stored and as it reads once unsealed."""
    found = [*map(content, server.folder.rglob("*"))]
    if "://" in server.state:
        with Redis.from_url(server.state) as client:
            found += [part for pair in client.hgetall("askance:history").items() for part in pair]
        postgresql().call("CHECKPOINT")
        found += map(content, postgresql().data.glob("db/base/1????/1????"))
    journal = Journal(server.journal, askance.load(server.model).key)
    with journal.reading() as connection:
        for sealed in connection.scalars(sql.select(tables.blocks.c.sealed)):
            found.append(zstandard.decompress(journal.seal.decrypt(sealed)))
    journal.close()
    return b"".join(found)


@pytest.mark.parametrize("planted", [CARD, int(CARD), SPACED, f"ref-{CARD}-x"])
def test_a_planted_card_is_nowhere(request, journaled, planted):
    fields = ["id", "time", "card", "merchant", "category", "country", "amount", "note"]
    rows = [payment(**{"amount": 1e6, field: planted}) for field in fields]
    rows[0] |= {"card": "same", "merchant": "same"}
    results = score_batch(journaled, [*rows, {str(planted): 1}], key=repr(planted))
    journaled.http.get(f"/{planted}?{planted}")
    post(journaled, "/v1/labels", {"id": planted, "label": True})
    post(journaled, "/v1/lists", {"entity": "card", "key": planted, "list": "allow"})
    assert sum("score" in result for result in results) >= 5
    drained(journaled)
    assert recorded(journaled, planted)["label"]
    pages = ("/metrics", "/v1/model", "/v1/decisions")
    artefacts = {
        "stored": contents(journaled, lambda: request.getfixturevalue("postgresql")),
        "answers": repr([without(result, "id", "decision_id") for result in results]).encode(),
        **{path: journaled.http.get(path).content for path in pages},
    }
    assert all(artefacts.values())
    assert not [name for name, found in artefacts.items() if any(s in found for s in SPELLINGS)]


def test_fields_are_sealed_and_only_for_their_owner(server):
    score(server, payment(category=MAIL, card=MAIL[::-1]))
    for _ in ("in the outbox", "in the journal"):
        files = [path for path in server.folder.glob("state/**/*") if path.is_file()]
        with suppress(FileNotFoundError):
            assert not any(MAIL.encode() in path.read_bytes() for path in files)
            assert {path.stat().st_mode & 0o077 for path in [*files, server.model]} == {0}
        drained(server)
    assert MAIL[::-1] not in server.http.get("/v1/decisions").text
