"""Ports of programs in `benchmarks.science.bits`."""

import math
from itertools import pairwise

import numpy as np
from llvmlite import ir
from numba import get_num_threads, prange, types
from numba.extending import intrinsic

from benchmarks.ports.common import (
    CHUNKS,
    LARGEST,
    WORD,
    aligned_empty,
    chunk,
    f32,
    finite,
    i64,
    inlined,
    leaf,
    ones,
    repeated,
    round_up,
    serial,
    share,
    threaded,
    total_of,
    unpack_arrays,
    unrolled,
)
from benchmarks.science.bits import (
    ALL_SQUARES,
    BLOOM_SALTS,
    BRANCH,
    COVERS,
    DEGREE,
    GOLAY_ROWS,
    HOMES,
    INNER_FILES,
    INPUT_TABLES,
    JUMP,
    LANE_OFFSETS,
    LOAD,
    MODULUS,
    PLACES,
    RANK_SHARES,
    REGISTER,
    RETURN,
    ROOTS,
    ROUND_CONSTANTS,
    SMALL_PRIMES,
    STORE,
    UNITS,
    UPPER,
)

i8, i16, i32, u8, u16, u32, u64 = np.int8, np.int16, np.int32, np.uint8, np.uint16, np.uint32, np.uint64


@inlined
def spread_bits(value, lo, hi):
    v = np.uint64(np.int32(min(max((value - lo) / (hi - lo) * 2.0**21, 0.0), 2.0**21 - 1)))
    v = (v | v << np.uint64(32)) & np.uint64(0x1F00000000FFFF)
    v = (v | v << np.uint64(16)) & np.uint64(0x1F0000FF0000FF)
    v = (v | v << np.uint64(8)) & np.uint64(0x100F00F00F00F00F)
    v = (v | v << np.uint64(4)) & np.uint64(0x10C30C30C30C30C3)
    return (v | v << np.uint64(2)) & np.uint64(0x1249249249249249)


@finite
def bounding_box(flat, lo, hi):
    x0 = y0 = z0 = 1e308
    x1 = y1 = z1 = -1e308
    for i in range(len(flat) // 3):
        x, y, z = flat[3 * i], flat[3 * i + 1], flat[3 * i + 2]
        x0, y0, z0 = x if x < x0 else x0, y if y < y0 else y0, z if z < z0 else z0
        x1, y1, z1 = x if x > x1 else x1, y if y > y1 else y1, z if z > z1 else z1
    lo[0], lo[1], lo[2], hi[0], hi[1], hi[2] = x0, y0, z0, x1, y1, z1


@threaded
def morton_codes(points):
    flat, lows, highs = points.ravel(), np.empty((CHUNKS, 3)), np.empty((CHUNKS, 3))
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(points))
        bounding_box(flat[3 * lo : 3 * hi], lows[c], highs[c])
    for c in range(1, CHUNKS):
        for d in range(3):
            lows[0, d], highs[0, d] = min(lows[0, d], lows[c, d]), max(highs[0, d], highs[c, d])
    (x0, y0, z0), (x1, y1, z1), code = lows[0], highs[0], np.empty(len(points), np.uint64)
    for i in prange(len(points)):
        at = 3 * np.int64(i)
        x, y, z = spread_bits(flat[at], x0, x1), spread_bits(flat[at + 1], y0, y1), spread_bits(flat[at + 2], z0, z1)
        code[i] = x | y << np.uint64(1) | z << np.uint64(2)
    return code


