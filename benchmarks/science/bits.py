"""Bit twiddling: checksums, codes, ciphers and boards."""

import json

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .registry import workload


@workload(lambda r, s: (r.integers(0, 256, s(60_000, least=19), dtype=np.uint8),))
def checksum_16(data, poly=0x8408):
    crc = 0xFFFF
    for b in data:
        byte = 0xFF & int(b)
        for _ in range(8):
            if (crc & 0x0001) ^ (byte & 0x0001):
                crc = (crc >> 1) ^ poly
            else:
                crc >>= 1
            byte >>= 1
    crc = ~crc & 0xFFFF
    return ((crc << 8) | ((crc >> 8) & 0xFF)) & 0xFFFF


SPREADS = [
    (32, 0x1F00000000FFFF),
    (16, 0x1F0000FF0000FF),
    (8, 0x100F00F00F00F00F),
    (4, 0x10C30C30C30C30C3),
    (2, 0x1249249249249249),
]


def spread_bits(v):
    v = v.astype(np.uint64) & np.uint64(0x1FFFFF)
    for shift, mask in SPREADS:
        v = (v | v << np.uint64(shift)) & np.uint64(mask)
    return v


@workload(lambda r, s: (r.standard_normal((s(1_000_000, least=19), 3)),))
def morton_codes(points):
    lo, hi = points.min(0), points.max(0)
    cells = np.clip((points - lo) / (hi - lo) * 2**21, 0, 2**21 - 1).astype(np.uint32)
    code = np.zeros(len(points), dtype="uint64")
    for axis in range(3):
        code |= spread_bits(cells[:, axis]) << np.uint64(axis)
    return code


