"""Owen-scrambled Sobol points, after Burley, "Practical Hash-based Owen Scrambling" (2020).

Every pair of dimensions takes Sobol's first two, with an order and a scramble of its own. The exception is a light
sample, which is stratified together with the direction that led to its vertex, after Ahmed and others, "SZ Sequences"
(2025). A value depends only on the seed, the pixel, the sample's index and the dimension.
"""

from typing import NamedTuple

from kdrender.lanes import Float, Int, Vec2, inline, reverse_bits

# A path has a group of pairs for each of its rays: for the direction, for the lens or for choices, and then one
# for each kind of light at the ray's end.
DIRECTION, CHOICE, FIRST_LIGHT, GROUP = 0, 1, 4, 8
MOST_LIGHT_SAMPLES = GROUP - FIRST_LIGHT


class Sampler(NamedTuple):
    key: Int  # a hash of the seed and the pixel
    reversed_index: Int


@inline
def mix(x: Int) -> Int:
    """A bijective hash, with multipliers from Wellons's search."""
    x = (x ^ x >> 16) * 0x21F0AAAD
    x = (x ^ x >> 15) * 0x735A2D97
    return x ^ x >> 15


@inline
def start(seed: int, pixel: Int, index: Int) -> Sampler:
    return Sampler(mix(mix(pixel) + seed), reverse_bits(index))


@inline
def _spread(x: Int) -> Int:
    """Six bits, with a zero after each."""
    x = (x | x << 4) & 0x30F
    x = (x | x << 2) & 0x333
    return (x | x << 1) & 0x555


@inline
def start_in_block(seed: int, x: Int, y: Int, index: Int, count: int) -> Sampler:
    """The pixels of a block share one sequence, `count` points each, so that neighbours' errors cancel in a filter.

    Ahmed and Wonka, "Screen-Space Blue-Noise Diffusion of Monte Carlo Sampling Error" (2020).
    """
    return start(seed, y >> 6 << 16 | x >> 6, (_spread(y & 63) << 1 | _spread(x & 63)) * count + index)


@inline
def _scramble(x: Int, key: Int) -> Int:
    """Flips each bit by a hash of those below it: Laine and Karras's permutation, with Vegdahl's constants."""
    x = ((x ^ x * 0x3D20ADEA) + key) * (key >> 16 | 1)
    x ^= x * 0x05526C56
    return x ^ x * 0x53A22864


@inline
def _pascal(index: Int) -> Int:
    """Sobol's second generator matrix is Pascal's triangle modulo 2, which factors into five steps."""
    index ^= index >> 1 & 0x55555555
    index ^= index >> 2 & 0x33333333
    index ^= index >> 4 & 0x0F0F0F0F
    index ^= index >> 8 & 0x00FF00FF
    return index ^ index >> 16


@inline
def _times_root(digits: Int) -> Int:
    """Each two bits are a number of GF(4). Multiply them all by a root of x * x + x + 1."""
    return (digits >> 1 & 0x55555555) * 3 ^ (digits & 0x55555555) << 1


@inline
def _twist(index: Int) -> Int:
    """Pascal's matrix for that root. Points at an index and at its twist together are Faure's sequence in base 4."""
    index ^= _times_root(index >> 2 & 0x33333333)
    index ^= _times_root(_times_root(index >> 4 & 0x0F0F0F0F))
    index ^= _times_root(index >> 8 & 0x00FF00FF)
    return index ^ _times_root(_times_root(index >> 16))


@inline
def unit_interval(word: Int) -> Float:
    return Float(word >> 8) * 2.0**-24


@inline
def sample_2d(sampler: Sampler, dimension: int) -> Vec2:
    """A point in [0, 1) squared."""
    key = mix(sampler.key + dimension * 0x9E3779B9)
    order = mix(sampler.key + (dimension & -GROUP) * 0x9E3779B9) if dimension & FIRST_LIGHT else key
    index = reverse_bits(_scramble(sampler.reversed_index, order))
    if dimension & FIRST_LIGHT:
        index = _twist(index)
    x, y = _scramble(index, mix(key + 1)), _scramble(_pascal(index), mix(key + 2))
    return Vec2(unit_interval(reverse_bits(x)), unit_interval(reverse_bits(y)))
