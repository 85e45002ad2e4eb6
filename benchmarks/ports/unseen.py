"""Ports of the programs in `benchmarks.unseen`."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba import get_num_threads, njit, prange

from benchmarks.ports.common import (
    FINITE,
    decay,
    exp_fraction,
    f32,
    finite,
    higher,
    horner,
    i32,
    i64,
    inlined,
    serial,
    share,
    threaded,
    u64,
)
from benchmarks.unseen import SMALL_PRIMES

u8, u16, u32 = np.uint8, np.uint16, np.uint32
unlocked = njit(fastmath=FINITE, error_model="numpy", nogil=True)


@inlined
def givens(a, b):
    r = math.sqrt(a * a + b * b)
    return (a / r, b / r) if r > 0 else (1.0, 0.0)


@inlined
def turn_rows(M, i, lo, c, s):
    """From the start of a vector, since the rows hold zeros before `lo`."""
    above, below, first = u64(i - 1), u64(i), lo // 8 * 8
    for k in range(M.shape[1] - first):
        at = u64(first + k)
        a, b = M[above, at], M[below, at]
        M[above, at], M[below, at] = c * a + s * b, c * b - s * a


@inlined
def turn_columns(M, row, hi, lo, cosines, sines):
    """Four rows go through the rotations from `hi` down to `lo + 1`, each with its running entry in a register."""
    p, q, r, t = u64(row), u64(row + 1), u64(row + 2), u64(row + 3)
    a, b, d, e = M[p, hi], M[q, hi], M[r, hi], M[t, hi]
    for i in range(hi, lo, -1):
        at, before = u64(i), u64(i - 1)
        c, s, w, x, y, z = cosines[at], sines[at], M[p, before], M[q, before], M[r, before], M[t, before]
        M[p, at], M[q, at], M[r, at], M[t, at] = c * a + s * w, c * b + s * x, c * d + s * y, c * e + s * z
        a, b, d, e = c * w - s * a, c * x - s * b, c * y - s * d, c * z - s * e
    M[p, lo], M[q, lo], M[r, lo], M[t, lo] = a, b, d, e


@finite
def reduce_pencil(H, T, Qt, Zt, n):
    """All of a column's rotations from the left go first, and those from the right follow by rows."""
    cosines, sines = np.empty(n), np.empty(n)
    for j in range(n - 2):
        for i in range(n - 1, j + 1, -1):
            c, s = givens(H[i - 1, j], H[i, j])
            turn_rows(H, i, j, c, s)
            turn_rows(T, i, i - 1, c, s)
            turn_rows(Qt, i, max(i - j - 1, 0), c, s)
            H[i, j] = 0
        for row in range((n - 1) // 4 * 4, -1, -4):
            done = min(max(row + 3, j + 1), n - 1)
            turn_columns(T, row, n - 1, done, cosines, sines)
            turn_columns(H, row, n - 1, done, cosines, sines)
            for i in range(done, max(row - 1, j + 1), -1):
                cosines[i], sines[i] = givens(T[i, i], T[i, i - 1])
                turn_columns(T, row, i, i - 1, cosines, sines)
                T[i, i - 1] = 0
        for row in range(0, n, 4):
            turn_columns(H, row, min(max(row + 3, j + 1), n - 1), j + 1, cosines, sines)
        for i in range(n - 1, j + 1, -1):
            turn_rows(Zt, i, max(i - j - 1, 0), cosines[i], -sines[i])


def hessenberg_triangular(A, B):
    """A rotation is too short to share among threads."""
    n = len(A)
    H, T, Qt, Zt = np.zeros((4, -(-n // 4) * 4, -(-n // 8) * 8))
    H[:n, :n], T[:n, :n], Qt[:n, :n], Zt[:n, :n] = A, B, np.eye(n), np.eye(n)
    reduce_pencil(H, T, Qt, Zt, n)
    return H[:n, :n].copy(), T[:n, :n].copy(), Qt[:n, :n].T.copy(), Zt[:n, :n].T.copy()


@inlined
def upwind_flux(a, b, c, d, speed):
    """Through the face between `b` and `c`. Only the upwind slope is limited."""
    across, outer = c - b, b - a if speed > 0 else d - c
    slope = max(min(across, outer), min(max(across, outer), 0.0))
    return speed * b + 0.5 * speed * slope if speed > 0 else speed * c - 0.5 * speed * slope


@inlined
def face_fluxes(q, at, step, speeds, out):
    a, b, c, d = u64(at - 2 * step), u64(at - step), u64(at), u64(at + step)
    for k in range(len(out)):
        x = u64(k)
        out[k] = upwind_flux(q[a + x], q[b + x], q[c + x], q[d + x], speeds[k])


@finite
def stretch_rows(old, u, v, shear, lo, hi, rate, extensibility, new):
    """Fields have a periodic rim of two cells, and speeds are in cells per step. Returns the sum of the new traces."""
    (_, height, stride), flat, total = old.shape, old.reshape(-1), 0.0
    nx, plane = stride - 4, height * stride
    east, north, sources = np.empty(nx + 1), np.empty((2, 3, nx)), np.empty((3, nx))
    for c in range(3):
        face_fluxes(flat, c * plane + (lo + 2) * stride + 2, stride, v[lo], north[lo % 2, c])
    for i in range(lo, hi):
        xx, xy, yy, uy, vx, speeds = old[0, i + 2], old[1, i + 2], old[2, i + 2], shear[0, i], shear[1, i], u[i]
        for j in range(nx):
            a, b, d = xx[j + 2], xy[j + 2], yy[j + 2]
            kept, ux = 1 - rate * extensibility / (extensibility - a - d), speeds[j + 1] - speeds[j]
            sources[0, j] = kept * a + rate + 2 * (ux * a + uy[j] * b)
            sources[1, j] = kept * b + vx[j] * a + uy[j] * d
            sources[2, j] = kept * d + rate + 2 * (vx[j] * b + (v[i + 1, j] - v[i, j]) * d)
        for c in range(3):
            at, out, below, above = c * plane + (i + 2) * stride + 2, new[c, i + 2], north[i % 2, c], north[~i % 2, c]
            face_fluxes(flat, at, 1, speeds, east)
            face_fluxes(flat, at + stride, stride, v[i + 1], above)
            trace = 0.0
            for j in range(nx):
                value = sources[c, j] - (east[j + 1] - east[j]) - (above[j] - below[j])
                out[j + 2], trace = value, trace + value
            total += trace * (c != 1)
            out[0], out[1], out[-2], out[-1] = out[-4], out[-3], out[2], out[3]
            if i < 2 or i >= height - 6:
                rim = new[c, i + height - 2 if i < 2 else i - height + 6]
                for j in range(stride):
                    rim[j] = out[j]
    return total


@threaded
def stretch(old, u, v, shear, rate, extensibility, parts, new):
    total = 0.0
    for part in prange(parts):
        lo, hi = share(part, parts, len(u))
        total += stretch_rows(old, u, v, shear, lo, hi, rate, extensibility, new)
    return total


def polymer_stretching(C, u, v, steps, h=0.05, courant=0.3, relaxation=2.0, extensibility=100.0):
    scale, old = courant / (np.abs(u).max() + np.abs(v).max()), np.pad(C, ((0, 0), (2, 2), (2, 2)), mode="wrap")
    u, v, new = scale * np.hstack([u, u[:, :1]]), scale * np.vstack([v, v[:1]]), np.empty_like(old)
    uc, vc, stretches, parts = u[:, :-1] + u[:, 1:], v[:-1] + v[1:], np.empty(steps), get_num_threads()
    shear = np.stack([np.roll(uc, -1, 0) - np.roll(uc, 1, 0), np.roll(vc, -1, 1) - np.roll(vc, 1, 1)]) / 4
    for step in range(steps):
        stretches[step] = stretch(old, u, v, shear, scale * h / relaxation, extensibility, parts, new) / uc.size
        old, new = new, old
    C[:], before = old[:, 2:-2, 2:-2], new[:, 2:-2, 2:-2]
    stress = before / (relaxation - (before[0] + before[2]) * (relaxation / extensibility))
    stress[::2] -= 1 / relaxation
    return stress, stretches


@inlined
def harmonic_slopes(r0, r1, r2, z0, z1, z2, dr, dz):
    """Of density and height together, with one division."""
    for x in range(len(dr)):
        a, b, c, d = r1[x] - r0[x], r2[x] - r1[x], z1[x] - z0[x], z2[x] - z1[x]
        first, second = a + b if a * b > 0 else 1.0, c + d if c * d > 0 else 1.0
        both = 2 / (first * second)
        dr[x], dz[x] = max(a * b, 0.0) * second * both, max(c * d, 0.0) * first * both


@inlined
def end_slopes(r0, r1, z0, z1, dr, dz):
    for x in range(len(dr)):
        dr[x], dz[x] = r1[x] - r0[x], z1[x] - z0[x]


@inlined
def cubic_integral(r0, r1, z0, z1, dr0, dr1, dz0, dz1):
    bend = (dr1 - dr0) * (z1 - z0 - (dz1 + dz0) / 12) - (dz1 - dz0) * (r1 - r0 - (dr1 + dr0) / 12)
    return 0.5 * (r1 + r0) * (z1 - z0) - 0.1 * bend


@finite
def level_density(T, S, z, rho):
    for x in range(len(rho)):
        t = T[x]
        rho[x] = 3.1 - t * (0.0562 + t * (0.0063 - 3.7e-5 * t)) + (0.802 - 0.002 * t) * (S[x] - 35)
        rho[x] -= 2.5e-5 * z[x] * (2 - t)


@finite
def lower_pressure(rho, z, k, lo, hi, slopes, p):
    """Carries a band's pressure down to level `k`. `rho` is a ring of three levels, and `slopes` one of two."""
    here, above, below, dr, dz = rho[k % 3], rho[(k + 1) % 3], rho[(k - 1) % 3], slopes[k % 2, 0], slopes[k % 2, 1]
    z1, z2, dr2, dz2 = z[k, lo:hi], z[k + 1, lo:hi], slopes[~k % 2, 0], slopes[~k % 2, 1]
    if k == 0:
        end_slopes(here, above, z1, z2, dr, dz)
    else:
        harmonic_slopes(below, here, above, z[k - 1, lo:hi], z1, z2, dr, dz)
    for x in range(len(p)):
        p[x] += cubic_integral(here[x], above[x], z1[x], z2[x], dr[x], dr2[x], dz[x], dz2[x])


@finite
def face_forces(rho, z, p, dr, dz, step, gain, out):
    rho2, z2, p2, dr2, dz2 = rho[step:], z[step:], p[step:], dr[step:], dz[step:]
    for x in range(len(out)):
        out[x] = gain * (p2[x] - p[x] + cubic_integral(rho[x], rho2[x], z[x], z2[x], dr[x], dr2[x], dz[x], dz2[x]))


@finite
def line_slopes(rho, z, step, dr, dz):
    """Along a flat run whose neighbours lie `step` apart."""
    end = len(rho) - step
    harmonic_slopes(rho, rho[step:], rho[2 * step :], z, z[step:], z[2 * step :], dr[step:end], dz[step:end])
    end_slopes(rho, rho[step:], z, z[step:], dr[:step], dz[:step])
    end_slopes(rho[end - step :], rho[end:], z[end - step :], z[end:], dr[end : end + step], dz[end : end + step])


@finite
def band_forces(T, S, z, surface, first, last, gains, rho0, east, north):
    """A band of rows goes down through the levels while it is cached, with the few rows about it that slopes need."""
    nz, ny, nx = len(z), east.shape[1], east.shape[2] + 1
    lo, hi, faces = max(first - 1, 0) * nx, min(last + 2, ny) * nx, min(last, ny - 1)
    rho, slopes, p = np.empty((3, hi - lo)), np.empty((2, 2, hi - lo)), np.empty(hi - lo)
    dr, dz, own = np.empty(hi - lo), np.empty(hi - lo), first * nx - lo
    level_density(T[-1, lo:hi], S[-1, lo:hi], z[-1, lo:hi], rho[(nz - 1) % 3])
    for k in range(nz - 1, -1, -1):
        here, height = rho[k % 3], z[k, lo:hi]
        if k > 0:
            level_density(T[k - 1, lo:hi], S[k - 1, lo:hi], z[k - 1, lo:hi], rho[(k - 1) % 3])
        if k == nz - 1:
            jump, rise, sea = slopes[k % 2, 0], slopes[k % 2, 1], surface[lo:hi]
            end_slopes(rho[(k - 1) % 3], here, z[k - 1, lo:hi], height, jump, rise)
            for x in range(len(p)):
                lid = sea[x] - height[x]
                p[x] = rho0 * sea[x] + lid * (here[x] + 0.5 * lid * jump[x] / rise[x])
        else:
            lower_pressure(rho, z, k, lo, hi, slopes, p)
        for j in range(first, last):
            at = j * nx - lo
            line_slopes(here[at : at + nx], height[at : at + nx], 1, dr, dz)
            face_forces(here[at:], height[at:], p[at:], dr, dz, 1, gains[0], east[k, j])
        line_slopes(here, height, nx, dr, dz)
        face_forces(
            here[own:], height[own:], p[own:], dr[own:], dz[own:], nx, gains[1], north[k, first * nx : faces * nx]
        )


@threaded
def all_forces(T, S, z, surface, gains, rho0, bands, east, north):
    for band in prange(bands):
        first, last = share(band, bands, east.shape[1])
        band_forces(T, S, z, surface, first, last, gains, rho0, east, north)


def density_jacobian(T, S, z, surface, dx=2000.0, dy=2500.0, g=9.81, rho0=1025.0):
    (nz, ny, nx), parts, gains = z.shape, get_num_threads(), (-g / (rho0 * dx), -g / (rho0 * dy))
    east, north, bands = np.empty((nz, ny, nx - 1)), np.empty((nz, ny - 1, nx)), min(-(-ny // (24 * parts)) * parts, ny)
    T, S, z = (field.reshape(nz, -1) for field in (T, S, z))
    all_forces(T, S, z, surface.ravel(), gains, rho0, bands, east, north.reshape(nz, -1))
    return east, north


PAIRS = 128  # At a time. Each of their quantities is one run of so many in a batch.
SINE_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(9, -1, -1))
COSINE_SERIES = tuple((-1) ** k / math.factorial(2 * k) for k in range(10, -1, -1))


@finite
def deflect(batch, normals, uniforms, rate):
    """Turns relative velocities into their changes over the sum of the masses. The angle is doubled from a series."""
    for k in range(len(normals)):
        x, y, z, a, b = batch[k], batch[k + PAIRS], batch[k + 2 * PAIRS], batch[k + 3 * PAIRS], batch[k + 4 * PAIRS]
        flat = x * x + y * y
        speed, across, half = math.sqrt(flat + z * z), math.sqrt(flat), np.pi * (uniforms[k] - 0.5)
        top, bottom = normals[k] * (a + b), a * b * speed * math.sqrt(speed / rate)
        over = 2 * top / ((top * top + bottom * bottom) * across * (a + b))
        sin, cos = half * horner(SINE_SERIES, half * half), horner(COSINE_SERIES, half * half)
        c, s, versine = over * bottom * (2 * sin * sin - 1), over * bottom * -2 * sin * cos, over * top * across
        batch[k], batch[k + PAIRS] = x * z * c - y * speed * s - versine * x, y * z * c + x * speed * s - versine * y
        batch[k + 2 * PAIRS] = -flat * c - versine * z


@finite
def collide(ions, shuffles, normals, uniforms, rate, temperatures):
    """An ion's record is its velocity and mass. Threads would only pass the shuffled records from cache to cache."""
    batch, pairs = np.empty(5 * PAIRS), normals.shape[1]
    for step in range(len(shuffles)):
        xx = yy = zz = 0.0
        for lo in range(0, pairs, PAIRS):
            hi, order = min(lo + PAIRS, pairs), shuffles[step, 2 * lo :]
            for k in range(hi - lo):
                a, b = u64(order[2 * k]), u64(order[2 * k + 1])
                for axis in range(3):
                    batch[k + axis * PAIRS] = ions[a, axis] - ions[b, axis]
                batch[k + 3 * PAIRS], batch[k + 4 * PAIRS] = ions[a, 3], ions[b, 3]
            deflect(batch, normals[step, lo:hi], uniforms[step, lo:hi], rate)
            for k in range(hi - lo):
                a, b = u64(order[2 * k]), u64(order[2 * k + 1])
                for i, gain in ((a, ions[b, 3]), (b, -ions[a, 3])):
                    x, y = ions[i, 0] + gain * batch[k], ions[i, 1] + gain * batch[k + PAIRS]
                    z, mass = ions[i, 2] + gain * batch[k + 2 * PAIRS], ions[i, 3]
                    ions[i, 0], ions[i, 1], ions[i, 2] = x, y, z
                    xx, yy, zz = xx + mass * x * x, yy + mass * y * y, zz + mass * z * z
        temperatures[step] = xx / len(ions), yy / len(ions), zz / len(ions)


def coulomb_collisions(v, mass, shuffles, normals, uniforms, rate=0.02):
    ions, temperatures = np.column_stack([v, mass]), np.empty((len(shuffles), 3))
    collide(ions, shuffles, normals, uniforms, rate, temperatures)
    v[:] = ions[:, :3]
    return temperatures


FRAMES = 96  # At a time, so that they and their spectra stay in the second cache.


@unlocked
def cut_frames(audio, window, frames):
    for t in range(len(frames)):
        piece = audio[t * (len(window) // 2) :]
        for k in range(len(window)):
            frames[t, k] = piece[k] * window[k]


@unlocked
def filter_frames(spectra, noise, clean, usual, memory, floor, speech_snr):
    """The spectra come as pairs of reals."""
    power, present = np.empty(len(noise)), np.empty(len(noise))
    for row in spectra:
        for k in range(len(noise)):
            power[k] = row[2 * k] ** 2 + row[2 * k + 1] ** 2
            present[k] = 1 / (1 + (1 + speech_snr) * decay(-power[k] / noise[k] * (speech_snr / (1 + speech_snr))))
        for k in range(len(noise)):
            often = 0.9 * usual[k] + 0.1 * present[k]
            level = noise[k] + 0.2 * (1 - min(present[k], 0.99 if often > 0.99 else 1.0)) * (power[k] - noise[k])
            speech = memory * clean[k] + (1 - memory) * max(power[k] - level, 0.0)
            gain = max(speech / (level + speech), floor)
            usual[k], noise[k], clean[k], present[k] = often, level, gain * gain * power[k], gain
        for k in range(len(noise)):
            row[2 * k], row[2 * k + 1] = row[2 * k] * present[k], row[2 * k + 1] * present[k]


@unlocked
def join_frames(frames, window, out):
    hop = len(window) // 2
    for t in range(len(frames)):
        early, late, rest, fading = out[t * hop :], out[(t + 1) * hop :], frames[t, hop:], window[hop:]
        for k in range(hop):
            early[k] += frames[t, k] * window[k]
        for k in range(hop):
            late[k] = rest[k] * fading[k]


def suppress_noise(audio, size=512, memory=0.98, floor=0.1, speech_snr=31.6):
    """Python's threads share the clips, since NumPy's transforms release the lock."""
    hop, window = size // 2, np.sin(np.pi * (np.arange(size) + 0.5) / size)
    out, noise, count = np.empty_like(audio), np.empty((len(audio), hop + 1)), audio.shape[1] // hop - 1

    def clip(i):
        frames, spectra = np.empty((FRAMES, size)), np.empty((FRAMES, hop + 1), complex)
        clean, usual, out[i, :hop] = np.zeros(hop + 1), np.full(hop + 1, 0.5), 0
        for lo in range(0, count, FRAMES):
            frames, spectra = frames[: count - lo], spectra[: count - lo]
            cut_frames(audio[i, lo * hop :], window, frames)
            np.fft.rfft(frames, out=spectra)
            if lo == 0:
                noise[i] = np.mean(np.abs(spectra[:6]) ** 2, axis=0)
            filter_frames(spectra.view(float), noise[i], clean, usual, memory, floor, speech_snr)
            join_frames(np.fft.irfft(spectra, out=frames), window, out[i, lo * hop :])

    with ThreadPoolExecutor(get_num_threads()) as pool:
        list(pool.map(clip, range(len(audio))))
    return out, noise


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
def silu(values):
    flat = values.reshape(-1)
    for k in range(len(flat)):
        top, bottom = exp_fraction(min(max(flat[k], f32(-20)), f32(20)))
        flat[k] *= top / (top + bottom)


@finite
def pass_messages(h, x, real, W1, b1, W2, w, U1, U2):
    """The first product is made once an atom, not once a pair. Products of so few rows stay on the calling thread."""
    (atoms, width), kept = h.shape, np.flatnonzero(real)
    own, other, places = np.dot(h, W1[:width]), np.dot(h[kept], W1[width:-1]), x[kept].T.copy()
    n, by_square, means = len(kept), W1[-1], np.zeros_like(h)
    hidden, messages, squares, pulls = np.empty_like(other), np.empty_like(other), np.empty(n, f32), np.empty(n, f32)
    for at, i in enumerate(kept):
        a, b, c, base, mean = places[0, at], places[1, at], places[2, at], own[i], means[i]
        for k in range(width):
            base[k] += b1[k]
        for j in range(n):
            square = squares[j] = (a - places[0, j]) ** 2 + (b - places[1, j]) ** 2 + (c - places[2, j]) ** 2
            for k in range(width):
                hidden[j, k] = base[k] + other[j, k] + square * by_square[k]
        silu(hidden)
        np.dot(hidden, W2, messages)
        silu(messages)
        messages[at] = 0
        for j in range(n):
            total = f32(0)
            for k in range(width):
                total += messages[j, k] * w[k]
                mean[k] += messages[j, k] * f32(1 / atoms)
            pulls[j] = total
        dx = dy = dz = f32(0)
        for j in range(n):
            top, bottom = exp_fraction(min(max(f32(2) * pulls[j], f32(-20)), f32(20)))
            gain = (top - bottom) / ((top + bottom) * (np.sqrt(squares[j]) + f32(1)) * f32(atoms))
            dx, dy, dz = dx + gain * (a - places[0, j]), dy + gain * (b - places[1, j]), dz + gain * (c - places[2, j])
        x[i, 0], x[i, 1], x[i, 2] = a + dx, b + dy, c + dz
    inner = np.dot(h, U1[:width]) + np.dot(means, U1[width:])
    silu(inner)
    h += np.dot(inner, U2)


@threaded
def update_molecules(h, x, real, W1, b1, W2, w, U1, U2):
    for m in prange(len(h)):
        for k in range(len(W1)):
            pass_messages(h[m], x[m], real[m], W1[k], b1[k], W2[k], w[k], U1[k], U2[k])


def equivariant_layers(h, x, real, edge_in, edge_bias, edge_out, pull, node_in, node_out):
    h, x = h.copy(), x.copy()
    update_molecules(h, x, real, edge_in, edge_bias, edge_out, pull, node_in, node_out)
    return h, x


ROWS = 64  # Of like length, side by side, one to a lane.
ABSENT = -1e30


@serial
def lay_slice(indptr, indices, similarity, rows, columns, values):
    """The diagonal comes first. Padding points at its own row, and never lends it support."""
    for lane in range(ROWS):
        row, at = rows[min(lane, len(rows) - 1)], lane + ROWS
        for k in range(lane, len(columns), ROWS):
            columns[k], values[k] = row, ABSENT * (1 + k // ROWS)
        if lane < len(rows):
            for k in range(u64(indptr[row]), u64(indptr[row + 1])):
                off = indices[k] != row
                columns[u64(at if off else lane)], values[u64(at if off else lane)] = indices[k], similarity[k]
                at += ROWS * off


@threaded
def lay_slices(indptr, indices, similarity, order, starts, columns, values, parts):
    for part in prange(parts):
        for i in range(i64(part), len(starts) - 1, parts):
            lo, hi = starts[i], starts[i + 1]
            lay_slice(indptr, indices, similarity, order[i * ROWS : (i + 1) * ROWS], columns[lo:hi], values[lo:hi])


@inlined
def update_availability(columns, R, totals, damping, work, A):
    for k in range(len(A)):
        work[k] = totals[columns[k]]
    for k in range(len(A)):
        others = work[k] - R[k] if k < ROWS else min(work[k] - max(R[k], 0.0), 0.0)
        A[k] = damping * A[k] + (1 - damping) * others


@finite
def exchange_slices(starts, columns, values, R, A, totals, n, damping, part, parts, sums):
    """A slice finishes one iteration and begins the next while it is cached. No two offers of a row are equal."""
    best, second, work = np.empty(ROWS), np.empty(ROWS), np.empty(starts[1])
    sums[:] = 0
    for i in range(part, len(starts) - 1, parts):
        lo, hi, lanes = starts[i], starts[i + 1], min(ROWS, n - i * ROWS)
        c, s, r, a = columns[lo:hi], values[lo:hi], R[lo:hi], A[lo:hi]
        update_availability(c, r, totals, damping, work, a)
        best[:], second[:] = ABSENT, ABSENT
        for slot in range(0, hi - lo, ROWS):
            for k in range(lanes):
                offer = a[u64(slot + k)] + s[u64(slot + k)]
                best[k], second[k] = higher(best[k], offer), higher(second[k], min(best[k], offer))
        for slot in range(0, hi - lo, ROWS):
            for k in range(lanes):
                at, top, next_best = u64(slot + k), best[k], second[k]
                rival = next_best if a[at] + s[at] == top else top
                r[at] = damping * r[at] + (1 - damping) * (s[at] - rival)
        for k in range(lanes):
            sums[c[k]] += r[k]
        for k in range(len(r)):
            work[k] = max(r[k], 0.0)
        for k in range(len(r) - ROWS):
            sums[c[k + ROWS]] += work[k + ROWS]


@threaded
def exchange(starts, columns, values, R, A, totals, damping, sums):
    for part in prange(len(sums)):
        exchange_slices(starts, columns, values, R, A, totals, len(totals), damping, i64(part), len(sums), sums[part])


@finite
def pick_exemplars(order, starts, columns, R, A, totals, damping, exemplars, evidence):
    work = np.empty(starts[1])
    for i in range(len(starts) - 1):
        c, r, a = columns[starts[i] : starts[i + 1]], R[starts[i] : starts[i + 1]], A[starts[i] : starts[i + 1]]
        update_availability(c, r, totals, damping, work, a)
        for lane, row in enumerate(order[i * ROWS : (i + 1) * ROWS]):
            best = evidence[row] = a[lane] + r[lane]
            choice = c[lane]
            for k in range(u64(lane + ROWS), u64(len(c)), u64(ROWS)):
                best, choice = max(best, a[k] + r[k]), c[k] if a[k] + r[k] > best else choice
            exemplars[row] = choice


def affinity_propagation(indptr, indices, similarity, iterations, damping=0.7):
    """Every row holds its diagonal."""
    counts, parts, n = np.diff(indptr), get_num_threads(), len(indptr) - 1
    order = np.argsort(counts.astype(u16), kind="stable")[::-1].copy()
    starts = np.r_[0, np.cumsum(ROWS * counts[order[::ROWS]])]
    columns, (values, R, A) = np.empty(starts[-1], u32), np.zeros((3, starts[-1]))
    totals, sums, results = np.zeros(n), np.empty((parts, n)), (np.empty(n, int), np.empty(n))
    lay_slices(indptr, indices, similarity, order, starts, columns, values, parts)
    for _ in range(iterations):
        exchange(starts, columns, values, R, A, totals, damping, sums)
        sums.sum(axis=0, out=totals)
    pick_exemplars(order, starts, columns, R, A, totals, damping, *results)
    return results


FAMILIES = 32  # Side by side, one to a lane.


@serial
def spread_costs(tree, cost, a, b, loss, never, lanes, work, out):
    """Adds speciations to the costs, and packs the least at or below each species with the least apart from it."""
    species, down, free, apart = len(tree) + 1, work[0], work[1], work[2]
    for k in range(species * FAMILIES):
        down[k] = free[k] = cost[k]
    for node in range(len(tree)):
        at, l, r = u64((node + species) * FAMILIES), u64(tree[node, 0] * FAMILIES), u64(tree[node, 1] * FAMILIES)
        for k in range(u64(lanes)):
            cost[at + k] = min(cost[at + k], min(i32(a[l + k] + b[r + k]), i32(a[r + k] + b[l + k])))
        for k in range(u64(lanes)):
            down[at + k] = min(cost[at + k], i32(loss + min(down[l + k], down[r + k])))
        for k in range(u64(lanes)):
            free[at + k] = min(cost[at + k], min(free[l + k], free[r + k]))
    apart[-FAMILIES:] = never
    for node in range(len(tree) - 1, -1, -1):
        at, l, r = u64((node + species) * FAMILIES), u64(tree[node, 0] * FAMILIES), u64(tree[node, 1] * FAMILIES)
        for k in range(u64(lanes)):
            apart[l + k] = min(apart[at + k], free[r + k])
        for k in range(u64(lanes)):
            apart[r + k] = min(apart[at + k], free[l + k])
    for k in range(len(out)):
        out[k] = down[k] | apart[k] << 16


@serial
def reconcile_families(tree, gene_trees, hosts, duplication, transfer, loss, never, totals, origins):
    """A leaf's costs depend only on its species, so the table opens with a lane for each. Costs stop at `never`."""
    species, genes = len(tree) + 1, hosts.shape[1]
    size, known = (2 * species - 1) * FAMILIES, -(-species // FAMILIES)
    table, work, sources = np.empty((known + genes - 1) * size, i32), np.empty((3, size), i32), np.zeros(FAMILIES, u64)
    cost, a, b = np.empty(size, i32), np.full(size, never, i32), np.full(size, never, i32)
    for row in range(known):
        cost[:] = never
        for host in range(row * FAMILIES, min((row + 1) * FAMILIES, species)):
            cost[host * FAMILIES + host % FAMILIES] = 0
        spread_costs(tree, cost, a, b, loss, never, len(sources), work, table[row * size : (row + 1) * size])
    for lo in range(0, len(hosts), FAMILIES):
        lanes = min(FAMILIES, len(hosts) - lo)
        for g in range(genes - 1):
            for side, packed in enumerate((a, b)):
                for k in range(lanes):
                    child = gene_trees[lo + k, g, side]
                    host = hosts[lo + k, min(child, genes - 1)]
                    leaf, inner = host // FAMILIES * size + host % FAMILIES, (known + child - genes) * size + k
                    sources[k] = leaf if child < genes else inner
                for k in range(0, FAMILIES, 4):
                    p, q, r, s = sources[k], sources[k + 1], sources[k + 2], sources[k + 3]
                    for node in range(2 * species - 1):
                        at, to = u64(node * FAMILIES), u64(node * FAMILIES + k)
                        packed[to], packed[to + u64(1)] = table[p + at], table[q + at]
                        packed[to + u64(2)], packed[to + u64(3)] = table[r + at], table[s + at]
            for k in range(size):
                x, y = i32(a[k] & 0xFFFF), i32(b[k] & 0xFFFF)
                jump = min(i32(x + (b[k] >> 16)), i32(y + (a[k] >> 16)))
                a[k], b[k], cost[k] = x, y, min(min(i32(duplication + x + y), i32(transfer + jump)), i32(never))
            out = table[(known + g) * size : (known + g + 1) * size]
            spread_costs(tree, cost, a, b, loss, never, len(sources), work, out)
        for k in range(lanes):
            totals[lo + k], origins[lo + k] = cost[k::FAMILIES].min(), cost[k::FAMILIES].argmin()


@threaded
def reconcile_all(tree, gene_trees, hosts, costs, parts, totals, origins):
    duplication, transfer, loss, never = costs
    for part in prange(parts):
        lo, hi = share(part, parts, len(hosts))
        trees, own = gene_trees[lo:hi], hosts[lo:hi]
        reconcile_families(tree, trees, own, duplication, transfer, loss, never, totals[lo:hi], origins[lo:hi])


def reconcile_trees(species_tree, gene_trees, hosts, duplication=2, transfer=3, loss=1, never=10_000):
    results = np.empty(len(hosts), i32), np.empty(len(hosts), int)
    reconcile_all(species_tree, gene_trees, hosts, (duplication, transfer, loss, never), get_num_threads(), *results)
    return results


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
