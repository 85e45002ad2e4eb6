"""Image filters and computer vision."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .registry import workload

SOBEL = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]], dtype=np.float32)


def filter2d(image, kernel):
    kh, kw = kernel.shape
    padded = np.pad(image, ((kh // 2, kh // 2), (kw // 2, kw // 2)), mode="edge")
    out = np.zeros_like(image)
    for i in range(kh):
        for j in range(kw):
            out += kernel[i, j] * padded[i : i + image.shape[0], j : j + image.shape[1]]
    return out


@workload(lambda r, s: (r.integers(0, 256, (s(900, 2, least=7), s(1200, 2, least=9), 3), dtype=np.uint8), 0.04))
def harris_corners(rgb, k):
    gray = (0.299 * rgb[..., 0] + 0.587 * rgb[..., 1] + 0.114 * rgb[..., 2]).astype(np.float32) / 255
    Ix, Iy = filter2d(gray, SOBEL), filter2d(gray, SOBEL.T)
    window = np.ones((3, 3), np.float32) / 9
    Sxx, Syy, Sxy = (filter2d(product, window) for product in (Ix * Ix, Iy * Iy, Ix * Iy))
    return Sxx * Syy - Sxy**2 - k * (Sxx + Syy) ** 2


def stereo_pair(rng, rows, columns):
    left = rng.integers(0, 200, (rows, columns), dtype=np.uint8)
    return left, np.roll(left, -7, axis=1) + rng.integers(0, 56, (rows, columns), dtype=np.uint8), 32, 5


@workload(lambda r, s: stereo_pair(r, s(480, 2, least=9), s(640, 2, least=41)))
def stereo_disparity(left, right, max_shift, window):
    """Block matching by the sum of absolute differences."""
    left, right = left.astype(np.int32), right.astype(np.int32)
    rows, cols = left.shape[0] - window + 1, left.shape[1] - max_shift - window + 1
    best = np.full((rows, cols), np.iinfo(np.int32).max, dtype=np.int32)
    disparity = np.zeros((rows, cols), dtype=np.uint8)
    for shift in range(max_shift):
        mismatch = np.abs(left[:, max_shift:] - right[:, max_shift - shift : right.shape[1] - shift])
        down = sum(mismatch[i : i + rows] for i in range(window))
        cost = sum(down[:, j : j + cols] for j in range(window))
        better = cost < best
        best[better] = cost[better]
        disparity[better] = shift
    return disparity, best


@workload(lambda r, s: (r.integers(0, 256, (s(480, 2, least=7), s(640, 2, least=9)), dtype=np.uint8), 3, 2.0, 30.0))
def bilateral_filter(image, radius, sigma_space, sigma_range):
    height, width = image.shape
    centre = image.astype(int)
    padded = np.pad(centre, radius, mode="edge")
    similarity = np.exp(-0.5 * (np.arange(256) / sigma_range) ** 2)
    total, norm = np.zeros(image.shape), np.zeros(image.shape)
    for dy in range(-radius, radius + 1):
        for dx in range(-radius, radius + 1):
            shifted = padded[radius + dy : radius + dy + height, radius + dx : radius + dx + width]
            weight = np.exp(-(dx**2 + dy**2) / (2 * sigma_space**2)) * similarity[np.abs(shifted - centre)]
            total += weight * shifted
            norm += weight
    return total / norm


@workload(lambda r, s: (r.integers(0, 256, (s(600, 2, least=7), s(800, 2, least=9), 3), dtype=np.uint8), 0.18, 0.03))
def undistort(image, k1, k2):
    """Undo a lens's radial distortion by bilinear sampling. What falls outside the picture is black."""
    height, width = image.shape[:2]
    cy, cx, focal = (height - 1) / 2, (width - 1) / 2, 0.8 * width
    rows, cols = np.indices((height, width))
    r2 = ((cols - cx) ** 2 + (rows - cy) ** 2) / focal**2
    stretch = 1 + k1 * r2 + k2 * r2**2
    x, y = cx + (cols - cx) * stretch, cy + (rows - cy) * stretch
    x0 = np.clip(np.floor(x).astype(int), 0, width - 2)
    y0 = np.clip(np.floor(y).astype(int), 0, height - 2)
    fx, fy = (x - x0)[..., None], (y - y0)[..., None]
    top = (1 - fx) * image[y0, x0] + fx * image[y0, x0 + 1]
    bottom = (1 - fx) * image[y0 + 1, x0] + fx * image[y0 + 1, x0 + 1]
    out = ((1 - fy) * top + fy * bottom) / 255
    out[(x < 0) | (x > width - 1) | (y < 0) | (y > height - 1)] = 0
    return out


