"""Ports of programs in `benchmarks.science.signals`."""

import cmath
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba import get_num_threads, njit, prange
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.ports.common import (
    CHUNKS,
    COSINE_SERIES,
    DOUBLES,
    FINITE,
    SINE_SERIES,
    add_multiple,
    aligned_empty,
    aligned_zeros,
    chunk,
    copy_rows,
    decay,
    dot,
    f32,
    finite,
    greatest_size,
    horner,
    inlined,
    leaf,
    magnitude,
    mean_and_variance,
    ordered,
    round_up,
    serial,
    share,
    sine_and_cosine,
    strongest,
    subtract_rows,
    threaded,
    unlocked,
    unrolled,
    weighted_rows,
)
from benchmarks.science.signals import CARRIER, CHIP_RATE, INTERMEDIATE, LIFTING, SAMPLE_RATE, sinc_table

i32, i64, u32, u64 = np.int32, np.int64, np.uint32, np.uint64


@serial
def echo_canceller(x, d, taps, mu):
    w, error = np.zeros(taps), np.zeros(len(x))  # The weights are held reversed, so that the window reads forwards.
    for n in range(taps, len(x)):
        recent, guess, power = x[n - taps + 1 : n + 1], 0.0, 1e-6
        for j in range(taps):
            guess += w[j] * recent[j]
            power += recent[j] * recent[j]
        error[n] = d[n] - guess
        gain = mu * error[n] / power
        for j in range(taps):
            w[j] += gain * recent[j]
    return error, w[::-1].copy()


@serial
def lift_odd(even, odd, factor):
    for j in range(len(odd) - 1):
        odd[j] += factor * (even[j] + even[j + 1])
    odd[-1] += factor * (even[-1] + even[0])


@serial
def lift_even(even, odd, factor):
    even[0] += factor * (odd[0] + odd[-1])
    for j in range(len(odd) - 1):
        even[j + 1] += factor * (odd[j + 1] + odd[j])


@finite
def shrink_row(signal, levels, threshold, work, out):
    """Each level keeps its two halves side by side in `work`, after those of the level before."""
    smooth, at = signal, 0
    for _ in range(levels):
        n = len(smooth) // 2
        even, odd = work[at : at + n], work[at + n : at + 2 * n]
        for j in range(n):
            even[j], odd[j] = smooth[2 * j], smooth[2 * j + 1]
        for predict, update in LIFTING:
            lift_odd(even, odd, predict)
            lift_even(even, odd, update)
        for j in range(n):
            odd[j] -= min(max(odd[j], -threshold), threshold)
        smooth, at = even, at + 2 * n
    for level in range(levels - 1, -1, -1):
        n = len(signal) >> (level + 1)
        at -= 2 * n
        even, odd = work[at : at + n], work[at + n : at + 2 * n]
        for predict, update in LIFTING[::-1]:
            lift_even(even, odd, -update)
            lift_odd(even, odd, -predict)
        smooth = work[at - 4 * n : at - 2 * n] if level else out
        for j in range(n):
            smooth[2 * j], smooth[2 * j + 1] = even[j], odd[j]


@threaded
def shrink_rows(signals, levels, threshold, out):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(signals))
        work = np.empty(2 * signals.shape[1])
        for i in range(lo, hi):
            shrink_row(signals[i], levels, threshold, work, out[i])


def wavelet_shrinkage(signals, levels, threshold):
    out = np.empty_like(signals)  # NumPy asks for huge pages, and Numba does not.
    shrink_rows(signals, levels, threshold, out)
    return out


BLOCK = 512  # Outputs at a time: their baseband stays in the cache.
exact = njit(fastmath={"contract"}, error_model="numpy")  # Large phases must round as NumPy's do.


@exact
def mix_down(samples, first, rate):
    real, imag = np.empty(len(samples)), np.empty(len(samples))
    for i in range(len(samples)):
        phase = rate * (first + i)
        real[i], imag[i] = samples[i] * math.cos(phase), samples[i] * math.sin(phase)
    return real, imag


@serial
def discriminate(real, imag, taps, factor, out):
    before = 0j
    for i in range(len(out) + 1):
        a, b, re, im = real[i * factor :], imag[i * factor :], 0.0, 0.0
        for k in range(len(taps)):
            re += taps[k] * a[k]
            im += taps[k] * b[k]
        if i:
            turn = complex(re, im) * before.conjugate()
            out[i - 1] = math.atan2(turn.imag, turn.real) / (2 * math.pi * factor)
        before = complex(re, im)


