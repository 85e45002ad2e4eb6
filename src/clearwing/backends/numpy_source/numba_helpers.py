"""The source of the functions that a module may need, where Numba lacks an operation or means another by it."""

HELPERS = {
    "clamp": '''
@numba.njit
def clamp(index, extent):
    """The position that an index means, or some position if it is out of range."""
    return max(0, min(index + extent if index < 0 else index, extent - 1))
''',
    "left_shift": """
@numba.njit
def left_shift(number, count, width):
    return np.uint64(number) << np.uint64(count) if 0 <= count < width else np.uint64(0)
""",
    "right_shift": """
@numba.njit
def right_shift(number, count, width):
    return number >> count if 0 <= count < width else number >> (width - 1) >> 1
""",
    "floor_divide": """
@numba.njit
def floor_divide(left, right):
    return 0 if right == 0 else np.int64(np.uint64(0) - np.uint64(left)) if right == -1 else left // right
""",
    "floor_quotient": """
@numba.njit(error_model="numpy")
def floor_quotient(left, right):
    if right == 0:
        return left / right
    rest = np.fmod(left, right)
    whole = (left - rest) / right - (rest != 0 and (right < 0) != (rest < 0))
    return np.floor(whole) + (whole - np.floor(whole) > 0.5) if whole != 0 else np.copysign(0.0, left / right)
""",
    "power": """
@numba.njit
def power(base, exponent):
    result, factor, bits = np.uint64(1), np.uint64(base), np.uint64(exponent) * np.uint64(exponent > 0)
    while bits:
        result = result * factor if bits & np.uint64(1) else result
        factor, bits = factor * factor, bits >> np.uint64(1)
    return result
""",
    "remainder": """
@numba.njit
def remainder(left, right):
    return 0 if right == 0 or right == -1 else left % right
""",
    "fmod": """
@numba.njit
def fmod(left, right):
    rest = 0 if right == 0 or right == -1 else left % right
    return rest - right if rest != 0 and (left < 0) != (right < 0) else rest
""",
    "bit_count": """
@numba.njit
def bit_count(number):
    bits, count = np.uint64(0) - np.uint64(number) if number < 0 else np.uint64(number), 0
    while bits:
        bits, count = bits & (bits - np.uint64(1)), count + 1
    return count
""",
    "add_overflows": """
@numba.njit
def add_overflows(left, right):
    return left > 9223372036854775807 - right if right > 0 else left < -9223372036854775807 - 1 - right
""",
    "subtract_overflows": """
@numba.njit
def subtract_overflows(left, right):
    return left < -9223372036854775807 - 1 + right if right > 0 else left > 9223372036854775807 + right
""",
    "multiply_overflows": '''
@numba.njit
def multiply_overflows(left, right):
    """Near the limit, where floating point cannot tell, an overflow shows in the sign."""
    size = abs(float(left) * float(right))
    wrapped = np.int64(np.uint64(left) * np.uint64(right))
    return size > 1e19 or (size > 9e18 and (wrapped < 0) != ((left < 0) != (right < 0)))
''',
}
