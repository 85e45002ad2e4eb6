"""The budgets of capture. `docs/python.md` states those that a user can meet."""

STATEMENTS = 100_000
"""Statements interpreted in one capture, counting each unrolled or retraced one anew."""

NODES = 20_000
LOOPS = 1000
"""Nodes in the traced graph, and loops among them."""

FORECAST_AFTER, FORECAST_MARGIN = 0.25, 2
"""An unrolling that has used this share of one of those budgets is refused if it is heading for so many times it."""

CALL_DEPTH = 64

REGION_DEPTH = 128
"""Loops and branches within each other, where each `elif` is one deeper."""

UNROLLED_TRIPS = 512
"""Trips of a loop that unrolls because its body cannot be staged."""

CHEAP_TRIPS = 16
PATIENT_TRIPS = 64
"""Trips of a loop that unrolls although there is another way, or although there is a way through the host."""

CHEAP_NODES = 400
STEADY_NODES = 1500
DEAR_NODES = 5000
"""What such a loop may unroll to, if the other way is as fast, is a little slower, or is much slower."""

RAGGED_NODES = 3000
"""What a loop over arrays of several shapes may unroll to."""

LOOP_NODES = 40
"""A staged loop takes as long to compile as so many other nodes."""

SHORT_TRIPS = 4
SHORT_COPIES = 16
"""A loop of up to `SHORT_TRIPS` trips unrolls if it holds no staged loop, and makes few copies and nodes."""

REGROUPING_TRIPS = 24
"""Trips of a loop that unrolls, up to `STEADY_NODES`, because each reshapes its arrays in another way."""

PEELED_TRIPS = 2
LOOP_PASSES = 24

ALTERNATIVES = 8
"""Types that one value may have where paths meet."""

PICKED_ITEMS = 256
"""Arrays or run-time numbers in a list that a run-time index may choose from without the host."""

SORTED_NUMBERS = 6
"""Run-time integers that `sorted` puts in order without the host."""

LETTERS = 32
"""Distinct items of a string that a run-time index may choose from."""

CASES = 64
"""Combinations of such types among the operands of one operation."""

DEMAND_STEPS = 200_000
"""Nodes evaluated to learn the values that capture needs."""

FOLDED_ITEMS = 4096
"""Elements of a result that is computed once, while compiling."""

RESTARTS = 64
