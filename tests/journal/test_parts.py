from urllib.parse import unquote, urlsplit

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given
from hypothesis import strategies as st

from askance import AskanceError
from askance.addresses import escaped, without_credentials
from askance.features.masking import without_cards, without_long_numbers
from askance.journal import tables
from askance.journal.database import Journal
from askance.journal.sealing import DamagedError, Seal
from askance.model.decision import Decision, Heading

KEY = bytes(range(32))
# Networks' published test numbers.
CARDS = [
    "4111111111111111",
    "5555555555554444",
    "378282246310005",
    "2223003122003222",
    "30569309025904",
]


def test_the_migrations_make_the_tables_that_the_code_uses(tmp_path):
    journal = Journal(str(tmp_path / "j.sqlite"), KEY)
    with journal.reading() as connection:
        context = MigrationContext.configure(
            connection, opts={"version_table": tables.VERSION_TABLE}
        )
        assert context.get_current_revision() == tables.REVISION
        assert compare_metadata(context, tables.metadata) == []
    journal.close()


@pytest.mark.parametrize(
    ("revision", "key", "cause"),
    [("9999", KEY, "later release"), (tables.REVISION, KEY[::-1], "another secret")],
)
def test_anothers_journal_is_refused(tmp_path, revision, key, cause):
    first, second = (Journal(str(tmp_path / "j.sqlite"), own) for own in (KEY, key))
    with first.writing() as connection:
        connection.exec_driver_sql(f"UPDATE {tables.VERSION_TABLE} SET version_num = '{revision}'")
    with pytest.raises(AskanceError, match=cause), second.reading():
        pass
    first.close()
    second.close()


@given(st.binary(max_size=80), st.data())
def test_any_flipped_bit_breaks_a_seal(content, data):
    sealed = bytearray(Seal(KEY).encrypt(content))
    assert Seal(KEY).decrypt(bytes(sealed)) == content
    sealed[data.draw(st.integers(0, len(sealed) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    with pytest.raises(DamagedError):
        Seal(KEY).decrypt(bytes(sealed))


@given(*[st.integers(1, 20)] * 3, st.integers(0, 20))
def test_a_packed_decision_gives_the_same_answers(rows, fields, detectors, rules):
    rng = np.random.default_rng(rows)
    names = [tuple(map(str, range(count))) for count in (fields, detectors, rules)]
    heading = Heading("version", 0.2, names[0], names[1], "policy", names[2])
    decision = Decision(
        heading,
        *rng.random((3, rows)),
        rng.normal(size=(rows, fields)),
        rng.normal(size=(detectors, rows)).T,
        rng.integers(3, size=rows, dtype=np.uint8),
        rng.integers(-1, rules, rows, np.int16),
        *(rng.random((rows, *more)) < 0.5 for more in ([], [], [fields], [detectors], [rules])),
        {0: [{"field": "0", "text": "why"}]},
    )
    again = Decision.unpacked(heading, decision.packed(), decision.reasons)
    assert again.answers(range(rows)) == decision.answers(range(rows))
    assert (again.hits == decision.hits).all()


@given(
    st.sampled_from(CARDS),
    st.sampled_from(["", " ", "-", "\xa0", " - "]),
    *[st.sampled_from(["", "order", "card ", "#", "-", "2026-", "feebdaed-"])] * 2,
)
def test_a_card_is_masked_wherever_it_stands(card, gap, before, after):
    text = before + gap.join(card[at : at + 4] for at in range(0, len(card), 4)) + after[::-1]
    for mask in (without_cards, without_long_numbers):
        assert card[:8] not in mask(text).replace(gap or "x", "")


@pytest.mark.parametrize(
    "identity",
    [
        "4111111111111112",
        "20260104123456789",
        "1234567890123456789",
        "a4111111-1111-1111-b111-111111111111",
    ],
)
def test_an_ordinary_long_id_is_kept(identity):
    assert without_cards(identity) == identity


@given(st.text("abc/@?#:&= ", min_size=1))
def test_no_part_of_a_password_is_shown(password):
    url = f"redis://me:{password}@host:6379/2"
    assert without_credentials(url) == "redis://host:6379/2"
    assert unquote(urlsplit(escaped(url)).password) == password
    assert without_credentials(f"redis://host/2?password={password}") == "redis://host/2"