@inlined
def count_bits(v):
    """LLVM recognises this, and uses the processor's own instruction."""
    v = v - ((v >> np.uint64(1)) & np.uint64(0x5555555555555555))
    v = (v & np.uint64(0x3333333333333333)) + ((v >> np.uint64(2)) & np.uint64(0x3333333333333333))
    v = (v + (v >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (v * np.uint64(0x0101010101010101)) >> np.uint64(56)


@serial
def nearest_descriptor(query, library):
    (a, b, c, d), least, which = query, np.uint64(257), 0
    for j in range(len(library) // 4):
        distance = count_bits(a ^ library[4 * j]) + count_bits(b ^ library[4 * j + 1])
        distance += count_bits(c ^ library[4 * j + 2]) + count_bits(d ^ library[4 * j + 3])
        if distance < least:
            least, which = distance, j
    return which, least


@threaded
def match_descriptors(queries, library):
    if queries.shape[1] != 4:
        raise ValueError("expected descriptors of 256 bits")
    nearest, distances, words = np.empty(len(queries), np.int64), np.empty(len(queries), np.uint64), library.ravel()
    for i in prange(len(queries)):
        nearest[i], distances[i] = nearest_descriptor(queries[i], words)
    return nearest, distances


LANES = 256  # Blocks at a time: their state fits in the first cache.


@inlined
def mix(a, b, d, bits):
    a = u32(a + b)
    d = u32(d ^ a)
    return a, u32(u32(d << u32(bits)) | u32(d >> u32(32 - bits)))


@serial
def quarter_round(xa, xb, xc, xd):
    for j in range(LANES):
        a, d = mix(xa[j], xb[j], xd[j], 16)
        c, b = mix(xc[j], d, xb[j], 12)
        a, d = mix(a, b, d, 8)
        c, b = mix(c, d, b, 7)
        xa[j], xb[j], xc[j], xd[j] = a, b, c, d


@serial
def chacha_blocks(seed, first, out):
    x = np.empty((16, LANES), u32)
    for word in range(16):
        for j in range(LANES):
            x[word, j] = u32(first + j) if word == 12 else seed[word]
    for _ in range(10):
        for i in range(4):
            quarter_round(x[i], x[4 + i], x[8 + i], x[12 + i])
        for i in range(4):
            quarter_round(x[i], x[4 + (i + 1) % 4], x[8 + (i + 2) % 4], x[12 + (i + 3) % 4])
    for j in range(len(out)):
        for word in range(16):
            out[j, word] = x[word, j] + (u32(first + j) if word == 12 else seed[word])


@threaded
def chacha_fill(seed, out):
    for tile in prange((len(out) + LANES - 1) // LANES):
        first = np.int64(tile) * LANES
        chacha_blocks(seed, first, out[first : first + LANES])


def chacha_stream(seed, blocks):
    out = np.empty((blocks, 16), u32)
    chacha_fill(seed, out)
    return out.ravel()


@inlined
def moves_along(own, between, shift):
    up, down = between & (own << shift), between & (own >> shift)
    for _ in range(5):
        up |= between & (up << shift)
        down |= between & (down >> shift)
    return (up << shift) | (down >> shift)


@serial
def count_moves(own, other):
    inner = other & INNER_FILES
    moves = moves_along(own, inner, u64(1)) | moves_along(own, other & ALL_SQUARES, u64(8))
    v = (moves | moves_along(own, inner, u64(7)) | moves_along(own, inner, u64(9))) & ~(own | other)
    v -= (v >> u64(1)) & u64(0x5555555555555555)
    v = (v & u64(0x3333333333333333)) + ((v >> u64(2)) & u64(0x3333333333333333))
    return np.int64((((v + (v >> u64(4))) & u64(0x0F0F0F0F0F0F0F0F)) * u64(0x0101010101010101)) >> u64(56))


@threaded
def reversi_mobility(black, white):
    out = np.empty(len(black), np.int64)
    for i in prange(len(black)):
        out[i] = count_moves(black[i], white[i]) - count_moves(white[i], black[i])
    return out


@serial
def least_hashes(keys, precision, least):
    shift, low = u64(64 - precision), u64((1 << (64 - precision)) - 1)
    least[:] = ~u64(0)
    for i in range(len(keys)):
        h = (keys[i] ^ (keys[i] >> u64(33))) * u64(0xFF51AFD7ED558CCD)
        h = (h ^ (h >> u64(33))) * u64(0xC4CEB9FE1A85EC53)
        h ^= h >> u64(33)
        least[h >> shift] = min(least[h >> shift], h & low)


@threaded
def hash_parts(keys, precision, parts):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(keys))
        least_hashes(keys[lo:hi], precision, parts[c])


@serial
def hyperloglog(keys, precision=12):
    """The least hash in a bucket has the most leading zeros, so they are counted once for each bucket."""
    m = 1 << precision
    parts, registers, total, empty = np.empty((CHUNKS, m), u64), np.zeros(m, np.uint8), 0.0, 0
    hash_parts(keys, precision, parts)
    for c in range(1, CHUNKS):
        for j in range(m):
            parts[0, j] = min(parts[0, j], parts[c, j])
    for j in range(m):
        rank = 0
        if parts[0, j] != ~u64(0):
            rank = 1
            while rank <= 64 - precision and not parts[0, j] >> u64(64 - precision - rank):
                rank += 1
        registers[j] = rank
        total += 1 / (1 << rank)
        empty += rank == 0
    estimate = 0.7213 / (1 + 1.079 / m) * m * m / total
    return m * math.log(m / empty) if estimate < 2.5 * m and empty else estimate, registers


READS = 128


@serial
def search_reads(reads, masks, m, best, end):
    """Reads are innermost, so that the loop vectorises. A score and its column share a word, and so one minimum."""
    length, top, one = reads.shape[1], u64(m - 1), u64(1)
    columns, state = np.zeros(length * READS, np.uint8), np.empty(4 * READS, u64)
    m0, m1, m2, m3 = masks[0], masks[1], masks[2], masks[3]
    for lo in range(0, len(reads), READS):
        count = min(READS, len(reads) - lo)
        for i in range(count):
            read = reads[lo + i]
            for j in range(length):
                columns[j * READS + i] = read[j]
        for i in range(READS):
            state[i], state[READS + i], state[2 * READS + i], state[3 * READS + i] = ~u64(0), 0, m, m << 32
        for j in range(length):
            column = columns[j * READS :]
            for i in range(READS):
                base, pv, mv = column[i], state[i], state[READS + i]
                eq = (m3 if base & 1 else m2) if base & 2 else (m1 if base & 1 else m0)
                xv, xh = eq | mv, (((eq & pv) + pv) ^ pv) | eq
                ph, mh = mv | ~(xh | pv), pv & xh
                score = state[2 * READS + i] + (ph >> top & one) - (mh >> top & one)
                state[i], state[READS + i] = mh << one | ~(xv | ph << one), ph << one & xv
                state[2 * READS + i] = score
                state[3 * READS + i] = min(np.int64(state[3 * READS + i]), np.int64(score << u64(32) | u64(j + 1)))
        for i in range(count):
            best[lo + i], end[lo + i] = state[3 * READS + i] >> u64(32), u32(state[3 * READS + i])


@threaded
def find_adapter(reads, adapter):
    masks, best, end = np.zeros(4, u64), np.empty(len(reads), np.int64), np.empty(len(reads), np.int64)
    for i in range(len(adapter)):
        masks[adapter[i]] |= u64(1) << u64(i)
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(reads))
        search_reads(reads[lo:hi], masks, len(adapter), best[lo:hi], end[lo:hi])
    return best, end


@serial
def encode_row(bits, scales, codes, shared):
    """The casts keep the arithmetic in 32 bits, which Numba would widen."""
    block = len(bits) // len(shared)
    for b in range(len(shared)):
        at, top = u64(b * block), i32(0)
        for j in range(u64(block)):
            top = max(top, i32(bits[at + j] & 0x7F800000))
        scale = shared[b] = max(i32((top >> 23) - 8), i32(0))
        for j in range(u64(block)):
            scales[at + j] = scale - 7
    for j in range(len(bits)):
        word = bits[j]
        stored = i32(word >> 23 & 0xFF)
        significand = u32(word & 0x7FFFFF | 0x800000) if stored > 0 else u32(0)
        exponent = i32(stored - scales[j])
        shift = u32(min(max(i32(21 - exponent), i32(20)), i32(25)) & 31)
        under_half = u32(0xFFFFFF) >> (u32(25 - shift) & u32(31))
        rounded = u32(significand + under_half + (significand >> shift & u32(1))) >> shift
        magnitude = min(i32((max(i32(exponent - 1), i32(0)) << 3) + i32(rounded)), i32(0x7E))
        codes[j] = word >> 24 & 0x80 | magnitude


@threaded
def encode(bits, codes, shared):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(bits))
        scales = np.empty(bits.shape[1], i32)
        for i in range(lo, hi):
            encode_row(bits[i], scales, codes[i], shared[i])


def microscaled_floats(weights, block=32):
    codes, shared = np.empty(weights.shape, np.uint8), np.empty((len(weights), weights.shape[1] // block), np.uint8)
    encode(weights.view(i32), codes, shared)
    return codes, shared


FLIPS = np.zeros(128, u64)
FLIPS[PLACES] = u64(1) << np.arange(64, dtype=u64)


@inlined
def parity(x):
    x ^= x >> u64(32)
    x ^= x >> u64(16)
    x ^= x >> u64(8)
    x ^= x >> u64(4)
    x ^= x >> u64(2)
    return (x ^ x >> u64(1)) & u64(1)


@serial
def scrub_block(words, checks, syndromes, out, lost):
    """The lookup has a loop of its own, so that the parities vectorise."""
    corrected = 0
    for i in range(len(words)):
        syndromes[i] = checks[i] & 0x7F
    for j in range(7):
        cover = COVERS[j]
        for i in range(len(words)):
            syndromes[i] ^= parity(words[i] & cover) << u64(j)
    for i in range(len(words)):
        odd, syndrome = parity(words[i] ^ u64(checks[i])), syndromes[i]
        syndromes[i], lost[i] = syndrome if odd else u64(0), (odd == 0) & (syndrome != 0)
        corrected += np.int64(odd)
    for i in range(len(words)):
        out[i] = words[i] ^ FLIPS[syndromes[i]]
    return corrected


@threaded
def scrub(words, checks, out, lost):
    block, corrected = 1024, 0
    for c in prange(CHUNKS):
        (lo, hi), syndromes = chunk(c, len(words)), np.empty(block, u64)
        for at in range(lo, hi, block):
            corrected += scrub_block(words[at : min(at + block, hi)], checks[at:], syndromes, out[at:], lost[at:])
    return corrected


def scrub_memory(words, checks):
    out, lost = np.empty_like(words), np.empty(len(words), np.bool_)
    return out, lost, np.intp(scrub(words, checks, out, lost))


@inlined
def swap_bits(x, shift, mask):
    t = (x ^ (x >> u64(shift))) & u64(mask)
    return x ^ t ^ (t << u64(shift))


@inlined
def fold_sign(delta):
    return u16((delta << 1) ^ (delta >> 15))


@serial
def shuffle_blocks(blocks, planes, used):
    length = blocks.shape[1]
    halves, groups = np.empty(2 * length, u8), length // 8
    words, low, high = halves.view(u64), halves[:length], halves[length:]
    for b in range(len(blocks)):
        seen = fold_sign(blocks[b, 0])
        low[0], high[0] = seen, seen >> 8
        for j in range(length - 1):
            value = fold_sign(i16(blocks[b, j + 1] - blocks[b, j]))
            low[j + 1], high[j + 1], seen = value, value >> 8, u16(seen | value)
        used[b] = seen
        for j in range(len(words)):
            x = swap_bits(swap_bits(words[j], 7, 0x00AA00AA00AA00AA), 14, 0x0000CCCC0000CCCC)
            words[j] = swap_bits(x, 28, 0x00000000F0F0F0F0)
        for plane in range(16):
            first, shift = u64(plane // 8 * groups), u64(plane % 8 * 8)
            for j in range(groups):
                planes[b, plane, j] = words[first + u64(j)] >> shift


@threaded
def shuffle_chunks(blocks, planes, used):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(blocks))
        shuffle_blocks(blocks[lo:hi], planes[lo:hi], used[lo:hi])


def shuffle_bit_planes(blocks):
    planes, used = np.empty((len(blocks), 16, blocks.shape[1] // 8), u8), np.empty(len(blocks), u16)
    shuffle_chunks(blocks, planes, used)
    return planes, used


@serial
def hash_kmers(letters, k, hashes):
    """Both strands roll along together."""
    forward, backward, mask, top = u64(0), u64(0), u64(-1) >> u64(64 - 2 * k), u64(2 * k - 2)
    for i in range(len(letters)):
        base = u64((letters[i] >> 1) ^ (letters[i] >> 2)) & u64(3)
        forward, backward = (forward << u64(2) | base) & mask, backward >> u64(2) | (base ^ u64(3)) << top
        hashes[u64(max(i - k + 1, 0))] = min(forward, backward)
    for i in range(len(letters) - k + 1):
        x = hashes[i]
        x = (x ^ (x >> u64(30))) * u64(0xBF58476D1CE4E5B9)
        x = (x ^ (x >> u64(27))) * u64(0x94D049BB133111EB)
        hashes[i] = x ^ (x >> u64(31))


@serial
def keep_lower(hashes, offset, lowest, where):
    for i in range(len(lowest)):
        lower = hashes[i] < lowest[i]
        lowest[i], where[i] = hashes[i] if lower else lowest[i], offset + i if lower else where[i]


@serial
def scan_windows(sequence, k, window, lo, hi, places, values):
    """Each block starts one window early, to learn which place came last."""
    block, count = 1024, u64(0)
    hashes, lowest, where = np.empty(block + window, u64), np.empty(block + 1, u64), np.empty(block + 1, np.int64)
    for start in range(lo, hi, block):
        first = max(start - 1, 0)
        n = min(start + block, hi) - first
        hash_kmers(sequence[first : first + n + window + k - 2], k, hashes)
        for i in range(n):
            lowest[i], where[i] = hashes[i], first + i
        for offset in range(1, window):
            keep_lower(hashes[offset:], first + offset, lowest[:n], where)
        last = where[0] if start else -1
        for i in range(u64(start - first), u64(n)):
            places[count], values[count] = where[i], lowest[i]
            count, last = count + u64(where[i] != last), where[i]
    return count


@threaded
def scan_chunks(sequence, k, window, places, values, counts):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(sequence) - k - window + 2)
        counts[c] = scan_windows(sequence, k, window, lo, hi, places[c], values[c])


def genome_minimisers(sequence, k, window):
    shape, counts = (CHUNKS, len(sequence) // CHUNKS + 1), np.empty(CHUNKS, np.int64)
    found = np.empty(shape, np.int64), np.empty(shape, u64)
    scan_chunks(sequence, k, window, *found, counts)
    return tuple(np.concatenate([row[:n] for row, n in zip(rows, counts, strict=True)]) for rows in found)


@serial
def reverse_bits(x):
    x = u32((x & u32(0x55555555)) << u32(1) | (x >> u32(1)) & u32(0x55555555))
    x = u32((x & u32(0x33333333)) << u32(2) | (x >> u32(2)) & u32(0x33333333))
    x = u32((x & u32(0x0F0F0F0F)) << u32(4) | (x >> u32(4)) & u32(0x0F0F0F0F))
    x = u32((x & u32(0x00FF00FF)) << u32(8) | (x >> u32(8)) & u32(0x00FF00FF))
    return u32(x << u32(16) | x >> u32(16))


@serial
def scramble_block(words, seeds, out):
    for p in range(len(out)):
        x = u32(words[p] + seeds[p])
        x = u32(x ^ x * u32(0x6C50B47C))
        x = u32(x ^ x * u32(0xB82F1E52))
        x = u32(x ^ x * u32(0xC7AFE638))
        x = u32(x ^ x * u32(0x8D22F6E6))
        out[p] = (reverse_bits(x) + 0.5) / 2**32


@serial
def sobol_range(directions, seeds, lo, hi, out):
    """Each point is one xor away from the last. Bits stay reversed until the end."""
    dims, block = directions.shape[1], len(seeds)
    mirrored, point, words = np.empty_like(directions), np.zeros(dims, u32), np.empty((block, dims), u32)
    for bit in range(32):
        for d in range(dims):
            mirrored[bit, d] = reverse_bits(directions[bit, d])
            point[d] ^= mirrored[bit, d] * ((lo ^ lo >> 1) >> bit & 1)
    for start in range(lo, hi, block):
        for i in range(block):
            bit = 0
            while (start + i) >> bit & 1:
                bit += 1
            for d in range(dims):
                words[i, d] = point[d]
                point[d] ^= mirrored[bit, d]
        scramble_block(words.ravel(), seeds.ravel(), out[start : min(start + block, hi)].ravel())


@threaded
def sobol_chunks(directions, seeds, out):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(out))
        sobol_range(directions, seeds, lo, hi, out)


def scrambled_sobol(directions, seeds, count):
    out = np.empty((count, len(seeds)))
    sobol_chunks(directions, np.tile(seeds, (64, 1)), out)
    return out


WORDS = 256  # A block of every shard stays in the first cache.


@serial
def encode_words(shards, matrix, lo, hi, parity):
    """By Horner's rule over the bits, which doubles each parity and not each of the more numerous shards."""
    for start in range(lo, hi, WORDS):
        stop = min(start + WORDS, hi)
        for i in range(len(matrix)):
            total = parity[i, start:stop]
            total[:] = 0
            for bit in range(7, -1, -1):
                for j in range(len(shards)):
                    if matrix[i, j] >> bit & 1:
                        shard = shards[j, start:stop]
                        for w in range(len(total)):
                            total[w] ^= shard[w]
                if bit:
                    octets = total.view(np.int8)
                    for w in range(len(octets)):
                        octets[w] = octets[w] << 1 ^ (0x1D if octets[w] < 0 else 0)


@threaded
def erasure_parity(shards, matrix):
    parity = np.empty((len(matrix), shards.shape[1]), u64)
    for c in prange(CHUNKS):
        lo, hi = chunk(c, shards.shape[1])
        encode_words(shards, matrix, lo, hi, parity)
    return parity


BLOCK = 264  # Words of each plane that are collided together, and streamed while they are in the first cache.


@serial
def collide_words(planes, solid, spin, parity, n, hit):
    A, B, C, D, E, F = planes
    for w in range(n):
        a, b, c, d, e, f, wall, left = A[w], B[w], C[w], D[w], E[w], F[w], solid[w], spin[w] ^ parity
        triple = (a ^ b) & (b ^ c) & (c ^ d) & (d ^ e) & (e ^ f)
        ad, be, cf = a & d & ~(b | c | e | f), b & e & ~(a | c | d | f), c & f & ~(a | b | d | e)
        flip_ad = (triple | ad | left & cf | ~left & be) & ~wall | (a ^ d) & wall
        flip_be = (triple | be | left & ad | ~left & cf) & ~wall | (b ^ e) & wall
        flip_cf = (triple | cf | left & be | ~left & ad) & ~wall | (c ^ f) & wall
        hit[w], hit[w + BLOCK], hit[w + 2 * BLOCK] = a ^ flip_ad, b ^ flip_be, c ^ flip_cf
        hit[w + 3 * BLOCK], hit[w + 4 * BLOCK], hit[w + 5 * BLOCK] = d ^ flip_ad, e ^ flip_be, f ^ flip_cf


@inlined
def stream_east(source, words, n, target):
    for w in range(n - 1):
        target[w + 1] = source[w + 1] << u64(1) | source[w] >> u64(63)
    for w in range(0, n, words):
        target[w] = source[w] << u64(1) | source[w + words - 1] >> u64(63)


@inlined
def stream_west(source, words, n, target):
    for w in range(n - 1):
        target[w] = source[w] >> u64(1) | source[w + 1] << u64(63)
    for w in range(0, n, words):
        target[w + words - 1] = source[w + words - 1] >> u64(1) | source[w] << u64(63)


@serial
def gas_rows(cells, solid, spin, step, words, lo, hi):
    """Planes are flat and change in place. One that moves down or up keeps its rows, and moves its origin."""
    hit, size, start = np.empty(6 * BLOCK, u64), len(solid), lo * words
    while start < hi * words:
        down, up = (start - step * words) % size, (start + step * words) % size
        n = min(BLOCK // words * words, hi * words - start, size - down, size - up)
        a, d = cells[0, start:], cells[3, start:]
        b, c, e, f = cells[1, down:], cells[2, down:], cells[4, up:], cells[5, up:]
        collide_words((a, b, c, d, e, f), solid[start:], spin[start:], u64(-(step & 1)), n, hit)
        stream_east(hit, words, n, a)
        stream_west(hit[2 * BLOCK :], words, n, c)
        stream_west(hit[3 * BLOCK :], words, n, d)
        stream_east(hit[5 * BLOCK :], words, n, f)
        for w in range(n):
            b[w], e[w] = hit[w + BLOCK], hit[w + 4 * BLOCK]
        start += n


@threaded
def flow_gas(cells, solid, spin, words, parts, steps):
    for step in range(steps):
        for p in prange(parts):
            lo, hi = share(p, parts, len(solid) // words)
            gas_rows(cells, solid, spin, step, words, lo, hi)


def lattice_gas(cells, solid, spin, steps):
    if solid.shape[1] > BLOCK:
        raise ValueError(f"expected at most {BLOCK} words in a row")
    cells = cells.copy()
    flow_gas(cells.reshape(6, -1), solid.ravel(), spin.ravel(), solid.shape[1], get_num_threads(), steps)
    cells[1:3], cells[4:] = np.roll(cells[1:3], steps, axis=1), np.roll(cells[4:], -steps, axis=1)
    return cells


RINGS = 512  # States at a time: their images stay in the first cache.


@serial
def least_images(states, sites, least, symmetry, orbit):
    """An image carries its symmetry in its last eight bits, so that one minimum finds both."""
    mask, work = u64(((1 << sites) - 1) << 8), np.empty(4 * RINGS, u64)
    for lo in range(0, len(states), RINGS):
        part = states[lo : lo + RINGS]
        n = len(part)
        for j in range(n):
            work[j], work[j + RINGS], work[j + 2 * RINGS], work[j + 3 * RINGS] = part[j] << u64(8), 0, LARGEST, 0
        for i in range(sites):
            up, down = u64(sites + 7 - i) & u64(63), u64(i) & u64(63)
            for j in range(n):
                work[j + RINGS] |= (part[j] >> down & u64(1)) << up
        for shift in range(sites):
            up, down = u64(shift) & u64(63), u64(sites - shift) & u64(63)
            g0, g1 = u64(shift), u64(sites + shift)
            g2, g3 = mask | u64(2 * sites + shift), mask | u64(3 * sites + shift)
            for j in range(n):
                state, mirrored = work[j], work[j + RINGS]
                a, b = (state << up | state >> down) & mask, (mirrored << up | mirrored >> down) & mask
                work[j + 2 * RINGS] = min(work[j + 2 * RINGS], min(min(a | g0, b | g1), min(a ^ g2, b ^ g3)))
                flipped = state ^ mask
                work[j + 3 * RINGS] += u64((a == state) | (a == flipped)) + u64((b == state) | (b == flipped))
        for j in range(n):
            at, key = u64(lo + j), work[j + 2 * RINGS]
            least[at], symmetry[at] = key >> u64(8), key & u64(255)
            orbit[at] = f32(4 * sites) / f32(work[j + 3 * RINGS]) + f32(0.5)


@threaded
def find_orbits(states, sites, least, symmetry, orbit):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(states))
        least_images(states[lo:hi], sites, least[lo:hi], symmetry[lo:hi], orbit[lo:hi])


def spin_orbits(states, sites):
    if sites > 55:
        raise ValueError("expected at most 55 sites")
    found = np.empty_like(states), np.empty(len(states), int), np.empty(len(states), int)
    find_orbits(states, sites, *found)
    return found


POINTS = 512  # At a time: their coordinates stay in the first cache.


@inlined
def reflect_or_exchange(x, y, bit, below):
    exchanged = u32(0) if u32(y & bit) else u32((x ^ y) & below)
    return u32(x ^ (below if u32(y & bit) else exchanged)), u32(y ^ exchanged)


@inlined
def every_third_bit(x):
    x = u64(x)
    x = (x | x << u64(32)) & u64(0x1F00000000FFFF)
    x = (x | x << u64(16)) & u64(0x1F0000FF0000FF)
    x = (x | x << u64(8)) & u64(0x100F00F00F00F00F)
    x = (x | x << u64(4)) & u64(0x10C30C30C30C30C3)
    return (x | x << u64(2)) & u64(0x1249249249249249)


@serial
def curve_keys(flat, bits, keys):
    X = np.empty(3 * POINTS, u32)
    for lo in range(0, len(keys), POINTS):
        out, part = keys[lo : lo + POINTS], flat[3 * lo :]
        n = min(len(out), POINTS)
        for p in range(n):
            X[p], X[p + POINTS], X[p + 2 * POINTS] = part[3 * p], part[3 * p + 1], part[3 * p + 2]
        for level in range(bits - 1, 0, -1):
            bit, below = u32(1 << level), u32((1 << level) - 1)
            for p in range(n):
                x = u32(X[p] ^ (below if u32(X[p] & bit) else u32(0)))
                x, X[p + POINTS] = reflect_or_exchange(x, X[p + POINTS], bit, below)
                X[p], X[p + 2 * POINTS] = reflect_or_exchange(x, X[p + 2 * POINTS], bit, below)
        for p in range(n):
            key = every_third_bit(X[p]) << u64(2) | every_third_bit(X[p + POINTS]) << u64(1)
            key |= every_third_bit(X[p + 2 * POINTS])
            for k in range(6):
                key ^= key >> u64(1 << k)
            out[p] = key


@threaded
def find_keys(flat, bits, keys):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(keys))
        curve_keys(flat[3 * lo :], bits, keys[lo:hi])


def hilbert_keys(points, bits):
    if bits > 21:
        raise ValueError("expected at most 21 bits")
    keys = np.empty(len(points), u64)
    find_keys(points.ravel(), bits, keys)
    return keys


HANDS = 1024  # At a time. Their suits are at fixed offsets in one array, and are ranked in lanes of 16 bits.


@inlined
def without_highest(mask):
    below = u16(mask >> 1)
    below = u16(below | below >> 1)
    below = u16(below | below >> 2)
    below = u16(below | below >> 4)
    return u16(mask & (below | below >> 8))


@inlined
def without_lowest(mask):
    return u16(mask & u16(mask - 1))


@inlined
def if_flush(suit):
    return suit if without_lowest(without_lowest(without_lowest(without_lowest(suit)))) else u16(0)


@inlined
def straights(ranks):
    run = u16(ranks << 1 | ranks >> 12)
    two = u16(run & run >> 1)
    return u16(two & two >> 2 & run >> 4)


@serial
def classify(work, n):
    """Replaces the suits by the class, the ranks that make it, the ranks that may be kickers, and their number.

    As one loop, this is widened to lanes of 64 bits.
    """
    for p in range(min(n, HANDS)):
        c, d, h, s = work[p], work[p + HANDS], work[p + 2 * HANDS], work[p + 3 * HANDS]
        work[p + 4 * HANDS] = if_flush(c) + if_flush(d) + if_flush(h) + if_flush(s)
        both, others = u16(c & d), u16(h & s)
        work[p], work[p + HANDS] = c | d | h | s, both | others | (c | d) & (h | s)
        work[p + 2 * HANDS], work[p + 3 * HANDS] = (both | others) & (c & h | d & s), both & others
    for p in range(min(n, HANDS)):
        ranks, twice, thrice, four = work[p], work[p + HANDS], work[p + 2 * HANDS], work[p + 3 * HANDS]
        flush = work[p + 4 * HANDS]
        three, second = u16(thrice ^ without_highest(thrice)), without_highest(twice)
        pairs, filler, run, suited = (
            u16(twice ^ without_highest(second)),
            u16(twice & ~three),
            straights(ranks),
            straights(flush),
        )
        top = suited if suited else run
        top = u16(top ^ without_highest(top))
        kind, made, spare, count = u16(0), u16(0), ranks, u16(5)
        kind, made, spare, count = (u16(1), pairs, u16(ranks ^ pairs), u16(3)) if pairs else (kind, made, spare, count)
        kind, count = (u16(2), u16(1)) if second else (kind, count)
        kind, made, spare, count = (u16(3), three, u16(ranks ^ three), u16(2)) if three else (kind, made, spare, count)
        kind, made, spare = (u16(4), top, u16(0)) if run else (kind, made, spare)
        kind, made, spare, count = (u16(5), u16(0), flush, u16(5)) if flush else (kind, made, spare, count)
        kind, made, spare, count = (u16(6), three, filler, u16(1)) if min(three, filler) else (kind, made, spare, count)
        kind, made, spare, count = (u16(7), four, u16(ranks ^ four), u16(1)) if four else (kind, made, spare, count)
        kind, made, spare = (u16(8), top, u16(0)) if suited else (kind, made, spare)
        work[p], work[p + HANDS], work[p + 2 * HANDS], work[p + 3 * HANDS] = kind, made, spare, count


@serial
def rank_hands(suits, strength, counts):
    work = np.empty(5 * HANDS, u16)
    for lo in range(0, len(strength), HANDS):
        out, part = strength[lo : lo + HANDS], suits[4 * lo :]
        n = min(len(out), HANDS)
        for p in range(n):
            for k in range(4):
                work[p + k * HANDS] = part[4 * p + k]
        classify(work, n)
        for p in range(n):
            rest, count = work[p + 2 * HANDS], work[p + 3 * HANDS]
            for k in range(5):
                rest = without_highest(rest) if count > u16(k) else rest
            work[p + 2 * HANDS] ^= rest
        for p in range(n):
            out[p] = i32(work[p] << 26 | work[p + HANDS] << 13 | work[p + 2 * HANDS])
        for p in range(n):
            counts[p & 3, work[p]] += 1


@threaded
def rank_all_hands(suits, strength, counts):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(strength))
        rank_hands(suits[4 * lo :], strength[lo:hi], counts[c])


def poker_hands(hands):
    strength, counts = np.empty(len(hands), i64), np.zeros((CHUNKS, 4, 16), i64)
    rank_all_hands(hands.view(u16), strength, counts)
    return strength, counts.sum(axis=(0, 1))[:9]


BYTES = 2048  # At a time.


@inlined
def leads(byte):
    return u8(byte & 0xC0) != u8(0x80)


@serial
def count_leads(text):
    count = 0
    for i in range(len(text)):
        count += leads(text[i])
    return count


@serial
def decode_words(words, starts, out):
    """Each word holds four bytes from a leading one, which is its highest. There are no branches."""
    errors = i32(0)
    for i in range(len(out)):
        word = words[i]
        bits = u32(word >> 6 & 0xFC0000 | word >> 4 & 0x3F000 | word >> 2 & 0xFC0 | word & 0x3F)
        code, length, least = u32(word >> 24), u32(1), u32(0)
        code, length, least = (
            (u32(bits >> 12 & 0x7FF), u32(2), u32(0x80)) if word >= u32(0xC0000000) else (code, length, least)
        )
        code, length, least = (
            (u32(bits >> 6 & 0xFFFF), u32(3), u32(0x800)) if word >= u32(0xE0000000) else (code, length, least)
        )
        code, length, least = (
            (u32(bits & 0x3FFFFF), u32(4), u32(0x10000)) if word >= u32(0xF0000000) else (code, length, least)
        )
        bad = (u32(starts[i + 1] - starts[i]) != length) | (code < least) | (u32(code >> 11) == u32(0x1B))
        bad |= code > u32(0x10FFFF)  # Which covers leading bytes from 0xF8 up.
        out[i], errors = u32(0xFFFD) if bad else code, i32(errors + bad)
    return errors


@serial
def decode_span(text, lo, hi, codes):
    """Packs the leading bytes' words, so that their decoding vectorises."""
    every, words, starts = np.empty(BYTES, u32), np.empty(BYTES + 1, u32), np.empty(BYTES + 1, u32)
    done = errors = 0
    for first in range(lo, hi, BYTES):
        n, part, count = min(BYTES, hi - first), text[first:], u64(0)
        if len(part) < n + 4:
            part = np.concatenate((part, np.zeros(4, u8)))
        for i in range(n):
            every[i] = u32(part[i]) << 24 | u32(part[i + 1]) << 16 | u32(part[i + 2]) << 8 | u32(part[i + 3])
        for i in range(n):
            words[count], starts[count] = every[i], i
            count += u64(leads(part[i]))
        end = n
        while end < n + 4 and not leads(part[end]):
            end += 1
        starts[count] = end
        errors += decode_words(words, starts, codes[done : done + i64(count)])
        done += i64(count)
    return errors


@threaded
def count_all_leads(text, counts):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(text))
        counts[c] = count_leads(text[lo:hi])


@threaded
def decode_spans(text, offsets, codes):
    errors = 0
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(text))
        errors += decode_span(text, lo, hi, codes[offsets[c] :])
    return errors


def decode_utf8(text):
    counts = np.zeros(CHUNKS + 1, i64)
    count_all_leads(text, counts[1:])
    offsets = counts.cumsum()
    codes = np.empty(offsets[-1], u32)
    return codes, i64(decode_spans(text, offsets, codes))


@serial
def fold_steps(samples, lo, folded):
    step = i32(samples[lo] - (samples[lo - 1] if lo else 0))
    folded[0], part = step << 1 ^ step >> 31, samples[lo:]
    for i in range(len(folded) - 1):
        step = i32(part[i + 1] - part[i])
        folded[i + 1] = step << 1 ^ step >> 31


@serial
def rice_cost(folded, bits):
    total, shift = u32(0), u32(bits & 15)
    for i in range(len(folded)):
        total = u32(total + u32(folded[i] >> shift))
    return i64(total) + len(folded) * bits


@serial
def choose_parameters(samples, block, lo, hi, k):
    """Returns the length of the codes in bits."""
    folded, total = np.empty(block, u32), 0
    for b in range(lo, hi):
        fold_steps(samples, b * block, folded)
        best, least = 0, LARGEST
        for bits in range(14):
            cost = rice_cost(folded, bits)
            if cost < least:
                best, least = bits, cost
        k[b], total = best, total + least + block
    return total


@serial
def pack_codes(samples, block, lo, hi, k, fill, words):
    """Begins `fill` bits into the first word. Only a long run of zeros takes a branch."""
    folded, held, at = np.empty(block, u32), 0, u64(0)
    for b in range(lo, hi):
        fold_steps(samples, b * block, folded)
        bits = i64(k[b])
        for i in range(block):
            value = i64(folded[i])
            fill += value >> bits
            while fill > 48:
                words[at], at, held, fill = held, at + u64(1), held >> 32, fill - 32
            held |= ((value & (1 << bits) - 1) << 1 | 1) << fill
            fill += bits + 1
            words[at] = held
            at, held, fill = at + u64(fill >> 5), held >> (fill & 32), fill & 31
    words[at] = held


@threaded
def choose_all_parameters(samples, block, k, lengths):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(k))
        lengths[c] = choose_parameters(samples, block, lo, hi, k)


