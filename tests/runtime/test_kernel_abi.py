"""Arguments, results and exceptions across the ctypes boundary of a kernel."""

from typing import NamedTuple

import numpy as np
import pytest

from unbend.runtime.kernels import compile_kernel


class Affine(NamedTuple):
    offsets: np.ndarray
    gain: np.float32


@compile_kernel()
def get_corner(values):
    return values[1, 2]


@compile_kernel()
def apply_affine(values, affine, is_negated, unused):
    result = np.empty((len(values), 2))
    for index in range(len(values)):
        result[index, 1] = (-1 if is_negated else 1) * (affine.gain * values[index] + affine.offsets[index])
    return result[1:, 1], (len(values), is_negated), values


@compile_kernel()
def clear_values(values):
    if len(values) > 2:
        raise ValueError("too many values")
    for index in range(len(values)):
        values[index] = 0


def test_each_layout_and_dtype_gets_its_own_overload():
    values = np.arange(24).reshape(4, 6)
    read_only = np.broadcast_to(values[0], (4, 6))
    arrays = [values, values.T, values[::-1, ::2], read_only, values.astype(np.float32) / 2]
    assert [get_corner(array) for array in arrays] == [8, 13, 16, 2, 4.0]


def test_tuples_scalars_and_strided_results_round_trip():
    values = np.array([1, 2, 3], np.uint8)
    column, summary, alias = apply_affine(values, Affine(np.array([10.0, 20, 30]), np.float32(0.5)), True, None)
    assert (column.tolist(), summary, alias.tolist()) == ([-21, -31.5], (3, True), [1, 2, 3])


def test_results_outlive_the_call_and_its_arguments():
    affine = Affine(np.zeros(3), np.float32(1))
    results = [apply_affine(np.full(3, value, np.uint8), affine, True, None) for value in range(3)]
    assert [(column[0], alias[0]) for column, _, alias in results] == [(0, 0), (-1, 1), (-2, 2)]


def test_kernel_writes_in_place_and_raises_its_exception():
    values = np.ones(3)
    assert clear_values(values[:2]) is None
    assert values.tolist() == [0, 0, 1]
    with pytest.raises(ValueError, match="too many values"):
        clear_values(values)