@workload(lambda r, s: (r.integers(0, 256, (s(900, 2, least=25), s(1200, 2, least=33)), dtype=np.uint8),))
def oriented_gradients(image, cell=8, bins=9):
    """Histograms of gradient direction in square cells, normalised over blocks of two by two cells."""
    ny, nx = image.shape[0] // cell, image.shape[1] // cell
    gy, gx = np.gradient(np.sqrt(image[: ny * cell, : nx * cell] / 255))
    magnitude = np.sqrt(gx**2 + gy**2)
    position = (np.arctan2(gy, gx) % np.pi) * bins / np.pi
    lower = np.floor(position).astype(int)
    share = position - lower
    first = (np.arange(ny * cell)[:, None] // cell * nx + np.arange(nx * cell) // cell) * bins
    votes = np.bincount((first + lower % bins).ravel(), (magnitude * (1 - share)).ravel(), ny * nx * bins)
    votes += np.bincount((first + (lower + 1) % bins).ravel(), (magnitude * share).ravel(), ny * nx * bins)
    h = votes.reshape(ny, nx, bins)
    blocks = np.concatenate([h[:-1, :-1], h[:-1, 1:], h[1:, :-1], h[1:, 1:]], axis=-1)
    blocks = np.minimum(blocks / np.sqrt(np.sum(blocks**2, axis=-1, keepdims=True) + 1e-6), 0.2)
    return blocks / np.sqrt(np.sum(blocks**2, axis=-1, keepdims=True) + 1e-6)


def box_mean(image, radius):
    size = 2 * radius + 1
    table = np.cumsum(np.pad(image, ((radius + 1, radius), (0, 0)), mode="edge"), axis=0)
    columns = table[size:] - table[:-size]
    table = np.cumsum(np.pad(columns, ((0, 0), (radius + 1, radius)), mode="edge"), axis=1)
    return (table[:, size:] - table[:, :-size]) / size**2


def photo_and_matte(rng, height, width):
    subject = np.sin(np.arange(height)[:, None] / 37) * np.cos(np.arange(width) / 53) > 0.2
    photo = rng.integers(20, 120, (height, width, 3)) + 110 * subject[:, :, None]
    return photo.astype(np.uint8), 0.2 + 0.6 * subject + rng.uniform(-0.2, 0.2, subject.shape)


@workload(lambda r, s: photo_and_matte(r, s(800, 2, least=19), s(1100, 2, least=23)))
def guided_filter(photo, matte, radius=8, eps=1e-3):
    """Smooth a rough matte so that its edges follow a photograph's, by a linear fit in every window."""
    guide = photo @ np.array([0.299, 0.587, 0.114]) / 255
    mean_guide, mean_matte = box_mean(guide, radius), box_mean(matte, radius)
    variance = box_mean(guide * guide, radius) - mean_guide**2
    covariance = box_mean(guide * matte, radius) - mean_guide * mean_matte
    a = covariance / (variance + eps)
    b = mean_matte - a * mean_guide
    return np.clip(box_mean(a, radius) * guide + box_mean(b, radius), 0, 1)


def green_estimate(far_before, before, here, after, far_after):
    curvature = 2 * here - far_before - far_after
    return (before + after) / 2 + curvature / 4, np.abs(before - after) + np.abs(curvature)


def interpolate_green(cfa):
    p = np.pad(cfa, 2, mode="reflect")
    along, rough_along = green_estimate(p[2:-2, :-4], p[2:-2, 1:-3], cfa, p[2:-2, 3:-1], p[2:-2, 4:])
    down, rough_down = green_estimate(p[:-4, 2:-2], p[1:-3, 2:-2], cfa, p[3:-1, 2:-2], p[4:, 2:-2])
    green = np.where(rough_along < rough_down, along, np.where(rough_down < rough_along, down, (along + down) / 2))
    green[0::2, 1::2], green[1::2, 0::2] = cfa[0::2, 1::2], cfa[1::2, 0::2]
    return green


def sensor_frame(rng, height, width):
    scene = 1500 + 900 * np.sign(np.sin(np.arange(height)[:, None] / 23)) * np.cos(np.arange(width) / 41)
    return (scene + rng.integers(0, 120, scene.shape)).astype(np.uint16), np.array([1.9, 1, 1.5], np.float32)


@workload(lambda r, s: sensor_frame(r, 2 * s(600, 2), 2 * s(900, 2)))
def demosaic(raw, white_balance, black=256, white=4095):
    """Colours from an RGGB sensor, after Hamilton and Adams: green follows the edges, and red and blue follow green."""
    cfa = raw.astype(np.float32) - black
    green = interpolate_green(cfa)
    rgb = np.empty((*raw.shape, 3), dtype=np.float32)
    rgb[..., 1] = green
    for channel, first in ((0, 0), (2, 1)):
        chroma = np.zeros_like(cfa)
        chroma[first::2, first::2] = cfa[first::2, first::2] - green[first::2, first::2]
        chroma = np.pad(chroma, 1, mode="reflect")
        chroma = chroma[1:-1] + (chroma[:-2] + chroma[2:]) / 2
        rgb[..., channel] = green + chroma[:, 1:-1] + (chroma[:, :-2] + chroma[:, 2:]) / 2
    return np.clip(rgb * (white_balance / (white - black)), 0, 1)


def radiograph(rng, height, width):
    shading = 90 + 60 * np.sin(np.arange(height)[:, None] / 170) * np.cos(np.arange(width) / 230)
    return np.clip(shading + rng.normal(0, 9, shading.shape), 0, 255).astype(np.uint8)


def nearest_tiles(size, tiles):
    """For each pixel along an axis: the tiles whose centres lie on either side, and the weight of the second."""
    place = np.clip((np.arange(size) + 0.5) * tiles / size - 0.5, 0, tiles - 1)
    first = place.astype(int)
    return first, np.minimum(first + 1, tiles - 1), (place - first).astype(np.float32)


@workload(lambda r, s: (radiograph(r, 8 * s(200, 2), 8 * s(250, 2)),))
def adaptive_equalisation(image, tiles=8, clip_limit=3.0):
    """Contrast-limited equalisation of each tile's histogram, blended between the tiles. The result is in [0, 1]."""
    height, width = image.shape[0] // tiles, image.shape[1] // tiles
    limit = max(int(clip_limit * height * width / 256), 1)
    maps = np.empty((tiles, tiles, 256), dtype=np.float32)
    for i in range(tiles):
        for j in range(tiles):
            tile = image[i * height : (i + 1) * height, j * width : (j + 1) * width]
            counts = np.bincount(tile.ravel(), minlength=256)
            excess = np.sum(counts[counts > limit] - limit)
            maps[i, j] = np.cumsum(np.minimum(counts, limit) + excess / 256) / tile.size
    top, bottom, wy = (a[:, None] for a in nearest_tiles(image.shape[0], tiles))
    left, right, wx = nearest_tiles(image.shape[1], tiles)
    upper = (1 - wx) * maps[top, left, image] + wx * maps[top, right, image]
    lower = (1 - wx) * maps[bottom, left, image] + wx * maps[bottom, right, image]
    return (1 - wy) * upper + wy * lower


def tiled_floor(rng, height, width):
    y, x = np.ogrid[:height, :width]
    tiles = np.sin(x / 9 + y / 23) * np.sin(y / 11 - x / 31) > 0
    return np.clip(70 + tiles * (55 + 30 * np.sin(x / 5) * np.cos(y / 7)) + rng.normal(0, 6, tiles.shape), 0, 255)


@workload(lambda r, s: (tiled_floor(r, s(1200, 2, least=25), s(1600, 2, least=37)).astype(np.uint8), 70, 170))
def canny_edges(image, low, high):
    """Canny's detector in integers. Weak edges stay where they connect to strong ones."""
    f = np.pad(image, 3, mode="edge").astype(np.int32)
    f = f[:-4] + 4 * f[1:-3] + 6 * f[2:-2] + 4 * f[3:-1] + f[4:]
    f = (f[:, :-4] + 4 * f[:, 1:-3] + 6 * f[:, 2:-2] + 4 * f[:, 3:-1] + f[:, 4:] + 128) // 256
    gx = f[:-2, 2:] + 2 * f[1:-1, 2:] + f[2:, 2:] - f[:-2, :-2] - 2 * f[1:-1, :-2] - f[2:, :-2]
    gy = f[2:, :-2] + 2 * f[2:, 1:-1] + f[2:, 2:] - f[:-2, :-2] - 2 * f[:-2, 1:-1] - f[:-2, 2:]
    ax, ay = np.abs(gx), np.abs(gy)
    strength = ax + ay
    m = np.pad(strength, 1)
    sectors = [70 * ay < 29 * ax, 70 * ax < 29 * ay, gx * gy > 0]  # 29 / 70 is the tangent of 22.5 degrees.
    behind = np.select(sectors, [m[1:-1, :-2], m[:-2, 1:-1], m[:-2, :-2]], m[:-2, 2:])
    ahead = np.select(sectors, [m[1:-1, 2:], m[2:, 1:-1], m[2:, 2:]], m[2:, :-2])
    weak = (strength > behind) & (strength >= ahead) & (strength > low)
    edges = weak & (strength > high)
    while True:
        near = np.pad(edges, 1)
        near = near[:-2] | near[1:-1] | near[2:]
        grown = weak & (near[:, :-2] | near[:, 1:-1] | near[:, 2:])
        if np.array_equal(grown, edges):
            return edges
        edges = grown


def noisy_micrograph(rng, height, width):
    y, x = np.ogrid[:height, :width]
    cells = np.sin(x / 13) * np.sin(y / 17) + 0.4 * np.sin((x + y) / 29) > 0.3
    return (0.3 + 0.4 * cells + rng.normal(0, 0.06, cells.shape)).astype(np.float32)


@workload(lambda r, s: (noisy_micrograph(r, s(420, 2, least=13), s(560, 2, least=17)), 0.06, 0.05))
def nonlocal_means(image, sigma, h, search=5, patch=2):
    """Average each pixel with those near it whose patches look like its own, one displacement at a time."""
    height, width = image.shape
    size = 2 * patch + 1
    padded = np.pad(image, search + patch, mode="reflect")
    centre = padded[search:-search, search:-search]
    total, weights = np.zeros_like(image), np.zeros_like(image)
    for dy in range(2 * search + 1):
        for dx in range(2 * search + 1):
            moved = padded[dy : dy + height + 2 * patch, dx : dx + width + 2 * patch]
            squares = (centre - moved) ** 2
            columns = sum(squares[k : k + height] for k in range(size))
            distance = sum(columns[:, k : k + width] for k in range(size)) / size**2
            w = np.exp(-np.maximum(distance - 2 * sigma**2, 0) / h**2)
            total += w * moved[patch:-patch, patch:-patch]
            weights += w
    return total / weights


def drifting_texture(rng, height, width):
    def frame(y, x):
        texture = np.sin(x / 4) * np.cos(y / 5) + 0.6 * np.sin((x - 2 * y) / 11)
        return (128 + 70 * texture + rng.normal(0, 1, texture.shape)).clip(0, 255).astype(np.uint8)

    y, x = np.indices((height, width))
    return frame(y, x), frame(y - 0.5 - 0.2 * np.sin(x / 60), x - 0.7 - 0.3 * np.cos(y / 45))


def neighbour_mean(f):
    p = np.pad(f, 1, mode="edge")
    sides = p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:]
    corners = p[:-2, :-2] + p[:-2, 2:] + p[2:, :-2] + p[2:, 2:]
    return sides / 6 + corners / 12


@workload(lambda r, s: (*drifting_texture(r, s(360, 3, least=9), s(480, 3, least=11)), 15.0, s(60, 3)))
def optical_flow(first, second, alpha, iterations):
    """Horn and Schunck's smooth field of motion between two frames."""
    first, second = first.astype(np.float32), second.astype(np.float32)
    Iy, Ix = np.gradient(0.5 * (first + second))
    It = second - first
    u, v = np.zeros_like(first), np.zeros_like(first)
    for _ in range(iterations):
        u_mean, v_mean = neighbour_mean(u), neighbour_mean(v)
        misfit = (Ix * u_mean + Iy * v_mean + It) / (alpha**2 + Ix**2 + Iy**2)
        u, v = u_mean - Ix * misfit, v_mean - Iy * misfit
    return np.stack([u, v], axis=-1)


def blurred_cells(rng, height, width):
    y, x = np.indices((height, width))
    photons = rng.poisson(200 + 1500 * (np.sin(x / 7) * np.sin(y / 9 + np.cos(x / 23))) ** 4)
    v, u = np.mgrid[-3:4, -3:4]
    psf = np.exp(-((u - 0.3) ** 2 + 0.8 * u * v + 1.5 * v**2) / 4)
    return photons.astype(np.uint16), (psf / psf.sum()).astype(np.float32)


