"""Images, sound and geometry."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .registry import workload


@workload(lambda r, s: (r.integers(0, 256, (s(500, 2, least=7), s(600, 2, least=9)), np.uint8),))
def denoise_and_threshold(img):
    windows = sliding_window_view(np.pad(img, 1, mode="reflect"), (3, 3))
    clean = np.median(windows, axis=(-2, -1)).astype(img.dtype)
    hist = np.bincount(clean.ravel(), minlength=256).astype(float)
    cdf = hist.cumsum()
    lookup = np.uint8(255 * (cdf - cdf.min()) / (cdf.max() - cdf.min()))
    best, threshold = 0, 0
    for t in range(1, 256):
        w0, w1 = hist[:t].sum(), hist[t:].sum()
        if w0 == 0 or w1 == 0:
            continue
        m0, m1 = np.dot(np.arange(t), hist[:t]) / w0, np.dot(np.arange(t, 256), hist[t:]) / w1
        between = w0 * w1 * (m0 - m1) ** 2
        if between > best:
            best, threshold = between, t
    return lookup[clean], clean >= threshold


@workload(lambda r, s: (r.random((s(90, 3), s(256, 3, least=7))),))
def back_projection(sinogram):
    n_angles, n = sinogram.shape
    ramp = 2 * np.abs(np.fft.rfftfreq(2 * n))
    filtered = np.fft.irfft(np.fft.rfft(sinogram, 2 * n, axis=1) * ramp, axis=1)[:, :n]
    Y, X = np.mgrid[:n, :n] - n // 2
    image = np.zeros((n, n))
    for row, theta in zip(filtered, np.linspace(0.01, np.pi, n_angles, endpoint=False)):
        image += np.interp(X * np.cos(theta) - Y * np.sin(theta), np.arange(n) - n // 2, row, left=0, right=0)
    image[X**2 + Y**2 > (n // 2 - 0.5) ** 2] = 0
    return image * np.pi / (2 * n_angles)


def hz_to_mel(f):
    return 2595 * np.log10(1 + f / 700.0)


@workload(lambda r, s: (r.integers(-9000, 9000, s(1_000_000, least=1201), np.int16), 16000))
def mel_spectrogram(signal, rate, frame=400, hop=160, nfft=512, n_filters=26):
    emphasised = np.append(signal[0], signal[1:] - 0.97 * signal[:-1])
    n_frames = 1 + int(np.floor((len(emphasised) - frame) / hop))
    indices = np.tile(np.arange(frame), (n_frames, 1)) + np.tile(np.arange(0, n_frames * hop, hop), (frame, 1)).T
    frames = emphasised[indices.astype(np.int32, copy=False)]
    frames *= np.hamming(frame)
    power = np.absolute(np.fft.rfft(frames, nfft)) ** 2 / nfft
    hz = 700 * (10 ** (np.linspace(0, hz_to_mel(rate / 2), n_filters + 2) / 2595) - 1)
    bins = np.floor((nfft + 1) * hz / rate)
    bank = np.zeros((n_filters, nfft // 2 + 1))
    for m in range(1, n_filters + 1):
        left, centre, right = int(bins[m - 1]), int(bins[m]), int(bins[m + 1])
        for k in range(left, centre):
            bank[m - 1, k] = (k - bins[m - 1]) / (bins[m] - bins[m - 1])
        for k in range(centre, right):
            bank[m - 1, k] = (bins[m + 1] - k) / (bins[m + 1] - bins[m])
    energy = np.dot(power, bank.T)
    return 20 * np.log10(np.where(energy == 0, np.finfo(float).eps, energy))


@workload(lambda r, s: (np.hstack([p := 900 * r.random((s(3000, 2, least=9), 2)), p + 40]), r.random(len(p)), 0.3))
def suppress_overlaps(boxes, scores, limit):
    x1, y1, x2, y2 = boxes.T
    areas = (x2 - x1 + 1) * (y2 - y1 + 1)
    order = scores.argsort()[::-1]
    keep = []
    while order.size > 0:
        i = order[0]
        keep.append(i)
        w = np.maximum(0.0, np.minimum(x2[i], x2[order[1:]]) - np.maximum(x1[i], x1[order[1:]]) + 1)
        h = np.maximum(0.0, np.minimum(y2[i], y2[order[1:]]) - np.maximum(y1[i], y1[order[1:]]) + 1)
        overlap = w * h / (areas[i] + areas[order[1:]] - w * h)
        order = order[np.where(overlap <= limit)[0] + 1]
    return keep


@workload(lambda r, s: (r.random((s(200, 2, least=7), s(250, 2, least=9))) < 0.45,))
def label_regions(mask):
    rows, cols = mask.shape
    labels = np.zeros(mask.shape, dtype=np.int32)
    count = 0
    for seed in np.ndindex(rows, cols):
        if not mask[seed] or labels[seed]:
            continue
        count += 1
        labels[seed] = count
        stack = [seed]
        while stack:
            r, c = stack.pop()
            for dr, dc in [(-1, 0), (1, 0), (0, -1), (0, 1)]:
                nr, nc = r + dr, c + dc
                if 0 <= nr < rows and 0 <= nc < cols and mask[nr, nc] and labels[nr, nc] == 0:
                    labels[nr, nc] = count
                    stack.append((nr, nc))
    return labels, count


def normalize(v):
    return v / np.linalg.norm(v, axis=-1, keepdims=True)


SCENE = [
    {"centre": np.array([0.6, 0.1, 3.0]), "radius": 0.8, "colour": (1.0, 0.2, 0.2)},
    {"centre": np.array([-0.9, 0.0, 4.0]), "radius": 1.0, "colour": (0.2, 0.4, 1.0)},
    {"centre": np.array([0.0, -101.0, 3.0]), "radius": 100.0, "colour": (0.7, 0.7, 0.7)},
]


@workload(lambda r, s: (s(640, 2, least=9), s(480, 2, least=7), (5.0, 5.0, -2.0)))
def ray_tracer(width, height, light):
    u, v = np.meshgrid(np.linspace(-1, 1, width), np.linspace(0.75, -0.75, height))
    rays = normalize(np.dstack([u, v, np.ones_like(u)]).reshape(-1, 3))
    depth = np.full(len(rays), np.inf)
    image = np.zeros_like(rays)
    for sphere in SCENE:
        b = rays @ sphere["centre"]
        disc = b * b - sphere["centre"].dot(sphere["centre"]) + sphere["radius"] ** 2
        with np.errstate(invalid="ignore"):
            t = b - np.sqrt(disc)
        hit = (disc > 0) & (t > 1e-4) & (t < depth)
        if np.any(hit):
            depth[hit] = t[hit]
            points = rays[hit] * t[hit, None]
            shade = np.einsum("ij,ij->i", normalize(points - sphere["centre"]), normalize(light - points))
            image[hit] = 0.05 + np.outer(shade.clip(0, 1), sphere["colour"])
    return image.reshape(height, width, 3) ** (1 / 2.2)


@workload(lambda r, s: (r.random((n := s(60_000, least=9), 3)), (np.arange(2 * n)[:, None] // 2 + [0, 1, 4]) % n))
def mesh_normals(vertices, faces):
    tris = vertices[faces]
    face_normals = np.cross(tris[::, 1] - tris[::, 0], tris[::, 2] - tris[::, 0])
    normals = np.zeros(vertices.shape, dtype=vertices.dtype)
    for corner in faces.T:
        np.add.at(normals, corner, face_normals)
    edges = np.sort(faces[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2), axis=1)
    n_edges = len(np.unique(edges[:, 0] * len(vertices) + edges[:, 1]))
    area = 0.5 * np.sqrt((face_normals**2).sum(1)).sum()
    return np.nan_to_num(normalize(normals)), area, len(vertices) - n_edges + len(faces)