def count_bits(v):
    v = v - ((v >> np.uint64(1)) & np.uint64(0x5555555555555555))
    v = (v & np.uint64(0x3333333333333333)) + ((v >> np.uint64(2)) & np.uint64(0x3333333333333333))
    v = (v + (v >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (v * np.uint64(0x0101010101010101)) >> np.uint64(56)


@workload(lambda r, s: tuple(r.integers(0, 2**64, (s(n, 2), 4), dtype=np.uint64) for n in (800, 1500)))
def match_descriptors(queries, library):
    """The nearest binary descriptor to each query, by Hamming distance."""
    distances = count_bits(queries[:, None, :] ^ library[None, :, :]).sum(axis=2)
    return distances.argmin(axis=1), distances.min(axis=1)


def rotate_left(v, bits):
    return (v << bits) | (v >> (32 - bits))


def quarter_round(x, a, b, c, d):
    x[a] += x[b]
    x[d] = rotate_left(x[d] ^ x[a], 16)
    x[c] += x[d]
    x[b] = rotate_left(x[b] ^ x[c], 12)
    x[a] += x[b]
    x[d] = rotate_left(x[d] ^ x[a], 8)
    x[c] += x[d]
    x[b] = rotate_left(x[b] ^ x[c], 7)


@workload(lambda r, s: (r.integers(0, 2**32, 16, dtype=np.uint32), s(100_000, least=9)))
def chacha_stream(seed, blocks):
    """Random words from twenty rounds of additions, rotations and xors, with one column for each block."""
    start = np.repeat(seed[:, None], blocks, axis=1)
    start[12] = np.arange(blocks)
    x = start.copy()
    for _ in range(10):
        for i in range(4):
            quarter_round(x, i, 4 + i, 8 + i, 12 + i)
        for i in range(4):
            quarter_round(x, i, 4 + (i + 1) % 4, 8 + (i + 2) % 4, 12 + (i + 3) % 4)
    return (x + start).T.ravel()


INNER_FILES, ALL_SQUARES = np.uint64(0x7E7E7E7E7E7E7E7E), np.uint64(0xFFFFFFFFFFFFFFFF)
DIRECTIONS = ((1, INNER_FILES), (7, INNER_FILES), (8, ALL_SQUARES), (9, INNER_FILES))


def legal_moves(own, other):
    moves = np.zeros_like(own)
    for shift, mask in DIRECTIONS:
        between = other & mask
        up, down = between & (own << shift), between & (own >> shift)
        for _ in range(5):
            up |= between & (up << shift)
            down |= between & (down >> shift)
        moves |= (up << shift) | (down >> shift)
    return moves & ~(own | other)


def random_boards(rng, count):
    taken, colour = rng.integers(0, 2**64, (2, count), dtype=np.uint64)
    return taken & colour, taken & ~colour


@workload(lambda r, s: random_boards(r, s(400_000, least=9)))
def reversi_mobility(black, white):
    """How many more moves black has than white, on boards held as two words each."""
    return np.bitwise_count(legal_moves(black, white)).astype(int) - np.bitwise_count(legal_moves(white, black))


def scramble(h):
    h = (h ^ (h >> 33)) * np.uint64(0xFF51AFD7ED558CCD)
    h = (h ^ (h >> 33)) * np.uint64(0xC4CEB9FE1A85EC53)
    return h ^ (h >> 33)


def leading_zeros(v):
    for shift in (1, 2, 4, 8, 16, 32):
        v = v | (v >> shift)
    return np.bitwise_count(~v)


@workload(lambda r, s: (r.integers(0, n := s(3_000_000, least=9), n, dtype=np.uint64),))
def hyperloglog(keys, precision=12):
    """Estimate the number of distinct keys from the longest run of leading zeros among the hashes in each bucket."""
    m = 1 << precision
    hashes = scramble(keys)
    bucket = (hashes >> (64 - precision)).astype(np.intp)
    rank = leading_zeros((hashes << precision) | (1 << (precision - 1))) + 1
    registers = np.zeros(m, dtype=np.uint8)
    np.maximum.at(registers, bucket, rank)
    estimate = 0.7213 / (1 + 1.079 / m) * m**2 / np.sum(0.5**registers)
    empty = np.count_nonzero(registers == 0)
    if estimate < 2.5 * m and empty > 0:
        estimate = m * np.log(m / empty)
    return estimate, registers


def reads_with_adapter(rng, count, length=150):
    adapter, reads = rng.integers(0, 4, 34, dtype=np.uint8), rng.integers(0, 4, (count, length), dtype=np.uint8)
    places = rng.integers(0, length - len(adapter), (count, 1)) + np.arange(len(adapter))
    np.put_along_axis(reads, places, adapter ^ (rng.random(places.shape) < 0.08), axis=1)
    return reads, adapter


@workload(lambda r, s: reads_with_adapter(r, s(40_000)))
def find_adapter(reads, adapter):
    """The fewest edits with which an adapter occurs in each read, and where it ends, by Myers's bit vectors."""
    m = len(adapter)
    masks = np.zeros(4, dtype=np.uint64)
    for i, base in enumerate(adapter):
        masks[base] |= np.uint64(1 << i)
    last = np.uint64(1 << (m - 1))
    pv, mv = np.full(len(reads), ~np.uint64(0)), np.zeros(len(reads), dtype=np.uint64)
    score = np.full(len(reads), m)
    best, end = score.copy(), np.zeros(len(reads), dtype=int)
    for j in range(reads.shape[1]):
        eq = masks[reads[:, j]]
        xv = eq | mv
        xh = (((eq & pv) + pv) ^ pv) | eq
        ph, mh = mv | ~(xh | pv), pv & xh
        score += (ph & last) != 0
        score -= (mh & last) != 0
        ph <<= 1
        pv, mv = (mh << 1) | ~(xv | ph), ph & xv
        end[score < best] = j + 1
        best = np.minimum(best, score)
    return best, end


@workload(lambda r, s: (r.laplace(0, 0.02, (s(4500), 1024)).astype(np.float32),))
def microscaled_floats(weights, block=32):
    """Encode as 8-bit floats with three bits of mantissa, to the nearest even. Each block shares a power of two."""
    bits = weights.view(np.int32).reshape(-1, block)
    exponent = (bits >> 23) & 0xFF
    significand = np.where(exponent > 0, (bits & 0x7FFFFF) | 0x800000, 0)
    shared = np.maximum(exponent.max(axis=1) - 8, 0)
    exponent = exponent - shared[:, None] + 7
    shift = np.clip(21 - exponent, 20, 25)  # Subnormal codes keep fewer bits.
    rounded = (significand + (1 << (shift - 1)) - 1 + ((significand >> shift) & 1)) >> shift
    magnitude = np.minimum((np.maximum(exponent - 1, 0) << 3) + rounded, 0x7E)
    codes = ((bits >> 24) & 0x80) | magnitude
    return codes.astype(np.uint8).reshape(weights.shape), shared.astype(np.uint8).reshape(len(weights), -1)


# The place of each data bit in a Hamming code word, and the data bits that each check bit covers.
PLACES = [place for place in range(3, 72) if place & (place - 1)]
COVERS = np.array([sum(1 << i for i, place in enumerate(PLACES) if place >> j & 1) for j in range(7)], dtype=np.uint64)


def parity(x):
    for shift in (32, 16, 8, 4, 2, 1):
        x = x ^ (x >> shift)
    return (x & 1).astype(np.uint8)


def check_bits(words):
    checks = np.zeros(len(words), dtype=np.uint8)
    for j, cover in enumerate(COVERS):
        checks |= parity(words & cover) << j
    return checks


def upset_memory(rng, n):
    words = rng.integers(0, 2**64, n, dtype=np.uint64)
    checks = check_bits(words)
    checks |= parity(words ^ checks) << 7
    for _ in range(2):
        words ^= (rng.random(n) < 0.1).astype(np.uint64) << rng.integers(0, 64, n, dtype=np.uint64)
    return words, checks


@workload(lambda r, s: upset_memory(r, s(1_500_000)))
def scrub_memory(words, checks):
    """Correct single errors in words under the extended Hamming (72, 64) code, and flag the double ones."""
    flips = np.zeros(128, dtype=np.uint64)
    flips[PLACES] = np.uint64(1) << np.arange(64, dtype=np.uint64)
    syndrome = check_bits(words) ^ (checks & 0x7F)
    odd = parity(words ^ checks) == 1
    return np.where(odd, words ^ flips[syndrome], words), ~odd & (syndrome != 0), np.count_nonzero(odd)


def transpose_bits(x):
    """Transpose the 8 by 8 matrix of bits in each word."""
    for shift, mask in ((7, 0x00AA00AA00AA00AA), (14, 0x0000CCCC0000CCCC), (28, 0x00000000F0F0F0F0)):
        t = (x ^ (x >> shift)) & mask
        x = x ^ t ^ (t << shift)
    return x


@workload(lambda r, s: (r.integers(-40, 41, (s(16_000), 512), dtype=np.int16).cumsum(axis=1, dtype=np.int16),))
def shuffle_bit_planes(blocks):
    """Prepare blocks of 16-bit samples for compression: take differences, fold in the sign, and gather bit planes.

    The second result has a bit for each plane of a block that is not all zero.
    """
    n, length = blocks.shape
    delta = blocks.copy()
    delta[:, 1:] -= blocks[:, :-1]
    folded = ((delta << 1) ^ (delta >> 15)).view(np.uint16)
    halves = np.stack([(folded & 0xFF).astype(np.uint8), (folded >> 8).astype(np.uint8)], axis=1)
    octets = transpose_bits(halves.view(np.uint64)).view(np.uint8)
    planes = octets.reshape(n, 2, length // 8, 8).transpose(0, 1, 3, 2).reshape(n, 16, length // 8)
    return planes, np.bitwise_or.reduce(folded, axis=1)


def reverse_complement(kmers, k):
    x = ~kmers
    x = (x >> 2) & 0x3333333333333333 | (x & 0x3333333333333333) << 2
    x = (x >> 4) & 0x0F0F0F0F0F0F0F0F | (x & 0x0F0F0F0F0F0F0F0F) << 4
    return x.byteswap() >> (64 - 2 * k)


def splitmix(x):
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB
    return x ^ (x >> 31)


@workload(lambda r, s: (r.choice(np.frombuffer(b"ACGT", np.uint8), s(1_200_000, least=101)), 21, 11))
def genome_minimisers(sequence, k, window):
    """The places and hashes of the k-mers that hash lowest in some window, whichever strand they are read from."""
    bases = (((sequence >> 1) ^ (sequence >> 2)) & 3).astype(np.uint64)  # The letters A, C, G and T give 0 to 3.
    n = len(bases) - k + 1
    kmers = np.zeros(n, dtype=np.uint64)
    for i in range(k):
        kmers = (kmers << 2) | bases[i : i + n]
    hashes = splitmix(np.minimum(kmers, reverse_complement(kmers, k)))
    places = sliding_window_view(hashes, window).argmin(axis=1) + np.arange(n - window + 1)
    places = places[np.diff(places, prepend=-1) > 0]
    return places, hashes[places]


def direction_numbers(rng, polynomials=(3, 7, 11, 13, 19, 25, 37, 41, 47, 55, 59, 61, 67, 91, 97)):
    """Sobol's recurrence for each primitive polynomial, from random odd starts, and a seed for each dimension."""
    table = [[1] * 32]
    for polynomial in polynomials:
        degree = polynomial.bit_length() - 1
        m = [2 * int(rng.integers(2**i)) + 1 for i in range(degree)]
        while len(m) < 32:
            new = m[-degree]
            for lag in range(1, degree + 1):
                new ^= (polynomial >> (degree - lag) & 1) * m[-lag] << lag
            m.append(new)
        table.append(m)
    directions = (np.array(table).T << np.arange(31, -1, -1)[:, None]).astype(np.uint32, order="C")
    return directions, rng.integers(0, 2**32, len(table), dtype=np.uint32)


def reverse_bits(x):
    x = (x & 0x55555555) << 1 | (x >> 1) & 0x55555555
    x = (x & 0x33333333) << 2 | (x >> 2) & 0x33333333
    x = (x & 0x0F0F0F0F) << 4 | (x >> 4) & 0x0F0F0F0F
    x = (x & 0x00FF00FF) << 8 | (x >> 8) & 0x00FF00FF
    return x << 16 | x >> 16


@workload(lambda r, s: (*direction_numbers(r), s(120_000, least=33)))
def scrambled_sobol(directions, seeds, count):
    """Quasi-random points in the unit cube, in Gray code order, with Owen's scrambling by Laine and Karras's hash."""
    index = np.arange(count, dtype=np.uint32)
    gray = index ^ (index >> 1)
    x = np.zeros((count, len(seeds)), dtype=np.uint32)
    for bit in range((count - 1).bit_length()):
        x ^= ((gray >> bit) & 1)[:, None] * directions[bit]
    x = reverse_bits(x) + seeds
    for multiplier in (0x6C50B47C, 0xB82F1E52, 0xC7AFE638, 0x8D22F6E6):
        x ^= x * np.uint32(multiplier)
    return (reverse_bits(x) + 0.5) / 2**32


def storage_stripe(rng, words, shards=10, spares=4):
    """Random shards, and a Cauchy matrix over the field of 256 elements."""
    powers = [1]
    while len(powers) < 255:
        powers.append(powers[-1] << 1 ^ (0x11D if powers[-1] & 0x80 else 0))
    matrix = [[powers[-powers.index(i ^ (spares + j))] for j in range(shards)] for i in range(spares)]
    return rng.integers(0, 2**64, (shards, words), dtype=np.uint64), np.array(matrix, dtype=np.uint8)


def double_bytes(x):
    """Multiply each of a word's eight bytes by two, modulo the polynomial 0x11D."""
    overflow = (x >> 7) & 0x0101010101010101
    return ((x << 1) & 0xFEFEFEFEFEFEFEFE) ^ (overflow * 0x1D)


@workload(lambda r, s: storage_stripe(r, s(150_000, least=33)))
def erasure_parity(shards, matrix):
    """The parity shards of a Reed-Solomon code, by shifts and xors with no tables."""
    parity = np.zeros((len(matrix), shards.shape[1]), dtype=np.uint64)
    for j, multiple in enumerate(shards):
        for bit in range(8):
            for i in range(len(matrix)):
                if matrix[i, j] >> bit & 1:
                    parity[i] ^= multiple
            multiple = double_bytes(multiple)
    return parity


def porous_gas(rng, rows, words):
    def coins(*shape):
        return rng.integers(0, 2**64, (*shape, rows, words), dtype=np.uint64)

    solid = np.bitwise_and.reduce(coins(6))
    return coins(6) & coins(6) & ~solid, solid, coins()


def shift_east(plane):
    return (plane << 1) | (np.roll(plane, 1, axis=1) >> 63)


def shift_west(plane):
    return (plane >> 1) | (np.roll(plane, -1, axis=1) << 63)


@workload(lambda r, s: (*porous_gas(r, s(512, 3, least=5), s(48, 3)), s(80, 3)))
def lattice_gas(cells, solid, spin, steps):
    """The FHP gas on a sheared periodic grid, with 64 sites to a word. `spin` says which way head-on pairs turn."""
    a, b, c, d, e, f = cells
    for _ in range(steps):
        triple = (a ^ b) & (b ^ c) & (c ^ d) & (d ^ e) & (e ^ f)
        ad, be, cf = a & d & ~(b | c | e | f), b & e & ~(a | c | d | f), c & f & ~(a | b | d | e)
        flip_ad = ((triple | ad | (spin & cf) | (~spin & be)) & ~solid) | ((a ^ d) & solid)
        flip_be = ((triple | be | (spin & ad) | (~spin & cf)) & ~solid) | ((b ^ e) & solid)
        flip_cf = ((triple | cf | (spin & be) | (~spin & ad)) & ~solid) | ((c ^ f) & solid)
        a, d = shift_east(a ^ flip_ad), shift_west(d ^ flip_ad)
        b, e = np.roll(b ^ flip_be, 1, axis=0), np.roll(e ^ flip_be, -1, axis=0)
        c, f = shift_west(np.roll(c ^ flip_cf, 1, axis=0)), shift_east(np.roll(f ^ flip_cf, -1, axis=0))
        spin = ~spin
    return np.stack([a, b, c, d, e, f])


def rotate_ring(states, sites):
    return ((states << 1) | (states >> (sites - 1))) & ((1 << sites) - 1)


@workload(lambda r, s: (r.integers(0, 2**36, s(120_000, least=9), dtype=np.uint64), 36))
def spin_orbits(states, sites):
    """Each spin ring's least image under rotation, mirror and flip, the symmetry that gives it, and the orbit size."""
    mirrored, everything = np.zeros_like(states), (1 << sites) - 1
    for i in range(sites):
        mirrored |= ((states >> i) & 1) << (sites - 1 - i)
    least, symmetry, unmoved = states.copy(), np.zeros(len(states), dtype=int), np.zeros(len(states), dtype=int)
    for g, image in enumerate([states, mirrored, states ^ everything, mirrored ^ everything]):
        for shift in range(sites):
            symmetry[image < least] = g * sites + shift
            least = np.minimum(least, image)
            unmoved += image == states
            image = rotate_ring(image, sites)
    return least, symmetry, 4 * sites // unmoved


@workload(lambda r, s: (r.integers(0, 2**20, (s(150_000, least=9), 3), dtype=np.uint32), 20))
def hilbert_keys(points, bits):
    """How far along the Hilbert curve each point of a cubic lattice lies, by Skilling's reflections and exchanges."""
    X = points.T.copy()
    for level in range(bits - 1, 0, -1):
        below = (1 << level) - 1
        for i in range(3):
            high = (X[i] >> level) & 1 == 1
            exchanged = np.where(high, 0, (X[0] ^ X[i]) & below)
            X[0] ^= np.where(high, below, exchanged)
            X[i] ^= exchanged
    keys = np.zeros(len(points), dtype=np.uint64)
    for level in range(bits - 1, -1, -1):
        for i in range(3):
            keys = (keys << 1) | ((X[i] >> level) & 1)
    for shift in (1, 2, 4, 8, 16, 32):
        keys ^= keys >> shift
    return keys


def dealt_hands(rng, n):
    """Seven cards in each word, with thirteen bits in sixteen for each suit."""
    hands = np.zeros(n, dtype=np.uint64)
    while len(short := np.flatnonzero(np.bitwise_count(hands) < 7)):
        suit, rank = np.divmod(rng.integers(0, 52, len(short), dtype=np.uint64), 13)
        hands[short] |= 1 << (16 * suit + rank)
    return (hands,)


def highest_bits(mask, count):
    rest = mask
    for _ in range(count):
        below = rest >> 1
        for shift in (1, 2, 4, 8):
            below |= below >> shift
        rest = rest & below
    return mask ^ rest


def best_straight(ranks):
    run = ranks << 1 | ranks >> 12  # An ace is also low.
    return highest_bits(run & run >> 1 & run >> 2 & run >> 3 & run >> 4, 1)


@workload(lambda r, s: dealt_hands(r, s(1_000_000, least=9)))
def poker_hands(hands):
    """A strength that orders hands by their best five cards, and how many hands fall in each of the nine classes."""
    c, d, h, s = suits = [(hands >> shift).astype(np.uint16) for shift in (0, 16, 32, 48)]
    ranks, twice, four = c | d | h | s, c & d | h & s | (c | d) & (h | s), c & d & h & s
    three, pairs = highest_bits((c & d | h & s) & (c & h | d & s), 1), highest_bits(twice, 2)
    flush = sum(np.where(np.bitwise_count(suit) >= 5, suit, 0) for suit in suits)
    straight, straight_flush, filler = best_straight(ranks), best_straight(flush), highest_bits(twice & ~three, 1)
    none = np.zeros_like(ranks)
    classes = [
        (straight_flush > 0, straight_flush, none),
        (four > 0, four, highest_bits(ranks ^ four, 1)),
        ((three > 0) & (filler > 0), three, filler),
        (flush > 0, none, highest_bits(flush, 5)),
        (straight > 0, straight, none),
        (three > 0, three, highest_bits(ranks ^ three, 2)),
        (pairs & (pairs - 1) > 0, pairs, highest_bits(ranks ^ pairs, 1)),
        (pairs > 0, pairs, highest_bits(ranks ^ pairs, 3)),
    ]
    found, made, kickers = zip(*classes)
    kind = np.select(found, range(8, 0, -1))
    strength = kind << 26 | np.select(found, made).astype(int) << 13 | np.select(found, kickers, highest_bits(ranks, 5))
    return strength, np.bincount(kind, minlength=9)


def damaged_text(rng, characters):
    """Latin, Cyrillic, Chinese and emoji in UTF-8, with about one byte in five hundred overwritten."""
    codes = rng.choice([0x30, 0x410, 0x4E00, 0x1F600], characters, p=[0.6, 0.2, 0.17, 0.03])
    codes += rng.integers(0, 64, characters)
    text = np.frombuffer(codes.astype("<u4").tobytes().decode("utf-32-le").encode(), dtype=np.uint8).copy()
    damaged = rng.integers(0, len(text), len(text) // 500 + 1)
    text[damaged] = rng.integers(0, 256, len(damaged))
    return (text,)


@workload(lambda r, s: damaged_text(r, s(2_000_000, least=9)))
def decode_utf8(text):
    """The code point that begins at each leading byte, or U+FFFD for a malformed one, and the number of those."""
    starts, padded = np.flatnonzero(text & 0xC0 != 0x80), np.pad(text, (0, 3))
    lead = text[starts]
    length = 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0)
    codes = np.where(length == 1, lead, lead & (0x7F >> length))
    for k in range(1, 4):
        codes = np.where(length > k, codes << 6 | padded[starts + k] & 0x3F, codes)
    overlong, surrogate = codes < np.array([0, 0, 0x80, 0x800, 0x10000])[length], codes >> 11 == 0x1B
    bad = (np.diff(starts, append=len(text)) != length) | (lead >= 0xF8) | overlong | surrogate | (codes > 0x10FFFF)
    return np.where(bad, 0xFFFD, codes).astype(np.uint32), bad.sum()


def telemetry(rng, blocks):
    t = np.arange(128 * blocks)
    noise = rng.laplace(0, 1, len(t)) * 20 * np.exp(2 * np.sin(t / 3000))
    return ((8000 * np.sin(t / 700) + noise).astype(np.int16),)


@workload(lambda r, s: telemetry(r, s(14_000, least=3)))
def rice_encode(samples, block=128):
    """Pack the differences of samples in Rice codes, lowest bit first. Also returns each block's best parameter."""
    step = np.diff(samples.astype(np.int32), prepend=np.int32(0))
    folded = (step << 1 ^ step >> 31).reshape(-1, block)
    k = np.argmin([(folded >> bits).sum(axis=1) + block * bits for bits in range(14)], axis=0)[:, None]
    ends = np.cumsum((folded >> k) + 1 + k).reshape(folded.shape)
    starts = (ends - 1 - k).ravel()  # After the zeros that spell the quotient.
    codes = ((folded & (1 << k) - 1) << 1 | 1).ravel() << (starts & 31)
    words = np.zeros(ends[-1, -1] // 32 + 2, dtype=np.uint32)
    np.bitwise_or.at(words, starts >> 5, (codes & 0xFFFFFFFF).astype(np.uint32))
    np.bitwise_or.at(words, (starts >> 5) + 1, (codes >> 32).astype(np.uint32))
    return words, k.ravel().astype(np.uint8)


def random_circuit(rng, qubits, depth):
    """For each layer, the qubits that take a Hadamard gate, those that take a phase gate, and pairs for CNOTs."""
    order = rng.permuted(np.tile(np.arange(qubits), (depth, 1)), axis=1)
    return *(rng.random((2, depth, qubits)) < 0.5), order[:, : qubits // 2 * 2].reshape(depth, -1, 2)


@workload(lambda r, s: random_circuit(r, s(1536, 3, least=7), s(150, 3)))
def clifford_tableau(hadamards, phases, pairs):
    """Aaronson and Gottesman's tableau after a circuit, with 64 generators to a word, and how many touch each qubit."""
    n = hadamards.shape[1]
    q, words = np.arange(n), (2 * n + 63) // 64
    x, z, sign = np.zeros((n, words), np.uint64), np.zeros((n, words), np.uint64), np.zeros(words, np.uint64)
    x[q, q // 64] = np.uint64(1) << (q % 64).astype(np.uint64)
    z[q, (n + q) // 64] = np.uint64(1) << ((n + q) % 64).astype(np.uint64)
    for h, s, pair in zip(hadamards, phases, pairs):
        sign ^= np.bitwise_xor.reduce(x[h] & z[h], axis=0)
        x[h], z[h] = z[h], x[h]
        sign ^= np.bitwise_xor.reduce(x[s] & z[s], axis=0)
        z[s] ^= x[s]
        control, target = pair.T
        sign ^= np.bitwise_xor.reduce(x[control] & z[target] & ~(x[target] ^ z[control]), axis=0)
        x[target] ^= x[control]
        z[control] ^= z[target]
    return x, z, sign, np.bitwise_count(x | z).sum(axis=1)


@workload(lambda r, s: (r.integers(0, 256, (s(270, 2), s(384, 2, least=5), 16), dtype=np.uint8),))
def decode_texture(blocks):
    """Expand BC3 blocks, of sixteen bytes for four by four pixels, into red, green, blue and alpha."""
    rows, columns, _ = blocks.shape
    words, pixel = blocks.view("<u8"), np.arange(16, dtype=np.uint64)
    alpha_word, colour_word = words[..., :1], words[..., 1:]

    def expand(colour):
        r, g, b = colour >> 11 & 31, colour >> 5 & 63, colour & 31
        return np.concatenate([r << 3 | r >> 2, g << 2 | g >> 4, b << 3 | b >> 2], axis=-1)

    c0, c1 = expand(colour_word.astype(np.uint16)), expand((colour_word >> 16).astype(np.uint16))
    palette = np.stack([c0, c1, (2 * c0 + c1) // 3, (c0 + 2 * c1) // 3], axis=2).astype(np.uint8)
    choice = (colour_word >> 32 + 2 * pixel & 3).astype(np.intp)
    rgb = np.take_along_axis(palette, choice[..., None], axis=2)
    a0, a1 = (alpha_word & 255).astype(np.int16), (alpha_word >> 8 & 255).astype(np.int16)
    code = (alpha_word >> 16 + 3 * pixel & 7).astype(np.int16)
    sevenths, fifths = ((8 - code) * a0 + (code - 1) * a1) // 7, ((6 - code) * a0 + (code - 1) * a1) // 5
    alpha = np.select([code == 0, code == 1, a0 > a1, code == 6, code == 7], [a0, a1, sevenths, 0, 255], fifths)
    rgba = np.concatenate([rgb, alpha[..., None].astype(np.uint8)], axis=-1)
    return rgba.reshape(rows, columns, 4, 4, 4).swapaxes(1, 2).reshape(4 * rows, 4 * columns, 4)


def unpack_posit(p):
    """The power of two, and a significand of twelve bits."""
    body = np.abs(p.astype(np.int32)) << 1 & 0xFFFF
    ones = body >= 0x8000
    run = 16 - np.frexp(np.where(ones, body ^ 0xFFFF, body))[1]
    rest = (body << run & 0x7FFF) << 1
    return 4 * np.where(ones, run - 1, -run) + (rest >> 14), rest >> 3 & 0x7FF | 0x800


@workload(lambda r, s: r.integers(-(2**15), 2**15, (2, s(1_500_000, least=37)), dtype=np.int16))
def multiply_posits(a, b):
    """The products of 16-bit posits with two bits of exponent, rounded to the nearest even and never to zero."""
    (scale_a, significand_a), (scale_b, significand_b) = unpack_posit(a), unpack_posit(b)
    product = significand_a * significand_b
    carry = product >> 23
    fraction = product << 1 - carry & 0x7FFFFF
    scale = np.clip(scale_a + scale_b + carry, -56, 56).astype(np.int64)
    k = scale >> 2
    width = np.where(k >= 0, k + 2, 1 - k)
    word = np.where(k >= 0, (1 << width) - 2, 1) << 25 | (scale & 3) << 23 | fraction
    dropped = width + 10
    size = word + (1 << dropped - 1) - 1 + (word >> dropped & 1) >> dropped
    result = np.where((a ^ b) < 0, -size, size).astype(np.int16)
    result[(a == 0) | (b == 0)] = 0
    result[(a == -0x8000) | (b == -0x8000)] = -0x8000
    return result


CELLS = np.arange(81).reshape(9, 9)
UNITS = np.vstack([CELLS, CELLS.T, CELLS.reshape(3, 3, 3, 3).swapaxes(1, 2).reshape(9, 9)])  # Rows, columns and boxes.
HOMES = np.argsort(UNITS, axis=None, kind="stable").reshape(81, 3) // 9  # The three units of each cell.


def sudoku_puzzles(rng, n):
    """One full grid, with its digits renamed and most of its cells blank."""
    row, column = np.divmod(np.arange(81), 9)
    names = rng.permuted(np.tile(np.arange(1, 10, dtype=np.uint8), (n, 1)), axis=1)
    return np.where(rng.random((n, 81)) < 0.45, names.take((3 * row + row // 3 + column) % 9, axis=1), 0)


@workload(lambda r, s: (sudoku_puzzles(r, s(8000, least=7)), 8))
def sudoku_singles(puzzles, rounds):
    """Fill cells that have one candidate, and digits that have one place. Also returns the candidates, a bit each."""
    candidates = np.where(puzzles > 0, 1 << puzzles.astype(np.uint16) >> 1, 0x1FF)
    for _ in range(rounds):
        settled = candidates & (candidates - 1) == 0
        taken = np.bitwise_or.reduce(np.where(settled, candidates, 0)[:, UNITS], axis=2)
        candidates = np.where(settled, candidates, candidates & ~np.bitwise_or.reduce(taken[:, HOMES], axis=2))
        once, twice = np.zeros_like(taken), np.zeros_like(taken)
        for members in UNITS.T:
            twice |= once & candidates[:, members]
            once |= candidates[:, members]
        forced = candidates & np.bitwise_or.reduce((once & ~twice)[:, HOMES], axis=2)
        candidates = np.where(forced != 0, forced, candidates)
    return np.where(np.bitwise_count(candidates) == 1, np.bitwise_count(candidates - 1) + 1, 0), candidates


RANK_SHARES = np.array([0.0052854502, 0.1283502644, 0.5775761902, 0.2887880952])  # Of ranks up to 29, 30, 31 and 32.


@workload(lambda r, s: (r.integers(0, 2**32, 32 * s(32_000, least=11), np.uint32),))
def binary_rank_test(words):
    """Marsaglia's test of a generator: the ranks modulo 2 of 32 by 32 matrices of its bits, and their chi-square."""
    rows = words.reshape(-1, 32).copy()
    each, ranks = np.arange(len(rows)), np.zeros(len(rows), int)
    for column in range(32):
        bits = rows >> column & 1
        pivot = rows[each, bits.argmax(axis=1)]
        ranks += pivot >> column & 1
        rows ^= bits * pivot[:, None]
    counts, expected = np.bincount(np.maximum(ranks - 29, 0), minlength=4), len(rows) * RANK_SHARES
    return ranks, np.sum((counts - expected) ** 2 / expected)


SMALL_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59, 61)


def power_modulo(base, exponent, modulus):
    result, square = np.ones_like(modulus), base % modulus
    while exponent.any():
        result = np.where(exponent & 1, result * square % modulus, result)
        square, exponent = square * square % modulus, exponent >> 1
    return result


@workload(lambda r, s: (r.integers(2, 2**32, s(800_000, least=101), np.uint32),))
def miller_rabin(numbers):
    """Which 32-bit numbers above one are prime: trial division, then strong tests to the three bases that suffice."""
    rough = np.ones(len(numbers), bool)
    for p in SMALL_PRIMES:
        rough &= numbers % p != 0
    suspects = np.flatnonzero(rough)
    for base in (2, 7, 61):
        n = numbers[suspects].astype(np.uint64)
        twos = np.bitwise_count((n - 1) ^ (n - 2)) - 1
        x = power_modulo(base, (n - 1) >> twos, n)
        passed = (x == 1) | (x == n - 1)
        for k in range(1, twos.max(initial=0)):
            x = x * x % n
            passed |= (x == n - 1) & (k < twos)
        suspects = suspects[passed]
    prime = np.isin(numbers, SMALL_PRIMES)
    prime[suspects] = True
    return prime


def excited_determinants(rng, n, orbitals=40, electrons=12):
    """Distinct sets of occupied spin orbitals, as words. Each is up to four jumps of an electron from the lowest."""
    words = np.full(4 * n, 2**electrons - 1, np.uint64)
    for _ in range(4):
        hole = np.uint64(1) << rng.integers(0, electrons, 4 * n, np.uint64)
        particle = np.uint64(1) << np.minimum(electrons - 1 + rng.geometric(0.2, 4 * n), orbitals - 1).astype(np.uint64)
        words ^= np.where((words & hole != 0) & (words & particle == 0), hole | particle, 0)
    return rng.permutation(np.unique(words))[:n]


def lowest_bit(words):
    return words & (~words + 1)


@workload(lambda r, s: (excited_determinants(r, s(6500, 2, least=101)),))
def slater_excitations(determinants, block=256):
    """The pairs that differ in at most two electrons, the orbitals that those leave and enter, and the signs."""
    pairs = []
    for lo in range(0, len(determinants), block):
        degree = np.bitwise_count(determinants[lo : lo + block, None] ^ determinants[: lo + block]) // 2
        i, j = np.nonzero(np.tril(degree <= 2, lo - 1))
        pairs.append(np.column_stack([lo + i, j]))
    pairs = np.concatenate(pairs)
    bra, ket = determinants[pairs.T]
    orbitals, swaps = np.empty((len(pairs), 2, 2), np.int8), np.zeros(len(pairs), np.uint8)
    for jump in range(2):
        hole, particle = lowest_bit(ket & ~bra), lowest_bit(bra & ~ket)
        for side, bit in enumerate((hole, particle)):
            orbitals[:, jump, side] = np.where(bit != 0, np.bitwise_count(bit - 1).astype(np.int8), -1)
        swaps += np.bitwise_count((ket ^ hole) & ((hole - 1) ^ (particle - 1)))
        ket = ket ^ hole ^ particle
    return pairs, orbitals, 1 - 2 * (swaps & 1).astype(np.int8)


def sliding_tables():
    """What each row of four nibbles becomes in the game 2048, when it slides down and when it slides up."""
    shifts = np.arange(0, 16, 4)
    cells, tables = np.arange(2**16)[:, None] >> shifts & 15, []
    for way in (1, -1):
        row = np.take_along_axis(cells[:, ::way], np.argsort(cells[:, ::way] == 0, axis=1, kind="stable"), axis=1)
        for j in range(3):
            merge = (row[:, j] == row[:, j + 1]) & (row[:, j] > 0) & (row[:, j] < 15)
            row[merge, j] += 1
            row[merge, j + 1 :] = np.pad(row[merge, j + 2 :], ((0, 0), (0, 1)))
        tables.append(np.sum(row[:, ::way] << shifts, axis=1))
    return np.array(tables, np.uint16)


def transpose_nibbles(board):
    swap = (board ^ board >> 12) & 0x0000F0F00000F0F0
    board = board ^ swap ^ swap << 12
    swap = (board ^ board >> 24) & 0x00000000FF00FF00
    return board ^ swap ^ swap << 24


def slide_rows(board, table):
    return sum(table[board >> shift & 0xFFFF].astype(np.uint64) << shift for shift in (0, 16, 32, 48))


def empty_nibbles(board):
    board = board | board >> 2
    return ~(board | board >> 1) & 0x1111111111111111


@workload(lambda r, s: (r.integers(1, 2**63, s(3000, 2, least=5), np.uint64), sliding_tables(), s(160, 2)))
def sliding_tile_playouts(seeds, tables, moves):
    """Games of 2048, one to a word, that always take the move which leaves most room. Returns boards and lengths."""
    state, board, played = seeds.copy(), np.zeros_like(seeds), np.zeros(len(seeds), int)
    games = np.arange(len(seeds))
    for _ in range(moves):
        state ^= state << 13
        state ^= state >> 7
        state ^= state << 17
        empty = empty_nibbles(board)
        pick = (state >> 32) * np.bitwise_count(empty) >> 32
        for skipped in range(15):
            empty = np.where(pick > skipped, empty & (empty - 1), empty)
        board |= (empty & (~empty + 1)) << ((state & 0xFF) < 26)
        turned = transpose_nibbles(board)
        options = [slide_rows(board, table) for table in tables]
        options = np.array(options + [transpose_nibbles(slide_rows(turned, table)) for table in tables])
        room = np.where(options != board, np.bitwise_count(empty_nibbles(options)), 0)
        board = options[room.argmax(axis=0), games]
        played += room.any(axis=0)
    return board, played


def video_frame(rng, height, width):
    y, x, colour = np.ogrid[:height, :width, :3]
    smooth = (120 + 100 * np.sin(x / 70 + colour) * np.cos(y / 50)).astype(np.uint8)
    return smooth + rng.integers(0, 32, smooth.shape, np.uint8)


@workload(lambda r, s: (video_frame(r, s(720, 2, least=5), s(1280, 2, least=9)),))
def tmds_encode(frame):
    """DVI's ten-bit symbols, three to a word. Also returns each line's last disparities, and its count of edges."""
    height, width, _ = frame.shape
    ones = np.bitwise_count(frame)
    by_xnor = (ones > 4) | ((ones == 4) & (frame & 1 == 0))
    chained = frame.copy()
    for shift in (1, 2, 4):
        chained ^= chained << shift
    chained ^= by_xnor * np.uint8(0xAA)
    balance = 2 * np.bitwise_count(chained).astype(np.int8) - 8
    disparity, inverted = np.zeros((height, 3), np.int8), np.empty(frame.shape, bool)
    for x in range(width):
        excess, xnor = balance[:, x], by_xnor[:, x]
        flip = np.where((disparity == 0) | (excess == 0), xnor, (disparity > 0) == (excess > 0))
        disparity += np.where(flip, -excess, excess) + 2 * (flip.astype(np.int8) - xnor)
        inverted[:, x] = flip
    symbols = np.where(inverted, ~chained, chained).astype(np.uint32)
    symbols |= (~by_xnor).astype(np.uint32) << 8 | inverted.astype(np.uint32) << 9
    words = symbols[..., 0] | symbols[..., 1] << 10 | symbols[..., 2] << 20
    inside = np.bitwise_count((words ^ words >> 1) & 0x1FF7FDFF).sum(axis=1, dtype=int)
    between = np.bitwise_count((words[:, :-1] >> 9 ^ words[:, 1:]) & 0x100401).sum(axis=1, dtype=int)
    return words, disparity, inside + between


def latency_log(rng, n, queries):
    """Response times; and ranges of them, each with the rank that is wanted from it."""
    times = np.minimum(rng.lognormal(8, 1, n), 2**16 - 1).astype(np.uint16)
    lo, last = np.sort(rng.integers(0, n, (2, queries)), axis=0)
    return times, lo, last + 1, ((last - lo) * rng.choice([0.5, 0.9, 0.99], queries)).astype(int)


def ones_before(words, totals, position):
    word, offset = position >> 6, (position & 63).astype(np.uint64)
    return totals[word] + np.bitwise_count(words[word] & ((np.uint64(1) << offset) - 1))


@workload(lambda r, s: latency_log(r, s(300_000, least=71), s(100_000, least=9)))
def wavelet_matrix_quantiles(values, lo, hi, rank):
    """An index of bit planes finds the value of a given rank in each range, and how often it occurs there."""
    planes = []
    for level in range(15, -1, -1):
        bits = (values >> level & 1).astype(bool)
        words = np.packbits(np.pad(bits, (0, 64 - len(bits) % 64)), bitorder="little").view(np.uint64)
        counts = np.bitwise_count(words).astype(int)
        planes.append((words, np.cumsum(counts) - counts, len(bits) - counts.sum()))
        values = np.concatenate([values[~bits], values[bits]])
    found = np.zeros(len(rank), np.uint16)
    for words, totals, zeros in planes:
        ones_lo, ones_hi = ones_before(words, totals, lo), ones_before(words, totals, hi)
        clear = (hi - lo) - (ones_hi - ones_lo)
        high = rank >= clear
        found = found << 1 | high
        rank = rank - high * clear
        lo, hi = np.where(high, zeros + ones_lo, lo - ones_lo), np.where(high, zeros + ones_hi, hi - ones_hi)
    return found, hi - lo


MODULUS, DEGREE = 12289, 512
ROOTS = np.array([pow(10302, int(f"{k:09b}"[::-1], 2), MODULUS) for k in range(DEGREE)], np.int32)


def sealed_letters(rng, count):
    """A transformed public key, messages of 32 bytes, and the random bytes for each one's three noise polynomials."""
    key = rng.integers(0, MODULUS, (2, DEGREE), np.uint16)
    return key, rng.integers(0, 256, (count, 32), np.uint8), rng.integers(0, 256, (count, 3, 2, DEGREE), np.uint8)


def number_transform(a):
    """The values of polynomials at the roots of `x**DEGREE + 1`, in bit-reversed order."""
    a, blocks = a.copy(), 1
    while blocks < DEGREE:
        pairs = a.reshape(len(a), blocks, 2, -1)
        low, high = pairs[:, :, 0], pairs[:, :, 1] * ROOTS[blocks : 2 * blocks, None] % MODULUS
        pairs[:, :, 0], pairs[:, :, 1] = (low + high) % MODULUS, (low - high) % MODULUS
        blocks *= 2
    return a


def inverse_number_transform(a):
    a, blocks = a.copy(), DEGREE // 2
    while blocks:
        pairs = a.reshape(len(a), blocks, 2, -1)
        low, high, roots = pairs[:, :, 0], pairs[:, :, 1], ROOTS[blocks : 2 * blocks][::-1, None]
        pairs[:, :, 0], pairs[:, :, 1] = (low + high) % MODULUS, (high - low) * roots % MODULUS
        blocks //= 2
    return a * pow(DEGREE, -1, MODULUS) % MODULUS


@workload(lambda r, s: sealed_letters(r, s(1000)))
def lattice_encryption(key, messages, coins):
    """Ring learning with errors, after NewHope: a transformed mask, and the message under it at four bits a term."""
    ones = np.bitwise_count(coins).astype(np.int32)
    noise = (ones[:, :, 0] - ones[:, :, 1]) % MODULUS
    secret = number_transform(noise[:, 0])
    mask = (key[0] * secret + number_transform(noise[:, 1])) % MODULUS
    bits = np.tile(np.unpackbits(messages, axis=1, bitorder="little"), 2).astype(np.int32)
    hidden = (inverse_number_transform(key[1] * secret % MODULUS) + noise[:, 2] + bits * (MODULUS // 2)) % MODULUS
    rounded = ((hidden << 4) + MODULUS // 2) // MODULUS & 15
    return mask.astype(np.uint16), (rounded[:, ::2] | rounded[:, 1::2] << 4).astype(np.uint8)


def ledger(rng, n):
    """Signed amounts of up to nineteen digits, and the power of ten that each one counts."""
    return rng.integers(-(2**62), 2**62, n) >> rng.integers(0, 40, n), rng.integers(-12, 4, n)


def declets(numbers):
    """Cowlishaw's ten bits for three digits. An eight or a nine needs one bit, and lends the other two."""
    hundreds, tens, units = numbers // 100, numbers // 10 % 10, numbers % 10
    a, b, c = hundreds & 6, tens & 6, units & 6
    layouts = [
        a << 7 | b << 4 | c,
        a << 7 | b << 4 | 0x08,
        a << 7 | c << 4 | 0x0A,
        a << 7 | 0x4E,
        c << 7 | b << 4 | 0x0C,
        b << 7 | 0x2E,
        c << 7 | 0x0E,
        0x6E,
    ]
    large = (hundreds >> 3) << 2 | (tens >> 3) << 1 | units >> 3
    return np.choose(large, layouts) | (hundreds & 1) << 7 | (tens & 1) << 4 | units & 1


@workload(lambda r, s: ledger(r, s(600_000)))
def pack_decimals(amounts, exponents):
    """IEEE 754's densely packed decimal64 for `amounts * 10**exponents`, rounded to sixteen digits, ties to even."""
    size = np.abs(amounts)
    excess = sum(size >= 10**digits for digits in (16, 17, 18))
    unit = 10**excess
    kept, rest = np.divmod(size, unit)
    kept += 2 * rest + (kept & 1) > unit
    carried = kept == 10**16
    kept[carried] = 10**15
    biased = exponents + excess + carried + 398
    words = (biased & 255) << 50
    for place in range(5):
        kept, group = np.divmod(kept, 1000)
        words |= declets(group.astype(np.int16)).astype(np.int64) << 10 * place
    words |= np.where(kept < 8, (biased >> 8) << 3 | kept, 24 | (biased >> 8) << 1 | kept & 1) << 58
    words[biased > 767] = 30 << 58  # Infinity.
    return words.view(np.uint64) | (amounts < 0).astype(np.uint64) << 63


def keccak_constants():
    """The rotation of each lane, and the constant of each round."""
    offsets, (x, y) = [[0] * 5 for _ in range(5)], (1, 0)
    for t in range(24):
        offsets[x][y] = (t + 1) * (t + 2) // 2 % 64
        x, y = y, (2 * x + 3 * y) % 5
    constants, register = [0] * 24, 1
    for t in range(24 * 7):
        constants[t // 7] |= (register & 1) << 2 ** (t % 7) - 1
        register = (register << 1 ^ (register >> 7) * 0x71) % 256
    return offsets, np.array(constants, np.uint64)


LANE_OFFSETS, ROUND_CONSTANTS = keccak_constants()


def sha3(messages):
    """The SHA3-256 digest of each row of up to fifteen words."""
    n, words = messages.shape
    state = np.zeros((25, n), np.uint64)
    state[:words], state[words], state[16] = messages.T, 6, 1 << 63
    A = state.reshape(5, 5, n)
    for constant in ROUND_CONSTANTS:
        parities = np.bitwise_xor.reduce(A, axis=0)
        following = np.roll(parities, -1, axis=0)
        A = A ^ np.roll(parities, 1, axis=0) ^ (following << 1 | following >> 63)
        B = np.empty_like(A)
        for x in range(5):
            for y in range(5):
                turn = LANE_OFFSETS[x][y]
                B[(2 * x + 3 * y) % 5, y] = A[y, x] << turn | A[y, x] >> (64 - turn) % 64
        A = B ^ (~np.roll(B, -1, axis=1) & np.roll(B, -2, axis=1))
        A[0, 0] ^= constant
    return A[0, :4].T


@workload(lambda r, s: (r.integers(0, 2**64, (s(20_000, least=5), 12), np.uint64),))
def merkle_tree(records):
    """Every node of a tree of hashes, from the leaves to the root. A node without a sibling is paired with itself."""
    levels = [sha3(records)]
    while len(nodes := levels[-1]) > 1:
        if len(nodes) % 2:
            nodes = np.vstack([nodes, nodes[-1]])
        levels.append(sha3(nodes.reshape(-1, 8)))
    return np.concatenate(levels)


def event_log(rng, n, width=256):
    """Lines of JSON, padded with blanks or cut short."""
    words = ["pump", "valve 7", 'a "soft" fault', "C:\\logs\\", "{idle}", "up, then down", "line\nbreak"]
    events = (
        {"id": k, "text": " ".join(rng.choice(words, 1 + k % 13)), "ok": k % 3 > 0, "at": rng.random(k % 6).tolist()}
        for k in range(200)
    )
    lines = np.array([list(json.dumps(event).ljust(width)[:width].encode()) for event in events], np.uint8)
    return lines[rng.integers(0, len(lines), n)]


def places_of(text, characters):
    """A word for each 64 bytes, with a bit set wherever one of the characters stands."""
    found = np.zeros(text.shape, bool)
    for character in characters:
        found |= text == character
    return np.packbits(found, axis=1, bitorder="little").view(np.uint64)


@workload(lambda r, s: (event_log(r, s(60_000, least=41)),))
def index_json(text):
    """Langdale and Lemire's first stage of parsing: a bit for the start of each token of each line.

    Also returns the number of tokens, and whether the line ends within a string.
    """
    backslashes, quotes = places_of(text, b"\\"), places_of(text, b'"')
    operators, blanks = places_of(text, b"{}[]:,"), places_of(text, b" \t\r\n")
    even = np.uint64(0x5555555555555555)
    escaping, quoting, continuing = np.zeros((3, len(text)), np.uint64)
    tokens = np.empty_like(quotes)
    for k in range(tokens.shape[1]):
        backslash = backslashes[:, k] & ~escaping
        follows = backslash << 1 | escaping
        carried = backslash + (backslash & ~even & ~follows)  # Clears the runs that start on an odd bit.
        quote = quotes[:, k] & ~((even ^ carried << 1) & follows)
        escaping = (carried < backslash).astype(np.uint64)
        inside = quote ^ quoting
        for shift in (1, 2, 4, 8, 16, 32):
            inside ^= inside << shift
        scalar = ~(operators[:, k] | blanks[:, k] | quote | inside)
        tokens[:, k] = operators[:, k] & ~inside | quote & inside | scalar & ~(scalar << 1 | continuing)
        quoting, continuing = inside >> 63, scalar >> 63
    return tokens, np.bitwise_count(tokens).sum(axis=1), quoting == 1


def mapped_circuit(rng, width, words, depth=24):
    """The pins' values, 64 cycles to a word; and level by level, each cell's four sources and its truth table."""
    level = np.arange(depth)[:, None, None]
    sources = np.maximum(level + 1 - rng.geometric(0.6, (depth, width, 4)), 0) * width
    sources += rng.integers(0, width, sources.shape)
    pins = rng.integers(0, 2**64, (width, words), np.uint64)
    return pins, sources, rng.integers(0, 2**16, (depth, width), np.uint16)


@workload(lambda r, s: mapped_circuit(r, s(250, 2), s(400, 2)))
def switching_activity(pins, sources, tables):
    """Simulate a circuit of look-up tables by Shannon's expansion.

    Returns its outputs, how often each net is high and how often it flips, and the load switched in a cycle.
    """
    (depth, width), (inputs, words) = tables.shape, pins.shape
    nets = np.empty((inputs + depth * width, words), np.uint64)
    nets[:inputs] = pins
    for level in range(depth):
        entries = (tables[level, :, None] >> np.arange(16)) & 1
        choices = np.where(entries, ~np.uint64(0), np.uint64(0))[:, :, None]
        for k in range(4):
            select = nets[sources[level, :, k], None]
            choices = choices[:, ::2] & ~select | choices[:, 1::2] & select
        nets[inputs + level * width : inputs + (level + 1) * width] = choices[:, 0]
    earlier = nets << 1
    earlier[:, 0] |= nets[:, 0] & 1
    earlier[:, 1:] |= nets[:, :-1] >> 63
    high, flips = np.bitwise_count(nets).sum(axis=1), np.bitwise_count(nets ^ earlier).sum(axis=1)
    load = 1 + np.bincount(sources.ravel(), minlength=len(nets))
    return nets[-width:].copy(), high, flips, load @ flips / (64 * words)


LOAD, IMMEDIATE, STORE, REGISTER, UPPER, BRANCH, RETURN, JUMP = 0x03, 0x13, 0x23, 0x33, 0x37, 0x63, 0x67, 0x6F


def machine_code(rng, n):
    opcodes = np.array([LOAD, IMMEDIATE, STORE, REGISTER, UPPER, BRANCH, RETURN, JUMP], np.uint32)
    mix = [0.22, 0.28, 0.12, 0.17, 0.05, 0.11, 0.02, 0.03]
    return (rng.integers(0, 2**25, n, np.uint32) << 7 | rng.choice(opcodes, n, p=mix),)


def bit_field(words, high, low):
    return (words >> low) & ((1 << (high - low + 1)) - 1)


@workload(lambda r, s: machine_code(r, s(1_200_000)))
def basic_blocks(code):
    """Decode RISC-V's instructions, and cut them into blocks that are entered only at the top.

    Returns the immediates, each block's start and the registers that it reads and writes, and the stalls after loads.
    """
    words = code.view(np.int32)
    opcode, sign = words & 0x7F, words >> 31
    store, upper, branch, jump = opcode == STORE, opcode == UPPER, opcode == BRANCH, opcode == JUMP
    near = bit_field(words, 7, 7) << 11 | bit_field(words, 30, 25) << 5 | bit_field(words, 11, 8) << 1
    far = bit_field(words, 19, 12) << 12 | bit_field(words, 20, 20) << 11 | bit_field(words, 30, 21) << 1
    immediate = np.select(
        [store, upper, branch, jump, opcode == REGISTER],
        [words >> 25 << 5 | bit_field(words, 11, 7), words & ~0xFFF, sign << 12 | near, sign << 20 | far, 0],
        words >> 20,
    )
    result, first, second = (np.uint32(1) << bit_field(code, low + 4, low) for low in (7, 15, 20))
    reads = np.where(upper | jump, 0, first) | np.where(store | branch | (opcode == REGISTER), second, 0)
    writes = np.where(store | branch, 0, result) & ~np.uint32(1)  # Register zero never changes.
    stalls = np.count_nonzero((opcode[:-1] == LOAD) & (writes[:-1] & reads[1:] != 0))

    leader = np.concatenate([[True], (branch | jump | (opcode == RETURN))[:-1]])
    origins = np.flatnonzero(branch | jump)
    targets = origins + (immediate[origins] >> 2)
    leader[targets[(targets >= 0) & (targets < len(code))]] = True
    starts = np.flatnonzero(leader)
    return immediate, starts, np.bitwise_or.reduceat(reads, starts), np.bitwise_or.reduceat(writes, starts), stalls


GOLAY_ROWS = (0xDC5, 0xB8B, 0x717, 0xE2D, 0xC5B, 0x8B7, 0x16F, 0x2DD, 0x5B9, 0xB71, 0x6E3, 0xFFE)


def golay_parity(words):
    """The product of twelve-bit words and the code's matrix, which is its own inverse."""
    parity = np.zeros_like(words)
    for row in GOLAY_ROWS:
        parity = parity << 1 | np.bitwise_count(words & row) & 1
    return parity


def noisy_telemetry(rng, pairs):
    """An even number of code words, of three bytes each, with one bit in sixteen flipped."""
    data = rng.integers(0, 4096, 2 * pairs, np.uint32)
    words = data << 12 | golay_parity(data)
    sent = np.stack([words >> 16, words >> 8, words], axis=1).astype(np.uint8).ravel()
    return (sent ^ np.bitwise_and.reduce(rng.integers(0, 256, (4, len(sent)), np.uint8)),)


@workload(lambda r, s: noisy_telemetry(r, s(350_000)))
def golay_decode(stream):
    """Correct up to three errors in each word of the extended Golay code, by the weights of its two syndromes.

    Returns the packed payload, and the number of errors in each word. Four means that the word is left as it came.
    """
    octets = stream.reshape(-1, 3).astype(np.uint32)
    data, check = octets[:, 0] << 4 | octets[:, 1] >> 4, (octets[:, 1] & 15) << 8 | octets[:, 2]
    syndrome = golay_parity(data) ^ check
    mirrored = golay_parity(syndrome)
    errors, flips = np.full(len(data), 4, np.uint8), np.zeros_like(data)
    for unit, row in [(0, 0)] + [(0x800 >> i, row) for i, row in enumerate(GOLAY_ROWS)]:
        for in_data, in_check in ((unit, syndrome ^ row), (mirrored ^ row, unit)):
            weight = np.bitwise_count(in_data) + np.bitwise_count(in_check)
            found = weight <= 3
            flips, errors = np.where(found, in_data, flips), np.where(found, weight, errors)
    even, odd = (data ^ flips).reshape(-1, 2).T
    payload = np.stack([even >> 4, (even & 15) << 4 | odd >> 8, odd & 255], axis=1)
    return payload.astype(np.uint8).ravel(), errors


BLOOM_SALTS = (0x47B6137B, 0x44974D91, 0x8824AD5B, 0xA2B7289D, 0x705495C7, 0x2DF1424B, 0x9EFC4947, 0x5C6BFB31)


def join_keys(rng, n, probes):
    """The keys of a small table, and those of a large one. A fifth of the second are among the first."""
    keys, strangers = rng.integers(0, 2**48, n, np.uint64), rng.integers(0, 2**48, probes, np.uint64)
    return keys, np.where(rng.random(probes) < 0.2, rng.choice(keys, probes), strangers)


@workload(lambda r, s: join_keys(r, s(200_000), s(1_000_000, least=41)))
def bloom_join(keys, probes, bits_per_key=12):
    """Filter a join with a split-block Bloom filter: a key sets one bit in each of the eight words of one block.

    Returns the filter, the rows that may have a match, and the expected rate of false matches.
    """
    blocks, salts = len(keys) * bits_per_key // 256 + 1, np.array(BLOOM_SALTS, np.uint32)

    def locate(h):
        for multiplier in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
            h = (h ^ h >> 33) * np.uint64(multiplier)
        h ^= h >> 33
        return (h >> 32) * blocks >> 32, np.uint32(1) << (h.astype(np.uint32)[:, None] * salts >> 27)

    words = np.zeros((blocks, 8), np.uint32)
    block, mask = locate(keys)
    np.bitwise_or.at(words, block, mask)
    block, mask = locate(probes)
    passed = np.all(words[block] & mask != 0, axis=1)
    return words, np.flatnonzero(passed), np.prod(np.bitwise_count(words) / 32, axis=1).mean()


INPUT_TABLES = tuple(np.uint64(sum(1 << row for row in range(64) if row >> k & 1)) for k in range(6))


def cut_functions(rng, n):
    """The truth tables of small random circuits of six inputs, each as one word."""
    inputs = np.array(INPUT_TABLES)
    tables = rng.choice(inputs, n)
    for _ in range(7):
        other, gate = rng.choice(inputs, n), rng.integers(0, 4, n)
        tables = np.choose(gate, [tables & other, ~tables & other, tables | ~other, tables ^ other])
    return (tables,)


@workload(lambda r, s: cut_functions(r, s(800_000)))
def canonical_logic(tables):
    """Bring Boolean functions near a canonical form, by negating the output and inputs and then sorting the inputs.

    Returns the new tables, masks of the inputs that matter and of those that act both ways, and the number of terms
    in each new table's algebraic normal form.
    """
    tables = np.where(np.bitwise_count(tables) > 32, ~tables, tables)
    support, binate = np.zeros((2, len(tables)), np.uint8)
    for k, mask in enumerate(INPUT_TABLES):
        high, low = (tables & mask) >> 2**k, tables & ~mask
        support |= (high != low).astype(np.uint8) << k
        binate |= ((high & ~low != 0) & (low & ~high != 0)).astype(np.uint8) << k
        tables = np.where(np.bitwise_count(high) > np.bitwise_count(low), low << 2**k | high, tables)

    for unsorted in range(5, 0, -1):
        for k in range(unsorted):
            this, following = INPUT_TABLES[k], INPUT_TABLES[k + 1]
            delta = (tables ^ tables >> 2**k) & this & ~following
            heavier = np.bitwise_count(tables & this) > np.bitwise_count(tables & following)
            tables = np.where(heavier, tables ^ delta ^ delta << 2**k, tables)

    terms = tables.copy()
    for k, mask in enumerate(INPUT_TABLES):
        terms ^= terms << 2**k & mask
    return tables, support, binate, np.bitwise_count(terms)
