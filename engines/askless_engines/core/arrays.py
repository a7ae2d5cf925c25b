"""Array type aliases, the encoding of answers, and operations on rows."""

from collections.abc import Callable
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

# Shape (row_count, item_count). A cell is the index of the chosen option, UNASKED or DECLINED.
Answers = NDArray[np.int8]
UNASKED = -1
DECLINED = -2
# Only in the output of `Gates.mark_items`: the item's gate is closed, or was declined.
DISABLED = -3
BLOCKED = -4

_COMPARISON_BLOCK_CELLS = 2**19


def map_row_blocks(
    function: Callable[..., tuple[Any, ...]], max_row_count: int, *arrays: NDArray[Any]
) -> tuple[Any, ...]:
    """Apply `function` to equal blocks of the rows of `arrays`, and concatenate each output."""
    row_count = len(arrays[0])
    if row_count <= max_row_count:
        return function(*arrays)
    size = ceil(row_count / ceil(row_count / max_row_count))
    outputs = [
        function(*[array[start : start + size] for array in arrays])
        for start in range(0, row_count, size)
    ]
    return tuple(map(np.concatenate, zip(*outputs, strict=True)))


def view_rows_as_bytes(array: NDArray[Any]) -> NDArray[np.void]:
    """Return each row of a 2-D array as one byte string, which NumPy compares fastest."""
    return np.ascontiguousarray(array).view(f"V{array.shape[1] * array.itemsize}").ravel()


def group_equal_rows(array: NDArray[Any]) -> tuple[Ints, Ints]:
    """Return the first index of each distinct row, in byte order, and each row's group.

    `np.unique` would make three copies of `array`.
    """
    keys = view_rows_as_bytes(array)
    order, is_first = keys.argsort(kind="stable"), np.ones(len(keys), bool)
    block_size = 1 + _COMPARISON_BLOCK_CELLS // array.shape[1]
    for start in range(0, len(keys), block_size):
        block = keys[order[start : start + block_size + 1]]
        is_first[start + 1 : start + len(block)] = block[1:] != block[:-1]
    groups = np.empty_like(order)
    groups[order] = is_first.cumsum() - 1
    return order[is_first], groups
