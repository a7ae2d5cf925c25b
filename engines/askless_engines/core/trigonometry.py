"""A vectorized sine. Without AVX-512, `np.sin` calls the C library once for each float64."""

import numpy as np

from askless_engines.core.arrays import Floats

_TABLE_SIZE = 2**13
_STEP = 2 * np.pi / _TABLE_SIZE
_SINES = np.sin(_STEP * np.arange(_TABLE_SIZE))
_COSINES = np.roll(_SINES, -_TABLE_SIZE // 4)


def compute_sines(angles: Floats) -> Floats:
    """Compute sin(angles), with an absolute error below 2e-15 + 3e-16 * |angle|.

    With a the nearest angle in a table, and d the remainder,

        sin(a + d) ~ sin(a) * (1 - d^2 / 2) + cos(a) * (d - d^3 / 6).
    """
    remainders = angles * (1 / _STEP)
    nearest = np.rint(remainders)
    indices = nearest.astype(np.int64)
    indices &= _TABLE_SIZE - 1
    remainders -= nearest  # In units of `_STEP`.
    squares = np.square(remainders, out=nearest)
    remainders *= _STEP - _STEP**3 / 6 * squares
    remainders *= _COSINES.take(indices)
    squares *= -(_STEP**2) / 2
    squares += 1
    squares *= _SINES.take(indices)
    squares += remainders
    return np.asarray(squares)
