import hashlib
import json
import pickle
import subprocess
import sys
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pytest
import safetensors.numpy
from typing_extensions import TypeAliasType

import askance
from askance import AskanceError
from askance.model import file


@pytest.fixture
def saved(card_model, tmp_path):
    card_model.save(tmp_path / "m.askance")
    return tmp_path / "m.askance"


def rewrite(path, change):
    """Edit the arrays and mend the checksum, as only someone determined would."""
    content = path.read_bytes()
    arrays = {name: array.copy() for name, array in safetensors.numpy.load(content[44:]).items()}
    change(arrays)
    payload = safetensors.numpy.save(arrays)
    path.write_bytes(content[:12] + hashlib.sha256(payload).digest() + payload)


def test_saving_and_loading_changes_nothing(card_model, cards, saved):
    loaded = askance.load(saved)
    assert loaded.version == card_model.version
    assert loaded.score(cards[1]).equals(card_model.score(cards[1]))
    loaded.save(saved.with_name("again.askance"))
    assert saved.with_name("again.askance").read_bytes() == saved.read_bytes()


def test_the_same_data_and_seed_give_the_same_model(model, past):
    assert askance.train(past, amount="amount").version == model.version
    assert askance.train(past, amount="amount", seed=1).version != model.version


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda content: content[: len(content) // 2], "truncated"),
        (lambda content: content[:20], "truncated"),
        (lambda content: content[:-9] + bytes([content[-9] ^ 1]) + content[-8:], "edited"),
        (lambda content: content[:8] + b"\x7f" + content[9:], "later release"),
        (lambda content: b"", "not an Askance model"),
    ],
)
def test_a_damaged_file_is_refused_with_the_reason(saved, damage, reason):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(AskanceError, match=reason):
        askance.load(saved)


def test_every_array_that_a_kernel_reads_is_checked(saved):
    original = saved.read_bytes()
    unread = {"manifest", "model.provenance.sketch", "model.history.frauds"}
    names = set(safetensors.numpy.load(original[44:])) - unread
    for name in sorted(names):
        saved.write_bytes(original)
        rewrite(
            saved, lambda arrays, name=name: arrays.update({name: arrays[name][..., :0].copy()})
        )
        with pytest.raises(AskanceError, match="not a valid model"):
            askance.load(saved)


def test_a_manifest_of_the_wrong_type_is_refused(saved):
    def change(arrays):
        manifest = json.loads(arrays["manifest"].tobytes()) | {"flag_rate": "high"}
        arrays["manifest"] = np.frombuffer(json.dumps(manifest).encode(), np.uint8)

    rewrite(saved, change)
    with pytest.raises(AskanceError, match="wrong type"):
        askance.load(saved)


def test_a_saved_models_version_is_its_files(model, tmp_path):
    stricter = model.with_flag_rate(0.002)
    stricter.save(tmp_path / "m.askance")
    assert stricter.version == askance.load(tmp_path / "m.askance").version != model.version
    assert (tmp_path / "m.askance").stat().st_mode & 0o777 == 0o600


def test_a_model_pickles_without_its_secret(card_model, cards):
    expected = card_model.score(cards[1][:200])
    pickled = pickle.dumps(card_model)
    assert card_model.key not in pickled
    assert pickle.loads(pickled).version == card_model.version
    assert pickle.loads(pickled).score(cards[1][:200]).equals(expected)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has files without names")
@pytest.mark.parametrize("name", ["scored.csv", "scored.parquet"])
def test_a_killed_writer_leaves_nothing(tmp_path, name):
    program = f"""
import os, pathlib, polars
from askance.tables.write import write_table
def frames():
    yield from [polars.DataFrame({{"a": range(300_000)}})] * 3
    os.kill(os.getpid(), 9)
write_table(frames(), pathlib.Path("{name}"))
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == -9
    assert not list(tmp_path.iterdir())


def test_arrays_are_read_where_numpy_makes_their_type_an_alias():
    """As it does from 2.5, which pip picks on Python 3.12 and later."""
    scalar = TypeVar("scalar")
    alias = TypeAliasType("NDArray", np.ndarray[Any, np.dtype[scalar]], type_params=(scalar,))

    @dataclass
    class Stored:
        centre: alias[np.float64]

    payload = file.payload_of(Stored(np.array([1.5, 2.5])))
    assert file.decode(memoryview(payload), Stored, "it").centre.tolist() == [1.5, 2.5]
