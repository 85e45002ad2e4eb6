"""Ports of programs in `benchmarks.science.vision`."""

import math

import numpy as np
from numba import get_num_threads, njit, prange

from benchmarks.ports.common import (
    CHUNKS,
    LARGEST,
    SINGLES,
    aligned_empty,
    binomial,
    chunk,
    decay,
    dot,
    exp32,
    exp_fraction,
    f32,
    finite,
    flagged,
    inlined,
    leaf,
    logarithm,
    ordered,
    round_up,
    serial,
    share,
    threaded,
    unrolled,
    weighted_rows,
)
from benchmarks.science.vision import bell, blur_taps, gaussian_taps, nearest_tiles

i16, i32, i64, u8, u16, u32, u64 = np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64


@serial
def gray_row(rgb, i, out):
    row = rgb[min(max(i, 0), len(rgb) - 1)].ravel()
    for j in range(len(out) - 2):
        out[j + 1] = (
            f32(0.299 / 255) * row[3 * j] + f32(0.587 / 255) * row[3 * j + 1] + f32(0.114 / 255) * row[3 * j + 2]
        )
    out[0], out[-1] = out[1], out[-2]


@serial
def structure_row(up, mid, down, work, out):
    """The three products of the gradients in one row, each summed over three columns."""
    xx, yy, xy = work[0], work[1], work[2]
    for j in range(len(mid) - 2):
        gx = up[j + 2] - up[j] + f32(2) * (mid[j + 2] - mid[j]) + down[j + 2] - down[j]
        gy = down[j] - up[j] + f32(2) * (down[j + 1] - up[j + 1]) + down[j + 2] - up[j + 2]
        xx[j + 1], yy[j + 1], xy[j + 1] = gx * gx, gy * gy, gx * gy
    for c in range(3):
        row, summed = work[c], out[c]
        row[0], row[-1] = row[1], row[-2]
        for j in range(len(summed)):
            summed[j] = row[j] + row[j + 1] + row[j + 2]


@serial
def harris_rows(rgb, k, out, lo, hi):
    rows, cols = out.shape
    gray, work, sums = np.empty((3, cols + 2), f32), np.empty((3, cols + 2), f32), np.empty((3, 3, cols), f32)
    first = max(lo - 1, 0)
    for i in (first - 1, first):
        gray_row(rgb, i, gray[i % 3])
    for i in range(first, hi + 1):
        if i < rows:
            gray_row(rgb, i + 1, gray[(i + 1) % 3])
            structure_row(gray[(i - 1) % 3], gray[i % 3], gray[(i + 1) % 3], work, sums[i % 3])
        if i > lo:
            a, b, c, target = sums[max(i - 2, 0) % 3], sums[(i - 1) % 3], sums[min(i, rows - 1) % 3], out[i - 1]
            for j in range(cols):
                xx, yy, xy = a[0, j] + b[0, j] + c[0, j], a[1, j] + b[1, j] + c[1, j], a[2, j] + b[2, j] + c[2, j]
                target[j] = (xx * yy - xy * xy - k * (xx + yy) * (xx + yy)) * f32(1 / 81)


@threaded
def harris_corners(rgb, k):
    out = np.empty(rgb.shape[:2], f32)
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(out))
        harris_rows(rgb, f32(k), out, lo, hi)
    return out


@serial
def add_mismatch(down, a, b, sign):
    for j in range(len(down)):
        down[j] += np.int32(sign * np.uint8(max(a[j], b[j]) - min(a[j], b[j])))


@serial
def match_rows(left, right, max_shift, window, disparity, best, lo, hi):
    width, cols = left.shape[1] - max_shift, best.shape[1]
    down, cost = np.zeros((max_shift, width), np.int32), np.empty(cols, np.int32)
    for i in range(lo, hi):
        least, which = best[i], disparity[i]
        for shift in range(max_shift):
            sums, start = down[shift], max_shift - shift  # The column sums slide down by one row.
            if i > lo:
                add_mismatch(sums, left[i - 1, max_shift:], right[i - 1, start:], np.int32(-1))
            for row in range(i + window - 1 if i > lo else i, i + window):
                add_mismatch(sums, left[row, max_shift:], right[row, start:], np.int32(1))
            for j in range(cols):
                cost[j] = sums[j]
            for offset in range(1, window):
                moved = sums[offset:]
                for j in range(cols):
                    cost[j] += moved[j]
            for j in range(cols):
                better = np.uint8(cost[j] < least[j])  # Shifts only grow, so a maximum does for a branch.
                least[j], which[j] = min(cost[j], least[j]), max(which[j], np.uint8(better * np.uint8(shift)))


@threaded
def stereo_disparity(left, right, max_shift, window):
    shape = left.shape[0] - window + 1, left.shape[1] - max_shift - window + 1
    disparity, best = np.zeros(shape, np.uint8), np.full(shape, np.iinfo(np.int32).max, np.int32)
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(best))
        match_rows(left, right, max_shift, window, disparity, best, lo, hi)
    return disparity, best


