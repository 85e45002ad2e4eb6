"""Signal processing."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .registry import workload


@workload(lambda r, s: (r.random(2 ** round(np.log2(s(2**19, least=63)))),))
def radix2_fft(x):
    x = np.asarray(x, dtype=float)
    N = x.shape[0]
    if np.log2(N) % 1 > 0:
        raise ValueError("the size must be a power of 2")
    base = min(N, 16)
    n = np.arange(base)
    X = np.dot(np.exp(-2j * np.pi * n * n[:, None] / base), x.reshape((base, -1)))
    while X.shape[0] < N:
        even, odd = X[:, : X.shape[1] // 2], X[:, X.shape[1] // 2 :]
        twiddle = np.exp(-1j * np.pi * np.arange(X.shape[0]) / X.shape[0])[:, None]
        X = np.vstack([even + twiddle * odd, even - twiddle * odd])
    return X.ravel()


SECTIONS = np.array([[0.02, 0.04, 0.02, 1, -1.48, 0.56], [1, 2, 1, 1, -1.7, 0.79], [1, -2, 1, 1, -1.9, 0.91]])


@workload(lambda r, s: (SECTIONS.copy(), r.standard_normal(s(15_000, least=19))))
def biquad_cascade(sos, x):
    y = np.empty(len(x))
    state = np.zeros((len(sos), 2))
    for n, sample in enumerate(x):
        for k, (b0, b1, b2, _, a1, a2) in enumerate(sos):
            out = b0 * sample + state[k, 0]
            state[k, 0] = b1 * sample - a1 * out + state[k, 1]
            state[k, 1] = b2 * sample - a2 * out
            sample = out
        y[n] = sample
    return y, state


def echo(rng, samples, taps):
    x = rng.standard_normal(samples + taps)
    return x, np.convolve(x, rng.standard_normal(taps))[: len(x)] + 0.1 * rng.standard_normal(len(x)), taps, 0.5


@workload(lambda r, s: echo(r, s(25_000, least=19), 128))
def echo_canceller(x, d, taps, mu):
    """A normalised least-mean-squares filter."""
    w = np.zeros(taps)
    error = np.zeros(len(x))
    for n in range(taps, len(x)):
        recent = x[n : n - taps : -1]
        error[n] = d[n] - w @ recent
        w += mu * error[n] / (1e-6 + recent @ recent) * recent
    return error, w


LIFTING = ((-1.586134342, -0.05298011854), (0.8829110762, 0.4435068522))


@workload(lambda r, s: (r.standard_normal((s(64, 2), 32 * s(1000, 2))).cumsum(axis=1), 5, 0.8))
def wavelet_shrinkage(signals, levels, threshold):
    """Denoise each row by soft thresholds on its periodic 9/7 wavelet transform, computed by lifting."""
    smooth, details = signals, []
    for _ in range(levels):
        even, odd = smooth[:, ::2].copy(), smooth[:, 1::2].copy()
        for predict, update in LIFTING:
            odd += predict * (even + np.roll(even, -1, axis=1))
            even += update * (odd + np.roll(odd, 1, axis=1))
        details.append(np.sign(odd) * np.maximum(np.abs(odd) - threshold, 0))
        smooth = even
    for odd in reversed(details):
        even = smooth
        for predict, update in reversed(LIFTING):
            even = even - update * (odd + np.roll(odd, 1, axis=1))
            odd = odd - predict * (even + np.roll(even, -1, axis=1))
        smooth = np.empty((len(even), 2 * even.shape[1]))
        smooth[:, ::2], smooth[:, 1::2] = even, odd
    return smooth


def pulse_shape(taps, factor):
    return np.sinc((np.arange(taps) - (taps - 1) / 2) / factor) * np.hamming(taps) / factor


@workload(lambda r, s: (r.standard_normal(s(1_500_000, least=301)), 0.11, pulse_shape(64, 8), 8))
def fm_receiver(samples, carrier, taps, factor):
    """Mix down to baseband, low-pass and decimate, and read the frequency from the turn between samples."""
    baseband = samples * np.exp(-2j * np.pi * carrier * np.arange(len(samples)))
    count = (len(samples) - len(taps)) // factor + 1
    filtered = np.zeros(count, dtype=complex)
    for k, tap in enumerate(taps):
        filtered += tap * baseband[k : k + count * factor : factor]
    return np.angle(filtered[1:] * np.conj(filtered[:-1])) * (1 / (2 * np.pi * factor))


def sung_vowel(rng, samples, rate):
    phase = 2 * np.pi * np.cumsum(180 + 60 * np.sin(np.arange(samples) * 3 / rate)) / rate
    return np.sin(phase) + 0.5 * np.sin(2 * phase) + 0.1 * rng.standard_normal(samples), rate


@workload(lambda r, s: sung_vowel(r, s(128_000, least=1501), 16_000))
def yin_pitch(audio, rate, window=512, hop=256, max_lag=320, threshold=0.15):
    """The pitch of each frame, from the first dip of its normalised difference function. Zero if there is none."""
    starts = np.arange(0, len(audio) - window - max_lag, hop)
    frames = audio[starts[:, None] + np.arange(window + max_lag)]
    difference = np.zeros((len(frames), max_lag))
    for lag in range(1, max_lag):
        difference[:, lag] = np.sum((frames[:, :window] - frames[:, lag : lag + window]) ** 2, axis=1)
    d = np.ones_like(difference)
    d[:, 1:] = difference[:, 1:] * np.arange(1, max_lag) / np.cumsum(difference[:, 1:], axis=1)
    dips = (d[:, 1:-1] < threshold) & (d[:, 1:-1] < d[:, :-2]) & (d[:, 1:-1] <= d[:, 2:])
    period = dips.argmax(axis=1) + 1
    rows = np.arange(len(frames))
    before, at, after = d[rows, period - 1], d[rows, period], d[rows, period + 1]
    refined = period + 0.5 * (before - after) / (before - 2 * at + after)
    return np.where(dips.any(axis=1), rate / refined, 0.0)


def midpoint_gather(rng, traces, samples, dt=0.004):
    offsets, t = np.linspace(50, 2400, traces), np.arange(samples) * dt
    gather = 0.1 * rng.standard_normal((traces, samples))
    for t0 in np.linspace(0.1, 0.9, 6) * t[-1]:
        phase = (25 * np.pi * (t - np.hypot(t0, offsets[:, None] / (1600 + 400 * t0)))) ** 2
        gather += (1 - 2 * phase) * np.exp(-phase)
    return gather, offsets, dt


@workload(lambda r, s: (*midpoint_gather(r, s(60, 3), s(1250, 3, least=31)), np.linspace(1500, 4500, s(100, 3))))
def velocity_spectrum(gather, offsets, dt, velocities, window=11):
    """The semblance of seismic traces along the reflection hyperbola of each trial velocity and time."""
    t0 = np.arange(gather.shape[1]) * dt
    taper = np.hanning(window + 2)[1:-1]
    semblance = np.zeros((len(velocities), len(t0)))
    for k, v in enumerate(velocities):
        corrected = np.zeros_like(gather)
        for i, x in enumerate(offsets):
            corrected[i] = np.interp(np.sqrt(t0**2 + (x / v) ** 2), t0, gather[i], right=0.0)
        coherent = np.convolve(corrected.sum(axis=0) ** 2, taper, mode="same")
        total = np.convolve((corrected**2).sum(axis=0), taper, mode="same")
        semblance[k] = coherent / (len(offsets) * total + 1e-6)
    return semblance


def brain_waves(rng, epochs, samples, rate=256):
    phase = 2 * np.pi * rng.uniform(8, 12, (epochs, 1)) * np.arange(samples) / rate
    return np.sin(phase) + 0.4 * np.cos(2.3 * phase) + 0.5 * rng.standard_normal((epochs, samples))


@workload(lambda r, s: (brain_waves(r, s(400, 2), s(1536, 2, least=67)), np.linspace(0, 0.5, 129), 24))
def burg_spectrum(epochs, frequencies, order):
    """The maximum-entropy spectrum of each epoch, from an autoregressive model that Burg's lattice fits."""
    x = epochs - epochs.mean(axis=1, keepdims=True)
    power = np.mean(x**2, axis=1)
    a = np.zeros((len(x), order + 1))
    a[:, 0] = 1
    forward, backward = x, x
    for m in range(1, order + 1):
        f, b = forward[:, 1:], backward[:, :-1]
        k = -2 * np.sum(f * b, axis=1) / np.sum(f**2 + b**2, axis=1)
        forward, backward = f + k[:, None] * b, b + k[:, None] * f
        a[:, : m + 1] = a[:, : m + 1] + k[:, None] * a[:, m::-1]
        power *= 1 - k**2
    response = a @ np.exp(-2j * np.pi * np.outer(np.arange(order + 1), frequencies))
    return power[:, None] / np.abs(response) ** 2


