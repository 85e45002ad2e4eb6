"""The budgets of capture. `docs/python.md` states those that a user can meet."""

STATEMENTS = 100_000
"""Statements interpreted in one capture, counting each unrolled or retraced one anew."""

NODES = 20_000
"""Nodes in one region of the traced graph."""

CALL_DEPTH = 32

UNROLLED_TRIPS = 512
"""Trips of a loop that unrolls because its body cannot be staged."""

CHEAP_TRIPS = 16
"""Trips of a loop that unrolls although there is another way."""

SHORT_TRIPS = 4
SHORT_COPIES = 16
SHORT_NODES = 400
"""A loop of up to `SHORT_TRIPS` trips unrolls if it holds no staged loop, and stays within the other two."""

PEELED_TRIPS = 2
LOOP_PASSES = 24

ALTERNATIVES = 8
"""Types that one value may have where paths meet."""

LETTERS = 32
"""Distinct items of a string that a run-time index may choose from."""

CASES = 64
"""Combinations of such types among the operands of one operation."""

DEMAND_STEPS = 200_000
"""Nodes evaluated to learn the values that capture needs."""

FOLDED_ITEMS = 4096
"""Elements of a result that is computed once, while compiling."""

RESTARTS = 64
