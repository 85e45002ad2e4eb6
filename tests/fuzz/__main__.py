"""Compares fresh random programs with NumPy, and prints each one that fails, cut down to its core."""

import argparse
import random
import secrets
import sys
from collections import Counter

from tests.fuzz.generate import THEMES, generate
from tests.fuzz.reduce import reduce
from tests.fuzz.tuning import THRESHOLDS
from tests.fuzz.verdict import Isolated


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("--count", type=int, default=1000, help="how many programs to try")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**12), help="that of the first program")
    parser.add_argument("--backend", default="native")
    parser.add_argument("--math", choices=["exact", "default"], help="by default, some of each")
    parser.add_argument("--refusals", action="store_true", help="treat a program that is not compiled as a failure")
    parser.add_argument("--reach", action="store_true", help="say in how many programs each pass changed something")
    names = sorted({theme.name for theme in THEMES})
    parser.add_argument(
        "--themes", nargs="+", choices=names, default=names, metavar="THEME", help="some of %(choices)s"
    )
    parser.add_argument("--eager", action="store_true", help="lower every threshold, in every program")
    options = parser.parse_args()
    settings = {"backend": options.backend} | ({"math": options.math} if options.math else {})
    settings |= {"eager": tuple(THRESHOLDS)} if options.eager else {}
    themes = [theme for theme in THEMES if theme.name in options.themes]

    judge, tally, reach, failures = Isolated(), Counter(), Counter(), 0
    for done, seed in enumerate(range(options.seed, options.seed + options.count), 1):
        program = generate(random.Random(seed), themes, **settings)
        verdict = judge(program)
        tally[verdict.kind] += 1
        reach.update(verdict.passes)
        if verdict.is_failure or (options.refusals and verdict.kind == "refused"):
            failures += 1
            print(f"--seed {seed}: {verdict.kind}", flush=True)
            program = reduce(program, lambda candidate: judge(candidate).kind == verdict.kind)
            print(program, judge(program).detail, sep="\n", flush=True)
        if done % 100 == 0 or done == options.count:
            counts = ", ".join(f"{kind}: {count}" for kind, count in tally.most_common())
            print(f"{done} programs from seed {options.seed}. {counts}", flush=True)
    if options.reach:
        print("Reach:", ", ".join(f"{name} {count:d}" for name, count in reach.most_common()))
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
