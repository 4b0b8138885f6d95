"""The exponential and the logarithm as polynomials, good to a few units in the last place.

A loop over these is vectorized, and runs several times faster than one that calls the C library.
"""

from math import factorial

import numpy as np

from wellposed.kernels.compiler import difference, inlined

_LOG_TWO, _ROOT_TWO = float(np.log(2)), float(np.sqrt(2))
_BIAS, _FRACTION_BITS = 1023, 52
_LEAST = -708.0  # the exponential of less is not a normal number
_EXP_SERIES = tuple(1 / factorial(k) for k in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / k for k in range(21, 0, -2))


@inlined
def _power_of_two(exponent: int) -> float:
    return np.int64((exponent + _BIAS) << _FRACTION_BITS).view(np.float64)


@inlined
def exp(x: float) -> float:
    """For x up to 709."""
    doublings = np.floor((x if x > _LEAST else _LEAST) * (1 / _LOG_TWO) + 0.5)
    rest, total = x - doublings * _LOG_TWO, 0.0
    for term in _EXP_SERIES:
        total = total * rest + term
    return 0.0 if x < _LEAST else total * _power_of_two(np.int32(doublings))


@inlined
def log_of_sum(first: float, second: float) -> float:
    """`log(first + second)`, which keeps the digits of a tiny `second` if `first` is one."""
    exponent = (np.float64((first + second) * _ROOT_TWO).view(np.int64) >> _FRACTION_BITS) - _BIAS
    near = _power_of_two(exponent)
    ratio, total = difference(second, difference(near, first)) / (first + second + near), 0.0
    for term in _ATANH_SERIES:
        total = total * (ratio * ratio) + term
    return np.int32(exponent) * _LOG_TWO + total * ratio
