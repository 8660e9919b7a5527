"""One-Class SVM with an RBF kernel (Schölkopf et al. 2001), which equals SVDD."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from askance.detectors.base import SMALLEST, deviations, require_at_least, training_rows
from askance.detectors.kernel_sum import KernelSum
from askance.errors import require


@dataclass(frozen=True, eq=False)
class OneClassSVM(KernelSum):
    """Scores log(rho / kernel sum): 0 on the boundary and positive outside it.

    It orders rows as the usual rho - kernel sum does, but does not level off far from the data.
    """

    name = "ocsvm"

    @classmethod
    def fit(
        cls,
        X: ArrayLike,
        *,
        nu: float = 0.1,
        gamma: float | None = None,
        sample_size: int = 4096,
        seed: int = 0,
    ) -> Self:
        """About a share `nu` of the rows is outside. `gamma` defaults to 1 / total variance."""
        from sklearn import svm

        require(0 < nu < 1, "nu must be between 0 and 1")
        require_at_least(2, sample_size=sample_size)
        rows = training_rows(X, sample_size, seed)
        if gamma is None:
            gamma = 1 / (float(np.sum(deviations(rows) ** 2)) or 1.0)
        else:
            require(0 < gamma <= SMALLEST**-2, "gamma must be positive and finite")
        fitted = svm.OneClassSVM(nu=nu, gamma=gamma).fit(rows - np.median(rows, axis=0))
        log_weights = np.log(fitted.dual_coef_[0] / fitted.offset_[0])
        return cls(rows.shape[1], rows[fitted.support_], log_weights, gamma)
