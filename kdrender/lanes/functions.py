"""Functions of one or a few instructions. The lane-by-lane ones also take numbers and whole records."""

from typing import Any, TypeVar

from kdrender.lanes.entries import primitive
from kdrender.lanes.vectors import Float, FloatX4, Int, IntX8, Long, Mask, Vector

T = TypeVar("T")


@primitive
def select(condition: Mask | bool, if_true: T, if_false: T | float) -> T: ...


@primitive
def minimum(a: T, b: T | float) -> T:
    """A NaN in either place yields `b`, which makes this one instruction on x86."""


@primitive
def maximum(a: T, b: T | float) -> T:
    """A NaN in either place yields `b`."""


@primitive
def clamp_index(index: T, last: T | int) -> T:
    """An unsigned minimum: whatever `index` holds, the result lies in 0..last."""


@primitive
def fma(a: T, b: T | Float | float, c: T | float) -> T:
    """a * b + c, with one rounding where the CPU can."""


@primitive
def product_difference(a: T, b: T, c: T, d: T) -> T:
    """a * b - c * d with the right sign and all but the last bit, however much cancels."""


@primitive
def widen(x: Any) -> Any:
    """Like `Double(x)`, but a plain number stays one, so work on it is not repeated in every lane."""


@primitive
def sqrt(x: T) -> T: ...


@primitive
def floor(x: T) -> T: ...


@primitive
def reverse_bits(x: Int) -> Int: ...


@primitive
def as_float(word: Any) -> Any:
    """The float32 with the same bits."""


@primitive
def as_int(number: Any) -> Any:
    """The int32 with the same bits."""


@primitive
def halves(words: Long) -> tuple[Int, Int]:
    """The low and the high 32 bits."""


@primitive
def lane_numbers() -> Int: ...


@primitive
def eight_lane_numbers() -> IntX8: ...


@primitive
def four_lane_numbers() -> FloatX4: ...


@primitive
def rotate_triples(vector: T) -> T:
    """Turn each group of four lanes from (a, b, c, d) to (b, c, a, d)."""


@primitive
def movemask(mask: Mask) -> int:
    """One bit a lane, lane 0 lowest."""


@primitive
def any_lane(mask: Mask) -> bool: ...


@primitive
def count_lanes(mask: Mask) -> int: ...


@primitive
def tallied(tally: Float, mask: Mask) -> Float:
    """One more where the mask is set, in one instruction. A tally starts at 0, and only `tally_value` can read it."""


@primitive
def tally_value(tally: Float) -> Float: ...


@primitive
def first_lane(mask: Mask) -> int:
    """The lowest lane that is set, or 0 if none is."""


@primitive
def lowest_bit(word: int) -> int:
    """The number of the lowest bit that is set, in a word that is not 0."""


@primitive
def reduce_min(vector: Vector) -> Any: ...


@primitive
def reduce_sum(vector: Float) -> Any: ...


@primitive
def reduce_max(vector: Vector) -> Any: ...


@primitive
def lane_of(record: T, lane: int) -> T:
    """One lane of each field, as plain numbers."""
