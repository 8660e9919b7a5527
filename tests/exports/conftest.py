import numpy as np
import pytest

from askance.features.from_json import JsonDecoder
from askance.features.secret import key_for_training
from askance.tables.table import open_table
from askance.training.config import options_from
from askance.training.reading import read_training_data
from askance.training.roles.assign import assign_roles


class Reading:
    """What `train` makes of a file, short of fitting."""

    def __init__(self, source, **given):
        options = options_from(None, given)
        self.table = open_table(source, options.read)
        roles = assign_roles(self.table, options)
        data = read_training_data(self.table, roles, options, lambda _: None)
        self.schema, self.batch, self.labels = data.schema, data.batch, data.labels
        self.notes = " ".join(data.notes)
        self.roles = {column: told.role for column, told in roles.told.items()}
        self.why = {column: told.why for column, told in roles.told.items()}
        self.amounts, self.times = data.batch.numbers[:, :1].ravel(), data.batch.times
        self.decoder = JsonDecoder(self.schema, key_for_training())

    def assert_requests_agree(self):
        """Each row, sent as the file spells it."""
        records = [row for chunk in self.table.chunks() for row in chunk.frame.to_dicts()]
        sent = self.decoder.batch(self.decoder.rows(records))
        for own, theirs in zip(self.batch, sent, strict=True):
            np.testing.assert_array_equal(own, theirs.reshape(own.shape))


@pytest.fixture
def read(tmp_path):
    """Takes a file's text or bytes, or any source."""

    def save_and_read(content, name="pay.csv", **options):
        if isinstance(content, str | bytes):
            data, content = content, tmp_path / name
            content.write_bytes(data if isinstance(data, bytes) else data.encode())
        return Reading(content, **options)

    return save_and_read
