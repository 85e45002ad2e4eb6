"""A user's loop over rows, fused with the operations on whole arrays around it."""

import numpy as np

from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


def test_no_whole_array_passes_into_or_out_of_it():
    def filtered_peaks(traces, taps):
        centred = traces - traces.mean(axis=1, keepdims=True)
        return np.array([np.convolve(trace, taps, "same") for trace in centred]).max(axis=1)

    made = Scheduled(filtered_peaks, random(64, 3000), random(9))
    assert max(made.heap_sizes) < 8 * 3000


def test_rows_that_read_their_neighbours_wait_for_them():
    def crossed(a):
        doubled, out = np.exp(a), np.empty_like(a)
        for i in range(len(a)):
            out[i] = doubled[i] - doubled[len(a) - 1 - i]
        return out[::-1] * out

    check(crossed, random(64, 3000))
