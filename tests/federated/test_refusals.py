"""Whatever the server asks, and in whatever order, a site's rows show only through its noise."""

import numpy as np
import polars as pl
import pytest

import evenveil as ev
from evenveil.federated.protocol.messages import Ask, Refusal
from evenveil.federated.protocol.wire import decode, encode
from evenveil.federated.training import queries as q
from evenveil.privacy.distributed.shared_noise import SHARED
from evenveil.tables.bins import Bins
from evenveil.tables.groups import Attribute
from evenveil.tables.table import Table
from tests.federated import small
from tests.privacy.replay import replay

RARE = {"income": "1e300", "age": "2020-01-01", "job": "spy", "sex": "other", "repaid": "yes"}
WORDS = ["female", "male", "other", "spy", "nurse", "", "7", "7.0", "2020-01-01", "\0"]


def refusals(frame, requests, **settings):
    """Return why a site with these rows refuses each request, or None where it answers."""
    sources = small.tables((9, 9, 9)) | {"a": Table.of(frame.get_columns())}
    site, said = small.started(sources, **settings).sites["a"], []
    site._tell = lambda error: None
    for turn, frames in enumerate(requests, 10):
        reply = site.reply([encode(Ask(turn, 1e-3, (), ("n", "m"))), *map(encode, frames)])
        refused = b'{"type": "Refusal"' in reply[:40]
        said.append(decode(reply, Refusal).reason if refused else None)
    return said


def usual_rows():
    return small.tables((40,))["a"].frame.cast(pl.String)


def with_rare_row():
    return pl.concat([usual_rows(), pl.DataFrame([RARE]).select(usual_rows().columns)])


def test_changing_the_groups_after_they_were_counted_shows_no_row():
    """The new groups put one rare applicant past the end of the old counts."""
    wider = Attribute("sex", ("female", "male", "nobody", "other"))
    requests = [
        [q.Prepare(), q.Setting((small.SEX,))],
        [q.Update(q.Weights(0.0, np.zeros(1)), 1.0), q.Setting((wider,))],
    ]
    without, held = (refusals(f(), requests, method="fairfed") for f in (usual_rows, with_rare_row))
    assert without == held
    assert held[0] is None


def random_requests(random, count):
    """Mostly well-formed queries, under settings that keep changing."""

    def words():
        return tuple(map(str, random.choice(WORDS, random.integers(5))))

    def numbers(*shape):
        return random.normal(size=shape) * random.choice([0, 1e-300, 1, 1e8])

    def bins():
        kind = str(random.choice(["category", "whole", "date"]))
        edges = np.sort(random.uniform(0, 99, random.integers(3)))
        return Bins(str(random.choice(["income", "age", "job"])), kind, edges, words())

    for number in range(count):
        if fresh := not number or random.random() < 0.4:
            columns = tuple(bins() for _ in range(random.integers(3)))
            bases = tuple(numbers(len(b), random.integers(3)) for b in columns)
            setting = q.Setting((Attribute("sex", words()),)[: random.integers(5)], columns, bases)
        n_groups = setting.attributes[0].n_groups if setting.attributes else 1
        weights = q.Weights(0.0, numbers(1 + sum(basis.shape[1] for basis in bases)))
        points = q.PointTables(0.0, tuple(numbers(len(b)) for b in columns))
        scores = q.CountScores(points, np.zeros(1), bool(random.integers(2)))
        queries = [
            q.Discover(),
            q.CountGroups(),
            q.CountBins((bins(),)),
            q.Gradient(weights),
            q.Gradient(weights, numbers(n_groups - 1)),
            scores,
            q.CountDecisions(scores, numbers(n_groups, 2)),
            q.Prepare(),
            q.Teach(0.0, 0.2),
            q.Evaluate(weights),
            q.Compare(0, numbers(4 * n_groups)),
            *[q.Update(weights, float(numbers()))] * 3,
        ]
        yield [queries[random.integers(len(queries))], *[setting] * fresh]


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "fairfed", "schema": ev.Schema(public=True)},
        {"group_blind": True},
        {"method": "fedavg", "rows_per_site": 50},
    ],
    ids=["fairfed", "blind", "site"],
)
def test_a_site_refuses_the_same_requests_whatever_it_holds(settings):
    requests = list(random_requests(np.random.default_rng(0), 100))
    frames = [usual_rows(), with_rare_row(), usual_rows().with_columns(repaid=pl.lit(""))]
    first, *others = (refusals(frame, requests, **settings) for frame in frames)
    assert all(other == first for other in others)
    assert len(requests) / 2 < first.count(None) < len(requests)


@pytest.mark.parametrize("settings", [{"method": "fairfed"}, {"group_blind": True}], ids=str)
def test_no_request_lets_a_row_move_an_answer_by_more_than_its_sensitivity(settings):
    requests = list(random_requests(np.random.default_rng(1), 60))
    *_, looks = replay(lambda f: refusals(f, requests, **settings), usual_rows(), with_rare_row())
    # The parts of a count are drawn on a finer grid.
    grids = [1024 if (look.kind, look.spend[0]) == ("counts", SHARED) else 1 for look in looks]
    moved = [look.shift / grid / look.sensitivity for look, grid in zip(looks, grids, strict=True)]
    assert max(moved) == pytest.approx(1)


def test_a_site_that_is_the_unit_publishes_nothing_by_itself():
    scores = q.CountScores(q.PointTables(0.0, ()), np.zeros(1), True)
    requests = [[q.Discover()], [q.CountDecisions(scores, np.ones((1, 2)))]]
    assert refusals(usual_rows(), requests) == [None, None]
    assert all("not agreed" in why for why in refusals(usual_rows(), requests, rows_per_site=9))
