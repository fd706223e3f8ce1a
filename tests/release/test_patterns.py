import itertools
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evenveil as ev
from evenveil.release import anonymous_patterns, top_patterns
from tests.privacy import oracle
from tests.privacy.replay import replay


def exact_supports(table, longest):
    rows = (list(row.items()) for row in table.iter_rows(named=True))
    return Counter(
        frozenset(p) for r in rows for n in range(longest + 1) for p in itertools.combinations(r, n)
    )


def test_the_top_patterns_of_adult(adult):
    table = adult[0]["workclass", "marital_status", "relationship", "race", "sex"]
    pairs = [
        (" & ".join(f"{c}: {dict(p)[c]}" for c in table.columns if c in dict(p)), n)
        for p, n in exact_supports(table, 2).most_common()
        if len(p) == 2
    ]
    found = top_patterns(table, epsilon=1, n_patterns=5, noise=ev.InsecureSeed(0)).value
    assert dict(found.rows()) == pytest.approx(dict(pairs[:5]), abs=60)


def test_baskets_through_the_command(cli):
    random = np.random.default_rng(0)
    bread = random.random(3000) < 0.3
    items = {
        "bread": bread,
        "jam": bread & (random.random(3000) < 0.7),
        "tea": random.random(3000) < 0.2,
    }
    pl.DataFrame(items).cast(pl.Int8).write_csv("baskets.csv")
    result = cli(
        "release",
        "patterns",
        "baskets.csv",
        "--epsilon",
        100,
        "--absent",
        0,
        "--top",
        1,
        "--header",
        "--json",
    ).json
    assert result["patterns"] == [
        {"pattern": "bread: 1 & jam: 1", "count": pytest.approx(items["jam"].sum(), abs=3)}
    ]


@pytest.mark.parametrize("row", [("White", "Male"), ("Martian", None)])
def test_one_row_changes_the_patterns_only_through_the_mechanisms(adult, row):
    table = adult[0]["race", "sex"][:3000]
    more = pl.concat([table, pl.DataFrame([row], table.schema, orient="row")])
    first, second, looks = replay(
        lambda t: top_patterns(t, epsilon=8, n_patterns=3).value.rows(), table, more
    )
    assert first == second
    assert all(look.shift <= look.sensitivity * (1 + 1e-9) for look in looks)
    assert (
        sum((look.sensitivity / look.scale) ** 2 for look in looks) <= oracle.allowed_mu(8.0) ** 2
    )


def flaws(supports, k):
    """List the inference channels and the discriminatory contexts."""
    found, group, denial = [], ("a", "x"), ("b", "x")
    for whole, part in itertools.product(supports, repeat=2):
        between = (p for p in supports if part <= p <= whole)
        if part <= whole and 0 < sum((-1) ** len(p - part) * supports[p] for p in between) < k:
            found.append((part, whole))
        if {group, denial} <= whole and part == whole - {group, denial}:
            members, own = supports[part | {group}], supports[whole]
            others, theirs = supports[part] - members, supports[part | {denial}] - own
            found += [part] * (others > 0 and own * others >= 1.25 * theirs * members)
    return found


@given(st.integers(0, 10**6))
def test_anonymous_patterns_have_no_channel_and_no_discrimination(seed):
    random = np.random.default_rng(seed)
    cells = random.random((60, 4)) < random.uniform(0.3, 0.97, 4)
    cells[:20, :2], cells[20:25, :2] = True, False
    table = pl.DataFrame(np.where(cells, "x", "y"), list("abcd"))
    exact = {p: n for p, n in exact_supports(table, 3).items() if n >= 8}
    safe = anonymous_patterns(table, k=5, min_support=8, protected=("a", "X"), denied=("b", "x"))
    assert safe.supports.keys() == exact.keys()
    assert all(safe.supports[pattern] >= count for pattern, count in exact.items())
    assert flaws(safe.supports, 5) == []
    assert (safe.supports == exact) == (flaws(exact, 5) == [])
    assert not hasattr(safe, "epsilon")
    assert len(safe.table) == len(exact) - 1
