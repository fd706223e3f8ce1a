"""`sgd_epsilon` beside dp-accounting on its default grid and on a very fine one."""

import itertools
import time

import dp_accounting
import numpy as np
from dp_accounting import pld

from evenveil.privacy import sgd_epsilon

PLANS = itertools.product([0.001, 0.02, 0.3], [0.7, 1.2, 5.0], [1, 300, 10_000], [1e-5, 1e-9])


def peer(rate, sigma, steps, delta, interval):
    step = dp_accounting.PoissonSampledDpEvent(rate, dp_accounting.GaussianDpEvent(sigma))
    accountant = pld.PLDAccountant(value_discretization_interval=interval)
    return accountant.compose(step, steps).get_epsilon(delta)


def main():
    rows = []
    for plan in PLANS:
        start = time.process_time()
        ours = sgd_epsilon(*plan)
        middle = time.process_time()
        if ours > 100:  # the peer takes minutes
            continue
        usual = peer(*plan, 1e-4)
        seconds = time.process_time() - middle
        finer = peer(*plan, max(ours / 2e4, 5e-6)) if ours < 1 and plan[1] > 1 else usual
        rows.append([ours / usual - 1, ours / finer - 1, middle - start, seconds])
        print(plan, f"ours {ours:.6g}  peer {usual:.6g}  on a finer grid {finer:.6g}", flush=True)
    low, high, mean = np.min(rows, axis=0), np.max(rows, axis=0), np.mean(rows, axis=0)
    print(f"{len(rows)} plans. Against the peer's usual grid: {low[0]:+.3%} to {high[0]:+.3%}")
    print(f"Against the finer grid: {low[1]:+.3%} to {high[1]:+.3%}")
    print(f"Mean seconds: ours {mean[2]:.2f}, peer {mean[3]:.2f}")


if __name__ == "__main__":
    main()