@njit(fastmath={"contract"}, error_model="numpy", parallel=True)  # Windows are too narrow for vector gathers.
def weigh_windows(padded, closeness, similarity, out):
    size = len(closeness)
    for i in prange(len(out)):
        for j in range(out.shape[1]):
            table = similarity[255 - np.int64(padded[np.int64(i) + size // 2, j + size // 2]) :]
            total = norm = 0.0
            for a in range(size):
                for b in range(size):
                    value = padded[u32(i + a), u32(j + b)]
                    weight = closeness[a, b] * table[value]
                    total += weight * value
                    norm += weight
            out[i, j] = total / norm


def bilateral_filter(image, radius, sigma_space, sigma_range):
    along, out = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma_space) ** 2), np.empty(image.shape)
    similarity = np.exp(-0.5 * (np.arange(-255, 256) / sigma_range) ** 2)
    weigh_windows(np.pad(image, radius, mode="edge"), np.outer(along, along), similarity, out)
    return out


@threaded
def sample_lens(image, k1, k2, out):
    height, width, _ = image.shape
    cy, cx, scale = (height - 1) / 2, (width - 1) / 2, 1 / (0.8 * width) ** 2
    for i in prange(height):
        for j in range(width):
            r2 = ((j - cx) ** 2 + (i - cy) ** 2) * scale
            stretch = 1 + r2 * (k1 + k2 * r2)
            x, y = cx + (j - cx) * stretch, cy + (i - cy) * stretch
            if x < 0 or x > width - 1 or y < 0 or y > height - 1:
                out[i, j, 0] = out[i, j, 1] = out[i, j, 2] = 0.0
                continue
            x0, y0 = min(int(x), width - 2), min(int(y), height - 2)
            fx, fy = x - x0, y - y0
            for c in range(3):
                top = (1 - fx) * image[u64(y0), u64(x0), c] + fx * image[u64(y0), u64(x0 + 1), c]
                bottom = (1 - fx) * image[u64(y0 + 1), u64(x0), c] + fx * image[u64(y0 + 1), u64(x0 + 1), c]
                out[i, j, c] = ((1 - fy) * top + fy * bottom) / 255


def undistort(image, k1, k2):
    out = np.empty(image.shape)  # NumPy asks for huge pages, and Numba does not.
    sample_lens(image, k1, k2, out)
    return out


@serial
def cell_gradients(image, levels, top, gray, gx, gy):
    """The gradients of one row of cells. `gray` has one more row above and below it."""
    cell, width = gx.shape
    last = len(image) // cell * cell - 1
    for i in range(cell + 2):
        row = image[min(max(top + i - 1, 0), last)]
        for j in range(width):
            gray[i, j] = levels[row[j]]
    for i in range(cell):
        weight = 0.5 if 0 < top + i < last else 1.0
        for j in range(width):
            gy[i, j] = weight * (gray[i + 2, j] - gray[i, j])
        for j in range(width - 2):
            gx[i, j + 1] = 0.5 * (gray[i + 1, j + 2] - gray[i + 1, j])
        gx[i, 0], gx[i, -1] = gray[i + 1, 1] - gray[i + 1, 0], gray[i + 1, -1] - gray[i + 1, -2]


@finite
def cast_votes(gx, gy, votes):
    cell, (nx, bins) = len(gx), votes.shape
    angle, lower, share = np.empty(nx * cell), np.empty(nx * cell, np.uint32), np.empty((2, nx * cell))
    for i in range(cell):
        for j in range(nx * cell):
            angle[j] = gy[i, j] / (gx[i, j] if gx[i, j] else 1e-100)
        for j in range(nx * cell):
            angle[j] = math.atan(angle[j])  # Enough for a direction without a sign; libm's atan2 is slow.
        for j in range(nx * cell):
            position = angle[j] * (bins / math.pi) + bins
            whole, magnitude = np.int32(position), math.sqrt(gx[i, j] ** 2 + gy[i, j] ** 2)
            part = magnitude * (position - whole)
            whole -= bins if whole >= bins else 0
            lower[j], share[0, j], share[1, j] = 0 if whole >= bins else whole, magnitude - part, part
        for offset in range(cell):  # Successive votes go to different cells, and so do not wait for each other.
            for x in range(nx):
                j = u64(x * cell + offset)
                votes[x, lower[j]] += share[0, j]
                votes[x, u64(lower[j] + 1 if lower[j] + 1 < bins else 0)] += share[1, j]


@serial
def vote_rows(image, levels, cell, lo, hi, votes):
    width = votes.shape[1] * cell
    gray, gx, gy = np.empty((cell + 2, width)), np.empty((cell, width)), np.empty((cell, width))
    for y in range(lo, hi):
        cell_gradients(image, levels, y * cell, gray, gx, gy)
        cast_votes(gx, gy, votes[y])


@finite
def normalise_blocks(upper, lower, out):
    pair = out.shape[1] // 2
    for x in range(len(out)):
        a, b, block = upper[x * (pair // 2) :][:pair], lower[x * (pair // 2) :][:pair], out[x]
        scale = 1 / math.sqrt(dot(a, a) + dot(b, b) + 1e-6)
        for k in range(pair):
            block[k], block[u64(pair + k)] = min(a[k] * scale, 0.2), min(b[k] * scale, 0.2)
        scale = 1 / math.sqrt(dot(block, block) + 1e-6)
        for k in range(2 * pair):
            block[k] *= scale


@threaded
def oriented_gradients(image, cell=8, bins=9):
    ny, nx = image.shape[0] // cell, image.shape[1] // cell
    levels, votes = np.sqrt(np.arange(256) / 255), np.zeros((ny, nx, bins))
    for c in prange(CHUNKS):
        lo, hi = chunk(c, ny)
        vote_rows(image, levels, cell, lo, hi, votes)
    out = np.empty((ny - 1, nx - 1, 4 * bins))
    for y in prange(ny - 1):
        normalise_blocks(votes[y].ravel(), votes[y + 1].ravel(), out[y])
    return out


@finite
def luminance_row(colours, out):
    for j in range(len(out)):
        out[j] = (
            (0.299 / 255) * colours[3 * j] + (0.587 / 255) * colours[3 * j + 1] + (0.114 / 255) * colours[3 * j + 2]
        )


@finite
def slide_pair(columns, radius, means):
    """Window means of two rows of column sums, which start after `radius + 1` ghost cells."""
    n, size = means.shape[1], 2 * radius + 1
    p, q, scale, a, b = columns[0], columns[1], 1 / size**2, 0.0, 0.0
    p[: radius + 1], p[radius + 1 + n :] = p[radius + 1], p[radius + n]
    q[: radius + 1], q[radius + 1 + n :] = q[radius + 1], q[radius + n]
    for j in range(size):
        a, b = a + p[j], b + q[j]
    next_p, next_q = p[size:], q[size:]
    for j in range(n):
        a, b = a + (next_p[j] - p[j]), b + (next_q[j] - q[j])
        means[0, j], means[1, j] = a * scale, b * scale


@finite
def slide_down(entering, leaving, sums):
    for j in range(len(entering)):
        sums[j] += entering[j] - leaving[j]


@finite
def slide_products(g, p, old_g, old_p, squares, products):
    for j in range(len(g)):
        squares[j] += g[j] * g[j] - old_g[j] * old_g[j]
        products[j] += g[j] * p[j] - old_g[j] * old_p[j]


@finite
def guide_rows(photo, matte, radius, eps, lo, hi, out):
    """Streams down the rows. Rings hold the rows of the guide and of the fits that are still inside a window."""
    (height, n), size, start = matte.shape, 2 * radius + 1, radius + 1
    gray, fits, zeros = np.zeros((size + 1, n)), np.zeros((size + 1, 2, n)), np.zeros(n)
    columns, means, ring = np.zeros((6, n + size)), np.empty((4, n)), size + 1
    first = max(lo - radius, 0)
    read = first - radius
    for i in range(lo - radius, hi + radius):
        while read <= min(max(i, 0), height - 1) + radius:
            row, g, old_g = min(max(read, 0), height - 1), gray[read % ring], gray[(read + 1) % ring]
            old_p = matte[max(read - size, 0)] if read > first + radius else zeros
            luminance_row(photo[row].ravel(), g)
            slide_down(g, old_g, columns[0, start:])
            slide_down(matte[row], old_p, columns[1, start:])
            slide_products(g, matte[row], old_g, old_p, columns[2, start:], columns[3, start:])
            read += 1
        slide_pair(columns[:2], radius, means[:2])
        slide_pair(columns[2:4], radius, means[2:])
        a, b = fits[i % ring, 0], fits[i % ring, 1]
        for j in range(n):
            slope = (means[3, j] - means[0, j] * means[1, j]) / (means[2, j] - means[0, j] ** 2 + eps)
            a[j], b[j] = slope, means[1, j] - slope * means[0, j]
        slide_down(a, fits[(i + 1) % ring, 0], columns[4, start:])
        slide_down(b, fits[(i + 1) % ring, 1], columns[5, start:])
        if i - radius >= lo:
            slide_pair(columns[4:], radius, means[:2])
            g, result = gray[(i - radius) % ring], out[i - radius]
            for j in range(n):
                result[j] = min(max(means[0, j] * g[j] + means[1, j], 0.0), 1.0)


@threaded
def guide_bands(photo, matte, radius, eps, bands, out):
    for c in prange(bands):
        guide_rows(
            photo, matte, radius, eps, np.int64(c) * len(out) // bands, (np.int64(c) + 1) * len(out) // bands, out
        )


def guided_filter(photo, matte, radius=8, eps=1e-3):
    out = np.empty_like(matte)
    guide_bands(photo, matte, radius, eps, min(get_num_threads(), len(out)), out)  # Bands overlap, so they are few.
    return out


@inlined
def mirrored(i, n):
    return n - 1 - abs(n - 1 - abs(i))


@finite
def split_sites(row, first, black, colour, green):
    """Part a row of the sensor into its coloured and its green sites, each with a ghost cell at both ends."""
    even, odd = (colour, green) if first == 0 else (green, colour)
    for j in range(len(row) // 2):
        even[j + 1], odd[j + 1] = f32(row[2 * j]) - black, f32(row[2 * j + 1]) - black
    even[0], odd[0], even[-1], odd[-1] = even[2], odd[1], even[-2], odd[-3]


@finite
def chroma_row(colour, beside, far_up, up, down, far_down, out):
    """Colour less green, at the coloured sites of one row."""
    for j in range(len(out) - 2):
        here, left, right, above, below = colour[j + 1], beside[j], beside[j + 1], up[j + 1], down[j + 1]
        bend_x, bend_y = here + here - colour[j] - colour[j + 2], here + here - far_up[j + 1] - far_down[j + 1]
        x, y = f32(0.5) * (left + right) + f32(0.25) * bend_x, f32(0.5) * (above + below) + f32(0.25) * bend_y
        rough_x, rough_y = abs(left - right) + abs(bend_x), abs(above - below) + abs(bend_y)
        out[j + 1] = here - (x if rough_x < rough_y else y if rough_y < rough_x else f32(0.5) * (x + y))
    out[0], out[-1] = out[1], out[-2]


@inlined
def store_pixel(out, at, red, green, blue, gains):
    out[at] = min(max(red * gains[0], f32(0)), f32(1))
    out[at + 1] = min(max(green * gains[1], f32(0)), f32(1))
    out[at + 2] = min(max(blue * gains[2], f32(0)), f32(1))


@finite
def red_row(red, green, up, own, down, gains, out):
    for j in range(len(own) - 2):
        g, blue = red[j + 1] - own[j + 1], up[j + 1] + down[j + 1]
        r1, g1 = f32(0.5) * (own[j + 1] + own[j + 2]), green[j + 1]
        store_pixel(out, 6 * j, red[j + 1], g, g + f32(0.25) * (up[j] + down[j] + blue), gains)
        store_pixel(out, 6 * j + 3, g1 + r1, g1, g1 + f32(0.5) * blue, gains)


@finite
def blue_row(blue, green, up, own, down, gains, out):
    for j in range(len(own) - 2):
        g, red = blue[j + 1] - own[j + 1], up[j + 1] + down[j + 1]
        b0, g0 = f32(0.5) * (own[j] + own[j + 1]), green[j + 1]
        store_pixel(out, 6 * j, g0 + f32(0.5) * red, g0, g0 + b0, gains)
        store_pixel(out, 6 * j + 3, g + f32(0.25) * (red + up[j + 2] + down[j + 2]), g, blue[j + 1], gains)


@finite
def develop_rows(raw, black, gains, lo, hi, out):
    """Streams down the rows, with rings for the sites and for the chroma."""
    sites = raw.shape[1] // 2 + 2
    C, G, chroma = np.empty((8, sites), f32), np.empty((8, sites), f32), np.empty((4, sites), f32)
    for read in range(lo - 3, hi + 3):
        split_sites(raw[mirrored(read, len(raw))], read % 2, black, C[read % 8], G[read % 8])
        i = read - 2
        if i >= lo - 1:
            above, below = G[(i - 1) % 8], G[(i + 1) % 8]
            chroma_row(C[i % 8], G[i % 8, i % 2 :], C[(i - 2) % 8], above, below, C[read % 8], chroma[i % 4])
        i = read - 3
        if i >= lo:
            rows = C[i % 8], G[i % 8], chroma[(i - 1) % 4], chroma[i % 4], chroma[(i + 1) % 4]
            if i % 2:
                blue_row(*rows, gains, out[i].reshape(-1))
            else:
                red_row(*rows, gains, out[i].reshape(-1))


@threaded
def develop(raw, black, gains, out):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(raw))
        develop_rows(raw, black, (gains[0], gains[1], gains[2]), lo, hi, out)


def demosaic(raw, white_balance, black=256, white=4095):
    out = np.empty((*raw.shape, 3), f32)
    develop(raw, f32(black), white_balance / (white - black), out)
    return out


@threaded
def tile_maps(image, tiles, clip_limit):
    height, width = image.shape[0] // tiles, image.shape[1] // tiles
    limit, maps = max(int(clip_limit * height * width / 256), 1), np.empty((tiles, tiles * 256), f32)
    for tile in prange(tiles * tiles):
        i, j = divmod(np.int64(tile), tiles)
        counts, excess, total = np.zeros(256, np.int32), 0, 0.0
        for y in range(i * height, (i + 1) * height):
            row = image[y, j * width :]
            for x in range(width):
                counts[row[x]] += 1
        for level in range(256):
            excess += max(counts[level] - limit, 0)
        for level in range(256):
            total += min(counts[level], limit) + excess / 256
            maps[i, 256 * j + level] = total / (height * width)
    return maps


@threaded
def blend_maps(image, maps, top, bottom, wy, left, right, wx, out):
    for i in prange(len(image)):
        above, below, weight, blended = maps[top[i]], maps[bottom[i]], wy[i], np.empty(maps.shape[1], f32)
        for level in range(len(blended)):  # The weight down the image is the same for a whole row.
            blended[level] = above[level] + weight * (below[level] - above[level])
        for j in range(image.shape[1]):
            a, b = blended[left[j] + image[i, j]], blended[right[j] + image[i, j]]
            out[i, j] = a + wx[j] * (b - a)


def adaptive_equalisation(image, tiles=8, clip_limit=3.0):
    (left, right, wx), out = nearest_tiles(image.shape[1], tiles), np.empty(image.shape, f32)
    columns = (256 * left).astype(np.uint32), (256 * right).astype(np.uint32), wx
    blend_maps(image, tile_maps(image, tiles, clip_limit), *nearest_tiles(len(image), tiles), *columns, out)
    return out


@serial
def blur_row(f, sums, out):
    for j in range(len(sums)):
        sums[j] = f[0, j] + f[4, j] + 4 * (f[1, j] + f[3, j]) + 6 * f[2, j]
    for j in range(len(out)):
        out[j] = u16(sums[j] + sums[j + 4] + 4 * (sums[j + 1] + sums[j + 3]) + 6 * sums[j + 2] + 128) >> 8


@serial
def gradient_row(f, strength, sector):
    for j in range(len(sector)):
        falling, rising = i16(i16(f[2, j + 2]) - i16(f[0, j])), i16(i16(f[0, j + 2]) - i16(f[2, j]))
        gx = i16(falling + rising + 2 * (i16(f[1, j + 2]) - i16(f[1, j])))
        gy = i16(falling - rising + 2 * (i16(f[2, j + 1]) - i16(f[0, j + 1])))
        ax, ay = max(gx, i16(-gx)), max(gy, i16(-gy))
        diagonal = u8(2) if i32(gx * gy) > 0 else u8(3)
        steep = u8(1) if i32(70 * ax) < i32(29 * ay) else diagonal
        strength[j + 1], sector[j] = ax + ay, u8(0) if i32(70 * ay) < i32(29 * ax) else steep


@serial
def thin_row(m, sector, low, high, weak, edges):
    for j in range(len(sector)):
        own, s = m[1, j + 1], sector[j]
        peak = (s == 0) & (own > m[1, j]) & (own >= m[1, j + 2])
        peak |= (s == 1) & (own > m[0, j + 1]) & (own >= m[2, j + 1])
        peak |= (s == 2) & (own > m[0, j]) & (own >= m[2, j + 2])
        peak |= (s == 3) & (own > m[0, j + 2]) & (own >= m[2, j])
        weak[j], edges[j + 1] = peak & (own > low), peak & (own > low) & (own > high)


@threaded
def find_ridges(padded, low, high, smooth, strength, sector, weak, edges):
    for c in prange(CHUNKS):
        (lo, hi), sums = chunk(c, len(smooth)), np.empty(padded.shape[1], u16)
        for i in range(lo, hi):
            blur_row(padded[i:], sums, smooth[i])
    for i in prange(len(weak)):
        gradient_row(smooth[i:], strength[i + 1], sector[i])
    for i in prange(len(weak)):
        thin_row(strength[i:], sector[i], low, high, weak[i], edges[i + 1])


@serial
def grow_row(e, weak, out):
    changed = u8(0)
    for j in range(len(weak)):
        near = e[0, j] | e[0, j + 1] | e[0, j + 2] | e[1, j] | e[1, j + 1] | e[1, j + 2]
        value = u8(weak[j] & (near | e[2, j] | e[2, j + 1] | e[2, j + 2]))
        out[j + 1], changed = value, u8(changed | (value ^ e[1, j + 1]))
    return changed


@threaded
def grow(edges, weak, grown):
    changed = 0
    for i in prange(len(weak)):
        changed += np.int64(grow_row(edges[i:], weak[i], grown[i + 1]))
    return changed


def canny_edges(image, low, high):
    framed = image.shape[0] + 2, image.shape[1] + 2
    (smooth, edges, grown), (sector, weak) = np.zeros((3, *framed), u8), np.empty((2, *image.shape), u8)
    padded = np.pad(image, 3, mode="edge")
    find_ridges(padded, i16(low), i16(high), smooth, np.zeros(framed, i16), sector, weak, edges)
    while grow(edges, weak, grown):
        edges, grown = grown, edges
    return edges[1:-1, 1:-1].astype(np.bool_)


@finite
def weigh_row(centre, moved, dx, floor, scale, columns, total, weights):
    for j in range(len(columns)):
        column = f32(0)
        for k in range(5):
            gap = centre[k, j + 5] - moved[k, u64(j) + dx]
            column += gap * gap
        columns[j] = column
    for j in range(len(total)):
        distance = columns[j] + columns[j + 1] + columns[j + 2] + columns[j + 3] + columns[j + 4]
        top, bottom = exp_fraction(max(min(floor - scale * distance, f32(0)), f32(-20)))
        w = top / bottom
        total[j] += w * moved[2, u64(j + 2) + dx]
        weights[j] += w


@threaded
def average_patches(padded, floor, scale, out):
    height, width = out.shape
    for c in prange(CHUNKS):
        lo, hi = chunk(c, height)
        columns, total, weights = np.empty(width + 4, f32), np.empty(width, f32), np.empty(width, f32)
        for i in range(lo, hi):
            for j in range(width):
                total[j] = weights[j] = 0
            for dy in range(11):
                for dx in range(11):
                    weigh_row(padded[i + 5 :], padded[i + dy :], u64(dx), floor, scale, columns, total, weights)
            for j in range(width):
                out[i, j] = total[j] / weights[j]


def nonlocal_means(image, sigma, h, search=5, patch=2):
    if (search, patch) != (5, 2):
        raise ValueError("expected the usual radii")
    out = np.empty_like(image)
    average_patches(np.pad(image, 7, mode="reflect"), f32(2 * sigma**2 / h**2), f32(1 / (25 * h**2)), out)
    return out


@finite
def derivative_row(first, second, i, Ix, Iy, It):
    lo, hi = max(i - 1, 0), min(i + 1, len(first) - 1)
    a, b, scale = first[i], second[i], f32(0.5 / (hi - lo))
    for j in range(len(a)):
        Iy[j] = scale * (f32(first[hi, j]) + f32(second[hi, j]) - f32(first[lo, j]) - f32(second[lo, j]))
        It[j] = f32(b[j]) - f32(a[j])
    for j in range(len(a) - 2):
        Ix[j + 1] = f32(0.25) * (f32(a[j + 2]) + f32(b[j + 2]) - f32(a[j]) - f32(b[j]))
    for edge, j in ((0, 0), (-1, -2)):
        Ix[edge] = f32(0.5) * (f32(a[j + 1]) + f32(b[j + 1]) - f32(a[j]) - f32(b[j]))


@finite
def average_row(f, i, out):
    a, b, c = f[max(i - 1, 0)], f[i], f[min(i + 1, len(f) - 1)]
    for j in range(len(out) - 2):
        sides, corners = a[j + 1] + c[j + 1] + b[j] + b[j + 2], a[j] + a[j + 2] + c[j] + c[j + 2]
        out[j + 1] = f32(1 / 6) * sides + f32(1 / 12) * corners


@finite
def flow_row(flow, i, Ix, Iy, It, alpha2, u, v):
    average_row(flow[0], i, u)
    average_row(flow[1], i, v)
    for j in range(len(Ix)):
        x, y, p, q = Ix[j], Iy[j], u[j + 1], v[j + 1]
        misfit = (x * p + y * q + It[j]) / (alpha2 + x * x + y * y)
        u[j + 1], v[j + 1] = p - x * misfit, q - y * misfit
    u[0], u[-1], v[0], v[-1] = u[1], u[-2], v[1], v[-2]


@threaded
def relax_flow(first, second, alpha2, iterations, Ix, Iy, It, flow, new):
    for i in prange(len(first)):
        derivative_row(first, second, i64(i), Ix[i], Iy[i], It[i])
    for _ in range(iterations):
        for i in prange(len(first)):
            flow_row(flow, i64(i), Ix[i], Iy[i], It[i], alpha2, new[0, i], new[1, i])
        flow, new = new, flow
    return flow


def optical_flow(first, second, alpha, iterations):
    height, width = first.shape
    derivatives, flows = np.empty((3, height, width), f32), np.zeros((2, 2, height, width + 2), f32)
    flow = relax_flow(first, second, f32(alpha**2), iterations, *derivatives, *flows)
    return np.stack(flow[:, :, 1:-1], axis=-1)


@finite
def correlate_row(padded, kernel, i, start, out):
    """Rows are padded, and mirrored here at the top and the bottom."""
    height = len(padded)
    out[:] = start
    for k in range(7):
        at = i + k - 3
        row, w = padded[-1 - at if at < 0 else min(at, 2 * height - 1 - at)], kernel[k]
        a, b, c, d, e, f, g = w[0], w[1], w[2], w[3], w[4], w[5], w[6]
        for j in range(len(out)):
            left = a * row[j] + b * row[j + 1] + c * row[j + 2] + d * row[j + 3]
            out[j] += left + e * row[j + 4] + f * row[j + 5] + g * row[j + 6]


@finite
def restore_rows(photons, source, kernel, start, divide, lo, hi, target):
    total = np.empty(photons.shape[1], f32)
    for i in range(lo, hi):
        correlate_row(source, kernel, i, start, total)
        row, seen = target[i], photons[i]
        if divide:
            for j in range(len(total)):
                row[j + 3] = f32(seen[j]) / total[j]
        else:
            for j in range(len(total)):
                row[j + 3] *= total[j]
        for j in range(3):
            row[j], row[-1 - j] = row[5 - j], row[j - 6]


@threaded
def restore(photons, psf, flipped, background, iterations, estimate, ratio):
    for _ in range(iterations):
        for c in prange(CHUNKS):
            lo, hi = chunk(c, len(photons))
            restore_rows(photons, estimate, flipped, background, True, lo, hi, ratio)
        for c in prange(CHUNKS):
            lo, hi = chunk(c, len(photons))
            restore_rows(photons, ratio, psf, f32(0), False, lo, hi, estimate)


def richardson_lucy(photons, psf, background, iterations):
    if psf.shape != (7, 7):
        raise ValueError("expected a 7 by 7 point spread function")
    estimate = np.pad(photons, ((0, 0), (3, 3)), mode="symmetric").astype(f32)
    restore(photons, psf, psf[::-1, ::-1].copy(), f32(background), iterations, estimate, np.empty_like(estimate))
    return estimate[:, 3:-3].copy()


@finite
def gaussian_row(image, i, taps, line, out):
    """`taps` is a tuple from the centre outwards, so the loops over it unroll. `out` gets a border of one."""
    height, width = image.shape
    radius, i = len(taps) - 1, min(max(i, 0), height - 1)
    for j in range(width):
        total = taps[0] * image[u64(i), j]
        for k in range(1, len(taps)):
            total += taps[k] * (image[u64(max(i - k, 0)), j] + image[u64(min(i + k, height - 1)), j])
        line[j + radius] = total
    line[:radius], line[radius + width :] = line[radius], line[radius + width - 1]
    for j in range(width):
        total = taps[0] * line[j + radius]
        for k in range(1, len(taps)):
            total += taps[k] * (line[u64(j + radius - k)] + line[u64(j + radius + k)])
        out[j + 1] = total
    out[0], out[-1] = out[1], out[-2]


@finite
def vessel_rows(image, taps, lo, hi, blob_rate, structure_rate, vesselness):
    """Only pixels where the Hessian's trace is not positive respond. They are listed, to spare a random branch."""
    width = image.shape[1]
    line, up, mid, down = np.empty(width + 2 * len(taps)), np.empty(width + 2), np.empty(width + 2), np.empty(width + 2)
    blobness, structure, ridges = np.empty(width), np.empty(width), np.empty(width, u32)
    gaussian_row(image, lo - 1, taps, line, up)
    gaussian_row(image, lo, taps, line, mid)
    for i in range(lo, hi):
        gaussian_row(image, i + 1, taps, line, down)
        for j in range(width):
            xx, yy = mid[j] + mid[j + 2] - 2 * mid[j + 1], up[j + 1] + down[j + 1] - 2 * mid[j + 1]
            xy = 0.5 * (down[j + 2] - down[j] - up[j + 2] + up[j])
            root = math.sqrt((xx - yy) ** 2 + xy * xy)
            along, across = (xx + yy + root) ** 2, (xx + yy - root) ** 2
            blobness[j] = blob_rate * along / (across + 4e-20)
            structure[j] = structure_rate * (along + across) if xx + yy <= 0 else 0.0
        count, out = u64(0), vesselness[i]
        for j in range(width):
            ridges[count] = j
            count += u64(structure[j] < 0)
        for m in range(count):
            at = ridges[m]
            out[at] = max(out[at], math.exp(blobness[at]) * (1 - math.exp(structure[at])))
        up, mid, down = mid, down, up


@threaded
def vessel_scale(image, taps, blob_rate, structure_rate, vesselness):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(image))
        vessel_rows(image, taps, lo, hi, blob_rate, structure_rate, vesselness)


def frangi_vesselness(image, sigmas, beta=0.5, gamma=0.08):
    vesselness = np.zeros_like(image)
    for sigma in sigmas:
        taps = gaussian_taps(sigma)
        outwards = tuple(taps[len(taps) // 2 :].tolist())
        vessel_scale(image, outwards, -0.5 / beta**2, -(sigma**4) / (8 * gamma**2), vesselness)
    return vesselness


@finite
def claim_rows(planes, centres, lo, hi, step, weight, low, labels, sums):
    """Each distance carries its centre in its last bits, `low`, so that one minimum of integers finds both."""
    width = labels.shape[1]
    nearest, across = np.full((hi - lo, width), LARGEST), np.empty(2 * step + 1)
    for k in range(len(centres)):
        l, a, b, cy, cx = centres[k, 0], centres[k, 1], centres[k, 2], centres[k, 3], centres[k, 4]
        top, bottom = max(int(cy) - step, lo), min(int(cy) + step + 1, hi)
        if top >= bottom:
            continue
        left = max(int(cx) - step, 0)
        n = min(int(cx) + step + 1, width) - left
        for j in range(n):
            across[j] = weight * (left + j - cx) ** 2
        for i in range(top, bottom):
            down, y, row = weight * (i - cy) ** 2, u64(i), u64(i - lo)
            for j in range(n):
                x = u64(left + j)
                colour = (planes[y, 0, x] - l) ** 2 + (planes[y, 1, x] - a) ** 2 + (planes[y, 2, x] - b) ** 2
                nearest[row, x] = min(nearest[row, x], np.float64(colour + across[j] + down).view(i64) & ~low | k)
    for i in range(lo, hi):
        found, mine, colours = nearest[i - lo], labels[i], planes[i]
        for j in range(width):
            mine[j] = found[j] & low if found[j] != LARGEST else mine[j]
        for j in range(width):
            label = u64(mine[j])
            for f, value in enumerate((colours[0, j], colours[1, j], colours[2, j], float(i), float(j), 1.0)):
                sums[label, f] += value


@threaded
def split_channels(lab):
    planes = np.empty((len(lab), 3, lab.shape[1]))
    for i in prange(len(lab)):
        pixels = lab[i].reshape(-1)
        for j in range(lab.shape[1]):
            planes[i, 0, j], planes[i, 1, j], planes[i, 2, j] = pixels[3 * j], pixels[3 * j + 1], pixels[3 * j + 2]
    return planes


@threaded
def claim_pixels(planes, centres, step, weight, low, labels, partial):
    for p in prange(len(partial)):
        first, last = share(p, len(partial), len(labels))
        for lo in range(first, last, 3 * step):
            claim_rows(planes, centres, lo, min(lo + 3 * step, last), step, weight, low, labels, partial[p])


def slic_superpixels(lab, step, compactness, rounds):
    y, x = np.mgrid[step // 2 : lab.shape[0] : step, step // 2 : lab.shape[1] : step]
    centres, planes = np.dstack([lab[y, x], y, x]).reshape(-1, 5), split_channels(lab)
    labels, low = np.zeros(lab.shape[:2], int), (1 << len(centres).bit_length()) - 1
    for _ in range(rounds):
        partial = np.zeros((get_num_threads(), len(centres), 6))
        claim_pixels(planes, centres, step, (compactness / step) ** 2, low, labels, partial)
        sums = partial.sum(axis=0)
        np.divide(sums[:, :5], sums[:, 5:], out=centres, where=sums[:, 5:] > 0)
    return labels, centres


@serial
def slide_columns(pixels, radius, oldest, columns):
    """Replaces the oldest row in the sums down the columns: red, green, blue, grey and grey squared."""
    width = len(pixels) // 3
    for f in range(5):
        total, row = columns[f], oldest[f]
        for x in range(len(row)):
            total[x] -= row[x]
    red, green, blue, grey, square = oldest[0], oldest[1], oldest[2], oldest[3], oldest[4]
    r, g, b = red[radius:], green[radius:], blue[radius:]
    for x in range(width):
        r[x], g[x], b[x] = pixels[3 * x], pixels[3 * x + 1], pixels[3 * x + 2]
    for f in range(3):
        oldest[f, :radius], oldest[f, radius + width :] = pixels[f], pixels[f - 3]
    for x in range(len(red)):
        level = i32(77 * red[x] + 150 * green[x] + 29 * blue[x]) >> 8
        grey[x], square[x] = level, level * level
    for f in range(5):
        total, row = columns[f], oldest[f]
        for x in range(len(row)):
            total[x] += row[x]


@finite
def window_row(columns, size, sums):
    """Leaves each window's mean colour, packed in one word, in row 0 of `sums`, and its spread in row 1."""
    for f in range(5):
        total, row = sums[f], columns[f]
        for x in range(len(total)):
            total[x] = row[x]
        for k in range(1, size - 1, 2):
            later = row[k:]
            for x in range(len(total)):
                total[x] += later[x] + later[x + 1]
        if size % 2 == 0:
            later = row[size - 1 :]
            for x in range(len(total)):
                total[x] += later[x]
    red, green, blue, grey, square, area = sums[0], sums[1], sums[2], sums[3], sums[4], size * size
    scale, half = f32(1 / area), f32(area // 2 + 0.5)
    for x in range(len(red)):
        r, g, b = (f32(red[x]) + half) * scale, (f32(green[x]) + half) * scale, (f32(blue[x]) + half) * scale
        red[x], green[x] = i32(r) | i32(g) << 8 | i32(b) << 16, area * square[x] - grey[x] * grey[x]


@serial
def calmest_row(upper, lower, radius, out):
    c0, c1, c2, c3 = upper[0], upper[0, radius:], lower[0], lower[0, radius:]
    s0, s1, s2, s3 = upper[1], upper[1, radius:], lower[1], lower[1, radius:]
    for x in range(len(out) // 3):
        a, b, c, d = c0[x], c1[x], c2[x], c3[x]
        top, bottom = b if s1[x] < s0[x] else a, d if s3[x] < s2[x] else c
        colour = bottom if min(s2[x], s3[x]) < min(s0[x], s1[x]) else top
        out[3 * x], out[3 * x + 1], out[3 * x + 2] = colour, colour >> 8, colour >> 16


@serial
def paint_rows(image, radius, lo, hi, out):
    size, width = radius + 1, image.shape[1] // 3
    rows, columns = np.zeros((size, 5, width + 2 * radius), i32), np.zeros((5, width + 2 * radius), i32)
    windows = np.empty((size, 5, width + radius), i32)
    for y in range(lo - radius, hi + radius):
        slide_columns(image[min(max(y, 0), len(image) - 1)], radius, rows[y % size], columns)
        if y >= lo:
            window_row(columns, size, windows[y % size])
        if y >= lo + radius:
            calmest_row(windows[(y - radius) % size], windows[y % size], radius, out[y - radius])


@threaded
def paint(image, radius, parts, out):
    for part in prange(parts):
        lo, hi = share(part, parts, len(image))
        paint_rows(image, radius, lo, hi, out)


def kuwahara_filter(image, radius):
    if radius > 12 or image.shape[2] != 3:
        raise ValueError("expected three channels and a radius of at most 12")
    out = np.empty_like(image)
    paint(image.reshape(len(image), -1), radius, get_num_threads(), out.reshape(len(image), -1))
    return out


@serial
def split_colours(pixels, red, green, blue, grey):
    for x in range(len(red)):
        r, g, b = pixels[3 * x], pixels[3 * x + 1], pixels[3 * x + 2]
        red[x], green[x], blue[x], grey[x + 1] = r, g, b, r + g + b
    grey[0], grey[-1] = grey[1], grey[-2]


@finite
def weigh_pixels(colours, grey, exposed, y, weights):
    shots, height, width = weights.shape
    total = np.zeros(width)
    for k in range(shots):
        up, mid, down, out = grey[k, max(y - 1, 0)], grey[k, y], grey[k, min(y + 1, height - 1)], weights[k, y]
        red, green, blue = colours[3 * k, y], colours[3 * k + 1, y], colours[3 * k + 2, y]
        for x in range(width):
            out[x] = exposed[red[x]] * exposed[green[x]] * exposed[blue[x]]
        for x in range(width):
            contrast = abs(i32(up[x + 1] + down[x + 1] + mid[x] + mid[x + 2] - 4 * mid[x + 1]))
            a, b = i32(red[x]) - i32(green[x]), i32(green[x]) - i32(blue[x])
            saturation = math.sqrt(np.float64(i32(2 * (a * a + a * b + b * b))))
            out[x] = weight = out[x] * i32(contrast) * saturation * (1 / 765**2) + 1e-6
            total[x] += weight
    for x in range(width):
        total[x] = 1 / total[x]
    for k in range(shots):
        out = weights[k, y]
        for x in range(width):
            out[x] *= total[x]


@threaded
def weigh_shots(shots, exposed, colours, grey, weights):
    for y in prange(shots.shape[1]):
        for k in range(len(shots)):
            split_colours(shots[k, y], colours[3 * k, y], colours[3 * k + 1, y], colours[3 * k + 2, y], grey[k, y])
    for y in prange(shots.shape[1]):
        weigh_pixels(colours, grey, exposed, i64(y), weights)


@finite
def shrink_rows(planes, lo, hi, coarse):
    _, height, width = planes.shape
    line = np.empty(width + 4)
    for plane, small in zip(planes, coarse):
        for y in range(lo, hi):
            a, b, c = plane[mirrored(2 * y - 2, height)], plane[mirrored(2 * y - 1, height)], plane[2 * y]
            d, e, out = plane[mirrored(2 * y + 1, height)], plane[mirrored(2 * y + 2, height)], small[y]
            for x in range(width):
                line[x + 2] = a[x] + e[x] + 4 * (b[x] + d[x]) + 6 * c[x]
            line[0], line[1], line[-2], line[-1] = line[4], line[3], line[-4], line[-5]
            for x in range(len(out)):
                outer, inner = line[2 * x] + line[2 * x + 4], line[2 * x + 1] + line[2 * x + 3]
                out[x] = (outer + 4 * inner + 6 * line[2 * x + 2]) / 256


@threaded
def shrink(colours, weights, parts, coarse_colours, coarse_weights):
    for part in prange(parts):
        lo, hi = share(part, parts, coarse_weights.shape[1])
        shrink_rows(colours, lo, hi, coarse_colours)
        shrink_rows(weights, lo, hi, coarse_weights)


@finite
def enlarged_row(coarse, y, height, width, line, out):
    """Skips the zeros that the source spreads between samples."""
    reach, side, centre = (1, 4 / 64, 0.0) if y % 2 else (2, 1 / 64, 6 / 64)
    a, b, c = coarse[mirrored(y - reach, height) // 2], coarse[y // 2], coarse[mirrored(y + reach, height) // 2]
    for x in range(len(b)):
        line[x + 1] = side * (a[x] + c[x]) + centre * b[x]
    line[0], line[-1] = line[2], line[-2 - width % 2]
    for x in range(len(b)):
        out[2 * x], out[2 * x + 1] = line[x] + 6 * line[x + 1] + line[x + 2], 4 * (line[x + 1] + line[x + 2])


@finite
def blend_rows(colours, weights, coarse, fused, lo, hi, finest, out):
    """Colours run from 0 to 255 until the finest level."""
    shots, height, width = weights.shape
    line, smooth, total = np.empty(fused.shape[2] + 2), np.empty(width + 1), np.empty(width + 1)
    for y in range(lo, hi):
        for c in range(3):
            enlarged_row(fused[c], y, height, width, line, total)
            for k in range(shots):
                enlarged_row(coarse[3 * k + c], y, height, width, line, smooth)
                weight, colour = weights[k, y], colours[3 * k + c, y]
                for x in range(width):
                    total[x] += weight[x] * (colour[x] - smooth[x])
            row = out[c, y]
            for x in range(width):
                row[x] = min(max(total[x] / 255, 0.0), 1.0) if finest else total[x]


@threaded
def blend(colours, weights, coarse, fused, finest, parts, out):
    for part in prange(parts):
        lo, hi = share(part, parts, weights.shape[1])
        blend_rows(colours, weights, coarse, fused, lo, hi, finest, out)


def exposure_fusion(shots, levels):
    (n, height, width, channels), parts = shots.shape, get_num_threads()
    if channels != 3 or levels < 1 or min(height, width) <= 2**levels:
        raise ValueError("expected three channels, and a pyramid that fits the image")
    colours, weights = [np.empty((3 * n, height, width), u8)], [np.empty((n, height, width))]
    exposed, grey = np.exp(-((np.arange(256) / 255 - 0.5) ** 2) / 0.08), np.empty((n, height, width + 2), np.int16)
    weigh_shots(shots.reshape(n, height, -1), exposed, colours[0], grey, weights[0])
    for level in range(levels):
        height, width = (height + 1) // 2, (width + 1) // 2
        colours.append(np.empty((3 * n, height, width)))
        weights.append(np.empty((n, height, width)))
        shrink(colours[level], weights[level], parts, colours[-1], weights[-1])
    fused = np.sum(weights[-1][:, None] * colours[-1].reshape(n, 3, height, width), axis=0)
    for level in reversed(range(levels)):
        coarse, fused = fused, np.empty((3, *weights[level].shape[1:]))
        blend(colours[level], weights[level], colours[level + 1], coarse, level == 0, parts, fused)
    return fused.transpose(1, 2, 0)


@finite
def lesser(a, b, out):
    for i in range(len(out)):
        out[i] = min(a[i], b[i])


@finite
def erode(plane, size, lo, hi, out):
    """Rows `lo` to `hi`. Windows share work: by prefixes and suffixes down columns, and by doubling along rows."""
    (height, width), reach = plane.shape, size // 2
    suffix, prefix = np.empty((size, width), plane.dtype), np.empty((2, width), plane.dtype)
    line, other = np.empty(width + 2 * reach, plane.dtype), np.empty(width + 2 * reach, plane.dtype)
    for first in range(lo, hi, size):
        shared = plane[min(first + reach, height - 1)]
        for k in range(size - 1, -1, -1):
            row = plane[min(max(first - reach + k, 0), height - 1)]
            lesser(row, suffix[k + 1] if k + 1 < size else shared, suffix[k])
        for y in range(first, min(first + size, hi)):
            lesser(plane[min(y + reach, height - 1)], prefix[(y - 1) % 2] if y > first else shared, prefix[y % 2])
            lesser(prefix[y % 2], suffix[y - first], line[reach : reach + width])
            line[:reach], line[reach + width :], span = line[reach], line[reach + width - 1], 1
            while 2 * span < size:
                lesser(line, line[span:], other[: len(line) - 2 * span + 1])
                line, other, span = other, line, 2 * span
            lesser(line, line[size - span :], out[y - lo])


@serial
def dark_rows(pixels, size, lo, hi, dark, counts):
    a, b = max(lo - size // 2, 0), min(hi + size // 2, len(dark))
    least = np.empty((b - a, dark.shape[1]), u8)
    flat, source, result = least.reshape(-1), pixels[a:b].reshape(-1), dark[lo:hi].reshape(-1)
    for i in range(len(flat)):
        flat[i] = min(source[3 * i], source[3 * i + 1], source[3 * i + 2])
    erode(least, size, lo - a, hi - a, dark[lo:hi])
    for i in range(len(result)):
        counts[i & 3, result[i]] += 1


@serial
def airlight(pixels, dark, counts):
    haziest, found = 256, 0
    while found <= dark.size // 1000:
        haziest -= 1
        found += counts[:, :, haziest].sum()
    light = np.zeros(3)
    for y in range(len(dark)):
        row, top = dark[y], u8(0)
        for x in range(len(row)):
            top = max(top, row[x])
        for x in range(len(row) if top >= haziest else 0):
            if row[x] >= haziest:
                for c in range(3):
                    light[c] += pixels[y, 3 * x + c]
    return light / found


STRIP = 90  # Rows at a time.


@finite
def dehaze_rows(pixels, light, size, strength, floor, lo, hi, scene, transmission):
    """The dilation is an erosion of the negative."""
    (height, width), reach, (red, green, blue) = transmission.shape, size // 2, light
    least, eroded = np.empty((STRIP + 4 * reach, width)), np.empty((STRIP + 2 * reach, width))
    for first in range(lo, hi, STRIP):
        last = min(first + STRIP, hi)
        a, b = max(first - 2 * reach, 0), min(last + 2 * reach, height)
        c, d = max(first - reach, 0), min(last + reach, height)
        flat, p = least[: b - a].reshape(-1), pixels[a:b].reshape(-1)
        for i in range(len(flat)):
            flat[i] = min(p[3 * i] * (1 / red), p[3 * i + 1] * (1 / green), p[3 * i + 2] * (1 / blue))
        erode(least[: b - a], size, c - a, d - a, eroded)
        flat = eroded[: d - c].reshape(-1)
        for i in range(len(flat)):
            flat[i] = -flat[i]
        erode(eroded[: d - c], size, first - c, last - c, transmission[first:last])
        t, p, out = transmission[first:last].reshape(-1), pixels[first:last].reshape(-1), scene[first:last].reshape(-1)
        for i in range(len(t)):
            t[i] = clear = max(1 + strength * t[i], floor)
            gain = (1 / 255) / clear
            out[3 * i] = min(max((p[3 * i] - red) * gain + red / 255, 0.0), 1.0)
            out[3 * i + 1] = min(max((p[3 * i + 1] - green) * gain + green / 255, 0.0), 1.0)
            out[3 * i + 2] = min(max((p[3 * i + 2] - blue) * gain + blue / 255, 0.0), 1.0)


@threaded
def clear_haze(pixels, size, strength, floor, dark, counts, scene, transmission):
    for part in prange(len(counts)):
        lo, hi = share(part, len(counts), len(dark))
        dark_rows(pixels, size, lo, hi, dark, counts[part])
    light = airlight(pixels, dark, counts)
    for part in prange(len(counts)):
        lo, hi = share(part, len(counts), len(dark))
        dehaze_rows(pixels, light, size, strength, floor, lo, hi, scene, transmission)


def remove_haze(image, size, strength=0.9, floor=0.1):
    if image.shape[2] != 3 or size % 2 == 0:
        raise ValueError("expected three channels, and a window of odd size")
    dark, counts = np.empty(image.shape[:2], u8), np.zeros((get_num_threads(), 4, 256), i64)
    scene, transmission = np.empty(image.shape), np.empty(dark.shape)
    clear_haze(image.reshape(len(image), -1), size, strength, floor, dark, counts, scene, transmission)
    return scene, transmission


@finite
def fuse_plane(depths, poses, focal, band, px, py, pz, distance, count):
    """A plane of voxels stays in cache for all the frames. Only the look-up of depths is scalar."""
    (_, height, width), n = depths.shape, len(distance)
    pixel, away, measured = np.empty(n, i32), np.empty(n), np.empty(n, f32)
    distance[:], count[:] = 1, 0
    for frame in range(len(depths)):
        P, depth = poses[frame], depths[frame].reshape(-1)
        x0, y0, z0 = P[0, 0] * px + P[0, 3], P[1, 0] * px + P[1, 3], P[2, 0] * px + P[2, 3]
        xy, xz, yy, yz, zy, zz = P[0, 1], P[0, 2], P[1, 1], P[1, 2], P[2, 1], P[2, 2]
        for i in range(n):
            z = z0 + zy * py[i] + zz * pz[i]
            zoom = focal / z
            column = np.rint((x0 + xy * py[i] + xz * pz[i]) * zoom + width / 2)
            row = np.rint((y0 + yy * py[i] + yz * pz[i]) * zoom + height / 2)
            inside = (z > 0) & (column >= 0) & (column < width) & (row >= 0) & (row < height)
            pixel[i], away[i] = i32(row * width + column if inside else 0.0), z if inside else 1e30
        for i in range(n):
            measured[i] = depth[u32(pixel[i])]
        for i in range(n):
            gap, old, mean = measured[i] - away[i], count[i], distance[i]
            weight = f32((measured[i] > 0) & (gap > -band))
            fresh = f32(max(min(gap * (1 / band), 1.0), -1.0))
            distance[i], count[i] = mean + weight * (fresh - mean) / (old + f32(1)), old + weight


@threaded
def fuse_planes(depths, poses, focal, band, axis, py, pz, distance, count):
    for i in prange(len(axis)):
        fuse_plane(depths, poses, focal, band, axis[i], py, pz, distance[i], count[i])


def fuse_depths(depths, poses, focal, side, band=0.15):
    axis, (distance, count) = (np.arange(side) + 0.45) * (2 / side) - 1, np.empty((2, side, side**2), f32)
    fuse_planes(depths, poses, focal, band, axis, np.repeat(axis, side), np.tile(axis, side), distance, count)
    return distance.reshape(side, side, side), count.reshape(side, side, side)


@serial
def lesser_eight(a, b):
    first = min(a[0], b[0]), min(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])
    return first + (min(a[4], b[4]), min(a[5], b[5]), min(a[6], b[6]), min(a[7], b[7]))


@serial
def greater(a, b):
    first = max(a[0], b[0]), max(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])
    return first + (max(a[4], b[4]), max(a[5], b[5]), max(a[6], b[6]), max(a[7], b[7]))


@inlined
def arc_extremes(even, odd):
    """The floor of the brightest arc of nine and the ceiling of the darkest. Two arcs share each run of eight."""
    after, far = even[1:] + even[:1], odd[4:] + odd[:4]
    low, high = lesser_eight(odd, after), greater(odd, after)
    low, high = lesser_eight(low, low[1:] + low[:1]), greater(high, high[1:] + high[:1])
    low, high = lesser_eight(low, low[2:] + low[:2]), greater(high, high[2:] + high[:2])
    return max(lesser_eight(low, greater(even, far))), min(greater(high, lesser_eight(even, far)))


@serial
def score_row(image, i, out):
    a, b, c, d, e, f, g = image[i], image[i + 1], image[i + 2], image[i + 3], image[i + 4], image[i + 5], image[i + 6]
    for j in range(len(out) - 2):
        even = a[j + 3], b[j + 5], d[j + 6], f[j + 5], g[j + 3], f[j + 1], d[j], b[j + 1]
        odd = a[j + 4], c[j + 6], e[j + 6], g[j + 4], g[j + 2], e[j], c[j], a[j + 2]
        (floor, ceiling), centre = arc_extremes(even, odd), d[j + 3]
        out[j + 1] = max(u8(max(floor, centre) - centre), u8(centre - min(ceiling, centre)))


@serial
def band_corners(image, threshold, lo, hi, found):
    """Keeps three rows of scores, and looks for corners eight pixels at a time. Returns how many it found."""
    height, width, count = len(image) - 6, image.shape[1] - 6, 0
    (above, here, below), peaks = np.zeros((3, width + 2), u8), np.zeros(-(-width // 8) * 8, u8)
    words = peaks.view(u64)
    for i in range(max(lo - 2, -1), hi):
        above, here, below = here, below, above
        if i + 1 < height:
            score_row(image, i + 1, below)
        else:
            below[:] = 0
        if i < lo:
            continue
        for j in range(width):
            rival = max(
                above[j], above[j + 1], above[j + 2], here[j], here[j + 2], below[j], below[j + 1], below[j + 2]
            )
            peaks[j] = here[j + 1] > max(rival, threshold)
        for word in range(len(words)):
            if words[word]:
                for j in range(8 * word, 8 * word + 8):
                    if peaks[j]:
                        found[count, 0], found[count, 1], found[count, 2], count = i + 3, j + 3, here[j + 1], count + 1
    return count


@threaded
def all_corners(image, threshold, found, counts):
    for part in prange(len(counts)):
        lo, hi = share(part, len(counts), len(image) - 6)
        counts[part] = band_corners(image, threshold, lo, hi, found[part])


def segment_test_corners(image, threshold, arc=9):
    if arc != 9:
        raise ValueError("expected an arc of nine pixels")
    parts = get_num_threads()
    found, counts = np.empty((parts, (len(image) // parts + 2) * image.shape[1] // 4, 3), i32), np.empty(parts, i64)
    all_corners(image, u8(threshold), found, counts)
    corners = np.concatenate([band[:count] for band, count in zip(found, counts)])
    return corners[:, :2].astype(i64), corners[:, 2].astype(i16)


BELL = np.exp(-0.5 * (np.arange(-5, 6) / 1.5) ** 2)
T0, T1, T2, T3, T4, T5 = (BELL / BELL.sum())[:6].tolist()


@finite
def blur_along(f, j):
    outer = T0 * (f[j] + f[j + 10]) + T1 * (f[j + 1] + f[j + 9]) + T2 * (f[j + 2] + f[j + 8])
    return outer + T3 * (f[j + 3] + f[j + 7]) + T4 * (f[j + 4] + f[j + 6]) + T5 * f[j + 5]


@finite
def blur_down(ring, first, out):
    """The ring holds the last eleven rows."""
    a, b, c, d = ring[first % 11], ring[(first + 1) % 11], ring[(first + 2) % 11], ring[(first + 3) % 11]
    e, f, g, h = ring[(first + 4) % 11], ring[(first + 5) % 11], ring[(first + 6) % 11], ring[(first + 7) % 11]
    p, q, r = ring[(first + 8) % 11], ring[(first + 9) % 11], ring[(first + 10) % 11]
    for j in range(len(out)):
        outer = T0 * (a[j] + r[j]) + T1 * (b[j] + q[j]) + T2 * (c[j] + p[j])
        out[j] = outer + T3 * (d[j] + h[j]) + T4 * (e[j] + g[j]) + T5 * f[j]


@finite
def similarity_rows(a, b, lo, hi, c1, c2, out):
    """The two variances are only ever added, so four blurs serve. Returns the sum of the contrast terms."""
    width, total = a.shape[1], 0.0
    ring, row, means = np.empty((4, 11, width)), np.empty(width), np.empty((4, width))
    for i in range(lo, hi + 10):
        first, second, squares, cross = ring[0, i % 11], ring[1, i % 11], ring[2, i % 11], ring[3, i % 11]
        for j in range(width):
            p, q = np.float64(a[i, j]), np.float64(b[i, j])
            first[j], second[j], squares[j], cross[j] = p, q, p * p + q * q, p * q
        if i < lo + 10:
            continue
        for field in range(4):
            blur_down(ring[field], i - 10, row)
            for j in range(width - 10):
                means[field, j] = blur_along(row, j)
        index = out[i - 10]
        for j in range(width - 10):
            product, power = means[0, j] * means[1, j], means[0, j] ** 2 + means[1, j] ** 2
            both = (2 * (means[3, j] - product) + c2) / ((means[2, j] - power + c2) * (power + c1))
            index[j], total = both * (2 * product + c1), total + both * (power + c1)
    return total


@finite
def halve_rows(image, lo, hi, out):
    for i in range(lo, hi):
        upper, lower, row = image[2 * i], image[2 * i + 1], out[i]
        for j in range(len(row)):
            row[j] = f32(0.25) * (f32(upper[2 * j]) + f32(upper[2 * j + 1]) + f32(lower[2 * j]) + f32(lower[2 * j + 1]))


@threaded
def similarity_level(a, b, c1, c2, parts, out, half_a, half_b):
    total = 0.0
    for part in prange(parts):
        lo, hi = share(part, parts, len(out))
        total += similarity_rows(a, b, lo, hi, c1, c2, out)
        lo, hi = share(part, parts, len(half_a))
        halve_rows(a, lo, hi, half_a)
        halve_rows(b, lo, hi, half_b)
    return total / out.size


def structural_similarity(a, b, weights, c1=6.5025, c2=58.5225):
    """Single precision holds the smaller copies of pictures of bytes exactly."""
    terms, maps = np.empty(len(weights)), []
    for level in range(len(weights)):
        (h, w), halves = a.shape, np.empty((2, a.shape[0] // 2, a.shape[1] // 2), f32)
        maps.append(np.empty((h - 10, w - 10)))
        terms[level] = similarity_level(a, b, c1, c2, get_num_threads(), maps[-1], *halves)
        a, b = halves
    terms[-1] = maps[-1].mean()
    return np.prod(terms**weights), maps


@finite
def describe_counts(counts, weights, logs, both, out):
    """The weights are each pair's sum, sum of squares, squared difference and closeness."""
    levels, total, entropy = len(counts), 0.0, 0.0
    for i in range(levels):
        for j in range(levels):
            count = counts[i, j] + counts[j, i]
            both[u64(i * levels + j)], total, entropy = count, total + count, entropy + logs[count]
    mean, square = 0.5 * dot(both, weights[0]) / total, 0.5 * dot(both, weights[1]) / total
    contrast = dot(both, weights[2]) / total
    out[0], out[1], out[2] = dot(both, both) / total**2, contrast, dot(both, weights[3]) / total
    out[3], out[4] = 1 - 0.5 * contrast / (square - mean * mean), math.log2(total) - entropy / total


@finite
def texture_row(band, levels, weights, logs, out):
    """One pass counts all four directions. Beyond the tile's edge lies a spare level, which is never read."""
    tile, both, stride = len(band), np.empty(levels * levels), u64(levels + 1)
    grey, counts = np.full((tile + 1, tile + 2), levels, u8), np.empty((levels, 4, levels + 1), u32)
    flat = counts.reshape(-1)
    for t in range(len(out)):
        for y in range(tile):
            pixels = band[y, t * tile :]
            for x in range(tile):
                grey[y, x + 1] = u16(pixels[x] * levels) >> 8
        flat[:] = 0
        for y in range(tile):
            here, below = grey[y], grey[y + 1]
            for x in range(tile):
                at = u64(4) * stride * here[x + 1]
                flat[at + here[x + 2]] += 1
                flat[at + stride + below[x + 2]] += 1
                flat[at + u64(2) * stride + below[x + 1]] += 1
                flat[at + u64(3) * stride + below[x]] += 1
        for direction in range(4):
            describe_counts(counts[:, direction], weights, logs, both, out[t, direction])


@threaded
def texture_rows(image, tile, levels, weights, logs, out):
    for row in prange(len(out)):
        texture_row(image[i64(row) * tile :][:tile], levels, weights, logs, out[row])


def haralick_texture(image, tile=32, levels=16):
    """Counts are small integers, so a table holds their logarithms."""
    (i, j), counts = np.indices((levels, levels)).reshape(2, -1), np.arange(2 * tile * tile)
    weights = np.array([i + j, i * i + j * j, (i - j) ** 2, 1 / (1 + (i - j) ** 2)])
    out = np.empty((image.shape[0] // tile, image.shape[1] // tile, 4, 5))
    texture_rows(image, tile, levels, weights, counts * np.log2(np.maximum(counts, 1)), out)
    return out


PIXELS = 256  # At a time. Their Gaussians stay in the first cache through the whole video.


@inlined
def gaussian(model, j, k):
    return model[j + 3 * k * PIXELS], model[j + (3 * k + 1) * PIXELS], model[j + (3 * k + 2) * PIXELS]


@inlined
def revise(model, j, k, matched, replaced, grey, rate, rho, scale):
    weight, mean, variance = gaussian(model, j, k)
    offset, step = grey - mean, rho if matched else 0.0
    weight, variance = (1 - rate) * weight + (rate if matched else 0.0), variance + step * (offset**2 - variance)
    model[j + 3 * k * PIXELS] = scale * (0.05 if replaced else weight)
    model[j + (3 * k + 1) * PIXELS] = grey if replaced else mean + step * offset
    model[j + (3 * k + 2) * PIXELS] = 225.0 if replaced else max(variance, 15.0)


@finite
def watch_frame(frame, model, rate, background_share, moving):
    """Has no branches. The weights sum to one after a match, so one division serves the match or the replacement."""
    for j in range(len(frame)):
        grey = np.float64(frame[j])
        (wa, ma, va), (wb, mb, vb), (wc, mc, vc) = gaussian(model, j, 0), gaussian(model, j, 1), gaussian(model, j, 2)
        a = wa if (grey - ma) ** 2 < 6.25 * va else -1.0
        b = wb if (grey - mb) ** 2 < 6.25 * vb else -1.0
        c = wc if (grey - mc) ** 2 < 6.25 * vc else -1.0
        own, least = max(a, b, c), min(wa, wb, wc)
        lost, heavier = own < 0, (wa if wa > own else 0.0) + (wb if wb > own else 0.0) + (wc if wc > own else 0.0)
        moving[j] = lost | (heavier > background_share)
        over = 1 / ((1 - rate) * (1 - least) + 0.05 if lost else (1 - rate) * own + rate)
        rho, scale, found = rate * over, over if lost else 1.0, own >= 0
        revise(model, j, 0, found & (a == own), lost & (wa == least), grey, rate, rho, scale)
        revise(model, j, 1, found & (a < own) & (b == own), lost & (wa > least) & (wb == least), grey, rate, rho, scale)
        revise(model, j, 2, (a < own) & (b < own), lost & (wa > least) & (wb > least), grey, rate, rho, scale)


@finite
def watch_pixels(video, lo, hi, rate, background_share, moving, scene):
    model = np.zeros((3, 3, PIXELS))
    model[0, 0], model[0, 1, : hi - lo], model[:, 2] = 1.0, video[0, lo:hi], 225.0
    for t in range(len(video)):
        watch_frame(video[t, lo:hi], model.reshape(-1), rate, background_share, moving[t, lo:hi])
    for j in range(hi - lo):
        k = 1 if model[1, 0, j] > model[0, 0, j] else 0
        scene[lo + j] = model[2 if model[2, 0, j] > model[k, 0, j] else k, 1, j]


@threaded
def watch_all_pixels(video, rate, background_share, moving, scene):
    for block in prange(-(-len(scene) // PIXELS)):
        lo = i64(block) * PIXELS
        watch_pixels(video, lo, min(lo + PIXELS, len(scene)), rate, background_share, moving, scene)


def subtract_background(video, rate=0.03, background_share=0.7):
    moving, scene, frames = np.empty(video.shape, bool), np.empty(video.shape[1:]), len(video)
    watch_all_pixels(video.reshape(frames, -1), rate, background_share, moving.reshape(frames, -1), scene.ravel())
    return moving, scene


@threaded
def sobel(p, gx, gy):
    """In integers. Returns the largest squared gradient."""
    tops = np.empty(len(gx), i32)
    for y in prange(len(gx)):
        a, b, c, across, down, top = p[y], p[y + 1], p[y + 2], gx[y], gy[y], i32(0)
        for x in range(len(across)):
            rising, falling = i32(c[x + 2]) - i32(a[x]), i32(a[x + 2]) - i32(c[x])
            u = i32(rising + falling + 2 * (i32(b[x + 2]) - i32(b[x])))
            v = i32(rising - falling + 2 * (i32(c[x + 1]) - i32(a[x + 1])))
            across[x], down[x], top = u, v, max(top, i32(u * u + v * v))
        tops[y] = top
    return tops.max()


@threaded
def list_edges(gx, gy, least, columns, edges, counts):
    """For each row, the columns of its strong edges, and their directions and strengths."""
    for y in prange(len(gx)):
        across, down, places, count = gx[y], gy[y], columns[y], u64(0)
        for x in range(len(across)):
            places[count] = x
            count += u64(i64(across[x]) ** 2 + i64(down[x]) ** 2 > least)
        n = counts[y] = i64(count)
        u, v, strength = edges[y, :n], edges[y, n : 2 * n], edges[y, 2 * n : 3 * n]
        for k in range(n):
            u[k], v[k] = across[places[k]], down[places[k]]
        for k in range(n):
            size = math.sqrt(u[k] * u[k] + v[k] * v[k])
            u[k], v[k], strength[k] = u[k] / size, v[k] / size, size


@inlined
def add_taps(out, gain, a, b, other_gain, c, d):
    for x in range(len(out)):
        out[x] += gain * (a[x] + b[x]) + other_gain * (c[x] + d[x])


@finite
def vote_band(columns, edges, counts, radius, taps, gain, saturation, lo, hi, symmetry):
    """Rows stream through: one votes, an earlier one is complete and is blurred across, and a third is blurred down."""
    (height, width), reach = symmetry.shape, len(taps) // 2
    stride, rows = width + 2 * radius, 1 << math.frexp(2 * radius + 1.0)[1]
    tally, blurred = np.zeros(2 * rows * stride), np.zeros((len(taps), width))
    F, ahead, behind = np.zeros(width + 2 * reach), np.empty(width, u32), np.empty(width, u32)
    sides = np.zeros(reach + 2)
    sides[: reach + 1] = taps[reach:]
    sides[0] /= 2
    for y in range(lo - reach - radius, hi + reach + radius):
        if 0 <= y < height:
            n, places = counts[y], columns[y]
            u, v, strength = edges[y, :n], edges[y, n : 2 * n], edges[y, 2 * n : 3 * n]
            for k in range(n):
                dx, dy, x = i32(np.rint(radius * u[k])), i32(np.rint(radius * v[k])), i32(places[k] + radius)
                ahead[k] = 2 * (((y + dy) & (rows - 1)) * stride + x + dx)
                behind[k] = 2 * (((y - dy) & (rows - 1)) * stride + x - dx)
            for k in range(n):
                a, b, size = u64(ahead[k]), u64(behind[k]), strength[k]
                tally[a], tally[a + u64(1)] = tally[a] + 1, tally[a + u64(1)] + size
                tally[b], tally[b + u64(1)] = tally[b] - 1, tally[b + u64(1)] - size
        done = y - radius
        start, across = 2 * (done & (rows - 1)) * stride, blurred[done % len(taps)]
        across[:] = 0
        if max(lo - reach, 0) <= done < height:
            cells, middle = tally[start + 2 * radius :], F[reach:]
            for x in range(width):
                middle[x] = cells[2 * x + 1] * min(abs(cells[2 * x]), saturation) ** 2
            for k in range(0, reach + 1, 2):
                m = min(k + 1, reach)
                add_taps(across, sides[k], F[reach - k :], F[reach + k :], sides[k + 1], F[reach - m :], F[reach + m :])
        tally[start : start + 2 * stride] = 0
        row, size = done - reach, len(taps)
        if row >= lo:
            for k in range(0, reach + 1, 2):
                a, b = blurred[(row - k) % size], blurred[(row + k) % size]
                c, d = blurred[(row - k - 1) % size], blurred[(row + k + 1) % size]
                add_taps(symmetry[row], gain * sides[k], a, b, gain * sides[k + 1], c, d)


@threaded
def vote(columns, edges, counts, radius, taps, gain, saturation, parts, symmetry):
    for part in prange(parts):
        lo, hi = share(part, parts, len(symmetry))
        vote_band(columns, edges, counts, radius, taps, gain, saturation, lo, hi, symmetry)


def radial_symmetry(image, radii, least_share=0.07, saturation=9.9):
    (height, width), (gx, gy), symmetry = image.shape, np.empty((2, *image.shape), np.int16), np.zeros(image.shape)
    edges = np.empty(image.shape, u32), np.empty((height, 3 * width)), np.empty(height, int)
    list_edges(gx, gy, int(least_share**2 * sobel(np.pad(image, 1, mode="edge"), gx, gy)), *edges)
    for radius in radii:
        gain = radius / (len(radii) * saturation**3)
        vote(*edges, radius, bell(radius / 4), gain, saturation, get_num_threads(), symmetry)
    return symmetry


@serial
def halve(image, out):
    for i in range(len(out)):
        a, b = image[2 * i], image[2 * i + 1]
        for j in range(out.shape[1]):
            out[i, j] = (f32(a[2 * j]) + f32(a[2 * j + 1]) + f32(b[2 * j]) + f32(b[2 * j + 1])) * f32(0.25)


@serial
def differentiate(image, gy, gx):
    height, width = image.shape
    for i in range(height):
        above, row, below = image[max(i - 1, 0)], image[i], image[min(i + 1, height - 1)]
        gain, across = f32(0.5 if 0 < i < height - 1 else 1), gx[i]
        for j in range(width):
            gy[i, j] = gain * (f32(below[j]) - f32(above[j]))
        for j in range(width - 2):
            across[j + 1] = f32(0.5) * (f32(row[j + 2]) - f32(row[j]))
        across[0], across[-1] = f32(row[1]) - f32(row[0]), f32(row[-1]) - f32(row[-2])


SIDE = 16  # Of the pixels under a window.


@finite
def sample_window(image, y, x, patch, out):
    """The samples of a window share their weights. Its rows lie end to end, each with one idle place."""
    (height, width), i, j = image.shape, math.floor(y), math.floor(x)
    b, a, side = y - i, x - j, len(patch) // SIDE
    if 0 <= i <= height - SIDE and 0 <= j <= width - SIDE:
        for r in range(SIDE):
            for k in range(side):
                patch[r * SIDE + k] = image[u64(i + r), u64(j + k)]
    else:
        for r in range(SIDE):
            for k in range(side):
                patch[r * SIDE + k] = image[min(max(i + r, 0), height - 1), min(max(j + k, 0), width - 1)]
    for k in range(len(out)):
        upper, lower = (1 - a) * patch[k] + a * patch[k + 1], (1 - a) * patch[k + SIDE] + a * patch[k + SIDE + 1]
        out[k] = (1 - b) * upper + b * lower


@finite
def refine_points(old, new, slopes, corners, iterations, ridge, motion, mismatch):
    n, patch = SIDE * (SIDE - 1), np.zeros(SIDE * SIDE + 1)
    template, gy, gx, moved, down, across = np.empty(n), np.empty(n), np.empty(n), np.empty(n), slopes[0], slopes[1]
    for point in range(len(corners)):
        y, x, v, u = corners[point, 0], corners[point, 1], 2 * motion[point, 0], 2 * motion[point, 1]
        sample_window(old, y, x, patch, template)
        sample_window(down, y, x, patch, gy)
        sample_window(across, y, x, patch, gx)
        for k in range(SIDE - 1, n, SIDE):
            gy[k] = gx[k] = 0
        yy, xy, xx, total = ridge, 0.0, ridge, 0.0
        for k in range(len(gy)):
            yy, xy, xx = yy + gy[k] * gy[k], xy + gx[k] * gy[k], xx + gx[k] * gx[k]
        for _ in range(iterations):
            sample_window(new, y + v, x + u, patch, moved)
            by = bx = 0.0
            for k in range(len(gy)):
                by, bx = by + (template[k] - moved[k]) * gy[k], bx + (template[k] - moved[k]) * gx[k]
            v, u = v + (xx * by - xy * bx) / (xx * yy - xy * xy), u + (yy * bx - xy * by) / (xx * yy - xy * xy)
        for k in range(len(gy)):
            total += abs(template[k] - moved[k]) * (k % SIDE != SIDE - 1)
        motion[point, 0], motion[point, 1], mismatch[point] = v, u, total / (SIDE - 1) ** 2


@threaded
def refine(old, new, slopes, corners, iterations, ridge, parts, motion, mismatch):
    for part in prange(parts):
        lo, hi = share(part, parts, len(corners))
        refine_points(old, new, slopes, corners[lo:hi], iterations, ridge, motion[lo:hi], mismatch[lo:hi])


def track_features(first, second, points, levels=3, radius=7, iterations=4, ridge=10.0):
    """Windows are fifteen pixels wide. Single precision holds the pyramid and its slopes exactly."""
    pyramid, motion, mismatch = [(first, second)], np.zeros_like(points), np.empty(len(points))
    for level in range(1, levels):
        pyramid.append(np.empty((2, first.shape[0] >> level, first.shape[1] >> level), f32))
        for image, half in zip(*pyramid[-2:]):
            halve(image, half)
    for level, (old, new) in reversed(list(enumerate(pyramid))):
        slopes, corners = np.empty((2, *old.shape), f32), (points + 0.5) / 2**level - 0.5 - radius
        differentiate(old, *slopes)
        refine(old, new, slopes, corners, iterations, ridge, get_num_threads(), motion, mismatch)
    return motion, mismatch


@finite
def blur_rows(image, taps, gain, lo, hi, out):
    """`taps` run outwards from the centre, and are taken two pairs at a time."""
    (height, width), radius = image.shape, len(taps) - 1
    padded = np.empty(width + 2 * radius)
    line = padded[radius : radius + width]
    for i in range(lo, hi):
        own, row, centre = image[i], out[i], taps[0] * gain
        for j in range(width):
            line[j] = taps[0] * own[j]
        for k in range(1, radius, 2):
            a, b, near, far = image[max(i - k, 0)], image[min(i + k, height - 1)], taps[k], taps[k + 1]
            c, d = image[max(i - k - 1, 0)], image[min(i + k + 1, height - 1)]
            for j in range(width):
                line[j] += near * (np.float64(a[j]) + b[j]) + far * (np.float64(c[j]) + d[j])
        padded[:radius], padded[radius + width :] = line[0], line[-1]
        for j in range(width):
            row[j] = centre * line[j]
        for k in range(1, radius, 2):
            left, right, near, far = padded[radius - k - 1 :], padded[radius + k :], taps[k] * gain, taps[k + 1] * gain
            for j in range(width):
                row[j] += near * (left[j + 1] + right[j]) + far * (left[j] + right[j + 1])


@threaded
def blur(image, taps, gain, parts, out):
    for part in prange(parts):
        lo, hi = share(part, parts, len(image))
        blur_rows(image, taps, gain, lo, hi, out)


@inlined
def difference(G, k, i, j):
    return G[u64(k + 1), u64(i), u64(j)] - G[u64(k), u64(i), u64(j)]


@finite
def mark_extrema(G, k, lo, hi, contrast, marks):
    """Vectors find the extrema within a plane, and only those are compared with the planes on either side."""
    width = G.shape[2]
    ring, flags, places = np.empty((3, width)), np.zeros(-(-width // 8) * 8, u8), np.empty(width + 8, i64)
    for i in range(lo - 2, hi):
        a, b, c = ring[(i - 1) % 3], ring[i % 3], ring[(i + 1) % 3]
        for j in range(width):
            c[j] = difference(G, k, i + 1, j)
        if i >= lo:
            for j in range(width - 2):
                own, about = b[j + 1], (a[j], a[j + 1], a[j + 2], b[j], b[j + 2], c[j], c[j + 1], c[j + 2])
                flags[j + 1] = ((own >= max(about)) | (own <= min(about))) & (abs(own) > contrast)
            for j in places[: flagged(flags, places)]:
                top = bottom = b[j]
                for plane in range(k - 1, k + 2):
                    for y in range(i - 1, i + 2):
                        for x in range(j - 1, j + 2):
                            value = difference(G, plane, y, x)
                            top, bottom = max(top, value), min(bottom, value)
                marks[i, j] = top == b[j] or bottom == b[j]


@threaded
def all_extrema(G, contrast, parts, marks):
    for part in prange(parts):
        lo, hi = share(part, parts, G.shape[1] - 2)
        for k in range(len(marks)):
            mark_extrema(G, k + 1, lo + 1, hi + 1, contrast, marks[k])


@finite
def refine_extrema(G, places, sigma, edge, zoom):
    (planes, height, width), found, count = G.shape, np.empty((len(places), 4)), 0
    for place in places:
        k, i, j = place // (height * width) + 1, place // width % height, place % width
        own = difference(G, k, i, j)
        ahead = difference(G, k + 1, i, j), difference(G, k, i + 1, j), difference(G, k, i, j + 1)
        behind = difference(G, k - 1, i, j), difference(G, k, i - 1, j), difference(G, k, i, j - 1)
        gs, gy, gx = (ahead[0] - behind[0]) / 2, (ahead[1] - behind[1]) / 2, (ahead[2] - behind[2]) / 2
        ss, yy, xx = ahead[0] + behind[0] - 2 * own, ahead[1] + behind[1] - 2 * own, ahead[2] + behind[2] - 2 * own
        twist = difference(G, k, i + 1, j + 1) - difference(G, k, i + 1, j - 1)
        twist -= difference(G, k, i - 1, j + 1) - difference(G, k, i - 1, j - 1)
        if edge * (yy + xx) ** 2 < (edge + 1) ** 2 * (yy * xx - twist**2 / 16):
            size, peak = sigma * 2 ** ((k - gs / ss) / (planes - 3)), own - (gs**2 / ss + gy**2 / yy + gx**2 / xx) / 2
            found[count] = (i - gy / yy) * zoom, (j - gx / xx) * zoom, size * zoom, peak
            count += 1
    return found[:count]


def scale_space_keypoints(image, octaves=3, scales=3, sigma=1.6, contrast=0.01, edge=10.0):
    increments, parts, found = sigma * np.sqrt(np.diff(4 ** (np.arange(scales + 3) / scales))), get_num_threads(), []
    taps = [np.append(t[len(t) // 2 :], [0] * (len(t) // 2 % 2)) for t in map(blur_taps, (sigma, *increments))]
    G = np.empty((scales + 3, *image.shape))
    blur(image, taps[0], 1 / 255, parts, G[0])
    for octave in range(octaves):
        if octave:
            base = G[scales, ::2, ::2]
            G = G.ravel()[: len(G) * base.size].reshape(-1, *base.shape)
            G[0] = base
        for k in range(1, len(G)):
            blur(G[k - 1], taps[k], 1.0, parts, G[k])
        marks = np.zeros((scales, *G.shape[1:]), bool)
        all_extrema(G, contrast, parts, marks)
        found.append(refine_extrema(G, np.flatnonzero(marks), sigma, edge, 2.0**octave))
    return np.concatenate(found)


REACH = 3
BAND = 48  # Rows that go through all the frames together.


@serial
def measure_band(picture, lo, grey, laplacian, columns, focus):
    """Every sum fits in sixteen bits. The band is one flat run, with the rim in each row."""
    height, width, rim = len(picture), picture.shape[1] // 3, REACH + 1
    w = width + 2 * rim
    for i in range(len(focus) // w + 2 * rim):
        row, out = picture[min(max(lo + i - rim, 0), height - 1)], grey[i * w + rim :]
        for j in range(width):
            out[j] = u16(77 * row[3 * j] + 150 * row[3 * j + 1] + 29 * row[3 * j + 2]) >> 8
        grey[i * w : i * w + rim], out[width : width + rim] = out[0], out[width - 1]
    north, west, own, east, south = grey[1:], grey[w:], grey[w + 1 :], grey[w + 2 :], grey[2 * w + 1 :]
    for k in range(len(focus) + 2 * REACH * w - 2):
        down, across = i16(2 * own[k] - north[k] - south[k]), i16(2 * own[k] - west[k] - east[k])
        laplacian[k] = max(down, i16(-down)) + max(across, i16(-across))
    for k in range(u64(len(focus))):
        total = u16(0)
        for i in range(2 * REACH + 1):
            total = u16(total + laplacian[k + u64(i * w)])
        columns[k] = total
    for k in range(len(focus)):
        total = u16(0)
        for j in range(2 * REACH + 1):
            total = u16(total + columns[k + j])
        focus[k] = total


@finite
def focus_rows(stack, first, last, depth, sharp):
    frames, width = len(stack), stack.shape[2] // 3
    w, ratios = width + 2 * REACH + 2, np.empty((2, width))
    work, focus = np.zeros((4, (BAND + 2 * REACH + 2) * w), u16), np.empty((frames, BAND * w), u16)
    for lo in range(first, last, BAND):
        rows, keys = min(BAND, last - lo), np.zeros(BAND * w, u32)
        for frame in range(frames):
            values = focus[frame, : rows * w]
            measure_band(stack[frame], lo, work[0], work[1], work[2], values)
            for k in range(len(values)):
                keys[k] = max(keys[k], u32(values[k] << 8 | 255 - frame))
        for i in range(rows):
            marks, out, y = keys[i * w :], depth[lo + i, 1:], u64(lo + i)
            for j in range(width):
                best, at = u64(255 - (marks[j] & 255)), u64(i * w + j)
                step = u64(0 < best < frames - 1)
                ratios[0, j], ratios[1, j] = focus[best - step, at], focus[best + step, at]
                for c in range(3):
                    sharp[y, 3 * j + c] = stack[best, y, 3 * j + c]
            for j in range(width):
                inverse = 1 / (1.0 + i32(marks[j] >> 8))
                before, after = logarithm((1 + ratios[0, j]) * inverse), logarithm((1 + ratios[1, j]) * inverse)
                out[j] = i32(255 - (marks[j] & 255)) + 0.5 * (after - before) / (1e-9 - before - after)
            depth[y, 0], out[width] = out[0], out[width - 1]


@inlined
def middle(a, b, c):
    return max(min(a, b), min(max(a, b), c))


@finite
def median_rows(depth, lo, hi, smooth):
    low, mid, high = np.empty(depth.shape[1]), np.empty(depth.shape[1]), np.empty(depth.shape[1])
    for i in range(lo, hi):
        a, b, c, out = depth[max(i - 1, 0)], depth[i], depth[min(i + 1, len(depth) - 1)], smooth[i]
        for j in range(len(b)):
            low[j], mid[j], high[j] = min(a[j], b[j], c[j]), middle(a[j], b[j], c[j]), max(a[j], b[j], c[j])
        for j in range(len(out)):
            floor, ceiling = max(low[j], low[j + 1], low[j + 2]), min(high[j], high[j + 1], high[j + 2])
            out[j] = middle(floor, middle(mid[j], mid[j + 1], mid[j + 2]), ceiling)


@threaded
def focus_all(stack, parts, depth, sharp):
    for part in prange(parts):
        lo, hi = share(part, parts, len(depth))
        focus_rows(stack, lo, hi, depth, sharp)


@threaded
def median_all(depth, parts, smooth):
    for part in prange(parts):
        lo, hi = share(part, parts, len(depth))
        median_rows(depth, lo, hi, smooth)


def shape_from_focus(stack, radius=3):
    """For the usual radius, and up to 256 frames."""
    frames, height, width, _ = stack.shape
    depth, smooth, sharp = np.empty((height, width + 2)), np.empty((height, width)), np.empty((height, 3 * width), u8)
    focus_all(stack.reshape(frames, height, -1), get_num_threads(), depth, sharp)
    median_all(depth, get_num_threads(), smooth)
    return smooth, sharp.reshape(height, width, 3)


STROKE, WINDOW = 5, 7


@inlined
def repeat_edges(line, radius, width):
    for k in range(radius):
        line[k], line[radius + width + k] = line[radius], line[radius + width - 1]


def square_extreme(pick):
    @leaf
    def filter_row(image, y, line, out):
        height, width = image.shape
        inner = line[STROKE:]
        for x in range(width):
            top = image[max(y - STROKE, 0), x]
            for k in range(1 - STROKE, STROKE + 1):
                top = pick(top, image[u64(min(max(y + k, 0), height - 1)), x])
            inner[x] = top
        repeat_edges(line, STROKE, width)
        for x in range(width):
            top = line[x]
            for k in range(1, 2 * STROKE + 1):
                top = pick(top, line[x + k])
            out[x] = top

    return filter_row


dilate_row, erode_row = square_extreme(max), square_extreme(min)


@leaf
def divide_row(page, paper, out):
    for x in range(len(page)):
        out[x] = i32((f32(page[x]) * f32(255) + f32(0.5)) / f32(max(paper[x], u8(1))))


@leaf
def window_sums(line, width, threes, out):
    repeat_edges(line, WINDOW, width)
    for x in range(width + 12):
        threes[x] = line[x] + line[x + 1] + line[x + 2]
    for x in range(width):
        out[x] = threes[x] + threes[x + 3] + threes[x + 6] + threes[x + 9] + threes[x + 12]


@leaf
def threshold_rows(flat, lo, hi, bias, work, dark):
    """Both sides of the comparison are squared, which saves the root."""
    (height, width), area = flat.shape, (2 * WINDOW + 1) ** 2
    down, down_squares, sums, squares = work[0, WINDOW:], work[1, WINDOW:], work[2], work[3]
    for y in range(lo - WINDOW - 1, lo + WINDOW):
        row = flat[min(max(y, 0), height - 1)]
        for x in range(width):
            down[x] += row[x]
            down_squares[x] += i32(row[x]) * i32(row[x])
    for y in range(lo, hi):
        new, old, row, out = flat[min(y + WINDOW, height - 1)], flat[max(y - WINDOW - 1, 0)], flat[y], dark[y]
        for x in range(width):
            a, b = i32(new[x]), i32(old[x])
            down[x] += a - b
            down_squares[x] += (a - b) * (a + b)
        window_sums(work[0], width, work[4], sums)
        window_sums(work[1], width, work[4], squares)
        for x in range(width):
            total = np.float64(sums[x])
            excess, slope = row[x] - total * ((1 - bias) / area), total * (bias / 128 / area**2)
            out[x] = excess * abs(excess) < slope * slope * (area * np.float64(squares[x]) - total * total)


@leaf
def despeckle_row(dark, y, line, out):
    height, width = dark.shape
    up, mid, down, inner, count = dark[max(y - 1, 0)], dark[y], dark[min(y + 1, height - 1)], line[1:], i32(0)
    for x in range(width):
        inner[x] = up[x] + mid[x] + down[x]
    repeat_edges(line, 1, width)
    for x in range(width):
        out[x] = u8(line[x] + line[x + 1] + line[x + 2] + u8(4) * mid[x]) > u8(6)
    for x in range(width):
        count = i32(count + out[x])
    return count


@threaded
def binarise_bands(page, bias, scratch, flat, ink, parts):
    height, width = page.shape
    lines, counts = np.empty((parts, 2, width + 128), u8), np.empty(height, i64)
    for part in prange(parts):
        for y in range(*share(part, parts, height)):
            dilate_row(page, y, lines[part, 0], scratch[y])
    for part in prange(parts):
        for y in range(*share(part, parts, height)):
            erode_row(scratch, y, lines[part, 0], lines[part, 1])
            divide_row(page[y], lines[part, 1], flat[y])
    for part in prange(parts):
        lo, hi = share(part, parts, height)
        threshold_rows(flat, lo, hi, bias, np.zeros((5, width + 2 * WINDOW), i32), scratch)
    for part in prange(parts):
        for y in range(*share(part, parts, height)):
            counts[y] = despeckle_row(scratch, y, lines[part, 0], ink[y])
    return counts


def binarise_manuscript(page, stroke=5, window=7, bias=0.23):
    if (stroke, window) != (STROKE, WINDOW):
        raise ValueError("expected radii of five and seven")
    scratch, flat, ink = np.empty((3, *page.shape), u8)
    return flat, ink.view(bool), binarise_bands(page, bias, scratch, flat, ink, get_num_threads())


@finite
def colour_steps(a, b, table, steps, out):
    """The feedback between two runs of pixels. It depends only on the sum of their whole differences."""
    for x in range(len(out)):
        total = 0
        for c in range(3):
            total += abs(i32(i32(a[3 * x + c]) - i32(b[3 * x + c])))
        steps[x] = total
    for x in range(len(out)):
        out[x] = table[steps[x]]


@finite
def square(row):
    for x in range(len(row)):
        row[x] *= row[x]


@ordered
def blend_pixel(row, x, a, r, g, b):
    """Only one multiply-add waits for the pixel before."""
    i, j, k, keep = u64(3) * x, u64(3) * x + u64(1), u64(3) * x + u64(2), f32(1) - a
    r, g, b = a * r + keep * row[i], a * g + keep * row[j], a * b + keep * row[k]
    row[i], row[j], row[k] = r, g, b
    return r, g, b


@ordered
def smooth_two_rows(first, second, first_feedback, second_feedback):
    """Two at once hide the latency of the recurrence."""
    n = len(first_feedback)
    r, g, b, s, h, c = first[0], first[1], first[2], second[0], second[1], second[2]
    for x in range(n):
        r, g, b = blend_pixel(first, u64(x + 1), first_feedback[x], r, g, b)
        s, h, c = blend_pixel(second, u64(x + 1), second_feedback[x], s, h, c)
    for back in range(n):
        at = u64(n - 1 - back)
        r, g, b = blend_pixel(first, at, first_feedback[at], r, g, b)
        s, h, c = blend_pixel(second, at, second_feedback[at], s, h, c)


@finite
def blend_with_row(base, y, other, down, link, lo, hi):
    for x in range(u64(lo), u64(hi)):
        a = down[u64(link), x]
        for c in range(3):
            at = u64(3) * x + u64(c)
            base[u64(y), at] += a * (base[u64(other), at] - base[u64(y), at])


@finite
def to_unit(pixels, row):
    for j in range(len(row)):
        row[j] = f32(pixels[j]) * f32(1 / 255)


@finite
def raise_detail(pixels, row, boost, out):
    for j in range(len(row)):
        out[j] = min(max(row[j] + boost * (f32(pixels[j]) * f32(1 / 255) - row[j]), f32(0)), f32(1))


@threaded
def recursive_passes(photo, table, base, detail, across, down, passes, boost, parts):
    height, width = len(photo), down.shape[1]
    for k in range(passes):
        for part in prange(parts):
            first, last = share(part, parts, (height + 1) // 2)
            steps = np.empty(width, np.uint16)
            for pair in range(first, last):
                for y in range(2 * pair, min(2 * pair + 2, height)):
                    if k == 0:
                        to_unit(photo[y], base[y])
                        colour_steps(photo[y], photo[y, 3:], table, steps, across[y])
                        colour_steps(photo[y], photo[min(y + 1, height - 1)], table, steps, down[y])
                    else:  # Each pass halves sigma.
                        square(across[y])
                        square(down[y])
                smooth_two_rows(base[2 * pair], base[2 * pair + 1], across[2 * pair], across[2 * pair + 1])
        for part in prange(parts):
            lo, hi = share(part, parts, width)
            for y in range(1, height):
                blend_with_row(base, y, y - 1, down, y - 1, lo, hi)
            for y in range(height - 1, -1, -1):
                if y < height - 1:
                    blend_with_row(base, y, y + 1, down, y, lo, hi)
                if k == passes - 1:
                    raise_detail(photo[y, 3 * lo : 3 * hi], base[y, 3 * lo : 3 * hi], boost, detail[y, 3 * lo : 3 * hi])


def domain_transform(photo, sigma_space=20.0, sigma_range=0.4, passes=3, boost=2.5):
    height, width, channels = photo.shape
    if channels != 3:
        raise ValueError("expected three channels")
    sigma = sigma_space * math.sqrt(3) * 2 ** (passes - 1) / math.sqrt(4**passes - 1)
    table = np.exp(-math.sqrt(2) / sigma * (1 + sigma_space / sigma_range * np.arange(766) / 255)).astype(f32)
    base, detail = np.empty((2, height + 1, 3 * width), f32)  # A spare row completes the last pair.
    across, down = np.empty((height + 1, width - 1), f32), np.empty((height, width), f32)
    base[-1] = across[-1] = 0
    recursive_passes(
        photo.reshape(height, -1), table, base, detail, across, down, passes, f32(boost), get_num_threads()
    )
    return base[:-1].reshape(photo.shape), detail[:-1].reshape(photo.shape)


@leaf
def pull_of_line(line, y, softness, total, x0, y0, x1, y1):
    px, py, dx, dy, length = line[0, 0], line[0, 1], line[0, 2], line[0, 3], line[0, 4]
    ax, ay, adx, ady, anx, any_ = line[1, 0], line[1, 1], line[1, 2], line[1, 3], line[1, 5], line[1, 6]
    bx, by, bdx, bdy, bnx, bny = line[2, 0], line[2, 1], line[2, 2], line[2, 3], line[2, 5], line[2, 6]
    tx, ty, by_length = dx / length, dy / length, 1 / length
    for j in range(len(total)):
        along, across = ((j - px) * tx + (y - py) * ty) * by_length, (y - py) * tx - (j - px) * ty
        beyond = (along - min(max(along, 0.0), 1.0)) * length
        weight = length / (softness + math.sqrt(across * across + beyond * beyond)) ** 2
        total[j] += weight
        x0[j] += weight * (ax + along * adx - across * any_)
        y0[j] += weight * (ay + along * ady + across * anx)
        x1[j] += weight * (bx + along * bdx - across * bny)
        y1[j] += weight * (by + along * bdy + across * bnx)


@leaf
def locate_pixels(xs, ys, total, height, width, places):
    """Leaves the fractions in `xs` and `ys`."""
    for k in range(len(total)):
        scale = 1 / total[k]
        x, y = min(max(xs[k] * scale, 0.0), width - 1.0), min(max(ys[k] * scale, 0.0), height - 1.0)
        j, i = min(i64(x), width - 2), min(i64(y), height - 2)
        xs[k], ys[k], places[k] = x - j, y - i, i * width + j


@unrolled
def blend_corners(picture, at, right, down, fx, fy):
    a, b = float(picture[at]), float(picture[at + right])
    c, d = float(picture[at + down]), float(picture[at + down + right])
    top, bottom = a + fx * (b - a), c + fx * (d - c)
    return top + fy * (bottom - top)


@leaf
def dissolve_row(first, second, sums, places, t, colours, out):
    """The length of the tuple `colours` fixes the number of channels when this is compiled."""
    right, width = u64(len(colours)), places.shape[1]
    down = right * u64(width)
    for j in range(width):
        p, q, x0, y0, x1, y1 = (
            right * places[0, j],
            right * places[1, j],
            sums[1, j],
            sums[2, j],
            sums[3, j],
            sums[4, j],
        )
        for c in range(len(colours)):
            a = blend_corners(first, p + u64(c), right, down, x0, y0)
            out[len(colours) * j + c] = a + t * (blend_corners(second, q + u64(c), right, down, x1, y1) - a)


@threaded
def morph_rows(first, second, lines, t, softness, colours, width, out, parts):
    height = len(out)
    for part in prange(parts):
        sums, places = aligned_empty((5, (width + 7) // 8 * 8)), np.empty((2, width), u64)
        lo, hi = share(part, parts, height)
        for y in range(lo, hi):
            sums[:] = 0
            for k in range(len(lines)):
                pull_of_line(lines[k], y, softness, sums[0], sums[1], sums[2], sums[3], sums[4])
            for k in range(2):
                locate_pixels(sums[1 + 2 * k], sums[2 + 2 * k], sums[0, :width], height, width, places[k])
            dissolve_row(first, second, sums, places, t, colours, out[y])


def field_morphing(first, second, first_lines, second_lines, t=0.4, softness=2.0):
    height, width, channels = first.shape
    ends = np.stack([(1 - t) * first_lines + t * second_lines, first_lines, second_lines], axis=1)
    span = ends[:, :, 1] - ends[:, :, 0]
    length = np.linalg.norm(span, axis=-1, keepdims=True)
    lines, out = (
        np.concatenate([ends[:, :, 0], span, length, span / length], axis=-1),
        np.empty((height, width * channels)),
    )
    morph_rows(first.ravel(), second.ravel(), lines, t, softness, (0,) * channels, width, out, get_num_threads())
    return out.reshape(first.shape)


@inlined
def reflected_index(i, n):
    period = max(2 * n - 2, 1)
    return min(i % period, -i % period)


@unrolled
def gap(a, b):
    return abs(i16(a - b))


@unrolled
def half(a, b):
    return i16(i16(a + b) >> 1)


@unrolled
def along_slope(above, below, j, slope):
    """The mismatch of two padded rows along a slope, and their mean there."""
    p, q = u64(j + 3 + slope), u64(j + 3 - slope)
    sides = i16(gap(above[p - u64(1)], below[q - u64(1)]) + gap(above[p + u64(1)], below[q + u64(1)]))
    return i16(sides + gap(above[p], below[q])), half(above[p], below[q])


@unrolled
def follow_edge(above, below, j, way, best, spatial):
    (near, first), (far, second) = along_slope(above, below, j, way), along_slope(above, below, j, 2 * way)
    better = near < best
    best, spatial = min(near, best), first if better else spatial
    better &= far < best
    return far if better else best, second if better else spatial


@leaf
def rebuild_row(before, now, after, rows, above, below, out):
    top, up, y, down, bottom = rows
    for j in range(len(out)):
        best, spatial = along_slope(above, below, j, 0)
        best, spatial = follow_edge(above, below, j, -1, i16(best - 1), spatial)
        best, spatial = follow_edge(above, below, j, 1, best, spatial)
        c, e, temporal = above[j + 3], below[j + 3], half(before[y, j], now[y, j])
        upper, lower = i16(half(before[top, j], now[top, j]) - c), i16(half(before[bottom, j], now[bottom, j]) - e)
        past, future = (
            half(gap(before[up, j], c), gap(before[down, j], e)),
            half(gap(after[up, j], c), gap(after[down, j], e)),
        )
        peak = min(i16(temporal - max(c, e)), max(upper, lower))
        trough = min(i16(min(c, e) - temporal), i16(-min(upper, lower)))
        motion = max(i16(gap(before[y, j], now[y, j]) >> 1), past, future, peak, trough)
        out[j] = min(max(spatial, i16(temporal - motion)), i16(temporal + motion))


@leaf
def pad_row(row, edges, out):
    for j in range(len(row)):
        out[j + 3] = row[j]
    for k in range(3):
        out[k], out[len(row) + 3 + k] = row[edges[k]], row[edges[k + 3]]


@leaf
def rebuild_frame(before, now, after, edges, padded, out):
    height, width = now.shape
    pad_row(now[0], edges, padded[0])
    for y in range(height):
        if y & 1:
            top, down, bottom = abs(y - 2), reflected_index(y + 1, height), reflected_index(y + 2, height)
            rows, above, below = (
                (u64(top), u64(y - 1), u64(y), u64(down), u64(bottom)),
                padded[y >> 1 & 1],
                padded[~y >> 1 & 1],
            )
            pad_row(now[down], edges, below)
            rebuild_row(before, now, after, rows, above, below, out[y])
        else:
            for j in range(width):
                out[y, j] = now[y, j]


@threaded
def rebuild_frames(video, edges, out):
    frames, _, width = video.shape
    for t in prange(frames):
        before, after = video[reflected_index(i64(t) - 1, frames)], video[reflected_index(i64(t) + 1, frames)]
        rebuild_frame(before, video[t], after, edges, np.empty((2, width + 6), i16), out[t])


def deinterlace(video):
    columns, out = np.pad(np.arange(video.shape[2]), 3, mode="reflect"), np.empty_like(video)
    rebuild_frames(video, np.r_[columns[:3], columns[-3:]], out)
    return out


@leaf
def place_drops(y, weight, pose, stretch, rows, columns, side, cells, shares):
    """The grid has a margin of two cells, which takes whatever falls outside. Returns the span of the cells."""
    (down, right, sine, cosine), centre, lowest, highest = pose, (len(weight) - 1) / 2, 2**62, 0
    for k in range(len(weight)):
        x = i32(k) - centre
        top, left = stretch[k] * (x * sine + y * cosine) + down, stretch[k] * (x * cosine - y * sine) + right
        i, j = np.floor(top), np.floor(left)
        shares[0, k], shares[1, k] = weight[k] * min((i + 1 - top) / side, 1.0), min((j + 1 - left) / side, 1.0)
        cell = i64((min(max(i, -2.0), rows) + 2) * (columns + 4) + min(max(j, -2.0), columns) + 2)
        cells[k], lowest, highest = cell, min(lowest, cell), max(highest, cell)
    return lowest, highest


@ordered
def add_drops(values, weight, cells, shares, stride, sums):
    """A cell's flux is the real part of its sum, and its coverage is the imaginary part."""
    for k in range(len(values)):
        cell, value, upper, former = u64(cells[k]), values[k], shares[0, k], shares[1, k]
        for at, tall in ((cell, upper), (cell + stride, weight[k] - upper)):
            near = tall * former
            sums[at] += complex(near * value, near)
            sums[at + u64(1)] += complex((tall - near) * value, tall - near)


@finite
def drizzle_band(lo, hi, exposures, weights, poses, rows, columns, zoom, side, distortion, sums):
    """The same row of every exposure falls on nearly the same cells. Returns the first and last rows that it meets."""
    count, height, width = exposures.shape
    stretch, shares, cells = np.empty(width), np.empty((2, width)), np.empty(width, i64)
    lowest, highest = len(sums), 0
    for i in range(lo, hi):
        y = i - (height - 1) / 2
        for j in range(width):
            stretch[j] = zoom * (1 + distortion * ((j - (width - 1) / 2) ** 2 + y * y) / (height**2 + width**2))
        for e in range(count):
            pose = poses[e, 0], poses[e, 1], poses[e, 2], poses[e, 3]
            a, b = place_drops(y, weights[e, i], pose, stretch, float(rows), float(columns), side, cells, shares)
            add_drops(exposures[e, i], weights[e, i], cells, shares, u64(columns + 4), sums)
            lowest, highest = min(lowest, a), max(highest, b)
    return lowest // (columns + 4), highest // (columns + 4) + 1


@leaf
def normalise_row(i, sums, spans, picture, coverage):
    owner, start = 0, i * (len(picture) + 4) + 2
    while owner + 1 < len(sums) and not spans[owner, 0] <= i <= spans[owner, 1]:
        owner += 1
    row = sums[owner, start:]
    for part in range(owner + 1, len(sums)):
        if spans[part, 0] <= i <= spans[part, 1]:
            other = sums[part, start:]
            for j in range(len(picture)):
                row[j] += other[j]
    for j in range(len(picture)):
        picture[j], coverage[j] = row[j].real / max(row[j].imag, 1e-3), row[j].imag


@threaded
def stack_exposures(exposures, weights, poses, zoom, side, distortion, sums, picture, coverage):
    (rows, columns), parts = picture.shape, len(sums)
    spans = np.empty((parts, 2), i64)
    for part in prange(parts):
        (lo, hi), own = share(part, parts, exposures.shape[1]), sums[part]
        first, last = drizzle_band(lo, hi, exposures, weights, poses, rows, columns, zoom, side, distortion, own)
        spans[part, 0], spans[part, 1] = first, last
    for i in prange(rows):
        normalise_row(i64(i) + 2, sums, spans, picture[i], coverage[i])


def drizzle(exposures, weights, pointings, zoom=1.5, drop=0.6, distortion=0.02):
    rows, columns, side = int(zoom * exposures.shape[1]), int(zoom * exposures.shape[2]), drop * zoom
    dy, dx, angle = pointings.T
    poses = np.c_[zoom * dy + (rows - side) / 2, zoom * dx + (columns - side) / 2, np.sin(angle), np.cos(angle)]
    sums = np.zeros((get_num_threads(), (rows + 4) * (columns + 4)), complex)
    picture, coverage = np.empty((2, rows, columns), f32)
    stack_exposures(exposures, weights, poses, zoom, side, distortion, sums, picture, coverage)
    return picture, coverage


@finite
def darker_than_block(band, block, out):
    columns = band.shape[1]
    sums, means = np.zeros(columns, np.uint32), np.empty(columns)
    for i in range(block):
        row = band[i]
        for j in range(columns):
            sums[j] += row[j]
    for lo in range(0, columns, block):
        means[lo : lo + block] = sums[lo : lo + block].sum()
    for i in range(block):
        row, target = band[i], out[i, 1:]
        for j in range(columns):
            target[j] = i32(row[j]) * float(block * block) < means[j]


@unrolled
def ring_sums(above, row, below, j):
    """The number of neighbours, and the crossing number."""
    a, b, c, d, e, f, g, h = (
        above[j + 1],
        above[j + 2],
        row[j + 2],
        below[j + 2],
        below[j + 1],
        below[j],
        row[j],
        above[j],
    )
    crossings = (~a & b) + (~b & c) + (~c & d) + (~d & e) + (~e & f) + (~f & g) + (~g & h) + (~h & a)
    return u8(a + b + c + d + e + f + g + h), u8(crossings)


@leaf
def thin_rows(lo, hi, source, target, columns, odd):
    for i in range(lo, hi):
        above, row, below, out = source[i], source[i + 1], source[i + 2], target[i + 1, 1:]
        p, q, r, s = (above[1:], row, row[2:], below[1:]) if odd else (row[2:], below[1:], above[1:], row)
        for j in range(round_up(columns, 128)):
            count, crossings = ring_sums(above, row, below, j)
            removed = (u8(count - 2) <= u8(4)) & (crossings == u8(1))
            out[j] = row[j + 1] & u8(u8(not removed) | p[j] & q[j] & (r[j] | s[j]))


@leaf
def classify_rows(lo, hi, source, kinds, skeleton, counts):
    """An ending is marked by one and a fork by two."""
    for i in range(lo, hi):
        above, row, below, out, kept = source[i], source[i + 1], source[i + 2], kinds[i], skeleton[i]
        for j in range(round_up(len(kept), 128)):
            crossings = ring_sums(above, row, below, j)[1]
            out[j] = u8(-row[j + 1]) & (u8(crossings == u8(1)) | u8(crossings >= u8(3)) << 1)
        for j in range(len(kept)):
            kept[j] = row[j + 1]
        endings = forks = i32(0)
        for j in range(round_up(len(kept), 128)):
            endings, forks = i32(endings + (out[j] & 1)), i32(forks + (out[j] >> 1))
        counts[i, 0], counts[i, 1] = endings, forks


@finite
def list_minutiae(kinds, counts, columns):
    places, filled = (np.empty((counts[:, 0].sum(), 2), i64), np.empty((counts[:, 1].sum(), 2), i64)), np.zeros(2, i64)
    for i in range(len(counts)):
        if counts[i, 0] or counts[i, 1]:
            words = kinds[i].view(u64)
            for w in range(round_up(columns, 8) // 8):
                if words[w]:
                    for j in range(8 * w, 8 * w + 8):
                        if kinds[i, j]:
                            kind = 0 if kinds[i, j] == 1 else 1
                            places[kind][filled[kind], 0], places[kind][filled[kind], 1] = i, j
                            filled[kind] += 1
    return places


@threaded
def thin(scan, block, passes, buffers, skeleton, counts, parts):
    rows, columns = scan.shape
    for band in prange(rows // block):
        darker_than_block(scan[band * block :], block, buffers[0, band * block + 1 :])
    for turn in range(2 * passes):
        for part in prange(parts):
            lo, hi = share(part, parts, rows)
            thin_rows(lo, hi, buffers[turn & 1], buffers[~turn & 1], columns, turn & 1)
    for part in prange(parts):
        lo, hi = share(part, parts, rows)
        classify_rows(lo, hi, buffers[0], buffers[1], skeleton, counts)


def ridge_minutiae(scan, block=16, passes=8):
    rows, columns = scan.shape
    buffers = np.zeros((2, rows + 2, (columns + 127) // 128 * 128 + 64), u8)
    skeleton, counts = np.empty_like(scan), np.empty((rows, 2), i64)
    thin(scan, block, passes, buffers, skeleton, counts, get_num_threads())
    return skeleton, *list_minutiae(buffers[1], counts, columns)


@ordered
def look_up(codes, response, out):
    for p in range(len(codes)):
        out[p] = response[codes[p]]


@leaf
def solve_normals(m):
    """Gauss's elimination. `m` has the upper triangle and then the right side, which the solution replaces."""
    ridge, n = f32(1e-3), SINGLES
    for p in range(n):
        first, b, c = f32(1) / (m[p] + ridge), m[n + p], m[2 * n + p]
        second, e = f32(1) / (m[3 * n + p] + ridge - b * first * b), m[4 * n + p] - b * first * c
        x = m[6 * n + p]
        y = m[7 * n + p] - b * first * x
        z = (m[8 * n + p] - c * first * x - e * second * y) / (m[5 * n + p] + ridge - c * first * c - e * second * e)
        y = (y - e * z) * second
        m[6 * n + p], m[7 * n + p], m[8 * n + p] = (x - b * y - c * z) * first, y, z


@finite
def fit_pixels(lo, hi, photographs, factors, response, rounds, sharpness, normals, albedo, trust):
    lamps = len(photographs)
    tiles, sums = aligned_empty((4, lamps, SINGLES), f32), aligned_empty((10, SINGLES), f32)
    brightness, usable, weights, weighted, x, y, z = tiles[0], tiles[1], tiles[2], tiles[3], sums[6], sums[7], sums[8]
    tiles[:] = 0
    for top in range(lo, hi, SINGLES):
        count = min(SINGLES, hi - top)
        for k in range(lamps):
            codes = photographs[k, top : top + count]
            look_up(codes, response, brightness[k])
            for p in range(count):
                usable[k, p] = weights[k, p] = weight = f32((codes[p] > 20) & (codes[p] < 250))
                weighted[k, p] = weight * brightness[k, p]
        for _ in range(rounds):
            for entry in range(9):
                weighted_rows(sums[entry], factors[entry], tiles[2 + (entry >= 6)])
            solve_normals(sums.reshape(-1))
            for k in range(lamps):
                a, b, c = factors[6, k], factors[7, k], factors[8, k]
                for p in range(SINGLES):
                    residual = (brightness[k, p] - a * x[p] - b * y[p] - c * z[p]) * sharpness
                    weights[k, p] = weight = usable[k, p] / (f32(1) + residual * residual)
                    weighted[k, p] = weight * brightness[k, p]
        weighted_rows(sums[9], factors[9], weights)
        out, lengths, means = normals[3 * top :], albedo[top:], trust[top:]
        for p in range(count):
            lengths[p] = length = np.sqrt(x[p] * x[p] + y[p] * y[p] + z[p] * z[p])
            scale, means[p] = f32(1) / max(length, f32(1e-6)), sums[9, p]
            x[p], y[p], z[p] = scale * x[p], scale * y[p], scale * z[p]
        for p in range(count):
            out[3 * p], out[3 * p + 1], out[3 * p + 2] = x[p], y[p], z[p]


@threaded
def fit_surface(photographs, factors, response, rounds, sharpness, parts):
    n = photographs.shape[1]
    normals, albedo, trust = np.empty(3 * n, f32), np.empty(n, f32), np.empty(n, f32)
    for part in prange(parts):
        lo, hi = share(part, parts, n)
        fit_pixels(lo, hi, photographs, factors, response, rounds, sharpness, normals, albedo, trust)
    return normals, albedo, trust


def photometric_stereo(photographs, lights, response, rounds=3, tolerance=0.1):
    (lamps, *shape), (x, y, z) = photographs.shape, lights.T
    factors = f32([x * x, x * y, x * z, y * y, y * z, z * z, x, y, z, np.full(lamps, 1 / lamps)])
    flat = np.ascontiguousarray(photographs.reshape(lamps, -1))
    normals, albedo, trust = fit_surface(flat, factors, response, rounds, f32(1 / tolerance), get_num_threads())
    return normals.reshape(*shape, 3), albedo.reshape(shape), trust.reshape(shape)


AROUND = tuple((i, j) for i in range(3) for j in range(3) if (i, j) != (1, 1))


@leaf
def compare_colours(i, colour, width, out):
    for k in range(8):
        (down, across), alike, here = AROUND[k], out[k], colour[i + 1]
        red, green, blue = colour[i + down, 0, across:], colour[i + down, 1, across:], colour[i + down, 2, across:]
        for j in range(width):
            squares = (
                (here[0, j + 1] - red[j]) ** 2 + (here[1, j + 1] - green[j]) ** 2 + (here[2, j + 1] - blue[j]) ** 2
            )
            alike[j] = 1 - math.sqrt(squares) * (1 / math.sqrt(3))


@unrolled
def contest(strength, label, attack, other):
    """A mask keeps the load of `other` out of a branch."""
    return max(strength, attack), u8(label ^ (label ^ other) & u8(-i32(attack > strength)))


@leaf
def attack_rows(lo, hi, width, likeness, strength, labels, new_strength, new_labels):
    changes = 0
    for i in range(lo, hi):
        alike, a, b, c = likeness[i], strength[i], strength[i + 1], strength[i + 2]
        p, q, r, out, named = labels[i], labels[i + 1], labels[i + 2], new_strength[i + 1], new_labels[i + 1]
        for j in range(width):
            best, label = contest(b[j + 1], q[j + 1], alike[0, j] * a[j], p[j])
            best, label = contest(best, label, alike[1, j] * a[j + 1], p[j + 1])
            best, label = contest(best, label, alike[2, j] * a[j + 2], p[j + 2])
            out[j + 1], named[j + 1] = contest(best, label, alike[3, j] * b[j], q[j])
        for j in range(width):
            best, label = contest(out[j + 1], named[j + 1], alike[4, j] * b[j + 2], q[j + 2])
            best, label = contest(best, label, alike[5, j] * c[j], r[j])
            best, label = contest(best, label, alike[6, j] * c[j + 1], r[j + 1])
            out[j + 1], named[j + 1] = contest(best, label, alike[7, j] * c[j + 2], r[j + 2])
        for j in range(width):
            changes += named[j + 1] != q[j + 1]
    return changes


@threaded
def grow_regions(image, marks, colour, likeness, strength, labels, rounds, parts):
    (height, width), changes = marks.shape, np.empty(rounds, i64)
    for i in prange(height + 2):
        row = image[min(max(i64(i) - 1, 0), height - 1)]
        for c in range(3):
            for j in range(width):
                colour[i, c, j + 1] = row[j, c] / 255
            colour[i, c, 0], colour[i, c, width + 1] = colour[i, c, 1], colour[i, c, width]
    for i in prange(height):
        compare_colours(i64(i), colour, width, likeness[i])
        for j in range(width):
            labels[0, i + 1, j + 1], strength[0, i + 1, j + 1] = marks[i, j], marks[i, j] > 0
    for turn in range(rounds):
        old, new, total = turn & 1, 1 - (turn & 1), 0
        for part in prange(parts):
            lo, hi = share(part, parts, height)
            total += attack_rows(lo, hi, width, likeness, strength[old], labels[old], strength[new], labels[new])
        changes[turn] = total
    return changes


def grow_cut(image, marks, rounds=20):
    height, width = marks.shape
    colour, likeness = np.empty((height + 2, 3, width + 2)), aligned_empty((height, 8, (width + 7) // 8 * 8))
    strength, labels = np.zeros((2, height + 2, width + 2)), np.zeros((2, height + 2, width + 2), u8)
    changes = grow_regions(image, marks, colour, likeness, strength, labels, rounds, get_num_threads())
    return labels[rounds & 1, 1:-1, 1:-1].copy(), strength[rounds & 1, 1:-1, 1:-1].copy(), changes


RING = (0, 0), (0, 2), (0, 4), (2, 4), (4, 4), (4, 2), (4, 0), (2, 0)


@leaf
def subtract_blurs(image, narrow, wide, rows, out):
    """The taps go from the edge of each bell to its middle."""
    for i in range(len(out)):
        window = image[i:]
        for j in range(image.shape[1]):
            a, b = narrow[6] * window[6, j], wide[6] * window[6, j]
            for k in range(6):
                pair = window[k, j] + window[12 - k, j]
                a, b = a + narrow[k] * pair, b + wide[k] * pair
            rows[0, j], rows[1, j] = a, b
        for j in range(out.shape[1]):
            total = narrow[6] * rows[0, j + 6] - wide[6] * rows[1, j + 6]
            for k in range(6):
                total += narrow[k] * (rows[0, j + k] + rows[0, j + 12 - k])
                total -= wide[k] * (rows[1, j + k] + rows[1, j + 12 - k])
            out[i, j] = total


@leaf
def even_contrast(values, powers, alpha, tau):
    n, first, second = len(values), 0.0, 0.0
    for j in range(n):
        powers[j] = alpha * logarithm(max(abs(values[j]), 1e-300))
    for j in range(n):
        powers[j] = decay(powers[j])
        first += powers[j]
    cap = tau**alpha * first / n
    for j in range(n):
        second += min(powers[j], cap)
    scale = -2 / (tau * (second / n) ** (1 / alpha))
    for j in range(n):
        small = decay(scale * abs(values[j]))
        values[j] = math.copysign(tau * (1 - small) / (1 + small), values[j])


@leaf
def find_patterns(flat, width, threshold, codes):
    """Runs over the ends of the rows too. The darker neighbours are in the second byte."""
    for j in range(len(flat) - 4 * width - 4):
        centre, code = flat[u64(j + 2 * width + 2)], 0
        for bit in range(8):
            contrast = flat[u64(j + RING[bit][0] * width + RING[bit][1])] - centre
            code |= (1 << bit if contrast > threshold else 0) | (256 << bit if contrast < -threshold else 0)
        codes[j] = code


@ordered
def count_patterns(codes, labels, grid, out):
    height, width = codes.shape[0] - 4, codes.shape[1] - 4
    for i in range(height):
        for column in range(grid):
            cell = i * grid // height * grid + column
            brighter, darker = out[0, cell], out[1, cell]
            for code in codes[i, (column * width + grid - 1) // grid : ((column + 1) * width + grid - 1) // grid]:
                brighter[u64(labels[code & 255])] += 1
                darker[u64(labels[code >> 8])] += 1


@finite
def describe_faces(faces, labels, tones, narrow, wide, grid, alpha, tau, threshold, histograms):
    _, height, width = faces.shape
    shape = height - 12, width - 12
    toned, rows = aligned_empty((height, round_up(width, 8))), aligned_empty((2, round_up(width, 8)))
    image, codes = aligned_empty(shape), np.empty(shape, np.uint16)
    powers, toned[:] = aligned_empty((image.size,)), 0
    for k in range(len(faces)):
        for i in range(height):
            for j in range(width):
                toned[i, j] = tones[faces[k, i, j]]
        subtract_blurs(toned, narrow, wide, rows, image)
        even_contrast(image.ravel(), powers, alpha, tau)
        find_patterns(image.ravel(), shape[1], threshold, codes.ravel())
        count_patterns(codes, labels, grid, histograms[k])


@threaded
def describe_all(faces, labels, tones, narrow, wide, grid, alpha, tau, threshold, histograms, parts):
    for part in prange(parts):
        lo, hi = share(part, parts, len(faces))
        describe_faces(faces[lo:hi], labels, tones, narrow, wide, grid, alpha, tau, threshold, histograms[lo:hi])


def ternary_patterns(faces, labels, grid=4, alpha=0.1, tau=10.0, threshold=0.3):
    bells = (np.exp(-0.5 * (np.arange(-6, 7) / sigma) ** 2) for sigma in (1.0, 2.0))
    taps, tones = [tuple(bell[:7] / bell.sum()) for bell in bells], np.arange(1.0, 257) ** 0.2
    histograms = np.zeros((len(faces), 2, grid * grid, 59), int)
    describe_all(faces, labels, tones, *taps, grid, alpha, tau, threshold, histograms, get_num_threads())
    return histograms


@unrolled
def remapped(grey, centre, boost, sharpness):
    offset = grey - centre
    return grey + boost * offset * exp32(offset * offset * sharpness)


@leaf
def shrink_row(rows, width, work, out):
    """Five rows become one, of half the width and a copy of its last pixel."""
    (a, b, c, d, e), half, line, even, odd = rows, (width + 1) // 2, work[5], work[6], work[7]
    for j in range(width):
        line[j + 2] = binomial(a[j], b[j], c[j], d[j], e[j])
    line[:2], line[width + 2 : width + 4] = line[2], line[width + 1]
    for j in range(half + 2):
        even[j], odd[j] = line[2 * j], line[2 * j + 1]
    for j in range(half):
        out[j] = binomial(even[j], odd[j], even[j + 1], odd[j + 1], even[j + 2])
    out[half] = out[half - 1]


@unrolled
def five_rows(rows, i, last, period):
    a, b, c, d, e = max(i - 2, 0), max(i - 1, 0), i, min(i + 1, last), min(i + 2, last)
    return rows[a % period], rows[b % period], rows[c % period], rows[d % period], rows[e % period]


@leaf
def shrink_copies(lo, hi, image, boost, sharpness, coarse, ring):
    """The remapped copies exist only as five rows at full size. The last plane is that of the image itself."""
    (height, width), shades = image.shape, len(coarse) - 1
    for shade in range(shades):
        ready, centre = max(2 * lo - 2, 0), f32(shade / (shades - 1))
        for i in range(lo, hi):
            while ready < min(2 * i + 3, height):
                row, out = image[ready], ring[ready % 5]
                for j in range(width):
                    out[j] = remapped(row[j], centre, boost, sharpness)
                ready += 1
            shrink_row(five_rows(ring, 2 * i, height - 1, 5), width, ring, coarse[shade, i])
    for i in range(lo, hi):
        shrink_row(five_rows(image, 2 * i, height - 1, height), width, ring, coarse[shades, i])


@threaded
def shrink_image(image, boost, sharpness, coarse, work):
    for part in prange(len(work)):
        lo, hi = share(part, len(work), coarse.shape[1])
        shrink_copies(lo, hi, image, boost, sharpness, coarse, work[part])


@threaded
def shrink_level(fine, width, coarse, work):
    height = fine.shape[1]
    for part in prange(len(work)):
        lo, hi = share(part, len(work), coarse.shape[1])
        for k in range(len(fine)):
            for i in range(lo, hi):
                shrink_row(five_rows(fine[k], 2 * i, height - 1, height), width, work[part], coarse[k, i])


@unrolled
def nearness(level, shade):
    return max(f32(1) - abs(level - f32(shade)), f32(0))


@leaf
def collapse_row(i, fine, coarse, below, width, finest, boost, sharpness, out, work):
    """Even and odd pixels are enlarged apart. At full size, the two copies that count are remapped again."""
    shades, half, up, down = len(coarse) - 1, (width + 1) // 2, i // 2, min((i + 1) // 2, coarse.shape[1] - 1)
    level, even_level, odd_level, even, odd, own = work[0], work[1], work[2], work[3], work[4], work[5]
    grey = fine[-1, i]
    for j in range(width):
        level[j], own[j] = grey[j] * f32(shades - 1), 0
    if finest:
        for j in range(width):
            shade, step = min(max(np.floor(level[j]), f32(0)), f32(shades - 2)), f32(1 / (shades - 1))
            darker = nearness(level[j], shade) * remapped(grey[j], shade * step, boost, sharpness)
            shade += f32(1)
            own[j] = darker + nearness(level[j], shade) * remapped(grey[j], shade * step, boost, sharpness)
    else:
        for shade in range(shades):
            for j in range(width):
                own[j] += nearness(level[j], shade) * fine[shade, i, j]
    a, b = below[up], below[down]
    for j in range(half):
        even_level[j], odd_level[j] = level[2 * j], level[2 * j + 1]
    for j in range(half):
        even[j], odd[j] = a[j] + b[j], a[j] + b[j] + a[j + 1] + b[j + 1]
    for shade in range(shades):
        a, b = coarse[shade, up], coarse[shade, down]
        for j in range(half):
            left, right = a[j] + b[j], a[j + 1] + b[j + 1]
            even[j] -= nearness(even_level[j], shade) * left
            odd[j] -= nearness(odd_level[j], shade) * (left + right)
    for j in range(half):
        level[2 * j], level[2 * j + 1] = f32(0.5) * even[j], f32(0.25) * odd[j]
    for j in range(width):
        out[j] = own[j] + level[j]
    out[width:] = out[width - 1]


@threaded
def collapse_level(fine, coarse, below, width, finest, boost, sharpness, out, work):
    for part in prange(len(work)):
        lo, hi = share(part, len(work), len(out))
        for i in range(lo, hi):
            collapse_row(i, fine, coarse, below, width, finest, boost, sharpness, out[i], work[part])


def local_laplacian(image, depth=5, shades=8, boost=1.0, sigma=0.15):
    sizes = [[-(-extent >> level) for extent in image.shape] for level in range(depth + 1)]
    levels = [image[None]] + [aligned_empty((shades + 1, h, round_up(w + 1, 16)), f32) for h, w in sizes[1:]]
    work = aligned_empty((get_num_threads(), 8, round_up(sizes[0][1] + 5, 16)), f32)
    work[:], curve = 0, (f32(boost), f32(-0.5 / sigma**2))
    shrink_image(image, *curve, levels[1], work)
    for k in range(1, depth):
        shrink_level(levels[k], sizes[k][1], levels[k + 1], work)
    result = levels[-1][-1]
    for k in reversed(range(depth)):
        below, result = result, np.empty(levels[k].shape[1:], f32)
        collapse_level(levels[k], levels[k + 1], below, sizes[k][1], k == 0, *curve, result, work)
    return result


@unrolled
def pull_matte(pixels, settings, line, out):
    """One row, choked along its length and with a border of two."""
    (key_blue, key_red, inner, outer), width, inside = settings, len(pixels) // 3, line[16:]
    for j in range(width):
        r, g, b = f32(pixels[3 * j]), f32(pixels[3 * j + 1]), f32(pixels[3 * j + 2])
        luma = f32(0.2126) * r + f32(0.7152) * g + f32(0.0722) * b
        p, q = (b - luma) * f32(1 / 255 / 1.8556) - key_blue, (r - luma) * f32(1 / 255 / 1.5748) - key_red
        t = min(max((math.sqrt(p * p + q * q) - inner) / (outer - inner), f32(0)), f32(1))
        inside[j] = t * t * (f32(3) - f32(2) * t)
    line[13:16], inside[width : width + 3] = inside[0], inside[width - 1]
    for j in range(len(out)):
        out[j] = min(line[j + 13], line[j + 14], line[j + 15])


@unrolled
def blended(alpha, colour, behind):
    return math.sqrt(alpha * (colour * colour) + (f32(1) - alpha) * (f32(behind) * f32(behind))) * f32(1 / 255)


@leaf
def key_rows(lo, hi, front, back, settings, work, out):
    """The matte exists only as three rows before it is choked, and five after."""
    width, n, pulled, choked, line = front.shape[1] // 3, work.shape[1] - 16, work[:3], work[3:8], work[8]
    for row in range(lo, hi + 6):
        pull_matte(front[min(max(row - 3, 0), len(front) - 1)], settings, line, pulled[row % 3, :n])
        newest = choked[row % 5]
        for j in range(n):
            newest[j] = min(pulled[0, j], pulled[1, j], pulled[2, j])
        if row < lo + 6:
            continue
        p, q, s, t = choked[(row + 1) % 5], choked[(row + 2) % 5], choked[(row + 3) % 5], choked[(row + 4) % 5]
        for j in range(n):
            line[j] = binomial(p[j], q[j], s[j], t[j], newest[j])
        pixels, scene, result = front[row - 6], back[row - 6], out[row - 6]
        for j in range(width):
            alpha = binomial(line[j], line[j + 1], line[j + 2], line[j + 3], line[j + 4])
            r, g, b = f32(pixels[3 * j]), f32(pixels[3 * j + 1]), f32(pixels[3 * j + 2])
            spill = max(g - (r + b) * f32(0.5), f32(0))
            r = blended(alpha, r + f32(0.3) * spill, scene[3 * j])
            g = blended(alpha, g - f32(0.7) * spill, scene[3 * j + 1])
            b = blended(alpha, b + f32(0.3) * spill, scene[3 * j + 2])
            result[3 * j], result[3 * j + 1], result[3 * j + 2] = r, g, b


@threaded
def key_frame(front, back, settings, work, out):
    for part in prange(len(work)):
        lo, hi = share(part, len(work), len(front))
        key_rows(lo, hi, front, back, settings, work[part], out)


def chroma_key(front, back, key=(-0.09, -0.24), inner=0.08, outer=0.25):
    (height, width, _), out = front.shape, np.empty(front.shape, f32)
    work = aligned_empty((get_num_threads(), 9, round_up(width + 4, 16) + 16), f32)
    work[:], settings = 0, tuple(f32([*key, inner, outer]))
    key_frame(front.reshape(height, -1), back.reshape(height, -1), settings, work, out.reshape(height, -1))
    return out
