import numpy as np
import pytest

import evenveil as ev
from evenveil._base.types import silent
from evenveil.deep import GanGenerator
from evenveil.privacy.accountant.gaussian import GaussianAccountant
from evenveil.privacy.config import PrivacyConfig
from evenveil.privacy.noise import Noise
from evenveil.release import synthesize
from evenveil.release.levels import Levelled
from evenveil.tables.schema import Schema

METHODS = pytest.mark.parametrize("method", ["dense", "convolutional"])


class Column:
    def __init__(self, size):
        self.size = size


def run(method, codes, steps=3):
    budget = GaussianAccountant(
        PrivacyConfig(1.0, noise=ev.InsecureSeed(0)), "test", Schema(public=True)
    )
    counts = [np.full(size, 40.0 / size) for size in (2, 3, 5)]
    table = Levelled([Column(len(n)) for n in counts], list(codes.T), 40.0, counts, counts)
    made = GanGenerator(method, steps)(
        budget, table, 0, [1], 0.6, 7, np.random.default_rng(0), silent
    )
    return budget, made


@METHODS
def test_a_neighbour_moves_the_releases_by_exactly_what_the_share_allows(method, monkeypatch):
    """The second run is handed the first one's releases, so both take the same path. Noise that was
    30% too small would put each move at 1.43."""
    codes = np.random.default_rng(0).integers([2, 3, 5], size=(41, 3))
    seen, moves = [], []
    monkeypatch.setattr(Noise, "add_float_gaussian", lambda _, x, sigma: seen.append(x) or x)
    monkeypatch.setattr(Noise, "rounded_gaussian", lambda _, sigma, size: np.zeros(size, dtype=int))
    budget, made = run(method, codes[:40])
    replayed = iter(seen)

    def compare(_, values, sigma):
        first = next(replayed)
        moves.append(np.linalg.norm(values - first) / sigma)
        return first

    counted = GaussianAccountant.histograms
    monkeypatch.setattr(Noise, "add_float_gaussian", compare)
    monkeypatch.setattr(
        GaussianAccountant,
        "histograms",
        lambda b, n, s, cells: counted(b, n, s, [(c[:40], k) for c, k in cells]),
    )
    run(method, codes)
    allowed = budget.mu_per_row * np.sqrt(0.6 * 0.97 * np.repeat([0.3, 0.7], 3) / 3)
    assert 0.99 < max(moves / allowed) < 1.001
    assert budget.left == pytest.approx(0.4)
    assert [len(column) for column in made] == [7, 7, 7]


@METHODS
def test_no_rows_and_unknown_levels_are_no_error(method):
    for codes in (np.empty((0, 3), dtype=int), np.full((5, 3), -1)):
        assert all(0 <= column.min() <= column.max() < 5 for column in run(method, codes, 1)[1])


@METHODS
def test_it_learns_how_adults_columns_go_together(method, adult):
    real = adult[0][:8000].select("sex", "relationship", "race", "income")
    made = synthesize(
        real,
        epsilon=3.0,
        target="income",
        sensitive="sex",
        generator=GanGenerator(method, 60),
        noise=ev.InsecureSeed(0),
        random_state=0,
    ).table

    def rich(table, **who):
        return (table.filter(**who)["income"] == ">50K").mean()

    assert rich(made, sex="Female") == pytest.approx(rich(real, sex="Female"), abs=0.05)
    # No count that it is given ties these two together.
    assert rich(made, relationship="Husband") > rich(made, relationship="Own-child") + 0.15
