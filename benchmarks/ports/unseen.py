"""Ports of the programs in `benchmarks.unseen`."""

import math

import numpy as np
from llvmlite import ir
from numba import get_num_threads, njit, prange, types
from numba.core import cgutils
from numba.extending import intrinsic

from benchmarks.ports.common import (
    FINITE,
    dot,
    f32,
    finite,
    flagged,
    i32,
    i64,
    inlined,
    magnitude,
    serial,
    share,
    threaded,
    u64,
)
from benchmarks.unseen import SLOPES, root_velocity

i8, u8, u32 = np.int8, np.uint8, np.uint32
# For routines that allocate nothing and are called often: their views need no counting of references.
leaf = njit(fastmath=FINITE, error_model="numpy", _nrt=False)
unrolled = njit(fastmath=FINITE, error_model="numpy", _nrt=False, forceinline=True)


@serial
def aligned_empty(shape, dtype=np.float64):
    """An empty array that starts on a cache line."""
    size = 1
    for extent in shape:
        size *= extent
    raw = np.empty(size + 16, dtype)
    skip = (-i64(raw.ctypes.data) & 63) // raw.itemsize
    return raw[skip : skip + size].reshape(shape)


def aligned_zeros(shape):
    out = aligned_empty(shape)
    out.fill(0)
    return out


PANEL, SHIFTS = 8, 64  # The rows of the triangle, and the points of the grid, in one matrix product.


