"""Numbers that every worker writes and any worker can add up, in memory shared by forking.

prometheus-client's multiprocess mode needs files, which a crash leaves behind, and 3 µs per value.
Here each worker has a slot that kernels write to directly, and its replacement inherits the slot.
"""

import json
import mmap
from collections.abc import Iterator

import numpy as np

from askance.kernels.arrays import Array, Floats

# A metric's name, then its label values.
Series = tuple[str, ...]

_CELLS, _NAME_BYTES = 2**15, 2**22


def shared_array(size: int, dtype: type) -> Array:
    return np.frombuffer(mmap.mmap(-1, size * np.dtype(dtype).itemsize), dtype)


class Counters:
    """Written by one process at a time. Cell 0 takes whatever no longer fits."""

    def __init__(self) -> None:
        self.values: Floats = shared_array(_CELLS, np.float64)
        self._names = mmap.mmap(-1, _NAME_BYTES)
        self._length = shared_array(1, np.int64)
        self._cells: dict[Series, int] = {}
        self._read_to = 0

    def cell(self, *series: str) -> int:
        if series not in self._cells:
            self._catch_up()
        if series not in self._cells:
            line = json.dumps(series).encode() + b"\n"
            end = self._read_to + len(line)
            if end > _NAME_BYTES or len(self._cells) + 1 >= _CELLS:
                return 0
            self._names[self._read_to : end] = line
            self._length[0] = end  # last, so that readers never see half a name
            self._catch_up()
        return self._cells[series]

    def add(self, *series: str, amount: float = 1) -> None:
        self.values[self.cell(*series)] += amount

    def set(self, *series: str, to: float) -> None:
        self.values[self.cell(*series)] = to

    def items(self) -> Iterator[tuple[Series, float]]:
        self._catch_up()
        return zip(self._cells, self.values[1 : len(self._cells) + 1].tolist(), strict=True)

    def _catch_up(self) -> None:
        end = int(self._length[0])
        for line in self._names[self._read_to : end].splitlines():
            self._cells[tuple(json.loads(line))] = len(self._cells) + 1
        self._read_to = end
