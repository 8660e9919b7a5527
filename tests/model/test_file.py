import hashlib
import json

import numpy as np
import pytest
import safetensors.numpy

import askance
from askance import AskanceError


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
    names = set(safetensors.numpy.load(original[44:])) - {"manifest", "model.provenance.sketch"}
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
