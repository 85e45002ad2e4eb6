"""A costly function of bytes is computed for all 256 of them, and looked up."""

import numpy as np
import pytest

from clearwing.loops import statements as st
from clearwing.loops.terms import Apply
from tests.schedule.shapes import Scheduled

IMAGE = np.random.default_rng(0).integers(0, 256, (90, 70, 3), np.uint8)


def powers_taken(made):
    def count(block, runs):
        for part in block.statements:
            yield runs * sum(isinstance(term, Apply) and term.name.endswith("power") for term in part.terms)
            times = part.typical_trips if isinstance(part, st.For) else part.width if isinstance(part, st.Lanes) else 1
            for inner in part.blocks.values():
                yield from count(inner, runs * times)

    return sum(count(made.program.body, 1))


def linear(image, gamma):
    level = image / 255
    return np.where(level <= 0.04045, level / 12.92, ((level + 0.055) / 1.055) ** gamma)


@pytest.mark.parametrize(
    "function",
    [
        linear,
        lambda image, gamma: (255 * (image / 255) ** gamma + 0.5).astype(np.uint8),
        lambda image, gamma: linear(255 - image[::-1, :, 1], gamma) * image[..., 0],
    ],
)
def test_a_function_of_one_byte_is_looked_up(function):
    assert powers_taken(Scheduled(function, IMAGE, 2.2)) == 256


def test_a_function_of_two_is_not():
    assert powers_taken(Scheduled(lambda a, b: (a / (b + 1.0)) ** 2.2, IMAGE, IMAGE[::-1])) >= IMAGE.size
