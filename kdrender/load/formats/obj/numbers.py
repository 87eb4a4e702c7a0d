"""Decimal numbers in text, for kernels. The text ends in a newline, which stops every loop."""

import numpy as np

from kdrender.lanes import inline
from kdrender.lanes.layout import Bytes, Doubles
from kdrender.lanes.scalars import byte_at

BAD = -1  # in place of a position
NEWLINE, SPACE, HASH, PLUS, MINUS, POINT, SLASH, ZERO, BACKSLASH = b"\n #+-./0\\"
_A, _E, _I, _N, _Q, _S = b"aeinqs"
_LOWER_CASE = 32
_EXACT_POWER, _EXACT_DIGITS, _MOST_DIGITS = 22, 1 << 53, 10**17
POWERS_OF_TEN = np.array([float(10**k) for k in range(_EXACT_POWER + 1)])


@inline
def ends_word(byte: int) -> bool:
    return (byte <= SPACE) | (byte == HASH) | (byte == BACKSLASH)


@inline
def _is_digit(byte: int) -> bool:
    return (byte >= ZERO) & (byte <= ZERO + 9)


@inline
def _sign(text: Bytes, at: int) -> tuple[int, int]:
    byte = byte_at(text, at)
    return -1 if byte == MINUS else 1, at + ((byte == MINUS) | (byte == PLUS))


@inline
def read_integer(text: Bytes, at: int) -> tuple[int, int]:
    """Its value, which stops growing at 2 ** 40, and the position after it."""
    (sign, at), value = _sign(text, at), 0
    start = at
    while _is_digit(byte_at(text, at)):
        value, at = min(10 * value + byte_at(text, at) - ZERO, 1 << 40), at + 1
    return sign * value, at if at > start else BAD


@inline
def _exact_product(a: float, b: float) -> tuple[float, float]:
    """The rounded product and its error: Dekker, "A Floating-Point Technique for Extending the Available Precision"."""
    a_split, b_split = a * (2.0**27 + 1), b * (2.0**27 + 1)
    a_high, b_high = a_split - (a_split - a), b_split - (b_split - b)
    a_low, b_low, product = a - a_high, b - b_high, a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


@inline
def _scaled(digits: int, exponent: int, powers: Doubles) -> float:
    """The nearest double. One operation gives that where both factors are exact, and otherwise it takes two doubles."""
    high = float(digits)
    if digits < _EXACT_DIGITS and abs(exponent) <= _EXACT_POWER:
        return float(high * powers[exponent] if exponent > 0 else high / powers[-exponent])
    low, left = float(digits - int(high)), min(abs(exponent), 400)
    while left:
        power, left = powers[min(left, _EXACT_POWER)], max(left - _EXACT_POWER, 0)
        if exponent > 0:
            high, error = _exact_product(high, power)
            low = low * power + error
        else:
            product, error = _exact_product(high / power, power)
            high, low = high / power, (high - product - error + low) / power
    return high + low


@inline
def _not_finite(text: Bytes, at: int) -> bool:
    """As nan, inf, or the end of Microsoft's 1.#QNAN, 1.#IND and 1.#SNAN."""
    first = byte_at(text, at)
    second = byte_at(text, at + (first != NEWLINE))
    if first == HASH:
        letter = second + _LOWER_CASE
        return at > 0 and byte_at(text, at - 1) == POINT and (letter == _Q) | (letter == _I) | (letter == _S)
    first, second = first | _LOWER_CASE, second | _LOWER_CASE
    return ((first == _N) & (second == _A)) | ((first == _I) & (second == _N))


@inline
def read_number(text: Bytes, at: int, powers: Doubles) -> tuple[float, int]:
    """Its value, and the position after it."""
    (sign, at), digits, exponent, count, fraction = _sign(text, at), 0, 0, 0, 0
    while True:
        byte = byte_at(text, at)
        if _is_digit(byte):
            count += 1
            if digits < _MOST_DIGITS:
                digits, exponent = 10 * digits + byte - ZERO, exponent - fraction
            else:
                exponent += 1 - fraction
        elif byte == POINT and not fraction:
            fraction = 1
        else:
            break
        at += 1
    if byte > SPACE:
        if _not_finite(text, at):
            while byte_at(text, at) > SPACE:
                at += 1
            return np.nan, at
        if byte | _LOWER_CASE == _E:
            more, at = read_integer(text, at + 1)
            exponent += more
    if count == 0 or at == BAD or not ends_word(byte_at(text, at)):
        return 0.0, BAD
    return sign * _scaled(digits, exponent, powers), at
