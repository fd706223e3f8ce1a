"""A statistical lower bound on the ε of every method that claims one, with its real, secure noise.

    PYTHONPATH=. python benchmarks/leaks.py [--seconds S] [NAME...]

Each method is asked for ε = 1, and run for about S seconds on each pair of neighbouring inputs. A
bound above 1 is measured again, because one bound in twenty may err. The exit status is 1 if it
stays there.
"""

import argparse
import time
import warnings

from tests.leaks import trials

FEWEST, MOST = trials.FEWEST, 20_000


def timed(method, pair, seconds):
    start = time.process_time()
    runs, found = FEWEST, trials.audit(method, FEWEST, pair, secure=True)
    more = min(int(FEWEST * seconds / (time.process_time() - start)), MOST)
    if more > 2 * FEWEST or found > trials.EPSILON:
        runs = max(more, FEWEST)
        found = trials.audit(method, runs, pair, secure=True)
    if found > trials.EPSILON:
        found = trials.audit(method, runs, pair, secure=True)
    return runs, found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seconds", type=float, default=10.0)
    asked, worst = parser.parse_args(), 0.0
    warnings.simplefilter("ignore")
    for method in trials.AUDITED:
        if asked.names and method.name not in asked.names:
            continue
        for pair in trials.pairs_of(method):
            runs, found = timed(method, pair, asked.seconds)
            worst, mark = max(worst, found), "  ABOVE THE CLAIM" * (found > trials.EPSILON)
            print(f"{method.name:36}{pair:14}{runs:6} runs  ε ≥ {found:.2f}{mark}", flush=True)
    return int(worst > trials.EPSILON)


if __name__ == "__main__":
    raise SystemExit(main())
