import numpy as np
import pytest

from askless_engines.core.arrays import group_equal_rows, map_row_blocks
from askless_engines.core.trigonometry import compute_sines


@pytest.mark.parametrize("max_angle", [1e-3, 7, 1e4])
def test_sines_match_numpy_within_error_bound(max_angle):
    angles = np.random.default_rng(0).uniform(-max_angle, max_angle, 100_000)
    errors = np.abs(compute_sines(angles) - np.sin(angles))
    assert (errors < 2e-15 + 3e-16 * np.abs(angles)).all()


@pytest.mark.parametrize("row_count", [0, 1, 4, 5, 13])
def test_row_blocks_match_single_call(row_count):
    def compute_outputs(left, right):
        assert len(left) <= 4
        return left + right, left[:, None] * [1, 2]

    values = np.arange(row_count)
    sums, products = map_row_blocks(compute_outputs, 4, values, 2 * values)
    assert sums.tolist() == (3 * values).tolist()
    assert products.tolist() == np.outer(values, [1, 2]).tolist()


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (500, 4), (300, 2**13)])
def test_rows_are_grouped_with_their_first_equal_row(shape, dtype):
    rng = np.random.default_rng(0)
    array = rng.integers(-2, 2, shape).astype(dtype)
    array = np.asfortranarray(array[rng.integers(0, max(len(array) // 3, 1), len(array))])
    first_indices = {}
    expected = [first_indices.setdefault(row.tobytes(), index) for index, row in enumerate(array)]
    rows, groups = group_equal_rows(array)
    assert rows[groups].tolist() == expected
    assert rows.tolist() == [first_indices[key] for key in sorted(first_indices)]
