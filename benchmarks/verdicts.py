"""How often a verdict's 95% intervals hold the truth, and how often its "pass" is wrong.

The targets are at least 93% and at most 5% in every scenario. `--only audit` or `--only train`
runs one kind, and `--runs` sets how often each audit is repeated; a model gets half as many.
"""

import argparse
import itertools

from joblib import Parallel, delayed

from tests.verdicts.simulation import LEAST_COVERAGE, MOST_WRONG, NOTIONS, Scenario, measure, skewed


def scenarios():
    """An audited gap of 0.051 makes every pass wrong, and as likely as a wrong one can be."""
    tables = [
        ((10_000,) * 2, 1),
        ((20_000, 1_000), 1),
        ((15_000, 15_000, 500), 1),
        ((5_000,) * 5, 1),
        ((4_000,) * 10, 1),
        (skewed(10, 10_000, 300), 1),
        ((2_500,) * 20, 1),
        (skewed(20, 8_000, 100), 1),
        ((4_000,) * 2, 5),
        ((3_000,) * 5, 3),
    ]
    for (sizes, repeats), epsilon in itertools.product(tables, (0.1, 1.0, 10.0, None)):
        yield from (Scenario("audit", sizes, epsilon, repeats=repeats, gap=g) for g in (0, 0.051))
        if epsilon is not None or repeats == 1:
            yield from (Scenario("train", sizes, epsilon, notion, repeats) for notion in NOTIONS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--only", choices=["audit", "train"])
    options = parser.parse_args()
    chosen = [scenario for scenario in scenarios() if options.only in (None, scenario.kind)]
    work = (delayed(measure)(s, options.runs // (1 + (s.kind == "train"))) for s in chosen)
    print("kind\tgroups\trows each\tepsilon\tsetting\tgaps hold\trates hold\tpasses\twrong")
    misses = 0
    for scenario, found in zip(chosen, Parallel(-1, return_as="generator")(work), strict=True):
        short = (
            round(min(found["gaps"], found["rates"]), 9) < LEAST_COVERAGE
            or found["wrong"] > MOST_WRONG
        )
        misses += short
        shares = (f"{share:.1%}" for share in found.values())
        print(scenario, *shares, "MISSED" * int(short), sep="\t", flush=True)
    return bool(misses)


if __name__ == "__main__":
    raise SystemExit(main())
