"""The directions in which some points vary most."""

import numpy as np

from nearvote.model.arrays import Floats
from nearvote.model.threads import one_blas_thread

_MOST_COLUMNS_IN_FULL = 256
_SPARE_AXES = 32


def principal_axes(centered: Floats, count: int) -> Floats:
    """Columns x at most `count` orthonormal axes, widest first. Of many columns, they are approximate."""
    with one_blas_thread():
        width = centered.shape[1]
        if width <= _MOST_COLUMNS_IN_FULL:
            basis = np.eye(width)
        else:
            basis = np.random.default_rng(0).normal(size=(width, count + _SPARE_AXES))
            for _ in range(3):
                basis = np.linalg.qr(centered.T @ (centered @ basis)).Q
        within = centered @ basis
        return basis @ np.linalg.eigh(within.T @ within).eigenvectors[:, ::-1][:, :count]
