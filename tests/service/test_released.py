"""Stores that released formats wrote, served with a released model."""

import json
import shutil
from pathlib import Path

import pytest

import askance
from service.support import PATIENT, score, serving

RELEASED = Path(__file__).parents[1] / "released/format-1"
MODEL = RELEASED / "small.askance"
AGELESS = {"history.embedded.IDLE_DAYS": 10**6, "history.embedded.RECEIPT_SECONDS": 10**10}


@pytest.mark.parametrize("path", [RELEASED / "small-store.json"], ids=lambda path: path.stem)
def test_released_history_still_gives_its_answers(tmp_path, path):
    """All the cases are retries but the last, which is new."""
    shutil.copytree(path.with_suffix(""), tmp_path / "state")
    cases = json.loads(path.read_text())
    with serving(tmp_path, askance.load(MODEL), PATIENT | AGELESS) as server:
        for case in cases:
            answer = score(server, case["transaction"])
            assert answer["score"] == pytest.approx(case["score"], abs=1e-4)
            assert answer["reasons"] == case["reasons"]
        assert server.metric("retries_total") == len(cases) - 1