@serial
def real_panels(T):
    """For both sweeps, what each panel takes from the rows solved before it, as a real matrix."""
    n = len(T)
    panels = np.empty((2, -(-n // PANEL), 4 * PANEL * n))
    for lo in range(0, n, PANEL):
        hi = min(lo + PANEL, n)
        for back in range(2):
            width, out = n - hi if back else lo, panels[back, lo // PANEL]
            for i in range(lo, hi):
                re, im = out[4 * (i - lo) * width :], out[(4 * (i - lo) + 2) * width :]
                for k in range(width):
                    t = T[i, hi + k] if back else T[k, i].conjugate()
                    re[2 * k], re[2 * k + 1], im[2 * k], im[2 * k + 1] = t.real, -t.imag, t.imag, t.real
    return panels


@leaf
def solve_panel(T, X, taken, inverse, scale, lo, hi, back):
    sign = 1.0 if back else -1.0
    for step in range(hi - lo):
        i = hi - 1 - step if back else lo + step
        re, im = taken[2 * (i - lo)], taken[2 * (i - lo) + 1]
        for k in range(i + 1 if back else lo, hi if back else i):
            t, a, b = T[i, k] if back else T[k, i].conjugate(), X[2 * k], X[2 * k + 1]
            for j in range(len(re)):
                p, q = a[j], b[j]
                re[j], im[j] = re[j] + t.real * p - t.imag * q, im[j] + t.real * q + t.imag * p
        a, b, c, d = X[2 * i], X[2 * i + 1], inverse[2 * i], inverse[2 * i + 1]
        for j in range(len(re)):
            p, q, r, s = a[j] * scale[j] - re[j], b[j] * scale[j] - im[j], c[j], sign * d[j]
            a[j], b[j] = p * r - q * s, p * s + q * r


@finite
def inverse_iteration(T, panels, shifts, start, rounds, out):
    n, m = len(T), len(shifts)
    X, inverse, taken = aligned_empty((2 * n, m)), aligned_empty((2 * n, m)), aligned_empty((2 * PANEL, m))
    x, y, scale = shifts.real.copy(), shifts.imag.copy(), np.ones(m)
    for i in range(n):
        X[2 * i], X[2 * i + 1], t = start[i].real, start[i].imag, T[i, i]
        for j in range(m):
            a, b = t.real - x[j], t.imag - y[j]
            size = 1 / (a * a + b * b)
            inverse[2 * i, j], inverse[2 * i + 1, j] = a * size, -b * size
    count = panels.shape[1]
    for _ in range(rounds):
        for back in range(2):
            for step in range(count):
                panel = count - 1 - step if back else step
                lo, hi = panel * PANEL, min(panel * PANEL + PANEL, n)
                solved, rows = X[2 * hi :] if back else X[: 2 * lo], 2 * (hi - lo)
                if step:
                    np.dot(panels[back, panel, : rows * len(solved)].reshape(rows, len(solved)), solved, taken[:rows])
                else:
                    taken[:] = 0
                solve_panel(T, X, taken, inverse, scale, lo, hi, back)
            scale[:] = 1 - back
        for i in range(2 * n):
            for j in range(m):
                scale[j] += X[i, j] ** 2
        for j in range(m):
            scale[j] = 1 / math.sqrt(scale[j])
    for j in range(m):
        out[j] = math.sqrt(scale[j])


@threaded
def least_singular_values(T, shifts, start, rounds):
    panels, out = real_panels(T), np.empty(len(shifts))
    for tile in prange(-(-len(shifts) // SHIFTS)):
        lo = tile * SHIFTS
        inverse_iteration(T, panels, shifts[lo : lo + SHIFTS], start, rounds, out[lo : lo + SHIFTS])
    return out


def pseudospectrum(T, grid, start, rounds=12):
    return least_singular_values(T, grid.ravel(), start / np.linalg.norm(start), rounds).reshape(grid.shape)


VX, VY, P, TXX, TYY, TXY, EXY, ETA, VISCOSITY, STEP_X, STEP_Y, WEIGHT, G_CORNER = range(13)
SKEWED = 4  # Iterations in one pass over the rows.


@leaf
def stokes_row(F, j, stage, nx, constants):
    """One of an iteration's four stages on one row, in place. It reads only the rows next to it."""
    per_h, modulus, softening, bulk, relax = constants
    below, row, above = F[max(j - 1, 0)], F[j], F[j + 1]
    padded = (nx + 7) // 8 * 8  # Beyond the wall, the steps are zero.
    if stage == 0 and j > 0:
        for i in range(padded):
            row[EXY, i + 1] = 0.5 * per_h * (row[VX, i + 1] - below[VX, i + 1] + row[VY, i + 1] - row[VY, i])
        row[EXY, nx] = 0
    elif stage == 1:
        for i in range(padded):
            exx, eyy = per_h * (row[VX, i + 1] - row[VX, i]), per_h * (above[VY, i] - row[VY, i])
            exy, own = 0.25 * (row[EXY, i] + row[EXY, i + 1] + above[EXY, i] + above[EXY, i + 1]), row[VISCOSITY, i]
            rate = math.sqrt(0.5 * (exx * exx + eyy * eyy) + exy * exy)
            row[ETA, i] += relax * (own / (1 + softening * own * rate) - row[ETA, i])
            G = modulus * own
            kept = row[ETA, i] / (row[ETA, i] + G)
            row[P, i] -= bulk * G * (exx + eyy)
            row[TXX, i] = (row[TXX, i] + 2 * G * exx) * kept
            row[TYY, i] = (row[TYY, i] + 2 * G * eyy) * kept
    elif stage == 2 and j > 0:
        for i in range(padded):
            eta, G = 0.25 * (below[ETA, i] + below[ETA, i + 1] + row[ETA, i] + row[ETA, i + 1]), row[G_CORNER, i + 1]
            row[TXY, i + 1] = (row[TXY, i + 1] + 2 * G * row[EXY, i + 1]) * eta / (eta + G)
    elif stage == 3:
        for i in range(padded):
            normal = row[TXX, i + 1] - row[P, i + 1] - row[TXX, i] + row[P, i]
            row[VX, i + 1] += row[STEP_X, i + 1] * (normal + above[TXY, i + 1] - row[TXY, i + 1])
        for i in range(padded):
            normal = row[TYY, i] - row[P, i] - below[TYY, i] + below[P, i]
            row[VY, i] += row[STEP_Y, i] * (normal + row[TXY, i + 1] - row[TXY, i] - row[WEIGHT, i])


@leaf
def stokes_trapezoid(F, lo, hi, stages, nx, constants):
    """Skewed in time. A band shrinks away from its neighbours; an empty band grows into the gap that they leave."""
    ny = len(F) - 1
    for front in range(lo - stages, hi + stages + 1):
        for stage in range(stages):
            lag = (stage + 1) // 2
            j, first, last = front - lag, lo + stage // 2 if lo else 0, hi - lag if hi < ny else ny
            if (first <= j < last) if hi > lo else (last <= j < first):
                stokes_row(F, j, stage % 4, nx, constants)


@threaded
def stokes_iterations(F, density, viscosity, mean, iterations, step, constants, parts):
    ny, nx = density.shape
    for row in prange(ny):
        j, f, own = i64(row), F[row], viscosity[row]
        f[ETA], f[VISCOSITY] = 1, 1
        for i in range(nx):
            f[ETA, i] = f[VISCOSITY, i] = own[i]
        for i in range(nx - 1):
            f[STEP_X, i + 1] = step / (own[i] + own[i + 1])
        if j:
            below = viscosity[j - 1]
            for i in range(nx):
                f[STEP_Y, i] = step / (own[i] + below[i])
                f[WEIGHT, i] = (0.5 * (density[j, i] + density[j - 1, i]) - mean) / ny
            for i in range(nx - 1):
                f[G_CORNER, i + 1] = 0.25 * constants[1] * (own[i] + own[i + 1] + below[i] + below[i + 1])
    for done in range(0, iterations, SKEWED):
        stages = 4 * min(SKEWED, iterations - done)
        for part in prange(parts):
            lo, hi = share(part, parts, ny)
            stokes_trapezoid(F, lo, hi, stages, nx, constants)
        for part in prange(parts - 1):
            seam = share(part, parts, ny)[1]
            stokes_trapezoid(F, seam, seam, stages, nx, constants)


def salt_diapir(density, viscosity, iterations, strength=0.05, reynolds=15.0, bulk=0.7, relax=0.1):
    ny, nx = density.shape
    F, parts = aligned_zeros((ny + 1, 13, (nx + 15) // 8 * 8)), max(min(get_num_threads(), ny // (5 * SKEWED)), 1)
    constants = float(ny), 0.5 / ny * reynolds / (bulk + 2), 2 / strength, bulk, relax
    stokes_iterations(F, density, viscosity, density.mean(), iterations, 1 / reynolds, constants, parts)
    return F[:ny, VX, : nx + 1].copy(), F[:, VY, :nx].copy(), F[:ny, P, :nx].copy(), F[:ny, ETA, :nx].copy()


@threaded
def pressure_ratios(ps, A, B, out):
    for k in prange(len(out)):
        a, b, c, d, level = A[k], B[k], A[k + 1], B[k + 1], out[k]
        for i in range(len(ps)):
            level[i] = (c + d * ps[i]) / (a + b * ps[i])


@intrinsic
def prefetch(context, address):
    def generate(context, builder, signature, args):
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(args[0], cgutils.voidptr_t), word(0), word(2), word(1)])

    return types.void(address), generate


@unrolled
def fetch_row(f, k, j):
    start = i64(f.ctypes.data) + k * f.strides[0] + j * f.strides[1]
    for offset in range(0, f.strides[1], 64):
        prefetch(start + offset)


@leaf
def integrate_geopotential(T, q, ps, ground, A, B, logs, j, R, out, running):
    nz, _, nx = T.shape
    for i in range(nx):
        running[i] = ground[j, i]
    for k in range(nz - 1, -1, -1):
        a, b, da, db = A[k], B[k], A[k + 1] - A[k], B[k + 1] - B[k]
        fetch_row(T, k - 2, j)
        fetch_row(q, k - 2, j)
        fetch_row(logs, k - 2, j)
        for i in range(nx):
            gas, log, p = R * T[k, j, i] * (1 + 0.608 * q[k, j, i]), logs[k, j, i], ps[j, i]
            out[k, i] = running[i] + gas * (1 - (a + b * p) / (da + db * p) * log)
            running[i] += gas * log


@leaf
def centred_difference(f, scale, out):
    for i in range(len(f) - 2):
        out[i + 1] = scale * (f[i + 2] - f[i])
    out[0], out[-1] = scale * (f[1] - f[-1]), scale * (f[0] - f[-2])


@leaf
def subtract_advection(f, k, j, across, north, up, down, source, out):
    nz, ny, nx = f.shape
    mid, south_row, north_row = f[k, j], f[k, max(j - 1, 0)], f[k, min(j + 1, ny - 1)]
    higher, lower = f[max(k - 1, 0), j], f[min(k + 1, nz - 1), j]
    for i in range(nx):
        vertical = up[i] * (mid[i] - higher[i]) + down[i] * (lower[i] - mid[i])
        source[i] -= north[i] * (north_row[i] - south_row[i]) + vertical
    for i in range(nx - 2):
        out[i + 1] = source[i + 1] - across[i + 1] * (mid[i + 2] - mid[i])
    out[0], out[-1] = source[0] - across[0] * (mid[1] - mid[-1]), source[-1] - across[-1] * (mid[0] - mid[-2])


@leaf
def row_tendencies(fields, ps, A, B, f, j, geopotentials, constants, above, work, results):
    (u, v, T, q), (du, dv, dT, dps), (dx, R, kappa) = fields, results, constants
    nz, ny, nx = u.shape
    s, n, per_x = max(j - 1, 0), min(j + 1, ny - 1), 0.5 / dx
    per_y, p, (south, middle, north) = 1 / ((n - s) * dx), ps[j], geopotentials
    px, py, flux, slope, per_dp, across, along = work[0], work[1], work[2], work[3], work[4], work[5], work[6]
    up, down, force_u, force_v, heating = work[7], work[8], work[9], work[10], work[11]
    centred_difference(p, per_x, px)
    for i in range(nx):
        py[i], up[i] = per_y * (ps[n, i] - ps[s, i]), 0
    for k in range(nz):
        da, db = A[k + 1] - A[k], B[k + 1] - B[k]
        for i in range(nx):
            flux[i] = u[k, j, i] * (da + db * p[i])
        centred_difference(flux, per_x, slope)
        for i in range(nx):
            leaving = v[k, n, i] * (da + db * ps[n, i]) - v[k, s, i] * (da + db * ps[s, i])
            above[k + 1, i] = up[i] = up[i] + slope[i] + per_y * leaving
    for i in range(nx):
        dps[j, i] = -above[nz, i]
    for k in range(nz):
        a, b, da, db = A[k], B[k], A[k + 1] - A[k], B[k + 1] - B[k]
        for i in range(nx):
            per_dp[i] = inverse = 1 / (da + db * p[i])
            up[i] = 0.5 * inverse * (b * above[nz, i] - above[k, i])
            down[i] = 0.5 * inverse * ((b + db) * above[nz, i] - above[k + 1, i])
        for i in range(nx):
            log, virtual = dT[k, j, i], T[k, j, i] * (1 + 0.608 * q[k, j, i]) * per_dp[i]
            alpha = 1 - (a + b * p[i]) * per_dp[i] * log
            slope[i] = virtual * (log * b + alpha * db)
            heating[i] = virtual * (log * above[k, i] + alpha * (above[k + 1, i] - above[k, i]))
        centred_difference(middle[k], per_x, flux)
        fetch_row(u, k, j + 2)
        fetch_row(v, k, j + 2)
        fetch_row(du, k + 1, j)
        fetch_row(dv, k + 1, j)
        for i in range(nx):
            force_u[i] = f * v[k, j, i] - flux[i] - R * slope[i] * px[i]
            force_v[i] = -f * u[k, j, i] - per_y * (north[k, i] - south[k, i]) - R * slope[i] * py[i]
        for i in range(nx):
            east, wind = u[k, j, i], v[k, j, i]
            heating[i] = kappa * (slope[i] * (east * px[i] + wind * py[i]) - heating[i])
            across[i], along[i] = per_x * east, per_y * wind
        subtract_advection(u, k, j, across, along, up, down, force_u, du[k, j])
        subtract_advection(v, k, j, across, along, up, down, force_v, dv[k, j])
        subtract_advection(T, k, j, across, along, up, down, heating, dT[k, j])


@threaded
def all_tendencies(u, v, T, q, ps, ground, A, B, coriolis, constants, du, dv, dT, dps, parts):
    """`dT` comes in holding the logarithms, so the rows beyond each band are integrated before any is written."""
    nz, ny, nx = u.shape
    rings, work, R = aligned_empty((parts, 4, nz, nx)), aligned_empty((parts, 12, nx)), constants[1]
    for part in prange(parts):
        lo, hi = share(part, parts, ny)
        for j, slot in ((max(lo - 1, 0), (lo + 2) % 3), (lo, lo % 3), (min(hi, ny - 1), i64(3))):
            integrate_geopotential(T, q, ps, ground, A, B, dT, j, R, rings[part, slot], work[part, 0])
    for part in prange(parts):
        lo, hi = share(part, parts, ny)
        ring, above = rings[part], aligned_empty((nz + 1, nx))
        above[0] = 0
        for j in range(lo, hi):
            north = ring[(j + 1) % 3 if j + 1 < hi else 3]
            if j + 1 < hi:
                integrate_geopotential(T, q, ps, ground, A, B, dT, j + 1, R, north, work[part, 0])
            rows = ring[(j + 2) % 3], ring[j % 3], north
            row_tendencies(
                (u, v, T, q), ps, A, B, coriolis[j], j, rows, constants, above, work[part], (du, dv, dT, dps)
            )


def hydrostatic_tendencies(u, v, T, q, ps, ground, A, B, coriolis, dx=5e4, R=287.04, kappa=0.2857):
    (du, dv, dT), dps, parts = np.empty((3, *u.shape)), np.empty_like(ps), min(get_num_threads(), len(ps))
    pressure_ratios(ps.ravel(), A, B, dT.reshape(len(u), -1))
    np.log(dT, out=dT)  # NumPy's logarithm is vectorised, and Numba's is not.
    all_tendencies(u, v, T, q, ps, ground, A, B, coriolis, (dx, R, kappa), du, dv, dT, dps, parts)
    return du, dv, dT, dps


PAIRS = 256  # Gathered at once, so that their forces vectorise.


@finite
def list_neighbours(beads, kind, repulsion, box, reach, part, parts):
    n, count = len(beads), 0
    x, y, z = beads[:, 0] / box, beads[:, 1] / box, beads[:, 2] / box
    flags, places, pairs = np.zeros(n // 8 * 8 + 8, u8), np.empty(n + 8, u32), np.empty((32 * n, 2), u32)
    for i in range(part, n, parts):
        a, b, c, limit = x[i], y[i], z[i], (reach / box) ** 2
        for j in range(i):
            dx, dy, dz = a - x[j], b - y[j], c - z[j]
            flags[j] = (dx - np.rint(dx)) ** 2 + (dy - np.rint(dy)) ** 2 + (dz - np.rint(dz)) ** 2 < limit
        found = flagged(flags[: i // 8 * 8 + 8], places)
        if count + found > len(pairs):
            pairs = np.concatenate((pairs, pairs))
        for k in range(found):
            pairs[count + k, 0], pairs[count + k, 1] = i, places[k]
        count += found
    strength = np.empty(count)
    for k in range(count):
        strength[k] = repulsion[kind[pairs[k, 1]], kind[pairs[k, 0]]]
    return pairs[:count].reshape(-1), strength


@leaf
def pair_forces(beads, pairs, strength, box, noise, friction, d, force):
    virial = 0.0
    for lo in range(0, len(strength), PAIRS):
        own, ends = strength[lo : lo + PAIRS], pairs[2 * lo :]
        for k in range(len(own)):
            i, j = 8 * u64(ends[2 * k]), 8 * u64(ends[2 * k + 1])
            for c in range(7):
                p, q = beads[u64(i + c)], beads[u64(j + c)]
                d[c * PAIRS + k] = p + q if c == 6 else p - q
        for k in range(len(own)):
            x, y, z, draw = d[k], d[PAIRS + k], d[2 * PAIRS + k], d[6 * PAIRS + k]
            x, y, z = x - box * np.rint(x / box), y - box * np.rint(y / box), z - box * np.rint(z / box)
            r = math.sqrt(x * x + y * y + z * z)
            w, closing = max(1 - r, 0.0), x * d[3 * PAIRS + k] + y * d[4 * PAIRS + k] + z * d[5 * PAIRS + k]
            scaled = w / r
            push = scaled * (own[k] + noise * (draw - np.floor(draw) - 0.5) - friction * scaled * closing)
            d[k], d[PAIRS + k], d[2 * PAIRS + k] = push * x, push * y, push * z
            virial += own[k] * w * r
        for k in range(len(own)):
            i, j, x, y, z = 3 * i64(ends[2 * k]), 3 * i64(ends[2 * k + 1]), d[k], d[PAIRS + k], d[2 * PAIRS + k]
            force[u64(j)] -= x
            force[u64(j + 1)] -= y
            force[u64(j + 2)] -= z
            force[u64(i)] += x
            force[u64(i + 1)] += y
            force[u64(i + 2)] += z
    return virial


@finite
def move_beads(beads, forces, dt):
    squares = 0.0
    for i in range(len(beads)):
        for c in range(3):
            v = beads[i, 3 + c]
            for part in range(len(forces)):
                v += dt * forces[part, 3 * i + c]
            beads[i, c], beads[i, 3 + c] = beads[i, c] + dt * v, v
            squares += v * v
    return squares / (3 * len(beads))


@threaded
def bead_steps(beads, kind, repulsion, box, uniforms, dt, friction, skin, parts):
    (lists, steps, n), noise = uniforms.shape, math.sqrt(24 * friction / dt)
    history, forces, work = (
        np.empty((lists * steps, 2)),
        np.empty((parts, 3 * n + 8)),
        aligned_empty((parts, 7 * PAIRS)),
    )
    neighbours, flat = [(np.empty(0, u32), np.empty(0)) for _ in range(parts)], beads.reshape(-1)
    for t in range(lists * steps):
        for i in range(n):
            beads[i, 6] = uniforms[t // steps, t % steps, i]
        virial = 0.0
        for part in prange(parts):
            if t % steps == 0:
                neighbours[i64(part)] = list_neighbours(beads, kind, repulsion, box, 1 + skin, i64(part), parts)
            pairs, strength = neighbours[i64(part)]
            forces[part] = 0
            virial += pair_forces(flat, pairs, strength, box, noise, friction, work[part], forces[part])
        temperature = move_beads(beads, forces, dt)
        history[t, 0], history[t, 1] = temperature, (n * temperature + virial / 3) / box**3
    return history


def dissipative_particles(x, v, kind, repulsion, box, uniforms, interval=0.04, friction=4.5, skin=0.3):
    beads, dt = aligned_zeros((len(x), 8)), interval / uniforms.shape[1]
    beads[:, :3], beads[:, 3:6] = x, v
    history = bead_steps(beads, kind, repulsion, box, uniforms, dt, friction, skin, get_num_threads())
    x[:], v[:] = beads[:, :3], beads[:, 3:6]
    return history


TAPS = 31


@unrolled
def sample(phases, i, k):
    return phases[k & 3, u64(i + (k >> 2))]


@unrolled
def apply_tap(totals, taps, phases, i, k):
    (a, b, c, d), tap = totals, taps[k]
    a, b = a + tap * sample(phases, i, k), b + tap * sample(phases, i, k + 1)
    return a, b, c + tap * sample(phases, i, k + 2), d + tap * sample(phases, i, k + 3)


@unrolled
def six_taps(totals, taps, x, i, k):
    totals = apply_tap(apply_tap(apply_tap(totals, taps, x, i, k), taps, x, i, k + 1), taps, x, i, k + 2)
    return apply_tap(apply_tap(apply_tap(totals, taps, x, i, k + 3), taps, x, i, k + 4), taps, x, i, k + 5)


@leaf
def band_pass(trace, taps, padded, x, out):
    """The samples are dealt into four rows, so that each load serves four outputs."""
    mean, inner = 0.0, padded[TAPS // 2 :]
    for i in range(len(trace)):
        mean += trace[i]
    mean /= len(trace)
    for i in range(len(trace)):
        inner[i] = trace[i] - mean
    for i in range(x.shape[1]):
        x[0, i], x[1, i], x[2, i], x[3, i] = padded[4 * i], padded[4 * i + 1], padded[4 * i + 2], padded[4 * i + 3]
    for i in range(len(out) // 4):
        totals = six_taps(six_taps(apply_tap((0.0, 0.0, 0.0, 0.0), taps, x, i, 0), taps, x, i, 1), taps, x, i, 7)
        totals = six_taps(six_taps(six_taps(totals, taps, x, i, 13), taps, x, i, 19), taps, x, i, 25)
        out[4 * i], out[4 * i + 1], out[4 * i + 2], out[4 * i + 3] = totals


@leaf
def energy_ratios(motion, short, long, energy, sums, squares, ratio):
    """Fills in the ratios from sample `long` on, and returns the largest kurtosis."""
    for i in range(len(energy)):
        energy[i] = motion[0, i] ** 2 + motion[1, i] ** 2 + motion[2, i] ** 2
    total = second = 0.0
    for i in range(len(energy)):
        total, second = total + energy[i], second + energy[i] * energy[i]
        sums[i], squares[i] = total, second
    now, recent, latest, top = sums[long:], sums[long - short :], squares[long:], 0
    for i in range(len(now)):
        inverse = 1 / (now[i] - sums[i])
        ratio[i] = (now[i] - recent[i]) * inverse * (long / short)
        top = max(top, magnitude((latest[i] - squares[i]) * inverse * inverse))
    return long * i64(top).view(np.float64)


@leaf
def peak(values):
    top = 0
    for i in range(len(values)):
        top = max(top, magnitude(values[i]))
    return i64(top).view(np.float64)


@finite
def pick_stations(traces, taps, short, long, reach, onsets, marks, covariances):
    n = traces.shape[2]
    padded, motion, ratio = np.zeros(n + 40), np.empty((3, n // 4 * 4 + 4)), np.empty(n - long)
    phases, energy, sums, squares = (
        aligned_empty((4, n // 4 + 10)),
        aligned_empty((n,)),
        aligned_empty((n,)),
        aligned_empty((n,)),
    )
    for station in range(len(traces)):
        for c in range(3):
            band_pass(traces[station, c], taps, padded, phases, motion[c])
        marks[station, 1] = energy_ratios(motion, short, long, energy, sums, squares, ratio)
        top, lo = peak(ratio[:-reach]), 0
        marks[station, 0] = max(top, peak(ratio[-reach:]))
        while peak(ratio[lo : min(lo + 128, len(ratio) - reach)]) != top:
            lo += 128
        first = long + lo + ratio[lo : min(lo + 128, len(ratio) - reach)].argmax() - reach
        power, best, onset = np.cumsum(energy[first : first + 2 * reach]), 1e300, 0
        for k in range(10, 2 * reach - 10):
            rest = 2 * reach - k
            criterion = k * math.log(power[k - 1] / k) + rest * math.log((power[-1] - power[k - 1]) / rest)
            if criterion < best:
                best, onset = criterion, first + k
        onsets[station], window = onset, motion[:, onset : onset + 2 * short].copy()
        for c in range(3):
            window[c] -= window[c].mean()
            for other in range(c + 1):
                covariances[station, c, other] = dot(window[c], window[other])


@threaded
def pick_all(traces, taps, short, long, reach, parts):
    onsets, marks, covariances = np.empty(len(traces), i64), np.empty((len(traces), 2)), np.zeros((len(traces), 3, 3))
    for part in prange(parts):
        lo, hi = share(part, parts, len(traces))
        pick_stations(traces[lo:hi], taps, short, long, reach, onsets[lo:hi], marks[lo:hi], covariances[lo:hi])
    return onsets, marks, covariances


def pick_arrivals(traces, taps, short=25, long=300, reach=100):
    if len(taps) != TAPS or traces.shape[1] != 3:
        raise ValueError("expected three components and 31 taps")
    onsets, marks, covariances = pick_all(traces, tuple(taps[::-1]), short, long, reach, get_num_threads())
    values, vectors = np.linalg.eigh(covariances)
    linearity = 1 - (values[:, 0] + values[:, 1]) / (2 * values[:, 2])
    return onsets, *marks.T.copy(), linearity, np.degrees(np.arccos(abs(vectors[:, 2, 2])))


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


CHANNELS, BATCH = 12, 96
CELL = np.dtype([("channels", f32, CHANNELS)])  # Copied with two vector moves.


@leaf
def perceive_row(up, mid, down, smooth, slope, features):
    n, c = len(mid), CHANNELS
    for i in range(n):
        smooth[i + c], slope[i + c] = up[i] + f32(2) * mid[i] + down[i], down[i] - up[i]
    for i in range(c):
        smooth[i], smooth[n + c + i], slope[i], slope[n + c + i] = (
            smooth[n + i],
            smooth[c + i],
            slope[n + i],
            slope[c + i],
        )
    for i in range(n):
        features[0, i] = smooth[i + 2 * c] - smooth[i]
        features[1, i] = slope[i] + f32(2) * slope[i + c] + slope[i + 2 * c]
        features[2, i] = smooth[i] + f32(2) * smooth[i + c] + smooth[i + 2 * c] - f32(16) * mid[i]


@finite
def fire_cells(seen, places, w1, biases, w2, kept, hidden, change, new):
    count = len(places)
    flat = np.dot(seen[:count], w1, hidden[:count]).reshape(-1)
    for i in range(len(flat)):
        flat[i] = max(flat[i] + biases[i], f32(0))
    np.dot(hidden[:count], w2, change[:count])
    for k in range(count):
        for c in range(CHANNELS):
            new[places[k], c] = kept * seen[k, c] + change[k, c]


@finite
def automaton_rows(state, new, fires, lo, hi, w1, biases, w2, kept):
    """Only the cells that fire go through the network."""
    (height, width), count = fires.shape, 0
    rows, cells, targets = state.reshape(height, -1), state.reshape(-1).view(CELL), new.reshape(-1, CHANNELS)
    lines, features = np.empty((2, (width + 2) * CHANNELS), f32), np.empty((3, width * CHANNELS), f32)
    seen, places, chosen = aligned_empty((BATCH, 4 * CHANNELS), f32), np.empty(BATCH, u64), np.empty(width + 1, i64)
    hidden, change = aligned_empty((BATCH, len(w2)), f32), aligned_empty((BATCH, w2.shape[1]), f32)
    source, gathered, copies = features.view(CELL), seen.view(CELL), new.reshape(height, -1)
    for y in range(lo, hi):
        perceive_row(rows[y - 1], rows[y], rows[(y + 1) % height], lines[0], lines[1], features)
        for i in range(width * CHANNELS):
            copies[y, i] = rows[y, i]
        found = u64(0)
        for x in range(width):
            chosen[found] = x
            found += u64(fires[y, x])
        for k in range(found):
            x, at = u64(chosen[k]), u64(count)
            places[at] = y * width + chosen[k]
            gathered[at, 0], gathered[at, 1] = cells[places[at]], source[0, x]
            gathered[at, 2], gathered[at, 3] = source[1, x], source[2, x]
            count += 1
            if count == BATCH:
                fire_cells(seen, places, w1, biases, w2, kept, hidden, change, targets)
                count = 0
    if count:
        fire_cells(seen, places[:count], w1, biases, w2, kept, hidden, change, targets)


@threaded
def automaton_step(state, new, fires, w1, biases, w2, kept, parts):
    for part in prange(parts):
        lo, hi = share(part, parts, len(state))
        automaton_rows(state, new, fires, lo, hi, w1, biases, w2, kept)


def neural_automaton(state, w1, b1, w2, firing, leak=0.05):
    if state.shape[2] != CHANNELS:
        raise ValueError("expected twelve channels")
    buffers, biases = aligned_empty((2, *state.shape), f32), np.tile(b1, BATCH)
    first, second = aligned_empty(w1.shape, f32), aligned_empty((len(w2), 16), f32)
    first[:], second[:, :CHANNELS], second[:, CHANNELS:] = w1, w2, 0
    for step, fires in enumerate(firing):
        automaton_step(state, buffers[step % 2], fires, first, biases, second, f32(1 - leak), get_num_threads())
        state = buffers[step % 2]
    return state, 1 / (1 + np.exp(-state[..., :3].copy()))


scalar_sums = njit(error_model="numpy", _nrt=False)  # Vector gathers and chains of fused adds are slower.


@scalar_sums
def fit_weights(starts, rows, values, w, error, penalty):
    for j in range(len(w)):
        pull, size = penalty * w[j], penalty
        for k in range(u64(starts[j]), u64(starts[j + 1])):
            pull += error[rows[k]] * values[k]
            size += values[k] * values[k]
        step = -pull / size
        w[j] += step
        for k in range(u64(starts[j]), u64(starts[j + 1])):
            error[rows[k]] += step * values[k]


@scalar_sums
def fit_factors(starts, rows, values, factors, state, slopes, penalty):
    """`state` holds each sample's error and sum side by side, as one complex number."""
    for j in range(len(factors)):
        at, x, factor = rows[starts[j] : starts[j + 1]], values[starts[j] : starts[j + 1]], factors[j]
        pull, size = penalty * factor, penalty
        for k in range(len(at)):
            pair = state[at[k]]
            slopes[k] = slope = x[k] * (pair.imag - x[k] * factor)
            pull += pair.real * slope
            size += slope * slope
        step = -pull / size
        factors[j] += step
        for k in range(len(at)):
            state[at[k]] += complex(step * slopes[k], step * x[k])


@scalar_sums
def scatter_columns(starts, rows, values, factors, out, squared):
    for j in range(len(factors)):
        factor = factors[j]
        for k in range(u64(starts[j]), u64(starts[j + 1])):
            out[rows[k]] += factor * (values[k] * values[k] if squared else values[k])


@serial
def first_sums(starts, rows, values, V, n):
    sums, lengths = np.empty((len(V) + 1, n)), np.sum(V * V, axis=0)
    for f in range(len(V) + 1):
        sums[f] = 0
        scatter_columns(starts, rows, values, V[f] if f < len(V) else lengths, sums[f], f == len(V))
    return sums


@finite
def alternate(starts, rows, values, y, V, sums, sweeps, penalty):
    n, bias, w, history = len(y), 0.0, np.zeros(V.shape[1]), np.empty(sweeps)
    error, state, slopes = -y - 0.5 * sums[-1], np.empty(n, np.complex128), np.empty(n)
    for f in range(len(V)):
        for i in range(n):
            error[i] += 0.5 * sums[f, i] ** 2
    for sweep in range(sweeps):
        mean = error.mean()
        bias -= mean
        error -= mean
        fit_weights(starts, rows, values, w, error, penalty)
        for f in range(len(V)):
            for i in range(n):
                state[i] = complex(error[i], sums[f, i])
            fit_factors(starts, rows, values, V[f], state, slopes, penalty)
            for i in range(n):
                error[i], sums[f, i] = state[i].real, state[i].imag
        history[sweep] = math.sqrt(dot(error, error) / n)
    return bias, w, history


def factorisation_machine(starts, rows, values, y, V, sweeps=2, penalty=5.0):
    rows = rows.astype(u32)
    bias, w, history = alternate(
        starts, rows, values, y, V, first_sums(starts, rows, values, V, len(y)), sweeps, penalty
    )
    return np.float64(bias), w, history


RISE, RUN = np.array(SLOPES).T.copy()
FIRST = np.cumsum(RISE) - RISE  # Where each slope's rows of stretched samples start.
UNREACHED, SAMPLES = 1e300, int(RISE.sum())


@unrolled
def arrival(cost, stretched, wanted, i, j, k):
    """The cost at a node by slope `k`. The table has four rows and four columns of padding in front."""
    total = cost[u64(i + 4 - RISE[k]), u64(j + 4 - RUN[k])]
    for t in range(RISE[k]):
        total += (stretched[u64(FIRST[k] + t), u64(j)] - wanted[4 - RISE[k] + t]) ** 2
    return total


@leaf
def cheapest_arrivals(cost, stretched, wanted, i, lo, out):
    for step in range(len(out)):
        at = cost, stretched, wanted, i, lo + step
        first = min(arrival(*at, 0), arrival(*at, 1), arrival(*at, 2), arrival(*at, 3))
        second = min(arrival(*at, 4), arrival(*at, 5), arrival(*at, 6), arrival(*at, 7))
        out[step] = min(first, second, arrival(*at, 8), arrival(*at, 9), arrival(*at, 10))


@inlined
def last_four(target, i):
    return target[max(i - 3, 0)], target[max(i - 2, 0)], target[max(i - 1, 0)], target[i]


@finite
def register_curves(curves, q, target, warps, aligned, distances):
    n = len(target)
    cost, stretched, row = (
        np.full((n + 4, n + 20), UNREACHED),
        aligned_empty((SAMPLES, n // 8 * 8 + 24)),
        aligned_empty((n + 24,)),
    )
    cost[4, 4], stretched[:] = 0, 0
    for c in range(len(curves)):
        for k in range(len(RISE)):
            a, b = RISE[k], RUN[k]
            for t in range(a):
                whole, part = (t + 1) * b // a, (t + 1) * b % a / a
                left, right, out = q[c, whole:], q[c, whole + (part > 0) :], stretched[FIRST[k] + t, b:]
                for j in range(n - b):
                    out[j] = math.sqrt(b / a) * (left[j] + part * (right[j] - left[j]))
        for i in range(1, n):
            rest = n - 1 - i  # No path between the corners leaves these bounds.
            lo, hi = max((i + 3) // 4, n - 1 - 4 * rest), min(4 * i, n - 1 - (rest + 3) // 4) + 1
            lo -= lo % 8
            cheapest_arrivals(cost, stretched, last_four(target, i), i, lo, row[: (hi - lo + 7) // 8 * 8])
            out = cost[i + 4, lo + 4 :]
            for j in range(hi - lo):
                out[j] = row[j]
        i = j = n - 1
        distances[c], warps[c, 0], aligned[c, 0] = math.sqrt(cost[i + 4, j + 4] / (n - 1)), 0, curves[c, 0]
        while i > 0:
            best, a, b, wanted = UNREACHED, 1, 1, last_four(target, i)
            for k in range(len(RISE)):
                option = arrival(cost, stretched, wanted, i, j, k)
                if option < best:
                    best, a, b = option, RISE[k], RUN[k]
            for t in range(a):
                place = j - t * b / a
                whole = min(int(place), n - 2)
                warps[c, i - t] = place / (n - 1)
                aligned[c, i - t] = curves[c, whole] + (place - whole) * (curves[c, whole + 1] - curves[c, whole])
            i, j = i - a, j - b


@threaded
def register_all(curves, q, target, parts):
    warps, aligned, distances = np.empty_like(curves), np.empty_like(curves), np.empty(len(curves))
    for part in prange(parts):
        lo, hi = share(part, parts, len(curves))
        register_curves(curves[lo:hi], q[lo:hi], target, warps[lo:hi], aligned[lo:hi], distances[lo:hi])
    return warps, aligned, distances


def elastic_registration(curves, template):
    return register_all(curves, root_velocity(curves), root_velocity(template), min(get_num_threads(), len(curves)))


LINES, SPAN = 64, 64  # A tile is transposed, so that the lines' recurrences run side by side in vectors.


@intrinsic
def popcount(context, word):
    return word(word), lambda context, builder, signature, args: builder.ctpop(args[0])


@leaf
def encode_columns(codes, flags, disparity, columns):
    for x in range(columns):
        column, marks = codes[4 * LINES * x :], flags[4 * LINES * x :]
        for k in range(len(disparity)):
            byte, level = column[k], disparity[k]
            xnor = u8(popcount(u8(byte & u8(0xFE)))) > u8(3)  # The lowest bit only breaks the tie at four.
            byte = u8(byte ^ u8(byte << 1))
            byte = u8(byte ^ u8(byte << 2))
            byte = u8(u8(byte ^ u8(byte << 4)) ^ (u8(0xAA) if xnor else u8(0)))
            excess = i8(2 * popcount(byte) - 8)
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
            edges[k] += popcount(changes)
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
