"""From LightGBM's model text to plain arrays."""

import numpy as np

from askance.kernels.arrays import Array
from askance.model.trees import Trees

# Bits of a split's `decision_type`.
_CATEGORICAL, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8
# LightGBM reads a value no larger than this as zero.
_ZERO = float(np.float32(1e-35))


def export_trees(text: str) -> Trees:
    header, *blocks = map(_entries, text.partition("end of trees")[0].split("\nTree="))
    sizes = np.array([int(block["num_leaves"]) - 1 for block in blocks], np.uint8)
    width = max(int(sizes.max()), 1)

    def column(name: str, kind: type, padding: float = 0, extra: int = 0) -> Array:
        found = np.full((len(blocks), width + extra), padding, float)
        for row, block in zip(found, blocks, strict=True):
            cells = block[name].split()
            row[: len(cells)] = np.array(cells, float)
        return found.astype(kind)

    kinds = column("decision_type", int)
    if (kinds & (_CATEGORICAL | _ZERO_IS_MISSING)).any():
        raise ValueError("only splits on numbers can be exported")
    thresholds = column("threshold", float).clip(max=np.finfo(float).max)
    near_zero = np.where(thresholds < 0, np.nextafter(-_ZERO, -1), _ZERO)
    thresholds = np.where(np.abs(thresholds) <= _ZERO, near_zero, thresholds)
    # An input that training never lacked counts as zero where it is missing.
    missing_above = np.where(kinds & _NAN_IS_MISSING, (kinds & _DEFAULT_LEFT) == 0, thresholds < 0)

    # A leaf keeps its number on the left, so it is found by going left all the way.
    parted = left = column("left_child", int, -1)
    while (parted >= 0).any():
        parted = np.where(parted < 0, parted, np.take_along_axis(left, parted.clip(0), axis=1))
    return Trees(
        int(header["max_feature_idx"]) + 1,
        sizes,
        (~parted).astype(np.uint8),
        column("split_feature", np.uint16),
        thresholds,
        missing_above,
        column("leaf_value", float, extra=1),
        column("leaf_count", float, 1, extra=1).clip(1),
    )


def _entries(block: str) -> dict[str, str]:
    return dict(line.split("=", 1) for line in block.splitlines() if "=" in line)