def correlate_mirrored(image, kernel):
    height, width = image.shape
    padded = np.pad(image, len(kernel) // 2, mode="symmetric")
    out = np.zeros_like(image)
    for (i, j), weight in np.ndenumerate(kernel):
        out += weight * padded[i : i + height, j : j + width]
    return out


@workload(lambda r, s: (*blurred_cells(r, s(300, 3, least=9), s(400, 3, least=11)), 20.0, s(14, 3)))
def richardson_lucy(photons, psf, background, iterations):
    """Deconvolve a micrograph with Poisson noise and a known point spread function."""
    observed = photons.astype(np.float32)
    estimate = observed.copy()
    for _ in range(iterations):
        blurred = correlate_mirrored(estimate, psf[::-1, ::-1]) + background
        estimate *= correlate_mirrored(observed / blurred, psf)
    return estimate


def angiogram(rng, height, width):
    y, x = np.indices((height, width))
    thin, thick = np.sin(x / 13 + 2 * np.sin(y / 31)), np.sin(y / 29 + np.cos(x / 37))
    return 0.2 + 0.4 * np.exp(-60 * thin**2) + 0.5 * np.exp(-40 * thick**2) + rng.normal(0, 0.03, (height, width))


def gaussian_taps(sigma):
    radius = int(3 * sigma + 0.5)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return taps / taps.sum()


def gaussian_blur(image, sigma):
    height, width = image.shape
    taps = gaussian_taps(sigma)
    padded = np.pad(image, len(taps) // 2, mode="edge")
    columns = sum(tap * padded[k : k + height] for k, tap in enumerate(taps))
    return sum(tap * columns[:, k : k + width] for k, tap in enumerate(taps))


@workload(lambda r, s: (angiogram(r, s(480, 2, least=9), s(560, 2, least=11)), (1.0, 2.0, 3.0)))
def frangi_vesselness(image, sigmas, beta=0.5, gamma=0.08):
    """How much each pixel looks like part of a bright tube, from the eigenvalues of the Hessian at several scales."""
    vesselness = np.zeros_like(image)
    for sigma in sigmas:
        g = np.pad(sigma**2 * gaussian_blur(image, sigma), 1, mode="edge")
        Hxx = g[1:-1, 2:] - 2 * g[1:-1, 1:-1] + g[1:-1, :-2]
        Hyy = g[2:, 1:-1] - 2 * g[1:-1, 1:-1] + g[:-2, 1:-1]
        Hxy = (g[2:, 2:] - g[2:, :-2] - g[:-2, 2:] + g[:-2, :-2]) / 4
        root = np.sqrt((Hxx - Hyy) ** 2 + 4 * Hxy**2)
        mu1, mu2 = (Hxx + Hyy + root) / 2, (Hxx + Hyy - root) / 2
        swap = np.abs(mu1) > np.abs(mu2)
        along, across = np.where(swap, mu2, mu1), np.where(swap, mu1, mu2)
        blobness, structure = along**2 / (across**2 + 1e-20), along**2 + across**2
        response = np.exp(-blobness / (2 * beta**2)) * (1 - np.exp(-structure / (2 * gamma**2)))
        response[across > 0] = 0
        vesselness = np.maximum(vesselness, response)
    return vesselness


def stained_section(rng, height, width):
    y, x = np.indices((height, width))
    tissue, nuclei = np.tanh(5 * np.sin(x / 23 + 2 * np.cos(y / 41))), np.sin(x / 9) * np.sin(y / 11) > 0.7
    lab = np.dstack([65 + 12 * tissue - 25 * nuclei, 20 - 10 * tissue, 8 * np.sin(y / 50) - 20 * nuclei])
    return lab + rng.normal(0, 2, lab.shape)


@workload(lambda r, s: (stained_section(r, s(300, 2, least=35), s(400, 2, least=51)), 16, 10.0, 4))
def slic_superpixels(lab, step, compactness, rounds):
    """Cluster the pixels of a CIELAB image by colour and place. Each centre competes only for the pixels near it."""
    height, width = lab.shape[:2]
    y, x = np.indices((height, width))
    features = np.dstack([lab, y, x])
    centres = features[step // 2 :: step, step // 2 :: step].reshape(-1, 5).copy()
    labels = np.zeros((height, width), dtype=int)
    for _ in range(rounds):
        nearest = np.full((height, width), np.inf)
        for k, centre in enumerate(centres):
            cy, cx = int(centre[3]), int(centre[4])
            window = np.s_[max(cy - step, 0) : cy + step + 1, max(cx - step, 0) : cx + step + 1]
            colour = np.sum((lab[window] - centre[:3]) ** 2, axis=2)
            space = (y[window] - centre[3]) ** 2 + (x[window] - centre[4]) ** 2
            distance = colour + (compactness / step) ** 2 * space
            closer = distance < nearest[window]
            nearest[window][closer] = distance[closer]
            labels[window][closer] = k
        sizes = np.bincount(labels.ravel(), minlength=len(centres))
        for f in range(5):
            sums = np.bincount(labels.ravel(), features[..., f].ravel(), len(centres))
            centres[:, f] = np.where(sizes > 0, sums / np.maximum(sizes, 1), centres[:, f])
    return labels, centres


def patchwork(rng, height, width):
    y, x = np.indices((height, width))
    patches = rng.uniform(30, 225, (64, 3))[((x + y // 3) // 37 + 7 * ((y + x // 5) // 29)) % 64]
    return np.clip(patches + rng.normal(0, 12, patches.shape), 0, 255).astype(np.uint8)


def window_sums(a, size):
    table = np.zeros((a.shape[0] + 1, a.shape[1] + 1, *a.shape[2:]), dtype=a.dtype)
    table[1:, 1:] = a.cumsum(axis=0).cumsum(axis=1)
    return table[size:, size:] - table[:-size, size:] - table[size:, :-size] + table[:-size, :-size]


@workload(lambda r, s: (patchwork(r, s(600, 2, least=13), s(800, 2, least=17)), 5))
def kuwahara_filter(image, radius):
    """Give each pixel the mean colour of whichever of its four corner windows varies least in brightness."""
    (height, width, _), size = image.shape, radius + 1
    padded = np.pad(image, ((radius, radius), (radius, radius), (0, 0)), mode="edge").astype(np.int64)
    grey = (77 * padded[..., 0] + 150 * padded[..., 1] + 29 * padded[..., 2]) // 256
    spread = size**2 * window_sums(grey**2, size) - window_sums(grey, size) ** 2
    colour = window_sums(padded, size)
    corners = [np.s_[y : y + height, x : x + width] for y in (0, radius) for x in (0, radius)]
    calmest = np.argmin([spread[corner] for corner in corners], axis=0)
    total = np.choose(calmest[..., None], [colour[corner] for corner in corners])
    return ((total + size**2 // 2) // size**2).astype(np.uint8)


def bracketed_shots(rng, height, width):
    y, x = np.indices((height, width))
    radiance = np.exp(2 * np.sin(x / 47) * np.cos(y / 31))[..., None] * rng.uniform(0.15, 0.25, (height, width, 3))
    return np.array([255 * np.minimum(radiance * time, 1) ** 0.45 for time in (0.25, 1, 4)]).astype(np.uint8)


def binomial_blur(a):
    p = np.pad(a, ((2, 2), (2, 2), (0, 0)), mode="reflect")
    p = p[:-4] + 4 * p[1:-3] + 6 * p[2:-2] + 4 * p[3:-1] + p[4:]
    return (p[:, :-4] + 4 * p[:, 1:-3] + 6 * p[:, 2:-2] + 4 * p[:, 3:-1] + p[:, 4:]) / 256


def enlarge(a, shape):
    spread = np.zeros(shape)
    spread[::2, ::2] = 4 * a
    return binomial_blur(spread)


@workload(lambda r, s: (bracketed_shots(r, s(300, 2, least=33), s(400, 2, least=35)), 4))
def exposure_fusion(shots, levels):
    """Mertens's blend of Laplacian pyramids, which favours pixels that are sharp, colourful and well exposed."""
    images = shots / 255
    grey = np.pad(images.mean(axis=3), ((0, 0), (1, 1), (1, 1)), mode="edge")
    around = grey[:, 2:, 1:-1] + grey[:, :-2, 1:-1] + grey[:, 1:-1, 2:] + grey[:, 1:-1, :-2]
    exposure = np.exp(-((images - 0.5) ** 2) / 0.08).prod(axis=3)
    weights = np.abs(around - 4 * grey[:, 1:-1, 1:-1]) * images.std(axis=3) * exposure + 1e-6
    weights /= weights.sum(axis=0)
    blend = [0] * (levels + 1)
    for image, weight in zip(images, weights[..., None]):
        for level in range(levels):
            coarse = binomial_blur(image)[::2, ::2]
            blend[level] += weight * (image - enlarge(coarse, image.shape))
            image, weight = coarse, binomial_blur(weight)[::2, ::2]
        blend[levels] += weight * image
    fused = blend[levels]
    for detail in blend[-2::-1]:
        fused = detail + enlarge(fused, detail.shape)
    return np.clip(fused, 0, 1)


def hazy_landscape(rng, height, width):
    y, x = np.indices((height, width))
    clear = np.exp(-2.5 * (1 - y / height) ** 2 - 0.2 * np.sin(x / 60) ** 2)[..., None]
    ground = (110 + 60 * np.sin(x / 23) * np.cos(y / 17))[..., None] * rng.uniform(0.3, 1.3, (height, width, 3))
    return (clear * ground + (1 - clear) * [215, 225, 240]).astype(np.uint8)


def window_extreme(a, size, pick):
    padded = np.pad(a, size // 2, mode="edge")
    columns = pick(sliding_window_view(padded, size, axis=0), axis=2)
    return pick(sliding_window_view(columns, size, axis=1), axis=2)


@workload(lambda r, s: (hazy_landscape(r, s(540, 2, least=17), s(800, 2, least=19)), 15))
def remove_haze(image, size, strength=0.9, floor=0.1):
    """He's dark channel prior, with an opening to keep edges. Returns the scene and the transmission of the air."""
    dark = window_extreme(image.min(axis=2), size, np.min)
    haziest = np.sort(dark, axis=None)[-(dark.size // 1000 + 1)]
    light = image[dark >= haziest].mean(axis=0)
    veil = window_extreme(window_extreme((image / light).min(axis=2), size, np.min), size, np.max)
    transmission = np.maximum(1 - strength * veil, floor)
    return np.clip(((image - light) / transmission[..., None] + light) / 255, 0, 1), transmission


def scanned_ball(rng, frames, height, width):
    """Depth images with holes, of a ball before a wall; the pose of each, from world to camera; the focal length."""
    focal, (row, column) = 1.1 * width, np.indices((height, width))
    ray = 1 + ((column - width / 2) ** 2 + (row - height / 2) ** 2) / focal**2
    reach = 2.5**2 - ray * (2.5**2 - 0.5**2)
    depth = np.where(reach > 0, (2.5 - np.sqrt(np.abs(reach))) / ray, 4) + rng.normal(0, 0.005, (frames, height, width))
    poses = np.tile(np.eye(4), (frames, 1, 1))
    poses[:, :3, :3], poses[:, 2, 3] = np.linalg.qr(rng.standard_normal((frames, 3, 3))).Q, 2.5
    poses[:, 0] *= np.linalg.det(poses)[:, None]
    return (depth * (rng.random(depth.shape) > 0.02)).astype(np.float32), poses, focal


@workload(lambda r, s: (*scanned_ball(r, 8, s(240, 2, least=15), s(320, 2, least=19)), s(72, 3, least=5)))
def fuse_depths(depths, poses, focal, side, band=0.15):
    """Average depth images into a cube of truncated signed distances, as KinectFusion does. Also returns the counts."""
    _, height, width = depths.shape
    points = (np.indices((side, side, side)).reshape(3, -1) + 0.45) * (2 / side) - 1
    distance, count = np.ones(side**3, dtype=np.float32), np.zeros(side**3, dtype=np.float32)
    for depth, pose in zip(depths, poses):
        x, y, z = pose[:3, :3] @ points + pose[:3, 3:]
        column, row = np.rint(focal * x / z + width / 2).astype(int), np.rint(focal * y / z + height / 2).astype(int)
        inside = (z > 0) & (column >= 0) & (column < width) & (row >= 0) & (row < height)
        measured = np.zeros(len(z))
        measured[inside] = depth[row[inside], column[inside]]
        seen = (measured > 0) & (measured - z > -band)
        fresh, old = np.minimum((measured[seen] - z[seen]) / band, 1), count[seen]
        distance[seen], count[seen] = (old * distance[seen] + fresh) / (old + 1), old + 1
    return distance.reshape(side, side, side), count.reshape(side, side, side)


CIRCLE = [(-3, 0), (-3, 1), (-2, 2), (-1, 3), (0, 3), (1, 3), (2, 2), (3, 1)]
CIRCLE += [(-dy, -dx) for dy, dx in CIRCLE]


def city_blocks(rng, height, width):
    """A noisy picture of slanted patches of grey."""
    y, x = np.indices((height, width))
    patches = rng.uniform(30, 220, (64, 64))[(5 * y + x) // 70 % 64, (5 * x - y) // 90 % 64]
    return np.clip(patches + rng.normal(0, 4, patches.shape), 0, 255).astype(np.uint8)


@workload(lambda r, s: (city_blocks(r, s(1024, 2, least=35), s(1360, 2, least=47)), 20))
def segment_test_corners(image, threshold, arc=9):
    """Rosten and Drummond's FAST: the places and scores of corners, where an arc is all brighter or all darker."""
    h, w = image.shape
    centre = image[3:-3, 3:-3].astype(np.int16)
    ring = np.stack([image[3 + dy : h - 3 + dy, 3 + dx : w - 3 + dx] - centre for dy, dx in CIRCLE])
    ring, score = np.concatenate([ring, ring[: arc - 1]]), np.zeros_like(centre)
    for start in range(16):
        segment = ring[start : start + arc]
        score = np.maximum(score, np.maximum(segment.min(axis=0), -segment.max(axis=0)))
    padded, corner = np.pad(score, 1), score > threshold
    for dy, dx in np.ndindex(3, 3):
        if (dy, dx) != (1, 1):
            corner &= score > padded[dy : dy + h - 6, dx : dx + w - 6]
    return np.argwhere(corner) + 3, score[corner]


def degraded_photo(rng, height, width):
    """A textured picture, a noisy copy with few levels of grey, and a weight for each scale that fits."""
    y, x = np.indices((height, width))
    scene = 128 + 60 * np.sin(x / 23 + 2 * np.cos(y / 31)) + 30 * np.sin(x * y / 900) + rng.normal(0, 5, x.shape)
    copy = (scene + rng.normal(0, 6, x.shape)) // 12 * 12 + 6
    weights = np.array([0.0448, 0.2856, 0.3001, 0.2363, 0.1333])[: (min(height, width) // 11).bit_length()]
    return scene.clip(0, 255).astype(np.uint8), copy.clip(0, 255).astype(np.uint8), weights / weights.sum()


def local_mean(image, taps):
    h, w = image.shape[0] - len(taps) + 1, image.shape[1] - len(taps) + 1
    rows = sum(tap * image[k : k + h] for k, tap in enumerate(taps))
    return sum(tap * rows[:, k : k + w] for k, tap in enumerate(taps))


@workload(lambda r, s: degraded_photo(r, s(600, 2, least=23), s(800, 2, least=31)))
def structural_similarity(reference, picture, weights, c1=6.5025, c2=58.5225):
    """Wang, Simoncelli and Bovik's index over several scales. Also returns the map of the index at each scale."""
    taps = np.exp(-0.5 * (np.arange(-5, 6) / 1.5) ** 2)
    taps /= taps.sum()
    a, b, terms, maps = reference.astype(float), picture.astype(float), [], []
    for level in range(len(weights)):
        mean_a, mean_b = local_mean(a, taps), local_mean(b, taps)
        var_a, var_b = local_mean(a * a, taps) - mean_a**2, local_mean(b * b, taps) - mean_b**2
        covariance = local_mean(a * b, taps) - mean_a * mean_b
        contrast = (2 * covariance + c2) / (var_a + var_b + c2)
        maps.append(contrast * (2 * mean_a * mean_b + c1) / (mean_a**2 + mean_b**2 + c1))
        terms.append(maps[-1].mean() if level == len(weights) - 1 else contrast.mean())
        h, w = a.shape[0] // 2, a.shape[1] // 2
        a, b = (f[: 2 * h, : 2 * w].reshape(h, 2, w, 2).mean(axis=(1, 3)) for f in (a, b))
    return np.prod(np.array(terms) ** weights), maps


def aerial_view(rng, height, width):
    y, x = np.indices((height, width))
    furrows = np.sin(x * np.cos(y // 90 + x // 130) + y * np.sin(y // 90 + x // 130))
    scene = 128 + 40 * np.sin(x / 170) * np.cos(y / 110) + 35 * furrows + rng.normal(0, 14, x.shape)
    return scene.clip(0, 255).astype(np.uint8)


@workload(lambda r, s: (aerial_view(r, s(1200, 2, least=67), s(1600, 2, least=99)),))
def haralick_texture(image, tile=32, levels=16):
    """Each tile's energy, contrast, homogeneity, correlation and entropy, from pairs of greys in four directions."""
    ny, nx = image.shape[0] // tile, image.shape[1] // tile
    grey = image[: ny * tile, : nx * tile].astype(int) * levels // 256
    tiles = grey.reshape(ny, tile, nx, tile).swapaxes(1, 2).reshape(-1, tile, tile)
    index, (i, j) = np.arange(len(tiles))[:, None, None], np.ogrid[:levels, :levels]
    neighbours = [
        (tiles[:, :, :-1], tiles[:, :, 1:]),
        (tiles[:, :-1, :-1], tiles[:, 1:, 1:]),
        (tiles[:, :-1], tiles[:, 1:]),
        (tiles[:, :-1, 1:], tiles[:, 1:, :-1]),
    ]
    features = np.empty((len(tiles), 4, 5))
    for direction, (a, b) in enumerate(neighbours):
        codes = (index * levels + a) * levels + b
        counts = np.bincount(codes.ravel(), minlength=len(tiles) * levels**2).reshape(-1, levels, levels)
        P = counts + counts.transpose(0, 2, 1)
        P = P / P.sum(axis=(1, 2), keepdims=True)
        mean = np.sum(P * i, axis=(1, 2), keepdims=True)
        variance = np.sum(P * (i - mean) ** 2, axis=(1, 2))
        features[:, direction, 0] = np.sum(P**2, axis=(1, 2))
        features[:, direction, 1] = np.sum(P * (i - j) ** 2, axis=(1, 2))
        features[:, direction, 2] = np.sum(P / (1 + (i - j) ** 2), axis=(1, 2))
        features[:, direction, 3] = np.sum(P * (i - mean) * (j - mean), axis=(1, 2)) / variance
        features[:, direction, 4] = -np.sum(P * np.log2(np.where(P > 0, P, 1)), axis=(1, 2))
    return features.reshape(ny, nx, 4, 5)


def traffic_video(rng, frames, height, width):
    """Bright and dark boxes cross a scene in which some pixels flicker."""
    t, y, x = np.ogrid[:frames, :height, :width]
    leaves = (np.sin(x / 15) * np.sin(y / 12) > 0.6) & (rng.random((frames, height, width)) < 0.4)
    scene = 110 + 35 * np.sin(x / 31 + y / 19) + 50 * leaves
    video = np.where(((x + 3 * t + 17 * (y // 20)) % 90 < 14) & (y % 20 < 11), 30 + 190 * (y // 20 % 2), scene)
    return (video + rng.normal(0, 3, video.shape)).clip(0, 255).astype(np.uint8)


@workload(lambda r, s: (traffic_video(r, s(40, 3), s(180, 3, least=7), s(240, 3, least=9)),))
def subtract_background(video, rate=0.03, background_share=0.7):
    """Stauffer and Grimson's three Gaussians for each pixel. Returns what moves in each frame, and the still scene."""
    shape, k = (3, *video.shape[1:]), np.arange(3)[:, None, None]
    weight, mean, variance = np.zeros(shape), np.zeros(shape), np.full(shape, 225.0)
    weight[0], mean[0] = 1, video[0]
    moving = np.empty(video.shape, bool)
    for t, frame in enumerate(video):
        offset = frame - mean
        close = offset**2 < 2.5**2 * variance
        matched = close & (k == np.argmax(np.where(close, weight, -1), axis=0))
        found = matched.any(axis=0)
        heavier = weight > np.sum(weight * matched, axis=0)
        moving[t] = ~found | (np.sum(weight * heavier, axis=0) > background_share)
        replaced = ~found & (k == np.argmin(weight, axis=0))
        weight += rate * (matched - weight)
        rho = matched * rate / np.maximum(weight, rate)
        mean = np.where(replaced, frame, mean + rho * offset)
        variance = np.where(replaced, 225.0, np.maximum(variance + rho * (offset**2 - variance), 15.0))
        weight[replaced] = 0.05
        weight /= weight.sum(axis=0)
    return moving, np.take_along_axis(mean, weight.argmax(axis=0)[None], axis=0)[0]


def stained_nuclei(rng, height, width):
    """Bright discs of several sizes, with noise."""
    y, x = np.indices((height, width))
    size, down, across = rng.uniform(-3, 3, (3, height // 26 + 1, width // 26 + 1))[:, y // 26, x // 26]
    outside = np.hypot(y % 26 - 12 - down, x % 26 - 12 - across) - 6 - size
    return (110 - 60 * np.tanh(outside / 1.5) + rng.normal(0, 4, y.shape)).clip(0, 255).astype(np.uint8)


def bell(sigma):
    taps = np.exp(-0.5 * (np.arange(-int(2 * sigma + 1), int(2 * sigma + 1) + 1) / sigma) ** 2)
    return taps / taps.sum()


@workload(lambda r, s: (stained_nuclei(r, s(480, 2, least=21), s(640, 2, least=23)), (3, 5, 7, 9)))
def radial_symmetry(image, radii, least_share=0.07, saturation=9.9):
    """Loy and Zelinsky's transform. Each edge votes for a bright centre ahead of it, and for a dark one behind."""
    (height, width), p = image.shape, np.pad(image.astype(float), 1, mode="edge")
    down, across = p[:-2] + 2 * p[1:-1] + p[2:], p[:, :-2] + 2 * p[:, 1:-1] + p[:, 2:]
    gx, gy = down[:, 2:] - down[:, :-2], across[2:] - across[:-2]
    strength = np.sqrt(gx**2 + gy**2)
    y, x = np.nonzero(strength > least_share * strength.max())
    gx, gy, strength = gx[y, x], gy[y, x], strength[y, x]
    symmetry = np.zeros(image.shape)
    for radius in radii:
        dy, dx = np.rint(radius * gy / strength).astype(int), np.rint(radius * gx / strength).astype(int)
        votes, weights = np.zeros(image.shape), np.zeros(image.shape)
        for sign in (1, -1):
            row, column = y + sign * dy, x + sign * dx
            inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
            np.add.at(votes, (row[inside], column[inside]), sign)
            np.add.at(weights, (row[inside], column[inside]), sign * strength[inside])
        taps = bell(radius / 4)
        F = np.pad(weights / saturation * (np.minimum(np.abs(votes), saturation) / saturation) ** 2, len(taps) // 2)
        F = sum(tap * F[k : k + height] for k, tap in enumerate(taps))
        symmetry += radius * sum(tap * F[:, k : k + width] for k, tap in enumerate(taps))
    return symmetry / len(radii)


def warped_texture(rng, height, width, count):
    """Two frames of a pattern that moves by a few pixels, and the rows and columns of points to follow."""
    y, x = np.indices((height, width))

    def frame(y, x):
        coarse = 40 * np.sin(x / 7 + np.sin(y / 23)) + 40 * np.sin(y / 6 + np.cos(x / 19))
        return (128 + coarse + 25 * np.sin(x / 2.5) * np.cos(y / 3) + rng.normal(0, 1, y.shape)).astype(np.uint8)

    points = rng.uniform(4, [height - 5, width - 5], (count, 2))
    return frame(y, x), frame(y - 2.5 * np.sin(x / 90), x - 3 * np.cos(y / 70)), points


def bilinear(image, y, x):
    y, x = np.clip(y, 0, image.shape[0] - 1), np.clip(x, 0, image.shape[1] - 1)
    i, j = np.minimum(y.astype(int), image.shape[0] - 2), np.minimum(x.astype(int), image.shape[1] - 2)
    b, a = y - i, x - j
    upper, lower = (1 - a) * image[i, j] + a * image[i, j + 1], (1 - a) * image[i + 1, j] + a * image[i + 1, j + 1]
    return (1 - b) * upper + b * lower


def halved(image):
    even = image[: image.shape[0] // 2 * 2, : image.shape[1] // 2 * 2]
    return (even[::2, ::2] + even[::2, 1::2] + even[1::2, ::2] + even[1::2, 1::2]) / 4


@workload(lambda r, s: warped_texture(r, s(360, 2, least=33), s(480, 2, least=41), s(600)))
def track_features(first, second, points, levels=3, radius=7, iterations=4, ridge=10.0):
    """Lucas and Kanade's tracker on a pyramid. Returns each point's motion, and the mean mismatch of its window."""
    pyramid = [(first.astype(float), second.astype(float))]
    for _ in range(levels - 1):
        pyramid.append((halved(pyramid[-1][0]), halved(pyramid[-1][1])))
    down, across = np.mgrid[-radius : radius + 1, -radius : radius + 1].reshape(2, -1)
    motion = np.zeros_like(points)
    for level in reversed(range(levels)):
        (old, new), centres = pyramid[level], (points + 0.5) / 2**level - 0.5
        y, x = centres[:, :1] + down, centres[:, 1:] + across
        template = bilinear(old, y, x)
        gy, gx = (bilinear(slope, y, x) for slope in np.gradient(old))
        yy, xy, xx = np.sum(gy * gy, axis=1) + ridge, np.sum(gx * gy, axis=1), np.sum(gx * gx, axis=1) + ridge
        motion *= 2
        for _ in range(iterations):
            error = template - bilinear(new, y + motion[:, :1], x + motion[:, 1:])
            by, bx = np.sum(error * gy, axis=1), np.sum(error * gx, axis=1)
            motion += np.column_stack([xx * by - xy * bx, yy * bx - xy * by]) / (xx * yy - xy**2)[:, None]
    return motion, np.abs(error).mean(axis=1)


def spotted_image(rng, height, width):
    """Bright and dark spots of several sizes, with noise."""
    y, x = np.indices((height, width))
    spots = sum(np.sin(x / r + np.sin(y / (5 * r))) * np.sin(y / r + np.cos(x / (4 * r))) for r in (1.9, 4.3, 9.1))
    return np.clip(128 + 40 * spots + rng.normal(0, 4, y.shape), 0, 255).astype(np.uint8)


def blur_taps(sigma):
    radius = int(3 * sigma + 0.5)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return taps / taps.sum()


def blurred(image, sigma):
    taps = blur_taps(sigma)
    padded = np.pad(image, len(taps) // 2, mode="edge")
    columns = sliding_window_view(padded, len(taps), axis=0) @ taps
    return sliding_window_view(columns, len(taps), axis=1) @ taps


@workload(lambda r, s: (spotted_image(r, s(540, 2, least=33), s(720, 2, least=41)),))
def scale_space_keypoints(image, octaves=3, scales=3, sigma=1.6, contrast=0.01, edge=10.0):
    """Lowe's extrema of differences of Gaussians, refined by parabolas: rows of `y, x, size, response`."""
    base, found = blurred(image / 255, sigma), []
    increments = sigma * np.sqrt(np.diff(4 ** (np.arange(scales + 3) / scales)))
    for octave in range(octaves):
        stack = [base]
        for increment in increments:
            stack.append(blurred(stack[-1], increment))
        D = np.diff(stack, axis=0)
        top = bottom = D
        for _ in range(3):
            top = np.moveaxis(np.maximum(np.maximum(top[:-2], top[2:]), top[1:-1]), 0, -1)
            bottom = np.moveaxis(np.minimum(np.minimum(bottom[:-2], bottom[2:]), bottom[1:-1]), 0, -1)
        inner = D[1:-1, 1:-1, 1:-1]
        k, i, j = np.argwhere(((inner == top) | (inner == bottom)) & (np.abs(inner) > contrast)).T + 1
        ahead = np.array([D[k + 1, i, j], D[k, i + 1, j], D[k, i, j + 1]])
        behind = np.array([D[k - 1, i, j], D[k, i - 1, j], D[k, i, j - 1]])
        slope, bend = (ahead - behind) / 2, ahead + behind - 2 * D[k, i, j]
        twist = (D[k, i + 1, j + 1] - D[k, i + 1, j - 1] - D[k, i - 1, j + 1] + D[k, i - 1, j - 1]) / 4
        rounded = edge * (bend[1] + bend[2]) ** 2 < (edge + 1) ** 2 * (bend[1] * bend[2] - twist**2)
        offset = -slope / bend
        place = np.array([i + offset[1], j + offset[2], sigma * 2 ** ((k + offset[0]) / scales)]) * 2**octave
        found.append(np.vstack([place, D[k, i, j] + 0.5 * np.sum(slope * offset, axis=0)]).T[rounded])
        base = stack[scales][::2, ::2]
    return np.concatenate(found)


def focal_stack(rng, frames, height, width):
    """Colour pictures of a rough, hilly surface, whose grain fades away from the plane of focus."""
    y, x = np.ix_(np.linspace(0, 5, height), np.linspace(0, 7, width))
    relief, grain = (frames - 1) * (0.5 + 0.45 * np.sin(x) * np.cos(y)), rng.normal(0, 30, (height, width))
    tint = 128 + 40 * np.sin((x + y)[..., None] + np.arange(3))
    pictures = (grain / (1 + (k - relief) ** 2 / 4) + rng.normal(0, 1, grain.shape) for k in range(frames))
    return np.array([np.clip(tint + picture[..., None], 0, 255).astype(np.uint8) for picture in pictures])


def focus_measure(picture, radius):
    """Nayar's modified Laplacian, summed over a square."""
    grey = np.pad(picture @ np.array([77, 150, 29], np.int32) >> 8, radius + 1, mode="edge")
    twice = 2 * grey[1:-1, 1:-1]
    laplacian = np.abs(twice - grey[:-2, 1:-1] - grey[2:, 1:-1]) + np.abs(twice - grey[1:-1, :-2] - grey[1:-1, 2:])
    table, side = np.pad(laplacian.cumsum(axis=0).cumsum(axis=1), (1, 0)), 2 * radius + 1
    return table[side:, side:] - table[side:, :-side] - table[:-side, side:] + table[:-side, :-side]


@workload(lambda r, s: (focal_stack(r, s(15, 3), s(360, 3, least=11), s(480, 3, least=13)),))
def shape_from_focus(stack, radius=3):
    """The depth at which each pixel is sharpest, by a Gaussian through three frames; and a picture all in focus."""
    frames, height, width, _ = stack.shape
    focus = np.array([focus_measure(picture, radius) for picture in stack])
    best, (y, x) = focus.argmax(axis=0), np.ogrid[:height, :width]
    before, peak, after = (np.log1p(focus[np.clip(best + k, 0, frames - 1), y, x]) for k in (-1, 0, 1))
    offset = 0.5 * (after - before) / (2 * peak - before - after + 1e-9)
    depth = np.pad(best + np.where((best > 0) & (best < frames - 1), offset, 0), 1, mode="edge")
    smooth = np.median([depth[i : i + height, j : j + width] for i in range(3) for j in range(3)], axis=0)
    return smooth, stack[best, y, x]


def stained_page(rng, height, width):
    """Lines of wavy strokes on blotchy paper."""
    y, x = np.ogrid[:height, :width]
    paper = 185 + 40 * np.sin(x / 90) * np.cos(y / 130)
    strokes = (np.sin(0.55 * x + 2 * np.sin(0.3 * y + 0.02 * x)) > 0.45) & (y % 32 < 20) & (x % 71 < 58)
    return np.clip(paper * (1 - 0.5 * strokes) + rng.normal(0, 12, (height, width)), 1, 255).astype(np.uint8)


def square_filter(image, radius, combine):
    """Combines the pixels of each square, down and then across."""
    height, width = image.shape
    padded = np.pad(image, radius, mode="edge")
    down = padded[:height].copy()
    for k in range(1, 2 * radius + 1):
        combine(down, padded[k : k + height], out=down)
    across = down[:, :width].copy()
    for k in range(1, 2 * radius + 1):
        combine(across, down[:, k : k + width], out=across)
    return across


@workload(lambda r, s: (stained_page(r, s(1800, 2, least=33), s(1300, 2, least=33)),))
def binarise_manuscript(page, stroke=5, window=7, bias=0.23):
    """Divides out the paper, applies Sauvola's threshold and drops specks. Returns page, ink and each row's ink."""
    paper = square_filter(square_filter(page, stroke, np.maximum), stroke, np.minimum)
    flat = page.astype(np.int32) * 255 // np.maximum(paper, 1)
    area = (2 * window + 1) ** 2
    mean = square_filter(flat, window, np.add) / area
    spread = np.sqrt(np.maximum(square_filter(flat**2, window, np.add) / area - mean**2, 0))
    dark = flat < mean * (1 + bias * (spread / 128 - 1))
    company = square_filter(dark.astype(np.uint8), 1, np.add)
    ink = np.where(dark, company > 2, company > 6)
    return flat.astype(np.uint8), ink, ink.sum(axis=1)


def stone_wall(rng, height, width):
    """A colour photograph of blocks with a fine grain."""
    y, x = np.ix_(np.arange(height), np.arange(width))
    course = (y + 4 * np.sin(x / 31)).astype(int) // 29
    colours = rng.uniform(50, 205, (height // 29 + 2, width // 47 + 2, 3))
    picture = colours[course, (x + 23 * (course % 2)) // 47] + rng.normal(0, 4, (height, width, 3))
    return np.clip(picture, 0, 255).astype(np.uint8)


def smooth_rows(image, feedback):
    """A first-order recursive filter along each row and back, in place."""
    for x in range(1, image.shape[1]):
        image[:, x] += feedback[:, x - 1, None] * (image[:, x - 1] - image[:, x])
    for x in range(image.shape[1] - 2, -1, -1):
        image[:, x] += feedback[:, x, None] * (image[:, x + 1] - image[:, x])


@workload(lambda r, s: (stone_wall(r, s(480, 2, least=11), s(640, 2, least=13)),))
def domain_transform(photo, sigma_space=20.0, sigma_range=0.4, passes=3, boost=2.5):
    """Gastal and Oliveira's edge-aware smoothing, and the photograph with its detail raised."""
    image = photo.astype(np.float32) / 255
    across = 1 + sigma_space / sigma_range * np.abs(np.diff(image, axis=1)).sum(axis=2)
    down = 1 + sigma_space / sigma_range * np.abs(np.diff(image, axis=0)).sum(axis=2)
    base = image.copy()
    for k in range(passes):
        sigma = sigma_space * math.sqrt(3) * 2 ** (passes - k - 1) / math.sqrt(4**passes - 1)
        rate = -math.sqrt(2) / sigma
        smooth_rows(base, np.exp(rate * across))
        smooth_rows(base.transpose(1, 0, 2), np.exp(rate * down).T)
    return base, np.clip(base + boost * (image - base), 0, 1)


def marked_portraits(rng, height, width, lines=14):
    """Two colour pictures, and the ends of the lines that mark the same features in each."""
    y, x, colour = np.ix_(np.arange(height), np.arange(width), np.arange(3))
    pictures = [128 + 90 * np.sin(x / k + colour) * np.cos(y / (k + 9) - colour) for k in (23, 37)]
    pictures = [np.clip(each + rng.normal(0, 5, each.shape), 0, 255).astype(np.uint8) for each in pictures]
    angle = rng.uniform(0, 2 * np.pi, lines)
    half = 0.09 * np.stack([np.cos(angle), np.sin(angle)], axis=1)
    ends = rng.uniform(0.15, 0.85, (lines, 1, 2)) + np.stack([-half, half], axis=1)
    return *pictures, ends * (width, height), (ends + rng.normal(0, 0.015, ends.shape)) * (width, height)


def sample_picture(picture, x, y):
    """Bilinear interpolation, with the edges continued outwards."""
    height, width, _ = picture.shape
    x, y = np.clip(x, 0, width - 1), np.clip(y, 0, height - 1)
    j, i = np.minimum(x.astype(int), width - 2), np.minimum(y.astype(int), height - 2)
    fx, fy = (x - j)[..., None], (y - i)[..., None]
    top = (1 - fx) * picture[i, j] + fx * picture[i, j + 1]
    bottom = (1 - fx) * picture[i + 1, j] + fx * picture[i + 1, j + 1]
    return (1 - fy) * top + fy * bottom


@workload(lambda r, s: marked_portraits(r, s(480, 2, least=11), s(400, 2, least=9)))
def field_morphing(first, second, first_lines, second_lines, t=0.4, softness=2.0):
    """Beier and Neely's frame between two pictures: each pixel keeps its place relative to the lines near it."""
    y, x = np.indices(first.shape[:2], dtype=float)
    total, sources = np.zeros_like(x), np.zeros((2, 2, *x.shape))
    for lines in zip(first_lines, second_lines):
        (px, py), (qx, qy) = (1 - t) * lines[0] + t * lines[1]
        length = math.hypot(qx - px, qy - py)
        along = ((x - px) * (qx - px) + (y - py) * (qy - py)) / length**2
        across = ((y - py) * (qx - px) - (x - px) * (qy - py)) / length
        beyond = (along - np.clip(along, 0, 1)) * length
        weight = length / (softness + np.sqrt(across**2 + beyond**2)) ** 2
        total += weight
        for source, (start, end) in zip(sources, lines):
            ex, ey = end - start
            norm = math.hypot(ex, ey)
            source[0] += weight * (start[0] + along * ex - across * (ey / norm))
            source[1] += weight * (start[1] + along * ey + across * (ex / norm))
    sources /= total
    return (1 - t) * sample_picture(first, *sources[0]) + t * sample_picture(second, *sources[1])


def interlaced_clip(rng, frames, height, width):
    """Slanting stripes that drift behind a still panel. The odd rows are half a frame later than the even ones."""
    t, y, x = np.ix_(np.arange(frames), np.arange(height), np.arange(width))
    moved = np.where(x > 0.8 * width, 0, 5 * (t + y % 2 / 2))
    scene = 128 + 90 * np.tanh(3 * np.sin((x - moved) / 9 + 12 * np.sin(y / 70)))
    return (scene + rng.integers(-4, 5, scene.shape, np.int8)).astype(np.uint8)


@workload(lambda r, s: (interlaced_clip(r, s(20, 3), s(576, 3, least=9), s(720, 3, least=11)),))
def deinterlace(video):
    """Rebuild the odd rows after Niedermayer's yadif: along the edges, within limits that the motion sets."""
    frames, height, width = video.shape
    padded = np.pad(video, ((1, 1), (2, 2), (3, 3)), mode="reflect").astype(np.int16)

    def near(dt, dy, dx=0):
        return padded[1 + dt : 1 + dt + frames, 3 + dy : 2 + dy + height : 2, 3 + dx : 3 + dx + width]

    def mismatch(slope):
        return sum(np.abs(near(0, -1, dx + slope) - near(0, 1, dx - slope)) for dx in (-1, 0, 1))

    above, below = near(0, -1), near(0, 1)
    spatial, best = (above + below) >> 1, mismatch(0) - 1
    for way in (-1, 1):
        better = np.ones(best.shape, bool)
        for slope in (way, 2 * way):
            score = mismatch(slope)
            better &= score < best
            best = np.where(better, score, best)
            spatial = np.where(better, (near(0, -1, slope) + near(0, 1, -slope)) >> 1, spatial)
    upper, temporal, lower = ((near(-1, dy) + near(0, dy)) >> 1 for dy in (-2, 0, 2))
    motion = np.abs(near(-1, 0) - near(0, 0)) >> 1
    for dt in (-1, 1):
        motion = np.maximum(motion, (np.abs(near(dt, -1) - above) + np.abs(near(dt, 1) - below)) >> 1)
    peak = np.minimum(temporal - np.maximum(above, below), np.maximum(upper - above, lower - below))
    trough = np.minimum(np.minimum(above, below) - temporal, np.maximum(above - upper, below - lower))
    motion = np.maximum(motion, np.maximum(peak, trough))
    out = video.copy()
    out[:, 1::2] = np.clip(spatial, temporal - motion, temporal + motion)
    return out


def dithered_exposures(rng, count, height, width):
    """Pictures of one field; the weight of each pixel, which is zero where it is bad; and each pointing."""
    pointings = np.column_stack([rng.uniform(-3, 3, (count, 2)), rng.normal(0, 0.01, count)])
    y, x = np.indices((height, width))
    sky = np.array([100 + 900 * (np.sin((x + dx) / 5) * np.sin((y + dy) / 7)) ** 8 for dy, dx, _ in pointings])
    weights = rng.uniform(0.7, 1, sky.shape) * (rng.random(sky.shape) > 0.01)
    return rng.normal(sky, np.sqrt(sky)).astype(np.float32), weights.astype(np.float32), pointings


@workload(lambda r, s: dithered_exposures(r, s(8, 3), s(360, 3, least=9), s(480, 3, least=11)))
def drizzle(exposures, weights, pointings, zoom=1.5, drop=0.6, distortion=0.02):
    """Fruchter and Hook's stacking on a finer grid, with square drops that are no wider than its cells.

    Returns the picture and its weights.
    """
    _, height, width = exposures.shape
    rows, columns = int(zoom * height), int(zoom * width)
    y, x = np.meshgrid(np.arange(height) - (height - 1) / 2, np.arange(width) - (width - 1) / 2, indexing="ij")
    stretch = zoom * (1 + distortion * (x**2 + y**2) / (height**2 + width**2))
    side = drop * zoom
    flux, coverage = np.zeros(rows * columns), np.zeros(rows * columns)
    for exposure, weight, (dy, dx, angle) in zip(exposures, weights, pointings):
        top = stretch * (x * np.sin(angle) + y * np.cos(angle)) + zoom * dy + (rows - side) / 2
        left = stretch * (x * np.cos(angle) - y * np.sin(angle)) + zoom * dx + (columns - side) / 2
        i, j = np.floor(top).astype(int), np.floor(left).astype(int)
        upper, former = np.minimum((i + 1 - top) / side, 1), np.minimum((j + 1 - left) / side, 1)
        for row, tall in ((i, upper), (i + 1, 1 - upper)):
            for column, wide in ((j, former), (j + 1, 1 - former)):
                inside = (row >= 0) & (row < rows) & (column >= 0) & (column < columns)
                cells, share = (row * columns + column)[inside], (weight * tall * wide)[inside]
                flux += np.bincount(cells, share * exposure[inside], flux.size)
                coverage += np.bincount(cells, share, flux.size)
    picture = flux / np.maximum(coverage, 1e-3)
    return picture.reshape(rows, columns).astype(np.float32), coverage.reshape(rows, columns).astype(np.float32)


def inked_palm(rng, height, width):
    """Dark ridges that end and fork at scattered places, under uneven pressure."""
    y, x = np.indices((height, width))
    phase = 0.4 * np.hypot(y - 0.4 * height, x - 0.5 * width) + 3 * np.sin(x / 37) * np.sin(y / 45)
    phase += np.arctan2(np.sin(y / 23 + np.sin(x / 61)), np.sin(x / 29 + np.cos(y / 53)))
    return (128 + 80 * np.cos(phase) + 25 * np.sin(x / 90 + y / 70) + rng.uniform(-4, 4, x.shape)).astype(np.uint8)


def eight_neighbours(image):
    """Clockwise from the north."""
    rows, columns = image.shape
    padded = np.pad(image, 1)
    places = ((0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0), (0, 0))
    return [padded[i : i + rows, j : j + columns] for i, j in places]


def crossing_number(ring):
    return sum((a < b).astype(np.uint8) for a, b in zip(ring, ring[1:] + ring[:1]))


@workload(lambda r, s: (inked_palm(r, 16 * s(72, 2, least=1), 16 * s(90, 2, least=3)),))
def ridge_minutiae(scan, block=16, passes=8):
    """Zhang and Suen's thinning of what is darker than its block. Returns the skeleton, its endings and its forks."""
    rows, columns = scan.shape
    tiles = scan.reshape(rows // block, block, columns // block, block)
    skeleton = (tiles < tiles.mean(axis=(1, 3), keepdims=True)).reshape(rows, columns).astype(np.uint8)
    for turn in range(2 * passes):
        ring = eight_neighbours(skeleton)
        north, east, south, west = ring[::2]
        count = sum(ring)
        inner = east & south & (north | west) if turn % 2 == 0 else north & west & (east | south)
        skeleton[(count >= 2) & (count <= 6) & (crossing_number(ring) == 1) & (inner == 0)] = 0
    branches = skeleton * crossing_number(eight_neighbours(skeleton))
    return skeleton, np.argwhere(branches == 1), np.argwhere(branches >= 3)


def lit_relief(rng, height, width, lamps=12):
    """Photographs of a glossy relief under one lamp after another, the lamps' directions, and the camera's response."""
    y, x = np.indices((height, width))
    normals = np.stack([0.7 * np.sin(x / 13 + np.cos(y / 31)), 0.7 * np.cos(y / 17 + x / 41), np.ones(x.shape)], -1)
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
    around, tilt = 2 * np.pi * np.arange(lamps) / lamps, 0.6 + 0.5 * (np.arange(lamps) % 2)
    lights = np.column_stack([np.sin(tilt) * np.cos(around), np.sin(tilt) * np.sin(around), np.cos(tilt)])
    shading = np.maximum(np.moveaxis(normals @ lights.T, -1, 0), 0)
    radiance = (0.6 + 0.2 * np.sin(x / 7) * np.sin(y / 9)) * shading + 0.3 * shading**60
    photographs = np.clip(255 * radiance ** (1 / 2.2) + rng.normal(0, 1, radiance.shape), 0, 255).astype(np.uint8)
    return photographs, lights.astype(np.float32), np.linspace(0, 1, 256, dtype=np.float32) ** 2.2


@workload(lambda r, s: lit_relief(r, s(240, 2), s(320, 2)))
def photometric_stereo(photographs, lights, response, rounds=3, tolerance=0.1):
    """Woodham's normals and albedo. Shadows and burnt pixels are left out, and highlights lose their weight."""
    brightness = np.moveaxis(response[photographs], 0, -1)
    usable = np.moveaxis((photographs > 20) & (photographs < 250), 0, -1)
    outers = lights[:, :, None] * lights[:, None, :]
    weights = usable.astype(np.float32)
    for _ in range(rounds):
        gram = np.tensordot(weights, outers, axes=1) + 1e-3 * np.eye(3, dtype=np.float32)
        scaled = np.linalg.solve(gram, ((weights * brightness) @ lights)[..., None])[..., 0]
        residual = brightness - scaled @ lights.T
        weights = usable / (1 + (residual / tolerance) ** 2)
    albedo = np.linalg.norm(scaled, axis=-1)
    return scaled / np.maximum(albedo, 1e-6)[..., None], albedo, weights.mean(axis=-1)


def dotted_tissue(rng, height, width):
    """A picture of four kinds of tissue, and scattered marks that name the kind beneath them. Zero is no mark."""
    y, x = np.indices((height, width))
    kind = (np.sin(x / 19 + np.cos(y / 23)) > 0) + 2 * (np.cos(y / 15 - x / 47) > 0.2)
    stains = np.array([[220, 190, 210], [170, 90, 160], [200, 120, 130], [90, 60, 140]])
    image = np.clip(stains[kind] + rng.normal(0, 10, (height, width, 3)), 0, 255).astype(np.uint8)
    return image, np.where(rng.random(kind.shape) < 0.01, kind + 1, 0).astype(np.uint8)


@workload(lambda r, s: dotted_tissue(r, s(300, 2), s(400, 2)))
def grow_cut(image, marks, rounds=20):
    """Vezhnevets and Konouchine's segmentation: pixels conquer their neighbours, the more easily the more alike.

    Returns the labels, their strengths, and how many labels change in each round.
    """
    height, width = marks.shape
    around = [np.s_[i : i + height, j : j + width] for i in range(3) for j in range(3) if (i, j) != (1, 1)]
    colour = image / 255
    padded = np.pad(colour, ((1, 1), (1, 1), (0, 0)), mode="edge")
    likeness = [1 - np.linalg.norm(colour - padded[shift], axis=2) / np.sqrt(3) for shift in around]
    labels, strength, changes = marks.copy(), (marks > 0).astype(float), []
    for _ in range(rounds):
        old_labels, old_strength = np.pad(labels, 1), np.pad(strength, 1)
        for shift, alike in zip(around, likeness):
            attack = alike * old_strength[shift]
            labels = np.where(attack > strength, old_labels[shift], labels)
            strength = np.maximum(strength, attack)
        changes.append(np.count_nonzero(labels != old_labels[1:-1, 1:-1]))
    return labels, strength, np.array(changes)


def uniform_labels():
    """Each ring of eight bits with at most two changes has a label of its own. The other rings share the label 58."""
    rings = np.arange(256, dtype=np.uint8)
    uniform = np.bitwise_count(rings ^ (rings << 1 | rings >> 7)) <= 2
    return np.where(uniform, np.cumsum(uniform) - 1, 58)


def side_lit_faces(rng, n, height, width):
    y, x = np.indices((height, width))
    skin = rng.normal(0.6 + 0.2 * np.sin(x / 5 + rng.uniform(0, 6, (n, 1, 1))) * np.cos(y / 7), 0.05)
    return np.clip(255 * skin * (0.25 + 0.75 * x / width), 0, 255).astype(np.uint8), uniform_labels()


@workload(lambda r, s: side_lit_faces(r, s(90, 3), s(150, 3, least=25), s(130, 3, least=25)))
def ternary_patterns(faces, labels, grid=4, alpha=0.1, tau=10.0, threshold=0.3):
    """Tan and Triggs's description of faces in bad light: even out the contrast, then count local ternary patterns.

    Returns the histograms of the brighter and of the darker neighbours, for each face and cell.
    """
    height, width = faces.shape[1] - 16, faces.shape[2] - 16
    cells = np.arange(height)[:, None] * grid // height * grid + np.arange(width) * grid // width
    histograms = np.empty((len(faces), 2, grid * grid, 59), int)

    def blur(image, sigma):
        bell = np.exp(-0.5 * (np.arange(-6, 7) / sigma) ** 2)
        for axis in (0, 1):
            image = sliding_window_view(image, 13, axis=axis) @ (bell / bell.sum())
        return image

    for face, out in zip(faces, histograms):
        image = (face + 1.0) ** 0.2
        image = blur(image, 1.0) - blur(image, 2.0)
        image /= np.mean(np.abs(image) ** alpha) ** (1 / alpha)
        image /= np.mean(np.minimum(np.abs(image), tau) ** alpha) ** (1 / alpha)
        image = tau * np.tanh(image / tau)
        brighter, darker = np.zeros((2, height, width), np.uint8)
        for bit, (i, j) in enumerate([(0, 0), (0, 2), (0, 4), (2, 4), (4, 4), (4, 2), (4, 0), (2, 0)]):
            contrast = image[i : i + height, j : j + width] - image[2:-2, 2:-2]
            brighter |= (contrast > threshold).astype(np.uint8) << bit
            darker |= (contrast < -threshold).astype(np.uint8) << bit
        for k, codes in enumerate((brighter, darker)):
            out[k] = np.bincount((59 * cells + labels[codes]).ravel(), minlength=59 * grid**2).reshape(-1, 59)
    return histograms


def window_scene(rng, height, width):
    """A textured grey image with bright and dark patches."""
    y, x = np.indices((height, width))
    light = 0.55 + 0.25 * np.tanh(8 * np.sin(x / 47) * np.cos(y / 31)) + 0.05 * np.sin(x / 2.3 + y / 3.1)
    return (np.clip(rng.normal(light, 0.02), 0, 1).astype(np.float32),)


@workload(lambda r, s: window_scene(r, s(900, 2, least=19), s(1200, 2, least=19)))
def local_laplacian(image, depth=5, shades=8, boost=1.0, sigma=0.15):
    """Enhance detail without halos: each coefficient of the pyramid comes from a copy remapped about its own grey.

    This is Aubry's fast form, which interpolates between a few such copies.
    """

    def shrink(a):
        for _ in range(2):
            p = np.pad(a, ((2, 2), (0, 0)), mode="edge")
            a = ((p[:-4:2] + p[4::2] + 4 * (p[1:-3:2] + p[3:-1:2]) + 6 * p[2:-2:2]) / 16).T
        return a

    def enlarge(a, shape):
        for size in shape:
            twice = np.repeat(a, 2, axis=0)
            twice[1:-1:2] = (a[:-1] + a[1:]) / 2
            a = twice[:size].T
        return a

    greys = [image]
    for _ in range(depth):
        greys.append(shrink(greys[-1]))
    details = [np.zeros_like(grey) for grey in greys[:-1]]
    for shade in range(shades):
        offset = image - shade / (shades - 1)
        fine = image + boost * offset * np.exp(-(offset**2) / (2 * sigma**2))
        for grey, detail in zip(greys, details):
            coarse = shrink(fine)
            detail += np.maximum(1 - np.abs(grey * (shades - 1) - shade), 0) * (fine - enlarge(coarse, fine.shape))
            fine = coarse
    result = greys[-1]
    for detail in reversed(details):
        result = enlarge(result, detail.shape) + detail
    return result


def studio_frames(rng, height, width):
    """Figures with soft edges before a green screen, and the scene to put behind them."""
    y, x = np.indices((height, width))[..., None]
    cover = np.clip(0.5 + 6 * np.sin(x / 83) * np.cos(y / 59), 0, 1)
    front = cover * (np.array([190, 140, 120]) + 30 * np.sin(y / 11)) + (1 - cover) * np.array([40, 180, 70])
    back = 128 + 90 * np.sin(x / np.array([31, 47, 71]) + y / 53)
    return [np.clip(rng.normal(frame, 5), 0, 255).astype(np.uint8) for frame in (front, back)]


@workload(lambda r, s: studio_frames(r, s(1200, 2), s(1920, 2)))
def chroma_key(front, back, key=(-0.09, -0.24), inner=0.08, outer=0.25):
    """Replace a green screen: pull a matte from the distance in chroma, choke and feather it, take the green spill out
    of the figures, and blend in linear light, with a gamma of two.
    """
    colour = front.astype(np.float32) / 255
    red, green, blue = np.moveaxis(colour, -1, 0)
    luma = 0.2126 * red + 0.7152 * green + 0.0722 * blue
    distance = np.sqrt(((blue - luma) / 1.8556 - key[0]) ** 2 + ((red - luma) / 1.5748 - key[1]) ** 2)
    t = np.clip((distance - inner) / (outer - inner), 0, 1)

    matte = np.pad(t * t * (3 - 2 * t), 3, mode="edge")
    matte = np.minimum(np.minimum(matte[:-2], matte[1:-1]), matte[2:])
    matte = np.minimum(np.minimum(matte[:, :-2], matte[:, 1:-1]), matte[:, 2:])
    matte = (matte[:-4] + 4 * matte[1:-3] + 6 * matte[2:-2] + 4 * matte[3:-1] + matte[4:]) / 16
    matte = (matte[:, :-4] + 4 * matte[:, 1:-3] + 6 * matte[:, 2:-2] + 4 * matte[:, 3:-1] + matte[:, 4:]) / 16

    spill = np.maximum(green - (red + blue) / 2, 0)
    colour[..., 1] -= spill
    colour += 0.3 * spill[..., None]
    alpha = matte[..., None]
    return np.sqrt(alpha * colour**2 + (1 - alpha) * (back.astype(np.float32) / 255) ** 2)