@threaded
def fm_receiver(samples, carrier, taps, factor):
    out = np.empty((len(samples) - len(taps)) // factor)
    for block in prange((len(out) + BLOCK - 1) // BLOCK):
        lo = np.int64(block) * BLOCK
        hi = min(lo + BLOCK, len(out))
        real, imag = mix_down(samples[lo * factor : hi * factor + len(taps)], lo * factor, -2 * math.pi * carrier)
        discriminate(real, imag, taps, factor, out[lo:hi])
    return out


@serial
def lagged_differences(frame, window, lag):
    """Four lags at a time share their loads of the window."""
    later, a, b, c, d = frame[lag:], 0.0, 0.0, 0.0, 0.0
    for j in range(window):
        a += (frame[j] - later[j]) ** 2
        b += (frame[j] - later[j + 1]) ** 2
        c += (frame[j] - later[j + 2]) ** 2
        d += (frame[j] - later[j + 3]) ** 2
    return a, b, c, d


@serial
def frame_pitch(frame, rate, window, max_lag, threshold):
    d, total = np.ones(max_lag), 0.0
    for first in range(1, max_lag, 4):
        lag = min(first, max_lag - 4)
        d[lag], d[lag + 1], d[lag + 2], d[lag + 3] = lagged_differences(frame, window, lag)
    for lag in range(1, max_lag):
        total += d[lag]
        d[lag] *= lag / total
    for lag in range(1, max_lag - 1):
        before, at, after = d[lag - 1], d[lag], d[lag + 1]
        if at < threshold and at < before and at <= after:
            return rate / (lag + 0.5 * (before - after) / (before - 2 * at + after))
    return 0.0


@threaded
def yin_pitch(audio, rate, window=512, hop=256, max_lag=320, threshold=0.15):
    pitch = np.empty((len(audio) - window - max_lag + hop - 1) // hop)
    for i in prange(len(pitch)):
        pitch[i] = frame_pitch(audio[i * hop :], rate, window, max_lag, threshold)
    return pitch


@finite
def semblance_row(gather, delays, slowness, taper, out):
    """Times are counted in samples."""
    n, half = len(out), len(taper) // 2
    stack, power = np.zeros(n + 2 * half), np.zeros(n + 2 * half)
    sums, squares, whole, part = stack[half:], power[half:], np.empty(n, u32), np.empty(n)
    for i in range(len(gather)):
        trace, later, delay2 = gather[i], gather[i, 1:], (delays[i] * slowness) ** 2
        live = math.ceil(math.sqrt(max((n - 1) ** 2 - delay2, 0.0)))
        for j in range(live):
            t0 = np.float64(np.int32(j))
            t = math.sqrt(t0 * t0 + delay2)
            sample = min(np.int32(t), np.int32(n - 2))
            whole[j], part[j] = sample, t - sample
        for j in range(live):
            value = trace[whole[j]] + part[j] * (later[whole[j]] - trace[whole[j]])
            sums[j] += value
            squares[j] += value * value
    out[:], part[:] = 0.0, 0.0
    for k in range(len(taper)):
        weight, a, b = taper[k], stack[k:], power[k:]
        for j in range(n):
            out[j] += weight * a[j] * a[j]
            part[j] += weight * b[j]
    for j in range(n):
        out[j] /= len(gather) * part[j] + 1e-6


@threaded
def scan_velocities(gather, delays, velocities, taper):
    out = np.empty((len(velocities), gather.shape[1]))
    for k in prange(len(velocities)):
        semblance_row(gather, delays, 1 / velocities[k], taper, out[k])
    return out


def velocity_spectrum(gather, offsets, dt, velocities, window=11):
    return scan_velocities(gather, offsets / dt, velocities, np.hanning(window + 2)[1:-1])


@finite
def lattice_stage(f, b, k, new_f, new_b):
    """Applies one reflection, and finds the next from the errors as they are made."""
    cross = forward = backward = 0.0
    for i in range(len(f) - 1):
        p, q = f[i + 1] + k * b[i + 1], b[i] + k * f[i]
        new_f[i], new_b[i] = p, q
        cross += p * q
        forward += p * p
        backward += q * q
    return -2 * cross / (forward + backward)


@finite
def epoch_spectrum(x, cosines, sines, work, a, out):
    f, b, new_f, new_b = work[0], work[1], work[2], work[3]
    n, total, power, k = len(x), 0.0, 0.0, 0.0
    for i in range(n):
        total += x[i]
    for i in range(n):
        value = f[i] = b[i] = x[i] - total / n
        power += value * value
    power /= n
    a[:], a[0] = 0.0, 1.0
    for m in range(1, len(a)):
        k = lattice_stage(f[: n + 1 - m], b, k, new_f, new_b)
        f, b, new_f, new_b = new_f, new_b, f, b
        for i in range(m // 2 + 1):
            a[i], a[m - i] = a[i] + k * a[m - i], a[m - i] + k * a[i]
        power *= 1 - k * k
    real, imag = np.zeros(len(out)), np.zeros(len(out))
    for m in range(len(a)):
        weight = a[m]
        for j in range(len(out)):
            real[j] += weight * cosines[m, j]
            imag[j] += weight * sines[m, j]
    for j in range(len(out)):
        out[j] = power / (real[j] * real[j] + imag[j] * imag[j])


@threaded
def burg_spectrum(epochs, frequencies, order):
    cosines, sines = np.empty((order + 1, len(frequencies))), np.empty((order + 1, len(frequencies)))
    for m in prange(order + 1):
        for j in range(len(frequencies)):
            phase = 2 * math.pi * m * frequencies[j]
            cosines[m, j], sines[m, j] = math.cos(phase), math.sin(phase)
    out = np.empty((len(epochs), len(frequencies)))
    for c in prange(CHUNKS):
        work, a = np.empty((4, epochs.shape[1])), np.empty(order + 1)
        lo, hi = chunk(c, len(epochs))
        for e in range(lo, hi):  # An epoch stays in the cache for all the stages.
            epoch_spectrum(epochs[e], cosines, sines, work, a, out[e])
    return out


@finite
def integrate_gates(echoes, replica, first, power):
    """A stretch of gates, short enough to stay in the cache, with real and imaginary parts in separate rows."""
    n, taps = len(power), len(replica)
    re, im, sum_re, sum_im = np.empty(n + taps - 1), np.empty(n + taps - 1), np.empty(n), np.empty(n)
    for pulse in range(len(echoes) - 2):
        a, b, c = echoes[pulse, first:], echoes[pulse + 1, first:], echoes[pulse + 2, first:]
        for j in range(len(re)):
            re[j], im[j] = a[j].real - 2 * b[j].real + c[j].real, a[j].imag - 2 * b[j].imag + c[j].imag
        for j in range(n):
            sum_re[j] = sum_im[j] = 0.0
        for tap in range(taps):
            p, q, x, y = replica[tap].real, replica[tap].imag, re[tap:], im[tap:]
            for j in range(n):
                s, t = x[j], y[j]
                sum_re[j], sum_im[j] = sum_re[j] + p * s + q * t, sum_im[j] + p * t - q * s
        for j in range(n):
            power[j] += (sum_re[j] * sum_re[j] + sum_im[j] * sum_im[j]) / (len(echoes) - 2)


@threaded
def integrate_pulses(echoes, replica, power):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(power))
        integrate_gates(echoes, replica, lo, power[lo:hi])


@serial
def detect(power, guard, training, factor):
    n, found = len(power), 0
    gates, ratio = np.empty(n, np.int64), np.empty(n)
    for i in range(n):
        before = power[max(i - guard - training, 0) : max(i - guard, 0)]
        after = power[i + guard + 1 : i + guard + training + 1]
        noise = (before.sum() + after.sum()) / (len(before) + len(after))
        ratio[i] = 10 * math.log10(power[i] / noise)
        if 0 < i < n - 1 and power[i] > factor * noise and power[i - 1] < power[i] > power[i + 1]:
            gates[found] = i
            found += 1
    return gates[:found], ratio


def radar_detection(echoes, chirp, guard=3, training=16, factor=3.0):
    power = np.zeros(echoes.shape[1] - len(chirp) + 1)
    integrate_pulses(echoes, chirp * np.hamming(len(chirp)), power)
    return detect(power, guard, training, factor)


@njit  # The sums must round as NumPy's do.
def reading_times(speed, end):
    times, now, count = np.empty(len(speed)), 0.0, u64(0)
    for step in speed:
        now += step
        times[count] = now
        count += u64(now < end)
    return times[:count]


@threaded
def interpolate(padded, times, left, left_slope, right, right_slope, out):
    density, zeros = len(left) - 1, left.shape[1]
    for i in prange(len(times)):
        whole = np.int64(times[i])
        back = (times[i] - whole) * density
        a, b, first, total = u64(back), u64(density - back), u64(whole + 1), 0.0
        eta, zeta = back - a, density - back - b
        for k in range(u64(zeros)):
            total += (left[a, k] + eta * left_slope[a, k]) * padded[first + k]
            total += (right[b, k] + zeta * right_slope[b, k]) * padded[first + u64(zeros) + k]
        out[i] = total


def varispeed_resample(signal, speed, zeros=16, density=128):
    """The tables are transposed, so that the taps of one output are contiguous."""
    at, times = np.arange(density + 1)[:, None] + density * np.arange(zeros), reading_times(speed, len(signal) - 1)
    right, out = [table[at] for table in sinc_table(zeros, density)], np.empty(len(times))
    interpolate(np.pad(signal, zeros), times, *(table[:, ::-1].copy() for table in right), *right, out)
    return out


STRETCH = 128  # Samples that share one table of the carrier.


@finite
def correlate(samples, cosines, sines, code, chip, step, spacing):
    early_i = early_q = prompt_i = prompt_q = late_i = late_q = 0.0
    for j in range(len(samples)):
        i, q, at = samples[j] * cosines[j], samples[j] * sines[j], chip + step * j
        early, prompt, late = code[u32(i32(at + spacing))], code[u32(i32(at))], code[u32(i32(at - spacing))]
        early_i, prompt_i, late_i = early_i + early * i, prompt_i + prompt * i, late_i + late * i
        early_q, prompt_q, late_q = early_q + early * q, prompt_q + prompt * q, late_q + late * q
    return complex(early_i, early_q), complex(prompt_i, prompt_q), complex(late_i, late_q)


@serial
def track(blocks, code, shift, chip, pll_gains, dll_gain, spacing, prompts, shifts):
    """The code is repeated, so that no index wraps. The carrier is a table, turned once for each stretch."""
    length, cosines, sines = blocks.shape[1], np.empty(STRETCH), np.empty(STRETCH)
    repeated = code[(np.arange(len(code) + length) - 1) % len(code)]
    phase = phase_error = code_error = 0.0
    for k in range(len(blocks)):
        turn = (INTERMEDIATE + shift + pll_gains[0] * phase_error) / SAMPLE_RATE
        step = (CHIP_RATE * (1 + shift / CARRIER) + dll_gain * code_error) / SAMPLE_RATE
        small, large = cmath.exp(-2j * math.pi * turn), 1 + 0j
        for j in range(STRETCH):
            cosines[j], sines[j], large = large.real, large.imag, large * small
        carrier, early, prompt, late = cmath.exp(-2j * math.pi * phase), 0j, 0j, 0j
        for lo in range(0, length, STRETCH):
            a, b, c = correlate(
                blocks[k, lo : lo + STRETCH], cosines, sines, repeated, chip + 1 + step * lo, step, spacing
            )
            early, prompt, late = early + carrier * a, prompt + carrier * b, late + carrier * c
            carrier *= large
        phase, chip = (phase + turn * length) % 1, (chip + step * length) % len(code)
        phase_error = math.atan(prompt.imag / prompt.real) / (2 * math.pi)
        code_error = (abs(early) - abs(late)) / (abs(early) + abs(late))
        shift += pll_gains[1] * phase_error
        prompts[k], shifts[k] = prompt, shift


@threaded
def track_channels(blocks, codes, doppler, delay, pll_gains, dll_gain, spacing, prompts, shifts):
    for c in prange(len(codes)):
        track(blocks, codes[c], doppler[c], delay[c], pll_gains, dll_gain, spacing, prompts[c], shifts[c])


def track_satellites(blocks, codes, doppler, delay, pll_gains=(66.0, 2.2), dll_gain=8.0, spacing=0.5):
    prompts, shifts = np.empty((len(codes), len(blocks)), complex), np.empty((len(codes), len(blocks)))
    track_channels(blocks, codes, doppler, delay, pll_gains, dll_gain, spacing, prompts, shifts)
    return prompts, shifts


@finite
def explained(frequency, t, w, wy):
    """The least-squares fit is the same from any origin of time, so one pass will do. Series vectorise, unlike libm."""
    yc = ys = cc = cs = 0.0
    for j in range(len(t)):
        turns = frequency * t[j]
        half = math.pi * (turns - np.rint(turns))
        a, b = half * horner(SINE_SERIES, half * half), horner(COSINE_SERIES, half * half)
        c, s = b * b - a * a, 2 * a * b
        yc, ys, cc, cs = yc + wy[j] * c, ys + wy[j] * s, cc + w[j] * c * c, cs + w[j] * c * s
    return ((1 - cc) * yc * yc + cc * ys * ys - 2 * cs * yc * ys) / (cc * (1 - cc) - cs * cs)


@threaded
def periodogram(t, w, wy, frequencies, variance, out):
    for i in prange(len(out)):
        out[i] = explained(frequencies[i], t, w, wy) / variance


def lomb_scargle(t, magnitude, error, frequencies):
    w = error**-2 / np.sum(error**-2)
    y, out = magnitude - w @ magnitude, np.empty_like(frequencies)
    periodogram(t, w, w * y, frequencies, w @ y**2, out)
    return out, 1 / frequencies[out.argmax()]


SAMPLES = 256  # Windows that are sorted side by side.


@finite
def sort_columns(rows):
    """Batcher's odd-even merge sort."""
    n, p = len(rows), 1
    while p < n:
        k = p
        while k:
            for j in range(k % p, n - k, 2 * k):
                for i in range(j, min(j + k, n - k)):
                    if i // (2 * p) == (i + k) // (2 * p):
                        a, b = rows[i], rows[i + k]
                        for s in range(SAMPLES):
                            a[s], b[s] = min(a[s], b[s]), max(a[s], b[s])
            k //= 2
        p *= 2


@finite
def despike_channel(x, taps, half, threshold, out):
    """The median deviation is the least reach of any `half + 1` neighbours in sorted order, so one sort will do."""
    n, spikes = len(x), 0
    padded, clean = np.zeros(n + 2 * half + SAMPLES), np.empty(n)
    rows, spread = np.empty((2 * half + 1, SAMPLES)), np.empty(SAMPLES)
    for i in range(n):
        padded[u64(i + half)] = x[i]
    for i in range(half):
        padded[i], padded[n + half + i] = x[half - i], x[n - 2 - i]
    for lo in range(0, n, SAMPLES):
        for k in range(len(rows)):
            for s in range(SAMPLES):
                rows[k, s] = padded[u64(lo + k + s)]
        sort_columns(rows)
        median, raw, kept = rows[half], x[lo : lo + SAMPLES], clean[lo:]
        for s in range(SAMPLES):
            spread[s] = median[s] - rows[0, s]
        for k in range(1, half + 1):
            low, high = rows[k], rows[k + half]
            for s in range(SAMPLES):
                spread[s] = min(spread[s], max(median[s] - low[s], high[s] - median[s]))
        for s in range(len(raw)):
            spike = abs(raw[s] - median[s]) > threshold * 1.4826 * spread[s]
            kept[s] = median[s] if spike else raw[s]
            spikes += spike
    for lo in range(0, len(out), SAMPLES):
        part = out[lo : lo + SAMPLES]
        part[:] = 0
        for k in range(len(taps)):
            add_multiple(part, taps[-1 - k], clean[lo + k :])
    return spikes


@threaded
def hampel_despike(x, taps, half, threshold):
    out, counts = np.empty((len(x), x.shape[1] - len(taps) + 1)), np.empty(len(x), i64)
    for c in prange(len(x)):
        counts[c] = despike_channel(x[c], taps, half, threshold, out[c])
    return out, counts


@inlined
def level_error(x):
    """The levels are -3, -1, 1 and 3, so folding twice leaves the distance from the nearest."""
    return (abs(abs(x) - 2) - 1) ** 2


@finite
def search_phases(received, cos, sin, half, lo, hi, best):
    """The window's errors stay in a ring. Each sum carries its trial in its last bits, so a minimum finds both."""
    trials, slot = len(cos), 0
    ring, sums = np.zeros((2 * half + 1, trials)), np.zeros(trials)
    for t in range(lo - half, hi + half):
        present = 0 <= t < len(received)
        z, weight, least = received[t] if present else 0j, 1.0 if present else 0.0, 0x7FFFFFFFFFFFFFFF
        for k in range(trials):
            error = weight * (
                level_error(z.real * cos[k] - z.imag * sin[k]) + level_error(z.real * sin[k] + z.imag * cos[k])
            )
            total = sums[k] + (error - ring[u64(slot), k])
            sums[k], ring[u64(slot), k] = total, error
            least = min(least, magnitude(total) & ~255 | k)
        slot = slot + 1 if slot < 2 * half else 0
        if t - half >= lo:
            best[t - half] = least & 255


@threaded
def search_parts(received, cos, sin, half, best):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(received))
        search_phases(received, cos, sin, half, lo, hi, best)


@serial
def unwind(received, best, angles, rotations):
    out, phase, turns, last = np.empty_like(received), np.empty(len(received)), 0, i64(best[0])
    for t in range(len(received)):
        k = i64(best[t])
        if 2 * abs(k - last) > len(angles):
            turns += 1 if k < last else -1
        out[t], phase[t], last = received[t] * rotations[turns & 3, u64(k)], angles[u64(k)] + turns * math.pi / 2, k
    return out, phase


def blind_phase_search(received, trials, half):
    if trials > 256:
        raise ValueError("expected at most 256 trials")
    angles, best = (np.arange(trials) / trials - 0.5) * np.pi / 2, np.empty(len(received), np.uint8)
    search_parts(received, np.cos(angles), np.sin(angles), half, best)
    return unwind(received, best, angles, np.outer([1, 1j, -1, -1j], np.exp(1j * angles)))


TIME_BLOCK = 1024  # This much of eight channels stays in the first cache from one trial to the next.


@serial
def channel_moments(row):
    total = squares = 0
    for t in range(len(row)):
        total += i64(row[t])
        squares += i64(row[t]) * i64(row[t])
    mean = total / len(row)
    return mean, 1 / math.sqrt(squares / len(row) - mean * mean)


@finite
def whiten_block(power, moments, lo, hi, data):
    common = np.zeros(hi - lo, f32)
    for c in range(len(power)):
        row, mean, scale = power[c, lo:hi], moments[c, 0], moments[c, 1] / f32(len(power))
        for t in range(len(row)):
            common[t] += (f32(row[t]) - mean) * scale
    for c in range(len(power)):
        row, out, mean, scale = power[c, lo:hi], data[c, lo:hi], moments[c, 0], moments[c, 1]
        for t in range(len(row)):
            out[t] = (f32(row[t]) - mean) * scale - common[t]


@finite
def dedisperse_block(flat, starts, lo, hi, plane):
    """`starts` is where each trial begins to read each channel. Eight channels are added in each pass."""
    channels = starts.shape[1]
    plane[:, lo:hi] = 0
    for c in range(0, channels - 7, 8):
        for trial in range(len(starts)):
            out, at = plane[trial, lo:hi], starts[trial, c:]
            a, b, d, e, f, g, h, k = at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7]
            for t in range(len(out)):
                s = u64(lo + t)
                first = flat[a + s] + flat[b + s] + flat[d + s] + flat[e + s]
                out[t] += first + flat[f + s] + flat[g + s] + flat[h + s] + flat[k + s]
    for c in range(channels - channels % 8, channels):
        for trial in range(len(starts)):
            add_multiple(plane[trial, lo:hi], f32(1), flat[starts[trial, c] + u64(lo) :])


@finite
def best_boxcars(series, widths, snr, when):
    """Maxima are taken of the sums' bits, which keep the order of positive numbers, and vectorise."""
    n, total, squares = len(series), f32(0), f32(0)
    for t in range(n):
        total += series[t]
        squares += series[t] * series[t]
    mean, running, reached = total / f32(n), np.empty(n + 1), 0.0
    running[0] = 0
    for t in range(0, n - 1, 2):
        a, b = np.float64(series[t] - mean), np.float64(series[t + 1] - mean)
        running[u64(t + 1)] = reached + a
        running[u64(t + 2)] = reached = reached + (a + b)
    running[n] = running[n - 1] + (series[n - 1] - mean)
    low = (1 << int(math.log2(n) + 1)) - 1  # The last bits of each sum carry its time.
    for k, width in enumerate(widths):
        ahead, top = running[width:], 0
        for t in range(len(ahead)):
            top = max(top, (np.float64(ahead[t] - running[t]).view(i64) | low) - t)
        when[k] = at = low - (top & low)
        snr[k] = (ahead[at] - running[at]) / math.sqrt(width * (squares / n - mean * mean))


@threaded
def search_pulses(power, starts, widths, data, plane, snr, when):
    channels, samples = power.shape
    moments, flat, n = np.empty((channels, 2), f32), data.reshape(-1), plane.shape[1]
    for c in prange(channels):
        moments[c, 0], moments[c, 1] = channel_moments(power[c])
    for b in prange(-(-samples // TIME_BLOCK)):
        whiten_block(power, moments, i64(b) * TIME_BLOCK, min((i64(b) + 1) * TIME_BLOCK, samples), data)
    for b in prange(-(-n // TIME_BLOCK)):
        dedisperse_block(flat, starts, i64(b) * TIME_BLOCK, min((i64(b) + 1) * TIME_BLOCK, n), plane)
    for trial in prange(len(plane)):
        best_boxcars(plane[trial], widths, snr[trial], when[trial])


def single_pulse_search(power, freqs, measures, tsamp, widths=(1, 2, 4, 8, 16, 32)):
    delays = np.round(4148.808 * np.outer(measures, freqs**-2 - freqs.max() ** -2) / tsamp).astype(int)
    starts, shape = (delays + power.shape[1] * np.arange(len(power))).astype(u64), (len(measures), len(widths))
    data, plane = np.empty(power.shape, f32), np.empty((len(measures), power.shape[1] - delays.max()), f32)
    snr, when = np.empty(shape, f32), np.empty(shape, int)
    search_pulses(power, starts, np.array(widths), data, plane, snr, when)
    return snr, when


BANDS = 32  # Channels at a time. Their rows are at fixed offsets in one array, so no loop checks for overlap.


@inlined
def resonate(work, at, real, imag, x, y):
    p, q = work[at], work[at + BANDS]
    x, y = x + real * p - imag * q, y + real * q + imag * p
    work[at], work[at + BANDS] = x, y
    return x, y


@finite
def filter_bands(sound, poles, gain, hop, out):
    work, n = np.zeros(13 * BANDS), len(poles)
    for c in range(n):
        work[c], work[c + BANDS], work[c + 2 * BANDS] = poles[c].real, poles[c].imag, gain[c]
    for frame in range(len(sound) // hop):
        for sample in sound[frame * hop : (frame + 1) * hop]:
            for c in range(min(n, BANDS)):
                real, imag = work[c], work[c + BANDS]
                x, y = resonate(work, c + 5 * BANDS, real, imag, work[c + 2 * BANDS] * sample, 0.0)
                x, y = resonate(work, c + 7 * BANDS, real, imag, x, y)
                x, y = resonate(work, c + 9 * BANDS, real, imag, x, y)
                x, y = resonate(work, c + 11 * BANDS, real, imag, x, y)
                work[c + 3 * BANDS] += max(x, 0.0)
        for c in range(n):
            now, before = work[c + 3 * BANDS], work[c + 4 * BANDS]
            if frame:
                out[c, frame - 1] = math.exp(math.log((now + before) / hop + 1e-6) / 3)
            work[c + 3 * BANDS], work[c + 4 * BANDS] = 0.0, now


@threaded
def filter_bank(sound, poles, gain, hop, out):
    for block in prange(-(-len(poles) // BANDS)):
        lo, hi = i64(block) * BANDS, (i64(block) + 1) * BANDS
        filter_bands(sound, poles[lo:hi], gain[lo:hi], hop, out[lo:hi])


def cochleagram(sound, rate, channels, hop, order=4):
    if order != 4:
        raise ValueError("expected four stages")
    erbs = np.linspace(21.4 * np.log10(1 + 0.00437 * 80), 21.4 * np.log10(1 + 0.00437 * 0.45 * rate), channels)
    centres, out = (10 ** (erbs / 21.4) - 1) / 0.00437, np.empty((channels, len(sound) // hop - 1))
    radius = np.exp(-2 * np.pi * 1.019 * 24.7 * (1 + 0.00437 * centres) / rate)
    filter_bank(sound, radius * np.exp(2j * np.pi * centres / rate), 2 * (1 - radius) ** order, hop, out)
    return out, centres


@finite
def count_matches(x, radius, first, parts, matches):
    for scale in range(1, len(matches) + 1):
        y, short, long = np.empty(len(x) // scale), 0, 0
        for i in range(len(y)):
            y[i] = x[i * scale : (i + 1) * scale].sum() / scale
        for i in range(first, len(y) - 2, parts):
            a, b, c = y[i], y[i + 1], y[i + 2]
            for j in range(i):
                similar = (abs(y[j] - a) <= radius) & (abs(y[j + 1] - b) <= radius)
                short += similar
                long += similar & (abs(y[j + 2] - c) <= radius)
        matches[scale - 1, 0], matches[scale - 1, 1] = short, long


@threaded
def count_all_matches(x, tolerance, partial):
    radius = tolerance * math.sqrt(mean_and_variance(x)[1])
    for part in prange(len(partial)):
        count_matches(x, radius, i64(part), len(partial), partial[part])


def multiscale_entropy(x, scales, m=2, tolerance=0.2):
    if m != 2:
        raise ValueError("expected templates of two samples")
    partial = np.empty((get_num_threads(), scales, 2), i64)
    count_all_matches(x, tolerance, partial)
    matches = partial.sum(axis=0)
    return np.log((matches[:, 0] + 1) / (matches[:, 1] + 1)), matches


HOPS = 8  # At a time.


@finite
def filter_block(window, taps, out):
    """Eight taps at a time. They come reversed, and padded with zeros."""
    out[:] = 0
    for k in range(0, len(taps), 8):
        w, h = window[k:], taps[k : k + 8]
        h0, h1, h2, h3, h4, h5, h6, h7 = h[0], h[1], h[2], h[3], h[4], h[5], h[6], h[7]
        for i in range(len(out)):
            early = h0 * w[i] + h1 * w[i + 1] + h2 * w[i + 2] + h3 * w[i + 3]
            out[i] += early + h4 * w[i + 4] + h5 * w[i + 5] + h6 * w[i + 6] + h7 * w[i + 7]


@finite
def split_bands(x, taps, back, hop, lo, hi, bands, levels):
    window = np.empty(HOPS * hop + taps.shape[1])
    for first in range(lo, hi, HOPS):
        last, start = min(first + HOPS, hi), first * hop - back
        window[:] = 0
        add_multiple(window[max(-start, 0) : len(x) - start], 1.0, x[max(start, 0) :])
        for b in range(len(taps)):
            filter_block(window, taps[b], bands[b, first * hop : last * hop])
            for t in range(first, last):
                part = bands[b, t * hop : (t + 1) * hop]
                levels[t, b] = 10 * math.log10(dot(part, part) / hop + 1e-10)


@finite
def follow_levels(levels, thresholds, ratio, knee, attack, release):
    """Replaces the levels by the cuts."""
    cut = np.zeros(len(thresholds))
    for t in range(len(levels)):
        for b in range(len(cut)):
            over = levels[t, b] - thresholds[b]
            wanted = (1 - 1 / ratio) * (over if over > knee / 2 else max(over + knee / 2, 0.0) ** 2 / (2 * knee))
            levels[t, b] = cut[b] = cut[b] + (attack if wanted > cut[b] else release) * (wanted - cut[b])


@finite
def mix_bands(bands, cuts, hop, lo, hi, out):
    """Stretch `t` runs from the centre of hop `t - 1` to that of hop `t`."""
    gains, ramp = np.exp(-math.log(10) / 20 * cuts[max(lo - 1, 0)]), np.arange(hop) / hop
    for t in range(lo, hi):
        a, z = max((t - 1) * hop + hop // 2, 0), t * hop + hop // 2
        part = out[a:z]
        part[:] = 0
        for b in range(len(bands)):
            band, before = bands[b, a:z], gains[b]
            gains[b] = after = math.exp(-math.log(10) / 20 * cuts[min(t, len(cuts) - 1), b])
            for i in range(len(part)):
                part[i] += band[i] * (before + (after - before) * ramp[i])


@threaded
def compress_bands(x, taps, back, thresholds, ratio, knee, attack, release, hop, bands, cuts, out):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(cuts))
        split_bands(x, taps, back, hop, lo, hi, bands, cuts)
    follow_levels(cuts, thresholds, ratio, knee, attack, release)
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(cuts) + 1)
        mix_bands(bands, cuts, hop, lo, hi, out)


def multiband_compressor(x, filters, thresholds, ratio=4.0, knee=6.0, attack=0.4, release=0.03, hop=128):
    (n, length), out = filters.shape, np.empty_like(x)
    taps, bands, cuts = np.zeros((n, length + -length % 8)), np.empty((n, len(x))), np.empty((len(x) // hop, n))
    taps[:, :length] = filters[:, ::-1]
    compress_bands(x, taps, length // 2, thresholds, ratio, knee, attack, release, hop, bands, cuts, out)
    return out, cuts.mean(axis=0)


CLOCK_SAMPLES = 1024  # At a time.


@njit(fastmath={"contract"})  # The order of the sums keeps the chain of dependent steps short.
def slide_window(third, window):
    even = odd = 0.0
    for quarter in range(len(third) // 4):
        a, b, c, d = third[4 * quarter], third[4 * quarter + 1], third[4 * quarter + 2], third[4 * quarter + 3]
        one, two = window + a, window + (a + b)
        three, window = two + c, window + ((a + b) + (c + d))
        even, odd = even + (one * one + two * two), odd + (three * three + window * window)
    for i in range(len(third) - len(third) % 4, len(third)):
        window += third[i]
        even += window * window
    return window, even + odd


@finite
def span_variances(x, m, out):
    """Each third difference moves the window of second differences on by a sample."""
    n, third, window, allan, hadamard = len(x) - 3 * m, np.empty(CLOCK_SAMPLES), 0.0, 0.0, 0.0
    b, c = x[m:], x[2 * m :]
    for i in range(m):
        second = c[i] - 2 * b[i] + x[i]
        window, allan = window + second, allan + second * second
    modified = window * window
    for lo in range(0, n, CLOCK_SAMPLES):
        a, b, c, d, part = x[lo:], x[lo + m :], x[lo + 2 * m :], x[lo + 3 * m :], third[: min(CLOCK_SAMPLES, n - lo)]
        for i in range(len(part)):
            second = d[i] - 2 * c[i] + b[i]
            part[i] = step = second - (c[i] - 2 * b[i] + a[i])
            allan, hadamard = allan + second * second, hadamard + step * step
        window, squares = slide_window(part, window)
        modified += squares
    out[0], out[1], out[2] = allan / (2 * (n + m)), modified / (2 * m * m * (n + 1)), hadamard / (6 * n)


@threaded
def all_variances(phase, spans, out):
    for job in prange(len(phase) * len(spans)):
        clock, i = divmod(i64(job), len(spans))
        span_variances(phase[clock], spans[i], out[clock, i])


def clock_stability(phase, spans, interval):
    out = np.empty((len(phase), len(spans), 3))
    all_variances(phase, spans, out)
    return tuple(np.sqrt(out.transpose(2, 0, 1)) / (spans * interval))


SHIFTS = 96  # At a time. Products of so few rows stay on the calling thread, so BLAS leaves no threads spinning.


@finite
def correlate_atoms(signal, columns, out):
    windows = np.empty((SHIFTS, len(columns)))
    for lo in range(0, len(out), SHIFTS):
        n = min(SHIFTS, len(out) - lo)
        for i in range(n):
            part = signal[lo + i :]
            for k in range(len(columns)):
                windows[i, k] = part[k]
        np.dot(windows[:n], columns, out[lo : lo + n])


@finite
def row_peaks(rows, out):
    for i in range(len(rows)):
        top = 0
        for k in range(rows.shape[1]):
            top = max(top, magnitude(rows[i, k]))
        out[i] = i64(top).view(np.float64)


@finite
def pursue(residuals, atoms, columns, overlaps, book, sizes):
    length, n = len(columns), residuals.shape[1] - len(columns) + 1
    products, best = np.empty((n, len(atoms))), np.empty(n)
    for trial in range(len(residuals)):
        correlate_atoms(residuals[trial], columns, products)
        row_peaks(products, best)
        for pick in range(sizes.shape[1]):
            at = strongest(best)
            atom = strongest(products[at])
            size, lo, hi = products[at, atom], max(at - length + 1, 0), min(at + length, n)
            add_multiple(residuals[trial, at : at + length], -size, atoms[atom])
            add_multiple(products[lo:hi].reshape(-1), -size, overlaps[atom, lo - at + length - 1 :].reshape(-1))
            row_peaks(products[lo:hi], best[lo:hi])
            book[trial, pick, 0], book[trial, pick, 1], sizes[trial, pick] = at, atom, size


@threaded
def pursue_all(residuals, atoms, columns, padded, overlaps, parts, book, sizes):
    for atom in prange(len(atoms)):
        correlate_atoms(padded[atom], columns, overlaps[atom])
    for part in prange(parts):
        lo, hi = share(part, parts, len(residuals))
        pursue(residuals[lo:hi], atoms, columns, overlaps, book[lo:hi], sizes[lo:hi])


def matching_pursuit(signals, atoms, picks):
    (count, length), residuals = atoms.shape, signals.copy()
    padded, overlaps = np.pad(atoms, ((0, 0), (length - 1, length - 1))), np.empty((count, 2 * length - 1, count))
    book, sizes = np.empty((len(signals), picks, 2), i64), np.empty((len(signals), picks))
    pursue_all(residuals, atoms, atoms.T.copy(), padded, overlaps, get_num_threads(), book, sizes)
    return book, sizes, residuals


@finite
def running_profile(signal, out):
    mean = total = 0.0
    for i in range(len(signal)):
        mean += signal[i]
    mean /= len(signal)
    for i in range(len(signal)):
        total += signal[i] - mean
        out[i] = total


@finite
def detrended_moments(profile, length, orders, out):
    """Fits by projection on orthogonal polynomials. Whole orders need no logarithms."""
    line, count = np.arange(length) - (length - 1) / 2, len(profile) // length
    bowl = line * line - (length * length - 1) / 12
    over_line, over_bowl, rms = 1 / dot(line, line), 1 / dot(bowl, bowl), np.empty(2 * count)
    for k in range(2 * count):
        at = u64(k * length if k < count else len(profile) - (k - count + 1) * length)
        level = slope = bend = squares = 0.0
        for i in range(u64(length)):
            value = profile[at + i]
            level, slope, bend = level + value, slope + value * line[i], bend + value * bowl[i]
        level, slope, bend = level / length, slope * over_line, bend * over_bowl
        for i in range(u64(length)):
            squares += (profile[at + i] - level - slope * line[i] - bend * bowl[i]) ** 2
        rms[k] = squares
    rms = np.sqrt(rms / length)
    inverse = 1 / rms
    for k, order in enumerate(orders):
        if order == int(order):
            powers, base = np.ones(len(rms)), rms if order > 0 else inverse
            for _ in range(abs(int(order)) - 1):
                for i in range(len(rms)):
                    powers[i] *= base[i]
            total = dot(powers, base)
        else:
            total = np.sum(rms**order)
        out[k] = (total / len(rms)) ** (1 / order)


@threaded
def all_fluctuations(signals, lengths, orders, profiles, out):
    for channel in prange(len(signals)):
        running_profile(signals[channel], profiles[channel])
    for task in prange(len(signals) * len(lengths)):
        channel, k = divmod(i64(task), len(lengths))
        detrended_moments(profiles[channel], lengths[k], orders, out[channel, k])


def multifractal_spectrum(signals, lengths, orders):
    fluctuation = np.empty((len(signals), len(lengths), len(orders)))
    all_fluctuations(signals, lengths, orders, np.empty_like(signals), fluctuation)
    spread = np.log(lengths) - np.log(lengths).mean()
    return fluctuation, spread @ np.log(fluctuation) / (spread @ spread)


PAIRS = 32  # Of segments at a time. A pair is one complex signal, and vectors run across the pairs.


@finite
def load_segments(signal, first, window, places, out):
    """As columns, in the order that the transform wants. Those beyond the end are zero."""
    size = len(window)
    for lane in range(PAIRS):
        segment = signal[(first + lane) * (size // 2) :][:size]
        if len(segment) < size:
            out[:, lane] = 0
            continue
        total = 0.0
        for t in range(size):
            total += segment[t]
        for t in range(size):
            out[places[t], lane] = (segment[t] - total / size) * window[t]


@finite
def transform_columns(re, im, roots):
    span = 1
    while span < len(re):
        for start in range(0, len(re), 2 * span):
            for k in range(span):
                w, a, b = roots[k * (len(roots) // span)], start + k, start + k + span
                ar, ai, br, bi = re[a], im[a], re[b], im[b]
                for s in range(len(ar)):
                    xr, xi, tr, ti = ar[s], ai[s], w.real * br[s] - w.imag * bi[s], w.real * bi[s] + w.imag * br[s]
                    ar[s], ai[s], br[s], bi[s] = xr + tr, xi + ti, xr - tr, xi - ti
        span *= 2


@finite
def channel_bispectrum(signal, window, places, roots, coherence, bispectrum):
    """Only one triangle is summed. The powers of the pairs are a product of matrices."""
    size, top = len(window), len(coherence)
    count, re, im = (len(signal) - size) // (size // 2) + 1, np.empty((size, PAIRS)), np.empty((size, PAIRS))
    xr, xi, power = np.empty((2 * top, 2 * PAIRS)), np.empty((2 * top, 2 * PAIRS)), np.empty((2 * top, 2 * PAIRS))
    pairs, thirds = np.zeros((top, top)), np.zeros(2 * top)
    for first in range(0, count, 2 * PAIRS):
        load_segments(signal, first, window, places, re)
        load_segments(signal, first + PAIRS, window, places, im)
        transform_columns(re, im, roots)
        for f in range(2 * top):
            a, b, c, d = re[f + 1], im[f + 1], re[size - f - 1], im[size - f - 1]
            for s in range(len(a)):
                xr[f, s], xi[f, s] = 0.5 * (a[s] + c[s]), 0.5 * (b[s] - d[s])
            for s in range(len(a)):
                xr[f, s + PAIRS], xi[f, s + PAIRS] = 0.5 * (b[s] + d[s]), 0.5 * (c[s] - a[s])
            total = 0.0
            for s in range(xr.shape[1]):
                power[f, s] = square = xr[f, s] ** 2 + xi[f, s] ** 2
                total += square
            thirds[f] += total
        pairs += np.dot(power[:top], power[:top].T)
        for f in range(top):
            for g in range(f + 1):
                h, real, imag = f + g + 1, 0.0, 0.0
                for s in range(xr.shape[1]):
                    pr, pi = xr[f, s] * xr[g, s] - xi[f, s] * xi[g, s], xr[f, s] * xi[g, s] + xi[f, s] * xr[g, s]
                    real, imag = real + pr * xr[h, s] + pi * xi[h, s], imag + pi * xr[h, s] - pr * xi[h, s]
                bispectrum[f, g] += complex(real, imag)
    for f in range(top):
        for g in range(f + 1):
            z = bispectrum[f, g]
            coherence[f, g] = coherence[g, f] = (z.real**2 + z.imag**2) / (pairs[f, g] * thirds[f + g + 1])
            bispectrum[f, g] = bispectrum[g, f] = z * (1 / count)


@threaded
def all_bispectra(signals, window, places, roots, coherences, bispectra):
    for c in prange(len(signals)):
        channel_bispectrum(signals[c], window, places, roots, coherences[c], bispectra[c])


def bicoherence(signals, size=256):
    """The size is a power of two."""
    places = np.arange(size, dtype=u32).reshape((2,) * (size.bit_length() - 1)).T.ravel()
    roots, shape = np.exp(-2j * np.pi / size * np.arange(size // 2)), (len(signals), size // 4, size // 4)
    results = np.empty(shape), np.zeros(shape, complex)
    all_bispectra(signals, np.hanning(size), places, roots, *results)
    return results


BINS = 256  # At a time, so that what the modes leave stays in the first cache.


@finite
def filter_mode(frequency, centre, alpha, left_re, left_im, re, im):
    moment = total = 0.0
    for j in range(len(frequency)):
        gain, a, b = 1 / (1 + alpha * (frequency[j] - centre) ** 2), left_re[j] + re[j], left_im[j] + im[j]
        x, y = gain * a, gain * b
        re[j], im[j], left_re[j], left_im[j] = x, y, a - x, b - y
        moment, total = moment + frequency[j] * (x * x + y * y), total + (x * x + y * y)
    return moment, total


@finite
def raise_dual(left, half, tau):
    for j in range(len(left)):
        change = 0.5 * tau * (left[j] - half[j])
        left[j], half[j] = left[j] + change, half[j] + change


@threaded
def sweep_modes(frequency, centres, alpha, tau, left, half, modes, sums):
    """`left` is the spectrum, less all the modes, plus `half` the dual. A sweep needs only the centres of the last."""
    for part in prange(len(sums)):
        start, end = share(part, len(sums), len(frequency))
        sums[part] = 0
        for lo in range(start, end, BINS):
            hi = min(lo + BINS, end)
            re, im, bins = left[0, lo:hi], left[1, lo:hi], frequency[lo:hi]
            for k in range(len(centres)):
                moment, total = filter_mode(bins, centres[k], alpha, re, im, modes[0, k, lo:hi], modes[1, k, lo:hi])
                sums[part, 0, k], sums[part, 1, k] = sums[part, 0, k] + moment, sums[part, 1, k] + total
            raise_dual(re, half[0, lo:hi], tau)
            raise_dual(im, half[1, lo:hi], tau)


@serial
def settle_modes(frequency, centres, alpha, tau, left, modes, parts):
    half, sums = np.zeros_like(left), np.empty((parts, 2, centres.shape[1]))
    for i in range(len(centres) - 1):
        sweep_modes(frequency, centres[i], alpha, tau, left, half, modes, sums)
        for k in range(centres.shape[1]):
            centres[i + 1, k] = sums[:, 0, k].sum() / sums[:, 1, k].sum()


def variational_modes(signal, count, iterations, alpha=2000.0, tau=0.1):
    n, centres = len(signal), np.empty((iterations + 1, count))
    spectrum, modes = np.fft.rfft(np.pad(signal, n // 2, mode="symmetric")), np.zeros((2, count, n + 1))
    centres[0], left = 0.5 * np.arange(count) / count, np.array([spectrum.real, spectrum.imag])
    settle_modes(np.fft.rfftfreq(2 * n), centres, alpha, tau, left, modes, get_num_threads())
    spectra = np.empty((count, n + 1), complex)
    spectra.real, spectra.imag = modes
    return np.fft.irfft(spectra, axis=1)[:, n // 2 : n // 2 + n], centres


LAGS = 512  # At a time, so that all the channels stay in the second cache.


@njit(fastmath=FINITE, error_model="numpy", nogil=True)
def compare_phases(analytic, plain, weighted):
    """Two channels meet each later one together. A lag is never exactly zero, so sign bits give the sum of signs."""
    channels, n = analytic.shape
    re, im = np.zeros((channels, LAGS + 8)), np.zeros((channels, LAGS + 8))
    sums = np.zeros((channels, channels, 3))
    for lo in range(0, n, LAGS):
        count = min(LAGS, n - lo)
        for i in range(channels):
            block = analytic[i, lo:]
            for t in range(count):
                re[i, t], im[i, t] = block[t].real, block[t].imag
        for i in range(0, channels - 1, 2):
            first, second = u64(i), u64(i + 1)
            for j in range(second, u64(channels)):
                total = size = total2 = size2 = 0.0
                behind = behind2 = u64(0)
                for t in range(count):
                    lag = im[first, t] * re[j, t] - re[first, t] * im[j, t]
                    lag2 = im[second, t] * re[j, t] - re[second, t] * im[j, t]
                    total, size, total2, size2 = total + lag, size + abs(lag), total2 + lag2, size2 + abs(lag2)
                    behind += np.float64(lag).view(u64) >> u64(63)
                    behind2 += np.float64(lag2).view(u64) >> u64(63)
                for k, (a, b) in enumerate(((total, total2), (size, size2), (float(behind), float(behind2)))):
                    sums[first, j, k], sums[second, j, k] = sums[first, j, k] + a, sums[second, j, k] + b
    for i in range(channels):
        for j in range(i + 1, channels):
            plain[i, j] = plain[j, i] = abs(n - 2 * sums[i, j, 2]) / n
            weighted[i, j] = weighted[j, i] = abs(sums[i, j, 0]) / sums[i, j, 1]


def phase_lag_index(recording, centres, cycles=5.0):
    """Python's threads share the bands, since NumPy's transforms release the lock. Only positive frequencies count."""
    channels, n = recording.shape
    half, (plain, weighted) = (n + 1) // 2, np.zeros((2, len(centres), channels, channels))
    spectrum, frequency, parts = np.fft.rfft(recording)[:, 1:half], np.arange(1, half) / n, get_num_threads()

    def bands(part):
        analytic = np.empty((channels, n), complex)
        for band in range(part, len(centres), parts):
            analytic[:, 0] = analytic[:, half:] = 0
            np.multiply(spectrum, np.exp(-0.5 * (cycles * (frequency / centres[band] - 1)) ** 2), analytic[:, 1:half])
            compare_phases(np.fft.ifft(analytic, norm="forward", out=analytic), plain[band], weighted[band])

    with ThreadPoolExecutor(parts) as pool:
        list(pool.map(bands, range(min(parts, len(centres)))))
    return plain, weighted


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


QUARTER = 64  # A quarter of those that are tried.


@finite
def correlate_lags(region, taps, out):
    """Four lags and four taps, each a quarter apart, make sixteen products of seven samples."""
    out[:] = 0
    for lo in range(0, len(taps), 4 * QUARTER):
        for k in range(lo, lo + QUARTER):
            a, b, c, d, x = taps[k], taps[k + QUARTER], taps[k + 2 * QUARTER], taps[k + 3 * QUARTER], region[k:]
            for j in range(len(out) // 4):
                p, q, r, s = x[j], x[j + QUARTER], x[j + 2 * QUARTER], x[j + 3 * QUARTER]
                t, u, v = x[j + 4 * QUARTER], x[j + 5 * QUARTER], x[j + 6 * QUARTER]
                out[j] += a * p + b * q + c * r + d * s
                out[j + QUARTER] += a * q + b * r + c * s + d * t
                out[j + 2 * QUARTER] += a * r + b * s + c * t + d * u
                out[j + 3 * QUARTER] += a * s + b * t + c * u + d * v
    out[-1] = dot(taps, region[4 * QUARTER :])


@finite
def choose_starts(audio, window, tolerance, starts):
    """Each start moves on from the first place that is tried to the best."""
    size, hop, mono = len(window), len(window) // 2, np.empty(len(audio))
    sequel, products, samples = np.empty(size), np.empty(2 * tolerance + 1), audio.ravel()
    for k in range(len(mono)):
        mono[k] = 0.5 * (samples[2 * k] + samples[2 * k + 1])
    for frame in range(1, len(starts)):
        first = starts[frame]
        following, region = mono[starts[frame - 1] + hop :], mono[first:]
        for k in range(size):
            sequel[k] = following[k] * window[k]
        correlate_lags(region, sequel, products)
        energy, best, choice = dot(region[:size], region) + 1e-9, -1e300, 0
        for lag in range(len(products)):
            score = products[lag] * abs(products[lag]) / energy
            best, choice = max(best, score), lag if score > best else choice
            energy += region[u64(lag + size)] ** 2 - region[lag] ** 2
        starts[frame] = first + choice


@threaded
def overlap(samples, starts, fade, out):
    """Each row of `out` is one hop of both channels."""
    for frame in prange(len(out)):
        late = samples[2 * starts[frame - 1] + len(fade) :] if frame > 0 else samples
        early = samples[2 * starts[frame] :] if frame < len(starts) else late
        for k in range(len(fade)):
            out[frame, k] = late[k] + fade[k] * (early[k] - late[k])


def stretch_time(audio, factor=1.3, size=512, tolerance=128):
    """For two channels and the usual tolerance. A frame's search waits for the last, and is too short to share."""
    hop, window = size // 2, np.hanning(size + 2)[1:-1]
    count = int((len(audio) - size - hop - 2 * tolerance) * factor / hop)
    starts, out = (np.arange(count) * hop / factor).astype(int), np.empty((count + 1, size))
    choose_starts(audio, window, tolerance, starts)
    overlap(audio.ravel(), starts, np.repeat(window[:hop] / (window[:hop] + window[hop:]), 2), out)
    return out.reshape(-1, 2), starts


@finite
def fold_and_search(t, samples, frequencies, widths, bins, spectrum):
    """A sample's weight and signal are one complex number, which a bin takes in one addition."""
    places, folded, reach = np.empty(len(t), u32), np.empty(bins, np.complex128), bins + widths.max()
    weights, signals = np.zeros(reach + 1), np.zeros(reach + 1)
    for k in range(len(frequencies)):
        frequency, total, best = frequencies[k], 0j, 0
        for i in range(len(t)):
            cycles = t[i] * frequency
            places[i] = i32((cycles - np.floor(cycles)) * bins)
        folded[:] = 0
        for i in range(len(t)):
            folded[places[i]] += samples[i]
        for b in range(reach):
            total += folded[u64(b if b < bins else b - bins)]
            weights[b + 1], signals[b + 1] = total.real, total.imag
        for width in widths:
            later_weights, later_signals = weights[width:], signals[width:]
            for b in range(bins):
                inside, dip = later_weights[b] - weights[b], min(later_signals[b] - signals[b], 0.0)
                best = max(best, magnitude(dip * dip / (inside * (1 - inside) + 1e-6)))
        spectrum[k] = math.sqrt(i64(best).view(np.float64))


@threaded
def search_periods(t, samples, frequencies, widths, bins, parts, spectrum):
    for part in prange(parts):
        lo, hi = share(part, parts, len(frequencies))
        fold_and_search(t, samples, frequencies[lo:hi], widths, bins, spectrum[lo:hi])


def transit_search(t, flux, error, frequencies, widths, bins=200):
    """Samples are dealt out, so that one seldom waits for the last to leave the same bin."""
    weight, spectrum = 1 / error**2, np.empty(len(frequencies))
    weight /= weight.sum()
    samples = weight * (1 + 1j * (flux - np.sum(weight * flux)))
    order = np.concatenate([np.arange(k, len(t), 61) for k in range(61)])
    search_periods(t[order] - t[0], samples[order], frequencies, widths, bins, get_num_threads(), spectrum)
    best = np.argmax(spectrum)
    return spectrum, 1 / frequencies[best], (spectrum[best] - spectrum.mean()) / spectrum.std()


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
        top, lo = greatest_size(ratio[:-reach]), 0
        marks[station, 0] = max(top, greatest_size(ratio[-reach:]))
        while greatest_size(ratio[lo : min(lo + 128, len(ratio) - reach)]) != top:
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


@finite
def demodulate(echo, real_taps, imag_taps, phases, re, im):
    """Taps that hold the carrier leave a phase at each depth, which is the same in every pulse and so cancels."""
    a, b, c, d = phases[0], phases[1], phases[2], phases[3]
    for j in range(len(echo) // 4):
        a[j], b[j], c[j], d[j] = echo[4 * j], echo[4 * j + 1], echo[4 * j + 2], echo[4 * j + 3]
    for j in range(len(re)):
        p = q = 0.0
        for k in range(6):
            e, f, g, h = a[j + k], b[j + k], c[j + k], d[j + k]
            p += e * real_taps[4 * k] + f * real_taps[4 * k + 1] + g * real_taps[4 * k + 2] + h * real_taps[4 * k + 3]
            q += e * imag_taps[4 * k] + f * imag_taps[4 * k + 1] + g * imag_taps[4 * k + 2] + h * imag_taps[4 * k + 3]
        re[j], im[j] = p, q


@finite
def clutter_weights(signal, slow, out):
    for j in range(len(out)):
        total = 0.0
        for k in range(12):
            total += slow[k] * signal[k, j]
        out[j] = total


@finite
def wall_filter(signal, slow, clutter):
    for p in range(3):
        clutter_weights(signal, slow[p], clutter[p])
    for k in range(12):
        a, b, c = slow[0, k], slow[1, k], slow[2, k]
        for j in range(signal.shape[1]):
            signal[k, j] -= a * clutter[0, j] + b * clutter[1, j] + c * clutter[2, j]


@finite
def autocorrelate(re, im, sums, power, real, imag, spread):
    for j in range(re.shape[1]):
        a, b = re[0, j], im[0, j]
        total, p, q = a * a + b * b, 0.0, 0.0
        for k in range(1, 12):
            c, d = re[k, j], im[k, j]
            total, p, q = total + c * c + d * d, p + c * a + d * b, q + d * a - c * b
            a, b = c, d
        sums[0, j], sums[1, j], sums[2, j] = total / 60, p / 55, q / 55
    for k, out in enumerate((power, real, imag)):
        for j in range(len(out)):
            out[j] = sums[k, j] + sums[k, j + 1] + sums[k, j + 2] + sums[k, j + 3] + sums[k, j + 4]
    for j in range(len(spread)):
        spread[j] = 2 * (1.1 - math.sqrt(real[j] ** 2 + imag[j] ** 2) / power[j])


@threaded
def doppler_lines(rf, real_taps, imag_taps, slow, power, real, imag, spread, parts):
    lines, pulses, samples = rf.shape
    depths = power.shape[1] + 4
    for part in prange(parts):
        re, im = np.empty((pulses, depths)), np.empty((pulses, depths))
        phases, sums = np.empty((4, samples // 4)), np.empty((3, depths))
        lo, hi = share(part, parts, lines)
        for i in range(lo, hi):
            for k in range(pulses):
                demodulate(rf[i, k], real_taps, imag_taps, phases, re[k], im[k])
            wall_filter(re, slow, sums)
            wall_filter(im, slow, sums)
            autocorrelate(re, im, sums, power[i], real[i], imag[i], spread[i])


def colour_doppler(rf, carrier=0.23, decimation=4, length=24, degree=2, gate=5, nyquist=0.6):
    lines, pulses, samples = rf.shape
    if (pulses, decimation, length, degree, gate) != (12, 4, 24, 2, 5):
        raise ValueError("expected twelve pulses and the usual filters")
    taps = np.hamming(length) * np.sinc((np.arange(length) - (length - 1) / 2) / (2 * decimation))
    taps = taps / taps.sum() * np.exp(-2j * np.pi * carrier * np.arange(length))
    slow = np.linalg.qr(np.vander(np.linspace(-1, 1, pulses), degree + 1))[0].T.copy()
    power, real, imag, spread = np.empty((4, lines, (samples - length) // decimation + 2 - gate))
    doppler_lines(
        rf, tuple(taps.real.tolist()), tuple(taps.imag.tolist()), slow, power, real, imag, spread, get_num_threads()
    )
    np.arctan2(imag, real, out=real)
    np.log10(power, out=power)
    real *= nyquist / np.pi
    power *= 10
    return real, spread, power


LEVELS = tuple(level / math.sqrt(42) for level in range(-7, 8, 2))


@inlined
def phasor(turns):
    """The cosine and sine of a number of turns. Unlike a call to libm, this vectorises."""
    half = math.pi * (turns - np.rint(turns))
    c, s = horner(COSINE_SERIES, half * half), half * horner(SINE_SERIES, half * half)
    return c * c - s * s, 2 * c * s


@unlocked
def remove_offset(blocks, prefix, out):
    """Both arrays hold real and imaginary parts in turn."""
    size, re, im = out.shape[1] // 2, 0.0, 0.0
    for m in range(len(blocks)):
        a, b = blocks[m], blocks[m, 2 * size :]
        for t in range(prefix):
            re += a[2 * t] * b[2 * t] + a[2 * t + 1] * b[2 * t + 1]
            im += a[2 * t] * b[2 * t + 1] - a[2 * t + 1] * b[2 * t]
    offset = math.atan2(im, re) / (2 * math.pi)
    for m in range(len(blocks)):
        body, row, start = blocks[m, 2 * prefix :], out[m], m * (size + prefix) + prefix
        for t in range(size):
            c, s = phasor(-offset / size * (start + t))
            re, im = body[2 * t], body[2 * t + 1]
            row[2 * t], row[2 * t + 1] = c * re - s * im, c * im + s * re
    return offset


@leaf
def likelihood_ratios(points, gains, out):
    for k in range(len(points)):
        x, gain = points[k], gains[k]
        a, b, c, d = (x - LEVELS[0]) ** 2, (x - LEVELS[1]) ** 2, (x - LEVELS[2]) ** 2, (x - LEVELS[3]) ** 2
        e, f, g, h = (x - LEVELS[4]) ** 2, (x - LEVELS[5]) ** 2, (x - LEVELS[6]) ** 2, (x - LEVELS[7]) ** 2
        out[3 * k] = gain * (min(min(b, c), min(f, g)) - min(min(a, d), min(e, h)))
        out[3 * k + 1] = gain * (min(min(c, d), min(e, f)) - min(min(a, b), min(g, h)))
        out[3 * k + 2] = gain * (min(min(e, f), min(g, h)) - min(min(a, b), min(c, d)))


@unlocked
def demap_frame(spectra, pilots, data, known, noise, out):
    inverse, points, gains = np.empty(len(data), np.complex128), np.empty(2 * len(data)), np.empty(2 * len(data))
    for k in range(len(data)):
        channel = spectra[0, data[k]] / known[data[k]]
        inverse[k] = 1 / channel
        gains[2 * k] = gains[2 * k + 1] = (channel.real**2 + channel.imag**2) / noise
    for m in range(1, len(spectra)):
        row, drift = spectra[m], 0j
        for k in pilots:
            drift += row[k] * spectra[0, k].conjugate()
        turn = drift.conjugate() * (1 / abs(drift))
        for k in range(len(data)):
            point = row[data[k]] * inverse[k] * turn
            points[2 * k], points[2 * k + 1] = point.real, point.imag
        likelihood_ratios(points, gains, out[m - 1])


def ofdm_receiver(samples, pilots, data, known, prefix=32, noise=8e-4):
    frames, size, parts = len(samples), len(known), get_num_threads()
    blocks = samples.reshape(frames, -1, prefix + size).view(float)
    ratios, offset = np.empty((frames, blocks.shape[1] - 1, 6 * len(data))), np.empty(frames)
    carriers = (data % size).astype(u32)

    def receive(part):
        spectra = np.empty((blocks.shape[1], size), complex)
        for k in range(part * frames // parts, (part + 1) * frames // parts):
            offset[k] = remove_offset(blocks[k], prefix, spectra.view(float))
            demap_frame(np.fft.fft(spectra, norm="ortho", out=spectra), pilots, carriers, known, noise, ratios[k])

    with ThreadPoolExecutor(parts) as pool:
        list(pool.map(receive, range(parts)))
    return ratios.reshape(frames, -1), offset


@unlocked
def store_spectra(spectra, lo, m, Y):
    for f in range(len(Y)):
        re, im = Y[f, m, 0, lo:], Y[f, m, 1, lo:]
        for t in range(len(spectra)):
            re[t], im[t] = spectra[t, f].real, spectra[t, f].imag


@leaf
def add_powers(Y, powers):
    for m in range(len(Y)):
        re, im, out = Y[m, 0], Y[m, 1], powers[m]
        for t in range(len(out)):
            out[t] += re[t] * re[t] + im[t] * im[t]


@leaf
def steer_sources(Y, weights, frames):
    """One frequency. A source changes last in its own turn, since the others read it."""
    for k in range(len(Y)):
        a, b = Y[k, 0], Y[k, 1]
        for m in range(len(Y)):
            if m != k:
                re, im, weight = Y[m, 0], Y[m, 1], weights[m]
                power = p = q = 0.0
                for t in range(len(a)):
                    wa, wb = weight[t] * a[t], weight[t] * b[t]
                    power, p, q = (
                        power + wa * a[t] + wb * b[t],
                        p + re[t] * wa + im[t] * wb,
                        q + im[t] * wa - re[t] * wb,
                    )
                p, q = p / power, q / power
                for t in range(len(a)):
                    re[t], im[t] = re[t] - p * a[t] + q * b[t], im[t] - p * b[t] - q * a[t]
        power = 0.0
        for t in range(len(a)):
            power += weights[k, t] * (a[t] * a[t] + b[t] * b[t])
        scale = math.sqrt(frames / power)
        for t in range(len(a)):
            a[t], b[t] = scale * a[t], scale * b[t]


@leaf
def project_back(Y, reference, lo, gains, out):
    """A few frequencies, which fill whole cache lines of the result."""
    for m in range(len(out)):
        for f in range(len(Y)):
            re, im, a, b = Y[f, m, 0], Y[f, m, 1], reference[f, 0], reference[f, 1]
            power = p = q = 0.0
            for t in range(len(re)):
                power, p, q = (
                    power + re[t] ** 2 + im[t] ** 2,
                    p + a[t] * re[t] + b[t] * im[t],
                    q + b[t] * re[t] - a[t] * im[t],
                )
            gains[f] = complex(p / power, q / power)
        for t in range(out.shape[1]):
            row = out[m, t, lo:]
            for f in range(len(Y)):
                row[f] = gains[f] * complex(Y[f, m, 0, t], Y[f, m, 1, t])


@threaded
def steer_all(Y, reference, powers, weights, rounds, out):
    parts, (sources, frames, bins) = len(powers), out.shape
    for part in prange(parts):
        lo, hi = share(part, parts, bins)
        for f in range(lo, hi):
            copy_rows(Y[f, 0], reference[f], 2, Y.shape[3], 0, 0)
            add_powers(Y[f], powers[part])
    for _ in range(rounds):
        for m in range(sources):
            for t in range(frames):
                total = 0.0
                for each in range(parts):
                    total, powers[each, m, t] = total + powers[each, m, t], 0
                weights[m, t] = 1 / math.sqrt(total / bins + 1e-10)
        for part in prange(parts):
            lo, hi = share(part, parts, bins)
            for f in range(lo, hi):
                steer_sources(Y[f], weights, frames)
                add_powers(Y[f], powers[part])
    for block in prange((bins + 15) // 16):
        at = 16 * i64(block)
        project_back(Y[at : at + 16], reference[at : at + 16], at, np.empty(16, np.complex128), out)


def separate_speakers(recordings, size=512, hop=256, rounds=8):
    frames, window = np.lib.stride_tricks.sliding_window_view(recordings, size, axis=1)[:, ::hop], np.hanning(size)
    (sources, count, _), bins, parts = frames.shape, size // 2 + 1, get_num_threads()
    wide = (count + 31) // 32 * 32
    Y, out = aligned_empty((bins, sources, 2, wide)), np.empty((sources, count, bins), complex)
    Y[..., count:] = 0

    def analyse(m):
        for lo in range(0, count, 64):
            store_spectra(np.fft.rfft(frames[m, lo : lo + 64] * window), lo, m, Y)

    with ThreadPoolExecutor(parts) as pool:
        list(pool.map(analyse, range(sources)))
    sums = aligned_zeros((parts + 1, sources, wide))
    steer_all(Y, aligned_empty((bins, 2, wide)), sums[1:], sums[0], rounds, out)
    return out


@unlocked
def fold_blocks(samples, prototype, blocks, out):
    """Four taps at a time."""
    taps, size = prototype.shape
    flat = blocks.reshape(-1)
    for k in range(len(flat)):
        flat[k] = samples[k]
    for t in range(len(out)):
        row = out[t]
        for j in range(size):
            row[j] = 0
        for k in range(0, taps - 3, 4):
            a, b, c, d = prototype[k], prototype[k + 1], prototype[k + 2], prototype[k + 3]
            p, q, r, s = blocks[t + k], blocks[t + k + 1], blocks[t + k + 2], blocks[t + k + 3]
            for j in range(size):
                row[j] += a[j] * p[j] + b[j] * q[j] + c[j] * r[j] + d[j] * s[j]
        for k in range(taps - taps % 4, taps):
            for j in range(size):
                row[j] += prototype[k, j] * blocks[t + k, j]


@unlocked
def power_moments(spectra, first, kurtosis):
    frames = len(spectra)
    first[:], kurtosis[:] = 0, 0
    for t in range(frames):
        row = spectra[t, 1:]
        for f in range(len(first)):
            power = row[f].real ** 2 + row[f].imag ** 2
            first[f], kurtosis[f] = first[f] + power, kurtosis[f] + power * power
    for f in range(len(first)):
        kurtosis[f] = (frames + 1) / (frames - 1) * (frames * kurtosis[f] / first[f] ** 2 - 1)


def excise_interference(voltages, size=512, taps=8, frames=64, sigmas=3.0):
    prototype = aligned_empty((taps, size))
    prototype.flat = np.sinc(np.arange(taps * size) / size - taps / 2) * np.hamming(taps * size)
    count, parts = (voltages.shape[1] // size - taps + 1) // frames, get_num_threads()
    first, kurtosis = np.empty((2, len(voltages), count, size // 2 - 1))

    def integrate(part):
        blocks, folded = aligned_empty((frames + taps - 1, size)), aligned_empty((frames, size))
        spectra = np.empty((frames, size // 2 + 1), complex)
        for job in range(part, len(voltages) * count, parts):
            feed, k = divmod(job, count)
            fold_blocks(voltages[feed, k * frames * size :], prototype, blocks, folded)
            power_moments(np.fft.rfft(folded, out=spectra), first[feed, k], kurtosis[feed, k])

    with ThreadPoolExecutor(parts) as pool:
        list(pool.map(integrate, range(parts)))
    deviation = math.sqrt(4 * frames**2 / ((frames - 1) * (frames + 2) * (frames + 3)))
    clean = np.all(np.abs(kurtosis - 1) < sigmas * deviation, axis=0)
    return kurtosis, np.sum(first * clean, axis=1) / (frames * np.maximum(clean.sum(axis=0), 1))


@leaf
def lag_products(signal, t, n, out):
    """`signal` has the real and imaginary parts, forwards and then backwards. `out` has the one after the other."""
    back = signal.shape[1] - 1 - t
    a, b, c, d, imaginary = signal[0, t:], signal[1, t:], signal[2, back:], signal[3, back:], out[n:]
    for k in range(n):
        out[k], imaginary[k] = a[k] * c[k] + b[k] * d[k], b[k] * c[k] - a[k] * d[k]


@unlocked
def smooth_products(signal, first, hop, smoother, window, ring, kernel):
    """Leaves the conjugate of the kernel. `ring` holds the products of the last instants."""
    span, n, done = len(smoother), len(window), first
    weights, total = np.empty(span), aligned_empty((ring.shape[1],))
    for frame in range(len(kernel)):
        start = first + frame * hop
        for t in range(max(done, start), start + span):
            lag_products(signal, t + n - 1, n, ring[t % span])
        done, slot, total[:] = start + span, start % span, 0
        for k in range(span):
            weights[slot], slot = -smoother[k], slot + 1 if slot + 1 < span else 0
        subtract_rows(total, weights, ring, 0)
        row, imaginary = kernel[frame], total[n:]
        for k in range(n):
            row[k] = complex(window[k] * total[k], -window[k] * imaginary[k])


@unlocked
def sum_and_cubes(values):
    total = cubes = 0.0
    for i in range(len(values)):
        total, cubes = total + values[i], cubes + values[i] ** 3
    return total, cubes


def wigner_ville(z, lags=128, span=21, hop=4, block=128):
    frames, parts, padded = len(z) // hop, get_num_threads(), np.pad(z, lags + span // 2)
    signal = np.array([padded.real, padded.imag, padded.real[::-1], padded.imag[::-1]])
    smoother, window = np.hamming(span) / np.hamming(span).sum(), np.hanning(2 * lags + 1)[lags:]
    distribution, ridge = np.empty((frames, 2 * lags)), np.empty(frames, i64)

    def transform(part):
        ring, kernel = aligned_zeros((span, (2 * lags + 9) // 8 * 8)), np.empty((block, lags + 1), complex)
        sums, end = np.zeros(2), (part + 1) * frames // parts
        for lo in range(part * frames // parts, end, block):
            out = distribution[lo : min(lo + block, end)]
            smooth_products(signal, lo * hop, hop, smoother, window, ring, kernel[: len(out)])
            np.fft.irfft(kernel[: len(out)], norm="forward", out=out)
            out.argmax(axis=1, out=ridge[lo : lo + len(out)])
            sums += sum_and_cubes(out.reshape(-1))
        return sums

    with ThreadPoolExecutor(parts) as pool:
        total, cubes = sum(pool.map(transform, range(parts)))
    return distribution, ridge / (4 * lags), -0.5 * np.log2(cubes / total**3)


@leaf
def waver(start, n, delay, rate, depth, size, places, fractions):
    for k in range(n):
        t = float(start + k)
        place = t - delay - depth * sine_and_cosine(rate * t)[0]
        whole = np.floor(place)
        places[k], fractions[k] = i32(whole - size * np.floor((whole + 0.5) / size)), place - whole


@ordered
def read_taps(n, ring, places, fractions, taps):
    """The ring's first sample comes again after its last."""
    for k in range(n):
        at = u64(places[k])
        taps[k] = (1 - fractions[k]) * ring[at] + fractions[k] * ring[at + u64(1)]


@leaf
def read_lines(lo, hi, start, n, delays, rates, depth, filters, memory, last, damped, places, work):
    fractions, taps, size = work[0], work[1], memory.shape[1] - 8
    for line in range(lo, hi):
        waver(start, n, delays[line], rates[line], depth, float(size), places, fractions)
        memory[line, size], taps[0] = memory[line, 0], last[line, 0]
        read_taps(n, memory[line], places, fractions, taps[1:])
        out, now, before, last[line, 0] = damped[line], filters[0, line], filters[1, line], taps[n]
        for k in range(n):
            out[k] = now * taps[k + 1] + before * taps[k]


@leaf
def mix_lines(part, parts, start, x, feedback, pickups, wet, damped, memory, out, work):
    n, total, size = len(x), work[0], memory.shape[1] - 8
    lo, hi = share(part, parts, len(feedback))
    for k in range(0, n, DOUBLES):
        count, at, rows, given = min(DOUBLES, n - k), (start + k) % size, damped[:, k:], x[k:]
        fit = min(count, size - at)
        for line in range(lo, hi):
            weighted_rows(total, feedback[line], rows)
            ring = memory[line, at:]
            for p in range(fit):
                ring[p] = total[p] + given[p]
            for p in range(fit, count):
                memory[line, p - fit] = total[p] + given[p]
        for channel in range(i64(part), len(pickups), parts):
            weighted_rows(total, pickups[channel], rows)
            heard = out[channel, start + k :]
            for p in range(count):
                heard[p] = (1 - wet) * given[p] + wet * total[p]


@threaded
def ring_on(dry, delays, rates, feedback, pickups, block, depth, wet, filters, memory, last, damped, work):
    parts, out = len(work), np.empty((len(pickups), len(dry)))
    places = np.empty((parts, block + 16), np.uint32)
    for start in range(0, len(dry), block):
        x = dry[start : start + block]
        for part in prange(parts):
            lo, hi = share(part, parts, len(delays))
            read_lines(
                lo, hi, start, len(x), delays, rates, depth, filters, memory, last, damped, places[part], work[part]
            )
        for part in prange(parts):
            mix_lines(part, parts, start, x, feedback, pickups, wet, damped, memory, out, work[part])
    return out


def reverberate(dry, delays, rates, feedback, pickups, block=512, size=4096, depth=6.0, ringing=96_000.0, wet=0.4):
    gain, dullness, lines = 10 ** (-3 * delays / ringing), 0.4 * delays / delays.max(), len(delays)
    filters, wide = gain * np.array([1 - dullness, dullness]), -(-block // DOUBLES) * DOUBLES + 8
    state = (
        aligned_zeros(shape) for shape in ((lines, size + 8), (lines, 8), (lines, wide), (get_num_threads(), 2, wide))
    )
    return ring_on(dry, delays, rates, np.ascontiguousarray(feedback), pickups, block, depth, wet, filters, *state)


ARCSINE_SERIES = tuple(math.comb(2 * k, k) / 4**k / (2 * k + 1) for k in range(17, -1, -1))
EVEN_ARCSINE, ODD_ARCSINE = ARCSINE_SERIES[1::2], ARCSINE_SERIES[::2]


@unrolled
def arccosine(x):
    """Unlike a call to libm, this vectorises."""
    wide = abs(x) > 0.5
    root = math.sqrt((1 - abs(x)) / 2)
    r = root if wide else x
    s = r * r
    angle = r * (horner(EVEN_ARCSINE, s * s) + s * horner(ODD_ARCSINE, s * s))
    return (2 * angle if x > 0 else math.pi - 2 * angle) if wide else math.pi / 2 - angle


@leaf
def demodulate_frames(lo, hi, windows, kernels, hop, floor, work, out):
    """Two frames are filtered at a time, for every band. `windows[k]` is the speech from sample `k` on."""
    band, own, differenced, frequency, weight = work[0], work[1], work[2], work[3], work[4]
    for first in range(lo, hi, 2):
        count = min(2, hi - first)
        for k in range(len(kernels)):
            for at in range(0, count * hop + 6, DOUBLES):
                weighted_rows(band[at:], kernels[k], windows[:, first * hop + at :])
            for j in range(round_up(count * hop + 2, 32)):
                a, b, c, d, e = band[j], band[j + 1], band[j + 2], band[j + 3], band[j + 4]
                own[j], differenced[j] = c * c - b * d, (d - b) ** 2 - (c - a) * (e - c)
            for j in range(count * hop):
                p = max(0.25 * (own[j] + own[j + 2]) + 0.5 * own[j + 1], floor)
                q = max(0.25 * (differenced[j] + differenced[j + 2]) + 0.5 * differenced[j + 1], floor)
                frequency[j], weight[j] = min(max(1 - q / (2 * p), -0.99), 0.99), 4 * p * p / q
            for j in range(count * hop):
                frequency[j] = arccosine(frequency[j]) / 2
            for frame in range(count):
                f, w, total, moment, squares = frequency[frame * hop :], weight[frame * hop :], 0.0, 0.0, 0.0
                for j in range(hop):
                    total, moment = total + w[j], moment + w[j] * f[j]
                mean, at = moment / total, first + frame
                for j in range(hop):
                    squares += w[j] * (f[j] - mean) ** 2
                out[0, k, at], out[1, k, at], out[2, k, at] = mean, math.sqrt(squares / total), total / hop


@threaded
def demodulate_all(windows, kernels, hop, floor, work, out):
    for part in prange(len(work)):
        lo, hi = share(part, len(work), out.shape[2])
        demodulate_frames(lo, hi, windows, kernels, hop, floor, work[part], out)


def pyknogram(speech, centres, hop=160, reach=32, sharpness=0.08, floor=1e-4):
    lags = np.arange(reach, -reach - 1, -1)
    envelope = np.exp(-((sharpness * lags) ** 2))
    kernels = 2 * envelope * np.cos(centres[:, None] * lags) / envelope.sum()
    windows = sliding_window_view(np.concatenate([speech, np.zeros(DOUBLES)]), len(lags)).T
    out = np.empty((3, len(centres), (len(speech) - 2 * reach - 6) // hop))
    demodulate_all(windows, kernels, hop, floor, aligned_zeros((get_num_threads(), 5, hop // 4 * 8 + 88)), out)
    return out[0], out[1], out[2]


BAND_STRETCH = 512  # Outputs whose inputs stay in the first cache.


@unrolled
def quarter_sum(taps, planes, j, phase):
    """The terms of every fourth tap. `planes` has the real and imaginary parts of the even and of the odd samples."""
    re = im = 0.0
    for q in range(len(taps)):
        at, plane = j + 2 * q + phase // 2, 2 * (phase & 1)
        a, b = planes[plane, at], planes[plane + 1, at]
        re, im = re + taps[q].real * a - taps[q].imag * b, im + taps[q].real * b + taps[q].imag * a
    return re, im


@leaf
def split_stretch(re, im, n, taps, planes, out, moments):
    """The upper filter is the lower one times powers of `i`, so they share four partial sums."""
    for j in range(len(re) // 2):
        planes[0, j], planes[2, j] = re[2 * j], re[2 * j + 1]
    for j in range(len(re) // 2):
        planes[1, j], planes[3, j] = im[2 * j], im[2 * j + 1]
    planes[0, (len(re) - 1) // 2], planes[1, (len(re) - 1) // 2] = re[len(re) - 1 & ~1], im[len(re) - 1 & ~1]
    low_re, low_im, high_re, high_im = out
    for j in range(n):
        (a, b), (c, d) = quarter_sum(taps[0], planes, j, 0), quarter_sum(taps[2], planes, j, 2)
        planes[4, j], planes[5, j], planes[6, j], planes[7, j] = a + c, b + d, a - c, b - d
    for j in range(n):
        (a, b), (c, d) = quarter_sum(taps[1], planes, j, 1), quarter_sum(taps[3], planes, j, 3)
        e, f, g, h, sign = planes[4, j], planes[5, j], planes[6, j], planes[7, j], 1.0 - 2 * i32(j & 1)
        low_re[j], low_im[j], high_re[j], high_im[j] = e + a + c, f + b + d, sign * (g + b - d), sign * (h - a + c)
    p = q = r = s = 0.0
    for j in range(n):
        low, high = low_re[j] ** 2 + low_im[j] ** 2, high_re[j] ** 2 + high_im[j] ** 2
        p, q, r, s = p + low, q + low * low, r + high, s + high * high
    moments[0], moments[1], moments[2], moments[3] = moments[0] + p, moments[1] + q, moments[2] + r, moments[3] + s


@threaded
def halve_bands(re, im, first, second, third, fourth, reach, halves, planes, moments):
    """The upper halves come out turned by a constant phase, which no magnitude shows."""
    parts, n = len(planes), halves.shape[2]
    stretches = (n + BAND_STRETCH - 1) // BAND_STRETCH
    for part in prange(parts):
        lo, hi = share(part, parts, len(re) * stretches)
        for task in range(lo, hi):
            k, at = task // stretches, task % stretches * BAND_STRETCH
            count = min(BAND_STRETCH, n - at)
            end, taps = 2 * (at + count) + reach - 2, (first, second, third, fourth)
            out = halves[0, 2 * k, at:], halves[1, 2 * k, at:], halves[0, 2 * k + 1, at:], halves[1, 2 * k + 1, at:]
            split_stretch(re[k, 2 * at : end], im[k, 2 * at : end], count, taps, planes[part], out, moments[part, k])


def kurtogram(vibration, levels=6, taps=17):
    k, n, parts = np.arange(taps), len(vibration), get_num_threads()
    prototype = np.sinc(0.4 * (k - taps // 2)) * np.hamming(taps)
    low = (prototype / prototype.sum() * np.exp(0.25j * np.pi * k))[::-1]
    quarters = tuple(tuple(low[phase::4].tolist()) for phase in range(4))
    store, planes = np.empty((2, 2 * n)), aligned_zeros((parts, 8, round_up(BAND_STRETCH + taps, 8)))
    bands, best, (kurtosis, power) = store[0].reshape(2, 1, n), -np.inf, np.empty((2, levels, 2**levels))
    np.subtract(vibration, vibration.mean(), out=bands[0, 0])
    bands[1] = 0
    for level in range(levels):
        n, count = (n - taps) // 2 + 1, 2 << level
        halves, moments = store[1 - level % 2, : 2 * count * n].reshape(2, count, n), np.zeros((parts, count // 2, 4))
        halve_bands(*bands, *quarters, taps, halves, planes, moments)
        bands, (mean, squares) = halves, moments.sum(axis=0).reshape(count, 2).T / n
        peakedness = squares / mean**2
        kurtosis[level], power[level] = (np.repeat(a, 2 ** (levels - level - 1)) for a in (peakedness, mean))
        if peakedness.max() > best:
            best, band = peakedness.max(), bands[:, np.argmax(peakedness)]
            envelope = np.einsum("ij,ij->j", band, band)
    return kurtosis, power, envelope


@ordered
def integrate_charge(pulse, rate, total):
    running = charge = 0.0
    for t in range(len(pulse)):
        running += pulse[t]
        charge += pulse[t] + running * rate
        total[t] = charge


@unrolled
def highest_double_difference(total, width, gap, out):
    """The highest is positive, so it is also the highest as an integer."""
    first, second, third, top = total[width:], total[gap:], total[gap + width :], 0
    for t in range(len(third)):
        out[t] = value = ((third[t] - second[t]) - (first[t] - total[t])) * (1 / width)
        top = max(top, np.float64(value).view(i64))
    return i64(top).view(np.float64)


@leaf
def shape_pulses(traces, rate, rise, flat, quiet, energy, times, current, mean, work):
    samples = traces.shape[1]
    pulse, total, trapezoid = work[0, :samples], work[1, :samples], work[2]
    for i in range(len(traces)):
        trace, pedestal = traces[i], 0
        for t in range(quiet):
            pedestal += trace[t]
        for t in range(samples):
            pulse[t] = trace[t] - pedestal / quiet
        integrate_charge(pulse, rate, total)
        energy[i] = height = highest_double_difference(total, rise, rise + flat, trapezoid)
        add_multiple(mean, 1 / height, trapezoid)
        current[i] = highest_double_difference(total, 8, 4, trapezoid) / (4 * height)
        t = u64(0)
        for k, fraction in enumerate((0.1, 0.5, 0.9)):
            wanted = 8 * fraction * height
            while t < samples - 9 and total[t + u64(8)] - total[t] <= wanted:
                t += u64(1)
            low, high = total[t + u64(7)] - total[i64(t) - 1], total[t + u64(8)] - total[t]
            times[i, k] = t + 3.5 + (wanted - low) / (high - low)


@threaded
def shape_all(traces, rate, rise, flat, quiet, means, work):
    n = len(traces)
    energy, times, current = np.empty(n), np.empty((n, 3)), np.empty(n)
    for part in prange(len(work)):
        lo, hi = share(part, len(work), n)
        own, mean = traces[lo:hi], means[part]
        shape_pulses(own, rate, rise, flat, quiet, energy[lo:], times[lo:], current[lo:], mean, work[part])
    return energy, times, current


def trapezoidal_shaping(traces, decay_time=4000.0, rise=250, flat=120, quiet=400):
    (n, samples), parts = traces.shape, get_num_threads()
    means, work = np.zeros((parts, samples - 2 * rise - flat)), aligned_empty((parts, 3, round_up(samples, 8)))
    return *shape_all(traces, 1 / decay_time, rise, flat, quiet, means, work), means.sum(axis=0) / n


@unrolled
def delayed(work, m):
    return work[0, m:], work[1, m:], work[2, m:], work[3, m:], work[4, m:]


@leaf
def learn_inverse(sent, received, block, rate, weights, errors, work):
    """The terms of one delay are real multiples of one sample, so they share a complex product."""
    taps, miss_re, miss_im = weights.shape[1], work[5], work[6]
    for b in range(len(errors)):
        y, wanted, power = received[2 * b * block :], sent[2 * (b * block + taps - 1) :], 0.0
        re, im, first, second, third = delayed(work, 0)
        for t in range(block + taps - 1):
            re[t], im[t] = y[2 * t], y[2 * t + 1]
        for t in range(block + taps - 1):
            p = re[t] * re[t] + im[t] * im[t]
            first[t], second[t] = (p - 2) / 2**0.5, ((p - 6) * p + 6) / 12**0.5
            third[t] = (((p - 12) * p + 36) * p - 24) / 12
        for t in range(block):
            miss_re[t], miss_im[t] = u, v = wanted[2 * t], wanted[2 * t + 1]
            power += u * u + v * v
        for m in range(taps):
            re, im, first, second, third = delayed(work, m)
            w0, w1, w2, w3 = weights[0, m], weights[1, m], weights[2, m], weights[3, m]
            for t in range(block):
                u = w0.real + w1.real * first[t] + w2.real * second[t] + w3.real * third[t]
                v = w0.imag + w1.imag * first[t] + w2.imag * second[t] + w3.imag * third[t]
                miss_re[t], miss_im[t] = miss_re[t] - u * re[t] + v * im[t], miss_im[t] - u * im[t] - v * re[t]
        for m in range(taps):
            re, im, first, second, third = delayed(work, m)
            u0 = u1 = u2 = u3 = v0 = v1 = v2 = v3 = 0.0
            for t in range(block):
                u, v = re[t] * miss_re[t] + im[t] * miss_im[t], re[t] * miss_im[t] - im[t] * miss_re[t]
                u0, u1, u2, u3 = u0 + u, u1 + u * first[t], u2 + u * second[t], u3 + u * third[t]
                v0, v1, v2, v3 = v0 + v, v1 + v * first[t], v2 + v * second[t], v3 + v * third[t]
            for k, slope in enumerate((complex(u0, v0), complex(u1, v1), complex(u2, v2), complex(u3, v3))):
                weights[k, m] += rate / block * slope
        errors[b] = 10 * math.log10((dot(miss_re[:block], miss_re) + dot(miss_im[:block], miss_im)) / power)


@threaded
def learn_inverses(sent, received, block, rate, weights, errors, work):
    for part in prange(len(work)):
        lo, hi = share(part, len(work), len(sent))
        for a in range(lo, hi):
            learn_inverse(sent[a], received[a], block, rate, weights[a], errors[a], work[part])


def predistortion(sent, received, taps=5, block=512, rate=0.3):
    antennas, n = sent.shape
    weights, errors = np.zeros((antennas, 4, taps), complex), np.empty((antennas, (n - taps + 1) // block))
    weights[:, 0, -1], work = 1, aligned_empty((get_num_threads(), 7, round_up(block + taps, 8)))
    learn_inverses(sent.view(float), received.view(float), block, rate, weights, errors, work)
    return weights, errors