@threaded
def pack_all_codes(samples, block, k, offsets, apart, words):
    """Neighbouring chunks share a word, so each packs a word further on than the last, and they are joined after."""
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(k))
        pack_codes(samples, block, lo, hi, k, offsets[c] & 31, apart[(offsets[c] >> 5) + i64(c) :])
    for part in range(CHUNKS):
        first, last = offsets[part] >> 5, offsets[part + 1] >> 5
        out, given = words[first : last + 1], apart[first + part :]
        for i in range(len(out)):
            out[i] |= given[i]


def rice_encode(samples, block=128):
    k, lengths = np.empty(len(samples) // block, u8), np.zeros(CHUNKS + 1, i64)
    choose_all_parameters(samples, block, k, lengths[1:])
    offsets = lengths.cumsum()
    words = np.zeros(offsets[-1] // 32 + 2, u32)
    pack_all_codes(samples, block, k, offsets, np.empty(len(words) + CHUNKS, u32), words)
    return words, k


STRIP = 16  # Words. Generators do not interact, so a strip of them stays in cache for the whole circuit.


@inlined
def local_gates(x, z, hadamard, phase):
    """The gates are masks of all ones or all zeros. Also returns the signs that flip."""
    swap = (x ^ z) & hadamard
    return x ^ swap, z ^ swap ^ (x ^ swap) & phase, x & z & (hadamard ^ phase)


@inlined
def count_ones(word):
    word -= word >> u64(1) & u64(0x5555555555555555)
    word = (word & u64(0x3333333333333333)) + (word >> u64(2) & u64(0x3333333333333333))
    return (word + (word >> u64(4)) & u64(0x0F0F0F0F0F0F0F0F)) * u64(0x0101010101010101) >> u64(56)


@serial
def run_strip(hadamards, phases, pairs, first, x, z, sign):
    """A pair takes its single-qubit gates and its CNOT in one pass."""
    n, words = len(x), len(sign[first : first + STRIP])
    strip, flips = np.zeros((n, 2 * STRIP), u64), np.zeros(STRIP, u64)
    for generator in range(64 * first, min(64 * (first + words), 2 * n)):
        strip[generator % n, generator // n * STRIP + generator // 64 - first] = u64(1) << u64(generator % 64)
    for layer in range(len(pairs)):
        h, s, alone = hadamards[layer], phases[layer], n * (n - 1) // 2
        for k in range(pairs.shape[1]):
            c, t = u64(pairs[layer, k, 0]), u64(pairs[layer, k, 1])
            hc, sc, ht, st = u64(-i64(h[c])), u64(-i64(s[c])), u64(-i64(h[t])), u64(-i64(s[t]))
            for w in range(words):
                xc, zc, flip_c = local_gates(strip[c, w], strip[c, w + STRIP], hc, sc)
                xt, zt, flip_t = local_gates(strip[t, w], strip[t, w + STRIP], ht, st)
                strip[c, w], strip[c, w + STRIP], strip[t, w], strip[t, w + STRIP] = xc, zc ^ zt, xt ^ xc, zt
                flips[w] ^= flip_c ^ flip_t ^ xc & zt & ~(xt ^ zc)
            alone -= i64(c + t)
        for w in range(words if n % 2 else 0):
            masks = u64(-i64(h[alone])), u64(-i64(s[alone]))
            xa, za, flip = local_gates(strip[alone, w], strip[alone, w + STRIP], masks[0], masks[1])
            strip[alone, w], strip[alone, w + STRIP], flips[w] = xa, za, flips[w] ^ flip
    sign[first : first + words] = flips[:words]
    for q in range(n):
        for w in range(words):
            x[q, first + w], z[q, first + w] = strip[q, w], strip[q, w + STRIP]


@threaded
def run_strips(hadamards, phases, pairs, x, z, sign, touching):
    for strip in prange(-(-len(sign) // STRIP)):
        run_strip(hadamards, phases, pairs, i64(strip) * STRIP, x, z, sign)
    for q in prange(len(x)):
        total = u64(0)
        for w in range(len(sign)):
            total += count_ones(x[q, w] | z[q, w])
        touching[q] = total


def clifford_tableau(hadamards, phases, pairs):
    n = hadamards.shape[1]
    if pairs.shape[1] != n // 2:
        raise ValueError("expected layers that leave at most one qubit out of their pairs")
    words = (2 * n + 63) // 64
    results = *np.empty((2, n, words), u64), np.empty(words, u64), np.empty(n, u64)
    run_strips(hadamards, phases, pairs, *results)
    return results


@inlined
def spread_colour(colour):
    """Eight bits of red, green and blue."""
    r, g, b = colour >> 11 & 31, colour >> 5 & 63, colour & 31
    return u32(r << 3 | r >> 2), u32(g << 2 | g >> 4), u32(b << 3 | b >> 2)


@inlined
def blend_third(a, b):
    red, green, blue = (2 * a[0] + b[0]) * 683 >> 11, (2 * a[1] + b[1]) * 683 >> 11, (2 * a[2] + b[2]) * 683 >> 11
    return u32(red | green << 8 | blue << 16)


@inlined
def texel(w, at, x, codes, choices):
    code, choice = u32(codes >> 3 * x), u32(choices >> 2 * x)
    low, high = w[at + LOW_ALPHAS], w[at + HIGH_ALPHAS]
    c0, c1, c2, c3 = w[at], w[at + BLOCKS], w[at + 2 * BLOCKS], w[at + 3 * BLOCKS]
    colour = (c3 if choice & 1 else c2) if choice & 2 else (c1 if choice & 1 else c0)
    return u32(colour | u32(high if code & 4 else low) >> u32(code << 3 & 24) << 24)


BLOCKS = 128  # At a time. Their palettes are rows at fixed offsets in one array, so that loops across them vectorise.
LOW_ALPHAS, HIGH_ALPHAS, CODES, CHOICES = 4 * BLOCKS, 5 * BLOCKS, 6 * BLOCKS, 8 * BLOCKS


@inlined
def alpha_level(a0, a1, code):
    """Division is by a multiplication and a shift."""
    sevenths, fifths = (
        ((8 - code) * a0 + (code - 1) * a1) * 9363 >> 16,
        ((6 - code) * a0 + (code - 1) * a1) * 13108 >> 16,
    )
    return u32(sevenths if a0 > a1 else fifths if code < 6 else 255 * (code - 6))


@serial
def decode_rows(words, lo, hi, out):
    w = np.empty(9 * BLOCKS, u32)
    for row in range(lo, hi):
        for first in range(0, words.shape[1] // 4, BLOCKS):
            source = words[row, 4 * first :]
            n = min(len(source) // 4, BLOCKS)
            for k in range(n):
                head, tail, colours = source[4 * k], source[4 * k + 1], source[4 * k + 2]
                a, b, a0, a1 = spread_colour(colours), spread_colour(colours >> 16), head & 255, head >> 8 & 255
                w[k], w[k + BLOCKS] = a[0] | a[1] << 8 | a[2] << 16, b[0] | b[1] << 8 | b[2] << 16
                w[k + 2 * BLOCKS], w[k + 3 * BLOCKS] = blend_third(a, b), blend_third(b, a)
                w[k + LOW_ALPHAS] = head & 0xFFFF | alpha_level(a0, a1, 2) << 16 | alpha_level(a0, a1, 3) << 24
                lower = alpha_level(a0, a1, 4) | alpha_level(a0, a1, 5) << 8
                w[k + HIGH_ALPHAS] = lower | alpha_level(a0, a1, 6) << 16 | alpha_level(a0, a1, 7) << 24
                w[k + CODES], w[k + CODES + BLOCKS], w[k + CHOICES] = (
                    head >> 16 | tail << 16,
                    tail >> 8,
                    source[4 * k + 3],
                )
            for y in range(4):
                line, half = out[4 * row + y, 4 * first :], w[CODES + y // 2 * BLOCKS :]
                for k in range(n):
                    codes, choices = u32(half[k] >> 12 * (y & 1)), u32(w[k + CHOICES] >> 8 * y)
                    p, q = texel(w, k, 0, codes, choices), texel(w, k, 1, codes, choices)
                    r, s = texel(w, k, 2, codes, choices), texel(w, k, 3, codes, choices)
                    line[4 * k], line[4 * k + 1], line[4 * k + 2], line[4 * k + 3] = p, q, r, s


@threaded
def decode_all_rows(words, parts, out):
    for part in prange(parts):
        lo, hi = share(part, parts, len(words))
        decode_rows(words, lo, hi, out)


def decode_texture(blocks):
    rows, columns, _ = blocks.shape
    out = np.empty((4 * rows, 4 * columns, 4), u8)
    decode_all_rows(blocks.view(u32).reshape(rows, -1), get_num_threads(), out.view(u32).reshape(4 * rows, -1))
    return out


@inlined
def unpack_posit(p):
    """A conversion to float counts the leading zeros, and vectorises."""
    body = i32(abs(i32(p)) << 1 & 0xFFFF)
    ones = body >= 0x8000
    run = i32(142 - (f32(i32((body ^ 0xFFFF if ones else body) | 1)).view(i32) >> 23))
    rest = u32(u32(body) << u32(run & 15))
    return i32(4 * i32(run - 1 if ones else -run) + i32(rest >> 13 & 3)), i32(rest >> 2 & 0x7FF | 0x800)


@serial
def posit_products(a, b, out):
    """Stays within 32 bits: a shift with the sign makes the regime, and what it would lose is one sticky bit."""
    for n in range(len(out)):
        p, q = a[n], b[n]
        (scale_a, significand_a), (scale_b, significand_b) = unpack_posit(p), unpack_posit(q)
        product = i32(significand_a * significand_b)
        carry = i32(product >> 23)
        scale = min(max(i32(scale_a + scale_b + carry), i32(-56)), i32(56))
        tail = u32((scale & 3) << 28 | (product << 5 if carry else product << 6) & 0xFFFFFFF)
        shift = u32((scale ^ scale >> 31) >> 2 & 15)
        lead = u32(u32(tail | 0x40000000) >> shift)
        word = u32(lead ^ u32(u32(0xC0000000) >> shift) ^ u32(~u32(u32(0xFFFFFFFF) >> shift)) if scale >= 0 else lead)
        word = u32(word | u32(tail & 0xFFFF != 0))
        size = i32(u32(word + 0xFFFF + (word >> 17 & 1)) >> 17)
        signed = i32(0 if (p == 0) | (q == 0) else -size if (p ^ q) < 0 else size)
        out[n] = -0x8000 if (p == -0x8000) | (q == -0x8000) else signed


@threaded
def all_posit_products(a, b, parts, out):
    for part in prange(parts):
        lo, hi = share(part, parts, len(out))
        posit_products(a[lo:hi], b[lo:hi], out[lo:hi])


def multiply_posits(a, b):
    out = np.empty_like(a)
    all_posit_products(a, b, get_num_threads(), out)
    return out


PUZZLES = 128  # Side by side, one to a lane.


@inlined
def if_settled(bits):
    return u16(bits if u16(bits & u16(bits - 1)) == 0 else 0)


@serial
def narrow_candidates(cells, units, n):
    for unit in range(27):
        members = UNITS[unit]
        for p in range(n):
            taken = u16(0)
            for k in range(9):
                taken = u16(taken | if_settled(cells[u64(members[k]), p]))
            units[unit, p] = taken
    for cell in range(81):
        row, column, box = u64(HOMES[cell, 0]), u64(HOMES[cell, 1]), u64(HOMES[cell, 2])
        for p in range(n):
            bits = cells[cell, p]
            cells[cell, p] = if_settled(bits) | bits & ~(units[row, p] | units[column, p] | units[box, p])
    for unit in range(27):
        members = UNITS[unit]
        for p in range(n):
            once = twice = u16(0)
            for k in range(9):
                bits = cells[u64(members[k]), p]
                once, twice = u16(once | bits), u16(twice | once & bits)
            units[unit, p] = once & ~twice
    for cell in range(81):
        row, column, box = u64(HOMES[cell, 0]), u64(HOMES[cell, 1]), u64(HOMES[cell, 2])
        for p in range(n):
            bits = cells[cell, p]
            forced = u16(bits & (units[row, p] | units[column, p] | units[box, p]))
            cells[cell, p] = forced if forced else bits


@serial
def solve_puzzles(puzzles, rounds, digits, candidates):
    """A conversion to float finds the place of a lone bit, and vectorises."""
    n, cells, units = len(puzzles), np.empty((81, PUZZLES), u16), np.empty((27, PUZZLES), u16)
    given, masks, found = puzzles.reshape(-1), candidates.reshape(-1), digits.reshape(-1)
    for k in range(len(given)):
        masks[k] = u32(1 << (given[k] & 15)) >> 1 if given[k] else 0x1FF
    for p in range(n):
        for cell in range(81):
            cells[cell, p] = candidates[p, cell]
    for _ in range(rounds):
        narrow_candidates(cells, units, n)
    for p in range(n):
        for cell in range(81):
            candidates[p, cell] = cells[cell, p]
    for k in range(len(found)):
        found[k] = max((f32(if_settled(masks[k])).view(np.int32) >> 23) - 126, 0)


@threaded
def solve_all_puzzles(puzzles, rounds, digits, candidates):
    for block in prange(-(-len(puzzles) // PUZZLES)):
        lo, hi = i64(block) * PUZZLES, (i64(block) + 1) * PUZZLES
        solve_puzzles(puzzles[lo:hi], rounds, digits[lo:hi], candidates[lo:hi])


def sudoku_singles(puzzles, rounds):
    results = np.empty_like(puzzles), np.empty(puzzles.shape, u16)
    solve_all_puzzles(puzzles, rounds, *results)
    return results


MATRICES = 64  # Side by side, one to a lane.


@inlined
def reduced(row, by):
    """Clears the leading bit of `by` from the row, if it is there."""
    return min(u32(row), u32(row ^ by))


@serial
def rank_matrices(words, ranks):
    """Each row is reduced by those before it. Four finished rows at a time go through all the later ones."""
    rows, found = np.zeros(32 * MATRICES, u32), np.empty(MATRICES, u32)
    for lo in range(0, len(ranks), MATRICES):
        count, block = min(MATRICES, len(ranks) - lo), words[32 * lo :]
        for m in range(count):
            for i in range(32):
                rows[i * MATRICES + m] = block[32 * m + i]
        found[:] = 0
        for i in range(0, 32, 4):
            p, q, r, s = u64(i * MATRICES), u64((i + 1) * MATRICES), u64((i + 2) * MATRICES), u64((i + 3) * MATRICES)
            for k in range(count):
                m = u64(k)
                a = rows[p + m]
                b = reduced(rows[q + m], a)
                c = reduced(reduced(rows[r + m], a), b)
                d = reduced(reduced(reduced(rows[s + m], a), b), c)
                rows[q + m], rows[r + m], rows[s + m] = b, c, d
                found[m] += u32(a != 0) + u32(b != 0) + u32(c != 0) + u32(d != 0)
            for later in range(i + 4, 32):
                at = u64(later * MATRICES)
                for k in range(count):
                    m = u64(k)
                    row = reduced(reduced(rows[at + m], rows[p + m]), rows[q + m])
                    rows[at + m] = reduced(reduced(row, rows[r + m]), rows[s + m])
        for m in range(count):
            ranks[u64(lo + m)] = found[m]


@threaded
def rank_all_matrices(words, parts, ranks):
    for part in prange(parts):
        lo, hi = share(part, parts, len(ranks))
        rank_matrices(words[32 * lo : 32 * hi], ranks[lo:hi])


def binary_rank_test(words):
    ranks = np.empty(len(words) // 32, int)
    rank_all_matrices(words, get_num_threads(), ranks)
    each, expected = np.bincount(ranks, minlength=33), len(ranks) * RANK_SHARES
    return ranks, np.sum((np.r_[each[:30].sum(), each[30:]] - expected) ** 2 / expected)


NUMBERS = 8192  # At a time.
INVERSES = tuple(pow(p, -1, 2**32) for p in SMALL_PRIMES[1:])
QUOTIENTS = tuple(2**32 // p for p in SMALL_PRIMES[1:])
SMALL_SET = sum(1 << p for p in SMALL_PRIMES)


@inlined
def montgomery(a, b, n, inverse):
    """`a * b / 2**32` modulo `n`."""
    product = u64(u32(a)) * u64(u32(b))
    high, back = product >> u64(32), (u64(u32(u64(u32(product)) * u64(inverse))) * u64(n)) >> u64(32)
    return u32(min(high - back, high - back + u64(n)))


@serial
def strong_test(numbers, suspects, count, base, work):
    """Keeps those that pass. The powers on the way to `n - 1` are the ones to look at, so all lanes keep in step."""
    n, inverse, one, factor, x, passed = work[0], work[1], work[2], work[3], work[4], work[5]
    lanes = -(-count // 64) * 64
    for k in range(lanes):
        n[k] = numbers[suspects[min(k, count - 1)]]
    for k in range(lanes):
        guess, size = u32(3 * n[k] ^ 2), np.float64(n[k])
        for _ in range(3):
            guess = u32(guess * u32(2 - u32(n[k] * guess)))
        rest = 2.0**32 - np.floor(2.0**32 / size) * size
        inverse[k], one[k], factor[k] = guess, rest, base * rest - np.floor(base * rest / size) * size
    for k in range(lanes):
        start, unit = factor[k], one[k]
        x[k], passed[k] = start if n[k] >> 31 else unit, 0
    for bit in range(30, 0, -1):
        mask, lower = u32(1 << bit), u32((1 << bit) - 2)
        if base == 2:
            for k in range(lanes):
                square = u64(montgomery(x[k], x[k], n[k], inverse[k])) << u64(n[k] & mask != 0)
                x[k] = min(square, square - u64(n[k]))
        else:
            for k in range(lanes):
                square = montgomery(x[k], x[k], n[k], inverse[k])
                product = montgomery(square, factor[k], n[k], inverse[k])
                x[k] = square ^ (square ^ product) & -i64(n[k] & mask != 0)
        for k in range(lanes):
            hit = (x[k] == u32(n[k] - one[k])) | (x[k] == one[k]) & (u32(n[k] & mask) != 0)
            passed[k] |= u32(hit & (u32(n[k] & lower) == 0))
    kept = u64(0)
    for k in range(count):
        suspects[kept] = suspects[k]
        kept += u64(passed[k])
    return i64(kept)


@serial
def sift_numbers(numbers, prime):
    """A multiple of an odd prime becomes small when multiplied by that prime's inverse."""
    rough, suspects, work = np.empty(NUMBERS, u8), np.empty(NUMBERS + 1, u32), np.empty((6, NUMBERS + 16), u32)
    for lo in range(0, len(numbers), NUMBERS):
        some, found, count = numbers[lo : lo + NUMBERS], prime[lo : lo + NUMBERS], u64(0)
        for k in range(len(some)):
            rough[k], found[k] = some[k] & 1, SMALL_SET >> min(some[k], u32(63)) & 1
        for p in range(len(INVERSES)):
            inverse, quotient = u32(INVERSES[p]), u32(QUOTIENTS[p])
            for k in range(len(some)):
                rough[k] &= u32(some[k] * inverse) > quotient
        for k in range(len(some)):
            suspects[count] = k
            count += u64(rough[k])
        left = i64(count)
        for base in (2, 7, 61):
            left = strong_test(some, suspects, left, base, work)
        for k in range(left):
            found[suspects[k]] = True


@threaded
def sift_all_numbers(numbers, parts, prime):
    for part in prange(parts):
        lo, hi = share(part, parts, len(numbers))
        sift_numbers(numbers[lo:hi], prime[lo:hi])


def miller_rabin(numbers):
    prime = np.empty(len(numbers), bool)
    sift_all_numbers(numbers, get_num_threads(), prime)
    return prime


@serial
def mark_row(word, earlier, marks):
    """A bit for each earlier determinant that is near. Returns how many are."""
    count = u64(0)
    for w in range(-(-len(earlier) // 64)):
        some, near = earlier[64 * w : 64 * w + 64], u64(0)
        for k in range(len(some)):
            near |= u64(ones(word ^ some[k]) <= u64(5)) << u64(k)
        marks[w], count = near, count + ones(near)
    return count


@threaded
def mark_rows(determinants, starts, parts, marks, counts):
    for part in prange(parts):
        for i in range(i64(part), len(determinants), parts):
            counts[part, i] = mark_row(determinants[i], determinants[:i], marks[starts[i] :])


@serial
def describe_row(determinants, i, marks, first, pairs, orbitals, signs):
    at, bra, one = u64(first), determinants[i], u64(1)
    for w in range(len(marks)):
        near = marks[w]
        while near:
            j = u64(64 * w) + ones(~near & (near - one))
            ket, swaps, near = determinants[j], u64(0), near & (near - one)
            for jump in range(2):
                leaving, entering = ket & ~bra, bra & ~ket
                hole, particle = leaving & (~leaving + one), entering & (~entering + one)
                orbitals[at, 2 * jump] = i64(ones(hole - one)) if hole else -1
                orbitals[at, 2 * jump + 1] = i64(ones(particle - one)) if particle else -1
                swaps += ones((ket ^ hole) & ((hole - one) ^ (particle - one)))
                ket ^= hole ^ particle
            pairs[at, 0], pairs[at, 1], signs[at] = i, j, 1 - 2 * i64(swaps & one)
            at += one


@threaded
def describe_rows(determinants, starts, marks, firsts, bounds, pairs, orbitals, signs):
    for part in prange(len(bounds) - 1):
        for i in range(bounds[part], bounds[part + 1]):
            describe_row(determinants, i, marks[starts[i] : starts[i + 1]], firsts[i], pairs, orbitals, signs)


def slater_excitations(determinants, block=256):
    n, parts = len(determinants), get_num_threads()
    starts = np.r_[0, np.cumsum(-(-np.arange(n) // 64))]
    marks, counts = np.empty(starts[-1], u64), np.zeros((parts, n), i64)
    mark_rows(determinants, starts, parts, marks, counts)
    firsts = np.r_[0, np.cumsum(counts.sum(axis=0))]
    total, bounds = firsts[-1], np.searchsorted(firsts, np.arange(parts + 1) * firsts[-1] // parts)
    pairs, orbitals, signs = np.empty((total, 2), int), np.empty((total, 4), np.int8), np.empty(total, np.int8)
    describe_rows(determinants, starts, marks, firsts, bounds, pairs, orbitals, signs)
    return pairs, orbitals.reshape(-1, 2, 2), signs


GAMES = 128  # Side by side. Only the look-ups go one at a time.
LOW_BITS = u64(0x1111111111111111)


@inlined
def transposed(board):
    swap = (board ^ board >> u64(12)) & u64(0x0000F0F00000F0F0)
    board ^= swap ^ swap << u64(12)
    swap = (board ^ board >> u64(24)) & u64(0x00000000FF00FF00)
    return board ^ swap ^ swap << u64(24)


@inlined
def vacancies(board):
    board |= board >> u64(2)
    return ~(board | board >> u64(1)) & LOW_BITS


@serial
def add_tiles(states, boards, turned):
    """A product counts the vacancies below each nibble, and the one whose count is the pick takes the tile."""
    for k in range(len(states)):
        state = states[k] ^ states[k] << u64(13)
        state ^= state >> u64(7)
        state ^= state << u64(17)
        empty = vacancies(boards[k])
        pick = (state >> u64(32)) * ones(empty) >> u64(32)
        place = empty & vacancies((empty << u64(4)) * LOW_BITS ^ pick * LOW_BITS)
        board = boards[k] | place << u64((state & u64(0xFF)) < u64(26))
        states[k], boards[k], turned[k] = state, board, transposed(board)


@serial
def choose_moves(boards, down, up, played):
    n = len(boards)
    down_turned, up_turned = down[n:], up[n:]
    for k in range(n):
        board, choice, most = boards[k], boards[k], u64(0)
        for option in (down[k], up[k], transposed(down_turned[k]), transposed(up_turned[k])):
            room = ones(vacancies(option)) if option != board else u64(0)
            choice, most = option if room > most else choice, max(most, room)
        boards[k] = choice
        played[k] += most > 0


@serial
def play_games(seeds, slides, moves, out, played):
    n, states = len(seeds), seeds.copy()
    both, down, up = np.zeros(2 * n, u64), np.empty(2 * n, u64), np.empty(2 * n, u64)
    rows, down_rows, up_rows, found = both.view(u16), down.view(u16), up.view(u16), np.empty(8 * n, u32)
    for _ in range(moves):
        add_tiles(states, both[:n], both[n:])
        for k in range(len(rows)):
            found[k] = slides[rows[k]]
        for k in range(len(rows)):
            down_rows[k], up_rows[k] = found[k], found[k] >> 16
        choose_moves(both[:n], down, up, played)
    out[:] = both[:n]


@threaded
def play_all(seeds, slides, moves, boards, played):
    for block in prange(-(-len(seeds) // GAMES)):
        lo, hi = block * GAMES, (block + 1) * GAMES
        play_games(seeds[lo:hi], slides, moves, boards[lo:hi], played[lo:hi])


def sliding_tile_playouts(seeds, tables, moves):
    boards, played = np.empty_like(seeds), np.zeros(len(seeds), int)
    play_all(seeds, tables[0] | tables[1].astype(u32) << 16, moves, boards, played)
    return boards, played


LINES, SPAN = 64, 64  # A tile is transposed, so that the lines' recurrences run side by side in vectors.


@leaf
def encode_columns(codes, flags, disparity, columns):
    for x in range(columns):
        column, marks = codes[4 * LINES * x :], flags[4 * LINES * x :]
        for k in range(len(disparity)):
            byte, level = column[k], disparity[k]
            xnor = u8(ones(u8(byte & u8(0xFE)))) > u8(3)  # The lowest bit only breaks the tie at four.
            byte = u8(byte ^ u8(byte << 1))
            byte = u8(byte ^ u8(byte << 2))
            byte = u8(u8(byte ^ u8(byte << 4)) ^ (u8(0xAA) if xnor else u8(0)))
            excess = i8(2 * ones(byte) - 8)
            flip = xnor if (level == 0) | (excess == 0) else i8(level ^ excess) >= 0
            disparity[k] = level + (i8(2 - excess) if flip else excess) - (i8(2) if xnor else i8(0))
            column[k], marks[k] = u8(~byte) if flip else byte, (u8(2) if flip else u8(0)) | (u8(0) if xnor else u8(1))


@leaf
def pack_columns(codes, flags, previous, edges, columns, first):
    for x in range(columns):
        column, marks, joints = codes[LINES * x :], flags[LINES * x :], u32(0 if first and x == 0 else 0x100401)
        for k in range(len(edges)):
            code, mark = column[k], marks[k]
            low = u32(code & 0xFF | (code & 0xFF00) << 2 | (code & 0xFF0000) << 4)
            word = u32(low | (mark & 3) << 8 | (mark & 0x300) << 10 | (mark & 0x30000) << 12)
            changes = u32((word ^ word >> 1) & 0x1FF7FDFF | ((previous[k] >> 9 ^ word) & joints) << 9)
            edges[k] += ones(changes)
            column[k] = previous[k] = word


@leaf
def load_tile(lines, x, columns, row, tile):
    for y in range(len(lines)):
        line = lines[y, 3 * x :]
        for k in range(columns):
            row[SPAN * y + k] = u32(line[3 * k]) | u32(line[3 * k + 1]) << 8 | u32(line[3 * k + 2]) << 16
    for k in range(columns):
        for y in range(len(lines)):
            tile[LINES * k + y] = row[SPAN * y + k]


@leaf
def store_tile(tile, x, columns, words):
    for y in range(len(words)):
        out = words[y, x:]
        for k in range(columns):
            out[k] = tile[LINES * k + y]


@finite
def encode_lines(lines, words, disparity, counts):
    tile, flags, row = np.zeros(LINES * SPAN, u32), np.empty(LINES * SPAN, u32), np.empty(LINES * SPAN, u32)
    levels, previous, edges = np.zeros(4 * LINES, i8), np.zeros(LINES, u32), np.zeros(LINES, u32)
    for x in range(0, words.shape[1], SPAN):
        columns = min(SPAN, words.shape[1] - x)
        load_tile(lines, x, columns, row, tile)
        encode_columns(tile.view(u8), flags.view(u8), levels, columns)
        pack_columns(tile, flags, previous, edges, columns, x == 0)
        store_tile(tile, x, columns, words)
    for y in range(len(lines)):
        counts[y] = edges[y]
        for c in range(3):
            disparity[y, c] = levels[4 * y + c]


@threaded
def encode_frame(lines, words, disparity, counts):
    for band in prange(-(-len(lines) // LINES)):
        lo, hi = band * LINES, band * LINES + LINES
        encode_lines(lines[lo:hi], words[lo:hi], disparity[lo:hi], counts[lo:hi])


def tmds_encode(frame):
    height, width, _ = frame.shape
    results = np.empty((height, width), u32), np.empty((height, 3), i8), np.empty(height, i64)
    encode_frame(frame.reshape(height, -1), *results)
    return results


@serial
def pack_plane(values, level, flags, plane):
    """Each entry of a plane has 32 bits in its low half. Its high half will count the ones before them."""
    mask = np.uint16(1 << level)
    for i in range(len(values)):
        flags[i] = np.uint16(values[i] & mask) != 0
    eights = flags.view(u64)
    for i in range(len(plane)):
        word = u64(0)
        for k in range(4):
            word |= (eights[4 * i + k] * u64(0x0102040810204080)) >> u64(56) << u64(8 * k)
        plane[i] = word


@serial
def partition(values, flags, out, zero, one):
    for i in range(len(values)):
        bit = u64(flags[i])
        out[one if bit else zero] = values[i]
        one, zero = one + bit, zero + u64(1) - bit


@inlined
def ones_before(plane, position):
    entry = plane[u64(position) >> u64(5)]
    return i32((entry >> u64(32)) + count_ones(entry & ((u64(1) << (u64(position) & u64(31))) - u64(1))))


@serial
def answer(planes, zeros, lo, hi, rank, found, repeats):
    n = len(lo)
    state = np.zeros((4, n), u32)
    for q in range(n):
        state[0, q], state[1, q], state[2, q] = lo[q], hi[q], rank[q]
    a, b, k, value = state[0], state[1], state[2], state[3]
    ones = np.empty(2 * n, i32)
    ends = state.reshape(-1)
    for level in range(15, -1, -1):
        plane, offset = planes[level], i32(zeros[level])
        for q in range(2 * n):
            ones[q] = ones_before(plane, ends[q])
        for q in range(n):
            p, r = ones[q], ones[n + q]
            clear = i32(b[q] - a[q] - (r - p))
            high = i32(k[q]) >= clear
            a[q], b[q] = offset + p if high else a[q] - p, offset + r if high else b[q] - r
            k[q], value[q] = k[q] - (clear if high else 0), 2 * value[q] + high
    for q in range(n):
        found[q], repeats[q] = value[q], b[q] - a[q]


@serial
def count_plane(plane):
    total = u64(0)
    for i in range(len(plane)):
        word = plane[i]
        plane[i] = word | total << u64(32)
        total += count_ones(word)
    return i64(total)


@threaded
def index_and_answer(values, lo, hi, rank, flags, parts):
    n, entries = len(values), len(flags) // 32
    planes, zeros, buffers = np.empty((16, entries), u64), np.empty(16, i64), np.empty((2, n), np.uint16)
    for level in range(15, -1, -1):
        source, out, plane = values if level == 15 else buffers[level % 2], buffers[1 - level % 2], planes[level]
        for part in prange(parts):
            a, b = share(part, parts, entries)
            pack_plane(source[32 * a : 32 * b], level, flags[32 * a : 32 * b], plane[a:b])
        zeros[level] = clear = n - count_plane(plane)
        if level:
            for part in prange(parts):
                a, b = share(part, parts, entries)
                ones = i64(plane[a] >> u64(32))
                partition(source[32 * a : 32 * b], flags[32 * a : 32 * b], out, u64(32 * a - ones), u64(clear + ones))
    found, repeats = np.empty(len(lo), np.uint16), np.empty(len(lo), i64)
    for block in prange((len(lo) + 1023) // 1024):
        a, b = 1024 * i64(block), 1024 * i64(block) + 1024
        answer(planes, zeros, lo[a:b], hi[a:b], rank[a:b], found[a:b], repeats[a:b])
    return found, repeats


def wavelet_matrix_quantiles(values, lo, hi, rank):
    return index_and_answer(values, lo, hi, rank, np.zeros((len(values) // 32 + 1) * 32, np.uint8), get_num_threads())


BATCH = 64
INVERSE_DEGREE = pow(DEGREE, -1, MODULUS)


@inlined
def ring_residue(a):
    return u32(u32(a) % u32(MODULUS))


@inlined
def wrapped(a):
    """For a value under twice the modulus."""
    return min(u32(a), u32(u32(a) - u32(MODULUS)))


@leaf
def transform_lanes(a):
    """The coefficients of `BATCH` polynomials lie side by side."""
    blocks = 1
    while blocks < DEGREE:
        half = len(a) // (2 * blocks)
        for block in range(blocks):
            low, high, root = a[2 * block * half :], a[(2 * block + 1) * half :], u32(ROOTS[blocks + block])
            for k in range(half):
                x, y = low[k], ring_residue(high[k] * root)
                low[k], high[k] = wrapped(x + y), wrapped(x + u32(MODULUS) - y)
        blocks *= 2


@leaf
def invert_lanes(a):
    blocks = DEGREE // 2
    while blocks:
        half = len(a) // (2 * blocks)
        for block in range(blocks):
            low, high, root = a[2 * block * half :], a[(2 * block + 1) * half :], u32(ROOTS[2 * blocks - 1 - block])
            for k in range(half):
                x, y = low[k], high[k]
                low[k], high[k] = wrapped(x + y), ring_residue((y + u32(MODULUS) - x) * root)
        blocks //= 2


@inlined
def byte_ones(a):
    a = u8(a - (a >> 1 & 0x55))
    a = u8((a & 0x33) + (a >> 2 & 0x33))
    return u8(u8(a + (a >> 4)) & 15)


@leaf
def draw_noise(coins, out):
    for k in range(len(out)):
        out[k] = wrapped(byte_ones(coins[0, k]) + u32(MODULUS) - byte_ones(coins[1, k]))


@leaf
def spread_lanes(rows, out):
    for lane in range(0, BATCH, 4):
        for k in range(DEGREE):
            for m in range(4):
                out[k * BATCH + lane + m] = rows[lane + m, k]


@leaf
def gather_lanes(lanes, rows):
    for lo in range(0, DEGREE, 8):
        for lane in range(len(rows)):
            for k in range(8):
                rows[lane, u64(lo + k)] = lanes[u64((lo + k) * BATCH + lane)]


@finite
def encrypt_batch(key, messages, coins, work, rows, mask, sealed):
    secret, error, noise, bits = work[0], work[1], np.empty(DEGREE, u32), np.empty(DEGREE, u8)
    for which in range(2):
        for lane in range(len(coins)):
            draw_noise(coins[lane, which], rows[lane])
        spread_lanes(rows, work[which])
        transform_lanes(work[which])
    for k in range(DEGREE):
        a, b, s, e = (
            u32(key[0, k]),
            u32(key[1, k]),
            secret[k * BATCH : (k + 1) * BATCH],
            error[k * BATCH :],
        )
        for lane in range(len(s)):
            s[lane], e[lane] = ring_residue(b * s[lane]), ring_residue(a * s[lane] + e[lane])
    gather_lanes(error, mask)
    invert_lanes(secret)
    gather_lanes(secret, rows)
    for lane in range(len(coins)):
        draw_noise(coins[lane, 2], noise)
        words, row, out = bits.view(u64), rows[lane], sealed[lane]
        for k in range(32):
            spread = u64(messages[lane, k]) * u64(0x0101010101010101) & u64(0x8040201008040201)
            words[k] = words[k + 32] = spread
        for k in range(len(row)):
            hidden = ring_residue(row[k] * u32(INVERSE_DEGREE) + noise[k] + (u32(MODULUS // 2) if bits[k] else u32(0)))
            noise[k] = u32(u32(hidden * u32(16) + u32(MODULUS // 2)) // u32(MODULUS)) & 15
        for k in range(len(out)):
            out[k] = noise[2 * k] | noise[2 * k + 1] << 4


@threaded
def encrypt_all(key, messages, coins, parts):
    n = len(messages)
    mask, sealed = np.empty((n, DEGREE), np.uint16), np.empty((n, DEGREE // 2), u8)
    for part in prange(parts):
        first, last = share(part, parts, n)
        work, rows = aligned_empty((2, DEGREE * BATCH), u32), np.zeros((BATCH, DEGREE), u32)
        for lo in range(first, last, BATCH):
            hi = min(lo + BATCH, last)
            encrypt_batch(key, messages[lo:hi], coins[lo:hi], work, rows, mask[lo:hi], sealed[lo:hi])
    return mask, sealed


def lattice_encryption(key, messages, coins):
    return encrypt_all(key, messages, coins, get_num_threads())


@unrolled
def divide(a, b, inverse):
    """`divmod` for any `a >= 0` and a small `b`, by two estimates in floating point. This vectorises."""
    rough = i64(min(a * inverse, 9.2e18))
    rest = a - rough * b
    more = i64(np.floor((rest + 0.5) * inverse))
    return rough + more, rest - more * b


@leaf
def round_amounts(amounts, exponents, groups, out):
    """Leaves all but the declets in `out`. The fifteen last digits go to `groups`, as nine and six."""
    for k in range(len(out)):
        size = abs(amounts[k])
        excess = (size >= 10**16) + (size >= 10**17) + (size >= 10**18)
        unit = 1000 if size >= 10**18 else 100 if size >= 10**17 else 10 if size >= 10**16 else 1
        inverse = 1e-3 if size >= 10**18 else 1e-2 if size >= 10**17 else 0.1 if size >= 10**16 else 1.0
        kept, rest = divide(size, unit, inverse)
        kept += 2 * rest + (kept & 1) > unit
        carried = kept == 10**16
        high, low = divide(10**15 if carried else kept, 10**9, 1e-9)
        lead, biased = i64((high + 0.5) * 1e-6), exponents[k] + excess + carried + 398
        head = (biased >> 8) << 3 | lead if lead < 8 else 24 | (biased >> 8) << 1 | lead & 1
        finite_mask = -i64(biased <= 767)
        groups[0, k], groups[1, k] = low & finite_mask, (high - lead * 10**6) & finite_mask
        out[k] = (head << 58 | (biased & 255) << 50 if biased <= 767 else 30 << 58) | amounts[k] & -(2**63)


@leaf
def split_groups(groups, count, triples):
    for k in range(count):
        low, high, thousand = groups[0, k], groups[1, k], u32(1000)
        thousands, millions, top = u32(low // thousand), u32(low // u32(10**6)), u32(high // thousand)
        triples[0, k], triples[1, k] = low - thousands * thousand, thousands - millions * thousand
        triples[2, k], triples[3, k], triples[4, k] = millions, high - top * thousand, top


@leaf
def encode_declets(triples):
    for k in range(len(triples)):
        number, ten = triples[k], np.uint16(10)
        leading = np.uint16(number // ten)
        hundreds = np.uint16(leading // ten)
        tens, units = i16(leading - hundreds * ten), i16(number - leading * ten)
        a, b, c = i16(hundreds & 6), i16(tens & 6), i16(units & 6)
        big_b, big_c = tens > 7, units > 7
        small = (i16(0x4E) if big_c else i16(c << 4 | 0x0A)) if big_b else i16(b << 4 | (i16(8) if big_c else c))
        large = (
            (i16(0x6E) if big_c else i16(c << 7 | 0x0E))
            if big_b
            else i16(b << 7 | 0x2E)
            if big_c
            else i16(c << 7 | b << 4 | 0x0C)
        )
        layout = large if hundreds > 7 else i16(a << 7 | small)
        triples[k] = layout | i16(hundreds & 1) << 7 | (tens & 1) << 4 | units & 1


@leaf
def join_declets(codes, out):
    for k in range(len(out)):
        low = i64(codes[0, k]) | i64(codes[1, k]) << 10 | i64(codes[2, k]) << 20
        out[k] |= low | i64(codes[3, k]) << 30 | i64(codes[4, k]) << 40


@threaded
def pack_all(amounts, exponents, out, parts, block=512):
    for part in prange(parts):
        groups, triples = np.empty((2, block), u32), np.zeros((5, block), np.uint16)
        first, last = share(part, parts, len(out))
        for lo in range(first, last, block):
            hi = min(lo + block, last)
            round_amounts(amounts[lo:hi], exponents[lo:hi], groups, out[lo:hi])
            split_groups(groups, hi - lo, triples)
            encode_declets(triples.reshape(-1))
            join_declets(triples, out[lo:hi])


def pack_decimals(amounts, exponents):
    out = np.empty_like(amounts)
    pack_all(amounts, exponents, out, get_num_threads())
    return out.view(u64)


HASHES = 32
TURNS = np.array(LANE_OFFSETS, u64)


@unrolled
def rotated(word, turn):
    return word << u64(turn) | word >> u64(-i64(turn) & 63)


@unrolled
def column_parity(s, at, x):
    at += x * HASHES
    return s[at] ^ s[at + 5 * HASHES] ^ s[at + 10 * HASHES] ^ s[at + 15 * HASHES] ^ s[at + 20 * HASHES]


@unrolled
def moved_lane(s, at, effects, column, row):
    """The lane that the permutation brings to a place."""
    x = (column + 3 * row) % 5
    return rotated(s[at + (5 * column + x) * HASHES] ^ effects[x], TURNS[x, column])


@unrolled
def mix_row(s, at, to, effects, row, constant):
    a, b = moved_lane(s, at, effects, 0, row), moved_lane(s, at, effects, 1, row)
    c, d = moved_lane(s, at, effects, 2, row), moved_lane(s, at, effects, 3, row)
    e = moved_lane(s, at, effects, 4, row)
    to += 5 * row * HASHES
    s[to], s[to + HASHES], s[to + 2 * HASHES] = a ^ (~b & c) ^ constant, b ^ (~c & d), c ^ (~d & e)
    s[to + 3 * HASHES], s[to + 4 * HASHES] = d ^ (~e & a), e ^ (~a & b)


@unrolled
def keccak_round(s, source, target, constant):
    for i in range(HASHES):
        at, to = source + i, target + i
        a, b, c = column_parity(s, at, 0), column_parity(s, at, 1), column_parity(s, at, 2)
        d, e = column_parity(s, at, 3), column_parity(s, at, 4)
        effects = e ^ rotated(b, 1), a ^ rotated(c, 1), b ^ rotated(d, 1), c ^ rotated(e, 1), d ^ rotated(a, 1)
        mix_row(s, at, to, effects, 0, constant)
        mix_row(s, at, to, effects, 1, u64(0))
        mix_row(s, at, to, effects, 2, u64(0))
        mix_row(s, at, to, effects, 3, u64(0))
        mix_row(s, at, to, effects, 4, u64(0))


@leaf
def permute(s):
    """`s` holds two states, each as 25 runs of `HASHES` words."""
    for k in range(0, 24, 2):
        keccak_round(s, 0, 25 * HASHES, ROUND_CONSTANTS[k])
        keccak_round(s, 25 * HASHES, 0, ROUND_CONSTANTS[k + 1])


@finite
def hash_blocks(first, last, messages, out):
    words, state = messages.shape[1], aligned_empty((50, HASHES), u64)
    for lo in range(first * HASHES, last * HASHES, HASHES):
        count = min(HASHES, len(out) - lo)
        state[:25] = 0
        state[words], state[16] = 6, u64(1 << 63)
        for i in range(count):
            message = messages[lo + i]
            for w in range(words):
                state[w, i] = message[w]
        permute(state.reshape(-1))
        for i in range(count):
            for w in range(4):
                out[lo + i, w] = state[w, i]


@threaded
def hash_rows(messages, out, parts):
    for part in prange(parts):
        first, last = share(part, parts, round_up(len(out), HASHES) // HASHES)
        hash_blocks(first, last, messages, out)


def merkle_tree(records):
    sizes, parts = [len(records)], get_num_threads()
    while sizes[-1] > 1:
        sizes.append((sizes[-1] + 1) // 2)
    tree, at = np.empty((sum(sizes), 4), u64), 0
    hash_rows(records, tree[: sizes[0]], parts)
    for size, above in pairwise(sizes):
        tree[at + size] = tree[at + size - 1]  # A sibling for the last node, until its place is taken.
        pairs = tree[at : at + 2 * above].reshape(-1, 8)
        hash_rows(pairs.copy() if size % 2 else pairs, tree[at + size : at + size + above], parts)
        at += size
    return tree


@intrinsic
def bytes_equal(_, row, at, character):
    """`np.packbits(row[at : at + 64] == character)` as a word, by one comparison of vectors."""

    def generate(context, builder, signature, args):
        vector = ir.VectorType(ir.IntType(8), 64)
        start = builder.gep(context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]])
        block = builder.load(builder.bitcast(start, vector.as_pointer()), align=1)
        wanted = ir.Constant(vector, [character.literal_value] * 64)
        return builder.bitcast(builder.icmp_unsigned("==", block, wanted), ir.IntType(64))

    if isinstance(character, types.IntegerLiteral):
        return types.uint64(row, types.int64, character), generate


@leaf
def index_lines(lo, hi, text, tokens, counts, unfinished):
    even, one, last = u64(0x5555555555555555), u64(1), u64(63)
    for i in range(lo, hi):
        row, escaping, quoting, continuing, count = text[i], u64(0), u64(0), u64(0), u64(0)
        for k in range(tokens.shape[1]):
            at = 64 * k
            operators = bytes_equal(row, at, 123) | bytes_equal(row, at, 125) | bytes_equal(row, at, 91)
            operators |= bytes_equal(row, at, 93) | bytes_equal(row, at, 58) | bytes_equal(row, at, 44)
            blanks = bytes_equal(row, at, 32) | bytes_equal(row, at, 9) | bytes_equal(row, at, 13)
            blanks |= bytes_equal(row, at, 10)
            backslash = bytes_equal(row, at, 92) & ~escaping
            follows = backslash << one | escaping
            carried = backslash + (backslash & ~even & ~follows)
            quote = bytes_equal(row, at, 34) & ~((even ^ carried << one) & follows)
            escaping, inside = u64(carried < backslash), quote ^ quoting
            for power in range(6):
                inside ^= inside << u64(1 << power)
            scalar = ~(operators | blanks | quote | inside)
            tokens[i, k] = word = operators & ~inside | quote & inside | scalar & ~(scalar << one | continuing)
            quoting, continuing, count = inside >> last, scalar >> last, count + ones(word)
        counts[i], unfinished[i] = count, quoting == one


@threaded
def index_text(text, parts):
    n = len(text)
    tokens, counts, unfinished = np.empty((n, text.shape[1] // 64), u64), np.empty(n, u64), np.empty(n, np.bool_)
    for part in prange(parts):
        lo, hi = share(part, parts, n)
        index_lines(lo, hi, text, tokens, counts, unfinished)
    return tokens, counts, unfinished


def index_json(text):
    return index_text(np.ascontiguousarray(text), get_num_threads())


NET_WORDS = 32  # Of every net, at a time.
NIBBLE_MASKS = -(np.arange(16)[:, None] >> np.arange(4) & 1)  # Masks made by shifts would become branches.


@unrolled
def choose(select, low, high):
    return low & ~select | high & select


@unrolled
def quarter_masks(nibble):
    masks = NIBBLE_MASKS[nibble & 15]
    return masks[0], masks[1], masks[2], masks[3]


@unrolled
def quarter_table(masks, a, b):
    return choose(b, choose(a, masks[0], masks[1]), choose(a, masks[2], masks[3]))


@leaf
def evaluate_cells(nets, first, sources, tables):
    for cell in range(len(tables)):
        p, q, r, s = u64(sources[cell, 0]), u64(sources[cell, 1]), u64(sources[cell, 2]), u64(sources[cell, 3])
        a, b, c, d, out, table = nets[p], nets[q], nets[r], nets[s], nets[first + cell], i64(tables[cell])
        e, f = quarter_masks(table), quarter_masks(table >> 4)
        g, h = quarter_masks(table >> 8), quarter_masks(table >> 12)
        for w in range(len(out)):
            x, y, z = a[w], b[w], c[w]
            low = choose(z, quarter_table(e, x, y), quarter_table(f, x, y))
            out[w] = choose(d[w], low, choose(z, quarter_table(g, x, y), quarter_table(h, x, y)))


@leaf
def count_toggles(lo, hi, flat, count, masks, opening, tally):
    """`flat` starts a word early. `tally` has the highs, the flips, and the first and last bits so far."""
    valid, inner = masks[0], masks[1]
    for net in range(lo, hi):
        row, high, flips = flat[net * NET_WORDS :], u64(0), u64(0)
        for w in range(len(valid)):
            word = row[w + 1]
            high += ones(word & valid[w])
            flips += ones((word ^ (word << u64(1) | row[w] >> u64(63))) & inner[w])
        first = row[1] & u64(1)
        if opening:
            tally[net, 0], tally[net, 1], tally[net, 2], tally[net, 3] = 0, 0, first, first
        tally[net, 0] += high
        tally[net, 1] += flips + (first ^ tally[net, 3])
        tally[net, 3] = row[count] >> u64(63)


@finite
def simulate_words(lo, hi, pins, sources, tables, store, tally, outputs):
    (depth, width), inputs, masks = tables.shape, len(pins), aligned_empty((2, NET_WORDS), u64)
    nets, flat = store[8:].view(i64).reshape(-1, NET_WORDS), store[7:]
    for top in range(lo, hi, NET_WORDS):
        count = min(NET_WORDS, hi - top)
        masks[:, :count], masks[:, count:] = ~u64(0), 0
        masks[1, 0] = ~u64(1)
        for pin in range(inputs):
            row = pins[pin, top:]
            for w in range(count):
                nets[pin, w] = row[w]
        count_toggles(0, inputs, flat, count, masks, top == lo, tally)
        for level in range(depth):
            first = inputs + level * width
            evaluate_cells(nets, first, sources[level], tables[level])
            count_toggles(first, first + width, flat, count, masks, top == lo, tally)
        for cell in range(width):
            row, last = outputs[cell, top:], nets[len(nets) - width + cell]
            for w in range(count):
                row[w] = last[w]


@threaded
def simulate_circuit(pins, sources, tables, stores, tallies, outputs):
    parts = len(stores)
    for part in prange(parts):
        lo, hi = share(part, parts, pins.shape[1])
        simulate_words(lo, hi, pins, sources, tables, stores[part], tallies[part], outputs)


def switching_activity(pins, sources, tables):
    (inputs, words), width = pins.shape, tables.shape[1]
    n, parts = inputs + tables.size, min(get_num_threads(), words)
    tallies, outputs = np.empty((parts, n, 4), u64), np.empty((width, words), u64)
    simulate_circuit(pins, sources, tables, aligned_empty((parts, n * NET_WORDS + 8), u64), tallies, outputs)
    high, flips = tallies[..., 0].sum(axis=0), tallies[..., 1].sum(axis=0)
    flips += (tallies[1:, :, 2] ^ tallies[:-1, :, 3]).sum(axis=0)
    return outputs, high, flips, (1 + np.bincount(sources.ravel(), minlength=n)) @ flips / (64 * words)


CODE_STRIP = 2048  # Instructions whose masks stay in the first cache.


@unrolled
def bit_field(word, high, low):
    return (word >> low) & ((1 << (high - low + 1)) - 1)


@unrolled
def registers_of(word):
    """Masks of those that an instruction reads and writes."""
    opcode = word & 0x7F
    result, first = u32(1 << bit_field(word, 11, 7)), u32(1 << bit_field(word, 19, 15))
    second, silent = u32(1 << bit_field(word, 24, 20)), (opcode == STORE) | (opcode == BRANCH)
    first = u32(0) if (opcode == UPPER) | (opcode == JUMP) else first
    return u32(first | (second if silent | (opcode == REGISTER) else u32(0))), u32(0) if silent else u32(result & ~1)


@leaf
def decode_instructions(words, immediate, ends, jumps):
    for k in range(len(words)):
        word = words[k]
        opcode, sign = word & 0x7F, word >> 31
        near = bit_field(word, 7, 7) << 11 | bit_field(word, 30, 25) << 5 | bit_field(word, 11, 8) << 1
        far = bit_field(word, 19, 12) << 12 | bit_field(word, 20, 20) << 11 | bit_field(word, 30, 21) << 1
        value = i32(word >> 20) & -i32(opcode != REGISTER)
        value = i32(word >> 25 << 5 | bit_field(word, 11, 7)) if opcode == STORE else i32(value)
        value = i32(word & ~0xFFF) if opcode == UPPER else value
        value = i32(sign << 12 | near) if opcode == BRANCH else value
        immediate[k] = i32(sign << 20 | far) if opcode == JUMP else value
        jumps[k] = leaves = (opcode == BRANCH) | (opcode == JUMP)
        ends[k] = leaves | (opcode == RETURN)


@finite
def mark_targets(jumps, lo, hi, immediate, leader):
    n, places = len(immediate), np.empty(CODE_STRIP + 8, i32)
    for top in range(lo, hi, CODE_STRIP):
        strip, count = jumps[top : min(top + CODE_STRIP, hi)], u64(0)
        for k in range(len(strip)):
            places[count] = k
            count += u64(strip[k])
        for k in range(count):
            origin = top + places[k]
            target = origin + (immediate[u64(origin)] >> 2)
            leader[u64(target if 0 <= target < n else n)] = 1


@finite
def gather_blocks(lo, hi, block, words, leader, starts, reads, writes):
    """Takes the blocks that start from `lo` to `hi`, of which the first is `block`. Returns the stalls in them."""
    n, stalls, at, read, written = len(words), 0, block - 1, u32(0), u32(0)
    while lo < n and not leader[lo]:
        lo += 1
    while hi < n and not leader[hi]:
        hi += 1
    used, changed, start = np.empty(CODE_STRIP + 1, u32), np.empty(CODE_STRIP + 1, u32), 0
    for top in range(lo, hi, CODE_STRIP):
        count = min(CODE_STRIP, hi - top)
        strip, flags = words[top : top + count + 1], leader[top:]
        for k in range(len(strip)):
            used[k], changed[k] = registers_of(strip[k])
        for k in range(len(strip) - 1):
            stalls += (strip[k] & 0x7F == LOAD) & (changed[k] & used[k + 1] != 0)
        for k in range(count):
            fresh = i64(flags[k])
            at, keep = at + fresh, u32(fresh - 1)
            read, written, start = (
                u32(read & keep | used[k]),
                u32(written & keep | changed[k]),
                max(start, (top + k) * fresh),
            )
            starts[u64(at)], reads[u64(at)], writes[u64(at)] = start, read, written
    return stalls


@threaded
def split_code(words, immediate, leader, jumps, parts):
    n, firsts, stalls = len(words), np.empty(parts + 1, i64), 0
    leader[0], firsts[0] = 1, 0
    for part in prange(parts):
        lo, hi = share(part, parts, n)
        decode_instructions(words[lo:hi], immediate[lo:], leader[lo + 1 :], jumps[lo:])
    for part in prange(parts):
        lo, hi = share(part, parts, n)
        mark_targets(jumps, lo, hi, immediate, leader)
    for part in prange(parts):
        lo, hi = share(part, parts, n)
        firsts[part + 1] = total_of(leader[lo:hi])
    for each in range(parts):
        firsts[each + 1] += firsts[each]
    starts, reads, writes = np.empty(firsts[parts], i64), np.empty(firsts[parts], u32), np.empty(firsts[parts], u32)
    for part in prange(parts):
        lo, hi = share(part, parts, n)
        stalls += gather_blocks(lo, hi, firsts[part], words, leader, starts, reads, writes)
    return starts, reads, writes, stalls


def basic_blocks(code):
    immediate, (leader, jumps) = np.empty(len(code), i32), np.empty((2, len(code) + 1), u8)
    *blocks, stalls = split_code(code.view(i32), immediate, leader, jumps, get_num_threads())
    return immediate, *blocks, np.intp(stalls)


CODE_WORDS = 2048  # Code words that stay in the first cache.


@unrolled
def golay_parity(word):
    parity = u32(0)
    for i in range(12):
        parity = u32(parity << 1 | ones(u32(word & GOLAY_ROWS[i])) & 1)
    return parity


@unrolled
def lesser(a, b):
    a, b = u32(a), u32(b)
    return a if a < b else b


@leaf
def correct_words(data, syndromes, mirrors, errors):
    """A candidate has its weight above its flips, so that the least one is the only one of three errors or fewer."""
    for k in range(len(errors)):
        syndromes[k] ^= golay_parity(data[k])
    for k in range(len(errors)):
        mirrors[k] = golay_parity(syndromes[k])
    for k in range(len(errors)):
        syndrome = syndromes[k]
        best = lesser(4 << 12, ones(syndrome) << 12)
        for i in range(12):
            best = lesser(best, (ones(u32(syndrome ^ GOLAY_ROWS[i])) << 12) + (0x1000 | 0x800 >> i))
        syndromes[k] = best
    for k in range(len(errors)):
        mirrored = mirrors[k]
        best = lesser(syndromes[k], ones(mirrored) << 12 | mirrored)
        for i in range(12):
            other = u32(mirrored ^ GOLAY_ROWS[i])
            best = lesser(best, (ones(other) << 12) + (0x1000 | other))
        data[k], errors[k] = data[k] ^ best & 0xFFF, best >> 12


@leaf
def decode_strip(octets, payload, errors, work):
    data, check = work[0], work[1]
    for k in range(len(errors)):
        a, b, c = u32(octets[3 * k]), u32(octets[3 * k + 1]), u32(octets[3 * k + 2])
        data[k], check[k] = a << 4 | b >> 4, (b & 15) << 8 | c
    correct_words(data, check, work[2], errors)
    for k in range(len(errors) // 2):
        even, odd = data[2 * k], data[2 * k + 1]
        payload[3 * k], payload[3 * k + 1], payload[3 * k + 2] = even >> 4, even << 4 | odd >> 8, odd


@threaded
def decode_stream(stream, payload, errors, work):
    for part in prange(len(work)):
        lo, hi = share(part, len(work), len(errors) // 2)
        for top in range(2 * lo, 2 * hi, CODE_WORDS):
            decode_strip(
                stream[3 * top :], payload[3 * top // 2 :], errors[top : min(top + CODE_WORDS, 2 * hi)], work[part]
            )


def golay_decode(stream):
    payload, errors = np.empty(len(stream) // 2, u8), np.empty(len(stream) // 3, u8)
    decode_stream(stream, payload, errors, aligned_empty((get_num_threads(), 3, CODE_WORDS + 16), u32))
    return payload, errors


KEYS = 512  # They are hashed together.


def block_and_mask(context, builder, signature, args):
    (words,), vector = unpack_arrays(context, builder, signature, args), ir.VectorType(WORD, 8)
    bits = builder.lshr(builder.mul(repeated(builder, args[2], 8), vector(list(BLOOM_SALTS))), vector([27] * 8))
    return builder.gep(builder.bitcast(words.data, vector.as_pointer()), [args[1]]), builder.shl(vector([1] * 8), bits)


@intrinsic
def set_bits(_, words, block, low):
    def generate(context, builder, signature, args):
        place, mask = block_and_mask(context, builder, signature, args)
        builder.store(builder.or_(builder.load(place, align=4), mask), place, align=4)
        return context.get_dummy_value()

    return types.void(words, types.uint64, types.uint32), generate


@intrinsic
def has_bits(_, words, block, low):
    def generate(context, builder, signature, args):
        place, mask = block_and_mask(context, builder, signature, args)
        missing = builder.and_(builder.not_(builder.load(place, align=4)), mask)
        return builder.icmp_unsigned("==", builder.bitcast(missing, ir.IntType(256)), ir.IntType(256)(0))

    return types.boolean(words, types.uint64, types.uint32), generate


@unrolled
def hash_keys(keys, blocks, work):
    for j in range(len(keys)):
        h = (keys[j] ^ keys[j] >> u64(33)) * u64(0xFF51AFD7ED558CCD)
        h = (h ^ h >> u64(33)) * u64(0xC4CEB9FE1A85EC53)
        work[j], work[KEYS + j] = (h >> u64(32)) * u64(u32(blocks)) >> u64(32), h ^ h >> u64(33)


@leaf
def insert_keys(keys, words, work):
    words[:] = 0
    for top in range(0, len(keys), KEYS):
        hash_keys(keys[top : top + KEYS], len(words), work)
        for j in range(min(KEYS, len(keys) - top)):
            set_bits(words, work[j], work[KEYS + j])


@leaf
def probe_keys(lo, hi, probes, words, rows, work):
    count = u64(0)
    for top in range(lo, hi, KEYS):
        hash_keys(probes[top : min(top + KEYS, hi)], len(words), work)
        for j in range(min(KEYS, hi - top)):
            rows[count] = top + j
            count += u64(has_bits(words, work[j], work[KEYS + j]))
    return count


@leaf
def merge_filters(lo, hi, filters):
    """Into the first. Returns the sum of the blocks' rates of false matches."""
    words, total = filters[0, 8 * lo : 8 * hi], 0
    for part in range(1, len(filters)):
        other = filters[part, 8 * lo :]
        for q in range(len(words)):
            words[q] |= other[q]
    for block in range(hi - lo):
        product = 1
        for k in range(8):
            product *= i64(ones(words[8 * block + k]))
        total += product
    return total / 32**8


@threaded
def filter_rows(keys, probes, filters, flat, rows, work):
    (parts, blocks, _), rate = filters.shape, 0.0
    spans = np.empty((parts, 2), i64)
    for part in prange(parts):
        lo, hi = share(part, parts, len(keys))
        insert_keys(keys[lo:hi], filters[part], work[part])
    for part in prange(parts):
        lo, hi = share(part, parts, blocks)
        rate += merge_filters(lo, hi, flat)
    for part in prange(parts):
        lo, hi = share(part, parts, len(probes))
        spans[part, 0], spans[part, 1] = lo, lo + i64(probe_keys(lo, hi, probes, filters[0], rows[lo:], work[part]))
    return spans, rate / blocks


def bloom_join(keys, probes, bits_per_key=12):
    parts, blocks, rows = get_num_threads(), len(keys) * bits_per_key // 256 + 1, np.empty(len(probes), i64)
    filters, work = aligned_empty((parts, blocks, 8), u32), aligned_empty((parts, 2 * KEYS), u64)
    spans, rate = filter_rows(keys, probes, filters, filters.reshape(parts, -1), rows, work)
    return filters[0], np.concatenate([rows[lo:hi] for lo, hi in spans]), np.float64(rate)


TABLES = 512  # They take each step together.


@unrolled
def order_inputs(t, k):
    this, following, shift = INPUT_TABLES[k], INPUT_TABLES[k + 1], u64(1 << k)
    delta = (t ^ t >> shift) & (this & ~following)
    return t ^ delta ^ delta << shift if ones(t & this) > ones(t & following) else t


@leaf
def canonise(tables, out, support, binate, terms, work):
    n, t, masks = len(tables), work[0], work[1]
    for j in range(n):
        t[j], masks[j] = ~tables[j] if ones(tables[j]) > u64(32) else tables[j], 0
    for k in range(6):
        mask, shift, matters, both = INPUT_TABLES[k], u64(1 << k), u64(1 << k), u64(256 << k)
        for j in range(n):
            high, low = (t[j] & mask) >> shift, t[j] & ~mask
            found = (matters if high != low else u64(0)) | (both if min(high & ~low, low & ~high) else u64(0))
            t[j], masks[j] = low << shift | high if ones(high) > ones(low) else t[j], masks[j] | found
    for unsorted in range(5, 0, -1):
        for k in range(unsorted):
            for j in range(n):
                t[j] = order_inputs(t[j], k)
    for j in range(n):
        out[j] = table = t[j]
        for k in range(6):
            table ^= table << u64(1 << k) & INPUT_TABLES[k]
        terms[j] = ones(table)
    for j in range(n):
        support[j], binate[j] = masks[j], masks[j] >> u64(8)


@threaded
def canonise_all(tables, out, support, binate, terms, work):
    for part in prange(len(work)):
        lo, hi = share(part, len(work), len(tables))
        for top in range(lo, hi, TABLES):
            own = tables[top : min(top + TABLES, hi)]
            canonise(own, out[top:], support[top:], binate[top:], terms[top:], work[part])


def canonical_logic(tables):
    results = np.empty_like(tables), *np.empty((3, len(tables)), u8)
    canonise_all(tables, *results, aligned_empty((get_num_threads(), 2, TABLES), u64))
    return results
