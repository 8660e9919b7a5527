"""Scores as the JSON that callers get.

Building a dict for each row would cost more than scoring it. So all of a batch's numbers are
printed in one call, and a kernel splices them into a template.
"""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import orjson
from pydantic_core import to_json

from askance.kernels.arrays import Bytes, Floats, Ints
from askance.kernels.compiled import kernel, step
from askance.model.calibration import BASELINE
from askance.model.scores import Scores

# The kernel's blanks are control characters, which JSON never holds unescaped. Python's are %b.
_NUMBER, _FLAG = 1, 2
_TRUE, _FALSE = (np.frombuffer(word, np.uint8) for word in (b"true", b"false"))
_COMMA = ord(",")


class AnswerWriter:
    def __init__(self, fields: Sequence[str], detectors: Sequence[str], version: str) -> None:
        def members(names: Sequence[str], value: bytes) -> bytes:
            return b",".join(to_json(name).replace(b"%", b"%%") + b":" + value for name in names)

        self._fields = fields
        start = (
            b'{"id":%b,"score":\1,"p_value":\1,"flagged":\2,"baseline":' + to_json(BASELINE)
            + b',"attributions":{' + members(fields, b"\1")
            + b'},"reasons":%b,"detectors":{' + members(detectors, b'{"score":\1,"flagged":\2}')
            + b'},"missing":%b,"degraded":'
        )  # fmt: skip
        self._templates = [
            np.array(bytearray(start + to_json(degraded) + b',"model":%b}' % to_json(version)))
            for degraded in (False, True)
        ]

    def write(self, verdicts: Scores, ids: Sequence[object]) -> list[bytes]:
        found, p_values, rate = verdicts.findings, verdicts.p_values, verdicts.model.flag_rate
        columns = verdicts.scores[:, None], p_values[:, None], verdicts.attributions, found.scores.T
        numbers = orjson.dumps(
            np.concatenate(columns, 1).ravel(), option=orjson.OPT_SERIALIZE_NUMPY
        )
        text, ends = _splice(
            self._templates[verdicts.degraded],
            np.frombuffer(numbers, np.uint8),
            p_values,
            rate,
            found.surprises,
            verdicts.detector_bar,
        )
        answers, start, any_missing = [], 0, 1 in verdicts.missing.tobytes()
        for row, (end, p_value) in enumerate(zip(ends.tolist(), p_values.tolist(), strict=True)):
            blanks = (
                b"null" if ids[row] is None else to_json(ids[row], fallback=str),
                orjson.dumps(verdicts.reasons(row)) if p_value <= rate else b"[]",
                self._missing(verdicts, row) if any_missing else b"[]",
            )
            answers.append(text[start:end].tobytes() % blanks)
            start = end
        return answers

    def _missing(self, verdicts: Scores, row: int) -> bytes:
        return orjson.dumps([*compress(self._fields, verdicts.missing[row].tolist())])


@kernel
def _splice(
    template: Bytes, numbers: Bytes, p_values: Floats, rate: float, surprises: Floats, bar: float
) -> tuple[Bytes, Ints]:
    """The template once per row, filled from the JSON array `numbers`; and where each row ends."""
    rows, flags = len(p_values), surprises.shape[1] + 1
    text = np.empty(rows * (len(template) + len(_FALSE) * flags) + len(numbers), np.uint8)
    ends = np.empty(rows, np.int64)
    at, read, one = np.uint64(0), np.uint64(1), np.uint64(1)
    for row in range(rows):
        detector = -1
        for byte in template:
            if byte > _FLAG:
                text[at] = byte
                at += one
            elif byte == _NUMBER:
                while numbers[read] != _COMMA and read + one < len(numbers):
                    text[at] = numbers[read]
                    at, read = at + one, read + one
                read += one
            else:
                raised = p_values[row] <= rate if detector < 0 else surprises[row, detector] > bar
                at = _append(text, at, _TRUE if raised else _FALSE)
                detector += 1
        ends[row] = at
    return text, ends


@step
def _append(text: Bytes, at: np.uint64, word: Bytes) -> np.uint64:
    for byte in word:
        text[at] = byte
        at += np.uint64(1)
    return at