def radar_returns(rng, pulses, gates, taps=31):
    chirp = np.exp(0.8j * np.pi * (np.arange(taps) - taps // 2) ** 2 / taps)
    echoes = rng.standard_normal((pulses, gates)) + 1j * rng.standard_normal((pulses, gates))
    for gate in rng.integers(0, gates - taps, 12):
        echoes[:, gate : gate + taps] += np.outer(np.exp(1j * rng.uniform(1, 3) * np.arange(pulses)), chirp)
    return echoes + 30 * rng.standard_normal(gates), chirp


@workload(lambda r, s: radar_returns(r, s(256, 2, least=5), s(8000, 2, least=101)))
def radar_detection(echoes, chirp, guard=3, training=16, factor=3.0):
    """Cancel still clutter, compress the pulses, and find the peaks that stand above the mean of the gates nearby."""
    moving = echoes[2:] - 2 * echoes[1:-1] + echoes[:-2]
    replica = chirp * np.hamming(len(chirp))
    compressed = np.array([np.correlate(pulse, replica, mode="valid") for pulse in moving])
    power = np.mean(np.abs(compressed) ** 2, axis=0)
    window = np.ones(2 * (guard + training) + 1)
    window[training:-training] = 0
    noise = np.convolve(power, window, mode="same") / np.convolve(np.ones_like(power), window, mode="same")
    peak = (power[1:-1] > power[:-2]) & (power[1:-1] > power[2:])
    gates = 1 + np.flatnonzero(peak & (power[1:-1] > factor * noise[1:-1]))
    return gates, 10 * np.log10(power / noise)


def warped_tape(rng, n):
    t = np.arange(n)
    return np.sin(0.06 * t) + 0.3 * rng.standard_normal(n), 1 + 0.02 * np.sin(t / 5000) + 0.003 * np.sin(t / 310)


def sinc_table(zeros, density):
    """One wing of a windowed sinc, with `density` entries between zero crossings, and the steps between entries."""
    n = zeros * density
    table = np.sinc(np.arange(n + 1) / density) * np.kaiser(2 * n + 1, 9.0)[n:]
    return table, np.diff(table, append=0)


@workload(lambda r, s: warped_tape(r, s(400_000, least=41)))
def varispeed_resample(signal, speed, zeros=16, density=128):
    """Read a signal at a speed that varies, by band-limited interpolation from a table."""
    table, slope = sinc_table(zeros, density)
    times = np.cumsum(speed)
    times = times[times < len(signal) - 1]
    whole = times.astype(int)
    fraction = times - whole
    padded = np.pad(signal, zeros)
    out = np.zeros(len(times))
    for start, direction, distance in ((whole, -1, fraction), (whole + 1, 1, 1 - fraction)):
        entry = (distance * density).astype(int)
        eta = distance * density - entry
        for k in range(zeros):
            at = entry + k * density
            out += (table[at] + eta * slope[at]) * padded[zeros + start + direction * k]
    return out


SAMPLE_RATE, INTERMEDIATE, CHIP_RATE, CARRIER = 5.714e6, 1.405e6, 1.023e6, 1575.42e6


def sky_recording(rng, milliseconds, satellites=6):
    t = np.arange(milliseconds * 5714) / SAMPLE_RATE
    codes = rng.choice([-1.0, 1.0], (satellites, 1023))
    doppler, delay = rng.uniform(-4e3, 4e3, satellites), rng.uniform(0, 1023, satellites)
    signal = rng.normal(0, 8, len(t))
    for code, shift, start in zip(codes, doppler, delay, strict=True):
        chips = (start + CHIP_RATE * (1 + shift / CARRIER) * t).astype(int) % 1023
        signal += 2 * code[chips] * np.cos(2 * np.pi * (INTERMEDIATE + shift) * t + 0.3)
    guesses = doppler + rng.normal(0, 3, satellites), delay + rng.normal(0, 0.1, satellites)
    return signal.round().astype(np.int8).reshape(milliseconds, -1), codes, *guesses


@workload(lambda r, s: sky_recording(r, s(120)))
def track_satellites(blocks, codes, doppler, delay, pll_gains=(66.0, 2.2), dll_gain=8.0, spacing=0.5):
    """Follow each satellite with a Costas loop and a delay-locked loop. Returns its correlations and Doppler shifts."""
    t = np.arange(blocks.shape[1]) / SAMPLE_RATE
    period = blocks.shape[1] / SAMPLE_RATE
    prompts = np.zeros((len(codes), len(blocks)), dtype=complex)
    shifts = np.zeros(prompts.shape)
    for channel, code in enumerate(codes):
        shift, chip, phase, phase_error, code_error = doppler[channel], delay[channel], 0.0, 0.0, 0.0
        for k, block in enumerate(blocks):
            frequency = INTERMEDIATE + shift + pll_gains[0] * phase_error
            chip_rate = CHIP_RATE * (1 + shift / CARRIER) + dll_gain * code_error
            baseband = block * np.exp(-2j * np.pi * (phase + frequency * t))
            chips = chip + chip_rate * t
            early, prompt, late = (
                np.sum(baseband * code[np.floor(chips + offset).astype(int) % len(code)])
                for offset in (spacing, 0, -spacing)
            )
            phase = (phase + frequency * period) % 1
            chip = (chip + chip_rate * period) % len(code)
            phase_error = np.arctan(prompt.imag / prompt.real) / (2 * np.pi)
            code_error = (abs(early) - abs(late)) / (abs(early) + abs(late))
            shift += pll_gains[1] * phase_error
            prompts[channel, k], shifts[channel, k] = prompt, shift
    return prompts, shifts


def variable_star(rng, n):
    t, error = np.sort(rng.uniform(0, 200, n)), rng.uniform(0.02, 0.1, n)
    phase = 2 * np.pi * t / 0.5673
    return t, 15 + 0.4 * np.sin(phase) + 0.15 * np.sin(2 * phase + 1) + rng.normal(0, error), error


@workload(lambda r, s: (*variable_star(r, s(400, 2, least=15)), np.linspace(0.05, 4, s(4000, 2, least=21))))
def lomb_scargle(t, magnitude, error, frequencies):
    """The weighted periodogram of unevenly spaced observations, and the period at its highest peak."""
    w = error**-2 / np.sum(error**-2)
    y = magnitude - np.dot(w, magnitude)
    omega = 2 * np.pi * frequencies[:, None]
    tau = np.arctan2(np.sin(2 * omega * t) @ w, np.cos(2 * omega * t) @ w)[:, None] / (2 * omega)
    phase = omega * (t - tau)
    c, s = np.cos(phase), np.sin(phase)
    power = ((c @ (w * y)) ** 2 / (c**2 @ w) + (s @ (w * y)) ** 2 / (s**2 @ w)) / np.dot(w, y**2)
    return power, 1 / frequencies[np.argmax(power)]


def spiky_records(rng, channels, n):
    t = np.arange(n)
    x = 3 + np.sin(t / rng.uniform(20, 90, (channels, 1))) + rng.normal(0, 0.1, (channels, n))
    return x + (rng.random(x.shape) < 0.01) * rng.normal(0, 3, x.shape)


def savitzky_golay(half, degree):
    return np.linalg.pinv(np.vander(np.arange(-half, half + 1.0), degree + 1, increasing=True))[0]


@workload(lambda r, s: (spiky_records(r, 8, s(25_000, least=41)), savitzky_golay(10, 3), 5, 3.0))
def hampel_despike(x, taps, half, threshold):
    """Replace what strays from the running median by that median, and smooth. Also counts each channel's spikes."""
    windows = sliding_window_view(np.pad(x, ((0, 0), (half, half)), mode="reflect"), 2 * half + 1, axis=1)
    median = np.median(windows, axis=-1)
    sigma = 1.4826 * np.median(np.abs(windows - median[..., None]), axis=-1)
    spikes = np.abs(x - median) > threshold * sigma
    clean = np.where(spikes, median, x)
    return np.array([np.convolve(channel, taps, mode="valid") for channel in clean]), spikes.sum(axis=1)


def drifting_qam(rng, n):
    symbols = (2 * rng.integers(0, 4, (n, 2)) - 3 + rng.normal(0, 0.2, (n, 2))) @ np.array([1, 1j])
    return symbols * np.exp(1j * np.cumsum(rng.normal(0, 0.01, n)))


def nearest_level(x):
    return np.clip(2 * np.floor(x / 2) + 1, -3, 3)


@workload(lambda r, s: (drifting_qam(r, s(60_000, least=75)), 32, 20))
def blind_phase_search(received, trials, half):
    """Recover a 16-QAM carrier: about each symbol, find the rotation that brings its neighbours nearest the grid."""
    angles = (np.arange(trials) / trials - 0.5) * np.pi / 2
    rotated = received[:, None] * np.exp(1j * angles)
    decided = nearest_level(rotated.real) + 1j * nearest_level(rotated.imag)
    errors = np.abs(rotated - decided) ** 2
    running = np.cumsum(np.pad(errors, ((half + 1, half), (0, 0))), axis=0)
    windowed = running[2 * half + 1 :] - running[: -2 * half - 1]
    phase = np.unwrap(4 * angles[np.argmin(windowed, axis=1)]) / 4
    return received * np.exp(1j * phase), phase


def radio_burst(rng, channels, samples, trials):
    """Eight-bit power with one dispersed pulse, each channel's frequency in MHz, trial measures and the sample time."""
    freqs, measures = np.linspace(1500, 1200, channels), np.linspace(samples / 200, samples / 30, trials)
    power = rng.normal(100, 12, (channels, samples)) * rng.uniform(0.7, 1.3, (channels, 1))
    arrival = samples / 3 + 4148.808 * measures[trials // 2] * (freqs**-2 - freqs[0] ** -2) / 5e-4
    power += 20 * np.exp(-0.5 * ((np.arange(samples) - arrival[:, None]) / 3) ** 2)
    return np.clip(power, 0, 255).astype(np.uint8), freqs, measures, 5e-4


@workload(lambda r, s: radio_burst(r, s(128, 3, least=11), s(12_000, 3, least=201), s(120, 3, least=5)))
def single_pulse_search(power, freqs, measures, tsamp, widths=(1, 2, 4, 8, 16, 32)):
    """Dedisperse a filterbank at each trial measure. Returns the strength and time of the best boxcar of each width."""
    data = power.astype(np.float32)
    data = (data - data.mean(axis=1, keepdims=True)) / data.std(axis=1, keepdims=True)
    data -= data.mean(axis=0)
    delays = np.round(4148.808 * np.outer(measures, freqs**-2 - freqs.max() ** -2) / tsamp).astype(int)
    n = data.shape[1] - delays.max()
    snr, when = np.zeros((len(measures), len(widths)), np.float32), np.zeros((len(measures), len(widths)), int)
    for trial, shifts in enumerate(delays):
        series = np.zeros(n, np.float32)
        for channel, shift in enumerate(shifts):
            series += data[channel, shift : shift + n]
        running = np.concatenate([[0], np.cumsum(series - series.mean(), dtype=float)]) / series.std()
        for k, width in enumerate(widths):
            boxcar = (running[width:] - running[:-width]) / np.sqrt(width)
            snr[trial, k], when[trial, k] = boxcar.max(), boxcar.argmax()
    return snr, when


def noisy_glide(rng, samples, rate=16000.0):
    t = np.arange(samples) / rate
    phase = 2 * np.pi * np.cumsum(140 + 30 * np.sin(5 * t)) / rate
    return sum(np.sin(k * phase) / k for k in range(1, 20)) + rng.normal(0, 0.1, samples), rate


@workload(lambda r, s: (*noisy_glide(r, s(10_000, least=401)), 64, 80))
def cochleagram(sound, rate, channels, hop, order=4):
    """The compressed firing rate in each frame and band of a gammatone filterbank, made of complex one-pole stages."""
    erbs = np.linspace(21.4 * np.log10(1 + 0.00437 * 80), 21.4 * np.log10(1 + 0.00437 * 0.45 * rate), channels)
    centres = (10 ** (erbs / 21.4) - 1) / 0.00437
    radius = np.exp(-2 * np.pi * 1.019 * 24.7 * (1 + 0.00437 * centres) / rate)
    poles, gain = radius * np.exp(2j * np.pi * centres / rate), 2 * (1 - radius) ** order
    state, motion = np.zeros((order, channels), dtype=complex), np.empty((len(sound), channels))
    for t, sample in enumerate(sound):
        stage = gain * sample
        for k in range(order):
            stage = state[k] = stage + poles * state[k]
        motion[t] = stage.real
    frames = len(sound) // hop
    firing = np.maximum(motion[: frames * hop], 0).reshape(frames, hop, channels).mean(axis=1)
    return np.cbrt(firing[1:] + firing[:-1] + 1e-6).T, centres


def heartbeat_intervals(rng, beats):
    t = np.arange(beats)
    return 0.85 + 0.04 * np.sin(0.11 * t) + 0.02 * np.sin(1.4 * t) + rng.normal(0, 0.01, beats)


@workload(lambda r, s: (heartbeat_intervals(r, s(1500, 2, least=201)), 5))
def multiscale_entropy(x, scales, m=2, tolerance=0.2):
    """The sample entropy of ever coarser averages of a series: how rarely stretches that match go on matching."""
    radius, matches = tolerance * np.std(x), np.zeros((scales, 2), dtype=int)
    for scale in range(1, scales + 1):
        y = x[: len(x) // scale * scale].reshape(-1, scale).mean(axis=1)
        templates = np.lib.stride_tricks.sliding_window_view(y, m + 1)
        for i in range(len(templates) - 1):
            gaps = np.abs(templates[i + 1 :] - templates[i])
            similar = gaps[:, :m].max(axis=1) <= radius
            matches[scale - 1, 0] += np.count_nonzero(similar)
            matches[scale - 1, 1] += np.count_nonzero(similar & (gaps[:, m] <= radius))
    return np.log((matches[:, 0] + 1) / (matches[:, 1] + 1)), matches


def swelling_music(rng, hops, taps=127):
    """A signal whose loudness varies, filters that split it into four bands, and a threshold in decibels for each."""
    t, lag = np.arange(128 * hops) / 48_000, np.arange(taps) - taps // 2
    x = (0.6 + 0.4 * np.sin(19 * t)) ** 2 * (0.4 * np.sin(2 * np.pi * 220 * t) + rng.normal(0, 0.2, len(t)))
    edges = np.array([0, 600, 2500, 8000, 24_000])[:, None] / 24_000
    return x, np.diff(edges * np.sinc(edges * lag) * np.hamming(taps), axis=0), np.array([-22.0, -34.0, -30.0, -26.0])


@workload(lambda r, s: swelling_music(r, s(3600, least=5)))
def multiband_compressor(x, filters, thresholds, ratio=4.0, knee=6.0, attack=0.4, release=0.03, hop=128):
    """Turn each band down while it is loud, with a soft knee. Also returns each band's mean cut in decibels."""
    bands = np.array([np.convolve(x, taps, mode="same") for taps in filters])
    level = 10 * np.log10(np.mean(bands.reshape(len(bands), -1, hop) ** 2, axis=2) + 1e-10)
    over = level.T - thresholds
    wanted = (1 - 1 / ratio) * np.where(over > knee / 2, over, np.maximum(over + knee / 2, 0) ** 2 / (2 * knee))
    cuts, cut = np.empty_like(wanted), np.zeros(len(bands))
    for t in range(len(wanted)):
        cut += np.where(wanted[t] > cut, attack, release) * (wanted[t] - cut)
        cuts[t] = cut
    samples, centres, out = np.arange(len(x)), hop * np.arange(len(cuts)) + hop // 2, np.zeros_like(x)
    for band, gain in zip(bands, 10 ** (-cuts.T / 20)):
        out += band * np.interp(samples, centres, gain)
    return out, cuts.mean(axis=0)


def clock_errors(rng, clocks, n):
    """Time errors in seconds, with white phase, white frequency and wandering frequency noise; and averaging spans."""
    jitter, white, wander = rng.standard_normal((3, clocks, n))
    phase = 1e-12 * (3 * jitter + np.cumsum(white + 1e-3 * np.cumsum(wander, axis=1), axis=1))
    return phase, np.geomspace(1, n // 5, 20).round().astype(int)


@workload(lambda r, s: (*clock_errors(r, s(8, 2), s(60_000, 2, least=41)), 1.0))
def clock_stability(phase, spans, interval):
    """The overlapping Allan, modified Allan and Hadamard deviations of each clock, over each span of samples."""
    allan, modified, hadamard = (np.empty((len(phase), len(spans))) for _ in range(3))
    for i, m in enumerate(spans):
        second = phase[:, 2 * m :] - 2 * phase[:, m:-m] + phase[:, : -2 * m]
        running = np.cumsum(np.pad(second, ((0, 0), (1, 0))), axis=1)
        allan[:, i] = np.mean(second**2, axis=1) / 2
        modified[:, i] = np.mean((running[:, m:] - running[:, :-m]) ** 2, axis=1) / (2 * m**2)
        hadamard[:, i] = np.mean((second[:, m:] - second[:, :-m]) ** 2, axis=1) / 6
    tau = spans * interval
    return np.sqrt(allan) / tau, np.sqrt(modified) / tau, np.sqrt(hadamard) / tau


def bursts_in_noise(rng, trials, n, length=64):
    """Recordings of short oscillations in noise, and a dictionary of Gabor atoms of unit length."""
    t = np.arange(length) - length / 2 + 0.3
    widths, rates = (length / 12, length / 6), np.geomspace(0.3, 2.4, 8)
    atoms = np.array([np.exp(-0.5 * (t / w) ** 2) * np.cos(f * t + p) for w in widths for f in rates for p in (0, 1.5)])
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    signals = rng.normal(0, 0.2, (trials, n))
    for signal in signals:
        for at in rng.integers(0, n - length, n // 30):
            signal[at : at + length] += rng.normal(0, 4) * atoms[rng.integers(len(atoms))]
    return signals, atoms, n // 20


@workload(lambda r, s: bursts_in_noise(r, s(12, 3), s(4800, 3, least=131)))
def matching_pursuit(signals, atoms, picks):
    """Mallat and Zhang's greedy choice of shifted atoms. Returns each pick's time, atom and size, and the residuals."""
    length, residuals = atoms.shape[1], signals.copy()
    padded = np.pad(atoms, ((0, 0), (length - 1, length - 1)))
    overlaps = sliding_window_view(padded, length, axis=1) @ atoms.T
    book, sizes = np.zeros((len(signals), picks, 2), dtype=int), np.zeros((len(signals), picks))
    for trial, residual in enumerate(residuals):
        products = sliding_window_view(residual, length) @ atoms.T
        best = np.abs(products).max(axis=1)
        for pick in range(picks):
            at = np.argmax(best)
            atom = np.argmax(np.abs(products[at]))
            size, lo, hi = products[at, atom], max(at - length + 1, 0), min(at + length, len(best))
            residual[at : at + length] -= size * atoms[atom]
            products[lo:hi] -= size * overlaps[atom, lo - at + length - 1 : hi - at + length - 1]
            best[lo:hi] = np.abs(products[lo:hi]).max(axis=1)
            book[trial, pick], sizes[trial, pick] = (at, atom), size
    return book, sizes, residuals


def intermittent_noise(rng, channels, n):
    """Noise whose loudness wanders; lengths of windows; and the orders of the moments."""
    knots = rng.normal(0, 0.5, (channels, n // 50 + 2))
    loudness = np.exp([np.interp(np.arange(n) / 50, np.arange(len(row)), row) for row in knots])
    lengths = np.unique(np.geomspace(16, n // 8, 14).astype(int))
    return loudness * rng.standard_normal((channels, n)), lengths, np.array([-4.0, -2, -1, 1, 2, 4])


@workload(lambda r, s: intermittent_noise(r, s(6, 2), s(40_000, 2, least=301)))
def multifractal_spectrum(signals, lengths, orders):
    """Kantelhardt's detrended fluctuation analysis, with parabolas. Returns the fluctuations and Hurst exponents."""
    n = signals.shape[1]
    fluctuation = np.empty((len(signals), len(lengths), len(orders)))
    for channel, signal in enumerate(signals):
        profile = np.cumsum(signal - signal.mean())
        for k, length in enumerate(lengths):
            used, t = n // length * length, np.linspace(-1, 1, length)
            windows = np.concatenate([profile[:used], profile[n - used :]]).reshape(-1, length).T
            trend = np.vander(t, 3) @ np.polyfit(t, windows, 2)
            rms = np.sqrt(np.mean((windows - trend) ** 2, axis=0))
            fluctuation[channel, k] = np.mean(rms[:, None] ** orders, axis=0) ** (1 / orders)
    spread = np.log(lengths) - np.log(lengths).mean()
    return fluctuation, spread @ np.log(fluctuation) / (spread @ spread)


def coupled_modes(rng, channels, n):
    """Two tones whose phases wander, their product, and noise."""
    pitch = rng.uniform(0.2, 1.2, (2, channels, 1))
    a, b = np.cos(np.cumsum(pitch + rng.normal(0, 0.05, (2, channels, n)), axis=2))
    return a + b + 0.6 * a * b + rng.normal(0.3, 0.5, (channels, n))


@workload(lambda r, s: (coupled_modes(r, s(6, 2), s(32_000, 2, least=901)),))
def bicoherence(signals, size=256):
    """Kim and Powers's measure of how well each two frequencies keep in phase with their sum, and the bispectrum."""
    window, k = np.hanning(size), np.arange(1, size // 4 + 1)
    coherences, bispectra = [], []
    for signal in signals:
        segments = sliding_window_view(signal, size)[:: size // 2]
        X = np.fft.rfft((segments - segments.mean(axis=1, keepdims=True)) * window, axis=1)
        pair, third = X[:, k, None] * X[:, None, k], X[:, k[:, None] + k]
        bispectrum = np.mean(pair * third.conj(), axis=0)
        power = np.mean(np.abs(pair) ** 2, axis=0) * np.mean(np.abs(third) ** 2, axis=0)
        coherences.append(np.abs(bispectrum) ** 2 / power)
        bispectra.append(bispectrum)
    return np.array(coherences), np.array(bispectra)


def gearbox_vibration(rng, n):
    """Four tones whose strength and pitch waver, and noise."""
    t, pitch = np.arange(n), np.array([[0.03], [0.14], [0.27], [0.39]])
    tones = (1 + 0.4 * np.sin(0.02 * pitch * t)) * np.cos(2 * np.pi * pitch * t + 2 * np.sin(0.05 * pitch * t))
    return tones.sum(axis=0) + rng.normal(0, 0.2, n)


@workload(lambda r, s: (gearbox_vibration(r, 64 * s(256, 2)), 4, s(160, 2)))
def variational_modes(signal, count, iterations, alpha=2000.0, tau=0.1):
    """Dragomiretskiy and Zosso's split of a signal into narrow bands. Also returns their centres at each iteration."""
    n = len(signal)
    spectrum, frequency = np.fft.rfft(np.pad(signal, n // 2, mode="symmetric")), np.fft.rfftfreq(2 * n)
    modes, dual = np.zeros((count, len(spectrum)), complex), np.zeros_like(spectrum)
    centres, total = np.zeros((iterations + 1, count)), np.zeros_like(spectrum)
    centres[0] = 0.5 * np.arange(count) / count
    for i in range(iterations):
        for k in range(count):
            total -= modes[k]
            modes[k] = (spectrum - total + dual / 2) / (1 + alpha * (frequency - centres[i, k]) ** 2)
            total += modes[k]
            power = np.abs(modes[k]) ** 2
            centres[i + 1, k] = frequency @ power / power.sum()
        dual += tau * (spectrum - total)
    return np.fft.irfft(modes, axis=1)[:, n // 2 : n // 2 + n], centres


def scalp_recording(rng, channels, n, rate=256.0):
    """Rhythms that reach each electrode with their own delays, and noise."""
    pitch = np.array([[6.0], [10.0], [20.0], [38.0]])
    phase = 2 * np.pi * pitch * np.arange(n) / rate + np.cumsum(rng.normal(0, 0.05, (4, n)), axis=1)
    gains = rng.standard_normal((channels, 4)) + 1j * rng.standard_normal((channels, 4))
    return (gains @ np.exp(1j * phase)).real + rng.normal(0, 2, (channels, n)), pitch.ravel() / rate


@workload(lambda r, s: scalp_recording(r, s(48, 3), 64 * s(64, 3)))
def phase_lag_index(recording, centres, cycles=5.0):
    """For each band and pair of channels, Stam's index and Vinck's weighted one, from Morlet wavelets."""
    channels, n = recording.shape
    spectrum, frequency = np.fft.fft(recording - recording.mean(axis=1, keepdims=True)), np.fft.fftfreq(n)
    plain, weighted = np.zeros((2, len(centres), channels, channels))
    for band, centre in enumerate(centres):
        analytic = np.fft.ifft(spectrum * np.exp(-0.5 * (cycles * (frequency / centre - 1)) ** 2) * (frequency > 0))
        for i in range(channels - 1):
            lag = np.imag(analytic[i] * analytic[i + 1 :].conj())
            plain[band, i, i + 1 :] = np.abs(np.mean(np.sign(lag), axis=1))
            weighted[band, i, i + 1 :] = np.abs(lag.sum(axis=1)) / np.abs(lag).sum(axis=1)
    return plain + plain.swapaxes(1, 2), weighted + weighted.swapaxes(1, 2)


def noisy_voices(rng, clips, n, rate=16000):
    """Syllables of a few harmonics with a gliding pitch, in noise that swells."""
    t = np.arange(n) / rate
    phase = 2 * np.pi * rng.uniform(100, 240, (clips, 1)) * (t + 0.02 * np.sin(5 * t))
    voice = sum(np.sin(k * phase) / k for k in range(1, 5)) * np.maximum(-np.sin(11 * t), 0)
    return voice + rng.standard_normal((clips, n)) * (0.2 + 0.05 * np.sin(t))


@workload(lambda r, s: (noisy_voices(r, s(8, 2, least=1), 256 * s(900, 2, least=9)),))
def suppress_noise(audio, size=512, memory=0.98, floor=0.1, speech_snr=31.6):
    """Gerkmann and Hendriks's noise tracker drives a decision-directed Wiener filter. Also returns the last noise."""
    hop, window = size // 2, np.sin(np.pi * (np.arange(size) + 0.5) / size)
    frames = np.lib.stride_tricks.sliding_window_view(audio, size, axis=1)[:, ::hop]
    spectra = np.fft.rfft(frames * window)
    power = np.abs(spectra) ** 2
    noise = power[:, :6].mean(axis=1)
    clean, usual = np.zeros_like(noise), np.full_like(noise, 0.5)
    for t in range(spectra.shape[1]):
        present = 1 / (1 + (1 + speech_snr) * np.exp(-power[:, t] / noise * speech_snr / (1 + speech_snr)))
        usual = 0.9 * usual + 0.1 * present
        present = np.where(usual > 0.99, np.minimum(present, 0.99), present)
        noise = 0.8 * noise + 0.2 * (present * noise + (1 - present) * power[:, t])
        prior = memory * clean / noise + (1 - memory) * np.maximum(power[:, t] / noise - 1, 0)
        gain = np.maximum(prior / (1 + prior), floor)
        spectra[:, t] *= gain
        clean = gain**2 * power[:, t]
    pieces, out = np.fft.irfft(spectra) * window, np.zeros_like(audio)
    out[:, :-hop] += pieces[..., :hop].reshape(len(audio), -1)
    out[:, hop:] += pieces[..., hop:].reshape(len(audio), -1)
    return out, noise


def sung_notes(rng, n, rate=16000):
    """Two channels of harmonics with vibrato, and a little noise."""
    t = np.arange(n) / rate
    phase = 2 * np.pi * np.cumsum(180 + 50 * np.sin(1.3 * t) + 4 * np.sin(35 * t)) / rate
    voice = sum(np.sin(k * phase + k) / k for k in range(1, 6)) * (1.1 + np.sin(9 * t))
    return voice[:, None] * [1.0, 0.7] + rng.normal(0, 0.05, (n, 2))


@workload(lambda r, s: (sung_notes(r, s(480_000, least=3001)),))
def stretch_time(audio, factor=1.3, size=512, tolerance=128):
    """Verhelst and Roelands's overlap-add of the most similar waveforms. Also returns where each frame was taken."""
    hop, window = size // 2, np.hanning(size + 2)[1:-1]
    count = int((len(audio) - size - hop - 2 * tolerance) * factor / hop)
    mono = audio.mean(axis=1)
    out, weight = np.zeros((count * hop + hop, audio.shape[1])), np.zeros(count * hop + hop)
    starts, start = np.empty(count, int), 0
    for frame in range(count):
        if frame > 0:
            sequel = mono[start + hop : start + hop + size] * window
            first = int(frame * hop / factor)
            region = mono[first : first + size + 2 * tolerance]
            energy = np.concatenate([[0], np.cumsum(region**2)])
            similarity = np.correlate(region, sequel) / np.sqrt(energy[size:] - energy[:-size] + 1e-9)
            start = first + np.argmax(similarity)
        starts[frame] = start
        out[frame * hop : frame * hop + size] += window[:, None] * audio[start : start + size]
        weight[frame * hop : frame * hop + size] += window
    return out / weight[:, None], starts


def light_curve(rng, n, trials):
    """Ninety days of a star's brightness and its errors, with a planet that dims it; and the frequencies to try."""
    t, error = np.sort(rng.uniform(0, 90, n)), rng.uniform(5e-4, 1e-3, n)
    flux = 1 - 1e-3 * ((t - 1.1) % 3.7 < 0.12) + error * rng.standard_normal(n)
    return t, flux, error, np.linspace(0.1, 0.6, trials)


@workload(lambda r, s: (*light_curve(r, s(6000, 2, least=301), s(900, 2, least=5)), np.array([2, 3, 4, 6, 8, 11, 15])))
def transit_search(t, flux, error, frequencies, widths, bins=200):
    """Kovács, Zucker and Mazeh's box least squares: the spectrum, its best period, and how far that stands out."""
    weight = error**-2 / np.sum(error**-2)
    signal = weight * (flux - np.average(flux, weights=weight))
    start, spectrum = np.arange(bins), np.empty(len(frequencies))
    end = start + widths[:, None]
    for k, frequency in enumerate(frequencies):
        phase = ((t - t[0]) * frequency % 1 * bins).astype(int)
        folded = np.array([np.bincount(phase, weight, bins), np.bincount(phase, signal, bins)])
        running = np.cumsum(np.hstack([np.zeros((2, 1)), folded, folded[:, : widths.max()]]), axis=1)
        inside, dip = running[:, end] - running[:, None, :bins]
        spectrum[k] = np.sqrt(np.max(np.minimum(dip, 0) ** 2 / (inside * (1 - inside) + 1e-6)))
    best = np.argmax(spectrum)
    return spectrum, 1 / frequencies[best], (spectrum[best] - spectrum.mean()) / spectrum.std()


def seismograms(rng, stations, n):
    """Three components of ground motion at each station, with one quake in the noise; and a band-pass filter."""
    after = np.maximum(np.arange(n) - rng.uniform(0.5, 0.7, (stations, 1, 1)) * n, 0)
    ray = rng.uniform(0.3, 1, (stations, 3, 1)) * rng.choice([-1, 1], (stations, 3, 1))
    traces = 12 * ray * np.sin(0.5 * after) * np.exp(-after / 150) + rng.normal(3, 1, (stations, 3, n))
    k = np.arange(-15, 16)
    return traces, np.hamming(31) * (0.4 * np.sinc(0.4 * k) - 0.06 * np.sinc(0.06 * k))


def trailing_mean(x, width):
    total = np.cumsum(x, axis=-1)
    total[:, width:] = total[:, width:] - total[:, :-width]
    return total / np.minimum(np.arange(1, x.shape[-1] + 1), width)


@workload(lambda r, s: seismograms(r, s(128, 2), s(8000, 2, least=801)))
def pick_arrivals(traces, taps, short=25, long=300, reach=100):
    """Triggers on a ratio of energies, then refines by Akaike's criterion. Returns onsets and what marks them."""
    centred = traces - traces.mean(axis=-1, keepdims=True)
    motion = np.array([[np.convolve(trace, taps, "same") for trace in station] for station in centred])
    energy = np.sum(motion**2, axis=1)
    background = trailing_mean(energy, long)
    ratio = trailing_mean(energy, short) / background
    kurtosis = trailing_mean(energy**2, long) / background**2
    triggers = long + ratio[:, long:-reach].argmax(axis=1)
    onsets, linearity, incidence = np.empty(len(traces), int), np.empty(len(traces)), np.empty(len(traces))
    k = np.arange(10, 2 * reach - 10)
    for station, trigger in enumerate(triggers):
        power = np.cumsum(energy[station, trigger - reach : trigger + reach])
        before, after = power[k - 1] / k, (power[-1] - power[k - 1]) / (2 * reach - k)
        onset = trigger - reach + k[np.argmin(k * np.log(before) + (2 * reach - k) * np.log(after))]
        values, vectors = np.linalg.eigh(np.cov(motion[station, :, onset : onset + 2 * short]))
        onsets[station], linearity[station] = onset, 1 - (values[0] + values[1]) / (2 * values[2])
        incidence[station] = np.degrees(np.arccos(abs(vectors[2, 2])))
    return onsets, ratio[:, long:].max(axis=1), kurtosis[:, long:].max(axis=1), linearity, incidence


def artery_echoes(rng, lines, samples, pulses=12, carrier=0.23):
    """Ultrasound by line, pulse and depth: bright, slow tissue and faint, fast blood."""
    depth, pulse = np.arange(samples), np.arange(pulses)[:, None]
    across = (depth / samples - 0.4 - 0.2 * np.linspace(0, 1, lines)[:, None, None]) / 0.45
    tissue, blood = np.repeat(rng.uniform(0, 2 * np.pi, (2, lines, 1, samples // 16 + 1)), 16, axis=-1)[..., :samples]
    wave = 2 * np.pi * carrier * depth
    echo = 4000 * np.cos(wave + tissue + 0.02 * pulse) + 300 * np.cos(
        wave + blood + (0.9 + 1 / (1 + across**2)) * pulse
    )
    return (echo + rng.normal(0, 20, echo.shape)).astype(np.int16)


@workload(lambda r, s: (artery_echoes(r, s(192, 2), s(2400, 2, least=101)),))
def colour_doppler(rf, carrier=0.23, decimation=4, length=24, degree=2, gate=5, nyquist=0.6):
    """Kasai's autocorrelator behind a polynomial wall filter: the velocity, its spread, and the power in decibels."""
    _, pulses, samples = rf.shape
    taps = np.hamming(length) * np.sinc((np.arange(length) - (length - 1) / 2) / (2 * decimation))
    mixed = rf * np.exp(-2j * np.pi * carrier * np.arange(samples))
    iq = np.lib.stride_tricks.sliding_window_view(mixed, length, axis=-1)[:, :, ::decimation] @ (taps / taps.sum())
    slow, _ = np.linalg.qr(np.vander(np.linspace(-1, 1, pulses), degree + 1))
    iq -= slow @ (slow.T @ iq)
    power, lag = np.mean(np.abs(iq) ** 2, axis=1), np.mean(iq[:, 1:] * iq[:, :-1].conj(), axis=1)
    power, lag = (np.array([np.convolve(line, np.ones(gate) / gate, "valid") for line in a]) for a in (power, lag))
    return nyquist * np.angle(lag) / np.pi, 2 * (1.1 - np.abs(lag) / power), 10 * np.log10(power)


def wireless_frames(rng, frames, symbols, size=256, prefix=32):
    """64-QAM with an echo, a carrier offset and noise; the pilot and data carriers; and the known first symbol."""
    used = np.r_[1:105, size - 104 : size]
    pilots, data = used[::13], np.delete(used, np.s_[::13])
    known = rng.choice([-1.0, 1.0], size)
    grid = np.zeros((frames, symbols, size), complex)
    points = 2 * rng.integers(0, 8, (2, frames, symbols, len(data))) - 7
    grid[..., data] = (points[0] + 1j * points[1]) / math.sqrt(42)
    grid[..., pilots], grid[:, 0, used] = known[pilots], known[used]
    sent = np.fft.ifft(grid, norm="ortho")[..., np.r_[-prefix:size]].reshape(frames, -1)
    heard = sent + 0.4 * np.exp(2j * np.pi * rng.random((frames, 1))) * np.roll(sent, 3, axis=1)
    heard *= np.exp(2j * np.pi * rng.uniform(0.05, 0.3, (frames, 1)) * np.arange(sent.shape[1]) / size)
    return heard + rng.normal(0, 0.02, heard.shape) + 1j * rng.normal(0, 0.02, heard.shape), pilots, data, known


@workload(lambda r, s: wireless_frames(r, s(64, 2, least=1), s(56, 2)))
def ofdm_receiver(samples, pilots, data, known, prefix=32, noise=8e-4):
    """The max-log likelihood ratio of every Gray-coded bit, and each frame's carrier offset."""
    size = len(known)
    blocks = samples.reshape(len(samples), -1, prefix + size)
    offset = np.angle(np.sum(blocks[..., :prefix].conj() * blocks[..., size:], axis=(1, 2))) / (2 * np.pi)
    steady = samples * np.exp(-2j * np.pi * offset[:, None] * np.arange(samples.shape[1]) / size)
    spectra = np.fft.fft(steady.reshape(blocks.shape)[..., prefix:], norm="ortho")
    channel, payload = spectra[:, :1] / known, spectra[:, 1:]
    drift = np.sum(payload[..., pilots] * (channel * known)[..., pilots].conj(), axis=-1, keepdims=True)
    points = payload[..., data] / channel[..., data] * (drift.conj() / np.abs(drift))
    levels, gray = np.arange(-7, 8, 2) / math.sqrt(42), np.arange(8) ^ np.arange(8) >> 1
    distances = (np.stack([points.real, points.imag], axis=-1)[..., None] - levels) ** 2
    ratios = np.empty((*points.shape, 2, 3))
    for bit in range(3):
        ones = gray >> bit & 1 == 1
        ratios[..., bit] = distances[..., ones].min(axis=-1) - distances[..., ~ones].min(axis=-1)
    ratios *= np.abs(channel[..., data, None, None]) ** 2 / noise
    return ratios.reshape(len(samples), -1), offset


def crowded_room(rng, length, speakers=4):
    """What each microphone hears of voices that come and go, with a delay and a gain for each path."""
    loudness = np.repeat(rng.gamma(1.0, 1.0, (speakers, length // 900 + 1)), 900, axis=1)[:, :length]
    voices = (0.1 + loudness) * rng.normal(size=(speakers, length))
    gains, delays = np.eye(speakers) + rng.uniform(0.1, 0.4, (speakers,) * 2), rng.integers(0, 12, (speakers,) * 2)
    return np.array([sum(map(np.roll, gain[:, None] * voices, delay)) for gain, delay in zip(gains, delays)])


@workload(lambda r, s: (crowded_room(r, 256 * s(400, least=13)),))
def separate_speakers(recordings, size=512, hop=256, rounds=8):
    """Independent vector analysis by Scheibler and Ono's source steering: each voice at the first microphone."""
    frames = sliding_window_view(recordings, size, axis=1)[:, ::hop]
    mixture = np.fft.rfft(frames * np.hanning(size))
    Y = mixture.copy()
    for _ in range(rounds):
        weights = 1 / np.sqrt(np.mean(np.abs(Y) ** 2, axis=2, keepdims=True) + 1e-10)
        for k in range(len(Y)):
            power = np.mean(weights * np.abs(Y[k]) ** 2, axis=1)
            steering = np.mean(weights * Y * Y[k].conj(), axis=1) / power
            steering[k] = 1 - 1 / np.sqrt(power[k])
            Y -= steering[:, None] * Y[k]
    gain = np.sum(mixture[0] * Y.conj(), axis=1) / np.sum(np.abs(Y) ** 2, axis=1)
    return gain[:, None] * Y


def dish_voltages(rng, length):
    """Eight-bit samples of two polarisations: noise, a steady carrier, and a radar's pulses."""
    t = np.arange(length)
    interference = 6 * np.sin(0.83 * t) + 30 * (t % 40_000 < 1500) * np.sin(2.1 * t)
    return np.clip(np.rint(rng.normal(0, 18, (2, length)) + interference), -128, 127).astype(np.int8)


@workload(lambda r, s: (dish_voltages(r, 512 * (64 * s(80, least=1) + 7)),))
def excise_interference(voltages, size=512, taps=8, frames=64, sigmas=3.0):
    """A polyphase spectrometer that drops the integrations whose spectral kurtosis is not that of noise.

    Returns the kurtosis, and the mean power of each polarisation in what is left.
    """
    prototype = np.sinc(np.arange(taps * size) / size - taps / 2) * np.hamming(taps * size)
    blocks = voltages.reshape(len(voltages), -1, size).astype(float)
    count = (blocks.shape[1] - taps + 1) // frames * frames
    folded = sum(weights * blocks[:, k : k + count] for k, weights in enumerate(prototype.reshape(taps, size)))
    spectra = np.fft.rfft(folded)[..., 1:-1]
    power = (spectra.real**2 + spectra.imag**2).reshape(len(voltages), count // frames, frames, -1)
    first, second = power.sum(axis=2), np.sum(power**2, axis=2)
    kurtosis = (frames + 1) / (frames - 1) * (frames * second / first**2 - 1)
    deviation = math.sqrt(4 * frames**2 / ((frames - 1) * (frames + 2) * (frames + 3)))
    clean = np.all(np.abs(kurtosis - 1) < sigmas * deviation, axis=0)
    return kurtosis, np.sum(first * clean, axis=1) / (frames * np.maximum(clean.sum(axis=0), 1))


def dolphin_whistles(rng, n):
    """The complex baseband of two gliding tones in noise."""
    t = np.arange(n)
    first, second = 0.9 * t + 150 * np.sin(t / 400), 2.1 * t + 60 * np.sin(t / 170)
    return np.exp(1j * first) + 0.6 * np.exp(1j * second) + rng.normal(0, 0.3, n) + 1j * rng.normal(0, 0.3, n)


@workload(lambda r, s: (dolphin_whistles(r, s(12_000, least=41)),))
def wigner_ville(z, lags=128, span=21, hop=4):
    """The smoothed pseudo Wigner-Ville distribution. Also returns its ridge, and its Rényi entropy of order three."""
    frames = len(z) // hop
    padded = np.pad(z, lags + span // 2)
    t, tau = np.arange(len(z) + span - 1)[:, None] + lags, np.arange(lags + 1)
    products = padded[t + tau] * np.conj(padded[t - tau])
    smoother = np.hamming(span) / np.hamming(span).sum()
    kernel = np.zeros((frames, lags + 1), complex)
    for k in range(span):
        kernel += smoother[k] * products[k : k + frames * hop : hop]
    distribution = np.fft.hfft(kernel * np.hanning(2 * lags + 1)[lags:], axis=1)
    ridge = np.argmax(distribution, axis=1) / (4 * lags)
    return distribution, ridge, -0.5 * np.log2(np.sum((distribution / distribution.sum()) ** 3))


def concert_hall(rng, n, lines=16):
    """Plucked notes; the lines' delays and the rates at which they waver; and the matrices of feedback and output."""
    t = np.arange(n)
    dry = np.exp(-(t % 9000) / 2000) * np.sin(0.03 * (1 + t // 9000 % 5) * t) + rng.normal(0, 0.01, n)
    feedback = np.linalg.qr(rng.normal(size=(lines, lines)))[0]
    delays, rates = np.geomspace(560, 3400, lines), rng.uniform(5e-5, 2e-4, lines)
    return dry, delays, rates, feedback, rng.normal(0, 0.25, (2, lines))


@workload(lambda r, s: concert_hall(r, s(200_000, least=1201)))
def reverberate(dry, delays, rates, feedback, pickups, block=512, size=4096, depth=6.0, ringing=96_000.0, wet=0.4):
    """Jot's network of delay lines, whose lengths waver and whose highs die first. Returns two channels."""
    lines = np.arange(len(delays))[:, None]
    gain, dullness = 10 ** (-3 * delays[:, None] / ringing), 0.4 * delays[:, None] / delays.max()
    memory, last = np.zeros((len(delays), size)), np.zeros((len(delays), 1))
    out = np.empty((len(pickups), len(dry)))
    for start in range(0, len(dry), block):
        x = dry[start : start + block]
        t = start + np.arange(len(x))
        place = t - delays[:, None] - depth * np.sin(rates[:, None] * t)
        whole = np.floor(place).astype(int)
        fraction = place - whole
        taps = (1 - fraction) * memory[lines, whole % size] + fraction * memory[lines, (whole + 1) % size]
        damped = gain * ((1 - dullness) * taps + dullness * np.hstack([last, taps[:, :-1]]))
        last = taps[:, -1:]
        memory[:, t % size] = feedback @ damped + x
        out[:, start : start + block] = (1 - wet) * x + wet * (pickups @ damped)
    return out


def gliding_vowels(rng, n):
    """Three formants that wander and pulse with the voice, in noise; and the centres of the bands, in radians."""
    t = np.arange(n)
    formants = (np.sin(centre * t + 300 * np.sin(t * centre / 3000)) for centre in (0.2, 0.6, 1.0))
    return sum(formants) * (1 + 0.5 * np.sin(0.05 * t)) + rng.normal(0, 0.2, n), np.linspace(0.15, 1.35, 24)


def teager_energy(x):
    return np.convolve(x[1:-1] ** 2 - x[:-2] * x[2:], [0.25, 0.5, 0.25], "valid")


@workload(lambda r, s: gliding_vowels(r, s(100_000, least=501)))
def pyknogram(speech, centres, hop=160, reach=32, sharpness=0.08, floor=1e-4):
    """Potamianos and Maragos's formants: Teager's energy separates amplitude from frequency in each of Gabor's bands.

    Returns the mean frequency, its spread and the power, for each band and frame.
    """
    lags = np.arange(-reach, reach + 1)
    envelope = np.exp(-((sharpness * lags) ** 2))
    frames = (len(speech) - 2 * reach - 6) // hop
    mean, spread, power = np.empty((3, len(centres), frames))
    for k, centre in enumerate(centres):
        band = np.convolve(speech, 2 * envelope * np.cos(centre * lags) / envelope.sum(), "valid")
        own = np.maximum(teager_energy(band[1:-1]), floor)
        differenced = np.maximum(teager_energy(band[2:] - band[:-2]), floor)
        frequency = np.arccos(np.clip(1 - differenced / (2 * own), -0.99, 0.99)) / 2
        weight = 4 * own**2 / differenced
        frequency, weight = (a[: frames * hop].reshape(frames, hop) for a in (frequency, weight))
        mean[k] = np.average(frequency, axis=1, weights=weight)
        spread[k] = np.sqrt(np.average((frequency - mean[k, :, None]) ** 2, axis=1, weights=weight))
        power[k] = weight.mean(axis=1)
    return mean, spread, power


def worn_bearing(rng, n):
    """A resonance that a fault strikes at each turn, under the whine of gears and noise."""
    t = np.arange(n)
    return (3 * np.exp(-(t % 731) / 25) * np.sin(1.9 * t) + 0.5 * np.sin(0.31 * t) + rng.normal(size=n),)


@workload(lambda r, s: worn_bearing(r, s(300_000, least=2001)))
def kurtogram(vibration, levels=6, taps=17):
    """Antoni's tree of analytic filters halves the bands again and again, to find the one that is most impulsive.

    Returns the kurtosis and the power of each level at each frequency, and the best band's squared envelope.
    """
    k = np.arange(taps)
    prototype = np.sinc(0.4 * (k - taps // 2)) * np.hamming(taps)
    low, high = (prototype / prototype.sum() * np.exp(2j * np.pi * centre * k) for centre in (1 / 8, 3 / 8))
    kurtosis, power = np.empty((2, levels, 2**levels))
    bands, best = [vibration - vibration.mean()], -np.inf
    for level in range(levels):
        halves = []
        for band in bands:
            upper = np.convolve(band, high, "valid")[::2]
            upper[1::2] *= -1
            halves += [np.convolve(band, low, "valid")[::2], upper]
        bands = halves
        envelopes = np.abs(np.array(bands)) ** 2
        mean = envelopes.mean(axis=1)
        peakedness = np.mean(envelopes**2, axis=1) / mean**2
        kurtosis[level], power[level] = (np.repeat(a, 2 ** (levels - level - 1)) for a in (peakedness, mean))
        if peakedness.max() > best:
            best, envelope = peakedness.max(), envelopes[np.argmax(peakedness)].copy()
    return kurtosis, power, envelope


def germanium_pulses(rng, n, samples=1500):
    """Digitised steps of charge, which rise at different speeds and then decay."""
    t = np.arange(samples) - rng.uniform(560, 640, (n, 1))
    pulse = rng.uniform(800, 9000, (n, 1)) * (1 + np.tanh(t / rng.uniform(6, 25, (n, 1)))) / 2
    return (rng.normal(rng.uniform(900, 1100, (n, 1)) + pulse * np.exp(-np.maximum(t, 0) / 4000), 6).astype(np.int16),)


@workload(lambda r, s: germanium_pulses(r, s(2000)))
def trapezoidal_shaping(traces, decay_time=4000.0, rise=250, flat=120, quiet=400):
    """Measure a gamma-ray detector's pulses: cancel their decay, shape them to trapezoids, and time their edges.

    Returns each pulse's energy, its times at 10, 50 and 90% of that, and its peak current over its energy; and the
    mean of the normalised trapezoids.
    """
    rows = np.arange(len(traces))
    pulses = traces - traces[:, :quiet].mean(axis=1, keepdims=True)
    charge = pulses + np.cumsum(pulses, axis=1) / decay_time

    def moving_average(signal, width):
        total = np.cumsum(signal, axis=1)
        return (total[:, width:] - total[:, :-width]) / width

    level = moving_average(charge, rise)
    trapezoid = level[:, rise + flat :] - level[:, : -rise - flat]
    energy = trapezoid.max(axis=1)
    smooth = moving_average(charge, 8)
    times = []
    for fraction in (0.1, 0.5, 0.9):
        after = np.argmax(smooth > fraction * energy[:, None], axis=1)
        low, high = smooth[rows, after - 1], smooth[rows, after]
        times.append(after + 3.5 + (fraction * energy - low) / (high - low))
    current = np.max(smooth[:, 4:] - smooth[:, :-4], axis=1) / 4
    return energy, np.stack(times, axis=1), current / energy, np.mean(trapezoid / energy[:, None], axis=0)


def amplified_symbols(rng, antennas, n):
    """What each antenna should send, and what its amplifier, which compresses and has a memory, makes of that."""
    sent = rng.normal(0, 0.5**0.5, (antennas, n, 2)) @ np.array([1, 1j])
    driven = sent + 0.08j * np.roll(sent, 1, axis=1) - 0.03 * np.roll(sent, 2, axis=1)
    load = rng.uniform(0.08, 0.15, (antennas, 1)) * np.abs(driven) ** 2
    return sent, driven * np.exp(0.3j * load / (1 + load)) / np.sqrt(1 + load)


@workload(lambda r, s: amplified_symbols(r, s(16, 2), s(40_000, 2, least=1100)))
def predistortion(sent, received, taps=5, block=512, rate=0.3):
    """Learn the inverse of each amplifier as a memory polynomial in Laguerre's basis, by least mean squares in blocks.

    Returns the coefficients, and each block's error in decibels.
    """
    antennas, n = sent.shape
    weights = np.zeros((antennas, 4, taps), complex)
    weights[:, 0, -1] = 1
    errors = []
    for start in range(taps - 1, n - block + 1, block):
        y, wanted = received[:, start - taps + 1 : start + block], sent[:, start : start + block]
        p = np.abs(y) ** 2
        terms = [y, y * (p - 2) / 2**0.5, y * (p**2 - 6 * p + 6) / 12**0.5, y * (p**3 - 12 * p**2 + 36 * p - 24) / 12]
        basis = sliding_window_view(np.stack(terms, axis=1), taps, axis=2)
        error = wanted - np.einsum("aktm,akm->at", basis, weights)
        weights += rate / block * np.einsum("aktm,at->akm", basis.conj(), error)
        errors.append(np.sum(np.abs(error) ** 2, axis=1) / np.sum(np.abs(wanted) ** 2, axis=1))
    return weights, 10 * np.log10(np.stack(errors, axis=1))
